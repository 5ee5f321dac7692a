"""Converts Python values, such as timedeltas and slices, to the notation of a YAML recipe."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from verify.core.case_index import format_duration
from verify.core.errors import InputError

# No duration or time lies deeper in a recipe. Deeper values are left for the schema to validate.
MAX_CONVERSION_DEPTH = 5


def convert_python_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with durations, times, slices, coordinate arrays and masks in recipe notation."""
    converted = {}
    for key, value in config.items():
        if key == "regions":
            converted[key] = _convert_regions(value)
        elif key in ("period", "leads") and isinstance(value, slice):
            converted[key] = _convert_slice(key, value)
        elif key in ("period", "leads", "levels") and isinstance(value, np.ndarray | pd.Index | xr.DataArray):
            converted[key] = _convert_times(key, list(np.asarray(value).ravel()))
        else:
            converted[key] = _convert_times(key, value)
    return converted


def _convert_regions(regions: Any) -> Any:
    """Expand `{name: DataArray}` to `{name: {"mask": DataArray}}`, in a mapping or in a list of entries."""

    def expand_masks(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        return {
            name: {"mask": value} if isinstance(value, xr.DataArray) else value
            for name, value in entry.items()
        }

    entries = regions if isinstance(regions, list | tuple) else [regions]
    if any(isinstance(entry, xr.DataArray) for entry in entries):
        raise InputError('regions: a mask needs a region name. Write it like regions={"land": mask}.')
    return list(map(expand_masks, entries)) if entries is regions else expand_masks(regions)


def _convert_slice(key: str, bounds: slice) -> list[Any] | str:
    if bounds.start is None or bounds.stop is None:
        raise InputError(f"{key}: {bounds} has an open end. Give both the first and the last value.")
    first, last, step = _convert_times(key, [bounds.start, bounds.stop, bounds.step])
    if key == "leads":
        return f"{first} to {last}" if step is None else f"{first} to {last} every {step}"
    if step is not None:
        raise InputError(f"period: {bounds} has a step. Remove it, and select times of day with init_hours.")
    return [first, last]


def _convert_times(key: str, value: Any, depth: int = 0) -> Any:
    if depth > MAX_CONVERSION_DEPTH:
        return value
    if isinstance(value, dict):
        return {name: _convert_times(key, item, depth + 1) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_convert_times(key, item, depth + 1) for item in value)
    if isinstance(value, datetime.timedelta):
        value = pd.Timedelta(value).to_timedelta64()
    if isinstance(value, np.timedelta64):
        return _format_timedelta(key, value)
    if isinstance(value, datetime.datetime):
        value = pd.Timestamp(value).to_datetime64()  # in UTC
    if isinstance(value, np.datetime64):
        # A coarse unit is kept, because a period that ends with a day or a month includes all of it.
        is_coarse = np.datetime_data(value.dtype)[0] in ("Y", "M", "D")
        return str(value if is_coarse else value.astype("M8[s]"))
    return value


def _format_timedelta(key: str, duration: np.timedelta64) -> str:
    unit = np.datetime_data(duration.dtype)[0]
    converted = duration.astype("m8[M]" if unit in ("Y", "M") else "m8[s]")
    if unit == "generic" or converted != duration:
        raise InputError(
            f"{key}: {duration!r} is not a whole number of seconds or months. "
            'Write it like np.timedelta64(6, "h").'
        )
    return format_duration(converted)
