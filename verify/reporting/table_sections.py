"""Build the report's sections that consist of a table: overall improvement, ranking, lead ranges,
gates, crossings and rejections.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scorecards.sections import Section, Table
from verify.core.case_index import NO_LEVEL
from verify.core.rejections import RejectedReports
from verify.scoring.ranking import MIN_RANKED_SYSTEMS, build_pairwise_matrix, describe_ranking
from verify.scoring.results import ScoringResult

CELL_GATE_CAPTION = "A score's gate tests the interval of its gain, its measured loss or its value."
GROUP_GATE_CAPTION = (
    "The gate groups tests the ratio of the lowest to the highest skill among groups. It fails if its "
    "interval is entirely below the limit, if the ratio is far below the limit, or if it cannot be tested."
)
COMPLETENESS_CAPTION = (
    "Missing or infinite data also fail a gate; the columns missing to missing_truth are fractions. "
    "The column rule names each rule that a row failed."
)


LEAD_RANGE_COLUMNS = [
    *["system", "variable", "truth", "level", "region", "stratum", "condition", "lead", "metric"],
    *["threshold", "window", "options"],
    *["units", "value", "lower", "upper", "n_times", "baseline_value", "gain", "gain_lower"],
    *["gain_upper", "improvement", "win_count", "p_value", "q_value", "verdict"],
]


def _build_ranking_section(result: ScoringResult) -> Section:
    ranking_caption = (
        "improvement is the overall index against the geometric mean of all systems, in percent."
    )
    matrix_caption = "The overall improvement of each row's system on each column's, in percent."
    tables = [
        Table("ranking", ranking_caption, result.ranking),
        Table("pairwise", matrix_caption, build_pairwise_matrix(result.pairwise, result.ranking)),
    ]
    return Section("Ranking", sentences=[describe_ranking(result.ranking)], tables=tables)


def _drop_empty_key_columns(table: pd.DataFrame) -> pd.DataFrame:
    optional_keys = ("truth", "level", "threshold", "window", "options")
    return table.drop(columns=[name for name in optional_keys if table[name].isna().all()])


def build_decision_sections(result: ScoringResult) -> Iterator[Section]:
    if len(result.overall):
        caption = (
            "The weighted geometric mean over the listed variables and metrics, in percent, with its 95% "
            "interval. Each cell's ratio of errors is capped at a factor of 2."
        )
        yield Section("Overall improvement", tables=[Table("overall", caption, result.overall)])
    if len(result.ranking) >= MIN_RANKED_SYSTEMS:
        yield _build_ranking_section(result)
    if len(result.lead_ranges):
        rows = _drop_empty_key_columns(result.lead_ranges.filter(LEAD_RANGE_COLUMNS))
        caption = "Scores pooled over each range of lead times, and tested as one series."
        yield Section("Lead ranges", tables=[Table("lead_ranges", caption, rows)])
    if len(result.gates):
        gates = result.gates.sort_values("passed", kind="stable")
        is_group_gate = gates["gate"] == "groups"
        captions = {CELL_GATE_CAPTION: not is_group_gate.all(), GROUP_GATE_CAPTION: is_group_gate.any()}
        caption = " ".join([*(text for text in captions if captions[text]), COMPLETENESS_CAPTION])
        sentences = [f"{gates['passed'].sum():,} of {len(gates):,} gated cells passed."]
        sentences += [f"Failed the rule {rule}: {count:,}." for rule, count in result.failed_rules.items()]
        yield Section(
            "Gates", sentences=sentences, tables=[Table("gates", caption, _drop_empty_key_columns(gates))]
        )
    if len(result.crossings):
        caption = "The lead at which each score first passes its limit, interpolated between leads."
        yield Section(
            "Limits crossed", tables=[Table("crossings", caption, _drop_empty_key_columns(result.crossings))]
        )


def _build_rejection_table(rejection: RejectedReports) -> pd.DataFrame:
    levels = np.array(rejection.levels)
    return pd.DataFrame(
        {
            "station": rejection.stations,
            "time": np.array(rejection.times, "M8[s]").astype(str),
            "variable": rejection.variable,
            "value": rejection.values,
            "reason": rejection.reason,
            "detail": rejection.detail,
            "units": rejection.units or "",
            "level": np.where(levels == NO_LEVEL, np.nan, levels),
            "truth": rejection.source,
        }
    )


def build_rejection_sections(result: ScoringResult) -> Iterator[Section]:
    """Yield the section that lists the station reports that quality control rejected, if there are any."""
    if result.rejections:
        # A wind component is listed by each variable that is derived from it.
        rows = pd.concat(map(_build_rejection_table, result.rejections)).drop_duplicates(ignore_index=True)
        caption = f"Station reports that are excluded from the scores of all systems: {len(rows):,}."
        yield Section("Rejected observations", tables=[Table("rejected_observations", caption, rows)])
