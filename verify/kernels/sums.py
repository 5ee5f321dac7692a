"""Weighted sums over groups of points. Each case is summed separately, so block size cannot affect them.

Sums are float64, because a float32 sum of 2**25 ones saturates at half its true value.
"""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def sum_weights(valid: np.ndarray, weights: np.ndarray, runs: np.ndarray, out: np.ndarray) -> None:
    """Add the weights of the valid points to `out` (mask, group)."""
    for mask in range(len(valid)):
        for run in range(len(runs)):
            total = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                weight = weights[p]
                total += weight if valid[mask, p] else 0.0
            out[mask, runs[run, 2]] += total


@compile_kernel
def sum_values(
    values: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the weighted sum of `values` (case, point) to `out` (case, group, 1)."""
    for case in range(len(values)):
        mask = valid[masks[case]]
        for run in range(len(runs)):
            total = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                term = weights[p] * values[case, p]
                total += term if mask[p] else 0.0
            out[case, runs[run, 2], 0] += total


@compile_kernel
def add_groups(group_sums: np.ndarray, group_region_pairs: np.ndarray, out: np.ndarray) -> None:
    """Add `group_sums` (case, group, sum) to `out` (case, region, sum).

    A BLAS matrix product is not used, because its rounding depends on the number of cases.
    """
    for case in range(len(group_sums)):
        for pair in range(len(group_region_pairs)):
            group, region = group_region_pairs[pair, 0], group_region_pairs[pair, 1]
            for k in range(group_sums.shape[2]):
                out[case, region, k] += group_sums[case, group, k]
