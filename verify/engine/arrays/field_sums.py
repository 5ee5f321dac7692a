"""Computes a statistic's sums from NumPy arrays with any memory layout, avoiding copies where possible."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from regions.grids import Grid
from regions.partition import Partition
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.kernels.errors import ERROR_SUM_NAMES, sum_errors_in_columns
from verify.kernels.moments import sum_moments_in_columns
from verify.metrics.base import Statistic, Sums
from verify.metrics.continuous import ErrorSums, PointErrors
from verify.metrics.moments import JointMoments, merge_group_moments
from verify.metrics.sample import Sample, ValidatedBatch, build_sample
from verify.sources.stored_arrays import as_slice

# The size of a batch of fields, small enough that a second pass reads it from the CPU cache.
BATCH_BYTES = 2**22
# The block size for transposing an array, small enough that it is read from main memory only once.
COPY_BYTES = 2**17
# The number of unreduced values whose sums and scores stay in the CPU cache.
POINTS_PER_SLICE = 2**14


@dataclass(frozen=True, eq=False)
class PerPointPartition(Partition):
    """A partition in which every point is a separate region."""

    @classmethod
    def from_weights(cls, weights: np.ndarray) -> "PerPointPartition":
        points = np.arange(len(weights), dtype=np.uint64)
        unused = np.broadcast_to(False, (len(points), len(points)))
        return cls(("",) * len(points), weights, np.column_stack([points, points + 1, points]), unused)

    @cached_property
    def group_region_pairs(self) -> np.ndarray:
        return np.ascontiguousarray(self.runs[:, ::2], np.intp)


def sum_fields(
    statistic: Statistic, grid: Grid, *arrays: np.ndarray, axes: int, each_point: bool = False
) -> Sums:
    """Return the sums of each field as (*outer, ...), or with `each_point` as (*outer, point, ...).

    `arrays` are the forecast, truth and weights as (*outer, member, *space), and `axes` is the number of
    outer axes. Truth and weights are broadcast against the forecast.
    """
    # Sorted by stride, the outer axes can be merged into one without a copy.
    order = sorted(range(axes), key=lambda axis: -arrays[0].strides[axis])
    forecast, truth, weights = (np.moveaxis(array, order, range(axes)) for array in arrays)
    outer, space, weight_shape = forecast.shape[:axes], forecast.shape[axes + 1 :], weights.shape[:axes]
    if weights.size > math.prod(weight_shape):
        weights = np.broadcast_to(weights, (*weight_shape, 1, *space))
    patterns, *field_parameters = _factorize_weights(weights.reshape(math.prod(weight_shape), -1))
    pattern_indices, factors = (
        np.broadcast_to(values.reshape(weight_shape), outer).ravel() for values in field_parameters
    )
    forecast = forecast.reshape(len(pattern_indices), -1, math.prod(space))
    truth = np.broadcast_to(truth, (*outer, 1, *space)).reshape(len(pattern_indices), 1, -1)

    field_order, parts = np.argsort(pattern_indices, kind="stable"), list[Sums]()
    for pattern, field_indices in zip(
        patterns, np.split(field_order, np.cumsum(np.bincount(pattern_indices))[:-1]), strict=True
    ):
        partition = (
            _build_uniform_partition(float(pattern[0]), truth.shape[2])
            if len(pattern) == 1
            else _build_single_region(pattern)
        )
        partition = PerPointPartition.from_weights(partition.weights) if each_point else partition
        parts += _iter_batch_sums(statistic, forecast, truth, field_indices, grid, partition)
    inverse_order = slice(None) if len(patterns) == 1 else np.argsort(field_order)

    def concatenate_component(name: str) -> np.ndarray:
        values = np.concatenate([getattr(part, name) for part in parts])[inverse_order]
        values = ((values if each_point else values[:, 0]).T * factors).T
        return np.moveaxis(values.reshape(outer + values.shape[1:]), range(axes), order)

    return type(parts[0])(**{name: concatenate_component(name) for name in vars(parts[0])})


def _iter_batch_sums(
    statistic: Statistic,
    forecast: np.ndarray,
    truth: np.ndarray,
    cases: np.ndarray,
    grid: Grid,
    partition: Partition,
) -> Iterator[Sums]:
    if isinstance(statistic, PointErrors | JointMoments) and forecast.shape[1] == 1:
        fields = forecast[as_slice(cases)], truth[as_slice(cases)]
        columns = [values[:, 0].T for values in fields]
        if len(cases) > 1 and len(partition.names) == 1 and all(map(is_contiguous_float, columns)):
            yield sum_columns(statistic, columns[0], columns[1], partition)
            return
        if isinstance(statistic, PointErrors):
            yield _sum_deterministic_errors(*fields, grid, partition)
            return
    step = max(BATCH_BYTES // forecast[0].nbytes, 1)
    for start in range(0, len(cases), step):
        selection = as_slice(cases[start : start + step])
        yield _compute_batch_sums(
            statistic, _make_batch(forecast[selection]), _make_batch(truth[selection]), grid, partition
        )


def get_sum_shapes(statistic: Statistic, grid: Grid, member_count: int) -> dict[str, tuple[int, ...]]:
    """Return each component's trailing shape, by summing an empty field with `member_count` members."""
    points = math.prod(grid.shape)
    empty = FieldBatch(np.full((1, points), np.nan, np.float32), np.zeros((1, 1), int))
    ensemble = replace(empty, rows=np.zeros((1, member_count), int))
    sums = _compute_batch_sums(statistic, ensemble, empty, grid, _build_uniform_partition(1.0, points))
    return {name: values.shape[2:] for name, values in vars(sums).items()}


