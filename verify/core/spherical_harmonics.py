"""Spherical harmonic transforms of fields on global regular and Gaussian grids, computed by ducc0.

Coefficients are complex arrays of shape (component, coefficient). They are ordered by order m ≥ 0 and then
by degree ℓ ≥ m. A scalar has one component, and a wind has a divergent and a rotational one.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from regions.grids import Grid, LatLonGrid, order_longitudes
from verify.core.errors import InputError

EARTH_RADIUS_METRES = 6_371_229.0
# The largest deviation of a coordinate from its ideal value, as a fraction of the grid spacing.
SPACING_TOLERANCE = 0.03
MIN_ROW_COUNT = 4


def _detect_geometry(colatitudes: np.ndarray) -> tuple[str, int] | None:
    """Return ducc0's name for the ascending `colatitudes`, and the highest degree that they determine."""
    from scipy.special import roots_legendre

    count, index = len(colatitudes), np.arange(len(colatitudes))
    geometries = {
        ("CC", count - 2): 180 * index / (count - 1),  # both poles
        ("F1", count - 1): 180 * (index + 0.5) / count,  # cell centres
        ("GL", count - 1): np.rad2deg(np.arccos(-roots_legendre(count)[0])),  # Gaussian
        ("DH", (count - 2) // 2): 180 * index / count,  # without the south pole
        ("F2", (count - 1) // 2): 180 * (index + 1) / (count + 1),  # without both poles
    }
    for geometry, expected in geometries.items():
        if np.abs(colatitudes - expected).max() < SPACING_TOLERANCE * 180 / count:
            return geometry
    return None


@dataclass(frozen=True, eq=False)
class SphericalTransform:
    """The analysis and synthesis of flat fields on one global grid, triangularly truncated."""

    grid: LatLonGrid
    geometry: str
    max_degree: int
    row_order: np.ndarray  # north to south
    column_order: np.ndarray  # west to east, without a repeated meridian

    @cached_property
    def degrees(self) -> np.ndarray:
        """The degree ℓ of each coefficient."""
        return np.triu_indices(self.max_degree + 1)[1]

    @cached_property
    def _selectors(self) -> tuple[slice | np.ndarray, slice | np.ndarray]:
        """The row and column order, as slices where possible, because a slice needs no copy."""

        def build_selector(order: np.ndarray) -> slice | np.ndarray:
            if (np.diff(order) == 1).all():
                return slice(order[0], order[-1] + 1)
            return slice(order[0], None, -1) if (np.diff(order) == -1).all() and not order[-1] else order

        return build_selector(self.row_order), build_selector(self.column_order)

    def _get_options(self, spin: int) -> dict[str, Any]:
        return {"spin": spin, "lmax": self.max_degree, "geometry": self.geometry}

    def _analyze_maps(self, fields: np.ndarray, spin: int) -> np.ndarray:
        from ducc0.sht import analysis_2d

        rows, columns = self._selectors
        maps = fields.reshape(-1, *self.grid.shape)[:, rows][:, :, columns]
        return analysis_2d(map=maps, **self._get_options(spin))

    def analyze_scalar(self, field: np.ndarray) -> np.ndarray:
        """Return the coefficients of `field` in orthonormal harmonics."""
        return self._analyze_maps(field, spin=0)

    def analyze_wind(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return the (divergent, rotational) spin-1 coefficients of the eastward and northward wind."""
        return self._analyze_maps(np.stack([-v, u]), spin=1)

    def synthesize_scalar(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the flat field of one component's `coefficients`, in the grid's order of points."""
        from ducc0.sht import synthesis_2d

        row_count, column_count, lon = len(self.row_order), len(self.column_order), self.grid.lon
        values = synthesis_2d(
            alm=coefficients.reshape(1, -1), ntheta=row_count, nphi=column_count, **self._get_options(0)
        )[0]
        columns = np.rint((lon - lon[self.column_order[0]]) * column_count / 360).astype(int) % column_count
        return values[np.argsort(self.row_order)].take(columns, axis=1).ravel()

    def synthesize_band(self, coefficients: np.ndarray, first_degree: int, last_degree: int) -> np.ndarray:
        """Return the part of a scalar field with degrees from `first_degree` to `last_degree`, inclusive."""
        is_in_band = (self.degrees >= first_degree) & (self.degrees <= last_degree)
        return self.synthesize_scalar(np.where(is_in_band, coefficients, 0))

    def differentiate_wind(self, u: np.ndarray, v: np.ndarray, *, curl: bool) -> np.ndarray:
        """Return the divergence, or with `curl` the relative vorticity, in s⁻¹ of a wind in m/s."""
        factors = -np.sqrt(self.degrees * (self.degrees + 1.0)) / EARTH_RADIUS_METRES
        return self.synthesize_scalar(self.analyze_wind(u, v)[1 if curl else 0] * factors)


@lru_cache(maxsize=8)
def find_transform(grid: Grid) -> SphericalTransform | None:
    """Return the transform of `grid`, or None unless it is a global regular or Gaussian grid."""
    if not isinstance(grid, LatLonGrid) or min(grid.shape) < MIN_ROW_COUNT:
        return None
    row_order, column_order = np.argsort(-grid.lat), order_longitudes(grid.lon)
    steps = (grid.lon[column_order] - grid.lon[column_order[0]]) % 360 * len(column_order) / 360
    if np.abs(steps - np.arange(len(steps))).max() > SPACING_TOLERANCE:
        return None
    if (detected := _detect_geometry(90 - grid.lat[row_order].astype(float))) is None:
        return None
    max_degree = min(detected[1], (len(column_order) - 1) // 2)
    return SphericalTransform(grid, detected[0], max_degree, row_order, column_order)


def check_ducc0_installed(subject: str) -> None:
    """Raise InputError if ducc0, which `subject` needs, is not installed."""
    if find_spec("ducc0") is None:
        raise InputError(
            f"{subject} needs the package ducc0 (GPL-2.0-or-later), which is not installed. "
            'Install it with  pip install "wxverify[spherical]".'
        )
