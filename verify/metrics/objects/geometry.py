"""Positions, areas and distances in kilometres on any two-dimensional grid."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from regions.grids import (
    Grid,
    LatLonGrid,
    ProjectedGrid,
    compute_axis_bounds,
    compute_band_areas,
    has_lat_lon,
)
from regions.sphere import (
    EARTH_RADIUS,
    compute_cell_areas,
    compute_cell_vertices,
    compute_norms,
    to_unit_vectors,
)

EARTH_RADIUS_KM = EARTH_RADIUS / 1000
# A projection whose lengths are true to within this fraction is treated as a plane.
MAX_SCALE_ERROR = 0.03


@dataclass(frozen=True, eq=False)
class GridGeometry:
    """Cartesian positions in km: (x, y, 0) on a plane, or vectors from the centre of the Earth.

    The position of the point (row, column) is `row_factors[row] * column_factors[column]`, and its area is
    likewise a product, so that a large regular grid needs no array of its full size. A curvilinear grid has a
    row factor for every point, and one column factor.
    """

    shape: tuple[int, ...]
    row_factors: np.ndarray  # (row, 4): three coordinates and the area
    column_factors: np.ndarray  # (column, 4)
    is_spherical: bool
    is_periodic: bool = False

    def locate_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions (point, 3) and the areas in km² of the flat indices `points`."""
        rows, columns = np.divmod(points, len(self.column_factors))
        products = self.row_factors.take(rows, axis=0) * self.column_factors.take(columns, axis=0)
        return products[:, :3], products[:, 3]

    def project_to_surface(self, positions: np.ndarray) -> np.ndarray:
        """Move averaged positions, which lie inside the sphere, to its surface."""
        if not self.is_spherical:
            return positions
        return positions * (EARTH_RADIUS_KM / np.maximum(compute_norms(positions), 1e-9))[..., None]

    def convert_chords(self, chords: np.ndarray) -> np.ndarray:
        """Convert straight-line distances between positions to distances along the surface."""
        if not self.is_spherical:
            return chords
        return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS_KM), 1))

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the distances in km along the surface between broadcastable positions."""
        return self.convert_chords(compute_norms(first - second))

    @cached_property
    def spacing(self) -> float:
        """The square root of a typical cell's area, in km."""
        point_count = self.shape[0] * self.shape[1]
        areas = self.locate_points(np.linspace(0, point_count - 1, min(point_count, 1009)).astype(np.intp))[1]
        return float(np.sqrt(np.median(areas[areas > 0])))


def has_length_unit(grid: Grid) -> bool:
    """Return whether the grid's coordinates determine distances in kilometres."""
    return has_lat_lon(grid) or (isinstance(grid, ProjectedGrid) and (grid.in_metres or grid.is_rotated))


@lru_cache(maxsize=2)
def build_geometry(grid: Grid, spacing_km: float | None = None) -> GridGeometry:
    """Return the geometry of a grid of rows and columns. `spacing_km` applies if it has no length unit."""
    if not has_length_unit(grid):
        rows, columns = (np.arange(size) * (spacing_km or 1.0) for size in grid.shape)
        return _build_planar_geometry(rows, columns)
    if isinstance(grid, ProjectedGrid) and grid.is_rotated:
        grid = LatLonGrid(grid.y, grid.x)
    if isinstance(grid, LatLonGrid):
        lat, lon = (np.deg2rad(degrees, dtype=np.float64) for degrees in (grid.lat, grid.lon))
        band_areas = EARTH_RADIUS_KM * compute_band_areas(grid.bounds[0])
        return GridGeometry(
            grid.shape,
            EARTH_RADIUS_KM * np.column_stack([np.cos(lat), np.cos(lat), np.sin(lat), band_areas]),
            np.column_stack([np.cos(lon), np.sin(lon), np.ones(len(lon)), np.diff(grid.bounds[1])]),
            is_spherical=True,
            is_periodic=grid.is_periodic,
        )
    if isinstance(grid, ProjectedGrid) and grid.in_metres and _is_true_to_scale(grid):
        return _build_planar_geometry(grid.y / 1000, grid.x / 1000)
    lat_lon = grid.get_lat_lon()
    assert lat_lon is not None
    vectors = to_unit_vectors(*lat_lon).reshape(-1, 3)
    areas = compute_cell_areas(compute_cell_vertices(vectors.reshape(*grid.shape, 3)))
    factors = np.column_stack([EARTH_RADIUS_KM * np.nan_to_num(vectors), EARTH_RADIUS_KM**2 * areas])
    return GridGeometry(grid.shape, factors, np.ones((1, 4)), is_spherical=True)


def _build_planar_geometry(y: np.ndarray, x: np.ndarray) -> GridGeometry:
    heights, widths = (np.diff(compute_axis_bounds(axis))[:, 0] for axis in (y, x))
    return GridGeometry(
        (len(y), len(x)),
        np.column_stack([np.ones(len(y)), y, np.zeros(len(y)), heights]),
        np.column_stack([x, np.ones(len(x)), np.zeros(len(x)), widths]),
        is_spherical=False,
    )


def _is_true_to_scale(grid: ProjectedGrid) -> bool:
    """Return whether a step along either axis has its nominal length, at nine points across the grid."""
    if not has_lat_lon(grid):
        return True
    rows, columns = np.meshgrid(*(np.linspace(0, size - 2, 3).astype(np.intp) for size in grid.shape))
    rows, columns = np.stack([rows, rows + 1, rows]), np.stack([columns, columns, columns + 1])
    y, x = grid.y[rows], grid.x[columns]
    if grid.explicit_lat_lon is None:
        vectors = to_unit_vectors(*grid.to_lat_lon(y, x))
    else:
        vectors = to_unit_vectors(*(a.reshape(grid.shape)[rows, columns] for a in grid.explicit_lat_lon))
    scales = EARTH_RADIUS * compute_norms(vectors[1:] - vectors[0]) / np.hypot(y[1:] - y[0], x[1:] - x[0])
    return bool(np.all(np.abs(scales - 1) <= MAX_SCALE_ERROR))
