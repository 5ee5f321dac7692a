"""Scores of the forecast probability p of an event, with outcome o (0 or 1) and base rate s = ⟨o⟩.

p is the fraction of the M members that have the event, or a forecast that is given as a probability.
Probability class k has the weight fraction ν_k, the mean probability p_k and the event frequency ō_k.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from regions.grids import Grid
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.kernels.events import sum_classes
from verify.metrics.base import Array, Axis, Curve, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.categorical import SINGLE_CLASS_REASON
from verify.metrics.events import (
    Edges,
    Event,
    EventStatistic,
    cache_event_bits,
    count_member_events,
    expand_edges,
    restrict_to_defined_edges,
)
from verify.metrics.sample import Sample

Estimator = Literal["fair", "plain"]
BIN_COUNT = 10
# A probability stored as float32, or packed, can differ this much from its nominal value.
PROBABILITY_TOLERANCE = 1e-6
COST_LOSS_RATIOS = [0.001, 0.002, 0.005, *(k / 100 for k in range(1, 100))]


class SquaredProbabilitySums(Sums):
    weight: Array = declare_component("weight")  # Σw
    squared: Array = declare_component("squared")  # Σw(p − o)²
    sampling: Array = declare_component(
        "sampling"
    )  # Σwp(1 − p) / (M − 1): the part of `squared` that is due to the finite ensemble


class BrierSums(SquaredProbabilitySums):
    events: Array = declare_component("events")  # Σwo
    non_events: Array = declare_component("non_events")  # Σw(1 − o)


class ProbabilityTableSums(Sums):
    non_events: Array = declare_component("non_events", "probability_class")  # Σw(1 − o)
    events: Array = declare_component("events", "probability_class")  # Σwo
    probability: Array = declare_component("probability", "probability_class")  # Σwp
    squared: Array = declare_component("squared")  # Σw(p − o)²


def _sum_by_class(classes: Array, class_count: int, event: Event, sample: Sample) -> tuple[Array, Array]:
    """Return Σw of non-events and Σw of events, each as (case, region, class)."""
    cell = classes * np.uint32(2) + count_member_events(sample.truth, event, sample)
    table = np.moveaxis(sample.reduce_with_kernel(sum_classes, cell, count=2 * class_count), 0, -1)
    return table[..., 0::2], table[..., 1::2]


def _compute_member_table(forecast: FieldBatch, event: Event, sample: Sample) -> Sums:
    max_members, member_counts = forecast.rows.shape[1], np.maximum(forecast.member_counts, 1)[:, None, None]
    non_events, events = _sum_by_class(
        count_member_events(forecast, event, sample), max_members + 1, event, sample
    )
    event_counts = np.minimum(np.arange(max_members + 1), member_counts)
    p = event_counts / member_counts

    def rebin_classes(values: Array) -> Array:
        """Map a case with fewer members to the classes [k / M, (k + 1) / M) of the full ensemble."""
        rebinned = np.zeros_like(values)
        case, region, _ = np.indices(values.shape)
        np.add.at(rebinned, (case, region, event_counts * max_members // member_counts), values)
        return rebinned

    return Sums(
        non_events=rebin_classes(non_events),
        events=rebin_classes(events),
        probability=rebin_classes((non_events + events) * p),
        squared=(non_events * p**2 + events * (1 - p) ** 2).sum(axis=-1),
        sampling=((non_events + events) * p * (1 - p) / np.maximum(member_counts - 1, 1)).sum(axis=-1),
    )


def _compute_probability_table(forecast: FieldBatch, event: Event, sample: Sample) -> Sums:
    p = np.where(sample.valid[sample.mask_indices], forecast.values[forecast.rows[:, 0]], np.float64(0))
    if p.min() < -1e-3 or p.max() > 1 + 1e-3:
        raise InputError(
            f"probabilities: a forecast has values from {p.min():g} to {p.max():g}, not from 0 to 1. "
            'If the values are percentages, add  units: {VARIABLE: "%"}  under its source.'
        )
    p = (1 - p if event.below else p).clip(0, 1)
    bins = np.minimum((p + PROBABILITY_TOLERANCE) * BIN_COUNT, BIN_COUNT - 1).astype(np.uint32)
    # An additional empty class gives the bins the coordinates k / 10 of a ten-member ensemble.
    non_events, events = _sum_by_class(bins, BIN_COUNT + 1, event, sample)
    squared = sample.sum_by_region((p - count_member_events(sample.truth, event, sample)) ** 2)
    return Sums(
        non_events=non_events,
        events=events,
        probability=np.stack([sample.sum_by_region(p * (bins == k)) for k in range(BIN_COUNT + 1)], axis=-1),
        squared=squared,
        sampling=np.zeros_like(squared),
    )


def _compute_table(forecast: FieldBatch, event: Event, sample: Sample) -> Sums:
    """Return the components of `ProbabilityTableSums` and `sampling`, cached for each event."""
    compute = _compute_probability_table if forecast in sample.probabilities else _compute_member_table
    return sample.compute_once(("probabilities", forecast, event), lambda: compute(forecast, event, sample))


@dataclass(frozen=True)
class ProbabilityStatistic(EventStatistic):
    """Base class of the statistics that accept a forecast given as a probability, as well as members."""

    serialized_name = "ProbabilityStatistic"
    working_memory = WorkingMemory(scratch=16)


@dataclass(frozen=True)
class ProbabilityErrors(ProbabilityStatistic):
    """The squared error of the probability, and the weights of events and non-events."""

    serialized_name = "ProbabilityErrors"
    sums_type = BrierSums

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> BrierSums:
        table = _compute_table(forecast, self.event, sample)
        return BrierSums(
            weight=sample.weight,
            squared=table.squared,
            sampling=table.sampling,
            events=table.events.sum(axis=-1),
            non_events=table.non_events.sum(axis=-1),
        )

    def find_informative(self, sums: BrierSums) -> Array:
        return sums.events + sums.squared > 0


@metric(ProbabilityErrors, better="lower", units="1", label="Brier", bounds=(0, 1))
def brier(errors: SquaredProbabilitySums, *, estimator: Estimator = "fair") -> Array:
    """Brier score, ⟨(p − o)²⟩. The fair estimator subtracts ⟨p(1 − p)⟩ / (M − 1) (Ferro 2014)."""
    return (errors.squared - errors.sampling * (estimator == "fair")) / errors.weight


@metric(ProbabilityErrors, better=None, units="1", label="Brier uncertainty", bounds=(0, 0.25))
def brier_uncertainty(errors: BrierSums) -> Array:
    """Uncertainty term of the Brier score, s(1 − s): the score of always forecasting the base rate."""
    return errors.events * errors.non_events / errors.weight**2


@metric(ProbabilityErrors, better="higher", units="1", bounds=(-np.inf, 1), undefined=SINGLE_CLASS_REASON)
def bss(errors: BrierSums, *, estimator: Estimator = "fair") -> Array:
    """Brier skill score against the sample's own base rate, 1 − Brier / (s(1 − s))."""
    return 1 - brier(errors, estimator=estimator) / brier_uncertainty(errors)


