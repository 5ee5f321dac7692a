"""Intervals and tests for the proportion of judgements that prefer a system."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from verify.significance.inference import ALPHA


@dataclass(frozen=True)
class ProportionTest:
    """A 95% interval of a proportion, and the two-sided p-value against its value by chance."""

    lower: float = np.nan
    upper: float = np.nan
    p_value: float = np.nan


def _compute_clopper_pearson(wins: float, count: float) -> tuple[float, float]:
    """Return the Clopper-Pearson interval. Both arguments may be effective, non-integer counts."""
    lower = stats.beta.ppf(ALPHA / 2, wins, count - wins + 1) if wins > 0 else 0
    upper = stats.beta.ppf(1 - ALPHA / 2, wins + 1, count - wins) if wins < count else 1
    return float(lower), float(upper)


def run_exact_proportion_test(wins: int, count: int, chance: float) -> ProportionTest:
    """Run the exact binomial test for independent judgements."""
    if not count:
        return ProportionTest()
    return ProportionTest(*_compute_clopper_pearson(wins, count), stats.binomtest(wins, count, chance).pvalue)


def _compute_small_sample_factor(degrees_of_freedom: float) -> float:
    """Return (z / t)², which reduces an effective count for the uncertainty of its variance."""
    return float(stats.norm.isf(ALPHA / 2) / stats.t.isf(ALPHA / 2, degrees_of_freedom)) ** 2


def run_clustered_proportion_test(
    is_win: np.ndarray, raters: np.ndarray, cases: np.ndarray, chance: float
) -> ProportionTest:
    """Run the binomial test on the effective number of judgements, where they share raters or cases.

    The effective count is n · V_independent / V_clustered · (z / t)². V_clustered is the two-way
    cluster-robust variance by rater and by case (Cameron, Gelbach and Miller 2011), and the last factor
    allows for few clusters (Korn and Graubard 1998). With one rater, or one case, the result is
    conditional on that rater or case.
    """
    count, codes = len(is_win), [pd.factorize(labels)[0] for labels in (raters, cases)]
    clusterings = [code for code in codes if 1 < len(set(code)) < count]
    if not clusterings:
        return run_exact_proportion_test(int(np.sum(is_win)), count, chance)
    proportion, cluster_counts = float(np.mean(is_win)), np.array([code.max() + 1 for code in clusterings])
    residuals = (is_win - proportion) / count
    if independent_variance := np.sum(residuals**2):
        squares = np.array([np.sum(np.bincount(code, residuals) ** 2) for code in clusterings])
        variances = np.maximum(squares * cluster_counts / (cluster_counts - 1), independent_variance)
        variance = independent_variance + np.sum(variances - independent_variance)
        satterthwaite = variance**2 / np.sum(variances**2 / (cluster_counts - 1))
        degrees_of_freedom = max(satterthwaite, cluster_counts.min() - 1)
        effective_count = (
            count * independent_variance / variance * _compute_small_sample_factor(degrees_of_freedom)
        )
    else:
        # Unanimous judgements have no variance, but may only mean that each case is obvious.
        effective_count = min(
            count * _compute_small_sample_factor(cluster_counts.min() - 1), cluster_counts[-1]
        )
    effective_count = max(effective_count, cluster_counts.min())
    wins = proportion * effective_count
    losses = effective_count - wins
    upper_tail = stats.beta.cdf(chance, wins, losses + 1) if wins > 0 else 1
    lower_tail = stats.beta.cdf(1 - chance, losses, wins + 1) if losses > 0 else 1
    p_value = min(2 * float(min(upper_tail, lower_tail)), 1)
    return ProportionTest(*_compute_clopper_pearson(wins, effective_count), p_value)
