"""Assignment of grid points to latitude bands, for zonal means."""

import math
from dataclasses import dataclass

import numpy as np

from regions.grids import Grid, LatLonGrid, PointGrid

MAX_BAND_COUNT = 90


@dataclass(frozen=True, eq=False)
class LatitudeBands:
    centres: np.ndarray  # degrees north, ascending
    point_bands: np.ndarray  # each point's band index; len(centres) for a point with no latitude

    def sum_by_band(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.point_bands, values, len(self.centres) + 1)[:-1]


def build_latitude_bands(grid: Grid) -> LatitudeBands:
    """Return the grid's rows if they have constant latitude, and otherwise bands of equal width."""
    lat_lon = grid.get_lat_lon()
    assert lat_lon is not None
    lat = lat_lon[0]
    if isinstance(grid, LatLonGrid) or (isinstance(grid, PointGrid) and grid.reduced_rows):
        return LatitudeBands(*np.unique(lat, return_inverse=True))
    has_latitude = np.isfinite(lat)
    edges = np.histogram_bin_edges(
        lat[has_latitude], min(math.isqrt(has_latitude.sum()) // 2 + 1, MAX_BAND_COUNT)
    )
    return LatitudeBands(
        (edges[1:] + edges[:-1]) / 2, np.where(has_latitude, np.digitize(lat, edges[1:-1]), len(edges) - 1)
    )
