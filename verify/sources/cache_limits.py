"""The memory limits of the caches of decoded channels and of computed dask tasks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class CacheLimits:
    channel_bytes: int = 2**29  # for all arrays of one process together
    task_bytes: int = 2**30  # for each dask-backed Dataset


# Worker threads share this object, and forked workers inherit it.
CACHE_LIMITS = CacheLimits()


@contextmanager
def apply_cache_limits(limits: CacheLimits) -> Iterator[None]:
    """Use `limits` in this process until the block ends."""
    previous = dict(vars(CACHE_LIMITS))
    vars(CACHE_LIMITS).update(vars(limits))
    try:
        yield
    finally:
        vars(CACHE_LIMITS).update(previous)
