"""Pointwise confidence intervals for curves, from the same test as the scores."""

from typing import NamedTuple

import numpy as np

from verify.metrics.base import Sums
from verify.significance.estimates import SampleSums, ScoreEstimate
from verify.significance.linearization import FINITE_DIFFERENCE_STEP, MetricFunction
from verify.significance.tester import SignificanceTester


class CurveInterval(NamedTuple):
    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def compute_curve_interval(
    compute: MetricFunction,
    sums: Sums,
    informative: np.ndarray | None,
    tester: SignificanceTester,
    bounds: tuple[float, float] = (0, 1),
) -> CurveInterval:
    """Evaluate `compute` on the pooled (init, lead, ...) `sums`, with a 95% interval at each point.

    Each point is linearized to a series over initial times, so that the test accounts for autocorrelation.
    """
    sample = SampleSums.from_sums(sums, informative)

    def compute_perturbed(step: float) -> np.ndarray:
        return compute(
            Sums(**{name: vars(sample.pooled)[name] + step * values for name, values in vars(sums).items()})
        )

    with np.errstate(divide="ignore", invalid="ignore"):
        value = compute(sample.pooled)
        value = np.where(np.isfinite(value), value, np.nan)
        difference = compute_perturbed(FINITE_DIFFERENCE_STEP) - compute_perturbed(-FINITE_DIFFERENCE_STEP)
        contributions = difference.reshape(-1, value.size) / (2 * FINITE_DIFFERENCE_STEP)
        point_count = value.size // len(value)
        used, is_informative = (
            np.repeat(mask.T, point_count, axis=1) for mask in (sample.used, sample.informative)
        )
        series = np.where(used, value.ravel() + used.sum(axis=0) * contributions, 0)
        # Only the times that contribute to a point count towards its minimum sample size.
        means = SampleSums.from_sums(
            Sums(total=series, count=used.astype(float)), is_informative & (contributions != 0)
        )
        result = tester.test_value(ScoreEstimate(means, lambda sums: sums.total / sums.count, None), bounds)
    return CurveInterval(value, result.lower.reshape(value.shape), result.upper.reshape(value.shape))
