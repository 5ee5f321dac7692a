"""Determines the cores and memory that a run may use: those of its batch allocation, not of the node."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from verify.core.errors import InputError
from verify.sources.cache_limits import CacheLimits

SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT])(i?)B?", re.IGNORECASE)
BLOCK_MEMORY = 2**29
# The memory of Python and the libraries, in the main process and the one that renders the scorecard.
FIXED_OVERHEAD = 400_000_000
PROCESS_CGROUP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Resources:
    workers: int
    memory: int  # bytes, for the arrays of all workers together
    block_memory: int  # bytes, the limit for a block of several cases
    scheduler: Any = None  # of dask.distributed: an address, a scheduler file, a cluster or a client
    has_explicit_memory: bool = False
    memory_limit: float = field(default=math.inf, compare=False)  # bytes, above which a run is refused

    @classmethod
    def from_options(
        cls, workers: int | None = None, memory: str | int | None = None, scheduler: Any = None
    ) -> "Resources":
        """Resolve the user's options. An option that is None defaults to the allocation's limit."""
        if workers is not None and workers < 1:
            raise InputError(f"workers: the value must be at least 1, but is {workers}.")
        if scheduler is None and workers is None:
            scheduler = _get_current_client()
        # A cluster's worker count varies, so `memory` then applies to one thread.
        workers = 1 if scheduler is not None else workers or count_available_cores()
        if memory is not None:
            return cls(
                workers,
                parse_size(memory),
                parse_size(memory) // workers,
                scheduler,
                has_explicit_memory=True,
                memory_limit=parse_size(memory),
            )
        # The other half is for the libraries, the sums and the files' caches.
        field_memory = get_memory_limit() // 2
        # A single worker may use more. The memory of a cluster's workers is unknown.
        limit = max(field_memory, 2 * field_memory - FIXED_OVERHEAD) if scheduler is None else math.inf
        return cls(
            workers, field_memory, min(BLOCK_MEMORY, field_memory // workers), scheduler, memory_limit=limit
        )

    def compute_cache_limits(self, source_count: int) -> CacheLimits:
        """Return limits under which each kind of cache takes at most a quarter of `memory`."""
        total_bytes, default = self.memory // 4, CacheLimits()
        channel_bytes, task_bytes = total_bytes // self.workers, total_bytes // source_count
        if self.has_explicit_memory:
            return CacheLimits(channel_bytes, task_bytes)
        return CacheLimits(min(channel_bytes, default.channel_bytes), min(task_bytes, default.task_bytes))


def _get_current_client() -> Any:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def _read_environment_limits(*names: str) -> list[int]:
    """Return the values of those environment variables in `names` that are positive integers."""
    return [int(text) for name in names if (text := os.environ.get(name, "")).isdigit() and int(text)]


def count_available_cores() -> int:
    from dask.system import CPU_COUNT  # respects CPU affinity and cgroups

    return min(
        [
            CPU_COUNT,
            *_read_environment_limits("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN"),
        ]
    )


def get_memory_limit() -> int:
    limits = [size * 2**20 for size in _read_environment_limits("SLURM_MEM_PER_NODE")]
    limits += [
        size * 2**20 * count_available_cores() for size in _read_environment_limits("SLURM_MEM_PER_CPU")
    ]
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min([*limits, *_iter_cgroup_limits()], default=2**33)


def _iter_cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's cgroup and its ancestors, where schedulers set the job's limit."""
    for line in PROCESS_CGROUP_FILE.read_text().splitlines() if PROCESS_CGROUP_FILE.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for directory in (Path(group), *Path(group).parents) if controller in ("", "memory") else ():
            with suppress(OSError, ValueError):  # no file, or "max"
                yield int((CGROUP_ROOT / controller / directory.relative_to("/") / name).read_text())


def parse_size(size: str | int) -> int:
    """Return the bytes in a size such as "500MB" or "8GiB"."""
    if isinstance(size, int):
        return size
    match = SIZE_PATTERN.fullmatch(size.strip())
    if match is None:
        raise InputError(f'memory: "{size}" is not a size. Write it like 500MB or 8GiB.')
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2].upper()) + 1))