@dataclass(frozen=True)
class ProbabilityTable(ProbabilityStatistic):
    """The weights of events and non-events in each probability class."""

    serialized_name = "ProbabilityTable"
    sums_type = ProbabilityTableSums

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ProbabilityTableSums:
        table = _compute_table(forecast, self.event, sample)
        return ProbabilityTableSums(
            non_events=table.non_events,
            events=table.events,
            probability=table.probability,
            squared=table.squared,
        )

    def find_informative(self, sums: ProbabilityTableSums) -> Array:
        return sums.events.sum(axis=-1) + sums.squared > 0

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return {"cost_loss": Axis(COST_LOSS_RATIOS, "1")}

    def compute_curves(self, pooled: ProbabilityTableSums) -> dict[str, Curve]:
        class_count = pooled.events.shape[-1]
        axis = {"probability": Axis([k / (class_count - 1) for k in range(class_count)], "1")}
        by_class = compute_reliability_curves(pooled) | compute_decision_curves(pooled)
        return {name: Curve(curve, ("probability",), axis) for name, curve in by_class.items()} | {
            "economic_value": Curve(compute_value_curve(pooled), ("cost_loss",)),
            "base_rate": Curve(compute_base_rate(pooled), ()),
        }


def compute_reliability_curves(table: ProbabilityTableSums) -> dict[str, Array]:
    """Return the mean forecast probability, event frequency and weight fraction of each class."""
    weight = table.events + table.non_events
    return {
        "reliability_forecast": table.probability / weight,
        "reliability_observed": table.events / weight,
        "reliability_share": weight / weight.sum(axis=-1, keepdims=True),
    }


