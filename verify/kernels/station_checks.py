"""Kernels that compare station reports with those of neighbouring stations.

`values` has the shape (time, station) with NaN where missing. `neighbours` lists, for each station, the
indices of other stations in order of distance, followed by -1. `offsets` reduce values to sea level.
"""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

# The median is that of the nearest stations that report at a time.
MIN_NEIGHBOUR_COUNT, MAX_NEIGHBOUR_COUNT = 3, 5


@compile_inner
def _compute_neighbour_median(
    row: np.ndarray, candidates: np.ndarray, offsets: np.ndarray, buffer: np.ndarray
) -> float:
    count = 0
    for other in candidates:
        if other < 0 or count == MAX_NEIGHBOUR_COUNT:
            break
        value = row[other] + offsets[other]
        if value == value:
            index = count
            while index and buffer[index - 1] > value:
                buffer[index] = buffer[index - 1]
                index -= 1
            buffer[index] = value
            count += 1
    return (buffer[(count - 1) // 2] + buffer[count // 2]) / 2 if count >= MIN_NEIGHBOUR_COUNT else np.nan


@compile_kernel
def compute_neighbour_departures(
    values: np.ndarray, neighbours: np.ndarray, offsets: np.ndarray, limit: float, departures: np.ndarray
) -> None:
    """Write each report's difference from its neighbours' median where it exceeds `limit`."""
    buffer = np.empty(MAX_NEIGHBOUR_COUNT)
    for time in range(values.shape[0]):
        row = values[time]
        for station in range(len(row)):
            value = row[station] + offsets[station]
            if value != value:
                continue
            # If a majority is within the limit then so is the median, which avoids most of the sorting.
            agreeing_count = 0
            for rank in range(MAX_NEIGHBOUR_COUNT // 2 + 1):
                other = neighbours[station, rank]
                agreeing_count += other >= 0 and abs(row[other] + offsets[other] - value) <= limit
            if agreeing_count <= MAX_NEIGHBOUR_COUNT // 2:
                departure = value - _compute_neighbour_median(row, neighbours[station], offsets, buffer)
                if abs(departure) > limit:
                    departures[time, station] = departure


@compile_kernel
def track_constant_runs(
    values: np.ndarray,
    times: np.ndarray,
    neighbours: np.ndarray,
    offsets: np.ndarray,
    min_count: int,
    state: np.ndarray,
    runs: np.ndarray,
) -> int:
    """Continue each station's run of equal values, and write those that end with `min_count` or more reports.

    A row of `state` has the value, the first and last time, the report count, and the minimum and maximum
    of the neighbours' median. A row of `runs` has the station, followed by its state. Returns the run count.
    """
    buffer, run_count = np.empty(MAX_NEIGHBOUR_COUNT), 0
    for time in range(values.shape[0]):
        row = values[time]
        for station in range(len(row)):
            value = row[station]
            if value == state[station, 0]:
                median = _compute_neighbour_median(row, neighbours[station], offsets, buffer)
                state[station, 2] = times[time]
                state[station, 3] += 1
                if median == median:
                    state[station, 4] = min(state[station, 4], median)
                    state[station, 5] = max(state[station, 5], median)
            elif value == value:
                if state[station, 3] >= min_count:
                    runs[run_count, 0] = station
                    for column in range(6):
                        runs[run_count, column + 1] = state[station, column]
                    run_count += 1
                state[station, 0], state[station, 3] = value, 1
                state[station, 1], state[station, 2] = times[time], times[time]
                state[station, 4], state[station, 5] = np.inf, -np.inf
    return run_count
