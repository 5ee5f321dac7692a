"""Select the initial times, leads and levels that a recipe requests from those of the forecasts."""

from dataclasses import replace

import numpy as np

from verify.core.case_index import (
    NO_LEVEL,
    CaseIndex,
    find_indices,
    format_duration,
    format_time_range,
    is_monthly,
    merge_axes,
)
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, NothingToPairError, format_list
from verify.core.fields import DerivedReader, Field
from verify.recipe.timing import TimingKeys, parse_leads

LEVELS_UNAVAILABLE = DiagnosticType("levels_unavailable", "dropped", "no forecast has the level {levels}")
LEVEL_ASSUMED = DiagnosticType("level_assumed", "paired", "{source} has no level; taken as {level:g} hPa")


def select_inits(forecasts: list[Field], config: TimingKeys) -> np.ndarray:
    inits = merge_axes(field.inits for field in forecasts)
    hours = (inits - inits.astype("M8[D]")) // np.timedelta64(1, "h")
    is_selected = config.is_in_period(inits)
    if not is_selected.any():
        raise _build_empty_selection_error("period", forecasts, f"starts from {format_time_range(inits)}")
    if config.init_hours:
        is_selected &= np.isin(hours, config.init_hours)
    if not is_selected.any():
        raise _build_empty_selection_error(
            "init_hours", forecasts, f"starts at {format_list(np.unique(hours))} UTC"
        )
    return inits[is_selected]


def select_leads(forecasts: list[Field], config: TimingKeys) -> np.ndarray:
    leads = merge_axes(field.leads for field in forecasts)
    is_selected = np.full(len(leads), config.leads is None)
    for first, last, step in map(parse_leads, config.leads or []):
        if is_monthly(np.asarray(first)) == is_monthly(leads):
            is_on_step = True if step is None else ((leads - first) % step).astype(int) == 0
            is_selected |= (leads >= first) & (leads <= last) & is_on_step
    if not is_selected.any():
        raise _build_empty_selection_error(
            "leads", forecasts, f"has the leads {format_list(map(format_duration, leads))}"
        )
    return leads[is_selected]


def select_levels(forecasts: list[Field], config: TimingKeys) -> np.ndarray:
    levels = merge_axes(field.levels for field in forecasts)
    if config.levels is None or (levels == NO_LEVEL).all():
        return levels
    requested = np.round(config.levels, 4)
    if not np.isin(requested, levels).any():
        raise _build_empty_selection_error(
            "levels", forecasts, f"has the levels {format_list(f'{level:g}' for level in levels)} hPa"
        )
    if missing_levels := [f"{level:g}" for level in requested[find_indices(levels, requested) < 0]]:
        LEVELS_UNAVAILABLE.record_diagnostic(forecasts[0].variable, levels=format_list(missing_levels))
    return levels[np.isin(levels, requested)]


def _build_empty_selection_error(key: str, forecasts: list[Field], available: str) -> InputError:
    return NothingToPairError(
        f"{format_list(dict.fromkeys(field.origin for field in forecasts))}: "
        f'"{forecasts[0].variable}" {available}, '
        f"so the key  {key}  selects nothing. Change it, or leave the variable out."
    )


def _remove_level(cases: CaseIndex) -> CaseIndex:
    return replace(cases, level=np.full(len(cases), NO_LEVEL))


def assign_missing_level(fields: list[Field]) -> list[Field]:
    """Give a field without a level the only level of the others, since extraction often drops it."""
    declared_levels = np.setdiff1d(merge_axes(field.levels for field in fields), [NO_LEVEL])
    if len(declared_levels) != 1:
        return fields

    def assign_level(field: Field) -> Field:
        if declared_levels[0] in field.levels:
            return field
        LEVEL_ASSUMED.record_diagnostic(field.variable, source=field.source, level=float(declared_levels[0]))
        return replace(field, levels=declared_levels, reader=DerivedReader(((field.reader, _remove_level),)))

    return [assign_level(field) for field in fields]
