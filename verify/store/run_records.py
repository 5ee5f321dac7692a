"""Run records: the manifest and fingerprints of each run, which identify its sums in the store."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verify.core.atomic_io import NPZ_READ_ERRORS, flush_file, write_atomically
from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.store.definitions import add_definitions
from verify.store.index_entries import IndexEntry, list_entry_files
from verify.store.manifest import Manifest, NewerFormatError, StoredVariable
from verify.store.shard_status import describe_incomplete_shards, read_shard_statuses
from verify.store.tile_layout import get_tile_filename, get_tile_key

RECORD_FILENAME_PATTERN = re.compile(r"run-(\d+)(-unfinished)?\.npz")
# An older record is removed if the next one has the same recipe. The index still lists its sums.
MAX_RECENT_RECORDS = 14
NO_FINGERPRINTS = np.zeros(0, np.uint64)


@dataclass(frozen=True, eq=False)
class RunRecord:
    manifest: Manifest
    fingerprints: dict[str, np.ndarray]  # sorted, by variable key or tile key
    incomplete_reason: str | None  # None for a complete run

    @classmethod
    def from_shard_statuses(cls, sums_directory: Path, manifest: Manifest) -> "RunRecord":
        """Build the record of the run that `manifest` describes from its shard status files."""
        statuses = read_shard_statuses(sums_directory, manifest)
        fingerprints = {
            key: np.sort(
                np.concatenate([status.fingerprints.get(key, NO_FINGERPRINTS) for status in statuses])
            )
            for key in {key for status in statuses for key in status.fingerprints}
        }
        return cls(manifest, fingerprints, describe_incomplete_shards(statuses))

    @classmethod
    def from_file(cls, path: Path) -> "RunRecord":
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                manifest = Manifest.from_json(arrays["manifest"].tobytes(), path)
                names = [name for name in arrays if name.startswith("stamps_")]
                fingerprints = {name.removeprefix("stamps_"): arrays[name] for name in names}
                return cls(manifest, fingerprints, arrays["shortfall"].item() or None)
        except NewerFormatError:
            raise
        except NPZ_READ_ERRORS:
            raise InputError(f"{path} is damaged. Run the recipe again, or restore the file.") from None

    def write(self, path: Path) -> None:
        arrays = {f"stamps_{key}": fingerprints for key, fingerprints in self.fingerprints.items()}
        arrays["manifest"] = np.frombuffer(self.manifest.model_dump_json(by_alias=True).encode(), np.uint8)
        with write_atomically(path) as temporary_path:
            with temporary_path.open("wb") as file:
                np.savez(file, shortfall=self.incomplete_reason or "", **arrays)  # type: ignore[arg-type]
            flush_file(temporary_path)

    def to_entry(self) -> IndexEntry:
        manifest = self.manifest
        if not manifest.started:
            # Format 1 has no time. This value precedes every real one, and distinguishes the runs.
            digest = compute_digest(manifest.plan, sorted(self.fingerprints.items()))
            manifest = add_definitions(manifest.model_copy(update={"started": 1 + digest % 2**48}))
        return IndexEntry.from_fingerprints("run", manifest, self.fingerprints)

    def contains_run(self, other: "RunRecord") -> bool:
        """Return whether this run has the recipe and data of `other`, and at least its initial times."""
        variables = {variable.key: variable for variable in self.manifest.variables}
        return self.manifest.recipe | {"period": None} == other.manifest.recipe | {"period": None} and all(
            variable.key in variables
            and _dump_definition(variable) == _dump_definition(variables[variable.key])
            and set(variable.inits) <= set(variables[variable.key].inits)
            and np.isin(
                other.fingerprints.get(variable.key, NO_FINGERPRINTS),
                self.fingerprints.get(variable.key, NO_FINGERPRINTS),
            ).all()
            for variable in other.manifest.variables
        )

    def is_repeat_of(self, other: "RunRecord") -> bool:
        """Return whether this run, complete or not, repeated the work of `other` on the same data."""
        keys = {"recipe", "variables"}
        return (
            self.manifest.model_dump_json(include=keys) == other.manifest.model_dump_json(include=keys)
            and other.contains_run(self)
            and self.list_tile_names() <= other.list_tile_names()
        )

    def list_tile_names(self) -> set[str]:
        keys = [get_tile_key(variable.key) for variable in self.manifest.variables]
        return {
            get_tile_filename(key, fingerprint)
            for key in keys
            for fingerprint in self.fingerprints.get(key, NO_FINGERPRINTS)
        }


def _dump_definition(variable: StoredVariable) -> str:
    return variable.model_dump_json(exclude={"inits", "notes", "inventory"})


def list_records(sums_directory: Path, *, complete_only: bool = False) -> dict[int, Path]:
    """Return the record files by run number, oldest first."""
    matches = filter(
        None, (RECORD_FILENAME_PATTERN.fullmatch(path.name) for path in sums_directory.glob("run-*"))
    )
    return dict(
        sorted(
            (int(match[1]), sums_directory / match[0])
            for match in matches
            if not (complete_only and match[2])
        )
    )


def _read_if_intact(path: Path) -> RunRecord | None:
    with suppress(InputError):
        return RunRecord.from_file(path)
    return None


def save_record(sums_directory: Path, record: RunRecord) -> None:
    """Add `record` to the index and the history, and remove an earlier record that is redundant."""
    complete_paths = list(list_records(sums_directory, complete_only=True).values())
    previous = _read_if_intact(complete_paths[-1]) if complete_paths else None
    entry = record.to_entry()
    if record.fingerprints and all(
        file.time != entry.manifest.started for file in list_entry_files(sums_directory)
    ):
        entry.write(sums_directory)
    if previous and record.is_repeat_of(previous):
        return
    number = max(list_records(sums_directory), default=0) + 1
    record.write(sums_directory / f"run-{number:06}{'-unfinished' if record.incomplete_reason else ''}.npz")
    if previous and not record.incomplete_reason and record.contains_run(previous):
        _remove_included_record(complete_paths[-1], previous, record)
    elif len(complete_paths) > MAX_RECENT_RECORDS:
        _remove_continued_record(*complete_paths[-MAX_RECENT_RECORDS - 1 :][:2])


def _remove_continued_record(path: Path, next_path: Path) -> None:
    """Remove the record at `path` if a report of the next run with another period reaches its sums."""
    records = [_read_if_intact(item) for item in (path, next_path)]
    definitions = [
        (record.manifest.recipe | {"period": None}, [item.definition for item in record.manifest.variables])
        for record in filter(None, records)
        if record.manifest.started
    ]
    if len(definitions) == 2 and definitions[0] == definitions[1]:
        path.unlink()


def _remove_included_record(path: Path, previous: RunRecord, record: RunRecord) -> None:
    """Remove the record `previous`, and those of its tiles that `record` has regrouped into new batches."""
    sums_directory, current_tiles = path.parent, record.list_tile_names()
    if regrouped := previous.list_tile_names() - current_tiles:
        others = [_read_if_intact(other) for other in list_records(sums_directory).values() if other != path]
        if not all(others) or not all((sums_directory / name).is_file() for name in current_tiles):
            return
        regrouped.difference_update(*(other.list_tile_names() for other in filter(None, others)))
        for name in current_tiles - previous.list_tile_names():
            flush_file(sums_directory / name)
    path.unlink()
    for name in regrouped:
        (sums_directory / name).unlink(missing_ok=True)
