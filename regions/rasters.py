"""Regions defined by the values of a static field, such as a mask file, orography or land fraction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from regions.errors import RegionError
from regions.grids import LatLonGrid, has_lat_lon
from regions.masks import PROBE_POINT_COUNT, ProbePoints
from regions.point_index import PointIndex
from regions.sphere import build_kdtree, compute_chord_length


@dataclass(frozen=True, eq=False)
class Raster:
    """A field that is constant in time."""

    point_index: PointIndex
    values: np.ndarray  # (point,), NaN where missing
    # Returns the index of the cell that contains each given point, or -1.
    find_cells: Callable[[PointIndex], np.ndarray]
    origin: str  # the file, for messages
    units: str | None = None

    @cached_property
    def value_lookup(self) -> Callable[[PointIndex], np.ndarray]:
        """A function that returns the value of the cell containing each point, or NaN outside the field.

        It caches its last results, because one mask file can define hundreds of regions.
        """

        def get_values(point_index: PointIndex) -> np.ndarray:
            cells = self.find_cells(point_index)
            return np.where(cells >= 0, self.values[cells], np.nan)

        return lru_cache(2)(get_values)


@dataclass(frozen=True, eq=False)
class ValueRangeRegion:
    """The points at which a raster's value lies in any of the closed intervals `ranges`."""

    raster: Raster
    ranges: tuple[tuple[float, float], ...]
    # False for a terrain class, such as land, whose coverage by a grid is not measured.
    has_extent: bool = True

    def _is_in_ranges(self, values: np.ndarray) -> np.ndarray:
        return reduce(np.logical_or, ((values >= low) & (values <= high) for low, high in self.ranges))

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        return self._is_in_ranges(self.raster.value_lookup(point_index))

    def get_probe_points(self) -> ProbePoints | None:
        raster_points = self.raster.point_index
        if not self.has_extent or not has_lat_lon(raster_points.grid):
            return None
        cells = np.flatnonzero(self._is_in_ranges(self.raster.values))
        sampled_cells = np.random.default_rng(0).permutation(cells)[: 4 * PROBE_POINT_COUNT]
        lat, lon = raster_points.lat_lon
        return ProbePoints(
            lat[sampled_cells],
            lon[sampled_cells],
            raster_points.areas[sampled_cells] * len(cells) / max(len(sampled_cells), 1),
        )


@dataclass(frozen=True, eq=False)
class CoastRegion:
    """Land and water within `kilometres` of the shore, and always the cells adjacent to the shore."""

    land_fraction: Raster
    kilometres: float

    @cached_property
    def _shore(self) -> tuple[Raster, Any]:
        """A raster that marks the cells adjacent to the shore, and a k-d tree of the points between them."""
        land_fraction, raster_points = self.land_fraction, self.land_fraction.point_index
        if len(raster_points.grid.shape) != 2:
            raise RegionError(
                f"{land_fraction.origin}: the coast region requires a two-dimensional land–sea mask."
            )
        index = np.arange(len(raster_points)).reshape(raster_points.grid.shape)
        if isinstance(raster_points.grid, LatLonGrid) and raster_points.grid.is_periodic:
            index = np.column_stack([index, index[:, 0]])
        side = ((land_fraction.values >= 0.5).astype(np.int8) - (land_fraction.values < 0.5))[
            index
        ]  # 0 where missing
        crosses_rows, crosses_columns = side[1:] * side[:-1] < 0, side[:, 1:] * side[:, :-1] < 0
        first = np.concatenate([index[:-1][crosses_rows], index[:, :-1][crosses_columns]])
        second = np.concatenate([index[1:][crosses_rows], index[:, 1:][crosses_columns]])
        is_shore_cell = np.zeros(len(raster_points), np.float32)
        is_shore_cell[first] = is_shore_cell[second] = 1
        lat, lon = raster_points.lat_lon
        midpoints = sum(PointIndex.from_lat_lon(lat[cells], lon[cells]).vectors for cells in (first, second))
        tree = build_kdtree(midpoints / np.linalg.norm(midpoints, axis=1, keepdims=True))
        return replace(land_fraction, values=is_shore_cell), tree

    @cached_property
    def _mask_cache(self) -> dict[PointIndex, np.ndarray]:
        return {}

    def contains_points(self, point_index: PointIndex) -> np.ndarray:
        if point_index not in self._mask_cache:
            is_shore_cell, tree = self._shore
            distance, _ = tree.query(
                np.nan_to_num(point_index.vectors), distance_upper_bound=compute_chord_length(self.kilometres)
            )
            self._mask_cache[point_index] = np.isfinite(distance) | (
                is_shore_cell.value_lookup(point_index) == 1
            )
        return self._mask_cache[point_index]

    def get_probe_points(self) -> None:
        return None
