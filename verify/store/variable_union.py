"""Combines the metadata of one variable from several index entries, as if one run had written it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from verify.core.case_index import CaseIndex, find_indices, format_time
from verify.core.diagnostics import Diagnostic
from verify.core.errors import format_list
from verify.core.inventory import CASES_DROPPED, Inventory
from verify.core.rejections import REPORTS_REJECTED, RejectedReports, describe_rejection
from verify.recipe.durations import parse_duration
from verify.store.manifest import StoredVariable

# Returns a mask of the selected cases.
CaseFilter = Callable[[CaseIndex], np.ndarray]
AXIS_NAMES = ("inits", "leads", "levels")
# A station report is paired with a valid time within this limit, unless the recipe has a `tolerance`.
DEFAULT_REPORT_TOLERANCE = "15min"
# These diagnostics count or list the cases of one run, so they do not describe a union of runs.
PER_RUN_CODES = ("cases_dropped", "rows_excluded", "leads_dropped", "levels_dropped", "variable_missing")


@dataclass(frozen=True, eq=False)
class CaseMasks:
    """A decoded `Inventory`: the (init, lead, level) masks of the truth and of each system."""

    axes: tuple[np.ndarray, ...]
    truth: np.ndarray
    truth_span: tuple[int, int]
    systems: dict[str, np.ndarray]

    @classmethod
    def from_inventories(cls, inventories: Sequence[Inventory]) -> "CaseMasks":
        axes = tuple(_unite_axis(inventories, name) for name in AXIS_NAMES)
        truth = np.zeros([len(axis) for axis in axes], bool)
        systems = {name: np.zeros_like(truth) for inventory in inventories for name in inventory.systems}
        for inventory in inventories:
            indices = np.ix_(
                *map(find_indices, axes, (np.array(getattr(inventory, name)) for name in AXIS_NAMES))
            )
            truth[indices] |= inventory.decode_mask(inventory.truth)
            for name, encoded in inventory.systems.items():
                systems[name][indices] |= inventory.decode_mask(encoded)
        firsts, lasts = zip(*(inventory.truth_span for inventory in inventories), strict=True)
        return cls(axes, truth, (min(firsts), max(lasts)), systems)

    def to_inventory(self) -> Inventory:
        inits, leads, levels = self.axes
        return Inventory.from_masks(
            (inits, leads, levels), np.array(self.truth_span), self.truth, self.systems
        )

    def list_cases(self, lead_unit: str) -> CaseIndex:
        inits, leads, levels = self.axes
        return CaseIndex.from_product(inits.astype("M8[s]"), leads.astype(f"m8[{lead_unit}]"), levels)

    def select_cases(self, is_selected: np.ndarray) -> "CaseMasks":
        """Clear the cases outside the flat mask `is_selected`, and remove the coordinates with no case."""
        is_selected = is_selected.reshape(self.truth.shape)
        axis_masks = [is_selected.any(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
        indices = np.ix_(*axis_masks)
        axes = tuple(axis[mask] for axis, mask in zip(self.axes, axis_masks, strict=True))
        systems = {name: (mask & is_selected)[indices] for name, mask in self.systems.items()}
        return CaseMasks(axes, (self.truth & is_selected)[indices], self.truth_span, systems)

    @property
    def offered(self) -> np.ndarray:
        """The cases that any system has."""
        return np.asarray(np.logical_or.reduce([np.zeros_like(self.truth), *self.systems.values()]))

    @property
    def paired(self) -> np.ndarray:
        """The cases of the truth and of every system that has their lead time and level at any time."""
        masks = [mask | ~mask.any(axis=0) for mask in self.systems.values()]
        return np.asarray(np.logical_and.reduce([self.offered, self.truth, *masks]))

    def reindex_mask(self, mask: np.ndarray, variable: StoredVariable) -> np.ndarray:
        """Return `mask` on the axes of `variable`, with False where these masks have no coordinate."""
        indices = [
            find_indices(axis, np.array(getattr(variable, name)))
            for axis, name in zip(self.axes, AXIS_NAMES, strict=True)
        ]
        return np.asarray(np.pad(mask, (0, 1))[np.ix_(*indices)])


def _unite_axis(items: Sequence[Inventory | StoredVariable], name: str) -> np.ndarray:
    dtype = np.float64 if name == "levels" else np.int64
    return np.unique(np.concatenate([np.array(getattr(item, name), dtype) for item in items]))


def select_systems(variable: StoredVariable, systems: Sequence[str]) -> StoredVariable:
    """Return `variable` with the metadata of `systems` only, in their order."""

    def select_items(items: dict[str, Any]) -> dict[str, Any]:
        return {name: items[name] for name in systems if name in items}

    inventory = variable.inventory
    changes = {
        "availability": select_items(variable.availability),
        "blends": select_items(variable.blends),
        "own_analyses": [name for name in variable.own_analyses if name in systems],
        "inventory": inventory and inventory.model_copy(update={"systems": select_items(inventory.systems)}),
    }
    return variable.model_copy(update=changes)


def reindex_variable(variable: StoredVariable, axes: Sequence[np.ndarray]) -> StoredVariable:
    """Return `variable` on other initial times, lead times and levels."""
    leads, levels = (
        find_indices(np.array(variable.leads), axes[1]),
        find_indices(np.array(variable.levels), axes[2]),
    )
    changes: dict[str, object] = {name: axis.tolist() for name, axis in zip(AXIS_NAMES, axes, strict=True)}
    if changes["leads"] == variable.leads and changes["levels"] == variable.levels:
        return variable.model_copy(update=changes)
    changes["availability"] = {
        name: np.pad(np.array(rows, bool), (0, 1))[np.ix_(leads, levels)].tolist()
        for name, rows in variable.availability.items()
    }
    # A percentile threshold has a value for each level.
    changes["statistics"] = {
        key: {
            name: replace(axis, values=np.append(axis.values, np.nan)[levels].tolist())
            if name == "threshold"
            else axis
            for name, axis in statistic_axes.items()
        }
        for key, statistic_axes in variable.statistics.items()
    }
    if maps := variable.maps:
        lead_indices = np.flatnonzero(np.isin(leads, maps.leads)).tolist()
        is_mapped = lead_indices and changes["levels"] == variable.levels
        changes["maps"] = maps.model_copy(update={"leads": lead_indices}) if is_mapped else None
    return variable.model_copy(update=changes)


def unite_variables(variables: Sequence[StoredVariable]) -> StoredVariable:
    """Return the union of compatible `variables`, oldest first. The last provides all other fields."""
    if len(variables) == 1:
        return variables[0]
    axes = [_unite_axis(variables, name) for name in AXIS_NAMES]
    variables = [reindex_variable(variable, axes) for variable in variables]
    availability: dict[str, np.ndarray] = {}
    domain_gaps: dict[str, dict[str, dict[str, float]]] = {}
    for variable in variables:
        for name, rows in variable.availability.items():
            availability[name] = np.array(rows, bool) | availability.get(name, False)
        for baseline, by_system in variable.domain_gaps.items():
            for system, by_region in by_system.items():
                largest = domain_gaps.setdefault(baseline, {}).setdefault(system, {})
                largest |= {name: max(share, largest.get(name, 0)) for name, share in by_region.items()}
    inventories = [variable.inventory for variable in variables if variable.inventory]
    is_inventoried = len(inventories) == len(variables)
    changes = {
        "availability": {name: rows.tolist() for name, rows in availability.items()},
        "inventory": CaseMasks.from_inventories(inventories).to_inventory() if is_inventoried else None,
        "domain_gaps": domain_gaps,
        "rejections": _unite_rejections([item for variable in variables for item in variable.rejections]),
        "notes": _unite_notes(variables, is_inventoried),
        "blends": {name: weights for variable in variables for name, weights in variable.blends.items()},
        "own_analyses": list(dict.fromkeys(name for variable in variables for name in variable.own_analyses)),
    }
    return variables[-1].model_copy(update=changes)


def _unite_notes(variables: Sequence[StoredVariable], is_inventoried: bool) -> list[Diagnostic]:
    """Return the newest diagnostics of each code and source."""
    notes: dict[tuple[object, ...], list[Diagnostic]] = {}
    for variable in variables:
        own_notes: dict[tuple[object, ...], list[Diagnostic]] = {}
        for note in (note for note in variable.notes if note.code not in PER_RUN_CODES):
            subject = [note.fields.get(name) for name in ("source", "system", "metric")]
            own_notes.setdefault((note.code or note.text, *subject), []).append(note)
        notes |= own_notes
    united = [note for group in notes.values() for note in group]
    if is_inventoried:
        return united
    # Without an inventory, gates take the share of absent fields from these, so the largest one is kept.
    dropped = [note for variable in variables for note in variable.notes if note.code == CASES_DROPPED.code]
    dropped.sort(key=lambda note: int(note.fields["dropped_count"]) / int(note.fields["total_count"]))
    return [*united, *{note.fields["source"]: note for note in dropped}.values()]


def _unite_rejections(rejections: list[RejectedReports]) -> list[RejectedReports]:
    templates: dict[tuple[str, ...], RejectedReports] = {}
    values: dict[tuple[str, ...], dict[tuple[int, str, float], float]] = {}
    for item in rejections:
        key = item.source, item.variable, item.reason
        templates[key] = item
        reports = zip(item.times, item.stations, item.levels, strict=True)
        values.setdefault(key, {}).update(zip(reports, item.values, strict=True))
    return [_replace_reports(templates[key], sorted(values[key].items())) for key in templates]


def _replace_reports(
    template: RejectedReports, reports: list[tuple[tuple[int, str, float], float]]
) -> RejectedReports:
    return replace(
        template,
        times=[key[0] for key, _ in reports],
        stations=[key[1] for key, _ in reports],
        levels=[key[2] for key, _ in reports],
        values=[value for _, value in reports],
    )


def restrict_variable(variable: StoredVariable, select_cases: CaseFilter) -> StoredVariable | None:
    """Return `variable` on the coordinates of the selected cases that it can score, or None for no case."""
    if variable.inventory is None:
        axes = tuple(np.array(getattr(variable, name)) for name in AXIS_NAMES)
        everything = np.ones(variable.shape, bool)
        masks = CaseMasks(axes, everything, (0, 0), {"": everything})
    else:
        masks = CaseMasks.from_inventories([variable.inventory])
    masks = masks.select_cases(select_cases(masks.list_cases(variable.lead_unit)))
    paired = masks.reindex_mask(masks.paired, variable)
    if not paired.any():
        return None
    scored_axes = [
        np.array(getattr(variable, name))[paired.any(axis=others)]
        for name, others in zip(AXIS_NAMES, ((1, 2), (0, 2), (0, 1)), strict=True)
    ]
    variable = reindex_variable(variable, scored_axes)
    if variable.inventory is None:
        return variable
    availability = dict(variable.availability)
    for name in availability.keys() & masks.systems.keys():
        has_rows = masks.reindex_mask(masks.systems[name].any(axis=0) & masks.paired, variable).any(axis=0)
        availability[name] = (has_rows & np.array(availability[name])).tolist()
    notes = [note for note in variable.notes if note.code != CASES_DROPPED.code]
    changes = {
        "inventory": masks.to_inventory(),
        "availability": availability,
        "notes": [*notes, *_describe_dropped_cases(variable, masks)],
    }
    return restrict_rejections(variable.model_copy(update=changes))


def restrict_rejections(variable: StoredVariable) -> StoredVariable:
    """Return `variable` with the rejected reports from its first initial time to its last valid time."""
    if not variable.rejections:
        return variable
    last_valid = CaseIndex(variable.init_times[-1:], variable.lead_times[-1:], np.zeros(1)).valid_time
    setting = variable.definition and variable.definition.settings.get("tolerance")
    tolerance = parse_duration(
        json.loads(setting) if setting else DEFAULT_REPORT_TOLERANCE
    ) // np.timedelta64(1, "s")
    first, last = variable.inits[0] - tolerance, int(last_valid.astype(np.int64)[0]) + tolerance
    rejections = []
    for item in variable.rejections:
        reports = zip(zip(item.times, item.stations, item.levels, strict=True), item.values, strict=True)
        if selected := [report for report in reports if first <= report[0][0] <= last]:
            rejections.append(_replace_reports(item, selected))
    notes = [note for note in variable.notes if note.code != REPORTS_REJECTED.code]
    notes += [describe_rejection(item, variable.name) for item in rejections]
    return variable.model_copy(update={"rejections": rejections, "notes": notes})


def _describe_dropped_cases(variable: StoredVariable, masks: CaseMasks) -> Iterator[Diagnostic]:
    offered = masks.offered & masks.paired.any(axis=0)
    gaps = {
        name: masks.offered & masks.truth & mask.any(axis=0) & ~mask for name, mask in masks.systems.items()
    }
    for source, is_dropped in ({"the truth": offered & ~masks.truth} | gaps).items():
        if is_dropped.any():
            times = masks.axes[0][is_dropped.any(axis=(1, 2))].astype("M8[s]")
            yield CASES_DROPPED.make_diagnostic(
                variable.name,
                dropped_count=int(is_dropped.sum()),
                total_count=max(int(offered.sum()), int(is_dropped.sum())),
                source=source,
                init_count=len(times),
                noun="initial times" if len(times) > 1 else "initial time",
                inits=format_list(map(format_time, times), 3),
            )
