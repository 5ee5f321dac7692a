"""Divides a run into shards. The division is deterministic, so each shard computes it independently."""

import re
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.engine.block_sums import list_read_requests
from verify.engine.blocks import (
    assign_chunk_indices,
    estimate_case_bytes,
    estimate_read_bytes,
    find_largest_system,
)
from verify.engine.incremental import get_job_cases
from verify.engine.jobs import Job
from verify.sources.fingerprints import restrict_to_stable_fingerprints

MAX_SHARDS = 10_000
# Every shard fingerprints this many cases, spread evenly over the run.
PROBE_CASE_COUNT = 1000


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count` equal parts of a run, counted from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def from_text(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if match is None or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise InputError(
                f'shard: "{text}" is not a valid shard. Write it like 3/8: the first number counts '
                f"from 1 up to the second, which is {MAX_SHARDS:,} at most."
            )
        return cls(int(match[1]), int(match[2]))

    def select_cases(self, jobs: list[Job]) -> list[np.ndarray]:
        """Return the shard's (init, lead, level) mask for each job.

        Each shard gets consecutive whole chunks with an equal share of the bytes. The division does not
        depend on worker count or memory, so shards can run on different node types.
        """
        sizes = [estimate_read_bytes(job) for job in jobs]
        total, starts = sum(sizes), accumulate(sizes, initial=0)
        return [
            self._select_job_cases(job, start, total) if size else np.zeros_like(job.pair.schedule.is_paired)
            for job, size, start in zip(jobs, sizes, starts, strict=False)
        ]

    def _select_job_cases(self, job: Job, start: int, total: int) -> np.ndarray:
        paired = job.pair.schedule.is_paired
        if self.count == 1:
            return paired
        largest = find_largest_system(job, job.pair.systems)
        sizes, chunks = paired * estimate_case_bytes(job), []
        for axis, chunk_indices in enumerate(assign_chunk_indices(job, largest, largest.storage.chunks)):
            _, chunk_starts, chunk = np.unique(chunk_indices, return_index=True, return_inverse=True)
            sizes = np.add.reduceat(sizes, chunk_starts, axis)
            chunks.append(chunk)
        # A chunk goes to the shard that contains its midpoint.
        midpoints = sizes.cumsum().reshape(sizes.shape)
        sizes //= 2
        midpoints -= sizes
        first, last = (total * number // self.count - start for number in (self.number - 1, self.number))
        return paired & ((midpoints > first) & (midpoints <= last))[np.ix_(*chunks)]


def hash_plan(jobs: list[Job], count: int) -> str:
    """Return the digest that shards must share for their sums to form one run."""
    work = [
        (
            job.metadata.model_dump_json(by_alias=True, exclude={"notes"}),
            job.fingerprints,
            job.pair.schedule.is_paired,
            estimate_case_bytes(job),
            find_largest_system(job, job.pair.systems).storage.chunks,
        )
        for job in jobs
    ]
    with restrict_to_stable_fingerprints():
        probes = (
            [_sample_fingerprints(job, PROBE_CASE_COUNT // len(jobs) + 1) for job in jobs]
            if count > 1
            else []
        )
    return f"{compute_digest(work, count, probes):016x}"


def _sample_fingerprints(job: Job, count: int) -> list[np.ndarray]:
    """Return the fingerprints of `count` cases, so that rewriting the inputs changes the plan's digest."""
    case_indices = np.flatnonzero(job.pair.schedule.is_paired)
    cases = get_job_cases(
        job, np.unique(case_indices[np.linspace(0, len(case_indices) - 1, count).astype(int)])
    )
    systems = list(job.pair.systems)
    requests = list_read_requests(job, cases, systems)[: 1 + len(systems)]
    return [reader.get_fingerprints(requested[reader.has_cases(requested)]) for reader, requested in requests]
