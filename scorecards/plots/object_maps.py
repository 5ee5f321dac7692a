"""Maps of one case's matched, missed and false objects, and of an ensemble's exceedance probability."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import contourpy
import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from scorecards import style
from scorecards.figures import get_root_figure, subplots
from scorecards.plots.case_maps import MISSING_COLOUR
from scorecards.plots.curve_panels import add_legend, set_figure_title, shorten_name
from scorecards.plots.map_view import MapView, flatten_to_points

# The label and colour of each code of an observed and of a forecast object.
OBSERVED_STYLES = {
    1: ("observed, matched", "#1f3f9e"),
    2: ("observed, missed", "#d55e00"),
    3: ("observed, not scored", "#8a8e96"),
}
FORECAST_STYLES = {
    1: ("forecast, matched", "#8cc5ec"),
    2: ("forecast, false alarm", "#e08fc0"),
    3: ("forecast, not scored", "#e4e1d5"),
}
PROBABILITY_EDGES = np.array([1e-6, 0.2, 0.4, 0.6, 0.8, 1])


@contextmanager
def _create_panels(
    values: xr.DataArray, map_view: MapView, title: str, ax: Axes | None
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the container and a labelled panel for each element of the dimensions before `point`."""
    if values.ndim > 3:
        raise ValueError(f"A map has up to two dimensions besides space, but found {values.dims[:-1]}.")
    headings = [[""], [""], *(values[dim].to_index().astype(str) for dim in values.dims[:-1])][-2:]
    rows, columns = map(len, headings)
    width = min(2.6, 2.6 / map_view.aspect)
    panel = max(width, 4.2 / columns), width * map_view.aspect + 0.1 + 1 / rows
    with subplots(rows, columns, panel=panel, ax=ax, **map_view.subplot_options) as (container, panels):
        set_figure_title(container, title)
        yield container, panels
        for (row, column), axes in np.ndenumerate(panels):
            axes.set_ylabel("" if column else shorten_name(headings[0][row]))
            if row == 0 and headings[1][column]:
                axes.set_title(shorten_name(headings[1][column]))


def _flatten_data(data: xr.Dataset, map_view: MapView | None) -> tuple[xr.Dataset, MapView]:
    if map_view is not None:
        return data, map_view
    data, grid = flatten_to_points(data)
    return data, MapView.from_grid(grid)


def _draw_outline(axes: Any, map_view: MapView, inside: np.ndarray, colour: str, width: float) -> None:
    if map_view.pixels is not None and (image := map_view.to_image_values(inside.astype(float)) > 0).any():
        west, east, south, north = map_view.extent
        x, y = (
            np.linspace(start, stop, 2 * count + 1)[1::2]
            for start, stop, count in ((west, east, image.shape[1]), (north, south, image.shape[0]))
        )
        # Axes.contour would keep several copies of the image for the life of the figure.
        lines = [np.asarray(line) for line in contourpy.contour_generator(x, y, image).lines(0.5)]
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=width), autolim=False)


def plot_objects(
    objects: xr.Dataset, title: str = "", *, map_view: MapView | None = None, ax: Axes | None = None
) -> Figure:
    """Outline the observed objects over the filled forecast objects, coloured by whether they match.

    Args:
        objects: The variables `observed_objects` and `forecast_objects`, which are 0 outside the objects, 1
            in a matched one, 2 in an unmatched one, 3 in one that is not scored, and NaN where data are
            missing. Their dimensions are as for `plot_fields`.
        title: The title of the plot.
        map_view: The view of the dimension `point`. By default, the coordinates determine it.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.

    Raises:
        ValueError: `objects` has no spatial dimensions, or more than two others.
    """
    objects, map_view = _flatten_data(objects, map_view)
    observed, forecast = xr.broadcast(objects["observed_objects"], objects["forecast_objects"])
    observed, forecast = (values.transpose(..., "point") for values in (observed, forecast))
    colours = [style.BACKGROUND_COLOUR, *(colour for _, colour in FORECAST_STYLES.values())]
    colormap = ListedColormap(colours).with_extremes(bad=MISSING_COLOUR)
    with _create_panels(observed, map_view, title, ax) as (container, panels):
        arrays = (values.to_numpy().astype("f4").reshape(panels.size, -1) for values in (observed, forecast))
        for axes, observed_codes, forecast_codes in zip(panels.flat, *arrays, strict=True):
            map_view.draw_values(
                axes, forecast_codes, cmap=colormap, norm=BoundaryNorm(np.arange(5) - 0.5, 4)
            )
            for code, (_, colour) in OBSERVED_STYLES.items():
                _draw_outline(axes, map_view, observed_codes == code, colour, 1.5 if code == 2 else 1.1)
        handles: list[Any] = [
            Line2D([], [], color=colour, label=label) for label, colour in OBSERVED_STYLES.values()
        ]
        fills = [*FORECAST_STYLES.values(), ("missing", MISSING_COLOUR)]
        add_legend(container, handles + [Patch(facecolor=colour, label=label) for label, colour in fills])
    return get_root_figure(container)


def plot_exceedance_probability(
    event: xr.Dataset, title: str = "", *, map_view: MapView | None = None, ax: Axes | None = None
) -> Figure:
    """Map the probability of an event, and outline where it was observed.

    Args:
        event: The variable `probability`, from 0 to 1, and optionally the boolean `observed_event`. Their
            dimensions are as for `plot_fields`.
        title: The title of the plot.
        map_view: The view of the dimension `point`. By default, the coordinates determine it.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.

    Raises:
        ValueError: `event` has no spatial dimensions, or more than two others.
    """
    event, map_view = _flatten_data(event, map_view)
    probability = event["probability"].transpose(..., "point")
    observed = xr.DataArray(event.get("observed_event", False)).broadcast_like(probability)
    colormap = ListedColormap(colormaps["YlOrRd"](np.linspace(0.1, 0.8, 5))).with_extremes(
        under=style.BACKGROUND_COLOUR, bad=MISSING_COLOUR
    )
    norm = BoundaryNorm(PROBABILITY_EDGES, colormap.N)
    with _create_panels(probability, map_view, title, ax) as (container, panels):
        arrays = (
            a.transpose(*probability.dims).to_numpy().reshape(panels.size, -1)
            for a in (probability, observed)
        )
        for axes, values, is_observed in zip(panels.flat, *arrays, strict=True):
            image = map_view.draw_values(axes, values, cmap=colormap, norm=norm)
            _draw_outline(axes, map_view, is_observed == 1, OBSERVED_STYLES[1][1], 0.9)
        label = "Probability (blue outline: observed)" if "observed_event" in event else "Probability"
        axes.figure.colorbar(
            image, ax=panels, location="bottom", aspect=30, pad=0.03, label=label, format="{x:.0%}"
        )
    return get_root_figure(container)
