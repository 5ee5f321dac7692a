"""Remove impossible, flagged, blocked and conflicting reports from station truths."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from verify.core.case_index import CaseIndex, format_time, sample_evenly
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader, combine_fingerprints
from verify.core.hashing import compute_digest
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.stations.blocklist import BlockedPeriod, Blocklist
from verify.pairing.stations.physical_limits import Quantity, convert_limits, find_quantity
from verify.regridding.stations import is_station_list
from verify.sources.formats.tables.arrays import Conflicts, RejectedRows, TableArray, describe_conflict
from verify.sources.missing_codes import GRID_MISSING_CODES
from verify.sources.opening import OpenedSource
from verify.sources.segment_reader import SegmentReader

SAMPLE_CASE_COUNT = 12
# With this fraction of values outside the limits, in truth and forecasts alike, they are anomalies.
ANOMALY_FRACTION = 1 / 3
# With this fraction outside the limits in the truth alone, its stated units are wrong.
WRONG_UNITS_FRACTION = 0.9
# With this fraction below zero, directions follow the convention from -180° to 180°.
SIGNED_DIRECTION_FRACTION = 0.1
NO_LIMITS = (-np.inf, np.inf)

LIMITS_NOT_APPLIED = DiagnosticType(
    "limits_not_applied",
    "skipped",
    "no physical limits are applied to {source}, because the forecasts exceed them too, as anomalies "
    "and scaled values do",
)


@dataclass(frozen=True, eq=False)
class ScreenedReader:
    """A station truth with NaN for the reports that are outside `limits`, in conflict, flagged or blocked."""

    field: Field  # as it is stored
    limits: tuple[float, float]
    conflicts: Conflicts | None
    rejected_rows: tuple[RejectedRows, ...] = ()
    blocked_periods: tuple[BlockedPeriod, ...] = ()

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.field.reader.has_cases(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        # A new blocklist entry changes only the cases in its period.
        blocked = np.zeros(len(cases), np.uint64)
        for period in self.blocked_periods:
            blocked[period.contains_times(cases.init)] += period.fingerprint
        return blocked + combine_fingerprints(
            [
                self.field.reader.get_fingerprints(cases),
                np.full(len(cases), compute_digest(self.limits), np.uint64),
            ]
        )

    def read(self, cases: CaseIndex) -> FieldBatch:
        batch = self.field.reader.read(cases)
        rejected = self.find_impossible(batch)
        if self.conflicts is not None or self.rejected_rows:
            rejected |= np.isinf(batch.values)
        for period in self.blocked_periods:
            rejected[batch.rows[period.contains_times(cases.init), 0], period.point] = True
        return replace(batch, values=np.where(rejected, np.nan, batch.values)) if rejected.any() else batch

    def find_impossible(self, batch: FieldBatch) -> np.ndarray:
        """Return a mask of the values that exceed the limits by more than their rounding error."""
        finite_limits = [abs(limit) for limit in self.limits if np.isfinite(limit)]
        packing_error = batch.precision.step / 2 if np.isfinite(batch.precision.step) else 0
        margin = 1e-6 * max(finite_limits, default=0) + packing_error
        outside = (batch.values < self.limits[0] - margin) | (batch.values > self.limits[1] + margin)
        return outside & (np.abs(batch.values) < MAX_VALID_MAGNITUDE)


def screen_truths(
    sources: dict[str, OpenedSource], truth_keys: list[str], blocklist: Blocklist
) -> dict[str, OpenedSource]:
    """Return `sources` with a ScreenedReader on each station variable of each truth."""
    forecasts = [source for source in sources.values() if not source.is_truth]
    screened = dict(sources)
    for key, source in sources.items():
        if key in truth_keys:
            with collect_diagnostics(source.notes) as diagnostics:
                if key == truth_keys[0]:
                    blocklist.report_unknown_variables(
                        [name for other in truth_keys for name in sources[other].variable_names]
                    )
                fields = {
                    name: _screen_field(
                        field, [f.fields[name] for f in forecasts if name in f.fields], blocklist
                    )
                    for name, field in source.fields.items()
                }
            screened[key] = replace(source, fields=fields, notes=tuple(dict.fromkeys(diagnostics)))
        else:
            screened[key] = replace(source, errors=source.errors | _get_conflict_errors(source))
    return screened


def _get_table_array(field: Field) -> TableArray | None:
    array = field.reader.segments[0].array if isinstance(field.reader, SegmentReader) else None
    return array if isinstance(array, TableArray) else None


def _get_conflicts(field: Field) -> Conflicts | None:
    return array.conflicts if (array := _get_table_array(field)) else None


def _get_rejected_rows(field: Field) -> tuple[RejectedRows, ...]:
    return array.rejected_rows if (array := _get_table_array(field)) else ()


def _get_conflict_errors(source: OpenedSource) -> dict[str, InputError]:
    """Return an error for each variable with conflicting rows, for sources that are not screened."""
    return {
        name: build_conflict_error(field, conflicts, 0)
        for name, field in source.fields.items()
        if (conflicts := _get_conflicts(field)) is not None
    }


def build_conflict_error(field: Field, conflicts: Conflicts, index: int) -> InputError:
    time = format_time(conflicts.times[index])
    cause = describe_conflict(conflicts.values[index], time, field.grid, conflicts.points[index])
    return InputError(f'{field.origin}: "{field.variable}": {cause}')


def _screen_field(truth: Field, forecasts: list[Field], blocklist: Blocklist) -> Field:
    if not is_station_list(truth.grid) or not isinstance(truth.reader, SegmentReader):
        return truth
    limits, blocked_periods = _choose_limits(truth, forecasts), blocklist.find_periods(truth)
    has_rejected_rows = any(
        _get_conflicts(part) or _get_rejected_rows(part) for part in truth.period_variants or (truth,)
    )
    if limits == NO_LIMITS and not has_rejected_rows and not blocked_periods:
        return truth

    def screen_part(part: Field) -> Field:
        # Where the limits reject every common missing-value code, an undeclared one is no error.
        rejects_codes = not ((limits[0] <= GRID_MISSING_CODES) & (limits[1] >= GRID_MISSING_CODES)).any()
        reader = _allow_undeclared_codes(part.reader) if rejects_codes else part.reader
        variants = tuple(map(screen_part, part.period_variants))
        return replace(
            part,
            reader=ScreenedReader(
                replace(part, reader=reader),
                limits,
                _get_conflicts(part),
                _get_rejected_rows(part),
                blocked_periods,
            ),
            period_variants=variants,
        )

    return screen_part(truth)


def _allow_undeclared_codes(reader: FieldReader) -> FieldReader:
    if not isinstance(reader, SegmentReader) or not any(
        segment.packing.can_have_undeclared_codes for segment in reader.segments
    ):
        return reader
    return SegmentReader(
        [replace(segment, packing=replace(segment.packing, is_complete=True)) for segment in reader.segments]
    )


def _choose_limits(truth: Field, forecasts: list[Field]) -> tuple[float, float]:
    """Return the limits in the units of `truth`, which default to those of the forecasts."""
    units = next((field.units for field in (truth, *forecasts) if field.units), None)
    quantity = find_quantity(truth, units)
    if quantity is None:
        return NO_LIMITS
    sample = _read_sample(truth)
    limits = _get_limits(quantity, units, sample)
    if (
        quantity.units == ("degree",)
        and _get_outside_fraction(sample, (0, np.inf)) > SIGNED_DIRECTION_FRACTION
    ):
        limits = (-limits[1], limits[1])
    if _is_other_quantity(sample, limits, forecasts, quantity, units):
        LIMITS_NOT_APPLIED.record_diagnostic(truth.variable, source=truth.source)
        return NO_LIMITS
    # The check of assumed units gives the more useful error.
    if truth.units is None and _get_outside_fraction(sample, limits) > WRONG_UNITS_FRACTION:
        return NO_LIMITS
    return limits


def _is_other_quantity(
    sample: np.ndarray,
    limits: tuple[float, float],
    forecasts: list[Field],
    quantity: Quantity,
    units: str | None,
) -> bool:
    """Return whether `sample` and the forecasts hold anomalies, or unstated units such as 0.1 °C."""
    if units is None:
        upper_limit = (-np.inf, limits[1])
        if any(_get_outside_fraction(_read_sample(field), upper_limit) > 0.01 for field in forecasts):
            return True
    if not forecasts or _get_outside_fraction(sample, limits) <= ANOMALY_FRACTION:
        return False
    samples = ((field.units or units, _read_sample(field)) for field in forecasts)
    return all(
        _get_outside_fraction(values, _get_limits(quantity, forecast_units, values)) > ANOMALY_FRACTION
        for forecast_units, values in samples
    )


def _get_limits(quantity: Quantity, units: str | None, sample: np.ndarray) -> tuple[float, float]:
    """Without `units`, return the widest limits among the common units that fit the median of `sample`."""
    candidates = list(
        filter(
            None,
            (
                convert_limits(quantity, candidate_units)
                for candidate_units in ([units] if units else quantity.units)
            ),
        )
    )
    if units is None and len(sample):
        median = np.median(sample)
        candidates = [(lower, upper) for lower, upper in candidates if lower <= median <= upper] or candidates
    if not candidates:
        return NO_LIMITS
    return min(lower for lower, _ in candidates), max(upper for _, upper in candidates)


def _read_sample(field: Field) -> np.ndarray:
    """Return the valid values of the first member in a few cases."""
    cases = CaseIndex.from_product(
        sample_evenly(field.inits, SAMPLE_CASE_COUNT), field.leads[-1:], field.levels[-1:]
    )
    reader, samples = _allow_undeclared_codes(field.reader), [np.zeros(0)]
    for index in np.flatnonzero(reader.has_cases(cases)):
        # An unreadable case is an error only if it is scored.
        with suppress(InputError):
            batch = reader.read(cases[index : index + 1])
            samples.append(batch.values[batch.rows[0, 0]])
    values = np.concatenate(samples)
    return values[np.abs(values) < MAX_VALID_MAGNITUDE]


def _get_outside_fraction(values: np.ndarray, limits: tuple[float, float]) -> float:
    return float(np.mean((values < limits[0]) | (values > limits[1]))) if len(values) else 0.0
