"""The report section of the `blending` study."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from scorecards.labels import format_number
from scorecards.plots.error_decomposition import plot_blending_gains
from scorecards.sections import Picture
from verify.reporting.studies.base import Study, format_cell, iter_displayed_rows, make_table
from verify.scoring.results import ScoringResult
from verify.studies.blending.study import BlendingFindings
from verify.studies.scope import FIELD_COLUMNS, ROW_COLUMNS

TITLE = "What blending can gain"
GAINS_CAPTION = (
    "RMSE of the best system and of blends of all systems. held_out uses optimal weights from other blocks "
    "of initial times. fitted uses weights from the scored times, and is optimistic. Gains are in percent."
)
WEIGHTS_CAPTION = "The weights that minimize the squared error over all initial times."
CORRELATIONS_CAPTION = "The correlation between the errors of two systems, over points and times."


def describe_blending(findings: BlendingFindings, result: ScoringResult) -> Study:
    if findings.gains.empty:
        return Study(TITLE, ["No field has two systems to blend that are scored against the same truth."])
    sentences = [_describe_gain(rows, findings) for rows in iter_displayed_rows(findings.gains)]
    tables = [
        make_table("blend_gains", GAINS_CAPTION, findings.gains),
        make_table("blend_weights", WEIGHTS_CAPTION, findings.weights),
        make_table("error_correlations", CORRELATIONS_CAPTION, findings.correlations),
    ]
    return Study(TITLE, sentences, tables, partial(_iter_pictures, findings))


def _select_matching_rows(table: pd.DataFrame, rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return the rows of `table` that equal the first of `rows` in `columns`."""
    return table.merge(rows[columns].iloc[:1].astype(table[columns].dtypes))


def _format_reduction(percent: float) -> str:
    return f"{format_number(abs(percent))}% {'below' if percent > 0 else 'above'}"


def _describe_gain(rows: pd.DataFrame, findings: BlendingFindings) -> str:
    gain = rows.iloc[0]
    correlations = _select_matching_rows(findings.correlations, rows, ROW_COLUMNS)["correlation"]
    text = f"{format_cell(gain, [*ROW_COLUMNS, 'region'])}: "
    if correlations.notna().any():
        limits = dict.fromkeys(map(format_number, (correlations.min(), correlations.max())))
        text += f"errors correlate by {' to '.join(limits)}; "
    if not gain["best"]:
        return f"{text}{gain['best_system']} has no error, so no blend can gain."
    text += (
        f"with equal weights the RMSE is {_format_reduction(gain['equal_gain'])} that of the best system, "
    )
    text += gain["best_system"]
    if pd.notna(gain["held_out_gain"]):
        text += f", and with optimal weights from other times {_format_reduction(gain['held_out_gain'])}"
    if _select_matching_rows(findings.weights, rows, ROW_COLUMNS)["negative"].any():
        text += ". Some optimal weights are negative"
    return f"{text}."


def _iter_pictures(findings: BlendingFindings) -> Iterator[Picture]:
    for rows in iter_displayed_rows(findings.gains):
        field = format_cell(rows.iloc[0], [*FIELD_COLUMNS, "region"])
        correlations = _select_matching_rows(findings.correlations, rows, ROW_COLUMNS)
        gains = _select_matching_rows(findings.gains, rows, FIELD_COLUMNS)
        caption = f"{field}: the gain from blending all systems. Less correlated errors give a larger gain."
        yield Picture(f"blending {field}", caption, plot_blending_gains(gains, correlations, field))
