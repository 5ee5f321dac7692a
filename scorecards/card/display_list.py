"""The display list of a page: its boxes, markers and texts, in inches from the top left corner.

Layout code fills the list, and `renderer` turns it into a few matplotlib artists. One artist for
each cell would make a large card slow.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from scorecards.card.fonts import POINTS_PER_INCH
from scorecards.style import TEXT_COLOUR, Symbol

DPI = 160
STROKE_WIDTH = 0.009  # of a symbol, in inches
HALF_CAP_HEIGHT = 0.36  # as a fraction of the font size
HorizontalAlignment = Literal["left", "center", "right"]


def round_up_to_pixels(inches: float) -> float:
    return math.ceil(inches * DPI - 1e-6) / DPI


@dataclass(frozen=True)
class TextItem:
    x: float
    baseline: float
    text: str
    font_size: float  # in points
    colour: str
    bold: bool
    align: HorizontalAlignment


@dataclass(frozen=True, eq=False)
class BoxItems:
    """Rectangles of one size, centred at `x` and `y`."""

    x: np.ndarray
    y: np.ndarray
    width: float
    height: float
    colours: np.ndarray


@dataclass(frozen=True, eq=False)
class MarkerItems:
    """Copies of one symbol, centred at `x` and `y` and scaled to a cell of `cell_size` inches."""

    x: np.ndarray
    y: np.ndarray
    symbol: Symbol
    cell_size: float
    colour: str


@dataclass(eq=False)
class DisplayList:
    """The items of one page. Boxes are drawn first, then markers, then texts."""

    width: float
    height: float = 0
    boxes: list[BoxItems] = field(default_factory=list)
    markers: list[MarkerItems] = field(default_factory=list)
    texts: list[TextItem] = field(default_factory=list)

    def add_text(
        self,
        x: float,
        y: float,
        text: str,
        font_size: float,
        colour: str = TEXT_COLOUR,
        *,
        bold: bool = False,
        align: HorizontalAlignment = "left",
    ) -> None:
        """Add one line of text, centred vertically on `y`."""
        if text:
            baseline = y + HALF_CAP_HEIGHT * font_size / POINTS_PER_INCH
            self.texts.append(TextItem(x, baseline, text, font_size, colour, bold, align))

    def add_boxes(self, x: ArrayLike, y: ArrayLike, width: float, height: float, colours: ArrayLike) -> None:
        x, y, colours = (array.ravel() for array in np.broadcast_arrays(x, y, colours))
        self.boxes.append(BoxItems(x, y, width, height, colours))

    def add_markers(self, x: ArrayLike, y: ArrayLike, symbol: Symbol, cell_size: float, colour: str) -> None:
        self.markers.append(MarkerItems(np.atleast_1d(x), np.atleast_1d(y), symbol, cell_size, colour))
