"""The base class of tests that treat a linearized score as the mean of a time series."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.inference import Bounds, InferenceResult, InferenceSettings
from verify.significance.intervals import compute_bounded_interval
from verify.significance.linearization import Linearization
from verify.significance.time_masks import count_times


@dataclass(frozen=True, eq=False)
class MeanTest(ABC):
    """Implements `SignificanceTest` for any metric by the delta method, given a test of a mean."""

    settings: InferenceSettings

    untested_reason = "the score has no slope here"

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def test_mean(self, mean: np.ndarray, series: np.ndarray, used: np.ndarray) -> InferenceResult:
        """Test each cell's `mean` against zero, with the variability of `series` at the `used` times.

        `series` and `used` have the shape (cell, time). A series may have any constant offset.
        """

    def test_linearization(self, estimate: Linearization, used: np.ndarray) -> InferenceResult:
        """Test a linearized score against zero."""
        # The score's error is the sum of its contributions, which is their mean times their number.
        time_count = np.maximum(count_times(used), 1)
        result = self.test_mean(estimate.value / time_count, estimate.contributions, used)
        half_width = time_count * (result.upper - result.lower) / 2
        lower, upper = estimate.value - half_width, estimate.value + half_width
        return InferenceResult(lower, upper, time_count * result.standard_error, result.p_value)

    def test_value(self, estimate: ScoreEstimate, used: np.ndarray, bounds: Bounds) -> InferenceResult:
        symmetric = self.test_linearization(estimate.linearization, used)
        lower, upper = compute_bounded_interval(
            estimate.value, symmetric.upper - estimate.value, bounds, count_times(estimate.sample.informative)
        )
        return replace(symmetric, lower=lower, upper=upper)

    def test_gain(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        target = pair.system.better
        if isinstance(target, str):
            return self.test_linearization(pair.gain, used)
        # With b and s the offsets from the target, |b| > |s| exactly when b − s and b + s have the same
        # sign. Testing both (an intersection-union test) rejects no gain that depends on an uncertain sign.
        baseline, system = (
            replace(estimate.linearization, value=estimate.value - target)
            for estimate in (pair.baseline, pair.system)
        )
        difference, total = (
            self.test_linearization(baseline.add_linearization(system, sign), used) for sign in (-1, 1)
        )
        corners = [
            np.sign(u) * np.sign(v) * np.minimum(np.abs(u), np.abs(v))
            for u in (difference.lower, difference.upper)
            for v in (total.lower, total.upper)
        ]
        return InferenceResult(
            np.min(corners, axis=0),
            np.max(corners, axis=0),
            np.where(baseline.value * system.value >= 0, difference.standard_error, total.standard_error),
            np.maximum(difference.p_value, total.p_value),
        )
