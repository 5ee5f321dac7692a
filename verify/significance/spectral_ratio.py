"""The default significance test: the spectral test of the log ratio of two scores.

The hypothesis is still that the pooled scores are equal. A metric without a true zero, and a cell in which
either system is perfect within its standard error, are tested on the difference.
"""

from dataclasses import dataclass

import numpy as np

from verify.significance.estimates import PairedEstimate
from verify.significance.inference import InferenceResult
from verify.significance.intervals import compute_skill_interval
from verify.significance.log_ratio import LogRatio
from verify.significance.spectral import SpectralTest

# Prevents an overflow where the interval of the log ratio is practically unbounded.
MAX_LOG_RATIO = 50


@dataclass(frozen=True, eq=False)
class RatioInferenceResult(InferenceResult):
    """The inference on the gain, with the results that only the relative scale determines."""

    skill_bounds: np.ndarray  # (2, cell)
    detectable_gain: np.ndarray

    @property
    def detectable(self) -> np.ndarray:
        return self.detectable_gain


class SpectralRatioTest(SpectralTest):
    description = "spectral ratio test"

    def test_log_ratio(self, pair: PairedEstimate, used: np.ndarray) -> tuple[np.ndarray, InferenceResult]:
        """Return a mask of the cells that have a reliable log ratio, and the inference on it."""
        ratio = LogRatio.from_pair(pair)
        result = self.test_linearization(ratio.linearize_cells(), used & ratio.is_reliable[:, None])
        return ratio.is_reliable, result

    def test_difference(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        return super().test_gain(pair, used)

    def test_gain(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        difference = self.test_difference(pair, used)
        if not pair.system.has_true_zero:
            return difference
        is_reliable, ratio = self.test_log_ratio(pair, used)
        gain, baseline = pair.gain.value, pair.baseline.distance.value
        difference_bounds = np.array([difference.lower, difference.upper])
        log_bounds = np.clip([ratio.lower, ratio.upper], -MAX_LOG_RATIO, MAX_LOG_RATIO)
        skill_bounds = -np.expm1(-log_bounds)
        # Each limit holds fixed the score that is the better one at that limit.
        bounds = np.where(log_bounds > 0, (baseline - gain) * np.expm1(log_bounds), baseline * skill_bounds)
        bounds = _adjust_gain_bounds(gain, bounds, difference.upper - gain)
        if not is_reliable.all():
            bounds = np.where(is_reliable, bounds, difference_bounds)
            skill_bounds = np.where(
                is_reliable, skill_bounds, compute_skill_interval(pair, difference_bounds)
            )
        return RatioInferenceResult(
            bounds[0],
            bounds[1],
            difference.standard_error,
            np.where(is_reliable, ratio.p_value, difference.p_value),
            skill_bounds,
            np.where(is_reliable, -baseline * np.expm1(-ratio.detectable), difference.detectable),
        )


def _adjust_gain_bounds(gain: np.ndarray, bounds: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """Widen the (2, cell) `bounds`, which treat one of the scores as exact, for the error of that score.

    `half_width` is that of the spectral test of the difference, and includes both errors. A limit on the
    far side of the gain is at least that far from it. A limit between zero and the gain moves on the log
    scale, so that the interval excludes zero exactly when the interval of the ratio does.
    """
    with np.errstate(all="ignore"):
        fractions = bounds / gain
        scale_variance = np.maximum((half_width / gain) ** 2 - (1 - fractions) ** 2, 0)
        log_distance = np.minimum(np.sqrt(np.log(fractions) ** 2 + scale_variance), MAX_LOG_RATIO)
    directions = np.array([[-1], [1]])
    far_bounds = gain + directions * np.maximum(np.abs(bounds - gain), half_width)
    near_bounds = np.where(fractions > 0, gain * np.exp(-log_distance), bounds)
    return np.where(directions * gain >= 0, far_bounds, near_bounds)
