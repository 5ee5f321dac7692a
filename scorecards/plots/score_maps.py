"""Plot maps and zonal-mean sections of bias, RMSE and improvement, with a row of panels for each system."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from scorecards import style
from scorecards.figures import get_improvement_colormap, get_root_figure, subplots
from scorecards.labels import typeset_units
from scorecards.plots.curve_panels import set_figure_title, shorten_name
from scorecards.plots.map_view import MapView, flatten_to_points

SCORE_LABELS = {"bias": "Bias", "rmse": "RMSE", "improvement": "RMSE improvement"}
# The number of significance dots across a map. More would hide its colours.
STIPPLE_COUNT = 60
MAX_LEVEL_TICKS = 8

# Takes axes, values, a significance mask and a colour scale, and returns the artist for the colour bar.
PanelDrawer = Callable[[Any, np.ndarray, np.ndarray, dict[str, Any]], Any]


def plot_score_maps(
    scores: xr.Dataset,
    systems: list[str] | None = None,
    title: str = "",
    alpha: float = 0.05,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Map the bias, the RMSE and the improvement, or those of them that `scores` has.

    Args:
        scores: A file of maps/, as opened by xarray, or a subset of it.
        systems: The systems to draw, with a row of panels each. By default, all.
        title: The title of the plot.
        alpha: Points whose q-value is at most this are marked.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    scores, grid = flatten_to_points(scores)
    return plot_point_scores(scores, systems, MapView.from_grid(grid), title, alpha, ax=ax)


def plot_point_scores(
    scores: xr.Dataset,
    systems: list[str] | None,
    map_view: MapView,
    title: str,
    alpha: float,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Map `scores` with dimensions (system, point) on a `map_view` that many figures can share."""

    def draw_panel(
        axes: Any, values: np.ndarray, is_significant: np.ndarray, colour_scale: dict[str, Any]
    ) -> Any:
        artist = map_view.draw_values(axes, values, **colour_scale)
        if map_view.pixels is None:
            artist.set_sizes(np.clip(12_000 / len(values), 4, 40) * np.where(is_significant, 2, 1))
            artist.set_edgecolors(np.where(is_significant, style.TEXT_COLOUR, style.LINE_COLOUR).tolist())
            artist.set_linewidths(np.where(is_significant, 0.7, 0.25))
            return artist
        step = max(map_view.pixels.shape) // STIPPLE_COUNT
        lattice = (slice(step // 2, None, step),) * 2
        rows, columns = np.nonzero(map_view.to_image_values(is_significant)[lattice] == 1)
        (west, east, south, north), (height, width) = map_view.extent, map_view.pixels.shape
        xs = west + (columns * step + step // 2 + 0.5) * (east - west) / width
        ys = north - (rows * step + step // 2 + 0.5) * (north - south) / height
        _draw_stipples(axes, xs, ys, artist.to_rgba(map_view.to_image_values(values)[lattice][rows, columns]))
        return artist

    width = min(3.6, 3.6 / map_view.aspect) + 0.1
    return _plot_panel_grid(
        scores,
        systems,
        draw_panel,
        title,
        alpha,
        (max(width, 2.6), width * map_view.aspect),
        map_view.subplot_options | {"ax": ax},
    )


def plot_zonal_sections(
    scores: xr.Dataset,
    systems: list[str] | None = None,
    title: str = "",
    alpha: float = 0.05,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Plot the zonal means of the bias, the RMSE and the improvement by level and latitude.

    Args:
        scores: A file of zonal means from maps/, with the dimensions (system, level, lat).
        systems: The systems to draw, with a row of panels each. By default, all.
        title: The title of the plot.
        alpha: Points whose q-value is at most this are marked.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.
    """
    lat, levels = scores["lat"].to_numpy(), scores["level"].to_numpy()
    # Levels are spaced evenly, so that each can be seen.
    level_indices, step = np.arange(len(levels)), -(-len(levels) // MAX_LEVEL_TICKS)

    def draw_panel(
        axes: Any, values: np.ndarray, is_significant: np.ndarray, colour_scale: dict[str, Any]
    ) -> Any:
        artist = axes.pcolormesh(lat, level_indices, values, shading="nearest", **colour_scale)
        stipple_step = 1 + len(lat) // STIPPLE_COUNT
        rows, columns = np.nonzero(is_significant[:, ::stipple_step])
        _draw_stipples(
            axes, lat[columns * stipple_step], rows, artist.to_rgba(values[rows, columns * stipple_step])
        )
        axes.set_yticks(level_indices[::step], [f"{level:g}" for level in levels[::step]])
        axes.set(ylim=(len(levels) - 0.5, -0.5), ylabel="hPa")
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 3, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(_format_latitude))
        return artist

    return _plot_panel_grid(scores, systems, draw_panel, title, alpha, (3.7, 2.0), {"ax": ax})


def _format_latitude(degrees: float, _position: int) -> str:
    hemisphere = "N" if degrees > 0 else "S" if degrees < 0 else ""
    return f"{abs(degrees):g}°{hemisphere}"


def _draw_stipples(axes: Any, xs: np.ndarray, ys: np.ndarray, background: np.ndarray) -> None:
    """Draw dots, in white where the RGBA colour in `background` is dark."""
    is_dark = background[:, :3] @ [0.3, 0.6, 0.1] < 0.45
    for selected, colour in ((is_dark, style.BACKGROUND_COLOUR), (~is_dark, style.TEXT_COLOUR)):
        axes.scatter(xs[selected], ys[selected], 2.6, colour, linewidths=0)


def _build_colour_scale(score: xr.DataArray) -> dict[str, Any]:
    """Return one `cmap` and `norm` for all systems. The limit is the 98th percentile, to ignore outliers."""
    if score.name == "improvement":
        return get_improvement_colormap()
    magnitudes = np.abs(score.to_numpy())
    limit = (
        np.nanquantile(magnitudes, 0.98) or np.nanmax(magnitudes) if np.isfinite(magnitudes).any() else 0
    ) or 1
    if score.name == "rmse":
        edges, colormap_name, extend = MaxNLocator(8).tick_values(0, limit), "YlOrBr", "max"
    else:
        # Bias avoids the card's red and blue, which mean worse and better.
        steps = np.asarray(MaxNLocator(4).tick_values(0, limit))[1:]
        edges, colormap_name, extend = (
            np.r_[-steps[::-1], -steps[0] / 2, steps[0] / 2, steps],
            "PuOr_r",
            "both",
        )
    colormap = colormaps[colormap_name].with_extremes(bad=style.NO_DATA_COLOUR)
    return {"cmap": colormap, "norm": BoundaryNorm(edges, colormap.N, extend=extend)}  # type: ignore[arg-type]


def _plot_panel_grid(
    scores: xr.Dataset,
    systems: list[str] | None,
    draw_panel: PanelDrawer,
    title: str,
    alpha: float,
    panel_size: tuple[float, float],
    options: dict[str, Any],
) -> Figure:
    names = [name for name in SCORE_LABELS if name in scores]
    if not names:
        raise ValueError(f"scores has none of the variables {', '.join(SCORE_LABELS)}. Pass a file of maps/.")
    scores = scores if "system" in scores.dims else scores.expand_dims("system")
    systems, baseline = systems or scores["system"].to_numpy().tolist(), scores.attrs.get("baseline", "")
    panel = (panel_size[0], panel_size[1] + 0.25 + 0.85 / len(systems))
    with subplots(len(systems), len(names), panel=panel, **options) as (figure, grid):
        for column, name in zip(grid.T, names, strict=True):
            colour_scale, artist = _build_colour_scale(scores[name]), None
            for axes, system in zip(column, systems, strict=True):
                system_scores = scores.sel(system=system)
                if name == "improvement" and system == baseline:
                    axes.set_visible(False)
                    continue
                q_values = system_scores.get(f"{name}_q_value", np.nan * system_scores[name]).to_numpy()
                artist = draw_panel(axes, system_scores[name].to_numpy(), q_values <= alpha, colour_scale)
                heading = f"{shorten_name(system, 20)} against {shorten_name(baseline, 20)}"
                axes.set_title(
                    heading if name == "improvement" else f"{SCORE_LABELS[name]} of {shorten_name(system)}"
                )
            if artist is not None:
                label = ", ".join(
                    filter(None, (SCORE_LABELS[name], typeset_units(scores[name].attrs.get("units"))))
                )
                colorbar = column[0].figure.colorbar(
                    artist, ax=column, location="bottom", aspect=28, shrink=0.94, pad=0.02, label=label
                )
                colorbar.set_ticks(colour_scale["norm"].boundaries)
                colorbar.formatter = FuncFormatter(lambda value, _: f"{value:.3g}".replace("-", "−"))
                # Horizontal labels as long as −0.125 would overlap.
                is_crowded = max(len(f"{edge:g}") for edge in colour_scale["norm"].boundaries) > 5
                colorbar.ax.tick_params(labelsize="x-small", labelrotation=90 if is_crowded else 0)
                if is_crowded and options["ax"] is None:
                    figure.set_figheight(figure.get_figheight() + 0.3)
        set_figure_title(figure, title)
    return get_root_figure(figure)
