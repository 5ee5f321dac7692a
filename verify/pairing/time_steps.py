"""Measure the time step of a field and the length of a calendar period."""

import numpy as np

from verify.core.accumulation import AccumulationPeriod, is_calendar_period
from verify.core.fields import Field


def get_time_axis_seconds(field: Field) -> np.ndarray:
    """Return the valid times of a truth, or the leads of a forecast, as integer seconds."""
    return (field.inits if field.is_truth else field.leads).astype(np.int64)


def infer_time_step(field: Field) -> int | None:
    """Return the median time step in seconds, rounded to minutes because timestamps can be late."""
    steps = np.diff(get_time_axis_seconds(field))
    if not len(steps):
        return None
    median = int(np.quantile(steps, 0.5, method="lower"))
    return round(median / 60) * 60 if median >= 60 else median


def count_calendar_months(period: AccumulationPeriod) -> int:
    """Return the number of months in a calendar period, or 0 for any other period."""
    return int(np.asarray(period).astype(np.int64)) if is_calendar_period(period) else 0
