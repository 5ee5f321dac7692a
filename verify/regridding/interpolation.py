"""Bilinear and nearest-neighbour weights, from the four source points around each target point."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regions.grids import (
    Grid,
    LatLonGrid,
    PointGrid,
    ProjectedGrid,
    ReducedGridRows,
    compute_spacing,
    order_longitudes,
)
from regions.sphere import build_kdtree, compute_norms, find_nearest_points
from verify.regridding.geometry import compute_grid_vectors, find_shared_axes, get_lat_lon_or_nan, has_cells
from verify.regridding.matching import combine_axis_indices
from verify.regridding.weights import RegridWeights

# The distance, in cells, by which a target point may lie beyond the outermost source centres.
CENTRE_MARGIN, EDGE_MARGIN = 1e-3, 0.5


@dataclass(frozen=True)
class AxisWeights:
    """The two indices along one axis that bracket each target point, and their weights, as (..., 2)."""

    indices: np.ndarray
    weights: np.ndarray  # both are zero for a point outside the axis

    @classmethod
    def from_positions(cls, position: np.ndarray, order: np.ndarray, margin: float) -> "AxisWeights":
        """Build the weights from fractional positions in `order`, the indices that sort the axis."""
        last = len(order) - 1
        is_inside = (position >= -margin) & (position <= last + margin)
        position = np.where(is_inside, position, 0).clip(0, last)
        below = position.astype(np.intp)
        above, fraction = np.minimum(below + 1, last), position - below
        weights = np.stack([1 - fraction, fraction], axis=-1) * is_inside[..., None]
        return cls(order[np.stack([below, above], axis=-1)], weights)


def compute_bilinear_weights(source: Grid, target: Grid) -> RegridWeights:
    """Return the (target point, source point) weights. Rows of points outside `source` are empty."""
    if not find_shared_axes(source, target):
        points, weights = _compute_stencil(source, target, CENTRE_MARGIN)
        return RegridWeights.from_matrix(_build_matrix(points, weights, math.prod(source.shape)))
    axes = _compute_row_column_weights(source, target, CENTRE_MARGIN)
    return RegridWeights(
        *(
            _build_matrix(axis.indices.reshape(-1, 2), axis.weights.reshape(-1, 2), size)
            for axis, size in zip(axes, source.shape, strict=True)
        )
    )


def _build_matrix(indices: np.ndarray, weights: np.ndarray, source_size: int) -> sparse.csr_array:
    is_used = weights > 0
    starts = np.append(0, np.cumsum(is_used.sum(axis=1)))
    return sparse.csr_array((weights[is_used], indices[is_used], starts), (len(indices), source_size))


def find_containing_cells(source: Grid, target: Grid) -> np.ndarray:
    """Return the index of the source cell that contains each target point, or -1."""
    if not has_cells(source):
        return _find_nearest_mesh_points(compute_grid_vectors(source), compute_grid_vectors(target))
    if not find_shared_axes(source, target):
        return _select_nearest(*_compute_stencil(source, target, EDGE_MARGIN))
    rows, columns = (
        _select_nearest(axis.indices.reshape(-1, 2), axis.weights.reshape(-1, 2))
        for axis in _compute_row_column_weights(source, target, EDGE_MARGIN)
    )
    return combine_axis_indices(rows, columns, source.shape[1])


def _select_nearest(indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.where(weights.any(axis=1), indices[np.arange(len(indices)), weights.argmax(axis=1)], -1)


def _find_nearest_mesh_points(mesh: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the nearest mesh point, or -1 if it is farther than its own third-nearest neighbour."""
    index, distance = find_nearest_points(mesh, targets)
    has_neighbor = index >= 0
    max_distance = build_kdtree(mesh[np.isfinite(mesh[:, 0])]).query(mesh[index[has_neighbor]], k=[4])[0][
        :, 0
    ]
    index[np.flatnonzero(has_neighbor)[distance[has_neighbor] > max_distance]] = -1
    return index


