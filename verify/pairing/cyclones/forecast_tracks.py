"""Forecast tracks as storm fields: each track is matched to an observed storm and put in its slot."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from regions.sphere import to_unit_vectors
from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.storms import (
    AVAILABILITY_ROWS,
    RAPID_INTENSIFICATION_SECONDS,
    StormRow,
    compute_distances,
    to_lat_lon,
)
from verify.pairing.cyclones.best_track import BestTrackReader, hash_cases, take_rows, to_seconds

TRACK_KEYS = ["init", "member", "storm"]
# A track is matched by position only if it starts within this many seconds of the initial time.
MAX_MATCH_LEAD = 12 * 3600
DAY_SECONDS = 86_400
# The rows that a forecast provides. The others are derived from them.
FORECAST_ROWS = slice(StormRow.LAT, StormRow.HAS_POSITION)


def build_forecast_batch(
    values: np.ndarray, is_expected: np.ndarray, is_provided: np.ndarray, min_member_fraction: float
) -> FieldBatch:
    """Return a batch of storm fields.

    Args:
        values: The FORECAST_ROWS as (case, member, slot, row), with NaN for a lost storm.
        is_expected: A (case, member, slot) mask of the storms that the forecast covers.
        is_provided: A (case, row) mask of the FORECAST_ROWS that the system forecasts at that lead time.
        min_member_fraction: The fraction of members that must have a quantity for it to be scored.
    """
    fields = np.full((len(StormRow), *is_expected.shape), np.nan)
    fields[FORECAST_ROWS] = np.where(is_expected, np.moveaxis(values, -1, 0), np.nan)
    is_member = np.asarray(is_expected.any(axis=2, keepdims=True))
    fields[StormRow.IS_EXPECTED] = np.where(is_expected, 1, np.nan)
    min_count = np.maximum(min_member_fraction * is_member.sum(axis=1, keepdims=True) - 1e-9, 1)
    for row, availability_row in AVAILABILITY_ROWS.items():
        has_value = np.isfinite(fields[row]).sum(axis=1, keepdims=True) >= min_count
        fields[availability_row] = np.where(has_value, 1, np.nan)
        if row != StormRow.LAT:
            fields[availability_row, ~is_provided[:, row - StormRow.LAT]] = 0
    total = np.nansum(to_unit_vectors(fields[StormRow.LAT], fields[StormRow.LON]), axis=1, keepdims=True)
    for row, degrees in zip((StormRow.MEAN_LAT, StormRow.MEAN_LON), to_lat_lon(total), strict=True):
        fields[row] = degrees * fields[StormRow.HAS_POSITION]
    # A run that covers no storm keeps one member, so that it is a gap in the sample and not a missing field.
    is_member[:, 0] |= ~is_member.any(axis=1)
    fields[StormRow.ONSET] = 0
    fields = np.moveaxis(np.where(is_member, fields, np.nan), 0, 2)
    return FieldBatch.from_array(fields.reshape(*is_expected.shape[:2], -1))


def match_tracks(records: pd.DataFrame, observed: pd.DataFrame, radius: float) -> pd.DataFrame:
    """Return the records of the tracks that belong to an observed storm, with that storm's `number`.

    A track is matched by its identifier. Any other is matched to the nearest storm within `radius` km that
    has no track yet, at the first time that they share.
    """
    identifiers = pd.concat(
        [observed[[key, "number", "time"]].set_axis(["storm", "number", "init"], axis=1).dropna()
         for key in ("storm", "alias")]
    )  # fmt: skip
    starts = records[(records["time"] - records["init"] <= MAX_MATCH_LEAD) & records["lat"].notna()]
    # Plain numbers are labels of one file, and do not identify a storm between sources.
    identifiers = identifiers[~identifiers["storm"].astype(str).str.fullmatch(r"\d+|.* of file \d+")]
    tracks = records[TRACK_KEYS].drop_duplicates()
    matches = tracks.merge(identifiers.astype({"storm": str}), on=["storm", "init"])
    matches = matches.drop_duplicates(["init", "member", "number"])
    pairs = starts.merge(observed[["time", "number", "lat", "lon"]], on="time", suffixes=("", "_observed"))
    pairs = pairs.sort_values("time").drop_duplicates([*TRACK_KEYS, "number"])
    pairs["distance"] = compute_distances(
        to_unit_vectors(pairs["lat"].to_numpy(), pairs["lon"].to_numpy()),
        to_unit_vectors(pairs["lat_observed"].to_numpy(), pairs["lon_observed"].to_numpy()),
    )
    nearby = pairs[pairs["distance"] <= radius].sort_values(["time", "distance"])[[*TRACK_KEYS, "number"]]
    rows = []
    used: set[tuple[int, str, str | int]] = set()
    for init, member, storm, number in pd.concat([matches, nearby]).itertuples(index=False):
        if used.isdisjoint(keys := [(init, member, storm), (init, member, number)]):
            used.update(keys)
            rows.append((init, member, storm, number))
    dtypes = records.dtypes[TRACK_KEYS].to_dict() | {"number": int}
    return records.merge(pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes), on=TRACK_KEYS)


@dataclass(frozen=True, eq=False)
class ForecastTrackReader:
    """Reads matched tracks. A track that ends before the lead time counts as a lost storm."""

    best_track: BestTrackReader
    index: pd.MultiIndex  # init, lead, member number and storm number
    values: np.ndarray  # (record, 4): latitude, longitude, wind and pressure
    members: pd.DataFrame  # by init: whether each member has a track
    # By time of day and lead time: whether any run has each of the FORECAST_ROWS.
    quantities: pd.DataFrame
    last_leads: pd.Series  # by init and storm number: the last lead time at which any member has a position
    is_exhaustive: bool  # whether a storm without a track is lost, instead of not forecast
    knots_per_unit: float
    min_member_fraction: float

    @classmethod
    def from_records(
        cls,
        best_track: BestTrackReader,
        records: pd.DataFrame,
        matched: pd.DataFrame,
        *,
        is_exhaustive: bool,
        knots_per_unit: float,
        min_member_fraction: float,
    ) -> Self:
        members = records.groupby(["init", "member"]).size().unstack(fill_value=0) > 0
        keys = [matched["init"], matched["time"] - matched["init"]]
        index = pd.MultiIndex.from_arrays(
            [*keys, members.columns.get_indexer(matched["member"]), matched["number"]]
        )
        columns = ["lat", "lon", "wind", "pressure"]
        hours, leads = records["init"] % DAY_SECONDS, records["time"] - records["init"]
        quantities = records[columns].notna().groupby([hours, leads]).any()
        earlier = [(hour, lead - RAPID_INTENSIFICATION_SECONDS) for hour, lead in quantities.index]
        quantities["change"] = quantities["wind"].reindex(earlier, fill_value=False).to_numpy()
        quantities["change"] &= quantities["wind"]
        # Where every track is lost, the missing intensity does not show that the system never forecasts it.
        quantities.loc[~quantities["lat"]] = True
        last_leads = (
            keys[1].where(matched["lat"].notna(), -1).groupby([matched["init"], matched["number"]]).max()
        )
        return cls(
            best_track,
            index,
            matched[columns].to_numpy(float),
            members,
            quantities,
            last_leads,
            is_exhaustive,
            knots_per_unit,
            min_member_fraction,
        )

    def _find_steps(self, cases: CaseIndex) -> np.ndarray:
        keys = [to_seconds(cases.init) % DAY_SECONDS, to_seconds(cases.lead)]
        return self.quantities.index.get_indexer(pd.MultiIndex.from_arrays(keys))

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.isin(to_seconds(cases.init), self.members.index) & (self._find_steps(cases) >= 0)

    def read(self, cases: CaseIndex) -> FieldBatch:
        inits, leads = to_seconds(cases.init), to_seconds(cases.lead)
        storms = self.best_track.get_storms(inits)
        track_keys = pd.MultiIndex.from_arrays([np.repeat(inits, storms.shape[1]), storms.ravel()])
        last_leads = self.last_leads.reindex(track_keys).to_numpy(float).reshape(storms.shape)
        is_covered = (storms >= 0) & (self.is_exhaustive | np.isfinite(last_leads))
        is_expected = self.members.loc[inits].to_numpy()[:, :, None] & is_covered[:, None]
        case, member, slot = np.nonzero(is_expected)

        def get_values(offset: int) -> np.ndarray:
            keys = pd.MultiIndex.from_arrays([inits[case], leads[case] - offset, member, storms[case, slot]])
            return take_rows(self.values, self.index.get_indexer(keys))

        current, earlier = get_values(0), get_values(RAPID_INTENSIFICATION_SECONDS)
        values = np.full((*is_expected.shape, 5), np.nan)
        values[is_expected] = np.column_stack([current, (current - earlier)[:, 2] * self.knots_per_unit])
        if not self.is_exhaustive:
            # A track that skips a lead time and continues afterwards has not lost its storm.
            is_skipped = np.isnan(values[..., 0]).all(axis=1) & (last_leads > leads[:, None])
            is_expected &= ~is_skipped[:, None]
        is_provided = self.quantities.to_numpy(bool)[self._find_steps(cases)]
        return build_forecast_batch(values, is_expected, is_provided, self.min_member_fraction)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return hash_cases(self.read(cases).values.reshape(len(cases), -1))
