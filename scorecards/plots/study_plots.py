"""Plot the results of studies: estimates with intervals, specification curves, groups and dropped modes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorecards import style
from scorecards.figures import get_root_figure, subplots
from scorecards.plots.curve_panels import add_legend, append_omitted_systems, set_figure_title, shorten_name

VERDICT_COLOURS = {"better": style.SHADES[-2], "unclear": style.BASELINE_COLOUR, "worse": style.SHADES[1]}
VERDICT_MARKERS = {"better": "^", "unclear": "o", "worse": "v"}
# If there are more groups, only those with the lowest and highest skill are drawn.
MAX_GROUPS = 30
MAX_MODE_COLUMNS, MAX_MODE_PANELS = 3, 12


def plot_intervals(
    rows: pd.DataFrame,
    title: str = "",
    quantity: str = "",
    reference: float = 0,
    reference_label: str = "no difference",
    *,
    ax: Axes | None = None,
) -> Figure:
    """Plot estimates with their 95% intervals, one above the other.

    Args:
        rows: A table with the columns `name`, `value`, `lower` and `upper`.
        title: The title of the plot.
        quantity: The label of the x axis.
        reference: The position of a vertical reference line.
        reference_label: The legend entry of that line.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    positions, colour = np.arange(len(rows)), style.SYSTEM_COLOURS[0]
    with subplots(panel=(7, 1.2 + 0.28 * len(rows)), ax=ax) as (figure, grid):
        axes = grid[0, 0]
        axes.axvline(
            reference, color=style.MUTED_COLOUR, linestyle="--", linewidth=0.9, label=reference_label
        )
        axes.hlines(positions, rows["lower"], rows["upper"], colour, label="95% interval")
        axes.plot(rows["value"], positions, "o", color=colour, markersize=6)
        axes.set_yticks(positions, [shorten_name(name, 60) for name in rows["name"]])
        axes.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
        set_figure_title(figure, title)
        add_legend(figure, axes.get_legend_handles_labels()[0])
    return get_root_figure(figure)


