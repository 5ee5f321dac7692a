"""Divides jobs into blocks of cases that align with the storage chunks and fit in memory."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from verify.core.fields import Field
from verify.engine.jobs import Job
from verify.engine.memory import estimate_block_memory

# Large enough to amortize a block's overhead, and small enough to divide a job evenly.
TARGET_BLOCK_BYTES = 96 * 2**20
# Even for large fields a block aims for this many cases, so that lead times share their truth fields.
MIN_TARGET_CASES = 24


@dataclass(frozen=True, eq=False)
class Block:
    """A unit of work: some cases of one job, and the systems that are available for them."""

    job_index: int
    case_indices: np.ndarray  # flat indices into the job's (init, lead, level) schedule
    systems: tuple[str, ...]
    read_bytes: int


def _get_field_bytes(field: Field) -> int:
    return field.member_count * field.storage.field_bytes


def estimate_case_bytes(job: Job) -> np.ndarray:
    """Return the bytes that are read for one case, as a (lead, level) array."""
    pair = job.pair
    system_bytes = sum(
        is_available * _get_field_bytes(pair.systems[name])
        for name, is_available in pair.schedule.availability.items()
    )
    case_bytes = np.asarray(_get_field_bytes(pair.truth) + system_bytes)
    return case_bytes if job.statistics else np.zeros_like(case_bytes)


def estimate_read_bytes(job: Job, case_mask: np.ndarray | None = None) -> int:
    """Return the bytes that are read for an (init, lead, level) `case_mask`, or for all paired cases."""
    case_mask = job.pair.schedule.is_paired if case_mask is None else case_mask
    return int((case_mask.sum(axis=0) * estimate_case_bytes(job)).sum())


def find_largest_system(job: Job, systems: Iterable[str]) -> Field:
    """Return the system with the most bytes per case. Block boundaries follow its chunks."""
    return max((job.pair.systems[name] for name in systems), key=_get_field_bytes)


def assign_chunk_indices(job: Job, field: Field, chunk_shape: Sequence[int]) -> list[np.ndarray]:
    """Return the chunk index of each scheduled init, lead and level, for chunks of `chunk_shape`."""
    schedule = job.pair.schedule
    stored = (field.inits, field.leads, field.levels)
    scheduled = (schedule.inits, schedule.leads, schedule.levels)
    return [
        np.searchsorted(stored_values, values) // step
        for stored_values, values, step in zip(stored, scheduled, chunk_shape, strict=True)
    ]


def _group_equal_patterns(patterns: np.ndarray) -> list[np.ndarray]:
    """Group the indices of the first axis whose slices of `patterns` are equal."""
    labels = np.unique(patterns.reshape(len(patterns), -1), axis=0, return_inverse=True)[1].ravel()
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]


def plan_blocks(
    job_index: int, job: Job, case_mask: np.ndarray, memory: int, max_memory: int = 0
) -> Iterator[Block]:
    """Yield blocks that cover `case_mask`, lazily because there can be millions.

    A block normally stays within `memory` bytes. It may grow to `max_memory` to hold whole chunks, because
    decoding part of a chunk costs as much as decoding all of it.
    """
    schedule, sizes = job.pair.schedule, estimate_case_bytes(job)
    availability = np.stack(list(schedule.availability.values()), axis=-1)
    default_cases, max_cases = map(estimate_block_memory(job).count_cases, (memory, max(memory, max_memory)))
    for leads, levels in itertools.product(
        _group_equal_patterns(availability), _group_equal_patterns(availability.swapaxes(0, 1))
    ):
        systems = tuple(
            name for name, is_available in schedule.availability.items() if is_available[leads[0], levels[0]]
        )
        if not systems:
            continue
        case_bytes, largest = int(sizes[leads[0], levels[0]]), find_largest_system(job, systems)
        member_count = max(job.pair.systems[name].member_count for name in systems)
        # Each block decodes whole chunks of the truth, so it should read at least as much other data.
        truth = job.pair.truth
        cases_per_truth_chunk = 2 * math.prod(truth.storage.chunks) * _get_field_bytes(truth) // case_bytes
        target_cases = max(
            min(default_cases, max(TARGET_BLOCK_BYTES // case_bytes, MIN_TARGET_CASES // member_count, 1)),
            min(max_cases, cases_per_truth_chunk),
        )
        axes = (np.flatnonzero(case_mask.any(axis=(1, 2))), leads, levels)
        block_shape = _choose_block_shape(
            largest.storage.chunks, tuple(map(len, axes)), target_cases, max_cases
        )
        axis_segments = [
            np.split(axis, np.flatnonzero(np.diff(chunk_indices[axis])) + 1)
            for axis, chunk_indices in zip(axes, assign_chunk_indices(job, largest, block_shape), strict=True)
        ]
        for segments in itertools.product(*axis_segments):
            box = np.ix_(*segments)
            case_indices = np.ravel_multi_index(box, case_mask.shape)[case_mask[box]]
            if len(case_indices):
                yield Block(job_index, case_indices, systems, len(case_indices) * case_bytes)


def _choose_block_shape(
    chunks: tuple[int, ...], sizes: tuple[int, ...], target_cases: int, max_cases: int
) -> list[int]:
    """Return a block's (init, lead, level) shape: whole chunks, unless that exceeds `max_cases`."""
    block_shape = list(chunks)

    def count_cases() -> int:
        return math.prod(map(min, block_shape, sizes))

    while count_cases() > max_cases:
        axis = max(range(3), key=lambda axis: min(block_shape[axis], sizes[axis]))
        block_shape[axis] = math.ceil(min(block_shape[axis], sizes[axis]) / 2)
    # Cases with equal valid times share a truth field, so the lead axis grows first, then the init axis.
    for axis, limit in ((1, 2 * math.sqrt(target_cases)), (0, math.inf), (1, math.inf), (2, math.inf)):
        while (
            block_shape[axis] < sizes[axis]
            and block_shape[axis] < limit
            and 2 * count_cases() <= target_cases
        ):
            block_shape[axis] *= 2
    return block_shape
