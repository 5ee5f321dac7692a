"""Discards sums. The index stops listing them before any part changes, so a kill loses no other sums."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from verify.core.atomic_io import NPZ_READ_ERRORS, flush_file, write_atomically
from verify.core.case_index import CaseIndex
from verify.core.errors import InputError, suggest_alternative
from verify.recipe.loading import make_recipe
from verify.recipe.periods import (
    ALL_TIMES,
    PeriodFilter,
    coerce_period,
    get_period_bounds,
    is_relative_period,
)
from verify.store.archive import Archive
from verify.store.compaction import record_run
from verify.store.day_ranges import InitDayRange
from verify.store.heads import write_head
from verify.store.index_entries import IndexEntry, get_next_time, list_entry_files, select_latest_times
from verify.store.locking import get_directory_lock
from verify.store.manifest import MANIFEST_FILENAME, Manifest, StoredVariable
from verify.store.parts import SumsBatch, list_parts, read_part
from verify.store.row_selection import find_sorted, read_row_table, select_newest_rows
from verify.store.run_records import NO_FINGERPRINTS, RunRecord, list_records
from verify.store.shard_status import remove_shard_statuses
from verify.store.tile_layout import get_tile_filename, get_tile_key
from verify.store.variable_union import CaseMasks, reindex_variable, select_systems
from verify.store.writer import PartWriter

# Exists during a prune. It has the dates of a relative period, which move once the newest sums are gone.
JOURNAL_FILENAME = "prune-journal.json"


@dataclass(frozen=True)
class PruneSummary:
    """What a prune discards.

    Attributes:
        field_counts: The number of discarded rows (one variable, initial time, lead and level) by system.
        byte_count: The approximate size of those rows and of the discarded map tiles.
    """

    field_counts: dict[str, int]
    byte_count: int


@dataclass(frozen=True)
class PruneScope:
    """The systems and period to discard. With neither, the rows of data that later runs replaced."""

    systems: tuple[str, ...]
    period: list[str] | None
    replaced: dict[str, np.ndarray]  # sorted fingerprints, by variable key

    def includes_system(self, name: str) -> bool:
        return name in self.systems if self.systems else self.period is not None

    def select_rows(self, part: SumsBatch, system: str) -> np.ndarray:
        if not self.systems and self.period is None:
            return find_sorted(self.replaced.get(part.key, NO_FINGERPRINTS), part.fingerprints[system]) >= 0
        return PeriodFilter(self.period).select_cases(part.cases) & self.includes_system(system)


def prune_store(output_directory: Path, systems: list[str], period: Any, *, dry_run: bool) -> PruneSummary:
    """Discard the sums of `systems` in `period`, or with `dry_run` only count them."""
    Archive.from_directory(output_directory)  # Raises before locking would create a store.
    with ExitStack() as locks:
        if not dry_run:
            lock = get_directory_lock(output_directory)
            locks.enter_context(lock.lock_report())
            locks.enter_context(lock.lock_run())
        archive = Archive.from_directory(output_directory)
        entries = archive.read_entries(InitDayRange())
        period = None if period is None else coerce_period(period)
        scope = _resolve_scope(archive, entries, systems, period)
        discarded, paths, summary = _find_discarded_rows(archive.path, scope)
        tiles = dict(_iter_discarded_tiles(archive.path, entries, scope))
        summary = replace(summary, byte_count=summary.byte_count + sum(path.stat().st_size for path in tiles))
        for key, fingerprint in tiles.values():
            discarded[key] = np.sort(np.append(discarded.get(key, NO_FINGERPRINTS), np.uint64(fingerprint)))
        if dry_run:
            return summary
        if paths or tiles or _has_metadata(entries, scope):
            with write_atomically(archive.path / JOURNAL_FILENAME) as journal_path:
                journal_path.write_text(json.dumps({"requested": period, "dates": scope.period}), "utf-8")
                flush_file(journal_path)
            record_run(archive.run)
            _detach_runs(archive, scope, discarded)
            _rewrite_entries(archive.path, scope, discarded)
            for path in paths:
                _rewrite_part(path, scope)
            for path in tiles:
                path.unlink()
        (archive.path / JOURNAL_FILENAME).unlink(missing_ok=True)
    return summary


def _resolve_pruned_dates(archive: Archive, period: list[str]) -> list[str]:
    """Return the dates of a relative `period`, or those of an interrupted prune with no newer sums."""
    dates = archive.resolve_relative_period(period)
    with suppress(FileNotFoundError):
        journal = json.loads((archive.path / JOURNAL_FILENAME).read_bytes())
        if journal["requested"] == period and (
            dates == [ALL_TIMES] or get_period_bounds(dates)[1] <= get_period_bounds(journal["dates"])[1]
        ):
            return list(journal["dates"])
    return dates


def _resolve_scope(
    archive: Archive, entries: list[IndexEntry], systems: list[str], period: Any
) -> PruneScope:
    if is_relative_period(period):
        period = _resolve_pruned_dates(archive, period)
    stored = dict.fromkeys(
        name for entry in entries for item in entry.manifest.variables for name in item.availability
    )
    parts = list_parts(archive.path)
    for name in (name for name in systems if name not in stored):
        # An interrupted prune leaves rows that the index no longer lists.
        paths = (path for paths in parts.values() for path in paths)
        if not any((part := read_part(path, values=False)) and name in part.fingerprints for path in paths):
            raise InputError(
                f'{archive.path.parent} has no sums of "{name}". {suggest_alternative(name, stored)}'
            )
    replaced = {}
    for key in parts if not systems and period is None else ():
        listing_entries = [entry for entry in entries if key in entry.fingerprints]
        listed = select_latest_times(
            [item.fingerprints[key] for item in listing_entries],
            [item.times[key] for item in listing_entries],
        )
        table, _ = read_row_table(parts[key], dict.fromkeys(stored, listed))
        current = table.merge(select_newest_rows(table)[["system", "case", "truth", "forecast"]])
        replaced[key] = np.setdiff1d(table["fingerprint"].to_numpy(), current["fingerprint"].to_numpy())
    return PruneScope(tuple(systems), period, replaced)


def _find_discarded_rows(
    sums_directory: Path, scope: PruneScope
) -> tuple[dict[str, np.ndarray], list[Path], PruneSummary]:
    """Return the discarded fingerprints by variable key, the parts that have them, and their totals."""
    discarded, affected_paths, counts, byte_count = {}, [], dict[str, int](), 0.0
    for key, paths in list_parts(sums_directory).items():
        by_system: dict[str, list[np.ndarray]] = {}
        for path in paths:
            if (part := read_part(path, values=False)) is None:
                continue
            masks = {system: scope.select_rows(part, system) for system in part.fingerprints}
            if share := np.mean(list(masks.values())):
                affected_paths.append(path)
                byte_count += share * path.stat().st_size
            for system in (system for system, mask in masks.items() if mask.any()):
                by_system.setdefault(system, []).append(part.fingerprints[system][masks[system]])
        distinct = {system: np.unique(np.concatenate(arrays)) for system, arrays in by_system.items()}
        counts |= {system: counts.get(system, 0) + len(values) for system, values in distinct.items()}
        discarded[key] = np.sort(np.concatenate([NO_FINGERPRINTS, *distinct.values()]))
    return discarded, affected_paths, PruneSummary(counts, int(byte_count))


def _iter_discarded_tiles(
    sums_directory: Path, entries: list[IndexEntry], scope: PruneScope
) -> Iterator[tuple[Path, tuple[str, int]]]:
    """Yield the tiles whose systems and cases are all in `scope`, with their keys and fingerprints."""
    for entry in entries:
        for variable in entry.manifest.variables:
            for fingerprint in entry.fingerprints.get(key := get_tile_key(variable.key), ()):
                path = sums_directory / get_tile_filename(key, fingerprint)
                try:
                    with np.load(path) as file:
                        systems, lead = file["systems"].tolist(), variable.lead_times[[file["lead"]]]
                        cases = CaseIndex.from_product(file["inits"], lead, np.zeros(1))
                except NPZ_READ_ERRORS:
                    continue
                if (
                    all(map(scope.includes_system, systems))
                    and PeriodFilter(scope.period).select_cases(cases).all()
                ):
                    yield path, (key, fingerprint)


def _has_metadata(entries: list[IndexEntry], scope: PruneScope) -> bool:
    return any(
        _prune_variable(item, scope) is not item for entry in entries for item in entry.manifest.variables
    )


def _prune_variable(variable: StoredVariable, scope: PruneScope) -> StoredVariable | None:
    """Return `variable` without the discarded cases, itself if it has none, or None if none remains."""
    pruned_systems = [name for name in variable.availability if scope.includes_system(name)]
    if not pruned_systems:
        return variable
    if scope.period is None:
        retained_systems = [name for name in variable.availability if name not in pruned_systems]
        return select_systems(variable, retained_systems) if retained_systems else None
    period_filter, original = PeriodFilter(scope.period), variable
    if variable.inventory:
        masks = CaseMasks.from_inventories([variable.inventory])
        is_pruned = period_filter.select_cases(masks.list_cases(variable.lead_unit)).reshape(
            masks.truth.shape
        )
        if any((mask & is_pruned).any() for name, mask in masks.systems.items() if name in pruned_systems):
            systems = {
                name: mask & ~is_pruned if name in pruned_systems else mask
                for name, mask in masks.systems.items()
            }
            masks = replace(masks, systems=systems)
            if not masks.offered.any():
                return None
            variable = variable.model_copy(
                update={"inventory": masks.select_cases(masks.offered).to_inventory()}
            )
    cases = CaseIndex.from_product(variable.init_times, variable.lead_times, np.zeros(1))
    is_emptied = period_filter.select_cases(cases).reshape(variable.shape[:2]).all(axis=1)
    if len(pruned_systems) < len(original.availability) or not is_emptied.any():
        return variable
    axes = [np.array(variable.inits)[~is_emptied], np.array(variable.leads), np.array(variable.levels)]
    return None if is_emptied.all() else reindex_variable(variable, axes)


def _is_affected(record: RunRecord, discarded: dict[str, np.ndarray]) -> bool:
    return any(
        (find_sorted(discarded.get(key, NO_FINGERPRINTS), values) >= 0).any()
        for key, values in record.fingerprints.items()
    )


def _detach_runs(archive: Archive, scope: PruneScope, discarded: dict[str, np.ndarray]) -> None:
    """Write a head, and remove the records of the runs that lose sums. The index keeps their other sums."""
    path = archive.path
    affected_paths = [
        item for item in list_records(path).values() if _is_affected(RunRecord.from_file(item), discarded)
    ]
    has_manifest = (path / MANIFEST_FILENAME).exists()
    is_latest_affected = has_manifest and _is_affected(
        RunRecord.from_shard_statuses(path, Manifest.read(path)), discarded
    )
    if (
        is_latest_affected
        or not archive.is_run_head
        or (archive.run and _is_affected(archive.run.record, discarded))
    ):
        head = _remove_systems(archive.head, scope.systems if scope.period is None else ())
        write_head(path, head, max(get_next_time(path), head.started + 1), list_entry_files(path))
    for record_path in affected_paths:
        record_path.unlink()
    if is_latest_affected:
        (path / MANIFEST_FILENAME).unlink()
        remove_shard_statuses(path)


def _remove_systems(head: Manifest, systems: tuple[str, ...]) -> Manifest:
    config: dict[str, Any] = {**head.recipe, "period": None}
    forecasts = {name: source for name, source in config["forecasts"].items() if name not in systems}
    # A blend's definition names its parts, and a recipe needs a forecast. Those stay in it, with no sums.
    changes = {
        "forecasts": forecasts,
        "baseline": None if config["baseline"] in systems else config["baseline"],
    }
    changes["analyses"] = {name: source for name, source in config["analyses"].items() if name not in systems}
    try:
        make_recipe(config | changes, Path.cwd())
    except InputError:
        return head.model_copy(update={"recipe": config})
    variables = []
    for variable in head.variables:
        definition = variable.get_definition()
        retained = {name: text for name, text in definition.systems.items() if name not in systems}
        variables.append(
            variable.model_copy(update={"definition": definition.model_copy(update={"systems": retained})})
        )
    return head.model_copy(update={"recipe": config | changes, "variables": variables})


def _rewrite_entries(sums_directory: Path, scope: PruneScope, discarded: dict[str, np.ndarray]) -> None:
    for file in (file for file in list_entry_files(sums_directory) if file.kind != "head"):
        entry = file.read()
        variables = [_prune_variable(variable, scope) for variable in entry.manifest.variables]
        retained = {
            key: find_sorted(discarded.get(key, NO_FINGERPRINTS), values) < 0
            for key, values in entry.fingerprints.items()
        }
        is_same = all(new is old for new, old in zip(variables, entry.manifest.variables, strict=True))
        if is_same and all(mask.all() for mask in retained.values()):
            continue
        written_path = None
        if any(variables) and any(mask.any() for mask in retained.values()):
            written_path = IndexEntry(
                entry.kind,
                entry.manifest.model_copy(update={"variables": list(filter(None, variables))}),
                {key: entry.fingerprints[key][mask] for key, mask in retained.items()},
                {key: entry.times[key][mask] for key, mask in retained.items()},
            ).write(sums_directory)
        if written_path != file.path:
            file.path.unlink()


def _rewrite_part(path: Path, scope: PruneScope) -> None:
    if (part := read_part(path)) is None:
        return
    writer = PartWriter(path.parent)
    for system in part.fingerprints:
        if (is_retained := ~scope.select_rows(part, system)).any():
            writer.add_sums(part.select_rows(system, is_retained))
    writer.flush_parts()
    for written_path in writer.written_paths:
        flush_file(written_path)
    path.unlink()
