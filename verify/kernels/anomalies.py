"""Kernels that compare forecast and truth relative to a climatology: anomaly sums and SEEPS."""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def sum_anomalies(
    forecast: np.ndarray,
    forecast_rows: np.ndarray,
    truth: np.ndarray,
    truth_rows: np.ndarray,
    climate: np.ndarray,
    climate_rows: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σwa, Σwb, Σwa², Σwb² and Σwab to `out`, where a = f − c, b = y − c and c is the climatology."""
    for case in range(len(masks)):
        f, y = forecast[forecast_rows[case, 0]], truth[truth_rows[case, 0]]
        c, mask = climate[climate_rows[case, 0]], valid[masks[case]]
        for run in range(len(runs)):
            sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                predicted, observed = np.float64(f[p]) - np.float64(c[p]), np.float64(y[p]) - np.float64(c[p])
                a, b = predicted if mask[p] else 0.0, observed if mask[p] else 0.0
                weighted_a, weighted_b = weights[p] * a, weights[p] * b
                sum_a += weighted_a
                sum_b += weighted_b
                sum_aa += weighted_a * a
                sum_bb += weighted_b * b
                sum_ab += weighted_a * b
            for k, total in enumerate((sum_a, sum_b, sum_aa, sum_bb, sum_ab)):
                out[case, runs[run, 2], k] += total


@compile_kernel
def classify_precipitation(
    values: np.ndarray,
    rows: np.ndarray,
    dry_limit: float,
    heavy_limits: np.ndarray,
    heavy_rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the SEEPS class of each (case, point): 0 (dry), 1 (light) or 2 (heavy).

    A value equal to `dry_limit` is dry, and any other value equal to its heavy limit is heavy.
    """
    for case in range(len(out)):
        field, limit = values[rows[case, 0]], heavy_limits[heavy_rows[case, 0]]
        for p in range(len(field)):
            out[case, p] = (field[p] > dry_limit) * (1 + (field[p] >= limit[p]))


@compile_kernel
def sum_seeps(
    forecast: np.ndarray,
    truth: np.ndarray,
    dry_fraction: np.ndarray,
    dry_rows: np.ndarray,
    valid: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σw·penalty to `out`, given the SEEPS classes of forecast and truth as (case, point).

    Each class boundary between the forecast class and the observed class adds one term to the penalty.
    """
    for case in range(len(masks)):
        fraction, mask = dry_fraction[dry_rows[case, 0]], valid[masks[case]]
        for run in range(len(runs)):
            total = 0.0
            for p in range(runs[run, 0], runs[run, 1]):
                f, y, dry = forecast[case, p], truth[case, p], np.float64(fraction[p])
                missed = ((f == 0) & (y > 0)) + 3.0 * ((f < 2) & (y == 2))
                false_rain, false_heavy = (f > 0) & (y == 0), (f == 2) & (y < 2)
                # missed / (1 − dry) + false_rain / dry + 3 false_heavy / (2 + dry), with a single division.
                numerator = (missed * dry + false_rain * (1 - dry)) * (2 + dry) + 3.0 * false_heavy * dry * (
                    1 - dry
                )
                penalty = weights[p] * numerator / (dry * (1 - dry) * (2 + dry))
                total += penalty if mask[p] else 0.0
            out[case, runs[run, 2], 0] += total / 2
