"""Gridded forecasts as storm fields: each observed storm is tracked from its position at the initial time."""

from dataclasses import dataclass

import numpy as np

from regions.sphere import to_unit_vectors
from verify.core.case_index import CaseIndex, find_indices
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, combine_fingerprints
from verify.core.hashing import compute_digest
from verify.core.storms import RAPID_INTENSIFICATION_SECONDS, StormRow, to_lat_lon
from verify.pairing.cyclones.best_track import BestTrackReader, hash_cases, take_rows, to_seconds
from verify.pairing.cyclones.forecast_tracks import build_forecast_batch
from verify.pairing.cyclones.tracker import CentreFinder, TrackState, advance_tracks


@dataclass(frozen=True, eq=False)
class GriddedTrackReader:
    """Tracks storms through every lead time up to the requested ones, with one field in memory at a time."""

    best_track: BestTrackReader
    pressure: Field
    wind: Field | None
    finder: CentreFinder
    pressure_factor: float  # to hPa
    wind_factor: float  # to m/s
    result_factor: float  # from m/s to the variable's units
    knots_per_unit: float

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        fields = filter(None, (self.pressure, self.wind))
        return np.logical_and.reduce(
            [field.reader.has_cases(self._set_level(cases, field)) for field in fields]
        )

    @staticmethod
    def _set_level(cases: CaseIndex, field: Field) -> CaseIndex:
        return CaseIndex(cases.init, cases.lead, np.full(len(cases), field.levels[0]))

    def _list_steps(self, cases: CaseIndex) -> CaseIndex:
        """Return the run's cases up to the last lead time of `cases`, which share one initial time."""
        leads = self.pressure.leads
        leads = leads[(leads >= np.timedelta64(0, "s")) & (leads <= cases.lead.max())]
        steps = CaseIndex.from_product(cases.init[:1], leads, cases.level[:1])
        return steps[self.has_cases(steps)]

    def _get_observed_positions(self, inits: np.ndarray, times: np.ndarray) -> np.ndarray:
        records = self.best_track.find_records(to_seconds(inits), to_seconds(times))
        values = take_rows(self.best_track.values, records)
        return to_unit_vectors(values[..., StormRow.LAT], values[..., StormRow.LON])

    def _read_members(self, field: Field, step: CaseIndex, factor: float) -> np.ndarray:
        batch = field.reader.read(self._set_level(step, field))
        values = take_rows(batch.values, batch.get_rows_by_member()[0]) * factor
        return np.where(np.isfinite(values), values, np.nan)

    def _find_in_domain(self, positions: np.ndarray) -> np.ndarray:
        """Return a mask that is False for the `positions` that are known to be outside the grid."""
        return np.array(
            [np.isnan(vector[0]) or self.finder.contains_position(vector) for vector in positions]
        )

    def _track_run(self, steps: CaseIndex) -> tuple[np.ndarray, np.ndarray]:
        """Return the `values` and `is_expected` of `build_forecast_batch` for the steps of one run."""
        starts = self._get_observed_positions(steps.init[:1], steps.init[:1])[0]
        observed = self._get_observed_positions(steps.init, steps.valid_time)
        shape = (len(steps), self.pressure.member_count, len(starts))
        values, is_expected = np.full((*shape, 5), np.nan), np.zeros(shape, bool)
        slots = np.flatnonzero(self._find_in_domain(starts) & np.isfinite(starts[:, 0]))
        states = [{slot: TrackState(starts[slot]) for slot in slots} for _ in range(shape[1])]
        seconds = to_seconds(steps.lead)
        for index in range(len(steps) if len(slots) else 0):
            step = steps[index : index + 1]
            pressure = self._read_members(self.pressure, step, self.pressure_factor)
            wind = None if self.wind is None else self._read_members(self.wind, step, self.wind_factor)
            # A regional model is not expected to have a storm that has left its domain.
            is_in_domain = self._find_in_domain(observed[index, slots])
            for member in np.flatnonzero(np.isfinite(pressure).any(axis=1)):
                member_wind = None if wind is None else wind[member]
                advance_tracks(
                    states[member].values(), self.finder, pressure[member], member_wind, seconds[index] / 3600
                )
                is_expected[index, member, slots] = is_in_domain
                for slot, state in states[member].items():
                    if centre := state.centre:
                        row = (*to_lat_lon(centre.vector), centre.wind * self.result_factor, centre.pressure)
                        values[index, member, slot, :4] = row
        earlier = take_rows(values[..., 2], find_indices(seconds, seconds - RAPID_INTENSIFICATION_SECONDS))
        values[..., 4] = (values[..., 2] - earlier) * self.knots_per_unit
        return values, is_expected

    def read(self, cases: CaseIndex) -> FieldBatch:
        shape = (len(cases), self.pressure.member_count, self.best_track.slots.shape[1])
        values, is_expected = np.full((*shape, 5), np.nan), np.zeros(shape, bool)
        for init in np.unique(cases.init):
            is_in_run = cases.init == init
            steps = self._list_steps(cases[is_in_run])
            indices = find_indices(steps.lead, cases.lead[is_in_run])
            values[is_in_run], is_expected[is_in_run] = (array[indices] for array in self._track_run(steps))
        is_provided = np.ones((len(cases), 5), bool)
        is_provided[:, 4] = np.isin(
            to_seconds(cases.lead) - RAPID_INTENSIFICATION_SECONDS, to_seconds(self.pressure.leads)
        )
        is_provided[:, [2, 4]] &= self.wind is not None
        return build_forecast_batch(values, is_expected, is_provided, self.finder.config.min_member_fraction)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        """Return fingerprints that cover all earlier lead times, because a track depends on them."""
        fingerprints = np.zeros(len(cases), np.uint64)
        for init in np.unique(cases.init):
            is_in_run = cases.init == init
            steps = self._list_steps(cases[is_in_run])
            by_step = combine_fingerprints(
                [
                    field.reader.get_fingerprints(self._set_level(steps, field))
                    for field in filter(None, (self.pressure, self.wind))
                ]
            )
            fingerprints[is_in_run] = [
                compute_digest(by_step[: index + 1])
                for index in find_indices(steps.lead, cases.lead[is_in_run])
            ]
        starts = self._get_observed_positions(cases.init, cases.init)
        return combine_fingerprints([fingerprints, hash_cases(starts)])
