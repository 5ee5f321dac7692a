"""Scores from the first and second moments of forecast and truth."""

from dataclasses import dataclass

import numpy as np

from regions.partition import Partition
from verify.core.field_batch import FieldBatch
from verify.kernels.moments import merge_moments, sum_group_moments
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample

# A difference below this fraction of its operands is rounding error.
ROUNDING_TOLERANCE = 1e-14


class MomentSums(Sums):
    """First and second moments. `side` is (f, y), and `product` is (f², y², fy).

    The raw second moments are `within` + `between`. `within` is taken about each field's own means and
    `between` is the contribution of those means, so no stored sum suffers cancellation or depends on the
    other fields of a run.
    """

    weight: Array = declare_component("weight")  # Σw
    first: Array = declare_component("first", "side")  # Σwf and Σwy
    within: Array = declare_component("within", "product")
    between: Array = declare_component("between", "product")


def _compute_products(means: Array) -> Array:
    """Return (f², y², fy) from (f, y) on the last axis."""
    return means[..., [0, 1, 0]] * means[..., [0, 1, 1]]


def _build_moment_sums(weight: Array, means: Array, within: Array) -> MomentSums:
    expanded_weight = weight[..., None]
    return MomentSums(
        weight=weight,
        first=expanded_weight * means,
        within=within,
        between=expanded_weight * _compute_products(means),
    )


def merge_group_moments(by_group: Array, partition: Partition) -> MomentSums:
    """Return the sums of each region from the (case, group, 8) array that the moment kernels fill."""
    merged = np.zeros((len(by_group), len(partition.names), 6))
    merge_moments(by_group, partition.group_region_pairs, merged)
    return _build_moment_sums(merged[..., 0], merged[..., 1:3], merged[..., 3:])


def _center_moments(moments: Sums) -> tuple[Array, Array]:
    """Return the means of f and y, and the weighted sums of the three products of deviations from them."""
    weight = moments.weight[..., None]
    means = moments.first / np.where(weight > 0, weight, 1)
    between = moments.between - weight * _compute_products(means)
    return means, moments.within + np.where(
        np.abs(between) > ROUNDING_TOLERANCE * np.abs(moments.between), between, 0
    )


@dataclass(frozen=True)
class JointMoments(Statistic):
    """The joint first and second moments of the ensemble mean and the truth."""

    serialized_name = "Moments"
    sums_type = MomentSums
    working_memory = WorkingMemory()

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> MomentSums:
        mean, truth, partition = compute_ensemble_mean(forecast, sample), sample.truth, sample.partition
        by_group = np.zeros((len(sample.mask_indices), len(partition.membership), 8))
        fields = (mean.values, mean.rows, truth.values, truth.rows)
        sum_group_moments(
            *fields, sample.valid, sample.mask_indices, partition.weights, partition.runs, by_group
        )
        return merge_group_moments(by_group, partition)

    def prepare_for_pooling(self, sums: Sums) -> MomentSums:
        """Subtract the truth's overall mean from f and y at every initial time, to avoid cancellation."""
        means, within = _center_moments(sums)
        total_weight = sums.weight.sum(axis=0)[..., None]
        offset = sums.first[..., 1:].sum(axis=0) / np.where(total_weight > 0, total_weight, 1)
        departures = np.where(np.abs(means - offset) > ROUNDING_TOLERANCE * np.abs(offset), means - offset, 0)
        return _build_moment_sums(sums.weight, departures, within)


def compute_covariances(moments: Sums) -> tuple[Array, Array, Array]:
    """Return the population variances of forecast and truth, and their covariance, over space and time."""
    forecast_variance, truth_variance, covariance = (
        np.moveaxis(_center_moments(moments)[1], -1, 0) / moments.weight
    )
    return forecast_variance, truth_variance, covariance


@metric(
    JointMoments,
    better="higher",
    units="1",
    label="Correlation",
    bounds=(-1, 1),
    undefined="the forecast or the truth does not vary",
)
def corr(moments: MomentSums) -> Array:
    """Pearson correlation over all points and times, cov(f, y) / (σ_f·σ_y). No climatology is subtracted."""
    forecast_variance, truth_variance, covariance = compute_covariances(moments)
    return np.where(
        forecast_variance * truth_variance > 0,
        covariance / np.sqrt(forecast_variance * truth_variance),
        np.nan,
    )
