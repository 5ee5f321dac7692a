"""Cases, and functions on their coordinates. A case is one combination of initial time, lead and level."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# The level of a single-level variable. Unlike NaN, infinity can be sorted and equals itself.
NO_LEVEL = np.inf
NO_LEAD = np.zeros(1, "m8[s]")


def is_monthly(leads: np.ndarray) -> bool:
    """Return whether `leads` are in calendar months. All other lead times are in seconds."""
    return leads.dtype == np.dtype("m8[M]")


def find_indices(axis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the index of each of `values` in `axis`, which need not be sorted, or -1 if it is absent."""
    if len(axis) == 0:
        return np.full(np.shape(values), -1)
    if len(axis) == 1:
        return np.where(axis[0] == values, 0, -1)
    order = axis.argsort(kind="stable")
    indices = order[np.minimum(axis.searchsorted(values, sorter=order), len(axis) - 1)]
    return np.where(axis[indices] == values, indices, -1)


def merge_axes(axes: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(list(axes)))


def format_duration(duration: np.timedelta64) -> str:
    """Format a duration in recipe syntax, such as 10min, 6h or 2mo."""
    if is_monthly(np.asarray(duration)):
        return f"{duration.astype(int)}mo"
    seconds = int(duration / np.timedelta64(1, "s"))
    unit_seconds, unit = next(
        (unit_seconds, unit)
        for unit_seconds, unit in ((3600, "h"), (60, "min"), (1, "s"))
        if not seconds % unit_seconds
    )
    return f"{seconds // unit_seconds}{unit}"


def format_time(time: np.datetime64) -> str:
    return str(time.astype("M8[s]")).replace("T", " ").removesuffix(":00")


def format_time_range(times: np.ndarray) -> str:
    return f"{format_time(times.min())} to {format_time(times.max())}" if len(times) else "no time"


@dataclass(frozen=True, eq=False)
class CaseIndex:
    """A sequence of cases, as parallel arrays of initial time, lead time and level.

    A truth is indexed like a forecast with lead time zero, so its `init` is its valid time.
    """

    init: np.ndarray
    lead: np.ndarray
    level: np.ndarray
    # In a request to a truth, the lead time of the verified forecast, for totals since the initial time.
    elapsed: np.ndarray | None = None

    @classmethod
    def from_product(cls, inits: np.ndarray, leads: np.ndarray, levels: np.ndarray) -> "CaseIndex":
        return cls(*(axis.ravel() for axis in np.meshgrid(inits, leads, levels, indexing="ij")))

    def __len__(self) -> int:
        return len(self.init)

    def __getitem__(self, selection: np.ndarray | slice) -> "CaseIndex":
        elapsed = None if self.elapsed is None else self.elapsed[selection]
        return CaseIndex(self.init[selection], self.lead[selection], self.level[selection], elapsed)

    def find_unique(self) -> tuple["CaseIndex", np.ndarray]:
        """Return the distinct cases, and the index of each original case among them."""
        table = np.column_stack([axis.view(np.int64) for axis in (self.init, self.lead, self.level)])
        _, first_indices, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
        return self[first_indices], inverse.ravel()

    @property
    def time_since_init(self) -> np.ndarray:
        """The forecast's lead time, also where these are the cases of its truth."""
        return self.lead if self.elapsed is None else self.elapsed

    @property
    def valid_time(self) -> np.ndarray:
        if is_monthly(self.lead):
            month = self.init.astype("M8[M]")
            return (month + self.lead).astype("M8[s]") + (self.init - month)
        return self.init + self.lead

    def to_truth_cases(self, times: np.ndarray) -> "CaseIndex":
        """Return the truth's cases at the valid times `times` and the same levels."""
        return CaseIndex(times, np.zeros(len(self), NO_LEAD.dtype), self.level, self.time_since_init)

    def to_valid_time(self) -> "CaseIndex":
        return self.to_truth_cases(self.valid_time)

    def to_initial_time(self) -> "CaseIndex":
        return self.to_truth_cases(self.init)


def sample_evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` evenly spaced elements of `items`, including the last."""
    if not len(items):
        return items
    return items[np.unique(np.ceil(np.arange(1, count + 1) * len(items) / count)).astype(int) - 1]


def format_field_name(variable: str, level: float, truth: str | None = None) -> str:
    """Return a name such as "t at 850 hPa against era5". `level` is in hPa, or `NO_LEVEL`."""
    name = variable if level == NO_LEVEL else f"{variable} at {level:g} hPa"
    return f"{name} against {truth}" if truth else name
