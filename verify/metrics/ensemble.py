"""Scores of an ensemble of M members xᵢ as a distribution. A deterministic forecast has M = 1."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from verify.core.field_batch import FieldBatch
from verify.kernels.ensemble import compute_crps_terms, compute_quantile_losses
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.continuous import PointErrors
from verify.metrics.member_summaries import compute_mean_and_variance
from verify.metrics.sample import Sample


class DistanceSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    distance: Array = declare_component("distance")  # Σw·Σᵢ|xᵢ − y| / M
    fair: Array = declare_component("fair")  # Σw·ΣᵢΣⱼ|xᵢ − xⱼ| / (2M(M − 1))
    ecdf: Array = declare_component("ecdf")  # Σw·ΣᵢΣⱼ|xᵢ − xⱼ| / (2M²)


@dataclass(frozen=True)
class MemberDistances(Statistic):
    """The members' distances from the truth and from each other."""

    serialized_name = "Distances"
    sums_type = DistanceSums
    working_memory = WorkingMemory(scratch=17)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> DistanceSums:
        terms = compute_crps_terms(forecast.values, forecast.rows, sample.truth.values, sample.truth.rows)
        distance, differences = (sample.sum_by_region(term) for term in terms)
        return DistanceSums(
            weight=sample.weight, **normalize_by_member_count(distance, differences, forecast)
        )


def normalize_by_member_count(distance: Array, differences: Array, forecast: FieldBatch) -> dict[str, Array]:
    """Divide the distances by each case's member count, which can vary, so that cases can be added."""
    member_counts = np.maximum(forecast.member_counts, 1)[:, None]
    return {
        "distance": distance / member_counts,
        "fair": differences / (member_counts * np.maximum(member_counts - 1, 1)),
        "ecdf": differences / member_counts**2,
    }


@metric(MemberDistances, better="lower")
def crps(distances: DistanceSums, *, estimator: Literal["fair", "ecdf"] = "fair") -> Array:
    """Continuous ranked probability score, ⟨Σ|xᵢ − y| / M − ΣΣ|xᵢ − xⱼ| / (2M(M − 1))⟩.

    This fair estimator does not favour the larger ensemble (Ferro 2014). `estimator: ecdf` divides the
    second term by 2M².
    """
    return (
        distances.distance - (distances.fair if estimator == "fair" else distances.ecdf)
    ) / distances.weight


class VarianceSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    variance: Array = declare_component("variance")  # Σws², with s² the unbiased variance of the members


@dataclass(frozen=True)
class MemberVariance(Statistic):
    """The variance of the members, over the cases that have at least two members."""

    serialized_name = "Variance"
    sums_type = VarianceSums
    working_memory = WorkingMemory()

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> VarianceSums:
        has_spread = (forecast.member_counts > 1)[:, None]
        return VarianceSums(
            weight=sample.weight * has_spread,
            variance=sample.sum_by_region(compute_mean_and_variance(forecast, sample)[1]),
        )


@metric(MemberVariance, better=None, label="Spread", undefined="a single member has no spread")
def spread(sums: VarianceSums) -> Array:
    """Ensemble spread, √⟨s²⟩, with s² = Σ(xᵢ − x̄)² / (M − 1). The root is taken after pooling."""
    return np.sqrt(sums.variance / sums.weight)


class SpreadErrorSums(Sums):
    variance: Array = declare_component("variance")  # Σws²(M + 1) / M
    squared: Array = declare_component("squared")  # Σw(x̄ − y)²


@dataclass(frozen=True)
class SpreadAndError(Statistic):
    """The members' variance and the squared error of their mean, over cases with at least two members."""

    serialized_name = "SpreadAndError"
    sums_type = SpreadErrorSums
    working_memory = WorkingMemory()

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SpreadErrorSums:
        member_counts = np.maximum(forecast.member_counts, 1)[:, None]
        return SpreadErrorSums(
            variance=MemberVariance().compute_sums(forecast, sample).variance
            * (member_counts + 1)
            / member_counts,
            squared=PointErrors().compute_sums(forecast, sample).squared * (member_counts > 1),
        )


@metric(
    SpreadAndError,
    better=1,
    units="1",
    label="Spread/skill",
    undefined="needs two members, and an error in their mean",
)
def ssr(sums: SpreadErrorSums) -> Array:
    """Spread–skill ratio, √((M + 1) / M) · spread / RMSE of the ensemble mean (Fortin et al. 2014).

    A value below 1 indicates an underdispersive ensemble.
    """
    return np.sqrt(sums.variance / sums.squared)


class QuantileLossSums(Sums):
    weight: Array = declare_component("weight")  # Σw
    loss: Array = declare_component("loss")  # Σw times the pinball loss


@dataclass(frozen=True)
class QuantileLoss(Statistic):
    """The pinball loss of one quantile of the members."""

    serialized_name = "QuantileLoss"
    sums_type = QuantileLossSums
    working_memory = WorkingMemory(scratch=32, per_member=16)
    quantile: Annotated[float, Field(gt=0, lt=1)]

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> QuantileLossSums:
        truth = sample.truth
        losses = compute_quantile_losses(
            forecast.values, forecast.rows, truth.values, truth.rows, self.quantile
        )
        return QuantileLossSums(weight=sample.weight, loss=sample.sum_by_region(losses))


@metric(QuantileLoss, better="lower", label="Quantile score")
def qs(losses: QuantileLossSums) -> Array:
    """Quantile score, ⟨(1[y < q] − τ)(q − y)⟩, with q the members' linearly interpolated τ-quantile."""
    return losses.loss / losses.weight
