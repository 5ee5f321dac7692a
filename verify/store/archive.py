"""Reads everything that a store has for a period, whichever runs, merges or appends added it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, CaseIndex, format_time_range, is_monthly
from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.core.errors import InputError
from verify.recipe.pairing import TRUTH
from verify.recipe.periods import (
    ALL_TIMES,
    PeriodFilter,
    coerce_period,
    is_open_period,
    is_relative_period,
    is_valid_time_period,
    resolve_period,
)
from verify.recipe.timing import parse_leads
from verify.store.assembly import VariableSums, assemble_sums
from verify.store.day_ranges import InitDayRange
from verify.store.definitions import iter_setting_differences
from verify.store.heads import find_later_head, remove_cases
from verify.store.index_entries import EntryFile, IndexEntry, list_entry_files, select_latest_times
from verify.store.manifest import (
    MANIFEST_FILENAME,
    SUMS_DIRECTORY,
    Manifest,
    NewerFormatError,
    StoredVariable,
)
from verify.store.parts import SumsBatch, list_parts, read_part, select_parts
from verify.store.reader import LATEST, Store, TileFile, select_listed_rows
from verify.store.row_selection import (
    TimedFingerprints,
    find_sorted,
    read_row_table,
    select_comparable_rows,
)
from verify.store.run_records import NO_FINGERPRINTS
from verify.store.source_links import SourceLinks
from verify.store.tile_layout import get_tile_filename, get_tile_key
from verify.store.variable_union import reindex_variable, restrict_variable, select_systems, unite_variables

# The rows of the reported run take precedence over all others.
REPORTED_RUN_TIME = np.iinfo(np.int64).max

SUMS_EXCLUDED = DiagnosticType(
    "stored_sums_excluded",
    "dropped",
    "stored sums of {init_count:,} initial times are not used, because {reason}",
)
SYSTEM_NOT_STORED = DiagnosticType(
    "system_not_stored", "dropped", "{system} is excluded, because it has no stored sums for these times"
)


@dataclass(frozen=True, eq=False)
class Contribution:
    """A variable of an index entry, with the systems that have the head's definition and source."""

    entry: IndexEntry
    variable: StoredVariable

    @property
    def fingerprints(self) -> np.ndarray:
        return self.entry.fingerprints.get(self.variable.key, NO_FINGERPRINTS)


