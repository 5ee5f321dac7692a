"""Plot one case as maps of the truth and each system side by side, as a figure or an animation."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image

from scorecards import style
from scorecards.figures import get_root_figure, subplots
from scorecards.labels import typeset_units
from scorecards.plots.curve_panels import set_figure_title, shorten_name
from scorecards.plots.map_view import MapView, flatten_to_points

RAIN_EDGES = np.array([0.1, 0.5, 1, 2, 4, 8, 16, 32, 64])
# Heavier rain is darker, so the order is visible in greyscale and with colour vision deficiencies.
RAIN_COLOURS = (
    "#e6f5c0",
    "#b8e2b0",
    "#74c8ba",
    "#35a7c2",
    "#2076b3",
    "#2b449c",
    "#6a1b8c",
    "#a3104f",
    "#3d0013",
)
MISSING_COLOUR = "#b9bcc2"
# In inches. The layout is explicit, because maps keep their aspect ratio whatever a layout engine assigns.
LEFT_MARGIN, RIGHT_MARGIN, PANEL_GAP, TOP_MARGIN, BOTTOM_MARGIN, NOTE_HEIGHT = (
    0.32,
    0.12,
    0.08,
    0.82,
    0.62,
    0.34,
)
FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 450, 1500


def build_field_colour_scale(values: np.ndarray, is_rain: bool) -> dict[str, Any]:
    """Return the `cmap` and `norm` for `values`."""
    finite_values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    if is_rain:
        # The edges suit mm and mm/h. For other units they are scaled by a power of ten.
        wet = finite_values[finite_values > 0]
        heavy_amount = float(np.quantile(wet, 0.99)) if len(wet) else 16
        edges = RAIN_EDGES * (1 if 0.5 < heavy_amount < 500 else 10.0 ** round(math.log10(heavy_amount / 16)))
        colormap = ListedColormap([style.BACKGROUND_COLOUR, *RAIN_COLOURS]).with_extremes(bad=MISSING_COLOUR)
        # Packed values can decode to slightly less than the edge that they represent.
        return {"cmap": colormap, "norm": BoundaryNorm(edges * (1 - 1e-6), colormap.N, extend="both")}
    low, high = (float(np.quantile(finite_values, share)) for share in (0.01, 0.99))
    edges = np.asarray(MaxNLocator(10).tick_values(low, high))
    colormap = colormaps["viridis"].with_extremes(bad=MISSING_COLOUR)
    return {"cmap": colormap, "norm": BoundaryNorm(edges, colormap.N, extend="both")}


@dataclass(frozen=True, eq=False)
class CaseMapData:
    """The fields and labels of one case.

    `fields` has the dimensions (frame, source, point), with a frame for each lead time and the truth as the
    first source. Its text coordinates are `lead` (frame), `heading` (source) and `note` (frame, source).
    The coordinate `scored` (frame, point) is True where a point is in the sample.
    """

    fields: xr.DataArray
    map_view: MapView
    title: str
    subtitle: str
    units: str
    is_rain: bool

    @cached_property
    def colour_scale(self) -> dict[str, Any]:
        """The `cmap` and `norm` that all panels and frames share."""
        return build_field_colour_scale(self.fields.to_numpy(), self.is_rain)

    def get_image_values(self, frame: int, source: int) -> np.ndarray:
        """Return one panel's values for `set_array`. The truth is striped where it was not scored."""
        values = self.map_view.to_image_values(self.fields.to_numpy()[frame, source])
        if source == 0 and values.ndim == 2:
            rows, columns = np.arange(len(values))[:, None], np.arange(values.shape[1])
            is_excluded = self.map_view.to_image_values(self.fields["scored"].to_numpy()[frame]) == 0
            values[is_excluded & ((rows + columns) % 28 < 8)] = np.nan
        return np.ma.masked_invalid(values)


