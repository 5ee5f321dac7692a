"""Content hashes of fields."""

import numpy as np

from verify.kernels.jit import compile_inner, compile_kernel

# The bits of a float32 NaN. No hashed value has them, so every hashed point contributes to the sum.
NAN_BITS = np.uint32(0x7FC00000)
RESIDUAL_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@compile_inner
def _hash_value(value: float, key: np.uint32) -> np.uint64:
    return np.uint64(np.uint32(np.float32(value).view(np.uint32) ^ NAN_BITS)) * np.uint64(key)


@compile_kernel
def hash_rows(
    values: np.ndarray,
    rows: np.ndarray,
    valid: np.ndarray,
    mask_indices: np.ndarray,
    is_complete: np.ndarray,
    keys: np.ndarray,
) -> np.ndarray:
    """Return Σ key × bits over the points of each of `rows` that are in its mask and are not NaN.

    The sum does not depend on the order of the points, and float32 values hash like their float64 copies.
    Where `is_complete` is true, the row has no NaN and its mask includes every point, so neither is tested.
    """
    hashes = np.zeros(len(rows), np.uint64)
    for index in range(len(rows)):
        field, mask = values[rows[index]], valid[mask_indices[index]]
        total = residual_total = np.uint64(0)
        if is_complete[index]:
            for p in range(len(field)):
                total += _hash_value(field[p], keys[p])
        else:
            for p in range(len(field)):
                key = keys[p] if (mask[p] != 0) & (field[p] == field[p]) else np.uint32(0)
                total += _hash_value(field[p], key)
        if values.itemsize == 8:
            for p in range(len(field)):
                bits = np.float32(field[p] - np.float32(field[p])).view(np.uint32)
                key = keys[p] if (mask[p] != 0) & (abs(field[p]) < np.inf) else np.uint32(0)
                residual_total += np.uint64(bits) * np.uint64(key)
        hashes[index] = total + residual_total * RESIDUAL_MULTIPLIER
    return hashes
