"""Read the reference years of a field by time of the year, for a computed climatology."""

import math
import os
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from verify.core.accumulation import SINCE_INIT, is_calendar_period
from verify.core.case_index import NO_LEAD, CaseIndex
from verify.core.fields import Field
from verify.core.hashing import compute_digest, generate_unique_token, hash_text
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.climatology.cache import FIELD_CACHE, MAX_CACHE_BYTES
from verify.pairing.climatology.disk_cache import DiskCache, compute_code_digest
from verify.pairing.time_steps import count_calendar_months
from verify.recipe.climatology import ComputedClimatologyConfig
from verify.sources.fingerprints import restrict_to_stable_fingerprints

SECONDS_PER_DAY = 86400
HALF_YEAR = np.timedelta64(183, "D")
# Small fields are read for many days at once, because the overhead of a read would dominate.
DAY_RANGE_BYTES = 16 * 2**20
# The size of the pooled values that are sorted or averaged at one time.
SLAB_BYTES = 64 * 2**20
# Larger pools are kept on disk, because those of several hours and levels must fit in memory together.
MAX_MEMORY_POOL_BYTES = MAX_CACHE_BYTES // 8


class CalendarSlot(NamedTuple):
    """The key of one climatological field: time of the year, level, lead time and verified year."""

    offset: int  # from the start of the year: seconds, or months for monthly values
    level: float
    elapsed: int  # the lead time, for a model climatology and for totals since the start
    verified_year: int | None = None  # counted from 1970, if that year is excluded


@dataclass(frozen=True, eq=False)
class DayRange:
    """The cases on some consecutive days of the year, in all years, at one time of day."""

    start: CalendarSlot
    cases: CaseIndex  # ordered by day
    starts: np.ndarray  # the index of each day's first case, followed by the case count


def _release_pools(token: str, pool_cache: DiskCache, process_id: int) -> None:
    FIELD_CACHE.discard_entries(token)
    if os.getpid() == process_id:
        pool_cache.remove_group(token)


