"""Find reports that the neighbouring stations and every forecast system contradict.

The comparison with the neighbours uses observations alone, so a forecast bust cannot cause a rejection. It
comes first, and forecasts are read only for the times at which it leaves a suspect report.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex, sample_evenly
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import format_list
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.kernels.station_checks import MAX_NEIGHBOUR_COUNT, compute_neighbour_departures
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.stations.exclusions import get_station_labels
from verify.pairing.stations.neighbours import BATCH_VALUE_COUNT, StationNetwork, read_reports, split_cases
from verify.pairing.stations.physical_limits import WIND_UNITS

# Cold pools and foehn give persistent departures that are real, so these need a multiple of the limit.
PERSISTENT_LIMIT_FACTOR = 3
ADJACENT_HOURS = (1, 2, 3, 6)
# Wrong units need this many suspect reports of a station, of which this fraction fits after conversion.
MIN_WRONG_UNITS_COUNT, MIN_WRONG_UNITS_FRACTION = 3, 0.8
MAX_WRONG_UNITS_GAP = pd.Timedelta(days=2)  # the median time between those reports
# A station's mean is compared over a sample of times, and fits a factor between units within this fraction.
SCALE_CASE_COUNT, MIN_SCALE_REPORT_COUNT, SCALE_TOLERANCE = 48, 12, 0.2

SCALED_STATIONS = DiagnosticType(
    "scaled_stations",
    "paired",
    "the reports of {stations} are about {factor:.2g} times those of the neighbours and of every system, as "
    "in {units} or at an exposed site. They are scored; if the units are wrong, add them to the blocklist",
)


def find_departures(
    truth: Field, forecasts: list[Field], network: StationNetwork, cases: CaseIndex
) -> pd.DataFrame:
    """Return the time, level, point, value, reason and detail of each contradicted report in `cases`."""
    parts = [_find_suspects(truth, forecasts, network, batch) for batch in split_cases(cases, truth)]
    if not any(map(len, parts)):
        return pd.DataFrame()
    suspects = pd.concat([part for part in parts if len(part)], ignore_index=True)
    limit, units = network.limit, truth.units or ""
    is_large = suspects["departure"] > PERSISTENT_LIMIT_FACTOR * limit
    spike_detail, large_detail = (
        f"over {f'{size:.3g} {units}'.strip()} from every system and the neighbours"
        for size in (limit, PERSISTENT_LIMIT_FACTOR * limit)
    )
    suspects = suspects.assign(
        reason="departure", detail=np.where(is_large, large_detail, f"a spike of {spike_detail}")
    )
    for other_units in network.quantity.units if network.quantity else ():
        is_converted = _find_wrong_units(suspects, other_units, units, limit)
        suspects.loc[is_converted, ["reason", "detail"]] = "wrong_units", f"the values fit {other_units}"
    return suspects[is_large | suspects["is_spike"] | (suspects["reason"] == "wrong_units")]


def report_scaled_stations(
    truth: Field, forecasts: list[Field], network: StationNetwork, cases: CaseIndex
) -> None:
    """Record the stations whose mean wind speed fits other units, in which light winds are no departures."""
    if not network.quantity or network.quantity.units != WIND_UNITS:
        return
    cases = cases[truth.reader.has_cases(cases)]
    cases = cases[sample_evenly(np.arange(len(cases)), SCALE_CASE_COUNT)]
    values = pd.DataFrame(read_reports(truth, cases))
    # The last element is for the index -1, which is no neighbour.
    means = np.append(values.mean().where(values.count() >= MIN_SCALE_REPORT_COUNT), np.nan)
    neighbour_means = pd.DataFrame(means[network.neighbours[:, :MAX_NEIGHBOUR_COUNT]]).median(axis=1)
    for units in WIND_UNITS:
        factor = (get_unit_conversion(truth.units or "", units) or (1, 0))[0]
        # A sheltered site with half of its neighbours' wind is too common to report.
        if factor < 1 + 2 * SCALE_TOLERANCE:
            continue
        fits = np.isclose(means[:-1], factor * neighbour_means, SCALE_TOLERANCE, 0) & (means[:-1] > 0)
        case, point = np.nonzero(values.notna().to_numpy() & fits)
        if not len(case):
            continue
        reports, zeros = pd.Series(values.to_numpy()[case, point]), np.zeros(len(case))
        for forecast in forecasts:
            # The margins from 0 are the lowest member and minus the highest.
            lowest, highest = (
                -sign * _compute_forecast_margins(forecast, cases, case, point, zeros, zeros + sign)
                for sign in (-1, 1)
            )
            is_paired = np.isfinite(lowest)
            predicted = (lowest[is_paired] + highest[is_paired]) / 2
            excess = reports[is_paired] - factor**0.5 * predicted
            totals = excess.groupby(point[is_paired]).sum()
            fits[totals.index[totals <= 0]] = False
        if fits.any():
            stations = format_list(get_station_labels(truth.grid, np.flatnonzero(fits)))
            SCALED_STATIONS.record_diagnostic(truth.variable, stations=stations, factor=factor, units=units)


def _find_suspects(
    truth: Field, forecasts: list[Field], network: StationNetwork, cases: CaseIndex
) -> pd.DataFrame:
    """Return the reports that exceed the limit, in one direction, against the neighbours and all systems."""
    values = read_reports(truth, cases)
    departures = np.zeros(values.shape, np.float32)
    compute_neighbour_departures(values, network.neighbours, network.offsets, network.limit, departures)
    case, point = np.nonzero(departures)
    if not len(case):
        return pd.DataFrame()
    value, from_neighbours = values[case, point], departures[case, point]
    sign, from_systems = np.sign(from_neighbours), np.full(len(case), np.inf)
    for forecast in forecasts:
        margins = _compute_forecast_margins(forecast, cases, case, point, value, sign)
        from_systems = np.minimum(from_systems, margins)
    is_suspect = np.isfinite(from_systems) & (from_systems > network.limit)
    case, point, value, sign = (array[is_suspect] for array in (case, point, value, sign))
    departure = np.minimum(from_systems, np.abs(from_neighbours))[is_suspect]
    return pd.DataFrame(
        {
            "time": cases.init[case],
            "level": cases.level[case],
            "point": point,
            "value": value,
            "neighbour_value": value - from_neighbours[is_suspect],
            "forecast_value": value - sign * from_systems[is_suspect],
            "departure": departure,
            "is_spike": _find_spikes(truth, cases, case, point, value, sign, departure / 2),
        }
    )


def _compute_forecast_margins(
    forecast: Field,
    cases: CaseIndex,
    case: np.ndarray,
    point: np.ndarray,
    value: np.ndarray,
    sign: np.ndarray,
) -> np.ndarray:
    """Return the distance by which each report lies beyond all members of the shortest-range forecast.

    It is infinite where the system has no forecast for the time, and NaN where its value is missing.
    """
    margins, pending = np.full(len(case), np.inf), np.unique(case)
    case_bytes = forecast.member_count * max(forecast.storage.field_bytes, 4 * forecast.grid.shape[0])
    batch_size = max(1, 32 * BATCH_VALUE_COUNT // case_bytes)
    for lead in forecast.leads:
        if not len(pending):
            break
        requests = CaseIndex(cases.init[pending] - lead, np.full(len(pending), lead), cases.level[pending])
        available = np.flatnonzero(forecast.reader.has_cases(requests))
        for start in range(0, len(available), batch_size):
            selection = available[start : start + batch_size]
            batch = forecast.reader.read(requests[selection])
            reports = np.flatnonzero(np.isin(case, pending[selection]))
            rows = batch.rows[np.searchsorted(pending[selection], case[reports])]
            members = batch.values[rows, point[reports, None]]
            members = np.where(np.abs(members) < MAX_VALID_MAGNITUDE, members, np.nan)
            distances = sign[reports, None] * (value[reports, None] - members)
            margins[reports] = np.where(rows >= 0, distances, np.inf).min(axis=1)
        pending = np.delete(pending, available)
    return margins


def _find_spikes(
    truth: Field,
    cases: CaseIndex,
    case: np.ndarray,
    point: np.ndarray,
    value: np.ndarray,
    sign: np.ndarray,
    min_step: np.ndarray,
) -> np.ndarray:
    """Return a mask of the reports that lie over `min_step` beyond the station's previous and next report.

    One of the two may be missing. With neither, nothing shows that the departure is brief.
    """
    if not len(case):
        return np.zeros(0, bool)
    unique_cases, inverse = np.unique(case, return_inverse=True)
    steps = np.full((2, len(case)), np.nan)
    for direction, side_steps in zip((-1, 1), steps, strict=True):
        for hours in ADJACENT_HOURS:
            if not (is_pending := np.isnan(side_steps)).any():
                break
            times = cases.init[unique_cases] + np.timedelta64(direction * hours, "h")
            adjacent = read_reports(truth, replace(cases[unique_cases], init=times))[inverse, point]
            side_steps[is_pending] = (sign * (value - adjacent))[is_pending]
    return np.fmin(*steps) > min_step


def _find_wrong_units(suspects: pd.DataFrame, other_units: str, units: str, limit: float) -> pd.Series:
    """Return a mask of the suspects that agree with neighbours and forecasts if read in `other_units`."""
    scale, shift = get_unit_conversion(other_units, units) or (1, 0)
    converted = suspects["value"] * scale + shift
    residual = np.maximum(
        *(abs(converted - suspects[name]) for name in ("neighbour_value", "forecast_value"))
    )
    fits = residual < np.minimum(limit, suspects["departure"] / 3)
    by_station = fits.groupby(suspects["point"])
    # Isolated errors can fit another unit by chance, whereas a wrong unit affects consecutive reports.
    gaps = suspects["time"].where(fits).sort_values().groupby(suspects["point"]).diff()
    return (
        (residual < suspects["departure"])
        & (gaps.groupby(suspects["point"]).transform("median").sort_index() <= MAX_WRONG_UNITS_GAP)
        & (by_station.transform("sum") >= MIN_WRONG_UNITS_COUNT)
        & (by_station.transform("mean") >= MIN_WRONG_UNITS_FRACTION)
    )
