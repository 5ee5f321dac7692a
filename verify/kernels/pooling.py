"""Mean and maximum pooling over square windows that lie entirely inside the grid."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel


def pool_windows(fields: np.ndarray, size: int, stride: int, maximum: bool) -> np.ndarray:
    """Return the mean or maximum of each window of `fields` (field, y, x).

    Each window is reduced separately, because one NaN would propagate along a running sum.
    """
    out = np.empty((len(fields), *((n - size) // stride + 1 for n in fields.shape[1:])))
    _pool_fields(fields, size, stride, maximum, np.empty(fields.shape[2]), out)
    return out


@compile_kernel
def _pool_fields(
    fields: np.ndarray, size: int, stride: int, maximum: bool, columns: np.ndarray, out: np.ndarray
) -> None:
    step, divisor = np.uint64(stride), 1.0 if maximum else size * size
    for field in range(len(fields)):
        for y in range(out.shape[1]):
            for k in range(size):
                row = y * stride + k
                for x in range(len(columns)):
                    columns[x] = _combine_values(columns[x], np.float64(fields[field, row, x]), k, maximum)
            for k in range(size):
                for x in range(np.uint64(out.shape[2])):
                    out[field, y, x] = _combine_values(
                        out[field, y, x], columns[x * step + np.uint64(k)], k, maximum
                    )
            for x in range(out.shape[2]):
                out[field, y, x] /= divisor


@compile_inner
def _combine_values(total: float, value: float, previous_count: int, maximum: bool) -> float:
    combined = (value if value > total else total) if maximum else total + value
    return combined if previous_count else value
