"""Scores of K ordered classes, such as dry, light and heavy, from the confusion matrix.

p_ij is the fraction of the sample with forecast class i and observed class j. u and v are the forecast and
observed class frequencies.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from regions.grids import Grid
from verify.core.field_batch import FieldBatch
from verify.kernels.events import sum_classes
from verify.metrics import categorical
from verify.metrics.base import Array, Axis, Curve, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.categorical import ContingencySums
from verify.metrics.events import (
    Edges,
    Event,
    cache_event_bits,
    count_member_events,
    expand_edges,
    restrict_to_defined_edges,
)
from verify.metrics.sample import Sample

EMPTY_CLASS_REASON = "a class is never forecast or never observed"


class ConfusionSums(Sums):
    matrix: Array = declare_component("matrix", "forecast_class", "observed_class")  # Σw


@dataclass(frozen=True)
class ConfusionMatrix(Statistic):
    """The weight of each pair of forecast and observed class. Each of M members contributes 1 / M."""

    serialized_name = "ConfusionMatrix"
    sums_type = ConfusionSums
    working_memory = WorkingMemory(scratch=24)

    edges: Edges

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ConfusionSums:
        edges = expand_edges(self.edges)
        events, sample = list(map(Event, edges)), restrict_to_defined_edges(edges, sample)
        cache_event_bits(forecast, events, sample)
        observed = sum(count_member_events(sample.truth, event, sample) for event in events)
        class_count, possible_counts = len(events) + 1, np.arange(forecast.rows.shape[1] + 1.0)
        # Where an edge is undefined the counts can increase, and their differences would overflow.
        counts = (count_member_events(forecast, event, sample) for event in events)
        exceedance_counts = list(accumulate(counts, np.minimum))
        member_counts = forecast.member_counts.astype(np.uint32)[:, None]
        rows = []
        for lower, upper in zip(
            [member_counts, *exceedance_counts], [*exceedance_counts, np.uint32(0)], strict=True
        ):
            cell = (lower - upper) * np.uint32(class_count) + observed
            table = sample.reduce_with_kernel(sum_classes, cell, count=len(possible_counts) * class_count)
            table = table.reshape(len(possible_counts), class_count, *table.shape[1:])
            rows.append(sum(count * weight for count, weight in zip(possible_counts, table, strict=True)))
        matrix = np.moveaxis(np.array(rows), (0, 1), (2, 3))
        return ConfusionSums(matrix=matrix / np.maximum(forecast.member_counts, 1)[:, None, None, None])

    def find_informative(self, sums: ConfusionSums) -> Array:
        return (sums.matrix > 0).sum(axis=(-2, -1)) > (sums.matrix[..., 0, 0] > 0)

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        class_axis = Axis(list(range(len(expand_edges(self.edges)) + 1)), "1")
        return dict.fromkeys(("forecast_class", "observed_class", "class"), class_axis)

    def compute_curves(self, pooled: ConfusionSums) -> dict[str, Curve]:
        table = _build_one_vs_rest_tables(pooled)
        return {
            "confusion": Curve(_compute_frequencies(pooled), ("forecast_class", "observed_class")),
            "class_precision": Curve(categorical.precision(table), ("class",)),
            "class_recall": Curve(categorical.recall(table), ("class",)),
            "class_f1": Curve(categorical.f1(table), ("class",)),
            "class_csi": Curve(categorical.csi(table), ("class",)),
        }


def _compute_frequencies(sums: ConfusionSums) -> Array:
    return sums.matrix / sums.matrix.sum(axis=(-2, -1), keepdims=True)


def _build_one_vs_rest_tables(sums: ConfusionSums) -> ContingencySums:
    """Return each class's one-versus-rest table on the last axis, without correct negatives."""
    off_diagonal = sums.matrix * (1 - np.eye(sums.matrix.shape[-1]))
    hits = np.diagonal(sums.matrix, axis1=-2, axis2=-1)
    return ContingencySums(
        hits=hits, false_alarms=off_diagonal.sum(axis=-1), misses=off_diagonal.sum(axis=-2)
    )


def _compute_chance_agreement(first: Array, second: Array) -> Array:
    return (first * second).sum(axis=-1)


