"""The kernel for the rank histogram, which counts the rank of the truth among the ensemble members."""

import numpy as np

from verify.kernels.jit import compile_kernel

POINTS_PER_TILE = 1024


def allocate_rank_workspace(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the `counts` and `bounds` arguments of `sum_ranks`."""
    return np.empty((2, POINTS_PER_TILE), np.int32), np.empty((2, POINTS_PER_TILE), dtype)


@compile_kernel
def sum_ranks(
    values: np.ndarray,
    rows: np.ndarray,
    member_counts: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    relative_tolerance: float,
    absolute_tolerance: float,
    counts: np.ndarray,
    bounds: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each point's weight to `out` (case, group, rank), divided equally among tied ranks.

    A member is tied with the truth y if it is within max(relative_tolerance·|y|, absolute_tolerance).
    """
    below, not_above, low, high = counts[0], counts[1], bounds[0], bounds[1]
    for case in range(len(masks)):
        for run in range(len(runs)):
            ranks, all_tied_weight = out[case, runs[run, 2]], 0.0
            member_count = member_counts[case]
            for start in range(np.int64(runs[run, 0]), np.int64(runs[run, 1]), POINTS_PER_TILE):
                stop = min(start + POINTS_PER_TILE, np.int64(runs[run, 1]))
                y = truth[truth_rows[case, 0], start:stop]
                for p in range(len(y)):
                    tolerance = max(relative_tolerance * abs(y[p]), absolute_tolerance)
                    low[p], high[p], below[p], not_above[p] = y[p] - tolerance, y[p] + tolerance, 0, 0
                for m in range(member_count):
                    member = values[rows[case, m], start:stop]
                    for p in range(len(y)):
                        below[p] += member[p] < low[p]
                        not_above[p] += member[p] <= high[p]
                for p in range(len(y)):
                    if valid[masks[case], start + p]:
                        rank_weight = weights[start + p] / (not_above[p] - below[p] + 1)
                        if not_above[p] - below[p] == member_count:  # common for precipitation
                            all_tied_weight += rank_weight
                        else:
                            for rank in range(below[p], not_above[p] + 1):
                                ranks[rank] += rank_weight
            for rank in range(member_count + 1):
                ranks[rank] += all_tied_weight
