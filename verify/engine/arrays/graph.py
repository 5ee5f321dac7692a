"""Builds the dask graph of one score: the sums of each chunk, then the metric of their totals."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks

from regions.grids import Grid
from verify.engine.arrays.field_sums import get_sum_shapes, is_contiguous_float, iter_point_errors, sum_fields
from verify.engine.arrays.point_series import can_fold_series, is_additive, sum_series
from verify.metrics.base import MetricSpec, Sums
from verify.metrics.continuous import PointErrors

# The number of fields is limited too, because the sums of a small field are larger than the field.
MAX_CHUNK_BYTES, MAX_CHUNK_FIELDS = 2**27, 2**19


def _chunk_by_field(array: np.ndarray | da.Array, outer_axis_count: int, max_fields: int) -> da.Array:
    """Return a dask array whose chunks contain whole fields, and at most `max_fields` of them."""
    field_bytes = math.prod(array.shape[outer_axis_count:]) * array.itemsize
    fields_per_chunk = min(max(MAX_CHUNK_BYTES // field_bytes, 1), max_fields)
    whole_fields = dict.fromkeys(range(outer_axis_count, array.ndim), -1)
    chunk_spec = dict.fromkeys(range(outer_axis_count), "auto") | whole_fields
    if isinstance(array, np.ndarray):
        # Given the array itself, dask would copy it whole and then again chunk by chunk.
        chunks = normalize_chunks(chunk_spec, array.shape, fields_per_chunk * field_bytes, array.dtype)
        return da.from_array(_ViewArray(array), chunks, name=False, meta=array)
    if math.prod(array.chunksize[:outer_axis_count]) <= fields_per_chunk:
        return array.rechunk(whole_fields)
    return array.rechunk(chunk_spec, block_size_limit=fields_per_chunk * field_bytes)


class _ViewArray:
    """An array wrapper through which dask slices views instead of copying."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape, self.ndim, self.dtype = array, array.shape, array.ndim, array.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.array[index]


def _merge_axes(
    array: np.ndarray, preserved: tuple[int, ...], pooled: tuple[int, ...], space: tuple[int, ...]
) -> np.ndarray:
    """Reshape to (series, time, member, point), broadcasting only the axis groups that vary."""
    member_shape, start = (array.shape[len(preserved) + len(pooled)],), 0
    sizes = []
    for full_shape in (preserved, pooled, member_shape, space):
        group_shape, start = array.shape[start : start + len(full_shape)], start + len(full_shape)
        sizes.append(group_shape if math.prod(group_shape) == 1 else full_shape)
    return np.broadcast_to(array, sum(sizes, ())).reshape(list(map(math.prod, sizes)))


def _unwrap_chunk(chunk: Any) -> np.ndarray:
    """Unwrap a chunk from the lists that dask nests it in. Letting dask concatenate them would copy it."""
    return _unwrap_chunk(chunk[0]) if isinstance(chunk, list) else chunk


