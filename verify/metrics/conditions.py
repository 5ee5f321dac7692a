"""Conditions, which restrict statistics to the points at which a variable of the truth lies in a range."""

from dataclasses import dataclass

import numpy as np

from verify.core.field_batch import FieldBatch
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.metrics.base import SAMPLE_KEY, Statistic

# The label of the whole sample in the column `condition`.
WHOLE_SAMPLE = "all"
KEY_PREFIX = "condition "
# The comparison of each recipe key, its symbol, and the direction in which the rounding tolerance applies.
COMPARISONS = {
    "min": (np.greater_equal, "≥", -1),
    "above": (np.greater, ">", 1),
    "max": (np.less_equal, "≤", 1),
    "below": (np.less, "<", -1),
}


@dataclass(frozen=True)
class Condition:
    """A named range of one variable of the truth."""

    name: str
    variable: str
    level: float | None  # hPa; None for the level of the verified case, or for a variable with no levels
    limits: tuple[tuple[str, float], ...]  # keys of `COMPARISONS` and their values

    def format_key(self, statistic_key: str) -> str:
        """Return the store key of the sums `statistic_key` under this condition."""
        limits = ", ".join(f"{name}={value}" for name, value in self.limits)
        return f"{KEY_PREFIX}{self.name}({self.variable}, level={self.level}, {limits}): {statistic_key}"

    @property
    def sample_key(self) -> str:
        return self.format_key(SAMPLE_KEY)

    def describe_range(self, units: str) -> str:
        """Return the range as text, such as "10m_wind_speed ≤ 2 m/s"."""
        level = "" if self.level is None else f" at {self.level:g} hPa"
        limits = " and ".join(f"{COMPARISONS[name][1]} {value:g}" for name, value in self.limits)
        return f"{self.variable}{level} {limits} {'' if units == '1' else units}".strip()

    def evaluate_points(self, batch: FieldBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return (case, point) masks of the values that are in the range, and of those that exist."""
        is_known = np.abs(batch.values) < MAX_VALID_MAGNITUDE
        is_met = is_known.copy()
        for name, limit in self.limits:
            compare, _, direction = COMPARISONS[name]
            tolerance = batch.precision.compute_tolerance(limit)
            is_met &= compare(batch.values, np.float64(limit + direction * tolerance))
        rows = batch.rows[:, 0]
        has_field = (rows >= 0)[:, None]
        return is_met[rows] & has_field, is_known[rows] & has_field


@dataclass(frozen=True)
class ConditionalStatistic(Statistic):
    """A statistic under a condition. The engine computes `statistic` on the restricted sample."""

    serialized_name = "Conditional"

    condition: Condition
    statistic: Statistic | None  # None for the sums that describe the restricted sample itself

    @property
    def key(self) -> str:
        return self.condition.format_key(self.statistic.key if self.statistic else SAMPLE_KEY)


def is_sample_key(key: str) -> bool:
    """Return whether `key` names the sums that describe a sample, with or without a condition."""
    return key == SAMPLE_KEY or (key.startswith(KEY_PREFIX) and key.endswith(f"): {SAMPLE_KEY}"))
