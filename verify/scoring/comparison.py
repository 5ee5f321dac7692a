"""The columns of the score table that compare a system with the baseline."""

from typing import Any

import numpy as np

from verify.metrics.base import Metric, MetricSpec
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.inference import InferenceResult
from verify.significance.intervals import compute_skill_interval
from verify.significance.linearization import RELATIVE_TOLERANCE, Linearization
from verify.significance.spectral_ratio import RatioInferenceResult
from verify.significance.tester import SignificanceTester
from verify.significance.time_masks import count_times

ColumnValues = dict[str, Any]

# The prefix of the note for a forecast that is too poor to have a value.
FAILED_PREFIX = "off the scale: "


def compute_effective_sample_size(
    estimate: Linearization, time_count: np.ndarray, result: InferenceResult
) -> np.ndarray:
    """Return the number of independent initial times that would give the same standard error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        variance_ratio = np.where(estimate.variance > 0, estimate.variance / result.standard_error**2, np.nan)
    return np.maximum(time_count * np.minimum(variance_ratio, 1), 1)


def _find_scores_above_one(metric: Metric, pair: PairedEstimate) -> np.ndarray:
    """Return a mask of the cells of a custom metric in which a score above 1 shows that 1 is not perfect."""
    if metric.better != "higher" or metric.perfect or np.isfinite(metric.bounds[1]):
        return np.zeros(len(pair.system.value), bool)
    values = [estimate.compute(estimate.sample.sums) for estimate in (pair.system, pair.baseline)]
    return np.asarray((np.fmax(*values) > 1 + RELATIVE_TOLERANCE).any(axis=0))


def compute_comparison_columns(
    metric: Metric, pair: PairedEstimate, tester: SignificanceTester, note: np.ndarray
) -> ColumnValues:
    """Return the difference from the baseline and, for an oriented metric, the gain and its test."""
    system, baseline = pair.system, pair.baseline
    columns = {"baseline_value": baseline.value, "difference": system.value - baseline.value}
    if metric.better is None:
        return columns
    gain, result, time_count = pair.gain.value, tester.test_gain(pair), count_times(pair.used)
    is_monotonic, min_time_count = isinstance(metric.better, str), system.min_time_count
    with np.errstate(divide="ignore", invalid="ignore"):
        # The baseline's distance from a target value can be 0 by chance, so it is not used as a divisor.
        scale = metric.scale(baseline.sample.pooled) if metric.scale else 1.0
        reference_scale = np.abs(baseline.distance.value) if is_monotonic else scale
        exceeds_one = _find_scores_above_one(metric, pair)
        reference_scale = np.where(exceeds_one, np.abs(baseline.value), reference_scale)
        percent = 100 * gain / reference_scale
    method = tester.select_test(system)
    untested_reason = np.select(
        [time_count < min_time_count, count_times(pair.informative) < min_time_count],
        [
            f"fewer than {min_time_count} initial times",
            f"events at fewer than {min_time_count} initial times",
        ],
        method.untested_reason,
    )
    columns |= {
        "gain": gain,
        "gain_lower": result.lower,
        "gain_upper": result.upper,
        "p_value": result.p_value,
        "n_effective": compute_effective_sample_size(pair.gain, time_count, result),
        "detectable": result.detectable,
        "win_count": np.where(np.isnan(gain), np.nan, count_times(pair.gains_by_time > 0)),
        "shade": np.where(gain == 0, 0, np.where(np.isinf(percent), 100 * np.sign(gain), percent)),
        "reference_scale": reference_scale,
        "note": np.where(np.isfinite(gain) & np.isnan(result.p_value), untested_reason, note),
        "test": method.description,
    }
    if is_monotonic:
        improvement = np.where(np.isfinite(percent), percent, np.nan)
        if isinstance(result, RatioInferenceResult):
            lower, upper = result.skill_bounds
        else:
            lower, upper = compute_skill_interval(pair, np.array([result.lower, result.upper]))
        with np.errstate(divide="ignore", invalid="ignore"):
            lower, upper = np.where(
                exceeds_one, [result.lower, result.upper] / reference_scale, [lower, upper]
            )
        columns |= {"improvement": improvement, "skill": improvement / 100}
        columns |= {"skill_lower": lower, "skill_upper": upper}
    return columns


def restrict_to_range(
    columns: ColumnValues, score: MetricSpec, system: ScoreEstimate, baseline: ScoreEstimate | None
) -> ColumnValues:
    """Clip the intervals to the metric's range, and remove substitutes from the reported values."""
    metric, columns = score.metric, dict(columns)
    low, high = score.get_bounds(system.sample.pooled)
    columns |= _clip_interval(columns, "value", ("lower", "upper"), low, high)
    if "gain" in columns:
        if metric.failure:
            with np.errstate(divide="ignore", invalid="ignore"):
                high = np.fmax(high, metric.failure.substitute(system.sample.pooled))
        if isinstance(metric.better, str):
            span = high - low
        else:
            span = np.maximum(high - metric.better, metric.better - low)  # type: ignore[operator]
        columns |= _clip_interval(columns, "gain", ("gain_lower", "gain_upper"), -span, span)
    if metric.failure is None:
        return columns
    value = score(system.sample.pooled)
    failed = np.isnan(value) & np.isfinite(system.value)
    columns |= {name: np.where(failed, np.nan, columns[name]) for name in ("value", "lower", "upper")}
    columns["failed"] = failed
    columns["note"] = _add_note_prefix(columns["note"], failed, f"{FAILED_PREFIX}{metric.failure.reason}")
    if baseline and "gain" in columns:
        baseline_value = score(baseline.sample.pooled)
        failed = np.isnan(baseline_value) & np.isfinite(baseline.value) & ~failed
        columns |= {"baseline_value": baseline_value, "difference": value - baseline_value}
        columns["note"] = _add_note_prefix(
            columns["note"], failed, f"for the baseline, {metric.failure.reason}"
        )
    return columns


def _clip_interval(
    columns: ColumnValues, estimate: str, ends: tuple[str, str], low: Any, high: Any
) -> ColumnValues:
    # Rounding can put the estimate just outside the range, and the interval must still contain it.
    low, high = np.minimum(low, columns[estimate]), np.maximum(high, columns[estimate])
    return {name: np.clip(columns[name], low, high) for name in ends}


def _add_note_prefix(notes: np.ndarray, selected: np.ndarray, text: str) -> np.ndarray:
    return np.where(selected, np.char.strip(np.char.add(f"{text}; ", notes.astype(str)), "; "), notes)
