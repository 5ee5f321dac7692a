"""The test of a stepwise metric, such as the smallest useful scale, whose gradient is zero or undefined."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from verify.significance.circular_bootstrap import CircularBootstrap, draw_circular_blocks
from verify.significance.draws import iter_block_draws
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.inference import Bounds, InferenceResult
from verify.significance.linearization import Linearization
from verify.significance.mean_test import MeanTest
from verify.significance.resampling import StackedSums, iter_cell_chunks

# Independent draws are amplified by this factor, to reach the steps that an autocorrelated series would.
PERTURBATION_FACTOR = 3


@dataclass(frozen=True, eq=False)
class StepwiseTest:
    """Requires significance in both a block bootstrap and a test of the mean.

    The bootstrap needs no gradient, but it misses autocorrelation that is longer than its blocks. The
    test of the mean covers that case, on a linearization that is estimated by regression on random draws.
    """

    mean_test: MeanTest
    bootstrap: CircularBootstrap

    @property
    def description(self) -> str:
        return f"{self.mean_test.description} and {self.bootstrap.description}"

    @property
    def untested_reason(self) -> str:
        return self.mean_test.untested_reason

    def test_value(self, estimate: ScoreEstimate, used: np.ndarray, bounds: Bounds) -> InferenceResult:
        resampled = self.bootstrap.test_value(estimate, used, bounds)
        linearization = self._linearize_by_regression([estimate], estimate.compute, estimate.value, used)
        combined = resampled.combine_conservatively(self.mean_test.test_linearization(linearization, used))
        minimum, maximum = np.minimum(resampled.lower, bounds[0]), np.maximum(resampled.upper, bounds[1])
        return replace(
            combined, lower=np.maximum(combined.lower, minimum), upper=np.minimum(combined.upper, maximum)
        )

    def test_gain(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        resampled = self.bootstrap.test_gain(pair, used)
        estimates = [pair.system, pair.baseline]
        linearization = self._linearize_by_regression(estimates, pair.compute_gain, pair.gain.value, used)
        return resampled.combine_conservatively(self.mean_test.test_linearization(linearization, used))

    def _linearize_by_regression(
        self,
        estimates: list[ScoreEstimate],
        compute: Callable[..., np.ndarray],
        value: np.ndarray,
        used: np.ndarray,
    ) -> Linearization:
        """Estimate each initial time's contribution as the covariance of its count with the drawn score."""
        config = self.bootstrap.settings.config.model_copy(update={"block": 1})
        contributions = np.zeros(used.shape)
        groups = iter_block_draws(draw_circular_blocks, config, contributions, used, is_stepwise=True)
        for cells, times, batches in iter_cell_chunks(groups, estimates[0], used):
            sums = StackedSums(estimates, times, cells)
            for batch in batches:
                perturbations = batch - 1.0
                replicates = compute(*sums.resample_sums(1 + PERTURBATION_FACTOR * perturbations))
                changes = np.nan_to_num(replicates - value[cells])
                products = perturbations.T @ (changes - changes.mean(axis=0))
                contributions[cells, times] += products / (PERTURBATION_FACTOR * config.draws)
        return Linearization(value, contributions)
