"""Detection of missing and infinite values."""

from dataclasses import dataclass

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

# Beyond any physical value: such values are not scored. NETCDF_FILL is missing like NaN, and the
# others are counted as infinite, since a diverging model passes through them before it overflows.
MAX_VALID_MAGNITUDE = np.float32(1e30)
NETCDF_FILL = 9.969209968386869e36


def find_infinite(values: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the values that count as infinite."""
    return np.asarray((np.abs(values) >= MAX_VALID_MAGNITUDE) & (values != NETCDF_FILL))


@compile_inner
def is_infinite(value: float) -> bool:
    return bool(abs(value) >= MAX_VALID_MAGNITUDE) & (value != NETCDF_FILL)


@dataclass(frozen=True, eq=False)
class ValiditySummary:
    """The missing-value counts and the range of `values` (row, point), computed in one pass."""

    values: np.ndarray
    missing_counts: np.ndarray  # the number of missing or infinite points in each row
    # The range of the valid values, extended to include zero.
    minimum: float
    maximum: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> "ValiditySummary":
        # Floats of one sign are ordered like their bit patterns, and only an integer maximum vectorises.
        word, missing_counts = np.dtype(f"i{values.itemsize}"), np.empty(len(values), np.int64)
        extremes = _summarize_validity(
            values.view(word), MAX_VALID_MAGNITUDE.astype(values.dtype).view(word), missing_counts
        )
        max_negative, max_positive = np.array(extremes, word).view(values.dtype).tolist()
        return cls(values, missing_counts, -max_negative, max_positive)


@compile_kernel
def _summarize_validity(bits: np.ndarray, limit_bits: int, missing_counts: np.ndarray) -> tuple[int, int]:
    word = bits.dtype.type
    sign = word(np.iinfo(bits.dtype).min)
    max_negative = max_positive = word(0)
    for row in range(len(bits)):
        valid_count = word(0)
        for p in range(bits.shape[1]):
            is_valid = word(bits[row, p] & ~sign) < limit_bits
            value = bits[row, p] if is_valid else word(0)
            valid_count = word(valid_count + is_valid)
            max_negative, max_positive = max(max_negative, word(value ^ sign)), max(max_positive, value)
        missing_counts[row] = bits.shape[1] - valid_count
    return max_negative, max_positive


@compile_kernel
def mask_missing_points(
    values: np.ndarray, rows: np.ndarray, missing_counts: np.ndarray, masks: np.ndarray, valid: np.ndarray
) -> None:
    """Clear, in each case's mask, the points at which any member is missing or infinite."""
    for case in range(len(rows)):
        mask = valid[masks[case]]
        if rows[case, 0] < 0:
            mask[:] = 0
        for row in rows[case]:
            if row >= 0 and missing_counts[row] > 0:
                field = values[row]
                for p in range(len(mask)):
                    mask[p] &= abs(field[p]) < MAX_VALID_MAGNITUDE


@compile_kernel
def mark_infinite(
    values: np.ndarray, rows: np.ndarray, missing_counts: np.ndarray, marks: np.ndarray
) -> None:
    """Set in `marks` (case, point) the points at which any member of the case is infinite."""
    for case in range(len(rows)):
        mark = marks[case]
        for row in rows[case]:
            if row >= 0 and missing_counts[row] > 0:
                field = values[row]
                for p in range(len(mark)):
                    mark[p] |= is_infinite(field[p])