@dataclass(frozen=True, eq=False)
class ReferencePeriod:
    """A field in the years from which a climatology is computed.

    Attributes:
        pooled_field: The paired truth, or a forecast that is indexed by valid time and `CaseIndex.elapsed`.
        inputs: The fields before pairing from which `pooled_field` is read.
        settings_digest: A digest of all but the input files that determines the values, or None if changes of
            the inputs cannot be detected. Only with a digest are the computed fields reused by later runs.
        lead_dtype: For a model climatology, the type of its lead times.
    """

    pooled_field: Field
    inputs: tuple[Field, ...]
    config: ComputedClimatologyConfig
    settings_digest: int | None = None
    lead_dtype: np.dtype | None = None
    token: str = field(default_factory=generate_unique_token)
    _field_cache: DiskCache = field(default_factory=partial(DiskCache.from_environment, "climatologies"))
    _pool_cache: DiskCache = field(default_factory=partial(DiskCache.from_environment, "pools"))
    _day_ranges: dict[CalendarSlot, DayRange] = field(default_factory=dict)
    _field_counts: dict[CalendarSlot, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        weakref.finalize(self, _release_pools, self.token, self._pool_cache, os.getpid())

    @cached_property
    def years(self) -> np.ndarray:
        return (np.array(self.config.used_years) - 1970).astype("M8[Y]")

    @cached_property
    def point_count(self) -> int:
        return math.prod(self.pooled_field.grid.shape)

    @cached_property
    def _is_calendar_period(self) -> bool:
        return is_calendar_period(self.pooled_field.accumulation_period)

    @cached_property
    def pooled_day_count(self) -> int:
        """The number of days that are pooled around each date."""
        return 1 if self._is_calendar_period else self.config.days

    def _compute_input_digest(self) -> int:
        fingerprints = []
        for part in (part for source in self.inputs for part in source.period_variants or (source,)):
            last_valid_times = CaseIndex.from_product(part.inits, part.leads[-1:], part.levels[:1]).valid_time
            # Accumulation periods can begin before the first year.
            is_used = (last_valid_times >= self.years[0] - np.timedelta64(366, "D")) & (
                part.inits <= self.years[-1] + 1
            )
            cases = CaseIndex.from_product(part.inits[is_used], part.leads, part.levels)
            fingerprints.append((cases, part.reader.get_fingerprints(cases)))
        return compute_digest(self.years, self.config.days, self.config.excludes_verified_year, fingerprints)

    @cached_property
    def fingerprint(self) -> int:
        """A digest that changes whenever the climatology's values would."""
        if self.settings_digest is None:
            return self._compute_input_digest()
        with restrict_to_stable_fingerprints():
            return compute_digest(self.settings_digest, self._compute_input_digest())

    @cached_property
    def _cache_group(self) -> str:
        return f"{compute_digest(self.fingerprint, compute_code_digest()):016x}"

    def find_slots(self, cases: CaseIndex) -> tuple[list[CalendarSlot], np.ndarray]:
        """Return the distinct slots of `cases`, and the index of each case among them."""
        period = self.pooled_field.accumulation_period
        times = cases.init.astype("M8[M]") if self._is_calendar_period else cases.init
        years = times.astype("M8[Y]")
        offsets = (times - years).astype(np.int64)
        if count_calendar_months(period) == 12:
            offsets = np.zeros_like(offsets)
        elapsed = cases.time_since_init.astype(np.int64)
        if period != SINCE_INIT and self.lead_dtype is None:
            elapsed = np.zeros_like(elapsed)
        verified_years = (
            years.astype(np.int64) if self.config.excludes_verified_year else np.full(len(cases), None)
        )
        columns = [offsets, cases.level, elapsed, verified_years]
        # One integer for each slot, because sorting whole rows is far slower.
        keys = offsets
        for column in columns[1 : 4 if self.config.excludes_verified_year else 3]:
            values, indices = np.unique(column, return_inverse=True)
            keys = keys * len(values) + indices
        _, first_indices, slot_index = np.unique(keys, return_index=True, return_inverse=True)
        return list(map(CalendarSlot, *(column[first_indices].tolist() for column in columns))), slot_index

    def iter_pooled_days(self, slot: CalendarSlot) -> Iterator[tuple[DayRange, int, int]]:
        """Yield each day range pooled for `slot`, with the start and stop index of its pooled days."""
        day, time = divmod(slot.offset, SECONDS_PER_DAY)
        half_width, length = self.pooled_day_count // 2, self._range_day_count
        for first in range((day - half_width) // length * length, day + half_width + 1, length):
            start = CalendarSlot(first * SECONDS_PER_DAY + time, slot.level, slot.elapsed)
            if start not in self._day_ranges:
                self._day_ranges[start] = self._build_day_range(start)
            yield (
                self._day_ranges[start],
                max(day - half_width - first, 0),
                min(day + half_width + 1 - first, length),
            )

    def iter_pooled_cases(self, slot: CalendarSlot) -> Iterator[tuple[DayRange, np.ndarray]]:
        """Yield each day range that contributes to `slot`, with the indices of its pooled cases."""
        for day_range, first, stop in self.iter_pooled_days(slot):
            indices = np.arange(day_range.starts[first], day_range.starts[stop])
            if slot.verified_year is not None:
                indices = indices[~self._find_leaking_times(day_range.cases.init[indices], slot)]
            if len(indices):
                yield day_range, indices

    def _find_leaking_times(self, times: np.ndarray, slot: CalendarSlot) -> np.ndarray:
        """Return a mask of the `times` whose values cover part of the verified year or season of `slot`."""
        year, period = np.datetime64(slot.verified_year, "Y"), self.pooled_field.accumulation_period
        if self._is_calendar_period:
            return times.astype("M8[Y]") == year
        elapsed = np.timedelta64(slot.elapsed if period == SINCE_INIT else 0, "s")
        length = period if isinstance(period, np.timedelta64) else elapsed
        valid_time = year + np.timedelta64(slot.offset, "s")
        shares_year = (times >= (valid_time - length).astype("M8[Y]")) & (times - length < year + 1)
        # Around New Year, the verified season continues in the adjacent year.
        return shares_year | (abs(times - valid_time) < HALF_YEAR)

    def count_pooled_fields(self, slot: CalendarSlot) -> int:
        if slot not in self._field_counts:
            self._field_counts[slot] = sum(
                (days.starts[stop] - days.starts[first] for days, first, stop in self.iter_pooled_days(slot))
                if slot.verified_year is None
                else (len(indices) for _, indices in self.iter_pooled_cases(slot))
            )
        return self._field_counts[slot]

    @cached_property
    def _range_day_count(self) -> int:
        field_bytes = max(self.pooled_field.storage.field_bytes, 8 * self.point_count)
        day_bytes = len(self.years) * self.pooled_field.member_count * field_bytes
        return min(max(DAY_RANGE_BYTES // day_bytes, 1), self.pooled_day_count)

    def _build_day_range(self, start: CalendarSlot) -> DayRange:
        days = np.arange(self._range_day_count)
        offsets = (start.offset + SECONDS_PER_DAY * days).astype(
            "m8[M]" if self._is_calendar_period else "m8[s]"
        )
        # A year more at each end, as the days around New Year belong to two.
        years = np.arange(self.years[0] - 1, self.years[-1] + 2)
        times = (offsets[:, None] + years).astype("M8[s]").ravel()
        cases = CaseIndex.from_product(times, NO_LEAD, np.array([start.level]))
        elapsed = np.full(len(cases), start.elapsed).astype(self.lead_dtype or NO_LEAD.dtype)
        cases = replace(cases, elapsed=elapsed)
        is_available = np.isin(times.astype("M8[Y]"), self.years)
        is_available[is_available] = self.pooled_field.reader.has_cases(cases[is_available])
        starts = np.append(0, is_available.reshape(len(days), -1).sum(axis=1).cumsum())
        return DayRange(start, cases[is_available], starts)

    def read_values(self, day_range: DayRange) -> np.ndarray:
        """Return the values of `day_range` as (case, member, point), with NaN for invalid values."""
        if not len(day_range.cases):
            return np.zeros((0, self.pooled_field.member_count, self.point_count), np.float32)
        batch = self.pooled_field.reader.read(day_range.cases)
        values = batch.values[batch.rows]
        values[batch.rows < 0] = np.nan
        return np.where(np.abs(values) < MAX_VALID_MAGNITUDE, values, np.nan)

    def get_cached_values(self, day_range: DayRange) -> np.ndarray:
        """Return `read_values(day_range)`, which is read only once. Do not modify the result."""
        day_bytes = 8 * len(self.years) * self.pooled_field.member_count * self.point_count
        return self.cache_pool(("values", day_range.start), day_bytes, partial(self.read_values, day_range))

    def iter_pooled_slabs(self, slot: CalendarSlot) -> Iterator[np.ndarray]:
        """Yield copies of the pooled values as (case, member, point), for consecutive ranges of points."""
        parts = [(self.get_cached_values(days), indices) for days, indices in self.iter_pooled_cases(slot)]
        width = max(SLAB_BYTES // (8 * self.count_pooled_fields(slot) * self.pooled_field.member_count), 1)
        for start in range(0, self.point_count, width):
            yield np.concatenate([values[indices, :, start : start + width] for values, indices in parts])

    def cache_pool(self, key: Hashable, day_bytes: int, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return an intermediate array that neighbouring slots share, and that lasts for this run only."""
        if day_bytes * self.pooled_day_count <= MAX_MEMORY_POOL_BYTES or not self._pool_cache.max_bytes:
            return FIELD_CACHE.get_or_compute((self.token, key), compute)
        return self._pool_cache.map_or_compute(f"{self.token}/{hash_text(repr(key)):016x}", compute)

    def cache_field(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return finished fields as (field, point), from memory, from an earlier run or from `compute`."""

        def load_fields() -> np.ndarray:
            if self.settings_digest is None:
                return compute()
            name = f"{self._cache_group}/{hash_text(repr(key)):016x}"
            return self._field_cache.read_or_compute(name, compute).reshape(-1, self.point_count)

        return FIELD_CACHE.get_or_compute((self.token, key), load_fields)
