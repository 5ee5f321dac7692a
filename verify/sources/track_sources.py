"""Reads all files of a track source into one validated table."""

import fnmatch
import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from verify.core.case_index import format_time
from verify.core.errors import InputError, format_list
from verify.core.units import get_unit_conversion
from verify.recipe.sources import SourceConfig
from verify.sources.discovery import find_source_paths
from verify.sources.filenames import get_configured_coordinates
from verify.sources.formats.detection import detect_format
from verify.sources.formats.track_text import ATCF_PATTERN, TEMPEST_PATTERN, parse_atcf, parse_tempest
from verify.sources.formats.tracks.bufr import read_bufr_tracks
from verify.sources.formats.tracks.tables import (
    COLUMN_NAMES,
    convert_track_table,
    read_ibtracs_dataset,
    split_table_text,
)

KEY_COLUMNS = ["storm", "init", "member", "time"]
VALUE_COLUMNS = ["lat", "lon", "wind", "pressure"]
MAX_WIND_KNOTS, PRESSURE_RANGE = 300, (800, 1100)
UNSUPPORTED_KEYS = ("function", "rename", "accumulation", "coordinates", "lead", "shift", "skip_unreadable")


@dataclass(frozen=True, eq=False)
class TrackTable:
    """The positions of all storms of one source."""

    label: str
    # KEY_COLUMNS, VALUE_COLUMNS, stage and alias. Times are in seconds since 1970, and pressure is in hPa.
    records: pd.DataFrame
    wind_units: str
    # Whether a tracker searched the whole field, so that a storm without a track was not detected.
    is_exhaustive: bool
    file_count: int


def get_wind_factor(units: str, target: str, label: str) -> float:
    """Return the factor that converts a wind speed from `units` to `target`."""
    if not (get_unit_conversion(units, "m/s") and (conversion := get_unit_conversion(units, target))):
        raise InputError(f'{label}: "{units}" and "{target}" must be units of speed, such as kt or m/s.')
    return conversion[0]


def _list_locations(name: str, source: SourceConfig) -> list[str | xr.Dataset]:
    return [
        location
        for path in source.path
        for location in (find_source_paths(path, name, any_file=True) if isinstance(path, str) else [path])
    ]


def is_gridded_source(name: str, source: SourceConfig) -> bool:
    """Return whether a forecast has fields, in which storms must be tracked, instead of tracks."""
    if source.function is not None:
        return True
    location = _list_locations(name, source)[0]
    storm_names = {*source.columns.get("storm", ()), *COLUMN_NAMES["storm"].split()}
    if isinstance(location, xr.Dataset):
        return storm_names.isdisjoint([*location.variables, *location.dims])
    try:
        if (file_format := detect_format(location)) != "netcdf":
            return file_format is not None
        with xr.open_dataset(location, engine="netcdf4", decode_cf=False) as dataset:
            return storm_names.isdisjoint([*dataset.variables, *dataset.dims])
    except (OSError, EOFError, ValueError):  # the reader of gridded files reports or skips a damaged file
        return True


def read_tracks(name: str, source: SourceConfig, *, is_truth: bool) -> TrackTable:
    """Read the source `name`. The records of a truth all have the same `init` and `member`."""
    label = source.path[0] if source.path and isinstance(source.path[0], str) else f'the source "{name}"'
    if unsupported := [key for key in UNSUPPORTED_KEYS if getattr(source, key)]:
        raise InputError(f"{name}: {unsupported[0]} does not apply to cyclone tracks. Remove the key.")
    tables, locations = [], _list_locations(name, source)
    for index, location in enumerate(locations):
        origin = location if isinstance(location, str) else label
        try:
            table = _read_location(location, source)
            if table.attrs.get("has_local_identifiers"):
                table["storm"] += f" of file {index + 1}"
            tables.append(_validate_records(table, origin, source, is_truth=is_truth))
        except (ValueError, KeyError, OSError, EOFError) as error:
            if str(error).startswith(origin):
                raise
            cause = f"it has no variable {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(
                f'{origin}: cannot be read as the cyclone tracks of "{name}": {cause}.'
            ) from None
    units = next((table.attrs["wind_units"] for table in tables if table["wind"].notna().any()), "kt")
    scaled = [
        table.assign(wind=table["wind"] * get_wind_factor(table.attrs["wind_units"], units, label))
        for table in tables
    ]
    records = _select_records(pd.concat(scaled, ignore_index=True), name, label, source, is_truth=is_truth)
    is_exhaustive = all(table.attrs.get("has_local_identifiers") for table in tables)
    return TrackTable(label, _merge_duplicates(records, label), units, is_exhaustive, len(locations))


