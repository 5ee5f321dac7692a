"""Identifies each case of a block by the values of its fields, wherever those were read from."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from regions.grids import Grid, PointGrid
from verify.core.field_batch import FieldBatch
from verify.core.hashing import hash_text
from verify.kernels.field_hashes import hash_rows
from verify.metrics.sample import CommonSample, Sample, ValidatedBatch, build_sample
from verify.regridding.stations import is_station_list
from verify.store.identities import hash_columns, mix_bits

# Keys are computed in batches, because the temporary arrays are six times as large.
KEY_BATCH_SIZE = 2**15


def identify_cases(common_sample: CommonSample, systems: Iterable[str]) -> dict[str, np.ndarray]:
    """Return each system's (case, 3) identities, with the columns of `verify.store.identities`."""
    sample = common_sample.sample
    truth_rows = sample.truth.rows[:, 0]
    rows = np.tile(truth_rows, (2, 1))
    # The first mask includes every point.
    mask_indices = np.stack([np.zeros_like(sample.mask_indices), sample.mask_indices])
    truth, scored = mix_bits(_hash_fields(sample.truth, rows, mask_indices, sample))
    forecast_masks = mask_indices[0]
    if is_station_list(sample.grid):
        # A forecast also has values at the stations that report only at other times. They are not hashed.
        sample = build_sample(ValidatedBatch.from_batch(sample.truth), [], sample.grid, sample.partition)
        forecast_masks = sample.mask_indices
    return {
        name: np.column_stack(
            [truth, scored, _hash_members(common_sample.forecasts[name], forecast_masks, sample)]
        )
        for name in systems
    }


def _hash_members(batch: FieldBatch, mask_indices: np.ndarray, sample: Sample) -> np.ndarray:
    rows = batch.get_rows_by_member()
    hashes = _hash_fields(batch, rows, np.broadcast_to(mask_indices[:, None], rows.shape), sample)
    by_member = mix_bits(hashes ^ mix_bits(np.arange(rows.shape[1], dtype=np.uint64)))
    return mix_bits(by_member.sum(axis=1, where=rows >= 0))


def _hash_fields(batch: FieldBatch, rows: np.ndarray, mask_indices: np.ndarray, sample: Sample) -> np.ndarray:
    """Hash each distinct pair of row and mask once. A negative row, which is a missing field, gives 0."""
    hashes, is_present = np.zeros(rows.shape, np.uint64), rows >= 0
    codes = rows[is_present].astype(np.int64) * len(sample.valid) + mask_indices[is_present]
    distinct = np.unique(codes) if len(codes) > 1 else codes
    inverse = distinct.searchsorted(codes)
    distinct_rows, distinct_masks = np.divmod(distinct, len(sample.valid))
    keys = build_point_keys(sample.grid)
    is_complete = np.zeros(len(distinct), bool)
    if batch.validity:
        is_complete = (distinct_masks == 0) & (batch.validity.missing_counts[distinct_rows] == 0)
    distinct_hashes = hash_rows(batch.values, distinct_rows, sample.valid, distinct_masks, is_complete, keys)
    hashes[is_present] = distinct_hashes[inverse]
    return hashes


@lru_cache(maxsize=2)
def build_point_keys(grid: Grid) -> np.ndarray:
    """Return an odd uint32 for each point. A station's key does not depend on the other stations."""
    keys, labels = np.empty(np.prod(grid.shape), np.uint32), None
    if isinstance(grid, PointGrid) and is_station_list(grid):
        if grid.names is not None:
            labels = np.array([hash_text(str(name)) for name in grid.names], np.uint64)
        elif (lat_lon := grid.get_lat_lon()) is not None:
            labels = hash_columns([np.asarray(axis, np.float64) for axis in lat_lon])
    for start in range(0, len(keys), KEY_BATCH_SIZE):
        points = np.arange(start, min(start + KEY_BATCH_SIZE, len(keys)), dtype=np.uint64)
        keys[points] = mix_bits(points if labels is None else labels[points]) >> np.uint64(32) | np.uint64(1)
    return keys