@dataclass(eq=False)
class Archive:
    """The index of a store, and the head under which it is read."""

    path: Path
    head: Manifest
    files: list[EntryFile]
    run: Store | None  # the selected run, unless the store has none
    is_run_head: bool  # whether `head` is the run's manifest
    fallback_reason: str | None = None
    _entries: dict[Path, IndexEntry] = field(default_factory=dict)

    @classmethod
    def from_directory(
        cls, output_directory: Path, *, partial: bool = False, run_id: int | str | None = None
    ) -> "Archive":
        path = output_directory / SUMS_DIRECTORY
        files = list_entry_files(path)
        has_manifest = (path / MANIFEST_FILENAME).exists()
        try:
            run = Store(output_directory, partial=partial, run_id=run_id)
        except InputError as error:
            head = None if run_id or isinstance(error, NewerFormatError) else find_later_head(None, files)
            if head is None:
                raise
            return cls(path, head, files, None, False, "it has not finished" if has_manifest else None)
        entry = run.record.to_entry()
        if run_id is None and not run.incomplete_reason and (head := find_later_head(entry, files)):
            return cls(path, head, files, run, False, run.fallback_reason if has_manifest else None)
        return cls(path, entry.manifest, files, run, True, run.fallback_reason)

    @cached_property
    def links(self) -> SourceLinks:
        return SourceLinks(self.path)

    @cached_property
    def run_entry(self) -> IndexEntry | None:
        """The run's entry, which is on disk only once the run has been reported."""
        return self.run.record.to_entry() if self.run else None

    def read_entries(self, day_range: InitDayRange) -> list[IndexEntry]:
        """Return the entries with sums in `day_range`, in ascending order of precedence."""
        entries = [
            self._read_entry(file)
            for file in self.files
            if file.kind != "head" and file.day_range.overlaps(day_range)
        ]
        if (entry := self.run_entry) is None or not entry.day_range.overlaps(day_range):
            return entries
        if not self.is_run_head:
            return sorted([*entries, entry], key=lambda item: item.manifest.started)
        times = {key: np.full(len(values), REPORTED_RUN_TIME) for key, values in entry.times.items()}
        return [*entries, replace(entry, times=times)]

    def iter_entries_newest_first(self) -> Iterator[IndexEntry]:
        yield from filter(None, [self.run_entry])
        yield from (self._read_entry(file) for file in reversed(self.files))

    def _read_entry(self, file: EntryFile) -> IndexEntry:
        if file.path not in self._entries:
            self._entries[file.path] = file.read()
        return self._entries[file.path]

    def match_entries(
        self, head: StoredVariable, entries: Iterable[IndexEntry]
    ) -> tuple[list[Contribution], dict[str, set[int]]]:
        """Return what `entries` contribute to `head`, and the excluded initial times by reason."""
        contributions, exclusions = [], dict[str, set[int]]()
        for entry in entries:
            for variable in (item for item in entry.manifest.variables if item.key == head.key):
                reasons = {TRUTH: next(iter_setting_differences(variable, head), None)}
                reasons[TRUTH] = reasons[TRUTH] or self._compare_sources(TRUTH, variable, head)
                for name in () if reasons[TRUTH] else head.get_definition().systems:
                    if name in variable.availability:
                        reasons[name] = self._compare_sources(name, variable, head)
                for reason in filter(None, reasons.values()):
                    exclusions.setdefault(reason, set()).update(variable.inits)
                if systems := [name for name, reason in reasons.items() if name != TRUTH and not reason]:
                    contributions.append(Contribution(entry, select_systems(variable, systems)))
        return contributions, exclusions

    def _compare_sources(self, name: str, variable: StoredVariable, head: StoredVariable) -> str | None:
        stored, expected = variable.get_definition(), head.get_definition()
        if name != TRUTH and stored.systems.get(name) != expected.systems[name]:
            return f"{name} had other settings ({stored.systems.get(name)})"
        if not self.links.is_same_source(name, stored.sources.get(name), expected.sources.get(name)):
            return (
                f"{name} had another path ({stored.sources[name]}); if it is the same source, "
                f"run with  --same-source {name}"
            )
        return None

    def list_stored_inits(self, entries: list[IndexEntry], *, at_first_lead: bool = False) -> np.ndarray:
        """Return the initial times that `entries` contribute, or their first valid times."""
        times = [np.zeros(0, "M8[s]")]
        for head in self.head.variables:
            for variable in (item.variable for item in self.match_entries(head, entries)[0]):
                cases = CaseIndex.from_product(variable.init_times, variable.lead_times[:1], np.zeros(1))
                times.append(cases.valid_time if at_first_lead else cases.init)
        return np.concatenate(times)

    def resolve_relative_period(self, period: list[str]) -> list[str]:
        """Return the dates of `period`, counted back from the newest stored time or that of a past run."""
        is_past_run = self.is_run_head and self.run and self.run.run_id != LATEST
        is_valid = is_valid_time_period(period)
        times = self.list_stored_inits([self.run_entry] if self.run_entry else [], at_first_lead=is_valid)
        for file in (
            [] if is_past_run else sorted(self.files, key=lambda item: item.day_range.last, reverse=True)
        ):
            if len(times) and file.day_range.last < InitDayRange.from_times(times).last:
                break
            times = np.append(times, self.list_stored_inits([self._read_entry(file)], at_first_lead=is_valid))
        return resolve_period(period, times.max()) if len(times) else [ALL_TIMES]