@metric(ConfusionMatrix, better="higher", units="1", label="Accuracy", bounds=(0, 1))
def multiclass_accuracy(confusion: ConfusionSums) -> Array:
    """Fraction of forecasts in the correct class, Σp_ii."""
    return np.trace(_compute_frequencies(confusion), axis1=-2, axis2=-1)


@metric(ConfusionMatrix, better="higher", units="1", label="HSS", bounds=(-1, 1), undefined="one class only")
def multiclass_hss(confusion: ConfusionSums) -> Array:
    """Heidke skill score, (Σp_ii − u·v) / (1 − u·v)."""
    frequencies = _compute_frequencies(confusion)
    chance = _compute_chance_agreement(frequencies.sum(axis=-1), frequencies.sum(axis=-2))
    return (multiclass_accuracy(confusion) - chance) / (1 - chance)


@metric(ConfusionMatrix, better="higher", units="1", label="PSS", bounds=(-1, 1), undefined="one class only")
def multiclass_pss(confusion: ConfusionSums) -> Array:
    """Peirce skill score, (Σp_ii − u·v) / (1 − v·v)."""
    frequencies = _compute_frequencies(confusion)
    forecast, observed = frequencies.sum(axis=-1), frequencies.sum(axis=-2)
    skill = (multiclass_accuracy(confusion) - _compute_chance_agreement(forecast, observed)) / (
        1 - _compute_chance_agreement(observed, observed)
    )
    return np.where((observed > 0).sum(axis=-1) > 1, skill, np.nan)


@metric(
    ConfusionMatrix,
    better="higher",
    units="1",
    label="Gerrity",
    bounds=(-1, 1),
    undefined="an outer class is never observed",
)
def gerrity(confusion: ConfusionSums) -> Array:
    """Gerrity score, ΣPSS_k / (K − 1), with PSS_k the binary Peirce skill score at edge k (Gerrity 1992)."""

    def build_binary_table(edge_index: int) -> ContingencySums:
        def sum_block(rows: slice, columns: slice) -> Array:
            return confusion.matrix[..., rows, columns].sum(axis=(-2, -1))

        below, above = slice(edge_index), slice(edge_index, None)
        return ContingencySums(
            hits=sum_block(above, above),
            false_alarms=sum_block(above, below),
            misses=sum_block(below, above),
            correct_negatives=sum_block(below, below),
        )

    return np.mean(
        [
            categorical.pss(build_binary_table(edge_index))
            for edge_index in range(1, confusion.matrix.shape[-1])
        ],
        axis=0,
    )


@metric(
    ConfusionMatrix,
    better="higher",
    units="1",
    label="Macro precision",
    bounds=(0, 1),
    undefined=EMPTY_CLASS_REASON,
)
def macro_precision(confusion: ConfusionSums) -> Array:
    """Unweighted mean of the one-versus-rest precision, Σ(p_ii / u_i) / K."""
    return categorical.precision(_build_one_vs_rest_tables(confusion)).mean(axis=-1)


@metric(
    ConfusionMatrix,
    better="higher",
    units="1",
    label="Macro recall",
    bounds=(0, 1),
    undefined=EMPTY_CLASS_REASON,
)
def macro_recall(confusion: ConfusionSums) -> Array:
    """Unweighted mean of the one-versus-rest recall, Σ(p_ii / v_i) / K: the balanced accuracy."""
    return categorical.recall(_build_one_vs_rest_tables(confusion)).mean(axis=-1)


@metric(
    ConfusionMatrix, better="higher", units="1", label="Macro F1", bounds=(0, 1), undefined=EMPTY_CLASS_REASON
)
def macro_f1(confusion: ConfusionSums) -> Array:
    """Unweighted mean of the one-versus-rest F1 score, Σ(2p_ii / (u_i + v_i)) / K."""
    return categorical.f1(_build_one_vs_rest_tables(confusion)).mean(axis=-1)


@metric(
    ConfusionMatrix,
    better="higher",
    units="1",
    label="Macro CSI",
    bounds=(0, 1),
    undefined=EMPTY_CLASS_REASON,
)
def macro_csi(confusion: ConfusionSums) -> Array:
    """Unweighted mean of the one-versus-rest CSI, Σ(p_ii / (u_i + v_i − p_ii)) / K."""
    return categorical.csi(_build_one_vs_rest_tables(confusion)).mean(axis=-1)
