"""Weighting schemes, which assign each point a weight from its location."""

from collections.abc import Callable

import numpy as np

from regions.errors import RegionError
from regions.point_index import PointIndex
from regions.sphere import build_kdtree, compute_chord_length

# The width of the Gaussian kernel of the station density: 0.75° of arc.
DENSITY_KM = 83.4
# Beyond this many widths a neighbour adds less than 1e-7.
DENSITY_CUTOFF_WIDTHS = 4
MAX_NEIGHBOURS = 100_000_000


def compute_cosine_latitude_weights(point_index: PointIndex) -> np.ndarray:
    lat = point_index.lat_lon[0]
    return np.where(np.abs(lat) < 90, np.cos(np.deg2rad(lat)), 0.0)


def compute_inverse_density_weights(point_index: PointIndex) -> np.ndarray:
    """Return 1 / Σ exp(−(d / 83.4 km)²) for each station, where d is the distance to every station.

    These weights keep a dense network from dominating a sparse one.
    """
    width = compute_chord_length(DENSITY_KM)
    tree = build_kdtree(point_index.vectors)
    if point_index.has_areas or tree.count_neighbors(tree, DENSITY_CUTOFF_WIDTHS * width) > MAX_NEIGHBOURS:
        raise RegionError(
            f"weights: station-density applies to stations, not to a {point_index.grid}. Use  weights: area."
        )
    density = np.zeros(len(point_index))
    for start in range(0, len(point_index), 1024):
        batch_tree = build_kdtree(tree.data[start : start + 1024])
        pairs = batch_tree.sparse_distance_matrix(tree, DENSITY_CUTOFF_WIDTHS * width, output_type="ndarray")
        density[start : start + 1024] = np.bincount(pairs["i"], np.exp(-((pairs["v"] / width) ** 2)))
    return 1 / density


WEIGHTING_SCHEMES: dict[str, Callable[[PointIndex], np.ndarray]] = {
    "area": lambda point_index: point_index.areas,
    "equal": lambda point_index: np.ones(len(point_index)),
    "cos-lat": compute_cosine_latitude_weights,
    "station-density": compute_inverse_density_weights,
}
