"""A counting sort of table rows by slot, which is one combination of time, lead time, level and member."""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def sort_rows_by_slot(slots: np.ndarray, next_index: np.ndarray, rows: np.ndarray) -> None:
    """Write each row's sorted index to `rows`. `next_index` initially holds each slot's first index."""
    for row in range(len(slots)):
        rows[row] = next_index[slots[row]]
        next_index[slots[row]] += 1


@compile_kernel
def find_duplicate_rows(
    starts: np.ndarray, point_indices: np.ndarray, point_count: int, distances: np.ndarray
) -> None:
    """For each row that repeats a point within its slot, write the distance to the previous such row."""
    latest = np.full(point_count, -1)
    for slot in range(len(starts) - 1):
        for row in range(starts[slot], starts[slot + 1]):
            if latest[point_indices[row]] >= starts[slot]:
                distances[row] = row - latest[point_indices[row]]
            latest[point_indices[row]] = row


@compile_kernel
def copy_rows_to_fields(
    fields: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    point_indices: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Copy rows `starts[k]:stops[k]` of `values` (row, column) to `out[fields[k]]` (column, point)."""
    for k in range(len(fields)):
        for row in range(starts[k], stops[k]):
            for column in range(values.shape[1]):
                out[fields[k], column, point_indices[row]] = values[row, column]
