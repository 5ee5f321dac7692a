"""Point-by-point kernels: combining fields over time, unpacking stored codes and converting units."""

import numpy as np

from verify.kernels.jit import compile_kernel
from verify.kernels.validity import MAX_VALID_MAGNITUDE, NETCDF_FILL, is_infinite

ADD, MAXIMUM, MINIMUM, FIRST_VALID = range(4)
# The initial value of the result for each operation.
IDENTITY_VALUES = {ADD: 0.0, MAXIMUM: -np.inf, MINIMUM: np.inf, FIRST_VALID: np.nan}


@compile_kernel
def accumulate_terms(
    values: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    operation: int,
    out: np.ndarray,
) -> None:
    """Combine the fields `rows` (term, member) into `out` (case, member, point) with `operation`.

    `targets` gives each term's case. Except with FIRST_VALID, a missing term makes the result missing.
    """
    # The sign that no other term can cancel or replace, so that an infinite term gives an infinite result.
    infinity = -np.inf if operation == MINIMUM else np.inf
    for term in range(len(rows)):
        for member in range(rows.shape[1]):
            result = out[targets[term], member]
            if rows[term, member] < 0:
                if operation != FIRST_VALID:
                    result[:] = np.nan
                continue
            field, weight = values[rows[term, member]], weights[term]
            for p in range(len(result)):
                value = weight * field[p] if abs(field[p]) < MAX_VALID_MAGNITUDE else np.nan
                if operation != FIRST_VALID and is_infinite(field[p]):
                    value = infinity
                if operation == ADD:
                    result[p] += value
                elif operation == FIRST_VALID:
                    result[p] = value if np.isnan(result[p]) else result[p]
                elif np.isnan(value) or (value > result[p] if operation == MAXIMUM else value < result[p]):
                    result[p] = value


@compile_kernel
def unpack_codes(
    codes: np.ndarray,
    missing: tuple[float, float],
    bounds: tuple[float, float],
    scale: float,
    shift: float,
    out: np.ndarray,
) -> None:
    """Write code × scale + shift to the flat array `out`, or NaN for a `missing` or out-of-bounds code."""
    for i in range(len(codes)):
        code = np.float64(codes[i])
        is_missing = (code == missing[0]) | (code == missing[1]) | (code < bounds[0]) | (code > bounds[1])
        out[i] = np.nan if is_missing else code * scale + shift


def rescale_values(values: np.ndarray, scale: float, shift: float) -> np.ndarray:
    """Return values × scale + shift, computed in float64 and rounded once."""
    # Once scaled, the fill value could not be distinguished from an infinite value.
    missing = (NETCDF_FILL, np.nan)
    out = np.empty_like(values)
    unpack_codes(values.reshape(-1), missing, (-np.inf, np.inf), float(scale), float(shift), out.reshape(-1))
    return out
