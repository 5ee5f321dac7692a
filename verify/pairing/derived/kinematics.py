"""Vorticity, divergence and the geostrophic balance, from horizontal derivatives on the sphere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regions.grids import Grid, LatLonGrid
from regions.sphere import to_unit_vectors
from verify.core.spherical_harmonics import EARTH_RADIUS_METRES, find_transform

EARTH_ROTATION_RATE = 7.292115e-5  # in s⁻¹
# Nearer to the equator, in degrees, the Coriolis parameter is too small for a geostrophic wind.
MIN_GEOSTROPHIC_LATITUDE = 10


@dataclass(frozen=True, eq=False)
class GridDerivatives:
    """Second-order finite differences on any geolocated grid of rows and columns. A pole has no value."""

    grid: Grid

    @cached_property
    def _lat_lon(self) -> np.ndarray:
        return np.array(self.grid.get_lat_lon(), float)

    @cached_property
    def _unit_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The eastward and northward unit vectors, as (Cartesian axis, point)."""
        lat, lon = np.deg2rad(self._lat_lon)
        east = np.array([-np.sin(lon), np.cos(lon), np.zeros_like(lon)])
        return east, np.array([-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)])

    def _differentiate_by_index(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives of (..., point) `values` by row index and by column index."""
        grid, fields = self.grid, values.reshape(*values.shape[:-1], *self.grid.shape)
        by_row, by_column = np.gradient(fields, axis=(-2, -1), edge_order=2)
        if isinstance(grid, LatLonGrid) and grid.is_periodic and (grid.lon[-1] - grid.lon[0]) % 360:
            by_column[..., [0, -1]] = (fields[..., [1, 0]] - fields[..., [-1, -2]]) / 2
        return by_row.reshape(values.shape), by_column.reshape(values.shape)

    @cached_property
    def _inverse_jacobian(self) -> np.ndarray:
        """The derivatives of (row, column) index by eastward distance, then by northward distance."""
        positions = EARTH_RADIUS_METRES * to_unit_vectors(*self._lat_lon).T
        (east_row, north_row), (east_column, north_column) = (
            [(tangent * unit_vector).sum(axis=0) for unit_vector in self._unit_vectors]
            for tangent in self._differentiate_by_index(positions)
        )
        determinant = east_row * north_column - east_column * north_row
        if isinstance(self.grid, LatLonGrid):
            determinant[np.abs(self._lat_lon[0]) > 89.999] = np.nan
        return np.array([[north_column, -north_row], [-east_column, east_row]]) / determinant

    def compute_gradient(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the eastward and northward derivatives of (..., point) `values`, per metre."""
        by_row, by_column = self._differentiate_by_index(values)
        return [row * by_row + column * by_column for row, column in self._inverse_jacobian]

    def _difference_wind(self, u: np.ndarray, v: np.ndarray, curl: bool) -> np.ndarray:
        # Cartesian components are scalars, so their derivatives need no curvature terms.
        east, north = self._unit_vectors
        eastward, northward = self.compute_gradient(u * east + v * north)
        terms = north * eastward - east * northward if curl else east * eastward + north * northward
        return np.where(np.isnan(u + v), np.nan, terms.sum(axis=0))

    def differentiate_wind(self, u: np.ndarray, v: np.ndarray, *, curl: bool) -> np.ndarray:
        """Return the divergence or, with `curl`, the vorticity: spectrally for a complete global field."""
        transform, result = find_transform(self.grid), np.empty_like(u)
        for index in np.ndindex(u.shape[:-1]):
            if transform and not np.isnan(u[index] + v[index]).any():
                result[index] = transform.differentiate_wind(u[index], v[index], curl=curl)
            else:
                result[index] = self._difference_wind(u[index], v[index], curl)
        return result

    def compute_geostrophic_wind(self, geopotential: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (−∂Φ/∂y, ∂Φ/∂x) / f, with NaN near the equator."""
        lat = self._lat_lon[0]
        coriolis = 2 * EARTH_ROTATION_RATE * np.sin(np.deg2rad(lat))
        coriolis[np.abs(lat) < MIN_GEOSTROPHIC_LATITUDE] = np.nan
        eastward, northward = self.compute_gradient(geopotential.astype(float))
        return -northward / coriolis, eastward / coriolis


def compute_vorticity(derivatives: GridDerivatives, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return derivatives.differentiate_wind(u, v, curl=True)


def compute_divergence(derivatives: GridDerivatives, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return derivatives.differentiate_wind(u, v, curl=False)


def compute_geostrophic_speed(derivatives: GridDerivatives, geopotential: np.ndarray) -> np.ndarray:
    return np.hypot(*derivatives.compute_geostrophic_wind(geopotential))


def compute_ageostrophic_speed(
    derivatives: GridDerivatives, u: np.ndarray, v: np.ndarray, geopotential: np.ndarray
) -> np.ndarray:
    geostrophic_u, geostrophic_v = derivatives.compute_geostrophic_wind(geopotential)
    return np.hypot(u - geostrophic_u, v - geostrophic_v)
