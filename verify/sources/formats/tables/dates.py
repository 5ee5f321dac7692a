"""Parsing of the times and lead times in table columns. Each distinct cell text is parsed only once."""

import re
import warnings

import numpy as np
import pandas as pd

from verify.core.errors import InputError
from verify.recipe.durations import get_unit_seconds
from verify.sources.cf.time_decoding import DIGIT_FORMATS
from verify.sources.formats.tables.column_names import normalize_column_name
from verify.sources.formats.tables.numbers import parse_numbers

TIME_OF_DAY_PATTERN = re.compile(
    r"(\d{1,2}):(\d\d)(?::(\d\d)(?:\.0*)?)?\s*([AP]M)?\s*(?:Z|UTC)?|(\d{1,4})(?:\.0*)?Z?", re.I
)
YEAR_LAST_PATTERN = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(?:\d{4}|\d\d)\b"
COMPLETE_DATE_PATTERN = (
    rf"{YEAR_LAST_PATTERN}|^\d{{4}}[-/.]\d|^\d{{8}}|\d.*[A-Za-z]{{3}}.*\d|[A-Za-z]{{3}}.*\d\D+\d{{4}}"
)
UNITS_IN_NAMES = {"hour": "h", "fhr": "h", "fxx": "h", "leadh": "h", "day": "d", "minute": "min"}


def parse_times(column: pd.Series, date_format: str | None) -> np.ndarray:
    """Return the times as datetime64[s] in UTC, with NaT for an empty cell."""
    codes, cells = pd.factorize(column.where(column != ""))
    texts = pd.Series(cells, dtype=str)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        times = _convert_times(texts, date_format) if date_format else None
        if times is None or times.isna().all():
            times = _infer_times(texts, str(column.name))
    if times.isna().any():
        raise InputError(
            f'"{texts[times.isna()].iloc[0][:40]}" in the column "{column.name}" is not a date. Correct or '
            'remove that row, or give the format as in  date_format: "%d/%m/%Y %H:%M".'
        )
    seconds = times.dt.round("s").dt.tz_localize(None).to_numpy("M8[s]")
    return np.append(seconds, np.datetime64("NaT", "s"))[codes]


def _convert_times(texts: pd.Series, date_format: str, *, dayfirst: bool = False) -> pd.Series:
    try:
        return pd.to_datetime(
            texts, format=date_format, dayfirst=dayfirst, utc=True, errors="coerce"
        ).dt.as_unit("us")
    except ValueError as error:
        raise InputError(f"the dates cannot be read ({error}). Write them like 2020-01-31 06:00.") from None


def _infer_times(texts: pd.Series, column_name: str) -> pd.Series:
    is_numeric = texts.str.fullmatch(r"\d+(?:\.0*)?")
    if is_numeric.sum() > len(texts) / 2:
        return _parse_numeric_times(texts.str.replace(r"\.0*$", "", regex=True))
    texts = texts.str.replace(r"(?<=\d)_(?=\d)", " ", regex=True).str.replace(r" ?(UTC|GMT)$", "", regex=True)
    is_year_last = texts.str.contains(YEAR_LAST_PATTERN)
    times = _convert_times(texts.where(~is_year_last), "ISO8601")
    is_complete = texts.str.contains(COMPLETE_DATE_PATTERN)
    for selected in (is_year_last, times.isna() & is_complete & ~is_year_last):
        if selected.any():
            dayfirst = selected is is_year_last and _is_day_first(texts[selected], column_name)
            times[selected] = _convert_times(texts[selected], "mixed", dayfirst=dayfirst)
    return times


