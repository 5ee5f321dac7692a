"""Plot the errors of the systems at one station over time."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from scorecards import style
from scorecards.figures import get_root_figure, subplots
from scorecards.plots.curve_panels import add_legend, set_figure_title, shorten_name


def plot_station_series(
    series: pd.DataFrame,
    *,
    title: str = "",
    units: str | None = None,
    baseline: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the bias and RMSE of each system against the initial time.

    Args:
        series: A table with the columns `init`, `system`, `bias` and `rmse`.
        title: The title of the figure.
        units: The units of the errors, for the axis labels.
        baseline: The system that is drawn in grey.
        ax: The Axes to draw on. By default a new figure is created.

    Returns:
        The figure.

    Example:
        >>> plot_station_series(series, title="Station 1001", units="K")
    """
    colours = style.system_colours(series["system"], baseline)
    with subplots(1, 2, ax=ax, panel=(3.4, 2.3)) as (container, grid):
        set_figure_title(container, title)
        for axes, name, label in zip(grid[0], ("bias", "rmse"), ("Bias", "RMSE"), strict=True):
            for system, rows in series.groupby("system", sort=False):
                times = pd.to_datetime(rows["init"])
                axes.plot(times, rows[name], "o-", color=colours[system], label=shorten_name(str(system)))
            axes.axhline(0, color=style.MUTED_COLOUR, linewidth=0.6)
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
            axes.set(xlabel="Initial time", ylabel=", ".join(filter(None, (label, units))))
        add_legend(container, grid[0, 0].get_legend_handles_labels()[0])
    return get_root_figure(container)
