"""The layout in which cyclone tracks are fields: one column for each storm, and one row for each quantity.

A column (slot) holds one of the storms that the best track has at the case's initial time. Slots are reused
between initial times, so the size of a field does not grow with the length of the archive.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from regions.grids import PointGrid
from regions.sphere import EARTH_RADIUS, compute_norms

CYCLONE_VARIABLE = "cyclone"
# More than the number of simultaneous storms on record, so that new data do not change the grid.
MIN_SLOT_COUNT = 16
RAPID_INTENSIFICATION_SECONDS = 24 * 3600


class StormRow(IntEnum):
    """The rows of a storm field. One row for each region follows them, and defines the sample's weight.

    In a HAS_ row, 1 means that the source has the quantity, and NaN removes the storm from the common sample
    of that quantity. 0 means that the system never forecasts it, which does not affect the other systems.
    """

    IS_EXPECTED = 0  # 1 if the source covers the storm, even if it has lost it; otherwise NaN
    LAT = 1
    LON = 2
    WIND = 3  # in the variable's units
    PRESSURE = 4  # hPa
    WIND_CHANGE = 5  # knots in the previous 24 hours
    HAS_POSITION = 6
    HAS_WIND = 7
    HAS_PRESSURE = 8
    HAS_WIND_CHANGE = 9
    MEAN_LAT = 10  # the mean position of the members
    MEAN_LON = 11
    HEADING = 12  # truth only: radians clockwise from north
    ONSET = 13  # truth only: the first time of the storm, in hours since 1800


AVAILABILITY_ROWS = {
    StormRow.LAT: StormRow.HAS_POSITION,
    StormRow.WIND: StormRow.HAS_WIND,
    StormRow.PRESSURE: StormRow.HAS_PRESSURE,
    StormRow.WIND_CHANGE: StormRow.HAS_WIND_CHANGE,
}


@dataclass(frozen=True, eq=False)
class StormGrid(PointGrid):
    """The (row, slot) grid of a storm field."""

    regions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "list of storms"


def compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the great-circle distances in km between broadcastable unit vectors."""
    return EARTH_RADIUS / 500 * np.arctan2(compute_norms(first - second), compute_norms(first + second))


def to_lat_lon(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitudes and longitudes in degrees of (..., 3) vectors of any length."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.rad2deg(np.arctan2(z, np.hypot(x, y))), np.rad2deg(np.arctan2(y, x))


def compute_bearings(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the angle of `directions` at the unit vectors `origins`, in radians clockwise from north."""
    east = np.cross([0.0, 0.0, 1.0], origins)
    return np.arctan2((directions * east).sum(axis=-1), (directions * np.cross(origins, east)).sum(axis=-1))
