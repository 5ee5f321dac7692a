"""The weights of a blend of systems, their least-squares solution, and its cross-validation folds."""

from dataclasses import dataclass

import numpy as np

from verify.core.case_index import CaseIndex, find_indices

FOLD_COUNT = 5
# Systems whose errors differ by less than this fraction of their squares are treated as identical.
SINGULARITY_TOLERANCE = 1e-10


@dataclass(frozen=True)
class BlendWeights:
    """Weights by fold of initial times, lead and level. For fixed weights, those axes have length 1."""

    parts: list[str]
    values: list[list[list[list[float]]]]  # (fold, lead, level, part)
    starts: tuple[int, ...] = ()  # of the folds after the first, in seconds since 1970
    leads: tuple[int, ...] = ()
    levels: tuple[float, ...] = ()

    def get_case_weights(self, cases: CaseIndex) -> np.ndarray:
        """Return the weights of `cases` as (case, part)."""
        fold = np.searchsorted(self.starts, cases.init.astype("M8[s]").astype(int), "right")
        lead, level = (
            find_indices(np.array(self.leads), cases.lead.astype(int)),
            find_indices(np.array(self.levels), cases.level),
        )
        return np.array(self.values)[fold, lead, level]


def compute_optimal_weights(products: np.ndarray) -> np.ndarray:
    """Return the weights that sum to 1 and minimize the mean squared error of the blend.

    w = G⁻¹1 / (1ᵀG⁻¹1), where G = ⟨e_i·e_j⟩ is on the last two axes of `products` (Bates and Granger 1969,
    Operational Research Quarterly 20, 451-468). A singular G gives the minimum-norm solution.
    """
    products = np.asarray(products, float)
    part_count = products.shape[-1]
    # From equal weights, move only in directions that keep their sum.
    equal_weights, centring = np.full(part_count, 1 / part_count), np.eye(part_count) - 1 / part_count
    eigenvalues, eigenvectors = np.linalg.eigh(centring @ products @ centring)
    min_eigenvalue = SINGULARITY_TOLERANCE * np.trace(products, axis1=-2, axis2=-1)[..., None]
    slopes = np.einsum("...id,...i->...d", eigenvectors, products @ equal_weights @ centring)
    steps = slopes / np.where(eigenvalues > min_eigenvalue, eigenvalues, np.inf)
    return equal_weights - np.einsum("...id,...d->...i", eigenvectors, steps) @ centring


def split_into_folds(inits: np.ndarray) -> list[np.ndarray]:
    """Split `inits` into consecutive folds, each to be scored with weights fitted on the others."""
    return np.array_split(inits, min(FOLD_COUNT, len(inits)))


def find_training_inits(fold: np.ndarray, inits: np.ndarray, lead: np.timedelta64) -> np.ndarray:
    """Return a mask of the `inits` whose forecasts to `lead` do not overlap those of `fold` in time."""
    ends = CaseIndex.from_product(np.append(inits, fold[-1]), np.array([lead]), np.zeros(1)).valid_time
    before, after = (inits < fold[0]) & (ends[:-1] <= fold[0]), (inits > fold[-1]) & (inits >= ends[-1])
    return before | after
