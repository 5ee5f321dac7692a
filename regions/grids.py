"""The three grid types: latitude-longitude grids, projected grids and lists of points.

Each grid also defines a flat point axis in row-major order, which fields and weights use.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regions.sphere import compute_cell_areas, compute_cell_vertices, to_unit_vectors

# The maximum rounding error, in degrees, of coordinates that are stored as float32.
DEGREE_TOLERANCE = 1e-4


def compute_cell_edges(centres: np.ndarray) -> np.ndarray:
    """Return the midpoints between `centres`, and an edge half a spacing beyond each end."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    midpoints = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - midpoints[0]], midpoints, [2 * centres[-1] - midpoints[-1]]])


def compute_spacing(centres: np.ndarray) -> float:
    """Return the median distance between adjacent `centres`, or NaN for a single point."""
    return float(np.median(np.abs(np.diff(centres)))) if len(centres) > 1 else math.nan


def order_longitudes(lon: np.ndarray) -> np.ndarray:
    """Return indices that order `lon` continuously from west to east, without duplicate meridians."""
    order = np.argsort((lon + DEGREE_TOLERANCE) % 360, kind="stable")
    gaps = np.diff(
        (lon[order] + DEGREE_TOLERANCE) % 360, prepend=(lon[order[-1]] + DEGREE_TOLERANCE) % 360 - 360
    )
    order, gaps = order[gaps > DEGREE_TOLERANCE], gaps[gaps > DEGREE_TOLERANCE]
    is_periodic = gaps.max() < 1.5 * np.median(gaps)
    # A periodic axis keeps the file's first longitude, so that its fields need no reordering.
    return np.roll(order, -int(np.argmin(order) if is_periodic else np.argmax(gaps)))


def compute_axis_bounds(centres: np.ndarray) -> np.ndarray:
    """Return the (lower, upper) edges of each cell. `centres` need not be sorted."""
    order, bounds = np.argsort(centres), np.empty((len(centres), 2))
    edges = compute_cell_edges(centres[order])
    bounds[order] = np.column_stack([edges[:-1], edges[1:]])
    return bounds


def compute_latitude_bounds(lat: np.ndarray) -> np.ndarray:
    """Return the (south, north) edges of each row.

    The rows of a Gaussian grid get edges that make their areas equal to the quadrature weights.
    """
    count, bounds = len(lat), compute_axis_bounds(lat).clip(-90, 90)
    approximate_gaussian_lat = 180 * (np.arange(count) + 0.75) / (count + 0.5) - 90
    if count >= 16 and np.allclose(np.sort(lat), approximate_gaussian_lat, rtol=0, atol=5 / count):
        from scipy.special import roots_legendre

        sines = np.append(0, np.cumsum(roots_legendre(count)[1])) - 1
        edges = np.rad2deg(np.arcsin(np.append(sines[:-1], 1)))
        bounds[np.argsort(lat)] = np.column_stack([edges[:-1], edges[1:]])
    return bounds


def compute_longitude_bounds(lon: np.ndarray) -> np.ndarray:
    """Return the (west, east) edges of each column. The duplicate of a meridian gets zero width."""
    order, bounds = order_longitudes(lon), np.column_stack([lon, lon]).astype(np.float64)
    eastward = lon[order[0]] + (lon[order] - lon[order[0]]) % 360
    bounds[order] += compute_axis_bounds(eastward) - eastward[:, None]
    return bounds


def compute_band_areas(lat_bounds: np.ndarray) -> np.ndarray:
    """Return the area of each latitude band, in steradians per degree of longitude."""
    return np.deg2rad(np.diff(np.sin(np.deg2rad(lat_bounds)))[:, 0])


