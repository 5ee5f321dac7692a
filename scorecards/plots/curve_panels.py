"""Shared code of the diagrams: grids of panels with one curve for each system, and confidence intervals.

A diagram's table has one row for each point. The columns `row` and `lead` name its panel, `system` names
its curve, and `x`, `y`, `y_lower` and `y_upper` are its coordinates and interval. The optional column
`reference` is the height of a horizontal reference line.
"""

import itertools
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from matplotlib.transforms import ScaledTranslation

from scorecards import labels, style
from scorecards.figures import subplots

REFERENCE_LINE_STYLE: dict[str, Any] = {
    "color": style.MUTED_COLOUR,
    "linewidth": 0.7,
    "linestyle": ":",
    "zorder": 1,
}
MARKERS = "os^Dv<>PX"
MAX_MARKED_POINTS, MAX_NAMED_SYSTEMS = 25, 4
# Bands are drawn if their median width is at most this fraction of the range of the curves.
MAX_BAND_FRACTION, MAX_BAR_COUNT = 0.15, 12


def shorten_name(name: str, max_length: int = 34) -> str:
    """Replace the middle of a name longer than `max_length`. Experiment names often differ at the end."""
    name = labels.to_single_line(name)
    return name if len(name) <= max_length else f"{name[: max_length // 2]}…{name[1 - max_length // 2 :]}"


def append_omitted_systems(title: str, omitted: Sequence[str]) -> str:
    """Append the names of the systems that a figure omits to its `title`."""
    if not omitted:
        return title
    names = [shorten_name(name) for name in omitted[:MAX_NAMED_SYSTEMS]]
    if len(omitted) > MAX_NAMED_SYSTEMS:
        names.append(f"{len(omitted) - MAX_NAMED_SYSTEMS} more")
    return f"{title} (not drawn: {labels.join_with_and(names)})"


def check_not_empty(table: pd.DataFrame) -> None:
    if table.empty:
        raise ValueError("table is empty, so there is nothing to plot. Pass at least one row.")


def count_fitting_characters(container: Any, font_size: str | float) -> int:
    """Estimate how many characters of `font_size` fit across a container from `subplots`."""
    width_points = 72 * container.bbox.width / container.figure.dpi
    return max(12, int(width_points / (0.61 * FontProperties(size=font_size).get_size_in_points())))


def set_figure_title(container: Any, title: str) -> None:
    """Set the wrapped title of a container from `subplots`. An empty `title` sets none."""
    if not title:
        return
    is_axes = isinstance(container, Axes)
    length = count_fitting_characters(
        container, mpl.rcParams["axes.titlesize" if is_axes else "figure.titlesize"]
    )
    text = textwrap.fill(labels.to_single_line(title), int(0.88 * length))
    if is_axes:
        container.set_title(text)
    else:
        container.suptitle(text, x=0.01, ha="left")


@dataclass(frozen=True)
class PlotStyle:
    """The labels and colours that all diagrams of one field share."""

    subject: str  # the variable, level and region
    units: str
    colours: Mapping[str, str]  # by system
    baseline: str | None = None
    all_systems: Sequence[str] = ()  # of the run, so that a title can name those that are not drawn

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "PlotStyle":
        """Use the column `system`, and `subject`, `variable_units` and `baseline` if `table` has them."""
        subject, units, baseline = (
            next(map(str, table[name].dropna()), "") if name in table else ""
            for name in ("subject", "variable_units", "baseline")
        )
        systems = [system for system in table["system"].astype(str).unique() if system != baseline]
        colours = style.system_colours(table["system"].astype(str), baseline)
        cycle = mpl.rcParams["axes.prop_cycle"]
        if cycle != mpl.rcParamsDefault["axes.prop_cycle"] and "color" in cycle.keys:
            colours |= zip(systems, itertools.cycle(cycle.by_key()["color"]))
        return cls(subject, labels.typeset_units(units), colours, baseline or None)

    def format_title(self, name: str, table: pd.DataFrame) -> str:
        """Return `name` with the subject, and with the systems that have no values in `table`."""
        drawn = set(table.loc[table["y" if "y" in table else "value"].notna(), "system"])
        title = f"{name}: {self.subject}" if self.subject else name
        return append_omitted_systems(title, [system for system in self.all_systems if system not in drawn])

    def get_line_style(self, system: str) -> dict[str, Any]:
        """Return the line properties of `system`.

        Markers distinguish systems in greyscale. Later lines are thinner, so that they hide no earlier one.
        """
        index = list(self.colours).index(system)
        emphasis = 0.4**index
        return {
            "color": self.colours[system],
            "linestyle": "--" if system == self.baseline else "-",
            "linewidth": mpl.rcParams["lines.linewidth"] * (1.0 + 1.2 * emphasis) / 1.5,
            "marker": MARKERS[index % len(MARKERS)],
            "markersize": 3 + 2.2 * emphasis,
        }

    def format_with_units(self, label: str) -> str:
        return f"{label} ({labels.typeset_units(self.units)})" if self.units else label

    def build_legend_handles(self, table: pd.DataFrame, **overrides: Any) -> list[Line2D]:
        systems = [system for system in self.colours if (table["system"] == system).any()]
        return [
            Line2D([], [], label=shorten_name(system), **self.get_line_style(system) | overrides)
            for system in systems
        ]


