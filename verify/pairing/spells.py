"""Reduce the days up to each case to the first spell beyond a threshold, for the truth and each system."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from verify.core.accumulation import SINCE_INIT, is_calendar_period
from verify.core.auxiliary import MissingAuxiliaryError
from verify.core.case_index import CaseIndex, is_monthly
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader, combine_fingerprints
from verify.kernels.spells import extend_spells
from verify.metrics.events import compute_event_minima
from verify.metrics.sample import ValidatedBatch
from verify.metrics.spells import SpellBatch, SpellErrors

DAY = np.timedelta64(86400, "s")


@dataclass(frozen=True, eq=False)
class SpellReader:
    """Returns a `SpellBatch` for forecast cases.

    Attributes:
        source: A forecast, or a truth that is read at the valid times.
        thresholds: The reader of a climatological threshold by valid time, or None if it is a number.
        first_lead: The shortest lead time that can belong to a spell.
    """

    source: Field
    thresholds: FieldReader | None
    statistic: SpellErrors
    first_lead: np.timedelta64

    def _iter_days(self, cases: CaseIndex) -> Iterator[tuple[int, np.ndarray, CaseIndex]]:
        """Yield each day's index, the indices of the `cases` that include the day, and the day's cases."""
        for day in range(self.statistic.days):
            leads = cases.lead - (self.statistic.days - 1 - day) * DAY
            if len(indices := np.flatnonzero(leads >= self.first_lead)):
                yield day, indices, replace(cases, lead=leads)[indices]

    def _list_requests(self, cases: CaseIndex) -> list[tuple[FieldReader, CaseIndex]]:
        requests = [(self.source.reader, cases.to_valid_time() if self.source.is_truth else cases)]
        return requests if self.thresholds is None else [*requests, (self.thresholds, cases.to_valid_time())]

    def _find_available(self, cases: CaseIndex) -> np.ndarray:
        return np.logical_and.reduce([reader.has_cases(part) for reader, part in self._list_requests(cases)])

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.ones(len(cases), bool)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        combined = np.zeros(len(cases), np.uint64)
        for _, indices, day_cases in self._iter_days(cases):
            if (is_available := self._find_available(day_cases)).any():
                requests, indices = self._list_requests(day_cases[is_available]), indices[is_available]
                fingerprints = [reader.get_fingerprints(part) for reader, part in requests]
                combined[indices] = combine_fingerprints([combined[indices], *fingerprints])
        return combined

    def read(self, cases: CaseIndex) -> SpellBatch:
        statistic, point_count = self.statistic, math.prod(self.source.grid.shape)
        spells = np.zeros((3, len(cases), self.source.member_count, point_count))
        is_complete = cases.lead - (statistic.min_days - 1) * DAY >= self.first_lead
        for _, indices, day_cases in self._iter_days(cases):
            is_complete[indices] &= self._find_available(day_cases)
        spells[0, ~is_complete] = np.nan
        is_empty = np.zeros(len(cases), bool)
        for day, indices, day_cases in self._iter_days(cases[is_complete]):
            batch, *climatology = (reader.read(part) for reader, part in self._list_requests(day_cases))
            thresholds = (
                climatology[0]
                if climatology
                else FieldBatch(
                    np.full((1, point_count), statistic.threshold), np.zeros((len(indices), 1), int)
                )
            )
            indices = np.flatnonzero(is_complete)[indices]
            if day == statistic.days - 1:
                is_empty[indices] = ValidatedBatch.from_batch(batch).batch.member_counts == 0
            extend_spells(
                batch.values,
                np.ascontiguousarray(batch.get_rows_by_member()),
                thresholds.values[thresholds.rows[:, 0]].astype(np.float64),
                compute_event_minima(thresholds, batch),
                statistic.below,
                day,
                statistic.min_days,
                indices,
                spells,
            )
        # The engine drops a case whose whole field is missing. It must not reduce the other systems' sample.
        spells[0, is_empty] = 0
        duration, onset, peak = spells.reshape(3, -1, point_count)
        duration[duration < statistic.min_days] = 0
        rows = np.arange(len(duration)).reshape(len(cases), -1)
        return SpellBatch(duration, rows, onset=onset, peak=peak)


def build_spell_fields(
    fields: list[Field], thresholds: dict[str, Field], statistic: SpellErrors
) -> dict[str, Field]:
    """Return the spells of `fields`, truth first, by source name. `thresholds` is empty for a number.

    Raises:
        MissingAuxiliaryError: If the variable has no daily series.
    """
    period, forecasts = fields[0].accumulation_period, [field for field in fields if not field.is_truth]
    if is_calendar_period(period) or period == SINCE_INIT or any(is_monthly(f.leads) for f in forecasts):
        raise MissingAuxiliaryError("spells need daily values, not monthly ones or totals since the start")
    if not any(np.isin(field.leads - DAY, field.leads).any() for field in forecasts):
        raise MissingAuxiliaryError("spells need forecasts with lead times one day apart")
    first_lead = period if isinstance(period, np.timedelta64) else np.timedelta64(1, "s")
    return {
        field.source: replace(
            field,
            reader=SpellReader(
                field, thresholds[field.source].reader if thresholds else None, statistic, first_lead
            ),
            # Three float64 results, and the values of one day.
            storage=replace(
                field.storage, field_bytes=24 * math.prod(field.grid.shape) + field.storage.field_bytes
            ),
        )
        for field in fields
    }
