"""The report section of the `robustness` study."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from scorecards.plots.study_plots import plot_specification_curve
from scorecards.sections import Picture
from verify.reporting.studies.base import Study, format_cell, make_table
from verify.scoring.results import ScoringResult
from verify.studies.robustness.specification_curve import CELL_COLUMNS, CHOICE_COLUMNS
from verify.studies.robustness.study import RobustnessFindings

TITLE = "Does the verdict hold?"
FLIPS_CAPTION = (
    "Cells whose verdict changes. reverses: both better and worse occur; fades: a mark becomes unclear; "
    "appears: an unclear cell gets a mark. changed_by lists the single choices that change the verdict, and "
    "hangs_on is the one initial time whose removal changes it."
)
CHOICES_CAPTION = "The effect of each single choice on the cells that it can test."
SPECIFICATIONS_CAPTION = "The gain and its 95% interval under each specification, for the plotted cells."


def describe_robustness(findings: RobustnessFindings | None, result: ScoringResult) -> Study:
    if findings is None:
        return Study(TITLE, ["No cell could be tested, so there is no verdict to vary."])
    sentences = [
        _describe_system(str(system), cells, findings.specification_count)
        for system, cells in findings.cells.groupby("system", sort=False)
    ]
    tables = [
        make_table("flips", FLIPS_CAPTION, findings.flips),
        make_table("choices", CHOICES_CAPTION, findings.choices),
        make_table("specifications", SPECIFICATIONS_CAPTION, pd.concat(findings.curves)),
    ]
    return Study(TITLE, sentences, tables, partial(_iter_pictures, findings.curves))


def _describe_system(system: str, cells: pd.DataFrame, specification_count: int) -> str:
    is_unclear = cells["verdict"] == "unclear"
    marked_flips, unclear_flips = cells.loc[~is_unclear, "flip"], cells.loc[is_unclear, "flip"]
    parts = [f"{system}, under up to {specification_count} combinations of choices:"]
    if len(marked_flips):
        parts.append(
            f"{(marked_flips == '').sum():,} of {len(marked_flips):,} marks hold in all, "
            f"{(marked_flips == 'fades').sum():,} can become unclear and "
            f"{(marked_flips == 'reverses').sum():,} can reverse."
        )
    if len(unclear_flips):
        parts.append(
            f"{(unclear_flips != '').sum():,} of {len(unclear_flips):,} unclear cells can get a mark."
        )
    if len(fragile := cells.dropna(subset="hangs_on")):
        example, noun = fragile.iloc[0], "verdicts" if len(fragile) > 1 else "verdict"
        parts.append(
            f"One case decides {len(fragile):,} {noun}, such as {format_cell(example, CELL_COLUMNS[1:])} "
            f"(the run of {example['hangs_on']})."
        )
    return " ".join(parts)


def _iter_pictures(curves: list[pd.DataFrame]) -> Iterator[Picture]:
    for curve in curves:
        cell = format_cell(curve.iloc[0], CELL_COLUMNS)
        caption = (
            f"{cell}: the gain under each combination of choices. The scorecard's is ringed. Verdicts are "
            "corrected for the number of cells and intervals are not, so an interval above 0 can be unclear."
        )
        yield Picture(
            f"specifications {cell}", caption, plot_specification_curve(curve, CHOICE_COLUMNS, cell)
        )