def _build_figure(
    case: CaseMapData, frames: Sequence[int] | np.ndarray
) -> tuple[Figure, list[tuple[Any, Any]], Any]:
    """Return a figure with a row for each frame, the last row's (image, note) artists, and its lead label."""
    fields, map_view = case.fields, case.map_view
    rows, columns = len(frames), fields.shape[1]
    width = float(np.clip(13 / columns, 1.8, 2.1 if map_view.aspect > 0.7 else 3.0))
    height = min(width * map_view.aspect, 3.2)
    figure_size = (
        LEFT_MARGIN + RIGHT_MARGIN - PANEL_GAP + columns * (width + PANEL_GAP),
        TOP_MARGIN + BOTTOM_MARGIN + rows * (height + NOTE_HEIGHT),
    )

    def to_figure_box(
        left: float, top: float, box_width: float, box_height: float
    ) -> tuple[float, float, float, float]:
        return (
            left / figure_size[0],
            1 - (top + box_height) / figure_size[1],
            box_width / figure_size[0],
            box_height / figure_size[1],
        )

    with subplots(
        rows, columns, panel=(figure_size[0] / columns, figure_size[1] / rows), **map_view.subplot_options
    ) as (
        figure,
        grid,
    ):
        figure.set_layout_engine("none")
        for row, frame in enumerate(frames):
            top, panel_artists = TOP_MARGIN + row * (height + NOTE_HEIGHT), []
            label_position = to_figure_box(LEFT_MARGIN / 2, top + height / 2, 0, 0)[:2]
            lead = fields["lead"].to_numpy()[frame]
            lead_label = figure.text(
                *label_position, lead, rotation=90, ha="center", va="center", weight="bold", size="medium"
            )
            for column, axes in enumerate(grid[row]):
                left = LEFT_MARGIN + column * (width + PANEL_GAP)
                axes.set_position(to_figure_box(left, top, width, height))
                image = map_view.draw_values(axes, fields.to_numpy()[frame, column], **case.colour_scale)
                image.set_array(case.get_image_values(frame, column))
                note_text = fields["note"].to_numpy()[frame, column].strip()
                panel_artists.append(
                    (
                        image,
                        figure.text(
                            *to_figure_box(left, top + height + 0.04, 0, 0)[:2],
                            note_text,
                            size="small",
                            va="top",
                        ),
                    )
                )
                if row == 0:
                    heading = shorten_name(str(fields["heading"].to_numpy()[column]), int(width * 12))
                    figure.text(
                        *to_figure_box(left, top - 0.06, 0, 0)[:2], heading, weight="bold", size="medium"
                    )
        _draw_scale_bar(grid[0, 0], map_view)
        figure.text(
            *to_figure_box(LEFT_MARGIN, 0.08, 0, 0)[:2],
            shorten_name(case.title, int(figure_size[0] * 10)),
            weight="bold",
            size="large",
            va="top",
        )
        subtitle = textwrap.fill(
            case.subtitle[:1].upper() + case.subtitle[1:], int(figure_size[0] * 15), max_lines=2
        )
        figure.text(*to_figure_box(LEFT_MARGIN, 0.3, 0, 0)[:2], subtitle, color=style.MUTED_COLOUR, va="top")

        bar_length, top = min(figure_size[0] - 1.7, 4.6), figure_size[1] - BOTTOM_MARGIN + 0.08
        edges = case.colour_scale["norm"].boundaries
        colorbar = figure.colorbar(
            image,
            figure.add_axes(to_figure_box(LEFT_MARGIN, top, bar_length, 0.12)),
            orientation="horizontal",
        )
        colorbar.set_ticks(edges, labels=[f"{step:.5g}" for step in edges], size="small")
        colorbar.set_label(typeset_units(case.units), labelpad=1)
        handles = [Patch(facecolor=MISSING_COLOUR, label="missing")]
        if not fields["scored"].all() and map_view.pixels is not None:
            handles.append(
                Patch(
                    facecolor=style.BACKGROUND_COLOUR,
                    edgecolor=MISSING_COLOUR,
                    hatch="////",
                    label="not scored",
                )
            )
        corner = to_figure_box(LEFT_MARGIN + bar_length + 0.15, top - 0.08, 0, 0)[:2]
        figure.legend(handles=handles, loc="upper left", bbox_to_anchor=corner, fontsize="small")
    return figure, panel_artists, lead_label