def plot_specification_curve(
    curve: pd.DataFrame, choices: Sequence[str], title: str = "", *, ax: Axes | None = None
) -> Figure:
    """Plot the gain of each specification above the choices that define it.

    Args:
        curve: The rows of the study `robustness` for one cell. The first row is the card's specification.
        choices: The columns of `curve` that hold the choices.
        title: The title of the plot.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    options = [(choice, option) for choice in choices for option in curve[choice].unique()]
    positions = curve["gain"].rank(method="first").to_numpy()
    with subplots(2, panel=(7.5, 2.7), sharex=True, ax=ax) as (figure, ((top,), (bottom,))):
        set_figure_title(figure, title)
        top.axhline(0, color=style.MUTED_COLOUR, linewidth=0.8)
        heights = [index + 0.6 * choices.index(choice) for index, (choice, _) in enumerate(options)]
        for verdict, colour in VERDICT_COLOURS.items():
            if (has_verdict := (curve["verdict"] == verdict).to_numpy()).any():
                rows, marker = curve[has_verdict], VERDICT_MARKERS[verdict]
                top.vlines(
                    positions[has_verdict],
                    rows["gain_lower"],
                    rows["gain_upper"],
                    color=colour,
                    linewidth=0.8,
                )
                top.plot(positions[has_verdict], rows["gain"], marker, color=colour, label=verdict)
                for height, (choice, option) in zip(heights, options, strict=True):
                    option_positions = positions[has_verdict & (curve[choice] == option).to_numpy()]
                    bottom.plot(
                        option_positions,
                        np.full(len(option_positions), height),
                        marker,
                        color=colour,
                        markersize=3.5,
                    )
        ring_style = {"markerfacecolor": "none", "markersize": 10, "color": style.TEXT_COLOUR}
        top.plot(positions[0], curve["gain"].iloc[0], "o", label="the card", **ring_style)
        top.set_ylabel("Gain and 95% interval")
        add_legend(figure, top.get_legend_handles_labels()[0])
        bottom.set_yticks(heights, [option for _, option in options])
        bottom.set(xticks=[], xlabel="Specifications, in order of gain")
        bottom.invert_yaxis()
        bottom.grid(axis="y")
    return get_root_figure(figure)


def plot_group_skill(
    groups: pd.DataFrame, title: str = "", limit: float = 0.8, *, ax: Axes | None = None
) -> Figure:
    """Plot the skill of each group.

    Args:
        groups: The rows of the study `groups` for one system, cell and grouping.
        title: The title of the plot.
        limit: A line is drawn at this fraction of the maximum over the counted groups.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    is_relative = "relative_skill" in groups
    column = "relative_skill" if is_relative else "value"
    groups = groups.dropna(subset=column).sort_values(column)
    threshold, omitted_count = (
        limit * groups.loc[groups["counted"], column].max(),
        max(len(groups) - MAX_GROUPS, 0),
    )
    groups = groups.drop(groups.index[MAX_GROUPS // 2 :][:omitted_count])
    with subplots(panel=(7, 1.6 + 0.24 * len(groups)), ax=ax) as (figure, ((axes,),)):
        set_figure_title(figure, title)
        positions, values = np.arange(len(groups)), groups[column].to_numpy()
        colours = np.where((values < threshold) & is_relative, VERDICT_COLOURS["worse"], style.TEXT_COLOUR)
        axes.scatter(
            values,
            positions,
            30,
            np.where(groups["counted"], colours, style.BACKGROUND_COLOUR),
            edgecolors=colours,
        )
        axes.axvline(
            threshold,
            color=style.MUTED_COLOUR,
            linestyle="--",
            linewidth=1,
            label=f"{limit:g} of the greatest",
        )
        add_legend(figure, axes.get_legend_handles_labels()[0])
        if is_relative:
            axes.axvline(1, color=style.MUTED_COLOUR, linewidth=0.8)
        sizes = groups[["group", "n_times", "sample_share"]].to_numpy()
        axes.set_yticks(
            positions,
            [f"{shorten_name(name)} ({times:,} times, {share:.3g}%)" for name, times, share in sizes],
        )
        label = "Baseline error / system error\n(above 1 is better)" if is_relative else "Score"
        if omitted_count:
            label += f"\n{omitted_count} intermediate groups are omitted"
        axes.set_xlabel(label)
        axes.set_ylim(len(positions) - 0.5, -0.5)
        axes.grid(axis="y")
    return get_root_figure(figure)


@dataclass(frozen=True, eq=False)
class WeightedSamples:
    """The features of observed and forecast fields, with weights that are low where the other set has no
    match.
    """

    system: str
    features: list[str]
    truth: np.ndarray  # (case, feature)
    model: np.ndarray  # (case, member, feature)
    shifts: np.ndarray  # (feature,)
    weights: np.ndarray  # (case,)
    model_weights: np.ndarray  # (case, member)


def plot_dropped_modes(
    systems: Sequence[WeightedSamples],
    title: str = "",
    weight_threshold: float = 0.2,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Plot the first feature against the most shifted other one, with a panel for each system.

    Args:
        systems: The features and weights of each system.
        title: The title of the plot.
        weight_threshold: Points of a lower weight are filled.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    title = append_omitted_systems(title, [samples.system for samples in systems[MAX_MODE_PANELS:]])
    systems = systems[:MAX_MODE_PANELS]
    columns = min(len(systems), MAX_MODE_COLUMNS)
    rows, size = math.ceil(len(systems) / columns), (max(3.4, 5.2 / columns), 3.5)
    with subplots(rows, columns, panel=size, ax=ax) as (figure, grid):
        set_figure_title(figure, title)
        for axes, samples in zip(grid.flat, systems, strict=False):
            y_feature = (
                1 + int(np.argmax(np.nan_to_num(np.abs(samples.shifts[1:]))))
                if len(samples.features) > 1
                else 0
            )
            point_sets = (
                (
                    samples.model,
                    samples.model_weights,
                    "^",
                    style.SYSTEM_COLOURS[0],
                    "forecast",
                    "unrealistic",
                ),
                (samples.truth, samples.weights, "o", style.SYSTEM_COLOURS[1], "observed", "not produced"),
            )
            for points, weights, marker, colour, name, low_weight_label in point_sets:
                x, y, has_low_weight = points[..., 0], points[..., y_feature], weights < weight_threshold
                hollow_style = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.6, "alpha": 0.55}
                axes.scatter(
                    x[~has_low_weight], y[~has_low_weight], 12, marker=marker, label=name, **hollow_style
                )
                axes.scatter(
                    x[has_low_weight],
                    y[has_low_weight],
                    20,
                    colour,
                    marker=marker,
                    label=f"{name}, {low_weight_label}",
                    zorder=3,
                )
            suffix = " (no solution)" if np.isnan(samples.weights).all() else ""
            axes.set(
                title=shorten_name(samples.system, 24) + suffix,
                xlabel=samples.features[0],
                ylabel=samples.features[y_feature],
            )
        for axes in grid.flat[len(systems) :]:
            axes.set_visible(False)
        add_legend(figure, grid[0, 0].get_legend_handles_labels()[0])
    return get_root_figure(figure)
