"""Accumulation of the rows of a source's tables. Each distinct location and time label is stored once."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from verify.core.errors import InputError
from verify.core.variable_names import is_precipitation_like
from verify.sources.formats.tables.column_names import find_column_name
from verify.sources.formats.tables.columns import ColumnRoles
from verify.sources.formats.tables.numbers import MISSING_VALUE_TEXTS, is_same_value, parse_numbers
from verify.sources.formats.tables.table_files import TableFile
from verify.sources.scan_request import ScanRequest

LOCATION_ROLES = ("station", "lat", "lon", "elevation")
# Other names of station variables that can have trace reports, such as snow depth.
TRACE_VARIABLE = re.compile(r"ppt|snow|snwd|^rr", re.I)
TRACE_UNITS = ("mm", "in", "inch", "inches", "kg m-2", "mm/h", "mm/day")


@dataclass
class CombinationIndex:
    """The distinct combinations of the cells of some columns, numbered in order of first appearance."""

    code_by_combination: dict[tuple[str, ...], int] = field(default_factory=dict)
    roles: list[str] = field(default_factory=list)

    def assign_codes(self, frame: pd.DataFrame, columns: dict[str, str]) -> np.ndarray:
        """Return the code of each row's combination. `columns` maps roles to column names."""
        self.roles = sorted(columns)
        categories = [frame[columns[role]].array for role in self.roles]
        row_codes, code_count = np.zeros(len(frame), np.int64), 1
        for column in categories:
            # Hashing is slow, so the codes are compacted only when their range grows too large.
            row_codes, code_count = (
                _compact_codes(row_codes) if code_count > 2**32 else (row_codes, code_count)
            )
            row_codes *= len(column.categories) + 1
            row_codes += column.codes
            row_codes += 1
            code_count *= len(column.categories) + 1
        row_codes, code_count = (
            _compact_codes(row_codes) if code_count > len(frame) else (row_codes, code_count)
        )
        first_rows = np.full(code_count, len(frame))
        np.minimum.at(first_rows, row_codes, np.arange(len(frame)))
        first_rows = np.sort(first_rows[first_rows < len(frame)])
        cells = [get_category_texts(column)[column.codes[first_rows]].tolist() for column in categories]
        codes, global_codes = self.code_by_combination, np.empty(code_count, np.int32)
        global_codes[row_codes[first_rows]] = [
            codes.setdefault(key, len(codes)) for key in (zip(*cells, strict=True) if cells else [()])
        ]
        return global_codes[row_codes]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.code_by_combination), columns=self.roles, dtype=str)


def _compact_codes(codes: np.ndarray) -> tuple[np.ndarray, int]:
    codes, distinct = pd.factorize(codes)
    return codes, len(distinct)


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Rows of one file, with their codes in the `locations` and `labels` of `TableRecords`."""

    location: np.ndarray
    label: np.ndarray
    values: dict[str, tuple[list[str], np.ndarray]]  # by variable: column names, and (row, column) values


@dataclass
class TableRecords:
    """The rows of all files of a source, with the units and the parse errors of each variable."""

    locations: CombinationIndex = field(default_factory=CombinationIndex)
    labels: CombinationIndex = field(default_factory=CombinationIndex)
    batches: list[RowBatch] = field(default_factory=list)
    units: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    errors: dict[str, InputError] = field(default_factory=dict)

    def add_file(
        self, table_file: TableFile, columns: ColumnRoles, variables: list[str], request: ScanRequest
    ) -> None:
        """Append the rows of `variables`. If reading raises an error, no row of the file is added."""
        roles, missing = columns.roles, request.source.missing or ()
        value_columns = list(
            dict.fromkeys(name for variable in variables for name in columns.values[variable])
        )
        batches, errors = [], {}
        for frame in _iter_selected_rows(table_file, roles, value_columns, request):
            location = self.locations.assign_codes(
                frame, {role: roles[role] for role in roles if role in LOCATION_ROLES}
            )
            label = self.labels.assign_codes(
                frame, {role: roles[role] for role in roles if role not in LOCATION_ROLES}
            )
            values = {}
            for variable in variables:
                names = columns.values[variable]
                # A long table's variables are known only once its labels are decoded.
                units = table_file.units.get(names[0])
                allow_trace = "variable" in roles or can_have_trace(variable, units, request)
                try:
                    parsed = [
                        parse_numbers(frame[name], table_file.decimal, missing, allow_trace=allow_trace)
                        for name in names
                    ]
                    values[variable] = (names, np.column_stack(parsed) if names[1:] else parsed[0][:, None])
                except InputError as error:
                    errors[variable] = InputError(f"in {Path(table_file.path).name}, {error}")
            batches.append(RowBatch(location, label, values))
        self.batches += batches
        self.errors = errors | self.errors
        for variable in variables:
            self.units[variable] |= {
                table_file.units[column] for column in columns.values[variable] if column in table_file.units
            }


def can_have_trace(variable: str, units: str | None, request: ScanRequest) -> bool:
    """Return whether `variable` is precipitation or snow, by either of its names or by its units."""
    names = (variable, request.source.rename.get(variable, variable))
    known_units = [units, *map(request.source.units.get, names)]
    return any(is_precipitation_like(name) or TRACE_VARIABLE.search(name) for name in names) or any(
        unit in TRACE_UNITS for unit in known_units
    )


def get_category_texts(column: pd.Categorical) -> np.ndarray:
    """Return the categories as text, followed by an empty string for the code -1."""
    return np.append(column.categories.astype(str).str.strip().to_numpy(object), "")


def _iter_selected_rows(
    table_file: TableFile, roles: dict[str, str], value_columns: list[str], request: ScanRequest
) -> Iterator[pd.DataFrame]:
    """Yield batches of the rows that `select` allows, without empty rows, comments and repeated headers."""
    select = {
        str(find_column_name(name, table_file.sample)): values
        for name, values in request.source.select.items()
    }
    label_columns = list(dict.fromkeys([*roles.values(), *select]))
    time_column = next(roles[role] for role in ("time", "init", "year") if role in roles)
    for frame in table_file.iter_batches(label_columns, value_columns):
        cells, codes = (
            pd.Series(get_category_texts(frame[time_column].array), dtype=str),
            frame[time_column].array.codes,
        )
        is_retained = (~cells.str.startswith((time_column, "#")).to_numpy())[codes]
        # A footnote fills one cell, whereas a record has at least a time and a value.
        is_not_timestamp = (~cells.str.fullmatch(r"\d[-\d:./+ TZ]*").to_numpy())[codes]
        if is_not_timestamp.any():
            suspect_rows = frame[is_not_timestamp]
            is_retained[is_not_timestamp] &= (
                suspect_rows.notna() & ~suspect_rows.isin(MISSING_VALUE_TEXTS)
            ).sum(axis=1).to_numpy() > 1
        for name, values in select.items():
            is_match = [
                any(is_same_value(cell, value) for value in values)
                for cell in get_category_texts(frame[name].array)
            ]
            is_retained &= np.array(is_match)[frame[name].array.codes]
        if is_retained.any():
            yield frame if is_retained.all() else frame[is_retained]
