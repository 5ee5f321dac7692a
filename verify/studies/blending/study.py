"""The RMSE of blends of all systems, from the stored products of their errors.

With Gᵢⱼ = ⟨eᵢeⱼ⟩, a blend with weights w that sum to 1 has an MSE of wᵀGw, which is smallest for
w = G⁻¹1 / (1ᵀG⁻¹1).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from verify.core.blend_weights import compute_optimal_weights, find_training_inits, split_into_folds
from verify.metrics.continuous import PointErrors
from verify.metrics.study_statistics import ErrorProducts
from verify.recipe.studies import StudyScope
from verify.scoring.results import ScoringResult
from verify.store.reader import Store
from verify.studies.scope import StudyRow, iter_study_rows

Records = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class BlendingFindings:
    gains: pd.DataFrame  # a row for each field and lead time
    weights: pd.DataFrame  # a row for each system in each of those
    correlations: pd.DataFrame  # a row for each pair of systems in each of those


def run_blending_study(store: Store, result: ScoringResult, config: StudyScope) -> BlendingFindings:
    gains: Records = []
    weights: Records = []
    correlations: Records = []
    for row in iter_study_rows(store, result.recipe, config, "blending", ErrorProducts()):
        row_gains, row_weights, row_correlations = _evaluate_blends(row)
        gains += row_gains
        weights += row_weights
        correlations += row_correlations
    return BlendingFindings(pd.DataFrame(gains), pd.DataFrame(weights), pd.DataFrame(correlations))


def _evaluate_blends(row: StudyRow) -> tuple[Records, Records, Records]:
    """Return the records of the gains, weights and correlations in the row's largest region."""
    variable, region = row.variable, row.largest_region_index
    product_sums, error_sums = row.get_sums(ErrorProducts().key), row.get_sums(PointErrors().key)
    systems = [name for name in product_sums if name not in (*variable.blends, *variable.own_analyses)]
    if len(systems) < 2:
        return [], [], []
    columns = [list(variable.availability).index(name) for name in systems]
    products_by_init = np.stack([product_sums[name].products[:, region, columns] for name in systems], axis=1)
    total_weight = error_sums[systems[0]].weight[:, region].sum()
    products = products_by_init.sum(axis=0) / total_weight
    bias = np.array([error_sums[name].signed[:, region].sum() for name in systems]) / total_weight
    covariance = products - np.outer(bias, bias)
    optimal_weights, system_rmse = compute_optimal_weights(products), np.sqrt(np.diag(products))
    lead = variable.lead_times[row.lead_index]
    blend_mse = {
        "equal": products.mean(),
        "held_out": _sum_held_out_squares(products_by_init, variable.init_times, lead) / total_weight,
        "fitted": optimal_weights @ products @ optimal_weights,
    }
    identifiers = row.identifiers | {"region": list(variable.regions)[region]}
    best_rmse = system_rmse.min()
    gain = identifiers | {"units": variable.units, "best_system": systems[system_rmse.argmin()]}
    gain |= {"best": best_rmse} | {name: np.sqrt(np.maximum(mse, 0)) for name, mse in blend_mse.items()}
    with np.errstate(divide="ignore", invalid="ignore"):
        gain |= {f"{name}_gain": 100 * (1 - gain[name] / best_rmse) for name in ("equal", "held_out")}
        correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    weights = [
        identifiers | {"system": name, "rmse": rmse, "weight": weight, "negative": weight < -1e-9}
        for name, rmse, weight in zip(systems, system_rmse, optimal_weights, strict=True)
    ]
    correlations = [
        identifiers | {"system": systems[i], "other": systems[j], "correlation": correlation[i, j]}
        for i, j in zip(*np.triu_indices(len(systems), 1), strict=True)
    ]
    return [gain], weights, correlations


def _sum_held_out_squares(products_by_init: np.ndarray, inits: np.ndarray, lead: np.timedelta64) -> float:
    """Return Σwe² of the blend whose weights in each fold of initial times are fitted on the other folds."""
    total, has_training_data = 0.0, False
    for fold in split_into_folds(inits):
        training_products = products_by_init[find_training_inits(fold, inits, lead)].sum(axis=0)
        has_training_data |= bool(training_products.any())
        weights = compute_optimal_weights(training_products)
        total += weights @ products_by_init[np.isin(inits, fold)].sum(axis=0) @ weights
    return total if has_training_data else np.nan
