"""The inputs of a significance test: scores in many cells, with the sums that they were computed from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from verify.metrics.base import MetricSpec, Sums
from verify.significance.linearization import RELATIVE_TOLERANCE, Linearization, MetricFunction
from verify.significance.time_masks import count_times

# A cell is tested only if it has this many initial times, informative times and clusters.
MIN_TIMES = 10
# A stepwise score needs six blocks of six times: the fewest whose agreement in sign is significant.
MIN_STEPWISE_TIMES = 36
# These metrics are the square root of a mean loss.
ROOT_METRICS = frozenset({"rmse", "stde", "vector_rmse"})


@dataclass(frozen=True, eq=False)
class SampleSums:
    """One system's (init, cell, ...) sums of one statistic, and their totals over initial times."""

    sums: Sums
    pooled: Sums
    used: np.ndarray  # (cell, init): the initial times that have sums
    informative: np.ndarray  # (cell, init): the times that can distinguish systems, such as wet ones

    @classmethod
    def from_sums(cls, sums: Sums, informative: np.ndarray | None = None) -> "SampleSums":
        used = np.zeros(next(iter(vars(sums).values())).shape[:2], bool)
        for values in vars(sums).values():
            if not used.all():
                used |= values.any(axis=tuple(range(2, values.ndim)))
        pooled = sums.map_arrays(lambda values: values.sum(axis=0))
        return cls(sums, pooled, used.T, (used if informative is None else informative).T)

    @cached_property
    def time_count(self) -> np.ndarray:
        return count_times(self.used)


@dataclass(frozen=True, eq=False)
class ScoreEstimate:
    """One system's score in each cell.

    Attributes:
        sample: The sums from which the score is computed.
        compute: The metric, as a function of sums.
        better: "lower", "higher", a target value, or None if the metric has no orientation.
        is_stepwise: Whether the metric is piecewise constant, so that it has no useful gradient.
        perfect: The perfect score as a function of sums, if `better` is "higher" and that score is not 1.
        has_true_zero: Whether the distance from the perfect score is never negative, so that ratios of
            distances are meaningful.
        loss_exponent: The power of the distance that is a mean loss: 2 for RMSE.
    """

    sample: SampleSums
    compute: MetricFunction
    better: str | float | None
    is_stepwise: bool = False
    perfect: MetricFunction | None = None
    has_true_zero: bool = False
    loss_exponent: int = 1

    @classmethod
    def from_score(cls, sample: SampleSums, score: MetricSpec) -> "ScoreEstimate":
        metric = score.metric
        is_non_negative = metric.better == "higher" or (metric.better == "lower" and metric.bounds[0] == 0)
        return cls(
            sample,
            score.compute_comparable,
            metric.better,
            metric.is_stepwise,
            metric.perfect,
            # A distance in dB is already a log ratio. Near zero it is noise, so its ratio has no power.
            has_true_zero=is_non_negative and metric.units != "dB",
            loss_exponent=2 if metric.name in ROOT_METRICS else 1,
        )

    @classmethod
    def from_series(cls, series: np.ndarray) -> "ScoreEstimate":
        """Treat the mean of each (cell, time) series as a score for which lower is better."""
        sums = Sums(total=series.T, count=np.ones_like(series.T))
        return cls(SampleSums.from_sums(sums), lambda sums: sums.total / sums.count, "lower")

    @cached_property
    def linearization(self) -> Linearization:
        if self.is_stepwise:
            return Linearization(self.compute(self.sample.pooled), np.zeros(self.sample.used.shape))
        return Linearization.from_sums(self.compute, self.sample.sums, self.sample.pooled)

    @property
    def min_time_count(self) -> int:
        return MIN_STEPWISE_TIMES if self.is_stepwise else MIN_TIMES

    @property
    def value(self) -> np.ndarray:
        return self.linearization.value

    def compute_value_distance(self, value: np.ndarray) -> np.ndarray:
        """Return the distance of the score `value` from the perfect score."""
        if self.better in ("lower", "higher"):
            return value if self.better == "lower" else 1 - value
        return np.abs(value - self.better)

    def compute_distance(self, sums: Sums) -> np.ndarray:
        """Return the distance of the score of `sums` from that of a perfect forecast."""
        if self.perfect is None:
            return self.compute_value_distance(self.compute(sums))
        with np.errstate(divide="ignore", invalid="ignore"):
            perfect = self.perfect(sums)
        distance = perfect - self.compute(sums)
        return np.where(distance <= RELATIVE_TOLERANCE * perfect, 0, distance)

    @cached_property
    def distance(self) -> Linearization:
        """The linearized distance from the perfect score."""
        if self.perfect:
            return Linearization.from_sums(self.compute_distance, self.sample.sums, self.sample.pooled)
        if self.better == "lower":
            return self.linearization
        sign = -1 if self.better == "higher" else np.sign(self.value - self.better)[:, None]
        return Linearization(self.compute_value_distance(self.value), sign * self.linearization.contributions)


@dataclass(frozen=True, eq=False)
class PairedEstimate:
    """The scores of a system and of the baseline on the same cells."""

    system: ScoreEstimate
    baseline: ScoreEstimate

    @cached_property
    def gain(self) -> Linearization:
        """The baseline's distance from the perfect score minus the system's, so that positive is better."""
        return self.baseline.distance.add_linearization(self.system.distance, -1)

    @cached_property
    def gain_value(self) -> np.ndarray:
        """`gain.value`, without the cost of its contributions."""
        return self.baseline.distance.add_value(self.system.distance, -1)

    @cached_property
    def gains_by_time(self) -> np.ndarray:
        """The (cell, init) gain of each initial time scored alone, or NaN where that is undefined."""
        gains = self.compute_gain(self.system.sample.sums, self.baseline.sample.sums).T
        return np.where(self.used & np.isfinite(gains), gains, np.nan).astype("f4", order="C")

    @cached_property
    def used(self) -> np.ndarray:
        return self.system.sample.used | self.baseline.sample.used

    @cached_property
    def informative(self) -> np.ndarray:
        return self.system.sample.informative | self.baseline.sample.informative

    def compute_gain(self, system: Sums, baseline: Sums) -> np.ndarray:
        baseline_distance, system_distance = (
            self.system.compute_distance(sums) for sums in (baseline, system)
        )
        return np.where(
            np.abs(baseline_distance - system_distance) <= RELATIVE_TOLERANCE * np.abs(system_distance),
            0,
            baseline_distance - system_distance,
        )
