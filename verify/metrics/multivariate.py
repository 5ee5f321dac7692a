"""Multivariate ensemble scores, which are sensitive to the dependence between the points of a field.

These scores are not additive over points. Each field gives one value for each region, and all initial times
have equal weight.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from regions.grids import Grid
from regions.partition import Partition
from regions.point_index import PointIndex
from regions.sphere import build_kdtree, compute_chord_length
from verify.core.field_batch import FieldBatch
from verify.kernels.multivariate import add_powers, sum_squared_distances, sum_squares_of_pairs
from verify.kernels.sums import add_groups
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.ensemble import normalize_by_member_count
from verify.metrics.sample import Sample

MAX_PAIRS = 10_000_000
# The maximum number of distances between members that are in memory at once.
MAX_BATCH_DISTANCES = 2**17


class FieldDistanceSums(Sums):
    """The terms of the energy score, with ‖z‖ the root mean square over a region."""

    fields: Array = declare_component("fields")  # the number of fields
    distance: Array = declare_component("distance")  # Σᵢ‖xᵢ − y‖ / M
    fair: Array = declare_component("fair")  # ΣᵢΣⱼ‖xᵢ − xⱼ‖ / (2M(M − 1))
    ecdf: Array = declare_component("ecdf")  # ΣᵢΣⱼ‖xᵢ − xⱼ‖ / (2M²)


@dataclass(frozen=True)
class FieldDistances(Statistic):
    """The members' root-mean-square distances from the truth and from each other."""

    serialized_name = "FieldDistances"
    sums_type = FieldDistanceSums
    working_memory = WorkingMemory(scratch=1)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> FieldDistanceSums:
        distance, differences = np.zeros((2, *sample.weight.shape))
        step = max(MAX_BATCH_DISTANCES // (sample.weight.shape[1] * (forecast.rows.shape[1] + 1) ** 2), 1)
        for cases in (slice(start, start + step) for start in range(0, len(sample.mask_indices), step)):
            norms = _compute_squared_distances(forecast, sample, cases)
            np.sqrt(norms, out=norms)
            distance[cases], differences[cases] = (
                norms[..., 0].sum(axis=-1),
                norms[..., 1:].sum(axis=(-2, -1)),
            )
        scored = sample.weight > 0
        root_weight = np.sqrt(np.where(scored, sample.weight, 1))
        return FieldDistanceSums(
            fields=scored.astype(float),
            **normalize_by_member_count(distance / root_weight, differences / root_weight, forecast),
        )


def _compute_squared_distances(forecast: FieldBatch, sample: Sample, cases: slice) -> Array:
    """Return Σw(xᵢ − xⱼ)² as (case, region, i, j) for j < i. Index 0 is the truth."""
    partition, truth, masks = sample.partition, sample.truth, sample.mask_indices[cases]
    size = forecast.rows.shape[1] + 1
    squares = np.zeros((len(masks), len(partition.names), size, size))
    fields = (forecast.values, forecast.rows[cases], truth.values, truth.rows[cases])
    sum_squared_distances(
        *fields,
        sample.valid,
        masks,
        partition.weights,
        partition.runs_by_group,
        partition.membership,
        squares,
    )
    return squares


@metric(FieldDistances, better="lower", label="Energy score")
def es(distances: FieldDistanceSums, *, estimator: Literal["fair", "ecdf"] = "fair") -> Array:
    """Energy score, Σ‖xᵢ − y‖ / M − ΣΣ‖xᵢ − xⱼ‖ / (2M(M − 1)), with ‖z‖ = √⟨z²⟩ over the region.

    `estimator: ecdf` divides the second term by 2M² (Gneiting and Raftery 2007).
    """
    return (
        distances.distance - (distances.fair if estimator == "fair" else distances.ecdf)
    ) / distances.fields


@dataclass(frozen=True, eq=False)
class PointPairs:
    """Unordered pairs of point indices. Pairs with the same group index lie in the same regions."""

    first: Array
    second: Array
    pair_groups: Array
    group_region_pairs: Array  # (n, 2): each pair group with each region that contains both points


@lru_cache(maxsize=2)
def _build_point_pairs(grid: Grid, partition: Partition, distance: float | None) -> PointPairs:
    from scipy.sparse import csr_array

    point_groups = np.full(len(partition.weights), -1)
    for group_index, points in enumerate(partition.points_by_group):
        point_groups[points] = group_index
    point_indices = np.flatnonzero((point_groups >= 0) & (partition.weights > 0))
    if distance is None:
        first, second = (point_indices[endpoints] for endpoints in np.triu_indices(len(point_indices), 1))
    else:
        vectors = PointIndex(grid).vectors
        point_indices = point_indices[np.isfinite(vectors[point_indices, 0])]
        first, second = point_indices[
            build_kdtree(vectors[point_indices])
            .query_pairs(compute_chord_length(distance), output_type="ndarray")
            .T
        ]
    group_count = len(partition.membership)
    endpoints, pair_groups = np.unique(
        point_groups[first] * group_count + point_groups[second], return_inverse=True
    )
    membership = csr_array(partition.membership)
    common_regions = membership[endpoints // group_count].multiply(membership[endpoints % group_count])
    return PointPairs(
        first.astype(np.uint32),
        second.astype(np.uint32),
        pair_groups.astype(np.uint32),
        np.column_stack(common_regions.nonzero()).astype(np.intp),
    )


@lru_cache(maxsize=8)
def _count_pairs(grid: Grid, distance: float | None) -> float:
    """Return the number of pairs within `distance` km, estimated from at most 2,000 points."""
    points = math.prod(grid.shape)
    if distance is None:
        return points * (points - 1) / 2
    vectors = PointIndex(grid).vectors
    sampled_vectors = np.nan_to_num(vectors[np.random.default_rng(0).permutation(points)[:2000]])
    neighbour_counts = build_kdtree(vectors).query_ball_point(
        sampled_vectors, compute_chord_length(distance), return_length=True
    )
    return float(points * (np.maximum(neighbour_counts, 1).mean() - 1) / 2)


class VariogramSums(Sums):
    fields: Array = declare_component("fields")  # the number of fields
    total: Array = declare_component("total")  # the sum of their variogram scores


@dataclass(frozen=True)
class Variogram(Statistic):
    """The squared differences between the forecast and observed variograms of order `order`."""

    serialized_name = "Variogram"
    sums_type = VariogramSums
    working_memory = WorkingMemory(scratch=64, per_member=8)
    order: Annotated[float, Field(gt=0, le=4)] = 0.5
    # The maximum separation of a pair, in kilometres.
    distance: Annotated[float, Field(gt=0)] | None = None

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        if self.distance is not None and grid.get_lat_lon() is None:
            return f"a distance needs latitudes and longitudes, which the {grid} lacks"
        pairs = _count_pairs(grid, self.distance)
        if pairs > MAX_PAIRS:
            return (
                f"the {grid} has about {pairs:.2g} pairs of points, and the limit is {MAX_PAIRS:,}; "
                "a shorter  distance  in km gives fewer"
            )
        return None if pairs else f"the {grid} has no pair of points, or none within the  distance"

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> VariogramSums:
        pairs = _build_point_pairs(sample.grid, sample.partition, self.distance)
        endpoints = (pairs.first, pairs.second)
        by_region = np.zeros((*sample.weight.shape, 2))
        for case in np.flatnonzero(sample.weight.any(axis=1)):
            rows, differences = (
                forecast.rows[case, : forecast.member_counts[case]],
                np.zeros(len(pairs.pair_groups)),
            )
            add_powers(
                sample.truth.values[sample.truth.rows[case, 0]], *endpoints, self.order, -1.0, differences
            )
            for row in rows:
                add_powers(forecast.values[row], *endpoints, self.order, 1 / len(rows), differences)
            by_pair_group = np.zeros((1, int(pairs.pair_groups.max(initial=0)) + 1, 2))
            sum_squares_of_pairs(
                differences,
                *endpoints,
                sample.valid[sample.mask_indices[case]],
                pairs.pair_groups,
                by_pair_group[0],
            )
            add_groups(by_pair_group, pairs.group_region_pairs, by_region[case : case + 1])
        return VariogramSums(fields=(by_region[..., 1] > 0).astype(float), total=2 * by_region[..., 0])


@metric(Variogram, better="lower", units="", label="Variogram score", undefined="no pair of valid points")
def vs(variogram: VariogramSums) -> Array:
    """Variogram score, Σ(|yᵢ − yⱼ|^q − mean|xᵢ − xⱼ|^q)² over ordered pairs of points i, j.

    q is the `order`, and the mean is over members (Scheuerer and Hamill 2015).
    """
    return variogram.total / variogram.fields