def _draw_scale_bar(axes: Any, map_view: MapView) -> None:
    west, east, south, north = map_view.extent
    if map_view.metres_per_unit is None or (east - west) * map_view.metres_per_unit > 5e6:
        return
    kilometres = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(
        0, (east - west) * map_view.metres_per_unit / 1000
    )[1]
    x, y = west + 0.05 * (east - west), south + 0.05 * (north - south)
    axes.plot(
        [x, x + 1000 * kilometres / map_view.metres_per_unit],
        [y, y],
        color=style.TEXT_COLOUR,
        solid_capstyle="butt",
    )
    text_box = {"facecolor": style.BACKGROUND_COLOUR, "alpha": 0.8, "linewidth": 0, "pad": 0.8}
    axes.text(x, y + 0.025 * (north - south), f"{kilometres:g} km", size="small", bbox=text_box)


def plot_case_maps(case: CaseMapData, frames: Sequence[int] | np.ndarray) -> Figure:
    """Plot a row of maps for each index in `frames`."""
    return _build_figure(case, frames)[0]


def plot_fields(
    fields: xr.DataArray, title: str = "", *, is_rain: bool = False, ax: Axes | None = None
) -> Figure:
    """Map the fields of one case on a common colour scale, as the case studies do.

    Args:
        fields: The values, with the spatial dimensions (lat, lon), (y, x) or point. Of up to two other
            dimensions, such as lead time and source, the last gives the columns and the first the rows.
        title: The title of the plot.
        is_rain: Whether to use the colour scale for precipitation.
        ax: The Axes to draw on. By default, a new Figure is created.

    Returns:
        The Figure that contains the plot.

    Raises:
        ValueError: `fields` has no spatial dimensions, or more than two others.
    """
    data, grid = flatten_to_points(fields.to_dataset(name="values"))
    values, map_view = data["values"], MapView.from_grid(grid)
    if values.ndim > 3:
        raise ValueError(
            f"fields has more than two dimensions besides space: {fields.dims}. Select one value of some."
        )
    headings = [[""], [""], *(values[dim].to_index().astype(str) for dim in values.dims[:-1])][-2:]
    array = values.to_numpy().reshape(*map(len, headings), -1)
    colour_scale, width = build_field_colour_scale(array, is_rain), min(2.6, 2.6 / map_view.aspect)
    panel = max(width, 3.4 / array.shape[1]), width * map_view.aspect + 0.2 + 0.8 / len(array)
    with subplots(*array.shape[:2], panel=panel, ax=ax, **map_view.subplot_options) as (container, panels):
        set_figure_title(container, title)
        for (row, column), axes in np.ndenumerate(panels):
            image = map_view.draw_values(axes, array[row, column], **colour_scale)
            axes.set_ylabel("" if column else shorten_name(headings[0][row]))
            if row == 0 and headings[1][column]:
                axes.set_title(shorten_name(headings[1][column]))
        units = typeset_units(fields.attrs.get("units"))
        colorbar = axes.figure.colorbar(
            image, ax=panels, location="bottom", aspect=30, pad=0.03, label=units, format="{x:.4g}"
        )
        colorbar.ax.tick_params(labelsize="small")
    return get_root_figure(container)


def render_case_animation(case: CaseMapData) -> bytes:
    """Render a GIF with a frame for each lead time, redrawing only the artists that change."""
    figure, panel_artists, lead_label = _build_figure(case, [0])
    figure.set_dpi(100)
    canvas, fields = FigureCanvasAgg(figure), case.fields
    for text in (lead_label, *(note for _, note in panel_artists)):
        text.set_text("")
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    for frame, lead in enumerate(fields["lead"].to_numpy()):
        canvas.restore_region(background)
        lead_label.set_text(lead)
        figure.draw_artist(lead_label)
        for source, (image, note) in enumerate(panel_artists):
            image.set_array(case.get_image_values(frame, source))
            note.set_text(fields["note"].to_numpy()[frame, source].strip())
            axes = image.axes
            for artist in (axes.patch, image, *axes.lines, *axes.texts, *axes.spines.values(), note):
                figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    # The colour bar is in every frame, so the first holds all the colours.
    palette = frames[0].quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *other_frames = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations, file = [FRAME_MILLISECONDS] * len(other_frames) + [LAST_FRAME_MILLISECONDS], io.BytesIO()
    first.save(
        file, "GIF", save_all=True, append_images=other_frames, duration=durations, loop=0, optimize=False
    )
    return file.getvalue()
