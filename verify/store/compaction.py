"""Merges small parts and index entries by month, so that a daily run leaves few files.

Each merged file is flushed to disk before its inputs are removed, and readers count a repeated row once.
A process that is killed at any step therefore loses nothing.
"""

import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from verify.core.atomic_io import flush_file
from verify.store.heads import unite_recipes
from verify.store.index_entries import EntryFile, IndexEntry, list_entry_files, select_latest_times
from verify.store.manifest import Manifest
from verify.store.parts import get_part_range, list_parts, read_part
from verify.store.reader import LATEST, Store
from verify.store.run_records import save_record
from verify.store.shard_status import get_status_path, remove_shard_statuses
from verify.store.variable_union import unite_variables
from verify.store.writer import PART_BYTES, PartWriter

# A daily run adds a part to each variable. A month's small files are merged when there are more than this.
MAX_SMALL_FILES = 8
# Temporary files of atomic writes that a killed process left behind.
TEMPORARY_FILENAME_PATTERN = re.compile(
    r"\.[0-9a-f]{12}\.((part|grid|case)-.*\.nc|(shard|map|fit|run|index)-.*\.npz|(wxverify|link)-\w+\.json)"
)
TEMPORARY_FILE_MAX_AGE_SECONDS = 3600


def record_run(run: Store | None) -> None:
    """Add the latest run to the history and the index, under the exclusive run lock."""
    if run is None or run.incomplete_reason or run.run_id != LATEST:
        return
    save_record(run.path, run.record)
    count = run.manifest.shards
    remove_shard_statuses(
        run.path, keep=frozenset(get_status_path(run.path, number, count) for number in range(1, count + 1))
    )


def compact_store(sums_directory: Path, head: Manifest) -> None:
    """Merge small files, under the exclusive run lock. No row is discarded."""
    files = [file for file in list_entry_files(sums_directory) if file.kind != "head"]
    # No later run of a daily job adds to the month before the one in which its inputs start.
    closed_month = files[-1].day_range.first_month - 1 if files else None
    system_counts = {variable.key: len(variable.get_definition().systems) for variable in head.variables}
    for key, paths in list_parts(sums_directory).items():
        small_paths = [path for path in paths if path.stat().st_size < PART_BYTES / 8]
        by_month = defaultdict(list)
        for path in small_paths:
            by_month[get_part_range(path).first_month].append(path)
        for month, group in by_month.items():
            if len(group) > system_counts.get(key, 1) + (0 if month == closed_month else MAX_SMALL_FILES):
                _merge_parts(sums_directory, group)
    entries_by_month = defaultdict(list)
    for file in files:
        entries_by_month[file.day_range.first_month].append(file)
    for month, entry_files in entries_by_month.items():
        if len(entry_files) > (1 if month == closed_month else MAX_SMALL_FILES):
            _merge_entries(sums_directory, entry_files)
    for path in sums_directory.glob(".*"):
        with suppress(FileNotFoundError):
            is_old = time.time() - path.stat().st_mtime > TEMPORARY_FILE_MAX_AGE_SECONDS
            if is_old and TEMPORARY_FILENAME_PATTERN.fullmatch(path.name):
                path.unlink()


def _merge_parts(sums_directory: Path, paths: list[Path]) -> None:
    writer, merged_paths = PartWriter(sums_directory), set()
    for path in paths:
        if (part := read_part(path)) is None:
            continue
        for system in part.fingerprints:
            writer.add_sums(part.select_rows(system, slice(None)))
        merged_paths.add(path)
        if writer.buffered_bytes > PART_BYTES:
            writer.flush_parts()
    writer.flush_parts()
    for path in writer.written_paths:
        flush_file(path)
    for path in merged_paths - writer.written_paths:
        path.unlink(missing_ok=True)


def _merge_entries(sums_directory: Path, files: list[EntryFile]) -> None:
    groups: dict[tuple[object, ...], dict[Path, IndexEntry]] = defaultdict(dict)
    for file in files:
        entry = file.read()
        definitions = [
            # A tile refers to its lead time and levels by their indices.
            variable.model_dump_json(
                include={"key", "definition", *(("maps", "leads", "levels") if variable.maps else ())}
            )
            for variable in entry.manifest.variables
        ]
        groups[entry.kind, entry.manifest.format, *definitions][file.path] = entry
    for group in (group for group in groups.values() if len(group) > 1):
        written_path = _unite_entries(list(group.values())).write(sums_directory)
        for path in group.keys() - {written_path}:
            path.unlink(missing_ok=True)


def _unite_entries(entries: list[IndexEntry]) -> IndexEntry:
    manifests = [entry.manifest for entry in entries]
    changes = {
        "recipe": unite_recipes([manifest.recipe for manifest in manifests]),
        "variables": [
            unite_variables(group) for group in zip(*(item.variables for item in manifests), strict=True)
        ],
    }
    fingerprints, times = {}, {}
    for key in {key for entry in entries for key in entry.fingerprints}:
        listing_entries = [entry for entry in entries if key in entry.fingerprints]
        fingerprints[key], times[key] = select_latest_times(
            [entry.fingerprints[key] for entry in listing_entries],
            [entry.times[key] for entry in listing_entries],
        )
    return IndexEntry(entries[-1].kind, manifests[-1].model_copy(update=changes), fingerprints, times)
