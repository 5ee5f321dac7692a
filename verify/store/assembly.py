"""Scatters stored rows into dense arrays on a variable's axes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.core.errors import format_list
from verify.metrics.base import SAMPLE_KEY, CaseSums, Sums
from verify.store.definitions import is_same_region
from verify.store.manifest import StoredVariable
from verify.store.parts import SumsBatch
from verify.store.same_sample import apply_same_sample_rule
from verify.store.variable_union import CaseMasks

CASES_UNMATCHED = DiagnosticType(
    "cases_unmatched",
    "dropped",
    "{count:,} of {total_count:,} fields are dropped for all systems, because their sums were not "
    "computed on the same truth and points for every system",
)
PARTLY_STORED = DiagnosticType(
    "partly_stored", "dropped", "only some of the initial times have sums for {names}"
)


@dataclass(frozen=True, eq=False)
class VariableSums:
    """A variable's sums by (system, statistic), each with the axes (init, lead, level, region, ...).

    Sums are zero for the cases that were not scored.
    """

    variable: StoredVariable
    sums: dict[tuple[str, str], Sums]
    # An (init, lead, level, region) mask of the cases that all systems have, but not on the same sample.
    unmatched: np.ndarray | None = None


def find_region_columns(variable: StoredVariable, batch: SumsBatch) -> np.ndarray:
    """Return the index in `batch` of each region of `variable`, or -1 if it lacks the region."""
    if batch.regions is None or variable.definition is None:
        return np.arange(len(variable.regions))
    columns = {
        name: column
        for column, (name, region) in enumerate(batch.regions.items())
        if name in variable.regions and is_same_region(region, variable.definition.regions[name])
    }
    return np.array([columns.get(name, -1) for name in variable.regions])


def list_current_statistics(variable: StoredVariable, batch: SumsBatch, system: str) -> list[str]:
    """Return the keys of the statistics of `variable` that `batch` has in the same version."""
    versions = variable.definition.statistics if variable.definition else {}
    return [
        key
        for key in (SAMPLE_KEY, *variable.statistics)
        if (system, key) in batch.sums and batch.versions.get(key, "") == versions.get(key, "")
    ]


def assemble_sums(
    variable: StoredVariable, rows: Iterable[tuple[str, SumsBatch]], *, match_systems: bool = False
) -> VariableSums:
    """Return the dense sums of `rows`, after the same-sample rule.

    `match_systems` is for rows of several runs. It drops the sums that not every system has.
    """
    shape = (*variable.shape, len(variable.regions))
    dense: CaseSums = {}
    presence: dict[tuple[str, str], np.ndarray] = {}
    for system, batch in rows:
        is_on_axes, indices = variable.locate_cases(batch.cases)
        columns = find_region_columns(variable, batch)
        target: tuple[np.ndarray, ...] = indices
        source: slice | np.ndarray | tuple[np.ndarray, ...] = slice(None) if is_on_axes.all() else is_on_axes
        if batch.regions is not None and columns.tolist() != list(range(len(batch.regions))):
            target = (*(axis[:, None] for axis in indices), np.flatnonzero(columns >= 0))
            source = np.ix_(is_on_axes, columns[columns >= 0])
        for key in list_current_statistics(variable, batch, system):
            sums = batch.sums[system, key]
            if match_systems and vars(sums):
                presence.setdefault((system, key), np.zeros(shape, bool))[target] = True
            stored = vars(dense.setdefault((system, key), Sums()))
            for component, values in vars(sums).items():
                stored[component] = _fit_array(stored.get(component), shape, values.shape[2:])
                stored[component][(*target, ..., *map(slice, values.shape[2:]))] = values[source]
    dense = {key: sums for key, sums in dense.items() if vars(sums)}
    unmatched = None
    if match_systems and presence:
        unmatched, notes = _drop_unmatched_sums(variable, dense, presence)
        variable = variable.model_copy(update={"notes": [*variable.notes, *notes]})
    variable = apply_same_sample_rule(variable, dense)
    # In the recipe's order, whatever order the parts were written in.
    order = [(system, key) for system in variable.availability for key in (SAMPLE_KEY, *variable.statistics)]
    return VariableSums(variable, {name: dense[name] for name in order if name in dense}, unmatched)


def _fit_array(array: np.ndarray | None, shape: tuple[int, ...], trailing: tuple[int, ...]) -> np.ndarray:
    """Return `array` with at least the `trailing` sizes, which change with the size of an ensemble."""
    if array is None:
        return np.zeros(shape + trailing)
    padding = [
        (0, max(0, size - current)) for size, current in zip(shape + trailing, array.shape, strict=True)
    ]
    return np.pad(array, padding) if any(after for _, after in padding) else array


def _drop_unmatched_sums(
    variable: StoredVariable, sums: CaseSums, presence: dict[tuple[str, str], np.ndarray]
) -> tuple[np.ndarray, list[Diagnostic]]:
    """Zero in place what not all systems have. Return `VariableSums.unmatched` and the diagnostics."""
    absent = np.zeros_like(next(iter(presence.values())))
    is_excluded = {system: ~np.array(rows)[..., None] for system, rows in variable.availability.items()}
    has_sample = [presence.get((system, SAMPLE_KEY), absent) for system in variable.availability]
    is_any = np.logical_or.reduce(has_sample)
    is_common = is_any & np.logical_and.reduce(
        [is_present | excluded for is_present, excluded in zip(has_sample, is_excluded.values(), strict=True)]
    )
    unmatched = is_any & ~is_common
    if variable.inventory and unmatched.any():
        masks = CaseMasks.from_inventories([variable.inventory])
        # The inventory already counts the cases that a source lacks.
        unmatched &= masks.reindex_mask(masks.paired, variable)[..., None]
    is_scored = is_common.any(axis=-1, keepdims=True)
    partial_names = [
        f'the region "{name}"'
        for name, is_partial in zip(
            variable.regions, (is_scored & ~is_common).any(axis=(0, 1, 2)), strict=True
        )
        if is_partial
    ]
    for key in (SAMPLE_KEY, *variable.statistics):
        systems = [system for system in variable.availability if (system, key) in presence]
        is_retained = np.logical_and.reduce(
            [is_common, *(presence[name, key] | is_excluded[name] for name in systems)]
        )
        if (is_common & ~is_retained).any():
            partial_names.append(key.partition("(")[0])
        for system in systems:
            if (is_dropped := presence[system, key] & ~is_retained).any():
                for component, values in vars(sums[system, key]).items():
                    # Unmatched cases reduce the coverage.
                    is_truth_weight = key == SAMPLE_KEY and component == "truth_weight"
                    values[is_dropped & ~unmatched if is_truth_weight else is_dropped] = 0
    if unmatched.any():
        # Only the systems with the chosen sample have a row there, but the coverage of all is reduced.
        weights = [sample.truth_weight for (_, key), sample in sums.items() if key == SAMPLE_KEY]
        largest = np.maximum.reduce(weights)
        for system, excluded in is_excluded.items():
            if (system, SAMPLE_KEY) in sums:
                np.copyto(sums[system, SAMPLE_KEY].truth_weight, largest, where=unmatched & ~excluded)
    notes = []
    if count := int((unmatched.any(axis=-1) & ~is_scored[..., 0]).sum()):
        total_count = count + int(is_scored.sum())
        notes.append(CASES_UNMATCHED.make_diagnostic(variable.name, count=count, total_count=total_count))
    if partial_names:
        notes.append(
            PARTLY_STORED.make_diagnostic(variable.name, names=format_list(dict.fromkeys(partial_names)))
        )
    return unmatched, notes
