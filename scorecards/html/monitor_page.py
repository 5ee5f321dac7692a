"""Render the offline page of scores against date."""

from collections.abc import Sequence

import pandas as pd

from scorecards.html.templating import load_template
from scorecards.sections import Section


def render_monitor_page(
    title: str, sentences: Sequence[str], alerts: pd.DataFrame, sections: Sequence[Section]
) -> str:
    """Render the table of `alerts`, followed by `sections`, whose pictures contain PNG bytes."""
    newest_first = alerts.iloc[::-1]
    return load_template("monitor.html").render(
        title=title,
        sentences=sentences,
        active=newest_first[newest_first["active"]],
        earlier=newest_first[~newest_first["active"]],
        sections=sections,
    )
