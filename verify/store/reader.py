"""Reads the sums of one run from a store. A run's fingerprints identify its rows in the parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.errors import InputError, format_list
from verify.metrics.base import SAMPLE_KEY
from verify.store.assembly import VariableSums, assemble_sums, find_region_columns, list_current_statistics
from verify.store.day_ranges import InitDayRange
from verify.store.manifest import SUMS_DIRECTORY, Manifest, NewerFormatError, StoredVariable
from verify.store.parts import SumsBatch, list_parts, read_part, select_parts
from verify.store.row_selection import find_sorted
from verify.store.run_records import NO_FINGERPRINTS, RunRecord, list_records
from verify.store.shard_status import read_shard_statuses
from verify.store.spill_file import SpillFile
from verify.store.tile_layout import get_tile_filename, get_tile_key

__all__ = ["LATEST", "Store", "TileFile", "VariableSums", "select_listed_rows"]

# Up to this many passes over the parts cost less than one copy to a spill file.
MAX_READ_PASSES = 2
# The `run_id` of the last run to start.
LATEST = "latest"


@dataclass(frozen=True, eq=False)
class TileFile:
    path: Path
    leads: list[int]  # the axis that the tile's `lead` is an index into
    systems: list[str]  # those of the tile's systems that may be used
    grid_file: str  # the tile's points; the station lists of a variable's tiles can differ


class Store:
    """One run of a store: `run_id`, or by default the last complete run.

    With `partial`, the default is the last run to start, if it has any sums.
    """

    def __init__(
        self, output_directory: Path, *, partial: bool = False, run_id: int | str | None = None
    ) -> None:
        self.path = output_directory / SUMS_DIRECTORY
        # The resolved period that `open_store` selected.
        self.period: list[str] | None = None
        self.run_id = LATEST if run_id is None else str(run_id)
        # Why the last run to start was skipped, unless it only repeats part of the selected run.
        self.fallback_reason: str | None = None
        self.record = self._select_run(partial) if run_id is None else self._read_run()
        self.manifest, self.incomplete_reason = self.record.manifest, self.record.incomplete_reason
        self._parts = list_parts(self.path)
        if self.incomplete_reason:
            summed_keys = self.record.fingerprints
            if not partial or not summed_keys:
                remedy = self._describe_remedy(has_sums=bool(summed_keys))
                raise InputError(f"{output_directory}: {self.incomplete_reason}. {remedy}")
            variables = [variable for variable in self.manifest.variables if variable.key in summed_keys]
            self.manifest = self.manifest.model_copy(update={"variables": variables})

    def _read_run(self) -> RunRecord:
        if self.run_id == LATEST:
            return RunRecord.from_shard_statuses(self.path, Manifest.read(self.path))
        paths = {str(number): path for number, path in list_records(self.path).items()}
        if self.run_id not in paths:
            raise InputError(
                f'{self.path.parent} has no run "{self.run_id}". '
                f"Valid values: {format_list([LATEST, *reversed(paths)])}."
            )
        return RunRecord.from_file(paths[self.run_id])

    def _select_run(self, partial: bool) -> RunRecord:
        complete_numbers = list(list_records(self.path, complete_only=True))
        try:
            latest = self._read_run()
        except InputError as error:
            if isinstance(error, NewerFormatError) or not complete_numbers:
                raise
            self.run_id, self.fallback_reason = (
                str(complete_numbers[-1]),
                "its manifest is damaged or missing",
            )
            return self._read_run()
        if not latest.incomplete_reason or (partial and latest.fingerprints) or not complete_numbers:
            return latest
        self.run_id = str(complete_numbers[-1])
        record = self._read_run()
        states = {status.state for status in read_shard_statuses(self.path, latest.manifest)}
        is_repeat = states - {"not started"} == {"done"} and latest.is_repeat_of(record)
        self.fallback_reason = None if is_repeat else latest.incomplete_reason
        return record

    def _describe_remedy(self, *, has_sums: bool) -> str:
        if self.run_id != LATEST:
            return "Add  --partial  to report on the finished part." if has_sums else "Choose another run."
        shard_count, statuses = self.manifest.shards, read_shard_statuses(self.path, self.manifest)
        first_missing = next((status.number for status in statuses if status.state != "done"), 1)
        is_outdated = any(status.state == "out of date" for status in statuses)
        remedy = "Run the same command again"
        if shard_count > 1:
            remedy = f"Run each missing shard, for example with  --shard {first_missing}/{shard_count}"
            if is_outdated:
                remedy = f"Not all shards saw the same recipe and inputs. {remedy}"
        if has_sums:
            remedy += ", or add  --partial  to report on the finished part"
        return f"{remedy}."

    def get_fingerprints(self, key: str) -> np.ndarray:
        """Return the run's sorted fingerprints for a variable key or a tile key."""
        return self.record.fingerprints.get(key, NO_FINGERPRINTS)

    def load_sums(self, variable: StoredVariable) -> VariableSums:
        """Load the sums of a manifest variable, or of a copy with fewer times, levels or statistics."""
        return self._assemble(variable, self._iter_rows(variable))

    def _assemble(self, variable: StoredVariable, rows: Iterable[tuple[str, SumsBatch]]) -> VariableSums:
        return assemble_sums(variable, rows)

    def select_cases(self, cases: CaseIndex) -> np.ndarray:
        """Return a mask of the `cases` on the manifest's axes that belong to the selected sums."""
        return np.ones(len(cases), bool)

    def read_component_shapes(
        self, variable: StoredVariable
    ) -> dict[tuple[str, str], dict[str, tuple[int, ...]]]:
        """Return the shape of each component for one case, by (system, statistic key) in the recipe's order.

        Reading stops as soon as every system and statistic has been seen, usually after the first part.
        """
        keys = [
            (system, key) for system in variable.availability for key in (SAMPLE_KEY, *variable.statistics)
        ]
        shapes = {}
        for _, batch in self._iter_rows(variable):
            for key, sums in batch.sums.items():
                shapes[key] = {
                    component: (len(variable.regions), *values.shape[2:])
                    for component, values in vars(sums).items()
                }
            if all(key in shapes for key in keys):
                break
        return {key: shapes[key] for key in keys if key in shapes}

    def refresh_parts(self) -> None:
        """List the part files again, since another process can merge them."""
        self._parts = list_parts(self.path)

    def iter_sums(self, subsets: list[StoredVariable]) -> Iterator[VariableSums]:
        """Yield the sums of `subsets`, which are copies of one variable with disjoint levels."""
        if len(subsets) <= MAX_READ_PASSES:
            yield from map(self.load_sums, subsets)
            return
        # A part contains all levels. Its rows are grouped by subset on disk, so that it is read only once.
        with SpillFile() as spill_file:
            for system, batch in self._iter_rows(subsets[0]):
                for index, subset in enumerate(subsets):
                    spill_file.add_item(
                        index,
                        (system, batch.select_rows(system, np.isin(batch.cases.level, subset.levels))),
                    )
            for index, subset in enumerate(subsets):
                yield self._assemble(subset, spill_file.iter_items(index))

    def _iter_rows(self, variable: StoredVariable) -> Iterator[tuple[str, SumsBatch]]:
        """Yield each system's rows of this run, part by part, then raise `InputError` if any is missing."""
        current, damaged_path = self.get_fingerprints(variable.key), None
        is_present = {key: np.zeros(len(current), bool) for key in (SAMPLE_KEY, *variable.statistics)}
        inits = next(item.init_times for item in self.manifest.variables if item.key == variable.key)
        for path in select_parts(self._parts[variable.key], InitDayRange.from_times(inits)):
            if (part := read_part(path)) is None:
                damaged_path = path
                continue
            for system, batch in select_listed_rows(part, current).items():
                row_indices = np.searchsorted(current, np.sort(batch.fingerprints[system]))
                if find_region_columns(variable, batch).min() < 0:
                    continue
                for key in list_current_statistics(variable, batch, system):
                    is_present[key][row_indices] = True
                yield system, batch
        if not all(rows.all() for rows in is_present.values()):
            cause = (
                f"{damaged_path} is damaged"
                if damaged_path
                else f'{self.path} has missing sums of "{variable.name}"'
            )
            command = "the shards" if self.manifest.shards > 1 else "the recipe"
            raise InputError(f"{cause}. Run {command} again: only the lost sums will be recomputed.")

    def list_tiles(self, variable: StoredVariable) -> list[TileFile]:
        """Return the variable's map tiles, in ascending order of precedence."""
        if variable.maps is None:
            return []
        key, systems, grid_file = (
            get_tile_key(variable.key),
            list(variable.availability),
            variable.maps.grid_file,
        )
        return [
            TileFile(self.path / get_tile_filename(key, fingerprint), variable.leads, systems, grid_file)
            for fingerprint in self.get_fingerprints(key)
        ]


def select_listed_rows(part: SumsBatch, listed: np.ndarray) -> dict[str, SumsBatch]:
    """Return the rows with sums whose fingerprints are in the sorted array `listed`, by system."""
    batches = {}
    for system in dict.fromkeys(name for name, _ in part.sums):
        if (rows := find_sorted(listed, part.fingerprints[system]) >= 0).any():
            batches[system] = part.select_rows(system, slice(None) if rows.all() else rows)
    return batches
