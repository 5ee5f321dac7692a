"""The neighbours of each station, and the limits with which reports are compared with them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regions.grids import PointGrid
from regions.sphere import build_kdtree, compute_chord_length, to_unit_vectors
from verify.core.case_index import NO_LEVEL, CaseIndex
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.kernels.station_checks import MIN_NEIGHBOUR_COUNT
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.pairing.stations.physical_limits import Quantity, find_quantity

# More candidates than a median uses, because many stations do not report at every time.
CANDIDATE_COUNT = 24
MAX_DISTANCE_KM, MAX_UPPER_AIR_DISTANCE_KM = 500, 1000
BATCH_VALUE_COUNT = 2_000_000


@dataclass(frozen=True, eq=False)
class StationNetwork:
    """The stations of a paired truth, prepared for the kernels of `station_checks`."""

    neighbours: np.ndarray  # (station, candidate)
    offsets: np.ndarray  # added to a report to reduce it to sea level
    limit: float  # the departure limit of a spike, in the units of the truth
    quantity: Quantity | None

    @classmethod
    def from_truth(cls, truth: Field, limit: float | None) -> "StationNetwork | None":
        """Return None if the stations have no coordinates, are too few, or the variable has no limit."""
        grid = truth.grid
        quantity = find_quantity(truth, truth.units) if truth.units else None
        conversion = quantity and get_unit_conversion(quantity.units[0], truth.units or "")
        scale = conversion[0] if conversion else 0.0
        limit = limit or (quantity.departure_limit * scale if quantity else 0.0)
        if not limit or not isinstance(grid, PointGrid) or (positions := grid.get_lat_lon()) is None:
            return None
        vectors = to_unit_vectors(*positions)
        located = np.flatnonzero(np.isfinite(vectors[:, 0]))
        if len(located) <= MIN_NEIGHBOUR_COUNT:
            return None
        is_upper_air = (truth.levels != NO_LEVEL).any()
        radius = compute_chord_length(MAX_UPPER_AIR_DISTANCE_KM if is_upper_air else MAX_DISTANCE_KM)
        nearest = build_kdtree(vectors[located]).query(
            vectors[located], CANDIDATE_COUNT + 1, distance_upper_bound=radius
        )[1]
        # Among stations at one position, a station need not be its own nearest point.
        is_self = nearest == np.arange(len(located))[:, None]
        nearest = np.take_along_axis(nearest, np.argsort(is_self, axis=1, kind="stable"), axis=1)[:, :-1]
        neighbours = np.full((len(vectors), CANDIDATE_COUNT), -1, np.int32)
        neighbours[located] = np.append(located, -1)[nearest]
        offsets = np.zeros(len(vectors))
        if quantity and grid.elevation is not None and not is_upper_air:
            # A station of unknown elevation is taken to lie at that of its nearest neighbour.
            elevation = np.where(np.isnan(grid.elevation), grid.elevation[neighbours[:, 0]], grid.elevation)
            offsets = np.nan_to_num(elevation) * quantity.lapse_rate * scale
        return cls(neighbours, offsets, limit, quantity)


def read_reports(truth: Field, cases: CaseIndex) -> np.ndarray:
    """Return the (case, station) values of `truth`, with NaN for missing reports and missing cases."""
    values = np.full((len(cases), truth.grid.shape[0]), np.nan)
    if (exists := truth.reader.has_cases(cases)).any():
        batch = truth.reader.read(cases[exists])
        values[exists] = batch.values[batch.rows[:, 0]]
        values[~(np.abs(values) < MAX_VALID_MAGNITUDE)] = np.nan
    return values


def split_cases(cases: CaseIndex, field: Field) -> Iterator[CaseIndex]:
    """Yield the `cases` that `field` has, in batches of a bounded size."""
    cases = cases[field.reader.has_cases(cases)] if len(cases) else cases
    batch_size = max(1, BATCH_VALUE_COUNT // field.grid.shape[0])
    return (cases[start : start + batch_size] for start in range(0, len(cases), batch_size))
