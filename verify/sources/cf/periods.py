"""The accumulation or averaging period of each value, from CF time bounds and cell methods."""

import re
from dataclasses import dataclass
from typing import cast

import numpy as np

from verify.core.accumulation import MONTH, CellMethod
from verify.core.variable_names import is_precipitation, is_precipitation_like
from verify.sources.cf.metadata import FileMetadata, VariableMetadata, broadcast_to_dims
from verify.sources.cf.time_decoding import decode_leads, decode_times, get_lead_units, to_standard_calendar

AMOUNT_UNITS = re.compile(r"mm|(kg|J|W s) ?(m\^?\*{0,2}-2|/m\^?2)")
# WeatherBench 2 gives the period only in the name: total_precipitation_6hr. So does earth2studio: tp06.
HOURS_IN_NAME = re.compile(r"precipitation_(\d+)hr$|^tp(01|03|06|12|24)$")
# An attribute that a channel's label or description implies: its bounds in seconds from the valid time.
PERIOD_BOUNDS = "period_bounds_seconds"
DAY = np.timedelta64(86400, "s")


@dataclass(frozen=True, eq=False)
class TimeBounds:
    """The period of each value, as arrays with an axis for each dimension of the field."""

    length: np.ndarray | None
    offset_to_end: np.ndarray  # from a value's timestamp to the end of its period
    method: CellMethod = None

    @property
    def is_month(self) -> bool:
        return self.length is not None and self.length.dtype == MONTH.dtype


def _read_cell_method(field: VariableMetadata, names: set[str]) -> str | None:
    """Return the last method in `cell_methods` that applies to any of the time dimensions `names`."""
    clauses = re.findall(
        r"((?:\w+:\s*)+)(\w+)", re.sub(r"\(.*?\)", "", field.get_text_attribute("cell_methods"))
    )
    methods = [method for dims, method in clauses if set(re.findall(r"\w+", dims)) & names]
    return methods[-1] if methods else None


def _find_bounds(
    metadata: FileMetadata, time: VariableMetadata | None, lead: VariableMetadata | None
) -> tuple[VariableMetadata, np.ndarray, np.ndarray] | None:
    """Return the time or lead coordinate that has bounds, its values, and bounds of shape (..., 2)."""

    def find_bounds_variable(coordinate: VariableMetadata | None) -> VariableMetadata | None:
        if coordinate is None:
            return None
        names = (
            coordinate.get_text_attribute("bounds"),
            f"{coordinate.name}_bnds",
            f"{coordinate.name}_bounds",
        )
        candidate = next((metadata.variables[name] for name in names if name in metadata.variables), None)
        has_bounds_shape = (
            candidate is not None
            and candidate.dims[:-1] == coordinate.dims
            and list(candidate.sizes.values())[-1:] == [2]
        )
        return candidate if has_bounds_shape else None

    if time and (bounds := find_bounds_variable(time)):
        return time, decode_times(time).counts, decode_times(bounds, time).counts
    if lead and (bounds := find_bounds_variable(lead)):
        timestamps, ends = (
            decode_leads(coordinate, get_lead_units(coordinate) or get_lead_units(lead))
            for coordinate in (lead, bounds)
        )
        if timestamps is not None and ends is not None and timestamps.dtype != MONTH.dtype:
            return lead, timestamps, ends
    start = metadata.variables.get("start_time")  # the Bureau of Meteorology's radar
    if (
        time
        and start
        and start.dims == time.dims
        and "accumulation" in start.get_text_attribute("long_name").lower()
    ):
        timestamps = decode_times(time).counts
        return time, timestamps, np.stack([decode_times(start).counts, timestamps], axis=-1)
    return None


def read_time_bounds(
    metadata: FileMetadata,
    field: VariableMetadata,
    time: VariableMetadata | None,
    lead: VariableMetadata | None,
) -> TimeBounds:
    def broadcast_values(values: np.ndarray | np.generic, dims: tuple[str, ...] = ()) -> np.ndarray:
        return broadcast_to_dims(np.asarray(values), dims, field.dims)

    zero_offset = broadcast_values(np.timedelta64(0, "s"))
    names = {"time"} | {
        name for coordinate in (time, lead) if coordinate for name in (coordinate.name, *coordinate.dims)
    }
    declared_method = _read_cell_method(field, names)
    method = cast(
        CellMethod, declared_method if declared_method in ("sum", "mean", "maximum", "minimum") else None
    )
    # Without cell_methods, CF takes an amount as a sum over the bounds and anything else as instantaneous.
    is_amount = (
        is_precipitation(field.name)
        or re.search("precipitation|rainfall|snowfall|^integral", field.get_text_attribute("standard_name"))
        or (
            AMOUNT_UNITS.fullmatch(field.get_text_attribute("units"))
            and (is_precipitation_like(field.name) or "accum" in field.name.lower())
        )
    )
    if PERIOD_BOUNDS in field.attrs:
        start, end = np.array(field.attrs[PERIOD_BOUNDS], "m8[s]")
        return TimeBounds(broadcast_values(end - start), broadcast_values(end), method)
    if hours := HOURS_IN_NAME.search(field.name):
        return TimeBounds(
            broadcast_values(np.timedelta64(int(hours[1] or hours[2]) * 3600, "s")), zero_offset, "sum"
        )
    bounds = _find_bounds(metadata, time, lead) if method or (declared_method is None and is_amount) else None
    if bounds is None:
        return TimeBounds(None, zero_offset, method)
    coordinate, timestamps, ends = bounds
    length, to_end = ends.max(axis=-1) - ends.min(axis=-1), ends.max(axis=-1) - timestamps
    if (
        coordinate is time
        and ((length >= 28 * DAY) & (length <= 31 * DAY)).all()
        and _is_month_start(coordinate, ends)
    ):
        # A timestamp on the closing bound lies in the next month.
        to_middle = np.where(to_end.astype(np.int64) == 0, -length // 2, np.timedelta64(0, "s"))
        return TimeBounds(broadcast_values(MONTH), broadcast_values(to_middle, coordinate.dims), method)
    if not length.any():
        return TimeBounds(None, zero_offset, method)
    return TimeBounds(
        broadcast_values(length, coordinate.dims), broadcast_values(to_end, coordinate.dims), method
    )


def _is_month_start(time: VariableMetadata, ends: np.ndarray) -> bool:
    starts = to_standard_calendar(np.asarray(ends.min(axis=-1)), decode_times(time).calendar)
    return bool((starts.astype("M8[D]") == starts.astype("M8[M]")).all())
