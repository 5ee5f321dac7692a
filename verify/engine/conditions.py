"""The conditions of a job: their fields and statistics, and the samples that they select."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, StorageInfo
from verify.core.hashing import compute_digest
from verify.engine.auxiliary_fields import MissingAsNanReader
from verify.metrics.base import Axis, Statistic
from verify.metrics.conditions import Condition, ConditionalStatistic
from verify.metrics.pointwise import POINTWISE_STATISTICS
from verify.metrics.sample import CommonSample, Sample
from verify.pairing.conditions import build_condition_field
from verify.pairing.pairs import PairedFields
from verify.planning import list_damping_statistics
from verify.recipe.schema import Recipe
from verify.store.identities import hash_columns
from verify.store.manifest import StoredVariable

# Two masks for each condition, and one condition's copy of the truth with its validity masks.
MASK_BYTES_PER_POINT, SAMPLE_BYTES_PER_POINT = 2, 16

NOT_POINTWISE = DiagnosticType(
    "conditions_not_pointwise", "skipped", "conditions apply only to pointwise metrics, and not to {metrics}"
)


@dataclass(frozen=True, eq=False)
class ConditionMask:
    """Boolean (case, point) masks of one condition."""

    is_met: np.ndarray
    is_known: np.ndarray  # where the condition's variable has a value

    def hash_cases(self) -> np.ndarray:
        packed = np.hstack([np.packbits(mask, axis=1) for mask in (self.is_met, self.is_known)])
        return np.array([compute_digest(row) for row in packed], np.uint64)

    def restrict_sample(self, common: CommonSample) -> CommonSample:
        """Return the common sample with a truth that is missing wherever the condition is not met."""
        sample, truth = common.sample, common.sample.truth
        values = truth.values[truth.rows[:, 0]]
        np.putmask(values, ~self.is_met, np.nan)
        masked_truth = FieldBatch.from_array(values[:, None], truth.precision)
        return CommonSample.from_batches(masked_truth, common.forecasts, sample.grid, sample.partition)

    def sum_known_weight(self, sample: Sample) -> np.ndarray:
        """Return the (case, region) weight of the points of `sample` at which the condition is decided."""
        if self.is_known.all():
            return sample.weight.copy()
        valid = sample.valid[sample.mask_indices] & self.is_known
        return replace(sample, valid=valid, mask_indices=np.arange(len(valid))).weight


ConditionMasks = dict[Condition, ConditionMask]


@dataclass(frozen=True, eq=False)
class JobConditions:
    """The field of each condition of a job, and the statistics that are summed under them."""

    fields: dict[Condition, Field]
    statistics: tuple[ConditionalStatistic, ...] = ()

    @classmethod
    def from_recipe(
        cls, recipe: Recipe, pair: PairedFields, pairs: Sequence[PairedFields], statistics: list[Statistic]
    ) -> "JobConditions":
        """Apply the recipe's conditions to those of the job's `statistics` that pointwise metrics use."""
        if not (conditions := recipe.list_conditions(pair.variable)):
            return cls({})
        specs = [spec for spec in recipe.list_metric_specs(pair.variable) if spec.statistic in statistics]
        if spatial := [spec for spec in specs if not isinstance(spec.statistic, POINTWISE_STATISTICS)]:
            names = dict.fromkeys(spec.metric.name for spec in spatial)
            NOT_POINTWISE.record_diagnostic(pair.variable, metrics=format_list(names))
        used = [*(spec.statistic for spec in specs), *list_damping_statistics(recipe, pair.variable)]
        pointwise = [item for item in statistics if item in used and isinstance(item, POINTWISE_STATISTICS)]
        if not pointwise:
            return cls({})
        fields, by_variable = {}, dict[tuple[str, float | None], Field]()
        for condition in conditions:
            if (key := (condition.variable, condition.level)) not in by_variable:
                by_variable[key] = _build_complete_field(condition, pair, pairs)
            fields[condition] = by_variable[key]
        conditional = (ConditionalStatistic(item, inner) for item in fields for inner in (None, *pointwise))
        return cls(fields, tuple(conditional))

    def extend_metadata(self, variable: StoredVariable) -> StoredVariable:
        """Return `variable` with the conditional statistics, which inherit their axes and versions."""
        if not self.fields:
            return variable
        definition = variable.get_definition()
        axes, versions = dict(variable.statistics), dict(definition.statistics)
        for item in self.statistics:
            field, inner = self.fields[item.condition], item.statistic
            axes[item.key] = axes[inner.key] if inner else {"condition": Axis([], field.units or "")}
            versions[item.key] = f"{versions[inner.key] if inner else ''}limits in {_describe_scale(field)}"
        definition = definition.model_copy(update={"statistics": versions})
        return variable.model_copy(update={"statistics": axes, "definition": definition})

    def add_storage(self, pair: PairedFields) -> PairedFields:
        """Return `pair` with the bytes of the conditions' fields added to the size of its truth."""
        storages = [field.storage for field in (pair.truth, *dict.fromkeys(self.fields.values()))]
        storage = StorageInfo(
            pair.truth.storage.chunks,
            sum(item.field_bytes for item in storages),
            all(item.is_fork_safe for item in storages),
            any(item.shares_chunks for item in storages),
            max(item.decoding_bytes for item in storages),
            max(item.index_bytes for item in storages),
        )
        return replace(pair, truth=replace(pair.truth, storage=storage))

    @property
    def bytes_per_point(self) -> int:
        return MASK_BYTES_PER_POINT * len(self.fields) + (SAMPLE_BYTES_PER_POINT if self.fields else 0)

    def extend_fingerprints(self, fingerprints: np.ndarray, cases: CaseIndex) -> np.ndarray:
        """Return input `fingerprints` that also cover each condition and the files of its variable."""
        for condition, field in self.fields.items():
            digest = np.full(len(cases), compute_digest(condition, _describe_scale(field)), np.uint64)
            inputs = field.reader.get_fingerprints(cases.to_valid_time())
            fingerprints = hash_columns([fingerprints, digest, inputs])
        return fingerprints

    def read_masks(self, cases: CaseIndex) -> ConditionMasks:
        """Evaluate all conditions, reading each of their variables once."""
        masks = {}
        for field in dict.fromkeys(self.fields.values()):
            batch = field.reader.read(cases.to_valid_time())
            for condition in (item for item in self.fields if self.fields[item] is field):
                masks[condition] = ConditionMask(*condition.evaluate_points(batch))
        return masks


