"""The spacing of each cell's initial times, which limits how persistent its series can be.

The candidate models state their timescales in a unit of time. That unit is the median gap between initial
times, unless the gap exceeds both one day and the longest lead time: such runs share little weather.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

MIN_UNIT_SECONDS = 86_400
MAX_SPACING = 16
# A gap of more than this many median gaps is a break, such as the time between two storms or seasons.
BREAK_GAP_RATIO = 4


class TimeGaps(NamedTuple):
    """A summary of the gaps in a series. The defaults describe a regular series."""

    spacing: float = 1.0  # the median gap, in the unit of the timescales
    break_fraction: float = 0.0  # the fraction of the gaps that are breaks
    break_length: float = 1.0  # the geometric mean of the breaks, in median gaps

    def convert_timescale(self, timescale: float) -> float:
        """Return `timescale` in steps of the series.

        Under exponential decay with the timescale τ, consecutive values have the mean correlation
        φ = ⟨exp(−gap / τ)⟩, which corresponds to −1 / ln φ steps.
        """
        steps = timescale / self.spacing
        break_loss = self.break_fraction * np.expm1((1 - self.break_length) / steps)
        return float(steps / (1 - steps * np.log1p(break_loss)))


REGULAR_GAPS = TimeGaps()


def iter_gap_groups(
    inits: np.ndarray, used: np.ndarray, max_lead: np.timedelta64 | None
) -> Iterator[tuple[np.ndarray | slice, TimeGaps]]:
    """Yield the rows of the (cell, init) mask `used` that have similar gaps, with their summary.

    All rows must mark equally many times. The summaries are rounded, so that cells can share their models.
    If `max_lead` is None, the median gap is the unit of time.
    """
    if len(inits) != used.shape[1] or used[0].sum() < 2:
        yield slice(None), REGULAR_GAPS
        return
    unit = np.inf
    if max_lead is not None:
        unit = max(max_lead.astype("m8[s]").astype(float), MIN_UNIT_SECONDS)
    seconds = inits.astype("M8[s]").astype(float)
    if (used == used[0]).all():
        yield slice(None), _summarize_series(seconds[used[0]].tobytes(), unit)
        return
    summaries = _summarize_gaps(np.broadcast_to(seconds, used.shape)[used].reshape(len(used), -1), unit)
    distinct, inverse = np.unique(summaries, axis=0, return_inverse=True)
    for index, summary in enumerate(distinct.tolist()):
        yield slice(None) if len(distinct) == 1 else inverse == index, TimeGaps(*summary)


@lru_cache(maxsize=64)
def _summarize_series(seconds: bytes, unit: float) -> TimeGaps:
    """Summarize one series of float64 times. All scores of a run usually share it."""
    return TimeGaps(*_summarize_gaps(np.frombuffer(seconds)[None], unit)[0].tolist())


def _summarize_gaps(seconds: np.ndarray, unit: float) -> np.ndarray:
    """Return the fields of `TimeGaps` as columns, for the (cell, time) array `seconds`."""
    gaps = np.maximum(np.diff(seconds), 1)
    median_gap = np.median(gaps, axis=1)
    ratios = gaps / median_gap[:, None]
    is_break = ratios > BREAK_GAP_RATIO
    break_count = is_break.sum(axis=1)
    log_length = np.log(ratios, where=is_break, out=np.zeros_like(ratios)).sum(axis=1)
    return np.column_stack(
        [
            2 ** np.floor(np.log2(np.clip(median_gap / unit, 1, MAX_SPACING))),
            np.where(break_count > 0, 2 ** np.floor(np.log2(np.maximum(break_count, 1) / gaps.shape[1])), 0),
            4 ** np.floor(np.minimum(log_length / np.maximum(break_count, 1) / np.log(4), 4) + 1e-9),
        ]
    )