def _read_location(location: str | xr.Dataset, source: SourceConfig) -> pd.DataFrame:
    if isinstance(location, xr.Dataset):
        return _read_dataset(location, source)
    if (file_format := detect_format(location)) == "netcdf":
        with xr.open_dataset(location, engine="netcdf4", decode_times=False) as dataset:
            return _read_dataset(dataset if "iso_time" in dataset else xr.decode_cf(dataset), source)
    if file_format:
        raise ValueError("it has gridded fields, but cyclone metrics need a best track as the truth")
    content = Path(location).read_bytes()
    if content.startswith(b"PAR1"):
        return convert_track_table(pd.read_parquet(location), source)
    if b"BUFR" in content[:64] and b"\0" in content[:128]:
        table = read_bufr_tracks(location)
        table.attrs["wind_units"] = "m/s"
        return table
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else source.encoding)
    if not text.strip():
        # StitchNodes writes an empty file for a run in which it finds no storm.
        if (init := get_configured_coordinates(location, source).init) is None:
            raise ValueError("the file is empty")
        table = pd.DataFrame({"storm": ["no track"], "time": init, "lat": np.nan, "lon": np.nan})
        table.attrs["has_local_identifiers"] = True
    elif ATCF_PATTERN.match(text):
        table = parse_atcf(text)
        table.attrs["wind_units"] = "kt"
    elif TEMPEST_PATTERN.match(text):
        table = parse_tempest(text, source.columns)
        table.attrs |= {"wind_units": "m/s", "has_local_identifiers": True}
    else:
        table = convert_track_table(split_table_text(text), source)
        # StitchNodes' CSV format numbers the tracks of each file from 0.
        table.attrs["has_local_identifiers"] = text.replace(" ", "").startswith("track_id,year,month")
    return table


def _read_dataset(dataset: xr.Dataset, source: SourceConfig) -> pd.DataFrame:
    if "usa_atcf_id" in dataset:
        return read_ibtracs_dataset(dataset, source)
    if {"lat", "lon", "latitude", "longitude"} & set(dataset.dims):
        raise ValueError("it has gridded fields, but cyclone metrics need a best track as the truth")
    headings = {name: f"{name} ({item.units})" for name, item in dataset.items() if "units" in item.attrs}
    return convert_track_table(dataset.to_dataframe().reset_index().rename(columns=headings), source)


