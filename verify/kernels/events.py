"""Kernels for threshold events. Events are stored as bits: one uint32 holds 32 members at one point."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

POINTS_PER_TILE = 1024


@compile_kernel
def mark_events(
    values: np.ndarray,
    rows: np.ndarray,
    limits: np.ndarray,
    below: np.ndarray,
    tile_limits: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the event bits (event, case, word, point) for `limits` (event, case, 1 or point).

    Members 2k and 2k + 1 use bits k and k + 16, so that one shift turns a pair into two 16-bit counters.
    `tile_limits` is workspace for the limits of one tile.
    """
    point_count, limits_vary = values.shape[1], limits.shape[2] > 1
    for case in range(len(rows)):
        for start in range(0, point_count, POINTS_PER_TILE):
            first, width = np.uint64(start), np.uint64(min(POINTS_PER_TILE, point_count - start))
            for event in range(len(limits)):
                for p in range(width):
                    tile_limits[p] = limits[event, case, first + p] if limits_vary else limits[event, case, 0]
                for m in range(0, rows.shape[1], 4):
                    a, flag_a = _get_member_row_and_bit(rows, case, m)
                    b, flag_b = _get_member_row_and_bit(rows, case, m + 1)
                    c, flag_c = _get_member_row_and_bit(rows, case, m + 2)
                    d, flag_d = _get_member_row_and_bit(rows, case, m + 3)
                    # Reaching the limit flips a member's bit, so for "below" they all start set.
                    flipped = np.uint32((flag_a | flag_b | flag_c | flag_d) * below[event])
                    preserved_bits, bits = np.uint32(0xFFFFFFFF if m % 32 else 0), out[event, case, m // 32]
                    for p in range(width):
                        limit, point = tile_limits[p], first + p
                        reached = flag_a * (values[a, point] >= limit) | flag_b * (values[b, point] >= limit)
                        reached |= flag_c * (values[c, point] >= limit) | flag_d * (values[d, point] >= limit)
                        bits[point] = (bits[point] & preserved_bits) | (reached ^ flipped)


@compile_inner
def _get_member_row_and_bit(rows: np.ndarray, case: int, m: int) -> tuple[np.uint64, np.uint32]:
    """Return member `m`'s row and bit. A missing member gets the first member's row and no bit."""
    if m >= rows.shape[1] or rows[case, m] < 0:
        return np.uint64(max(rows[case, 0], 0)), np.uint32(0)
    return np.uint64(rows[case, m]), np.uint32(1 << (m % 32 // 2 + m % 2 * 16))


@compile_kernel
def count_bits(bits: np.ndarray, out: np.ndarray) -> None:
    """Add the number of set bits in `bits` (case, word, point) to `out` (case, point)."""
    for case in range(len(bits)):
        for word in range(bits.shape[1]):
            for p in range(bits.shape[2]):
                n = bits[case, word, p]
                n = np.uint32(n - ((n >> 1) & 0x55555555))
                n = np.uint32((n & 0x33333333) + ((n >> 2) & 0x33333333))
                out[case, p] += np.uint32(((n + (n >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


def sum_classes(classes: np.ndarray, *sample_arrays: np.ndarray) -> None:
    """Sum the weights of the points in each class, given `classes` as (case, point).

    `sample_arrays` are `valid`, `masks`, `weights`, `runs` and `out` (case, group, class).
    """
    _sum_classes(classes, np.zeros((*sample_arrays[-1].shape[1:], 4)), *sample_arrays)


@compile_kernel
def _sum_classes(
    classes: np.ndarray,
    tables: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    # Adjacent points usually share a class. Four separate accumulators let their additions overlap.
    lane_mask = np.uint64(3)
    for case in range(len(masks)):
        mask = valid[masks[case]]
        for run in range(len(runs)):
            group = runs[run, 2]
            for p in range(runs[run, 0], runs[run, 1]):
                tables[group, np.uint64(classes[case, p]), p & lane_mask] += weights[p] * mask[p]
        for group in range(len(tables)):
            for k in range(tables.shape[1]):
                for lane in range(4):
                    out[case, group, k] += tables[group, k, lane]
                    tables[group, k, lane] = 0.0


@compile_kernel
def sum_contingency(
    forecast: np.ndarray,
    member_counts: np.ndarray,
    observed: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add hits, false alarms, misses and correct negatives to `out`. Each of M members has weight w / M.

    `forecast` holds the number of members with the event, and `observed` 0 or 1, as (case, point).
    """
    for case in range(len(masks)):
        mask, member_count = valid[masks[case]], np.float64(max(member_counts[case], 1))
        for run in range(len(runs)):
            hits = false_alarms = misses = correct_negatives = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                weight = weights[p] * mask[p]
                observed_weight = weight * observed[case, p]
                event_count = np.float64(forecast[case, p])
                hits += observed_weight * event_count
                false_alarms += (weight - observed_weight) * event_count
                misses += observed_weight * (member_count - event_count)
                correct_negatives += (weight - observed_weight) * (member_count - event_count)
            group = runs[run, 2]
            out[case, group, 0] += hits / member_count
            out[case, group, 1] += false_alarms / member_count
            out[case, group, 2] += misses / member_count
            out[case, group, 3] += correct_negatives / member_count
