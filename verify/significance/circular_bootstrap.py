"""The circular block bootstrap: blocks of fixed length that wrap around the end of the series.

Reference: Politis and Romano (1992), A circular block-resampling procedure for stationary data.
"""

from collections.abc import Iterator

import numpy as np

from verify.significance.draws import DrawGroup, count_occurrences, iter_block_draws
from verify.significance.resampling import ResamplingTest


def draw_circular_blocks(
    rng: np.random.Generator, draw_count: int, length: int, block_length: int
) -> np.ndarray:
    time = np.arange(length)
    starts = rng.integers(length, size=(draw_count, -(-length // block_length)))
    return count_occurrences(starts[:, time // block_length] + time % block_length)


class CircularBootstrap(ResamplingTest):
    description = "circular block bootstrap"

    def iter_draws(
        self, contributions: np.ndarray, used: np.ndarray, informative: np.ndarray, *, is_stepwise: bool
    ) -> Iterator[DrawGroup]:
        return iter_block_draws(
            draw_circular_blocks, self.settings.config, contributions, used, is_stepwise=is_stepwise
        )
