"""MODE's total interest of pairs of objects, with the default weights and interest maps of MET.

The total interest is Σ w·C·I / Σ w·C over five attributes, each with a weight w, a confidence C and a
piecewise-linear interest I (Davis et al. 2009). MET's distances are for a 4 km grid; here they are in cells.
"""

from typing import NamedTuple

import numpy as np

from regions.sphere import compute_norms
from verify.metrics.objects.geometry import GridGeometry
from verify.metrics.objects.identification import FieldObjects


class InterestMap(NamedTuple):
    weight: float
    attribute_values: tuple[float, ...]
    interests: tuple[float, ...]


CENTROID_DISTANCE = InterestMap(2, (15, 150), (1, 0))
BOUNDARY_DISTANCE = InterestMap(4, (0, 100), (1, 0))
ANGLE_DIFFERENCE = InterestMap(1, (30, 90), (1, 0))
AREA_RATIO = InterestMap(1, (0, 0.8), (0, 1))
INTERSECTION_RATIO = InterestMap(2, (0, 0.1, 0.25), (0, 0.5, 1))
# Pairs whose centroids are more cells apart than this never match.
MAX_CENTROID_DISTANCE = 200


class ObjectMatches(NamedTuple):
    """The matched pairs, as parallel arrays. An object can be in several pairs."""

    observed: np.ndarray
    forecast: np.ndarray
    interest: np.ndarray
    centroid_distance: np.ndarray  # km


def match_objects(
    observed: FieldObjects,
    forecast: FieldObjects,
    geometry: GridGeometry,
    spacing: float,
    min_interest: float,
) -> ObjectMatches:
    """Return the pairs whose total interest reaches `min_interest`. `spacing` is one cell's size in km."""
    # Disjoint objects have at most the total interest (4 + 4·I) / 10, where I is that of their boundaries.
    max_separation = BOUNDARY_DISTANCE.attribute_values[1] * (2 - 2.5 * min_interest) * spacing
    keys, separations, intersections = _find_candidates(observed, forecast, max(max_separation, 0) + 1e-6)
    first, second = np.divmod(keys, max(forecast.labelled.count, 1))
    smaller, larger = np.sort([observed.areas[first], forecast.areas[second]], axis=0)
    distances = geometry.compute_distances(observed.centroids[first], forecast.centroids[second])
    cosines = np.abs((observed.axes[first] * forecast.axes[second]).sum(axis=1)).clip(max=1)
    aspect_ratios = np.array([observed.aspect_ratios[first], forecast.aspect_ratios[second]])
    angle_confidence = np.sqrt((((aspect_ratios - 1) ** 2 / (aspect_ratios**2 + 1)) ** 0.3).prod(axis=0))
    terms = (
        (CENTROID_DISTANCE, distances / spacing, smaller / larger),
        (BOUNDARY_DISTANCE, geometry.convert_chords(separations) / spacing, 1.0),
        (ANGLE_DIFFERENCE, np.rad2deg(np.arccos(cosines)), angle_confidence),
        (AREA_RATIO, smaller / larger, 1.0),
        (INTERSECTION_RATIO, intersections / smaller, 1.0),
    )
    weighted_interest, total_weight = np.zeros((2, len(keys)))
    for (weight, attribute_values, interests), values, confidence in terms:
        weighted_interest += weight * confidence * np.interp(values, attribute_values, interests)
        total_weight += weight * confidence
    interest = weighted_interest / total_weight
    is_match = (interest >= min_interest - 1e-12) & (distances <= MAX_CENTROID_DISTANCE * spacing)
    return ObjectMatches(first[is_match], second[is_match], interest[is_match], distances[is_match])


def _find_candidates(
    observed: FieldObjects, forecast: FieldObjects, max_separation: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the key, boundary distance and shared area of each pair of overlapping or nearby objects."""
    from scipy.spatial import KDTree

    forecast_count = forecast.labelled.count
    _, first, second = np.intersect1d(
        observed.labelled.points, forecast.labelled.points, assume_unique=True, return_indices=True
    )
    overlap_keys, inverse = np.unique(
        observed.labelled.labels[first] * forecast_count + forecast.labelled.labels[second],
        return_inverse=True,
    )
    shared_areas = np.bincount(inverse, observed.point_areas[first])
    keys, distances = [overlap_keys], [np.zeros(len(overlap_keys))]
    forecast_tree = KDTree(forecast.boundary_positions)
    for label, tree in enumerate(observed.boundary_trees if forecast_count else ()):
        centre, radius = (tree.maxes + tree.mins) / 2, compute_norms(tree.maxes - tree.mins) / 2
        nearby = np.array(forecast_tree.query_ball_point(centre, radius + max_separation), np.intp)
        separations = tree.query(forecast.boundary_positions[nearby], distance_upper_bound=max_separation)[0]
        order = np.argsort(separations)[: np.isfinite(separations).sum()]
        partners, nearest = np.unique(forecast.boundary_labels[nearby[order]], return_index=True)
        keys.append(label * forecast_count + partners)
        distances.append(separations[order[nearest]])
    # An overlap comes first, so its distance of 0 is the one that is kept.
    unique_keys, indices = np.unique(np.concatenate(keys), return_index=True)
    intersections = np.zeros(len(unique_keys))
    intersections[np.searchsorted(unique_keys, overlap_keys)] = shared_areas
    return unique_keys, np.concatenate(distances)[indices], intersections
