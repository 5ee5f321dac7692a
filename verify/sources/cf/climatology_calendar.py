"""Reference dates for a climatology's days of the year, months and hours, so that it is read like a truth."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from verify.core.errors import InputError
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.roles import CoordinateRoles

# The year identifies the kind of climatology. The first is a leap year, so that it has a day 366.
DAILY_REFERENCE_YEAR, MONTHLY_REFERENCE_YEAR, CONSTANT = (
    np.datetime64(year, "Y") for year in ("1904", "1905", "1906")
)
DAY_OF_YEAR_NAMES = ("dayofyear", "day_of_year", "doy", "yday")


def _read_offsets(variable: VariableMetadata, first: int, last: int) -> np.ndarray:
    """Return the values minus `first`. They must be integers from `first` to `last`."""
    values = variable.read_floats()
    if not np.isin(values, np.arange(first, last + 1)).all():
        raise InputError(f'"{variable.name}" of the climatology must count from {first} to at most {last}.')
    return values.astype(np.int64) - first


def _remove_time_bounds(metadata: FileMetadata, times: list[VariableMetadata]) -> FileMetadata:
    """Remove the time bounds, which span all averaged years and do not end at a value's date."""
    bounds = {time.get_text_attribute(key) for time in times for key in ("bounds", "climatology")}
    bounds |= {f"{time.name}_{suffix}" for time in times for suffix in ("bnds", "bounds")}
    return replace(
        metadata,
        variables={name: variable for name, variable in metadata.variables.items() if name not in bounds},
    )


def assign_reference_dates(metadata: FileMetadata, configured: Mapping[str, str]) -> FileMetadata:
    """Return `metadata` with its day, month and hour coordinates converted to times and lead times."""
    by_lowercase_name = {name.lower(): variable for name, variable in metadata.variables.items()}
    hour, roles = by_lowercase_name.get("hour"), CoordinateRoles.from_metadata(metadata, configured)
    if calendar := next(
        (by_lowercase_name[name] for name in DAY_OF_YEAR_NAMES if name in by_lowercase_name), None
    ):
        dates = DAILY_REFERENCE_YEAR + _read_offsets(calendar, 1, 366).astype("m8[D]")
    elif calendar := by_lowercase_name.get("month"):
        dates = MONTHLY_REFERENCE_YEAR + _read_offsets(calendar, 1, 12).astype("m8[M]")
    elif times := [name for name in metadata.variables if roles.get_role(name) in ("time", "init")]:
        return _remove_time_bounds(metadata, [metadata.variables[name] for name in times])
    else:
        calendar, dates = VariableMetadata.from_values("time", (), 0), np.array(CONSTANT)
    role = "forecast_reference_time" if hour else "time"
    coordinates = [
        VariableMetadata.from_values(calendar.name, calendar.dims, dates.astype("M8[s]"), standard_name=role)
    ]
    if hour:
        hours = _read_offsets(hour, 0, 23).astype("m8[h]").astype("m8[s]")
        coordinates.append(
            VariableMetadata.from_values(hour.name, hour.dims, hours, standard_name="forecast_period")
        )
    return replace(
        metadata,
        variables=metadata.variables | {variable.name: variable for variable in coordinates},
        coordinates=metadata.coordinates | {variable.name for variable in coordinates},
    )
