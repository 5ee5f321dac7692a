"""Static fields (masks, terrain and weights), and their mapping to the scored grid."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from regions.grids import Grid
from regions.point_index import PointIndex
from regions.rasters import Raster
from verify.core.errors import InputError
from verify.regridding.fields import regrid_values
from verify.regridding.regridder import build_regridder
from verify.sources.static_fields import read_static_field


def read_raster(
    locations: Sequence[Any], name: str | None, key: str, default_names: Sequence[str] = ()
) -> Raster:
    """Read the static variable `name`, or one of `default_names`. Messages cite the recipe key `key`."""
    field = read_static_field(locations, name, key, default_names)
    find_cells = partial(find_grid_cells, field.grid, field.origin)
    return Raster(PointIndex(field.grid), field.values, find_cells, field.origin, field.units)


def find_grid_cells(grid: Grid, origin: str, points: PointIndex) -> np.ndarray:
    """Return the index of the cell of `grid` that contains each of `points`, or -1 outside the grid."""
    if not len(points):
        return np.zeros(0, int)
    try:
        regridder = build_regridder(grid, points.grid, "nearest")
    except InputError as error:
        raise InputError(f"{origin}: its {grid} cannot be mapped to the {points.grid}: {error}") from None
    assert regridder.source_indices is not None
    if points.has_areas and not regridder.covered.any():
        raise InputError(f"{origin}: its {grid} does not overlap the {points.grid}. Check its coordinates.")
    return regridder.source_indices


def compute_raster_weights(raster: Raster, points: PointIndex, *, is_density: bool) -> np.ndarray:
    """Regrid amounts, such as population, conservatively to `points`. Missing values count as zero."""
    if (raster.values < 0).any():
        raise InputError(
            f"{raster.origin} has negative weights, down to {np.nanmin(raster.values):g}. If that value "
            "means missing, declare it as the _FillValue."
        )
    at_points = np.nan_to_num(raster.value_lookup(points))
    if not (points.has_areas and raster.point_index.has_areas):
        return at_points
    source, density = raster.point_index.grid, np.nan_to_num(raster.values).astype(np.float64)
    if not is_density:
        area = source.compute_area_weights()
        density = density / np.where(area > 0, area, np.inf)
    return np.nan_to_num(regrid_values(density, source, points.grid)) * points.grid.compute_area_weights()
