"""Climatological fields in the user's cache directory, shared by workers and by later runs."""

import contextlib
import math
import os
import shutil
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

import regions
from verify.core.errors import InputError
from verify.core.hashing import compute_digest, generate_unique_token, get_file_state

SIZE_VARIABLE, DEFAULT_GIGABYTES = "WXVERIFY_CACHE_GB", 10.0
RETENTION_SECONDS = 90 * 86400
# The fraction of the size limit that a process writes between two evictions.
EVICTION_INTERVAL = 1 / 32
CHECKSUM_BYTES = 4
# The packages whose code determines the values of a paired field.
READING_PACKAGES = ("core", "kernels", "sources", "regridding", "pairing")


@cache
def compute_code_digest() -> int:
    """Return a digest that changes with the code that reads, pairs and pools fields."""
    directories = [
        Path(regions.__path__[0]),
        *(Path(__file__).parents[2] / name for name in READING_PACKAGES),
    ]
    files = sorted(str(path) for directory in directories for path in directory.rglob("*.py"))
    return compute_digest([get_file_state(path) for path in files], version("numpy"))


def _read_size_limit() -> float:
    text = os.environ.get(SIZE_VARIABLE) or str(DEFAULT_GIGABYTES)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f'{SIZE_VARIABLE}: "{text}" is not a size. Set it to a number of gigabytes, or to 0.')


@dataclass
class DiskCache:
    """A size-limited LRU cache of arrays. An entry that cannot be read or written is computed again.

    An entry's name is "group/file". Writes are atomic, so processes share the cache without a lock.
    """

    directory: str
    max_bytes: float
    _bytes_since_eviction: float = math.inf

    @classmethod
    def from_environment(cls, name: str) -> "DiskCache":
        root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
        return cls(str(Path(root, "wxverify", name)), _read_size_limit())

    def read_or_compute(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return a flat float64 array, which is verified by its checksum."""
        path = f"{self.directory}/{name}"
        # pathlib would cost as much as reading a small field.
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            checksum, content = file.read(CHECKSUM_BYTES), file.readall()
            if content and zlib.crc32(content) == int.from_bytes(checksum):
                with contextlib.suppress(OSError):
                    os.utime(path)
                return np.frombuffer(content)
        values = np.ascontiguousarray(compute(), np.float64).ravel()
        self._write_entry(
            Path(path),
            values.nbytes,
            lambda target: target.write_bytes(
                zlib.crc32(values.data).to_bytes(CHECKSUM_BYTES) + values.tobytes()
            ),
        )
        return values

    def map_or_compute(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return an array of any shape as a read-only memory map, or in memory if it cannot be stored."""
        path = Path(self.directory, f"{name}.npy")
        with contextlib.suppress(OSError, ValueError, EOFError):
            os.utime(path)
            return np.asarray(np.load(path, mmap_mode="r"))
        values = compute()
        self._write_entry(path, values.nbytes, lambda target: np.save(target, values))
        return values

    def remove_group(self, group: str) -> None:
        shutil.rmtree(Path(self.directory, group), ignore_errors=True)

    def _write_entry(self, path: Path, byte_count: int, write: Callable[[Path], object]) -> None:
        if byte_count > self.max_bytes:
            return
        temporary_path = path.with_name(f"{generate_unique_token()}.{path.name}")
        try:
            if self._bytes_since_eviction > EVICTION_INTERVAL * self.max_bytes:
                self._evict_entries()
            Path(self.directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            write(temporary_path)
            temporary_path.replace(path)
            self._bytes_since_eviction += byte_count
        except OSError:
            with contextlib.suppress(OSError):
                temporary_path.unlink()

    def _evict_entries(self) -> None:
        """Delete the expired entries, and the least recently used ones that exceed the size limit."""
        self._bytes_since_eviction, entries = 0, []
        for path in Path(self.directory).glob("*/*"):
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        total_bytes, expiry_time = 0, time.time() - RETENTION_SECONDS
        for use_time, byte_count, path in sorted(entries, reverse=True):
            total_bytes += byte_count
            if total_bytes > self.max_bytes or use_time < expiry_time:
                with contextlib.suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()  # fails unless the group is empty
