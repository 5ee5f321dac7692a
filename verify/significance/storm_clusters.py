"""The test of cyclone scores, in which all forecasts of one storm form a cluster.

A system can be better for one storm throughout its life by chance, which no model of autocorrelation can
distinguish from a real gain. With c_g the sum of the linearized score's contributions in cluster g, and h_g
the cluster's share of the initial times, the variance of the score is estimated as

    V = Σ_g c_g² / (1 − h_g),

and is referred to a t distribution with 1 / Σ h_g² − 1 degrees of freedom, but at least one. Sums are stored
by initial time, so simultaneous storms share the cluster of the oldest. The configured test covers the
dependence between consecutive clusters that remains, and a result must be significant in both.

Reference for V: Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with
multi-stage samples, Survey Methodology 28.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.inference import ALPHA, Bounds, InferenceResult, InferenceSettings, SignificanceTest
from verify.significance.mean_test import MeanTest


def get_storm_onsets(estimate: ScoreEstimate) -> np.ndarray:
    """Return the (cell, init) cluster labels of a cyclone score, which are infinite with no storm."""
    sums = estimate.sample.sums
    has_storm = sums.weight > 0
    return np.where(has_storm, np.rint(sums.storm_onset / np.where(has_storm, sums.weight, 1)), np.inf).T


@dataclass(frozen=True, eq=False)
class ClusterRobustTest(MeanTest):
    labels: np.ndarray  # (cell, init)

    @property
    def description(self) -> str:
        return "t-test clustered by storm"

    def test_mean(self, mean: np.ndarray, series: np.ndarray, used: np.ndarray) -> InferenceResult:
        error, degrees = np.full((2, len(mean)), np.nan)
        for cell in np.flatnonzero(used.any(axis=1)):
            values = series[cell, used[cell]]
            clusters = np.unique(self.labels[cell, used[cell]], return_inverse=True)[1]
            shares = np.bincount(clusters) / len(values)
            if len(shares) > 1:
                totals = np.bincount(clusters, values - values.mean())
                error[cell] = np.sqrt(np.sum(totals**2 / (1 - shares))) / len(values)
                degrees[cell] = max(1 / np.sum(shares**2) - 1, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = np.where(mean == 0, 0, np.abs(mean) / error)
        half_width = error * stdtrit(degrees, 1 - ALPHA / 2)
        return InferenceResult(mean - half_width, mean + half_width, error, 2 * stdtr(degrees, -statistic))


@dataclass(frozen=True, eq=False)
class StormTest:
    """Requires significance in both the configured test and a t-test that is clustered by storm."""

    configured: SignificanceTest
    clustered: ClusterRobustTest

    @classmethod
    def from_estimate(
        cls, configured: SignificanceTest, settings: InferenceSettings, estimate: ScoreEstimate
    ) -> "StormTest":
        return cls(configured, ClusterRobustTest(settings, get_storm_onsets(estimate)))

    @property
    def description(self) -> str:
        return f"{self.configured.description} and {self.clustered.description}"

    @property
    def untested_reason(self) -> str:
        return "too few separate storms"

    def test_value(self, estimate: ScoreEstimate, used: np.ndarray, bounds: Bounds) -> InferenceResult:
        clustered = self.clustered.test_value(estimate, used, bounds)
        return self.configured.test_value(estimate, used, bounds).combine_conservatively(clustered)

    def test_gain(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        return self.configured.test_gain(pair, used).combine_conservatively(
            self.clustered.test_gain(pair, used)
        )
