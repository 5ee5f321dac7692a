"""The in-memory values of one table variable. Only existing rows are stored, because tables are sparse."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from regions.grids import Grid, PointGrid
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.kernels.counting_sort import copy_rows_to_fields
from verify.sources.segment_reader import SegmentReader
from verify.sources.stored_arrays import IndexSelection


@dataclass(frozen=True, eq=False)
class RaggedRows:
    """Rows sorted by slot.

    A slot is one combination of lead time, level, initial time and, if members are in rows, member.
    """

    starts: np.ndarray  # the index of each slot's first row
    point: np.ndarray  # (row,): the point index of each row
    values: np.ndarray  # (row, column)
    points: int  # the number of points in the grid
    columns: tuple[str, ...]
    label: np.ndarray | None = None  # (row,): the label code of each row, until its status is applied

    def drop_rows(self, rows: np.ndarray) -> "RaggedRows":
        """Return the table without the rows at the ascending indices `rows`."""
        if not len(rows):
            return self
        point, values = np.delete(self.point, rows), np.delete(self.values, rows, axis=0)
        label = None if self.label is None else np.delete(self.label, rows)
        starts = self.starts - np.searchsorted(rows, self.starts)
        return replace(self, starts=starts, point=point, values=values, label=label)


@dataclass(frozen=True, eq=False)
class Conflicts:
    """Pairs of a truth's rows that give different values for one time, level and point.

    The table's value at a conflict is infinity, which no statistic scores.
    """

    times: np.ndarray
    levels: np.ndarray
    points: np.ndarray
    values: np.ndarray  # (conflict, 2)


@dataclass(frozen=True, eq=False)
class RejectedRows:
    """The rows that one quality flag rejects, or that corrections replace. A flagged value is infinity."""

    reason: str
    detail: str
    times: np.ndarray
    levels: np.ndarray
    points: np.ndarray
    values: np.ndarray


def describe_conflict(values: np.ndarray, time: str, grid: Grid, point: int) -> str:
    """Return the error message for two rows that have the two `values` for one time and point."""
    names = grid.names if isinstance(grid, PointGrid) else None
    station = "" if names is None else f' at the station "{names[point]}"'
    return (
        f"two rows have the values {values[0]:g} and {values[1]:g} for {time}{station}. Remove one. If a "
        "column distinguishes them, give its role under  coordinates  (station, member, level, clock), "
        "or add  select: {column: value}. If the later row is a correction, add  corrections: last."
    )


@dataclass(frozen=True, eq=False)
class TableArray:
    """The values of a variable at one lead time and level."""

    rows: RaggedRows
    slots: np.ndarray  # (init, member): the slot index, or -1 for no rows
    conflicts: Conflicts | None = None  # of all levels of the variable
    rejected_rows: tuple[RejectedRows, ...] = ()  # likewise
    dims = ("init", "member", "point")
    is_fork_safe = True

    def get_chunk_size(self, dim: str) -> int:
        return 1

    def hash_times(self, init_indices: np.ndarray) -> np.ndarray:
        """Return a hash of the rows of each initial time, which the rows of other times do not change."""
        rows, (distinct, inverse) = self.rows, np.unique(init_indices, return_inverse=True)
        hashes = np.zeros(len(distinct), np.uint64)
        for index, slots in enumerate(self.slots[distinct].tolist()):
            hasher = hashlib.sha1()
            for slot in slots:
                span = slice(*rows.starts[slot : slot + 2]) if slot >= 0 else slice(0)
                points = rows.point[span]
                hasher.update(len(points).to_bytes(8) + points.tobytes() + rows.values[span].tobytes())
            hashes[index] = int.from_bytes(hasher.digest()[:8])
        return hashes[inverse]

    def read(self, selection: IndexSelection) -> np.ndarray:
        rows, slots = self.rows, self.slots[selection.get("init", slice(None))]
        fields = np.full((slots.size, rows.values.shape[1], rows.points), np.nan, rows.values.dtype)
        filled_slots = np.flatnonzero(slots.ravel() >= 0)
        row_starts, row_ends = (
            rows.starts[slots.ravel()[filled_slots]],
            rows.starts[slots.ravel()[filled_slots] + 1],
        )
        copy_rows_to_fields(filled_slots, row_starts, row_ends, rows.point, rows.values, fields)
        return fields.reshape(len(slots), -1, rows.points)[:, selection.get("member", slice(None))]


def check_distinct_columns(truth: Field, forecast: Field) -> None:
    """Raise InputError if both fields read the same table column, which would give a perfect score."""
    columns = []
    for field in (truth, forecast):
        segment = field.reader.segments[0] if isinstance(field.reader, SegmentReader) else None
        if segment is not None and isinstance(segment.array, TableArray):
            columns.append((segment.origin.label, segment.array.rows))
    if len(columns) == 2 and columns[0][0] == columns[1][0]:
        truth_rows, forecast_rows = columns[0][1], columns[1][1]
        if truth_rows.columns == forecast_rows.columns and np.array_equal(
            truth_rows.values, forecast_rows.values
        ):
            raise InputError(
                f"{forecast.origin}: {forecast.source} would read the same column as the truth, "
                f'"{truth_rows.columns[0]}". Add  columns: {{{truth.variable}: COLUMN}}  to that source, '
                "and list the variables."
            )