@dataclass(frozen=True, eq=False)
class ScoreGraph:
    """Computes one score from arrays with the axes (*preserved, *pooled, member, *space).

    Between dask tasks, all components of the sums are concatenated along one last axis.
    """

    score: MetricSpec
    grid: Grid
    preserved_axis_count: int
    outer_axis_count: int  # the number of preserved and pooled axes
    member_count: int

    @cached_property
    def _component_shapes(self) -> dict[str, tuple[int, ...]]:
        return get_sum_shapes(self.score.statistic, self.grid, self.member_count)

    @property
    def _is_folded(self) -> bool:
        """Whether the pooled axes of a chunk are folded into one field, which gives one set of sums."""
        return can_fold_series(self.score.statistic, self.grid, self.member_count)

    def compute_score(self, arrays: list[np.ndarray | da.Array]) -> np.ndarray | da.Array:
        """Return the score of (forecast, truth, weights): lazy, unless they are small and in memory."""
        shape, outer = arrays[0].shape, tuple(map(str, range(self.outer_axis_count)))
        preserved, pooled = outer[: self.preserved_axis_count], outer[self.preserved_axis_count :]
        max_fields = MAX_CHUNK_FIELDS * (
            math.prod(shape[self.preserved_axis_count : self.outer_axis_count]) if self._is_folded else 1
        )
        in_memory = all(isinstance(array, np.ndarray) for array in arrays)
        if in_memory and self._is_unreduced_error(*arrays):
            scores = np.empty(arrays[0].size)
            for points, point_sums in iter_point_errors(arrays[0].ravel(), arrays[1].ravel()):
                scores[points] = self.score(point_sums)[:, 0]
            return scores.reshape(shape[: self.preserved_axis_count])
        if (
            in_memory
            and arrays[0].nbytes <= MAX_CHUNK_BYTES
            and math.prod(shape[: self.outer_axis_count]) <= max_fields
        ):
            return self._pool_and_score(self._compute_sums(*arrays))
        blockwise_arguments = []
        for array_index, array in enumerate(arrays):
            # Inner axes are not shared: the truth has one member, and weights may be spatially uniform.
            inner = (f"{array_index}.{axis}" for axis in range(self.outer_axis_count, array.ndim))
            blockwise_arguments += [
                _chunk_by_field(array, self.outer_axis_count, max_fields),
                (*outer, *inner),
            ]
        sums = da.blockwise(
            self._compute_packed_sums,
            (*outer, "sum"),
            *blockwise_arguments,
            new_axes={"sum": sum(map(math.prod, self._component_shapes.values()))},
            adjust_chunks=dict.fromkeys(pooled, 1) if self._is_folded else None,
            meta=np.empty((0,) * (self.outer_axis_count + 1)),
        )
        if pooled and is_additive(self.score.statistic):
            sums = sums.sum(
                axis=tuple(range(self.preserved_axis_count, self.outer_axis_count)), keepdims=True
            )
        meta = np.empty((0,) * self.preserved_axis_count)
        return da.blockwise(
            self._score_packed_sums, preserved, sums, (*outer, "sum"), concatenate=True, meta=meta
        )

    def _is_unreduced_error(self, forecast: Any, truth: Any, weights: Any) -> bool:
        """Return whether each score is a function of one error, so that no sums need to be pooled."""
        return (
            isinstance(self.score.statistic, PointErrors)
            and forecast.size == math.prod(forecast.shape[: self.preserved_axis_count])
            and forecast.shape == truth.shape
            and is_contiguous_float(forecast)
            and is_contiguous_float(truth)
            and weights.size == 1
            and weights.item() == 1
        )

    def _compute_sums(self, *arrays: Any) -> Sums:
        if not self._is_folded:
            return sum_fields(self.score.statistic, self.grid, *arrays, axes=self.outer_axis_count)
        shape = arrays[0].shape
        preserved, pooled, space = (
            shape[: self.preserved_axis_count],
            shape[self.preserved_axis_count : self.outer_axis_count],
            shape[self.outer_axis_count + 1 :],
        )
        sums = sum_series(
            self.score.statistic, *(_merge_axes(array, preserved, pooled, space) for array in arrays)
        )
        return sums.map_arrays(
            lambda values: values.reshape(preserved + (1,) * len(pooled) + values.shape[1:])
        )

    def _compute_packed_sums(self, *chunks: Any) -> np.ndarray:
        """Return the sums of one chunk as (*outer, sum)."""
        sums = vars(self._compute_sums(*map(_unwrap_chunk, chunks))).values()
        return np.concatenate(
            [values.reshape(*values.shape[: self.outer_axis_count], -1) for values in sums], axis=-1
        )

    def _score_packed_sums(self, packed: np.ndarray) -> np.ndarray:
        parts = np.split(
            packed, np.cumsum(list(map(math.prod, self._component_shapes.values())))[:-1], axis=-1
        )
        sums = self.score.statistic.sums_type()
        for (name, shape), part in zip(self._component_shapes.items(), parts, strict=True):
            setattr(sums, name, part.reshape(packed.shape[:-1] + shape))
        return self._pool_and_score(sums)

    def _pool_and_score(self, sums: Sums) -> np.ndarray:
        def move_time_first(values: np.ndarray) -> np.ndarray:
            merged = values.reshape(
                *values.shape[: self.preserved_axis_count], -1, *values.shape[self.outer_axis_count :]
            )
            return np.moveaxis(merged, self.preserved_axis_count, 0)

        prepared = self.score.statistic.prepare_for_pooling(sums.map_arrays(move_time_first))
        return self.score(prepared.map_arrays(lambda values: values.sum(axis=0)))
