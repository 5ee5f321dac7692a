"""The prominent peaks of a sparse field, in time proportional to the number of its points."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel


@compile_inner
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compile_kernel
def mark_prominent_peaks(
    points: np.ndarray, values: np.ndarray, reach: int, prominence: float, ranks: np.ndarray, out: np.ndarray
) -> None:
    """Mark the points from which every path to a higher one descends by at least `prominence`.

    `points` (flat indices) and `values` are in descending order of value. A path takes steps of up to `reach`
    rows and columns. `ranks` (row, column) is a workspace that must be −1 everywhere.
    """
    rows, columns = ranks.shape
    # A union-find forest of the points above the current level. Each root is its component's highest point.
    parents = np.arange(len(points))
    added = 0
    for candidate in range(len(points)):
        while added < len(points) and values[added] > values[candidate] - prominence:
            row, column = divmod(points[added], columns)
            root = added
            for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
                for x in range(max(column - reach, 0), min(column + reach + 1, columns)):
                    if ranks[y, x] >= 0 and parents[ranks[y, x]] != root:
                        other = _find_root(parents, ranks[y, x])
                        parents[max(root, other)] = min(root, other)
                        root = min(root, other)
            ranks[row, column] = added
            added += 1
        out[candidate] = values[_find_root(parents, candidate)] == values[candidate]


@compile_kernel
def mark_separated_peaks(points: np.ndarray, distance: float, excluded: np.ndarray, out: np.ndarray) -> None:
    """Mark each of `points` that is at least `distance` cells from every earlier marked one.

    `excluded` (row, column) is a workspace that must be False everywhere.
    """
    rows, columns = excluded.shape
    reach = int(distance)
    for index in range(len(points)):
        row, column = divmod(points[index], columns)
        out[index] = not excluded[row, column]
        if out[index]:
            for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
                for x in range(max(column - reach, 0), min(column + reach + 1, columns)):
                    if (y - row) ** 2 + (x - column) ** 2 < distance**2:
                        excluded[y, x] = True
