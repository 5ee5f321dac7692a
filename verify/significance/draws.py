"""Seeded resamples of initial times. A draw is stored as the number of times that it includes each one."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from verify.recipe.significance import SignificanceConfig
from verify.significance.autocorrelation import estimate_block_lengths
from verify.significance.time_masks import iter_compacted_series

# Takes a generator, the number of draws, the series length and the block length; returns (draw, time).
ResamplingScheme = Callable[[np.random.Generator, int, int, int], np.ndarray]
# The indices of cells that share their draws, and those draws in batches of shape (draw, time).
DrawGroup = tuple[np.ndarray, list[np.ndarray]]

DRAWS_PER_BATCH = 500
# Estimated block lengths are rounded to these values, so that cells can share their draws.
BLOCK_LENGTHS = np.unique(np.rint(2 ** np.arange(0, 12, 1 / 3))).astype(int)


def count_occurrences(indices: np.ndarray) -> np.ndarray:
    """Return how often each time occurs in each row of (draw, time) `indices`, which wrap around."""
    draw_count, length = indices.shape
    flat_indices = indices % length + length * np.arange(draw_count)[:, None]
    return np.bincount(flat_indices.ravel(), minlength=indices.size).reshape(indices.shape)


@lru_cache(maxsize=16)
def generate_draw_counts(
    scheme: ResamplingScheme, draw_count: int, length: int, block_length: int
) -> list[np.ndarray]:
    """Return batches of (draw, time) counts, seeded so that a cell's draws do not depend on other cells."""
    rng = np.random.default_rng([length, block_length])
    batch_sizes = np.diff([*range(0, draw_count, DRAWS_PER_BATCH), draw_count])
    return [scheme(rng, size, length, block_length).astype(np.uint8) for size in batch_sizes]


def iter_block_draws(
    scheme: ResamplingScheme,
    config: SignificanceConfig,
    contributions: np.ndarray,
    used: np.ndarray,
    *,
    is_stepwise: bool,
    stationary: bool = False,
) -> Iterator[DrawGroup]:
    """Group the cells by series length and block length, and yield each group with its draws.

    The block length is `config.block` if that is set, and is otherwise estimated from `contributions`.
    """
    for cells, series in iter_compacted_series(contributions, used):
        length = series.shape[1]
        if config.block or is_stepwise:
            # A stepwise score has no series to estimate the autocorrelation from, so its blocks are long.
            # There are at least two blocks, because draws of a single block would never vary.
            block_lengths = np.full(len(cells), min(config.block or round(np.sqrt(length)), length // 2))
        else:
            optimum = estimate_block_lengths(series, stationary=stationary)
            block_lengths = BLOCK_LENGTHS[np.abs(np.log(optimum[:, None] / BLOCK_LENGTHS)).argmin(axis=1)]
        for block_length in np.unique(block_lengths):
            batches = generate_draw_counts(scheme, config.draws, length, int(block_length))
            yield cells[block_lengths == block_length], batches
