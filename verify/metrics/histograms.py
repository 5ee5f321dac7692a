"""Histograms of forecast and truth on fixed bins, from which Q–Q plots and joint histograms are drawn."""

from dataclasses import dataclass

import numpy as np

from regions.grids import Grid
from verify.core.field_batch import FieldBatch
from verify.kernels.histograms import sum_histograms
from verify.metrics.base import Array, Axis, Statistic, Sums, WorkingMemory, declare_component
from verify.metrics.sample import Sample


class HistogramSums(Sums):
    histograms: Array = declare_component("histograms", "side", "bin")  # Σw; `side` is (forecast, truth)


class JointHistogramSums(Sums):
    histogram: Array = declare_component("histogram", "forecast_bin", "truth_bin")  # Σw


def _sum_bins(edges: tuple[float, ...], forecast: FieldBatch, sample: Sample, *, is_joint: bool) -> Array:
    """Return the (case, region, forecast bin or side, bin) weights. A bin includes its lower edge."""
    truth, bin_count = sample.truth, len(edges) + 1
    forecast_edges, truth_edges = (
        np.array(edges) - batch.precision.compute_tolerance(np.array(edges)) for batch in (forecast, truth)
    )
    weights = sample.reduce_with_kernel(
        sum_histograms,
        *(forecast.values, forecast.rows, forecast.member_counts, forecast_edges),
        *(truth.values, truth.rows, truth_edges, is_joint),
        count=bin_count * (bin_count if is_joint else 2),
    )
    return np.moveaxis(weights, 0, -1).reshape(*weights.shape[1:], -1, bin_count)


@dataclass(frozen=True)
class MarginalHistograms(Statistic):
    """The histograms of the members and of the truth. The first and the last bin are unbounded."""

    serialized_name = "Histograms"
    sums_type = HistogramSums
    working_memory = WorkingMemory(scratch=16)

    bins: tuple[float, ...]  # the ascending edges

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> HistogramSums:
        return HistogramSums(histograms=_sum_bins(self.bins, forecast, sample, is_joint=False))

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return {"bin": Axis(list(range(len(self.bins) + 1)), "1")}


@dataclass(frozen=True)
class JointHistogram(Statistic):
    """The weight of each pair of forecast and truth bin. Each of M members contributes 1 / M."""

    serialized_name = "JointHistogram"
    sums_type = JointHistogramSums
    working_memory = WorkingMemory(scratch=16)

    bins: tuple[float, ...]  # the ascending edges

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> JointHistogramSums:
        return JointHistogramSums(histogram=_sum_bins(self.bins, forecast, sample, is_joint=True))

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return dict.fromkeys(("forecast_bin", "truth_bin"), Axis(list(range(len(self.bins) + 1)), "1"))


def interpolate_quantiles(histogram: Array, edges: Array, probabilities: Array) -> Array:
    """Return the (..., probability) quantiles of a (..., bin) histogram, or NaN in an unbounded bin.

    The values within a bin are taken as uniform: q = e_k + (p − F_k) / (F_k+1 − F_k) · (e_k+1 − e_k),
    where F_k is the share of the weight below the edge e_k.
    """
    below = np.cumsum(histogram[..., :-1], axis=-1) / histogram.sum(axis=-1, keepdims=True)
    upper = (below[..., None, :] < probabilities[:, None]).sum(axis=-1)
    index = upper.clip(1, len(edges) - 1)
    start, end = (np.take_along_axis(below, indices, axis=-1) for indices in (index - 1, index))
    quantiles = edges[index - 1] + (probabilities - start) / (end - start) * np.diff(edges)[index - 1]
    return np.where(index == upper, quantiles, np.nan)
