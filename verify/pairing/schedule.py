"""Determine from metadata which initial times, leads and levels the truth and all systems share."""

from dataclasses import dataclass

import numpy as np

from verify.core.accumulation import format_accumulation_period
from verify.core.case_index import NO_LEVEL, CaseIndex, format_duration, format_time, format_time_range
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, NothingToPairError, format_list
from verify.core.fields import Field
from verify.core.inventory import CASES_DROPPED, Inventory
from verify.pairing.selection import select_inits, select_leads, select_levels
from verify.recipe.pairing import PERSISTENCE
from verify.recipe.timing import TimingKeys

# Bounds memory: a year of runs has millions of cases, and each lookup needs about 100 bytes.
CASE_BATCH_SIZE = 50_000

LEADS_DROPPED = DiagnosticType("leads_dropped", "dropped", "leads with nothing to pair are left out: {leads}")
LEVELS_DROPPED = DiagnosticType(
    "levels_dropped", "dropped", "levels with nothing to pair are left out: {levels}"
)
ROWS_EXCLUDED = DiagnosticType(
    "rows_excluded",
    "dropped",
    "{source} is excluded from {excluded_count} of {row_count} leads and levels, for which it has no data",
)


@dataclass(frozen=True, eq=False)
class Schedule:
    """The cases of one variable that are scored."""

    inits: np.ndarray
    leads: np.ndarray
    levels: np.ndarray
    is_paired: np.ndarray  # (init, lead, level): the truth and every available system have the case
    availability: dict[str, np.ndarray]  # (lead, level), by system
    inventory: Inventory


def _format_levels(levels: np.ndarray) -> str:
    return format_list("none" if level == NO_LEVEL else f"{level:g}" for level in levels)


