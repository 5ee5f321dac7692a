"""One-to-one matching of two sets of positions, by the least total distance.

Positions are rows of Cartesian coordinates in any one unit. On the sphere they are unit vectors, or multiples
of them, and a distance is a chord, so the poles and the date line need no special case.
"""

from typing import NamedTuple

import numpy as np

from verify.metrics.objects.labelling import group_linked_nodes

# Costs are rounded to this many levels. SciPy's sparse solver can cycle on costs that differ by rounding.
COST_LEVELS = 2**20
# The solver's time is quadratic, so independent candidates are assigned in batches of about this many.
BATCH_PAIR_COUNT = 1000


class IndexPairs(NamedTuple):
    """Pairs of elements of two sets, as parallel arrays."""

    first: np.ndarray
    second: np.ndarray
    distance: np.ndarray

    def select_pairs(self, selection: np.ndarray) -> "IndexPairs":
        return IndexPairs(self.first[selection], self.second[selection], self.distance[selection])


def find_nearby_pairs(first: np.ndarray, second: np.ndarray, max_distance: float) -> IndexPairs:
    """Return all pairs of positions within `max_distance`, in ascending order. NaN positions have no pair."""
    from scipy.spatial import KDTree

    first_indices, second_indices = (np.flatnonzero(np.isfinite(a).all(axis=1)) for a in (first, second))
    pairs = KDTree(first[first_indices]).sparse_distance_matrix(
        KDTree(second[second_indices]), max_distance, output_type="ndarray"
    )
    pairs = pairs[np.lexsort((pairs["j"], pairs["i"]))]
    return IndexPairs(first_indices[pairs["i"]], second_indices[pairs["j"]], pairs["v"])


def assign_pairs(candidates: IndexPairs, unmatched_cost: float) -> IndexPairs:
    """Select candidates so that no element is in two pairs and the total cost is least (Hungarian method).

    A pair costs its `distance`, and an element of the first set without a pair costs `unmatched_cost`.
    """
    if not len(candidates.first):
        return candidates
    is_assigned = np.empty(len(candidates.first), bool)
    for batch in _split_into_batches(candidates):
        is_assigned[batch] = _solve_assignment(candidates.select_pairs(batch), unmatched_cost)
    return candidates.select_pairs(is_assigned)


def _split_into_batches(candidates: IndexPairs) -> list[np.ndarray]:
    """Return the indices of batches of candidates, such that no element is in two batches."""
    if len(candidates.first) <= BATCH_PAIR_COUNT:
        return [np.arange(len(candidates.first))]
    second_nodes = candidates.first.max() + 1 + candidates.second
    components = group_linked_nodes(candidates.first, second_nodes, second_nodes.max() + 1)[1][second_nodes]
    batches = (np.bincount(components).cumsum() // BATCH_PAIR_COUNT)[components]
    order = np.argsort(batches, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(batches[order])) + 1)


def _solve_assignment(candidates: IndexPairs, unmatched_cost: float) -> np.ndarray:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows, columns = (np.unique(indices, return_inverse=True)[1] for indices in candidates[:2])
    row_count, column_count = rows.max() + 1, columns.max() + 1
    # Each row has an additional column of its own, which represents having no pair.
    costs = np.r_[candidates.distance / unmatched_cost, np.ones(row_count)]
    indices = np.r_[rows, :row_count], np.r_[columns, column_count : column_count + row_count]
    graph = csr_array((1 + np.rint(costs * COST_LEVELS), tuple(a.astype(np.int32) for a in indices)))
    assigned_columns = min_weight_full_bipartite_matching(graph)[1]
    return np.asarray(assigned_columns[rows] == columns)


def match_positions(first: np.ndarray, second: np.ndarray, max_distance: float) -> IndexPairs:
    """Match two sets of positions one to one.

    Args:
        first: Positions, as (element, coordinate).
        second: Positions in the same unit.
        max_distance: The longest distance within a pair. It must be positive.

    Returns:
        The pairs with the least total distance, where an element without a pair counts as `max_distance`.
    """
    # The margin makes a pair at exactly `max_distance` cheaper than no pair.
    return assign_pairs(find_nearby_pairs(first, second, max_distance), max_distance * 1.00001)
