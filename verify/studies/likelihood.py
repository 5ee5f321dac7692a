"""Generalized empirical likelihood: the smallest reweighting of a sample that gives it another's means.

For moments mᵢ = φ(truthᵢ) − mean φ(model), find weights π ≥ 0 with Σπᵢ = 1 and Σπᵢmᵢ = 0 that minimize

- exponential tilting: Σπᵢ ln(nπᵢ), which gives πᵢ ∝ exp(−λ·mᵢ);
- empirical likelihood: −mean ln(nπᵢ), which gives πᵢ = 1 / (n(1 + λ·mᵢ)).

Both are solved for λ by damped Newton steps. This dual problem also shows when there is no solution: a
direction in which every moment has the same sign puts zero outside the convex hull of the moments.

Reference: Ravuri, Rey, Mohamed and Deisenroth (2023), "Understanding deep generative models with
generalized empirical likelihoods", CVPR.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

LikelihoodMethod = Literal["tilting", "likelihood"]
SOLVED, ON_BOUNDARY, OUTSIDE_HULL = "solved", "on the hull's boundary", "outside hull"
MAX_NEWTON_STEPS = 100
GRADIENT_TOLERANCE = 1e-10
# A value below this fraction of the largest of its kind is rounding error.
RELATIVE_ROUNDING = 1e-12
# The kernel's exponent is capped so that an extreme forecast cannot overflow, even when squared.
MAX_KERNEL_EXPONENT = 100

# Maps λ·m of every sample to the dual objective's term, its negative slope and its curvature.
DualFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class LikelihoodFit:
    """The result of `one_sample` or `two_sample`.

    Attributes:
        status: "solved", "on the hull's boundary" or "outside hull".
        divergence: The size of the reweighting in nats, summed over both samples in a two-sample fit.
            It is infinite where there is no solution.
        weights: The weights of the truth's samples, which sum to 1, or None without a solution.
        model_weights: The weights of the model's samples in a two-sample fit.
    """

    status: str
    divergence: float = np.inf
    weights: np.ndarray | None = None
    model_weights: np.ndarray | None = None


def standardize_moments(moments: np.ndarray) -> np.ndarray:
    """Whiten (sample, moment) by scaling and rotation only, because centering would move the target."""
    magnitudes = np.sqrt(np.mean(moments**2, axis=0))
    scaled = moments[:, magnitudes > 0] / magnitudes[magnitudes > 0]
    eigenvalues, eigenvectors = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    is_resolved = eigenvalues > RELATIVE_ROUNDING * eigenvalues.max(initial=0)
    return scaled @ (eigenvectors[:, is_resolved] / np.sqrt(eigenvalues[is_resolved]))


def subtract_center(samples: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Subtract `center`, with exact zeros for a constant feature so that whitening cannot amplify it."""
    differences = samples - center
    return differences * (np.abs(differences).max(axis=0) > RELATIVE_ROUNDING * np.abs(center))