def prepare_diagram(table: pd.DataFrame, plot_style: PlotStyle | None) -> tuple[pd.DataFrame, PlotStyle]:
    """Return a diagram's table with its optional columns filled in, and `plot_style` or its default.

    Raises:
        ValueError: `table` is empty, or lacks one of the columns `system` and `y`.
    """
    check_not_empty(table)
    if missing := [name for name in ("system", "y") if name not in table]:
        raise ValueError(f"table lacks the column {missing[0]}. Pass a diagram's table from tables/.")
    table = table.assign(**{name: np.nan for name in ("y_lower", "y_upper") if name not in table})
    for name in ("row", "lead", "system", "x_units"):
        texts = (
            table[name].astype(object).fillna("").astype(str) if name in table else pd.Series("", table.index)
        )
        # A CSV file has an apostrophe before text that a spreadsheet would evaluate, such as "+6 h".
        table[name] = texts.str.replace(r"^'(?=[=+@-])", "", regex=True)
    return table, plot_style or PlotStyle.from_table(table)


def build_reference_handle(label: str, **overrides: Any) -> Line2D:
    return Line2D([], [], label=label, **REFERENCE_LINE_STYLE | overrides)


def add_legend(container: Any, handles: Sequence[Any]) -> None:
    """Add a legend under the panels of a container from `subplots`, or inside it if it is an Axes."""
    names = [handle.get_label() for handle in handles]
    if isinstance(container, Axes):
        container.legend(handles, names, fontsize="small", labelspacing=0.3)
        return
    widths = [len(name) + 6 for name in names]
    available_width = count_fitting_characters(container, mpl.rcParams["legend.fontsize"])
    # Entries fill the columns in order, and each column is as wide as its longest entry.
    columns = max(
        count
        for count in range(1, max(len(widths), 1) + 1)
        if count == 1 or sum(map(max, np.array_split(widths, count))) <= available_width
    )
    container.legend(handles, names, loc="outside lower center", ncols=columns, columnspacing=1.4)


def label_decades(axes: Any) -> None:
    """Make the x axis logarithmic, with labels between the powers of ten if it spans few decades."""
    axes.set_xscale("log")
    if np.ptp(np.log10(axes.get_xlim())) < 2.6:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")


