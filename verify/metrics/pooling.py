"""Variants of the CRPS: of fields that are pooled over spatial windows, and of values beyond a threshold."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regions.grids import Grid, PointGrid
from regions.partition import Partition
from verify.core.field_batch import FieldBatch
from verify.kernels.pooling import pool_windows
from verify.metrics.base import Array, Axis, Statistic, WorkingMemory, metric
from verify.metrics.ensemble import DistanceSums, MemberDistances, crps
from verify.metrics.events import Threshold, get_threshold_batch, restrict_to_defined_thresholds
from verify.metrics.neighborhoods import (
    NeighborhoodSize,
    build_window_axes,
    convert_to_cells,
    find_window_unsupported_reason,
)
from verify.metrics.sample import Sample


def _compute_stride(size: int) -> int:
    return math.ceil(size / 4)


def _pool_fields(fields: Array, shape: tuple[int, ...], size: int, *, maximum: bool) -> Array:
    """Reduce (field, point) to the mean or maximum of each window, as (field, window)."""
    return pool_windows(fields.reshape(-1, *shape), size, _compute_stride(size), maximum).reshape(
        len(fields), -1
    )


@lru_cache(maxsize=16)
def _build_window_partition(partition: Partition, shape: tuple[int, ...], size: int) -> Partition:
    """Return the partition of windows. A window has its points' mean weight and its centre's regions."""
    centres = tuple(slice(size // 2, n - size + size // 2 + 1, _compute_stride(size)) for n in shape)
    masks = {
        name: partition.get_region_mask(region).reshape(shape)[centres].ravel()
        for region, name in enumerate(partition.names)
    }
    # NumPy pools the weights, because the kernel would need a second compilation for float64.
    weights, stride = partition.weights.reshape(shape), _compute_stride(size)
    for _ in shape:
        weights = sliding_window_view(weights, size, axis=0)[::stride].mean(axis=-1).T
    return Partition.from_masks(masks, weights.ravel())


@dataclass(frozen=True)
class PooledDistances(Statistic):
    """The CRPS sums of K × K windows, ⌈K / 4⌉ cells apart. Windows with an invalid point are excluded."""

    serialized_name = "PooledDistances"
    sums_type = DistanceSums
    working_memory = WorkingMemory(scratch=24, per_member=8, shared=8, per_system_member=1)

    window: NeighborhoodSize
    pooling: Literal["mean", "max"] = "mean"

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        reason = find_window_unsupported_reason(self.window, grid)
        if not reason and convert_to_cells(self.window, grid, odd=False) > min(grid.shape):
            return f"a window of {self.window} does not fit in the {grid}"
        return reason

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> DistanceSums:
        shape, size = sample.grid.shape, convert_to_cells(self.window, sample.grid, odd=False)
        if size == 1:
            return MemberDistances().compute_sums(forecast, sample)

        def pool_batch(batch: FieldBatch) -> FieldBatch:
            return replace(
                batch, values=_pool_fields(batch.values, shape, size, maximum=self.pooling == "max")
            )

        def build_window_sample() -> Sample:
            is_complete = _pool_fields(np.float32(1) - sample.valid, shape, size, maximum=True) == 0
            grid, partition = (
                PointGrid(is_complete.shape[1:]),
                _build_window_partition(sample.partition, shape, size),
            )
            return Sample(
                pool_batch(sample.truth), grid, partition, is_complete.view(np.uint8), sample.mask_indices
            )

        return MemberDistances().compute_sums(
            pool_batch(forecast), sample.compute_once(self, build_window_sample)
        )

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return build_window_axes(convert_to_cells(self.window, grid, odd=False), grid)


@metric(PooledDistances, better="lower", label="Pooled CRPS", undefined="no window is wholly valid")
def pooled_crps(distances: DistanceSums, *, estimator: Literal["fair", "ecdf"] = "fair") -> Array:
    """CRPS(pool(x), pool(y)), where pool is the mean or maximum of each K × K window.

    Unlike the pointwise CRPS, it is sensitive to the spatial coherence of the members.
    """
    return crps(distances, estimator=estimator)


@dataclass(frozen=True)
class TailDistances(Statistic):
    """The CRPS sums of values that are clipped at a threshold."""

    serialized_name = "TailDistances"
    sums_type = DistanceSums
    working_memory = WorkingMemory(scratch=24, per_member=4)

    threshold: Threshold
    below: bool = False
    # A second bound, which restricts the score to the interval between it and the threshold.
    until: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.threshold, str):
            if "own" in self.threshold:
                raise ValueError("twcrps compares amounts, so all systems need one threshold. Remove  own.")
        elif self.until is not None and (self.until < self.threshold) != self.below:
            side = "below" if self.below else "above"
            raise ValueError(f"until must lie {side} the threshold {self.threshold:g}.")

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> DistanceSums:
        sample = restrict_to_defined_thresholds(self.threshold, sample)
        thresholds = get_threshold_batch(self.threshold, sample.truth, sample)

        def clip_to_tail(batch: FieldBatch) -> FieldBatch:
            # Values are relative to the threshold, so that clipped ones are exactly 0 in float32 and float64.
            values = batch.values[batch.rows]
            start = thresholds.values[thresholds.rows].astype(values.dtype)
            values -= start
            end = (-np.inf if self.below else np.inf) if self.until is None else self.until - start
            values.clip(*((end, 0) if self.below else (0, end)), out=values)
            return FieldBatch.from_array(values).select_members(batch.rows >= 0)

        return MemberDistances().compute_sums(
            clip_to_tail(forecast), replace(sample, truth=clip_to_tail(sample.truth), _shared={})
        )

    def find_informative(self, sums: DistanceSums) -> Array:
        return sums.distance > 0


@metric(TailDistances, better="lower", label="twCRPS")
def twcrps(distances: DistanceSums, *, estimator: Literal["fair", "ecdf"] = "fair") -> Array:
    """Threshold-weighted CRPS, CRPS(max(x, t), max(y, t)), or with `below` the same of min(·, t).

    Unlike selecting cases by the observed value, it does not reward overforecasting (Gneiting and Ranjan
    2011).
    """
    return crps(distances, estimator=estimator)