def _validate_records(
    table: pd.DataFrame, path: str, source: SourceConfig, *, is_truth: bool
) -> pd.DataFrame:
    """Return `table` with all columns of a `TrackTable`, after validating its values."""
    attrs = dict(table.attrs)
    configured = get_configured_coordinates(path, source)
    init = np.datetime64("NaT", "s") if configured.init is None else configured.init
    defaults: dict[str, Any] = {"init": init, "alias": None, "stage": ""}
    defaults |= {"member": configured.member or "", "wind": np.nan, "pressure": np.nan}
    table = table.assign(**{key: value for key, value in defaults.items() if key not in table})
    if "lead" in table and "time" not in table:
        table["time"] = table["init"] + table["lead"]
    elif "lead" in table:
        table["init"] = table["init"].fillna(table["time"] - table["lead"])
    if "time" not in table or table["time"].isna().any():
        raise ValueError("a position has no time; add the column  time, or  init  and  lead")
    if not is_truth and table["init"].isna().all():
        raise ValueError("it has no initial times; add the column  init, or the key  init  or  filename")
    # Zero and negative values are the codes for an unknown intensity.
    wind, pressure = (table[key].where(table[key] > 0) for key in ("wind", "pressure"))
    pressure = pressure.where(pressure < 2000, pressure / 100)
    units = source.units.get("wind", attrs.get("wind_units"))
    if units is None and wind.notna().any():
        raise ValueError("the wind has no units; add  units: {wind: kt}  or  units: {wind: m/s}")
    attrs["wind_units"] = units = units or "kt"
    invalid_masks = {
        "lat": table["lat"].abs() > 90,
        "lon": table["lon"].abs() > 540,
        "wind": wind * get_wind_factor(units, "kt", path) > MAX_WIND_KNOTS,
        "pressure": (pressure < PRESSURE_RANGE[0]) | (pressure > PRESSURE_RANGE[1]),
    }
    for key, is_invalid in invalid_masks.items():
        if is_invalid.any():
            raise ValueError(
                f"{key} has the impossible value {table[key][is_invalid].iloc[0]:g}; check the keys  "
                "columns, units  and  missing"
            )
    table = table.assign(wind=wind, pressure=pressure, stage=table["stage"].fillna("").str.upper())
    table.loc[table["lat"].isna() | table["lon"].isna(), VALUE_COLUMNS] = np.nan
    table.attrs = attrs
    return table


def _match_values(values: pd.Series, patterns: list[str], subject: str) -> pd.Series:
    available = sorted(values.dropna().astype(str).unique())
    selected = []
    for pattern in patterns:
        if not (
            matches := [text for text in available if fnmatch.fnmatchcase(text.upper(), pattern.upper())]
        ):
            raise InputError(f'{subject} "{pattern}". Valid values: {format_list(available, 60)}.')
        selected += matches
    return values.astype(str).isin(selected)


def _select_records(
    records: pd.DataFrame, name: str, label: str, source: SourceConfig, *, is_truth: bool
) -> pd.DataFrame:
    for key, patterns in source.select.items():
        if key.lower() not in records:
            raise InputError(
                f'{label} has no column "{key}", which {name}: select names. Check its spelling.'
            )
        records = records[_match_values(records[key.lower()], patterns, f"{label}: no {key} is")]
    if "technique" in records:
        techniques = sorted(records["technique"].dropna().unique())
        if len(techniques) > 1 and "technique" not in map(str.lower, source.select):
            raise InputError(
                f"{label} has the techniques {format_list(techniques, 60)}. Choose one with  "
                f"select: {{technique: {techniques[-1]}}}  under {name}, or list an ensemble's members."
            )
        if len(techniques) > 1:
            records = records.assign(member=records["technique"] + records["member"])
    if source.members:
        records = records[_match_values(records["member"], source.members, f"{label}: no member is")]
    if is_truth:
        is_forecast = records["init"].notna() & (records["init"] != records["time"])
        records = records[~is_forecast & records["lat"].notna()].assign(init=pd.Timestamp(0), member="")
    else:
        records = records[records["time"] >= records["init"]]
    if records.empty:
        raise InputError(f'{label} has no position of a storm for "{name}". Check the files and  select.')
    seconds = {key: records[key].to_numpy().astype("M8[s]").astype(np.int64) for key in ("init", "time")}
    return records.assign(**seconds)[[*KEY_COLUMNS, *VALUE_COLUMNS, "stage", "alias"]]


def _merge_duplicates(records: pd.DataFrame, label: str) -> pd.DataFrame:
    groups = records.groupby(KEY_COLUMNS)
    ranges = groups[VALUE_COLUMNS].max() - groups[VALUE_COLUMNS].min()
    if (is_conflict := (ranges > 1e-6).any(axis=1)).any():
        storm, _, _, time = is_conflict.idxmax()
        raise InputError(
            f"{label}: {storm} has different values for {format_time(np.datetime64(int(time), 's'))}. "
            "Remove the duplicate, or separate systems and members with  select  or a column  member."
        )
    return groups.first().reset_index()
