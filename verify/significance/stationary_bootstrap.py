"""The stationary bootstrap: blocks whose lengths are geometrically distributed.

Reference: Politis and Romano (1994), The stationary bootstrap, J. Amer. Statist. Assoc. 89.
"""

from collections.abc import Iterator

import numpy as np

from verify.significance.draws import DrawGroup, count_occurrences, iter_block_draws
from verify.significance.resampling import ResamplingTest


def draw_stationary_blocks(
    rng: np.random.Generator, draw_count: int, length: int, block_length: int
) -> np.ndarray:
    """Return (draw, time) counts for blocks with the mean length `block_length`."""
    time, shape = np.arange(length), (draw_count, length)
    block_starts = np.maximum.accumulate(time * (rng.random(shape) < 1 / block_length), axis=1)
    source_starts = np.take_along_axis(rng.integers(length, size=shape), block_starts, 1)
    return count_occurrences(source_starts + time - block_starts)


class StationaryBootstrap(ResamplingTest):
    description = "stationary block bootstrap"

    def iter_draws(
        self, contributions: np.ndarray, used: np.ndarray, informative: np.ndarray, *, is_stepwise: bool
    ) -> Iterator[DrawGroup]:
        config = self.settings.config
        return iter_block_draws(
            draw_stationary_blocks, config, contributions, used, is_stepwise=is_stepwise, stationary=True
        )
