"""Convert the totals, means and extremes of all sources to a common accumulation period."""

import math
from dataclasses import dataclass, replace

import numpy as np

from verify.core.accumulation import (
    AccumulationPeriod,
    CellMethod,
    ResettingAccumulation,
    describe_accumulation_period,
    format_accumulation_period,
    is_calendar_period,
)
from verify.core.case_index import CaseIndex, format_duration
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, NothingToPairError, format_list
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader
from verify.kernels.elementwise import ADD, MAXIMUM, MINIMUM
from verify.pairing.accumulations.combined_reader import CombinedReader
from verify.pairing.accumulations.deaccumulation import clip_negative_amounts
from verify.pairing.accumulations.range_solver import StoredRanges, TermPlanner
from verify.pairing.accumulations.running_totals import build_initial_total, check_undeclared_total
from verify.pairing.accumulations.stored_periods import (
    find_shortest_period,
    find_stored_ranges,
    separate_initial_total,
)
from verify.pairing.plausibility import check_not_running_total
from verify.pairing.time_steps import infer_time_step
from verify.pairing.unit_conversion import is_amount, is_rate
from verify.recipe.durations import parse_accumulation_period

EXTREMES = {"maximum": MAXIMUM, "minimum": MINIMUM}
# The maximum number of stored fields in one period: a year of hours, or a month of 5-minute frames.
MAX_TERM_COUNT = 10_000

PERIOD_ASSUMED = DiagnosticType(
    "period_assumed", "converted", "{source} has {stored}; taken as the {method} {period}"
)
PERIOD_CONVERTED = DiagnosticType(
    "period_converted", "converted", "{source} has {stored}; made into the {method} {period}"
)
INCOMPLETE_PERIODS = DiagnosticType(
    "incomplete_periods", "dropped", "{source} has no whole window at the leads {leads}"
)


def align_accumulations(fields: list[Field], requested: str | None) -> list[Field]:
    """Convert `fields` to the `requested` period, or else to the shortest that all can provide."""
    if is_calendar_period(fields[0].accumulation_period):
        if requested:
            raise InputError(
                f'{fields[0].origin}: "{fields[0].variable}" is verified by calendar months or years, which '
                "cannot be summed to another window. Leave it out of  window."
            )
        return fields
    declared = [field for field in fields if field.accumulation_period is not None or field.period_variants]
    for field in fields:
        if field not in declared and not field.is_truth:
            check_not_running_total(field, suspected=bool(declared))
        if field not in declared:
            check_undeclared_total(field)
    if not declared and requested is None:
        return fields
    extreme = _find_extreme_method(declared)
    period = (
        parse_accumulation_period(requested)
        if requested
        else np.timedelta64(math.lcm(*map(find_shortest_period, declared)), "s")
    )
    for field in fields:
        if field not in declared and not (is_rate(field.units) or (requested and not is_amount(field.units))):
            _check_implied_period(field, period, declared)
    return [
        _convert_to_period(replace(f, cell_method=extreme or _infer_cell_method(f)), period) for f in fields
    ]


def _infer_cell_method(field: Field) -> CellMethod:
    """Return the cell method of `field`. A rate over a period is a mean, whatever its file declares."""
    return (
        "mean" if is_rate(field.units) else field.cell_method or ("sum" if is_amount(field.units) else "mean")
    )


def _find_extreme_method(declared: list[Field]) -> CellMethod:
    """Return "maximum" or "minimum" if the fields are extremes, after checking that they agree."""
    fields_with_method = [field for field in declared if field.cell_method]
    extremes = [field for field in fields_with_method if field.cell_method in EXTREMES]
    for field in fields_with_method if extremes else []:
        if field.cell_method != extremes[0].cell_method:
            raise InputError(
                f'{field.origin}: "{field.variable}" is a {field.cell_method} over time, but in '
                f"{extremes[0].origin} it is a {extremes[0].cell_method}. "
                "Pair variables with the same cell method."
            )
    return extremes[0].cell_method if extremes else None


def _check_implied_period(field: Field, period: AccumulationPeriod, declared: list[Field]) -> None:
    """Reject a field with no declared period, unless it has forecast amounts at steps of `period`."""
    steps = np.diff(field.leads) if len(field.leads) > 1 else field.leads
    is_fixed = isinstance(period, np.timedelta64)
    if declared and is_fixed and is_amount(field.units) and not field.is_truth and (steps == period).all():
        return
    expectation = (
        f"{declared[0].source} has {_describe_stored_periods(declared[0])}"
        if declared
        else f"{format_accumulation_period(period)} is requested"
    )
    example = format_duration(np.timedelta64(infer_time_step(field) or 21600, "s"))
    instant_hint = (
        ""
        if is_amount(field.units)
        else f" For values at an instant, add  window: {{{field.variable}: ...}}."
    )
    raise InputError(
        f'{field.origin}: "{field.variable}" does not say what time each value covers, but {expectation}. '
        f"Add  accumulation: {{{field.variable}: {example}}}  under {field.source}, with the time up to "
        f"each timestamp that its value covers, or since-init.{instant_hint}"
    )


