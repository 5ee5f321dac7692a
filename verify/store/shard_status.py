"""Shard status files: each shard's progress, and the fingerprints of the sums that belong to its run."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from verify.core.atomic_io import NPZ_READ_ERRORS, write_atomically
from verify.store.manifest import Manifest

STATUS_FILENAME_PATTERN = re.compile(r"shard-\d+-of-\d+\.npz")

ShardState = Literal["done", "stopped", "started", "not started", "out of date", "damaged"]


@dataclass(frozen=True, eq=False)
class ShardStatus:
    path: Path
    number: int
    state: ShardState
    done_bytes: int = 0
    fingerprints: dict[str, np.ndarray] = field(default_factory=dict)  # by variable key or tile key


def get_status_path(sums_directory: Path, number: int, shard_count: int) -> Path:
    return sums_directory / f"shard-{number}-of-{shard_count}.npz"


def write_shard_status(
    path: Path, plan: str, state: ShardState, done_bytes: int, fingerprints: dict[str, bytearray]
) -> None:
    arrays = {f"stamps_{key}": np.frombuffer(buffer, np.uint64) for key, buffer in fingerprints.items()}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, plan=plan, state=state, bytes=done_bytes, **arrays)  # type: ignore[arg-type]


def read_shard_statuses(sums_directory: Path, manifest: Manifest) -> list[ShardStatus]:
    return [read_shard_status(sums_directory, number, manifest) for number in range(1, manifest.shards + 1)]


def read_shard_status(sums_directory: Path, number: int, manifest: Manifest) -> ShardStatus:
    path = get_status_path(sums_directory, number, manifest.shards)
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            if file.zip.testzip():
                return ShardStatus(path, number, "damaged")
            if file["plan"] != manifest.plan:
                return ShardStatus(path, number, "out of date")
            fingerprints = {
                name.removeprefix("stamps_"): file[name] for name in file if name.startswith("stamps_")
            }
            return ShardStatus(path, number, file["state"].item(), int(file["bytes"]), fingerprints)
    except FileNotFoundError:
        return ShardStatus(path, number, "not started")
    except NPZ_READ_ERRORS:
        return ShardStatus(path, number, "damaged")


def remove_shard_statuses(sums_directory: Path, *, keep: frozenset[Path] = frozenset()) -> None:
    for path in sums_directory.glob("shard-*"):
        if STATUS_FILENAME_PATTERN.fullmatch(path.name) and path not in keep:
            path.unlink(missing_ok=True)


def format_number_ranges(numbers: list[int]) -> str:
    """Format ascending numbers in the syntax of batch schedulers, such as `2,5-7`."""
    ranges = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else f"{span[0]}" for span in ranges)


def describe_incomplete_shards(statuses: list[ShardStatus]) -> str | None:
    """Return why the run is incomplete, or None if every shard is done."""
    missing = [status.number for status in statuses if status.state != "done"]
    if not missing:
        return None
    if len(statuses) == 1:
        return "the run has not finished"
    noun, verb = ("shards", "are") if len(missing) > 1 else ("shard", "is")
    return f"{noun} {format_number_ranges(missing)} of {len(statuses)} {verb} missing"
