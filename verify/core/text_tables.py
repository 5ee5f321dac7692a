"""Reading of delimited text, shared by station tables and by the small tables that a recipe refers to."""

import csv
import gzip
import zlib
from contextlib import suppress
from functools import partial
from typing import IO, Any

import pandas as pd

from verify.core.errors import InputError

# In order of precedence. A space stands for any run of whitespace.
SEPARATORS = (",", ";", "\t", "|", " ")
# The exceptions that reading or parsing a damaged file can raise.
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error, csv.Error)


def open_text(path: str, encoding: str) -> IO[str]:
    """Open a text file, and decompress it if `path` ends in .gz."""
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    return opener(path, "rt", encoding=encoding)


def split_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the cells of each row, and the number of lines up to its end: a quoted cell can span lines."""
    if separator == " ":
        lines = [" ".join(line.split()) + "\n" for line in lines]
    read_rows = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    rows, line_counts, start = [], [], 0
    while start < len(lines):
        # An unclosed quote, as in a title, ends at the end of its line.
        cells, row_length = next(read_rows(lines[start : start + 1])), 1
        with suppress(csv.Error):
            reader = read_rows(lines[start:], strict=True)
            cells, row_length = next(reader), reader.line_num
        start += row_length
        rows.append([cell.strip() for cell in cells])
        line_counts.append(start)
    return rows, line_counts


def read_delimited_text(file: IO[str], separator: str, **options: Any) -> Any:
    """Call `pandas.read_csv` with `options`, in the dialect that `split_rows` uses for `separator`."""
    return pd.read_csv(file, sep=r"\s+" if separator == " " else separator, skipinitialspace=True, **options)


def read_text_table(path: str, contents: str) -> pd.DataFrame:
    """Read a small UTF-8 table whose first non-blank line is its header.

    Args:
        path: The file. Its separator is the first of SEPARATORS that splits the header.
        contents: A description of the expected columns for the error message, such as "times and labels".

    Returns:
        The cells as stripped strings, without empty rows. The column names are in lower case.

    Raises:
        InputError: The file is missing, empty, or not a delimited UTF-8 text.
    """
    try:
        with open_text(path, "utf-8-sig") as file:
            header = next((line for line in file if line.strip()), "\n")
            separator = next((mark for mark in SEPARATORS if len(split_rows([header], mark)[0][0]) > 1), ",")
            file.seek(0)
            table = read_delimited_text(file, separator, dtype=str, na_filter=False)
    except READ_ERRORS as error:
        raise InputError(
            f"{path}: the table cannot be read ({str(error).strip()}). Give a UTF-8 CSV file of {contents}."
        ) from None
    table = table.rename(columns=lambda column: column.strip().lower()).fillna("").map(str.strip)
    return table[(table != "").any(axis=1)]
