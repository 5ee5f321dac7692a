"""Geometric properties of grids: whether they have cells, and whether two share a coordinate system."""

import math

import numpy as np

from regions.grids import Grid, LatLonGrid, PointGrid, ProjectedGrid, compute_spacing, has_lat_lon
from regions.sphere import EARTH_RADIUS, compute_norms, to_unit_vectors

SharedAxes = tuple[LatLonGrid, LatLonGrid] | tuple[ProjectedGrid, ProjectedGrid]


def has_cells(grid: Grid) -> bool:
    """Return False for station lists and other points whose extent is unknown."""
    if isinstance(grid, PointGrid):
        return grid.is_curvilinear or grid.reduced_rows is not None
    return math.prod(grid.shape) > 1


def get_lat_lon_or_nan(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat latitudes and longitudes of `grid`, or NaN arrays if it has none."""
    unknown = np.full(math.prod(grid.shape), np.nan)
    return grid.get_lat_lon() or (unknown, unknown)


def compute_grid_vectors(grid: Grid) -> np.ndarray:
    return to_unit_vectors(*get_lat_lon_or_nan(grid))


def find_shared_axes(first: Grid, second: Grid) -> SharedAxes | None:
    """Return both grids in a common coordinate system of rows and columns, or None if there is none."""
    if isinstance(first, LatLonGrid) and isinstance(second, LatLonGrid):
        return first, second
    if not isinstance(first, ProjectedGrid) or not isinstance(second, ProjectedGrid):
        return None
    if (
        first.is_rotated != second.is_rotated
        or first.in_metres != second.in_metres
        or not _has_same_projection(first, second)
    ):
        return None
    return (
        (LatLonGrid(first.y, first.x), LatLonGrid(second.y, second.x))
        if first.is_rotated
        else (first, second)
    )


def _has_wrapped_overlap(mapped: ProjectedGrid, second: ProjectedGrid) -> bool:
    """Return whether the grids share meridians whose x differs by the projection's circumference."""
    if np.ptp(np.concatenate([mapped.x, second.x])) < EARTH_RADIUS:
        return False
    wrapped = mapped.wrap_x(second.x)
    return bool(((wrapped != second.x) & (wrapped >= mapped.x.min()) & (wrapped <= mapped.x.max())).any())


def _has_same_projection(first: ProjectedGrid, second: ProjectedGrid) -> bool:
    if not has_lat_lon(first) or not has_lat_lon(second):
        return True
    mapped, probe = (first, second) if first.has_projection else (second, first)
    if not mapped.has_projection:
        return False
    if _has_wrapped_overlap(mapped, probe):
        return False
    # Equal mappings mean equal axes, even if one file's own latitudes show that the mapping is inexact.
    if first.mapping == second.mapping:
        return True
    rows, columns = np.array([0, 0, -1, -1]), np.array([0, -1, 0, -1])
    y, x = probe.y[rows], probe.x[columns]
    corners = (
        probe.to_lat_lon(y, x)
        if probe.has_projection
        else [angles.reshape(probe.shape)[rows, columns] for angles in get_lat_lon_or_nan(probe)]
    )
    distances = compute_norms(to_unit_vectors(*mapped.to_lat_lon(y, x)) - to_unit_vectors(*corners))
    cell_size = (
        np.deg2rad(compute_spacing(mapped.x))
        if mapped.is_rotated
        else compute_spacing(mapped.x) / EARTH_RADIUS
    )
    return bool(distances.max() < cell_size / 4)
