"""The paired permutation test: the two systems are exchanged at random in blocks of initial times.

Reference: Hamill (1999), Hypothesis tests for evaluating numerical precipitation forecasts,
Wea. Forecasting 14.
"""

from collections.abc import Iterator

import numpy as np

from verify.metrics.base import Sums
from verify.significance.circular_bootstrap import CircularBootstrap
from verify.significance.draws import DrawGroup, iter_block_draws
from verify.significance.estimates import ScoreEstimate
from verify.significance.inference import ALPHA, Bounds, InferenceResult
from verify.significance.resampling import (
    ResamplingTest,
    StackedSums,
    compute_critical_rank,
    compute_monte_carlo_p_values,
)


def draw_block_swaps(rng: np.random.Generator, draw_count: int, length: int, block_length: int) -> np.ndarray:
    """Return a (draw, time) array that is 1 where the two systems are exchanged."""
    block_count = max(length // block_length, 1)
    return rng.integers(2, size=(draw_count, block_count))[:, np.arange(length) * block_count // length]


class BlockPermutationTest(ResamplingTest):
    description = "block permutation test"

    def iter_draws(
        self, contributions: np.ndarray, used: np.ndarray, informative: np.ndarray, *, is_stepwise: bool
    ) -> Iterator[DrawGroup]:
        return iter_block_draws(
            draw_block_swaps, self.settings.config, contributions, used, is_stepwise=is_stepwise
        )

    def test_value(self, estimate: ScoreEstimate, used: np.ndarray, bounds: Bounds) -> InferenceResult:
        """Use the circular bootstrap, because a single system has no partner to be exchanged with."""
        return CircularBootstrap(self.settings).test_value(estimate, used, bounds)

    def resample_pair(self, sums: StackedSums, batch: np.ndarray) -> list[Sums]:
        return sums.swap_sums(batch)

    def summarize_replicates(self, estimate: np.ndarray, replicates: np.ndarray) -> InferenceResult:
        """Compare `estimate` with `replicates`, which are drawn under the null hypothesis of no gain."""
        # A draw that exchanges nothing must tie with the estimate despite rounding errors.
        magnitudes = np.abs(replicates) * (1 + 1e-9)
        half_width = np.sort(magnitudes, axis=0)[-1 - compute_critical_rank(ALPHA, len(replicates))]
        extreme_count = (magnitudes >= np.abs(estimate)).sum(axis=0)
        p_values = compute_monte_carlo_p_values(extreme_count, estimate, replicates, tail_count=1)
        return InferenceResult(estimate - half_width, estimate + half_width, replicates.std(axis=0), p_values)
