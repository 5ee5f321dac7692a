"""Match truth timestamps to forecast valid times, within a tolerance or by calendar month or year."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from regions.grids import PointGrid
from verify.core.accumulation import MONTH, format_accumulation_period, is_calendar_period
from verify.core.case_index import (
    CaseIndex,
    find_indices,
    format_duration,
    format_time,
    is_monthly,
    merge_axes,
)
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.fields import DerivedReader, Field, FieldReader
from verify.core.variable_names import is_precipitation_like
from verify.kernels.elementwise import FIRST_VALID
from verify.pairing.accumulations.combined_reader import CombinedReader, Terms
from verify.pairing.time_steps import count_calendar_months
from verify.pairing.unit_conversion import is_amount
from verify.recipe.durations import parse_duration
from verify.recipe.timing import TimingKeys
from verify.regridding.stations import is_station_list

# A radar frame is timestamped at the end of its scan, up to about this long after its nominal time.
DEFAULT_TOLERANCE = np.timedelta64(120, "s")
# Routine airport and synoptic reports are made up to 15 minutes before or after the nominal hour.
STATION_TOLERANCE = np.timedelta64(900, "s")
# A station with a report this near a valid time counts in the denominator of `coverage`.
COVERAGE_TOLERANCE = np.timedelta64(1800, "s")
SECOND = np.timedelta64(1, "s")
SHORTEST_MONTH = np.timedelta64(28, "D")

MATCHED_BY_CALENDAR = DiagnosticType(
    "matched_by_calendar", "paired", "{source} is matched by calendar {period}"
)
TIMESTAMPS_OFFSET = DiagnosticType(
    "timestamps_offset",
    "paired",
    "{count} timestamps of {source} are up to {max_offset} off, such as {timestamp} for {valid_time}",
)
NEAREST_REPORT_USED = DiagnosticType(
    "nearest_report_used", "paired", "each station of {source} gives its nearest report within {tolerance}"
)


def align_times(fields: list[Field], config: TimingKeys, *, for_coverage: bool = False) -> list[Field]:
    """Make each truth and analysis readable at the forecasts' valid times.

    The first of `fields` is the truth. `for_coverage` widens the tolerance to include the station reports
    that just miss it.
    """
    forecasts = [field for field in fields[1:] if not field.is_truth] or fields[1:]
    if any(is_monthly(field.leads) or is_calendar_period(field.accumulation_period) for field in fields):
        period = _infer_calendar_period(fields[0], forecasts)
        fields = [f if f in forecasts else _match_by_calendar(f, period) for f in fields]
        return [replace(field, accumulation_period=period, period_variants=()) for field in fields]
    valid_times = merge_axes((field.inits[:, None] + field.leads).ravel() for field in forecasts)
    tolerances = {
        f: get_tolerance(f, forecasts, config, for_coverage=for_coverage)
        for f in fields
        if f not in forecasts
    }
    return [f if f in forecasts else _match_within_tolerance(f, valid_times, tolerances[f]) for f in fields]


def get_tolerance(
    truth: Field, forecasts: list[Field], config: TimingKeys, *, for_coverage: bool = False
) -> np.timedelta64:
    """Return the largest offset between a timestamp of `truth` and the valid time that it verifies."""
    steps = np.diff(truth.inits)
    # A quarter of a step keeps the default from ever reaching the neighbouring frame.
    tolerance = min(DEFAULT_TOLERANCE, np.median(steps) // 4) if len(steps) else DEFAULT_TOLERANCE
    if not is_station_list(truth.grid):
        return parse_duration(config.tolerance) if config.tolerance else tolerance
    # Below half of each lead step and window, so that a report never stands for its neighbour's.
    intervals = [np.diff(field.leads) for field in forecasts if not is_monthly(field.leads)]
    intervals += [
        np.array([part.accumulation_period])
        for part in truth.period_variants or (truth,)
        if isinstance(part.accumulation_period, np.timedelta64)
        and not is_calendar_period(part.accumulation_period)
    ]
    limit = (np.concatenate([*intervals, [4 * COVERAGE_TOLERANCE]]).min() - SECOND) // 2
    if config.tolerance:
        tolerance = parse_duration(config.tolerance)
    elif truth.variable not in config.window and all(map(_is_instantaneous, (truth, *forecasts))):
        tolerance = min(STATION_TOLERANCE, limit + SECOND)
    return max(tolerance, min(COVERAGE_TOLERANCE, limit)) if for_coverage else tolerance


def _is_instantaneous(field: Field) -> bool:
    """Return whether values refer to an instant. Precipitation amounts never do."""
    is_rain = is_precipitation_like(field.variable)
    return (
        field.accumulation_period is None
        and not field.period_variants
        and not (is_rain and is_amount(field.units))
    )


def has_off_hour_times(*times: np.ndarray) -> bool:
    return any((axis.astype(np.int64) % 3600).any() for axis in times)


def _infer_calendar_period(truth: Field, forecasts: list[Field]) -> np.timedelta64:
    """Return the period that each value represents: one month or twelve."""
    for field in forecasts:
        has_monthly_leads = is_monthly(field.leads)
        has_monthly_spacing = (
            has_monthly_leads
            or is_calendar_period(field.accumulation_period)
            or (np.diff(field.leads) >= SHORTEST_MONTH).all()
        )
        has_other_period = field.period_variants or (
            field.accumulation_period is not None and not is_calendar_period(field.accumulation_period)
        )
        if not has_monthly_spacing or has_other_period or has_monthly_leads != is_monthly(forecasts[0].leads):
            raise InputError(
                f'{field.origin}: "{field.variable}" has leads such as {format_duration(field.leads[-1])} '
                f"with {format_accumulation_period(field.accumulation_period)}, but another source holds "
                "calendar months. Resample it to monthly values, with leads that count months."
            )
    if any(count_calendar_months(field.accumulation_period) == 12 for field in forecasts):
        return 12 * MONTH
    leads = merge_axes(field.leads for field in forecasts)
    has_annual_leads = (
        is_monthly(leads) and leads[-1].astype(int) >= 12 and not (leads.astype(int) % 12).any()
    )
    is_annual_truth = len(np.unique(truth.inits.astype("M8[Y]"))) == len(truth.inits)
    return (
        12 * MONTH
        if has_annual_leads and is_annual_truth and count_calendar_months(truth.accumulation_period) != 1
        else MONTH
    )


def _map_to_calendar_period(timestamps: np.ndarray, unit: str, cases: CaseIndex) -> CaseIndex:
    indices = find_indices(timestamps.astype(unit), cases.init.astype(unit))
    return replace(cases, init=np.where(indices >= 0, timestamps[indices], cases.init))


def _match_by_calendar(truth: Field, period: np.timedelta64) -> Field:
    unit, period_name = ("M8[M]", "month") if period == MONTH else ("M8[Y]", "year")
    periods, counts = np.unique(truth.inits.astype(unit), return_counts=True)
    if counts.max() > 1:
        raise InputError(
            f'{truth.origin}: "{truth.variable}" has {counts.max()} times in {periods[counts.argmax()]}, but '
            f"the forecasts hold one value a {period_name}. Resample the "
            "truth to match, for example with xarray."
        )
    MATCHED_BY_CALENDAR.record_diagnostic(truth.variable, source=truth.source, period=period_name)
    return replace(
        truth, reader=DerivedReader(((truth.reader, partial(_map_to_calendar_period, truth.inits, unit)),))
    )


def _find_nearest_times(timestamps: np.ndarray, tolerance: np.timedelta64, times: np.ndarray) -> np.ndarray:
    """Return the timestamp nearest to each time, or the time itself if none is within `tolerance`."""
    after = np.searchsorted(timestamps, times)
    earlier, later = timestamps[(after - 1).clip(min=0)], timestamps[after.clip(max=len(timestamps) - 1)]
    nearest = np.where(abs(times - earlier) <= abs(later - times), earlier, later)
    return np.where(abs(nearest - times) <= tolerance, nearest, times)


def _map_to_nearest_time(timestamps: np.ndarray, tolerance: np.timedelta64, cases: CaseIndex) -> CaseIndex:
    return replace(cases, init=_find_nearest_times(timestamps, tolerance, cases.init))


def _plan_nearby_terms(truth: Field, tolerance: np.timedelta64, cases: CaseIndex) -> Terms:
    """Return a term for each stored timestamp within `tolerance`, with parts ordered by distance."""
    timestamps = truth.inits
    first = np.searchsorted(timestamps, cases.init - tolerance)
    target = np.repeat(
        np.arange(len(cases)), np.searchsorted(timestamps, cases.init + tolerance, "right") - first
    )
    rank = np.arange(len(target)) - np.searchsorted(target, target)
    candidates = timestamps[first[target] + rank]
    candidates = candidates[np.lexsort((abs(candidates - cases.init[target]), target))]
    stored = cases[target].to_truth_cases(candidates)
    exists = truth.reader.has_cases(stored)
    return Terms(target[exists], rank[exists], stored[exists], np.ones(exists.sum()))


def _build_nearest_reader(truth: Field, tolerance: np.timedelta64) -> FieldReader:
    timestamps = truth.inits
    max_candidate_count = int(
        (np.searchsorted(timestamps, timestamps + 2 * tolerance, "right") - np.arange(len(timestamps))).max()
    )
    if max_candidate_count > 1 and isinstance(truth.grid, PointGrid) and len(truth.grid.shape) == 1:
        # Stations report at different minutes, so each takes its nearest valid report.
        return CombinedReader(
            (truth,) * max_candidate_count, partial(_plan_nearby_terms, truth, tolerance), FIRST_VALID
        )
    map_cases: Callable[[CaseIndex], CaseIndex] = partial(_map_to_nearest_time, timestamps, tolerance)
    return DerivedReader(((truth.reader, map_cases),))


def _is_exact_or_distant(times: np.ndarray, tolerance: np.timedelta64) -> bool:
    """Return whether `times` are whole minutes that differ by 0 or by more than `tolerance`."""
    step = np.gcd.reduce(times.astype(np.int64), initial=86400)
    return not step % 60 and step * SECOND > tolerance


def _match_within_tolerance(truth: Field, valid_times: np.ndarray, tolerance: np.timedelta64) -> Field:
    nearest = _find_nearest_times(truth.inits, tolerance, valid_times)
    offset_indices = np.flatnonzero(nearest != valid_times)
    if len(offset_indices):
        TIMESTAMPS_OFFSET.record_diagnostic(
            truth.variable,
            count=len(offset_indices),
            source=truth.source,
            max_offset=format_duration(abs(nearest - valid_times).max()),
            timestamp=format_time(nearest[offset_indices[0]]),
            valid_time=format_time(valid_times[offset_indices[0]]),
        )
    elif is_station_list(truth.grid) and has_off_hour_times(truth.inits):
        NEAREST_REPORT_USED.record_diagnostic(
            truth.variable, source=truth.source, tolerance=format_duration(tolerance)
        )
    elif _is_exact_or_distant(np.concatenate([truth.inits, valid_times]), tolerance):
        return truth
    variants = tuple(
        replace(part, reader=_build_nearest_reader(part, tolerance)) for part in truth.period_variants
    )
    return replace(truth, reader=_build_nearest_reader(truth, tolerance), period_variants=variants)
