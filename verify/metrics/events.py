"""Thresholds and events: the only module that decides whether a value reaches a threshold.

An event is a value at or above a threshold or, with `below`, a value under it.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from verify.core.auxiliary import AuxiliaryRequirement
from verify.core.field_batch import FieldBatch
from verify.core.validators import OneOrMany
from verify.kernels import events as event_kernels
from verify.metrics.base import Statistic, Sums
from verify.metrics.sample import Sample

PERCENTILE_MODIFIERS = ("wet", "local", "own", "climate")
PERCENTILE_PATTERN = re.compile(rf"p(\d+(?:\.\d+)?)((?:\s+(?:{'|'.join(PERCENTILE_MODIFIERS)}))*)")
# Names of equally likely categories, with the percentiles of the climatology between them.
CATEGORY_PERCENTS = {"terciles": (33.3, 66.7), "quintiles": (20, 40, 60, 80)}


@dataclass(frozen=True)
class Percentile:
    """A threshold that is computed from the data, written like "p90" or "p99 wet local"."""

    percent: float
    wet: bool  # computed from the values above zero only
    local: bool  # for each point
    own: bool  # computed from each system's values instead of the truth's
    climate: bool = False  # taken from the climatology, for each point and time of the year

    @classmethod
    def from_text(cls, text: str) -> "Percentile":
        match = PERCENTILE_PATTERN.fullmatch(text.strip().lower())
        if match is None or not 0 < float(match[1]) < 100:
            raise ValueError(
                f'"{text}" is not a threshold. Give a number in the units of the results, or a percentile '
                'between p0 and p100, such as p90, which "wet", "local", "own" or "climate" can follow.'
            )
        if "climate" in match[2] and {"wet", "local"} & set(match[2].split()):
            raise ValueError(
                f'"{text}": a percentile of the climate takes no other word than "own". Write p90 climate.'
            )
        return cls(float(match[1]), *(word in match[2] for word in PERCENTILE_MODIFIERS))

    @property
    def climate_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        """The truth's climatological quantile, followed by the systems' quantiles if they use their own."""
        quantile = AuxiliaryRequirement("quantile", self.percent / 100)
        return (quantile, quantile._replace(kind="own quantile")) if self.own else (quantile,)

    def __str__(self) -> str:
        return " ".join(
            [f"p{self.percent:.12g}", *(word for word in PERCENTILE_MODIFIERS if getattr(self, word))]
        )


def _validate_threshold(value: Any) -> float | str:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return str(Percentile.from_text(str(value)))
    if not math.isfinite(number):
        raise ValueError(f"a threshold must be finite, but found {value}.")
    return number


def _validate_edge(value: Any) -> float | str:
    words = str(value).lower().split()
    if words and words[-1] in CATEGORY_PERCENTS and words[:-1] in ([], ["own"]):
        return " ".join(words)
    with suppress(ValueError):
        edge = _validate_threshold(value)
        if not isinstance(edge, str) or Percentile.from_text(edge).climate:
            return edge
    raise ValueError(
        f'"{str(value)[:80]}" is not an edge. Give finite numbers, percentiles of the climatology such as '
        "p33.3 climate, or one of terciles, quintiles, own terciles and own quintiles."
    )


def expand_edges(edges: Sequence[float | str]) -> list[float | str]:
    """Return `edges` with a name such as "terciles" replaced by its percentiles of the climatology."""
    expanded: list[float | str] = []
    for edge in edges:
        own, _, name = str(edge).rpartition(" ")
        percents = CATEGORY_PERCENTS.get(name, ())
        expanded += [str(Percentile(percent, False, False, bool(own), True)) for percent in percents] or [
            edge
        ]
    return expanded


def _validate_edges(edges: list[float | str]) -> list[float | str]:
    expanded = expand_edges(edges)
    if len({edge.partition(" ")[2] if isinstance(edge, str) else None for edge in expanded}) > 1:
        raise ValueError(
            f"expected only numbers or only percentiles of one kind, but found {str(edges)[:80]}."
        )
    positions = [Percentile.from_text(edge).percent if isinstance(edge, str) else edge for edge in expanded]
    if not 0 < len(positions) <= 100 or (np.diff(positions) <= 0).any():
        raise ValueError(f"expected 1 to 100 edges in ascending order, but found {str(edges)[:80]}.")
    return edges


def list_climate_percentiles(statistic: Statistic) -> list[Percentile]:
    """Return the percentiles of a climatology among the statistic's threshold and edges."""
    texts = map(str, [getattr(statistic, "threshold", ""), *expand_edges(getattr(statistic, "edges", ()))])
    percentiles = (Percentile.from_text(text) for text in texts if PERCENTILE_PATTERN.fullmatch(text))
    return [percentile for percentile in percentiles if percentile.climate]


Threshold = Annotated[float | str, BeforeValidator(_validate_threshold)]
# The boundaries between classes. A value on an edge belongs to the class above it.
Edges = Annotated[
    OneOrMany[Annotated[float | str, BeforeValidator(_validate_edge)]], AfterValidator(_validate_edges)
]


class Event(NamedTuple):
    threshold: float | str
    below: bool = False


