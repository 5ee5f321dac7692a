"""The candidate autocorrelation models of the spectral test, and their prior probabilities.

Each model is an autocorrelation that decays over some timescale, mixed with a fraction of white noise.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from verify.significance.time_gaps import REGULAR_GAPS, TimeGaps

# Each model is a decay shape and a fraction of white noise. Exponential decay is AR(1). Linear decay
# results from forecasts with overlapping valid periods; a little noise fills the zeros of its spectrum.
MODEL_SHAPES = (
    ("exponential", 0),
    ("exponential", 0.5),
    ("exponential", 0.85),
    ("linear", 0.05),
    ("linear", 0.5),
)
MAX_COSINES = 80

# The boundaries between persistence grades, in initial times per effectively independent time.
PERSISTENCE_GRADES = (1.5, 3.5, 6, 12, 24)
# From this grade on, a model is a drift: within a month, it is indistinguishable from a true difference.
FIRST_DRIFT_GRADE = 3

CALIBRATED_LENGTHS = (30, 90, 365)
CALIBRATED_TIMESCALES = (1, 3, 10, 30, 100)
# Fitted by calibration/priors.py, with one row for each of CALIBRATED_LENGTHS. The columns are the
# log weight of white noise, then additive terms for each of CALIBRATED_TIMESCALES and MODEL_SHAPES.
LOG_PRIOR_WEIGHTS = (
    (2.25, -0.82, -1.58, 0.76, -0.6, 0.0, -0.35, -0.36, 0.33, -0.99, -0.87),
    (3.58, -1.04, -1.82, 0.64, -1.02, -0.32, -1.36, -0.71, -1.89, -0.74, 1.14),
    (1.61, 0.18, -0.24, 0.04, -0.78, -0.81, -0.57, 0.03, -2.13, 0.31, 0.74),
)


@dataclass(frozen=True, eq=False)
class CandidateModels:
    """The candidate models for a series of `length` initial times."""

    length: int
    spectra: np.ndarray  # (candidate, cosine): the variance of each coefficient relative to the mean's
    terms: np.ndarray  # (candidate, column of LOG_PRIOR_WEIGHTS): the design matrix of the log prior
    prior: np.ndarray  # (candidate,): sums to 1
    grades: np.ndarray  # (candidate, grade): the persistence grade, one-hot encoded


def count_cosines(length: int) -> int:
    """Return the number of low-frequency cosines that the test uses for a series of `length` times.

    Higher frequencies contain diurnal cycles and carry little information on the variance of the mean.
    """
    return min(round(1.5 * length ** (2 / 3)), MAX_COSINES)


def compute_cosine_variances(correlations: np.ndarray, cosine_count: int) -> np.ndarray:
    """Return the variances of the first `cosine_count` + 1 DCT terms, for (model, lag) `correlations`."""
    length = correlations.shape[1]
    lag, frequency = np.arange(length)[:, None], np.pi * np.arange(1, cosine_count + 1) / length
    overlap = (length - lag) * np.cos(frequency * lag) - np.sin(frequency * lag) / np.sin(frequency)
    return correlations @ (np.where(lag > 0, 2, 1) * np.hstack([length - lag, overlap]) / length)


def _compute_batch_covariances(correlations: np.ndarray, batch_length: int) -> np.ndarray:
    """Convert (model, lag) `correlations` to the covariances of sums of `batch_length` consecutive times."""
    lags = np.arange(0, correlations.shape[1], batch_length)
    return sum(
        (batch_length - abs(k)) * correlations[:, np.abs(lags + k)]
        for k in range(1 - batch_length, batch_length)
    )  # type: ignore[return-value]


@lru_cache(maxsize=256)
def build_candidate_models(
    length: int, batch_length: int = 1, gaps: TimeGaps = REGULAR_GAPS
) -> CandidateModels:
    """Return the models for `length` times that are observed as sums of `batch_length` consecutive times."""
    lag = np.arange(length)
    correlations, terms, decorrelation_times = [lag == 0], [np.eye(len(LOG_PRIOR_WEIGHTS[0]))[0]], [1.0]
    # Widely spaced runs keep the models that persist from run to run, and gain models that barely do.
    max_timescale = max(length, CALIBRATED_LENGTHS[0]) * gaps.spacing
    for timescale in 2 ** np.arange(0, np.log2(max_timescale), 2 / 3):
        steps = gaps.convert_timescale(timescale)
        decay = {"exponential": np.exp(-lag / steps), "linear": np.maximum(1 - lag / (2 * steps), 0)}
        timescale_terms = _compute_knot_weights(timescale, CALIBRATED_TIMESCALES)
        for (shape, noise), shape_terms in zip(MODEL_SHAPES, np.eye(len(MODEL_SHAPES)), strict=True):
            # With added noise, a drift as long as the sample is indistinguishable from a true
            # difference. Including such a model would prevent all very small p-values.
            if noise and timescale * (1.5 if shape == "linear" else 1) > max(26, length / 8) * gaps.spacing:
                continue
            correlations.append((1 - noise) * decay[shape] + noise * (lag == 0))
            terms.append(np.concatenate([[0], timescale_terms, shape_terms]))
            decorrelation_times.append((1 - noise) * 2 * timescale / gaps.spacing + noise)
    cosine_count = min(count_cosines(length), length // batch_length - 1)
    variances = compute_cosine_variances(
        _compute_batch_covariances(np.array(correlations), batch_length), cosine_count
    )
    weights = np.exp(
        np.array(terms) @ (_compute_knot_weights(length, CALIBRATED_LENGTHS) @ LOG_PRIOR_WEIGHTS)
    )
    grades = np.eye(len(PERSISTENCE_GRADES) + 1)[np.searchsorted(PERSISTENCE_GRADES, decorrelation_times)]
    return CandidateModels(
        length, variances[:, 1:] / variances[:, :1], np.array(terms), weights / weights.sum(), grades
    )


def _compute_knot_weights(value: float, knots: tuple[int, ...]) -> np.ndarray:
    """Return the weight of each knot in a linear interpolation at `value` on a logarithmic scale."""
    return np.array([np.interp(np.log(value), np.log(knots), row) for row in np.eye(len(knots))])
