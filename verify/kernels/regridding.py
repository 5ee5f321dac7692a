"""Kernels that apply regridding weights, and that compute the overlap areas of cells on the unit sphere."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel
from verify.kernels.validity import MAX_VALID_MAGNITUDE, is_infinite

# One half, minus the rounding error of coordinates that are stored as float32.
MIN_VALID_FRACTION = 0.5 - 1e-4
# The row starts, column indices and values of a sparse matrix.
CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


@compile_kernel
def apply_regrid_weights(
    values: np.ndarray,
    rows: CsrArrays,
    columns: CsrArrays,
    source_width: int,
    target_indices: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weighted mean of the valid source values for each of `target_indices`.

    The weights are the Kronecker product of the matrices `rows` and `columns`, and `source_width` is the
    number of source columns. A target is NaN if its index is -1 or less than half of its weight is valid.
    An infinite source point makes its target infinite, so that valid neighbours cannot hide it.
    """
    (row_starts, source_rows, row_weights), (starts, sources, weights) = rows, columns
    target_width, y = len(starts) - 1, 0
    for row in range(len(values)):
        field = values[row]
        for p in range(len(target_indices)):
            total, valid_weight, infinite = 0.0, 0.0, False
            if target_indices[p] >= 0:
                if not 0 <= target_indices[p] - y * target_width < target_width:
                    y = target_indices[p] // target_width
                x = np.uint64(target_indices[p] - y * target_width)
                for j in range(np.uint64(row_starts[y]), np.uint64(row_starts[y + 1])):
                    offset = source_rows[j] * source_width
                    for k in range(np.uint64(starts[x]), np.uint64(starts[x + np.uint64(1)])):
                        value, weight = field[np.uint64(offset + sources[k])], row_weights[j] * weights[k]
                        is_valid = abs(value) < MAX_VALID_MAGNITUDE
                        total += weight * value if is_valid else 0.0
                        valid_weight += weight if is_valid else 0.0
                        if not is_valid:
                            infinite |= is_infinite(value) & (weight > 0)
            out[row, p] = (
                np.inf if infinite else total / valid_weight if valid_weight >= MIN_VALID_FRACTION else np.nan
            )


@compile_inner
def _compute_triple_product(points: np.ndarray, a: int, b: int, x: float, y: float, z: float) -> float:
    """Return points[a] · (points[b] × (x, y, z)), whose sign gives the side of the great circle a-b."""
    ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
    # Subtracting first avoids the cancellation in products of nearly equal vectors.
    bx, by, bz = points[b, 0] - ax, points[b, 1] - ay, points[b, 2] - az
    x, y, z = x - ax, y - ay, z - az
    return ax * (by * z - bz * y) + ay * (bz * x - bx * z) + az * (bx * y - by * x)


@compile_inner
def _compute_signed_area(polygon: np.ndarray, count: int) -> float:
    area = 0.0
    for k in range(1, count - 1):
        cosines = 1.0
        for a, b in ((0, k), (k, k + 1), (k + 1, 0)):
            for axis in range(3):
                cosines += polygon[a, axis] * polygon[b, axis]
        triple_product = _compute_triple_product(
            polygon, 0, k, polygon[k + 1, 0], polygon[k + 1, 1], polygon[k + 1, 2]
        )
        area += 2 * np.arctan(triple_product / cosines)
    return area


@compile_kernel
def compute_enclosing_circles(cells: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> None:
    """Write the centre and chord radius of each quadrilateral in `cells` (cell, 4, 3).

    The radius is 0 for a cell with no area.
    """
    for c in range(len(cells)):
        x = y = z = max_squared_distance = 0.0
        for k in range(4):
            x, y, z = x + cells[c, k, 0], y + cells[c, k, 1], z + cells[c, k, 2]
        scale = 1 / np.sqrt(x * x + y * y + z * z)
        x, y, z = x * scale, y * scale, z * scale
        for k in range(4):
            squared = (cells[c, k, 0] - x) ** 2 + (cells[c, k, 1] - y) ** 2 + (cells[c, k, 2] - z) ** 2
            max_squared_distance = max(max_squared_distance, squared)
        area = _compute_triple_product(cells[c], 0, 1, x, y, z) + _compute_triple_product(
            cells[c], 2, 3, x, y, z
        )
        centres[c, 0], centres[c, 1], centres[c, 2] = x, y, z
        radii[c] = np.sqrt(max_squared_distance) if abs(area) > 1e-21 else 0.0


@compile_kernel
def compute_clip_polygons(clip_polygons: np.ndarray, areas: np.ndarray, normals: np.ndarray) -> None:
    """Write the area of each convex (4, 3) quadrilateral and the inward normals of its edges."""
    for w in range(len(clip_polygons)):
        clip_polygon = clip_polygons[w]
        area = _compute_signed_area(clip_polygon, 4)
        areas[w] = abs(area)
        for edge in range(4):
            end, edge_length = (edge + 1) % 4, 0.0
            for axis in range(3):
                edge_length += abs(clip_polygon[end, axis] - clip_polygon[edge, axis])
            for axis in range(3):
                i, j = (axis + 1) % 3, (axis + 2) % 3
                normal = clip_polygon[edge, i] * (clip_polygon[end, j] - clip_polygon[edge, j])
                normal -= clip_polygon[edge, j] * (clip_polygon[end, i] - clip_polygon[edge, i])
                # At a pole an edge degenerates to a point, and clips nothing.
                normals[w, edge, axis] = np.sign(area) * normal if edge_length > 1e-12 else 0.0


@compile_kernel
def compute_overlap_areas(
    cells: np.ndarray,
    normals: np.ndarray,
    cell_indices: np.ndarray,
    clip_indices: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the intersection area of each pair of a cell and a clip polygon.

    The cell is clipped by the great circle of each edge of the polygon (Sutherland-Hodgman algorithm).
    """
    polygon, clipped, side = np.empty((64, 3)), np.empty((64, 3)), np.empty(64)
    for pair in range(len(out)):
        cell, clip_polygon, count = cell_indices[pair], clip_indices[pair], 4
        for k in range(4):
            for axis in range(3):
                polygon[k, axis] = cells[cell, k, axis]
        for edge in range(4):
            x, y, z = (
                normals[clip_polygon, edge, 0],
                normals[clip_polygon, edge, 1],
                normals[clip_polygon, edge, 2],
            )
            inside_count = 0
            for k in range(count):
                side[k] = x * polygon[k, 0] + y * polygon[k, 1] + z * polygon[k, 2]
                inside_count += side[k] >= 0
            if inside_count == count:
                continue
            clipped_count = 0
            for k in range(count if inside_count else 0):
                next_vertex = k + 1 if k + 1 < count else 0
                if side[k] >= 0:
                    for axis in range(3):
                        clipped[clipped_count, axis] = polygon[k, axis]
                    clipped_count += 1
                if (side[k] >= 0) != (side[next_vertex] >= 0):
                    fraction, norm = side[k] / (side[k] - side[next_vertex]), 0.0
                    for axis in range(3):
                        step = polygon[next_vertex, axis] - polygon[k, axis]
                        clipped[clipped_count, axis] = polygon[k, axis] + fraction * step
                        norm += clipped[clipped_count, axis] ** 2
                    for axis in range(3):
                        clipped[clipped_count, axis] /= np.sqrt(norm)
                    clipped_count += 1
            count = clipped_count
            for k in range(count):
                for axis in range(3):
                    polygon[k, axis] = clipped[k, axis]
        out[pair] = abs(_compute_signed_area(polygon, count))
