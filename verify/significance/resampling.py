"""The base class of tests that recompute the metric from resampled sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import erfc

from verify.metrics.base import Sums
from verify.significance.draws import DRAWS_PER_BATCH, DrawGroup
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.inference import ALPHA, Bounds, InferenceResult, InferenceSettings
from verify.significance.time_masks import count_times

MAX_CHUNK_VALUES = 2**21


class StackedSums:
    """The sums of several systems and cells as one matrix, so that one product resamples them all."""

    def __init__(self, estimates: list[ScoreEstimate], times: np.ndarray, cells: np.ndarray) -> None:
        selected = [
            estimate.sample.sums.map_arrays(lambda values: values[times, cells]) for estimate in estimates
        ]
        self.shapes = {name: values.shape[1:] for name, values in vars(selected[0]).items()}
        columns = [getattr(sums, name).reshape(len(times), -1) for sums in selected for name in self.shapes]
        self.matrix, self.system_count = np.hstack(columns), len(estimates)

    def resample_sums(self, counts: np.ndarray) -> list[Sums]:
        """Return each system's (draw, cell, ...) sums, with the times weighted by (draw, time) `counts`."""
        return [self._unpack_sums(totals) for totals in self._compute_totals(counts)]

    def swap_sums(self, swaps: np.ndarray) -> list[Sums]:
        """Return the sums of two systems that are exchanged wherever (draw, time) `swaps` is 1."""
        retained, exchanged = self._compute_totals(1 - swaps), self._compute_totals(swaps)
        return [self._unpack_sums(retained[0] + exchanged[1]), self._unpack_sums(retained[1] + exchanged[0])]

    def _compute_totals(self, counts: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(counts.astype(float) @ self.matrix, self.system_count)

    def _unpack_sums(self, totals: np.ndarray) -> Sums:
        arrays, start = {}, 0
        for name, shape in self.shapes.items():
            stop = start + math.prod(shape)
            arrays[name], start = totals[:, start:stop].reshape(-1, *shape), stop
        return Sums(**arrays)


@dataclass(frozen=True, eq=False)
class ResamplingTest(ABC):
    """Implements `SignificanceTest` by the percentile bootstrap, given a way to draw initial times."""

    settings: InferenceSettings

    untested_reason = "the score has no slope here"

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def iter_draws(
        self, contributions: np.ndarray, used: np.ndarray, informative: np.ndarray, *, is_stepwise: bool
    ) -> Iterator[DrawGroup]:
        """Yield groups of cells with their draws over the `used` times. An omitted cell stays untested.

        All arrays have the shape (cell, init). `contributions` is the linearized score or gain.
        """

    def test_value(self, estimate: ScoreEstimate, used: np.ndarray, bounds: Bounds) -> InferenceResult:
        result = InferenceResult.create_untested(len(used))
        groups = self.iter_draws(
            estimate.linearization.contributions,
            used,
            estimate.sample.informative,
            is_stepwise=estimate.is_stepwise,
        )
        for cells, times, batches in iter_cell_chunks(groups, estimate, used):
            sums, value = StackedSums([estimate], times, cells), estimate.value[cells]
            replicates = np.concatenate([estimate.compute(*sums.resample_sums(batch)) for batch in batches])
            replicates = np.where(np.isnan(replicates), value, replicates)
            result.fill_cells(cells, self.summarize_replicates(value, replicates))
        return result

    def test_gain(self, pair: PairedEstimate, used: np.ndarray) -> InferenceResult:
        result, is_stepwise = InferenceResult.create_untested(len(used)), pair.system.is_stepwise
        groups = self.iter_draws(pair.gain.contributions, used, pair.informative, is_stepwise=is_stepwise)
        for cells, times, batches in iter_cell_chunks(groups, pair.system, used):
            sums = StackedSums([pair.system, pair.baseline], times, cells)
            gains = np.concatenate([pair.compute_gain(*self.resample_pair(sums, batch)) for batch in batches])
            # The gain of a draw that contains no event is undefined, and counts as zero.
            result.fill_cells(cells, self.summarize_replicates(pair.gain.value[cells], np.nan_to_num(gains)))
        if is_stepwise:
            # Draws that all give the same step show only that the √n blocks agree in sign.
            np.maximum(result.p_value, 2 ** (1 - np.sqrt(count_times(used))), out=result.p_value)
        return result

    def resample_pair(self, sums: StackedSums, batch: np.ndarray) -> list[Sums]:
        """Return the sums of the system and the baseline for a batch of draws."""
        return sums.resample_sums(batch)

    def summarize_replicates(self, estimate: np.ndarray, replicates: np.ndarray) -> InferenceResult:
        """Return the percentile interval and the p-value from (draw, cell) `replicates` of `estimate`."""
        ordered, rank = np.sort(replicates, axis=0), compute_critical_rank(ALPHA / 2, len(replicates))
        opposite_count = (replicates * np.sign(estimate) <= 0).sum(axis=0)
        extreme_count = np.where(estimate == 0, len(replicates), opposite_count)
        return InferenceResult(
            np.minimum(ordered[rank], estimate),
            np.maximum(ordered[-1 - rank], estimate),
            replicates.std(axis=0),
            compute_monte_carlo_p_values(extreme_count, estimate, replicates, tail_count=2),
        )


def iter_cell_chunks(
    groups: Iterable[DrawGroup], estimate: ScoreEstimate, used: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
    """Split `groups` to limit memory, and yield cell indices, their (time, cell) time indices and draws."""
    sums_per_cell = sum(values[0, 0].size for values in vars(estimate.sample.sums).values())
    chunk_size = max(1, MAX_CHUNK_VALUES // (sums_per_cell * max(used.shape[1], DRAWS_PER_BATCH)))
    for cells, batches in groups:
        for start in range(0, len(cells), chunk_size):
            chunk = cells[start : start + chunk_size]
            yield chunk, np.nonzero(used[chunk])[1].reshape(len(chunk), -1).T, batches


def compute_critical_rank(tail_probability: float, draw_count: int) -> int:
    """Return the largest number of extreme draws at which a cell is still significant."""
    return int(np.ceil(tail_probability * (draw_count + 1))) - 2


def compute_monte_carlo_p_values(
    extreme_count: np.ndarray, estimate: np.ndarray, replicates: np.ndarray, *, tail_count: int
) -> np.ndarray:
    """Return tail_count · (k + 1) / (B + 1) for k extreme draws out of B.

    Where k is 0, a normal approximation extends the p-value below the resolution of the draws.
    """
    p_values = np.minimum(tail_count * (extreme_count + 1) / (len(replicates) + 1), 1)
    standard_error = replicates.std(axis=0)
    is_unresolved = (extreme_count == 0) & (standard_error > 1e-9 * np.abs(estimate))
    z_scores = np.abs(estimate[is_unresolved] / standard_error[is_unresolved])
    p_values[is_unresolved] = np.minimum(p_values[is_unresolved], erfc(z_scores / math.sqrt(2)))
    return p_values
