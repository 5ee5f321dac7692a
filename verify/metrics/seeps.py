"""The stable equitable error in probability space (SEEPS) of precipitation (Rodwell et al. 2010).

The classes dry, light and heavy are defined by the local climatology.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from verify.core.auxiliary import AuxiliaryRequirement
from verify.core.field_batch import SINGLE_PRECISION, FieldBatch, Precision
from verify.kernels.anomalies import classify_precipitation, sum_seeps
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample

# Points with a climatological dry fraction outside this range are excluded: their penalties are too large.
MIN_DRY_FRACTION, MAX_DRY_FRACTION = 0.1, 0.85
UNDEFINED_REASON = f"no point is dry between {MIN_DRY_FRACTION:.0%} and {MAX_DRY_FRACTION:.0%} of the time"


class SeepsSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    penalty: Array = declare_component("penalty")  # Σw times the entry of the scoring matrix


@dataclass(frozen=True)
class SeepsPenalties(Statistic):
    """The SEEPS penalties of a deterministic forecast or an ensemble mean."""

    serialized_name = "RainPenalties"
    sums_type = SeepsSums
    working_memory = WorkingMemory(scratch=32, shared=24)
    dry: Annotated[float, Field(ge=0)] = 0.25  # the largest dry amount, in mm for the accumulation period

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return AuxiliaryRequirement("dry fraction", self.dry), AuxiliaryRequirement("heavy limit", self.dry)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SeepsSums:
        dry_fraction, heavy_threshold = map(sample.get_auxiliary_batch, self.auxiliary_requirements)
        restricted_sample = sample.compute_once(
            (self, "sample"),
            lambda: sample.exclude_gaps(_mask_extreme_climates(dry_fraction), heavy_threshold),
        )
        predicted = self._classify_amounts(compute_ensemble_mean(forecast, sample), heavy_threshold, sample)
        observed = sample.compute_once(
            (self, "truth"), lambda: self._classify_amounts(sample.truth, heavy_threshold, sample)
        )
        (penalty,) = restricted_sample.reduce_with_kernel(
            sum_seeps, predicted, observed, dry_fraction.values, dry_fraction.rows, count=1
        )
        return SeepsSums(weight=restricted_sample.weight, penalty=penalty)

    def _classify_amounts(self, batch: FieldBatch, heavy_threshold: FieldBatch, sample: Sample) -> np.ndarray:
        dry = self.dry * sample.auxiliary_batches.millimetre
        heavy_minima = sample.compute_once(
            (self, batch.precision), lambda: _compute_heavy_minima(heavy_threshold, batch.precision)
        )
        classes = np.empty((len(batch.rows), batch.values.shape[1]), np.uint8)
        classify_precipitation(
            batch.values,
            batch.rows,
            dry + batch.precision.compute_tolerance(dry),
            heavy_minima,
            heavy_threshold.rows,
            classes,
        )
        return classes


def _compute_heavy_minima(heavy_threshold: FieldBatch, precision: Precision) -> np.ndarray:
    """Return the smallest amount that counts as heavy, allowing for the precision of both fields."""
    tolerance = precision.compute_tolerance(heavy_threshold.values)
    if heavy_threshold.precision.relative:
        tolerance = np.maximum(tolerance, heavy_threshold.precision.compute_tolerance(heavy_threshold.values))
    return heavy_threshold.values - tolerance


def _mask_extreme_climates(dry_fraction: FieldBatch) -> FieldBatch:
    is_in_range = (dry_fraction.values >= MIN_DRY_FRACTION - SINGLE_PRECISION) & (
        dry_fraction.values <= MAX_DRY_FRACTION + SINGLE_PRECISION
    )
    # Only the gaps of the result are used, and float32 halves the memory that finding them reads.
    return replace(dry_fraction, values=np.where(is_in_range, np.float32(0), np.float32("nan")))


@metric(SeepsPenalties, better="lower", units="1", undefined=UNDEFINED_REASON)
def seeps(sums: SeepsSums) -> Array:
    """SEEPS, ⟨S(forecast class, observed class)⟩, with S the penalty matrix of the local dry fraction.

    A perfect forecast scores 0, and the expected score of a forecast with no skill is 1.
    """
    return sums.penalty / sums.weight


@metric(
    SeepsPenalties,
    better="higher",
    units="1",
    label="1 − SEEPS",
    bounds=(-np.inf, 1),
    undefined=UNDEFINED_REASON,
)
def seeps_skill(sums: SeepsSums) -> Array:
    """SEEPS as a skill score, 1 − SEEPS."""
    return 1 - seeps(sums)
