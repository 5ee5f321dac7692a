"""The two locks of an output directory.

Both are POSIX record locks: they work on NFS, forked workers do not inherit them, and the kernel
releases them when a process is killed. They belong to a process, so its threads are tracked here.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fasteners import InterProcessReaderWriterLock

from verify.core.errors import InputError
from verify.store.manifest import SUMS_DIRECTORY


class DirectoryInUseError(InputError):
    def __init__(self, output_directory: Path) -> None:
        super().__init__(
            f"{output_directory} is locked by another wxverify run that is still in progress. "
            "Wait until it ends, or choose another output directory."
        )


class DirectoryLock:
    """Acquire the run lock only while holding the report lock, so that probing it never fails a run."""

    def __init__(self, output_directory: Path) -> None:
        self._directory = output_directory
        self._report_file = InterProcessReaderWriterLock(output_directory / SUMS_DIRECTORY / "report.lock")
        self._run_file = InterProcessReaderWriterLock(output_directory / SUMS_DIRECTORY / "run.lock")
        self._report_mutex, self._report_depth = threading.RLock(), 0
        self._run_mutex, self._run_is_shared = threading.Lock(), False
        self._run_threads: list[int] = []

    def _acquire_file(self, file: InterProcessReaderWriterLock, *, shared: bool, blocking: bool) -> bool:
        try:
            return bool((file.acquire_read_lock if shared else file.acquire_write_lock)(blocking=blocking))
        except (OSError, threading.ThreadError) as error:
            raise InputError(
                f"{self._directory}: cannot be written and locked ({error}). Choose a writable "
                "output directory on a file system that supports POSIX locks."
            ) from error

    @contextmanager
    def lock_report(self) -> Iterator[None]:
        """Wait for exclusive access to the manifest and the output files. Reentrant."""
        with self._report_mutex:
            if not self._report_depth:
                self._acquire_file(self._report_file, shared=False, blocking=True)
            self._report_depth += 1
            try:
                yield
            finally:
                self._report_depth -= 1
                if not self._report_depth:
                    self._report_file.release_write_lock()

    @contextmanager
    def lock_run(self, *, shared: bool = False) -> Iterator[None]:
        """Hold the right to add sums, or raise `DirectoryInUseError`. Shards pass `shared=True`."""
        thread = threading.get_ident()
        with self.lock_report(), self._run_mutex:
            if self._run_threads:
                is_acquired = shared if self._run_is_shared else thread in self._run_threads
            else:
                is_acquired = self._acquire_file(self._run_file, shared=shared, blocking=False)
                self._run_is_shared = shared
                if not is_acquired:
                    # fasteners keeps the file open after a failed attempt.
                    self._run_file.release_write_lock()
            if not is_acquired:
                raise DirectoryInUseError(self._directory)
            self._run_threads.append(thread)
        try:
            yield
        finally:
            with self._run_mutex:
                self._run_threads.remove(thread)
                if not self._run_threads:
                    self._run_file.release_write_lock()


_locks: dict[tuple[int, Path], DirectoryLock] = {}


def get_directory_lock(output_directory: Path) -> DirectoryLock:
    """Return this process's only lock object for a directory, by whichever path it is named."""
    resolved = output_directory.resolve()
    return _locks.setdefault((os.getpid(), resolved), DirectoryLock(resolved))
