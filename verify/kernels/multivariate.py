"""Kernels for the energy score and the variogram score, which treat a whole field as one vector."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

# A tile is small enough for all members to stay in the CPU cache.
POINTS_PER_TILE = 256

FourFloats = tuple[float, float, float, float]


@compile_kernel
def sum_squared_distances(
    values: np.ndarray,
    rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    membership: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σw(zᵢ − zⱼ)² to out[case, region, i, j] for j < i, where z₀ is the truth and z₁… are members.

    `runs` must be sorted by group, so that one tile can be filled from several short runs.
    """
    size = out.shape[2]
    tile, roots, observed = (
        np.zeros((size + 3, POINTS_PER_TILE)),
        np.zeros(POINTS_PER_TILE),
        np.zeros(POINTS_PER_TILE),
    )
    group_sums = np.zeros((size + 1, size + 3))
    for case in range(len(masks)):
        y, mask, width = truth[truth_rows[case, 0]], valid[masks[case]], np.uint64(0)
        member_count = (rows[case] >= 0).sum()
        for run in range(len(runs)):
            start, stop, group = runs[run, 0], runs[run, 1], runs[run, 2]
            ends_group = run + 1 == len(runs) or runs[run + 1, 2] != group
            while start < stop:
                count = min(stop - start, np.uint64(POINTS_PER_TILE) - width)
                for p in range(count):
                    root = np.sqrt(weights[start + p])
                    roots[p], observed[p] = root if mask[start + p] else 0.0, y[start + p]
                for m in range(member_count):
                    member, errors = values[rows[case, m], start:], tile[m + 1, width:]
                    for p in range(count):
                        error = (member[p] - observed[p]) * roots[p]
                        errors[p] = error if roots[p] > 0 else 0.0
                start, width = start + count, width + count
                if width == POINTS_PER_TILE or (ends_group and start == stop):
                    _add_pair_distances(tile, member_count + 1, width, group_sums)
                    width = np.uint64(0)
            if ends_group:
                for region in range(membership.shape[1]):
                    for i in range((member_count + 1) * membership[group, region]):
                        for j in range(i):
                            out[case, region, i, j] += group_sums[i, j]
                group_sums.fill(0.0)


@compile_inner
def _add_pair_distances(tile: np.ndarray, size: int, width: int, out: np.ndarray) -> None:
    """Add the squared distances between the rows of `tile` to the lower triangle of `out`.

    Blocks of 2 × 4 rows fill the CPU pipeline. They also write entries outside the triangle, which are
    unused.
    """
    for i in range(1, size, 2):
        for j in range(0, i + 1, 4):
            upper = lower = (0.0, 0.0, 0.0, 0.0)
            for p in range(width):
                others = tile[j, p], tile[j + 1, p], tile[j + 2, p], tile[j + 3, p]
                upper = _add_squared_differences(upper, tile[i, p], others)
                lower = _add_squared_differences(lower, tile[i + 1, p], others)
            for k in range(4):
                out[i, j + k] += upper[k]
                out[i + 1, j + k] += lower[k]


@compile_inner
def _add_squared_differences(sums: FourFloats, z: float, others: FourFloats) -> FourFloats:
    a, b, c, d = z - others[0], z - others[1], z - others[2], z - others[3]
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d


@compile_kernel
def add_powers(
    field: np.ndarray, first: np.ndarray, second: np.ndarray, order: float, scale: float, out: np.ndarray
) -> None:
    """Add scale · |zᵢ − zⱼ|^order to `out` for each pair of points i in `first` and j in `second`."""
    if order == 0.5:
        for pair in range(len(out)):
            out[pair] += scale * np.sqrt(abs(np.float64(field[first[pair]]) - field[second[pair]]))
    else:
        for pair in range(len(out)):
            out[pair] += scale * abs(np.float64(field[first[pair]]) - field[second[pair]]) ** order


@compile_kernel
def sum_squares_of_pairs(
    residuals: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    mask: np.ndarray,
    pair_classes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the squared residuals of the valid point pairs, and their count, to `out` (pair class, 2)."""
    for pair in range(len(residuals)):
        if mask[first[pair]] and mask[second[pair]]:
            out[pair_classes[pair], 0] += residuals[pair] * residuals[pair]
            out[pair_classes[pair], 1] += 1
