"""Render standalone documents: report sections as Markdown or HTML, and a card for a notebook."""

import re
from collections.abc import Iterator, Sequence

from scorecards.card.display_list import DPI
from scorecards.card.layouts import Card
from scorecards.card.markup import escape_markdown
from scorecards.card.pagination import iter_display_lists, paginate_card
from scorecards.html.templating import format_table_item, load_template
from scorecards.sections import Section, Table

NOTEBOOK_PIXELS_PER_INCH = 110


def _escape_paragraph(text: str) -> str:
    """Escape `text`, including leading characters that would start a Markdown list or rule."""
    return re.sub(r"^(\d*)([-+=]|(?<=\d)[.)](?= ))", r"\1\\\2", escape_markdown(text))


def _iter_table_blocks(table: Table, max_rows: int) -> Iterator[str]:
    rows = table.rows
    cells = [
        [escape_markdown(format_table_item(item)) for item in row]
        for row in rows.head(max_rows).itertuples(index=False)
    ]
    headings = [escape_markdown(name.replace("_", " ")) for name in rows.columns]
    alignments = ["--:" if dtype.kind in "iuf" else "---" for dtype in rows.dtypes]
    yield _escape_paragraph(table.caption)
    yield "\n".join(f"| {' | '.join(line)} |" for line in (headings, alignments, *cells))
    if len(rows) > max_rows:
        yield f"The first {max_rows} of {len(rows):,} rows."


def render_markdown_document(title: str, sections: Sequence[Section], max_rows: int) -> str:
    blocks = [f"# {escape_markdown(title)}"]
    for section in sections:
        blocks += [f"## {escape_markdown(section.title)}", *map(_escape_paragraph, section.sentences)]
        blocks += [block for table in section.tables for block in _iter_table_blocks(table, max_rows)]
    return "\n\n".join(blocks) + "\n"


def render_html_document(title: str, sections: Sequence[Section], max_rows: int) -> str:
    return load_template("document.html").render(title=title, sections=sections, max_rows=max_rows)


def render_notebook_html(card: Card, sentences: Sequence[str]) -> str:
    """Render `sentences` above the first page of `card`, without a script, since notebooks may remove
    scripts.
    """
    from scorecards.card.renderer import render_image
    from scorecards.figures import encode_png

    page = next(iter_display_lists(paginate_card(card)))
    png, width = encode_png(render_image(page), DPI), round(page.width * NOTEBOOK_PIXELS_PER_INCH)
    return load_template("notebook.html").render(sentences=sentences, picture=png, width=width)
