"""Comparison of each system's stored feature vectors with the truth's, field by field."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex
from verify.core.diagnostics import Diagnostic, DiagnosticType, collect_diagnostics
from verify.core.errors import InputError
from verify.metrics.base import Sums
from verify.planning import build_feature_statistic
from verify.recipe.studies import DroppedModesConfig
from verify.scoring.figure_selection import FigureSelection
from verify.scoring.results import ScoringResult
from verify.scoring.strata import build_strata, load_stratifications
from verify.store.reader import Store, VariableSums
from verify.studies.dropped_modes.comparison import SystemComparison
from verify.studies.modes import compare_samples
from verify.studies.scope import iter_scoped_sums, validate_selection

MIN_OBSERVED_FIELDS = 10
NON_FINITE_FEATURES = DiagnosticType(
    "features_not_finite",
    "dropped",
    "{field}, {system}: {count:,} cases are excluded because their features are not all finite.",
)
TOO_FEW_FIELDS = DiagnosticType(
    "too_few_fields",
    "skipped",
    "{field}, {system}: fewer than {count} observed fields are too few to compare.",
)


@dataclass(frozen=True, eq=False)
class DroppedModesFindings:
    comparisons: list[SystemComparison]
    diagnostics: list[Diagnostic]


def run_dropped_modes_study(
    store: Store, result: ScoringResult, config: DroppedModesConfig
) -> DroppedModesFindings:
    comparisons: list[SystemComparison] = []
    with collect_diagnostics() as diagnostics:
        for variable_sums, selected in iter_scoped_sums(store, result.recipe, config, "dropped_modes"):
            variable = variable_sums.variable
            region = config.region or next(iter(variable.regions))
            for level_index in np.flatnonzero(selected.any(axis=0)):
                selection = FigureSelection(store, result.recipe, variable, int(level_index), region)
                lead_indices = np.flatnonzero(selected[:, level_index])
                comparisons += _compare_systems(selection, variable_sums, lead_indices, config)
    return DroppedModesFindings(comparisons, diagnostics)


def _compare_systems(
    selection: FigureSelection,
    variable_sums: VariableSums,
    lead_indices: np.ndarray,
    config: DroppedModesConfig,
) -> Iterator[SystemComparison]:
    variable, statistic = selection.variable, build_feature_statistic(config, selection.variable.name)
    if statistic.key not in variable.statistics:
        raise InputError(
            f'studies: dropped_modes: the sums of "{variable.name}" lack these features. Add the study '
            "to the recipe and run it again: the other sums will be reused."
        )
    validate_selection("dropped_modes: region", [selection.region], list(variable.regions))
    region_index = list(variable.regions).index(selection.region)
    # Scoring has already reported the diagnostics of the recipe's strata.
    with collect_diagnostics():
        strata = build_strata(variable, load_stratifications(selection.recipe))[1:]
    cases = CaseIndex.from_product(variable.init_times, variable.lead_times[lead_indices], np.zeros(1))
    lead_labels = np.tile([selection.format_lead_label(index) for index in lead_indices], len(variable.inits))
    case_table = pd.DataFrame({"init": cases.init, "lead": lead_labels, "valid_time": cases.valid_time})
    # Runs depend on each other for as long as their forecasts overlap.
    init_step_seconds = np.median(np.diff(variable.inits)) if len(variable.inits) > 1 else 1
    max_lead_seconds = (cases.valid_time - cases.init).max() / np.timedelta64(1, "s")
    for (system, key), all_sums in variable_sums.sums.items():
        if key != statistic.key:
            continue
        sums = all_sums.map_arrays(lambda values: values[:, lead_indices, selection.level, region_index])
        truth, model = _extract_features(sums)
        is_used = np.isfinite(truth).all(axis=1) & np.isfinite(model[:, 0]).all(axis=1)
        if excluded_count := int(np.sum((sums.count.ravel() > 0) & ~is_used)):
            NON_FINITE_FEATURES.record_diagnostic(
                "", field=selection.name, system=system, count=excluded_count
            )
        if case_table["valid_time"][is_used].nunique() < MIN_OBSERVED_FIELDS:
            TOO_FEW_FIELDS.record_diagnostic(
                "", field=selection.name, system=system, count=MIN_OBSERVED_FIELDS
            )
            continue
        fits = compare_samples(
            truth[is_used],
            model[is_used],
            method=config.method,
            witnesses=config.witnesses if config.moments == "kernel" else 0,
            runs=cases.init[is_used],
            weather=cases.valid_time[is_used],
            block=int(np.ceil(max_lead_seconds / init_step_seconds)),
        )
        yield SystemComparison(
            field=selection.name,
            system=system,
            fits=fits,
            cases=case_table[is_used].reset_index(drop=True),
            feature_names=statistic.get_feature_names(truth.shape[1]),
            truth=truth[is_used],
            model=model[is_used],
            strata=[(stratum, stratum.case_mask[:, lead_indices].ravel()[is_used]) for stratum in strata],
        )


def _extract_features(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Return the truth's (case, feature) and the model's (case, member, feature), NaN without a field."""
    by_case = sums.map_arrays(lambda values: values.reshape(-1, *values.shape[2:]))
    with np.errstate(invalid="ignore"):
        truth, model = by_case.truth / by_case.count[:, None], by_case.forecast / by_case.members[..., None]
    return truth, np.where(np.isfinite(model).all(axis=2, keepdims=True), model, np.nan)
