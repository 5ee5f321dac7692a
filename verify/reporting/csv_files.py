"""Write scores.csv and the other tables as CSV."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

FLOAT_FORMAT = "%.15g"
ROWS_PER_CHUNK = 50_000  # limits the memory that the formatted text takes


def _format_field(value: object) -> str:
    if isinstance(value, float):
        return FLOAT_FORMAT % value
    # The apostrophe stops a spreadsheet from evaluating the text as a formula.
    text = f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else str(value)
    return '"' + text.replace('"', '""') + '"' if any(character in text for character in ',"\n\r') else text


def _format_lines(rows: pd.DataFrame) -> Iterator[str]:
    """Format each distinct value once, and make constant columns a fixed part of the line template."""
    field_templates: list[str] = []
    varying_columns: list[list[str]] = []
    for _, column in rows.items():
        codes, unique_values = pd.factorize(column)
        format_value = FLOAT_FORMAT.__mod__ if column.dtype.kind == "f" else _format_field
        texts = np.array([*map(format_value, unique_values.tolist()), ""], object)
        if varying_columns and not np.ptp(codes):
            field_templates.append(texts[codes[0]].replace("%", "%%"))
        else:
            field_templates.append("%s")
            varying_columns.append(texts[codes].tolist())
    return map((",".join(field_templates) + "\n").__mod__, zip(*varying_columns, strict=True))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` without its index. With many regions, `DataFrame.to_csv` would dominate the run time."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_format_field, table.columns)) + "\n")
    append_csv_rows(table, path)


def append_csv_rows(table: pd.DataFrame, path: Path) -> None:
    """Append the rows of `table` to a file that `write_csv` has written with the same columns."""
    with path.open("a", encoding="utf-8", newline="") as file:
        for start in range(0, len(table), ROWS_PER_CHUNK):
            file.write("".join(_format_lines(table.iloc[start : start + ROWS_PER_CHUNK])))
