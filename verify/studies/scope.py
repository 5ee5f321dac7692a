"""Selection of the stored sums that a study analyses: its variables, levels, lead times and metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from verify.core.case_index import NO_LEVEL, format_duration
from verify.core.errors import InputError, suggest_alternative
from verify.metrics.base import SAMPLE_KEY, MetricSpec, Statistic, Sums
from verify.recipe.schema import Recipe
from verify.recipe.studies import StudyScope
from verify.scoring.sum_loading import iter_level_subsets, select_init_times
from verify.store.manifest import StoredVariable
from verify.store.reader import Store, VariableSums

# The columns of a study's table that identify a field, a field at one lead time, and a score.
FIELD_COLUMNS = ["variable", "truth", "level"]
ROW_COLUMNS = [*FIELD_COLUMNS, "lead"]
SCORE_COLUMNS = ["metric", "threshold", "window", "options"]
# Tables are complete, but sentences and figures are limited to this many fields or cells.
MAX_FIELDS_SHOWN = 4


@dataclass(frozen=True, eq=False)
class StudyRow:
    """The sums of one variable at one lead time and level."""

    variable_sums: VariableSums
    lead_index: int
    level_index: int

    @property
    def variable(self) -> StoredVariable:
        return self.variable_sums.variable

    @property
    def identifiers(self) -> dict[str, Any]:
        """The values of `ROW_COLUMNS`."""
        variable, level = self.variable, self.variable.levels[self.level_index]
        lead = format_duration(variable.lead_times[self.lead_index])
        values = (variable.name, variable.truth, np.nan if level == NO_LEVEL else level, lead)
        return dict(zip(ROW_COLUMNS, values, strict=True))

    @property
    def weight(self) -> np.ndarray:
        """The weight of the common sample, with dimensions (init, region)."""
        return next(iter(self.get_sums(SAMPLE_KEY).values())).weight

    @property
    def largest_region_index(self) -> int:
        return int(self.weight.sum(axis=0).argmax())

    def get_sums(self, statistic_key: str) -> dict[str, Sums]:
        """Return each available system's sums of one statistic, with dimensions (init, region, ...)."""
        return {
            system: sums.map_arrays(lambda values: values[:, self.lead_index, self.level_index])
            for (system, key), sums in self.variable_sums.sums.items()
            if key == statistic_key and self.variable.availability[system][self.lead_index][self.level_index]
        }


def validate_selection(key_path: str, requested: Sequence[str] | None, available: Sequence[str]) -> None:
    """Raise InputError if a value that `studies: key_path` requests is not `available` in the run."""
    for name in requested or ():
        if name not in available:
            raise InputError(
                f'studies: {key_path}: the run has no "{name}". {suggest_alternative(name, available)}'
            )


def validate_metric_selection(study_name: str, metrics: Sequence[str] | None, recipe: Recipe) -> None:
    available = [request.scores[0].metric.name for request in recipe.requests]
    validate_selection(f"{study_name}: metrics", metrics, available)


def _validate_scope(variables: list[StoredVariable], scope: StudyScope, study_name: str) -> None:
    levels = [f"{level:g}" for variable in variables for level in variable.levels if level != NO_LEVEL]
    leads = [format_duration(lead) for variable in variables for lead in variable.lead_times]
    validate_selection(f"{study_name}: variables", scope.variables, [variable.name for variable in variables])
    validate_selection(f"{study_name}: levels", [f"{level:g}" for level in scope.levels or ()], levels)
    validate_selection(f"{study_name}: leads", scope.leads, leads)


def iter_scoped_sums(
    store: Store, recipe: Recipe, scope: StudyScope, study_name: str
) -> Iterator[tuple[VariableSums, np.ndarray]]:
    """Yield the sums within the recipe's period, each with the (lead, level) mask that `scope` selects."""
    _validate_scope(store.manifest.variables, scope, study_name)
    for variable in store.manifest.variables:
        is_in_period = recipe.is_in_period(variable.init_times)
        if not is_in_period.any() or (scope.variables and variable.name not in scope.variables):
            continue
        leads = [format_duration(lead) for lead in variable.lead_times]
        lead_mask = np.isin(leads, scope.leads or leads)
        for subset in iter_level_subsets(store, select_init_times(variable, is_in_period), recipe.systems):
            levels = subset.variable.levels
            yield subset, np.outer(lead_mask, np.isin(levels, scope.levels or levels))


def iter_study_rows(
    store: Store, recipe: Recipe, scope: StudyScope, study_name: str, *required_statistics: Statistic
) -> Iterator[StudyRow]:
    """Yield each row in `scope` that has a non-empty sample."""
    for variable_sums, selected in iter_scoped_sums(store, recipe, scope, study_name):
        variable = variable_sums.variable
        if any(statistic.key not in variable.statistics for statistic in required_statistics):
            raise InputError(
                f'{store.path.parent} lacks sums of "{variable.name}" that this study needs. '
                f"Add  studies: [{study_name}]  to the recipe, and run it again."
            )
        for level_index, lead_index in np.argwhere(selected.T):
            row = StudyRow(variable_sums, lead_index, level_index)
            if row.get_sums(SAMPLE_KEY) and row.weight.any():
                yield row


def list_oriented_scores(
    variable: StoredVariable, recipe: Recipe, metrics: list[str] | None
) -> list[MetricSpec]:
    """Return the stored scores of `variable` that can be better or worse, limited to `metrics` if given."""
    return [
        spec
        for spec in recipe.list_metric_specs(variable.name)
        if spec.statistic.key in variable.statistics
        and spec.metric.better is not None
        and (not metrics or spec.metric.name in metrics)
    ]
