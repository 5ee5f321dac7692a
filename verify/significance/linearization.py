"""First-order expansion of a metric in its sums (the delta method).

For a metric f of the pooled sums S = Σ_t s_t, initial time t contributes ∇f(S) · s_t. The sampling
error of any smooth metric is thus that of a sum over initial times, and one test serves all metrics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from verify.metrics.base import Sums

MetricFunction = Callable[[Any], np.ndarray]  # The argument is `Sums` or one of its subclasses.

# The relative step of central differences: small for the curvature, but large against rounding errors.
FINITE_DIFFERENCE_STEP = 1e-2
# Scores that agree within this relative tolerance are treated as equal.
RELATIVE_TOLERANCE = 1e-12
MAX_CHUNK_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Linearization:
    """A pooled score, and the first-order contribution of each initial time to it."""

    value: np.ndarray  # (cell,)
    contributions: np.ndarray  # (cell, init)

    @classmethod
    def from_sums(cls, score: MetricFunction, sums: Sums, pooled: Sums) -> "Linearization":
        """Linearize `score`, given (init, cell, ...) `sums` and their totals `pooled`."""
        value, time_count = score(pooled), len(next(iter(vars(sums).values())))
        initial, needs_refinement = cls(value, np.zeros((len(value), time_count))), np.isfinite(value)
        # One derivative per sum is cheaper than one per initial time, unless the sums have extra axes.
        if all(values.ndim == 2 for values in vars(sums).values()):
            initial = cls(value, _linearize_by_sum(score, sums, pooled))
            # A score is invariant to the scale of its sums, so accurate contributions sum to zero.
            needs_refinement &= ~(
                np.abs(initial.contributions.sum(axis=1)) <= 1e-3 * np.sqrt(initial.variance)
            )
        if not needs_refinement.any():
            return initial
        cells, contributions = np.flatnonzero(needs_refinement), initial.contributions
        chunk_size = max(1, MAX_CHUNK_VALUES // max(values[:, 0].size for values in vars(sums).values()))
        for start in range(0, len(cells), chunk_size):
            chunk = cells[start : start + chunk_size]
            contributions[chunk] = _linearize_by_time(score, sums, pooled, chunk)
        return cls(value, contributions)

    @cached_property
    def variance(self) -> np.ndarray:
        """The variance of the score if the initial times were independent."""
        return np.einsum("ct,ct->c", self.contributions, self.contributions)

    @cached_property
    def lag_covariance(self) -> np.ndarray:
        """The sum of the products of consecutive contributions."""
        return np.einsum("ct,ct->c", self.contributions[:, 1:], self.contributions[:, :-1])

    def add_value(self, other: "Linearization", sign: float) -> np.ndarray:
        """Return the value of `self + sign * other`: exactly zero where the two cancel up to rounding."""
        value = self.value + sign * other.value
        return np.where(np.abs(value) <= RELATIVE_TOLERANCE * np.abs(self.value), 0.0, value)

    def add_linearization(self, other: "Linearization", sign: float) -> "Linearization":
        """Return `self + sign * other`."""
        combine = np.add if sign > 0 else np.subtract
        return Linearization(self.add_value(other, sign), combine(self.contributions, other.contributions))


def _linearize_by_sum(score: MetricFunction, sums: Sums, pooled: Sums) -> np.ndarray:
    """Return (cell, init) contributions from the partial derivative with respect to each sum."""
    terms = []
    for name, values in vars(sums).items():
        step = FINITE_DIFFERENCE_STEP * np.sqrt(np.einsum("tc,tc->c", values, values))
        increased, decreased = (
            Sums(**vars(pooled) | {name: getattr(pooled, name) + offset}) for offset in (step, -step)
        )
        slope = (score(increased) - score(decreased)) / np.where(step > 0, 2 * step, 1)
        terms.append((slope, values))
    # Most scores read only some of their statistic's sums.
    (slope, values), *others = [term for term in terms if term[0].any()] or terms[:1]
    total = slope * values
    for slope, values in others:
        total += slope * values
    return total.T


def _linearize_by_time(score: MetricFunction, sums: Sums, pooled: Sums, cells: np.ndarray) -> np.ndarray:
    """Return (cell, init) contributions from the directional derivative along each time's sums."""
    steps = vars(sums.map_arrays(lambda values: FINITE_DIFFERENCE_STEP * values[:, cells]))
    increased, decreased = (
        Sums(**{name: operation(getattr(pooled, name)[cells], step) for name, step in steps.items()})
        for operation in (np.add, np.subtract)
    )
    return ((score(increased) - score(decreased)) / (2 * FINITE_DIFFERENCE_STEP)).T
