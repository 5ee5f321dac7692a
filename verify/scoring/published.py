"""Reads the tables of published scores that the recipe's `card` names."""

import pandas as pd

from verify.core.errors import InputError, format_list
from verify.core.text_tables import read_text_table

REQUIRED_COLUMNS = ["system", "variable", "metric", "lead_hours", "value"]
OPTIONAL_COLUMNS = [
    "truth",
    "level",
    "region",
    "threshold",
    "window",
    "options",
    "units",
    "members",
    "better",
]
NUMERIC_COLUMNS = ["lead_hours", "value", "level", "threshold", "window", "members"]


def read_published_scores(path: str) -> pd.DataFrame:
    """Return the columns that a card uses, with NaN for empty cells, or raise `InputError`."""
    table = read_text_table(path, "published scores")
    if missing := [name for name in REQUIRED_COLUMNS if name not in table]:
        raise InputError(
            f"{path}: the table has no column {format_list(missing)}. Published scores need the columns "
            f"{format_list(REQUIRED_COLUMNS)}."
        )
    table = table.filter([*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS])
    table = table.mask(table == "")
    for name in table.columns.intersection(NUMERIC_COLUMNS):
        numbers = pd.to_numeric(table[name], errors="coerce")
        if len(invalid := table.loc[numbers.isna(), name].dropna()):
            raise InputError(
                f'{path}: the {name} "{invalid.iloc[0]}" is not a number. Write it with a decimal point and '
                "without units."
            )
        table[name] = numbers
    return table
