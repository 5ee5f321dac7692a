"""The linearized logarithm of the ratio of two scores.

Let B and S be the distances of the baseline and the system from a perfect score, and u_t and v_t the
contributions of initial time t to each, divided by B and S. Then m = ln(B / S) has the contributions
u_t − v_t, in which a factor that both losses share, such as the rain volume, cancels.

That cancellation also hides the error of a ratio that one or two shared events determine. With n initial
times, the concentration c = n · Σ u_t v_t is the covariance of the losses over the product of their means.
As c grows, the contributions move towards those of the difference B − S, which impose the null hypothesis:

    x_t = u_t − v_t + λ · tanh(m / 2) · (u_t + v_t),    λ = min(1, (c² / 5n)²).

λ is 0 where it would reduce the variance. Large losses in consecutive runs leave fewer independent values
for the standard error, so x_t is multiplied by 1 + 0.6 · clip(k, 0, 1) / √n, where k is the mean over both
systems of n · (Σ u_t u_(t+1) − Σ u_t² / √n). A root such as RMSE is squared first, so that it has the
p-value of its square.
"""

from dataclasses import dataclass

import numpy as np

from verify.significance.estimates import PairedEstimate
from verify.significance.linearization import Linearization
from verify.significance.time_masks import count_times

# Both constants were chosen on storm and daily rain losses; see calibration/losses.py.
CONCENTRATION_SCALE = 5.0
CLUSTERING_WEIGHT = 0.6


@dataclass(frozen=True, eq=False)
class LogRatio:
    """ln(baseline / system) in each cell, with the factors that turn each side's contributions into its own.

    All arrays are 0 where `is_defined` is False.
    """

    pair: PairedEstimate
    is_defined: np.ndarray
    value: np.ndarray
    baseline_factor: np.ndarray
    system_factor: np.ndarray

    @classmethod
    def from_pair(cls, pair: PairedEstimate, *, is_adjusted: bool = True) -> "LogRatio":
        """Linearize the ratio. Without `is_adjusted`, the contributions are u_t − v_t."""
        baseline, system = pair.baseline.distance, pair.system.distance
        is_defined = (baseline.value > 0) & (system.value > 0)
        is_defined &= np.isfinite(baseline.value + baseline.variance + system.value + system.variance)
        with np.errstate(all="ignore"):
            value = np.log(baseline.value / system.value)
            value[pair.gain_value == 0] = 0
            shift, inflation = _compute_adjustments(pair, value) if is_adjusted else (0, 1)
            arrays = (value, inflation * (1 + shift) / baseline.value, inflation * (1 - shift) / system.value)
        return cls(pair, is_defined, *(np.where(is_defined, values, 0) for values in arrays))

    @property
    def is_reliable(self) -> np.ndarray:
        """Whether the ratio is defined and neither score is within one standard error of zero.

        That always holds for a mean of non-negative losses, but not for a norm of pooled errors such as psd.
        """
        sides = (self.pair.baseline.distance, self.pair.system.distance)
        return self.is_defined & np.all([side.variance < side.value**2 for side in sides], axis=0)

    def linearize_cells(self) -> Linearization:
        contributions = self.baseline_factor[:, None] * self.pair.baseline.distance.contributions
        contributions -= self.system_factor[:, None] * self.pair.system.distance.contributions
        return Linearization(self.value, contributions)

    def sum_contributions(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each initial time's contribution to the weighted sum of the cells in the mask `cells`."""
        rows = slice(None) if cells.all() else cells
        baseline, system = self.pair.baseline.distance, self.pair.system.distance
        total = (weights * self.baseline_factor)[rows] @ baseline.contributions[rows]
        return total - (weights * self.system_factor)[rows] @ system.contributions[rows]


def _compute_adjustments(pair: PairedEstimate, log_ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return λ · tanh(m / 2) and the factor for clustered losses, as the module's docstring defines them."""
    baseline, system = pair.baseline.distance, pair.system.distance
    time_count, exponent = count_times(pair.used), pair.system.loss_exponent
    covariance = np.einsum("ct,ct->c", baseline.contributions, system.contributions)
    covariance /= baseline.value * system.value
    concentration = exponent**2 * time_count * np.maximum(covariance, 0)
    weight = np.minimum((concentration**2 / (CONCENTRATION_SCALE * time_count)) ** 2, 1)
    shift = weight * np.tanh(exponent * log_ratio / 2)
    baseline_variance, system_variance = (side.variance / side.value**2 for side in (baseline, system))
    added_variance = 2 * shift * (baseline_variance - system_variance)
    added_variance += shift**2 * (baseline_variance + system_variance + 2 * covariance)
    excess = sum(
        (side.lag_covariance - side.variance / np.sqrt(time_count)) / side.value**2
        for side in (baseline, system)
    )
    clustering = np.clip(exponent**2 * time_count * excess / 2, 0, 1)
    return np.where(added_variance > 0, shift, 0), 1 + CLUSTERING_WEIGHT * clustering / np.sqrt(time_count)
