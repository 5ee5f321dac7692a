"""Accumulation periods: the time interval that a value covers, which ends at the value's valid time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from verify.core.case_index import format_duration, is_monthly

SINCE_INIT: Literal["since-init"] = "since-init"
# One calendar month. A monthly value's timestamp can lie anywhere in its month, not only at the end.
MONTH = np.timedelta64(1, "M")


@dataclass(frozen=True)
class ResettingAccumulation:
    """Running totals that reset at a fixed interval, counted from the initial time (00 UTC in a truth)."""

    reset_interval: np.timedelta64
    offset: np.timedelta64 = np.timedelta64(0, "s")  # noqa: RUF009  # the time of the first reset


AccumulationPeriod = np.timedelta64 | Literal["since-init"] | ResettingAccumulation | None

# The reduction over the period, as in CF's cell_methods. With None, it is inferred from the units.
CellMethod = Literal["sum", "mean", "maximum", "minimum"] | None


def is_calendar_period(period: AccumulationPeriod) -> bool:
    """Return whether `period` is a number of calendar months, which has no fixed length."""
    return isinstance(period, np.timedelta64) and is_monthly(np.asarray(period))


def format_accumulation_period(period: AccumulationPeriod) -> str:
    """Format `period` in the syntax of the recipe key `window`."""
    if isinstance(period, ResettingAccumulation):
        offset = f" from {format_duration(period.offset)}" if period.offset else ""
        return f"resets every {format_duration(period.reset_interval)}{offset}"
    return format_duration(period) if isinstance(period, np.timedelta64) else period or "no window"


def describe_accumulation_period(period: AccumulationPeriod) -> str:
    """Return a phrase that follows "totals" in a message, such as "over 6h"."""
    if isinstance(period, ResettingAccumulation):
        return f"that start again every {format_duration(period.reset_interval)}"
    return f"over {format_duration(period)}" if isinstance(period, np.timedelta64) else "since the start"
