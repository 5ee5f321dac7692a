"""Comparison of the grids of two files, which may store the same points in different orders."""

from dataclasses import fields, replace

import numpy as np

from regions.grids import DEGREE_TOLERANCE, Grid, LatLonGrid, PointGrid, ProjectedGrid


def is_same_grid(first: Grid, second: Grid, *, exactly: bool = False) -> bool:
    """Return whether two grids have the same points in the same order, within rounding unless `exactly`."""

    def is_equal(left: object, right: object) -> bool:
        if isinstance(left, tuple) and isinstance(right, tuple):
            return len(left) == len(right) and all(map(is_equal, left, right))
        if not isinstance(left, np.ndarray) or not isinstance(right, np.ndarray):
            return type(left) is type(right) and left == right
        if left.shape != right.shape or left.dtype.kind != "f":
            return np.array_equal(left, right)
        if np.array_equal(left, right, equal_nan=True):
            return True
        return not exactly and np.allclose(left, right, rtol=2e-7, atol=DEGREE_TOLERANCE, equal_nan=True)

    if first is second:
        return True
    return type(first) is type(second) and all(
        is_equal(getattr(first, attribute.name), getattr(second, attribute.name))
        for attribute in fields(first)
    )


def _find_permutation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    order = np.empty(len(source), np.intp)
    order[np.argsort(target, kind="stable")] = np.argsort(source, kind="stable")
    return order


def find_point_order(grid: Grid, target: Grid) -> np.ndarray | None:
    """Return the flat index in `grid` of each point of `target`, or None if the points differ."""
    if grid.shape != target.shape:
        return None
    if isinstance(grid, LatLonGrid) and isinstance(target, LatLonGrid):
        rows = _find_permutation(grid.lat, target.lat)
        columns = _find_permutation(
            (grid.lon + DEGREE_TOLERANCE) % 360, (target.lon + DEGREE_TOLERANCE) % 360
        )
        revolutions = np.rint((target.lon - grid.lon[columns]) / 360)
        reordered: Grid = replace(grid, lat=grid.lat[rows], lon=grid.lon[columns] + 360 * revolutions)
    elif isinstance(grid, ProjectedGrid) and isinstance(target, ProjectedGrid):
        rows, columns = _find_permutation(grid.y, target.y), _find_permutation(grid.x, target.x)
        lat_lon = grid.explicit_lat_lon
        if lat_lon is not None:
            lat, lon = (values.reshape(grid.shape)[np.ix_(rows, columns)].ravel() for values in lat_lon)
            lat_lon = lat, lon
        reordered = replace(grid, y=grid.y[rows], x=grid.x[columns], explicit_lat_lon=lat_lon)
    elif isinstance(grid, PointGrid) and isinstance(target, PointGrid):
        if grid.names is None or target.names is None:
            return None
        order = _find_permutation(grid.names, target.names)
        arrays = {
            attribute.name: array[order]
            for attribute in fields(grid)
            if isinstance(array := getattr(grid, attribute.name), np.ndarray)
        }
        return order if is_same_grid(replace(grid, **arrays), target) else None
    else:
        return None
    return (rows[:, None] * len(columns) + columns).ravel() if is_same_grid(reordered, target) else None
