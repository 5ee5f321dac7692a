"""Scores of a binary event, from the 2 × 2 contingency table.

The table has hits a, false alarms b, misses c and correct negatives d, and n = a + b + c + d.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, PositiveFloat

from verify.core.field_batch import FieldBatch
from verify.kernels.events import sum_contingency
from verify.kernels.threshold_search import sum_contingency_by_search
from verify.metrics.base import Array, Failure, Sums, WorkingMemory, declare_component, metric
from verify.metrics.events import EventStatistic, compute_event_minima, count_member_events
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample

NO_EVENT_REASON = "no event forecast or observed"
NONE_OBSERVED_REASON = "no event observed"
NONE_FORECAST_REASON = "no event forecast"
SINGLE_CLASS_REASON = "needs both events and non-events"


def _validate_ensemble_rule(value: Any) -> Any:
    if value in ("members", "mean") or (type(value) in (int, float) and 0 < value <= 1):
        return value
    raise ValueError(
        f"expected members, mean or a probability above 0 and at most 1, but found {value!r:.80}."
    )


class ContingencySums(Sums):
    """The weight Σw of each outcome."""

    hits: Array = declare_component("hits")
    false_alarms: Array = declare_component("false_alarms")
    misses: Array = declare_component("misses")
    correct_negatives: Array = declare_component("correct_negatives")


@dataclass(frozen=True)
class ContingencyTable(EventStatistic):
    """The 2 × 2 contingency table of an event.

    With `ensemble: members`, each member adds its own counts. With `mean`, the event is evaluated on the
    ensemble mean. With a probability, the event is forecast where at least that fraction of the members
    have it.
    """

    serialized_name = "ContingencyTable"
    sums_type = ContingencySums
    working_memory = WorkingMemory()

    ensemble: Annotated[Literal["members", "mean"] | float, BeforeValidator(_validate_ensemble_rule)] = (
        "members"
    )

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ContingencySums:
        evaluated = compute_ensemble_mean(forecast, sample) if self.ensemble == "mean" else forecast
        predicted, member_counts = (
            count_member_events(evaluated, self.event, sample, forecast),
            evaluated.member_counts,
        )
        if not isinstance(self.ensemble, str):
            required_counts = np.ceil(self.ensemble * member_counts - 1e-9)
            predicted, member_counts = (
                (predicted >= required_counts[:, None]).astype(np.uint32),
                np.ones_like(member_counts),
            )
        observed = count_member_events(sample.truth, self.event, sample)
        a, b, c, d = sample.reduce_with_kernel(sum_contingency, predicted, member_counts, observed, count=4)
        return ContingencySums(hits=a, false_alarms=b, misses=c, correct_negatives=d)

    @classmethod
    def compute_variant_sums(
        cls, statistics: Sequence[Self], forecast: FieldBatch, sample: Sample
    ) -> list[Sums]:
        sums: dict[ContingencyTable, Sums] = {}
        for rule in ("members", "mean"):
            tables = [
                table
                for table in statistics
                if table.ensemble == rule and not isinstance(table.threshold, str)
            ]
            if is_search_faster(len(tables), forecast.rows.shape[1] if rule == "members" else 1):
                evaluated = compute_ensemble_mean(forecast, sample) if rule == "mean" else forecast
                sums |= _sum_tables_by_search(tables, evaluated, sample)
        others = [table for table in statistics if table not in sums]
        sums.update(zip(others, super().compute_variant_sums(others, forecast, sample), strict=True))
        return [sums[table] for table in statistics]

    def find_informative(self, sums: ContingencySums) -> Array:
        return sums.hits + sums.false_alarms + sums.misses > 0


def is_search_faster(threshold_count: int, member_count: int) -> bool:
    """Compare the costs per point, in units of one vectorized comparison of a member with a threshold."""
    return threshold_count * (8 + member_count) >= 288 * member_count


def _sum_tables_by_search(
    tables: Sequence[ContingencyTable], forecast: FieldBatch, sample: Sample
) -> dict[ContingencyTable, Sums]:
    """Return the sums of `tables`, whose thresholds are numbers, from one pass over the fields."""
    thresholds, indices = np.unique([float(table.threshold) for table in tables], return_inverse=True)
    threshold_batch, truth = FieldBatch.from_array(thresholds[:, None, None]), sample.truth
    limits, truth_limits = (compute_event_minima(threshold_batch, batch)[:, 0] for batch in (forecast, truth))
    if (np.diff([limits, truth_limits]) < 0).any():  # the tolerance at zero can exceed a tiny threshold
        return {}
    outcomes = sample.reduce_with_kernel(
        sum_contingency_by_search,
        *(forecast.values, forecast.rows, limits),
        *(truth.values, truth.rows, truth_limits),
        np.zeros((len(sample.partition.membership), 4, 2 * len(thresholds) + 1)),
        count=4 * len(thresholds),
    )
    sums: dict[ContingencyTable, Sums] = {}
    for table, index in zip(tables, indices.tolist(), strict=True):
        # The opposite event exchanges hits with correct negatives, and false alarms with misses.
        a, b, c, d = outcomes[index :: len(thresholds)][:: -1 if table.below else 1].copy()
        sums[table] = ContingencySums(hits=a, false_alarms=b, misses=c, correct_negatives=d)
    return sums


def _get_counts(table: ContingencySums) -> tuple[Array, Array, Array, Array]:
    return table.hits, table.false_alarms, table.misses, table.correct_negatives


@metric(ContingencyTable, better="higher", units="1", bounds=(0, 1), undefined=NO_EVENT_REASON)
def csi(table: ContingencySums) -> Array:
    """Critical success index, a / (a + b + c): the fraction of forecast or observed events that were hits."""
    return table.hits / (table.hits + table.misses + table.false_alarms)


@metric(ContingencyTable, better="higher", units="1", bounds=(0, 1), undefined=NONE_OBSERVED_REASON)
def pod(table: ContingencySums) -> Array:
    """Probability of detection, a / (a + c): the fraction of observed events that were forecast."""
    return table.hits / (table.hits + table.misses)


@metric(
    ContingencyTable,
    better="higher",
    units="1",
    label="Recall",
    bounds=(0, 1),
    undefined=NONE_OBSERVED_REASON,
)
def recall(table: ContingencySums) -> Array:
    """Recall, a / (a + c): another name for POD."""
    return pod(table)


@metric(ContingencyTable, better="lower", units="1", bounds=(0, 1), undefined=NONE_FORECAST_REASON)
def far(table: ContingencySums) -> Array:
    """False alarm ratio, b / (a + b): the fraction of forecast events that were not observed."""
    return table.false_alarms / (table.hits + table.false_alarms)


@metric(
    ContingencyTable,
    better="higher",
    units="1",
    label="Precision",
    bounds=(0, 1),
    undefined=NONE_FORECAST_REASON,
)
def precision(table: ContingencySums) -> Array:
    """Precision or success ratio, a / (a + b) = 1 − FAR."""
    return table.hits / (table.hits + table.false_alarms)


@metric(ContingencyTable, better="lower", units="1", bounds=(0, 1), undefined="no non-event observed")
def pofd(table: ContingencySums) -> Array:
    """Probability of false detection, b / (b + d): the false alarm rate."""
    return table.false_alarms / (table.false_alarms + table.correct_negatives)


@metric(ContingencyTable, better=1, units="1", label="Frequency bias", undefined=NONE_OBSERVED_REASON)
def frequency_bias(table: ContingencySums) -> Array:
    """Frequency bias, (a + b) / (a + c): the ratio of forecast events to observed events."""
    return (table.hits + table.false_alarms) / (table.hits + table.misses)


@metric(ContingencyTable, better="higher", units="1", bounds=(-1 / 3, 1), undefined=SINGLE_CLASS_REASON)
def ets(table: ContingencySums) -> Array:
    """Equitable threat score, (a − r) / (a + b + c − r), with r = (a + b)(a + c) / n random hits."""
    a, b, c, d = _get_counts(table)
    # Both terms are multiplied by n, so that a sample with only events gives exactly 0 / 0.
    return (a * d - b * c) / (a * d - b * c + (b + c) * (a + b + c + d))


@metric(ContingencyTable, better="higher", units="1", bounds=(-1, 1), undefined=SINGLE_CLASS_REASON)
def hss(table: ContingencySums) -> Array:
    """Heidke skill score, 2(ad − bc) / ((a + c)(c + d) + (a + b)(b + d))."""
    a, b, c, d = _get_counts(table)
    return 2 * (a * d - b * c) / ((a + c) * (c + d) + (a + b) * (b + d))


@metric(ContingencyTable, better="higher", units="1", bounds=(-1, 1), undefined=SINGLE_CLASS_REASON)
def pss(table: ContingencySums) -> Array:
    """Peirce skill score, POD − POFD = a / (a + c) − b / (b + d)."""
    return pod(table) - pofd(table)


def _compute_unskilled_sedi(table: ContingencySums) -> Array:
    """Return −1 where POD < POFD and 0 where they are equal: SEDI's limits for a forecast with no skill."""
    return np.where(pss(table) <= 0, np.sign(pss(table)), np.nan)


