"""Maps of observed and forecast cyclone tracks."""

from collections.abc import Mapping
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from regions.grids import PointGrid
from scorecards import style
from scorecards.figures import subplots
from scorecards.plots.map_view import MapView

MARGIN_DEGREES = 5
# Labels of lead times are at least these fractions of the map's width apart, in x or else in y.
MIN_LABEL_SPACING = np.array([0.08, 0.03])


def plot_tracks(
    tracks: pd.DataFrame,
    *,
    truth: str = "truth",
    title: str = "",
    colours: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Any:
    """Plot cyclone tracks on an equal-area map that fits them.

    Args:
        tracks: One row for each position, in time order, with the columns `source`, `storm`, `lat` and `lon`.
            With a column `member`, each member is a separate line. With a column `lead_hours`, whole days are
            marked, and labelled on the observed track.
        truth: The source that is drawn as the observed track.
        title: The title of the map.
        colours: The colour of each other source. The default is the report's palette.
        ax: The Axes in whose area the map is drawn. The default is a new figure.

    Returns:
        The Figure, or the SubFigure that replaces `ax`.

    Raises:
        ValueError: `tracks` has no position.

    Example:
        >>> plot_tracks(table, truth="best track").savefig("tracks.png")
    """
    tracks = tracks.dropna(subset=["lat", "lon"])
    if tracks.empty:
        raise ValueError("tracks has no row with both lat and lon.")
    offsets = MARGIN_DEGREES * np.array([[-1], [1], [-1], [1]])
    lat = (tracks["lat"].to_numpy() + offsets).clip(-90, 90).ravel()
    lon = (tracks["lon"].to_numpy() + np.sort(offsets, axis=0)).ravel()
    view = MapView.from_grid(PointGrid(lat.shape, lat, lon))
    colours = colours or style.system_colours(
        [name for name in tracks["source"].unique() if name != truth], None
    )
    points = view.projection.transform_points(
        ccrs.Geodetic(), tracks["lon"].to_numpy(), tracks["lat"].to_numpy()
    )
    tracks = tracks.assign(x=points[:, 0], y=points[:, 1])
    size = (6.4, float(np.clip(6.4 * view.aspect, 2.5, 6)) + 0.6)
    with subplots(ax=ax, panel=size, **view.subplot_options) as (figure, grid):
        axes, handles = grid[0, 0], {}
        label_positions, spacing = np.empty((0, 2)), MIN_LABEL_SPACING * (view.extent[1] - view.extent[0])
        if view.coastlines is not None:
            axes.plot(*view.coastlines.T, color=style.MUTED_COLOUR, linewidth=0.5)
        keys = [key for key in ("source", "storm", "member") if key in tracks]
        for (source, *_), track in tracks.groupby(keys, sort=False, dropna=False):
            colour = style.TEXT_COLOUR if source == truth else colours[source]
            # A step across the edge of a world map is not drawn.
            jumps = np.flatnonzero(np.abs(np.diff(track["x"])) > (view.extent[1] - view.extent[0]) * 0.75) + 1
            line = np.insert(track[["x", "y"]].to_numpy(), jumps, np.nan, axis=0)
            (handles[source],) = axes.plot(*line.T, color=colour, zorder=4 if source == truth else 3)
            days = track[track["lead_hours"] % 24 == 0] if "lead_hours" in track else track[:1]
            axes.plot(days["x"].to_numpy(), days["y"].to_numpy(), "o", color=colour, zorder=5)
            for row in days.itertuples() if source == truth and "lead_hours" in track else ():
                position = np.array([row.x, row.y])
                if (np.abs(label_positions - position) < spacing).all(axis=1).any():
                    continue
                label_positions = np.vstack([label_positions, position])
                axes.annotate(
                    f"{row.lead_hours:g} h", (row.x, row.y), (4, 5), textcoords="offset points", zorder=6
                )
        view.draw_graticule(axes)
        axes.set(xlim=view.extent[:2], ylim=view.extent[2:], title=title)
        axes.legend(handles.values(), handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=5)
    return figure
