"""Opening of a CSV, Parquet or BUFR file: detection of its header and notation, and reading of its rows."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from verify.core.errors import InputError, format_list
from verify.core.text_tables import READ_ERRORS, SEPARATORS, open_text, read_delimited_text, split_rows
from verify.recipe.sources import TableKeys
from verify.sources.formats.detection import is_bufr
from verify.sources.formats.tables.bufr import get_column_units, read_bufr_table
from verify.sources.formats.tables.column_names import infer_column_roles, split_units
from verify.sources.formats.tables.numbers import MISSING_VALUE_TEXTS, infer_decimal_mark, is_blank, is_number
from verify.sources.formats.track_text import ATCF_PATTERN, TEMPEST_PATTERN
from verify.sources.origin import UnreadableFileError, make_unreadable_error

SAMPLE_LINES, BATCH_CELLS, MAX_LINE_LENGTH = 200, 6_000_000, 1_000_000
TIME_ROLES = ("time", "init", "year")
# The headings that R, pandas and polars give to a row index that has no name.
INDEX_HEADING = re.compile(r"|Unnamed: 0|index|Index|X|V1|\.\.\.1|column_1|row\.?names|__index_level_\d+__")
DATE_START = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2}|\d{4}[-/.]\d\d?[-/.]\d|(19|20)\d\d[01]\d[0-3]\d")


@dataclass(frozen=True)
class TableFile:
    """The layout of one table file, as detected from its first lines."""

    path: str
    config: TableKeys
    column_names: list[str]  # empty for a column with no heading
    units: dict[str, str]
    sample: dict[str, list[str]]  # the first cells of each column
    separator: str | None = None  # None for Parquet
    first_line: int = 0  # the index of the first line of data
    decimal: str | None = None
    concatenated_text: str | None = None  # the file's text, followed by the rows of other files
    decoded: pd.DataFrame | None = None  # the rows of a BUFR file

    def iter_batches(self, label_columns: list[str], value_columns: list[str]) -> Iterator[pd.DataFrame]:
        """Yield batches of rows, with `label_columns` as categories and `value_columns` in inferred types."""
        if self.decoded is not None:
            labels = self.decoded[label_columns].astype(object).fillna("").astype(str).astype("category")
            yield labels.join(self.decoded[value_columns])
            return
        if self.separator is None:
            stored_names = dict(
                zip(self.column_names, _open_parquet(self.path).schema_arrow.names, strict=True)
            )
            file = _open_parquet(self.path, read_dictionary=[stored_names[name] for name in label_columns])
            column_by_stored_name = {stored_names[name]: name for name in label_columns + value_columns}
            for batch in file.iter_batches(
                BATCH_CELLS // len(column_by_stored_name),
                columns=list(column_by_stored_name),
                use_threads=False,
            ):
                frame = batch.to_pandas(ignore_metadata=True, split_blocks=True, use_threads=False)
                yield frame.rename(columns=column_by_stored_name).astype(
                    dict.fromkeys(label_columns, "category")
                )
            return
        # An extra column beyond the header detects rows that have too many cells.
        width = len(self.column_names)
        unused = [
            index for index, name in enumerate(self.column_names) if name not in label_columns + value_columns
        ]
        text = (
            io.StringIO(self.concatenated_text)
            if self.concatenated_text
            else open_text(self.path, self.config.encoding)
        )
        with text as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            for _ in range(self.first_line):
                file.readline()
            for frame in read_delimited_text(
                file,
                self.separator,
                names=range(width + 1),
                index_col=False,
                dtype=dict.fromkeys([width, *map(self.column_names.index, label_columns)], "category"),
                keep_default_na=False,
                na_values=dict.fromkeys(
                    [*unused, *map(self.column_names.index, value_columns)], MISSING_VALUE_TEXTS
                ),
                decimal=self.decimal or ".",
                low_memory=False,
                chunksize=BATCH_CELLS // width,
            ):
                if any(str(cell).strip() for cell in frame[width].cat.categories):
                    raise InputError(
                        f"some rows have more cells than the {width} of the header. Put quotes around cells "
                        "that contain the separator, such as numbers with a decimal comma."
                    )
                if self.concatenated_text:
                    _check_unambiguous_types(
                        [frame[index] for index in map(self.column_names.index, value_columns)],
                        [frame[index] for index in unused],
                    )
                yield frame.rename(columns=dict(enumerate(self.column_names)))[label_columns + value_columns]


def _check_unambiguous_types(value_columns: list[pd.Series], unused: list[pd.Series]) -> None:
    """Reject concatenated files that mix text and numbers, since each needs separate format detection."""
    words = (cell for column in unused if column.dtype.kind not in "fiu" for cell in column.dropna().unique())
    if any(column.dtype.kind not in "fiu" for column in value_columns) or any(
        map(is_number, map(str, words))
    ):
        raise InputError("the rows cannot be parsed together with those of other files.")


@contextmanager
def translate_read_errors(path: str) -> Iterator[None]:
    """Convert errors raised while reading `path` to an InputError that names the file."""
    try:
        yield
    except UnreadableFileError:
        raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path}: the file is not text in the expected encoding. Save it as UTF-8, or add  encoding: "
            "cp1252  (or utf-16) to the source."
        ) from None
    except (*READ_ERRORS, pd.errors.ParserWarning) as error:
        raise make_unreadable_error(path, error) from None


def open_table_file(
    path: str,
    config: TableKeys,
    configured_roles: Mapping[str, str],
    header_roles: tuple[str, ...] = TIME_ROLES,
) -> TableFile:
    """Detect the header, separator, units and decimal mark of the table at `path`.

    `configured_roles` maps column names to roles. The header must name a column for one of `header_roles`.
    """
    with Path(path).open("rb") as file:
        start = file.read(1024)
    if start.startswith(b"PAR1"):
        return _inspect_parquet_file(path, config, configured_roles)
    if is_bufr(start):
        decoded = read_bufr_table(path)
        units = {name: unit for name in decoded if (unit := get_column_units(name))} | {"level": "hPa"}
        sample: dict[str, list[str]] = {name: [] for name in decoded}
        return TableFile(path, config, list(decoded), units, sample, decimal=".", decoded=decoded)
    with open_text(path, config.encoding) as text:
        lines = list(itertools.islice(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), SAMPLE_LINES))
    if lines and (ATCF_PATTERN.match(lines[0]) or TEMPEST_PATTERN.match(lines[0])):
        raise InputError("the file has cyclone tracks. Score them with  metrics: [track_error].")
    separator, rows, line_counts, header_index = _find_header(lines, configured_roles, header_roles)
    names, units = _parse_headings(rows[header_index])
    marker_count = 1 if separator == " " and rows[header_index][0] == "#" else 0
    names = names[marker_count:]
    body = [(number, row) for number, row in enumerate(rows) if number > header_index and any(row)]
    if body and _is_units_row(body[0][1], names, configured_roles):
        header_index, unit_cells = body.pop(0)
        units = {
            name: unit.strip("()[]") for name, unit in zip(names, unit_cells, strict=False) if unit
        } | units
    sample = {
        name: [row[index] for _, row in body if index < len(row)] for index, name in enumerate(names) if name
    }
    roles = infer_column_roles(sample, configured_roles)
    text_columns = [roles.get(role) for role in ("station", "time", "init", "clock")]
    decimal = config.decimal or infer_decimal_mark(
        cell for name in sample if name not in text_columns for cell in sample[name][:50]
    )
    return TableFile(path, config, names, units, sample, separator, line_counts[header_index], decimal)


def _label_date_index(
    headings: list[str], first_row: list[str], configured_roles: Mapping[str, str]
) -> list[str]:
    """Return `headings` with an unnamed column of dates called "date", unless another column has the time."""
    if infer_column_roles((split_units(heading)[0] for heading in headings), configured_roles).keys() & set(
        TIME_ROLES
    ):
        return headings
    # R's write.table omits the heading of the row names.
    padded = ["", *headings] if len(first_row) == len(headings) + 1 else headings
    for index, (heading, cell) in enumerate(zip(padded, first_row, strict=False)):
        if INDEX_HEADING.fullmatch(heading) and DATE_START.match(cell):
            return [*padded[:index], "date", *padded[index + 1 :]]
    return headings


def _find_header(
    lines: list[str], configured_roles: Mapping[str, str], header_roles: tuple[str, ...]
) -> tuple[str, list[list[str]], list[int], int]:
    """Return the separator, the split rows, the line count up to each row, and the header's row index.

    Title lines above a table can contain any text, but have fewer cells than the rows of data.
    """
    # A named time column, with any separator, takes precedence over an unnamed one.
    for allow_unnamed, separator in itertools.product((False, True), SEPARATORS):
        rows, line_counts = split_rows(lines, separator)
        if allow_unnamed:
            nonempty_rows = [index for index, row in enumerate(rows) if any(row)]
            for index, following in itertools.pairwise(nonempty_rows):
                if not any(is_number(cell) or DATE_START.match(cell) for cell in rows[index]):
                    rows[index] = _label_date_index(rows[index], rows[following], configured_roles)
        numeric_row_widths = [
            len(row) for row in rows if len(row) > 1 and any(map(is_number, row[-1:] + row[:20]))
        ]
        width = max(set(numeric_row_widths), key=numeric_row_widths.count, default=2)
        candidates = []
        for row_index, row in enumerate(rows):
            if len(row) >= max(2, width - 1) and sum(map(is_number, row[-1:] + row[:2])) < 2:
                roles = infer_column_roles(
                    (split_units(cell.lstrip("# "))[0] for cell in row), configured_roles
                )
                if any(role in roles for role in header_roles):
                    candidates.append((len(roles), sum(map(bool, row)), -row_index))
                    if len(row) == width and all(row):
                        break
        if candidates:
            return separator, rows, line_counts, -max(candidates)[2]
    first_line = next((line.strip() for line in lines if line.strip()), None)
    if first_line is None:
        raise EOFError("the file is empty")
    raise InputError(
        f'no header names a column for the {header_roles[0]} (the file begins "{first_line[:80]}"). '
        f"Add  coordinates: {{the column's name: {header_roles[0]}}}  to the source."
    )


def _parse_headings(cells: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the column names, and the units of those headings that include them."""
    cells = [re.sub(r"\s*\n\s*", " ", cell) for cell in (cells[0].lstrip("# "), *cells[1:])]
    split = [split_units(cell) for cell in cells]
    bare_names = [name for name, _ in split]
    names = [
        name if bare_names.count(name) == 1 else cell for name, cell in zip(bare_names, cells, strict=True)
    ]
    if repeated := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(
            f"the header names {format_list(repeated)} more than once. Give each column a unique name."
        )
    return names, {name: units for name, (_, units) in zip(names, split, strict=True) if units}


