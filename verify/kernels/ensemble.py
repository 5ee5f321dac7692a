"""Point-by-point statistics across ensemble members: moments, CRPS terms and quantile losses."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

# A tile is wide enough to vectorise, and small enough for all members to stay in the CPU cache.
POINTS_PER_TILE = 256
POINTS_PER_BAND = 1024
CACHE_LINE_BYTES = 64
# Members are processed in groups of four, which stay in registers between one load and one store.
GROUP_SIZE = 4
# A flat tile has these constant strides, from which the compiler can prove that its rows do not overlap.
ROW_STRIDE, GROUP_STRIDE = np.uint64(POINTS_PER_TILE), np.uint64(GROUP_SIZE * POINTS_PER_TILE)

Group = tuple[Any, Any, Any, Any]


@compile_inner
def _get_group_rows(rows: np.ndarray, case: int, first: int, member_count: int) -> Group:
    """Return the rows of four members from `first` on. Those beyond `member_count` get member 0's row."""
    return (
        np.uint64(rows[case, first]),
        np.uint64(rows[case, first + 1 if first + 1 < member_count else 0]),
        np.uint64(rows[case, first + 2 if first + 2 < member_count else 0]),
        np.uint64(rows[case, first + 3 if first + 3 < member_count else 0]),
    )


