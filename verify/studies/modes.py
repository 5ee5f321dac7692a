"""Comparison of observed and forecast cases as two samples of feature vectors."""

from dataclasses import dataclass

import numpy as np

from verify.core.field_batch import SINGLE_PRECISION
from verify.significance import spectral
from verify.significance.estimates import MIN_TIMES
from verify.studies.likelihood import (
    LikelihoodFit,
    LikelihoodMethod,
    as_feature_matrix,
    compute_kernel_moments,
    one_sample,
    standardize_moments,
    subtract_center,
    two_sample,
)

CASES_PER_WITNESS = 10
# The whitened moments of identical fields can differ by this much.
MOMENT_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class SampleComparison:
    """The result of `compare_samples`.

    The weights are relative: 1 is an unchanged sample, 0 a sample that the other side does not have, and
    NaN a sample that was not used or a fit without a solution.

    Attributes:
        one: The one-sample fit.
        two: The two-sample fit.
        moments: The number of moments that were compared.
        p_value: For the hypothesis of equal moments. It is NaN with too few independent cases.
        weights: The weight of each observed case in the one-sample fit.
        two_sample_weights: The weight of each observed case in the two-sample fit.
        model_weights: The weights of the model's fields, with dimensions (case, member).
    """

    one: LikelihoodFit
    two: LikelihoodFit
    moments: int
    p_value: float
    weights: np.ndarray
    two_sample_weights: np.ndarray
    model_weights: np.ndarray


def _to_relative_weights(weights: np.ndarray | None, is_used: np.ndarray) -> np.ndarray:
    relative_weights = np.full(is_used.shape, np.nan)
    if weights is not None:
        relative_weights[is_used] = weights * len(weights)
    return relative_weights


def _compute_p_value(truth: np.ndarray, model: np.ndarray, runs: np.ndarray, block: int) -> float:
    """Test each whitened moment as a series over runs, and combine the p-values by Simes' rule."""
    unique_runs, run_indices = np.unique(runs, return_inverse=True)
    if len(unique_runs) < MIN_TIMES * max(block, 1):
        return np.nan
    pooled = np.vstack([truth, model])
    pooled = standardize_moments(subtract_center(pooled, pooled.mean(axis=0)))
    differences = np.zeros((len(unique_runs), pooled.shape[1]))
    np.add.at(differences, run_indices, pooled[: len(truth)] - pooled[len(truth) :])
    differences[np.abs(differences) < MOMENT_ROUNDING] = 0
    p_values = np.sort(spectral.compute_p_values(differences.T))
    return float(np.min(p_values * len(p_values) / np.arange(1, len(p_values) + 1), initial=1))


def _apply_kernel(
    truth: np.ndarray, model: np.ndarray, weather: np.ndarray, max_witness_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the kernel moments of both samples, and the mask of cases that are not held out as witnesses."""
    first_indices = np.unique(weather, return_index=True)[1]
    witness_count = min(max_witness_count, max(len(first_indices) // CASES_PER_WITNESS, 1))
    witness_indices = np.random.default_rng(0).choice(first_indices, witness_count, replace=False)
    # The kernel ignores a feature that is constant in the truth, such as a dry median, so append it.
    is_ignored = ~subtract_center(truth, truth.mean(axis=0)).any(axis=0)
    is_ignored &= np.nanmax(np.abs(model - truth[0]), axis=(0, 1)) > SINGLE_PRECISION * np.abs(truth[0])
    truth_moments, model_moments = (
        np.concatenate(
            [compute_kernel_moments(features, truth[witness_indices], truth), features[..., is_ignored]], -1
        )
        for features in (truth, model)
    )
    return truth_moments, model_moments, ~np.isin(weather, weather[witness_indices])


def compare_samples(
    truth: np.ndarray,
    model: np.ndarray,
    *,
    method: LikelihoodMethod = "tilting",
    witnesses: int = 16,
    runs: np.ndarray | None = None,
    weather: np.ndarray | None = None,
    block: int = 1,
) -> SampleComparison:
    """Find the observed cases that a model does not produce, and test whether the two samples differ.

    Args:
        truth: The observed features, with dimensions (case, feature). Cases are in order of time.
        model: The model's features for the same cases, with dimensions (case, feature) or
            (case, member, feature). NaN marks a missing member.
        method: "tilting" for exponential tilting, or "likelihood" for empirical likelihood.
        witnesses: The maximum number of cases to hold out as witness points of the kernel. With 0, the
            means of the features are compared.
        runs: A label for each case. Cases with the same label come from one forecast.
        weather: A label for each case. Cases with the same label share their truth.
        block: The number of consecutive runs that depend on each other.

    Returns:
        Both fits, their relative weights and the p-value.

    Raises:
        ValueError: If a feature of the truth is not finite.

    Example:
        >>> comparison = compare_samples(observed_features, forecast_features, witnesses=0)
        >>> dropped_cases = np.flatnonzero(comparison.weights < 0.2)
    """
    truth = as_feature_matrix(truth)
    model = np.asarray(model, float).reshape(len(truth), -1, truth.shape[1])
    runs = np.arange(len(truth)) if runs is None else runs
    is_used = np.ones(len(truth), bool)
    if witnesses:
        weather = np.arange(len(truth)) if weather is None else weather
        truth, model, is_used = _apply_kernel(truth, model, weather, witnesses)
    has_member = np.isfinite(model).all(axis=2) & is_used[:, None]
    # Each case counts once in the one-sample fit, whatever its number of members.
    one_sample_fit = one_sample(truth[is_used], np.nanmean(model[is_used], axis=1), method=method)
    two_sample_fit = two_sample(truth[is_used], model[has_member], method=method)
    return SampleComparison(
        one_sample_fit,
        two_sample_fit,
        moments=truth.shape[1],
        p_value=_compute_p_value(truth[is_used], model[is_used, 0], runs[is_used], block),
        weights=_to_relative_weights(one_sample_fit.weights, is_used),
        two_sample_weights=_to_relative_weights(two_sample_fit.weights, is_used),
        model_weights=_to_relative_weights(two_sample_fit.model_weights, has_member),
    )
