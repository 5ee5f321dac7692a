"""The disparity ratio, min / max of a score over groups, and its confidence interval."""

from dataclasses import replace
from math import comb
from statistics import NormalDist

import numpy as np

from verify.significance.estimates import ScoreEstimate
from verify.significance.inference import ALPHA
from verify.significance.tester import SignificanceTester

# Replaces 0 under a logarithm.
EPSILON = 1e-12


def compute_disparity_ratio(values: np.ndarray) -> float:
    """Return min / max of non-negative `values`, or NaN if there are fewer than two or all are 0."""
    values = np.asarray(values, float)
    return values.min() / values.max() if len(values) > 1 and values.max() > 0 else np.nan


def compute_disparity_interval(log_scores: ScoreEstimate, tester: SignificanceTester) -> tuple[float, float]:
    """Return the 95% interval of the disparity ratio, from the logarithm of each group's score.

    Noise alone lowers min / max, so an interval from the ratio's own sampling distribution would flag a
    system that serves many small groups equally. This interval is the range of the ratio over
    Bonferroni intervals that hold for all groups simultaneously.
    """
    values, is_used = log_scores.value, log_scores.sample.used
    group_count, has_any_group = len(values), is_used.any(axis=0)
    tester = replace(tester, families=np.zeros(group_count, int))
    # Seasons have no initial times in common, and a stepwise metric has no linear contributions.
    if 2 * is_used.all(axis=0).sum() > has_any_group.sum() and not log_scores.is_stepwise:
        contributions = _remove_common_signal(log_scores.linearization.contributions[:, has_any_group])
        tester = replace(tester, inits=tester.inits[has_any_group])
        inference = tester.test_means(has_any_group.sum() * contributions)
    else:
        inference = tester.test_value(log_scores, (-np.inf, np.inf))
    half_widths = np.nan_to_num((inference.upper - inference.lower) / 2, nan=np.inf, posinf=np.inf)
    if is_used.sum(axis=0).max() == 1:
        # The errors of groups that share no initial time are independent, and add in quadrature.
        differences = np.subtract.outer(values, values)
        margins = _compute_bonferroni_factor(comb(group_count, 2)) * np.hypot.outer(half_widths, half_widths)
        np.fill_diagonal(margins, 0)
        log_lower, log_upper = (differences - margins).min(), (differences + margins).min()
    else:
        margins = _compute_bonferroni_factor(group_count - 1) * half_widths
        lower, upper = values - margins, values + margins
        log_lower, log_upper = lower.min() - upper.max(), min(upper.min() - lower.max(), 0)
    return float(np.exp(log_lower)), float(np.exp(log_upper))


def _compute_bonferroni_factor(interval_count: int) -> float:
    """Return the factor that widens 95% normal intervals so that `interval_count` hold simultaneously."""
    return NormalDist().inv_cdf(ALPHA / 2 / interval_count) / NormalDist().inv_cdf(ALPHA / 2)


def _remove_common_signal(contributions: np.ndarray) -> np.ndarray:
    """Subtract the inverse-variance mean over groups from (group, init), as it cancels in the ratio."""
    precision = np.nan_to_num(1 / ((contributions**2).sum(axis=1) + EPSILON**2))
    return contributions - precision @ np.nan_to_num(contributions) / (precision.sum() or 1)
