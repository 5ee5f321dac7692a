"""Exact, linearly interpolated quantiles of streamed values and of array columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

BIN_BITS = 20


def _compute_bin_indices(values: np.ndarray) -> np.ndarray:
    """Return bin indices that increase with the values, from the leading bits of their float32 form."""
    bits = (values.astype(np.float32) + np.float32(0)).view(np.int32)  # the sum turns −0 into 0
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) >> (32 - BIN_BITS)) + 2 ** (BIN_BITS - 1)


def compute_streamed_quantiles(
    iter_batches: Callable[[], Iterator[np.ndarray]], probabilities: Sequence[float]
) -> np.ndarray:
    """Return the quantiles of more values than fit in memory, or NaN if there are no values.

    `iter_batches` is called twice, and must yield the same flat arrays of finite values each time.
    """
    counts = np.zeros(2**BIN_BITS, np.int64)
    for values in iter_batches():
        batch_counts = np.bincount(_compute_bin_indices(values))
        counts[: len(batch_counts)] += batch_counts
    cumulative_counts = np.cumsum(counts)
    if not cumulative_counts[-1]:
        return np.full(len(probabilities), np.nan)
    position = np.array(probabilities) * (cumulative_counts[-1] - 1)
    ranks = np.concatenate([np.floor(position), np.ceil(position)]).astype(np.int64)
    rank_bins = np.searchsorted(cumulative_counts, ranks, side="right")

    # The second pass counts individual values, but only in the bins that contain the required ranks.
    is_rank_bin, value_counts = np.zeros(len(counts), bool), Counter[float]()
    is_rank_bin[rank_bins] = True
    for values in iter_batches():
        distinct, repeat_counts = np.unique(
            values[is_rank_bin[_compute_bin_indices(values)]], return_counts=True
        )
        value_counts.update(dict(zip(distinct.tolist(), repeat_counts.tolist(), strict=True)))
    distinct = np.array(sorted(value_counts))
    skipped_counts = np.cumsum(counts * ~is_rank_bin)[rank_bins]
    cumulative_value_counts = np.cumsum([value_counts[value] for value in distinct.tolist()])
    low, high = distinct[
        np.searchsorted(cumulative_value_counts, ranks - skipped_counts, side="right")
    ].reshape(2, -1)
    return low + (high - low) * (position % 1)


def compute_column_quantiles(
    values: np.ndarray, probabilities: Sequence[float], above: float = -np.inf
) -> np.ndarray:
    """Return the quantiles of each column's values greater than `above`, as (probability, column).

    The result is NaN for a column with no such value. `values` is sorted in place.
    """
    counts = [mask.sum(axis=0, dtype=np.int32) for mask in (values <= above, values > above)]
    values.sort(axis=0)
    position, columns = np.outer(probabilities, counts[1] - 1), np.arange(values.shape[1])
    ranks = (counts[0] + rounding(position).astype(int) for rounding in (np.floor, np.ceil))
    low, high = (values[rank.clip(max=len(values) - 1), columns].astype(float) for rank in ranks)
    return np.where(counts[1] > 0, low + (high - low) * (position % 1), np.nan)
