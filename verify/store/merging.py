"""Merges stores. Their files are immutable and named by content, so a merge checks them and copies them."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

from verify.core.atomic_io import flush_file, write_atomically
from verify.core.case_index import format_time_range
from verify.core.errors import InputError, format_list
from verify.recipe.pairing import TRUTH
from verify.recipe.periods import ALL_TIMES
from verify.store.archive import Archive, ArchiveStore
from verify.store.compaction import compact_store, record_run
from verify.store.definitions import iter_definition_differences
from verify.store.heads import unite_heads, write_head
from verify.store.identities import UNKNOWN_HASH
from verify.store.index_entries import get_next_time, list_entry_files
from verify.store.locking import get_directory_lock
from verify.store.manifest import MANIFEST_FILENAME, SUMS_DIRECTORY
from verify.store.parts import list_parts, read_part
from verify.store.row_selection import select_newest_rows
from verify.store.source_links import write_source_link
from verify.store.truth_comparison import StoredTruth, iter_truth_differences

COPIED_PATTERNS = ("map-*.npz", "grid-*.nc", "link-*.json")


def merge_stores(
    directories: Sequence[Path], output_directory: Path, same_sources: Sequence[str] = ()
) -> None:
    """Add the sums of `directories` to `output_directory`, which may have sums of its own.

    With "truth" in `same_sources`, truths with unrelated paths are accepted unless their values differ.

    Raises:
        InputError: A directory has no complete sums, or two differ in a definition, truth or forecast.
    """
    if not directories:
        raise InputError("merge: no directory is given. Name the output directories to combine.")
    if unknown := [name for name in same_sources if name != TRUTH]:
        raise InputError(
            f'same_source: "{unknown[0]}" is not valid for a merge, which identifies systems by name. '
            f"Valid values: {TRUTH}."
        )
    target = output_directory / SUMS_DIRECTORY
    distinct = {directory.resolve(): directory for directory in directories}
    inputs = [
        Archive.from_directory(path) for key, path in distinct.items() if key != output_directory.resolve()
    ]
    if not target.is_dir():
        # A refused merge creates no directory.
        _check_archives(inputs, is_same_truth=bool(same_sources))
        is_checked = output_directory.resolve() not in distinct
    else:
        is_checked = False
    with (lock := get_directory_lock(output_directory)).lock_report(), lock.lock_run():
        archives = list(inputs)
        if (
            (target / MANIFEST_FILENAME).exists()
            or _has_head(target)
            or output_directory.resolve() in distinct
        ):
            archives.append(Archive.from_directory(output_directory))
        if not is_checked or len(archives) > len(inputs):
            _check_archives(archives, is_same_truth=bool(same_sources))
        if len(archives) > len(inputs):
            record_run(archives[-1].run)
        head = unite_heads([archive.head for archive in archives])
        for archive in inputs:
            _copy_sums(archive, target)
        _link_sources(archives, target)
        for archive in inputs:
            for file in (file for file in archive.files if file.kind != "head"):
                file.read()  # Raises if it is damaged.
                _copy_file(file.path, target)
            if (entry := archive.run_entry) and all(
                file.time != entry.manifest.started for file in archive.files
            ):
                entry.write(target)
        time = max(get_next_time(target), head.started + 1)
        write_head(target, head, time, list_entry_files(target))
        compact_store(target, head)


def _has_head(sums_directory: Path) -> bool:
    return any(file.kind != "run" for file in list_entry_files(sums_directory))


def _copy_file(path: Path, directory: Path) -> None:
    if not (directory / path.name).exists():
        with write_atomically(directory / path.name) as temporary_path:
            shutil.copyfile(path, temporary_path)
            flush_file(temporary_path)


def _copy_sums(archive: Archive, target: Path) -> None:
    for path in (path for paths in list_parts(archive.path).values() for path in paths):
        # The rows of a damaged part have been recomputed, or else the check has already failed.
        if read_part(path, values=False) is not None:
            _copy_file(path, target)
    for path in (path for pattern in COPIED_PATTERNS for path in archive.path.glob(pattern)):
        _copy_file(path, target)


def _link_sources(archives: list[Archive], target: Path) -> None:
    """A merge declares that the sources of one name are the same, whatever their paths are."""
    paths: dict[tuple[str, str], list[str]] = {}
    for variable in (variable for archive in archives for variable in archive.head.variables):
        for name, path in variable.get_definition().sources.items():
            paths.setdefault((variable.key, name), []).append(path)
    for name, group in {(name, frozenset(group)) for (_, name), group in paths.items()}:
        write_source_link(target, name, group)


def _check_archives(archives: list[Archive], *, is_same_truth: bool) -> None:
    def refuse_merge(first: Archive, second: Archive, difference: str) -> InputError:
        return InputError(f"{first.path.parent} and {second.path.parent} cannot be merged: {difference}")

    for archive in archives:
        if archive.fallback_reason:
            raise InputError(
                f"{archive.path.parent}: the latest run is incomplete ({archive.fallback_reason}). "
                "Finish it before the merge."
            )
    for first, second in combinations(archives, 2):
        for difference in _iter_head_differences(first, second):
            raise refuse_merge(first, second, f"{difference}. Sum both with the same recipe keys and grid.")
    stores = {archive: ArchiveStore(archive, [ALL_TIMES]) for archive in archives}
    for key in dict.fromkeys(
        variable.key for store in stores.values() for variable in store.manifest.variables
    ):
        tables, truths, name = {}, {}, ""
        for archive, store in stores.items():
            for variable in (variable for variable in store.manifest.variables if variable.key == key):
                table, name = store.read_rows(variable), variable.name
                systems = dict(enumerate(variable.availability))
                tables[archive] = select_newest_rows(table.assign(system=table["system"].map(systems)))
                truths[archive] = StoredTruth.from_rows(variable, tables[archive])
        for first, second in combinations(tables, 2):
            for difference in _iter_row_differences(tables[first], tables[second], name):
                raise refuse_merge(first, second, difference)
        for first, second, difference in iter_truth_differences(truths, compare_paths=not is_same_truth):
            raise refuse_merge(first, second, difference)


def _iter_head_differences(first: Archive, second: Archive) -> Iterator[str]:
    truths = [list(archive.head.recipe.get("truths") or ["truth"]) for archive in (first, second)]
    if truths[0] != truths[1]:
        yield f"the truths have different names ({format_list(truths[0])} and {format_list(truths[1])})"
    others = {variable.key: variable for variable in second.head.variables}
    for variable in (variable for variable in first.head.variables if variable.key in others):
        for difference in iter_definition_differences(variable, others[variable.key]):
            yield f'for "{variable.name}", {difference}'


def _iter_row_differences(first: pd.DataFrame, second: pd.DataFrame, variable_name: str) -> Iterator[str]:
    for column, keys in (("truth", ["case"]), ("forecast", ["system", "case"])):
        known = [
            table[table[column] != UNKNOWN_HASH].drop_duplicates(keys, keep="last")
            for table in (first, second)
        ]
        shared = known[0].merge(known[1][[*keys, column]], on=keys, suffixes=("", "_other"))
        if len(differing := shared[shared[column] != shared[f"{column}_other"]]):
            source = "the truth" if column == "truth" else f'the system "{differing["system"].iloc[0]}"'
            remedy = "Sum both against the same truth" if column == "truth" else "Rename one of the systems"
            yield (
                f'{source} has different values of "{variable_name}" in {len(differing):,} of the '
                f"{len(shared):,} fields that both have "
                f"(initial times {format_time_range(differing['init'].to_numpy())}). "
                f"{remedy}, or prune those times from one directory."
            )
