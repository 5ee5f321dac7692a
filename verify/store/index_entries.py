"""Index entries: the metadata and fingerprints of the sums that one run, append or compaction added.

An entry's file name has its range of initial times, so a report reads only the entries of its period.
"""

import hashlib
import io
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from verify.core.atomic_io import NPZ_READ_ERRORS, flush_file, write_atomically
from verify.core.errors import InputError
from verify.store.day_ranges import InitDayRange
from verify.store.manifest import Manifest, NewerFormatError

# "run": written for a run. "added": appended without a run; its recipe extends the current one.
# "head": written by a merge or prune; it has no sums, and its recipe replaces the current one.
EntryKind = Literal["run", "added", "head"]
ENTRY_FILENAME_PATTERN = re.compile(r"index-(\d{8}-\d{8})-(\d+)-(run|added|head)-[0-9a-f]{16}\.npz")


@dataclass(frozen=True, eq=False)
class IndexEntry:
    kind: EntryKind
    manifest: Manifest  # `started` is the entry's time
    fingerprints: dict[str, np.ndarray]  # sorted, by variable key or tile key
    # For each fingerprint, when a run last used it. The newest row of a system and case is reported.
    times: dict[str, np.ndarray]

    @classmethod
    def from_fingerprints(
        cls, kind: EntryKind, manifest: Manifest, fingerprints: dict[str, np.ndarray]
    ) -> "IndexEntry":
        times = {key: np.full(len(values), manifest.started) for key, values in fingerprints.items()}
        return cls(kind, manifest, fingerprints, times)

    @property
    def day_range(self) -> InitDayRange:
        axes = [
            inits
            for variable in self.manifest.variables
            for inits in (variable.inits, variable.inventory.inits if variable.inventory else [])
            if inits
        ]
        return InitDayRange.from_times(np.concatenate(axes or [[0]]).astype("M8[s]"))

    def write(self, sums_directory: Path) -> Path:
        arrays = {f"stamps_{key}": values for key, values in sorted(self.fingerprints.items())}
        arrays |= {f"times_{key}": values for key, values in sorted(self.times.items())}
        arrays["manifest"] = np.frombuffer(self.manifest.model_dump_json(by_alias=True).encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        checksum = hashlib.sha1(buffer.getbuffer()).hexdigest()[:16]
        path = sums_directory / f"index-{self.day_range}-{self.manifest.started}-{self.kind}-{checksum}.npz"
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())
            flush_file(temporary_path)
        return path


@dataclass(frozen=True)
class EntryFile:
    """What the file name says about an entry."""

    path: Path
    day_range: InitDayRange
    time: int
    kind: EntryKind

    def read(self, *, fingerprints: bool = True) -> IndexEntry:
        """Return the entry, or with `fingerprints=False` only its manifest."""
        try:
            with self.path.open("rb") as file, np.load(file) as arrays:
                manifest = Manifest.from_json(arrays["manifest"].tobytes(), self.path)
                names = [name for name in arrays if fingerprints and name.startswith("stamps_")]
                keys = [name.removeprefix("stamps_") for name in names]
                listed, times = (
                    {key: arrays[f"{prefix}_{key}"] for key in keys} for prefix in ("stamps", "times")
                )
                return IndexEntry(self.kind, manifest, listed, times)
        except NewerFormatError:
            raise
        except NPZ_READ_ERRORS:
            raise InputError(
                f"{self.path} is damaged. Restore it from a backup, or remove it to continue without "
                "the sums that only it lists."
            ) from None


def list_entry_files(sums_directory: Path) -> list[EntryFile]:
    """Return the index entries of a store, oldest first."""
    matches = (ENTRY_FILENAME_PATTERN.fullmatch(path.name) for path in sums_directory.glob("index-*"))
    files = [
        EntryFile(sums_directory / match[0], InitDayRange.from_text(match[1]), int(match[2]), match[3])  # type: ignore[arg-type]
        for match in matches
        if match
    ]
    return sorted(files, key=lambda file: (file.time, file.path.name))


def get_next_time(sums_directory: Path) -> int:
    """Return the current time in nanoseconds, or a later one if another machine's clock was ahead."""
    return max([time.time_ns(), *(file.time + 1 for file in list_entry_files(sums_directory))])


def select_latest_times(
    fingerprints: list[np.ndarray], times: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct fingerprints in ascending order, and the latest time of each."""
    all_fingerprints = np.concatenate([np.zeros(0, np.uint64), *fingerprints])
    distinct, inverse = np.unique(all_fingerprints, return_inverse=True)
    latest = np.zeros(len(distinct), np.int64)
    np.maximum.at(latest, inverse, np.concatenate([np.zeros(0, np.int64), *times]))
    return distinct, latest
