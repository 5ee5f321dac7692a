"""Decoding of times and lead times to a resolution of one second."""

import re
from dataclasses import dataclass
from functools import lru_cache

import cftime
import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex, is_monthly
from verify.core.errors import InputError
from verify.recipe.durations import get_unit_seconds, parse_lead
from verify.recipe.sources import SourceConfig
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.time_units import parse_reference_time, split_time_units

SUBSECOND_UNITS = {
    **dict.fromkeys(("nanosecond", "nanosec", "nsec", "ns"), 1e-9),
    **dict.fromkeys(("microsecond", "microsec", "usec", "us"), 1e-6),
    **dict.fromkeys(("millisecond", "millisec", "msec", "ms"), 1e-3),
}
MONTHS_PER_UNIT = {"month": 1, "mo": 1, "year": 12, "yr": 12}
# Times in these calendars need no conversion.
STANDARD_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
ZERO_SECONDS = np.timedelta64(0, "s")
EPOCH = "seconds since 1970-01-01"
DIGIT_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True, eq=False)
class CalendarTimes:
    """Times as seconds since 1970 in their own calendar, so that lead times can be added to them."""

    counts: np.ndarray  # datetime64[s]
    calendar: str | None = None  # a model calendar, or None for the standard calendar


def to_standard_calendar(counts: np.ndarray, calendar: str | None) -> np.ndarray:
    """Return the standard dates with the same year, month and day, or NaT for one such as 30 February."""
    if calendar is None:
        return counts
    unique, inverse = np.unique(counts, return_inverse=True)
    is_valid = ~np.isnat(unique)
    dates = cftime.num2date(unique[is_valid].astype(np.int64), EPOCH, calendar)
    unique[is_valid] = pd.to_datetime([date.isoformat() for date in dates], errors="coerce", format="ISO8601")
    return unique[inverse].reshape(counts.shape)


def add_leads(times: np.ndarray, leads: np.ndarray) -> np.ndarray:
    return np.asarray(CaseIndex(times, leads, np.empty(0)).valid_time)


