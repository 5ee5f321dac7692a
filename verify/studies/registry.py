"""The registry of studies, by their key under `studies` in a recipe."""

from collections.abc import Callable
from typing import Any

from verify.scoring.results import ScoringResult
from verify.store.reader import Store
from verify.studies.blending.study import run_blending_study
from verify.studies.dropped_modes.study import run_dropped_modes_study
from verify.studies.error_decomposition.study import run_error_decomposition_study
from verify.studies.experts.study import run_expert_study
from verify.studies.groups.study import run_groups_study
from verify.studies.model_card.study import run_model_card_study
from verify.studies.robustness.study import run_robustness_study

# Each function takes the store, the scored result and the study's config, and returns its findings.
STUDIES: dict[str, Callable[[Store, ScoringResult, Any], Any]] = {
    "blending": run_blending_study,
    "why": run_error_decomposition_study,
    "robustness": run_robustness_study,
    "groups": run_groups_study,
    "dropped_modes": run_dropped_modes_study,
    "experts": run_expert_study,
    "model_card": run_model_card_study,
}


def run_studies(store: Store, result: ScoringResult) -> dict[str, Any]:
    """Return the findings of each study that the recipe of `result` requests, by the study's key."""
    requested = result.recipe.studies.requested
    return {name: STUDIES[name](store, result, config) for name, config in requested.items()}
