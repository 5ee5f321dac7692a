"""Operations on (cell, time) masks, which mark the initial times that each cell has data for."""

from collections.abc import Iterator

import numpy as np


def count_times(mask: np.ndarray) -> np.ndarray:
    """Return the number of marked times in each cell."""
    # Narrow integers add several times as fast as the default type.
    return mask.view(np.uint8).sum(axis=1, dtype=np.min_scalar_type(mask.shape[1])).astype(int)


def iter_compacted_series(series: np.ndarray, used: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of cells with equally many `used` times, and their series without the other times.

    A cell with no used time is omitted.
    """
    lengths = count_times(used)
    for length in np.unique(lengths[lengths > 0]):
        cells = np.flatnonzero(lengths == length)
        selected = series if len(cells) == len(series) else series[cells]
        yield cells, selected if length == used.shape[1] else selected[used[cells]].reshape(-1, length)
