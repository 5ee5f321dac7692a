"""Render the offline page on which a forecaster rates or ranks anonymized forecasts."""

from collections.abc import Iterable
from importlib import resources

from matplotlib.figure import Figure

from scorecards.figures import render_png
from scorecards.html.templating import hash_script, load_template


def render_blinded_page(
    figures: Iterable[Figure], letters: list[str], page_id: str, task: str, max_mark: int, question: str
) -> str:
    """Render one figure for each case, with marks from 1 to `max_mark` for the forecasts in `letters`.

    `task` is "rank" or "rate". The saved answers contain `page_id`. No argument names a system.
    """
    script = resources.files("scorecards").joinpath("templates/blinded.js").read_text("utf-8")
    return load_template("blinded.html").render(
        pictures=[render_png(figure) for figure in figures],
        letters=letters,
        page_id=page_id,
        task=task,
        max_mark=max_mark,
        question=question,
        script=script,
        script_hash=hash_script(script),
    )
