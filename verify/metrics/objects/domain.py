"""The part of a grid in which objects are scored, and the attribution of objects to regions."""

import numpy as np

from regions.grids import Grid
from regions.partition import Partition
from regions.sphere import compute_norms
from verify.metrics.objects.geometry import EARTH_RADIUS_KM, GridGeometry, has_length_unit
from verify.metrics.objects.labelling import LabelledPoints, label_objects

# A gap of at most this many points, such as removed clutter, cannot hide an object.
MAX_SMALL_GAP_POINTS = 9


def find_unsupported_grid_reason(grid: Grid, spacing_km: float | None) -> str | None:
    if len(grid.shape) != 2 or min(grid.shape) < 2:
        return f"objects need rows and columns, not a {grid}"
    if spacing_km is None and not has_length_unit(grid):
        return f"the {grid} has no length unit; add the metric's setting  spacing_km"
    return None


def find_large_gaps(valid: np.ndarray) -> np.ndarray:
    """Return a mask of the points in gaps of more than `MAX_SMALL_GAP_POINTS` points."""
    if valid.all():
        return ~valid
    gaps = label_objects(~valid)
    return gaps.select_objects(gaps.sizes > MAX_SMALL_GAP_POINTS).to_image(valid.shape) >= 0


def find_interior(gaps: np.ndarray, margin: int, geometry: GridGeometry) -> np.ndarray:
    """Return a flat mask of the points with no gap and no domain edge within `margin` rows and columns."""
    from scipy.ndimage import maximum_filter1d

    size = 2 * min(margin, max(gaps.shape)) + 1
    corner_heights = geometry.locate_points(np.array([0, gaps.size - 1]))[0][:, 2]
    is_global = geometry.is_periodic and bool((np.abs(corner_heights) > 0.99 * EARTH_RADIUS_KM).all())
    near = maximum_filter1d(gaps, size, axis=1, mode="wrap" if geometry.is_periodic else "constant", cval=1)
    return ~maximum_filter1d(near, size, axis=0, mode="constant", cval=not is_global).ravel()


def find_anchor_points(objects: LabelledPoints, offsets: np.ndarray) -> np.ndarray:
    """Return each object's point nearest to its centroid, given each point's offset from the centroid."""
    proximity = -compute_norms(offsets)
    is_nearest = proximity == objects.find_maxima(proximity)[objects.labels]
    return objects.points[is_nearest][np.unique(objects.labels[is_nearest], return_index=True)[1]]


def sum_by_region(partition: Partition, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add (object, sum) `values` in every region that contains the object's point. Return (region, sum)."""
    starts, stops, groups = partition.runs.astype(np.intp).T
    by_group = np.zeros((len(partition.membership), values.shape[1]))
    runs = np.searchsorted(starts, points, side="right") - 1
    is_inside = points < np.append(stops, 0)[runs]
    np.add.at(by_group, groups[runs[is_inside]], values[is_inside])
    by_region = np.zeros((len(partition.names), values.shape[1]))
    group_indices, region_indices = partition.group_region_pairs.T
    np.add.at(by_region, region_indices, by_group[group_indices])
    return by_region
