"""Labelling of connected objects in a two-dimensional field, and reductions over each object's points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class LabelledPoints:
    """The points of a field that belong to an object. Each reduction takes time in proportion to them.

    Attributes:
        points: The ascending flat index of each point.
        labels: The object of each point, from 0 to `count` − 1.
        count: The number of objects.
    """

    points: np.ndarray
    labels: np.ndarray
    count: int

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of points of each object."""
        return np.bincount(self.labels, minlength=self.count)

    def sum_values(self, values: np.ndarray) -> np.ndarray:
        """Return each object's sum of `values`, which has one element or one row for each point."""
        if values.ndim == 2:
            return np.column_stack([self.sum_values(column) for column in values.T])
        return np.bincount(self.labels, values, self.count).astype(np.float64, copy=False)

    def find_maxima(self, values: np.ndarray) -> np.ndarray:
        """Return each object's maximum of `values`, which has one element for each point."""
        maxima = np.full(self.count, -np.inf)
        np.maximum.at(maxima, self.labels, values.astype(np.float64, copy=False))
        return maxima

    def select_objects(self, is_selected: np.ndarray) -> "LabelledPoints":
        """Return the objects that the boolean array `is_selected` marks, numbered consecutively."""
        is_retained, new_labels = is_selected[self.labels], np.cumsum(is_selected) - 1
        return LabelledPoints(
            self.points[is_retained], new_labels[self.labels[is_retained]], int(is_selected.sum())
        )

    def to_image(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return an array of `shape` with each point's label, and −1 outside the objects."""
        image = np.full(shape, -1, np.int32)
        image.ravel()[self.points] = self.labels
        return image


def group_linked_nodes(first: np.ndarray, second: np.ndarray, node_count: int) -> tuple[int, np.ndarray]:
    """Return the number of connected components, and each node's component, for the edges (first, second)."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(first):
        return node_count, np.arange(node_count)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)


def label_objects(mask: np.ndarray, *, diagonal: bool = True, periodic: bool = False) -> LabelledPoints:
    """Label the connected objects of a mask.

    Args:
        mask: A boolean array of rows and columns.
        diagonal: Whether points that share only a corner are connected.
        periodic: Whether the last column is adjacent to the first, as on a global grid.

    Returns:
        The objects, numbered in the order of their first points.
    """
    from scipy.ndimage import label

    image, count = label(mask, np.ones((3, 3)) if diagonal else None)
    points = np.flatnonzero(mask)
    labels = image.ravel()[points].astype(np.intp) - 1
    if periodic:
        west, east = image[:, 0], image[:, -1]
        if diagonal:
            west, east = np.r_[west, west[1:], west[:-1]], np.r_[east, east[:-1], east[1:]]
        is_joined = (west > 0) & (east > 0)
        count, groups = group_linked_nodes(west[is_joined] - 1, east[is_joined] - 1, count)
        labels = groups[labels].astype(np.intp)
    return LabelledPoints(points, labels, count)
