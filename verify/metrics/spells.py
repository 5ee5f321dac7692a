"""Scores of heat and cold spells: runs of at least `min_days` consecutive days with an event.

At each point, the first spell in the `days` days up to the lead time is compared with the first observed one.
Its peak is the largest distance beyond the threshold. Each of M members has the weight 1 / M. The errors of
onset, duration and peak are averaged over the hits, where both the member and the truth have a spell.
"""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from verify.core.auxiliary import AuxiliaryRequirement
from verify.core.field_batch import FieldBatch
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.events import Percentile, Threshold
from verify.metrics.sample import Sample, ValidatedBatch

NO_HIT_REASON = "no spell is both forecast and observed"


@dataclass(frozen=True, eq=False, kw_only=True)
class SpellBatch(FieldBatch):
    """The first spell of each member and point. `values` is its duration in days, or 0 if there is none."""

    onset: np.ndarray  # (row, point): the index of its first day
    peak: np.ndarray  # (row, point)


class SpellSums(Sums):
    hits: Array = declare_component("hits")
    misses: Array = declare_component("misses")
    false_alarms: Array = declare_component("false_alarms")
    # Σw(f − y) and Σw|f − y| over the hits.
    onset_error: Array = declare_component("onset_error")
    onset_absolute: Array = declare_component("onset_absolute")
    duration_error: Array = declare_component("duration_error")
    duration_absolute: Array = declare_component("duration_absolute")
    peak_error: Array = declare_component("peak_error")
    peak_absolute: Array = declare_component("peak_absolute")


def _validate_spell_threshold(threshold: float | str) -> float | str:
    if isinstance(threshold, str) and not Percentile.from_text(threshold).climate:
        raise ValueError(f'a spell needs a number or a percentile like p90 climate, but found "{threshold}".')
    return threshold


@dataclass(frozen=True)
class SpellErrors(Statistic):
    """The detection of spells, and the errors of their onset, duration and peak."""

    serialized_name = "SpellErrors"
    sums_type = SpellSums
    working_memory = WorkingMemory(scratch=48, per_member=16)

    threshold: Annotated[Threshold, AfterValidator(_validate_spell_threshold)]
    below: bool = field(default=False, kw_only=True)
    min_days: Annotated[int, Field(ge=1)] = 3
    days: Annotated[int, Field(ge=1, le=366)] = 14

    def __post_init__(self) -> None:
        if self.min_days > self.days:
            raise ValueError(
                f"a spell of min_days={self.min_days} does not fit in days={self.days}. Raise days."
            )

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return (AuxiliaryRequirement("spells", statistic=self),)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SpellSums:
        (requirement,) = self.auxiliary_requirements
        common_sample = sample.exclude_gaps(*sample.auxiliary_batches.read_all_batches(requirement))
        predicted = ValidatedBatch.from_batch(sample.get_auxiliary_batch(requirement, forecast)).batch
        observed = sample.get_auxiliary_batch(requirement, sample.truth)
        assert isinstance(predicted, SpellBatch)
        assert isinstance(observed, SpellBatch)
        totals = {name: np.zeros(observed.values.shape) for name in SpellSums.component_dims}
        is_observed = observed.values > 0
        for rows in predicted.rows.T:
            exists, is_forecast = rows[:, None] >= 0, predicted.values[rows] > 0
            is_hit = exists & is_forecast & is_observed
            totals["hits"] += is_hit
            totals["misses"] += exists & ~is_forecast & is_observed
            totals["false_alarms"] += exists & is_forecast & ~is_observed
            for name, attribute in (("onset", "onset"), ("duration", "values"), ("peak", "peak")):
                errors = np.where(
                    is_hit, getattr(predicted, attribute)[rows] - getattr(observed, attribute), 0
                )
                totals[f"{name}_error"] += errors
                totals[f"{name}_absolute"] += np.abs(errors)
        member_counts = np.maximum(predicted.member_counts, 1)[:, None]
        return SpellSums(
            **{name: common_sample.sum_by_region(total) / member_counts for name, total in totals.items()}
        )

    def find_informative(self, sums: SpellSums) -> Array:
        return sums.hits + sums.misses + sums.false_alarms > 0


@metric(SpellErrors, better="higher", units="1", label="Spell CSI", bounds=(0, 1), undefined="no spell")
def spell_csi(spells: SpellSums) -> Array:
    """Critical success index of the occurrence of a spell, hits / (hits + misses + false alarms)."""
    return spells.hits / (spells.hits + spells.misses + spells.false_alarms)


@metric(
    SpellErrors, better="higher", units="1", label="Spell POD", bounds=(0, 1), undefined="no spell observed"
)
def spell_pod(spells: SpellSums) -> Array:
    """Fraction of the observed spells that are forecast, hits / (hits + misses)."""
    return spells.hits / (spells.hits + spells.misses)


@metric(
    SpellErrors, better="lower", units="1", label="Spell FAR", bounds=(0, 1), undefined="no spell forecast"
)
def spell_far(spells: SpellSums) -> Array:
    """Fraction of the forecast spells that are not observed, false alarms / (hits + false alarms)."""
    return spells.false_alarms / (spells.hits + spells.false_alarms)


@metric(SpellErrors, better="lower", units="days", label="Spell onset MAE", undefined=NO_HIT_REASON)
def spell_onset_mae(spells: SpellSums) -> Array:
    """Mean absolute error of a spell's first day."""
    return spells.onset_absolute / spells.hits


@metric(SpellErrors, better="lower", units="days", label="Spell duration MAE", undefined=NO_HIT_REASON)
def spell_duration_mae(spells: SpellSums) -> Array:
    """Mean absolute error of a spell's number of days."""
    return spells.duration_absolute / spells.hits


@metric(SpellErrors, better="lower", label="Spell peak MAE", undefined=NO_HIT_REASON)
def spell_peak_mae(spells: SpellSums) -> Array:
    """Mean absolute error of a spell's largest distance beyond the threshold."""
    return spells.peak_absolute / spells.hits


@metric(
    SpellErrors,
    better=0,
    units="days",
    label="Spell onset bias",
    bounds=(-np.inf, np.inf),
    undefined=NO_HIT_REASON,
    scale=spell_onset_mae,
)
def spell_onset_bias(spells: SpellSums) -> Array:
    """Mean error of a spell's first day. It is positive if the forecast spells start too late."""
    return spells.onset_error / spells.hits


@metric(
    SpellErrors,
    better=0,
    units="days",
    label="Spell duration bias",
    bounds=(-np.inf, np.inf),
    undefined=NO_HIT_REASON,
    scale=spell_duration_mae,
)
def spell_duration_bias(spells: SpellSums) -> Array:
    """Mean error of a spell's number of days. It is positive if the forecast spells are too long."""
    return spells.duration_error / spells.hits


@metric(
    SpellErrors,
    better=0,
    label="Spell peak bias",
    bounds=(-np.inf, np.inf),
    undefined=NO_HIT_REASON,
    scale=spell_peak_mae,
)
def spell_peak_bias(spells: SpellSums) -> Array:
    """Mean error of a spell's peak. It is positive if the forecast spells, hot or cold, are too intense."""
    return spells.peak_error / spells.hits
