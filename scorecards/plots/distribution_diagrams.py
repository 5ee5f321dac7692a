"""Plot diurnal cycles, Q–Q plots and joint histograms, from tables with one row for each point or bin."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from scorecards import style
from scorecards.figures import get_root_figure
from scorecards.plots.curve_panels import (
    REFERENCE_LINE_STYLE,
    PlotStyle,
    build_reference_handle,
    create_panels,
    draw_bands,
    iter_system_rows,
    prepare_diagram,
    shorten_name,
)

TRUTH_LINE_STYLE: dict[str, Any] = {"color": style.TEXT_COLOUR, "linestyle": "-", "linewidth": 0.9}
# Positive values that span more than this ratio, such as rain rates, get logarithmic axes.
LOG_AXIS_RATIO = 50
MAX_COLOUR_DECADES = 5


def plot_diurnal_cycle(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the mean, the bias and the RMSE against the hour of the valid time.

    Args:
        table: The points of tables/diurnal-*.csv: `x` is the hour in UTC, `row` names the quantity `y`,
            and `truth` is the truth's mean.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    title = plot_style.format_title("Diurnal cycle", table)
    handles = plot_style.build_legend_handles(table)
    if has_truth := "truth" in table and table["truth"].notna().any():
        handles.append(build_reference_handle("truth", **TRUTH_LINE_STYLE))
    table = table.assign(row=table["row"].map(plot_style.format_with_units))
    axis_labels = ("Valid hour (UTC)", "")
    with create_panels(table, title, axis_labels, handles, (5, 1.5), sharey=False, ax=ax) as (figure, panels):
        for axes, points in panels:
            draw_bands(axes, points, plot_style)
            if has_truth:
                # Systems that are scored against their own analyses have different truths.
                for _, curve in iter_system_rows(points.dropna(subset="truth").sort_values("x")):
                    axes.plot(curve["x"], curve["truth"], **TRUTH_LINE_STYLE, zorder=3)
            axes.set(xticks=range(0, 24, 3), xlim=(-0.7, max(table["x"].max() + 0.7, 21.7)))
            axes.grid(axis="y")
    return get_root_figure(figure)


def _format_square_axes(axes: Any, low: float, high: float, margin: float) -> None:
    """Give both axes the same scale and range, and draw the diagonal."""
    if low > 0 and high / low > LOG_AXIS_RATIO:
        axes.set(xscale="log", yscale="log")
        limits = np.array([low, high]) * (high / low) ** np.array([-margin, margin])
    else:
        limits = np.array([low, high]) + (high - low or 1) * np.array([-margin, margin])
    axes.plot(limits, limits, **REFERENCE_LINE_STYLE | {"zorder": 1.5})
    axes.set(xlim=limits, ylim=limits, box_aspect=1)


def plot_qq(table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None) -> Figure:
    """Plot the quantiles of each system against those of the truth, with a panel for each lead time.

    Args:
        table: The points of tables/qq-*.csv: `x` is the truth's quantile and `y` is the system's.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    title = plot_style.format_title("Q–Q plot", table)
    handles = [*plot_style.build_legend_handles(table), build_reference_handle("equal distributions")]
    axis_labels = plot_style.format_with_units("Observed"), plot_style.format_with_units("Forecast")
    quantiles = table[["x", "y"]].to_numpy(float)
    with create_panels(table, title, axis_labels, handles, (2.5, 2.5), ax=ax) as (figure, panels):
        for axes, points in panels:
            for system, curve in iter_system_rows(points):
                axes.plot(curve["x"], curve["y"], **plot_style.get_line_style(system))
            _format_square_axes(axes, np.nanmin(quantiles), np.nanmax(quantiles), margin=0.04)
    return get_root_figure(figure)


def plot_joint_histogram(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the joint distribution of forecast and truth, with a panel for each system and lead time.

    The axes span the occupied bins. The unbounded outer bins are not drawn, and each panel states the share
    of the sample that they hold.

    Args:
        table: The bins of tables/joint_histogram-*.csv. `forecast_from`, `forecast_to`, `observed_from` and
            `observed_to` are a bin's edges, and `y` is its share of the sample.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    title = plot_style.format_title("Joint histogram", table)
    axis_labels = plot_style.format_with_units("Observed"), plot_style.format_with_units("Forecast")
    bounds = table[["forecast_from", "forecast_to", "observed_from", "observed_to"]].to_numpy(float)
    edges = np.unique(bounds[np.isfinite(bounds)])
    table = table.assign(is_bounded=np.isfinite(bounds).all(axis=1), row=table["row"].map(shorten_name))
    drawn = 100 * table.loc[table["is_bounded"] & (table["y"] > 0), "y"]
    occupied = bounds[table["is_bounded"] & (table["y"] > 0)]
    low, high = (occupied.min(), occupied.max()) if occupied.size else edges[[0, -1]]
    highest = drawn.max() if len(drawn) else 100
    norm = LogNorm(
        np.clip(np.nan_to_num(drawn.min()), highest / 10**MAX_COLOUR_DECADES, highest / 10), highest
    )
    with create_panels(table, title, axis_labels, panel_size=(2.6, 2.1), ax=ax) as (figure, panels):
        for axes, points in panels:
            bins, percents = points[points["is_bounded"]], np.zeros((len(edges) - 1,) * 2)
            indices = (np.searchsorted(edges, bins[name]) for name in ("forecast_from", "observed_from"))
            percents[tuple(indices)] = 100 * bins["y"].fillna(0)
            mesh = axes.pcolormesh(
                edges, edges, np.ma.masked_equal(percents, 0), cmap="viridis_r", norm=norm, rasterized=True
            )
            _format_square_axes(axes, low, high, margin=0)
            if outside := points.loc[~points["is_bounded"], "y"].sum():
                text = f"{100 * outside:.3g}% outside"
                axes.text(0.03, 0.97, text, transform=axes.transAxes, va="top", fontsize="small")
        axes.figure.colorbar(
            mesh, ax=[axes for axes, _ in panels], label="Share of the sample (%)", shrink=0.7
        )
    return get_root_figure(figure)