def compute_decision_curves(table: ProbabilityTableSums) -> dict[str, Array]:
    """Return the POD, POFD and precision of each decision rule "forecast the event in class k and above"."""
    hits, false_alarms = _accumulate_outcomes(table)
    return {
        "roc_pod": hits / hits[..., :1],
        "roc_pofd": false_alarms / false_alarms[..., :1],
        "pr_precision": hits / (hits + false_alarms),
    }


def compute_value_curve(table: ProbabilityTableSums) -> Array:
    """Return the relative economic value at each of `COST_LOSS_RATIOS`, or NaN where it is undefined."""
    values = np.stack([economic_value(table, cost_loss=ratio) for ratio in COST_LOSS_RATIOS], axis=-1)
    return np.where(np.isfinite(values), values, np.nan)


def compute_base_rate(table: ProbabilityTableSums) -> Array:
    events = table.events.sum(axis=-1)
    return events / (events + table.non_events.sum(axis=-1))


def _accumulate_outcomes(table: ProbabilityTableSums) -> tuple[Array, Array]:
    """Return the hits and false alarms of each decision rule "forecast the event in class k and above"."""
    hits, false_alarms = (
        np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1] for weights in (table.events, table.non_events)
    )
    return hits, false_alarms


def _average_over_classes(squares: Array, table: ProbabilityTableSums) -> Array:
    """Return Σν_k·z_k² over the non-empty classes, from `squares` = (weight_k·z_k)²."""
    weight = table.events + table.non_events
    return np.where(weight > 0, squares / weight, 0).sum(axis=-1) / weight.sum(axis=-1)


@metric(ProbabilityTable, better="lower", units="1", label="Brier reliability", bounds=(0, 1))
def brier_reliability(table: ProbabilityTableSums) -> Array:
    """Reliability term of the Brier score, Σν_k(p_k − ō_k)² (Murphy 1973)."""
    return _average_over_classes((table.probability - table.events) ** 2, table)


@metric(
    ProbabilityTable,
    better="higher",
    units="1",
    label="Brier resolution",
    bounds=(0, 0.25),
    perfect=lambda table: compute_base_rate(table) * (1 - compute_base_rate(table)),
)
def brier_resolution(table: ProbabilityTableSums) -> Array:
    """Resolution term of the Brier score, Σν_k(ō_k − s)². Its maximum is s(1 − s)."""
    expected = compute_base_rate(table)[..., None] * (table.events + table.non_events)
    return _average_over_classes((table.events - expected) ** 2, table)


@metric(ProbabilityTable, better=None, units="1", label="Brier remainder", bounds=(-1, 1))
def brier_remainder(table: ProbabilityTableSums) -> Array:
    """Plain Brier − (reliability − resolution + uncertainty), which is 0 unless p varies within a class."""
    base_rate, plain_brier = (
        compute_base_rate(table),
        table.squared / (table.events + table.non_events).sum(axis=-1),
    )
    remainder = plain_brier - brier_reliability(table) + brier_resolution(table) - base_rate * (1 - base_rate)
    # The terms cancel only to rounding, which a card would show as a large relative change.
    return np.where(np.abs(remainder) < 1e-13, 0.0, remainder)


