"""Measure a panel, split it into parts that fit a page, and add its labels and cells to a display list."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scorecards import labels, style
from scorecards.card.cells import DAMPING_SYMBOL, FILL_COLOURS, NO_DATA
from scorecards.card.display_list import DPI, DisplayList, round_up_to_pixels
from scorecards.card.fonts import measure_text_width, truncate_names
from scorecards.card.layouts import Card
from scorecards.card.panels import Panel

# In inches. Cell sizes are whole pixels, so that the gaps between cells are even.
CELL_SIZE, CELL_GAP, BLOCK_GAP = 34 / DPI, 2 / DPI, 0.15
MAX_CONTENT_WIDTH, MAX_LEAGUE_WIDTH, PREFERRED_MIN_WIDTH, TILE_WIDTH = 13.8, 10.0, 6.6, 3.5
MAX_LABEL_WIDTH, SYMBOL_WIDTH = 2.5, 0.13
MIN_CELL_WIDTH, GROUP_HEADING_HEIGHT = 24 / DPI, 30 / DPI
# In points.
LABEL_FONT_SIZE, SMALL_FONT_SIZE, VALUE_FONT_SIZE = 7.5, 7.0, 6.5
MAX_ROWS_PER_PAGE = 60


@dataclass(frozen=True, eq=False)
class PanelGeometry:
    """A panel that fits a page, with its dimensions in inches."""

    card: Card
    panel: Panel
    label_widths: list[float]  # of each column of row labels
    cell_width: float
    cell_height: float

    @property
    def is_heatmap(self) -> bool:
        return self.card.layout == "heatmap"

    @property
    def block_width(self) -> float:
        return len(self.panel.leads) * self.cell_width

    @property
    def header_height(self) -> float:
        return 0.55 if self.card.layout == "league" else 0.4

    @cached_property
    def row_centres(self) -> np.ndarray:
        """The distance of each row from the header. Gaps separate variables, and levels with several rows."""
        rows, gaps = self.panel.rows, np.zeros(len(self.panel.rows))
        if _has_group_headings(self.card):
            gaps[[row[:2] != previous[:2] for previous, row in itertools.pairwise([(), *rows])]] = (
                GROUP_HEADING_HEIGHT
            )
        elif self.card.layout == "operational":
            level_gap = 0.0375 if len({row[:2] for row in rows}) < len(rows) else 0
            for index, (previous, row) in enumerate(itertools.pairwise(rows), start=1):
                if previous[0] != row[0]:
                    gaps[index] = 0.1
                elif previous[1] != row[1]:
                    gaps[index] = level_gap
        return self.cell_height * (np.arange(len(rows)) + 0.5) + np.cumsum(gaps)

    @property
    def width(self) -> float:
        return sum(self.label_widths) + len(self.panel.blocks) * (self.block_width + BLOCK_GAP) - BLOCK_GAP

    @property
    def height(self) -> float:
        return self.header_height + self.row_centres[-1] + self.cell_height / 2 + 0.22

    @cached_property
    def labelled_leads(self) -> range:
        """The indices of as many lead labels as fit. They are round numbers if leads are evenly spaced."""
        leads = self.panel.leads
        label_width = max(measure_text_width(lead, SMALL_FONT_SIZE) for lead in (*leads, "00")) + 0.03
        min_step = label_width / self.cell_width
        step = min(next((step for step in (1, 2, 4, 8) if step >= min_step), 12), len(leads))
        return range(0 if leads[0] == "0" else step - 1, len(leads), step)

    @property
    def _label_gap(self) -> float:
        return BLOCK_GAP / 2 if self.is_heatmap else BLOCK_GAP

    def draw(self, page: DisplayList, left: float, top: float) -> None:
        """Add the panel to `page`, with its top left corner at `left` and `top`."""
        panel = self.panel
        label_edges = left + np.cumsum([0, *self.label_widths])
        block_lefts = label_edges[-1] + np.arange(len(panel.blocks)) * (self.block_width + BLOCK_GAP)
        column_x = block_lefts[:, None] + self.cell_width * (np.arange(len(panel.leads)) + 0.5)
        row_y = top + self.header_height + self.row_centres
        self._draw_header(page, block_lefts, column_x, top)
        self._draw_row_labels(page, label_edges, row_y)
        x, y = np.broadcast_arrays(column_x, row_y[:, None, None])
        is_score = ~panel.is_coverage
        draw_cells = self._draw_values if self.card.shows_values else self._draw_verdicts
        draw_cells(page, panel.grid[is_score].ravel(), x[is_score].ravel(), y[is_score].ravel())
        labelled = np.ix_(panel.is_coverage, np.arange(len(block_lefts)), np.array(self.labelled_leads))
        self._draw_coverage(page, panel.grid[labelled].ravel(), x[labelled].ravel(), y[labelled].ravel())

    def _draw_header(
        self, page: DisplayList, block_lefts: np.ndarray, column_x: np.ndarray, top: float
    ) -> None:
        panel, bottom, muted = self.panel, top + self.header_height, style.MUTED_COLOUR
        name_y, lead_y = top + 0.09, bottom - 0.1
        unit = self.card.cells.lead_unit if self.is_heatmap else f"lead, {self.card.cells.lead_unit}"
        page.add_text(block_lefts[0] - self._label_gap, lead_y, unit, SMALL_FONT_SIZE, muted, align="right")
        for left, names, lead_x in zip(block_lefts, panel.blocks, column_x, strict=True):
            centre = left + self.block_width / 2
            if self.is_heatmap:
                page.add_text(left, name_y, names[0], LABEL_FONT_SIZE, bold=True)
                page.add_text(
                    left + self.block_width, name_y, names[1], LABEL_FONT_SIZE, muted, align="right"
                )
            else:
                for line, name in enumerate(names):
                    y = name_y + 0.15 * line
                    # A name that is wider than its block stays on the page.
                    half_width = measure_text_width(name, LABEL_FONT_SIZE, line == 0) / 2
                    x = min(centre, page.width - self.card.margin - half_width)
                    page.add_text(x, y, name, LABEL_FONT_SIZE, bold=line == 0, align="center")
            page.add_boxes(centre, bottom - 0.205, self.block_width - CELL_GAP, 1 / DPI, style.LINE_COLOUR)
            for lead in self.labelled_leads:
                page.add_text(lead_x[lead], lead_y, panel.leads[lead], SMALL_FONT_SIZE, muted, align="center")

    def _draw_row_labels(self, page: DisplayList, label_edges: np.ndarray, row_y: np.ndarray) -> None:
        """Label each row, omitting the leading names that it shares with the previous row."""
        rows, is_league = self.panel.rows, self.card.layout == "league"
        for y, row, previous, is_coverage in zip(
            row_y, rows, [(), *rows], self.panel.is_coverage, strict=False
        ):
            if self.is_heatmap:
                font_size = _choose_heatmap_font_size(self.cell_height)
                page.add_text(label_edges[-1] - self._label_gap, y, row[0], font_size, align="right")
                continue
            if _has_group_headings(self.card):
                if row[:2] != previous[:2] and not is_coverage:
                    heading_y = y - (self.cell_height + GROUP_HEADING_HEIGHT) / 2
                    page.add_text(label_edges[0], heading_y, " ".join(row[:2]), LABEL_FONT_SIZE, bold=True)
                page.add_text(label_edges[0], y, row[2], LABEL_FONT_SIZE)
                continue
            for depth, name in enumerate(row):
                if row[: depth + 1] != previous[: depth + 1]:
                    is_muted = depth > 0 and (is_coverage or is_league)
                    colour = style.MUTED_COLOUR if is_muted else style.TEXT_COLOUR
                    page.add_text(label_edges[depth], y, name, LABEL_FONT_SIZE, colour, bold=depth == 0)

    def _fill_cells(self, page: DisplayList, fills: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        gap = 0 if self.is_heatmap else CELL_GAP
        page.add_boxes(x, y, self.cell_width - gap, self.cell_height - gap, np.array(FILL_COLOURS)[fills])

    def _draw_symbols(
        self, page: DisplayList, rows: np.ndarray, x: np.ndarray, y: np.ndarray, cell_size: float
    ) -> None:
        cells = self.card.cells
        if self.is_heatmap:
            symbols = style.INCONCLUSIVE_SYMBOLS | {"worse": style.HEATMAP_WORSE_SYMBOL}
            symbol_names = cells.verdict[rows]
        else:
            symbols, symbol_names = cells.symbols, cells.symbol[rows]
        is_dark = cells.is_dark[rows]
        layers = [(symbol, symbol_names == name) for name, symbol in symbols.items()]
        if (is_damping_gain := cells.is_damping_gain[rows]).any():
            layers.append((DAMPING_SYMBOL, is_damping_gain))
        for symbol, has_symbol in layers:
            colour_on_light = style.MUTED_COLOUR if symbol.is_muted else style.TEXT_COLOUR
            for background, colour in ((is_dark, style.BACKGROUND_COLOUR), (~is_dark, colour_on_light)):
                if (selected := has_symbol & background).any():
                    page.add_markers(x[selected], y[selected], symbol, cell_size, colour)

    def _draw_verdicts(self, page: DisplayList, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        """Draw the score table's `rows` with a colour for the gain and a symbol for its significance."""
        cells = self.card.cells
        self._fill_cells(page, cells.fill[rows], x, y)
        self._draw_symbols(page, rows, x, y, min(CELL_SIZE, 1.3 * self.cell_width, 1.3 * self.cell_height))
        for index in np.flatnonzero(np.isfinite(cells.change[rows])):
            text = labels.format_signed_percent(cells.change[rows[index]])
            page.add_text(x[index], y[index], text, 5.5, style.MUTED_COLOUR, align="center")

    def _draw_values(self, page: DisplayList, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        """Draw the score table's `rows` as numbers, with colours and symbols if there is a baseline."""
        cells = self.card.cells
        fills, has_text = cells.fill[rows], ~np.isnan(cells.value[rows]) | cells.failed[rows]
        neutral_fill = FILL_COLOURS.index(style.NEUTRAL_COLOUR)
        self._fill_cells(page, np.where(has_text & (fills == NO_DATA), neutral_fill, fills), x, y)
        right = x + min(self.cell_width / 2 - 0.04, 0.28)
        if cells.is_compared:
            self._draw_symbols(page, rows, right - 0.045, y, 0.8 * CELL_SIZE)
            right -= SYMBOL_WIDTH
        is_best = self.panel.is_best[~self.panel.is_coverage].ravel()
        for index in np.flatnonzero(has_text):
            text, bold = cells.format_value(rows[index]), bool(is_best[index])
            colour = style.BACKGROUND_COLOUR if cells.is_dark[rows[index]] else style.TEXT_COLOUR
            page.add_text(right[index], y[index], text, VALUE_FONT_SIZE, colour, bold=bold, align="right")

    def _draw_coverage(self, page: DisplayList, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        for index, coverage in enumerate(self.card.cells.coverage[rows]):
            if not np.isnan(coverage):
                colour = style.WARNING_COLOUR if coverage < style.FULL_COVERAGE else style.MUTED_COLOUR
                page.add_text(x[index], y[index], f"{100 * coverage:.0f}", 6, colour, align="center")


def _has_group_headings(card: Card) -> bool:
    """Return whether the variable and level are above their rows instead of beside them."""
    return card.is_narrow and card.layout == "operational"


def _choose_heatmap_font_size(cell_height: float) -> float:
    return min(LABEL_FONT_SIZE, round(cell_height * 60, 1))


def _compute_min_cell_width(card: Card, panel: Panel) -> float:
    if card.layout == "heatmap":
        return float(np.clip(TILE_WIDTH / len(panel.leads), 0.08, CELL_SIZE))
    if not card.shows_values:
        return CELL_SIZE
    values = card.cells.value[panel.grid]
    # A number's length depends on its sign and decade, so only the extremes of each decade are formatted.
    values = np.unique(values[~np.isnan(values) & (values != 0)])
    decades = np.sign(values) * (np.floor(np.log10(np.abs(values))) + 1000)
    is_extreme = (np.diff(decades, prepend=0) != 0) | (np.diff(decades, append=0) != 0)
    longest = max(map(labels.format_number, values[is_extreme]), key=len, default="0.00")
    width = measure_text_width("0" * len(longest), VALUE_FONT_SIZE, bold=True) + 0.06
    return width + SYMBOL_WIDTH if card.cells.is_compared else width


def _fit_row_labels(card: Card, panel: Panel, cell_height: float) -> tuple[Panel, list[float]]:
    """Return `panel` with truncated row labels, and the width of each column of them."""
    is_heatmap = card.layout == "heatmap"
    font_size = _choose_heatmap_font_size(cell_height) if is_heatmap else LABEL_FONT_SIZE
    gap, min_total_width = (BLOCK_GAP / 2, 0.6) if is_heatmap else (BLOCK_GAP, 0.85)
    max_width = min(
        MAX_LABEL_WIDTH, (card.content_width or np.inf) * (0.68 if _has_group_headings(card) else 0.35)
    )
    columns, widths = [], []
    for depth, names in enumerate(zip(*panel.rows, strict=True)):
        bold = depth == 0 and not is_heatmap
        is_heading = _has_group_headings(card) and depth < 2
        columns.append(truncate_names(names, MAX_LABEL_WIDTH if is_heading else max_width, font_size, bold))
        text_width = max(measure_text_width(name, font_size, bold) for name in set(columns[-1]))
        widths.append(round_up_to_pixels(text_width + gap) if text_width and not is_heading else 0)
    widths[-1] += max(0, round_up_to_pixels(min_total_width - sum(widths)))
    return replace(panel, rows=list(zip(*columns, strict=True))), widths


def _fit_block_labels(card: Card, panel: Panel, cell_width: float) -> tuple[Panel, float]:
    """Return `panel` with truncated block labels, and the block width that they need."""
    is_heatmap = card.layout == "heatmap"
    max_width = max(MAX_LABEL_WIDTH, 0.6 * len(panel.leads) * cell_width)
    max_width = min(max_width, card.content_width or np.inf)
    lines, widths = [], []
    for index, names in enumerate(zip(*panel.blocks, strict=True)):
        bold = index == 0
        # A heatmap tile has one variable, whose truncated name must differ from those of the other tiles.
        variables = list(card.cells.facets["variable"].cat.categories) if is_heatmap and index == 0 else []
        lines.append(truncate_names([*variables, *names], max_width, LABEL_FONT_SIZE, bold)[len(variables) :])
        widths.append(max(measure_text_width(name, LABEL_FONT_SIZE, bold) for name in lines[-1]))
    block_width = sum(widths) + BLOCK_GAP if is_heatmap else max(widths)
    return replace(panel, blocks=list(zip(*lines, strict=True))), block_width


def _fit_cell_width(panel: Panel, available_width: float, min_width: float, max_width: float) -> float:
    """Return the cell width that fills `available_width` when the blocks are split into the fewest parts."""
    lead_count, block_count = len(panel.leads), len(panel.blocks)
    max_blocks = max(1, int((available_width + BLOCK_GAP) / (lead_count * min_width + BLOCK_GAP)))
    blocks_per_part = math.ceil(block_count / math.ceil(block_count / max_blocks))
    width = ((available_width + BLOCK_GAP) / blocks_per_part - BLOCK_GAP) / lead_count
    return max(min_width, min(max_width, math.floor(width * DPI) / DPI))


def split_panel_to_pages(card: Card, panel: Panel) -> Iterator[PanelGeometry]:
    """Split `panel` into parts that each fit a page. The parts share their dimensions, so that they align."""
    is_heatmap, lead_count, block_count = card.layout == "heatmap", len(panel.leads), len(panel.blocks)
    cell_height = float(np.clip(3.2 / len(panel.rows), 0.1, CELL_SIZE)) if is_heatmap else CELL_SIZE
    cell_height = round_up_to_pixels(cell_height)
    panel, label_widths = _fit_row_labels(card, panel, cell_height)

    cell_width = _compute_min_cell_width(card, panel)
    panel, min_block_width = _fit_block_labels(card, panel, cell_width)
    cell_width = max(cell_width, min_block_width / lead_count)
    if card.content_width is not None:
        available_width = card.content_width - sum(label_widths)
        min_width = max(MIN_CELL_WIDTH, min_block_width / lead_count)
        if card.shows_values or is_heatmap:
            min_width = cell_width if card.shows_values else 0.06
        cell_width = _fit_cell_width(
            panel, available_width, min_width, cell_width if is_heatmap else max(cell_width, 0.6)
        )
    elif not is_heatmap:
        # The cells of a card with few columns are widened.
        spare_width = PREFERRED_MIN_WIDTH - sum(label_widths) - BLOCK_GAP * (block_count - 1)
        cell_width = max(cell_width, min(0.6, spare_width / (lead_count * block_count)))
    cell_width = round_up_to_pixels(cell_width)

    max_width = card.content_width or (MAX_LEAGUE_WIDTH if card.layout == "league" else MAX_CONTENT_WIDTH)
    available_width = max_width - sum(label_widths) + 1e-9
    max_blocks = int((available_width + BLOCK_GAP) / (lead_count * cell_width + BLOCK_GAP))
    for part in panel.split_panel(MAX_ROWS_PER_PAGE, max_blocks, max(1, int(available_width / cell_width))):
        yield PanelGeometry(card, part, label_widths, cell_width, cell_height)
