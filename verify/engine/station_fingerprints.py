"""Fingerprints of a case at stations, which the stations that report only at other times do not change."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from regions.grids import PointGrid
from regions.partition import Partition
from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.fields import FieldReader
from verify.core.hashing import compute_digest
from verify.engine.block_sums import list_read_requests
from verify.engine.content_identity import build_point_keys
from verify.engine.jobs import Job
from verify.kernels.field_hashes import hash_rows
from verify.metrics.sample import ValidatedBatch
from verify.regridding.fields import RegriddedReader
from verify.store.identities import hash_columns, mix_bits


def hash_station_reports(job: Job, cases: CaseIndex, truth: FieldBatch | None = None) -> np.ndarray:
    """Hash the values, positions and weights of the stations that report in each of `cases`.

    `truth` is the truth of the cases' sample, if it has already been read.
    """
    pair, valid_cases = job.pair, cases.to_valid_time()
    truth = truth or ValidatedBatch.from_batch(pair.truth.reader.read(valid_cases)).batch
    keys = _build_station_keys(pair.truth.grid, job.partition)
    all_points, rows = np.ones((1, len(keys)), np.uint8), truth.rows[:, 0].astype(np.int64)
    mask_indices, is_complete = np.zeros_like(rows), np.zeros(len(rows), bool)
    values = hash_rows(truth.values, rows.clip(min=0), all_points, mask_indices, is_complete, keys)
    values[rows < 0] = 0
    dropped = np.zeros(len(cases), np.uint64)
    if pair.reported is not None:
        # Dropped reports count against the coverage.
        is_dropped = _find_finite_points(pair.reported.reader.read(valid_cases)) & ~_find_finite_points(truth)
        dropped = is_dropped @ keys.astype(np.uint64)
    return hash_columns([values, dropped, np.full(len(cases), compute_digest(truth.precision), np.uint64)])


def list_station_input_fingerprints(job: Job, cases: CaseIndex, systems: Sequence[str]) -> list[np.ndarray]:
    """Return the fingerprints of the read requests that `hash_station_reports` does not cover."""
    requests = list_read_requests(job, cases, systems)[1 : -1 if job.pair.reported else None]
    return [_unwrap_interpolation(reader).get_fingerprints(requested) for reader, requested in requests]


def _unwrap_interpolation(reader: FieldReader) -> FieldReader:
    """Return the reader of the grid, if `reader` interpolates to each station regardless of the others."""
    if isinstance(reader, RegriddedReader) and reader.regridder.method:
        return reader.reader
    return reader


def _find_finite_points(batch: FieldBatch) -> np.ndarray:
    rows = batch.rows[:, 0]
    return np.asarray(np.isfinite(batch.values)[rows] & (rows >= 0)[:, None])


@lru_cache(maxsize=2)
def _build_station_keys(grid: PointGrid, partition: Partition) -> np.ndarray:
    """Return an odd uint32 for each station, from all that determines its forecast, regions and weight."""
    properties = [axis for axis in (grid.lat, grid.lon, grid.elevation) if axis is not None]
    columns = [np.asarray(axis, np.float64) for axis in (*properties, partition.weights)]
    labels = hash_columns([build_point_keys(grid).astype(np.uint64), *columns])
    return (mix_bits(labels) >> np.uint64(32)).astype(np.uint32) | np.uint32(1)
