"""Process-level settings: tuning of the memory allocator, and the forking of child processes."""

import ctypes
import multiprocessing
import platform
import signal
import sys

# Parameters of mallopt, from glibc's malloc.h.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -2, -3, -4, -8
# An option of prctl, from linux/prctl.h.
PR_SET_PDEATHSIG = 1
# The C library, once `configure_allocator` has changed its settings.
_configured_libraries: list[ctypes.CDLL] = []


def configure_allocator() -> None:
    """Make glibc retain freed memory. Call this only in a process that wxverify owns.

    By default glibc returns each block's arrays to the system, and the next block pays for page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        _configured_libraries[:] = [ctypes.CDLL(None)]
        mallopt = _configured_libraries[0].mallopt
        # Use the main heap for all threads and sizes, because no other arena can grow large enough.
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**30)
        mallopt(M_TOP_PAD, 64 * 2**20)


def stop_retaining_memory() -> None:
    """Return arrays of 4 MiB or more to the system when they are freed, despite `configure_allocator`."""
    for library in _configured_libraries:
        library.mallopt(M_MMAP_MAX, 2**16)
        library.mallopt(M_MMAP_THRESHOLD, 4 * 2**20)


def release_free_memory() -> None:
    """Return the memory that has been retained because of `configure_allocator` to the system."""
    for library in _configured_libraries:
        library.malloc_trim(0)


def can_fork() -> bool:
    """Return whether this process can fork workers, which is safe only on Linux.

    Unlike spawning, forking starts immediately and needs no `__main__` guard in the user's script.
    """
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def attach_to_parent_process() -> None:
    """Leave Ctrl-C to the parent of this forked process, and have the kernel kill it if the parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
