"""The studentized bootstrap, which calibrates the spectral test on each cell's own losses.

The statistic is the log ratio of the scores, or their difference, over its spectral standard error. The
candidate models of the spectral test account for persistence, but assume Gaussian values. To account for
the actual distribution, each draw resamples the pairs of losses of the initial times, and computes

    T* = (m* − m) / se*,

with the standard error se* taken from the draw itself. The spectral standard error is then multiplied by
the 95% quantile of |T*| over that of Student's t. All cells of one length share their seeded draws.

References:
    Hall (1988), On symmetric bootstrap confidence intervals, J. Roy. Statist. Soc. B 50.
    Beran (1988), Prepivoting test statistics: a bootstrap view of asymptotic refinements, J. Amer.
    Statist. Assoc. 83.
"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from verify.significance.circular_bootstrap import draw_circular_blocks
from verify.significance.draws import generate_draw_counts
from verify.significance.estimates import PairedEstimate
from verify.significance.inference import ALPHA, InferenceResult
from verify.significance.linearization import Linearization
from verify.significance.log_ratio import LogRatio
from verify.significance.resampling import compute_critical_rank
from verify.significance.spectral import SpectralTest
from verify.significance.spectral_ratio import SpectralRatioTest
from verify.significance.time_masks import iter_compacted_series

MAX_CHUNK_VALUES = 2**18
# Where one initial time has all the variance, the draws without it have an infinite statistic.
MAX_ERROR_FACTOR = 10.0


class StudentizedBootstrap(SpectralRatioTest):
    description = "studentized bootstrap"

    def test_log_ratio(self, pair: PairedEstimate, used: np.ndarray) -> tuple[np.ndarray, InferenceResult]:
        ratio = LogRatio.from_pair(pair, is_adjusted=False)
        shared = replace(ratio, system_factor=-ratio.system_factor).linearize_cells().contributions
        shared *= pair.system.loss_exponent / 2
        used = used & ratio.is_reliable[:, None]
        return ratio.is_reliable, self._test_calibrated(ratio.linearize_cells(), used, shared)

    def test_difference(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        if not isinstance(pair.system.better, str):
            return SpectralTest.test_gain(self, pair, used)
        needs_draws = used
        if pair.system.has_true_zero:
            needs_draws = used & ~LogRatio.from_pair(pair, is_adjusted=False).is_reliable[:, None]
        factors = compute_error_factors(pair.gain.contributions, needs_draws, self.settings.config.draws)
        return self._test_scaled(pair.gain, used, factors)

    def _test_calibrated(self, ratio: Linearization, used: np.ndarray, shared: np.ndarray) -> InferenceResult:
        factors = compute_error_factors(ratio.contributions, used, self.settings.config.draws, shared)
        return self._test_scaled(ratio, used, factors)

    def _test_scaled(self, estimate: Linearization, used: np.ndarray, factors: np.ndarray) -> InferenceResult:
        scaled = Linearization(estimate.value, factors[:, None] * estimate.contributions)
        return self.test_linearization(scaled, used)


def compute_error_factors(
    contributions: np.ndarray, used: np.ndarray, draw_count: int, shared: np.ndarray | None = None
) -> np.ndarray:
    """Return each cell's 95% quantile of |T*| over that of Student's t, or 1 for a cell with no used time.

    Args:
        contributions: The (cell, init) contributions to the statistic.
        used: The (cell, init) mask of the initial times to resample.
        draw_count: The number of draws.
        shared: For a ratio, the mean of both systems' relative contributions. None for a difference.
    """
    factors = np.ones(len(used))
    chunk_size, rank = max(MAX_CHUNK_VALUES // draw_count, 1), compute_critical_rank(ALPHA, draw_count)
    for cells, series in iter_compacted_series(contributions, used):
        length = series.shape[1]
        counts = np.concatenate(generate_draw_counts(draw_circular_blocks, draw_count, length, 1))
        weights = counts.T / length
        for start in range(0, len(cells), chunk_size):
            chunk, values = cells[start : start + chunk_size], series[start : start + chunk_size]
            scales = None if shared is None else 1 + length * shared[chunk][used[chunk]].reshape(-1, length)
            squares = _draw_squared_statistics(values - values.mean(axis=1)[:, None], scales, weights)
            critical_values = np.sqrt((length - 1) * np.partition(squares, -1 - rank)[:, -1 - rank])
            factors[chunk] = critical_values / stdtrit(length - 1, 1 - ALPHA / 2)
    return np.where(factors > 0, np.minimum(factors, MAX_ERROR_FACTOR), 1)


def _draw_squared_statistics(
    values: np.ndarray, scales: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """Return (cell, draw) squares of mean over standard deviation, for (time, draw) `weights`.

    With `scales`, the statistic is the ratio r of the means of `values` and `scales`, whose residuals are
    values − r · scales.
    """
    means, variances = values @ weights, values**2 @ weights
    with np.errstate(divide="ignore", invalid="ignore"):
        if scales is None:
            variances -= means**2
        else:
            ratios = means / (scales @ weights)
            variances += ratios * (ratios * (scales**2 @ weights) - 2 * ((values * scales) @ weights))
        return np.nan_to_num(means**2 / np.maximum(variances, 0), posinf=MAX_ERROR_FACTOR**4)
