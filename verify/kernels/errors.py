"""Kernels for the sums Σw, Σwe, Σw|e| and Σwe² of the error e = f − y, with weights w.

These kernels skip missing values of f and y themselves. They do so little arithmetic that a separate validity
pass would double the run time.
"""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel
from verify.kernels.validity import MAX_VALID_MAGNITUDE

ERROR_SUM_NAMES = ("weight", "signed", "absolute", "squared")
# All cases are summed over one band of points before the next, so that weights and truth stay in cache.
POINTS_PER_BAND = 2**15
# A sum of squares below this limit proves that none of its values is NaN, infinite or a fill value.
MAX_COMPLETE_SUM_OF_SQUARES = np.float64(MAX_VALID_MAGNITUDE) ** 2 / 2

Totals = tuple[float, float, float, float]


@compile_kernel
def sum_errors(
    forecast: np.ndarray,
    forecast_rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    may_be_complete: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the error sums of one field per case to `out` (case, group, sum).

    `may_be_complete` must start at 1 for each case, and is cleared when a missing value is detected.
    """
    first_run = 0
    for band in range(0, len(weights), POINTS_PER_BAND):
        low, high = np.uint64(band), np.uint64(min(band + POINTS_PER_BAND, len(weights)))
        while first_run < len(runs) and runs[first_run, 1] <= low:
            first_run += 1
        for case in range(len(masks)):
            f, y, mask = forecast[forecast_rows[case, 0]], truth[truth_rows[case, 0]], valid[masks[case]]
            is_complete = may_be_complete[case]
            for p in range(low, high):
                is_complete = np.uint8(is_complete & mask[p])
            for run in range(first_run, len(runs)):
                if runs[run, 0] >= high:
                    break
                start, stop = max(runs[run, 0], low), min(runs[run, 1], high)
                totals = (0.0, 0.0, 0.0, 0.0)
                if is_complete:
                    # Testing each point takes 50% longer, and the squares also reveal a missing value.
                    f_squared = y_squared = 0.0
                    for p in range(start, stop):
                        predicted, observed = np.float64(f[p]), np.float64(y[p])
                        f_squared += predicted * predicted
                        y_squared += observed * observed
                        totals = _add_error(totals, predicted - observed, weights[p])
                    is_complete = may_be_complete[case] = np.uint8(
                        f_squared + y_squared < MAX_COMPLETE_SUM_OF_SQUARES
                    )
                if not is_complete:
                    totals = (0.0, 0.0, 0.0, 0.0)
                    for p in range(start, stop):
                        totals = _add_error_if_valid(totals, f[p], y[p], weights[p], mask[p] != 0)
                for k in range(4):
                    out[case, runs[run, 2], k] += totals[k]


@compile_kernel
def sum_errors_in_columns(
    forecast: np.ndarray, truth: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add the error sums over the rows of (row, column) arrays to `out` (sum, column)."""
    row_count, column_count = forecast.shape
    weight, signed, absolute, squared = out[0], out[1], out[2], out[3]
    # Storing the sums dominates the time, so rows are added four at a time.
    for a in range(0, row_count - 3, 4):
        b, c, d = a + 1, a + 2, a + 3
        wa, wb, wc, wd = weights[a], weights[b], weights[c], weights[d]
        for p in range(column_count):
            totals = weight[p], signed[p], absolute[p], squared[p]
            totals = _add_error_if_valid(totals, forecast[a, p], truth[a, p], wa, True)
            totals = _add_error_if_valid(totals, forecast[b, p], truth[b, p], wb, True)
            totals = _add_error_if_valid(totals, forecast[c, p], truth[c, p], wc, True)
            totals = _add_error_if_valid(totals, forecast[d, p], truth[d, p], wd, True)
            weight[p], signed[p], absolute[p], squared[p] = totals
    for a in range(row_count - row_count % 4, row_count):
        wa = weights[a]
        for p in range(column_count):
            totals = weight[p], signed[p], absolute[p], squared[p]
            totals = _add_error_if_valid(totals, forecast[a, p], truth[a, p], wa, True)
            weight[p], signed[p], absolute[p], squared[p] = totals


@compile_inner
def _add_error(totals: Totals, error: float, weight: float) -> Totals:
    weighted = weight * error
    return totals[0] + weight, totals[1] + weighted, totals[2] + abs(weighted), totals[3] + weighted * error


@compile_inner
def _add_error_if_valid(
    totals: Totals, predicted: float, observed: float, weight: float, valid: bool
) -> Totals:
    is_valid = valid & (abs(predicted) < MAX_VALID_MAGNITUDE) & (abs(observed) < MAX_VALID_MAGNITUDE)
    error = np.float64(predicted) - np.float64(observed)
    return _add_error(totals, error if is_valid else 0.0, weight if is_valid else 0.0)
