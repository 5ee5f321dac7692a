"""Vertical coordinates other than pressure: heights, depths and model levels."""

import math
from collections.abc import Collection
from dataclasses import dataclass

STANDARD_PRESSURES = {1, 2, 3, 5, 7, 10, 20, 30, 50, 70, 100, 125}
MAX_MODEL_LEVEL = 137


@dataclass(frozen=True)
class Height:
    value: float  # in metres above the surface, negative below it; or a model level
    is_model_level: bool = False
    coordinate: str | None = None  # the coordinate that specifies it; None if the variable's name does

    def __str__(self) -> str:
        if self.is_model_level:
            return f"level {self.value:g}"
        return f"{self.value:g} m" if self.value >= 0 else f"a depth of {-self.value:g} m"

    def is_far_from(self, other: "Height") -> bool:
        """Return whether the heights differ by more than instrument siting explains.

        Thermometer screens stand at 1.25 to 2 m, and a mast's sensors are slightly off their nominal height.
        """
        if self.is_model_level or other.is_model_level:
            return self.is_model_level == other.is_model_level and self.value != other.value
        return not math.isclose(self.value, other.value, rel_tol=0.1, abs_tol=1)


def can_be_pressures(levels: Collection[float]) -> bool:
    """Return whether `levels`, which have no units, can be pressures instead of model level numbers."""
    max_level = max(levels, default=0)
    return max_level > MAX_MODEL_LEVEL or (max_level >= 10 and set(levels) <= STANDARD_PRESSURES)
