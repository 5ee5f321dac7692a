"""The sums of one system and variable in memory, with a compact index of the cases that were received."""

import math
from dataclasses import dataclass, field

import numpy as np

from verify.core.case_index import CaseIndex, find_indices
from verify.core.errors import InputError
from verify.metrics.base import SAMPLE_KEY, Sums
from verify.store.identities import FORECAST_HASH

# The states of a case without a row: not received; received, but the truth lacks it; saved in a directory.
NOT_RECEIVED, UNOBSERVED, SAVED = -1, -2, -3

# A table stores the bits of each row's identity hashes under this key, next to the sums.
IDENTITY_KEY = "identity"

# The sums of one system by statistic key, each with a leading case axis.
SystemSums = dict[str, Sums]


@dataclass(eq=False)
class SumsTable:
    """Rows of float64 sums in one growing buffer. The index takes 4 bytes for each case."""

    axes: list[np.ndarray] = field(default_factory=list)  # the sorted initial times, leads and levels
    row_indices: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0), np.int32))
    shapes: dict[str, dict[str, tuple[int, ...]]] = field(default_factory=dict)  # by statistic and component
    is_accumulated: bool = False  # if so, the first lead times of a forecast have no sums
    # The number of cases with a missing or infinite value, and of those with an infinite one.
    non_finite_count: int = 0
    infinite_count: int = 0
    _content: bytearray = field(default_factory=bytearray)

    @property
    def _row_length(self) -> int:
        return sum(math.prod(shape) for shapes in self.shapes.values() for shape in shapes.values())

    @property
    def nbytes(self) -> int:
        return len(self._content)

    def mark_rows_saved(self) -> None:
        self.row_indices[self.row_indices >= 0] = SAVED
        self._content = bytearray()

    def mark_unobserved(self, cases: CaseIndex) -> None:
        if len(cases):
            self.set_states(cases[self.get_states(cases) == NOT_RECEIVED], UNOBSERVED)

    def get_states(self, cases: CaseIndex) -> np.ndarray:
        """Return the row index of each case, or the negative state of a case without a row."""
        if not self.axes:
            return np.full(len(cases), NOT_RECEIVED)
        indices, is_present = [], np.ones(len(cases), bool)
        for axis, values in zip(self.axes, (cases.init, cases.lead, cases.level), strict=True):
            indices.append(np.minimum(axis.searchsorted(values), len(axis) - 1))
            is_present &= axis[indices[-1]] == values
        return np.where(is_present, self.row_indices[tuple(indices)], NOT_RECEIVED)

    def set_states(self, cases: CaseIndex, states: np.ndarray | int) -> None:
        if len(cases):
            self.extend_axes(cases)
            indices = map(np.searchsorted, self.axes, (cases.init, cases.lead, cases.level))
            self.row_indices[tuple(indices)] = states

    def extend_axes(self, cases: CaseIndex) -> None:
        coordinates = (cases.init, cases.lead, cases.level)
        self.axes = self.axes or [values[:0] for values in coordinates]
        for number, values in enumerate(coordinates):
            axis = self.axes[number]
            is_new = axis.searchsorted(values) == axis.searchsorted(values, "right")
            if is_new.any():
                added = np.unique(values[is_new])
                positions = axis.searchsorted(added)
                self.axes[number] = np.insert(axis, positions, added)
                self.row_indices = np.insert(self.row_indices, positions, NOT_RECEIVED, number)

    def list_cases(self, mask: np.ndarray) -> CaseIndex:
        """Return the cases in `mask`, which has the shape of `row_indices`."""
        if not self.axes:
            return CaseIndex(np.zeros(0, "M8[s]"), np.zeros(0, "m8[s]"), np.zeros(0))
        return CaseIndex(*(axis[indices] for axis, indices in zip(self.axes, np.nonzero(mask), strict=True)))

    def discard_leads(self, leads: np.ndarray) -> None:
        if self.axes:
            self.row_indices[:, find_indices(leads, self.axes[1]) >= 0] = NOT_RECEIVED

    def check_shapes(self, sums: SystemSums, label: str) -> None:
        if self.shapes and _get_shapes(sums) != self.shapes:
            raise InputError(
                f"{label}: the sums differ in statistics or shape from those already scored. Use the same "
                "recipe keys and ensemble size for all batches of a system, or give it another name."
            )

    def add_rows(self, cases: CaseIndex, sums: SystemSums, *, is_revision: bool = False) -> None:
        """Add the sums of distinct `cases`. The same forecast on a smaller sample replaces its row.

        The sample shrinks when another system has gaps. With `is_revision`, existing rows are always
        replaced, and a saved case gets a second row, so that the store can choose the common sample.
        """
        self.shapes = self.shapes or _get_shapes(sums)
        states = self.get_states(cases)
        is_added = (states == NOT_RECEIVED) | (states == UNOBSERVED)
        rows = np.concatenate(
            [
                getattr(sums[key], name).reshape(len(cases), -1)
                for key, shapes in self.shapes.items()
                for name in shapes
            ],
            axis=1,
            dtype=np.float64,
        )
        if (has_row := states >= 0).any():
            stored = self.read_rows(states[has_row])
            is_smaller = sums[SAMPLE_KEY].weight[has_row].sum(axis=1) < stored[SAMPLE_KEY].weight.sum(axis=1)
            is_same_forecast = _get_forecast_hashes(sums)[has_row] == _get_forecast_hashes(stored)
            is_replaced = is_revision | (is_smaller & is_same_forecast)
            self._view_rows()[states[has_row][is_replaced]] = rows[has_row][is_replaced]
        self.non_finite_count += int(sums[SAMPLE_KEY].lacking[is_added].any(axis=1).sum())
        self.infinite_count += int(sums[SAMPLE_KEY].infinite[is_added].any(axis=1).sum())
        is_added |= is_revision & (states == SAVED)
        first_row = len(self._content) // (8 * rows.shape[1])
        self._content += rows[is_added].tobytes()
        self.set_states(cases[is_added], first_row + np.arange(is_added.sum()))

    def _view_rows(self) -> np.ndarray:
        return np.frombuffer(self._content).reshape(-1, self._row_length)

    def read_rows(self, row_indices: np.ndarray) -> SystemSums:
        rows, start = self._view_rows()[row_indices], 0
        sums = {key: Sums() for key in self.shapes}
        for key, shapes in self.shapes.items():
            for name, shape in shapes.items():
                setattr(sums[key], name, rows[:, start : start + math.prod(shape)].reshape(-1, *shape))
                start += math.prod(shape)
        return sums

    def merge_table(self, other: "SumsTable") -> None:
        """Add the cases of `other` that this table lacks."""
        has_row = other.row_indices >= 0
        if has_row.any():
            self.add_rows(other.list_cases(has_row), other.read_rows(other.row_indices[has_row]))
        self.mark_unobserved(other.list_cases(other.row_indices == UNOBSERVED))
        self.is_accumulated |= other.is_accumulated


def _get_forecast_hashes(sums: SystemSums) -> np.ndarray:
    return sums[IDENTITY_KEY].hashes[:, FORECAST_HASH].view(np.uint64)


def _get_shapes(sums: SystemSums) -> dict[str, dict[str, tuple[int, ...]]]:
    return {
        key: {name: values.shape[1:] for name, values in vars(item).items()} for key, item in sums.items()
    }
