"""Estimates the memory of a run, refuses a run that cannot fit, and divides the limit among the workers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from verify.core.fields import Field
from verify.core.memory_limit import require_memory
from verify.engine.jobs import Job
from verify.engine.resources import Resources
from verify.metrics.base import Statistic
from verify.metrics.categorical import ContingencyTable, is_search_faster
from verify.metrics.conditions import ConditionalStatistic
from verify.metrics.events import Event, EventStatistic, expand_edges
from verify.regridding.regridder import count_regridder_bytes
from verify.store.tile_layout import ROWS_PER_SYSTEM

# The copies that are made while one source is decoded and converted, relative to its fields.
READ_COPY_FACTOR = 1.5
# Bytes for each point: a case's validity masks, the hash keys of a grid, and an ensemble's mean and variance.
MASK_BYTES, HASH_KEY_BYTES, MOMENT_BYTES = 2, 4, 16
# The worker holds a tile's sums and its file content; the parent holds the received and unpickled content.
TILE_COPY_FACTOR = 4
# The least room for fields, relative to the memory for decoding. With less, a chunk is decoded too often.
MIN_FIELD_FRACTION = 1 / 8
# The part of the limit that `Resources.compute_cache_limits` gives to chunks with several variables.
CACHE_FRACTION = 0.25


@dataclass(frozen=True)
class BlockMemory:
    """The bytes that a block of one job needs. Its peak is either during reading or during summing."""

    fields: int  # for each case, as they are read
    case: int  # for each case, while the statistics are computed
    decoding: int  # for the largest stored chunk, however few of its cases are read

    @property
    def minimum(self) -> int:
        """The bytes of the smallest block. It has room for many cases of a chunk that contains many."""
        return max(self.case, self.decoding + max(self.fields, int(MIN_FIELD_FRACTION * self.decoding)))

    def count_cases(self, limit: int) -> int:
        """Return the most cases that fit in `limit` bytes, and at least 1."""
        by_reading = (limit - self.decoding) // max(self.fields, 1)
        # A limit below one chunk is accepted only if the chunk is negligible.
        return max(1, min(limit // self.case, by_reading if self.decoding < limit else limit))


def _list_fields(job: Job) -> list[Field]:
    return [job.pair.truth, *job.pair.systems.values()]


def estimate_block_memory(job: Job) -> BlockMemory:
    fields, point_count = _list_fields(job), len(job.partition.weights)
    sizes = [field.member_count * field.storage.field_bytes for field in fields]
    retained, scratch = _estimate_statistic_bytes(job)
    case_bytes = sum(sizes) + point_count * (MASK_BYTES + retained)
    case_bytes += max(READ_COPY_FACTOR * max(sizes), point_count * scratch)
    return BlockMemory(sum(sizes), int(case_bytes), max(field.storage.decoding_bytes for field in fields))


def _estimate_statistic_bytes(job: Job) -> tuple[float, float]:
    """Return the bytes for each point and case that last until the block ends, and the largest temporary."""
    systems, grid = job.pair.systems.values(), job.pair.truth.grid
    member_count = max(field.member_count for field in systems)
    statistics = [item for item in job.statistics if not isinstance(item, ConditionalStatistic)]
    declared = {item: item.get_working_memory(grid) for item in statistics}
    scratch = max((item.scratch + item.per_member * member_count for item in declared.values()), default=0)
    retained = sum(
        item.shared + len(systems) * (item.per_system + item.per_system_member * member_count)
        for item in declared.values()
    )
    # The declarations are for float32 fields.
    factor = 2 if max(field.storage.field_bytes for field in systems) >= 8 * math.prod(grid.shape) else 1
    cached = _count_events([item for item in statistics if declared[item].caches_events], member_count) * sum(
        4 * (math.ceil(field.member_count / 32) + (field.member_count > 1)) for field in _list_fields(job)
    )
    cached += MOMENT_BYTES * sum(field.member_count > 1 for field in systems)
    # A condition's sample has its own cache, and only one such sample exists at a time.
    sample_count = 2 if job.conditions.fields else 1
    return sample_count * (factor * retained + cached) + job.conditions.bytes_per_point, factor * scratch


def _count_events(statistics: Sequence[Statistic], member_count: int) -> int:
    """Count the distinct threshold events whose masks are cached."""
    tables = {
        item
        for item in statistics
        if isinstance(item, ContingencyTable) and isinstance(item.threshold, float)
    }
    searched = tables if is_search_faster(len(tables), member_count) else set()
    events = {item.event for item in statistics if isinstance(item, EventStatistic) and item not in searched}
    edges = (edge for item in statistics for edge in expand_edges(getattr(item, "edges", ())))
    return len(events.union(map(Event, edges)))


def estimate_tile_memory(job: Job) -> int:
    """Return the bytes that one map tile of `job` needs, excluding the input fields."""
    if job.metadata.maps is None:
        return 0
    level_bytes = 8 * ROWS_PER_SYSTEM * len(job.pair.systems) * len(job.partition.weights)
    return (TILE_COPY_FACTOR * len(job.metadata.maps.levels) + 1) * level_bytes


def estimate_worker_bytes(job: Job) -> int:
    """Return the least memory with which a worker can run `job`."""
    return estimate_block_memory(job).minimum + estimate_tile_memory(job) + _count_key_bytes([job])


def _count_key_bytes(jobs: Sequence[Job]) -> int:
    return HASH_KEY_BYTES * max(len(job.partition.weights) for job in jobs)


def estimate_shared_bytes(jobs: Sequence[Job]) -> int:
    """Return the bytes of the point weights, regridding weights and thresholds that all workers share."""
    arrays = [job.partition.weights for job in jobs]
    arrays += [batch.values for job in jobs for batch in job.sampling.percentiles.values()]
    index_bytes = [max(field.storage.index_bytes for field in _list_fields(job)) for job in jobs]
    regridding_bytes = sum(index_bytes) + count_regridder_bytes() if any(index_bytes) else 0
    return sum({id(array): array.nbytes for array in arrays}.values()) + regridding_bytes


def check_memory(jobs: Sequence[Job], overhead: int = 0) -> None:
    """Raise InputError if the memory limit is too low for one worker, one case and `overhead` bytes."""
    job = max(jobs, key=estimate_worker_bytes)
    memory, field = (
        estimate_block_memory(job),
        max(_list_fields(job), key=lambda item: item.storage.decoding_bytes),
    )
    if memory.minimum > memory.case:
        subject = f'{field.origin}: decoding one chunk of "{job.pair.variable}"'
        remedy = "store the variable in smaller chunks, such as one field in each"
    else:
        subject = f'Scoring one case of "{job.pair.variable}" on its {job.pair.truth.grid}'
        remedy = "use fewer systems, metrics or maps in one run, or a coarser grid"
    byte_count = (estimate_shared_bytes(jobs) + estimate_worker_bytes(job)) / _get_array_fraction(jobs)
    require_memory(overhead + math.ceil(byte_count), subject, remedy)


def _get_array_fraction(jobs: Sequence[Job]) -> float:
    """Return the part of the limit that the cache of chunks leaves."""
    has_cache = any(field.storage.shares_chunks for job in jobs for field in _list_fields(job))
    return 1 - CACHE_FRACTION if has_cache else 1


def fit_resources(jobs: Sequence[Job], resources: Resources) -> Resources:
    """Return the worker count that fits, with the `memory` that remains for their blocks."""
    check_memory(jobs)
    memory = int(resources.memory * _get_array_fraction(jobs)) - estimate_shared_bytes(jobs)
    workers = max(1, min(resources.workers, memory // max(map(estimate_worker_bytes, jobs))))
    memory = max(1, memory - workers * _count_key_bytes(jobs))
    block_memory = min(resources.block_memory * resources.workers // workers, memory // workers)
    return replace(resources, workers=workers, memory=memory, block_memory=block_memory)