def _evaluate_exponential_dual(tilt: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    term = np.exp(-tilt)
    return term, term, term


def _evaluate_logarithmic_dual(tilt: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return -np.log1p(tilt), 1 / (1 + tilt), 1 / (1 + tilt) ** 2


def _solve_weights(moments: np.ndarray, prior: np.ndarray, dual: DualFunction) -> np.ndarray | None:
    """Return the weights under which the mean of `moments` is zero, or None if there are none."""
    tilt = np.zeros(len(moments))
    for _ in range(MAX_NEWTON_STEPS):
        terms, slopes, curvatures = (prior * values for values in dual(tilt))
        gradient = slopes @ moments
        if np.abs(gradient).max(initial=0) <= GRADIENT_TOLERANCE * slopes.sum():
            # On the hull's boundary the logarithmic dual diverges, and its weights no longer sum to 1.
            is_valid = dual is _evaluate_exponential_dual or abs(slopes.sum() - 1) < 1e-7
            return slopes / slopes.sum() if is_valid else None
        if tilt.min() > 0:
            return None
        weighted_moments = moments * np.sqrt(curvatures)[:, None]
        hessian = weighted_moments.T @ weighted_moments
        hessian[np.diag_indices_from(hessian)] += 1e-15 * np.trace(hessian)
        step = moments @ np.linalg.solve(hessian, gradient)
        max_objective = terms.sum() + 1e-13 * np.abs(terms).sum()
        with np.errstate(all="ignore"):
            while not prior @ dual(tilt + step)[0] <= max_objective:
                step /= 2
        tilt = tilt + step
    return None


def _fit_moments(moments: np.ndarray, prior: np.ndarray, method: LikelihoodMethod) -> LikelihoodFit:
    if not np.isfinite(moments).all():
        raise ValueError("Features must be finite. Exclude the samples that have a NaN or infinite feature.")
    moments = standardize_moments(moments)
    if (weights := _solve_weights(moments, prior, _evaluate_exponential_dual)) is None:
        return LikelihoodFit(OUTSIDE_HULL)
    if method == "tilting":
        is_positive = weights > 0
        divergence = weights[is_positive] @ np.log(weights[is_positive] / prior[is_positive])
        return LikelihoodFit(SOLVED, max(float(divergence), 0), weights)
    if (weights := _solve_weights(moments, prior, _evaluate_logarithmic_dual)) is None:
        return LikelihoodFit(ON_BOUNDARY)
    return LikelihoodFit(SOLVED, max(float(prior @ np.log(prior / weights)), 0), weights)


def as_feature_matrix(samples: np.ndarray) -> np.ndarray:
    return np.asarray(samples, float).reshape(len(samples), -1)


def one_sample(
    truth: np.ndarray, model: np.ndarray, *, method: LikelihoodMethod = "tilting"
) -> LikelihoodFit:
    """Reweight the truth's samples so that their mean features equal those of the model's samples.

    Args:
        truth: The observed features, with dimensions (sample, feature) or (sample,).
        model: The model's features. The number of samples may differ from the truth's.
        method: "tilting" for exponential tilting, or "likelihood" for empirical likelihood.

    Returns:
        The fit. A weight near 0 marks an observed sample that the model does not produce.

    Raises:
        ValueError: If a feature is not finite.

    Example:
        >>> one_sample([0, 1, 2], [0.5]).weights.round(3)
        array([0.616, 0.268, 0.116])
    """
    truth, model = as_feature_matrix(truth), as_feature_matrix(model)
    prior = np.full(len(truth), 1 / len(truth))
    return _fit_moments(subtract_center(truth, model.mean(axis=0)), prior, method)


def two_sample(
    truth: np.ndarray, model: np.ndarray, *, method: LikelihoodMethod = "tilting"
) -> LikelihoodFit:
    """Reweight both samples so that their mean features are equal.

    The arguments and errors are those of `one_sample`. In the result, an entry of `model_weights` near 0
    marks a model sample that is unlike any observed one.
    """
    truth, model = as_feature_matrix(truth), as_feature_matrix(model)
    pooled, sizes = np.vstack([truth, model]), [len(truth), len(model)]
    # As one sample: the model's moments change sign, and a constant moment gives each side half the weight.
    moments = np.column_stack([subtract_center(pooled, pooled.mean(axis=0)), np.ones(len(pooled))])
    signs, prior = np.repeat([1.0, -1.0], sizes), np.repeat(0.5 / np.array(sizes), sizes)
    fit = _fit_moments(moments * signs[:, None], prior, method)
    if fit.weights is None:
        return fit
    truth_weights, model_weights = np.split(2 * fit.weights, [len(truth)])
    return LikelihoodFit(SOLVED, 2 * fit.divergence, truth_weights, model_weights)


def compute_kernel_moments(samples: np.ndarray, witnesses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return exp(z·t / dim) for each sample z and witness t, both standardized by the features of `truth`."""
    center = truth.mean(axis=0)
    spread = subtract_center(truth, center).std(axis=0)
    spread[spread == 0] = np.inf
    exponents = ((samples - center) / spread) @ ((witnesses - center) / spread).T / len(center)
    return np.exp(np.minimum(exponents, MAX_KERNEL_EXPONENT))
