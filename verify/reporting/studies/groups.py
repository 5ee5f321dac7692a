"""The report section of the `groups` study."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from scorecards.labels import format_number
from scorecards.plots.study_plots import plot_group_skill
from scorecards.sections import Picture
from verify.reporting.studies.base import Study, format_cell, make_table
from verify.scoring.results import ScoringResult
from verify.significance.estimates import MIN_TIMES
from verify.studies.groups.study import GroupFindings
from verify.studies.scope import MAX_FIELDS_SHOWN, ROW_COLUMNS, SCORE_COLUMNS

TITLE = "Who is served worst"
CELL_COLUMNS = [*ROW_COLUMNS, *SCORE_COLUMNS]
DISPARITY_CAPTION = (
    "ratio is min / max of the groups' relative skill, or of their scores where there is "
    "no baseline, with its 95% interval. raw_ratio always uses the scores, and so also reflects climate."
)
GROUPS_CAPTION = (
    "relative_skill is the baseline's distance from a perfect score divided by the system's: above 1 is "
    f"better. sample_share is in percent. A group with fewer than {MIN_TIMES} initial times, or times with "
    "an event, is not counted."
)


def describe_groups(findings: GroupFindings, result: ScoringResult) -> Study:
    sentences = [
        _describe_system(str(system), rows, findings.limit)
        for system, rows in findings.disparity.groupby("system", sort=False)
    ]
    group_rows = pd.DataFrame([group for groups in findings.groups for group in groups])
    tables = [
        make_table("disparity", DISPARITY_CAPTION, findings.disparity),
        make_table("groups", GROUPS_CAPTION, group_rows),
    ]
    sentences += map(str, findings.diagnostics)
    return Study(TITLE, sentences, tables, partial(_iter_pictures, findings), findings.gates)


def _sort_by_evidence(disparity: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have a ratio, with the clearest disparity first."""
    return disparity.dropna(subset="ratio").sort_values(["ratio_upper", "ratio"], kind="stable")


def _describe_system(system: str, disparity: pd.DataFrame, limit: float) -> str:
    ratios = _sort_by_evidence(disparity)
    if ratios.empty:
        return f"{system}: fewer than two groups have the {MIN_TIMES} initial times that a ratio needs."
    flagged_count = ratios["flagged"].sum()
    text = f"{system}: {flagged_count:,} of {len(ratios):,} ratios are below {limit:g}"
    if flagged_count:
        text += f", {(ratios['ratio_upper'] < limit).sum() or 'none'} with the whole interval"
    if (significant_count := (ratios["ratio_upper"] < 1).sum()) and len(ratios) > 1:
        text += f". The intervals of {significant_count:,} exclude 1, as about 1 in 20 can by chance"
    worst = ratios.iloc[0]
    if worst["ratio_upper"] >= 1:
        return f"{text}. No group is served worse than another beyond what chance explains."
    ratio, lower, upper = (format_number(worst[name]) for name in ("ratio", "ratio_lower", "ratio_upper"))
    return (
        f"{text}. The clearest gap is for {format_cell(worst, CELL_COLUMNS)}: {worst['worst_group']} is "
        f"served worst, at a ratio of {ratio} ({lower} to {upper}) to {worst['best_group']}."
    )


def _iter_pictures(findings: GroupFindings) -> Iterator[Picture]:
    clearest = _sort_by_evidence(findings.disparity).drop_duplicates(["system", "grouping"])
    for index in clearest.index[:MAX_FIELDS_SHOWN]:
        groups = findings.groups[index]
        cell = f"{format_cell(groups[0], ['system', *CELL_COLUMNS])}, by {groups[0]['grouping']}"
        caption = f"{cell}. Percentages are shares of the sample. Hollow groups are too small to count."
        yield Picture(f"groups {cell}", caption, plot_group_skill(pd.DataFrame(groups), cell, findings.limit))
