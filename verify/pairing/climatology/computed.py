"""Compute climatological means and quantiles from reference years, on demand."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from verify.core.auxiliary import CLIMATOLOGY, AuxiliaryRequirement
from verify.core.case_index import CaseIndex, format_time_range
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.field_batch import SINGLE_PRECISION, FieldBatch
from verify.core.fields import Field
from verify.core.quantiles import compute_column_quantiles
from verify.pairing.climatology.reference_period import CalendarSlot, DayRange, ReferencePeriod
from verify.pairing.unit_conversion import get_millimetre_in_field_units
from verify.recipe.climatology import VERIFIED

# Bounds the temporary files, because a quantile needs all of its values at once.
MAX_QUANTILE_VALUES = 2**31
# SEEPS classifies the wettest third of the wet cases as heavy.
HEAVY_QUANTILE = 2 / 3

CLIMATOLOGY_COMPUTED = DiagnosticType(
    "climatology_computed", "paired", "the climatology is built from {source}, {period}{details}"
)


@dataclass(frozen=True, eq=False)
class ComputedClimatologyReader:
    reference_period: ReferencePeriod
    requirement: AuxiliaryRequirement

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        slots, slot_index = self.reference_period.find_slots(cases)
        return np.array([self.reference_period.count_pooled_fields(slot) for slot in slots], bool)[slot_index]

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return np.full(len(cases), self.reference_period.fingerprint, np.uint64)

    def read(self, cases: CaseIndex) -> FieldBatch:
        slots, slot_index = self.reference_period.find_slots(cases)
        # A quantile and the probability of reaching it are computed and stored together.
        kind, row = ("quantile", 1) if self.requirement.kind == "exceedance" else (self.requirement.kind, 0)
        fields = [
            self.reference_period.cache_field(
                (kind, self.requirement.value, *slot), partial(self._compute_fields, slot)
            )[row]
            for slot in slots
        ]
        return FieldBatch(np.array(fields), slot_index[:, None])

    def _compute_fields(self, slot: CalendarSlot) -> np.ndarray:
        if self.requirement.kind in ("mean", "dry fraction") and slot.verified_year is None:
            results = self._compute_mean(slot)
        else:
            results = np.hstack(list(map(self._reduce_values, self.reference_period.iter_pooled_slabs(slot))))
        # A point with under half of the pooled times would represent a different season or period.
        return np.where(
            2 * results[-1] >= self.reference_period.count_pooled_fields(slot), results[:-1], np.nan
        )

    @cached_property
    def _dry_threshold(self) -> float:
        # The margin keeps a float32 value that stands for the limit itself dry.
        return (
            self.requirement.value
            * (get_millimetre_in_field_units(self.reference_period.pooled_field) or 1)
            * (1 + 1e-6)
        )

    def _compute_terms(self, values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
        """Return the terms whose mean is the climatological mean or the dry fraction."""
        return (
            np.where(is_valid, values, 0)
            if self.requirement.kind == "mean"
            else values <= self._dry_threshold
        )

    def _compute_mean(self, slot: CalendarSlot) -> np.ndarray:
        """Return the mean and the count of the pooled values, from sums that neighbouring slots share."""
        sums = np.zeros((2, self.reference_period.point_count))
        for day_range, first, stop in self.reference_period.iter_pooled_days(slot):
            cumulative = self.reference_period.cache_pool(
                (self.requirement, day_range.start),
                sums.nbytes,
                partial(self._compute_cumulative_sums, day_range),
            )
            sums += cumulative[stop - 1] - cumulative[first - 1] if first else cumulative[stop - 1]
        sums[0] /= np.where(sums[1] > 0, sums[1], np.nan)
        return sums

    def _compute_cumulative_sums(self, day_range: DayRange) -> np.ndarray:
        """Return the cumulative sum and count of values through each day, as (day, 2, point)."""
        values = self.reference_period.read_values(day_range)[:, 0]
        is_valid = values == values
        terms = self._compute_terms(values, is_valid)
        cumulative = np.empty((len(day_range.starts) - 1, 2, values.shape[1]))
        for day, (start, stop) in enumerate(pairwise(day_range.starts)):
            cumulative[day] = [part[start:stop].sum(axis=0, dtype=np.float64) for part in (terms, is_valid)]
            cumulative[day] += cumulative[day - 1] if day else 0
        return cumulative

    def _reduce_values(self, values: np.ndarray) -> np.ndarray:
        """Return the fields of (case, member, point) `values`, followed by the count of valid cases."""
        is_valid = values == values
        case_count = is_valid.any(axis=1).sum(axis=0, dtype=np.int32)
        values, is_valid = (array.reshape(-1, values.shape[2]) for array in (values, is_valid))
        if self.requirement.kind == "heavy limit":
            return np.vstack(
                [compute_column_quantiles(values, [HEAVY_QUANTILE], self._dry_threshold), case_count]
            )
        value_count = np.maximum(is_valid.sum(axis=0, dtype=np.int32), 1)
        if self.requirement.kind in ("mean", "dry fraction"):
            total = self._compute_terms(values, is_valid).sum(axis=0, dtype=np.float64)
            return np.vstack([total / value_count, case_count])
        quantile = compute_column_quantiles(values, [self.requirement.value])[0]
        tolerance = SINGLE_PRECISION * np.abs(quantile)
        reaching_count, exceeding_count = (
            mask.sum(axis=0, dtype=np.int32)
            for mask in (values >= quantile - tolerance, values > quantile + tolerance)
        )
        # Values that tie at the quantile all reach it, so the event exceeds its nominal frequency.
        exceedance = np.where(
            reaching_count - exceeding_count > 1, reaching_count / value_count, 1 - self.requirement.value
        )
        return np.vstack([quantile, exceedance, case_count])


def check_pool_size(reference_period: ReferencePeriod) -> None:
    """Raise InputError if the values that one quantile pools exceed `MAX_QUANTILE_VALUES`."""
    field = reference_period.pooled_field
    years, day_counts = np.unique(field.inits.astype("M8[Y]"), return_counts=True)
    field_count = (
        day_counts[np.isin(years, reference_period.years)].clip(max=reference_period.pooled_day_count).sum()
    )
    if int(field_count) * field.member_count * reference_period.point_count > MAX_QUANTILE_VALUES:
        raise InputError(
            f'{field.origin}: quantiles of "{field.variable}" over these years need more than '
            f"{MAX_QUANTILE_VALUES:,} values at once. Give fewer years or days, a coarser grid under  "
            "regrid, or a stored climatology."
        )


def build_computed_climatology(
    reference_period: ReferencePeriod, requirement: AuxiliaryRequirement, verification_period: np.ndarray
) -> Field:
    """Return the lazy climatology. `verification_period` has the run's first and last valid times."""
    truth, config = reference_period.pooled_field, reference_period.config
    times = truth.inits[np.isin(truth.inits.astype("M8[Y]"), reference_period.years)]
    if not len(times):
        raise InputError(
            f'{truth.origin}: "{truth.variable}" runs from {format_time_range(truth.inits)}, so it has '
            f"none of the years {config.years[0]} to {config.years[-1]} "
            "of the climatology. Add them, or choose "
            "other years."
        )
    day_count, years = reference_period.pooled_day_count, np.unique(times.astype("M8[Y]"))
    if config.excludes_verified_year and (years[:, None] == verification_period.astype("M8[Y]")).all():
        raise InputError(
            f'{truth.origin}: of the years of the climatology, "{truth.variable}" has only the verified year '
            f"{years[0]}, which  without  excludes. Add other years to the truth."
        )
    if requirement.kind != "mean":
        check_pool_size(reference_period)
    details = ""
    if config.without:
        names = ("the verified year" if year == VERIFIED else str(year) for year in config.without)
        details += f" without {format_list(names)}"
    if day_count > 1:
        details += f", pooling {day_count} days around each date"
    is_verified = (times >= verification_period[0]) & (times <= verification_period[1])
    if is_verified.any() and not config.excludes_verified_year:
        details += "; these times reach into the verified period"
    CLIMATOLOGY_COMPUTED.record_diagnostic(
        truth.variable, source=truth.source, period=format_time_range(times), details=details
    )
    return replace(truth, source=CLIMATOLOGY, reader=ComputedClimatologyReader(reference_period, requirement))
