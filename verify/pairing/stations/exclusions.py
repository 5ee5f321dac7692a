"""Account for station reports that are not scored: rejection records, diagnostics and `coverage`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regions.grids import Grid
from verify.core.accumulation import SINCE_INIT
from verify.core.case_index import NO_LEAD, CaseIndex, format_duration
from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import DerivedReader, Field, FieldReader
from verify.core.rejections import RejectedReports
from verify.core.units import get_unit_conversion
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.schedule import Schedule
from verify.pairing.stations.neighbours import split_cases
from verify.pairing.stations.physical_limits import find_quantity
from verify.pairing.stations.screening import WRONG_UNITS_FRACTION, ScreenedReader, build_conflict_error
from verify.regridding.regridder import build_regridder

# Fewer rejected reports than this are no evidence of wrong units.
MIN_WRONG_UNITS_COUNT = 5

REPORTS_UNPAIRED = DiagnosticType(
    "reports_unpaired",
    "dropped",
    "{unpaired_count} of {reported_count} station values of {source} are dropped, because they have no "
    "accepted report within {tolerance} of the valid time",
)


def get_scored_cases(schedule: Schedule) -> CaseIndex:
    """Return the distinct valid times and levels that are scored, each with its longest lead as `elapsed`."""
    lead, init, level = np.nonzero(schedule.is_paired.transpose(1, 0, 2))
    cases = CaseIndex(schedule.inits[init], schedule.leads[lead], schedule.levels[level]).to_valid_time()[
        ::-1
    ]
    keys = cases.init.astype(np.int64) * len(schedule.levels) + level[::-1]
    return cases[np.unique(keys, return_index=True)[1]]


def list_rejections(
    stored: Field, paired: Field, schedule: Schedule, tolerance: np.timedelta64
) -> list[RejectedReports]:
    """Return the reports that screening removes from `stored`, the truth that `paired` is made from.

    Reports are listed for the times that the run reads. A conflict at a scored time is an error.
    """
    readers = [
        reader
        for part in stored.period_variants or (stored,)
        for reader in _find_screened_readers(part.reader)
    ]
    if not readers:
        return []
    scored = get_scored_cases(schedule)
    ends = np.union1d(scored.init, schedule.inits)
    accumulation_period = (
        schedule.leads.max() if paired.accumulation_period == SINCE_INIT else paired.accumulation_period
    )
    length = (
        accumulation_period.astype("m8[s]") if isinstance(accumulation_period, np.timedelta64) else NO_LEAD[0]
    )
    rejections = []
    for reader in readers:
        times = reader.field.inits
        is_read = np.searchsorted(ends, times - tolerance) < np.searchsorted(
            ends, times + length + tolerance, "right"
        )
        cases = CaseIndex.from_product(times[is_read], NO_LEAD, schedule.levels)
        rejections += _list_impossible_reports(reader, cases)
        rejections += _list_blocked_reports(reader, cases)
        rejections += _list_rejected_rows(reader, cases)
        rejections += _list_conflicts(reader, scored, paired.grid)
    return rejections


def _find_screened_readers(reader: FieldReader) -> Iterator[ScreenedReader]:
    """Yield `reader`, or the readers of the wind parts that it is derived from, where they are screened."""
    if isinstance(reader, ScreenedReader):
        yield reader
    elif isinstance(reader, DerivedReader):
        for part, _ in reader.inputs:
            yield from _find_screened_readers(part)


def _list_impossible_reports(reader: ScreenedReader, cases: CaseIndex) -> list[RejectedReports]:
    field, rejected_batches = reader.field, []
    report_counts = np.zeros(field.grid.shape[0], np.int64)
    for case_batch in split_cases(cases, field):
        batch = field.reader.read(case_batch)
        report_counts += np.count_nonzero(np.abs(batch.values) < MAX_VALID_MAGNITUDE, axis=0)
        is_impossible = reader.find_impossible(batch)[batch.rows[:, 0]]
        for period in reader.blocked_periods:
            is_impossible[period.contains_times(case_batch.init), period.point] = False
        case, point = np.nonzero(is_impossible)
        if len(case):
            rejected_batches.append(
                (
                    case_batch.init[case],
                    case_batch.level[case],
                    point,
                    batch.values[batch.rows[case, 0], point],
                )
            )
    if not rejected_batches:
        return []
    times, levels, points, values = map(np.concatenate, zip(*rejected_batches, strict=True))
    report_count = int(report_counts.sum())
    detail = f"outside {reader.limits[0]:.6g} to {reader.limits[1]:.6g} {field.units or ''}".strip()
    if len(values) >= max(MIN_WRONG_UNITS_COUNT, WRONG_UNITS_FRACTION * report_count):
        raise InputError(
            f'{field.origin}: {len(values)} of {report_count} reports of "{field.variable}", such as '
            f"{values[0]:g}, are physically impossible ({detail}). State their real units with  "
            f"units: {{{field.variable}: ...}}  under {field.source}."
        )
    actual_units = _infer_station_units(reader, points, values, report_counts)
    return [
        build_rejection_record(
            field,
            *(("wrong_units", f"the values fit {units}") if units else ("physical_limits", detail)),
            *(array[actual_units == units] for array in (times, levels, points, values)),
        )
        for units in np.unique(actual_units)
    ]


def _infer_station_units(
    reader: ScreenedReader, points: np.ndarray, values: np.ndarray, report_counts: np.ndarray
) -> np.ndarray:
    """Return, for each impossible report, the units in which nearly all of its station's are possible."""
    field, actual_units = reader.field, np.full(len(points), "", object)
    quantity = find_quantity(field, field.units) if field.units else None
    for units in reversed(quantity.units if quantity else ()):
        scale, shift = get_unit_conversion(units, field.units or "") or (1, 0)
        converted = values * scale + shift
        fits = (converted >= reader.limits[0]) & (converted <= reader.limits[1])
        counts = np.bincount(points[fits], minlength=len(report_counts))
        is_consistent = counts >= np.maximum(MIN_WRONG_UNITS_COUNT, WRONG_UNITS_FRACTION * report_counts)
        actual_units[fits & is_consistent[points]] = units
    return actual_units


