"""Handle decreases in running totals of water: clip those due to rounding, and reject larger ones."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from verify.core.case_index import CaseIndex, format_duration, format_time
from verify.core.errors import InputError
from verify.core.field_batch import SINGLE_PRECISION, FieldBatch
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation_like
from verify.pairing.accumulations.combined_reader import CombinedReader

# Each step of a running total is packed on its own scale, so a dry step can decrease by this much.
ROUNDING_MM, ROUNDING_FRACTION = 0.1, 2e-3
# A difference carries the rounding of totals of about this size, which matters at a threshold.
TYPICAL_TOTAL_MM = 200.0
# Single precision rounds larger totals, such as a gauge's counter, by more than that allows for.
LARGE_TOTAL_MM = 500.0
# Water fluxes that can have either sign.
SIGNED_VARIABLE = re.compile(r"evap|flux|^(e|es|pev|et|pet)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class NonNegativeReader:
    """Clips differences of running totals at zero, after checking that only rounding is clipped."""

    differences: CombinedReader
    millimetre: float  # in the field's units

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.differences.has_cases(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return self.differences.get_fingerprints(cases)

    def read(self, cases: CaseIndex) -> FieldBatch:
        batch = self.differences.read(cases)
        decrease = -np.fmin.reduce(batch.values, axis=1)
        for row in np.flatnonzero(decrease > ROUNDING_MM * self.millimetre):
            self._check_decrease(cases[np.argwhere(batch.rows == row)[0, :1]], decrease[row])
        np.maximum(batch.values, 0, out=batch.values)
        offset = max(batch.precision.offset, TYPICAL_TOTAL_MM * self.millimetre)
        return replace(batch, precision=replace(batch.precision, offset=offset))

    def _check_decrease(self, case: CaseIndex, decrease: float) -> None:
        terms = self.differences.plan_terms(case)
        earlier = terms.weight.argmin()
        field = self.differences.parts[terms.part[earlier]]
        batch = field.reader.read(terms.cases[earlier : earlier + 1])
        step = batch.precision.step if np.isfinite(batch.precision.step) else 0
        largest = np.nanmax(batch.to_dense()) * abs(terms.weight[earlier])
        if decrease <= max(2 * step, ROUNDING_FRACTION * largest):
            return
        case_label = format_time(case.init[0]) + (
            f" + {format_duration(case.lead[0])}" if case.lead[0] else ""
        )
        raise InputError(
            f'{field.origin}: the running total of "{field.variable}" falls by {decrease:.3g} '
            f"{field.units or ''} in the step to {case_label}, which rounding cannot explain. If the totals "
            f"reset, or each covers one step, declare that under {field.source}:  accumulation: "
            f"{{{field.variable}: resets every 6h}}  or  {{{field.variable}: 6h}}."
        )


def _restore_measured_totals(millimetre: float, batch: FieldBatch) -> FieldBatch:
    """Round large float32 totals to 0.01 mm, where they differ from that only by representation error."""
    if batch.precision.relative < SINGLE_PRECISION:
        return batch
    is_large = batch.values > LARGE_TOTAL_MM * millimetre
    if not is_large.any():
        return batch
    values = batch.values.astype(np.float64)
    totals = values[is_large]
    rounded = np.round(totals / millimetre, 2) * millimetre
    values[is_large] = np.where(np.isclose(totals, rounded, np.finfo(np.float32).eps, 0), rounded, totals)
    return replace(batch, values=values)


def clip_negative_amounts(differences: CombinedReader) -> CombinedReader | NonNegativeReader:
    """Clip the differences of water totals at zero. Other totals, such as net radiation, may fall."""
    field = differences.parts[0]
    factors = get_unit_conversion("mm", field.units or "mm") or get_unit_conversion(
        "mm/h", field.units or "mm/h"
    )
    may_be_wind = get_unit_conversion(field.units or "mm", "m/s") == (1, 0) and not is_precipitation_like(
        field.variable
    )
    if factors is None or may_be_wind or SIGNED_VARIABLE.search(field.variable):
        return differences
    parts = tuple(
        part.map_batches(partial(_restore_measured_totals, factors[0])) for part in differences.parts
    )
    return NonNegativeReader(replace(differences, parts=parts), factors[0])
