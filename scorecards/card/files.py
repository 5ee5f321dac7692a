"""The files of a scorecard: PNG pages, and any of SVG, PDF, Markdown and LaTeX."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from scorecards.card import markup
from scorecards.card.display_list import DPI
from scorecards.card.layouts import Card
from scorecards.card.pagination import iter_display_lists, paginate_card


def render_card_files(
    card: Card, max_page_count: int, formats: Collection[str], dpi: int | None = None
) -> dict[str, bytes]:
    """Return the content of each file by its name. Only the PDF has the pages beyond `max_page_count`."""
    from scorecards.card.renderer import render_image, render_pdf, render_svg
    from scorecards.figures import encode_png

    pages, dpi = paginate_card(card), dpi or DPI
    label_suffix = "; the report has every cell" if len(pages) > max_page_count else ""
    stems = [
        "scorecard",
        *(f"scorecard-{number}" for number in range(2, min(len(pages), max_page_count) + 1)),
    ]
    display_lists = dict(zip(stems, iter_display_lists(pages, label_suffix), strict=False))
    # PNG compression releases the GIL, and two threads keep up with the rendering.
    with ThreadPoolExecutor(2) as executor:
        pngs = {
            stem: executor.submit(encode_png, render_image(page, dpi), dpi)
            for stem, page in display_lists.items()
        }
    files = {f"{stem}.png": future.result() for stem, future in pngs.items()}
    if "svg" in formats:
        files |= {f"{stem}.svg": render_svg(page) for stem, page in display_lists.items()}
    if "pdf" in formats:
        files["scorecard.pdf"] = render_pdf(iter_display_lists(pages))
    if "md" in formats:
        files["scorecard.md"] = markup.render_markdown(card).encode()
    if "tex" in formats:
        files["scorecard.tex"] = markup.render_latex(card).encode()
    return files
