"""A batch of fields in memory, in the array layout that the kernels take, and its numerical precision."""

from dataclasses import dataclass, replace

import numpy as np

from verify.kernels.validity import ValiditySummary


@dataclass(frozen=True)
class Precision:
    """The rounding error that storage, unpacking and unit conversion can have introduced into values."""

    relative: float = 0.0
    step: float = np.inf  # the packing's scale_factor
    offset: float = 0.0  # the packing's add_offset
    shift: float = 0.0  # the offset that unit conversion added

    def convert_units(self, scale: float, shift: float) -> "Precision":
        magnitude = abs(scale)
        return Precision(
            max(self.relative, 1e-14),
            self.step * magnitude,
            self.offset * magnitude,
            self.shift * scale + shift,
        )

    def compute_tolerance(self, threshold: float | np.ndarray) -> np.ndarray:
        """Return the distance within which a value counts as equal to `threshold`.

        For example, the packed value 10 × 0.01 decodes to 0.099999994 in float32, and must equal 0.1.
        """
        if not self.relative:
            return np.zeros(np.shape(threshold))
        if not (self.shift or self.offset) and self.step == np.inf:
            return self.relative * np.abs(threshold)
        magnitude = np.maximum(
            np.maximum(np.abs(threshold), np.abs(threshold - self.shift)), abs(self.offset)
        )
        # Zero never equals a nonzero threshold, however small, so that a dry point is never an event.
        max_tolerance = np.where(threshold == 0, np.inf, np.abs(threshold) / 2)
        return np.minimum(np.minimum(self.relative * magnitude, max_tolerance), self.step / 4)


SINGLE_PRECISION = 5e-7


@dataclass(frozen=True, eq=False)
class FieldBatch:
    """The fields of all ensemble members for a sequence of cases.

    `values` stays in the order in which it was read, and `rows` indexes it. Neither a file's dimension order
    nor a truth field that several lead times share therefore requires a copy.
    """

    values: np.ndarray  # (row, point): float32 or float64, C order, NaN where missing
    rows: np.ndarray  # (case, member): indices into `values`, followed by -1 for each missing member
    precision: Precision = Precision()
    # (case, member): the original member of each column of `rows`, after `select_members` has moved them.
    member_indices: np.ndarray | None = None
    # A reader's summary of `values`, which saves a pass. It is discarded when `values` is replaced.
    validity: ValiditySummary | None = None

    def __post_init__(self) -> None:
        if self.validity and self.validity.values is not self.values:
            object.__setattr__(self, "validity", None)

    @classmethod
    def from_array(cls, values: np.ndarray, precision: Precision | None = None) -> "FieldBatch":
        """Build a batch from an array with dimensions (case, member, point)."""
        case_count, member_count, point_count = values.shape
        if precision is None:
            precision = Precision(SINGLE_PRECISION if values.dtype.type is np.float32 else 0.0)
        flat_values = np.ascontiguousarray(values, np.result_type(values, np.float32)).reshape(
            -1, point_count
        )
        return cls(
            flat_values, np.arange(case_count * member_count).reshape(case_count, member_count), precision
        )

    @property
    def member_counts(self) -> np.ndarray:
        """The number of members of each case."""
        return (self.rows >= 0).sum(axis=1)

    def select_members(self, is_selected: np.ndarray) -> "FieldBatch":
        """Return a batch of the members marked in the boolean (case, member) array `is_selected`."""
        rows = np.where(is_selected, self.rows, -1)
        order = np.argsort(rows < 0, axis=1, kind="stable")
        member_indices = (
            order if self.member_indices is None else np.take_along_axis(self.member_indices, order, axis=1)
        )
        return replace(self, rows=np.take_along_axis(rows, order, axis=1), member_indices=member_indices)

    def get_rows_by_member(self) -> np.ndarray:
        """Return `rows` with each member in its original column, to combine batches member by member."""
        if self.member_indices is None:
            return self.rows
        return np.take_along_axis(self.rows, self.member_indices.argsort(), 1)

    def to_dense(self) -> np.ndarray:
        """Return a float64 copy with dimensions (case, member, point), with NaN for missing members."""
        return np.where(self.rows[..., None] >= 0, self.values[self.rows], np.float64("nan"))
