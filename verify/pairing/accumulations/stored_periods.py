"""Derive the time ranges that the stored values of a field cover."""

import numpy as np

from verify.core.accumulation import SINCE_INIT, ResettingAccumulation
from verify.core.fields import Field
from verify.pairing.accumulations.range_solver import StoredRanges
from verify.pairing.time_steps import get_time_axis_seconds, infer_time_step


def find_stored_ranges(field: Field, period_seconds: int | None) -> StoredRanges | int:
    """Return the stored ranges, or their length in seconds if it is constant.

    `period_seconds` is the requested accumulation period, or None for totals since the initial time.
    """
    if isinstance(field.accumulation_period, np.timedelta64):
        return int(field.accumulation_period.astype(np.int64))
    return (
        _get_declared_ranges(field)
        if field.accumulation_period or field.period_variants
        else _infer_sampled_ranges(field, period_seconds)
    )


def separate_initial_total(field: Field, ranges: StoredRanges | int) -> StoredRanges | None:
    """Return ranges that subtract the value at lead 0, if `field` is a running total that stores one.

    Such a total may have begun before the initial time. Its value at lead 0 becomes an additional part.
    """
    if field.is_truth or field.cell_method != "sum" or field.leads[0] or not isinstance(ranges, StoredRanges):
        return None
    if not (field.accumulation_period or field.period_variants) or ranges.starts.any():
        return None
    return StoredRanges(
        ranges.starts - 1, ranges.ends, np.where(ranges.ends, ranges.parts, len(field.period_variants) or 1)
    )


def find_shortest_period(field: Field) -> int:
    """Return the shortest accumulation period that `field` can provide, in seconds."""
    if isinstance(field.accumulation_period, np.timedelta64):
        return max(int(field.accumulation_period.astype(np.int64)), 1)
    ranges = _get_declared_ranges(field)
    lengths = (ranges.ends - ranges.starts)[ranges.ends > ranges.starts]
    order = np.lexsort((ranges.ends, ranges.starts))
    gaps = np.diff(ranges.ends[order])[np.diff(ranges.starts[order]) == 0]
    gaps = gaps[gaps > 0]
    # Running totals resolve the intervals between their ends, whatever the length of the first.
    return int(min(gaps if len(gaps) else lengths, default=1))


def _get_declared_ranges(field: Field) -> StoredRanges:
    starts, ends = [], []
    for part in field.period_variants or (field,):
        end = (part.inits if field.is_truth else part.leads).astype(np.int64)
        if isinstance(part.accumulation_period, ResettingAccumulation):
            interval = int(part.accumulation_period.reset_interval.astype(np.int64))
            offset = int(part.accumulation_period.offset.astype(np.int64))
            start = (end - 1 - offset) // interval * interval + offset
            if not field.is_truth:
                start = np.where(end > 0, start.clip(min=0), start)
        elif part.accumulation_period == SINCE_INIT:
            # A truth's running total, as from a gauge's counter, began at some time before its first value.
            start = np.full_like(end, end[0] - 1 if field.is_truth else 0)
        else:
            start = end - (
                0
                if part.accumulation_period is None
                else np.asarray(part.accumulation_period).astype(np.int64)
            )
        starts.append(start)
        ends.append(end)
    parts = np.repeat(np.arange(len(ends)), [len(end) for end in ends])
    return StoredRanges(np.concatenate(starts), np.concatenate(ends), parts)


def _infer_sampled_ranges(field: Field, seconds: int | None) -> StoredRanges | int:
    """Assign each value without a period the preceding time step, limited to `seconds`."""
    max_length = seconds or np.iinfo(np.int64).max
    if field.is_truth:
        return min(infer_time_step(field) or max_length, max_length)
    ends = get_time_axis_seconds(field)
    first = (
        min(infer_time_step(field) or max_length, ends[0]) if len(ends) > 1 or seconds is None else max_length
    )
    steps = np.minimum(np.diff(ends, prepend=ends[0] - first), max_length)
    return StoredRanges(ends - steps, ends, np.zeros_like(ends))
