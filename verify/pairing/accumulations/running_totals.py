"""Running totals: their value at lead 0, and detection of those that no metadata declare."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from verify.core.accumulation import SINCE_INIT, ResettingAccumulation, format_accumulation_period
from verify.core.case_index import NO_LEVEL, CaseIndex, format_duration
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.core.variable_names import ECMWF_TOTALS, is_precipitation_like
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.plausibility import MIN_VALUE_COUNT, SECONDS_PER_DAY, read_first_member
from verify.pairing.time_steps import infer_time_step
from verify.pairing.unit_conversion import is_amount

# The longest series that is read: over two days of hours. Ordinary amounts are recognised in a few steps.
MAX_STEP_COUNT = 52
# Relative to the largest value: a smaller decrease may be packing error, and a smaller increase rounding.
DECREASE_TOLERANCE, INCREASE_TOLERANCE = 2e-3, 1e-5
# The fraction of changing points that may decrease between resets, as when one gauge is emptied.
MAX_DECREASE_FRACTION = 0.05
ACCUMULATED_NAME = re.compile(r"accum|runoff|evap|sunshine|qp[ef]|^ppt", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class InitialTotal:
    """Reads a running total at lead 0, as zero where a run or member has no such field."""

    field: Field

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.ones(len(cases), bool)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        fingerprints, exists = np.zeros(len(cases), np.uint64), self.field.reader.has_cases(cases)
        if exists.any():
            fingerprints[exists] = self.field.reader.get_fingerprints(cases[exists])
        return fingerprints

    def read(self, cases: CaseIndex) -> FieldBatch:
        shape = (len(cases), self.field.member_count, math.prod(self.field.grid.shape))
        exists = self.field.reader.has_cases(cases)
        if not exists.any():
            return FieldBatch.from_array(np.zeros(shape), Precision(step=0))
        batch = self.field.reader.read(cases[exists])
        magnitude = np.abs(batch.values)
        is_nonzero = ((magnitude > 0) & (magnitude < MAX_VALID_MAGNITUDE)).any(axis=1)
        rows = np.full(shape[:2], -1)
        rows[exists] = batch.get_rows_by_member()
        is_used = (rows >= 0) & is_nonzero[rows]
        values = np.zeros(shape, batch.values.dtype)
        values[is_used] = batch.values[rows[is_used]]
        return FieldBatch.from_array(values, batch.precision)


def build_initial_total(field: Field) -> Field:
    """Return the part of `field` that holds its total at lead 0."""
    part = next(part for part in field.period_variants or (field,) if not part.leads[0])
    return replace(part, reader=InitialTotal(part))


def _find_resets(field: Field, cases: CaseIndex, *, needs_plateau: bool) -> list[int] | bool:
    """Return the indexes of the first cases after resets, if the series is a running total.

    Otherwise return False if the values rule that out, or True if they are too dry to tell.
    With `needs_plateau`, nonzero values must also stay constant over some steps.
    """
    previous = np.abs(read_first_member(field, cases[:1])[0])
    resets: list[int] = []
    increase_counts, plateau_count = [], 0
    for index in range(1, len(cases)):
        current = np.abs(read_first_member(field, cases[index : index + 1])[0])
        largest = np.nan_to_num([previous, current]).max()
        changes = (current - previous)[(previous > 0) & ~np.isnan(current)]
        increases = changes[changes > INCREASE_TOLERANCE * largest]
        decrease_count = (changes < -DECREASE_TOLERANCE * largest).sum()
        if decrease_count > MAX_DECREASE_FRACTION * (decrease_count + len(increases)):
            resets.append(index)
            if np.gcd.reduce(np.diff(resets).astype(int)) == 1:
                return False
        elif len(increases) > 1 and np.ptp(changes) == 0:
            # A change that is the same everywhere is one piece of evidence.
            increase_counts.append(min(len(increases), 1))
        else:
            increase_counts.append(len(increases))
            plateau_count += int((changes == 0).sum())
        previous = np.where(np.isnan(current), previous, current)
    increase_count, increasing_step_count = sum(increase_counts), np.count_nonzero(increase_counts)
    if increasing_step_count >= 3:
        increase_count += plateau_count
    is_total = increase_count >= MIN_VALUE_COUNT and (increasing_step_count >= 2 or not resets)
    return resets if is_total and (plateau_count or not needs_plateau) else True


def _infer_accumulation_period(field: Field, cases: CaseIndex, resets: list[int]) -> str:
    """Return the value of the key `accumulation` that fits the resets."""
    if not resets:
        return SINCE_INIT
    starts = (cases.init if field.is_truth else cases.lead).astype(np.int64)[np.array(resets) - 1]
    period = int(np.gcd.reduce(np.diff(starts))) or (
        SECONDS_PER_DAY if field.is_truth else int(starts[0]) or SECONDS_PER_DAY
    )
    return format_accumulation_period(
        ResettingAccumulation(np.timedelta64(period, "s"), np.timedelta64(starts[0] % period, "s"))
    )


def check_undeclared_total(field: Field) -> None:
    """Refuse amounts with no stated window that decrease only at regular resets, or never."""
    step = infer_time_step(field)
    if not step or not is_amount(field.units) or field.levels[0] != NO_LEVEL:
        return
    axis = field.inits if field.is_truth else field.leads
    name = field.variable
    is_rain = is_precipitation_like(name)
    if not (
        is_rain
        or name in ECMWF_TOTALS
        or ACCUMULATED_NAME.search(name)
        or get_unit_conversion(field.units or "", "J m-2")
    ):
        return
    # Amounts that follow the sun also increase all morning. Unless the series resolves an afternoon, only
    # a constant value overnight tells a total from them.
    resolves_day = (
        step <= 3 * 3600 and step * (min(len(axis), MAX_STEP_COUNT) - 1) >= SECONDS_PER_DAY * 3 // 4
    )
    needs_plateau = not is_rain and not resolves_day
    # The start of the record may be dry.
    for start in dict.fromkeys((0, len(field.inits) // 3, 2 * len(field.inits) // 3)):
        if field.is_truth and start and len(axis) <= MAX_STEP_COUNT:
            return
        inits = field.inits[start : start + (MAX_STEP_COUNT if field.is_truth else 1)]
        cases = CaseIndex.from_product(inits, field.leads[:MAX_STEP_COUNT], field.levels[:1])
        cases = cases[field.reader.has_cases(cases)]
        resets = _find_resets(field, cases, needs_plateau=needs_plateau) if len(cases) > 1 else True
        if resets is False:
            return
        if resets is not True:
            pattern = "decreases only at regular resets" if resets else "never decreases"
            raise InputError(
                f'{field.origin}: "{field.variable}" states no window, and {pattern}, like a running total. '
                f"Under {field.source}, add  accumulation: "
                f"{{{field.variable}: {_infer_accumulation_period(field, cases, resets)}}}, "
                "or else the time that each "
                f"value covers, like {format_duration(np.timedelta64(step, 's'))}."
            )
