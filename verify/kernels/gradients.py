"""The kernel for the S1 score."""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def sum_gradient_errors(
    forecast: np.ndarray,
    forecast_rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    x_neighbors: np.ndarray,
    y_neighbors: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the numerator and denominator of S1 to `out`, over the valid points with two valid neighbours.

    `x_neighbors` and `y_neighbors` give the index of each point's neighbour, or -1 if it has none.
    """
    for case in range(len(masks)):
        mask = valid[masks[case]]
        f, y = forecast[forecast_rows[case, 0]], truth[truth_rows[case, 0]]
        for run in range(len(runs)):
            error_sum = largest_sum = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                i, j = x_neighbors[p], y_neighbors[p]
                if i >= 0 and j >= 0 and mask[p] and mask[i] and mask[j]:
                    fx, fy = np.float64(f[i]) - f[p], np.float64(f[j]) - f[p]
                    yx, yy = np.float64(y[i]) - y[p], np.float64(y[j]) - y[p]
                    error_sum += weights[p] * (abs(fx - yx) + abs(fy - yy))
                    largest_sum += weights[p] * (max(abs(fx), abs(yx)) + max(abs(fy), abs(yy)))
            out[case, runs[run, 2], 0] += error_sum
            out[case, runs[run, 2], 1] += largest_sum
