"""Write a result to its output directory: the card, the tables, the figures and the report."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from scorecards.html.report import write_report
from scorecards.sections import Section
from verify.core.output_directory import OutputDirectory
from verify.reporting.card_files import build_result_card, write_card_files
from verify.reporting.csv_files import write_csv
from verify.reporting.diagrams import build_figure_sections
from verify.reporting.map_sections import build_map_sections
from verify.reporting.netcdf_file import write_score_dataset
from verify.reporting.report_contents import build_report_contents
from verify.reporting.section_files import save_sections
from verify.reporting.smoothing_sections import build_smoothing_sections
from verify.reporting.station_sections import build_station_sections
from verify.reporting.studies.base import build_study_sections
from verify.reporting.table_sections import build_decision_sections, build_rejection_sections
from verify.scoring.provenance import format_resolved_recipe
from verify.scoring.results import ScoringResult

logger = logging.getLogger(__name__)


# The extension point of the report. Each function takes a result and yields its sections, if it has any.
# All of them run for every result, so each imports its plotting modules only when it has something to draw.
SECTIONS: list[Callable[[ScoringResult], Iterable[Section]]] = [
    build_decision_sections,
    build_rejection_sections,
    build_figure_sections,
    build_smoothing_sections,
    build_map_sections,
    build_station_sections,
    build_study_sections,
]


def write_outputs(result: ScoringResult, path: Path) -> None:
    """Write OUTPUT_FILES and the files of all SECTIONS to the directory `path`."""
    output_directory, card = OutputDirectory(path), build_result_card(result)
    logger.info("Writing %d scores and the %s card to %s", len(result.scores), card.layout, path)
    file_card = build_result_card(result, with_published=True) if result.recipe.card.published else card
    with write_card_files(file_card, result.recipe.card, output_directory, result.recipe.figures):
        with output_directory.open_for_writing("scores.csv") as file:
            write_csv(result.scores, file)
        with output_directory.open_for_writing("scores.nc") as file:
            write_score_dataset(result.to_dataset(), file)
        recipe_text = format_resolved_recipe(result.recipe.model_dump(mode="json"))
        output_directory.write("recipe.resolved.yaml", recipe_text)
    unsaved_sections = (section for build_sections in SECTIONS for section in build_sections(result))
    sections = save_sections(unsaved_sections, output_directory, result.recipe.figures)
    logger.info("Writing report.html with %d sections", len(sections))
    card_png = (path / "scorecard.png").read_bytes()
    with output_directory.open_for_writing("report.html") as file:
        write_report(build_report_contents(result, card, card_png, recipe_text, sections), file)
