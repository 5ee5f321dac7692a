"""The rank histogram, which is flat if the truth is statistically indistinguishable from the M members."""

from dataclasses import dataclass

import numpy as np

from verify.core.field_batch import FieldBatch
from verify.kernels.ranks import allocate_rank_workspace, sum_ranks
from verify.metrics.base import Array, Axis, Curve, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.sample import Sample


def _rebin_ranks(ranks: Array, bin_count: int) -> Array:
    """Redistribute a histogram over `bin_count` bins by overlap, so that a flat histogram stays flat."""
    source_edges, target_edges = (
        np.linspace(0, 1, ranks.shape[-1] + 1)[:, None],
        np.linspace(0, 1, bin_count + 1),
    )
    overlap = (
        np.minimum(source_edges[1:], target_edges[1:]) - np.maximum(source_edges[:-1], target_edges[:-1])
    ).clip(0)
    return (ranks[..., None] * overlap).sum(axis=-2) * ranks.shape[-1]


class RankSums(Sums):
    ranks: Array = declare_component("ranks", "rank")  # Σw


@dataclass(frozen=True)
class RankHistogram(Statistic):
    """The weight of each rank: the number of members below the truth. Tied ranks share the weight equally."""

    serialized_name = "Ranks"
    sums_type = RankSums
    working_memory = WorkingMemory(scratch=1)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> RankSums:
        truth, bin_count = sample.truth, forecast.rows.shape[1] + 1
        # One value in two packings must be a tie, in particular zero precipitation in truth and member.
        relative_tolerance = max(forecast.precision.relative, truth.precision.relative)
        absolute_tolerance = max(float(batch.precision.compute_tolerance(0.0)) for batch in (forecast, truth))
        if forecast.precision == truth.precision:
            relative_tolerance = absolute_tolerance = 0.0
        fields = (forecast.values, forecast.rows, forecast.member_counts, truth.values, truth.rows)
        ranks = sample.reduce_with_kernel(
            sum_ranks,
            *fields,
            relative_tolerance,
            absolute_tolerance,
            *allocate_rank_workspace(forecast.values.dtype),
            count=bin_count,
        )
        ranks = np.moveaxis(ranks, 0, -1)
        for case, member_count in enumerate(forecast.member_counts):
            if member_count + 1 < bin_count:
                ranks[case] = _rebin_ranks(ranks[case, :, : member_count + 1], bin_count)
        return RankSums(ranks=ranks)

    def compute_curves(self, pooled: RankSums) -> dict[str, Curve]:
        axis = {"rank": Axis(list(range(pooled.ranks.shape[-1])), "1")}
        return {"rank_histogram": Curve(_compute_frequencies(pooled), ("rank",), axis)}


def _compute_frequencies(sums: RankSums) -> Array:
    return sums.ranks / sums.ranks.sum(axis=-1, keepdims=True)


@metric(RankHistogram, better=None, units="1", label="Rank histogram departure", bounds=(0, 2))
def rank_histogram(sums: RankSums) -> Array:
    """Departure of the rank histogram from flat, Σ|f_k − 1 / (M + 1)|, with f_k the frequency of rank k.

    The value depends on M, so it has no verdict. The histogram itself is a curve in `scores.nc`.
    """
    return np.abs(_compute_frequencies(sums) - 1 / sums.ranks.shape[-1]).sum(axis=-1)
