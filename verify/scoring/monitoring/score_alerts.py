"""Alerts on degraded scores: groups the cells of a variable, tests the groups, and words the results."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, format_duration
from verify.metrics.base import MetricSpec
from verify.recipe.schema import Recipe
from verify.scoring.monitoring.alerts import ACTIVE_DURATION, Alert, AlertKind, split_by_time_of_day
from verify.scoring.monitoring.anomalies import (
    COMPARISON,
    OUTLIER_TEST,
    OWN,
    RATIO,
    SHIFT_TEST,
    Anomalies,
    AnomalyTest,
    detect_anomalies,
)
from verify.scoring.monitoring.coverage import find_last_times
from verify.scoring.overall import ACCURACY_METRICS
from verify.store.manifest import StoredVariable

# This fraction of a cell's typical error is added before taking logarithms, to bound their lower tail.
ERROR_OFFSET = 0.1
# A cell's typical error is the median of this many runs.
TYPICAL_RUN_COUNT = 30
# The fraction of the false alert rate for whole variables. Their subgroups share the rest.
WHOLE_VARIABLE_FRACTION = 0.9
KINDS: dict[AnomalyTest, AlertKind] = {OUTLIER_TEST: "outlier", SHIFT_TEST: "shift"}

# The (init, lead, level, region) distance from the perfect score, by system and score.
Distances = dict[tuple[str, MetricSpec], np.ndarray]


def select_tested_scores(scores: list[MetricSpec]) -> list[MetricSpec]:
    """Return the accuracy scores, or if there is none, all scores that have a better direction."""
    oriented = [score for score in scores if score.metric.better is not None]
    return [score for score in oriented if score.metric.name in ACCURACY_METRICS] or oriented


@dataclass(frozen=True, eq=False)
class CellGroups:
    """The whole variable, followed by each lead time, level, region, and level within a region."""

    labels: list[str]
    membership: np.ndarray  # (cell, group)
    is_lead: np.ndarray  # (group,)

    @classmethod
    def from_variable(cls, variable: StoredVariable) -> "CellGroups":
        lead, level, region = np.indices((*variable.shape[1:], len(variable.regions))).reshape(3, -1)
        leads = {f" at +{format_duration(step)}": lead == n for n, step in enumerate(variable.lead_times)}
        levels = {f" at {hpa:g} hPa": level == n for n, hpa in enumerate(variable.levels) if hpa != NO_LEVEL}
        regions = {f" in {name}": region == n for n, name in enumerate(variable.regions)}
        pairs = {a + b: levels[a] & regions[b] for a in levels for b in regions}
        distinct: dict[bytes, tuple[str, np.ndarray]] = {}
        for label, mask in ({"": lead >= 0} | leads | levels | regions | pairs).items():
            distinct.setdefault(np.packbits(mask).tobytes(), (label, mask))
        labels, masks = zip(*distinct.values(), strict=True)
        return cls(list(labels), np.transpose(masks).astype("f4"), np.isin(labels, list(leads)))

    @property
    def weights(self) -> np.ndarray:
        """Each group's fraction of the significance level."""
        if (subgroup_count := len(self.labels) - 1) == 0:
            return np.ones(1)
        subgroup_weights = np.full(subgroup_count, (1 - WHOLE_VARIABLE_FRACTION) / subgroup_count)
        return np.append(WHOLE_VARIABLE_FRACTION, subgroup_weights)

    def average_log_errors(self, distances: np.ndarray) -> np.ndarray:
        """Return the (init, group) mean log error.

        The newest runs are verified at only some lead times. If n of a group's N cells have a value, their
        departures from their typical values are summed and divided by √(nN), which keeps the variance at or
        below that of the complete group. A perfect score, as on a dry day, is treated as missing.
        """
        errors = pd.DataFrame(distances.reshape(len(distances), -1))
        errors = errors.where(errors > 0)
        first_errors = errors.where(errors.notna().cumsum() <= TYPICAL_RUN_COUNT).median()
        logs = np.log(errors / first_errors + ERROR_OFFSET)
        block_medians = logs.groupby(np.arange(len(logs)) // TYPICAL_RUN_COUNT).median()
        typical = block_medians.shift().ffill().fillna(np.log1p(ERROR_OFFSET)).to_numpy()
        typical = typical[np.arange(len(logs)) // TYPICAL_RUN_COUNT]
        membership = self.membership * first_errors.notna().to_numpy()[:, None]
        counts, sizes = logs.notna().to_numpy() @ membership, membership.sum(axis=0)
        departures = (logs - typical).fillna(0).to_numpy() @ membership
        with np.errstate(invalid="ignore"):
            return np.asarray(typical @ membership / sizes + departures / np.sqrt(counts * sizes))


def _format_change(departure: float) -> str:
    """Format a departure in log units as a change of the error."""
    factor = max(np.exp(min(departure, 700)) * (1 + ERROR_OFFSET) - ERROR_OFFSET, 0)
    return f"{100 * (factor - 1):+.0f}%" if factor < 10 else f"×{factor:.2g}"


@dataclass(frozen=True, eq=False)
class ScoreAlerts:
    """The tests of one variable. A column of the arrays is one system, score and group of cells."""

    variable: StoredVariable
    groups: CellGroups
    keys: list[tuple[str, MetricSpec]]
    comparisons: dict[str, list[str]]  # by system: the systems that indicate the difficulty of the weather
    has_value: np.ndarray  # (init, column)
    results: dict[AnomalyTest, Anomalies]

    @classmethod
    def from_distances(
        cls, variable: StoredVariable, distances: Distances, recipe: Recipe, false_alert_rate: float
    ) -> "ScoreAlerts | None":
        """Test the forecast systems. `false_alert_rate` is this variable's part of the daily rate."""
        keys = [key for key in distances if key[0] in recipe.forecasts]
        if not keys:
            return None
        groups, inits, baseline = CellGroups.from_variable(variable), variable.init_times, recipe.baseline
        logs = {key: groups.average_log_errors(values) for key, values in distances.items()}
        others = [name for name in recipe.forecasts if name != baseline]
        comparisons = {name: [baseline] if baseline else [] for name in others} | {baseline or "": others}
        columns = []
        for system, score in keys:
            own = logs[system, score]
            compared = [logs[name, score] for name in comparisons[system] if (name, score) in logs]
            comparison = np.mean(compared, axis=0) if compared else np.full_like(own, np.nan)
            columns.append([own, comparison, own - comparison])
        series = np.concatenate(columns, axis=2)
        tests_ratio = np.repeat([bool(baseline) and name != baseline for name, _ in keys], len(groups.labels))
        runs_per_day = max(len(inits) / len(np.unique(inits.astype("M8[D]"))), 1)
        levels = np.tile(groups.weights, len(keys)) * false_alert_rate / (len(keys) * runs_per_day)
        results = {test: Anomalies.from_shape(series.shape) for test in KINDS}
        is_restarted = inits >= np.datetime64(recipe.monitor.reference_start or "NaT")
        for indices in split_by_time_of_day(inits):
            for rows in (indices[~is_restarted[indices]], indices[is_restarted[indices]]):
                if len(rows) <= OUTLIER_TEST.min_reference_count:
                    continue
                for test, part in detect_anomalies(inits[rows], series[:, rows], levels, tests_ratio).items():
                    for name, values in vars(part).items():
                        getattr(results[test], name)[..., rows, :] = values
        return cls(variable, groups, keys, comparisons, ~np.isnan(series[OWN]), results)

    @property
    def tested_inits(self) -> np.ndarray:
        return np.asarray(
            self.variable.init_times[~np.isnan(self.results[OUTLIER_TEST].departures[OWN]).all(axis=1)]
        )

    @property
    def difficult_inits(self) -> np.ndarray:
        """The initial times with an outlier that the comparison system shares."""
        return np.asarray(self.variable.init_times[self.results[OUTLIER_TEST].is_weather.any(axis=1)])

    def iter_alerts(self) -> Iterator[Alert]:
        variable, inits = self.variable, self.variable.init_times
        systems = np.repeat([system for system, _ in self.keys], len(self.groups.labels))
        is_lead = np.tile(self.groups.is_lead, len(self.keys))
        last_times = find_last_times(inits, self.has_value)
        for system in dict.fromkeys(system for system, _ in self.keys):
            is_own = (systems == system) & self.has_value.any(axis=0)
            for test, result in self.results.items():
                for index in np.flatnonzero((result.is_alert & is_own).any(axis=1)):
                    is_flagged = result.is_alert[index] & is_own
                    if test is SHIFT_TEST:
                        # Runs whose longest lead time is unverified cannot show that a shift has ended.
                        newest = last_times[is_own & is_lead if (is_own & is_lead).any() else is_own].min()
                    else:
                        newest = last_times[
                            is_flagged & is_lead if (is_flagged & is_lead).any() else is_own
                        ].max()
                    is_active = bool(inits[index] > newest - ACTIVE_DURATION)
                    message = self._describe_alert(test, result.departures[:, index], is_flagged)
                    yield Alert(
                        system, variable.name, inits[index], KINDS[test], message, is_active, variable.truth
                    )

    def _describe_alert(self, test: AnomalyTest, departures: np.ndarray, is_flagged: np.ndarray) -> str:
        """Describe the whole variable or the worst subgroup, for the first score that is flagged."""
        group_count, column = len(self.groups.labels), int(is_flagged.argmax())
        first_column = column - column % group_count
        columns = first_column + np.flatnonzero(is_flagged[first_column : first_column + group_count])
        worst = columns[departures[OWN, columns].argmax()]
        if column != first_column or departures[OWN, worst] > 1.3 * max(
            departures[OWN, column], test.min_departure
        ):
            column = worst
        system, score = self.keys[column // group_count]
        subject = "this run" if test is OUTLIER_TEST else f"the last {test.length} runs"
        message = (
            f"The error by {score.metric.label}{self.groups.labels[column % group_count]} is "
            f"{_format_change(departures[OWN, column])} in {subject}, relative to earlier runs"
        )
        if not np.isnan(departures[RATIO, column]):
            names = self.comparisons[system]
            name = names[0] if len(names) == 1 else "the other systems"
            message += f"; that of {name} is {_format_change(departures[COMPARISON, column])}"
        return f"{message}."