def _describe_stored_periods(field: Field) -> str:
    if field.accumulation_period is None and not field.period_variants:
        return "values with no stated window"
    if field.period_variants:
        periods = (format_accumulation_period(part.accumulation_period) for part in field.period_variants)
        return f"values over {format_list(periods, 4)}"
    return f"values {describe_accumulation_period(field.accumulation_period)}"


def _convert_to_period(field: Field, period: AccumulationPeriod) -> Field:
    """Return `field` over `period`, without the leads at which that period is incomplete."""
    seconds = int(period.astype(np.int64)) if isinstance(period, np.timedelta64) else None
    ranges = find_stored_ranges(field, seconds)
    if seconds and isinstance(ranges, int) and (not ranges or seconds % ranges):
        raise _build_incomplete_period_error(field, period)
    if seconds and isinstance(ranges, int) and seconds > MAX_TERM_COUNT * ranges:
        raise InputError(
            f"{field.origin}: a window of {format_accumulation_period(period)} takes over "
            f'{MAX_TERM_COUNT:,} fields of "{field.variable}". Choose a shorter one, or sum the files first.'
        )
    parts = field.period_variants or (field,)
    if separated := separate_initial_total(field, ranges):
        ranges, parts = separated, (*parts, build_initial_total(field))
    operation = EXTREMES.get(field.cell_method or "", ADD)
    planner = TermPlanner(ranges, seconds, field.is_truth, field.cell_method == "mean", operation == ADD)
    combined = CombinedReader(parts, planner, operation)
    result = replace(field, accumulation_period=period, period_variants=())

    lengths = ranges.ends - ranges.starts if isinstance(ranges, StoredRanges) else np.array([ranges])
    is_unchanged = not field.period_variants and bool(np.isin(lengths, [0, seconds or 0]).all())
    if not is_unchanged:
        reader = (
            clip_negative_amounts(combined)
            if field.period_variants or isinstance(field.accumulation_period, str | ResettingAccumulation)
            else combined
        )
        # The float64 result, and the stored fields that are read for it at one time.
        storage = replace(field.storage, field_bytes=3 * field.storage.field_bytes)
        # Neighbouring leads share stored fields, so they are best read in one block.
        lead_chunk_size = (
            len(field.leads)
            if seconds is None
            else 4 * min(seconds // (infer_time_step(field) or seconds), 6)
        )
        storage = replace(
            storage, chunks=(storage.chunks[0], max(storage.chunks[1], lead_chunk_size), storage.chunks[2])
        )
        result = replace(result, reader=reader, storage=storage)
    if format_accumulation_period(field.accumulation_period) != format_accumulation_period(period):
        (PERIOD_ASSUMED if is_unchanged else PERIOD_CONVERTED).record_diagnostic(
            field.variable,
            source=field.source,
            stored=_describe_stored_periods(field),
            method=str(field.cell_method),
            period=describe_accumulation_period(period),
        )
    if field.is_truth:
        return result
    is_complete = _find_complete_leads(field, combined) & (field.leads.astype(np.int64) >= (seconds or 1))
    if not is_complete.any():
        raise _build_incomplete_period_error(field, period)
    if is_complete.all():
        return result
    INCOMPLETE_PERIODS.record_diagnostic(
        field.variable,
        source=field.source,
        leads=format_list(map(format_duration, field.leads[~is_complete])),
    )
    return replace(result, reader=LeadSubsetReader(result.reader, field.leads[is_complete]))


def _find_complete_leads(field: Field, combined: CombinedReader) -> np.ndarray:
    terms = combined.plan_terms(CaseIndex.from_product(field.inits[:1], field.leads, field.levels[:1]))
    stored = np.isin(terms.cases.lead, field.leads)
    return np.isin(np.arange(len(field.leads)), np.setdiff1d(terms.target, terms.target[~stored]))


@dataclass(frozen=True, eq=False)
class LeadSubsetReader:
    """Restricts another reader to `leads`."""

    reader: FieldReader
    leads: np.ndarray

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.has_cases(cases) & np.isin(cases.lead, self.leads)

    def read(self, cases: CaseIndex) -> FieldBatch:
        return self.reader.read(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.get_fingerprints(cases)


def _build_incomplete_period_error(field: Field, period: AccumulationPeriod) -> InputError:
    leads = "" if field.is_truth else f" at the leads {format_list(map(format_duration, field.leads), 6)}"
    return NothingToPairError(
        f'{field.origin}: "{field.variable}" has {_describe_stored_periods(field)}{leads}, '
        "which make no whole "
        f"window of {format_accumulation_period(period)}. Set  window: {{{field.variable}: ...}}  to a time "
        f"that every source can fill, or correct  accumulation  under {field.source}."
    )