def _parse_numeric_times(texts: pd.Series) -> pd.Series:
    """Parse YYYYMMDD and its longer forms, or else seconds since 1970."""
    digit_count = int(texts.str.len().mode()[0])
    if digit_count == 5:
        raise InputError(
            f'the dates, such as "{texts.iloc[0]}", look like spreadsheet day numbers. Format the column as '
            "dates, and save the file again."
        )
    times = _convert_times(
        texts.where(texts.str.len() == digit_count), DIGIT_FORMATS.get(digit_count, "%Y%m%d")
    )
    times = times.where(times.dt.year.between(1700, 2200))
    if digit_count in (9, 10) and times.isna().mean() >= 0.5:
        seconds = pd.to_numeric(texts, errors="coerce")
        # Observations fall on whole minutes, which few mistyped dates do.
        if (seconds % 60 == 0).mean() > 0.5:
            return pd.to_datetime(seconds, unit="s", utc=True)
    return times


def _is_day_first(texts: pd.Series, column_name: str) -> bool:
    """Return whether the day precedes the month in dates that end in the year. Raise if ambiguous."""
    parts = texts.str.extract(YEAR_LAST_PATTERN)
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return bool(day_first)
    if not day_first and ((parts[1] == ".").all() or (first == second).all()):
        return True
    example = texts[second > 12 if month_first else first != second].iloc[0]
    time_format = {0: "", 1: " %H:%M"}.get(example.count(":"), " %H:%M:%S")
    separator, year = parts[1].iloc[0], "%Y" if re.search(r"\d{4}", example) else "%y"
    raise InputError(
        f'the dates in the column "{column_name}", such as "{example}", do not show whether the day or the '
        f'month comes first. Add  date_format: "%d{separator}%m{separator}{year}{time_format}"  or  '
        f'"%m{separator}%d{separator}{year}{time_format}"  to the source.'
    )


def parse_time_of_day(column: pd.Series) -> np.ndarray:
    """Parse times of day such as 6, 0600, 06:00 or 6:00 PM to timedelta64[s]."""
    codes, cells = pd.factorize(column.where(column != ""))
    matches = [TIME_OF_DAY_PATTERN.fullmatch(cell) for cell in cells]
    has_minutes = any(match and len(match[5] or "") > 2 for match in matches)
    seconds = []
    for cell, match in zip(cells, matches, strict=True):
        hour, minute, second, meridiem, number = match.groups("0") if match else ("99", "0", "0", "0", "0")
        hours, minutes = divmod(int(number), 100) if has_minutes else (int(number), 0)
        hours += int(hour) if meridiem == "0" else int(hour) % 12 + 12 * (meridiem.upper() == "PM")
        minutes += int(minute)
        if hours > 24 or minutes > 59:
            raise InputError(
                f'"{cell[:40]}" in the column "{column.name}" is not a time of day. Write it as 06:00.'
            )
        seconds.append(3600 * hours + 60 * minutes + int(second))
    return np.array([*seconds, "NaT"], "m8[s]")[codes]


def parse_leads(column: pd.Series, units: str | None, decimal: str | None) -> np.ndarray:
    """Parse numbers in `units`, or text such as 6h, to timedelta64[s]."""
    if column.str.contains(r"[A-Za-z:]").sum() > (column != "").sum() / 2:
        codes, cells = pd.factorize(column)
        leads = pd.to_timedelta(pd.Series(cells).str.lstrip("+"), errors="coerce")
        if (is_invalid := leads.isna() & (cells != "")).any():
            raise InputError(
                f'"{cells[is_invalid][0][:40]}" in the column "{column.name}" is not a lead time. Write it '
                "as 6h."
            )
        return leads.to_numpy("m8[s]")[codes]
    units = units or next(
        (unit for word, unit in UNITS_IN_NAMES.items() if word in normalize_column_name(str(column.name))), ""
    )
    seconds = get_unit_seconds(units)
    if seconds is None:
        raise InputError(
            f'the lead times in "{column.name}" have no units of fixed length. Add their units to the '
            "source, as in  lead_units: hours."
        )
    return pd.to_timedelta(np.rint(parse_numbers(column, decimal) * seconds), unit="s").to_numpy("m8[s]")
