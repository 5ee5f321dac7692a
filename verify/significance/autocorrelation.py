"""Sample autocorrelations, and the bootstrap block length that follows from them."""

import numpy as np

# The autocorrelation is taken to have ended where this many consecutive lags are insignificant.
INSIGNIFICANT_LAG_COUNT = 5


def compute_autocorrelations(series: np.ndarray, max_lag: int) -> np.ndarray:
    """Return (cell, lag) autocorrelations for lags from 0 to `max_lag`; all are 0 for a constant series."""
    centred, length = series - series.mean(axis=1, keepdims=True), series.shape[1]
    products = [
        np.einsum("ct,ct->c", centred[:, lag:], centred[:, : max(length - lag, 0)])
        for lag in range(max_lag + 1)
    ]
    return np.transpose(products / np.maximum(products[0], 1e-300))


def estimate_block_lengths(series: np.ndarray, *, stationary: bool) -> np.ndarray:
    """Return the optimal block length of each (cell, time) series for the stationary or circular bootstrap.

    With ρ(k) the autocorrelations under a flat-top lag window and n the series length, it is

        (c · n · (Σ|k|ρ(k) / Σρ(k))²)^(1/3),

    where c is 1 for the stationary bootstrap and 3/2 for the circular one.

    References:
        Politis and White (2004), Automatic block-length selection for the dependent bootstrap,
        Econometric Reviews 23, with the correction of Patton, Politis and White (2009).
    """
    length = series.shape[1]
    max_lag = int(np.ceil(np.sqrt(length))) + INSIGNIFICANT_LAG_COUNT
    correlations = compute_autocorrelations(series, max_lag)[:, 1:]
    is_insignificant = np.abs(correlations) < 2 * np.sqrt(np.log10(length) / length)
    runs = np.lib.stride_tricks.sliding_window_view(is_insignificant, INSIGNIFICANT_LAG_COUNT, axis=1)
    has_ended = np.asarray(runs.all(axis=2))
    bandwidth = np.where(has_ended.any(axis=1), 2 * has_ended.argmax(axis=1), max_lag).clip(2, max_lag)
    lag = np.arange(1, max_lag + 1)
    tapered = correlations * np.clip(2 - 2 * lag / bandwidth[:, None], 0, 1)
    ratio = 2 * (tapered @ lag) / np.maximum(np.abs(1 + 2 * tapered.sum(axis=1)), 1e-9)
    optimum = np.cbrt((1 if stationary else 1.5) * ratio**2 * length)
    return optimum.clip(1, min(3 * np.sqrt(length), length / 3))
