"""Estimates the shard count of a run, and the cores, memory and time that each job requests."""

import math
from dataclasses import dataclass

from verify.core.memory_limit import set_memory_limit
from verify.engine.blocks import estimate_read_bytes
from verify.engine.jobs import Job
from verify.engine.memory import check_memory, estimate_shared_bytes, estimate_worker_bytes
from verify.engine.resources import BLOCK_MEMORY, FIXED_OVERHEAD

# This throughput is conservative, because a shared file system is often slower than the kernels.
BYTES_PER_CORE_SECOND = 50e6
# A job requests MIN_JOB_SECONDS plus TIME_MARGIN times its estimated duration.
TIME_MARGIN, MIN_JOB_SECONDS = 2, 900
# Threads share one interpreter, so many small jobs are faster than a few wide ones.
MAX_DEFAULT_CORES = 8
MAX_DEFAULT_SHARDS = 1000  # Slurm's default limit on an array
BASE_MEMORY = 2**30
# Scoring holds a variable's sums, about four float64 values per statistic, in four copies.
SCORING_BYTES_PER_STATISTIC = 4 * 8 * 4
SCORED_BYTES_PER_SECOND = 50e6


@dataclass(frozen=True)
class Allocation:
    cores: int
    memory: int
    seconds: int


@dataclass(frozen=True)
class ResourceEstimate:
    bytes: int
    shards: int
    shard_seconds: float  # the estimated duration of one shard
    shard: Allocation
    report: Allocation


def estimate_resources(
    jobs: list[Job], seconds: int, shards: int | None, cores: int | None, memory: int | None
) -> ResourceEstimate:
    """Choose each of `shards`, `cores` and `memory` that is None. `seconds` is the queue's time limit."""
    total_bytes = sum(map(estimate_read_bytes, jobs))
    core_seconds = total_bytes / BYTES_PER_CORE_SECOND
    cores = cores or min(MAX_DEFAULT_CORES, math.ceil(core_seconds / (shards or 1) / MIN_JOB_SECONDS))
    shards = shards or min(MAX_DEFAULT_SHARDS, math.ceil(TIME_MARGIN * core_seconds / cores / seconds))
    shard_seconds = core_seconds / cores / shards
    # A run gives half of its allocation to fields.
    worker_bytes = max(BLOCK_MEMORY, *map(estimate_worker_bytes, jobs))
    memory = memory or BASE_MEMORY + 2 * (estimate_shared_bytes(jobs) + cores * worker_bytes)
    with set_memory_limit(memory):
        check_memory(jobs, FIXED_OVERHEAD)
    scoring_bytes = [_estimate_scoring_bytes(job) for job in jobs]

    def choose_time_limit(estimated_seconds: float) -> int:
        return min(seconds, MIN_JOB_SECONDS + math.ceil(TIME_MARGIN * estimated_seconds))

    report = Allocation(
        1,
        2 * BASE_MEMORY + max(scoring_bytes),
        choose_time_limit(sum(scoring_bytes) / SCORED_BYTES_PER_SECOND),
    )
    return ResourceEstimate(
        total_bytes,
        shards,
        shard_seconds,
        Allocation(cores, memory, choose_time_limit(shard_seconds)),
        report,
    )


def _estimate_scoring_bytes(job: Job) -> int:
    variable = job.metadata
    cell_count = math.prod(variable.shape) * len(variable.regions) * len(variable.availability)
    return cell_count * (1 + len(variable.statistics)) * SCORING_BYTES_PER_STATISTIC
