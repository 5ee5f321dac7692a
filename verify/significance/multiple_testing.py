"""Adjustment of p-values for the number of cells that a scorecard or map tests."""

from collections.abc import Callable

import numpy as np


def adjust_benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Return the smallest false discovery rate at which each cell is significant. NaN is not counted.

    For m sorted p-values, q_(i) = min over j ≥ i of m · p_(j) / j (Benjamini and Hochberg 1995).
    """
    tested = np.flatnonzero(~np.isnan(p_values))
    descending = tested[np.argsort(-p_values[tested], kind="stable")]
    q_values = np.full(len(p_values), np.nan)
    q_values[descending] = np.minimum.accumulate(
        p_values[descending] * len(tested) / np.arange(len(tested), 0, -1)
    )
    return q_values


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Return the smallest family-wise error rate at which each cell is significant. NaN is not counted.

    For m sorted p-values, q_(i) = max over j ≤ i of (m − j + 1) · p_(j), at most 1 (Holm 1979).
    """
    tested = np.flatnonzero(~np.isnan(p_values))
    ascending = tested[np.argsort(p_values[tested], kind="stable")]
    q_values = np.full(len(p_values), np.nan)
    q_values[ascending] = np.minimum(
        np.maximum.accumulate(p_values[ascending] * np.arange(len(tested), 0, -1)), 1
    )
    return q_values


# For each value of `significance.multiplicity`: the adjustment, and its description on the scorecard.
CORRECTIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "benjamini-hochberg": (adjust_benjamini_hochberg, "false discoveries controlled"),
    "holm": (adjust_holm, "with Holm's correction"),
    "none": (np.copy, "each cell on its own"),
}
