"""The t-test with its variance inflated by a fitted second-order autoregressive process."""

import numpy as np
from scipy.special import stdtr, stdtrit

from verify.significance.autocorrelation import compute_autocorrelations
from verify.significance.inference import ALPHA, InferenceResult
from verify.significance.mean_test import MeanTest
from verify.significance.time_masks import iter_compacted_series


class AR2Test(MeanTest):
    """The AR(2)-corrected t-test.

    The Yule–Walker equations give the coefficients φ₁ and φ₂ from the autocorrelations r₁ and r₂.
    The variance of the mean of n values with sample variance s² is then V·s²/n, where

        V = (1 − r₁φ₁ − r₂φ₂) / (1 − φ₁ − φ₂)².

    References:
        Wilks (1997), Resampling hypothesis tests for autocorrelated fields, J. Climate 10.
        Geer (2016), Significance of changes in medium-range forecast scores, Tellus A 68.
    """

    description = "AR(2)-corrected t-test"

    def test_mean(self, mean: np.ndarray, series: np.ndarray, used: np.ndarray) -> InferenceResult:
        result = InferenceResult.create_untested(len(mean))
        for cells, values in iter_compacted_series(series, used):
            length = values.shape[1]
            _, r1, r2 = compute_autocorrelations(values, max_lag=2).T
            phi1, phi2 = r1 * (1 - r2) / (1 - r1**2), (r2 - r1**2) / (1 - r1**2)
            inflation = (1 - r1 * phi1 - r2 * phi2) / (1 - phi1 - phi2) ** 2
            standard_error = np.sqrt(inflation * values.var(axis=1, ddof=1) / length)
            half_width = standard_error * stdtrit(length - 1, 1 - ALPHA / 2)
            p_value = 2 * stdtr(length - 1, -np.abs(mean[cells]) / np.maximum(standard_error, 1e-140))
            lower, upper = mean[cells] - half_width, mean[cells] + half_width
            result.fill_cells(cells, InferenceResult(lower, upper, standard_error, p_value))
        return result
