"""Ranges of initial times in whole days, as the names of parts and index entries state them."""

from dataclasses import dataclass

import numpy as np

TIME_LIMITS = np.array(["0000-01-01", "9999-12-31"], "M8[s]")


@dataclass(frozen=True)
class InitDayRange:
    """The first and last day, as YYYYMMDD. The default includes all times."""

    first: str = "00000101"
    last: str = "99991231"

    @classmethod
    def from_times(cls, times: np.ndarray) -> "InitDayRange":
        days = np.clip([times.min(), times.max()], *TIME_LIMITS).astype("M8[D]")
        return cls(*(str(day).replace("-", "") for day in days))

    @classmethod
    def from_text(cls, text: str | None) -> "InitDayRange":
        return cls(*text.split("-")) if text else cls()

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    @property
    def first_month(self) -> int:
        """The number of months from the year 0 to the first day."""
        return 12 * int(self.first[:4]) + int(self.first[4:6]) - 1

    def overlaps(self, other: "InitDayRange") -> bool:
        return self.first <= other.last and other.first <= self.last
