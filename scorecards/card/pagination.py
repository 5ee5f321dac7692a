"""Distribute the panels of a card over pages, and lay out each page: titles, panels, legend and footnotes."""

from collections.abc import Iterator
from dataclasses import dataclass

from scorecards import labels, style
from scorecards.card import legend
from scorecards.card.display_list import DisplayList, round_up_to_pixels
from scorecards.card.fonts import POINTS_PER_INCH, wrap_text
from scorecards.card.layouts import Card
from scorecards.card.panel_geometry import MAX_CONTENT_WIDTH, PanelGeometry, split_panel_to_pages

# In inches.
TILE_GAP, MAX_CONTENT_HEIGHT = 0.25, 15.0
# In points.
TITLE_FONT_SIZE, HEADING_FONT_SIZE, CAPTION_FONT_SIZE, FOOTNOTE_FONT_SIZE = 12.5, 9.5, 8.0, 6.5

# Panels that are drawn side by side.
PanelRow = list[PanelGeometry]


def _measure_row_width(row: PanelRow) -> float:
    return sum(geometry.width + TILE_GAP for geometry in row) - TILE_GAP


def _measure_row_height(row: PanelRow) -> float:
    return max(geometry.height for geometry in row)


def _get_titles(geometry: PanelGeometry) -> tuple[str, str]:
    return geometry.panel.heading, geometry.panel.caption


@dataclass(frozen=True, eq=False)
class Page:
    card: Card
    panel_rows: list[PanelRow]

    def build_display_list(self, page_label: str = "") -> DisplayList:
        """Lay out the page, with `page_label` after the description of the sample."""
        card = self.card
        width = max(
            card.content_width or 0,
            legend.compute_legend_width(card),
            *map(_measure_row_width, self.panel_rows),
        )
        display_list, top = (
            DisplayList(round_up_to_pixels(width + 2 * card.margin)),
            max(card.margin - 0.05, 0.03),
        )

        def add_paragraph(
            text: str, font_size: float, colour: str = style.TEXT_COLOUR, *, bold: bool = False
        ) -> None:
            nonlocal top
            line_height = 1.5 * font_size / POINTS_PER_INCH
            for line in wrap_text(labels.to_single_line(text), width, font_size, bold):
                display_list.add_text(card.margin, top + line_height / 2, line, font_size, colour, bold=bold)
                top += line_height

        add_paragraph(card.title, HEADING_FONT_SIZE if card.is_narrow else TITLE_FONT_SIZE, bold=True)
        subtitle = f"{card.sample_description}; {page_label}" if page_label else card.sample_description
        add_paragraph(subtitle, CAPTION_FONT_SIZE, style.MUTED_COLOUR)
        for note in card.notes:
            add_paragraph(note, CAPTION_FONT_SIZE, style.MUTED_COLOUR)
        for remark in card.remarks:
            add_paragraph(remark, CAPTION_FONT_SIZE, style.WARNING_COLOUR, bold=True)
        top += 0.16
        previous_titles = (card.title, "")
        for row in self.panel_rows:
            heading, caption = _get_titles(row[0])
            if heading != previous_titles[0]:
                add_paragraph(heading, CAPTION_FONT_SIZE if card.is_narrow else HEADING_FONT_SIZE, bold=True)
                top += 0.02
            if (heading, caption) != previous_titles:
                add_paragraph(caption, CAPTION_FONT_SIZE + 0.5, bold=not row[0].is_heatmap)
                top += 0.08
            previous_titles, left = (heading, caption), card.margin
            for geometry in row:
                # A panel starts on a whole pixel, so that the gaps between its cells are even.
                geometry.draw(display_list, left, round(top * 80) / 80)
                left += geometry.width + TILE_GAP
            top += _measure_row_height(row)
        if card.cells.is_compared:
            legend.draw_legend(display_list, card, card.margin, top)
            top += legend.compute_legend_height(card)
        for footnote in card.footnotes:
            add_paragraph(footnote, FOOTNOTE_FONT_SIZE, style.MUTED_COLOUR)
        display_list.height = round_up_to_pixels(top + max(card.margin - 0.05, 0.03))
        return display_list


def _build_panel_rows(card: Card) -> list[PanelRow]:
    """Put the tiles of a heatmap side by side, and every other panel in a separate row."""
    rows: list[PanelRow] = []
    for geometry in (geometry for panel in card.panels for geometry in split_panel_to_pages(card, panel)):
        continues_row = rows and geometry.is_heatmap and _get_titles(rows[-1][0]) == _get_titles(geometry)
        if continues_row and _measure_row_width([*rows[-1], geometry]) <= (
            card.content_width or MAX_CONTENT_WIDTH
        ):
            rows[-1].append(geometry)
        else:
            rows.append([geometry])
    return rows


def paginate_card(card: Card) -> list[Page]:
    """Return the pages of `card`. Panels with the same titles stay together if they fit on one page."""
    groups: list[list[PanelRow]] = []
    for row in _build_panel_rows(card):
        continues_group = groups and _get_titles(groups[-1][0][0]) == _get_titles(row[0])
        if continues_group and sum(map(_measure_row_height, [*groups[-1], row])) <= MAX_CONTENT_HEIGHT:
            groups[-1].append(row)
        else:
            groups.append([row])
    pages: list[Page] = []
    for group in groups:
        if pages and sum(map(_measure_row_height, pages[-1].panel_rows + group)) <= MAX_CONTENT_HEIGHT:
            pages[-1].panel_rows.extend(group)
        else:
            pages.append(Page(card, group))
    return pages


def iter_display_lists(pages: list[Page], label_suffix: str = "") -> Iterator[DisplayList]:
    """Lay out each page on demand, and number the pages if there are several."""
    for number, page in enumerate(pages, start=1):
        page_label = f"page {number} of {len(pages)}{label_suffix}" if len(pages) > 1 else ""
        yield page.build_display_list(page_label)
