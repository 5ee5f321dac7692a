"""Plot scores against lead time and against spatial scale.

The diagrams against scale take a table with one row for each point: `row` and `lead` name the panel,
`system` names the curve, and `x`, `y`, `y_lower` and `y_upper` are the coordinates and the confidence
interval.
"""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scorecards import labels, style
from scorecards.figures import get_root_figure, subplots
from scorecards.plots.curve_panels import (
    REFERENCE_LINE_STYLE,
    PlotStyle,
    add_legend,
    build_reference_handle,
    check_not_empty,
    create_panels,
    draw_bands,
    iter_system_rows,
    label_decades,
    prepare_diagram,
    set_figure_title,
)

MAX_COLUMNS = 4
# In percentage points. A coverage that varies less with lead time gets no panel.
MIN_COVERAGE_RANGE = 0.5
TRUTH_LINE_STYLE = {"color": style.TRUTH_COLOUR, "linewidth": 2.6, "linestyle": "-"}


def plot_scores_by_lead(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot each score against lead time, and then the coverage if it varies with lead time.

    Args:
        table: The rows of `Result.scores` or scores.csv for one variable, level, region and stratum.
        plot_style: The title's subject and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.

    Raises:
        ValueError: `table` is empty, or has several variables, levels, regions or strata.

    Example:
        >>> scorecards.plot_scores_by_lead(result.scores.query("variable == 't2m' and metric == 'rmse'"))
    """
    check_not_empty(table)
    facets = labels.build_facets(table)
    for name in ("variable", "level", "region", "stratum"):
        if len(values := facets[name].cat.categories) > 1:
            raise ValueError(
                f"table has more than one {name}: {', '.join(values[:5])}. Select the rows of one."
            )
    if plot_style is None:
        variable, level, region = facets.iloc[0][["variable", "level", "region"]]
        subject = f"{variable} {level}".strip() + (
            "" if region == labels.WHOLE_DOMAIN_LABEL else f", {region}"
        )
        plot_style = PlotStyle.from_table(table.assign(subject=subject))
    points = table.rename(columns={"value": "y", "lower": "y_lower", "upper": "y_upper"})
    points = points.assign(x=facets["lead"].astype(float).to_numpy(), row=facets["score"].to_numpy())
    coverage = 100 * points.groupby("x")["coverage"].min()
    shows_coverage = bool(coverage.max() - coverage.min() >= MIN_COVERAGE_RANGE)
    panel_count, leads = points["row"].nunique() + shows_coverage, np.unique(points["x"])
    row_count = math.ceil(panel_count / MAX_COLUMNS)
    column_count = math.ceil(panel_count / row_count)
    panel_size = max(2.5, 3.5 / column_count), 1.75 + 1.2 / row_count
    with subplots(row_count, column_count, panel=panel_size, sharex=True, ax=ax) as (figure, grid):
        title = plot_style.format_title("Scores by lead", table)
        if not shows_coverage and coverage.min() < 100 * style.FULL_COVERAGE:
            title += f", coverage {coverage.min():.0f}%"
        set_figure_title(figure, title)
        for axes, (name, score_points) in zip(grid.flat, points.groupby("row", sort=False), strict=False):
            draw_bands(axes, score_points, plot_style)
            axes.set(
                title=textwrap.fill(str(name), 26), ylabel=labels.typeset_units(score_points["units"].iloc[0])
            )
        if shows_coverage:
            grid.flat[panel_count - 1].plot(
                coverage.index, coverage, color=style.TEXT_COLOUR, marker="o", markersize=3
            )
            grid.flat[panel_count - 1].set(title="Coverage", ylabel="% of the truth scored", ylim=(0, 105))
        for index, axes in enumerate(grid.flat):
            axes.set_visible(index < panel_count)
            axes.grid(axis="y")
            if index + column_count >= panel_count:
                axes.set_xlabel(f"Lead ({labels.get_lead_unit(table)})")
                axes.tick_params(labelbottom=True)
        if len(leads) <= 6:
            grid[0, 0].set_xticks(leads)
        else:
            grid[0, 0].xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 3, 6, 10], integer=True))
        add_legend(figure, plot_style.build_legend_handles(points))
    return get_root_figure(figure)


def plot_spectra(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot power spectra above their ratio to the truth's, with a column for each lead time.

    Args:
        table: The points of tables/spectra-*.csv. `power` and `truth` are the spectra, and `y` is their
            ratio in dB. `x` is a wavelength in `x_units`, or a zonal wavenumber if `x_units` is empty.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    length_units = table["x_units"].iloc[0]
    panel_table = pd.concat([table.assign(row=name) for name in ("Power", "Against the truth")])
    handles = [
        build_reference_handle("truth", **TRUTH_LINE_STYLE),
        *plot_style.build_legend_handles(table, marker=""),
        build_reference_handle("half the truth's power"),
    ]
    x_label = f"Wavelength ({length_units})" if length_units else "Zonal wavenumber"
    title = plot_style.format_title(f"{'Radial' if length_units else 'Zonal'} power spectra", table)
    with create_panels(panel_table, title, (x_label, ""), handles, (2.8, 2.1), sharey="row", ax=ax) as (
        figure,
        panels,
    ):
        for axes, points in panels:
            axes.grid()
            if points["row"].iloc[0] == "Power":
                _draw_power(axes, points, plot_style)
            else:
                axes.axhline(0, **TRUTH_LINE_STYLE | {"linewidth": 1.0})
                axes.axhline(10 * np.log10(0.5), **REFERENCE_LINE_STYLE)
                draw_bands(axes, points, plot_style)
        density_units = f"{length_units}²" if length_units else "km"
        units = (
            f"{labels.format_squared_units(plot_style.units)} {density_units}"
            if plot_style.units
            else density_units
        )
        panels[0][0].set_ylabel(f"Power\n{units}")
        panels[len(panels) // 2][0].set_ylabel("Ratio to truth\ndB")
        label_decades(panels[0][0])
        panels[0][0].xaxis.set_inverted(bool(length_units))
    return get_root_figure(figure)


def _draw_power(axes: Any, points: pd.DataFrame, plot_style: PlotStyle) -> None:
    truth = points.groupby("x")["truth"].first()
    axes.plot(truth.index, truth, **TRUTH_LINE_STYLE)
    for system, curve in iter_system_rows(points):
        axes.plot(
            curve["x"], curve["power"], **plot_style.get_line_style(system) | {"marker": "", "linewidth": 1.2}
        )
    if (truth > 0).any():
        axes.set_yscale("log", nonpositive="mask")


def _plot_by_window(
    table: pd.DataFrame, plot_style: PlotStyle, title: str, y_label: str, handles: list[Any], **options: Any
) -> Figure:
    units = table["x_units"].iloc[0]
    axis_labels, scales = (
        (f"Window ({'grid points' if units == 'cells' else units})", y_label),
        np.unique(table["x"]),
    )
    with create_panels(
        table, plot_style.format_title(title, table), axis_labels, handles, (2.6, 1.9), **options
    ) as (figure, panels):
        for axes, points in panels:
            draw_bands(axes, points, plot_style)
            axes.grid(axis="y")
        ticks = scales[:: math.ceil(len(scales) / 7)]
        panels[0][0].set_xscale("log")
        panels[0][0].set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        panels[0][0].set_xticks([], minor=True)
    return get_root_figure(figure)


def plot_fss(table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None) -> Figure:
    """Plot the fractions skill score by window size, with a panel for each event and lead time.

    Args:
        table: The points of tables/fss-*.csv: `x` is the window size in `x_units` and `y` is the FSS.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    handles = [*plot_style.build_legend_handles(table), build_reference_handle("useful")]
    return _plot_by_window(
        table, plot_style, "Fractions skill score", "FSS", handles, subplot_kw={"ylim": (0, 1)}, ax=ax
    )


def plot_pooled_crps(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the pooled CRPS by window size, with a panel for each pooling method and lead time.

    Args:
        table: The points of tables/pooled_crps-*.csv: `x` is the window size in `x_units`.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    return _plot_by_window(
        table,
        plot_style,
        "Pooled CRPS",
        plot_style.format_with_units("CRPS"),
        plot_style.build_legend_handles(table),
        sharey="row",
        ax=ax,
    )
