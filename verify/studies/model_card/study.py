"""The system that a model card describes, and a checklist of its evaluation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.metrics.events import PERCENTILE_PATTERN
from verify.recipe.periods import get_period_bounds
from verify.recipe.schema import Recipe
from verify.recipe.studies import ModelCardConfig
from verify.scoring.results import ScoringResult
from verify.store.manifest import StoredVariable
from verify.store.reader import Store

MIN_INITIAL_TIMES = 30
MIN_COVERAGE = 0.95
# Whether a check is met, or None where the scores cannot tell, and the evidence.
CheckOutcome = tuple[bool | None, str]


@dataclass(frozen=True, eq=False)
class ModelCardFindings:
    system: str
    config: ModelCardConfig
    scores: pd.DataFrame  # the system's rows of the score table
    variables: list[StoredVariable]
    checklist: pd.DataFrame


def run_model_card_study(store: Store, result: ScoringResult, config: ModelCardConfig) -> ModelCardFindings:
    recipe, systems = result.recipe, result.scores["system"].unique().tolist()
    system = config.system or next((name for name in systems if name != recipe.baseline), systems[0])
    if system not in systems:
        raise InputError(
            f'studies: model_card: "{system}" is not a system of this run. '
            + suggest_alternative(system, systems)
        )
    scores = result.scores[result.scores["system"] == system]
    variables = [variable for variable in store.manifest.variables if system in variable.availability]
    pooled_scores = scores[scores["stratified_by"].isna()]
    outcomes = {
        "There is a baseline": _check_baseline(scores),
        "There are enough cases": _check_sample_size(pooled_scores),
        "The forecasts cover the truth": _check_coverage(pooled_scores),
        "The cases were not trained on": _check_training_overlap(variables, recipe, config.training_period),
        "Subgroups are scored": _check_subgroups(scores),
        "Extremes are scored": _check_extremes(scores),
        "Someone is responsible": (bool(config.responsible), config.responsible or "Nobody is named."),
    }
    labels = {True: "yes", False: "no", None: "unknown"}
    rows = [(check, labels[is_met], evidence) for check, (is_met, evidence) in outcomes.items()]
    checklist = pd.DataFrame(rows, columns=["check", "met", "evidence"])
    return ModelCardFindings(system, config, scores, variables, checklist)


def _check_baseline(scores: pd.DataFrame) -> CheckOutcome:
    names = scores.loc[scores["baseline_value"].notna(), "baseline"].dropna().unique()
    return (True, f"Compared with {names[0]}.") if len(names) else (False, "No baseline is scored.")


def _check_sample_size(scores: pd.DataFrame) -> CheckOutcome:
    min_count, effective_count = scores["n_times"].min(), scores["n_effective"].median()
    evidence = f"The smallest cell has {min_count:,.0f} initial times"
    if np.isfinite(effective_count):
        evidence += f", and the median effective sample size is {effective_count:,.0f}"
    is_met = bool(np.fmin(min_count, effective_count) >= MIN_INITIAL_TIMES)
    return is_met, f"{evidence}; the check requires {MIN_INITIAL_TIMES}."


def _check_coverage(scores: pd.DataFrame) -> CheckOutcome:
    min_coverage = scores["coverage"].min()
    evidence = f"The lowest coverage of a cell is {min_coverage:.1%}; the check requires {MIN_COVERAGE:.0%}."
    return bool(min_coverage >= MIN_COVERAGE), evidence


def _check_training_overlap(
    variables: list[StoredVariable], recipe: Recipe, training_period: list[str] | None
) -> CheckOutcome:
    if training_period is None:
        return None, "No training period is stated."
    start, stop = get_period_bounds(training_period)
    overlapping_inits, all_inits = set(), set()
    for variable in variables:
        inits = variable.init_times[recipe.is_in_period(variable.init_times)]
        cases = CaseIndex.from_product(inits, variable.lead_times, np.zeros(1))
        # A forecast that starts before the period can still be valid within it.
        overlapping_inits |= set(cases.init[(cases.valid_time >= start) & (cases.init < stop)].tolist())
        all_inits |= set(inits.tolist())
    counts = f"{len(overlapping_inits):,} of {len(all_inits):,}"
    return (
        not overlapping_inits,
        f"{counts} forecasts reach into the training period, {' to '.join(training_period)}.",
    )


def _check_subgroups(scores: pd.DataFrame) -> CheckOutcome:
    factors = [str(kind) for kind in scores["stratified_by"].dropna().unique()]
    if (region_count := scores["region"].nunique()) > 1:
        factors.insert(0, f"{region_count} regions")
    return bool(
        factors
    ), f"Scored by {format_list(factors)}." if factors else "There is one region, and no strata."


def _check_extremes(scores: pd.DataFrame) -> CheckOutcome:
    matches = scores["options"].astype("string").str.extract(rf"\b{PERCENTILE_PATTERN.pattern}")
    percentiles = matches[0].dropna().astype(float)
    events = scores[scores["threshold"].notna()]
    if events.empty and percentiles.empty:
        return False, "No score is of an event beyond a threshold."
    # Only a percentile shows how rare an event is. For a fixed threshold, the author must judge.
    if (abs(percentiles - 50) >= 45).any():
        return True, "An event in the outer 5% of the climate is scored."
    limits = events.groupby("variable", sort=False)["threshold"].agg(["min", "max"])
    ranges = [
        f"{variable} at {' to '.join(dict.fromkeys(f'{threshold:g}' for threshold in ends))}"
        for variable, *ends in limits.itertuples()
    ]
    details = f": {format_list(ranges)}" if ranges else ""
    return None, f"Events are scored{details}. Judge whether they are rare enough."
