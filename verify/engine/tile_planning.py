"""Plans a run's map tiles: their batches of initial times, their shards, and which are already stored."""

import itertools
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from verify.core.atomic_io import NPZ_READ_ERRORS, write_atomically
from verify.core.hashing import compute_digest
from verify.engine.block_sums import list_read_requests
from verify.engine.blocks import estimate_read_bytes, plan_blocks
from verify.engine.incremental import get_job_cases
from verify.engine.jobs import Job
from verify.engine.map_tiles import TileBlock
from verify.engine.memory import estimate_tile_memory
from verify.engine.shards import Shard
from verify.store.grid_serialization import serialize_grid
from verify.store.tile_layout import get_tile_filename, get_tile_key

MAX_BATCHES = 32


def _iter_tile_masks(jobs: list[Job], shard: Shard) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the job index and the (init, lead, level) mask of each tile that belongs to `shard`."""
    shard_numbers = itertools.cycle(range(1, shard.count + 1))
    for job_index, job in enumerate(jobs):
        if (map_metadata := job.metadata.maps) is None:
            continue
        paired = job.pair.schedule.is_paired
        levels = slice(None) if map_metadata.sections else map_metadata.levels
        for lead in map_metadata.leads:
            cases = np.zeros_like(paired[:, lead])
            cases[:, levels] = paired[:, lead][:, levels]
            inits = np.flatnonzero(cases.any(axis=1))
            # Batches have equal length, so a daily run usually changes only the last one.
            length = max(1, math.ceil(len(inits) / MAX_BATCHES))
            for start in range(0, len(inits), length):
                if next(shard_numbers) == shard.number:
                    batch, case_mask = inits[start : start + length], np.zeros_like(paired)
                    case_mask[batch, lead] = cases[batch]
                    yield job_index, case_mask


def estimate_tile_read_bytes(jobs: list[Job], shard: Shard | None = None) -> int:
    """Return the bytes that are read to compute the map tiles."""
    return sum(
        estimate_read_bytes(jobs[job_index], case_mask)
        for job_index, case_mask in _iter_tile_masks(jobs, shard or Shard())
    )


def plan_tiles(jobs: list[Job], shard: Shard, sums_directory: Path, memory: int) -> Iterator[TileBlock]:
    for job_index, case_mask in _iter_tile_masks(jobs, shard):
        job = jobs[job_index]
        systems = tuple(name for name in job.pair.systems if name not in job.sampling.probabilities)
        fingerprint = _compute_tile_fingerprint(job, case_mask)
        is_stored = _is_intact(
            sums_directory / get_tile_filename(get_tile_key(job.metadata.key), fingerprint)
        )
        blocks = (
            () if is_stored else plan_blocks(job_index, job, case_mask, memory - estimate_tile_memory(job))
        )
        reads = [(get_job_cases(job, block.case_indices), block.systems) for block in blocks]
        yield TileBlock(
            job_index,
            np.flatnonzero(case_mask),
            systems,
            estimate_read_bytes(job, case_mask),
            fingerprint,
            reads,
        )


def _compute_tile_fingerprint(job: Job, case_mask: np.ndarray) -> int:
    map_metadata, schedule, case_indices = job.metadata.maps, job.pair.schedule, np.flatnonzero(case_mask)
    assert map_metadata is not None
    _, leads, levels = np.unravel_index(case_indices, case_mask.shape)
    inputs = []
    for level in np.unique(levels):
        cases = get_job_cases(job, case_indices[levels == level])
        systems = [
            name for name, is_available in schedule.availability.items() if is_available[leads[0], level]
        ]
        inputs += [
            cases,
            systems,
            [
                reader.get_fingerprints(requested)
                for reader, requested in list_read_requests(job, cases, systems)
            ],
        ]
    return compute_digest(
        job.fingerprints, leads[0], schedule.levels, map_metadata.levels, map_metadata.sections, inputs
    )


def _is_intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as file:
            return file.testzip() is None
    except NPZ_READ_ERRORS:
        return False


def save_map_grids(jobs: list[Job], sums_directory: Path) -> None:
    """Save the grid of each mapped variable, so that a report needs no input file."""
    grids = {job.metadata.maps.grid_file: job.pair.truth.grid for job in jobs if job.metadata.maps}
    for name, grid in grids.items():
        with write_atomically(sums_directory / name) as file:
            serialize_grid(grid)[1].to_netcdf(file, engine="netcdf4")
