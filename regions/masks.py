"""The `Region` protocol, basic regions and their set operations, and a grid's coverage of a region."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from regions.boxes import Box
from regions.grids import LatLonGrid
from regions.point_index import PointIndex

# This many sample points measure the covered fraction of a region to about 1%.
PROBE_POINT_COUNT = 4096


@dataclass(frozen=True, eq=False)
class ProbePoints:
    """Sample points that are spread over a region, with the area that each represents."""

    lat: np.ndarray
    lon: np.ndarray
    area: np.ndarray

    @classmethod
    def from_box(cls, box: Box, count: int = PROBE_POINT_COUNT) -> "ProbePoints":
        return cls(*box.build_lattice(count), np.full(count, box.area / count))

    @classmethod
    def from_parts(cls, parts: Sequence["ProbePoints"]) -> "ProbePoints":
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in ("lat", "lon", "area")))

    @property
    def point_index(self) -> PointIndex:
        return PointIndex.from_lat_lon(self.lat, self.lon)

    def select_points(self, is_selected: np.ndarray) -> "ProbePoints":
        return ProbePoints(self.lat[is_selected], self.lon[is_selected], self.area[is_selected])


class Region(Protocol):
    """A subset of the Earth's surface that can be evaluated on any grid."""

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        """Return a boolean mask of the points in the region. A grid cell is tested by its centre."""

    def get_probe_points(self) -> ProbePoints | None:
        """Return sample points of the region, or None if it has no bounded extent, like land or sea."""


class WholeDomain:
    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        return np.ones(len(point_index), bool)

    def get_probe_points(self) -> None:
        return None


@dataclass(frozen=True)
class BoxRegion:
    box: Box

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        inside = np.zeros(len(point_index), bool)
        inside[point_index.find_points_in_box(self.box)] = True
        return inside

    def get_probe_points(self) -> ProbePoints:
        return ProbePoints.from_box(self.box)


@dataclass(frozen=True)
class StationRegion:
    names: tuple[str, ...]

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        inside = np.zeros(len(point_index), bool)
        inside[[point for name in self.names for point in point_index.find_station(name)]] = True
        return inside

    def find_missing_stations(self, point_index: PointIndex) -> list[str]:
        return [name for name in dict.fromkeys(self.names) if not point_index.find_station(name)]

    def get_probe_points(self) -> None:
        return None


@dataclass(frozen=True)
class ComplementRegion:
    region: Region

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        return ~self.region.contains_points(point_index)

    def get_probe_points(self) -> None:
        return None


@dataclass(frozen=True)
class IntersectionRegion:
    members: tuple[Region, ...]

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        inside = self.members[0].contains_points(point_index)
        for member in self.members[1:]:
            inside = inside & member.contains_points(point_index)
        return inside

    def get_probe_points(self) -> ProbePoints | None:
        member_probes = [
            probes for member in self.members if (probes := member.get_probe_points()) is not None
        ]
        if not member_probes:
            return None
        smallest = min(member_probes, key=lambda probes: probes.area.sum())
        return smallest.select_points(self.contains_points(smallest.point_index))


@dataclass(frozen=True)
class UnionRegion:
    members: tuple[Region, ...]

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        inside = np.zeros(len(point_index), bool)
        for member in self.members:
            inside |= member.contains_points(point_index)
        return inside

    def get_probe_points(self) -> ProbePoints | None:
        parts = [member.get_probe_points() for member in self.members]
        if any(part is None for part in parts):
            return None
        all_probes = ProbePoints.from_parts([part for part in parts if part is not None])
        point_index = all_probes.point_index
        overlap_counts = sum(member.contains_points(point_index).astype(int) for member in self.members)
        return ProbePoints(all_probes.lat, all_probes.lon, all_probes.area / np.maximum(overlap_counts, 1))


def compute_covered_fractions(
    regions: Sequence[Region],
    point_index: PointIndex,
    find_cells: Callable[[PointIndex], np.ndarray],
    reachable_points: np.ndarray | None = None,
) -> list[float]:
    """Return the fraction of each region's area, or of its stations, that a grid covers.

    Args:
        regions: The regions to measure.
        point_index: The points of the grid.
        find_cells: Returns the index of the grid cell that contains each given point, or -1.
        reachable_points: A mask of the cells that count as covered. By default all do.

    Returns:
        One fraction for each region, or NaN if the region or the grid has no area.
    """
    fractions, probes_by_region, is_global = [], {}, reachable_points is None and _is_global(point_index)
    for region_index, region in enumerate(regions):
        if isinstance(region, StationRegion):
            fractions.append(1 - len(region.find_missing_stations(point_index)) / len(set(region.names)))
        elif isinstance(region, WholeDomain) or is_global:
            fractions.append(1.0)
        elif point_index.has_areas and (probes := region.get_probe_points()) is not None:
            fractions.append(np.nan)
            probes_by_region[region_index] = probes
        else:
            fractions.append(1.0 if point_index.has_areas else np.nan)
    if probes_by_region:
        # All regions share one search, because it may have to build a k-d tree of the grid's points.
        cells = find_cells(ProbePoints.from_parts(list(probes_by_region.values())).point_index)
        covered = (cells >= 0) & (True if reachable_points is None else reachable_points[cells])
        stops = np.cumsum([len(probes.area) for probes in probes_by_region.values()])
        for (region_index, probes), part in zip(
            probes_by_region.items(), np.split(covered, stops), strict=False
        ):
            if probes.area.any():
                fractions[region_index] = round(float(np.average(part, weights=probes.area)), 3)
    return fractions


def _is_global(point_index: PointIndex) -> bool:
    grid = point_index.grid
    return isinstance(grid, LatLonGrid) and grid.is_periodic and np.ptp(grid.lat) >= 180 - 181 / len(grid.lat)
