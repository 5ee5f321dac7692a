"""The syntax of CF time units: UNIT since DATE [TIME] [ZONE]."""

import re
from dataclasses import dataclass

TIME_UNITS = re.compile(
    r"(.*?\S)\s+(?:since\s*|(?:after|from|ref|@)\s+(?=\d))(\S.*)", re.IGNORECASE | re.DOTALL
)
REFERENCE_TIME = re.compile(
    r"""
    (?: (?P<packed_date>\d{8})
      | (?P<year>[-+]?\d{1,4}) (?:[-/.](?P<month>\d{1,2}) (?:[-/.](?P<day>\d{1,2}))? )? (?!\d) )
    (?: (?:\s*T\s*|[\s_,]+|(?<=\d{8}))
        (?: (?P<packed_time>\d{3,4}|\d{6}(?:\.\d*)?)
          | (?P<hour>\d{1,2}) (?::(?P<minute>\d{1,2}) (?::(?P<second>\d{1,2}(?:\.\d*)?))? )? ) )?
    (?: \s*\(?(?:Z|UTC?|GMT)\)? )?
    (?: (?P<sign>\s*[-+]|\s+) (?P<zone_hour>\d{1,2}?) (?::?(?P<zone_minute>\d{2}))? (?:\s*(?:Z|UTC|GMT))? )?
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class ReferenceTime:
    year: int
    month: int
    day: int
    seconds: float  # from 00:00 UTC of that date


def split_time_units(units: str) -> tuple[str, str] | None:
    """Return the unit and the reference time, or None if `units` are not those of a time coordinate."""
    match = TIME_UNITS.fullmatch(units.strip(" \0"))
    return (match[1], match[2]) if match else None


def parse_reference_time(text: str) -> ReferenceTime:
    """Parse all of `text`. cftime ignores what it does not recognize, such as an hour without minutes."""
    match = REFERENCE_TIME.fullmatch(text.strip())
    # Without a time of day, the end of 2020-01-01-06 could be an hour or a zone.
    if match is None or (match["sign"] == "-" and not (match["hour"] or match["packed_time"])):
        raise ValueError(f'the reference time "{text}" is not of the form 2020-01-31 06:00:00 +01:00')
    date, time_of_day = match.group("year", "month", "day"), match.group("hour", "minute", "second")
    if digits := match["packed_date"]:
        date = digits[:4], digits[4:6], digits[6:]
    if digits := match["packed_time"]:
        digits = digits.zfill(4)
        time_of_day = digits[:2], digits[2:4], digits[4:]
    hour, minute, second = (float(part or 0) for part in time_of_day)
    zone_hour, zone_minute = (int(part or 0) for part in match.group("zone_hour", "zone_minute"))
    if hour > 24 or minute > 59 or second >= 61 or zone_hour > 14 or zone_minute > 59:
        raise ValueError(f'the time of day or the zone of the reference time "{text}" is out of range')
    zone_seconds = (zone_hour * 3600 + zone_minute * 60) * (-1 if "-" in (match["sign"] or "") else 1)
    year, month, day = (int(part or 1) for part in date)
    return ReferenceTime(year, month, day, hour * 3600 + minute * 60 + second - zone_seconds)
