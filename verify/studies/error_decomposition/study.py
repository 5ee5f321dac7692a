"""Decompositions of the MSE, and of its difference from the baseline's.

For one system, MSE = bias² + (σ_f − σ_y)² + 2(σ_f σ_y − cov(f, y)): bias, amplitude and pattern. For a
weighted mean of members, MSE = bias² + Σ var(wᵢeᵢ) + the covariance between distinct members.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex, format_time
from verify.core.diagnostics import collect_diagnostics
from verify.metrics.base import Sums
from verify.metrics.continuous import PointErrors
from verify.metrics.moments import JointMoments, MomentSums, compute_covariances
from verify.metrics.study_statistics import MemberErrors
from verify.recipe.regions import WHOLE_DOMAIN
from verify.recipe.studies import StudyScope
from verify.scoring.results import ScoringResult
from verify.scoring.strata import Stratum, build_strata, load_stratifications
from verify.store.reader import Store
from verify.studies.scope import StudyRow, iter_study_rows

# The number of initial times with the largest difference that are listed as its sources.
LISTED_CASE_COUNT = 3


@dataclass(frozen=True, eq=False)
class ErrorDecompositionFindings:
    components: pd.DataFrame  # a row for each system, field and lead time
    sources: pd.DataFrame  # a row for each region, stratum and listed case in each of those


def run_error_decomposition_study(
    store: Store, result: ScoringResult, config: StudyScope
) -> ErrorDecompositionFindings:
    recipe = result.recipe
    stratifications = list(dict.fromkeys(["season", *load_stratifications(recipe)]))
    components: list[dict[str, Any]] = []
    sources: list[dict[str, Any]] = []
    strata_by_variable = {}
    for row in iter_study_rows(store, recipe, config, "why", PointErrors(), JointMoments(), MemberErrors()):
        if row.variable.key not in strata_by_variable:
            # Scoring has already reported the diagnostics of the recipe's strata.
            with collect_diagnostics():
                strata_by_variable[row.variable.key] = build_strata(row.variable, stratifications)
        components += _iter_components(row)
        sources += _iter_difference_sources(row, recipe.baseline, strata_by_variable[row.variable.key])
    return ErrorDecompositionFindings(pd.DataFrame(components), pd.DataFrame(sources))


def _pool_region(sums: Sums, region: int) -> Sums:
    return sums.map_arrays(lambda values: values[:, region].sum(axis=0))


def _iter_components(row: StudyRow) -> Iterator[dict[str, Any]]:
    region = row.largest_region_index
    error_sums, moment_sums = row.get_sums(PointErrors().key), row.get_sums(JointMoments().key)
    for system in error_sums:
        errors = _pool_region(error_sums[system], region)
        mse, bias = errors.squared / errors.weight, errors.signed / errors.weight
        moments = _pool_region(
            JointMoments().prepare_for_pooling(MomentSums(**vars(moment_sums[system]))), region
        )
        forecast_variance, truth_variance, covariance = compute_covariances(moments)
        forecast_sd, truth_sd = np.sqrt(np.maximum([forecast_variance, truth_variance], 0))
        amplitude = (forecast_sd - truth_sd) ** 2
        member_variance = _compute_member_variance(row, system, region, error_sums)
        yield {
            "system": system,
            **row.identifiers,
            "region": list(row.variable.regions)[region],
            "units": row.variable.units,
            "mse": mse,
            "bias_squared": bias**2,
            "amplitude": amplitude,
            "pattern": max(mse - bias**2 - amplitude, 0),
            "variance": member_variance,
            "covariance": mse - bias**2 - member_variance,
            "forecast_sd": forecast_sd,
            "truth_sd": truth_sd,
            "correlation": covariance / (forecast_sd * truth_sd) if forecast_sd * truth_sd else np.nan,
        }


def _compute_member_variance(row: StudyRow, system: str, region: int, error_sums: dict[str, Sums]) -> float:
    """Return Σ var(wᵢeᵢ) over an ensemble's members or a blend's parts, or NaN for a single run."""
    variable, total_weight = row.variable, error_sums[system].weight[:, region].sum()
    if blend := variable.blends.get(system):
        if any(part not in error_sums or part in variable.own_analyses for part in blend.parts):
            return np.nan
        leads, levels = variable.lead_times[[row.lead_index]], np.array([variable.levels[row.level_index]])
        case_weights = blend.get_case_weights(CaseIndex.from_product(variable.init_times, leads, levels))
        parts = list(zip(case_weights.T, blend.parts, strict=True))
        signed = np.array([weights @ error_sums[part].signed[:, region] for weights, part in parts])
        squared = sum(weights**2 @ error_sums[part].squared[:, region] for weights, part in parts)
    else:
        member_errors = _pool_region(row.get_sums(MemberErrors().key)[system], region)
        signed, squared = member_errors.signed, member_errors.squared
    return squared / total_weight - ((signed / total_weight) ** 2).sum() if len(signed) > 1 else np.nan


def _iter_difference_sources(
    row: StudyRow, baseline: str | None, strata: list[Stratum]
) -> Iterator[dict[str, Any]]:
    """Yield each subset's share of the gain in MSE, which is exact because squared errors are additive."""
    error_sums, largest_region = row.get_sums(PointErrors().key), row.largest_region_index
    if baseline not in error_sums:
        return
    weight, inits, regions = error_sums[baseline].weight, row.variable.init_times, list(row.variable.regions)
    # Otherwise another region need not lie within the largest, and has no share of it.
    contains_all_regions = regions[largest_region].lower() in (WHOLE_DOMAIN, "global")
    # Each subset has a kind, a name, an index of initial times and a region.
    subsets: list[tuple[str | None, str, Any, int]] = [
        ("whole", regions[largest_region], slice(None), largest_region),
        *(
            ("region", name, slice(None), index)
            for index, name in enumerate(regions)
            if index != largest_region
        ),
        *(
            (stratum.kind, stratum.label, stratum.case_mask[:, row.lead_index], largest_region)
            for stratum in strata
            if not stratum.case_mask.all()
        ),
    ]
    for system in (name for name in error_sums if name != baseline):
        gain = error_sums[baseline].squared - error_sums[system].squared
        total_gain, total_weight = gain[:, largest_region].sum(), weight[:, largest_region].sum()
        listed_indices = np.argsort(-np.abs(gain[:, largest_region]), kind="stable")[:LISTED_CASE_COUNT]
        cases = [("case", format_time(inits[index]), [index], largest_region) for index in listed_indices]
        for kind, name, init_index, region in [*subsets, *cases]:
            if subset_weight := weight[init_index, region].sum():
                subset_gain = gain[init_index, region].sum()
                has_share = contains_all_regions or region == largest_region
                yield {
                    "system": system,
                    **row.identifiers,
                    "region": regions[largest_region],
                    "kind": kind,
                    "part": name,
                    "gain": subset_gain / subset_weight,
                    "share": 100 * subset_gain / total_gain if has_share and total_gain else np.nan,
                    "sample_share": 100 * subset_weight / total_weight if has_share else np.nan,
                }
