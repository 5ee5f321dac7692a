"""Student's t-test, averaged over a weighted set of candidate standard errors.

For a mean m, standard errors σ_j and weights w_j that sum to 1, the two-sided p-value is

    p = Σ_j w_j · P(|T| > |m| / σ_j).

Evaluating the t distribution for every cell and candidate would dominate the time of a large scorecard.
The weights are therefore binned by log σ, and multiplied by a table of tail probabilities from SciPy.
"""

from functools import cache

import numpy as np
from scipy.special import stdtr

from verify.significance.inference import ALPHA, InferenceResult

# The grid of log σ, which starts at each cell's smallest candidate σ_min.
LOG_ERROR_STEP, BIN_COUNT = 0.08, 100
# The values of arcsinh(|m| / σ_min) at which the tail probability is tabulated.
KNOTS = np.r_[np.arange(0, 10, 0.08), 10, 12, 16, 24, 40]
# The floor keeps the logarithm of a tail probability finite.
MIN_P_VALUE = 1e-100


def compute_t_tail(t_values: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Return the two-sided tail probability of non-negative `t_values`, at least `MIN_P_VALUE`."""
    return np.maximum(2 * stdtr(degrees_of_freedom, -t_values), MIN_P_VALUE)


@cache
def _build_tail_table(degrees_of_freedom: int) -> np.ndarray:
    """Return the tail probabilities with the shape (bin, knot)."""
    t_values = np.outer(np.exp(-LOG_ERROR_STEP * np.arange(BIN_COUNT)), np.sinh(KNOTS))
    return compute_t_tail(t_values, degrees_of_freedom)


def run_t_mixture_test(
    mean: np.ndarray, log_errors: np.ndarray, weights: np.ndarray, degrees_of_freedom: int
) -> InferenceResult:
    """Test each cell's `mean`, given (cell, candidate) log standard errors and unnormalized weights."""
    min_log_error = log_errors.min(axis=1)
    positions = (log_errors - min_log_error[:, None]) / LOG_ERROR_STEP
    binned_weights = _bin_weights(weights / weights.sum(axis=1)[:, None], positions)
    bins = np.arange(binned_weights.shape[1])
    tails, min_error = binned_weights @ _build_tail_table(degrees_of_freedom)[bins], np.exp(min_log_error)
    p_values = _interpolate_tail(tails, np.arcsinh(np.abs(mean) / min_error))
    # An error this small is only the floor that the caller adds to the variance of a constant series.
    min_error[min_error < 1e-130] = 0
    half_width = np.sinh(_find_critical_value(tails)) * min_error
    standard_error = min_error * np.exp(LOG_ERROR_STEP * (binned_weights @ bins))
    return InferenceResult(mean - half_width, mean + half_width, standard_error, p_values)


def _bin_weights(weights: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return (cell, bin) weights, with each weight split linearly between the bins around its position."""
    positions = np.minimum(positions, BIN_COUNT - 1.001)
    lower_bins = positions.astype(np.intp)
    upper_weights = weights * (positions - lower_bins)
    cell_count, bin_count = len(lower_bins), lower_bins.max() + 2
    flat_indices = (lower_bins + bin_count * np.arange(cell_count)[:, None]).ravel()
    binned = np.bincount(flat_indices, (weights - upper_weights).ravel(), cell_count * bin_count)
    binned[1:] += np.bincount(flat_indices, upper_weights.ravel(), cell_count * bin_count)[:-1]
    return binned.reshape(-1, bin_count)


def _get_log_endpoints(tails: np.ndarray, knot: np.ndarray) -> np.ndarray:
    return np.log(tails[np.arange(len(tails)), [knot, knot + 1]])


def _interpolate_tail(tails: np.ndarray, statistic: np.ndarray) -> np.ndarray:
    """Interpolate (cell, knot) `tails` log-linearly at `statistic`, which is on the scale of `KNOTS`."""
    position = np.interp(statistic, KNOTS, np.arange(len(KNOTS)))
    knot = np.minimum(position.astype(np.intp), len(KNOTS) - 2)
    left, right = _get_log_endpoints(tails, knot)
    return np.where(statistic > 0, np.exp(np.minimum(left + (position - knot) * (right - left), 0)), 1.0)


def _find_critical_value(tails: np.ndarray) -> np.ndarray:
    """Invert `_interpolate_tail` at `ALPHA`, so that intervals and p-values agree exactly."""
    knot = np.argmax(tails < ALPHA, axis=1) - 1
    left, right = _get_log_endpoints(tails, knot)
    return KNOTS[knot] + np.diff(KNOTS)[knot] * (np.log(ALPHA) - left) / (right - left)
