"""Interprets the header columns of MET's lines as systems, variables, regions, cases and events."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.exchange.met.stat_files import StatLines
from verify.metrics.events import Event
from verify.metrics.neighborhoods import MAX_WINDOW_CELLS

EVENT_LINE_TYPES = ("CTC", "NBRCNT")
# The columns without which a line gives no sums.
ESSENTIAL_COLUMNS = {
    "SL1L2": ["FBAR", "OBAR", "FOBAR", "FFBAR", "OOBAR"],
    "SAL1L2": ["FABAR", "OABAR", "FOABAR", "FFABAR", "OOABAR"],
    "VL1L2": ["UVFOBAR", "UVFFBAR", "UVOOBAR"],
    "GRAD": ["MGBAR", "EGBAR"],
    "CTC": ["FY_OY", "FY_ON", "FN_OY", "FN_ON"],
    "NBRCNT": ["FBS", "O_RATE"],
    "ECNT": ["N_ENS", "ME", "RMSE", "CRPS_EMP"],
}
THRESHOLD_PATTERN = re.compile(r"(>=|<=|>|<|ge|le|gt|lt)([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)")
TIME_PATTERN = re.compile(r"\d{8}_\d{6}")

LINES_SKIPPED = DiagnosticType(
    "met_lines_skipped",
    "skipped",
    "{count:,} {line_type} lines are not imported, because {reason} ({values})",
)


def parse_event(text: str) -> Event | None:
    """Return the event of a single inequality, or None for any other threshold.

    An event includes its threshold, so "> x" becomes "≥ x + 1e-12·|x|". That offset survives the 15 digits of
    scores.csv, and the card's labels recognize it.
    """
    if not (match := THRESHOLD_PATTERN.fullmatch(text)) or not math.isfinite(value := float(match[2])):
        return None
    if match[1] in (">", "gt", "<=", "le"):
        value += 1e-12 * abs(value) or 1e-300
    return Event(value, below=match[1] in ("<", "lt", "<=", "le"))


def parse_window(text: str) -> int:
    """Return the side of a square window of `text` points, or 0 unless that is an odd integer."""
    side = math.isqrt(int(text)) if text.isdecimal() else 0
    return side if side % 2 and side**2 == int(text) and side <= MAX_WINDOW_CELLS else 0


def _parse_level(text: str) -> tuple[float, str]:
    """Return the pressure in hPa, or else `NO_LEVEL` and a suffix for the variable's name."""
    if match := re.fullmatch(r"P(\d+(?:\.\d+)?)", text):
        return float(match[1]), ""
    # The level of a netCDF variable is a list of indices, such as 20240101_000000,0,*,*.
    parts = [part for part in text.strip("()").split(",") if part not in ("*", "NA")]
    return NO_LEVEL, "".join(f"_{part}" for part in parts if not TIME_PATTERN.fullmatch(part.lstrip("@")))


def _parse_lead(text: str) -> float:
    match = re.fullmatch(r"(\d{2,6})([0-5]\d)([0-5]\d)", text)
    return 3600 * int(match[1]) + 60 * int(match[2]) + int(match[3]) if match else np.nan


def map_categories(column: pd.Series, parse: Callable[[str], Any], dtype: Any = object) -> np.ndarray:
    """Apply `parse` once to each distinct value of a categorical column."""
    values = np.fromiter(map(parse, column.cat.categories), dtype, len(column.cat.categories))
    return np.asarray(values[column.cat.codes])


def _skip_lines(table: pd.DataFrame, is_skipped: Any, reason: str, column: str) -> pd.DataFrame:
    if count := int(is_skipped.sum()):
        values = f"{column} {format_list(sorted(table.loc[is_skipped, column].unique()), 3)}"
        LINES_SKIPPED.record_diagnostic(
            "", count=count, line_type=table["LINE_TYPE"].iloc[0], reason=reason, values=values
        )
    return table[~is_skipped]


def _select_convertible_lines(table: pd.DataFrame, line_type: str) -> pd.DataFrame:
    table = table[table["TOTAL"] != 0]
    has_values = np.isfinite(table[["TOTAL", *ESSENTIAL_COLUMNS[line_type]]]).all(axis=1)
    table = _skip_lines(table, ~has_values | (table["TOTAL"] < 0), "their sums are missing", "FCST_VAR")
    begin, end = (map_categories(table[name], str) for name in ("FCST_VALID_BEG", "FCST_VALID_END"))
    is_aggregate = (begin != end) | map_categories(table["FCST_LEAD"], lambda text: "," in text, bool)
    table = _skip_lines(table, is_aggregate, "they combine several times", "FCST_VAR")
    thresholds = ("FCST_THRESH", "OBS_THRESH")
    if line_type in EVENT_LINE_TYPES:
        forecast, observed = (map_categories(table[name], parse_event) for name in thresholds)
        table = _skip_lines(table, forecast != observed, "the observed event differs", "OBS_THRESH")
        is_compound = map_categories(table["FCST_THRESH"], lambda text: parse_event(text) is None, bool)
        table = _skip_lines(table, is_compound, "the event is not one inequality", "FCST_THRESH")
    else:
        for name in thresholds:
            table = _skip_lines(table, table[name] != "NA", "a threshold selected their points", name)
    if line_type == "NBRCNT":
        is_square = table["INTERP_MTHD"].isin(["NBRHD", "NBRHD_SQUARE"])
        is_square &= map_categories(table["INTERP_PNTS"], parse_window, int) > 0
        table = _skip_lines(table, ~is_square, "the window is not a square of odd width", "INTERP_MTHD")
    if line_type == "GRAD":
        is_adjacent = (table["DX"] == 1) & (table["DY"] == 1)
        table = _skip_lines(table, ~is_adjacent, "the gradient is not between adjacent points", "DX")
    return table


def label_lines(lines: StatLines, line_type: str) -> pd.DataFrame:
    """Return the lines that can be imported, with `variable`, `level`, `init` and `lead` in seconds.

    A diagnostic is recorded for the others.
    """
    table = _select_convertible_lines(lines.tables[line_type], line_type)
    lead = map_categories(table["FCST_LEAD"], _parse_lead, float)
    times = table["FCST_VALID_BEG"].cat
    valid = pd.to_datetime(times.categories, format="%Y%m%d_%H%M%S", errors="coerce").to_numpy("M8[s]")
    valid = valid[times.codes]
    for name, is_invalid in (("FCST_LEAD", np.isnan(lead)), ("FCST_VALID_BEG", np.isnat(valid))):
        if is_invalid.any():
            row = table[is_invalid].iloc[0]
            raise InputError(
                f'{lines.format_location(row)}: {name} is "{row[name]}". Expected a lead time as HHMMSS and '
                "a valid time as YYYYMMDD_HHMMSS. Correct or remove the line."
            )
    suffix = map_categories(table["FCST_LEV"], lambda text: _parse_level(text)[1])
    return table.assign(
        variable=pd.Categorical(pd.array(map_categories(table["FCST_VAR"], str) + suffix, "str")),
        level=map_categories(table["FCST_LEV"], lambda text: _parse_level(text)[0], float),
        init=valid.astype(np.int64) - lead.astype(np.int64),
        lead=lead.astype(np.int64),
    )
