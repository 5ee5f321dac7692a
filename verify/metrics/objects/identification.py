"""Identification of objects by smoothing and a threshold, and their attributes (Davis et al. 2006)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from verify.metrics.objects.domain import find_anchor_points
from verify.metrics.objects.geometry import GridGeometry
from verify.metrics.objects.labelling import LabelledPoints


def sum_over_disks(values: np.ndarray, radius: int, periodic: bool) -> np.ndarray:
    """Return the sum of `values` within `radius` cells of each point. Points beyond the edges add nothing."""
    rows, columns = values.shape
    padded = np.pad(values, ((0, 0), (radius + 1, radius)), "wrap" if periodic else "constant")
    cumulative, total = padded.cumsum(axis=1, dtype=np.float64), np.zeros(values.shape)
    for shift in range(min(radius, rows - 1) + 1):
        half_width = math.isqrt(radius**2 - shift**2)
        upper, lower = radius + 1 + half_width, radius - half_width
        chords = cumulative[:, upper : upper + columns] - cumulative[:, lower : lower + columns]
        total[shift:] += chords[: rows - shift]
        if shift:
            total[:-shift] += chords[shift:]
    return total


@dataclass(frozen=True, eq=False)
class FieldObjects:
    """The objects of one field. Lengths are in km, and each array has one element for each object."""

    labelled: LabelledPoints
    point_areas: np.ndarray  # of each of `labelled.points`
    areas: np.ndarray
    centroids: np.ndarray
    anchors: np.ndarray  # the flat index of the object's point that is nearest to its centroid
    axes: np.ndarray  # the unit vector along the major axis
    aspect_ratios: np.ndarray  # minor over major axis, from the second moments
    peaks: np.ndarray
    boundary_labels: np.ndarray  # the object of each boundary point
    boundary_positions: np.ndarray

    @classmethod
    def from_labelled(
        cls, labelled: LabelledPoints, intensities: np.ndarray, geometry: GridGeometry
    ) -> "FieldObjects":
        """Measure the objects. `intensities` has the unsmoothed value of each of `labelled.points`."""
        positions, point_areas = geometry.locate_points(labelled.points)
        point_areas = np.maximum(point_areas, 1e-12)  # a duplicate meridian has no area
        areas = labelled.sum_values(point_areas)
        weights = point_areas / areas[labelled.labels]
        centroids = labelled.sum_values(positions * weights[:, None])
        offsets = positions - centroids[labelled.labels]
        covariances = np.zeros((labelled.count, 3, 3))
        for row, column in zip(*np.tril_indices(3), strict=True):
            covariances[:, row, column] = labelled.sum_values(weights * offsets[:, row] * offsets[:, column])
        variances, directions = np.linalg.eigh(covariances)
        # The variance within one cell gives a single row of cells a width.
        variances = variances.clip(0) + (areas / labelled.sizes / 12)[:, None]
        is_boundary = _find_boundary_points(labelled, geometry.shape)
        return cls(
            labelled,
            point_areas,
            areas,
            geometry.project_to_surface(centroids),
            find_anchor_points(labelled, offsets),
            directions[..., 2],
            np.sqrt(variances[:, 1] / variances[:, 2]),
            labelled.find_maxima(intensities),
            labelled.labels[is_boundary],
            positions[is_boundary],
        )

    @cached_property
    def boundary_trees(self) -> list[Any]:
        """A KD-tree of each object's boundary points."""
        from scipy.spatial import KDTree

        ordered = self.boundary_positions[np.argsort(self.boundary_labels, kind="stable")]
        return [KDTree(part) for part in np.split(ordered, np.bincount(self.boundary_labels).cumsum())[:-1]]


def _find_boundary_points(labelled: LabelledPoints, shape: tuple[int, ...]) -> np.ndarray:
    inside = np.pad(labelled.to_image(shape) >= 0, 1)
    is_enclosed = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
    return ~is_enclosed.ravel()[labelled.points]
