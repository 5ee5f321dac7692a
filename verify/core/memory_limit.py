"""The memory limit of a run, which a step checks before it allocates arrays as large as a grid."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from verify.core.errors import InputError

# A step that needs no more than this is part of the fixed overhead, and runs under any limit.
NEGLIGIBLE_BYTES = 32_000_000
_limit: ContextVar[float] = ContextVar("memory_limit", default=math.inf)


@contextmanager
def set_memory_limit(byte_count: float) -> Iterator[None]:
    token = _limit.set(byte_count)
    try:
        yield
    finally:
        _limit.reset(token)


def require_memory(byte_count: int, subject: str, remedy: str) -> None:
    """Raise InputError if `subject` needs more than the limit. `remedy` is the alternative to more memory."""
    if byte_count > max(_limit.get(), NEGLIGIBLE_BYTES):
        size = f"{math.ceil(byte_count / 1e7) * 10}MB"
        raise InputError(
            f"{subject} needs {size} of memory, but the limit is {_limit.get() / 1e6:.6g}MB. "
            f"Run with  --memory {size}  on a machine that has it, or {remedy}."
        )
