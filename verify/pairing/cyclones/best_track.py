"""The best track as a truth field. It defines which storm each slot holds at each initial time."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from regions.sphere import compute_norms, to_unit_vectors
from verify.core.case_index import CaseIndex, find_indices
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.storms import (
    AVAILABILITY_ROWS,
    MIN_SLOT_COUNT,
    RAPID_INTENSIFICATION_SECONDS,
    StormRow,
    compute_bearings,
)

# The ATCF and IBTrACS codes of extratropical systems, lows, waves, disturbances and remnants.
NON_TROPICAL_STAGES = ("EX", "ET", "LO", "WV", "DB", "DS", "PT", "MD", "IN", "EXTRATROPICAL")
SECONDS_FROM_1800_TO_1970 = 5_364_662_400
MAX_SIMULTANEOUS_STORMS = 500


def to_seconds(times: np.ndarray) -> np.ndarray:
    return times.astype(f"{times.dtype.kind}8[s]").astype(np.int64)


def hash_cases(values: np.ndarray) -> np.ndarray:
    """Return a fingerprint of each element of the first axis of `values`."""
    # NaN has many bit patterns, so it is replaced by one number.
    cases = np.ascontiguousarray(np.where(np.isnan(values), -1e9, values))
    return np.array([int.from_bytes(hashlib.sha1(case).digest()[:8]) for case in cases], np.uint64)


def take_rows(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]`, with NaN where an index is -1."""
    taken = np.full((*indices.shape, *values.shape[1:]), np.nan)
    taken[indices >= 0] = values[indices[indices >= 0]]
    return taken


@dataclass(frozen=True, eq=False)
class BestTrackReader:
    """Reads the storms that are in the sample at both the initial and the valid time of a case."""

    index: pd.MultiIndex  # the storm number and the time of each record
    values: np.ndarray  # (record, row)
    times: np.ndarray  # the distinct times, ascending
    slots: np.ndarray  # (time, slot): a storm number, or -1

    @classmethod
    def from_records(cls, records: pd.DataFrame, knots_per_unit: float, *, all_stages: bool) -> Self:
        """Build the reader from records with the column `number`, sorted by storm and time."""
        storms, times = records["number"].to_numpy(), records["time"].to_numpy()
        index = pd.MultiIndex.from_arrays([storms, times])
        values = np.full((len(records), len(StormRow)), np.nan)
        values[:, StormRow.IS_EXPECTED] = 1
        values[:, StormRow.LAT : StormRow.WIND_CHANGE] = records[["lat", "lon", "wind", "pressure"]]
        values[:, [StormRow.MEAN_LAT, StormRow.MEAN_LON]] = records[["lat", "lon"]]
        earlier = index.get_indexer(
            pd.MultiIndex.from_arrays([storms, times - RAPID_INTENSIFICATION_SECONDS])
        )
        wind = values[:, StormRow.WIND] * knots_per_unit
        values[:, StormRow.WIND_CHANGE] = wind - take_rows(wind, earlier)
        for row, availability_row in AVAILABILITY_ROWS.items():
            values[np.isfinite(values[:, row]), availability_row] = 1
        # The heading is a centred difference, and one-sided at the ends of a track.
        vectors = to_unit_vectors(values[:, StormRow.LAT], values[:, StormRow.LON])
        steps = np.where((storms[1:] == storms[:-1])[:, None], np.diff(vectors, axis=0), 0)
        motion = np.pad(steps, ((1, 0), (0, 0))) + np.pad(steps, ((0, 1), (0, 0)))
        is_moving = compute_norms(motion) > 1e-9
        values[is_moving, StormRow.HEADING] = compute_bearings(vectors, motion)[is_moving]
        onsets = records.groupby("number")["time"].transform("min")
        values[:, StormRow.ONSET] = (onsets + SECONDS_FROM_1800_TO_1970) // 3600

        is_in_sample = ~records["stage"].isin(() if all_stages else NON_TROPICAL_STAGES).to_numpy()
        distinct_times, time_indices = np.unique(times[is_in_sample], return_inverse=True)
        slot_indices = records[is_in_sample].groupby("time").cumcount().to_numpy()
        if (slot_count := slot_indices.max(initial=0) + 1) > MAX_SIMULTANEOUS_STORMS:
            raise InputError(
                f"The best track has {slot_count:,} storms at one time, but the limit is "
                f"{MAX_SIMULTANEOUS_STORMS}. Check the column that identifies the storm."
            )
        slots = np.full((len(distinct_times) + 1, max(MIN_SLOT_COUNT, slot_count)), -1)
        slots[time_indices, slot_indices] = storms[is_in_sample]
        return cls(index[is_in_sample], values[is_in_sample], distinct_times, slots)

    def append_regions(self, membership: np.ndarray) -> Self:
        """Return the reader with one more row for each column of the (record, region) mask `membership`.

        The rows hold the wind, so that the case selector "heaviest" finds the strongest storm.
        """
        wind = np.nan_to_num(self.values[:, StormRow.WIND, None])
        return replace(self, values=np.hstack([self.values, np.where(membership, wind, np.nan)]))

    def get_storms(self, inits: np.ndarray) -> np.ndarray:
        """Return the (case, slot) storm numbers at `inits`, which are in seconds."""
        # The last row of `slots` is empty.
        return self.slots[find_indices(self.times, inits)]

    def find_records(self, inits: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the (case, slot) record at `times` of each storm that exists at `inits`, or -1."""
        storms = self.get_storms(inits)
        cases, slots = np.nonzero(storms >= 0)
        records = np.full(storms.shape, -1)
        records[cases, slots] = self.index.get_indexer(
            pd.MultiIndex.from_arrays([storms[cases, slots], times[cases]])
        )
        return records

    def _find_case_records(self, cases: CaseIndex) -> np.ndarray:
        times = to_seconds(cases.valid_time)
        return self.find_records(times - to_seconds(cases.time_since_init), times)

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.asarray((self._find_case_records(cases) >= 0).any(axis=1))

    def read(self, cases: CaseIndex) -> FieldBatch:
        values = take_rows(self.values, self._find_case_records(cases)).swapaxes(1, 2)
        return FieldBatch.from_array(values.reshape(len(cases), 1, -1))

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return hash_cases(self.read(cases).values)
