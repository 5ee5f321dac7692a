"""Computes everything that `wxverify monitor` reports, in one pass over the stored sums."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from verify.core.case_index import format_time_range
from verify.core.diagnostics import collect_diagnostics
from verify.core.errors import InputError
from verify.metrics.base import MetricSpec, Sums
from verify.metrics.conditions import WHOLE_SAMPLE
from verify.recipe.durations import parse_duration
from verify.recipe.periods import PeriodFilter
from verify.recipe.schema import Recipe
from verify.recipe.significance import CrossingConfig
from verify.scoring.cells import build_sample_sums
from verify.scoring.conditions import select_condition_sums
from verify.scoring.crossings import build_crossing_table
from verify.scoring.monitoring.alerts import Alert, build_alert_table
from verify.scoring.monitoring.availability import build_availability_table, list_deliveries
from verify.scoring.monitoring.changes import build_change_table, iter_change_tables
from verify.scoring.monitoring.coverage import iter_coverage_alerts, sum_sample_regions
from verify.scoring.monitoring.running_means import (
    CellHistory,
    DrawnCell,
    compute_cell_history,
    select_drawn_cells,
)
from verify.scoring.monitoring.score_alerts import ScoreAlerts, select_tested_scores
from verify.scoring.monitoring.series import (
    ScoreSeries,
    build_cell_table,
    build_period_table,
    list_cell_columns,
)
from verify.scoring.results import select_stored_scores
from verify.scoring.sum_loading import iter_level_subsets
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.store.manifest import StoredVariable
from verify.store.reader import Store, VariableSums
from verify.store.variable_union import restrict_variable

logger = logging.getLogger(__name__)

PERIOD_COLUMNS = ["pooled_by", "period", "n_times", "value", "baseline_value", "gain"]
# The limit that is used if the recipe has no `crossings`.
DEFAULT_ACC_LIMIT = 0.8
UNUSED_SUMS_CODES = ("stored_sums_excluded", "system_not_stored", "cases_unmatched", "partly_stored")


@dataclass(frozen=True, eq=False)
class MonitorResult:
    """Scores against date, and alerts.

    Attributes:
        alerts: The table of alerts.csv: all alerts, past and active.
        period_means: The scores of each month and year of initial times.
        changes: The change in the gain across each named date.
        crossings: The lead time at which a score crosses a limit, in each month.
        availability: The numbers of complete, partial and missing deliveries, by source and day.
        difficult_days: The `variable` and `init` of outliers that are attributed to the weather.
        untested_variables: The variables whose history is too short for a score alert.
        newest_init: The newest stored initial time.
        recipe: The stored recipe, with any overrides.
        notes: Sentences on sums that were not used.
        series: The arrays from which `time_series` is built.
        histories: The running means of the cells that the page draws.
        output_directory: The directory of the output files.
    """

    alerts: pd.DataFrame
    period_means: pd.DataFrame
    changes: pd.DataFrame
    crossings: pd.DataFrame
    availability: pd.DataFrame
    difficult_days: pd.DataFrame
    untested_variables: list[str]
    newest_init: np.datetime64
    recipe: Recipe = field(repr=False)
    notes: list[str]
    series: list[ScoreSeries] = field(repr=False)
    histories: list[CellHistory] = field(repr=False)
    output_directory: Path | None = None

    @property
    def active_alerts(self) -> pd.DataFrame:
        """The alerts that later data have not superseded."""
        return self.alerts[self.alerts["active"]]

    @cached_property
    def time_series(self) -> pd.DataFrame:
        """The table of time_series.csv: the score of each cell at each initial time."""
        tables = [table for series in self.series for table in series.iter_tables()]
        return pd.concat(
            tables or [pd.DataFrame(columns=[*list_cell_columns(self.recipe), "init", "value"])],
            ignore_index=True,
        )


@dataclass(eq=False)
class MonitorBuilder:
    """Accumulates the results of each variable, with one subset of its sums in memory at a time."""

    recipe: Recipe
    drawn_cells: list[DrawnCell]
    variable_false_alert_rate: float
    alerts: list[Alert] = field(default_factory=list)
    series: list[ScoreSeries] = field(default_factory=list)
    histories: list[CellHistory] = field(default_factory=list)
    period_tables: list[pd.DataFrame] = field(default_factory=list)
    change_tables: list[pd.DataFrame] = field(default_factory=list)
    difficult_days: list[tuple[str, np.datetime64]] = field(default_factory=list)
    untested_variables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_variable(self, store: Store, variable: StoredVariable, scores: list[MetricSpec]) -> None:
        logger.info("Monitoring %s: %d initial times", variable.name, len(variable.inits))
        recipe, tested_scores = self.recipe, select_tested_scores(scores)
        distances, samples = defaultdict(list), defaultdict(list)
        subset_shapes: list[tuple[int, ...]] = []
        for stored in iter_level_subsets(store, variable, recipe.systems):
            subset_shapes.append((*stored.variable.shape, len(variable.regions)))
            self.notes += [str(note) for note in stored.variable.notes if note.code in UNUSED_SUMS_CODES]
            for system, sample in sum_sample_regions(stored).items():
                samples[system].append((len(subset_shapes) - 1, sample))
            for score in scores:
                for system, estimate in self._add_score(stored, score).items():
                    if score in tested_scores:
                        values = estimate.compute_distance(estimate.sample.sums)
                        values = np.where(estimate.sample.used.T, values, np.nan).reshape(subset_shapes[-1])
                        distances[system, score].append((len(subset_shapes) - 1, values))
            for condition in recipe.list_conditions(variable.name):
                if subset := select_condition_sums(stored, condition):
                    keys = {key for _, key in subset.sums}
                    for score in (score for score in scores if score.statistic.key in keys):
                        self._add_score(subset, score, condition.name)
        if samples:
            case_shapes = [shape[:3] for shape in subset_shapes]
            joined = {
                system: Sums(
                    **{
                        name: _join_levels({n: getattr(sums, name) for n, sums in parts}, case_shapes)
                        for name in vars(parts[0][1])
                    }
                )
                for system, parts in samples.items()
            }
            self.alerts += iter_coverage_alerts(
                variable, joined, list(recipe.forecasts), recipe.monitor.max_coverage_drop
            )
        joined_distances = {key: _join_levels(dict(parts), subset_shapes) for key, parts in distances.items()}
        tests = ScoreAlerts.from_distances(variable, joined_distances, recipe, self.variable_false_alert_rate)
        if tests:
            self.alerts += tests.iter_alerts()
            self.difficult_days += [(variable.name, init) for init in tests.difficult_inits]
        if not (tests and len(tests.tested_inits)):
            self.untested_variables.append(variable.name)

    def _add_score(
        self, stored: VariableSums, score: MetricSpec, condition: str = WHOLE_SAMPLE
    ) -> dict[str, ScoreEstimate]:
        variable, inits, recipe = stored.variable, stored.variable.init_times, self.recipe
        estimates = {
            system: ScoreEstimate.from_score(sample, score)
            for system, sample in build_sample_sums(stored, score.statistic).items()
        }
        for system, estimate in estimates.items():
            cells = build_cell_table(variable, score, system)
            if recipe.conditions:
                cells["condition"] = condition
            baseline = None if system == recipe.baseline else estimates.get(recipe.baseline or "")
            self.series.append(ScoreSeries.from_estimate(cells, inits, score, estimate))
            self.period_tables.append(build_period_table(cells, inits, score, estimate, baseline))
            if baseline and score.metric.better is not None:
                self.change_tables += iter_change_tables(
                    cells, variable, PairedEstimate(estimate, baseline), recipe
                )
        for drawn in self.drawn_cells if estimates else ():
            is_match = (drawn.variable_key, drawn.score, drawn.condition) == (variable.key, score, condition)
            if is_match and drawn.level in variable.levels:
                index, units = drawn.find_index(variable), score.metric.get_units(variable.units)
                cell = cells.assign(
                    label=score.metric.label, units=units, variable_units=variable.units
                ).iloc[index]
                self.histories.append(compute_cell_history(cell, index, inits, score, estimates, recipe))
        return estimates


def _join_levels(parts: dict[int, np.ndarray], shapes: list[tuple[int, ...]]) -> np.ndarray:
    """Concatenate the arrays of the level subsets, with zeros for a subset in which a system has no sums."""
    return np.concatenate([parts.get(index, np.zeros(shape)) for index, shape in enumerate(shapes)], axis=2)


def _build_monthly_crossings(period_means: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    crossings = recipe.crossings
    if not crossings and (period_means["metric"] == "acc").any():
        crossings = [CrossingConfig(metric="acc", limits=[DEFAULT_ACC_LIMIT])]
    months = period_means[period_means["pooled_by"] == "month"]
    table = build_crossing_table(
        months.assign(stratum=months["period"], gain_lower=np.nan, gain_upper=np.nan), crossings
    )
    return table.rename(columns={"stratum": "period"}).drop(
        columns=["hours_gained_lower", "hours_gained_upper"]
    )


def _restrict_to_period(store: Store) -> list[StoredVariable]:
    """Restrict the axes and the inventories, which cover the whole run if the store has only one."""
    select_cases = PeriodFilter(store.period).select_cases
    variables = [restrict_variable(variable, select_cases) for variable in store.manifest.variables]
    if not any(variables):
        inits = np.concatenate([variable.init_times for variable in store.manifest.variables])
        raise InputError(
            f"period: no initial time is in the period. The sums range from {format_time_range(inits)}. "
            "Choose a period within that range."
        )
    return list(filter(None, variables))


def compute_monitoring(store: Store, recipe: Recipe, now: np.datetime64 | None = None) -> MonitorResult:
    """Compute the time series and alerts of all sums in `store`.

    Args:
        store: The sums and their manifest.
        recipe: The stored recipe, possibly with overrides.
        now: The time against which lateness is judged. The default is the newest initial time.

    Raises:
        InputError: `recipe.monitor` selects a cell that the store lacks.
    """
    variables, config = _restrict_to_period(store), recipe.monitor
    newest_init = np.datetime64(
        max((variable.inventory or variable).inits[-1] for variable in variables), "s"
    )
    run_end = newest_init if now is None else max(newest_init, now - parse_duration(config.run_delay))
    truth_end = (newest_init if now is None else now) - parse_duration(config.truth_delay)
    deliveries = [
        item
        for variable in variables
        for item in list_deliveries(variable, list(recipe.forecasts), run_end, truth_end)
    ]
    with collect_diagnostics() as diagnostics:
        scores = {variable.key: select_stored_scores(variable, recipe) for variable in variables}
    builder = MonitorBuilder(
        recipe, select_drawn_cells(variables, scores, recipe), config.false_alert_rate / len(variables)
    )
    builder.alerts += [alert for item in deliveries for alert in item.iter_alerts(newest_init)]
    with np.errstate(divide="ignore", invalid="ignore"):
        for variable in variables:
            builder.add_variable(store, variable, scores[variable.key])
    alerts = build_alert_table(builder.alerts)
    period_means = pd.concat(builder.period_tables or [pd.DataFrame()], ignore_index=True).reindex(
        columns=[*list_cell_columns(recipe), *PERIOD_COLUMNS]
    )
    notes = [*map(str, diagnostics), *builder.notes]
    if store.fallback_reason:
        notes.insert(0, f"The last run is incomplete, and its sums are not used: {store.fallback_reason}.")
    return MonitorResult(
        alerts=alerts,
        period_means=period_means,
        changes=build_change_table(builder.change_tables, recipe),
        crossings=_build_monthly_crossings(period_means, recipe),
        availability=build_availability_table(deliveries, alerts),
        difficult_days=pd.DataFrame(builder.difficult_days, columns=["variable", "init"]),
        untested_variables=list(dict.fromkeys(builder.untested_variables)),
        newest_init=newest_init,
        recipe=recipe,
        notes=list(dict.fromkeys(notes)),
        series=builder.series,
        histories=[history for history in builder.histories if len(history.scores)],
    )
