"""The registry of significance tests, and the entry point that applies the configured one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from verify.recipe.significance import SignificanceMethod
from verify.significance.ar2 import AR2Test
from verify.significance.block_permutation import BlockPermutationTest
from verify.significance.circular_bootstrap import CircularBootstrap
from verify.significance.cluster_bootstrap import ClusterBootstrap
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.inference import Bounds, InferenceResult, InferenceSettings, SignificanceTest
from verify.significance.linearization import Linearization
from verify.significance.mean_test import MeanTest
from verify.significance.spectral import SpectralTest
from verify.significance.spectral_ratio import SpectralRatioTest
from verify.significance.stationary_bootstrap import StationaryBootstrap
from verify.significance.stepwise import StepwiseTest
from verify.significance.storm_clusters import StormTest
from verify.significance.studentized_bootstrap import StudentizedBootstrap
from verify.significance.time_masks import count_times

# The keys are the values of the recipe key `significance.test`.
SIGNIFICANCE_TESTS: dict[SignificanceMethod, Callable[[InferenceSettings], SignificanceTest]] = {
    "spectral-ratio": SpectralRatioTest,
    "bootstrap": StudentizedBootstrap,
    "spectral": SpectralTest,
    "ar2": AR2Test,
    "stationary-bootstrap": StationaryBootstrap,
    "circular-bootstrap": CircularBootstrap,
    "cluster-bootstrap": ClusterBootstrap,
    "block-permutation": BlockPermutationTest,
}


@dataclass(frozen=True, eq=False)
class SignificanceTester(InferenceSettings):
    """Applies the test that `config` names to the cells that have enough data.

    Example:
        >>> tester = SignificanceTester(SignificanceConfig(test="ar2"), inits)
        >>> tester.test_means(baseline_errors - system_errors).p_value
    """

    def select_test(self, estimate: ScoreEstimate) -> SignificanceTest:
        """Return the configured test, combined with a bootstrap if it needs a gradient that is undefined."""
        test = SIGNIFICANCE_TESTS[self.config.test](self)
        if hasattr(estimate.sample.sums, "storm_onset"):
            return StormTest.from_estimate(test, self, estimate)
        if estimate.is_stepwise and isinstance(test, MeanTest):
            # The regression of a stepwise metric yields a difference, not a ratio.
            mean_test = SpectralTest(self) if isinstance(test, SpectralRatioTest) else test
            return StepwiseTest(mean_test, CircularBootstrap(self))
        return test

    def test_value(self, estimate: ScoreEstimate, bounds: Bounds) -> InferenceResult:
        """Return the confidence interval of a score whose metric has the range `bounds`."""
        used = _mask_untestable_cells(
            estimate.linearization, estimate.sample.used, estimate.sample.informative, estimate.min_time_count
        )
        return self.select_test(estimate).test_value(estimate, used, bounds)

    def test_gain(self, pair: PairedEstimate) -> InferenceResult:
        """Test how much closer to the perfect score the system is than the baseline."""
        used = _mask_untestable_cells(pair.gain, pair.used, pair.informative, pair.system.min_time_count)
        return self.select_test(pair.system).test_gain(pair, used)

    def test_means(self, series: np.ndarray) -> InferenceResult:
        """Test whether the means of (cell, init) series of gains differ from zero."""
        zero = ScoreEstimate.from_series(np.zeros_like(series))
        return self.test_gain(PairedEstimate(system=zero, baseline=ScoreEstimate.from_series(series)))


def _mask_untestable_cells(
    estimate: Linearization, used: np.ndarray, informative: np.ndarray, min_time_count: int
) -> np.ndarray:
    """Return `used` without the cells that have too few informative times or a non-finite estimate."""
    is_testable = count_times(informative) >= min_time_count
    is_testable &= np.isfinite(estimate.value + estimate.variance)
    return used if is_testable.all() else used & is_testable[:, None]
