"""Plot decompositions of the mean squared error, and the gain from blending systems."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorecards import style
from scorecards.figures import get_root_figure, subplots
from scorecards.labels import format_squared_units, has_units
from scorecards.plots.curve_panels import add_legend, set_figure_title, shorten_name

COMPONENT_COLOURS = dict(
    zip(
        ("bias_squared", "amplitude", "pattern", "variance", "covariance"),
        style.SYSTEM_COLOURS[1:],
        strict=False,
    )
)
TAYLOR_CORRELATIONS = (-0.9, -0.6, -0.3, 0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.99)
MAX_BARS_PER_KIND, MAX_ANNOTATED_SYSTEMS = 12, 12


def _choose_pair_shape(ax: Axes | None) -> tuple[int, int]:
    """Return the rows and columns for two panels. They are stacked in an `ax` that is taller than wide."""
    return (2, 1) if ax is not None and ax.bbox.height > ax.bbox.width else (1, 2)


def plot_blending_gains(
    gains: pd.DataFrame, correlations: pd.DataFrame | None = None, title: str = "", *, ax: Axes | None = None
) -> Figure:
    """Plot the gain of a blend by lead time, and the error correlations of three or more systems.

    Args:
        gains: The study's rows for one field, with the columns `lead`, `equal_gain` and `held_out_gain`.
        correlations: Its rows for one lead time, with `system`, `other`, `lead` and `correlation`.
        title: The title of the plot.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    has_matrix = correlations is not None and len(correlations) > 1
    shape = _choose_pair_shape(ax) if has_matrix else (1, 1)
    with subplots(*shape, panel=(4.2 if has_matrix else 5.5, 3.5), ax=ax) as (
        figure,
        grid,
    ):
        set_figure_title(figure, title)
        if correlations is not None and has_matrix:
            _draw_correlation_matrix(grid[0, 0], correlations)
        axes, positions = grid[-1, -1], np.arange(len(gains))
        axes.axhline(0, color=style.MUTED_COLOUR, linewidth=0.8)
        # The two curves often coincide, so the first is thicker.
        axes.plot(positions, gains["equal_gain"], "o-", linewidth=3, markersize=8, label="equal weights")
        axes.plot(
            positions, gains["held_out_gain"], "s-", linewidth=1, label="optimal weights, from other times"
        )
        step = -(-len(positions) // 8)
        axes.set_xticks(positions[::step], gains["lead"][::step])
        axes.set(title="Gain of a blend over the best system", xlabel="Lead", ylabel="% of its RMSE")
        axes.grid(axis="y")
        add_legend(figure, axes.get_legend_handles_labels()[0])
    return get_root_figure(figure)


def _draw_correlation_matrix(axes: Any, correlations: pd.DataFrame) -> None:
    systems = list(dict.fromkeys([*correlations["system"], *correlations["other"]]))
    table = correlations.pivot_table("correlation", "other", "system")
    matrix = table.reindex(index=systems[1:], columns=systems[:-1]).to_numpy(float)
    axes.figure.colorbar(axes.imshow(matrix, cmap="PuOr_r", vmin=-1, vmax=1), ax=axes, shrink=0.8)
    axes.set_xticks(range(len(systems) - 1), map(shorten_name, systems[:-1]), rotation=45, ha="right")
    axes.set_yticks(range(len(systems) - 1), map(shorten_name, systems[1:]))
    axes.set_title(f"Error correlation at {correlations['lead'].iloc[0]}")
    for (y, x), value in np.ndenumerate(matrix):
        if np.isfinite(value) and len(systems) <= MAX_ANNOTATED_SYSTEMS:
            colour = style.BACKGROUND_COLOUR if abs(value) > 0.65 else style.TEXT_COLOUR
            axes.text(x, y, f"{value:.2f}", ha="center", va="center", color=colour, fontsize="small")


def plot_error_components(
    components: pd.DataFrame,
    title: str = "",
    colours: Mapping[str, str] | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Plot the MSE components of each system as stacked bars, next to a Taylor diagram.

    Args:
        components: The rows of the study `why` for one cell, with one row for each system.
        title: The title of the plot.
        colours: The colour of each system.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    with subplots(*_choose_pair_shape(ax), panel=(4.6, max(3.9, 1.2 + 0.3 * len(components))), ax=ax) as (
        figure,
        grid,
    ):
        set_figure_title(figure, title)
        _draw_component_bars(grid[0, 0], components)
        _draw_taylor_diagram(
            grid[-1, -1], components, colours or style.system_colours(components["system"], None)
        )
    return get_root_figure(figure)


def _draw_component_bars(axes: Any, components: pd.DataFrame) -> None:
    positions, has_variance = np.arange(len(components)), components["variance"].notna().to_numpy()
    start = np.zeros(len(components))
    for name in ("bias_squared", "amplitude", "pattern"):
        label = name.replace("_squared", "²")
        axes.barh(
            positions - 0.13 * has_variance,
            components[name],
            0.7 - 0.26 * has_variance,
            start,
            color=COMPONENT_COLOURS[name],
            label=label,
        )
        start = start + components[name].to_numpy()
    start = components["bias_squared"].to_numpy()
    for name in ("variance", "covariance") if has_variance.any() else ():
        # A negative covariance offsets part of the variance, so its bar is thinner and overlaps that one.
        height = np.where(components[name] < 0, 0.1, 0.22)[has_variance]
        axes.barh(
            positions[has_variance] + 0.25,
            components[name][has_variance],
            height,
            start[has_variance],
            color=COMPONENT_COLOURS[name],
            label=name,
        )
        start = start + components[name].to_numpy()
    units = components["units"].iloc[0]
    axes.set_yticks(positions, map(shorten_name, components["system"]))
    axes.set(
        title="Parts of the MSE",
        xlabel=format_squared_units(units) if has_units(units) else "",
        ylim=(len(positions) - 0.5, -0.5),
    )
    axes.set_xlim(left=0)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def _draw_taylor_diagram(axes: Any, components: pd.DataFrame, colours: Mapping[str, str]) -> None:
    """Draw a Taylor (2001) diagram, in which distance from the truth is the normalized centred RMSE."""
    components = components[components["truth_sd"] > 0]
    sd_ratio, correlation = (
        components["forecast_sd"] / components["truth_sd"],
        components["correlation"].fillna(0).clip(-1, 1),
    )
    max_radius, has_negative_correlation = 1.15 * max([1, *sd_ratio]), bool((correlation < -0.02).any())
    angles = np.linspace(0, np.pi if has_negative_correlation else np.pi / 2, 120)
    axes.plot(
        max_radius * np.cos(angles), max_radius * np.sin(angles), color=style.MUTED_COLOUR, linewidth=0.6
    )
    axes.plot(np.cos(angles), np.sin(angles), color=style.MUTED_COLOUR, linewidth=0.6, linestyle="--")
    for value in (value for value in TAYLOR_CORRELATIONS if has_negative_correlation or value >= 0):
        x, y = max_radius * value, max_radius * np.sqrt(1 - value**2)
        axes.plot([0, x], [0, y], color=style.LINE_COLOUR, linewidth=0.5, zorder=0)
        axes.text(
            1.06 * x,
            1.05 * y,
            f"{value:g}",
            ha="center",
            va="center",
            fontsize="small",
            color=style.MUTED_COLOUR,
        )
    arc_angles = np.linspace(0, np.pi, 200)
    for radius in (0.25, 0.5, 0.75, 1):
        arc = 1 + radius * np.exp(1j * arc_angles)
        axes.plot(
            arc.real,
            np.where(np.abs(arc) <= max_radius, arc.imag, np.nan),
            ":",
            color=style.MUTED_COLOUR,
            linewidth=0.6,
        )
    axes.text(0.83 * max_radius, 0.83 * max_radius, "Correlation", rotation=-45, ha="center", va="center")
    handles = axes.plot(1, 0, "*", color=style.TRUTH_COLOUR, markersize=10, clip_on=False)
    for index, (system, ratio, cosine) in enumerate(
        zip(components["system"], sd_ratio, correlation, strict=True)
    ):
        marker_style = {"color": colours.get(system, style.TEXT_COLOUR), "markersize": 6, "clip_on": False}
        handles += axes.plot(
            ratio * cosine, ratio * np.sqrt(1 - cosine**2), "osD^v"[index % 5], **marker_style
        )
    left = -1.12 * max_radius if has_negative_correlation else 0
    axes.set(xlim=(left, 1.12 * max_radius), ylim=(0, 1.12 * max_radius), aspect="equal", yticks=[])
    axes.set(title="Taylor diagram", xlabel="Normalized standard deviation")
    axes.spines["left"].set_visible(False)
    axes.legend(
        handles,
        ["truth", *map(shorten_name, components["system"])],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="small",
    )


def plot_difference_sources(sources: pd.DataFrame, title: str = "", *, ax: Axes | None = None) -> Figure:
    """Plot each subset's share of the MSE difference between a system and the baseline.

    Args:
        sources: The rows of the study `why` for one system and cell. The first row is the total.
        title: The title of the plot.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    total, components = sources.iloc[0], sources.iloc[1:].dropna(subset="share")
    ranks = components["share"].abs().groupby(components["kind"]).rank(method="first", ascending=False)
    components = components[ranks <= MAX_BARS_PER_KIND]
    with subplots(panel=(7, 1.5 + 0.24 * len(components)), ax=ax) as (figure, ((axes,),)):
        set_figure_title(figure, title)
        positions = np.arange(len(components)) + 0.5 * pd.factorize(components["kind"])[0]
        axes.barh(
            positions,
            components["share"],
            0.7,
            color=np.where(components["gain"] > 0, style.SHADES[-3], style.SHADES[2]),
        )
        axes.plot(
            components["sample_share"],
            positions,
            "|",
            color=style.TEXT_COLOUR,
            markersize=11,
            label="share of the sample",
        )
        axes.axvline(0, color=style.MUTED_COLOUR, linewidth=0.8)
        axes.set_yticks(
            positions,
            [shorten_name(f"{kind} {part}") for kind, part in components[["kind", "part"]].to_numpy()],
        )
        axes.set_xlabel(
            f"% of the total {'gain' if total['gain'] > 0 else 'loss'} in MSE\n(blue: gain, red: loss)"
        )
        axes.invert_yaxis()
        axes.grid(axis="x")
        add_legend(figure, axes.get_legend_handles_labels()[0])
    return get_root_figure(figure)
