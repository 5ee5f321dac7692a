"""Conservative regridding weights: the fraction of each target cell's area that each source cell covers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from regions.grids import Grid, LatLonGrid, PointGrid, ProjectedGrid, compute_axis_bounds, compute_cell_edges
from regions.sphere import build_kdtree, compute_cell_vertices, to_quadrilaterals, to_unit_vectors
from verify.kernels.regridding import compute_clip_polygons, compute_enclosing_circles, compute_overlap_areas
from verify.regridding.geometry import compute_grid_vectors, find_shared_axes, get_lat_lon_or_nan, has_cells
from verify.regridding.interpolation import find_containing_cells
from verify.regridding.weights import RegridWeights

# The number of cells whose corners are processed together, small enough to fit in the CPU cache.
CELL_BATCH_SIZE = 32_768


def compute_conservative_weights(source: Grid, target: Grid) -> RegridWeights:
    """Return the (target point, source point) matrix w[t, s] = area(t ∩ s) / area(t).

    This is first-order conservative remapping (Jones 1999, Monthly Weather Review 127, 2204-2210). A row
    sums to the fraction of the target cell that the source grid covers.
    """
    if not has_cells(source):
        return RegridWeights.from_matrix(_compute_mesh_weights(source, target))
    match find_shared_axes(source, target):
        case (LatLonGrid() as source_axes, LatLonGrid() as target_axes):
            rows = _compute_interval_overlaps(
                *(np.sin(np.deg2rad(grid.bounds[0])) for grid in (source_axes, target_axes))
            )
            columns = _compute_longitude_overlaps(source_axes.bounds[1], target_axes.bounds[1])
        case (ProjectedGrid() as source_axes, ProjectedGrid() as target_axes):
            rows = _compute_interval_overlaps(
                compute_axis_bounds(source_axes.y), compute_axis_bounds(target_axes.y)
            )
            columns = _compute_interval_overlaps(
                compute_axis_bounds(source_axes.x), compute_axis_bounds(target_axes.x)
            )
        case _:
            return RegridWeights.from_matrix(_compute_clipped_weights(source, target))
    return RegridWeights(rows, columns)


def _compute_mesh_weights(mesh: Grid, target: Grid) -> sparse.csr_array:
    """Return (target point, mesh point) weights: the area mean of the mesh points in each target cell.

    A cell that contains no mesh point takes the nearest one. A cell centered outside the mesh has no weights.
    """
    nearest, cells, areas = (
        find_containing_cells(mesh, target),
        find_containing_cells(target, mesh),
        mesh.compute_area_weights(),
    )
    points = np.flatnonzero((cells >= 0) & (nearest[cells] >= 0) & (areas > 0))
    totals = np.bincount(cells[points], areas[points], minlength=len(nearest))
    empty = np.flatnonzero((totals == 0) & (nearest >= 0))
    weights = np.concatenate([areas[points] / totals[cells[points]], np.ones(len(empty))])
    indices = np.concatenate([cells[points], empty]), np.concatenate([points, nearest[empty]])
    return sparse.csr_array((weights, indices), shape=(len(nearest), len(cells)))


def _compute_interval_overlaps(source_bounds: np.ndarray, target_bounds: np.ndarray) -> sparse.csr_array:
    """Return the fraction of each target (lower, upper) interval that each source interval covers."""
    order = np.flatnonzero(source_bounds[:, 1] > source_bounds[:, 0])
    order = order[np.argsort(source_bounds[order, 0])]
    first = np.searchsorted(source_bounds[order, 1], target_bounds[:, 0], side="right")
    counts = (np.searchsorted(source_bounds[order, 0], target_bounds[:, 1]) - first).clip(min=0) * (
        target_bounds[:, 1] > target_bounds[:, 0]
    )
    rows = np.repeat(np.arange(len(target_bounds)), counts)
    columns = order[np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts - first, counts)]
    overlaps = np.minimum(source_bounds[columns, 1], target_bounds[rows, 1]) - np.maximum(
        source_bounds[columns, 0], target_bounds[rows, 0]
    )
    indices = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array(
        (overlaps / np.diff(target_bounds)[rows, 0], indices), shape=(len(target_bounds), len(source_bounds))
    )


def _compute_longitude_overlaps(source_bounds: np.ndarray, target_bounds: np.ndarray) -> sparse.csr_array:
    """Return the overlap fractions of longitude intervals, which repeat every 360°."""
    source_bounds, target_bounds = (
        bounds - bounds[:, :1] // 360 * 360 for bounds in (source_bounds, target_bounds)
    )
    return (
        _compute_interval_overlaps(source_bounds - 360, target_bounds)
        + _compute_interval_overlaps(source_bounds, target_bounds)
        + _compute_interval_overlaps(source_bounds + 360, target_bounds)
    )


def _compute_clipped_weights(source: Grid, target: Grid) -> sparse.csr_array:
    """Compute the weights between arbitrary grids by clipping their spherical quadrilaterals."""
    target_cells = np.concatenate(list(_iter_cell_corners(target)))
    areas, normals = np.empty(len(target_cells)), np.empty_like(target_cells)
    compute_clip_polygons(target_cells, areas, normals)
    target_groups = list(_group_cells_by_size(target_cells))
    blocks = []
    for source_cells in _iter_cell_corners(source):
        pairs = [np.empty((2, 0), np.intp)]
        for source_members, source_tree, source_radius in _group_cells_by_size(source_cells):
            for target_members, target_tree, target_radius in target_groups:
                neighbors = source_tree.sparse_distance_matrix(
                    target_tree, source_radius + target_radius, output_type="ndarray"
                )
                pairs.append(np.array([source_members[neighbors["i"]], target_members[neighbors["j"]]]))
        source_indices, target_indices = np.concatenate(pairs, axis=1)
        fractions = np.empty(len(source_indices))
        compute_overlap_areas(source_cells, normals, source_indices, target_indices, fractions)
        fractions /= areas[target_indices]
        is_overlap = fractions > 1e-10
        indices = (target_indices[is_overlap].astype(np.int32), source_indices[is_overlap].astype(np.int32))
        blocks.append(
            sparse.csc_array((fractions[is_overlap], indices), shape=(len(target_cells), len(source_cells)))
        )
    return sparse.csr_array(sparse.hstack(blocks, format="csc"))


def _group_cells_by_size(cells: np.ndarray) -> Iterator[tuple[np.ndarray, Any, float]]:
    """Yield the indices, a k-d tree of the centres and the largest radius of each class of cell size.

    With a single search radius, a few large cells would make every cell a neighbour of every other.
    """
    centres, radii = np.empty((len(cells), 3)), np.empty(len(cells))
    compute_enclosing_circles(cells, centres, radii)
    nondegenerate = np.flatnonzero(radii > 0)
    size_classes = np.floor(np.log2(radii[nondegenerate]))
    for size_class in np.unique(size_classes):
        members = nondegenerate[size_classes == size_class]
        yield members, build_kdtree(centres[members]), radii[members].max()


def _iter_cell_corners(grid: Grid) -> Iterator[np.ndarray]:
    """Yield the corners of the cells of `grid` as (cell, 4, 3) unit vectors, in batches."""
    if isinstance(grid, LatLonGrid) or (isinstance(grid, PointGrid) and grid.reduced_rows):
        for start in range(0, math.prod(grid.shape), CELL_BATCH_SIZE):
            lat, lon = _get_cell_bounds(
                grid, np.arange(start, min(start + CELL_BATCH_SIZE, math.prod(grid.shape)))
            )
            yield to_unit_vectors(lat[:, :, None], lon[:, None]).reshape(-1, 4, 3).take([0, 1, 3, 2], axis=1)
        return
    if isinstance(grid, ProjectedGrid) and grid.has_projection:
        y, x = np.meshgrid(compute_cell_edges(grid.y), compute_cell_edges(grid.x), indexing="ij")
        vertices = to_unit_vectors(*grid.to_lat_lon(y, x))
    else:
        vertices = compute_cell_vertices(compute_grid_vectors(grid).reshape(*grid.shape, 3))
    step = max(1, CELL_BATCH_SIZE // grid.shape[1])
    for row in range(0, grid.shape[0], step):
        yield to_quadrilaterals(vertices[row : row + step + 1])


def _get_cell_bounds(grid: LatLonGrid | PointGrid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude bounds and the longitude bounds of the cells with the flat indices `points`."""
    if isinstance(grid, LatLonGrid):
        return grid.bounds[0][points // len(grid.lon)], grid.bounds[1][points % len(grid.lon)]
    assert grid.reduced_rows
    row = np.searchsorted(grid.reduced_rows.starts, points, side="right") - 1
    lon = get_lat_lon_or_nan(grid)[1][points, None] + grid.reduced_rows.steps[row, None] * [-0.5, 0.5]
    return grid.reduced_rows.bounds[row], lon
