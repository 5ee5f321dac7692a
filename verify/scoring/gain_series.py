"""Time series of each cell's gain over the baseline."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from verify.core.errors import InputError
from verify.significance.estimates import PairedEstimate

# Above this total number of values, consecutive initial times are averaged in batches.
MAX_SERIES_VALUES = 2**24
WORST_TIME_COUNT = 3

RowSelector: TypeAlias = "int | np.integer | pd.Series | pd.DataFrame | tuple[object, ...]"


@dataclass(frozen=True, eq=False)
class GainBlock:
    """The gain series of cells that share their initial times."""

    starts: np.ndarray  # (batch,): the first initial time of each batch
    values: np.ndarray  # (cell, batch)
    worst_times: np.ndarray  # (cell, WORST_TIME_COUNT)
    worst_values: np.ndarray

    @classmethod
    def from_paired_estimate(cls, pair: PairedEstimate, inits: np.ndarray, batch_length: int) -> "GainBlock":
        gains = pair.gains_by_time.copy()
        used = np.isfinite(gains)
        gains[~used] = 0
        totals, counts = (_sum_batches(part, batch_length) for part in (gains, used))
        with np.errstate(invalid="ignore"):
            means = totals / counts
        gains[~used] = np.inf
        cells, worst, lowest = np.arange(len(gains)), [], []
        for _ in range(WORST_TIME_COUNT):
            worst.append(gains.argmin(axis=1))
            lowest.append(gains[cells, worst[-1]])
            gains[cells, worst[-1]] = np.inf
        return cls(inits[::batch_length], means, inits[np.transpose(worst)], np.transpose(lowest))


@dataclass(frozen=True, eq=False)
class GainSeries:
    """The gain of each initial time, scored alone, in the score's units.

    A time at which either score is undefined is omitted. Roots and ratios are taken after pooling,
    so the mean of the series equals the row's gain only for a linear score with equal weights.

    Only rows of the stratum "all" that have a gain have a series; for other rows it is empty.
    """

    blocks: list[GainBlock]
    row_locations: np.ndarray  # (row, 2): the index of the block (-1 for none), and of the cell within it
    batch_length: int  # initial times per value: 1 unless the run exceeds MAX_SERIES_VALUES

    def gains(self, row: RowSelector) -> pd.Series:
        """Return the gain of one row of `Result.scores` at each initial time.

        Args:
            row: The row's index label, the row itself (from `loc`, `iloc`, `iterrows` or
                `itertuples`), or a DataFrame that contains only that row.

        Returns:
            The gains, indexed by initial time, or by the first initial time of each batch.

        Raises:
            InputError: If `row` does not identify exactly one row.

        Example:
            >>> result.series.gains(result.scores.query("system == 'new' and lead == '24h'"))
        """
        block, cell = self._locate_row(row)
        if block < 0:
            return _build_time_series(np.empty(0), np.empty(0, "M8[s]"))
        return _build_time_series(self.blocks[block].values[cell], self.blocks[block].starts)

    def worst(self, row: RowSelector) -> pd.Series:
        """Return the three initial times with the lowest gain, worst first. `row` is as for `gains`."""
        block, cell = self._locate_row(row)
        if block < 0:
            return self.gains(row)
        return _build_time_series(self.blocks[block].worst_values[cell], self.blocks[block].worst_times[cell])

    def _locate_row(self, row: RowSelector) -> np.ndarray:
        label: object = row
        if isinstance(row, pd.DataFrame):
            if len(row) != 1:
                raise InputError(
                    f"row: the DataFrame has {len(row):,} rows. Select exactly one row of Result.scores."
                )
            label = row.index[0]
        elif isinstance(row, pd.Series):
            label = row.name
        elif isinstance(row, tuple):
            label = getattr(row, "Index", None)
        row_count = len(self.row_locations)
        if not isinstance(label, int | np.integer) or not -row_count <= label < row_count:
            raise InputError(
                f"row: {label!r} is not an index label of Result.scores (0 to {row_count - 1}). "
                "Pass a label, or a row that has its original index."
            )
        return np.asarray(self.row_locations[label])


def _sum_batches(values: np.ndarray, batch_length: int) -> np.ndarray:
    totals = values[:, ::batch_length].astype("f4")
    for offset in range(1, batch_length):
        part = values[:, offset::batch_length]
        totals[:, : part.shape[1]] += part
    return totals


def _build_time_series(values: np.ndarray, times: np.ndarray) -> pd.Series:
    is_finite = np.isfinite(values)
    return pd.Series(
        values[is_finite].astype(float), pd.DatetimeIndex(times[is_finite], name="init"), name="gain"
    )
