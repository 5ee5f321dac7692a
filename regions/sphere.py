"""Geometry with unit vectors on the sphere, which needs no special case for the poles or the date line."""

from typing import Any

import numpy as np

EARTH_RADIUS = 6_371_000.0


def to_unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Convert broadcastable arrays in degrees to vectors (..., 3), which are NaN for unknown positions."""
    lat, lon = (np.deg2rad(np.where(np.isfinite(a), a, np.nan), dtype=np.float64) for a in (lat, lon))
    axis_distance, height = np.cos(lat), np.where(np.isnan(lon), np.nan, np.sin(lat))
    return np.stack([axis_distance * np.cos(lon), axis_distance * np.sin(lon), height], axis=-1)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def compute_chord_length(kilometres: float) -> float:
    """Return the chord between two unit vectors whose great-circle distance on the Earth is `kilometres`."""
    return float(2 * np.sin(min(1000 * kilometres / EARTH_RADIUS, np.pi) / 2))


def build_kdtree(vectors: np.ndarray) -> Any:
    """Build a SciPy KDTree with the options that minimize construction time."""
    from scipy.spatial import KDTree

    # Points without a position are moved far from the sphere, so that no query returns them.
    return KDTree(np.nan_to_num(vectors, nan=9.0), balanced_tree=False, compact_nodes=False)


def find_nearest_points(
    candidates: np.ndarray, queries: np.ndarray, within: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index and chord distance of the candidate nearest to each query vector.

    They are -1 and infinity if no candidate lies within the chord distance `within`.
    """
    valid_candidates, valid_queries = (
        np.flatnonzero(np.isfinite(vectors[:, 0])) for vectors in (candidates, queries)
    )
    index, distance = np.full(len(queries), -1), np.full(len(queries), np.inf)
    distance[valid_queries], nearest = build_kdtree(candidates[valid_candidates]).query(
        queries[valid_queries], distance_upper_bound=within
    )
    index[valid_queries] = np.append(valid_candidates, -1)[nearest]
    return index, distance


def compute_cell_vertices(centres: np.ndarray) -> np.ndarray:
    """Return the (rows + 1, columns + 1, 3) vertices of the cells around (rows, columns, 3) centres."""
    for axis in (0, 1):
        axis_first = np.moveaxis(centres, axis, 0)
        padded = np.concatenate(
            [2 * axis_first[:1] - axis_first[1:2], axis_first, 2 * axis_first[-1:] - axis_first[-2:-1]]
        )
        centres = np.moveaxis(padded[1:] + padded[:-1], 0, axis)
    return centres / compute_norms(centres)[..., None]


def to_quadrilaterals(vertices: np.ndarray) -> np.ndarray:
    """Convert a lattice of vertices to (cell, 4, 3), ordered around each cell."""
    corners = (vertices[:-1, :-1], vertices[:-1, 1:], vertices[1:, 1:], vertices[1:, :-1])
    return np.stack(corners, axis=2).reshape(-1, 4, 3)


def compute_cell_areas(vertices: np.ndarray) -> np.ndarray:
    """Return each cell's area in steradians, from its diagonals, or 0 if a vertex is unknown."""
    diagonals = (vertices[1:, 1:] - vertices[:-1, :-1], vertices[1:, :-1] - vertices[:-1, 1:])
    return np.nan_to_num(compute_norms(np.cross(*diagonals)).ravel() / 2)
