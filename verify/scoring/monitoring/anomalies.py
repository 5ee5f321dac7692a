"""Sequential tests for outliers and sustained shifts in series of log errors.

The mean of the last k values (1 for an outlier) is compared with the mean of n earlier reference values.
For an AR(1) series with the variance σ² and the lag-one correlation φ, their difference has at most the
variance σ² (v(k) + v(n)), where

    v(n) = ((1 + φ) / (1 − φ) − 2φ (1 − φⁿ) / (n (1 − φ)²)) / n.

The standardized difference is referred to a t distribution with n (1 − φ²) / (1 + φ²) degrees of freedom
(Bayley and Hammersley 1946, J. Royal Statistical Society Supplement 8). A run is only ever compared with
earlier runs, and runs that raised a clear alert are omitted from later references.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

# The first axis of the series: a system's log error, that of its comparison system, and their difference.
OWN, COMPARISON, RATIO = range(3)
REFERENCE_LENGTH = 120
# The references are refitted after this many runs.
REFIT_INTERVAL = 5
MAX_CORRELATION, MIN_DEGREES_OF_FREEDOM, MIN_DEVIATION = 0.9, 4, 1e-3
# A departure is attributed to the weather if the comparison system has this fraction of it.
WEATHER_FRACTION = 0.5
# An outlier exceeds the largest departure of the reference by this factor, which guards against heavy tails.
EXTREME_FACTOR = 1.5
# Extreme values that raise no alert enter the reference at this many standard deviations.
CLIP_DEVIATIONS = 4
# Flagged runs leave the reference only below this fraction of the level, or false alerts would persist.
CERTAINTY_FACTOR = 0.01
YEAR, SEASON_HALF_WIDTH = np.timedelta64(31_557_600, "s"), np.timedelta64(15, "D")
MIN_SEASONAL_COUNT, SEASONAL_DEVIATIONS = 20, 3


@dataclass(frozen=True)
class AnomalyTest:
    length: int  # the number of runs that are averaged
    min_reference_count: int
    min_departure: float  # in log units; a smaller departure raises no alert, however significant


OUTLIER_TEST = AnomalyTest(length=1, min_reference_count=15, min_departure=np.log(1.2))
SHIFT_TEST = AnomalyTest(length=10, min_reference_count=25, min_departure=np.log(1.04))


@dataclass(frozen=True, eq=False)
class Anomalies:
    """The result of one test at each (time, column)."""

    departures: np.ndarray  # (3, time, column): from the reference mean, or NaN if untested
    is_alert: np.ndarray
    is_weather: np.ndarray  # significant, but shared by the comparison system

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> "Anomalies":
        return cls(np.full(shape, np.nan), np.zeros(shape[1:], bool), np.zeros(shape[1:], bool))


def compute_mean_variance(count: np.ndarray | int, correlation: np.ndarray) -> np.ndarray:
    """Return v(count): the variance of the mean of an AR(1) series with unit variance."""
    end_term = 2 * correlation * (1 - correlation**count) / (count * (1 - correlation) ** 2)
    return np.asarray(((1 + correlation) / (1 - correlation) - end_term) / count)


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """An AR(1) model of the reference values. Each array has the shape (3, 1, column)."""

    mean: np.ndarray  # NaN if the reference is too short
    standard_error: np.ndarray  # of the tested departure
    degrees_of_freedom: np.ndarray
    max_departure: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, test: AnomalyTest) -> "ReferenceFit":
        is_present = ~np.isnan(values)
        count = np.maximum(is_present.sum(axis=1, keepdims=True), 2)
        mean = np.where(is_present, values, 0).sum(axis=1, keepdims=True) / count
        departures = np.where(is_present, values - mean, 0)
        variance = np.maximum((departures**2).sum(axis=1, keepdims=True) / count, MIN_DEVIATION**2)
        pair_count = np.maximum((is_present[:, 1:] & is_present[:, :-1]).sum(axis=1, keepdims=True), 1)
        lagged = (departures[:, 1:] * departures[:, :-1]).sum(axis=1, keepdims=True) / (pair_count * variance)
        # The sample autocorrelation has the bias −(1 + 3φ) / n (Kendall 1954).
        correlation = lagged + (1 + 3 * lagged) / count
        # A series that varies little by chance also seems less persistent, so all columns set a minimum.
        pooled = np.average(correlation, axis=2, weights=pair_count, keepdims=True)
        correlation = np.clip(np.maximum(correlation, pooled), 0, MAX_CORRELATION)
        reference_variance = compute_mean_variance(count, correlation)
        factor = (compute_mean_variance(test.length, correlation) + reference_variance) / (
            1 - reference_variance
        )
        return cls(
            np.where(count >= test.min_reference_count, mean, np.nan),
            np.sqrt(variance * factor),
            np.maximum(count * (1 - correlation**2) / (1 + correlation**2), MIN_DEGREES_OF_FREEDOM),
            departures.max(axis=1, keepdims=True, initial=0),
        )


def _compute_trailing_levels(series: np.ndarray, length: int) -> np.ndarray:
    """Return the smaller of the trailing mean and median, so that a few outliers are not a shift."""
    if length == 1:
        return series
    windows = (pd.DataFrame(values).rolling(length, min_periods=round(0.7 * length)) for values in series)
    levels = np.empty_like(series)
    for part, window in enumerate(windows):
        # The largest value counts as the second largest.
        excess = window.max() - window.quantile((length - 2) / (length - 1), "nearest")
        levels[part] = np.minimum(window.mean() - excess / length, window.median())
    return np.where(np.isnan(series[OWN]), np.nan, levels)


def _is_unusual_for_season(times: np.ndarray, departures: np.ndarray, index: int, error: float) -> bool:
    """Return whether `departures[index]` exceeds those of the same season in earlier years, if known."""
    age = times[index] - times[:index] + SEASON_HALF_WIDTH
    seasonal = departures[:index][(age >= YEAR) & (age % YEAR <= 2 * SEASON_HALF_WIDTH)]
    seasonal = seasonal[~np.isnan(seasonal)]
    if len(seasonal) < MIN_SEASONAL_COUNT:
        return True
    lower, median, upper = np.percentile(seasonal, [25, 50, 75])
    return bool(departures[index] - median > SEASONAL_DEVIATIONS * max((upper - lower) / 1.349, error))


def detect_anomalies(
    times: np.ndarray, series: np.ndarray, levels: np.ndarray, tests_ratio: np.ndarray
) -> dict[AnomalyTest, Anomalies]:
    """Test each run against earlier runs.

    Args:
        times: The sorted initial times.
        series: The (3, time, column) log errors, with NaN where there is none.
        levels: The one-sided significance level of each test of each column.
        tests_ratio: Whether a column also raises an alert if only its ratio to the comparison is unusual.

    Returns:
        The results of `OUTLIER_TEST` and `SHIFT_TEST`.
    """
    results = {test: Anomalies.from_shape(series.shape) for test in (OUTLIER_TEST, SHIFT_TEST)}
    tested_values = {test: _compute_trailing_levels(series, test.length) for test in results}
    reference = series.copy()
    for start in range(OUTLIER_TEST.min_reference_count, len(times), REFIT_INTERVAL):
        block = slice(start, start + REFIT_INTERVAL)
        for test, result in results.items():
            stop = start - test.length + 1
            fit = ReferenceFit.from_values(reference[:, max(stop - REFERENCE_LENGTH, 0) : stop], test)
            departures = result.departures[:, block] = tested_values[test][:, block] - fit.mean
            scores = departures / fit.standard_error
            is_extreme = (np.abs(departures) > test.min_departure) & (np.abs(scores) > 2)
            if not is_extreme.any():
                continue
            p_values = stdtr(fit.degrees_of_freedom, -np.abs(scores))
            is_extreme &= p_values < levels
            is_high = is_extreme & (departures > 0)
            if test is OUTLIER_TEST:
                is_high &= departures > EXTREME_FACTOR * fit.max_departure
                limit = CLIP_DEVIATIONS * fit.standard_error
                clipped = fit.mean + np.clip(departures, -limit, limit)
                reference[:, block] = np.where(is_extreme, clipped, reference[:, block])
            for part, row, column in np.argwhere(is_high):
                is_high[part, row, column] = _is_unusual_for_season(
                    times,
                    result.departures[part, :, column],
                    start + row,
                    fit.standard_error[part, 0, column],
                )
            is_shared = departures[COMPARISON] > WEATHER_FRACTION * departures[OWN]
            # The ratio also rises if the comparison system is unusually good, which is no fault of this one.
            is_behind = is_high[RATIO] & tests_ratio & (scores[COMPARISON] > -scores[RATIO] / 2)
            if test is OUTLIER_TEST:
                is_behind &= scores[OWN] > 2
            result.is_alert[block] = (is_high[OWN] & ~is_shared) | is_behind
            result.is_weather[block] = is_high[OWN] & ~result.is_alert[block]
            is_certain = np.fmin(p_values[OWN], p_values[RATIO]) < CERTAINTY_FACTOR * levels
            for row, column in np.argwhere(result.is_alert[block] & is_certain):
                reference[:, start + row + 1 - test.length : start + row + 1, column] = np.nan
    return results