def _is_units_row(row: list[str], names: list[str], configured_roles: Mapping[str, str]) -> bool:
    """Return whether the row below the header has words instead of a time and numbers."""
    cells, roles = dict(zip(names, row, strict=False)), infer_column_roles(names, configured_roles)
    times = "".join(cells.get(roles[role], "") for role in TIME_ROLES if role in roles)
    words = [cell for cell in row[1:] if not is_blank(cell)]
    return (
        bool(words) and not any(map(str.isdigit, times)) and not any(map(is_number, words)) and row != names
    )


def _open_parquet(path: str, **options: Any) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            "Reading Parquet needs pyarrow. Install it with  pip install 'wxverify[parquet]'."
        ) from None
    return pyarrow.parquet.ParquetFile(path, **options)


def _inspect_parquet_file(path: str, config: TableKeys, configured_roles: Mapping[str, str]) -> TableFile:
    file = _open_parquet(path)
    first_batch = next(file.iter_batches(SAMPLE_LINES), None)
    headings = file.schema_arrow.names
    cells = (
        [[] for _ in headings]
        if first_batch is None
        else [column.to_pylist() for column in first_batch.columns]
    )
    headings = _label_date_index(headings, [str(column[0]) for column in cells if column], configured_roles)
    names, units = _parse_headings(["" if name.startswith("__index") else name for name in headings])
    sample = {
        name: ["" if cell is None else str(cell) for cell in column]
        for name, column in zip(names, cells, strict=True)
        if name
    }
    return TableFile(path, config, names, units, sample, decimal=config.decimal)