@metric(
    ContingencyTable,
    better="higher",
    units="1",
    bounds=(-1, 1),
    undefined="POD or POFD is 0 or 1",
    failure=Failure("POD is 0 or POFD is 1", _compute_unskilled_sedi),
)
def sedi(table: ContingencySums) -> Array:
    """Symmetric extremal dependence index, which does not degenerate for rare events.

    With H = POD and F = POFD, it is (ln F − ln H − ln(1−F) + ln(1−H)) / (ln F + ln H + ln(1−F) + ln(1−H))
    (Ferro and Stephenson 2011).
    """
    hit_rate, false_alarm_rate = pod(table), pofd(table)
    log_incorrect, log_correct = (
        np.log(false_alarm_rate) + np.log1p(-hit_rate),
        np.log(hit_rate) + np.log1p(-false_alarm_rate),
    )
    return (log_incorrect - log_correct) / (log_incorrect + log_correct)


@metric(ContingencyTable, better="higher", units="1", label="Accuracy", bounds=(0, 1))
def accuracy(table: ContingencySums) -> Array:
    """Fraction of correct forecasts, (a + d) / n."""
    a, b, c, d = _get_counts(table)
    return (a + d) / (a + b + c + d)


@metric(
    ContingencyTable, better="higher", units="1", label="F-score", bounds=(0, 1), undefined=NO_EVENT_REASON
)
def fbeta(table: ContingencySums, *, beta: PositiveFloat = 1.0) -> Array:
    """F-score, (1 + β²)a / ((1 + β²)a + β²c + b). A miss costs β² times as much as a false alarm."""
    weighted_hits = (1 + beta**2) * table.hits
    return weighted_hits / (weighted_hits + beta**2 * table.misses + table.false_alarms)


@metric(ContingencyTable, better="higher", units="1", bounds=(0, 1), undefined=NO_EVENT_REASON)
def f1(table: ContingencySums) -> Array:
    """F1 score, 2a / (2a + b + c): the harmonic mean of precision and recall."""
    return fbeta(table)
