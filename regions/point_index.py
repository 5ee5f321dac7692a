"""Lookup of a grid's points by latitude-longitude box or by station identifier."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regions.boxes import Box
from regions.errors import RegionError
from regions.grids import DEGREE_TOLERANCE, Grid, LatLonGrid, PointGrid
from regions.sphere import to_unit_vectors

NUMERIC_ID = re.compile(r"0*(\d+)(?:\.0*)?")


def normalize_station_id(name: str) -> str:
    """Remove what spreadsheets change in an identifier: blanks, case, leading zeros and a final ".0"."""
    name = name.strip().upper()
    number = NUMERIC_ID.fullmatch(name)
    return number[1] if number else name


@dataclass(frozen=True, eq=False)
class PointIndex:
    """The points of a grid, with cached coordinates, areas and search indices."""

    grid: Grid

    @classmethod
    def from_lat_lon(cls, lat: np.ndarray, lon: np.ndarray) -> "PointIndex":
        return cls(PointGrid((len(lat),), lat, lon))

    def __len__(self) -> int:
        return math.prod(self.grid.shape)

    @cached_property
    def lat_lon(self) -> tuple[np.ndarray, np.ndarray]:
        positions = self.grid.get_lat_lon()
        if positions is None:
            raise RegionError(
                f"the {self.grid} has neither latitudes and longitudes nor a grid mapping, so its points "
                "cannot be located. Add coordinates or a grid mapping to the files."
            )
        return positions

    @cached_property
    def vectors(self) -> np.ndarray:
        return to_unit_vectors(*self.lat_lon)

    @cached_property
    def areas(self) -> np.ndarray:
        return self.grid.compute_area_weights()

    @property
    def has_areas(self) -> bool:
        """Whether the points represent grid cells, as opposed to stations."""
        grid = self.grid
        return (
            not isinstance(grid, PointGrid)
            or grid.is_curvilinear
            or grid.area is not None
            or bool(grid.reduced_rows)
        )

    @cached_property
    def _points_by_station(self) -> dict[str, dict[str, list[int]]]:
        """The point indices of each station, by normalized identifier and then by exact spelling."""
        names = getattr(self.grid, "names", None)
        points_by_station: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for point, name in enumerate([] if names is None else names.tolist()):
            points_by_station[normalize_station_id(name)].setdefault(name, []).append(point)
        return points_by_station

    def find_station(self, name: str) -> list[int]:
        """Return a station's point indices. An exact spelling takes precedence, as 01 and 1 may differ."""
        spellings = self._points_by_station.get(normalize_station_id(name), {})
        return spellings.get(name) or [point for points in spellings.values() for point in points]

    @cached_property
    def _points_by_latitude(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lat, lon = self.lat_lon
        order = np.argsort(lat)
        return order, lat[order], lon[order]

    def find_points_in_box(self, box: Box) -> np.ndarray:
        """Return the indices of the points in `box`."""
        if isinstance(self.grid, LatLonGrid):
            rows = np.flatnonzero(box.contains_latitude(self.grid.lat))
            columns = np.flatnonzero(box.contains_longitude(self.grid.lon))
            return (rows[:, None] * len(self.grid.lon) + columns).ravel()
        order, lat, lon = self._points_by_latitude
        band = slice(*np.searchsorted(lat, [box.south - DEGREE_TOLERANCE, box.north + DEGREE_TOLERANCE]))
        return order[band][box.contains_longitude(lon[band])]
