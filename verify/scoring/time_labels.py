"""User-defined labels for times, such as weather regimes, read from a CSV file."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.errors import InputError, format_list
from verify.core.text_tables import read_text_table

MAX_LABELS = 200
INIT_COLUMN_NAMES = ("init", "init_time", "initial_time", "forecast_reference_time")


@dataclass(frozen=True, eq=False)
class TimeLabels:
    name: str
    times: dict[str, np.ndarray]  # by label; whole days where the table has no time of day
    labels_initial_times: bool  # False if the labels apply to valid times

    def get_case_masks(self, init: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
        case_times = init if self.labels_initial_times else valid
        return {label: np.isin(case_times.astype(times.dtype), times) for label, times in self.times.items()}


def read_time_labels(name: str, path: str) -> TimeLabels:
    """Read times from the first column, and labels from the column `name` or the only other column."""
    table = read_text_table(path, "times and labels")
    time_column, *other_columns = table.columns
    label_column = (
        name.lower()
        if name.lower() in other_columns
        else other_columns[0]
        if len(other_columns) == 1
        else None
    )
    if label_column is None or time_column[:4].isdigit():
        raise InputError(
            f"{path}: the first line names the columns {format_list(table.columns)}. "
            f"Start the file with a header such as  time,{name}."
        )
    table = table[table[label_column] != ""]
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(table[time_column], format="ISO8601", utc=True, errors="coerce")
    # A year or a month alone would be read as its first day.
    is_invalid = parsed.isna() | (table[time_column].str.len() < len("20200131"))
    if is_invalid.any():
        raise InputError(
            f'{path}: "{table[time_column][is_invalid].iloc[0]}" in the first column is not a time. '
            "Use ISO 8601, such as 2020-01-31 or 2020-01-31 12:00."
        )
    if not 0 < table[label_column].nunique() <= MAX_LABELS:
        raise InputError(
            f'{path}: the column "{label_column}" has {table[label_column].nunique():,} different labels. '
            f"Use between 1 and {MAX_LABELS} labels."
        )
    whole_days = (parsed == parsed.dt.normalize()).all()
    times = parsed.dt.tz_localize(None).to_numpy().astype("M8[D]" if whole_days else "M8[s]")
    by_label = {str(label): times[rows] for label, rows in table.groupby(label_column).indices.items()}
    return TimeLabels(name, by_label, time_column in INIT_COLUMN_NAMES)