def open_store(
    output_directory: Path, *, period: Any = None, partial: bool = False, run_id: int | str | None = None
) -> Store:
    """Open the sums of a period. Nothing is written.

    Args:
        output_directory: The directory of a run, merge or append.
        period: A value of the recipe key `period`. The default is the period of the head's recipe, or
            else the cases of the run, or everything stored if the head is not a run's.
        partial: Whether to open the latest run even if it is incomplete.
        run_id: The run whose recipe is the head. The default is the last complete run.

    Returns:
        A store whose manifest has the selected cases, and whose `period` has the resolved dates.

    Raises:
        InputError: The store is missing, incomplete or damaged, or has no case in `period`.
    """
    return open_period(Archive.from_directory(output_directory, partial=partial, run_id=run_id), period)


def open_period(archive: Archive, period: Any) -> Store:
    """Return the sums of `period`, as `open_store` does."""
    period = archive.head.recipe["period"] if period is None else coerce_period(period)
    run = archive.run if archive.is_run_head else None
    if run and period is None and not run.manifest.stored_systems:
        return run
    if is_relative_period(period):
        period = archive.resolve_relative_period(period)
    if run and (run.incomplete_reason and not is_valid_time_period(period)):
        run.period = period
        return run
    store = ArchiveStore(archive, period)
    if run and store.is_run_only and store.manifest.variables and not is_valid_time_period(period):
        run.period = period
        return run
    if not store.manifest.variables:
        inits = archive.list_stored_inits(archive.read_entries(InitDayRange()))
        if not len(inits):
            raise InputError(
                f"{archive.path.parent} has no sums of its recipe's systems. Run the recipe again."
            )
        raise InputError(
            f"period: no initial time is in the period, or the systems have none in common. The sums of "
            f"{archive.path.parent} range from {format_time_range(inits)}. Choose a period within that range."
        )
    return store