def _get_availability(
    field: Field, inits: np.ndarray, leads: np.ndarray, levels: np.ndarray, *, at_valid_time: bool = False
) -> np.ndarray:
    """Return an (init, lead, level) mask of the cases that `field` has."""
    is_available = np.zeros((len(inits), len(leads), len(levels)), bool)
    step = max(1, CASE_BATCH_SIZE // max(1, len(leads) * len(levels)))
    for start in range(0, len(inits), step):
        cases = CaseIndex.from_product(inits[start : start + step], leads, levels)
        slab = is_available[start : start + step]
        slab[...] = field.reader.has_cases(cases.to_valid_time() if at_valid_time else cases).reshape(
            slab.shape
        )
    return is_available


def build_schedule(
    truth: Field,
    forecasts: list[Field],
    references: list[Field],
    analyses: list[Field],
    config: TimingKeys,
) -> Schedule:
    """Apply the same-sample rule to the metadata, and record which cases it drops.

    `references`, such as persistence, are scored on the cases of the forecasts and add none.
    """
    inits, leads = select_inits(forecasts, config), select_leads(forecasts, config)
    levels = select_levels(forecasts, config)
    axes = (inits, leads, levels)
    is_observed = _get_availability(truth, *axes, at_valid_time=True)
    available_by_source = {
        f.source: _get_availability(f, *axes) & np.isin(leads, f.leads)[:, None]
        for f in forecasts + references
    }
    for field in forecasts + references:
        # A system with none of the selected leads or levels is excluded. No common time is an error.
        is_selected = np.isin(field.leads, leads).any() and np.isin(field.levels, levels).any()
        if is_selected and not (available_by_source[field.source] & is_observed).any():
            raise _build_no_overlap_error(field, truth, config)

    availability = {name: is_available.any(axis=0) for name, is_available in available_by_source.items()}
    is_forecast = np.logical_or.reduce([available_by_source[field.source] for field in forecasts])
    missing_by_source = {
        name: is_forecast & is_observed & availability[name] & ~is_available
        for name, is_available in available_by_source.items()
    }
    for analysis in analyses:
        missing_by_source[analysis.source] = (
            is_forecast & is_observed & ~_get_availability(analysis, *axes, at_valid_time=True)
        )
    is_paired = is_forecast & is_observed & ~np.logical_or.reduce(list(missing_by_source.values()))
    if not is_paired.any():
        for analysis in analyses:
            if np.array_equal(missing_by_source[analysis.source], is_forecast & is_observed):
                raise _build_no_overlap_error(forecasts[0], analysis, config)
        spans = "; ".join(
            f"{field.origin} starts from {format_time_range(field.inits)}" for field in forecasts
        )
        raise NothingToPairError(
            f'The systems have no initial time in common for "{truth.variable}": {spans}. '
            "Systems are compared on the same cases only, so give them common initial times or verify "
            "them in separate runs."
        )

    axis_masks = [is_paired.any(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    selection = np.ix_(*axis_masks)

    variable = truth.variable
    if not axis_masks[1].all():
        LEADS_DROPPED.record_diagnostic(
            variable, leads=format_list(map(format_duration, leads[~axis_masks[1]]))
        )
    if not axis_masks[2].all():
        LEVELS_DROPPED.record_diagnostic(variable, levels=_format_levels(levels[~axis_masks[2]]))
    is_scored_row = is_paired.any(axis=0)
    for name, gaps in {"the truth": is_forecast & ~is_observed & is_scored_row, **missing_by_source}.items():
        if gaps.any():
            times = inits[gaps.any(axis=(1, 2))]
            CASES_DROPPED.record_diagnostic(
                variable,
                dropped_count=int(gaps.sum()),
                total_count=int((is_forecast & is_scored_row).sum()),
                source=name,
                init_count=len(times),
                noun="initial times" if len(times) > 1 else "initial time",
                inits=format_list(map(format_time, times), 3),
            )
    for name, is_system_available in availability.items():
        if excluded_count := int((is_scored_row & ~is_system_available).sum()):
            ROWS_EXCLUDED.record_diagnostic(
                variable, source=name, excluded_count=excluded_count, row_count=int(is_scored_row.sum())
            )
    availability = {
        name: (is_system_available & is_scored_row)[np.ix_(*axis_masks[1:])]
        for name, is_system_available in availability.items()
    }
    inventory = Inventory.from_masks(axes, truth.inits, is_observed, available_by_source)
    return Schedule(
        inits[axis_masks[0]],
        leads[axis_masks[1]],
        levels[axis_masks[2]],
        is_paired[selection],
        availability,
        inventory,
    )


def _build_no_overlap_error(field: Field, truth: Field, config: TimingKeys) -> InputError:
    if not np.isin(field.levels, truth.levels).any():
        return NothingToPairError(
            f'{field.origin}: "{field.variable}" has the levels '
            f"{_format_levels(field.levels)}, but the truth "
            f"({truth.origin}) has {_format_levels(truth.levels)}. Give them a level in common."
        )
    if field.origin == truth.origin and field.source == PERSISTENCE:
        timing = (
            "at"
            if truth.accumulation_period is None
            else f"over the {format_accumulation_period(truth.accumulation_period)} before"
        )
        return NothingToPairError(
            f'{truth.origin}: {field.source} needs "{truth.variable}" {timing} the initial times '
            f"({format_time_range(field.inits)}), and "
            "the truth has none of them. Add those times, or choose another baseline."
        )
    valid_times = CaseIndex.from_product(field.inits, field.leads, field.levels[:1]).valid_time
    limits = [key for key in ("period", "init_hours", "leads") if getattr(config, key)]
    selection_hint = f" The recipe also limits {format_list(limits)}." if limits else ""
    period_hint = (
        f" The truth must fill whole windows ({format_accumulation_period(truth.accumulation_period)})."
        if truth.accumulation_period
        else ""
    )
    return NothingToPairError(
        f'{field.origin}: "{field.variable}" of {field.source} has no time in common with the '
        "truth. It is valid from "
        f"{format_time_range(valid_times)}; the truth ({truth.origin}) "
        f"runs from {format_time_range(truth.inits)}. "
        "Give files of the same period, and check that their times are in UTC. "
        "For timestamps that are some minutes off, add a limit such as  "
        f"tolerance: 20min.{selection_hint}{period_hint}"
    )
