"""The report section of the `why` study."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from scorecards.labels import format_number, join_with_and
from scorecards.plots.error_decomposition import plot_difference_sources, plot_error_components
from scorecards.sections import Picture
from scorecards.style import system_colours
from verify.recipe.schema import Recipe
from verify.reporting.studies.base import Study, format_cell, iter_displayed_rows, make_table
from verify.scoring.results import ScoringResult
from verify.studies.error_decomposition.study import ErrorDecompositionFindings
from verify.studies.scope import ROW_COLUMNS

TITLE = "Why the error"
CELL_COLUMNS = [*ROW_COLUMNS, "region"]
COMPONENT_NAMES = {"bias_squared": "bias", "amplitude": "amplitude", "pattern": "pattern"}
# A subset is named when its share of the gain exceeds its share of the sample by this many points.
MIN_EXCESS_SHARE = 10
COMPONENTS_CAPTION = (
    "MSE = bias_squared + amplitude + pattern. For blends and ensembles it is also bias_squared + variance + "
    "covariance, where variance comes from each member's own error and covariance from the errors they share."
)
SOURCES_CAPTION = (
    "gain is the baseline's MSE minus the system's, within a region, stratum or case. share is its percent "
    "of the gain in the largest region, and sample_share its percent of the sample. Regions can overlap."
)


def describe_error_decomposition(findings: ErrorDecompositionFindings, result: ScoringResult) -> Study:
    if findings.components.empty:
        return Study(TITLE, ["No cell has errors to decompose."])
    sentences = [_describe_components(rows) for rows in iter_displayed_rows(findings.components)]
    sentences += [
        _describe_sources(rows, result.recipe.baseline) for rows in _iter_displayed_sources(findings)
    ]
    tables = [make_table("error_parts", COMPONENTS_CAPTION, findings.components)]
    if len(findings.sources):
        tables.append(make_table("error_sources", SOURCES_CAPTION, findings.sources))
    return Study(TITLE, sentences, tables, partial(_iter_pictures, findings, result.recipe))


def _iter_displayed_sources(findings: ErrorDecompositionFindings) -> Iterator[pd.DataFrame]:
    """Yield the first system's rows in each displayed field."""
    for rows in iter_displayed_rows(findings.sources):
        yield rows[rows["system"] == rows["system"].iloc[0]]


def _describe_components(rows: pd.DataFrame) -> str:
    with_errors, phrases = rows[rows["mse"] > 0], []
    largest_components = with_errors[list(COMPONENT_NAMES)].idxmax(axis=1)
    for component, systems in with_errors.groupby(largest_components, sort=False):
        shares = 100 * systems[component] / systems["mse"]
        limits = " to ".join(dict.fromkeys(f"{share:.0f}" for share in (shares.min(), shares.max())))
        phrases.append(
            f"{COMPONENT_NAMES[str(component)]} for {join_with_and(list(systems['system']))} ({limits}%)"
        )
    summary = f"the largest part of the MSE is {'; '.join(phrases)}" if phrases else "no system has an error"
    return f"{format_cell(rows.iloc[0], CELL_COLUMNS)}: {summary}."


def _describe_sources(rows: pd.DataFrame, baseline: str | None) -> str:
    total, subsets = rows.iloc[0], rows.iloc[1:].dropna(subset="share")
    text = f"{format_cell(total, CELL_COLUMNS)}: the MSE of {total['system']} "
    if not total["gain"]:
        return f"{text}equals that of {baseline}."
    direction = "below" if total["gain"] > 0 else "above"
    text += f"is {format_number(abs(total['gain']))} {direction} that of {baseline}."
    excess_shares = subsets["share"] - subsets["sample_share"]
    if not (excess_shares > MIN_EXCESS_SHARE).any():
        return f"{text} No region, season or case accounts for much more than its size."
    subset = subsets.loc[excess_shares.idxmax()]
    return (
        f"{text} The {subset['kind']} {subset['part']} accounts for {format_number(subset['share'])}% "
        f"of that, with {format_number(subset['sample_share'])}% of the sample."
    )


def _iter_pictures(findings: ErrorDecompositionFindings, recipe: Recipe) -> Iterator[Picture]:
    colours = system_colours(recipe.systems, recipe.baseline)
    for rows in iter_displayed_rows(findings.components):
        cell = format_cell(rows.iloc[0], CELL_COLUMNS)
        caption = f"{cell}: the parts of the MSE, and a Taylor diagram, in which nearer the truth is better."
        yield Picture(f"error parts {cell}", caption, plot_error_components(rows, cell, colours))
    for rows in _iter_displayed_sources(findings):
        if rows["share"].notna().any():
            row = rows.iloc[0]
            cell = f"{row['system']} against {recipe.baseline}: {format_cell(row, CELL_COLUMNS)}"
            caption = (
                f"{cell}. A bar beyond its marker has a larger share of the difference than of the sample."
            )
            yield Picture(f"error sources {cell}", caption, plot_difference_sources(rows, cell))