def _describe_scale(field: Field) -> str:
    return f"{field.units}, period {field.accumulation_period}"


def _build_complete_field(condition: Condition, pair: PairedFields, pairs: Sequence[PairedFields]) -> Field:
    """Return the condition's field, with missing values at the times that it does not have."""
    field = build_condition_field(condition, pair, pairs)
    return replace(field, reader=MissingAsNanReader(field.reader, math.prod(pair.truth.grid.shape)))


def validate_conditions(recipe: Recipe, pairs: Sequence[PairedFields]) -> None:
    """Raise InputError if a condition applies to a variable that is not verified, or to no metric."""
    variables = list(dict.fromkeys(pair.variable for pair in pairs))
    for name, config in recipe.conditions.items():
        for variable in (item for item in config.applies_to or () if item not in variables):
            raise InputError(
                f'conditions: {name}: applies_to: "{variable}" is not a variable of this run. '
                f"{suggest_alternative(variable, variables)}"
            )
        specs = [spec for item in config.applies_to or variables for spec in recipe.list_metric_specs(item)]
        if not any(isinstance(spec.statistic, POINTWISE_STATISTICS) for spec in specs):
            raise InputError(
                f"conditions: {name}: a condition selects single points, and none of the metrics is "
                "pointwise. Add one, such as rmse, or remove the condition."
            )
