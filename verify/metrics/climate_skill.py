"""Skill of probabilities against the climatological probabilities, for events defined by climate quantiles.

p is the fraction of the members that have the event, and o is the outcome (0 or 1). The climatological
probability q of reaching the quantile α is 1 − α, or the pooled frequency where values tie at the quantile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from verify.core.auxiliary import AuxiliaryRequirement
from verify.core.field_batch import FieldBatch
from verify.metrics.base import Array, Statistic, WorkingMemory, declare_component, metric
from verify.metrics.events import (
    Edges,
    Event,
    EventStatistic,
    Percentile,
    Threshold,
    count_member_events,
    expand_edges,
    restrict_to_defined_edges,
)
from verify.metrics.probabilities import Estimator, SquaredProbabilitySums, brier, sum_probability_errors
from verify.metrics.sample import Sample

UNDEFINED_REASON = "the climatology defines the categories at no point"


class ClimateSkillSums(SquaredProbabilitySums):
    reference: Array = declare_component("reference")  # Σw(q − o)²


def _require_climate_percentiles(value: float | str | list[float | str]) -> float | str | list[float | str]:
    for threshold in expand_edges(value if isinstance(value, list) else [value]):
        if not (isinstance(threshold, str) and Percentile.from_text(threshold).climate):
            raise ValueError(
                f"{threshold} has no fixed climatological probability. Write a percentile like "
                "p66.7 climate, or use  rps  or  brier  with  baseline: climatology."
            )
    return value


def _get_probability_requirement(threshold: float | str) -> AuxiliaryRequirement:
    return AuxiliaryRequirement("exceedance", Percentile.from_text(str(threshold)).percent / 100)


def _compute_skill_sums(forecast: FieldBatch, events: Sequence[Event], sample: Sample) -> ClimateSkillSums:
    def sum_reference_errors(event: Event) -> Array:
        exceedance = sample.get_auxiliary_batch(_get_probability_requirement(event.threshold))
        probabilities = np.where(np.isnan(exceedance.values), 0, exceedance.values)
        errors = (1 - probabilities if event.below else probabilities)[exceedance.rows[:, 0]]
        errors -= count_member_events(sample.truth, event, sample)
        return sample.sum_by_region(np.square(errors, out=errors))

    reference = sample.compute_once(("reference", *events), lambda: sum(map(sum_reference_errors, events)))
    return ClimateSkillSums(**vars(sum_probability_errors(forecast, events, sample)), reference=reference)


@dataclass(frozen=True)
class RankedClimateErrors(Statistic):
    """The ranked probability errors of the forecast, and of the climatological probabilities."""

    serialized_name = "RankedClimateErrors"
    sums_type = ClimateSkillSums
    working_memory = WorkingMemory(scratch=32)

    edges: Annotated[Edges, AfterValidator(_require_climate_percentiles)] = ("terciles",)  # type: ignore[assignment]

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return tuple(map(_get_probability_requirement, expand_edges(self.edges)))

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ClimateSkillSums:
        edges = expand_edges(self.edges)
        return _compute_skill_sums(
            forecast, list(map(Event, edges)), restrict_to_defined_edges(edges, sample)
        )


@dataclass(frozen=True)
class ClimateProbabilityErrors(EventStatistic):
    """The squared errors of an event's forecast probability, and of its climatological probability."""

    serialized_name = "ClimateProbabilityErrors"
    sums_type = ClimateSkillSums
    working_memory = WorkingMemory(scratch=32)

    threshold: Annotated[Threshold, AfterValidator(_require_climate_percentiles)]

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return (_get_probability_requirement(self.threshold),)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ClimateSkillSums:
        return _compute_skill_sums(forecast, [self.event], sample)


@metric(RankedClimateErrors, better="higher", units="1", bounds=(-np.inf, 1), undefined=UNDEFINED_REASON)
def rpss(errors: ClimateSkillSums, *, estimator: Estimator = "fair") -> Array:
    """Ranked probability skill score, 1 − RPS / Σ⟨(q_j − o_j)²⟩ over the edges j.

    With the fair estimator, random draws from the climatology score 0 for any ensemble of two or more members
    (Ferro 2014). With the plain one, M such members score −1 / M.
    """
    return 1 - brier(errors, estimator=estimator) * errors.weight / errors.reference


@metric(
    ClimateProbabilityErrors,
    better="higher",
    units="1",
    label="BSS (climate)",
    bounds=(-np.inf, 1),
    undefined=UNDEFINED_REASON,
)
def bss_climate(errors: ClimateSkillSums, *, estimator: Estimator = "fair") -> Array:
    """Brier skill score against the climatological probability, 1 − Brier / ⟨(q − o)²⟩."""
    return rpss(errors, estimator=estimator)
