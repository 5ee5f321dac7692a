"""Confidence intervals for bounded scores and for skill scores, derived from symmetric intervals."""

import numpy as np

from verify.significance.estimates import PairedEstimate
from verify.significance.inference import ALPHA

# Beyond this half-width on the log or logit scale, the interval would be uselessly wide.
MAX_LOG_HALF_WIDTH = 3.0


def compute_bounded_interval(
    value: np.ndarray, half_width: np.ndarray, bounds: tuple[float, float], time_count: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return an interval that is symmetric on the log scale (one finite bound) or logit scale (two).

    A score that is close to a bound by chance also has an underestimated variance, and these scales
    compensate for that. Without a finite bound, the interval is `value` ± `half_width`.
    """
    low, high = bounds
    above, below = value - low, high - value
    with np.errstate(divide="ignore", invalid="ignore"):
        log_half_width = half_width / above + half_width / below
        limits = []
        for factor in (np.exp(sign * np.minimum(log_half_width, MAX_LOG_HALF_WIDTH)) for sign in (-1, 1)):
            if np.isfinite(low) and np.isfinite(high):
                limits.append(low + (high - low) * above * factor / (above * factor + below))
            else:
                limits.append(low + above * factor if np.isfinite(low) else high - below / factor)
        if np.isfinite(high - low):
            # Zero hits in n trials do not prove a rate of zero: use the Clopper–Pearson limit.
            is_degenerate = (half_width == 0) & ((above == 0) | (below == 0))
            half_width = np.where(
                is_degenerate, (high - low) * (1 - (ALPHA / 2) ** (1 / time_count)), half_width
            )
    is_transformed = (above > 0) & (below > 0) & (log_half_width > 0) & (log_half_width < MAX_LOG_HALF_WIDTH)
    lower, upper = np.where(is_transformed, limits, [value - half_width, value + half_width])
    return np.maximum(lower, np.minimum(low, value)), np.minimum(upper, np.maximum(high, value))


def compute_skill_interval(pair: PairedEstimate, gain_bounds: np.ndarray) -> np.ndarray:
    """Return the (2, cell) interval of the skill 1 − system / baseline, from that of the gain.

    With g the gain, d the baseline's distance from the perfect score and q the critical value implied by
    `gain_bounds`, each limit s solves (g − s·d)² = q² · Var(g − s·d). The interval accounts for the
    uncertainty of the baseline, and excludes zero exactly when the interval of the gain does.

    Reference: Fieller (1954), Some problems in interval estimation, J. Roy. Statist. Soc. B 16.
    """
    gain, baseline = pair.gain, pair.baseline.distance
    gain_variance, baseline_variance = gain.variance, baseline.variance
    covariance = np.einsum("ct,ct->c", gain.contributions, baseline.contributions)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The equation in the docstring is the quadratic a·s² − 2b·s + c = 0.
        critical_squared = (gain_bounds - gain.value) ** 2 / gain_variance
        a, b = (
            baseline.value**2 - critical_squared * baseline_variance,
            gain.value * baseline.value - critical_squared * covariance,
        )
        root = np.sqrt(np.maximum(b**2 - a * (gain.value**2 - critical_squared * gain_variance), 0))
        bounds = np.where(a > 0, (b + np.array([[-1], [1]]) * root) / a, np.nan)
        bounds = np.where(gain_variance > 0, bounds, gain_bounds / baseline.value)
    return np.where(baseline.value > 0, np.minimum(bounds, 1), np.nan)
