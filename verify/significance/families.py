"""Empirical Bayes adjustment of the spectral test's prior within a family of cells.

A family is, for example, all lead times and regions of one score. One month of a single series cannot
exclude a slow drift, but one month of thirty series can. Drift models lose weight only if almost no cell
of the family shows a drift, and gain weight if most cells do.
"""

import numpy as np

from verify.significance.autocorrelation_priors import FIRST_DRIFT_GRADE

# The prior has the weight of this many independent cells.
PRIOR_CELL_COUNT = 0.25
# Drift models keep their full weight until their fraction in the family is this factor below the prior.
DRIFT_EVIDENCE_RATIO = 8
# Drift models keep at least the fraction length / SELF_SUFFICIENT_LENGTH of their weight, because a
# series of this length contains enough evidence of its own.
SELF_SUFFICIENT_LENGTH = 365
# The slowest drifts are weighted by up to this factor times the square of their fraction in the family.
# The square makes a few drifting cells ineffective.
MAX_DRIFT_FACTOR = 7
# A fixed number of expectation-maximization iterations keeps the result a smooth function of the sums.
EM_ITERATIONS = 40


def estimate_independent_cells(cosines: np.ndarray) -> float:
    """Return the effective number of independent cells, from their (cell, cosine) coefficients."""
    cell_count, cosine_count = cosines.shape
    directions = cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
    # This is a cell's mean sum of squared correlations with the others. Chance adds 1 / cosine_count each.
    squared_correlation = np.square(directions.T @ directions).sum() / cell_count - 1
    duplicate_count = max(squared_correlation - (cell_count - 1) / cosine_count, 0) / (1 - 1 / cosine_count)
    return cell_count / (1 + duplicate_count)


def compute_grade_factors(
    likelihoods: np.ndarray, prior: np.ndarray, effective_cell_count: float, length: float
) -> np.ndarray:
    """Return the factor by which the prior weight of each persistence grade is multiplied.

    Args:
        likelihoods: The (cell, grade) likelihoods of the family's cells.
        prior: The prior probability of each grade.
        effective_cell_count: The effective number of independent cells.
        length: The mean number of initial times in a cell.
    """
    fractions, prior_term = prior, PRIOR_CELL_COUNT * prior / (PRIOR_CELL_COUNT + effective_cell_count)
    cell_weight = effective_cell_count / (PRIOR_CELL_COUNT + effective_cell_count) / len(likelihoods)
    for _ in range(EM_ITERATIONS):
        fractions = prior_term + fractions * (cell_weight / likelihoods.dot(fractions)).dot(likelihoods)
    short_grades, drift_grades = slice(FIRST_DRIFT_GRADE), slice(FIRST_DRIFT_GRADE, None)
    drift_factor = min(
        max(
            DRIFT_EVIDENCE_RATIO * fractions[drift_grades].sum() / prior[drift_grades].sum(),
            length / SELF_SUFFICIENT_LENGTH,
        ),
        1.0,
    )
    factors = np.full(len(prior), drift_factor)
    # The weight removed from drifts goes to the shorter timescales, in proportion to their fractions.
    factors[short_grades] += (
        (1 - drift_factor) * fractions[short_grades] / fractions[short_grades].sum() / prior[short_grades]
    )
    factors[-1] = max(drift_factor, MAX_DRIFT_FACTOR * fractions[-1] ** 2)
    return factors
