"""Plot diagrams of events, probabilities, ranks and classes.

Each function takes a table with one row for each point: `row` and `lead` name the panel, `system` names the
curve, and `x`, `y`, `y_lower` and `y_upper` are the coordinates and the confidence interval.
"""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scorecards import style
from scorecards.figures import get_root_figure
from scorecards.plots.curve_panels import (
    MARKERS,
    REFERENCE_LINE_STYLE,
    PlotStyle,
    build_reference_handle,
    create_panels,
    draw_bands,
    draw_error_bars,
    iter_system_rows,
    label_decades,
    prepare_diagram,
)

TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
UNIT_SQUARE_AXES = {
    "xlim": (-0.03, 1.03),
    "ylim": (-0.03, 1.03),
    "xticks": TICKS,
    "yticks": TICKS,
    "box_aspect": 1,
}
CSI_LEVELS, FREQUENCY_BIASES = np.arange(1, 10) / 10, (0.25, 0.5, 1, 2, 4)
MAX_ANNOTATED_CLASSES = 6


def plot_performance(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the performance diagram of Roebber (2009), with a panel for each event.

    Args:
        table: The points of tables/performance-*.csv: `x` is the success ratio and `y` is the POD.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    markers = dict(zip(table["lead"].unique(), itertools.cycle(MARKERS)))
    handles = plot_style.build_legend_handles(table, marker="")
    handles += [
        build_reference_handle(lead, marker=marker, linestyle="", color=style.TEXT_COLOUR)
        for lead, marker in markers.items()
    ]
    by_event = table.assign(marker=table["lead"].map(markers), lead=table["row"], row="")
    title = plot_style.format_title("Performance diagram", table)
    axis_labels = "Success ratio, 1 − FAR", "Probability of detection"
    square = UNIT_SQUARE_AXES | {"xlim": (0, 1), "ylim": (0, 1)}
    with create_panels(by_event, title, axis_labels, handles, (3.1, 3.3), subplot_kw=square, ax=ax) as (
        figure,
        panels,
    ):
        for axes, points in panels:
            _draw_csi_and_bias(axes)
            for system, curve in iter_system_rows(points):
                line_style = plot_style.get_line_style(system)
                axes.plot(curve["x"], curve["y"], **line_style | {"marker": ""})
                draw_error_bars(axes, curve, line_style["color"])
                for x, y, marker in zip(curve["x"], curve["y"], curve["marker"], strict=True):
                    axes.plot(
                        x,
                        y,
                        marker,
                        color=line_style["color"],
                        markersize=1.6 * line_style["markersize"],
                        markeredgecolor="white",
                        mew=0.5,
                    )
    return get_root_figure(figure)


def _draw_csi_and_bias(axes: Any) -> None:
    text_style = {"fontsize": "x-small", "color": style.MUTED_COLOUR}
    for csi in CSI_LEVELS:
        success = np.geomspace(csi, 1, 60)
        axes.plot(success, 1 / (1 / csi + 1 - 1 / success), color=style.LINE_COLOUR, linewidth=0.6, zorder=1)
        axes.text(1.01, csi, f"{csi:g}" if csi < 0.85 else "CSI\n0.9", va="center", **text_style)
    for bias in FREQUENCY_BIASES:
        axes.plot([0, 1], [0, bias], **REFERENCE_LINE_STYLE)
        x = 0.9 * min(1, 1 / bias)
        box = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
        axes.text(x, x * bias, f"bias {bias:g}", ha="center", va="center", bbox=box, zorder=1.5, **text_style)


def _compute_marker_area(share: Any) -> Any:
    return 6 + 110 * np.sqrt(share)


def plot_reliability(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot reliability curves, with markers sized by `share`, the frequency of each probability.

    Args:
        table: The points of tables/reliability-*.csv: `x` is the probability and `y` the frequency.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    handles = [*plot_style.build_legend_handles(table, marker="o"), build_reference_handle("base rate")]
    for share in (0.01, 0.5):
        size = np.sqrt(_compute_marker_area(share))
        handles.append(
            build_reference_handle(f"{share:.0%} of forecasts", marker="o", linestyle="", markersize=size)
        )
    axis_labels = "Forecast probability", "Observed frequency"
    with create_panels(
        table,
        plot_style.format_title("Reliability", table),
        axis_labels,
        handles,
        subplot_kw=UNIT_SQUARE_AXES,
        ax=ax,
    ) as (figure, panels):
        for axes, points in panels:
            axes.plot([0, 1], [0, 1], color=style.TEXT_COLOUR, linewidth=0.6)
            for system, curve in iter_system_rows(points.dropna(subset="y")):
                line_style = plot_style.get_line_style(system)
                draw_error_bars(axes, curve, line_style["color"])
                axes.plot(curve["x"], curve["y"], **line_style | {"marker": ""})
                marker_style = {
                    "color": line_style["color"],
                    "edgecolors": "white",
                    "linewidths": 0.5,
                    "clip_on": False,
                }
                axes.scatter(
                    curve["x"], curve["y"], _compute_marker_area(curve["share"]), zorder=3, **marker_style
                )
    return get_root_figure(figure)


def plot_roc(table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None) -> Figure:
    """Plot ROC curves, with a panel for each event and lead time.

    Args:
        table: The points of tables/roc-*.csv: `x` is the POFD and `y` is the POD.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    handles = [*plot_style.build_legend_handles(table), build_reference_handle("no skill")]
    axis_labels = "False alarm rate, POFD", "Probability of detection"
    with create_panels(
        table, plot_style.format_title("ROC", table), axis_labels, handles, subplot_kw=UNIT_SQUARE_AXES, ax=ax
    ) as (figure, panels):
        for axes, points in panels:
            axes.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
            for system, curve in iter_system_rows(points.dropna(subset=["x", "y"])):
                draw_error_bars(axes, curve, plot_style.colours[system])
                marked_points = {"markevery": slice(1, -1)}
                axes.plot(
                    [0, *curve["x"], 1],
                    [0, *curve["y"], 1],
                    **plot_style.get_line_style(system) | marked_points,
                )
    return get_root_figure(figure)


def plot_precision_recall(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot precision against recall, with a panel for each event and lead time.

    Args:
        table: The points of tables/precision_recall-*.csv: `x` is the recall and `y` the precision.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    handles = [*plot_style.build_legend_handles(table), build_reference_handle("base rate")]
    title = plot_style.format_title("Precision and recall", table)
    with create_panels(
        table, title, ("Recall", "Precision"), handles, subplot_kw=UNIT_SQUARE_AXES, ax=ax
    ) as (figure, panels):
        for axes, points in panels:
            for system, curve in iter_system_rows(points.dropna(subset="y")):
                draw_error_bars(axes, curve, plot_style.colours[system])
                axes.plot(curve["x"], curve["y"], **plot_style.get_line_style(system))
    return get_root_figure(figure)


def plot_economic_value(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the relative economic value, with a panel for each event and lead time.

    Args:
        table: The points of tables/value-*.csv: `x` is the cost/loss ratio and `y` is the value.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    handles, title = (
        plot_style.build_legend_handles(table, marker=""),
        plot_style.format_title("Relative economic value", table),
    )
    min_ratio = max(table["x"].min(), table["x"].where(table["y"] > 0, 0.1).min() / 2)
    limits = {"xlim": (min_ratio, 1), "ylim": (0, 1)}
    with create_panels(
        table, title, ("Cost / loss", "Value"), handles, (2.6, 1.9), subplot_kw=limits, ax=ax
    ) as (figure, panels):
        for axes, points in panels:
            draw_bands(axes, points, plot_style)
            axes.grid(axis="y")
        label_decades(panels[0][0])
    return get_root_figure(figure)


def plot_rank_histogram(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot rank histograms, with a panel for each system and lead time.

    Args:
        table: The points of tables/rank_histogram-*.csv: `x` is the rank and `y` is its frequency.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    title, axis_labels = plot_style.format_title("Rank histogram", table), ("Rank of the truth", "Share")
    with create_panels(
        table, title, axis_labels, [build_reference_handle("flat")], (2.6, 1.5), sharex="row", ax=ax
    ) as (figure, panels):
        for axes, points in panels:
            axes.bar(
                points["x"], points["y"], 0.86, color=plot_style.colours[points["system"].iloc[0]], alpha=0.75
            )
            draw_error_bars(axes, points, style.TEXT_COLOUR, alpha=0.8)
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
            axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return get_root_figure(figure)


def plot_confusion_matrix(
    table: pd.DataFrame, plot_style: PlotStyle | None = None, *, ax: Axes | None = None
) -> Figure:
    """Plot confusion matrices, with a panel for each system and lead time.

    Args:
        table: The points of tables/confusion-*.csv, ordered by `forecast` class and then `observed`
            class. `y` is the fraction of the observed class.
        plot_style: The title's subject, the units and the colours. By default, they come from `table`.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    table, plot_style = prepare_diagram(table, plot_style)
    classes = table["observed"].unique()
    title = plot_style.format_title("Confusion matrix, in % of each observed class", table)
    axis_labels, class_count = (
        (plot_style.format_with_units("Observed"), plot_style.format_with_units("Forecast")),
        len(classes),
    )
    with create_panels(table, title, axis_labels, panel_size=(2.7, 1.9), ax=ax) as (figure, panels):
        for axes, points in panels:
            shares = points["y"].to_numpy().reshape(class_count, class_count)
            image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, origin="lower", aspect="auto")
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0, labelsize="small")
            if class_count <= MAX_ANNOTATED_CLASSES:
                _annotate_shares(axes, points, class_count)
            else:
                axes.tick_params("x", rotation=90)
        ticks = np.arange(0, class_count, 1 + class_count // 12)
        panels[0][0].set_xticks(ticks, classes[ticks])
        panels[0][0].set_yticks(ticks, classes[ticks])
        if class_count > MAX_ANNOTATED_CLASSES:
            axes.figure.colorbar(image, ax=[axes for axes, _ in panels], label="%", shrink=0.6)
    return get_root_figure(figure)


def _annotate_shares(axes: Any, points: pd.DataFrame, class_count: int) -> None:
    for index, (share, lower, upper) in enumerate(100 * points[["y", "y_lower", "y_upper"]].to_numpy()):
        row, column = divmod(index, class_count)
        text_style = {"ha": "center", "va": "center", "color": "white" if share > 55 else style.TEXT_COLOUR}
        if np.isfinite(lower):
            axes.text(column, row - 0.22, f"{lower:.0f}–{upper:.0f}", fontsize="x-small", **text_style)
        axes.text(column, row + 0.12, f"{share:.0f}" if np.isfinite(share) else "–", **text_style)
