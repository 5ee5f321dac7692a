"""Scores of the differences between adjacent grid points of a deterministic forecast or an ensemble mean."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from regions.grids import Grid, LatLonGrid, ProjectedGrid
from verify.core.field_batch import FieldBatch
from verify.kernels.gradients import sum_gradient_errors
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample


class GradientSums(Sums):
    error: Array = declare_component("error")  # Σw(|Δx e| + |Δy e|)
    largest: Array = declare_component("largest")  # Σw(max(|Δx f|, |Δx y|) + max(|Δy f|, |Δy y|))


@lru_cache(maxsize=2)
def _find_neighbors(grid: Grid) -> tuple[Array, Array]:
    """Return the index of each point's neighbour towards larger x and larger y, or -1 at the edge."""
    is_descending, is_periodic = [False, False], False
    if isinstance(grid, LatLonGrid):
        is_descending = [axis[-1] < axis[0] for axis in (grid.lat, np.unwrap(grid.lon, period=360))]
        is_periodic = grid.is_periodic
    elif isinstance(grid, ProjectedGrid):
        is_descending = [axis[-1] < axis[0] for axis in (grid.y, grid.x)]
    indices = np.arange(np.prod(grid.shape), dtype=np.int32).reshape(grid.shape)
    y_neighbors, x_neighbors = (np.roll(indices, 1 if is_descending[axis] else -1, axis) for axis in (0, 1))
    y_neighbors[0 if is_descending[0] else -1] = -1
    if not is_periodic:
        x_neighbors[:, 0 if is_descending[1] else -1] = -1
    return x_neighbors.ravel(), y_neighbors.ravel()


@dataclass(frozen=True)
class GradientErrors(Statistic):
    """The errors of the differences between adjacent points, and the larger of the two differences."""

    serialized_name = "GradientErrors"
    sums_type = GradientSums
    working_memory = WorkingMemory(scratch=8, shared=16, per_system=8)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        if len(grid.shape) != 2 or min(grid.shape) < 2:
            return f"a gradient needs at least two rows and columns, not a {grid}"
        return None

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> GradientSums:
        mean, truth = compute_ensemble_mean(forecast, sample), sample.truth
        arrays = (mean.values, mean.rows, truth.values, truth.rows, *_find_neighbors(sample.grid))
        error, largest = sample.reduce_with_kernel(sum_gradient_errors, *arrays, count=2)
        return GradientSums(error=error, largest=largest)


@metric(GradientErrors, better="lower", units="%", bounds=(0, 200), undefined="no field has a gradient")
def s1(gradients: GradientSums) -> Array:
    """S1 score, 100·⟨|Δx e| + |Δy e|⟩ / ⟨max(|Δx f|, |Δx y|) + max(|Δy f|, |Δy y|)⟩.

    Δx and Δy are the differences to the next point eastwards and northwards, which may lie outside the
    region. A point counts if it and both of those points are valid (Teweles and Wobus 1954).
    """
    return 100 * gradients.error / gradients.largest
