"""Correct forecast temperatures from the model orography to the station elevations with a lapse rate."""

from dataclasses import replace
from functools import partial

import numpy as np

from regions.grids import Grid, PointGrid
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.recipe.regridding import RegriddingKeys, RegridMethod
from verify.regridding.fields import regrid_values
from verify.sources.static_fields import HEIGHT_NAMES, read_static_field

HEIGHT_CORRECTED = DiagnosticType(
    "height_corrected", "converted", "{source} is moved to the stations' heights at {lapse_rate:g} K/km"
)
HEIGHT_PARTLY_CORRECTED = DiagnosticType(
    "height_partly_corrected",
    "converted",
    "{source} is moved to the stations' heights at {lapse_rate:g} K/km, except at {unknown_count} of "
    "{station_count} stations where a height is unknown",
)


def correct_to_station_heights(
    station_fields: list[Field], native_fields: list[Field], config: RegriddingKeys
) -> list[Field]:
    """Add lapse_rate × (model orography − station elevation) to each forecast temperature.

    `station_fields` are the truth and the forecasts at the stations, and `native_fields` are the same
    fields before regridding.
    """
    truth = station_fields[0]
    if config.height_correction is None or truth.variable not in config.height_correction.variables:
        return station_fields
    heights = _get_elevation(truth.grid)
    if heights is None or _get_elevation(native_fields[0].grid) is None:
        raise InputError(
            f"{truth.origin}: height_correction needs stations with heights, "
            f"and the {native_fields[0].grid} of "
            f'"{truth.variable}" has none. Add a column or coordinate called elevation.'
        )
    kelvin_conversion = get_unit_conversion("K", truth.units or "K")
    if kelvin_conversion is None:
        raise InputError(
            f'height_correction: "{truth.variable}" is in {truth.units}, and so is not a temperature. '
            "Remove it from height_correction."
        )
    correction, method = config.height_correction, config.regrid.get_method(truth.variable)
    corrected = [truth]
    for field, native_field in zip(station_fields[1:], native_fields[1:], strict=True):
        height_differences = (
            _interpolate_orography(native_field, correction.orography.get(field.source), truth.grid, method)
            - heights
        )
        unknown_count = int(np.isnan(height_differences).sum())
        (HEIGHT_PARTLY_CORRECTED if unknown_count else HEIGHT_CORRECTED).record_diagnostic(
            field.variable,
            source=field.source,
            lapse_rate=correction.lapse_rate,
            unknown_count=unknown_count,
            station_count=len(height_differences),
        )
        offsets = np.nan_to_num(height_differences) * correction.lapse_rate / 1000 * kelvin_conversion[0]
        corrected.append(field.map_batches(partial(_add_offsets, offsets)))
    return corrected


def _get_elevation(grid: Grid) -> np.ndarray | None:
    return grid.elevation if isinstance(grid, PointGrid) else None


def _interpolate_orography(
    field: Field, path: str | None, stations: Grid, method: RegridMethod | None
) -> np.ndarray:
    """Return the model orography at `stations` in metres, interpolated like the temperatures."""
    if path is None:
        if (elevation := _get_elevation(field.grid)) is not None:
            return regrid_values(elevation, field.grid, stations, method)
        raise InputError(
            f"{field.origin}: height_correction needs the height of the ground in {field.source}. "
            f"Add  orography: {{{field.source}: FILE}}  under it."
        )
    orography = read_static_field([path], None, "orography", HEIGHT_NAMES)
    metre_conversion = get_unit_conversion(orography.units or "", "m")
    if metre_conversion is None:
        raise InputError(f"{orography.origin} has no units of height or geopotential. Give it m or m2 s-2.")
    try:
        return regrid_values(orography.values, orography.grid, stations, method) * metre_conversion[0]
    except InputError as error:
        raise InputError(f"{orography.origin}: {error}") from None


def _add_offsets(offsets: np.ndarray, batch: FieldBatch) -> FieldBatch:
    return replace(batch, values=batch.values + offsets)