@dataclass(frozen=True, eq=False)
class LatLonGrid:
    """A grid with rows of constant latitude (regular or Gaussian) and columns of constant longitude."""

    lat: np.ndarray
    lon: np.ndarray
    # Set for a subset of a larger grid, so that its cells keep their original edges.
    explicit_bounds: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.lat), len(self.lon)

    @property
    def is_periodic(self) -> bool:
        """Whether the last column is adjacent to the first."""
        return bool(compute_spacing(np.unwrap(self.lon, period=360)) * (len(self.lon) + 0.5) > 360)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The (south, north) edges of each row and the (west, east) edges of each column."""
        return self.explicit_bounds or (compute_latitude_bounds(self.lat), compute_longitude_bounds(self.lon))

    def compute_area_weights(self) -> np.ndarray:
        return np.outer(compute_band_areas(self.bounds[0]), np.diff(self.bounds[1])).ravel()

    def get_lat_lon(self) -> tuple[np.ndarray, np.ndarray] | None:
        return np.repeat(self.lat, len(self.lon)), np.tile(self.lon, len(self.lat))

    def __str__(self) -> str:
        step = compute_spacing(np.unwrap(self.lon, period=360))
        resolution = f" at {step:.4g}°" if step > 0 else ""
        return f"{len(self.lat)} × {len(self.lon)} latitude-longitude grid{resolution}"


@dataclass(frozen=True, eq=False)
class ProjectedGrid:
    """A grid on a map projection or a rotated pole, or an image with no geolocation."""

    y: np.ndarray
    x: np.ndarray
    # False if y and x are rotated degrees, or cell indices with no length unit.
    in_metres: bool = True
    # The attributes of the CF grid mapping.
    mapping: Mapping[str, Any] | None = None
    # Latitude and longitude of each point, where the file lists them and `mapping` does not reproduce them.
    explicit_lat_lon: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.y), len(self.x)

    @property
    def is_rotated(self) -> bool:
        return (self.mapping or {}).get("grid_mapping_name") == "rotated_latitude_longitude"

    @property
    def has_projection(self) -> bool:
        """Whether `mapping` converts between (y, x) and latitude and longitude."""
        return bool(self.mapping) and (self.in_metres or self.is_rotated) and self.explicit_lat_lon is None

    def compute_area_weights(self) -> np.ndarray:
        if self.is_rotated:
            return LatLonGrid(self.y, self.x).compute_area_weights()
        return np.ones(len(self.y) * len(self.x))

    @cached_property
    def _projection(self) -> tuple[Any, float]:
        from regions.projections import build_transformer

        return build_transformer(self.mapping or {}, rotated=self.is_rotated)

    def to_lat_lon(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitude and longitude of projected coordinates. Requires `mapping`."""
        transformer, unit = self._projection
        lon, lat = transformer.transform(x / unit, y / unit, direction="INVERSE")
        return lat, lon

    def project_lat_lon(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the projected coordinates (y, x) of latitudes and longitudes. Requires `mapping`."""
        transformer, unit = self._projection
        x, y = transformer.transform(lon, lat)
        return y * unit, self.wrap_x(x * unit)

    def wrap_x(self, x: np.ndarray) -> np.ndarray:
        """On a cylindrical projection, shift `x` by whole circumferences to lie nearest to the grid.

        PROJ returns x within 180° of the central meridian, but a grid may extend beyond that.
        """
        if self.is_rotated:
            return x
        transformer, unit = self._projection
        probe_x, _ = transformer.transform(*np.meshgrid([5.0, 95, 185, 275], [0.0, 40]))
        if not np.isfinite(probe_x).all() or not np.allclose(probe_x[0], probe_x[1]):
            return x
        period = 4 * unit * np.median(np.abs(np.diff(probe_x[0])))
        period_counts = np.round((x - (self.x.min() + self.x.max()) / 2) / period)
        return x - period * np.where(np.isfinite(period_counts), period_counts, 0)

    def get_lat_lon(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.explicit_lat_lon is None and self.has_projection:
            return self.to_lat_lon(np.repeat(self.y, len(self.x)), np.tile(self.x, len(self.y)))
        return self.explicit_lat_lon

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_projection"}

    def __str__(self) -> str:
        size, step = f"{len(self.y)} × {len(self.x)}", compute_spacing(self.x)
        if self.is_rotated:
            resolution = f" at {step:.4g}°" if step > 0 else ""
            return f"{size} rotated grid{resolution}"
        resolution = f" at {step / 1000:.4g} km" if self.in_metres and step > 0 else ""
        return f"{size} projected grid{resolution}"


@dataclass(frozen=True, eq=False)
class ReducedGridRows:
    """The rows of a reduced grid. Each row has one latitude and its own constant longitude step."""

    lat: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    steps: np.ndarray  # degrees east

    @cached_property
    def bounds(self) -> np.ndarray:
        return compute_latitude_bounds(self.lat)

    @classmethod
    def from_lat_lon(cls, lat: np.ndarray, lon: np.ndarray) -> "ReducedGridRows | None":
        """Return the rows that the points form, or None if they are not a reduced grid."""
        starts = np.flatnonzero(np.append(True, np.diff(lat) != 0))
        counts = np.diff(starts, append=len(lat))
        if len(starts) < 4 or counts.min() < 3 or len(set(np.sign(np.diff(lat[starts])))) > 1:
            return None
        gaps = np.delete(np.diff(lon) % 360, starts[1:] - 1)
        steps = np.add.reduceat(gaps, starts - np.arange(len(starts))) / (counts - 1)
        is_evenly_spaced = np.allclose(gaps, np.repeat(steps, counts - 1), rtol=0.02, atol=DEGREE_TOLERANCE)
        return (
            cls(lat[starts], starts, counts, steps)
            if is_evenly_spaced and (steps * counts < 361).all()
            else None
        )


@dataclass(frozen=True, eq=False)
class PointGrid:
    """An explicit list of points: stations, a mesh, a reduced or curvilinear grid, or a single point."""

    shape: tuple[int, ...]
    lat: np.ndarray | None = None
    lon: np.ndarray | None = None
    names: np.ndarray | None = None
    area: np.ndarray | None = None
    elevation: np.ndarray | None = None  # metres; NaN where unknown

    @property
    def is_curvilinear(self) -> bool:
        return len(self.shape) == 2 and min(self.shape) > 1 and self.get_lat_lon() is not None

    @cached_property
    def reduced_rows(self) -> ReducedGridRows | None:
        """The rows of a reduced grid, or None for any other list of points."""
        if self.lat is None or self.lon is None or self.names is not None or len(self.shape) > 1:
            return None
        return ReducedGridRows.from_lat_lon(self.lat, self.lon)

    def compute_area_weights(self) -> np.ndarray:
        if self.area is not None:
            return self.area
        if self.reduced_rows:
            return np.repeat(
                compute_band_areas(self.reduced_rows.bounds) * self.reduced_rows.steps,
                self.reduced_rows.counts,
            )
        if self.is_curvilinear and (lat_lon := self.get_lat_lon()):
            return compute_cell_areas(
                compute_cell_vertices(to_unit_vectors(*lat_lon).reshape(*self.shape, 3))
            )
        return np.ones(math.prod(self.shape))

    def get_lat_lon(self) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.lat is None or self.lon is None else (self.lat, self.lon)

    def __str__(self) -> str:
        if len(self.shape) == 2:
            return f"{self.shape[0]} × {self.shape[1]} curvilinear grid"
        if self.reduced_rows:
            return f"reduced grid of {self.shape[0]} points in {len(self.reduced_rows.lat)} rows"
        return "single point" if self.shape == (1,) else f"list of {self.shape[0]} points"


Grid = LatLonGrid | ProjectedGrid | PointGrid


def has_lat_lon(grid: Grid) -> bool:
    if isinstance(grid, ProjectedGrid):
        return grid.has_projection or grid.explicit_lat_lon is not None
    return isinstance(grid, LatLonGrid) or grid.get_lat_lon() is not None