@compile_kernel
def compute_member_moments(
    values: np.ndarray, rows: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    """Write the ensemble mean and variance (ddof=1, or 0 for one member) of each (case, point)."""
    point_count = values.shape[1]
    for case in range(len(rows)):
        member_count = 1
        while member_count < rows.shape[1] and rows[case, member_count] >= 0:
            member_count += 1
        # Departures from the first member are small, so their squares do not cancel.
        first, total, squares = values[rows[case, 0]], mean[case], variance[case]
        for band in range(0, point_count, POINTS_PER_BAND):
            start, stop = np.uint64(band), np.uint64(min(band + POINTS_PER_BAND, point_count))
            for p in range(start, stop):
                total[p] = 0.0
                squares[p] = 0.0
            for member in range(1, member_count, GROUP_SIZE):
                i, j, k, m = _get_group_rows(rows, case, member, member_count)
                for p in range(start, stop):
                    origin = np.float64(first[p])
                    a, b = values[i, p] - origin, values[j, p] - origin
                    c, d = values[k, p] - origin, values[m, p] - origin
                    total[p] += a + b + c + d
                    squares[p] += a * a + b * b + c * c + d * d
            for p in range(start, stop):
                squares[p] = max(squares[p] - total[p] * total[p] / member_count, 0.0) / max(
                    member_count - 1, 1
                )
                total[p] = total[p] / member_count + first[p]


@cache
def build_sorting_network(size: int) -> np.ndarray:
    """Return the (low, high) index pairs that Batcher's odd-even merge sort compares, for `size` items."""
    steps, span = [], 1
    while span < size:
        gap = span
        while gap:
            for base in range(gap % span, size - gap, 2 * gap):
                for low in range(base, min(base + gap, size - gap)):
                    if low // (2 * span) == (low + gap) // (2 * span):
                        steps.append((low, low + gap))
            gap //= 2
        span *= 2
    return np.array(steps, np.uint64).reshape(-1, 2)


def _group_cases_by_member_count(values: np.ndarray, rows: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Yield each ensemble size's cases, size, sorting steps, and one workspace as integers and as floats."""
    member_counts = (rows >= 0).sum(axis=1)
    for size in np.unique(member_counts[member_counts > 0]).tolist():
        group_count = math.ceil(size / GROUP_SIZE)
        ranked = _allocate_aligned_tile(group_count * int(GROUP_STRIDE), values.dtype)
        tile = ranked.view(f"i{values.itemsize}")
        yield np.flatnonzero(member_counts == size), size, build_sorting_network(group_count), tile, ranked


def _allocate_aligned_tile(size: int, dtype: np.dtype) -> np.ndarray:
    """Allocate a tile at a cache line boundary, because sorting an unaligned tile takes 50% longer."""
    memory = np.empty(size + CACHE_LINE_BYTES, dtype)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // dtype.itemsize
    return memory[start : start + size]


@compile_inner
def _flip_negative(bits: Any, word: Any) -> Any:
    """Convert the bits of a float to an integer key with the same order, or such a key back to the bits."""
    return word(bits ^ (word(bits >> (np.iinfo(word).bits - 1)) & np.iinfo(word).max))


@compile_inner
def _order_pair(a: Any, b: Any) -> tuple[Any, Any]:
    return min(a, b), max(a, b)


@compile_inner
def _load_group(tile: np.ndarray, index: int) -> Group:
    third = index + ROW_STRIDE + ROW_STRIDE
    return tile[index], tile[index + ROW_STRIDE], tile[third], tile[third + ROW_STRIDE]


@compile_inner
def _store_group(tile: np.ndarray, index: int, group: Group) -> None:
    third = index + ROW_STRIDE + ROW_STRIDE
    tile[index], tile[index + ROW_STRIDE], tile[third], tile[third + ROW_STRIDE] = group


@compile_inner
def _sort_tile(
    bits: np.ndarray,
    rows: np.ndarray,
    case: int,
    member_count: int,
    start: int,
    width: int,
    steps: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Fill the flat `tile` (rank, point) with the sorted bits of `width` points from `start` on.

    `bits` is an integer view of the values. Integer keys are sorted, because their minimum and maximum are
    twice as fast as those of floats. Each group is sorted first. A sorting network stays valid if each of its
    comparisons merges two sorted groups.
    """
    word = tile.dtype.type
    padding = word(np.iinfo(word).max)
    for member in range(0, member_count, GROUP_SIZE):
        i, j, k, m = _get_group_rows(rows, case, member, member_count)
        offset, remaining = np.uint64(member) * ROW_STRIDE, member_count - member
        for p in range(width):
            a = _flip_negative(bits[i, start + p], word)
            b = _flip_negative(bits[j, start + p], word) if remaining > 1 else padding
            c = _flip_negative(bits[k, start + p], word) if remaining > 2 else padding
            d = _flip_negative(bits[m, start + p], word) if remaining > 3 else padding
            (a, b), (c, d) = _order_pair(a, b), _order_pair(c, d)
            (a, c), (b, d) = _order_pair(a, c), _order_pair(b, d)
            b, c = _order_pair(b, c)
            _store_group(tile, offset + p, (a, b, c, d))
    for step in range(len(steps)):
        low, high = steps[step, 0] * GROUP_STRIDE, steps[step, 1] * GROUP_STRIDE
        for p in range(width):
            (a, b, c, d), (e, f, g, h) = _load_group(tile, low + p), _load_group(tile, high + p)
            (a, e), (b, f) = _order_pair(a, e), _order_pair(b, f)
            (c, g), (d, h) = _order_pair(c, g), _order_pair(d, h)
            (c, e), (d, f) = _order_pair(c, e), _order_pair(d, f)
            (b, c), (d, e), (f, g) = _order_pair(b, c), _order_pair(d, e), _order_pair(f, g)
            _store_group(tile, low + p, (a, b, c, d))
            _store_group(tile, high + p, (e, f, g, h))
    for rank in range(member_count):
        offset = np.uint64(rank) * ROW_STRIDE
        for p in range(width):
            tile[offset + p] = _flip_negative(tile[offset + p], word)


@compile_inner
def _is_all_zero(values: np.ndarray, row: int, start: int, width: int) -> bool:
    if values[row, start] != 0:
        return False
    nonzero_count = np.int32(0)
    for p in range(width):
        nonzero_count = np.int32(nonzero_count + (values[row, start + p] != 0))
    return nonzero_count == 0


@compile_kernel
def _add_crps_terms(
    bits: np.ndarray,
    rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    cases: np.ndarray,
    member_count: int,
    steps: np.ndarray,
    tile: np.ndarray,
    ranked: np.ndarray,
    distance: np.ndarray,
    differences: np.ndarray,
) -> None:
    point_count = bits.shape[1]
    for case in cases:
        y, case_distance, case_differences = truth[truth_rows[case, 0]], distance[case], differences[case]
        for first in range(0, point_count, POINTS_PER_TILE):
            start, width = np.uint64(first), np.uint64(min(POINTS_PER_TILE, point_count - first))
            is_all_zero = _is_all_zero(truth, truth_rows[case, 0], start, width)
            for member in range(member_count):
                is_all_zero = is_all_zero and _is_all_zero(bits, rows[case, member], start, width)
            if is_all_zero:
                continue
            _sort_tile(bits, rows, case, member_count, start, width, steps, tile)
            for rank in range(0, member_count - 3, GROUP_SIZE):
                offset, factor = np.uint64(rank) * ROW_STRIDE, 2.0 * rank + 1 - member_count
                for p in range(width):
                    (a, b, c, d), observed = _load_group(ranked, offset + p), np.float64(y[start + p])
                    e, f, g, h = a - observed, b - observed, c - observed, d - observed
                    case_distance[start + p] += abs(e) + abs(f) + abs(g) + abs(h)
                    case_differences[start + p] += (
                        factor * e + (factor + 2) * f + (factor + 4) * g + (factor + 6) * h
                    )
            for rank in range(member_count - member_count % GROUP_SIZE, member_count):
                offset, factor = np.uint64(rank) * ROW_STRIDE, 2.0 * rank + 1 - member_count
                for p in range(width):
                    error = ranked[offset + p] - np.float64(y[start + p])
                    case_distance[start + p] += abs(error)
                    case_differences[start + p] += factor * error


def compute_crps_terms(
    values: np.ndarray, rows: np.ndarray, truth: np.ndarray, truth_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Σ|xᵢ − y| over members and Σ|xᵢ − xⱼ| over member pairs i < j, each as (case, point)."""
    distance, differences = np.zeros((2, len(rows), values.shape[1]))
    bits = values.view(f"i{values.itemsize}")
    for sort_arguments in _group_cases_by_member_count(values, rows):
        _add_crps_terms(bits, rows, truth, truth_rows, *sort_arguments, distance, differences)
    return distance, differences


@compile_kernel
def _write_quantile_losses(
    bits: np.ndarray,
    rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    cases: np.ndarray,
    member_count: int,
    steps: np.ndarray,
    tile: np.ndarray,
    ranked: np.ndarray,
    level: float,
    out: np.ndarray,
) -> None:
    point_count = bits.shape[1]
    rank = int(level * (member_count - 1))
    below, above = np.uint64(rank) * ROW_STRIDE, np.uint64(min(rank + 1, member_count - 1)) * ROW_STRIDE
    fraction = level * (member_count - 1) - rank
    for case in cases:
        y, loss = truth[truth_rows[case, 0]], out[case]
        for first in range(0, point_count, POINTS_PER_TILE):
            start, width = np.uint64(first), np.uint64(min(POINTS_PER_TILE, point_count - first))
            _sort_tile(bits, rows, case, member_count, start, width, steps, tile)
            for p in range(width):
                low = np.float64(ranked[below + p])
                excess = low + fraction * (ranked[above + p] - low) - y[start + p]
                loss[start + p] = ((excess > 0) - level) * excess


def compute_quantile_losses(
    values: np.ndarray, rows: np.ndarray, truth: np.ndarray, truth_rows: np.ndarray, level: float
) -> np.ndarray:
    """Return the pinball loss of the ensemble's quantile at probability `level`, as (case, point)."""
    losses = np.zeros((len(rows), values.shape[1]))
    bits = values.view(f"i{values.itemsize}")
    for sort_arguments in _group_cases_by_member_count(values, rows):
        _write_quantile_losses(bits, rows, truth, truth_rows, *sort_arguments, level, losses)
    return losses
