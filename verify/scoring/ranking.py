"""The ranking of systems with ties, over the overall index and within each cell.

Among k systems, one is excluded from the best set if another beats it with p · (k − 1) < 0.05. The true
best system has k − 1 rivals, so it is excluded with a probability of at most 5%, however the systems are
correlated. This is a model confidence set with a single elimination step.

References:
    Hsu (1984), Constrained simultaneous confidence intervals for multiple comparisons with the best,
    Ann. Statist. 12.
    Hansen, Lunde and Nason (2011), The model confidence set, Econometrica 79.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from verify.metrics.base import Sums
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.inference import ALPHA
from verify.significance.tester import SignificanceTester

# For two systems, the overall improvement says all that a ranking would.
MIN_RANKED_SYSTEMS = 3
COLUMNS = ["system", "rank", "tied_with_best", "improvement", "better_than", "worse_than"]


def build_ranking_table(pairwise: pd.DataFrame) -> pd.DataFrame:
    """Order the systems by their mean log ratio against all systems, which no choice of baseline affects."""
    system_count = pairwise["system"].nunique()
    is_significant = pairwise["p_value"] * (system_count - 1) < ALPHA
    rows = []
    for system, rivals in pairwise.assign(is_significant=is_significant).groupby("system", sort=False):
        # The mean includes the system's log ratio against itself, which is zero.
        log_ratio = -np.log1p(-rivals["improvement"] / 100).sum() / (len(rivals) + 1)
        beaten, superior = (
            rivals["baseline"][rivals["is_significant"] & (sign * rivals["improvement"] > 0)]
            for sign in (1, -1)
        )
        improvement = 0 - 100 * np.expm1(-log_ratio)
        rows.append([system, 0, superior.empty, improvement, ", ".join(beaten), ", ".join(superior)])
    table = pd.DataFrame(rows, columns=COLUMNS)
    table["rank"] = (
        table["improvement"].astype(float).round(9).rank(method="min", ascending=False).astype(int)
    )
    # Systems that share different cells can beat each other in a cycle. The set is never empty.
    table["tied_with_best"] = table["tied_with_best"].astype(bool) | (table["rank"] == 1)
    return table.sort_values("rank", kind="stable", ignore_index=True)


def build_pairwise_matrix(pairwise: pd.DataFrame, ranking: pd.DataFrame) -> pd.DataFrame:
    """Return the improvement in percent of each row's system on each column's, in the order of `ranking`."""
    systems = ranking["system"].tolist()
    matrix = pairwise.pivot(index="system", columns="baseline", values="improvement")
    return matrix.reindex(index=systems, columns=systems).add_prefix("against ").reset_index()


def describe_ranking(ranking: pd.DataFrame) -> str:
    best, *tied = ranking["system"][ranking["tied_with_best"]]
    if not tied:
        return f"{best} ranks first. No other system is tied with it at 95% confidence."
    return f"{best} ranks first. Tied with it at 95% confidence: {', '.join(tied)}."


def mark_cell_ties(
    estimates: dict[str, ScoreEstimate], tester: SignificanceTester, p_values: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Return 1 for each system and cell that cannot be told from the cell's best, else 0, or NaN if untested.

    If there are two systems and they have already been compared, `p_values` has the result.
    """
    distances = np.array([estimate.distance.value for estimate in estimates.values()])
    is_scored = np.isfinite(distances)
    best_indices = np.where(is_scored, distances, np.inf).argmin(axis=0)
    rival_count = is_scored.sum(axis=0) - 1
    if p_values is None:
        all_p_values = _test_against_best(list(estimates.values()), best_indices, tester)
    else:
        all_p_values = np.array([p_values, p_values])
    return {
        system: np.where(
            np.isnan(values) | (rival_count < 1),
            np.nan,
            (best_indices == index) | (values * rival_count >= ALPHA),
        )
        for index, (system, values) in enumerate(zip(estimates, all_p_values, strict=True))
    }


def _test_against_best(
    estimates: list[ScoreEstimate], best_indices: np.ndarray, tester: SignificanceTester
) -> np.ndarray:
    """Return the (system, cell) p-values of each system's difference from the best system of the cell."""
    # The shape of some sums depends on the ensemble size, and only sums of one shape can be combined.
    estimates_by_shape: dict[frozenset[object], dict[int, ScoreEstimate]] = {}
    for index, estimate in enumerate(estimates):
        shapes = frozenset((name, values.shape) for name, values in vars(estimate.sample.sums).items())
        estimates_by_shape.setdefault(shapes, {})[index] = estimate
    p_values = np.full((len(estimates), len(best_indices)), np.nan)
    for group in estimates_by_shape.values():
        if (is_best := np.isin(best_indices, list(group))).any():
            best = _gather_estimates(group, best_indices)
            for index, estimate in enumerate(estimates):
                p_values[index, is_best] = tester.test_gain(PairedEstimate(estimate, best)).p_value[is_best]
    return p_values


def _gather_estimates(estimates: dict[int, ScoreEstimate], indices: np.ndarray) -> ScoreEstimate:
    """Return an estimate with the sums of `estimates[indices[cell]]`, or else of the first, in each cell."""
    (_, first), *others = estimates.items()
    arrays = {name: values.copy() for name, values in vars(first.sample.sums).items()}
    informative = first.sample.informative.copy()
    for index, estimate in others:
        cells = indices == index
        informative[cells] = estimate.sample.informative[cells]
        for name, values in arrays.items():
            values[:, cells] = getattr(estimate.sample.sums, name)[:, cells]
    return replace(first, sample=SampleSums.from_sums(Sums(**arrays), informative.T))