def get_threshold_batch(threshold: float | str, batch: FieldBatch, sample: Sample) -> FieldBatch:
    """Return each case's threshold, as a field or a single value. `batch` selects a system's percentile."""
    if isinstance(threshold, str):
        return sample.percentiles.get((threshold, batch)) or sample.percentiles[threshold, None]
    return FieldBatch(np.full((1, 1), float(threshold)), np.zeros((len(batch.rows), 1), int))


def compute_event_minima(thresholds: FieldBatch, batch: FieldBatch) -> np.ndarray:
    """Return the smallest value of the batch's dtype that reaches each case's threshold."""
    tolerance = np.maximum(
        batch.precision.compute_tolerance(thresholds.values),
        thresholds.precision.compute_tolerance(thresholds.values),
    )
    exact = thresholds.values - tolerance
    rounded = exact.astype(batch.values.dtype)
    return np.where(rounded >= exact, rounded, np.nextafter(rounded, np.inf))[thresholds.rows[:, 0]]


def _mark_events(batch: FieldBatch, events: Sequence[Event], thresholds: Sequence[FieldBatch]) -> np.ndarray:
    """Return the event bits as (event, case, word, point). Each uint32 word stores 32 members."""
    case_count, member_count = batch.rows.shape
    bits = np.empty((len(events), case_count, math.ceil(member_count / 32), batch.values.shape[1]), np.uint32)
    minima = np.stack([compute_event_minima(threshold_batch, batch) for threshold_batch in thresholds])
    below = np.array([event.below for event in events])
    event_kernels.mark_events(
        batch.values, batch.rows, minima, below, np.empty(event_kernels.POINTS_PER_TILE, minima.dtype), bits
    )
    return bits


def cache_event_bits(batch: FieldBatch, events: Sequence[Event], sample: Sample) -> None:
    """Evaluate all events with a spatially uniform threshold in one pass, and cache them on `sample`."""
    cached_bits = sample.compute_once(("events", batch), dict[Event, np.ndarray])
    thresholds = {
        event: get_threshold_batch(event.threshold, batch, sample)
        for event in events
        if event not in cached_bits
    }
    uniform = {
        event: threshold_batch
        for event, threshold_batch in thresholds.items()
        if threshold_batch.values.shape[1] == 1
    }
    if uniform:
        cached_bits.update(
            zip(uniform, _mark_events(batch, list(uniform), list(uniform.values())), strict=True)
        )


def compute_event_bits(
    batch: FieldBatch, event: Event, sample: Sample, system: FieldBatch | None = None
) -> np.ndarray:
    """Return one bit for each member that has the event, as uint32 (case, word, point).

    If `batch` is derived from a system's fields, as an ensemble mean is, `system` is that system's batch.
    """
    cached_bits = sample.compute_once(("events", batch), dict[Event, np.ndarray])
    if event not in cached_bits:
        cached_bits[event] = _mark_events(
            batch, [event], [get_threshold_batch(event.threshold, system or batch, sample)]
        )[0]
    return cached_bits[event]


def count_member_events(
    batch: FieldBatch, event: Event, sample: Sample, system: FieldBatch | None = None
) -> np.ndarray:
    """Return the number of members with the event, as uint32 (case, point). Do not modify the result."""
    bits = compute_event_bits(batch, event, sample, system)
    if batch.rows.shape[1] == 1:
        return bits[:, 0]

    def count_bits() -> np.ndarray:
        counts = np.zeros((len(bits), bits.shape[2]), np.uint32)
        event_kernels.count_bits(bits, counts)
        return counts

    return sample.compute_once(("counts", batch, event), count_bits)


def restrict_to_defined_thresholds(threshold: float | str, sample: Sample) -> Sample:
    """Return the sample without the points at which a percentile threshold is undefined."""
    thresholds = get_threshold_batch(threshold, sample.truth, sample)
    if not (undefined := np.isnan(thresholds.values)).any():
        return sample
    valid = sample.valid[sample.mask_indices] & ~undefined[thresholds.rows[:, 0]]
    return replace(sample, valid=valid, mask_indices=np.arange(len(valid)), _shared={})


def restrict_to_defined_edges(edges: Sequence[float | str], sample: Sample) -> Sample:
    """Return the sample without the points at which any of `edges` is undefined."""
    return sample.exclude_gaps(*(sample.percentiles[edge, None] for edge in edges if isinstance(edge, str)))


@dataclass(frozen=True)
class EventStatistic(Statistic):
    """A statistic of the event "at or above the threshold", or with `below` of its opposite."""

    serialized_name = "EventStatistic"

    threshold: Threshold
    below: bool = field(default=False, kw_only=True)

    @property
    def event(self) -> Event:
        return Event(self.threshold, self.below)

    @classmethod
    def compute_variant_sums(
        cls, statistics: Sequence[Self], forecast: FieldBatch, sample: Sample
    ) -> list[Sums]:
        for batch in (forecast, sample.truth):
            cache_event_bits(batch, [statistic.event for statistic in statistics], sample)
        return [
            statistic.compute_sums(forecast, restrict_to_defined_thresholds(statistic.threshold, sample))
            for statistic in statistics
        ]
