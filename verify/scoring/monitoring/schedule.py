"""Infers the schedule of a source from its earlier times, and lists the scheduled times that it lacks."""

import numpy as np

DAY_SECONDS, WEEK_SECONDS = 86_400, 604_800
# The schedule before a gap is inferred from this many times, or from this many weeks if those have more.
HISTORY_COUNT, HISTORY_WEEKS = 60, 6
MIN_CYCLES = 3
# A schedule must contain this fraction of the times from which it is inferred.
MIN_SCHEDULED_FRACTION = 0.8
# Of a longer gap, only the last times are listed.
MAX_TIMES_PER_GAP = 1000


def find_missing_times(times: np.ndarray, end: np.datetime64) -> np.ndarray:
    """Return the scheduled times that the sorted `times` lack, from their first to their last or `end`."""
    if len(times) < MIN_CYCLES:
        return times[:0]
    months = times.astype("M8[M]")
    if len(offsets := np.unique(times - months)) == 1:
        last_month = (end - offsets[0]).astype("M8[M]")
        missing_months = _find_missing_steps(months.astype(np.int64), int(last_month.astype(np.int64)), ())
        return np.asarray(missing_months.astype("M8[M]") + offsets[0])
    last_second = int(end.astype("M8[s]").astype(np.int64))
    cycles = (WEEK_SECONDS, DAY_SECONDS)
    return _find_missing_steps(times.astype(np.int64), last_second, cycles).astype("M8[s]")


def _find_missing_steps(times: np.ndarray, end: int, cycles: tuple[int, ...]) -> np.ndarray:
    bounds = np.append(times, max(end, times[-1]) + 1)
    missing = [times[:0]]
    for index in np.flatnonzero(np.diff(bounds) > np.diff(times).min()):
        stop = max(int(index) + 1, HISTORY_COUNT)
        start = stop - HISTORY_COUNT
        if cycles:
            start = min(start, int(np.searchsorted(times, times[index] - HISTORY_WEEKS * WEEK_SECONDS)))
        if schedule := _infer_schedule(times[start:stop], cycles):
            (cycle, offsets), (first, last) = schedule, bounds[index : index + 2]
            first_cycle = max(first // cycle, last // cycle - MAX_TIMES_PER_GAP)
            scheduled = (np.arange(first_cycle, last // cycle + 1)[:, None] * cycle + offsets).ravel()
            missing.append(scheduled[(scheduled > first) & (scheduled < last)][-MAX_TIMES_PER_GAP:])
    return np.concatenate(missing)


def _infer_schedule(times: np.ndarray, cycles: tuple[int, ...]) -> tuple[int, np.ndarray] | None:
    """Return the first cycle length that describes `times`, and the offsets that most cycles have."""
    steps, step_counts = np.unique(np.diff(times), return_counts=True)
    span = times[-1] - times[0]
    for cycle in (*cycles, int(steps[step_counts.argmax()])):
        if span < (MIN_CYCLES + (cycle == WEEK_SECONDS) - 1) * cycle:
            continue
        offsets, counts = np.unique(times % cycle, return_counts=True)
        cycle_counts = (times[-1] - offsets) // cycle - (times[0] - 1 - offsets) // cycle
        is_scheduled = 2 * counts > cycle_counts
        if counts[is_scheduled].sum() >= MIN_SCHEDULED_FRACTION * len(times):
            return cycle, offsets[is_scheduled]
    return None
