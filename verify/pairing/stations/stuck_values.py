"""Find sensors that repeat one value while the neighbouring stations vary. No forecast is used."""

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.kernels.station_checks import track_constant_runs
from verify.pairing.stations.neighbours import StationNetwork, read_reports, split_cases

MIN_REPORT_COUNT, MIN_HOURS = 8, 24
# Calm and melting snow keep a value near 0 m/s or 0 °C for days.
ZERO_TOLERANCE = 0.55
RUN_COLUMNS = ["point", "value", "start", "end", "count", "minimum", "maximum"]


def find_stuck_values(truth: Field, network: StationNetwork, cases: CaseIndex) -> pd.DataFrame:
    """Return the time, level, point, value, reason and detail of each stuck report in `cases`.

    `cases` must be in chronological order at each level.
    """
    parts = []
    for level in np.unique(cases.level):
        level_cases = cases[cases.level == level]
        runs = _find_runs(truth, network, level_cases)
        for batch in split_cases(level_cases, truth) if len(runs) else ():
            seconds = batch.init.astype(np.int64)
            is_stuck = np.zeros((len(batch), truth.grid.shape[0]), bool)
            overlapping = runs[(runs["start"] <= seconds[-1]) & (runs["end"] >= seconds[0])]
            for point, start, end in overlapping[["point", "start", "end"]].to_numpy(np.int64):
                is_stuck[np.searchsorted(seconds, start) : np.searchsorted(seconds, end, "right"), point] = (
                    True
                )
            if len(overlapping):
                values = read_reports(truth, batch)
                case, points = np.nonzero(is_stuck & ~np.isnan(values))
                columns = {"time": batch.init[case], "level": level, "point": points}
                parts.append(pd.DataFrame(columns | {"value": values[case, points]}))
    if not parts:
        return pd.DataFrame()
    detail = f"constant for {MIN_HOURS} h and {MIN_REPORT_COUNT} reports or more while the neighbours vary"
    return pd.concat(parts, ignore_index=True).assign(reason="stuck_value", detail=detail)


def _find_runs(truth: Field, network: StationNetwork, cases: CaseIndex) -> pd.DataFrame:
    station_count = truth.grid.shape[0]
    state, parts = np.full((station_count, len(RUN_COLUMNS) - 1), np.nan), []
    for batch in split_cases(cases, truth):
        ended = np.empty((station_count * (len(batch) // MIN_REPORT_COUNT + 1), len(RUN_COLUMNS)))
        values, seconds = read_reports(truth, batch), batch.init.astype(np.int64)
        count = track_constant_runs(
            values, seconds, network.neighbours, network.offsets, MIN_REPORT_COUNT, state, ended
        )
        parts.append(ended[:count].copy())
    parts.append(np.column_stack([np.arange(station_count), state]))
    runs = pd.DataFrame(np.concatenate(parts), columns=RUN_COLUMNS)
    conversion = network.quantity and get_unit_conversion(truth.units or "", network.quantity.units[0])
    is_natural = (
        (runs["value"] * conversion[0] + conversion[1]).abs() < ZERO_TOLERANCE
        if conversion and network.quantity and network.quantity.departure_limit
        else runs["value"] == 0
    )
    return runs[
        (runs["count"] >= MIN_REPORT_COUNT)
        & (runs["end"] - runs["start"] >= 3600 * MIN_HOURS)
        & (runs["maximum"] - runs["minimum"] > network.limit / 2)
        & ~is_natural
    ]
