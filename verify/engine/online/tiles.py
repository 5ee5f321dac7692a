"""Map tiles of streamed cases.

Batches arrive in any order and in any process, but compared systems need tiles of the same initial times.
Each tile therefore has a single initial time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regions.grids import Grid
from verify.core.case_index import CaseIndex, find_indices
from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.engine.jobs import Job
from verify.engine.map_selection import DEFAULT_VARIABLE_COUNT, build_map_metadata, find_unmappable_reason
from verify.engine.map_tiles import TileBlock, compute_tile
from verify.pairing.pairs import PairedFields
from verify.recipe.schema import Recipe


@dataclass(frozen=True, eq=False)
class StreamedTile:
    variable_key: str
    fingerprint: int
    content: bytes
    grid_file: str
    grid: Grid


def is_mapped(pair: PairedFields, recipe: Recipe, variables: tuple[str, ...]) -> bool:
    """Return whether `recipe` maps the variable of `pair`, which is one of `variables`."""
    if recipe.maps is None or pair.variable not in (
        recipe.maps.variables or variables[:DEFAULT_VARIABLE_COUNT]
    ):
        return False
    reason = find_unmappable_reason(pair, recipe)
    if reason and recipe.maps.variables:
        raise InputError(f'maps: "{pair.variable}" cannot be mapped: {reason}. Remove it from maps.')
    return not reason


def add_map_metadata(job: Job, recipe: Recipe) -> Job:
    """Select the mapped lead times and levels of `job`, whose schedule has all lead times of the model."""
    assert recipe.maps is not None
    schedule, period = job.pair.schedule, job.pair.truth.accumulation_period
    is_paired = np.ones((1, len(schedule.leads), len(schedule.levels)), bool)
    if isinstance(period, np.timedelta64) and period.dtype == schedule.leads.dtype == "m8[s]":
        is_paired[:, schedule.leads < period] = False
    maps = build_map_metadata(replace(job.pair, schedule=replace(schedule, is_paired=is_paired)), recipe.maps)
    return replace(job, metadata=job.metadata.model_copy(update={"maps": maps}))


def iter_tiles(job: Job, cases: CaseIndex, systems: tuple[str, ...]) -> Iterator[StreamedTile]:
    """Yield a tile for each initial time and mapped lead time of `cases`."""
    maps, schedule = job.metadata.maps, job.pair.schedule
    if maps is None or job.sampling.probabilities:
        return
    shape = (1, len(schedule.leads), len(schedule.levels))
    for lead_index in maps.leads:
        selected = cases[cases.lead == schedule.leads[lead_index]]
        if not maps.sections:
            selected = selected[np.isin(selected.level, schedule.levels[maps.levels])]
        for init in np.unique(selected.init):
            tile_cases = selected[selected.init == init]
            indices = lead_index * shape[2] + find_indices(schedule.levels, tile_cases.level)
            tile_schedule = replace(schedule, inits=np.array([init]), is_paired=np.ones(shape, bool))
            reads = [(tile_cases[index : index + 1], systems) for index in range(len(tile_cases))]
            content = compute_tile(
                replace(job, pair=replace(job.pair, schedule=tile_schedule)),
                TileBlock(0, indices, systems, 0, 0, reads),
            )
            fingerprint = compute_digest(np.frombuffer(content, np.uint8))
            yield StreamedTile(job.metadata.key, fingerprint, content, maps.grid_file, job.pair.truth.grid)
