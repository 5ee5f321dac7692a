"""The climatological distribution: an ensemble whose members are the truth's pooled fields."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import Field
from verify.pairing.climatology.cache import FIELD_CACHE
from verify.pairing.climatology.reference_period import CalendarSlot, ReferencePeriod

# A larger pool is subsampled, which leaves the fair estimators unbiased.
MAX_MEMBERS = 256
# On a fine grid, the member count is reduced to this many values for each case, but not below MIN_MEMBERS.
MAX_VALUES, MIN_MEMBERS = 2**25, 32


@dataclass(frozen=True, eq=False)
class DistributionReader:
    mean: Field  # of the same reference period, and so with the same cases and the same missing points
    reference_period: ReferencePeriod
    member_count: int

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.mean.reader.has_cases(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return self.mean.reader.get_fingerprints(cases)

    def read(self, cases: CaseIndex) -> FieldBatch:
        slots, slot_index = self.reference_period.find_slots(cases)
        ensembles = [
            FIELD_CACHE.get_or_compute(
                (self.reference_period.token, "members", slot), partial(self._read_members, slot)
            )
            for slot in slots
        ]
        counts = np.array([len(ensemble) for ensemble in ensembles])[:, None]
        members = np.arange(self.member_count)
        rows = np.where(members < counts, counts.cumsum(axis=0) - counts + members, -1)
        return FieldBatch(np.concatenate(ensembles), rows[slot_index], self._read_precision(slots[0]))

    def _read_precision(self, slot: CalendarSlot) -> Precision:
        """Return the truth's precision, so that a member on a threshold is an event as in the truth."""
        day_range, _ = next(self.reference_period.iter_pooled_cases(slot))
        return self.reference_period.pooled_field.reader.read(day_range.cases[:1]).precision

    def _read_members(self, slot: CalendarSlot) -> np.ndarray:
        """Return the pooled fields as (member, point)."""
        reference_period, parts, offset = self.reference_period, [], 0
        is_selected = (
            np.random.default_rng(slot.offset).permutation(reference_period.count_pooled_fields(slot))
            < self.member_count
        )
        for day_range, indices in reference_period.iter_pooled_cases(slot):
            values = reference_period.get_cached_values(day_range)
            parts.append(values[indices[is_selected[offset : offset + len(indices)]], 0])
            offset += len(indices)
        members = np.concatenate(parts)
        is_empty = np.isnan(members).all(axis=1)
        return members if is_empty.all() else _impute_missing(members[~is_empty])


def _impute_missing(members: np.ndarray) -> np.ndarray:
    """Replace each point's missing members with evenly spaced order statistics of its valid members."""
    points = np.flatnonzero(np.isnan(members).any(axis=0))
    values = members[:, points]
    is_missing = np.isnan(values)
    missing_count = is_missing.sum(axis=0)
    ranks = (is_missing.cumsum(axis=0) - 0.5) / missing_count * (len(values) - missing_count)
    replacements = np.take_along_axis(np.sort(values, axis=0), ranks.clip(0).astype(int), axis=0)
    members[:, points] = np.where(is_missing, replacements, values)
    return members


def build_distribution_field(reference_period: ReferencePeriod, mean: Field) -> Field:
    memory_limit = max(MAX_VALUES // math.prod(mean.grid.shape), MIN_MEMBERS)
    member_count = min(
        len(reference_period.years) * reference_period.pooled_day_count, MAX_MEMBERS, memory_limit
    )
    return replace(
        mean, member_count=member_count, reader=DistributionReader(mean, reference_period, member_count)
    )
