"""Kernels for the fractions skill score, which counts events in square neighbourhoods.

All neighbourhood sizes share the same summed-area tables. Fields are padded with columns on both sides, so
that loops along a row need no bounds check. The tables are unsigned and may overflow, but the differences
that are taken from them remain exact.
"""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel


def build_summed_area_table(field: np.ndarray) -> np.ndarray:
    """Return the table with table[y, x] = Σ field[:y, :x]."""
    table = np.empty(np.add(field.shape, 1), np.uint32)
    table[0] = table[:, 0] = 0
    _fill_summed_area_table(field, table)
    return table


@compile_kernel
def _fill_summed_area_table(field: np.ndarray, table: np.ndarray) -> None:
    for y in range(len(field)):
        total = np.uint32(0)
        for x in range(field.shape[1]):
            total = np.uint32(total + field[y, x])
            table[y + 1, x + 1] = table[y, x + 1] + total


def add_squared_counts(
    bits: np.ndarray, member_count: int, neighborhood_sizes: np.ndarray, out: np.ndarray
) -> None:
    """Add the square of each member's neighbourhood event count to `out` (neighbourhood size, y, x).

    One word of `out.dtype` counts two members, one in each half, and two such tables are built together. A
    ring buffer holds only the rows that the largest neighbourhood spans, so that they stay in cache.
    """
    _, ny, padded_width = bits.shape
    ring, rows_with_events = (
        np.zeros((neighborhood_sizes.max() + 1, 2, padded_width + 1), out.dtype),
        np.zeros(ny + 1, np.int64),
    )
    for first in range(0, member_count, 4):
        ring[0] = 0
        columns, shift = np.zeros((2, padded_width), out.dtype), np.uint32(first % 32 // 2)
        _add_four_members(bits[first // 32], shift, neighborhood_sizes, columns, ring, rows_with_events, out)


@compile_kernel
def _add_four_members(
    plane: np.ndarray,
    shift: int,
    neighborhood_sizes: np.ndarray,
    columns: np.ndarray,
    ring: np.ndarray,
    rows_with_events: np.ndarray,
    out: np.ndarray,
) -> None:
    word, half = out.dtype.type, out.dtype.type(np.iinfo(out.dtype).bits // 2)
    low = word((word(1) << half) - word(1))
    (ny, padded_width), nx, ring_size = plane.shape, out.shape[2], len(ring)
    for step in range(1, ny + ring_size // 2):
        if step <= ny:
            has_events = _add_row(plane[step - 1], shift, columns[0], columns[1])
            rows_with_events[step] = rows_with_events[step - 1] + has_events
            _compute_prefix_sums(
                columns[0], columns[1], ring[step % ring_size, 0, 1:], ring[step % ring_size, 1, 1:]
            )
        for k in range(len(neighborhood_sizes)):
            size = neighborhood_sizes[k]
            y = step - (size + 1) // 2
            top, bottom = max(step - size, 0), min(step, ny)
            if y < 0 or y >= ny or rows_with_events[top] == rows_with_events[bottom]:
                continue
            left = np.uint64((padded_width - nx) // 2 - size // 2)
            right = np.uint64(left + np.uint64(size))
            upper, lower, squares = ring[top % ring_size], ring[bottom % ring_size], out[k, y]
            for x in range(np.uint64(nx)):
                i, j = left + x, right + x
                first_pair = word(lower[0, j] - lower[0, i] - upper[0, j] + upper[0, i])
                second_pair = word(lower[1, j] - lower[1, i] - upper[1, j] + upper[1, i])
                a, b, c, d = first_pair & low, first_pair >> half, second_pair & low, second_pair >> half
                squares[x] += word(a * a + b * b + c * c + d * d)


@compile_inner
def _add_row(bits: np.ndarray, shift: int, first_pair: np.ndarray, second_pair: np.ndarray) -> bool:
    """Add the events of four members to their column counts, and return whether there were any."""
    word = first_pair.dtype.type
    spread = word(np.iinfo(first_pair.dtype).bits // 2 - 16)
    any_bits = np.uint32(0)
    for x in range(len(bits)):
        member_bits = np.uint32(bits[x] >> (shift & 31)) & np.uint32(0x30003)
        any_bits = np.uint32(any_bits | member_bits)
        separated_bits = word((member_bits & np.uint32(3)) | ((member_bits & np.uint32(0x30000)) << spread))
        unit_bits = word(word(1) | (word(0x10000) << spread))
        first_pair[x] += separated_bits & unit_bits
        second_pair[x] += (separated_bits >> word(1)) & unit_bits
    return any_bits != 0


@compile_inner
def _compute_prefix_sums(
    first_pair: np.ndarray, second_pair: np.ndarray, first_sums: np.ndarray, second_sums: np.ndarray
) -> None:
    word = first_pair.dtype.type
    first = second = word(0)
    for x in range(len(first_pair)):
        first, second = word(first + first_pair[x]), word(second + second_pair[x])
        first_sums[x], second_sums[x] = first, second


@compile_kernel
def sum_fractions(
    squares: np.ndarray,
    forecast: np.ndarray,
    observed: np.ndarray,
    valid_table: np.ndarray,
    member_count: int,
    size: int,
    mask: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the member means of Σw(P_f − P_y)² and Σw(P_f² + P_y²) for one case to `out` (group, 2).

    P is the event fraction in a neighbourhood of `size` × `size` points. `forecast`, `observed` and
    `valid_table` are the summed-area tables of all members' events, the truth's events and the valid points.
    `squares` comes from `add_squared_counts`, and its values are unused for a single member.
    """
    ny, nx = squares.shape
    left = np.uint64((forecast.shape[1] - 1 - nx) // 2 - size // 2)
    right = np.uint64(left + np.uint64(size))
    for run in range(len(runs)):
        start, stop = np.int64(runs[run, 0]), np.int64(runs[run, 1])
        error = reference = 0.0
        for y in range(start // nx, (stop - 1) // nx + 1):
            top, bottom = max(y - size // 2, 0), min(y + (size + 1) // 2, ny)
            row_mask, weight = mask[y * nx :], weights[y * nx :]
            for x in range(np.uint64(max(start - y * nx, 0)), np.uint64(min(stop - y * nx, nx))):
                i, j = left + x, right + x
                f = np.uint32(forecast[bottom, j] - forecast[bottom, i] - forecast[top, j] + forecast[top, i])
                o = np.int32(observed[bottom, j] - observed[bottom, i] - observed[top, j] + observed[top, i])
                n = np.int32(
                    valid_table[bottom, j]
                    - valid_table[bottom, i]
                    - valid_table[top, j]
                    + valid_table[top, i]
                )
                scale = weight[x] * row_mask[x] / max(np.float64(n) * np.float64(n), 1.0)
                predicted = np.float64(squares[y, x]) if member_count > 1 else np.float64(f) * np.float64(f)
                sum_of_squares = predicted + np.float64(member_count) * np.float64(o) * np.float64(o)
                error += scale * (sum_of_squares - 2.0 * np.float64(f) * np.float64(o))
                reference += scale * sum_of_squares
        out[runs[run, 2], 0] += error / member_count
        out[runs[run, 2], 1] += reference / member_count