def _compute_stencil(source: Grid, target: Grid, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the four source indices and their weights for each target point, as (point, 4)."""
    if isinstance(source, PointGrid) and source.reduced_rows:
        return _compute_reduced_grid_stencil(
            source.reduced_rows, get_lat_lon_or_nan(source)[1], *get_lat_lon_or_nan(target), margin
        )
    rows, columns = _compute_row_column_weights(source, target, margin)
    corners = ((0, 0), (0, 1), (1, 0), (1, 1))
    points = [rows.indices[..., j] * source.shape[1] + columns.indices[..., i] for j, i in corners]
    weights = [rows.weights[..., j] * columns.weights[..., i] for j, i in corners]
    return np.stack(points, axis=-1).reshape(-1, 4), np.stack(weights, axis=-1).reshape(-1, 4)


def _compute_row_column_weights(source: Grid, target: Grid, margin: float) -> tuple[AxisWeights, AxisWeights]:
    """Return the weights along source rows and columns, which broadcast to the target points."""
    match find_shared_axes(source, target):
        case (LatLonGrid() as source_axes, LatLonGrid() as target_axes):
            return _compute_lat_lon_weights(source_axes, target_axes.lat[:, None], target_axes.lon, margin)
        case (ProjectedGrid() as source_axes, ProjectedGrid() as target_axes):
            return _compute_axis_weights(
                source_axes.y, target_axes.y[:, None], margin
            ), _compute_axis_weights(source_axes.x, target_axes.x, margin)
    if isinstance(source, LatLonGrid):
        return _compute_lat_lon_weights(source, *get_lat_lon_or_nan(target), margin)
    if isinstance(source, ProjectedGrid) and source.has_projection:
        y, x = source.project_lat_lon(*get_lat_lon_or_nan(target))
        if source.is_rotated:
            return _compute_lat_lon_weights(LatLonGrid(source.y, source.x), y, x, margin)
        return _compute_axis_weights(source.y, y, margin), _compute_axis_weights(source.x, x, margin)
    return _compute_curvilinear_weights(
        compute_grid_vectors(source).reshape(*source.shape, 3), compute_grid_vectors(target), margin
    )


def _compute_fractional_indices(ascending: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return fractional indices into `ascending`, extrapolated by one step beyond each end."""
    first, last = np.diff(ascending)[[0, -1]] if len(ascending) > 1 else (0.1, 0.1)
    extended = np.concatenate([[ascending[0] - first], ascending, [ascending[-1] + last]])
    return np.interp(targets, extended, np.arange(-1.0, len(ascending) + 1))


def _compute_axis_weights(centres: np.ndarray, targets: np.ndarray, margin: float) -> AxisWeights:
    order = np.argsort(centres)
    return AxisWeights.from_positions(_compute_fractional_indices(centres[order], targets), order, margin)


def _compute_latitude_weights(
    centres: np.ndarray, lat: np.ndarray, margin: float, is_periodic: bool
) -> AxisWeights:
    """Return latitude weights, in which a periodic row next to a pole also covers the polar cap."""
    south, north, step = centres.min(), centres.max(), compute_spacing(centres)
    if is_periodic:
        lat = lat.clip(south if south - step < -89.99 else -90, north if north + step > 89.99 else 90)
    return _compute_axis_weights(centres, lat, margin)


def _compute_lat_lon_weights(
    grid: LatLonGrid, lat: np.ndarray, lon: np.ndarray, margin: float
) -> tuple[AxisWeights, AxisWeights]:
    order = order_longitudes(grid.lon)
    eastward = (grid.lon[order] - grid.lon[order[0]]) % 360
    is_periodic = LatLonGrid(grid.lat, eastward).is_periodic
    if is_periodic:
        order, eastward = np.append(order, order[0]), np.append(eastward, 360)
    west = (360 - eastward[-1]) / 2  # an outside point is measured from the nearer edge
    targets = (np.where(np.isfinite(lon), lon, np.nan) - grid.lon[order[0]] + west) % 360 - west
    return _compute_latitude_weights(grid.lat, lat, margin, is_periodic), AxisWeights.from_positions(
        _compute_fractional_indices(eastward, targets), order, margin
    )


def _compute_reduced_grid_stencil(
    rows: ReducedGridRows, source_lon: np.ndarray, lat: np.ndarray, lon: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate linearly along the two bracketing rows of a reduced grid, and then between them."""
    is_periodic = rows.steps * (rows.counts + 0.5) > 360
    row_weights = _compute_latitude_weights(rows.lat, lat, margin, bool(is_periodic.all()))
    starts, counts, steps, is_periodic = (
        a[row_weights.indices] for a in (rows.starts, rows.counts, rows.steps, is_periodic)
    )
    position = np.nan_to_num((lon[:, None] - source_lon[starts] + steps / 2) % 360 / steps - 0.5)
    is_inside = is_periodic | ((position >= -margin) & (position <= counts - 1 + margin))
    position = np.where(is_periodic, position, position.clip(0, counts - 1))
    below = np.floor(position).astype(np.intp)
    fraction, weight = position - below, row_weights.weights * is_inside * np.isfinite(lon)[:, None]
    points = np.hstack([starts + below % counts, starts + (below + 1) % counts])
    return points, np.hstack([weight * (1 - fraction), weight * fraction])


def _compute_curvilinear_weights(
    centres: np.ndarray, targets: np.ndarray, margin: float
) -> tuple[AxisWeights, AxisWeights]:
    """Solve for the fractional row and column by Newton's method, starting at the nearest centre."""
    rows, columns = np.arange(centres.shape[0]), np.arange(centres.shape[1])
    max_diagonal = np.nanmax(compute_norms(centres[1:, 1:] - centres[:-1, :-1]))
    start = find_nearest_points(centres.reshape(-1, 3), targets, within=2 * max_diagonal)[0]
    candidates = np.flatnonzero(start >= 0)
    row, column = (steps.astype(np.float64) for steps in np.divmod(start[candidates], len(columns)))
    seam_width, column_width = (np.nanmedian(compute_norms(centres[:, k] - centres[:, 0])) for k in (-1, 1))
    is_periodic = len(columns) > 3 and 0.5 * column_width < seam_width < 1.5 * column_width
    if is_periodic:
        columns = np.append(columns, 0)
    for _ in range(6):
        j = np.nan_to_num(row).clip(0, len(rows) - 2).astype(np.intp)
        i = np.nan_to_num(column).clip(0, len(columns) - 2).astype(np.intp)
        a, b, c, d = (centres[j + dj, columns[i + di]] for dj in (0, 1) for di in (0, 1))
        s, t = (row - j)[:, None], (column - i)[:, None]
        row_tangent, column_tangent = (c - a) * (1 - t) + (d - b) * t, (b - a) * (1 - s) + (d - c) * s
        estimate = a + (b - a) * t + row_tangent * s
        # Cramer's rule for the step that moves `estimate` onto the ray through the target point.
        normals = np.cross(column_tangent, targets[candidates]), np.cross(targets[candidates], row_tangent)
        with np.errstate(all="ignore"):
            volume = np.einsum("ij,ij->i", row_tangent, normals[0])
            steps = [(-np.einsum("ij,ij->i", estimate, normal) / volume).clip(-2, 2) for normal in normals]
        row, column = row + steps[0], column + steps[1]
        column = column % (len(columns) - 1) if is_periodic else column
    position = np.full((2, len(targets)), np.nan)
    position[:, candidates] = np.where(np.abs(steps).max(axis=0) < 0.01, [row, column], np.nan)
    return AxisWeights.from_positions(position[0], rows, margin), AxisWeights.from_positions(
        position[1], columns, margin
    )