class ArchiveStore(Store):
    """The union of the index entries that have the head's definitions, within a period."""

    def __init__(self, archive: Archive, period: list[str] | None) -> None:
        self.path, self.period, self._archive = archive.path, period, archive
        self._run = run = archive.run if archive.is_run_head else None
        self.run_id, self.fallback_reason = run.run_id if run else LATEST, archive.fallback_reason
        self.incomplete_reason = run.incomplete_reason if run else None
        # Whether the other entries add no sums to the run, and none is excluded.
        self.is_run_only = run is not None
        self._contributions: dict[str, list[Contribution]] = {}
        self._selected_rows: tuple[str, np.ndarray] | None = None
        variables = [self._unite_entries(variable) for variable in archive.head.variables]
        recipe = archive.head.recipe | {"period": None if is_open_period(period) else period}
        self.manifest = archive.head.model_copy(
            update={"recipe": recipe, "variables": list(filter(None, variables))}
        )
        self._parts = list_parts(self.path)

    def select_cases(self, cases: CaseIndex) -> np.ndarray:
        config, is_selected = self._archive.head.recipe, PeriodFilter(self.period).select_cases(cases)
        if self._run and self.period is None:
            variables = self._run.manifest.variables
            inits = [time for item in variables for time in (item.inventory or item).inits]
            is_selected &= np.isin(cases.init.astype(np.int64), inits)
        if config["init_hours"]:
            hours = (cases.init - cases.init.astype("M8[D]")) // np.timedelta64(1, "h")
            is_selected &= np.isin(hours, config["init_hours"])
        if config["levels"]:
            is_selected &= np.isin(cases.level, [*np.round(config["levels"], 4), NO_LEVEL])
        is_lead_selected = np.full(len(cases), not config["leads"])
        for first, last, step in map(parse_leads, config["leads"] or []):
            if is_monthly(np.asarray(first)) == is_monthly(cases.lead):
                is_on_step = True if step is None else ((cases.lead - first) % step).astype(int) == 0
                is_lead_selected |= (cases.lead >= first) & (cases.lead <= last) & is_on_step
        return is_selected & is_lead_selected

    def _unite_entries(self, head: StoredVariable) -> StoredVariable | None:
        bounds = np.array(PeriodFilter(self.period).get_init_bounds(head.lead_times.max())) - [0, 1]
        if self._run and self.period is None:
            bounds = np.array((head.inventory or head).inits, "M8[s]")
        entries = self._archive.read_entries(InitDayRange.from_times(bounds))
        contributions, exclusions = self._archive.match_entries(head, entries)
        contributions = [item for item in contributions if _overlaps(item.variable, bounds)]
        self._contributions[head.key] = contributions
        systems = list(head.get_definition().systems)
        united = unite_variables([*(item.variable for item in contributions), remove_cases(head)])
        variable = (
            restrict_variable(select_systems(united, systems), self.select_cases) if contributions else None
        )
        notes = list(_describe_exclusions(head.name, exclusions, bounds, variable, systems))
        if self._run and self.is_run_only:
            own = self._run.get_fingerprints(head.key)
            self.is_run_only = (
                not notes
                and not self._run.manifest.stored_systems
                and all((find_sorted(own, item.fingerprints) >= 0).all() for item in contributions)
            )
        if variable is None:
            return None
        notes += [
            SYSTEM_NOT_STORED.make_diagnostic(head.name, system=name)
            for name in systems
            if not np.any(variable.availability.get(name, False))
        ]
        return variable.model_copy(update={"notes": [*variable.notes, *notes]})

    def get_fingerprints(self, key: str) -> np.ndarray:
        """Return the run's fingerprints, which identify its case files, if the variable has its axes."""
        axes = [
            [
                (variable.leads, variable.levels)
                for variable in store.manifest.variables
                if variable.key == key
            ]
            for store in (self, self._run or self)
        ]
        return self._run.get_fingerprints(key) if self._run and axes[0] == axes[1] else NO_FINGERPRINTS

    def list_summed_inits(self, key: str, system: str) -> set[int]:
        """Return the initial times of the entries that contribute sums of `system` to the variable `key`."""
        variables = [item.variable for item in self._contributions[key]]
        return {time for variable in variables if system in variable.availability for time in variable.inits}

    def _get_full_variable(self, key: str) -> StoredVariable:
        return next(variable for variable in self.manifest.variables if variable.key == key)

    def _list_variable_parts(self, variable: StoredVariable) -> list[Path]:
        return select_parts(self._parts[variable.key], InitDayRange.from_times(variable.init_times))

    def read_rows(self, variable: StoredVariable) -> pd.DataFrame:
        """Return the identities of all candidate rows. `system` is an index into `variable.availability`."""
        contributions, paths = self._contributions[variable.key], self._list_variable_parts(variable)
        listed: dict[str, TimedFingerprints] = {}
        for system in variable.availability:
            items = [item for item in contributions if system in item.variable.availability]
            listed[system] = select_latest_times(
                [item.fingerprints for item in items],
                [item.entry.times.get(variable.key, np.zeros(0, np.int64)) for item in items],
            )
        table, damaged_paths = read_row_table(paths, listed)
        # Rows are absent for a valid reason if they belong to other times or to other systems.
        stored = np.sort(table["fingerprint"].to_numpy())
        for item in contributions:
            (original,) = (other for other in item.entry.manifest.variables if other.key == variable.key)
            is_whole = all(variable.inits[0] <= time <= variable.inits[-1] for time in original.inits)
            is_whole &= original.availability.keys() == item.variable.availability.keys()
            if (is_whole or damaged_paths) and (find_sorted(stored, item.fingerprints) < 0).any():
                cause = (
                    f"{damaged_paths[0]} is damaged"
                    if damaged_paths
                    else f"a part is missing from {self.path}"
                )
                raise InputError(
                    f'{cause}, so the sums of "{variable.name}" from '
                    f"{format_time_range(original.init_times)} are incomplete. "
                    "Restore the file from a backup, run the recipe again if its inputs "
                    "still exist, or prune that period."
                )
        return table

    def _iter_rows(self, variable: StoredVariable) -> Iterator[tuple[str, SumsBatch]]:
        if self._selected_rows is None or self._selected_rows[0] != variable.key:
            rows = select_comparable_rows(self.read_rows(self._get_full_variable(variable.key)))
            self._selected_rows = variable.key, np.sort(rows["fingerprint"].to_numpy())
        selected = self._selected_rows[1]
        for path in self._list_variable_parts(variable):
            if (part := read_part(path)) is None:
                continue
            for system, batch in select_listed_rows(part, selected).items():
                if is_valid_time_period(self.period):
                    batch = batch.select_rows(system, self.select_cases(batch.cases))
                for labelled in self._label_format_1_rows(batch) if batch.regions is None else [batch]:
                    yield system, labelled

    def _label_format_1_rows(self, batch: SumsBatch) -> Iterator[SumsBatch]:
        """Yield the rows with the regions and statistic versions of the entries that list them."""
        for item in self._contributions[batch.key]:
            definition = item.variable.get_definition()
            for rows in select_listed_rows(batch, item.fingerprints).values():
                yield replace(rows, regions=definition.regions, versions=definition.statistics)

    def _assemble(self, variable: StoredVariable, rows: Iterable[tuple[str, SumsBatch]]) -> VariableSums:
        # A copy with fewer leads or levels may still have the availability of all of them.
        axes = [np.array(axis) for axis in (variable.inits, variable.leads, variable.levels)]
        availability = reindex_variable(self._get_full_variable(variable.key), axes).availability
        variable = variable.model_copy(update={"availability": availability})
        return assemble_sums(variable, rows, match_systems=True)

    def list_tiles(self, variable: StoredVariable) -> list[TileFile]:
        tiles, key, maps = {}, get_tile_key(variable.key), variable.maps
        for item in self._contributions[variable.key]:
            stored = item.variable
            if maps and stored.maps and stored.levels == variable.levels:
                ignored: dict[str, Any] = {"leads": maps.leads}
                has_stations = "stations" in variable.get_definition().content
                if has_stations or item.entry.manifest.format == 1:
                    # Station lists are united. Format 1 hashed a grid in another way, and the definitions
                    # have already been compared.
                    ignored["grid"] = maps.grid
                if stored.maps.model_copy(update=ignored) != maps:
                    continue
                grid_file = (stored.maps if has_stations else maps).grid_file
                for fingerprint, time in zip(
                    item.entry.fingerprints.get(key, ()), item.entry.times.get(key, ()), strict=True
                ):
                    path = self.path / get_tile_filename(key, fingerprint)
                    # A run removes the tiles of the previous run if it has regrouped their cases.
                    if time == REPORTED_RUN_TIME or path.exists():
                        tiles[time, path] = TileFile(path, stored.leads, list(stored.availability), grid_file)
        return [tiles[order] for order in sorted(tiles)]


def _overlaps(variable: StoredVariable, bounds: np.ndarray) -> bool:
    inits = np.array((variable.inventory or variable).inits, "M8[s]")
    return bool(((inits >= bounds.min()) & (inits <= bounds.max())).any())


def _describe_exclusions(
    name: str,
    exclusions: dict[str, set[int]],
    bounds: np.ndarray,
    variable: StoredVariable | None,
    systems: list[str],
) -> Iterator[Diagnostic]:
    """Count the excluded initial times of the period that no other sums replace."""
    is_complete = variable is not None and len(variable.availability) == len(systems)
    for reason, inits in exclusions.items():
        times = np.array(sorted(inits - set(variable.inits if variable and is_complete else ())), "M8[s]")
        if count := int(((times >= bounds.min()) & (times <= bounds.max())).sum()):
            yield SUMS_EXCLUDED.make_diagnostic(name, init_count=count, reason=reason)