def _compute_batch_sums(
    statistic: Statistic, forecast: FieldBatch, truth: FieldBatch, grid: Grid, partition: Partition
) -> Sums:
    validated = ValidatedBatch.from_batch(forecast)
    sample = build_sample(ValidatedBatch.from_batch(truth), [validated], grid, partition)
    return statistic.compute_variant_sums([statistic], validated.batch, sample)[0]


def is_contiguous_float(values: np.ndarray) -> bool:
    return values.flags.c_contiguous and values.dtype in (np.float32, np.float64)


def sum_columns(
    statistic: PointErrors | JointMoments, forecast: np.ndarray, truth: np.ndarray, partition: Partition
) -> Sums:
    """Return the sums of (point, case) arrays over the single region of `partition`, without transposing."""
    if isinstance(statistic, JointMoments):
        moments = np.zeros((8, truth.shape[1]))
        sum_moments_in_columns(forecast, truth, partition.weights, moments)
        return merge_group_moments(np.ascontiguousarray(moments.T[:, None]), partition)
    sums = np.zeros((len(ERROR_SUM_NAMES), truth.shape[1]))
    sum_errors_in_columns(forecast, truth, partition.weights, sums)
    return ErrorSums.from_kernel_output(sums[..., None])


def iter_point_errors(forecast: np.ndarray, truth: np.ndarray) -> Iterator[tuple[slice, Sums]]:
    """Yield consecutive slices of flat arrays, each with the unweighted error sums of its single values."""
    for start in range(0, len(forecast), POINTS_PER_SLICE):
        points = slice(start, start + POINTS_PER_SLICE)
        rows = forecast[None, points], truth[None, points]
        yield points, sum_columns(PointErrors(), *rows, _build_uniform_partition(1.0, 1))


def _sum_deterministic_errors(
    forecast: np.ndarray, truth: np.ndarray, grid: Grid, partition: Partition
) -> Sums:
    """Return the error sums of a deterministic forecast. The kernels skip gaps, so one pass is enough."""
    validity = np.ones((1, len(partition.weights)), np.uint8), np.zeros(len(truth), int)
    return PointErrors().compute_sums(
        _make_batch(forecast), Sample(_make_batch(truth), grid, partition, *validity)
    )


def _make_batch(values: np.ndarray) -> FieldBatch:
    """Wrap (case, member, point) values in a batch, copying them only if the points are not contiguous."""
    if values.strides[-1] == values.itemsize or values.shape[-1] == 1:
        return FieldBatch.from_array(values)
    ordered = np.empty(values.shape, values.dtype)
    step = max(COPY_BYTES // values[..., 0].nbytes, 64)
    for start in range(0, values.shape[-1], step):
        ordered[..., start : start + step] = values[..., start : start + step]
    return FieldBatch.from_array(ordered)


def _build_single_region(weights: np.ndarray) -> Partition:
    return Partition(("all",), weights, np.array([[0, len(weights), 0]], np.uint64), np.ones((1, 1), bool))


@lru_cache(maxsize=2)
def _build_uniform_partition(weight: float, points: int) -> Partition:
    return _build_single_region(np.full(points, weight))


def _factorize_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Factorize (field, point) weights into distinct patterns, and each field's pattern index and scale."""
    factors = weights.max(axis=1).astype(np.float64)
    if not (weights.min() >= 0 and np.isfinite(factors).all()):
        raise InputError("weights must be finite and not negative. Use  weights.fillna(0)  for gaps.")
    scaled = weights / np.where(factors > 0, factors, 1)[:, None]
    if (scaled[1:] == scaled[0]).all():
        return scaled[:1], np.zeros(len(scaled), int), factors
    return *np.unique(scaled, axis=0, return_inverse=True), factors