def shift_valid_times(
    init: np.ndarray, lead: np.ndarray, source: SourceConfig, is_truth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Apply the source's key `shift`. If it sets `lead`, the initial times move instead of the lead times."""
    shift = source.shift
    if shift is None:
        return init, lead
    step = np.asarray(parse_lead(shift))
    if is_truth or (source.lead is not None and source.init is None):
        return add_leads(init, step), lead
    if is_monthly(step) != is_monthly(lead):
        example = "-1mo" if is_monthly(lead) else "-12h"
        raise InputError(f"shift: {shift} does not fit the units of the lead times. Write it like {example}.")
    return init, lead + step


def _parse_unit_seconds(unit: str) -> float | None:
    if multiple := re.fullmatch(r"(\d+(?:\.\d+)?) ?([A-Za-z]+)", unit):  # as in "3 hours since ..."
        unit_seconds = _parse_unit_seconds(multiple[2])
        return unit_seconds and float(multiple[1]) * unit_seconds
    return (
        SUBSECOND_UNITS.get(unit.lower())
        or SUBSECOND_UNITS.get(unit.lower().removesuffix("s"))
        or get_unit_seconds(unit)
    )


def get_unit_months(unit: str) -> int | None:
    return MONTHS_PER_UNIT.get(unit.lower().removesuffix("s"))


def _to_seconds(values: np.ndarray, dtype: str) -> np.ndarray:
    """Round to seconds, because times that were stored as floats can be slightly below the exact value."""
    return np.asarray(values + np.timedelta64(500, "ms")).astype(dtype)


def _round_to_dtype(values: np.ndarray, dtype: str) -> np.ndarray:
    return (
        np.where(np.abs(values) < 1e12, np.rint(values), np.iinfo(np.int64).min).astype(np.int64).view(dtype)
    )


@lru_cache(maxsize=256)
def _compute_reference_seconds(since: str, calendar: str) -> float:
    """Return the seconds from 1970 to the reference time `since` in `calendar`."""
    reference = parse_reference_time(since)
    date = cftime.datetime(reference.year, reference.month, reference.day, calendar=calendar)
    return float(cftime.date2num(date, EPOCH, calendar)) + reference.seconds


def decode_times(variable: VariableMetadata, parent: VariableMetadata | None = None) -> CalendarTimes:
    """Decode a time coordinate. A bounds variable inherits the units and calendar of its `parent`."""
    units, calendar = (
        variable.get_text_attribute(key) or (parent or variable).get_text_attribute(key)
        for key in ("units", "calendar")
    )
    values = variable.values
    if values.dtype.kind == "M":
        return CalendarTimes(_to_seconds(values, "M8[s]"))
    try:
        if values.size and isinstance(first := values.flat[0], cftime.datetime):
            counts = np.asarray(cftime.date2num(values, EPOCH, first.calendar))
            return _decode_offsets(
                VariableMetadata.from_values(variable.name, variable.dims, counts), EPOCH, first.calendar
            )
        if values.dtype.kind in "OSU":
            return CalendarTimes(_parse_dates(variable.read_labels()))
        if split_time_units(units):
            return _decode_offsets(variable, units, calendar.lower() or "standard")
        if units.startswith("day as %Y%m%d"):  # CDO's absolute time
            days, day_fraction = np.divmod(variable.read_floats(), 1)
            return CalendarTimes(
                _parse_dates(days.astype(int).astype(str)) + _round_to_dtype(day_fraction * 86400, "m8[s]")
            )
    except (ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f'the times in "{variable.name}" cannot be decoded ({cause}). Correct their values or units.'
        ) from None
    try:
        times = _parse_dates(variable.read_labels())
        if ((times >= np.datetime64("1700")) & (times < np.datetime64("2400"))).all():
            return CalendarTimes(times)
    except ValueError:
        pass
    raise InputError(
        f'the times in "{variable.name}" have no date to count from. Give them units like "hours since '
        f'2020-01-01", or if they are leads add  coordinates: {{{variable.name}: lead}}  to the source.'
    )


def _parse_dates(labels: np.ndarray) -> np.ndarray:
    """Parse ISO dates, WRF dates (2020-01-01_06:00:00), or digits that start with the year."""
    texts = [text.replace("_", " ") for text in labels.ravel().tolist()]
    date_format = DIGIT_FORMATS.get(len(texts[0]), "ISO8601") if texts and texts[0].isdigit() else "ISO8601"
    return pd.to_datetime(texts, format=date_format, utc=True).to_numpy("M8[s]").reshape(labels.shape)


def _decode_offsets(variable: VariableMetadata, units: str, calendar: str) -> CalendarTimes:
    unit, since = split_time_units(units) or (units, "")
    calendar = {"360": "360_day", "365": "noleap", "365_day": "noleap"}.get(calendar, calendar)
    if months := get_unit_months(unit):
        start = parse_reference_time(since)
        first = (start.year - 1970) * 12 + start.month - 1
        return CalendarTimes(
            _round_to_dtype(np.floor(variable.read_floats() * months + 1e-3) + first, "M8[M]").astype("M8[s]")
        )
    unit_seconds = _parse_unit_seconds(unit)
    if unit_seconds is None:
        raise ValueError(f'"{unit}" is not a unit of time')
    counts = variable.read_floats()
    if variable.dtype == np.int64:
        counts = np.where(variable.values == np.iinfo(np.int64).min, np.nan, counts)  # xarray's NaT
    seconds = counts * unit_seconds + _compute_reference_seconds(since, calendar)
    if variable.dtype == np.float32:
        # Days since 1960 have a resolution of minutes in float32.
        resolution = float(np.spacing(np.float32(np.nanmax(np.abs(counts), initial=0)))) * unit_seconds
        step = next((step for step in (1, 60, 300, 900) if step >= resolution), 3600)
        seconds = np.rint(seconds / step) * step
    return CalendarTimes(
        _round_to_dtype(seconds, "M8[s]"), None if calendar in STANDARD_CALENDARS else calendar
    )


def get_lead_units(variable: VariableMetadata) -> str:
    """Return the units of a lead coordinate from its attribute, or else from a name such as lead_month."""
    name = variable.name.lower()
    units = variable.get_text_attribute("units")
    if _parse_unit_seconds(units) or get_unit_months(units):
        return units
    return next((unit for unit in ("hour", "day", "month", "year") if unit in name), "")


def decode_leads(variable: VariableMetadata, units: str) -> np.ndarray | None:
    """Return lead times in seconds or months, or None if `units` is not a unit of time."""
    if variable.dtype.kind == "m":
        return _to_seconds(variable.values, "m8[s]")
    if variable.dtype.kind not in "iuf":
        return None
    if months := get_unit_months(units):
        # The IRI library puts a month's lead at its middle, and ECMWF counts the first month as 1.
        return _round_to_dtype(
            np.floor(variable.read_floats()) * months - (variable.name == "forecastMonth"), "m8[M]"
        )
    unit_seconds = _parse_unit_seconds(units)
    return None if unit_seconds is None else _round_to_dtype(variable.read_floats() * unit_seconds, "m8[s]")
