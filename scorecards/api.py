"""The public functions that render a table of scores as a scorecard."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

import pandas as pd

from scorecards.card import markup
from scorecards.card.cells import CardCells
from scorecards.card.layouts import Card
from scorecards.card.pagination import iter_display_lists, paginate_card

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CardOptions(TypedDict, total=False):
    """The keyword arguments that all functions of this module share. `draw` describes them."""

    title: str | None
    layout: str | None
    across: str | None
    remarks: Sequence[str]
    notes: Sequence[str]
    width: float | None


def build_card(scores: pd.DataFrame, **options: Unpack[CardOptions]) -> Card:
    if unknown := options.keys() - CardOptions.__annotations__.keys():
        raise TypeError(
            f"Unknown card option {min(unknown)}. Valid options: {', '.join(CardOptions.__annotations__)}."
        )
    remarks = options.get("remarks", ())
    return Card(
        CardCells(scores),
        options.get("title"),
        options.get("layout"),
        options.get("across"),
        remarks,
        options.get("notes", ()),
        options.get("width"),
    )


def draw(scores: pd.DataFrame, *, ax: "Axes | None" = None, **options: Unpack[CardOptions]) -> "Figure":
    """Draw the scorecard, or its first page if it has several.

    Args:
        scores: `Result.scores`, scores.csv as read by pandas, or a subset of their rows. Rows with
            only `system`, `variable`, `metric`, `lead_hours` and `value` are published scores, which
            are marked as external and untested.
        ax: The Axes to draw on. The card is scaled to fit it, text included. By default, a new
            Figure of the card's natural size is created.
        **options: `title` replaces the default title, which names the systems. `layout` is
            "operational", "heatmap" or "league"; by default the shape of `scores` decides.
            `across` is what the operational layout has along the top: "region", "stratum" or a
            stratification such as "season". `remarks` are warnings to show under the title, and `notes`
            are neutral sentences. `width` is the page's width in inches, such as 3.4 for a journal's
            column: the cells are rearranged to fit it, and the text keeps its size.

    Returns:
        The Figure that contains the card.

    Raises:
        ValueError: `scores` is empty or has several rows for one cell, or an option's value is invalid.
        TypeError: An option is unknown.

    Example:
        >>> figure, (left, right) = matplotlib.pyplot.subplots(1, 2, figsize=(14, 5))
        >>> scorecards.draw(result.scores.query("metric == 'rmse'"), ax=left)
    """
    from scorecards.card.renderer import draw_page, render_figure

    first_page = next(iter_display_lists(paginate_card(build_card(scores, **options))))
    if ax is None:
        return render_figure(first_page)
    draw_page(ax, first_page)
    return ax.figure.figure  # `ax.figure` can be a SubFigure, whose `figure` is the root


def pages(scores: pd.DataFrame, **options: Unpack[CardOptions]) -> Iterator["Figure"]:
    """Yield a Figure for each page of the scorecard. `scores`, `options` and errors are those of `draw`.

    Example:
        >>> for number, figure in enumerate(scorecards.pages(result.scores), start=1):
        ...     figure.savefig(f"page-{number}.pdf")
    """
    from scorecards.card.renderer import render_figure

    yield from map(render_figure, iter_display_lists(paginate_card(build_card(scores, **options))))


def markdown(scores: pd.DataFrame, **options: Unpack[CardOptions]) -> str:
    """Return the scorecard as Markdown tables. `scores`, `options` and errors are those of `draw`.

    Example:
        >>> print(scorecards.markdown(result.scores, layout="league"))
    """
    return markup.render_markdown(build_card(scores, **options))


def latex(scores: pd.DataFrame, **options: Unpack[CardOptions]) -> str:
    """Return the scorecard as LaTeX tables. `scores`, `options` and errors are those of `draw`.

    The tables need the packages xcolor (with its option `table`), amssymb, booktabs and graphicx.

    Example:
        >>> pathlib.Path("card.tex").write_text(scorecards.latex(result.scores), "utf-8")
    """
    return markup.render_latex(build_card(scores, **options))
