"""Plot scores against date, and a calendar of data availability."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from scorecards import style
from scorecards.figures import get_root_figure, subplots
from scorecards.plots.curve_panels import add_legend, set_figure_title, shorten_name

ALERT_COLOUR = style.SHADES[1]
AVAILABILITY_COLOURS = {"complete": style.SHADES[-4], "partial": "#e69f00", "missing": style.SHADES[0]}
PANEL_WIDTH = 3.7
# Above this many times, dots are smaller, and the extreme 2% on each side do not determine the limits.
DENSE_TIME_COUNT = 400


def _draw_system(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    times = pd.to_datetime(rows["init"])
    if "mean" not in rows:
        axes.plot(times, rows["value"], "o-", color=colour, markersize=3)
        return
    is_dense = len(rows) > DENSE_TIME_COUNT
    size, alpha = (1.5, 0.25) if is_dense else (3, 0.45)
    axes.plot(times, rows["value"], ".", color=colour, markersize=size, markeredgewidth=0, alpha=alpha)
    has_mean = rows["mean"].notna().to_numpy()
    axes.plot(times[has_mean], rows["mean"][has_mean], color=colour, linewidth=1.2, zorder=3)


def _draw_markers(axes: Axes, dates: Mapping[str, Any], alerts: Sequence[Any]) -> None:
    transform, (first, last) = axes.get_xaxis_transform(), axes.get_xlim()
    for name, date in dates.items():
        position = axes.convert_xunits(pd.Timestamp(date))
        if first <= position <= last:
            axes.axvline(position, color=style.TEXT_COLOUR, linewidth=0.7, linestyle="--")
            box = {"facecolor": style.BACKGROUND_COLOUR, "linewidth": 0, "alpha": 0.7, "pad": 1}
            options: dict[str, Any] = {"rotation": 90, "ha": "right", "va": "top", "fontsize": "small"}
            axes.text(position, 0.96, shorten_name(name, 20), transform=transform, bbox=box, **options)
    if len(alerts):
        times, heights = pd.to_datetime(list(alerts)), np.full(len(alerts), 0.98)
        axes.plot(times, heights, "v", color=ALERT_COLOUR, markersize=3.5, transform=transform)


def plot_time_series(
    series: pd.DataFrame,
    *,
    title: str = "",
    ylabel: str = "",
    colours: Mapping[str, str] | None = None,
    dates: Mapping[str, Any] | None = None,
    alerts: Sequence[Any] = (),
    zero_line: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot one cell's score against the initial time, for each system.

    Args:
        series: A table with the columns `system`, `init` and `value`. If it also has `mean`, `lower` and
            `upper`, the values are dots under a running mean and its band.
        title: The title of the figure.
        ylabel: The label of the vertical axis.
        colours: The colour of each system.
        dates: Named dates, which are marked by vertical lines.
        alerts: Times that are marked at the top.
        zero_line: Whether to draw a line at zero, as for a gain.
        ax: The Axes to draw on. By default a new figure is created.

    Returns:
        The figure.

    Example:
        >>> plot_time_series(result.time_series.query("variable == 't' and lead == '24h'"), ylabel="RMSE")
    """
    colours = colours or style.system_colours(series["system"], None)
    by_system = {str(system): rows for system, rows in series.groupby("system", sort=False)}
    with subplots(ax=ax, panel=(PANEL_WIDTH, 2.6)) as (container, grid):
        axes = grid[0, 0]
        set_figure_title(axes, title)
        for system, rows in by_system.items():
            _draw_system(axes, rows, colours[system])
        if zero_line:
            axes.axhline(0, color=style.MUTED_COLOUR, linewidth=0.6)
        # The wide band of the first, short windows must not determine the limits.
        axes.set_ylim(axes.get_ylim())
        if "mean" in series and series["init"].nunique() > DENSE_TIME_COUNT:
            central = pd.concat([series["value"].quantile([0.02, 0.98]), series["mean"]])
            if (padding := 0.08 * (central.max() - central.min())) > 0:
                axes.set_ylim(central.min() - padding, central.max() + padding)
        for system, rows in by_system.items() if "mean" in series else ():
            band = rows[rows["mean"].notna()]
            times = pd.to_datetime(band["init"])
            axes.fill_between(times, band["lower"], band["upper"], color=colours[system], alpha=0.18, lw=0)
        if series["init"].nunique() == 1:
            time, margin = pd.Timestamp(series["init"].iloc[0]), pd.Timedelta(days=45)
            axes.set_xlim(time - margin, time + margin)
        _draw_markers(axes, dates or {}, alerts)
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set_ylabel(ylabel)
        handles = [Line2D([], [], color=colours[name], label=shorten_name(name)) for name in by_system]
        if len(alerts):
            handles.append(Line2D([], [], color=ALERT_COLOUR, marker="v", linestyle="", label="alert"))
        add_legend(container, handles)
    return get_root_figure(container)


def plot_availability(days: pd.DataFrame, *, title: str = "", ax: Axes | None = None) -> Figure:
    """Plot a calendar of one source, with a row for each month and a column for each day of the month.

    Args:
        days: A table with the column `date`, and the counts `complete`, `partial` and `missing`.
        title: The title of the figure.
        ax: The Axes to draw on. By default a new figure is created.

    Returns:
        The figure.

    Example:
        >>> plot_availability(result.availability.query("system == 'truth'"))
    """
    dates = pd.to_datetime(days["date"])
    months = dates.to_numpy().astype("M8[M]")
    month_axis = np.arange(months.min(), months.max() + 1)
    states = np.full((len(month_axis), 31), np.nan)
    conditions = [days["partial"] + days["missing"] == 0, days["complete"] + days["partial"] > 0]
    states[(months - months.min()).astype(int), dates.dt.day - 1] = np.select(conditions, [0, 1], 2)
    with subplots(ax=ax, panel=(PANEL_WIDTH, 1.0 + min(0.13 * len(month_axis), 4))) as (container, grid):
        axes, colormap = grid[0, 0], ListedColormap(list(AVAILABILITY_COLOURS.values()))
        set_figure_title(axes, title)
        edges = np.arange(32) + 0.5, np.arange(len(month_axis) + 1) - 0.5
        line_width = 0.5 if len(month_axis) <= 36 else 0
        axes.pcolormesh(
            *edges, states, cmap=colormap, vmin=0, vmax=2, ec=style.BACKGROUND_COLOUR, lw=line_width
        )
        step = 1 if len(month_axis) <= 18 else 3 if len(month_axis) <= 48 else 12
        ticks = np.flatnonzero(month_axis.astype(int) % step == 0)
        axes.set_yticks(ticks, month_axis[ticks].astype(str))
        axes.set(xticks=[1, 5, 10, 15, 20, 25, 30], xlabel="Day of the month")
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        add_legend(
            container, [Patch(color=colour, label=name) for name, colour in AVAILABILITY_COLOURS.items()]
        )
    return get_root_figure(container)
