"""Resolves a recipe's `maps` section into the lead times and levels that are mapped for each variable."""

import numpy as np

from verify.core.case_index import NO_LEVEL, format_duration, sample_evenly
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.hashing import compute_digest
from verify.engine.auxiliary_fields import find_unsupported_reason
from verify.metrics.continuous import PointErrors
from verify.pairing.pairs import PairedFields
from verify.recipe.outputs import MapsConfig
from verify.recipe.schema import Recipe
from verify.store.manifest import MapMetadata
from verify.store.tile_layout import ROWS_PER_SYSTEM

DEFAULT_VARIABLE_COUNT, DEFAULT_LEAD_COUNT, DEFAULT_LEVEL = 4, 3, 500
# A worker holds a whole tile in memory. The limit allows 10 levels of two systems at 0.25°.
MAX_TILE_BYTES = 512 * 2**20


def select_maps(pairs: list[PairedFields], recipe: Recipe) -> list[MapMetadata | None]:
    """Return the map metadata of each pair, or None for a variable that is not mapped."""
    if (config := recipe.maps) is None:
        return [None] * len(pairs)
    unsupported_reasons = {pair.variable: find_unmappable_reason(pair, recipe) for pair in pairs}
    for name in config.variables:
        if name not in unsupported_reasons:
            raise InputError(
                f'maps: "{name}" is not a variable of this run. '
                f"{suggest_alternative(name, unsupported_reasons)}"
            )
        if unsupported_reasons[name]:
            raise InputError(
                f'maps: "{name}" cannot be mapped: {unsupported_reasons[name]}. Remove it from maps.'
            )
    names = (
        config.variables
        or [name for name, reason in unsupported_reasons.items() if not reason][:DEFAULT_VARIABLE_COUNT]
    )
    schedules = [pair.schedule for pair in pairs if pair.variable in names]
    leads = [
        format_duration(lead)
        for schedule in schedules
        for lead in schedule.leads[schedule.is_paired.any(axis=(0, 2))]
    ]
    levels = [f"{level:g}" for schedule in schedules for level in schedule.levels if level != NO_LEVEL]
    _validate_selection("leads", config.leads, leads)
    _validate_selection("levels", [f"{level:g}" for level in config.levels], levels)
    return [build_map_metadata(pair, config) if pair.variable in names else None for pair in pairs]


def find_unmappable_reason(pair: PairedFields, recipe: Recipe) -> str | None:
    has_no_metric = all(
        find_unsupported_reason(spec.statistic, pair) for spec in recipe.list_metric_specs(pair.variable)
    )
    return find_unsupported_reason(PointErrors(), pair) or (
        "no metric applies to it" if has_no_metric else None
    )


def _validate_selection(key: str, requested: list[str], available: list[str]) -> None:
    for text in requested:
        if text not in available:
            valid_values = format_list(dict.fromkeys(available)) or "none"
            raise InputError(
                f"maps: {key}: no mapped variable is scored at {text}. Valid values: {valid_values}."
            )


def build_map_metadata(pair: PairedFields, config: MapsConfig) -> MapMetadata | None:
    schedule, grid = pair.schedule, pair.truth.grid
    leads, levels = (np.flatnonzero(schedule.is_paired.any(axis=axes)) for axes in ((0, 2), (0, 1)))
    sections = config.sections and len(levels) > 1 and grid.get_lat_lon() is not None
    if config.leads:
        leads = leads[[format_duration(lead) in config.leads for lead in schedule.leads[leads]]]
    else:
        leads = sample_evenly(leads, DEFAULT_LEAD_COUNT)
    if config.levels:
        levels = levels[np.isin(schedule.levels[levels], [*config.levels, NO_LEVEL])]
    else:
        levels = levels[np.argsort(np.abs(schedule.levels[levels] - DEFAULT_LEVEL), kind="stable")[:1]]
    tile_bytes = 8 * len(levels) * ROWS_PER_SYSTEM * len(pair.systems) * int(np.prod(grid.shape))
    if tile_bytes > MAX_TILE_BYTES:
        raise InputError(
            f'maps: "{pair.variable}" would take {tile_bytes / 2**20:,.0f} MiB per lead and batch of times, '
            "and 512 MiB is the limit. Map fewer levels or systems, or regrid to a coarser grid."
        )
    if not len(leads) or not (len(levels) or sections):
        return None
    return MapMetadata(
        leads=leads.tolist(), levels=levels.tolist(), sections=sections, grid=f"{compute_digest(grid):016x}"
    )
