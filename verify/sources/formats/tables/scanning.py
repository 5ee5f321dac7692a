"""Scanning of all tables of a source into file segments on one grid of stations."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from regions.grids import PointGrid
from verify.core.auxiliary import CLIMATOLOGY
from verify.core.case_index import format_duration, format_time
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list
from verify.kernels.counting_sort import find_duplicate_rows, sort_rows_by_slot
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.packing import Packing
from verify.sources.formats.tables.arrays import (
    Conflicts,
    RaggedRows,
    RejectedRows,
    TableArray,
    describe_conflict,
)
from verify.sources.formats.tables.bufr import PRECIPITATION, PRECIPITATION_COLUMN
from verify.sources.formats.tables.columns import LONG_FORMAT_VALUE, find_columns
from verify.sources.formats.tables.concatenation import add_concatenated_files
from verify.sources.formats.tables.labels import AXES, decode_labels
from verify.sources.formats.tables.numbers import TRACE_MARKER, mask_missing_codes
from verify.sources.formats.tables.records import TableRecords, can_have_trace
from verify.sources.formats.tables.row_status import CORRECTION_ROLE, apply_row_status
from verify.sources.formats.tables.stations import build_station_grid
from verify.sources.formats.tables.table_files import TableFile, open_table_file, translate_read_errors
from verify.sources.origin import Origin, UnreadableFileError
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import FileSegment, ScanResult

logger = logging.getLogger(__name__)

# Every time is scored at every station, so the cost is their product even if the table has few rows.
MAX_SPARSE_CELLS = 10**10

COLUMN_SELECTED = DiagnosticType(
    "table_column_selected", "paired", "{source} is read from the column {column}"
)
MEMBER_COLUMNS_SELECTED = DiagnosticType(
    "table_member_columns_selected",
    "paired",
    "{source} is read from {count} members in the columns {columns}",
)
MISSING_CODE_MASKED = DiagnosticType(
    "table_missing_code_masked", "dropped", "{value:g} in {source} is taken as missing ({count} values)"
)
ROWS_WITHOUT_TIME = DiagnosticType(
    "table_rows_without_time", "dropped", "{count} rows of {source} have no time"
)
TRACES_REPLACED = DiagnosticType(
    "table_traces_replaced", "converted", "{count} trace values of {source} count as 0"
)


@dataclass(frozen=True, eq=False)
class DecodedTable:
    """The records of a source, with their decoded labels and the grid point of each location."""

    records: TableRecords
    labels: pd.DataFrame
    point_indices: np.ndarray
    grid: PointGrid


def scan_tables(
    paths: list[str], request: ScanRequest, handle_unreadable: Callable[[UnreadableFileError], ScanResult]
) -> ScanResult:
    """Read the tables at `paths`, and return the segments of the requested variables.

    `handle_unreadable` either raises the error of an unreadable file, or returns a result with a
    diagnostic.
    """
    label = f"{paths[0]} and others" if len(paths) > 1 else paths[0]
    logger.debug("Reading %d table files of %s", len(paths), request.name)
    scan, records = ScanResult(Origin(label, "table", paths[0])), TableRecords()
    scan.used_keys = [*request.source.coordinates, *request.source.select]
    if request.source.filename:
        raise InputError(f"{label}: a table takes its times from its columns. Remove  filename.")
    first_file: tuple[TableFile, dict[str, str]] | None = None
    queue, separate_paths = deque(paths), set[str]()
    while queue:
        path = queue.popleft()
        try:
            with translate_read_errors(path):
                table_file = open_table_file(path, request.source, request.source.coordinates)
                if table_file.decoded is not None and request.source.corrections is None:
                    # BUFR numbers its corrections.
                    source = request.source.model_copy(update={"corrections": CORRECTION_ROLE})
                    request = replace(request, source=source)
                columns = find_columns(table_file, request)
                first_file = first_file or (table_file, columns.roles)
                _check_same_roles(columns.roles, *first_file)
                variables = [
                    name
                    for name in columns.values
                    if "variable" in columns.roles or request.is_requested(_split_period(name)[0])
                ]
                add_file = partial(records.add_file, columns=columns, variables=variables, request=request)
                add_concatenated_files(table_file, add_file, queue, separate_paths)
        except UnreadableFileError as error:
            scan.notes += handle_unreadable(error).notes
        else:
            scan.variable_names += [name for name in columns.values if name not in scan.variable_names]
    if first_file is None or not scan.variable_names:
        return scan
    table_file, roles = first_file
    with translate_read_errors(label):
        if not records.batches:
            if request.source.select:
                raise InputError("the table has no rows that  select  allows. Check the selected values.")
            raise InputError("the table has no rows. Check that the file is complete.")
        with collect_diagnostics() as diagnostics:
            labels = decode_labels(records.labels.to_frame(), roles, table_file, request)
            grid, point_indices = build_station_grid(records.locations.to_frame(), table_file, roles, request)
        scan.notes += diagnostics
    table = DecodedTable(records, labels, point_indices, grid)
    if "variable" in roles:
        scan.variable_names = [name for name in labels["variable"].unique() if name]
    columns_by_variable = {column: _split_period(column) for column in scan.variable_names}
    scan.variable_names = list(dict.fromkeys(name for name, _ in columns_by_variable.values()))
    for column, (name, period) in columns_by_variable.items():
        if not request.is_requested(name):
            continue
        key = LONG_FORMAT_VALUE if "variable" in roles else column
        with collect_diagnostics() as diagnostics:
            try:
                segments = _build_segments(column, key, table, scan.origin, request)
                scan.segments += [replace(part, name=name, accumulation_period=period) for part in segments]
            except InputError as error:
                scan.errors[name] = error
        scan.notes += [replace(diagnostic, variable=name) for diagnostic in diagnostics]
    return scan


def _split_period(column: str) -> tuple[str, np.timedelta64 | None]:
    """Return the variable and accumulation period of a column. BUFR has a column for each period."""
    match = PRECIPITATION_COLUMN.fullmatch(column)
    return (PRECIPITATION, np.timedelta64(60 * int(match[1]), "s")) if match else (column, None)


def _check_same_roles(roles: dict[str, str], first_file: TableFile, first_roles: dict[str, str]) -> None:
    if set(roles) != set(first_roles):
        raise InputError(
            f"the rows are labelled by {format_list(roles.values())}, but those of {first_file.path} by "
            f"{format_list(first_roles.values())}. Give all files of a source the same label columns."
        )


def _build_segments(
    name: str, key: str, table: DecodedTable, origin: Origin, request: ScanRequest
) -> list[FileSegment]:
    """Return a segment for each lead time and level of the variable `name`.

    `key` is the variable's key in `RowBatch.values`: its name, or LONG_FORMAT_VALUE in a long table.
    """
    records, labels, grid = table.records, table.labels, table.grid
    labels = labels[~labels["other"] & labels["variable"].isin([name, ""] if key == name else [name])]
    if key in records.errors:
        raise records.errors[key]
    declared_units = sorted((records.units[key] | set(labels["units"])) - {""})
    if len(declared_units) > 1:
        raise InputError(
            f"the rows are in several units ({format_list(declared_units)}). Convert them to one."
        )
    timed_labels = labels[labels["init"].notna()]
    groups = timed_labels.groupby(AXES)
    slots = groups.size().index.to_frame(index=False)
    # Rows with no time are assigned to an extra, final slot.
    slot_by_label = np.full(len(table.labels), -1, np.int32)
    slot_by_label[labels.index], slot_by_label[timed_labels.index] = len(slots), groups.ngroup()

    has_status = bool(request.source.flags or request.source.corrections)
    rows = _gather_rows(table, key, slot_by_label, len(slots) + 1, with_labels=has_status)
    values, columns = rows.values, list(rows.columns)
    if len(slots) * grid.shape[0] > max(MAX_SPARSE_CELLS, 100 * len(values)):
        raise InputError(
            f"the {len(values)} rows have {grid.shape[0]} locations and {len(slots)} times, which is too "
            "sparse. Check which column is the station, or split a table of moving stations by month."
        )
    if len(columns) != 1:
        MEMBER_COLUMNS_SELECTED.record_diagnostic(
            name, source=request.name, count=len(columns), columns=format_list(columns, 3)
        )
    elif columns != [name]:
        COLUMN_SELECTED.record_diagnostic(name, source=request.name, column=format_list(columns))
    units = next(iter(declared_units), None)
    _replace_traces(values, name, units, request)
    codes = mask_missing_codes(values, request.source.missing, name, request.source.units.get(name, units))
    for code, count in codes.items():
        MISSING_CODE_MASKED.record_diagnostic(name, value=code, source=request.name, count=count)
    rows = rows.drop_rows(np.flatnonzero(np.isnan(values).all(axis=1)))
    if len(untimed_rows := np.arange(*rows.starts[-2:])):
        ROWS_WITHOUT_TIME.record_diagnostic(name, count=len(untimed_rows), source=request.name)
    rows = rows.drop_rows(untimed_rows)
    if not len(rows.values):
        raise InputError("no row has both a time and a value. Check the table, and  missing  if given.")
    is_truth = request.is_truth and request.name != CLIMATOLOGY
    rejected_rows: list[RejectedRows] = []
    if has_status:
        rows, rejected_rows = apply_row_status(rows, slots, table.labels, name, request.source)
    rows, conflicts = _merge_duplicates(rows, slots, grid, is_truth=is_truth)

    packing = Packing.from_variable(
        VariableMetadata.from_values(name, (), np.zeros((), values.dtype)), from_file=False
    )
    slots = slots[np.diff(rows.starts[:-1]) > 0]
    members = pd.Index(sorted(slots["member"].unique(), key=lambda member: (len(member), member)))
    segments = []
    for (lead, level), group in slots.groupby(["lead", "level"]):
        inits, position = np.unique(group["init"].to_numpy("M8[s]"), return_inverse=True)
        slot = np.full((len(inits), len(members)), -1)
        slot[position, members.get_indexer(group["member"])] = group.index
        coordinates = {
            "init": inits,
            "lead": np.array([lead], "m8[s]"),
            "level": np.array([level], np.float64),
            "member": np.array(columns if len(columns) > 1 else [member or "0" for member in members], str),
        }
        array, dims = (
            TableArray(rows, slot, conflicts, tuple(rejected_rows)),
            {"init": "init", "member": "member"},
        )
        segments.append(FileSegment(origin, name, array, coordinates, dims, ("point",), grid, packing, units))
    return segments


def _gather_rows(
    table: DecodedTable, key: str, slot_by_label: np.ndarray, slot_count: int, *, with_labels: bool
) -> RaggedRows:
    """Return the rows of a variable, sorted by slot. Rows whose label has the slot -1 are excluded."""
    batches = [batch for batch in table.records.batches if key in batch.values]
    columns = list(dict.fromkeys(name for batch in batches for name in batch.values[key][0]))
    if all(len(batch.values[key][0]) == 1 for batch in batches):
        columns = columns[:1]
    starts, is_selected = np.zeros(slot_count + 1, np.int64), slot_by_label >= 0
    counts = np.zeros(len(slot_by_label), np.int64)
    for batch in batches:
        np.add.at(counts, batch.label, 1)
    np.add.at(starts, slot_by_label[is_selected] + 1, counts[is_selected])
    starts = starts.cumsum()
    dtype = np.result_type(np.float32, *{batch.values[key][1].dtype for batch in batches})
    point, values = np.zeros(starts[-1], np.int32), np.full((starts[-1], len(columns)), np.nan, dtype)
    next_rows, row_labels = starts.copy(), np.zeros(starts[-1], np.int32) if with_labels else None
    for batch in batches:
        (names, batch_values), slot, location = batch.values[key], slot_by_label[batch.label], batch.location
        if not is_selected.all():
            selected_rows = np.flatnonzero(slot >= 0)
            batch_values, slot, location = (
                batch_values[selected_rows],
                slot[selected_rows],
                location[selected_rows],
            )
        sort_rows_by_slot(slot, next_rows, rows := np.empty(len(slot), np.int64))
        if row_labels is not None:
            row_labels[rows] = batch.label[is_selected[batch.label]]
        point[rows] = table.point_indices[location]
        for name, column in zip(names, batch_values.T, strict=True):
            values[:, columns.index(name) if len(columns) > 1 else 0][rows] = column
    return RaggedRows(starts, point, values, table.grid.shape[0], tuple(columns), row_labels)


def _replace_traces(values: np.ndarray, name: str, units: str | None, request: ScanRequest) -> None:
    """Set the trace reports in `values` to 0, in place."""
    is_trace = values == TRACE_MARKER
    if not is_trace.any():
        return
    if not can_have_trace(name, units, request):
        raise InputError(
            f'{is_trace.sum()} values are a trace code such as "T", but the variable is not precipitation. '
            'Correct them, or list the code as in  missing: ["T"]  in the source.'
        )
    values[is_trace] = 0
    TRACES_REPLACED.record_diagnostic(name, count=int(is_trace.sum()), source=request.name)


def _merge_duplicates(
    rows: RaggedRows, slots: pd.DataFrame, grid: PointGrid, *, is_truth: bool
) -> tuple[RaggedRows, Conflicts | None]:
    """Keep one row for each slot and point. A truth's conflicts are returned; a forecast's are an error."""
    find_duplicate_rows(
        rows.starts, rows.point, rows.points, previous_offsets := np.zeros(len(rows.point), np.int32)
    )
    duplicate_rows = np.flatnonzero(previous_offsets)
    earlier, later = (
        rows.values[duplicate_rows - previous_offsets[duplicate_rows]],
        rows.values[duplicate_rows],
    )
    differing, column = np.nonzero(~np.isclose(earlier, later, rtol=1e-7, atol=0, equal_nan=True))
    if not len(differing):
        return rows.drop_rows(duplicate_rows), None
    row = duplicate_rows[differing]
    slot = np.searchsorted(rows.starts, row, "right") - 1
    inits, leads, levels = (slots[axis].to_numpy()[slot] for axis in ("init", "lead", "level"))
    values = np.column_stack([earlier[differing, column], later[differing, column]])
    conflicts = Conflicts(inits.astype("M8[s]"), levels, rows.point[row], values)
    if not is_truth:
        time = format_time(inits[0]) + (f" + {format_duration(leads[0])}" if leads[0] else "")
        raise InputError(describe_conflict(values[0], time, grid, conflicts.points[0]))
    while previous_offsets[row].any():
        row = row - previous_offsets[row]
    rows.values[row] = np.inf
    return rows.drop_rows(duplicate_rows), conflicts
