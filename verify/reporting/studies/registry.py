"""The presenter of each study, by its key under `studies` in a recipe."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from verify.reporting.studies.base import Study
from verify.reporting.studies.blending import describe_blending
from verify.reporting.studies.dropped_modes import describe_dropped_modes
from verify.reporting.studies.error_decomposition import describe_error_decomposition
from verify.reporting.studies.experts import describe_expert_study
from verify.reporting.studies.groups import describe_groups
from verify.reporting.studies.model_card import describe_model_card
from verify.reporting.studies.robustness import describe_robustness
from verify.scoring.results import ScoringResult

# Each function takes a study's findings and the result, which holds the studies that precede it.
PRESENTERS: dict[str, Callable[[Any, ScoringResult], Study]] = {
    "blending": describe_blending,
    "why": describe_error_decomposition,
    "robustness": describe_robustness,
    "groups": describe_groups,
    "dropped_modes": describe_dropped_modes,
    "experts": describe_expert_study,
    "model_card": describe_model_card,
}


def attach_studies(result: ScoringResult, findings_by_study: dict[str, Any]) -> ScoringResult:
    """Return `result` with a `Study` for each of the findings, and with the gates that they add."""
    for name, findings in findings_by_study.items():
        study = PRESENTERS[name](findings, result)
        result = replace(result, studies={**result.studies, name: study})
        if len(study.gates):
            gates = pd.concat([result.gates, study.gates]) if len(result.gates) else study.gates
            result = replace(result, gates=gates.reindex(columns=result.gates.columns).reset_index(drop=True))
    return result
