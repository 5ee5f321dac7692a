"""Kernels for the means, variances and covariance of forecast f and truth y, without cancellation error."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel
from verify.kernels.validity import MAX_VALID_MAGNITUDE

# The sums of this many columns stay in the CPU cache while all rows are added.
COLUMNS_PER_BAND = 2048


@compile_kernel
def sum_group_moments(
    forecast: np.ndarray,
    forecast_rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write Σw, Σwa, Σwb, Σwa², Σwb², Σwab, f₀ and y₀ to the zeroed array `out` (case, group, 8).

    Here a = f − f₀ and b = y − y₀, where f₀ and y₀ are the values at the group's first valid point.
    """
    for case in range(len(masks)):
        f, y, mask = forecast[forecast_rows[case, 0]], truth[truth_rows[case, 0]], valid[masks[case]]
        for run in range(len(runs)):
            sums = out[case, runs[run, 2]]
            if sums[0] == 0:
                for p in range(runs[run, 0], runs[run, 1]):
                    if mask[p] and weights[p] > 0:
                        sums[6], sums[7] = f[p], y[p]
                        break
            f0, y0 = sums[6], sums[7]
            total = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                a, b, weight = np.float64(f[p]) - f0, np.float64(y[p]) - y0, weights[p]
                a, b, weight = a if mask[p] else 0.0, b if mask[p] else 0.0, weight if mask[p] else 0.0
                total += weight
                sum_a += weight * a
                sum_b += weight * b
                sum_aa += weight * a * a
                sum_bb += weight * b * b
                sum_ab += weight * a * b
            for k, term in enumerate((total, sum_a, sum_b, sum_aa, sum_bb, sum_ab)):
                sums[k] += term


@compile_kernel
def sum_moments_in_columns(
    forecast: np.ndarray, truth: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write the results of `sum_group_moments` for each column of (row, column) arrays to `out` (8, column).

    `out` must be zeroed. Missing values of f and y are skipped.
    """
    row_count, column_count = forecast.shape
    for band in range(0, column_count, COLUMNS_PER_BAND):
        start, stop = np.uint64(band), np.uint64(min(band + COLUMNS_PER_BAND, column_count))
        for p in range(start, stop):
            for row in range(row_count):
                if _is_valid_pair(forecast[row, p], truth[row, p]) and weights[row] > 0:
                    out[6, p], out[7, p] = forecast[row, p], truth[row, p]
                    break
        for row in range(row_count):
            f, y, row_weight = forecast[row], truth[row], weights[row]
            for p in range(start, stop):
                is_valid = _is_valid_pair(f[p], y[p])
                a, b = f[p] - out[6, p], y[p] - out[7, p]
                a, b, weight = a if is_valid else 0.0, b if is_valid else 0.0, row_weight if is_valid else 0.0
                out[0, p] += weight
                out[1, p] += weight * a
                out[2, p] += weight * b
                out[3, p] += weight * a * a
                out[4, p] += weight * b * b
                out[5, p] += weight * a * b


@compile_inner
def _is_valid_pair(predicted: float, observed: float) -> bool:
    return bool(abs(predicted) < MAX_VALID_MAGNITUDE) & bool(abs(observed) < MAX_VALID_MAGNITUDE)


@compile_kernel
def merge_moments(group_sums: np.ndarray, group_region_pairs: np.ndarray, out: np.ndarray) -> None:
    """Merge the results of `sum_group_moments` into `out` (case, region, 6) with the pairwise update.

    The outputs are Σw, the means f̄ and ȳ, Σw(f − f̄)², Σw(y − ȳ)² and Σw(f − f̄)(y − ȳ).
    """
    for case in range(len(group_sums)):
        for pair in range(len(group_region_pairs)):
            group, region = (
                group_sums[case, group_region_pairs[pair, 0]],
                out[case, group_region_pairs[pair, 1]],
            )
            weight = group[0]
            if weight > 0:
                a, b = group[1] / weight, group[2] / weight
                f_delta, y_delta = group[6] + a - region[1], group[7] + b - region[2]
                weight_fraction = weight / (region[0] + weight)
                region[3] += (
                    max(group[3] - a * group[1], 0.0) + f_delta * f_delta * region[0] * weight_fraction
                )
                region[4] += (
                    max(group[4] - b * group[2], 0.0) + y_delta * y_delta * region[0] * weight_fraction
                )
                region[5] += group[5] - a * group[2] + f_delta * y_delta * region[0] * weight_fraction
                region[0] += weight
                region[1] += f_delta * weight_fraction
                region[2] += y_delta * weight_fraction
