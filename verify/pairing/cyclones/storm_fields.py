"""Opens the sources of a cyclone recipe as fields of the one variable "cyclone"."""

from dataclasses import replace

import numpy as np
import pandas as pd

from regions.grids import has_lat_lon
from verify.core.case_index import NO_LEAD, NO_LEVEL, format_time_range, is_monthly
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.fields import Field, StorageInfo
from verify.core.storms import CYCLONE_VARIABLE, StormGrid, StormRow
from verify.core.units import get_unit_conversion
from verify.core.wind_names import add_wind_components
from verify.pairing.cyclones.best_track import BestTrackReader
from verify.pairing.cyclones.forecast_tracks import TRACK_KEYS, ForecastTrackReader, match_tracks
from verify.pairing.cyclones.gridded_tracks import GriddedTrackReader
from verify.pairing.cyclones.tracker import CentreFinder
from verify.pairing.wind import derive_wind_fields
from verify.recipe.cyclones import CycloneConfig
from verify.recipe.pairing import TRUTH, PairingKeys
from verify.recipe.sources import SourceConfig
from verify.sources.opening import OpenedSource, open_source
from verify.sources.point_order import is_same_grid
from verify.sources.track_sources import get_wind_factor, is_gridded_source, read_tracks

PRESSURE, WIND_SPEED = "mean_sea_level_pressure", "10m_wind_speed"

UNMATCHED_TRACKS = DiagnosticType(
    "unmatched_tracks",
    "dropped",
    "{count:,} of {total:,} tracks of {source} match no observed storm at their initial time",
)
WIND_CONVERTED = DiagnosticType(
    "storm_wind_converted", "converted", "{source}: wind from {units} to {target}"
)
STORMS_TRACKED = DiagnosticType("storms_tracked", "paired", "storms are tracked in {fields} of {source}")


def open_storm_sources(recipe: PairingKeys, config: CycloneConfig) -> dict[str, OpenedSource]:
    """Open the best track and all forecasts. Their fields share one grid and the same units."""
    tracks = read_tracks(TRUTH, recipe.truth, is_truth=True)
    units = recipe.units.get(CYCLONE_VARIABLE, tracks.wind_units)
    if unknown := recipe.units.keys() - {CYCLONE_VARIABLE}:
        raise InputError(f'units: "{min(unknown)}" is not a variable of this run. Use "{CYCLONE_VARIABLE}".')
    observed = tracks.records.assign(
        number=pd.factorize(tracks.records["storm"])[0],
        wind=tracks.records["wind"] * get_wind_factor(tracks.wind_units, units, "units"),
    )
    best_track = BestTrackReader.from_records(
        observed, get_wind_factor(units, "kt", "units"), all_stages=config.stages == "all"
    )
    if not len(best_track.times):
        raise InputError(f"{tracks.label}: no storm is tropical. Add  cyclones: {{stages: all}}.")
    grid = StormGrid((len(StormRow), best_track.slots.shape[1]))
    truth = Field(
        source=TRUTH,
        origin=tracks.label,
        variable=CYCLONE_VARIABLE,
        units=units,
        accumulation_period=None,
        grid=grid,
        inits=best_track.times.astype("M8[s]"),
        leads=NO_LEAD,
        levels=np.array([NO_LEVEL]),
        member_count=1,
        storage=StorageInfo(field_bytes=8 * grid.shape[0] * grid.shape[1]),
        reader=best_track,
    )
    sources = {TRUTH: replace(_wrap_field(truth, tracks.file_count), is_truth=True)}
    for name, source in recipe.forecasts.items():
        if is_gridded_source(name, source):
            sources[name] = _open_gridded_forecast(name, source, truth, best_track, config)
        else:
            sources[name] = _open_track_forecast(name, source, truth, best_track, observed, config)
    return sources


def _wrap_field(field: Field, file_count: int) -> OpenedSource:
    return OpenedSource(
        field.origin, [CYCLONE_VARIABLE], {CYCLONE_VARIABLE: field}, {}, file_count=file_count
    )


