"""Build the sections of diagrams in the report. Plotting modules are imported only when needed."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scorecards import labels
from scorecards.sections import Picture, Section
from scorecards.style import system_colours
from verify.metrics.base import get_registered_metrics
from verify.metrics.fractions import FractionsByScale, NeighborhoodFractions
from verify.planning import FIGURE_STATISTICS
from verify.reporting.case_studies import build_case_sections
from verify.scoring.distribution_curves import DistributionCurves
from verify.scoring.figure_selection import FigureSelection, select_figures
from verify.scoring.results import ScoringResult

if TYPE_CHECKING:
    from scorecards.plots.curve_panels import PlotStyle

SCORES_PER_PAGE, MAX_PAGES = 15, 3
CAPTIONS = {
    "spectra": "Power by scale, averaged over members. Under the truth's is blurred, and over it is noisy.",
    "fss": "FSS by the side of the window. Above the dotted line, (1 + base rate) / 2, a scale is useful.",
    "pooled_crps": "Fair CRPS of the mean or the maximum in square windows. Lower is better.",
    "performance": "The top right is perfect. Curves have equal CSI, and dotted lines equal frequency bias.",
    "reliability": "How often the event came when it was given each probability. The diagonal is reliable.",
    "roc": "Hits against false alarms, for each probability threshold. The top left is perfect.",
    "precision_recall": "One point for each probability threshold; a single run is one point.",
    "value": "The share of a perfect forecast's savings over climatology, with the best rule at each ratio.",
    "rank_histogram": "The truth among the members. Flat is calibrated, and a U has too little spread.",
    "confusion": "What was forecast when each class was observed. Columns add up to 100.",
    "diurnal": "Mean, bias and RMSE by valid hour, pooled over the lead times that all drawn systems have.",
    "qq": "Quantiles from 0.1% to 99.9% that lie within the bins. A flatter curve has too few extremes.",
    "joint_histogram": "The share of the sample in each pair of bins. A perfect forecast is on the diagonal.",
}
# A diagram is linked to the cells of the metrics that share its statistic, and to those of these metrics.
RELATED_METRICS = {
    "reliability": ["brier", "bss"],
    "rank_histogram": ["crps", "spread", "ssr"],
    "pooled_crps": ["crps"],
    "qq": ["bias"],
    "joint_histogram": ["bias", "corr"],
}
INTERVAL_EXPLANATION = (
    "Bands, bars and ranges are 95% intervals of each point, by the same test as the scores'. They can "
    "overlap though the card's paired test tells two systems apart. A point with data at fewer than 10 "
    "initial times has none. Coverage is the share of the truth that was scored."
)


def build_figure_sections(result: ScoringResult) -> Iterator[Section]:
    """Yield a section of diagrams for each selected field and region, and then the case studies."""
    recipe = result.recipe
    if result.store is None or not any(map(recipe.list_figures, result.scores["variable"].unique())):
        return
    selections, omissions = select_figures(result.store, recipe)
    for selection in selections:
        figure_names = [name for name in recipe.list_figures(selection.variable.name) if name != "cases"]
        pictures = list(_iter_lead_pictures(selection, result.scores)) if "scores" in figure_names else []
        diagram_names = [name for name in figure_names if name != "scores"]
        diagrams = dict(_iter_diagram_pictures(selection, diagram_names))
        pictures += diagrams.values()
        sentences = [INTERVAL_EXPLANATION, *omissions] if pictures else list(omissions)
        missing = [
            name for name in diagram_names if name in recipe.requested_figures and name not in diagrams
        ]
        if missing:
            sentences.append(
                f"Not drawn: {labels.join_with_and(missing)}. A figure needs its sums from the run, and some "
                "need a metric with thresholds, a grid, an ensemble or several days of sub-daily forecasts."
            )
        if pictures or missing:
            yield Section(f"Figures: {selection.name}", sentences=sentences, pictures=pictures)
    yield from build_case_sections(selections)


def _build_plot_style(selection: FigureSelection) -> "PlotStyle":
    from scorecards.plots.curve_panels import PlotStyle

    systems, baseline = selection.systems, selection.recipe.baseline
    # Systems keep their colours from the rest of the report, unless two of those drawn would share one.
    colours = system_colours(selection.recipe.systems, baseline)
    if len({colours[name] for name in systems}) < len(systems):
        colours = system_colours(systems, baseline)
    return PlotStyle(
        selection.name,
        selection.units,
        {name: colours[name] for name in systems},
        baseline,
        list(selection.variable.availability),
    )


def _iter_lead_pictures(selection: FigureSelection, scores: pd.DataFrame) -> Iterator[Picture]:
    """Plot each score against lead time, on up to MAX_PAGES pictures of about equal size."""
    from scorecards.plots import scale_diagrams

    rows = selection.select_rows(scores)
    if rows["value"].isna().all():
        return
    score_indices = labels.build_facets(rows)["score"].cat.codes.to_numpy()
    score_count = int(score_indices.max()) + 1
    page_size = math.ceil(score_count / math.ceil(score_count / SCORES_PER_PAGE))
    for page in range(min(math.ceil(score_count / page_size), MAX_PAGES)):
        page_rows = rows[score_indices // page_size == page]
        caption = "Each score against lead time. The coverage has a panel if it varies with lead time."
        if score_count > page_size * MAX_PAGES:
            caption += f" The first {page_size * MAX_PAGES} of {score_count} scores are drawn."
        yield Picture(
            f"scores {selection.name}",
            caption,
            scale_diagrams.plot_scores_by_lead(page_rows, _build_plot_style(selection)),
        )


def _iter_diagram_pictures(
    selection: FigureSelection, figure_names: list[str]
) -> Iterator[tuple[str, Picture]]:
    """Yield the name and the picture of each figure in `figure_names` that has data."""
    from scorecards.plots import distribution_diagrams, event_diagrams, scale_diagrams

    statistics = {name: selection.list_stored_statistics(name) for name in figure_names}
    curves = DistributionCurves(
        selection, [statistic for figure_statistics in statistics.values() for statistic in figure_statistics]
    )
    diagrams = {
        "spectra": (curves.compute_spectra, scale_diagrams.plot_spectra),
        "fss": (curves.compute_fss, scale_diagrams.plot_fss),
        "pooled_crps": (curves.compute_pooled_crps, scale_diagrams.plot_pooled_crps),
        "performance": (curves.compute_performance, event_diagrams.plot_performance),
        "reliability": (curves.compute_reliability, event_diagrams.plot_reliability),
        "roc": (curves.compute_roc, event_diagrams.plot_roc),
        "precision_recall": (curves.compute_precision_recall, event_diagrams.plot_precision_recall),
        "value": (curves.compute_value, event_diagrams.plot_economic_value),
        "rank_histogram": (curves.compute_rank_histogram, event_diagrams.plot_rank_histogram),
        "confusion": (curves.compute_confusion, event_diagrams.plot_confusion_matrix),
        "diurnal": (curves.compute_diurnal, distribution_diagrams.plot_diurnal_cycle),
        "qq": (curves.compute_qq, distribution_diagrams.plot_qq),
        "joint_histogram": (curves.compute_joint_histogram, distribution_diagrams.plot_joint_histogram),
    }
    for name in figure_names:
        compute_points, plot_diagram = diagrams[name]
        with np.errstate(divide="ignore", invalid="ignore"):
            tables = list(compute_points(statistics[name]))
        if tables and (table := pd.concat(tables, ignore_index=True))["y"].notna().any():
            cells = selection.cell_selector | {"metric": _list_explained_metrics(name)}
            plot_style = _build_plot_style(selection)
            if selection.units:  # the label of an event ends with them
                table["row"] = table["row"].str.replace(
                    f" {selection.units}", f" {labels.typeset_units(selection.units)}"
                )
            table = table.assign(
                subject=plot_style.subject, variable_units=selection.units, baseline=plot_style.baseline
            )
            yield (
                name,
                Picture(
                    f"{name} {selection.name}",
                    CAPTIONS[name],
                    plot_diagram(table, plot_style),
                    cells,
                    data=table,
                ),
            )


def _list_explained_metrics(figure: str) -> list[str]:
    statistic_types = (
        (NeighborhoodFractions, FractionsByScale) if figure == "fss" else (FIGURE_STATISTICS[figure],)
    )
    metric_names = [
        name for name, metric in get_registered_metrics().items() if metric.statistic in statistic_types
    ]
    return metric_names + RELATED_METRICS.get(figure, [])
