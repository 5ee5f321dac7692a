"""The entry point of scoring, which turns a store into a `ScoringResult`."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from verify.core.case_index import format_time
from verify.core.diagnostics import Diagnostic, DiagnosticType, collect_diagnostics, record_diagnostics
from verify.core.errors import InputError
from verify.core.rejections import RejectedReports
from verify.metrics.base import MetricSpec
from verify.recipe.schema import Recipe
from verify.scoring.completeness import build_completeness_table, describe_absent_runs, measure_points
from verify.scoring.conditions import ConditionScorer, add_condition_column, describe_conditions
from verify.scoring.crossings import build_crossing_table
from verify.scoring.curves import iter_curves
from verify.scoring.damping import describe_damping, select_damping_rows
from verify.scoring.gain_series import MAX_SERIES_VALUES, GainSeries
from verify.scoring.gates import build_gate_table, describe_gate_failure
from verify.scoring.lead_ranges import LeadRangeTableBuilder
from verify.scoring.overall import select_baseline_rows
from verify.scoring.ranking import build_ranking_table
from verify.scoring.remarks import (
    describe_accumulation_periods,
    describe_baseline,
    describe_infinite_values,
    describe_pairing,
)
from verify.scoring.score_dataset import build_score_dataset
from verify.scoring.score_table import INTERNAL_COLUMNS, ScoreTableBuilder
from verify.scoring.strata import build_strata, load_stratifications
from verify.scoring.sum_loading import iter_level_subsets, select_init_times
from verify.store.manifest import StoredVariable
from verify.store.reader import Store
from verify.store.variable_union import restrict_rejections

logger = logging.getLogger(__name__)

VERDICTS = ("better", "worse", "unclear", "untested")

EARLIER_DEFINITION = DiagnosticType(
    "earlier_metric_definition",
    "skipped",
    "the stored sums follow an earlier definition of {metric}; run the recipe again to recompute them",
)
OUTSIDE_PERIOD = DiagnosticType(
    "variable_outside_period", "skipped", "none of its initial times is in the period"
)


@dataclass(frozen=True, eq=False)
class ScoringResult:
    """The scores of a run and everything derived from them.

    Attributes:
        scores: The table of scores.csv.
        curves: Spectra, ROC curves and the other curves of scores.nc.
        notes: Diagnostics on what was converted, paired, dropped and skipped.
        recipe: The resolved recipe.
        series: The gain of each row of `scores` by initial time.
        overall: The overall improvement of each system.
        pairwise: The overall improvement of each system on each other one, with the columns of `overall`.
        ranking: The systems in the order of the overall index, with those that are tied with the best.
        lead_ranges: The scores pooled over the recipe's ranges of lead times, with the columns of `scores`.
        gates: One row for each gated cell.
        crossings: The lead times at which scores cross the recipe's limits.
        remarks: The sentences below the title of the scorecard.
        neutral_remarks: Those of `remarks` that describe the scores and are not warnings.
        studies: The result of each requested study, by name.
        folder: The output directory, if there is one.
        completeness: The fractions of missing and infinite data by cell; empty without gates.
        rejections: The station reports that quality control excluded.
        run_id: The identifier of the stored run that was scored.
        store: The sums that were scored, if the result has an output directory.
        activity: Sentences on what a run summed, reused and took from the store.
    """

    scores: pd.DataFrame
    curves: xr.Dataset
    notes: list[Diagnostic]
    recipe: Recipe
    series: GainSeries
    overall: pd.DataFrame
    gates: pd.DataFrame
    crossings: pd.DataFrame
    remarks: list[str] = field(default_factory=list)
    neutral_remarks: list[str] = field(default_factory=list)
    studies: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    completeness: pd.DataFrame = field(default_factory=pd.DataFrame)
    rejections: list[RejectedReports] = field(default_factory=list)
    run_id: str | None = None
    store: Store | None = field(default=None, repr=False)
    activity: list[str] = field(default_factory=list)
    pairwise: pd.DataFrame = field(default_factory=pd.DataFrame)
    ranking: pd.DataFrame = field(default_factory=pd.DataFrame)
    lead_ranges: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def verdicts(self) -> list[str]:
        """A sentence for each system that was compared with the baseline."""
        sentences = []
        for (system, baseline), rows in self.scores.groupby(["system", "baseline"], sort=False):
            counts = rows["verdict"].value_counts()
            words = [
                f"{counts.get(verdict, 0):,} {verdict}"
                for verdict in VERDICTS
                if verdict != "untested" or verdict in counts
            ]
            sentences.append(f"{system} against {baseline}: {', '.join(words)}")
            if damping_count := len(select_damping_rows(rows)):
                sentences[-1] += f"; damping the baseline gives {damping_count:,} of the gains"
        return sentences

    @property
    def failed_rules(self) -> dict[str, int]:
        """The number of cells that failed each gate rule."""
        return dict(Counter(rule for rules in self.gates["rule"].dropna() for rule in rules.split(", ")))

    @property
    def failures(self) -> list[str]:
        """A sentence for each cell that failed a gate."""
        return [describe_gate_failure(row) for row in self.gates[~self.gates["passed"]].to_dict("records")]

    def to_dataset(self) -> xr.Dataset:
        """Return the scores and curves on named dimensions, as scores.nc stores them.

        Returns:
            A Dataset with one variable for each numeric column of `scores`, one for `verdict` (as CF
            flags) and one for each curve. The dimensions of the scores are `system`, `variable`,
            `level`, `region`, `lead_hours` (or `lead_months`) and `score`, and also `truth`,
            `stratum` and `condition` if the run uses them. A combination that was not scored is NaN.

        Example:
            >>> result.to_dataset()["value"].sel(system="candidate", score="rmse", level=500)
        """
        return build_score_dataset(self.scores, self.curves)


def compute_scores(
    store: Store, recipe: Recipe, keep: Callable[[np.ndarray], np.ndarray] | None = None
) -> ScoringResult:
    """Compute scores, significance tests and gates from stored sums.

    Args:
        store: The sums and their manifest.
        recipe: The stored recipe, possibly with overrides.
        keep: A function from initial times to a mask of those to score, in addition to the period.

    Raises:
        InputError: If the period contains no stored initial time, or a metric has no compatible sums.
    """
    curves: list[xr.DataArray] = []
    point_fractions: list[pd.DataFrame] = []
    with collect_diagnostics() as diagnostics:
        variables = _restrict_to_period(store.manifest.variables, recipe, keep)
        builder = ScoreTableBuilder(recipe, _choose_batch_length(variables, recipe))
        range_builder = LeadRangeTableBuilder(recipe)
        conditions = ConditionScorer(recipe)
        builders = [builder, range_builder] if recipe.lead_ranges else [builder]
        stratifications = load_stratifications(recipe)
        for variable in variables:
            record_diagnostics(*variable.notes)
            if not (scores := select_stored_scores(variable, recipe)):
                continue
            logger.info(
                "Scoring %s: %d scores, %d initial times", variable.name, len(scores), len(variable.inits)
            )
            strata = build_strata(variable, stratifications)
            for stored in iter_level_subsets(store, variable, recipe.systems):
                conditions.add_variable(builders, stored, scores, strata)
                builder.add_variable(stored, scores, strata)
                if recipe.lead_ranges:
                    range_builder.add_variable(stored, scores, strata)
                if recipe.has_gates:
                    point_fractions += measure_points(stored, recipe, strata)
                curves += iter_curves(stored, scores)
                record_diagnostics(*stored.variable.notes)
                # Release these sums before the next subset is read.
                del stored
            builder.report_missing_values(variable.name)
            conditions.report_shares(variable.name)
        pairwise = builder.overall.build_pairwise_table()
    rows = add_condition_column(builder.build_table(), recipe)
    completeness = gate_completeness = pd.DataFrame()
    if recipe.has_gates:
        completeness = build_completeness_table(
            store.manifest.variables, recipe, stratifications, point_fractions
        )
        gate_completeness = conditions.extend_completeness(
            completeness, store.manifest.variables, stratifications
        )
    neutral_remarks = [
        *recipe.sample_remarks,
        *describe_accumulation_periods(variables),
        *describe_conditions(variables, recipe),
    ]
    partial_remarks = [f"Partial result: {store.incomplete_reason}."] if store.incomplete_reason else []
    return ScoringResult(
        scores=rows.drop(columns=INTERNAL_COLUMNS),
        curves=xr.merge(curves, join="outer", compat="no_conflicts"),
        notes=list(dict.fromkeys(diagnostics)),
        recipe=recipe,
        series=GainSeries(builder.gains, rows[["block", "cell"]].to_numpy(), builder.batch_length),
        overall=select_baseline_rows(pairwise, recipe.baseline),
        pairwise=pairwise,
        ranking=build_ranking_table(pairwise),
        lead_ranges=add_condition_column(range_builder.build_published_table(), recipe),
        gates=build_gate_table(rows, recipe, gate_completeness, store.incomplete_reason),
        completeness=completeness,
        crossings=build_crossing_table(rows, recipe.crossings),
        rejections=[rejection for variable in variables for rejection in variable.rejections],
        neutral_remarks=neutral_remarks,
        remarks=[
            *partial_remarks,
            *describe_absent_runs(variables, recipe),
            *describe_infinite_values(builder.infinite_variables),
            *neutral_remarks,
            *describe_pairing(variables),
            *describe_baseline(recipe, rows),
            *describe_damping(rows),
        ],
    )


def _choose_batch_length(variables: list[StoredVariable], recipe: Recipe) -> int:
    """Return the number of initial times per value that keeps the gain series within their size limit."""
    value_count = sum(
        np.size(list(variable.availability.values()))
        * len(variable.regions)
        * len(variable.inits)
        * len(recipe.list_metric_specs(variable.name))
        for variable in variables
    )
    return 1 + int(value_count) // MAX_SERIES_VALUES


def select_stored_scores(variable: StoredVariable, recipe: Recipe) -> list[MetricSpec]:
    """Return the recipe's scores that have stored sums. A score without sums must have been skipped."""
    requested = []
    for current in recipe.list_metric_specs(variable.name):
        requested.append(replace(current, statistic=current.statistic.resolve_stored(variable.statistics)))
        if requested[-1].statistic is not current.statistic:
            EARLIER_DEFINITION.record_diagnostic(variable.name, metric=current.metric.name)
    skipped = {note.fields["metric"] for note in variable.notes if note.code == "metric_skipped"}
    for name in (score.metric.name for score in requested if score.statistic.key not in variable.statistics):
        if name not in skipped:
            raise InputError(
                f'The sums of "{variable.name}" were made with another definition of {name}. '
                "Run the recipe again."
            )
    return [score for score in requested if score.statistic.key in variable.statistics]


def _restrict_to_period(
    stored_variables: list[StoredVariable], recipe: Recipe, keep: Callable[[np.ndarray], np.ndarray] | None
) -> list[StoredVariable]:
    variables = []
    for variable in stored_variables:
        inits = variable.init_times
        if (selected := recipe.is_in_period(inits) & (keep(inits) if keep else True)).any():
            variables.append(
                variable if selected.all() else restrict_rejections(select_init_times(variable, selected))
            )
        else:
            OUTSIDE_PERIOD.record_diagnostic(variable.name)
    if not variables:
        inits = np.concatenate([variable.init_times for variable in stored_variables])
        raise InputError(
            f"period: no initial time is in the period. The sums range from {format_time(inits.min())} to "
            f"{format_time(inits.max())}. Choose a period within that range."
        )
    return variables