def _open_track_forecast(
    name: str,
    source: SourceConfig,
    truth: Field,
    best_track: BestTrackReader,
    observed: pd.DataFrame,
    config: CycloneConfig,
) -> OpenedSource:
    tracks, units, notes = read_tracks(name, source, is_truth=False), str(truth.units), []
    factor = get_wind_factor(tracks.wind_units, units, tracks.label)
    records = tracks.records.assign(wind=tracks.records["wind"] * factor)
    if not np.isclose(factor, 1) and records["wind"].notna().any():
        notes.append(
            WIND_CONVERTED.make_diagnostic(
                CYCLONE_VARIABLE, source=name, units=tracks.wind_units, target=units
            )
        )
    inits = np.unique(records["init"]).astype("M8[s]")
    matched = match_tracks(records, observed, config.search_radius)
    if matched.empty:
        raise InputError(
            f"{tracks.label}: no track of {name} has the identifier of a storm in {truth.origin}, or starts "
            f"within {config.search_radius:g} km of one. Its runs start from {format_time_range(inits)}, "
            f"and the best track covers {format_time_range(truth.inits)}. Give files of the same storms."
        )
    total, matched_count = (len(table[TRACK_KEYS].drop_duplicates()) for table in (records, matched))
    if count := total - matched_count:
        notes.append(
            UNMATCHED_TRACKS.make_diagnostic(CYCLONE_VARIABLE, count=count, total=total, source=name)
        )
    reader = ForecastTrackReader.from_records(
        best_track,
        records,
        matched,
        is_exhaustive=tracks.is_exhaustive,
        knots_per_unit=get_wind_factor(units, "kt", "units"),
        min_member_fraction=config.min_member_fraction,
    )
    field = replace(
        truth,
        source=name,
        origin=tracks.label,
        inits=inits,
        leads=np.unique(records["time"] - records["init"]).astype("m8[s]"),
        member_count=len(reader.members.columns),
        member_names=tuple(reader.members.columns),
        reader=reader,
    )
    return replace(_wrap_field(field, tracks.file_count), notes=tuple(notes))


def _get_field_factor(field: Field, target: str) -> float:
    if not (conversion := get_unit_conversion(field.units or "1", target)):
        raise InputError(
            f'{field.origin}: "{field.variable}" has the units {field.units or "(none)"}, which do not '
            f"convert to {target}. State them with  units  under {field.source}."
        )
    return conversion[0]


def _open_gridded_forecast(
    name: str, source: SourceConfig, truth: Field, best_track: BestTrackReader, config: CycloneConfig
) -> OpenedSource:
    variables = [PRESSURE, WIND_SPEED]
    opened = open_source(name, source, add_wind_components(variables), is_truth=False)
    opened = derive_wind_fields({name: opened}, {name: source.wind_frame}, variables)[name]
    for variable in variables:
        if variable in opened.errors:
            raise opened.errors[variable]
    if PRESSURE not in opened.fields:
        raise InputError(
            f"{opened.label}: tracking needs the sea-level pressure, but the variables are "
            f"{format_list(opened.variable_names)}. Add  rename: {{NAME: {PRESSURE}}}  under {name}."
        )
    pressure, wind = opened.fields[PRESSURE], opened.fields.get(WIND_SPEED)
    if not has_lat_lon(pressure.grid) or is_monthly(pressure.leads):
        raise InputError(f"{opened.label}: tracking needs latitudes, longitudes and lead times in hours.")
    if wind and not (
        is_same_grid(pressure.grid, wind.grid, exactly=True) and wind.member_names == pressure.member_names
    ):
        raise InputError(f"{opened.label}: pressure and wind must have the same grid and members.")
    reader = GriddedTrackReader(
        best_track,
        pressure,
        wind,
        CentreFinder(pressure.grid, config),
        pressure_factor=_get_field_factor(pressure, "hPa"),
        wind_factor=_get_field_factor(wind, "m/s") if wind else 1.0,
        result_factor=get_wind_factor("m/s", str(truth.units), "units"),
        knots_per_unit=get_wind_factor(str(truth.units), "kt", "units"),
    )
    inputs = [field for field in (pressure, wind) if field]
    field = replace(
        truth,
        source=name,
        origin=opened.label,
        inits=pressure.inits,
        leads=pressure.leads,
        member_count=pressure.member_count,
        member_names=pressure.member_names,
        # A block that holds all lead times of a run tracks that run only once.
        storage=StorageInfo(
            (1, len(pressure.leads), 1),
            sum(field.storage.field_bytes for field in inputs),
            all(field.storage.is_fork_safe for field in inputs),
        ),
        reader=reader,
    )
    description = "the pressure and wind" if wind else "the pressure alone"
    notes = [replace(note, variable=CYCLONE_VARIABLE) for note in opened.notes]
    notes.append(STORMS_TRACKED.make_diagnostic(CYCLONE_VARIABLE, fields=description, source=name))
    return replace(_wrap_field(field, opened.file_count), notes=tuple(notes))