def _list_blocked_reports(reader: ScreenedReader, cases: CaseIndex) -> list[RejectedReports]:
    parts_by_detail = defaultdict(list)
    for case_batch in split_cases(cases, reader.field) if reader.blocked_periods else ():
        batch = reader.field.reader.read(case_batch)
        for period in reader.blocked_periods:
            values = batch.values[batch.rows[:, 0], period.point]
            case = np.flatnonzero(
                period.contains_times(case_batch.init) & (np.abs(values) < MAX_VALID_MAGNITUDE)
            )
            if len(case):
                parts_by_detail[period.detail].append(
                    (
                        case_batch.init[case],
                        case_batch.level[case],
                        np.full(len(case), period.point),
                        values[case],
                    )
                )
    return [
        build_rejection_record(
            reader.field, "blocklist", detail, *map(np.concatenate, zip(*parts, strict=True))
        )
        for detail, parts in parts_by_detail.items()
    ]


def _list_rejected_rows(reader: ScreenedReader, cases: CaseIndex) -> list[RejectedReports]:
    records = []
    for rows in reader.rejected_rows:
        if (is_read := np.isin(rows.times, cases.init) & np.isin(rows.levels, cases.level)).any():
            columns = (array[is_read] for array in (rows.times, rows.levels, rows.points, rows.values))
            records.append(build_rejection_record(reader.field, rows.reason, rows.detail, *columns))
    return records


def _list_conflicts(
    reader: ScreenedReader, scored_cases: CaseIndex, scored_grid: Grid
) -> list[RejectedReports]:
    field, conflicts = reader.field, reader.conflicts
    if conflicts is None:
        return []
    is_scored = np.isin(conflicts.times, scored_cases.init) & np.isin(conflicts.levels, scored_cases.level)
    source_indices = build_regridder(field.grid, scored_grid).source_indices
    if source_indices is not None:
        is_scored &= np.isin(conflicts.points, source_indices)
    if is_scored.any():
        raise build_conflict_error(field, conflicts, int(is_scored.argmax()))
    times, levels, points = (axis.repeat(2) for axis in (conflicts.times, conflicts.levels, conflicts.points))
    detail = "another row gives a different value"
    return [
        build_rejection_record(
            field, "conflicting_duplicate", detail, times, levels, points, conflicts.values.ravel()
        )
    ]


def build_rejection_record(
    field: Field,
    reason: str,
    detail: str,
    times: np.ndarray,
    levels: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
) -> RejectedReports:
    return RejectedReports(
        source=field.source,
        variable=field.variable,
        units=field.units,
        reason=reason,
        detail=detail,
        stations=get_station_labels(field.grid, points),
        times=times.astype(np.int64).tolist(),
        levels=levels.tolist(),
        # Conversion through a string preserves the decimal digits of a float32 report.
        values=values.astype(str).astype(np.float64).tolist(),
    )


def get_station_labels(grid: Grid, points: np.ndarray) -> list[str]:
    """Return the identifier of each point, or else its latitude and longitude, or else its index."""
    if (names := getattr(grid, "names", None)) is not None:
        return names[points].tolist()
    if (positions := grid.get_lat_lon()) is not None:
        return [f"lat {positions[0][point]:g} lon {positions[1][point]:g}" for point in points]
    return points.astype(str).tolist()


def _mark_reports(batch: FieldBatch) -> FieldBatch:
    """Replace each report with 0. Infinity marks conflicting or flagged rows, and so counts as a report."""
    is_report = (np.abs(batch.values) < MAX_VALID_MAGNITUDE) | np.isinf(batch.values)
    return replace(batch, values=np.where(is_report, np.float32(0), np.float32("nan")))


def _bypass_screening(reader: FieldReader) -> FieldReader:
    if isinstance(reader, DerivedReader):
        return replace(
            reader, inputs=tuple((_bypass_screening(part), map_cases) for part, map_cases in reader.inputs)
        )
    return DerivedReader(
        ((reader.field.reader if isinstance(reader, ScreenedReader) else reader, None),), _mark_reports
    )


def build_report_mask(truth: Field) -> Field:
    """Return a field that is 0 wherever `truth` had a report before screening, and NaN elsewhere."""
    variants = tuple(map(build_report_mask, truth.period_variants))
    return replace(truth, reader=_bypass_screening(truth.reader), period_variants=variants)


def describe_unpaired(
    truth: Field, reported: Field, schedule: Schedule, tolerance: np.timedelta64
) -> list[Diagnostic]:
    """Return a diagnostic for the values that `reported` has at the scored times and `truth` lacks."""
    unpaired_count = reported_count = 0
    for cases in split_cases(get_scored_cases(schedule), truth):
        batches = (field.reader.read(cases) for field in (reported, truth))
        is_reported, is_paired = (
            np.abs(batch.values[batch.rows[:, 0]]) < MAX_VALID_MAGNITUDE for batch in batches
        )
        reported_count += int(np.count_nonzero(is_reported))
        unpaired_count += int(np.count_nonzero(is_reported & ~is_paired))
    if not unpaired_count:
        return []
    return [
        REPORTS_UNPAIRED.make_diagnostic(
            truth.variable,
            unpaired_count=unpaired_count,
            reported_count=reported_count,
            source=truth.source,
            tolerance=format_duration(tolerance),
        )
    ]
