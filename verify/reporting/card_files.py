"""Write the scorecard of a result as PNG pages, and in the other formats that the recipe requests."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from scorecards.api import build_card
from scorecards.card.external import complete_external_rows
from scorecards.card.files import render_card_files
from scorecards.card.layouts import Card
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.output_directory import OutputDirectory
from verify.core.render_process import submit_rendering
from verify.recipe.figures import FiguresConfig
from verify.recipe.outputs import CardConfig
from verify.scoring.published import read_published_scores
from verify.scoring.results import ScoringResult


def _append_published_scores(result: ScoringResult) -> pd.DataFrame:
    scores, paths = result.scores, result.recipe.card.published
    tables = [read_published_scores(path) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        for column in table.columns.intersection(["variable", "region"]):
            names = scores[column].unique().tolist()
            if unknown := [name for name in table[column].dropna() if name not in names]:
                raise InputError(
                    f'{path}: the {column} "{unknown[0]}" is not in this run. '
                    f"{suggest_alternative(unknown[0], names)}"
                )
    try:
        return complete_external_rows(pd.concat([scores, *tables], ignore_index=True))
    except ValueError as error:
        raise InputError(f"{format_list(paths)}: {error}") from None


def build_result_card(result: ScoringResult, *, with_published: bool = False) -> Card:
    title, config = result.recipe.title, result.recipe.card
    warnings = [remark for remark in result.remarks if remark not in result.neutral_remarks]
    return build_card(
        _append_published_scores(result) if with_published else result.scores,
        title=title,
        layout=config.layout,
        across=config.across,
        width=config.width,
        remarks=warnings,
        notes=result.neutral_remarks,
    )


@contextmanager
def write_card_files(
    card: Card, config: CardConfig, output_directory: OutputDirectory, figures: FiguresConfig | None = None
) -> Iterator[None]:
    """Start rendering the card on entry, and write its files on exit."""
    figures = figures or FiguresConfig()
    formats = {*config.formats, *figures.vector_formats}
    wait_for_files = submit_rendering(render_card_files, card, config.pages, formats, figures.dpi)
    yield
    files = wait_for_files()
    for name, content in files.items():
        output_directory.write(name, content)
    output_directory.remove_stale_files("scorecard*", files)
