"""Computes map tiles: sums at each grid point over a batch of consecutive initial times at one lead time.

A sum over time cannot be split again, so one task computes a whole tile and adds its times in order. A tile
is never updated, and therefore does not depend on block sizes, shards or restarts.
"""

import io
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from regions.latitude_bands import build_latitude_bands
from verify.core.case_index import CaseIndex, find_indices
from verify.engine.block_sums import read_sample
from verify.engine.blocks import Block
from verify.engine.jobs import Job
from verify.engine.largest_errors import LargestErrors
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import CommonSample
from verify.regridding.stations import is_station_list
from verify.store.tile_layout import POINTS_PER_SLAB, ROWS_PER_SYSTEM, TILE_COMPONENTS


@dataclass(frozen=True, eq=False)
class TileBlock(Block):
    """The work of computing one tile."""

    fingerprint: int  # of everything that determines the tile's sums
    # The cases to read, with their systems, in time order. Empty if the tile is already stored.
    reads: list[tuple[CaseIndex, tuple[str, ...]]]


def compute_tile(job: Job, tile: TileBlock) -> bytes:
    """Return the content of the tile's file, which has the rows Σw, Σwe and Σwe² for each system."""
    map_metadata, schedule, grid = job.metadata.maps, job.pair.schedule, job.pair.truth.grid
    assert map_metadata is not None
    bands = build_latitude_bands(grid) if map_metadata.sections else None
    row_count = ROWS_PER_SYSTEM * len(tile.systems)
    point_sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((row_count, len(job.partition.weights))))
    zonal = np.zeros((row_count, len(schedule.levels), len(bands.centres) if bands else 0))
    # As for the scores, a case with a missing system counts only if that system is missing in every case.
    is_always_missing = np.ones((len(schedule.levels), len(tile.systems)), bool)
    largest_errors = LargestErrors() if is_station_list(grid) else None
    for cases, systems in tile.reads:
        common_sample, missing_cases = read_sample(job, cases, systems)
        weights = job.sampling.get_case_weights(cases)
        for case, level in enumerate(find_indices(schedule.levels, cases.level).tolist()):
            present = [name for name in systems if name not in missing_cases or not missing_cases[name][case]]
            is_missing = ~np.isin(tile.systems, present) | (common_sample.sample.truth.rows[case, 0] < 0)
            if (is_always_missing[level] & ~is_missing).any():
                is_always_missing[level] &= is_missing
                point_sums.pop(level, None)
                zonal[:, level] = 0
                if largest_errors:
                    largest_errors.discard_level(level)
            terms, truths = _compute_case_terms(
                job,
                common_sample,
                case,
                tile.systems,
                [] if (is_missing > is_always_missing[level]).any() else present,
            )
            if largest_errors and level in map_metadata.levels and weights[case]:
                for system, observed in truths.items():
                    errors = terms[ROWS_PER_SYSTEM * system + TILE_COMPONENTS.index("signed")]
                    largest_errors.add_case(level, system, cases.init[case], errors, observed)
            terms *= weights[case]
            if level in map_metadata.levels:
                point_sums[level] += terms
            if bands:
                zonal[:, level] += [bands.sum_by_band(row * job.partition.weights) for row in terms]
    slabs = {
        f"points-{level}-{start}": sums[:, start : start + POINTS_PER_SLAB]
        for level, sums in point_sums.items()
        for start in range(0, sums.shape[1], POINTS_PER_SLAB)
    }
    inits, leads, _ = np.unravel_index(tile.case_indices, schedule.is_paired.shape)
    metadata = {"lead": leads[0], "inits": schedule.inits[np.unique(inits)], "systems": tile.systems}
    metadata["absent"] = is_always_missing
    if largest_errors:
        metadata["largest_errors"] = largest_errors.to_array()
    file = io.BytesIO()
    np.savez(file, **metadata, **slabs, zonal=zonal, latitudes=bands.centres if bands else [])  # type: ignore[arg-type]
    return file.getvalue()


def _compute_case_terms(
    job: Job, common_sample: CommonSample, case: int, systems: tuple[str, ...], included_systems: list[str]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return one case's (row, point) contribution to the tile, and the truth by system index."""
    sample, analyses = common_sample.sample, job.pair.analyses
    valid = sample.valid[sample.mask_indices[case]].view(bool) & job.sampling.get_crop_mask(sample.grid)
    terms = np.zeros((len(systems), ROWS_PER_SYSTEM, len(valid)))
    truths = {}
    for index, (name, (weight, signed, squared)) in enumerate(zip(systems, terms, strict=True)):
        if name in included_systems and valid.any():
            truth = common_sample.forecasts[analyses[name].source] if name in analyses else sample.truth
            batches = compute_ensemble_mean(common_sample.forecasts[name], sample), truth
            forecast, observed = (batch.values[batch.rows[case, 0]] for batch in batches)
            weight[:], truths[index] = valid, observed
            np.subtract(forecast, observed, out=signed, where=valid, dtype=np.float64)
            np.square(signed, out=squared)
    return terms.reshape(-1, len(valid)), truths
