"""Divides a large grid into strips of rows, so that a neighbourhood statistic needs little memory."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from verify.core.field_batch import FieldBatch
from verify.metrics.neighborhoods import crop_grid
from verify.metrics.sample import Sample

# The strips depend only on the grid and the halo, so the sums do not depend on the memory limit.
POINTS_PER_STRIP = 2**20


def count_strip_rows(shape: tuple[int, ...], halo: int) -> int:
    """Return the number of scored rows in a strip. The two halos add at most a quarter to it."""
    return max(math.ceil(POINTS_PER_STRIP / shape[1]), 8 * halo)


def iter_row_strips(forecast: FieldBatch, sample: Sample, halo: int) -> Iterator[tuple[FieldBatch, Sample]]:
    """Yield the forecast and sample of each strip, with `halo` rows on each side that are in no region."""
    (ny, nx), step = sample.grid.shape, count_strip_rows(sample.grid.shape, halo)
    if ny <= step:
        yield forecast, sample
        return
    for row in range(0, ny, step):
        rows = slice(max(row - halo, 0), min(row + step + halo, ny))
        points = slice(rows.start * nx, rows.stop * nx)
        runs = sample.partition.runs.copy()
        runs[:, :2] = runs[:, :2].clip(row * nx, (row + step) * nx) - np.uint64(points.start)
        partition = replace(
            sample.partition, weights=sample.partition.weights[points], runs=runs[runs[:, 0] < runs[:, 1]]
        )
        strip = _select_points(forecast, points)
        percentiles = {
            (threshold, owner and strip): _select_points(batch, points)
            for (threshold, owner), batch in sample.percentiles.items()
            if owner in (None, forecast)
        }
        grid = crop_grid(sample.grid, (rows, slice(None)))
        truth, valid = _select_points(sample.truth, points), np.ascontiguousarray(sample.valid[:, points])
        yield strip, Sample(truth, grid, partition, valid, sample.mask_indices, percentiles)


def _select_points(batch: FieldBatch, points: slice) -> FieldBatch:
    """Return `points` of the batch. A threshold with one value for all points is returned unchanged."""
    if batch.values.shape[1] == 1:
        return batch
    return replace(batch, values=np.ascontiguousarray(batch.values[:, points]))
