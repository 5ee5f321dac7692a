"""Match grids that differ only in order, units, extent or rounding, without interpolation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regions.grids import (
    DEGREE_TOLERANCE,
    Grid,
    LatLonGrid,
    PointGrid,
    ProjectedGrid,
    compute_spacing,
    has_lat_lon,
    order_longitudes,
)
from regions.sphere import compute_norms, find_nearest_points
from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.regridding.geometry import compute_grid_vectors, find_shared_axes

# Centres that differ by at most this fraction of a cell are the same centre, rounded differently.
ROUNDING_TOLERANCE = 0.02

DRIFTING_COORDINATES = DiagnosticType(
    "drifting_coordinates",
    "regridded",
    "{source} has coordinates that drift up to {drift:.2f} cells from the truth's; taken as the same cells",
)


class PointMatch(NamedTuple):
    """The result of matching two sets of points without interpolation."""

    source_indices: np.ndarray  # for each target point, or -1
    # Called as `make_diagnostic(variable, source=name)`, if the match relied on an assumption.
    make_diagnostic: Callable[..., Diagnostic] | None = None


def match_cells(target: Grid, source: Grid) -> PointMatch | None:
    """Return the source index of each target cell (or -1) and the diagnostic to report, if any.

    The result is None if the grids have different cells, and so need regridding.
    """
    drift = 0.0
    match find_shared_axes(target, source) or _infer_axis_units(target, source):
        case (LatLonGrid() as target_axes, LatLonGrid() as source_axes):
            rows, columns = (
                _match_axis(target_axes.lat, source_axes.lat),
                _match_axis(target_axes.lon, source_axes.lon, period=360),
            )
        case (ProjectedGrid() as target_axes, ProjectedGrid() as source_axes):
            if (
                _has_index_coordinates(target_axes) or _has_index_coordinates(source_axes)
            ) and target_axes.shape != source_axes.shape:
                return None
            (rows, row_drift), (columns, column_drift) = (
                _match_drifting_axis(target_axes.y, source_axes.y),
                _match_drifting_axis(target_axes.x, source_axes.x),
            )
            drift = max(row_drift, column_drift)
        case _:
            return _match_by_position(target, source)
    if rows is None or columns is None:
        return None
    index = combine_axis_indices(rows, columns, source.shape[1])
    if drift > 0:
        return PointMatch(index, partial(DRIFTING_COORDINATES.make_diagnostic, drift=drift))
    return PointMatch(index)


def combine_axis_indices(rows: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """Return the flat int32 index of each (row, column) in a grid of `width` columns, or -1 if either is."""
    indices = np.add.outer(rows.astype(np.int32) * np.int32(width), columns.astype(np.int32))
    indices[rows < 0] = indices[:, columns < 0] = -1
    return indices.ravel()


def _has_index_coordinates(grid: ProjectedGrid) -> bool:
    """Return whether the coordinates are only row and column numbers, which give no location."""
    return not grid.in_metres and all(np.array_equal(axis, np.arange(len(axis))) for axis in (grid.y, grid.x))


def _infer_axis_units(target: Grid, source: Grid) -> tuple[ProjectedGrid, ProjectedGrid] | None:
    """Read coordinates without units as metres or kilometres, if that makes the grids equal."""
    if not isinstance(target, ProjectedGrid) or not isinstance(source, ProjectedGrid):
        return None
    if (
        target.in_metres == source.in_metres
        or target.shape != source.shape
        or target.is_rotated
        or source.is_rotated
    ):
        return None
    for metres_per_unit in (1, 1000):
        scaled_target, scaled_source = (
            grid if grid.in_metres else ProjectedGrid(grid.y * metres_per_unit, grid.x * metres_per_unit)
            for grid in (target, source)
        )
        if np.allclose(np.sort(scaled_target.y), np.sort(scaled_source.y)) and np.allclose(
            np.sort(scaled_target.x), np.sort(scaled_source.x)
        ):
            return scaled_target, scaled_source
    return None


def _match_axis(target: np.ndarray, source: np.ndarray, period: float | None = None) -> np.ndarray | None:
    """Return the source index of each target coordinate (or -1), or None if the axes interleave."""
    order = order_longitudes(source) if period else np.argsort(source)
    centres = np.unwrap(source[order], period=period) if period else source[order]
    step = compute_spacing(
        np.unwrap(target[order_longitudes(target)], period=period) if period else np.sort(target)
    )
    if abs(step / compute_spacing(centres) - 1) > ROUNDING_TOLERANCE:
        return None
    if period:
        target = (target - centres[0]) % period + centres[0]
        order, centres = np.append(order, order[0]), np.append(centres, centres[0] + period)
    closest = np.searchsorted((centres[1:] + centres[:-1]) / 2, target)
    distance, step = np.abs(target - centres[closest]), np.fmax(step, compute_spacing(centres[: len(source)]))
    is_matched = distance <= np.fmax(ROUNDING_TOLERANCE * step, DEGREE_TOLERANCE)
    return (
        None if (~is_matched & (distance < 0.75 * step)).any() else np.where(is_matched, order[closest], -1)
    )


def _match_drifting_axis(target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray | None, float]:
    """Return the result of `_match_axis`, allowing for a drift, and the largest offset in cells.

    pysteps compresses n centres into the span of n − 1, which displaces both ends by half a cell.
    """
    index = _match_axis(target, source)
    if index is not None or min(len(target), len(source)) < 16:
        return index, 0.0
    step, source_step = (
        (target[-1] - target[0]) / (len(target) - 1),
        (source[-1] - source[0]) / (len(source) - 1),
    )
    if not 1e-6 < abs(abs(source_step / step) - 1) < 1.5 / min(len(target), len(source)):
        return None, 0.0
    middle = round((source.mean() - target[0]) / step - (len(source) - 1) / 2)
    index = np.arange(len(target)) - middle
    index = np.where(
        (index >= 0) & (index < len(source)), index if step * source_step > 0 else len(source) - 1 - index, -1
    )
    drift = np.abs(target - source[index])[index >= 0] / abs(step)
    return (
        (index, float(drift.max())) if drift.size and drift.max() <= 0.5 + ROUNDING_TOLERANCE else (None, 0.0)
    )


def _match_by_position(target: Grid, source: Grid) -> PointMatch | None:
    """Match cells by position, for a grid that is described only by the positions of its points."""
    has_no_axes = [
        isinstance(grid, PointGrid) or (isinstance(grid, ProjectedGrid) and not grid.has_projection)
        for grid in (target, source)
    ]
    if not any(has_no_axes) or not has_lat_lon(target) or not has_lat_lon(source):
        return None
    target_vectors, source_vectors = compute_grid_vectors(target), compute_grid_vectors(source)
    step, source_step = (
        np.nanmedian(compute_norms(np.diff(points, axis=0))) for points in (target_vectors, source_vectors)
    )
    if not 0.8 < step / source_step < 1.25:
        return None
    match_distance, conflict_distance = (
        max(ROUNDING_TOLERANCE * step, np.deg2rad(DEGREE_TOLERANCE)),
        0.6 * step,
    )
    # A few points usually reveal different cells, which avoids building the k-d tree.
    for point in target_vectors[:: len(target_vectors) // 5 + 1]:
        if (
            match_distance
            < compute_norms(source_vectors[np.nan_to_num(source_vectors @ point, nan=-1).argmax()] - point)
            < conflict_distance
        ):
            return None
    index, distance = find_nearest_points(source_vectors, target_vectors, within=conflict_distance)
    is_matched = distance <= match_distance
    return None if (~is_matched & (index >= 0)).any() or not is_matched.any() else PointMatch(index)


def crop_to_covered_points(grid: Grid, covered: np.ndarray) -> tuple[Grid, np.ndarray]:
    """Return the smallest subgrid that contains the `covered` points, and its flat indices in `grid`."""
    if len(grid.shape) == 1:
        flat_indices = np.flatnonzero(covered)
        shape: tuple[int, ...] = flat_indices.shape
    else:
        rows, columns = (np.flatnonzero(covered.reshape(grid.shape).any(axis=axis)) for axis in (1, 0))
        rows = np.arange(rows[0], rows[-1] + 1)
        if isinstance(grid, LatLonGrid):
            columns = columns[np.diff(grid.bounds[1])[columns, 0] > 0]
            columns = columns[order_longitudes(grid.lon[columns])]
        else:
            columns = np.arange(columns[0], columns[-1] + 1)
        flat_indices, shape = combine_axis_indices(rows, columns, grid.shape[1]), (len(rows), len(columns))
    if np.array_equal(flat_indices, np.arange(len(covered), dtype=np.int32)):
        return grid, flat_indices
    if isinstance(grid, LatLonGrid):
        bounds = (grid.bounds[0][rows], grid.bounds[1][columns])
        return LatLonGrid(grid.lat[rows], grid.lon[columns], bounds), flat_indices
    if isinstance(grid, ProjectedGrid):
        lat_lon = grid.explicit_lat_lon and (
            grid.explicit_lat_lon[0][flat_indices],
            grid.explicit_lat_lon[1][flat_indices],
        )
        return replace(grid, y=grid.y[rows], x=grid.x[columns], explicit_lat_lon=lat_lon), flat_indices
    area = grid.compute_area_weights() if grid.reduced_rows or grid.is_curvilinear else grid.area
    lat, lon, names, area, elevation = (
        None if values is None else values[flat_indices]
        for values in (grid.lat, grid.lon, grid.names, area, grid.elevation)
    )
    return PointGrid(shape, lat, lon, names, area, elevation), flat_indices
