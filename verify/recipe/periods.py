"""Periods: absolute or relative to the newest initial time, and by initial time or by valid time."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from verify.core.case_index import CaseIndex, is_monthly
from verify.core.errors import InputError
from verify.core.validators import as_list
from verify.recipe.durations import parse_lead

DATE_PATTERN = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d){0,2})?)?)?")
ALL_TIMES, LAST_PREFIX, VALID_PREFIX = "all", "last ", "valid "
UNBOUNDED = (np.datetime64("0000-01-01", "s"), np.datetime64("9999-12-31", "s"))


def strip_utc_suffix(time: Any) -> str:
    return re.sub(r"(Z|\+00:00| UTC)$", "", str(time).strip())


def _normalize_date(value: Any) -> str:
    text = strip_utc_suffix(value)
    if not DATE_PATTERN.fullmatch(text):
        raise ValueError(
            f'"{value}" is not a date in UTC. Write it like 2020, 2020-06 or 2020-06-30 12:00. '
            'A period can also be "all", "last 30d" or "valid 2020-06".'
        )
    np.datetime64(text)
    return text


def is_open_period(period: list[str] | None) -> bool:
    """Return whether `period` has no fixed bounds: it is None, "all" or relative."""
    return period is None or period[0].removeprefix(VALID_PREFIX).startswith((ALL_TIMES, LAST_PREFIX))


def get_period_bounds(period: list[str]) -> tuple[np.datetime64, np.datetime64]:
    """Return the inclusive start and exclusive end of `period`. "2020-06" includes all of June."""
    if is_open_period(period):
        return UNBOUNDED
    first, last = (np.datetime64(text.removeprefix(VALID_PREFIX)) for text in (period[0], period[-1]))
    return first.astype("M8[s]"), (last + 1).astype("M8[s]")


def parse_period(value: Any) -> list[str]:
    """Return the normalized items of a period.

    Raises:
        ValueError: If `value` is not a period.
    """
    items = [" ".join(text.split()) for item in as_list(value) for text in str(item).split(",")]
    prefix = VALID_PREFIX if items and items[0].lower().startswith(VALID_PREFIX) else ""
    items[:1] = [item[len(prefix) :] for item in items[:1]]
    if len(items) == 1 and items[0].lower() == ALL_TIMES:
        return [ALL_TIMES]
    if len(items) == 1 and items[0].lower().startswith(LAST_PREFIX):
        duration = items[0][len(LAST_PREFIX) :]
        if parse_lead(duration).astype(int) <= 0:
            raise ValueError(f'"{items[0]}" selects no time. Give a positive duration, like "last 30d".')
        return [f"{prefix}{LAST_PREFIX}{duration}"]
    period = [_normalize_date(date) for date in items]
    if len(period) not in (1, 2) or get_period_bounds(period)[0] >= get_period_bounds(period)[1]:
        raise ValueError("write the first and then the last date, like [2020-01-01, 2020-06-30].")
    return [prefix + period[0], *period[1:]]


ScoredPeriod = Annotated[list[str], BeforeValidator(parse_period)]


def coerce_period(value: Any) -> list[str]:
    """Parse a period that was given outside a recipe, or raise `InputError`."""
    try:
        return parse_period(value)
    except ValueError as error:
        raise InputError(f"period: {error}") from None


def is_relative_period(period: list[str] | None) -> bool:
    return is_open_period(period) and period not in (None, [ALL_TIMES])


def is_valid_time_period(period: list[str] | None) -> bool:
    return period is not None and period[0].startswith(VALID_PREFIX)


def is_date_period(period: list[str] | None) -> bool:
    """Return whether `period` is a fixed range of initial times."""
    return not is_open_period(period) and not is_valid_time_period(period)


def _parse_date_period(value: Any) -> list[str]:
    if not is_date_period(period := parse_period(value)):
        raise ValueError("write the first and then the last date, like [2020-01-01, 2020-06-30].")
    return period


Period = Annotated[list[str], BeforeValidator(_parse_date_period)]


def resolve_period(period: list[str], newest: np.datetime64) -> list[str]:
    """Return the dates of a relative period that ends with `newest`. Its exact start is excluded."""
    prefix, _, text = period[0].partition(LAST_PREFIX)
    duration = parse_lead(text)
    start = CaseIndex(np.array([newest], "M8[s]"), -np.array([duration]), np.zeros(1)).valid_time[0]
    first, last = (str(time.astype("M8[m]")) for time in (max(start, UNBOUNDED[0]) + 60, newest))
    return [prefix + first, last]


@dataclass(frozen=True)
class PeriodFilter:
    """Selects the cases of a period with fixed bounds, or all cases."""

    period: list[str] | None

    def get_init_bounds(self, max_lead: np.timedelta64) -> tuple[np.datetime64, np.datetime64]:
        """Return bounds on the initial times of the selected cases, for leads up to `max_lead`."""
        start, end = get_period_bounds(self.period or [ALL_TIMES])
        if is_valid_time_period(self.period):
            margin = (
                np.timedelta64(31, "D") * max_lead.astype(int)
                if is_monthly(np.asarray(max_lead))
                else max_lead
            )
            start = max(start - margin, UNBOUNDED[0])
        return start, end

    def select_cases(self, cases: CaseIndex) -> np.ndarray:
        start, end = get_period_bounds(self.period or [ALL_TIMES])
        times = cases.valid_time if is_valid_time_period(self.period) else cases.init
        return np.asarray((times >= start) & (times < end))
