"""Assembly of the score table, which is written as scores.csv."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from verify.core.diagnostics import DiagnosticType
from verify.metrics.base import MetricSpec
from verify.recipe.schema import Recipe
from verify.scoring.cells import (
    assign_cell_families,
    build_sample_sums,
    compute_sample_columns,
    compute_score_columns,
)
from verify.scoring.comparison import ColumnValues
from verify.scoring.damping import add_damping_notes
from verify.scoring.gain_series import GainBlock
from verify.scoring.overall import OverallIndex
from verify.scoring.ranking import mark_cell_ties
from verify.scoring.score_batches import iter_score_batches
from verify.scoring.strata import Stratum, select_case_sums
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.multiple_testing import CORRECTIONS
from verify.significance.tester import SignificanceTester
from verify.store.reader import VariableSums

CELL_KEYS = ["system", "variable", "level", "region", "lead_hours", "metric", "threshold", "window"]
COLUMNS = [
    *CELL_KEYS,
    *["units", "value", "lower", "upper", "n_times", "coverage", "baseline_value", "difference"],
    *["gain", "gain_lower", "gain_upper", "improvement", "p_value", "q_value", "verdict", "confidence"],
    *["stratum", "stratified_by", "truth"],
    *["n_effective", "detectable", "skill", "skill_lower", "skill_upper"],
    # The remaining columns allow a scorecard to be drawn from any subset of the rows.
    *["lead", "options", "note", "missing", "members", "baseline", "shade", "label", "variable_units"],
    *["region_share", "first_init", "last_init", "test", "confidence_levels", "infinite", "failed"],
    *["win_count", "tied_with_best", "own_analysis"],
]
# The gain series and the gates use these columns, which are not published.
INTERNAL_COLUMNS = ["block", "cell", "reference_scale"]
# The sort keys of the rows. Scores keep the order in which they were added.
SORT_KEYS = ["system_number", "level_number", "stratum_number", "cell_order"]


MISSING_POINTS = DiagnosticType(
    "missing_points",
    "dropped",
    "{system} has no value at {percent:.3g}% of the truth's points; those are dropped for all systems",
)
INFINITE_POINTS = DiagnosticType(
    "infinite_points",
    "dropped",
    "{system} is infinite at {percent:.3g}% of the truth's points; infinite values are not scored",
)


class ScoreTableBuilder:
    """Accumulates rows incrementally, so that only one subset of the sums is in memory at a time."""

    def __init__(self, recipe: Recipe, batch_length: int, *, tracks_series: bool = True) -> None:
        """Without `tracks_series`, the gain series and the overall index stay empty."""
        self.recipe, self.batch_length, self.tracks_series = recipe, batch_length, tracks_series
        self.parts: list[ColumnValues] = []
        self.level_count = 0  # the number of levels added so far, over all variables
        self.gains: list[GainBlock] = []
        self.overall = OverallIndex(recipe)
        # By system, for the current variable: the weight of its missing values, and that of the truth.
        self.missing: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        # Likewise for infinite values. The truth's weight includes leads at which the system is excluded.
        self.infinite: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.infinite_variables: dict[str, list[str]] = defaultdict(list)  # by system

    def add_variable(self, stored: VariableSums, scores: list[MetricSpec], strata: list[Stratum]) -> None:
        for stratum_index, stratum in enumerate(strata if stored.sums else ()):
            self.add_stratum(select_case_sums(stored, stratum.case_mask), scores, stratum, stratum_index)
        self.level_count += len(stored.variable.levels)

    def add_stratum(
        self, stored: VariableSums, scores: list[MetricSpec], stratum: Stratum, stratum_index: int
    ) -> None:
        baseline, level_indices = self.recipe.baseline, assign_cell_families(stored.variable)
        tester = SignificanceTester(
            self.recipe.significance,
            stored.variable.init_times,
            level_indices,
            max_lead=stored.variable.lead_times.max(),
        )
        labels: ColumnValues = {
            "stratum": stratum.label,
            "stratified_by": stratum.kind,
            "truth": stored.variable.truth,
        }
        labels |= {
            "block": -1,
            "cell": 0,
            "level_number": self.level_count + level_indices,
            "stratum_number": stratum_index,
        }
        has_cases = np.asarray(stratum.case_mask.any(axis=0))
        shared: dict[str, ColumnValues] = {
            system: compute_sample_columns(stored, system, has_cases)
            | labels
            | {"own_analysis": system in stored.variable.own_analyses}
            for system in dict.fromkeys(name for name, _ in stored.sums)
        }
        for system, columns in shared.items() if stratum.kind is None else ():
            self.missing[system] += [columns[name].sum() for name in ("missing_weight", "truth_weight")]
            truth_weight = np.maximum.reduce([other["truth_weight"] for other in shared.values()])
            self.infinite[system] += [columns["infinite_weight"].sum(), truth_weight.sum()]
        samples = {
            statistic: build_sample_sums(stored, statistic)
            for statistic in {score.statistic for score in scores}
        }
        is_tracked = self.tracks_series and stratum.kind is None
        for batch in iter_score_batches(scores, samples, shared, tester):
            score, estimates = batch.score, batch.estimates
            parts = [
                columns
                | batch.parameter_columns
                | (self._track_gains(pair, tester.inits) if pair and is_tracked else {})
                for columns, pair in compute_score_columns(
                    stored.variable, score, estimates, batch.shared_columns, baseline, batch.tester
                )
            ]
            if len(parts) > 1 and score.metric.better is not None:
                _add_tie_columns(parts, estimates, batch.tester)
                if is_tracked:
                    self.overall.add_cells(score.metric, estimates, parts[0], batch.tester)
            self.parts += [add_damping_notes(columns, stored) for columns in parts]

    def _track_gains(self, pair: PairedEstimate, inits: np.ndarray) -> ColumnValues:
        """Add `pair` to the gain series, and return the location of its series."""
        self.gains.append(GainBlock.from_paired_estimate(pair, inits, self.batch_length))
        return {"block": len(self.gains) - 1, "cell": np.arange(len(pair.used))}

    def report_missing_values(self, variable: str) -> None:
        """Record and reset the missing and infinite fractions. Call this after each variable."""
        for system, (missing_weight, truth_weight) in self.missing.items():
            if missing_weight:
                percent = float(100 * missing_weight / truth_weight)
                MISSING_POINTS.record_diagnostic(variable, system=system, percent=percent)
        for system, (infinite, truth_weight) in self.infinite.items():
            if infinite:
                self.infinite_variables[system].append(variable)
                percent = float(100 * infinite / truth_weight)
                INFINITE_POINTS.record_diagnostic(variable, system=system, percent=percent)
        self.missing.clear()
        self.infinite.clear()

    def build_table(self) -> pd.DataFrame:
        """Return all rows in the recipe's order, with verdicts adjusted for each system's number of cells."""
        config, names = self.recipe.significance, [part["system"] for part in self.parts]
        # A stored baseline that an override has replaced is no longer among the systems of the recipe.
        systems = list(dict.fromkeys([*self.recipe.systems, *names]))
        table = _concatenate_parts(
            [part | {"system_number": systems.index(part["system"])} for part in self.parts]
        )
        adjust, correction_description = CORRECTIONS[config.multiplicity]
        p_values, q_values = table["p_value"].to_numpy(), np.empty(len(table))
        for rows in table.groupby("system").indices.values():
            q_values[rows] = adjust(p_values[rows])
        gain, levels = table["gain"].to_numpy(), config.levels[::-1]
        confidence = np.select([q_values < (100 - level) / 100 for level in levels], levels, np.nan)
        verdict = np.select(
            [np.isnan(q_values), np.isnan(confidence), gain > 0], ["untested", "unclear", "better"], "worse"
        )
        return table.assign(
            q_value=q_values,
            failed=(table["failed"] == 1).astype(int),
            confidence=confidence,
            verdict=pd.Series(verdict).where(~np.isnan(gain)),
            note=table["note"].where(table["note"] != ""),
            test=(table["test"].astype("str") + f", {correction_description}").where(~np.isnan(q_values)),
            confidence_levels=" ".join(f"{level:g}" for level in config.levels),
        )


def _add_tie_columns(
    parts: list[ColumnValues], estimates: dict[str, ScoreEstimate], tester: SignificanceTester
) -> None:
    p_values = parts[0].get("p_value", parts[1].get("p_value")) if len(parts) == 2 else None
    ties = mark_cell_ties(estimates, tester, p_values)
    for columns in parts:
        columns["tied_with_best"] = ties[columns["system"]]


def _concatenate_parts(parts: list[ColumnValues]) -> pd.DataFrame:
    """Concatenate and sort `parts` as arrays, because one DataFrame per part would be slow."""
    sizes = [len(part["cell_order"]) for part in parts]
    ends = np.cumsum(sizes).tolist()

    def concatenate_column(name: str) -> np.ndarray:
        part_values = [np.asarray(part.get(name, np.nan)) for part in parts]
        dtypes = {part_value.dtype for part_value in part_values}
        values = np.empty(
            ends[-1], np.result_type(*dtypes) if all(dtype.kind in "bif" for dtype in dtypes) else object
        )
        for part_value, size, end in zip(part_values, sizes, ends, strict=True):
            values[end - size : end] = part_value
        return values

    order = np.lexsort([concatenate_column(name) for name in reversed(SORT_KEYS)])
    order = order[concatenate_column("takes_part")[order]]
    part_of_row = np.repeat(np.arange(len(parts)), sizes)[order]

    def build_sorted_column(name: str) -> Any:
        part_values = [part.get(name, np.nan) for part in parts]
        if any(isinstance(part_value, np.ndarray) for part_value in part_values):
            return concatenate_column(name)[order]
        # Convert each string once per part instead of once per row.
        return pd.Series(part_values).take(part_of_row).reset_index(drop=True)

    return pd.DataFrame(
        {name: build_sorted_column(name) for name in (*COLUMNS, *INTERNAL_COLUMNS)}, copy=False
    )
