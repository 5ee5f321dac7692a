"""Scores of the wind vector (u, v) of a deterministic forecast or an ensemble mean.

They are reported under the wind speed variable.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from verify.core.auxiliary import WIND_U, WIND_V, AuxiliaryRequirement
from verify.core.field_batch import SINGLE_PRECISION, FieldBatch
from verify.kernels.winds import sum_direction_errors
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.continuous import compute_error_sums
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample, ValidatedBatch


def _read_wind_components(
    forecast: FieldBatch, sample: Sample
) -> tuple[list[FieldBatch], list[FieldBatch], Sample]:
    """Return the forecast's (u, v), the truth's (u, v), and the sample on which every source has both."""
    all_components = [
        batch
        for requirement in (WIND_U, WIND_V)
        for batch in sample.auxiliary_batches.read_all_batches(requirement)
    ]
    predicted = [
        compute_ensemble_mean(
            ValidatedBatch.from_batch(sample.get_auxiliary_batch(requirement, forecast)).batch, sample
        )
        for requirement in (WIND_U, WIND_V)
    ]
    observed = [sample.get_auxiliary_batch(requirement, sample.truth) for requirement in (WIND_U, WIND_V)]
    return predicted, observed, sample.exclude_gaps(*all_components)


class VectorErrorSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    squared: Array = declare_component("squared")  # Σw(e_u² + e_v²)


class DirectionErrorSums(Sums):
    weight: Array = declare_component("weight")  # Σw where the observed speed reaches `min_speed`
    angle: Array = declare_component("angle")  # Σw times the absolute direction error, in degrees


@dataclass(frozen=True)
class WindStatistic(Statistic):
    """Base class of the statistics that read both wind components."""

    working_memory = WorkingMemory(scratch=48, per_member=8)

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return WIND_U, WIND_V


@dataclass(frozen=True)
class VectorErrors(WindStatistic):
    serialized_name = "VectorErrors"
    sums_type = VectorErrorSums

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> VectorErrorSums:
        predicted, observed, restricted_sample = _read_wind_components(forecast, sample)
        u, v = (
            compute_error_sums(f, y, restricted_sample).squared
            for f, y in zip(predicted, observed, strict=True)
        )
        return VectorErrorSums(weight=restricted_sample.weight, squared=u + v)


@metric(VectorErrors, better="lower", label="Vector RMSE")
def vector_rmse(errors: VectorErrorSums) -> Array:
    """Root mean squared vector error, √⟨e_u² + e_v²⟩. The sum is not divided by 2."""
    return np.sqrt(errors.squared / errors.weight)


@dataclass(frozen=True)
class DirectionErrors(WindStatistic):
    serialized_name = "DirectionErrors"
    sums_type = DirectionErrorSums
    min_speed: Annotated[float, Field(ge=0)] = 3.0  # of the true wind, in m/s

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> DirectionErrorSums:
        predicted, observed, restricted_sample = _read_wind_components(forecast, sample)
        fields = [batch.values[batch.rows[:, 0]] for batch in predicted + observed]
        min_speed = self.min_speed * sample.auxiliary_batches.metre_per_second * (1 - SINGLE_PRECISION)
        weight, angle = restricted_sample.reduce_with_kernel(
            sum_direction_errors, *fields, min_speed, count=2
        )
        return DirectionErrorSums(weight=weight, angle=angle)


@metric(
    DirectionErrors,
    better="lower",
    units="degree",
    label="Direction MAE",
    bounds=(0, 180),
    undefined="the wind is never strong enough",
)
def direction_mae(errors: DirectionErrorSums) -> Array:
    """Mean absolute direction error, ⟨min(|Δθ|, 360° − |Δθ|)⟩.

    Only points at which the observed speed reaches `min_speed`, in m/s, are scored.
    """
    return errors.angle / errors.weight
