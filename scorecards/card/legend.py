"""Lay out the legend under a card: the colour scale and the meaning of each symbol."""

import numpy as np

from scorecards import style
from scorecards.card.cells import NO_VERDICT
from scorecards.card.display_list import DisplayList
from scorecards.card.fonts import measure_text_width
from scorecards.card.layouts import Card
from scorecards.card.panel_geometry import CELL_SIZE, SMALL_FONT_SIZE

# In inches.
SWATCH_WIDTH = 0.235
SYMBOLS_OFFSET = SWATCH_WIDTH * len(style.SHADES) + 0.35
CONFIDENCE_COLUMN_WIDTH = 0.62
LEGEND_HEIGHT = 0.85


def compute_legend_height(card: Card) -> float:
    return 2 * LEGEND_HEIGHT - 0.05 if card.is_narrow else LEGEND_HEIGHT


def compute_legend_width(card: Card) -> float:
    if card.is_narrow:
        return max(
            SWATCH_WIDTH * len(style.SHADES),
            0.5 + CONFIDENCE_COLUMN_WIDTH * len(card.cells.confidence_levels),
        )
    return SYMBOLS_OFFSET + max(3.2, 0.5 + CONFIDENCE_COLUMN_WIDTH * len(card.cells.confidence_levels))


def draw_legend(page: DisplayList, card: Card, left: float, top: float) -> None:
    _draw_colour_scale(page, left, top)
    cells = card.cells
    left, top = (left, top + LEGEND_HEIGHT - 0.05) if card.is_narrow else (left + SYMBOLS_OFFSET, top)
    is_heatmap = card.layout == "heatmap"
    lowest_level = f"{cells.confidence_levels[0]:g}"
    title = f"At {lowest_level}% confidence" if is_heatmap else "Confidence"
    page.add_text(left, top + 0.08, title, SMALL_FONT_SIZE, bold=True)
    if is_heatmap:
        entries = [("better", style.SHADES[-4], None), ("worse", style.SHADES[3], style.HEATMAP_WORSE_SYMBOL)]
        _draw_entries(page, entries, left, top + 0.29)
    else:
        for row, verdict in enumerate(style.TRIANGLE_DIRECTIONS):
            y = top + 0.26 + 0.17 * row
            page.add_text(left, y, verdict, SMALL_FONT_SIZE, style.MUTED_COLOUR)
            for column, level in enumerate(cells.confidence_levels):
                x = left + 0.58 + CONFIDENCE_COLUMN_WIDTH * column
                page.add_markers(x, y, cells.symbols[f"{verdict} {level:g}"], CELL_SIZE, style.TEXT_COLOUR)
                page.add_text(x + 0.11, y, f"{level:g}%", SMALL_FONT_SIZE, style.MUTED_COLOUR)

    entries = [(name, style.NEUTRAL_COLOUR, symbol) for name, symbol in style.INCONCLUSIVE_SYMBOLS.items()]
    entries.append(("no data", style.NO_DATA_COLOUR, None))
    if not is_heatmap and (cells.fill == NO_VERDICT).any():
        entries.append(("no verdict", style.NO_VERDICT_COLOUR, None))
    _draw_entries(page, entries, left, top + (0.51 if is_heatmap else 0.63))


def _draw_colour_scale(page: DisplayList, left: float, top: float) -> None:
    edge_x, muted = left + SWATCH_WIDTH * np.arange(len(style.SHADES) + 1), style.MUTED_COLOUR
    page.add_text(left, top + 0.08, "Improvement on the baseline, %", SMALL_FONT_SIZE, bold=True)
    # The swatches overlap slightly, so that no background shows between them.
    page.add_boxes(edge_x[:-1] + SWATCH_WIDTH / 2, top + 0.29, SWATCH_WIDTH + 0.004, 0.15, style.SHADES)
    for x, percent in zip(edge_x[1:-1], style.SHADE_EDGES, strict=True):
        page.add_text(x, top + 0.46, str(percent).replace("-", "−"), 6, muted, align="center")
    page.add_text(left, top + 0.63, "worse", SMALL_FONT_SIZE, muted)
    page.add_text(edge_x[-1], top + 0.63, "better", SMALL_FONT_SIZE, muted, align="right")


def _draw_entries(
    page: DisplayList, entries: list[tuple[str, str, style.Symbol | None]], x: float, y: float
) -> None:
    """Draw a row of sample cells, each given by its label, fill colour and symbol."""
    for name, fill, symbol in entries:
        page.add_boxes(x + 0.08, y, 0.16, 0.16, fill)
        if symbol:
            page.add_markers(
                x + 0.08, y, symbol, CELL_SIZE, style.MUTED_COLOUR if symbol.is_muted else style.TEXT_COLOUR
            )
        page.add_text(x + 0.21, y, name, SMALL_FONT_SIZE, style.MUTED_COLOUR)
        x += measure_text_width(name, SMALL_FONT_SIZE) + 0.32
