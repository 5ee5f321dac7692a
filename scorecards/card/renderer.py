"""Render a page of the card with matplotlib: onto an Axes, or as an image, an SVG or a PDF.

The data coordinates of the Axes are those of the display list: inches from the page's top left corner.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, AffineDeltaTransform
from PIL import Image

from scorecards.card.display_list import DPI, STROKE_WIDTH, BoxItems, DisplayList, MarkerItems, TextItem
from scorecards.card.fonts import FONT_FAMILY, POINTS_PER_INCH, compute_glyph_offsets, load_glyph
from scorecards.figures import VECTOR_METADATA, VECTOR_RC_PARAMS, rasterize_figure, render_vector
from scorecards.style import BACKGROUND_COLOUR

UNIT_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
# The fraction of a text's width that lies left of its anchor.
ALIGNMENT_FRACTIONS = {"left": 0.0, "center": 0.5, "right": 1.0}


class PointSizeScaler(Artist):
    """An invisible artist that scales font sizes and line widths with its Axes before they are drawn.

    matplotlib measures both in points, so they would not follow the cells when an Axes is resized.
    """

    zorder = 0

    def __init__(self, texts: Sequence[Text], markers: Sequence[PathCollection]) -> None:
        super().__init__()
        self.font_sizes = {text: float(text.get_fontsize()) for text in texts}
        self.markers = markers

    def update_sizes(self) -> None:
        assert self.figure is not None
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (1, 0)])
        scale = round((right - left) / self.figure.dpi, 6)
        for text, font_size in self.font_sizes.items():
            text.set_fontsize(scale * font_size)
        for collection in self.markers:
            collection.set_linewidth(scale * STROKE_WIDTH * POINTS_PER_INCH)

    def draw(self, renderer: RendererBase) -> None:
        self.update_sizes()


def _add_collection(
    axes: Axes, paths: Sequence[Path], x: Any, y: Any, scale: tuple[float, float], **properties: Any
) -> PathCollection:
    """Add `paths`, scaled to data coordinates by `scale` and repeated in turn at each `x` and `y`."""
    collection = PathCollection(
        paths,
        offsets=np.column_stack([x, y]),
        offset_transform=axes.transData,
        transform=Affine2D().scale(*scale) + AffineDeltaTransform(axes.transData),  # type: ignore[arg-type]
        **properties,
    )
    axes.add_collection(collection, autolim=False)
    return collection


def _draw_boxes(axes: Axes, boxes: BoxItems) -> None:
    palette, indices = np.unique(boxes.colours, return_inverse=True)
    _add_collection(
        axes,
        [Path(UNIT_SQUARE, closed=True)],
        boxes.x,
        boxes.y,
        (boxes.width, boxes.height),
        facecolors=to_rgba_array(palette.tolist())[indices],
        linewidths=0,
        snap=True,
    )


def _draw_markers(axes: Axes, markers: MarkerItems) -> PathCollection:
    points = markers.symbol.points
    return _add_collection(
        axes,
        [Path([*points, points[0]], closed=True)],
        markers.x,
        markers.y,
        (markers.cell_size, markers.cell_size),
        facecolors=markers.colour if markers.symbol.is_filled else "none",
        edgecolors=markers.colour,
        joinstyle="round",
        snap=False,
    )


def _draw_text(axes: Axes, item: TextItem) -> Text:
    return axes.text(
        item.x,
        item.baseline,
        item.text,
        size=item.font_size,
        color=item.colour,
        weight="bold" if item.bold else "normal",
        horizontalalignment=item.align,
        family=FONT_FAMILY,
        in_layout=False,
        # Users' names are never parsed as mathtext or TeX.
        usetex=False,
        parse_math=False,
    )


def _iter_glyph_positions(item: TextItem) -> Iterator[tuple[Path, float, float]]:
    *offsets, width = compute_glyph_offsets(item.text, item.bold)
    left = item.x - ALIGNMENT_FRACTIONS[item.align] * width * item.font_size
    # A baseline between two rows of pixels would blur the text.
    baseline = round(item.baseline * DPI) / DPI
    for character, offset in zip(item.text, offsets, strict=True):
        yield load_glyph(character, item.bold).outline, left + offset * item.font_size, baseline


def _draw_text_outlines(axes: Axes, items: Sequence[TextItem]) -> None:
    """Draw texts as one collection of cached glyph outlines for each font size and colour."""
    glyphs_by_style: dict[tuple[float, str], list[tuple[Path, float, float]]] = defaultdict(list)
    for item in items:
        glyphs_by_style[item.font_size, item.colour].extend(_iter_glyph_positions(item))
    for (font_size, colour), glyphs in glyphs_by_style.items():
        outlines, x, y = zip(*glyphs, strict=True)
        scale = (font_size, -font_size)  # y points up in a glyph and down on the page
        _add_collection(axes, outlines, x, y, scale, facecolors=colour, linewidths=0, snap=False)


def draw_page(axes: Axes, page: DisplayList, *, outline_text: bool = False) -> None:
    """Draw `page` as large as `axes` allows, keeping its aspect ratio.

    With `outline_text`, texts are glyph outlines, which are much faster than `Text` artists but
    cannot be edited or searched.
    """
    axes.set_axis_off()
    axes.set(xlim=(0, page.width), ylim=(page.height, 0), aspect="equal")
    for boxes in page.boxes:
        _draw_boxes(axes, boxes)
    markers = [_draw_markers(axes, items) for items in page.markers]
    if outline_text:
        _draw_text_outlines(axes, page.texts)
    scaler = PointSizeScaler([] if outline_text else [_draw_text(axes, item) for item in page.texts], markers)
    axes.add_artist(scaler)
    axes.apply_aspect()
    scaler.update_sizes()


def render_figure(page: DisplayList, *, outline_text: bool = False) -> Figure:
    """Return a new Figure of the size of `page`, filled by one Axes."""
    figure = Figure((page.width, page.height), dpi=DPI, facecolor=BACKGROUND_COLOUR)
    figure.set_layout_engine("none")
    draw_page(figure.add_axes((0, 0, 1, 1)), page, outline_text=outline_text)
    return figure


def render_image(page: DisplayList, dpi: float = DPI) -> Image.Image:
    figure = render_figure(page, outline_text=True)
    figure.set_dpi(dpi)
    return rasterize_figure(figure)


def render_svg(page: DisplayList) -> bytes:
    return render_vector(render_figure(page), "svg")


def render_pdf(pages: Iterable[DisplayList]) -> bytes:
    from matplotlib.backends.backend_pdf import PdfPages

    file = io.BytesIO()
    with mpl.rc_context(VECTOR_RC_PARAMS), PdfPages(file, metadata=VECTOR_METADATA["pdf"]) as pdf:
        for page in pages:
            pdf.savefig(render_figure(page))
    return file.getvalue()
