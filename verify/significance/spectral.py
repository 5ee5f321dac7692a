"""The spectral test: a t-test, averaged over candidate autocorrelation models.

The variance of a mean is the power of the series at frequency zero. Let c_k be the K lowest-frequency
cosine coefficients of the series, and s_jk their variances relative to that of the mean under model j.
If model j is true, then

    σ_j² = (1/K) Σ_k c_k² / s_jk

estimates the variance of the mean, and mean / σ_j has a t distribution with K degrees of freedom. The
p-values of all models are averaged with the posterior weights

    w_j ∝ prior_j · σ_j^(−K) · Π_k s_jk^(−1/2).

A sample that cannot exclude a slow drift keeps weight on such models, so its interval stays wide unless
the other cells of its family exclude the drift.

Reference for the test under a flat spectrum: Lazarus, Lewis, Stock and Watson (2018), HAR inference:
recommendations for practice, J. Business & Economic Statistics 36.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from verify.significance.autocorrelation_priors import (
    PERSISTENCE_GRADES,
    CandidateModels,
    build_candidate_models,
    count_cosines,
)
from verify.significance.families import compute_grade_factors, estimate_independent_cells
from verify.significance.inference import InferenceResult
from verify.significance.mean_test import MeanTest
from verify.significance.t_mixture import run_t_mixture_test
from verify.significance.time_gaps import iter_gap_groups
from verify.significance.time_masks import count_times, iter_compacted_series

CELLS_PER_CHUNK = 1024
NO_INITS = np.empty(0, "M8[s]")
# Variation below this fraction of the mean is attributed to rounding.
CONSTANT_SERIES_TOLERANCE = 1e-6

# Cell indices, their (cell, cosine) coefficients, and the candidate models that those cells share.
CosineGroup = tuple[np.ndarray, np.ndarray, CandidateModels]


@dataclass(frozen=True, eq=False)
class SpectralFit:
    """The fit of each candidate model to the cosine coefficients of a group of cells."""

    cells: np.ndarray
    candidates: CandidateModels
    log_errors: np.ndarray  # (cell, candidate): the log standard error of the mean under each model
    weights: np.ndarray  # (cell, candidate): prior times likelihood, unnormalized

    @classmethod
    def from_cosines(
        cls, cells: np.ndarray, cosines: np.ndarray, candidates: CandidateModels
    ) -> "SpectralFit":
        cosine_count, spectra = cosines.shape[1], candidates.spectra
        log_errors = 0.5 * np.log((cosines**2 + 1e-280) @ (1 / (cosine_count * spectra.T)))
        log_posterior = (
            np.log(candidates.prior) - 0.5 * np.log(spectra).sum(axis=1) - cosine_count * log_errors
        )
        # The floor prevents subnormal products, which are slow.
        weights = np.exp(np.maximum(log_posterior - log_posterior.max(axis=1, keepdims=True), -200))
        return cls(cells, candidates, log_errors, weights)


class SpectralTest(MeanTest):
    description = "spectral t-test"

    def test_mean(self, mean: np.ndarray, series: np.ndarray, used: np.ndarray) -> InferenceResult:
        settings = self.settings
        return run_spectral_test(
            mean, series, used, settings.batch_length, settings.families, settings.inits, settings.max_lead
        )


def run_spectral_test(
    mean: np.ndarray,
    series: np.ndarray,
    used: np.ndarray,
    batch_length: int = 1,
    families: np.ndarray | None = None,
    inits: np.ndarray = NO_INITS,
    max_lead: np.timedelta64 | None = None,
) -> InferenceResult:
    """Test whether the mean of each series differs from zero.

    Args:
        mean: The mean to test in each cell.
        series: The (cell, time) values that determine its uncertainty. A constant offset has no effect.
        used: A (cell, time) mask of the values to use.
        batch_length: The number of consecutive times that each value sums. The candidate models
            describe the series before batching.
        families: A family index for each cell. A family pools its evidence on autocorrelation.
        inits: The initial time of each value. Without them, the used values are equally spaced.
        max_lead: The longest lead time, which `time_gaps` compares with the gaps between `inits`.

    Returns:
        The interval, standard error and p-value of each cell, or NaN for a cell with no used time.
    """
    groups = list(_iter_cosine_groups(series, used, batch_length, inits, max_lead))
    fits = [
        SpectralFit.from_cosines(
            cells[start : start + CELLS_PER_CHUNK], cosines[start : start + CELLS_PER_CHUNK], candidates
        )
        for cells, cosines, candidates in groups
        for start in range(0, len(cells), CELLS_PER_CHUNK)
    ]
    factors = np.ones((len(mean), len(PERSISTENCE_GRADES) + 1))
    if families is not None and fits:
        factors = _compute_family_factors(
            families, fits, _compute_aligned_cosines(mean, series, used, groups)
        )
    result = InferenceResult.create_untested(len(mean))
    for fit in fits:
        weights = fit.weights * (factors[fit.cells] @ fit.candidates.grades.T)
        degrees_of_freedom = fit.candidates.spectra.shape[1]
        result.fill_cells(
            fit.cells, run_t_mixture_test(mean[fit.cells], fit.log_errors, weights, degrees_of_freedom)
        )
    return result


def compute_p_values(differences: np.ndarray) -> np.ndarray:
    """Return two-sided p-values for the means of (series, time) `differences`, as one family."""
    used, family = np.ones(differences.shape, bool), np.zeros(len(differences), int)
    return run_spectral_test(differences.mean(axis=1), differences, used, families=family).p_value


def _iter_cosine_groups(
    series: np.ndarray,
    used: np.ndarray,
    batch_length: int,
    inits: np.ndarray,
    max_lead: np.timedelta64 | None,
) -> Iterator[CosineGroup]:
    """Yield the cosine coefficients of the cells, grouped by the candidate models that they share."""
    groups_by_models = defaultdict(list)
    for cells, values in iter_compacted_series(series, used):
        length = values.shape[1]
        nominal_length = _round_length(length) if batch_length == 1 else length * batch_length
        cosine_count = build_candidate_models(nominal_length, batch_length).spectra.shape[1]
        cosines = values @ build_cosine_basis(length, cosine_count)
        for rows, gaps in iter_gap_groups(inits, used[cells], max_lead):
            groups_by_models[nominal_length, gaps].append((cells[rows], cosines[rows]))
    for (nominal_length, gaps), groups in groups_by_models.items():
        cells, cosines = (np.concatenate(parts) for parts in zip(*groups, strict=True))
        yield cells, cosines, build_candidate_models(nominal_length, batch_length, gaps)


def _round_length(length: int) -> int:
    """Round `length` to a grid with steps of 5%, so that similar lengths share their candidate models."""
    return round(90 * 1.05 ** round(np.log(length / 90) / np.log(1.05)))


@lru_cache(maxsize=64)
def build_cosine_basis(length: int, cosine_count: int) -> np.ndarray:
    """Return a (time, cosine) basis in which white noise has coefficients with the variance of its mean."""
    frequency = np.pi * np.arange(1, cosine_count + 1) / length
    return np.cos(np.outer(np.arange(length) + 0.5, frequency)) * np.sqrt(2) / length


def _compute_aligned_cosines(
    mean: np.ndarray, series: np.ndarray, used: np.ndarray, groups: list[CosineGroup]
) -> np.ndarray:
    """Return cosine coefficients on the common time axis, so that cells with different gaps are comparable.

    The coefficients are zero for a cell that is untested or constant.
    """
    length, time_counts = used.shape[1], count_times(used)
    basis = build_cosine_basis(length, count_cosines(_round_length(length)))
    aligned = np.zeros((len(series), basis.shape[1]))
    for cells, cosines, _ in groups:
        is_complete = time_counts[cells] == length
        if is_complete.any():
            aligned[cells[is_complete]] = cosines[is_complete]
        if is_complete.all():
            continue
        values, mask = series[cells[~is_complete]], used[cells[~is_complete]]
        aligned[cells[~is_complete]] = (
            np.where(mask, values - values.mean(axis=1, where=mask)[:, None], 0) @ basis
        )
    # Rounding errors would be mistaken for white noise.
    aligned[np.linalg.norm(aligned, axis=1) <= CONSTANT_SERIES_TOLERANCE * np.abs(mean)] = 0
    return aligned


def _compute_family_factors(families: np.ndarray, fits: list[SpectralFit], aligned: np.ndarray) -> np.ndarray:
    """Return the (cell, persistence grade) factors by which each family reweights the prior."""
    likelihoods, priors, factors = np.ones((3, len(families), len(PERSISTENCE_GRADES) + 1))
    lengths = np.ones(len(families))
    for fit in fits:
        lengths[fit.cells] = fit.candidates.length
        priors[fit.cells] = prior = fit.candidates.prior @ fit.candidates.grades
        likelihoods[fit.cells] = fit.weights @ fit.candidates.grades / prior
    informative_cells = np.flatnonzero(aligned.any(axis=1))
    for family in np.flatnonzero(np.bincount(families[informative_cells]) > 1):
        cells = informative_cells[families[informative_cells] == family]
        effective_cell_count = estimate_independent_cells(aligned[cells])
        factors[cells] = compute_grade_factors(
            likelihoods[cells], priors[cells].mean(axis=0), effective_cell_count, lengths[cells].mean()
        )
    return factors