def iter_system_rows(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for system, points in table.groupby("system", sort=False):
        yield str(system), points


def draw_bands(axes: Any, table: pd.DataFrame, plot_style: PlotStyle) -> None:
    """Draw the curve of each system with its confidence band.

    Wide bands of several systems would merge into one area, so thin bars at a few points replace them.
    """
    system_count, widths = table["system"].nunique(), (table["y_upper"] - table["y_lower"]).dropna()
    widths = widths[widths > 0]
    uses_bars = system_count > 1 and widths.median() > MAX_BAND_FRACTION * (
        table["y"].max() - table["y"].min()
    )
    for index, (system, unsorted) in enumerate(iter_system_rows(table)):
        points, line_style = unsorted.sort_values("x"), plot_style.get_line_style(system)
        axes.plot(
            points["x"],
            points["y"],
            **line_style | ({"marker": ""} if len(points) > MAX_MARKED_POINTS else {}),
        )
        curve_limits, bounds = axes.dataLim.frozen(), (points["y_lower"], points["y_upper"])
        if uses_bars:
            # The bars of different systems are 2 points apart, so that none hides another.
            offset = ScaledTranslation(
                (index - (system_count - 1) / 2) * 2 / 72, 0, axes.figure.dpi_scale_trans
            )
            bars = points[:: math.ceil(len(points) / MAX_BAR_COUNT)]
            bar_style = {"color": line_style["color"], "linewidth": 0.7, "alpha": 0.5, "zorder": 1.5}
            axes.vlines(bars["x"], bars["y_lower"], bars["y_upper"], **bar_style).set_transform(
                axes.transData + offset
            )
        else:
            axes.fill_between(points["x"], *bounds, color=line_style["color"], alpha=0.12, linewidth=0)
            # A band has no width at a point whose neighbours have no interval.
            is_isolated = bounds[0].shift(1).isna() & bounds[0].shift(-1).isna()
            if is_isolated.any():
                draw_error_bars(axes, points[is_isolated], line_style["color"])
        axes.dataLim.set(curve_limits)
    # Wide intervals are clipped by the axis limits, so that they do not flatten the curves.
    low, high = table["y"].min(), table["y"].max()
    margin = (high - low) * 0.4 or np.inf
    y_limits = (
        table["y_lower"].clip(lower=low - margin).min(),
        table["y_upper"].clip(upper=high + margin).max(),
    )
    axes.update_datalim([(table["x"].iloc[0], limit) for limit in y_limits if np.isfinite(limit)])


def draw_error_bars(axes: Any, points: pd.DataFrame, colour: str, alpha: float = 0.45) -> None:
    """Draw the intervals of `points` along y, and along x if the table has `x_lower` and `x_upper`."""
    bar_style = {"color": colour, "linewidth": 0.8, "alpha": alpha}
    axes.vlines(points["x"], points["y_lower"], points["y_upper"], **bar_style)
    if "x_lower" in points:
        axes.hlines(points["y"], points["x_lower"], points["x_upper"], **bar_style)


@contextmanager
def create_panels(
    table: pd.DataFrame,
    title: str,
    axis_labels: tuple[str, str],
    handles: Sequence[Any] = (),
    panel_size: tuple[float, float] = (2.5, 2.3),
    **options: Any,
) -> Iterator[tuple[Any, list[tuple[Any, pd.DataFrame]]]]:
    """Yield a container with a panel for each `row` and `lead` of `table`, and each panel's axes and points.

    The legend of `handles` is added on exit. `options`, such as `ax`, are passed to `subplots`.
    """
    rows, leads = table["row"].unique(), table["lead"].unique()
    panel_size = max(panel_size[0], 4.2 / len(leads)), panel_size[1] + 0.9 / len(rows)
    options = {"sharex": True, "sharey": True} | options
    with subplots(len(rows), len(leads), panel=panel_size, **options) as (figure, grid):
        set_figure_title(figure, title)
        panels = []
        for (row_index, lead_index), axes in np.ndenumerate(grid):
            points = table[(table["row"] == rows[row_index]) & (table["lead"] == leads[lead_index])]
            if row_index == 0:
                axes.set_title(leads[lead_index])
            if row_index == len(rows) - 1:
                axes.set_xlabel(axis_labels[0])
            if lead_index == 0:
                name = textwrap.fill(shorten_name(rows[row_index]), int(panel_size[1] * 11))
                axes.set_ylabel(f"{name}\n{axis_labels[1]}".strip())
            if "reference" in points and points["reference"].notna().any():
                axes.axhline(points["reference"].dropna().iloc[0], **REFERENCE_LINE_STYLE | {"zorder": 2.5})
            panels.append((axes, points))
        yield figure, panels
        if handles:
            add_legend(figure, handles)