@metric(
    ProbabilityTable,
    better="higher",
    units="1",
    label="ROC area",
    bounds=(0, 1),
    undefined=SINGLE_CLASS_REASON,
)
def auc(table: ProbabilityTableSums) -> Array:
    """Area under the ROC curve, ∫POD d(POFD), by the trapezoidal rule.

    A forecast with no skill scores 0.5. The area tends to increase with the number of members.
    """
    hits, false_alarms = _accumulate_outcomes(table)
    return (table.non_events * (hits - table.events / 2)).sum(axis=-1) / (hits[..., 0] * false_alarms[..., 0])


@metric(
    ProbabilityTable,
    better="higher",
    units="1",
    label="Average precision",
    bounds=(0, 1),
    undefined="no event observed",
)
def average_precision(table: ProbabilityTableSums) -> Array:
    """Average precision, Σ Δrecall · precision in order of decreasing probability, without interpolation.

    A forecast with no skill scores s.
    """
    hits, false_alarms = _accumulate_outcomes(table)
    precision = np.where(hits > 0, hits / (hits + false_alarms), 0)
    return (table.events * precision).sum(axis=-1) / hits[..., 0]


@metric(
    ProbabilityTable,
    better="higher",
    units="1",
    label="Economic value",
    bounds=(0, 1),
    undefined=SINGLE_CLASS_REASON,
)
def economic_value(table: ProbabilityTableSums, *, cost_loss: Annotated[float, Field(gt=0, lt=1)]) -> Array:
    """Relative economic value, (min(α, s) − α(a + b) − c) / (min(α, s) − αs), at the cost/loss ratio α.

    a, b and c are the fractions of hits, false alarms and misses (Richardson 2000). The best probability
    threshold is used, including always and never acting. Choosing it on the scored data is optimistic.
    """
    hits, false_alarms = _accumulate_outcomes(table)
    # The savings are relative to never acting.
    savings = (1 - cost_loss) * hits - cost_loss * false_alarms
    best_savings, climatology_savings = (
        np.maximum(saved, 0) for saved in (savings.max(axis=-1), savings[..., 0])
    )
    return (best_savings - climatology_savings) / ((1 - cost_loss) * hits[..., 0] - climatology_savings)


def sum_probability_errors(
    forecast: FieldBatch, events: Sequence[Event], sample: Sample
) -> SquaredProbabilitySums:
    """Return the sums of the Brier score, added over `events`."""
    cache_event_bits(forecast, events, sample)
    tables = [_compute_table(forecast, event, sample) for event in events]
    return SquaredProbabilitySums(
        weight=sample.weight,
        squared=sum(table.squared for table in tables),
        sampling=sum(table.sampling for table in tables),
    )


@dataclass(frozen=True)
class RankedErrors(Statistic):
    """The sums of the Brier score, added over the edges between classes."""

    serialized_name = "RankedErrors"
    sums_type = SquaredProbabilitySums
    working_memory = WorkingMemory(scratch=16)

    edges: Edges

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SquaredProbabilitySums:
        edges = expand_edges(self.edges)
        return sum_probability_errors(
            forecast, list(map(Event, edges)), restrict_to_defined_edges(edges, sample)
        )


@metric(
    RankedErrors,
    better="lower",
    units="1",
    sample_bounds=lambda statistic, _: (0, len(expand_edges(statistic.edges))),
)
def rps(errors: SquaredProbabilitySums, *, estimator: Estimator = "fair") -> Array:
    """Ranked probability score, Σ⟨(p_j − o_j)²⟩ over the edges j, not divided by their number.

    Each term is a Brier score with the same `estimator` (Epstein 1969).
    """
    return brier(errors, estimator=estimator)
