"""Alerts on fields that exist but lack values, from each source's own weights in the `Sample` sums."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.case_index import format_field_name, format_time
from verify.metrics.base import SAMPLE_KEY, Sums
from verify.recipe.pairing import TRUTH
from verify.scoring.monitoring.alerts import ACTIVE_DURATION, Alert, AlertKind, split_by_time_of_day
from verify.scoring.monitoring.availability import decode_case_masks, reduce_by_valid_time
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums

# The usual coverage is the median of this many earlier times at the same time of day.
HISTORY_COUNT = 60
# A drop must exceed this many interquartile ranges, so that an irregular network raises no alert.
MIN_INTERQUARTILE_RANGES = 4
EMPTY_FRACTION = 1e-9


def sum_sample_regions(stored: VariableSums) -> dict[str, Sums]:
    """Return each system's (init, lead, level) sample sums, over all regions."""
    return {
        system: Sums(
            members=sums.members.max(axis=-1),
            **{name: getattr(sums, name).sum(axis=-1) for name in ("truth_weight", "lacking", "infinite")},
        )
        for (system, key), sums in stored.sums.items()
        if key == SAMPLE_KEY
    }


def compute_drops(times: np.ndarray, values: np.ndarray, max_drop: float) -> np.ndarray:
    """Return the relative drop of the (time, field) `values` below their usual level, or 0 if it is minor."""
    drops = np.zeros(values.shape)
    for rows in split_by_time_of_day(times):
        fields = np.flatnonzero(np.fmin.reduce(values[rows]) < (1 - max_drop) * np.fmax.reduce(values[rows]))
        frame = pd.DataFrame(values[np.ix_(rows, fields)])
        history = frame.shift().rolling(HISTORY_COUNT, min_periods=3)
        # The upper half of the range is used, because earlier drops would widen the lower half.
        median = history.median()
        spread = 2 * (history.quantile(0.75) - median)
        is_drop = median - frame > np.maximum(max_drop * median, MIN_INTERQUARTILE_RANGES * spread)
        drops[np.ix_(rows, fields)] = (1 - frame / median).where(is_drop, 0)
    return drops


@dataclass(frozen=True, eq=False)
class CoverageCheck:
    """The fields of one source, as (time, field) arrays with the level as the fastest axis."""

    source: str
    variable: StoredVariable
    times: np.ndarray
    is_known: np.ndarray  # the fields that were paired

    def iter_alerts(self, kind: AlertKind, fractions: np.ndarray, problem: str) -> Iterator[Alert]:
        """Yield an alert for each time with a positive fraction. `problem` formats the largest one."""
        variable, noun = self.variable, "truth" if self.source == TRUTH else "run"
        is_current = self.is_known & (
            self.times[:, None] > find_last_times(self.times, self.is_known) - ACTIVE_DURATION
        )
        for index in np.flatnonzero(fractions.any(axis=1)):
            is_affected, field = fractions[index] > 0, fractions[index].argmax()
            name = format_field_name(variable.name, variable.levels[field % len(variable.levels)])
            example = "" if name == variable.name else f", such as {name}"
            message = (
                f"The {noun} of {format_time(self.times[index])} "
                f"{problem.format(f'{100 * fractions[index, field]:.3g}%')} in {is_affected.sum()} of "
                f"{self.is_known[index].sum()} verified fields{example}."
            )
            is_active = bool(is_current[index, is_affected].all())
            yield Alert(
                self.source, variable.name, self.times[index], kind, message, is_active, variable.truth
            )


def find_last_times(times: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the last time at which each column of the (time, column) `mask` is set."""
    return np.asarray(times[len(times) - 1 - mask[::-1].argmax(axis=0)])


def iter_coverage_alerts(
    variable: StoredVariable, samples: dict[str, Sums], systems: list[str], max_drop: float
) -> Iterator[Alert]:
    """Yield the alerts of `systems` and the truth. `samples` is as from `sum_sample_regions`."""
    inits = variable.init_times
    for system in (name for name in systems if name in samples):
        sample = samples[system].map_arrays(lambda values: values.reshape(len(inits), -1))
        check = CoverageCheck(system, variable, inits, sample.truth_weight > 0)
        truth_weight = np.where(check.is_known, sample.truth_weight, np.nan)
        # A point that is infinite also counts as lacking, and has its own alert.
        present = 1 - np.maximum(sample.lacking - sample.infinite, 0) / truth_weight
        is_empty = (present < EMPTY_FRACTION) & np.logical_or.accumulate(present >= EMPTY_FRACTION)
        yield from check.iter_alerts("missing_run", is_empty, "has only missing values")
        infinite = np.nan_to_num(sample.infinite / truth_weight)
        yield from check.iter_alerts("non_finite", infinite, "is infinite at up to {} of the points")
        drops = compute_drops(inits, np.where(is_empty, np.nan, present), max_drop)
        yield from check.iter_alerts("coverage", drops, "lacks up to {} of its usual points")
        drops = compute_drops(inits, np.where(sample.members > 0, sample.members, np.nan), max_drop)
        yield from check.iter_alerts("coverage", drops, "lacks up to {} of its usual members")
    masks = decode_case_masks(variable)
    truth_weight = np.maximum.reduce([sample.truth_weight for sample in samples.values()])
    truth_weight = np.where(masks.reindex_mask(masks.paired, variable), truth_weight, np.nan)
    times, weights = reduce_by_valid_time(inits, variable.lead_times, truth_weight)
    check = CoverageCheck(TRUTH, variable, times, ~np.isnan(weights))
    is_empty = (weights == 0) & np.logical_or.accumulate(weights > 0)
    yield from check.iter_alerts("missing_truth", is_empty, "has only missing values")
    drops = compute_drops(times, np.where(is_empty, np.nan, weights), max_drop)
    yield from check.iter_alerts("coverage", drops, "lacks up to {} of its usual points")
