"""Kernels that prepare fields for a Fourier transform and accumulate its power."""

import numpy as np

from verify.kernels.jit import compile_kernel


@compile_kernel
def center_and_taper(out: np.ndarray, mask: np.ndarray, taper: np.ndarray) -> bool:
    """Replace the field `out` by (field − mean) × taper, and return whether any valid value is nonzero.

    The mean is taken over `mask`. `taper` must be 0 outside the mask.
    """
    real = out.dtype.type
    valid_count, nonzero_count = np.int32(0), np.int32(0)
    for p in range(len(out)):
        value = out[p]
        out[p] = value = value if mask[p] else real(0)
        valid_count, nonzero_count = np.int32(valid_count + mask[p]), np.int32(nonzero_count + (value != 0))
    total = 0.0
    for p in range(len(out)):
        total += out[p]
    mean = real(total / valid_count)
    for p in range(len(out)):
        out[p] = (out[p] - mean) * taper[p]
    return bool(nonzero_count > 0)


@compile_kernel
def add_power(parts: np.ndarray, power: np.ndarray) -> None:
    """Add |F|² to `power`, given the interleaved real and imaginary `parts` of the transform F."""
    for k in range(len(power)):
        real, imaginary = np.float64(parts[2 * k]), np.float64(parts[2 * k + 1])
        power[k] += real * real + imaginary * imaginary


@compile_kernel
def add_folded_power(parts: np.ndarray, power: np.ndarray) -> None:
    """Apply `add_power` to each row of a 2-D transform. The frequencies ±k share row k of `power`."""
    for row in range(len(parts)):
        add_power(parts[row], power[min(row, len(parts) - row)])


@compile_kernel
def center_rows(field: np.ndarray, rows: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    """Write the selected `rows` minus their means, which would mask the short waves in single precision."""
    for k in range(len(rows)):
        row, total = field[rows[k]], 0.0
        first = np.float64(row[0])
        for p in range(len(row)):
            total += row[p] - first
        means[k] = first + total / len(row)
        mean = means[k]
        for p in range(len(row)):
            out[k, p] = row[p] - mean
