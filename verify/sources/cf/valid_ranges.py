"""The attributes valid_range, valid_min and valid_max, as bounds on stored codes."""

import re
from typing import Any

import numpy as np
import pandas as pd

UNBOUNDED = (-np.inf, np.inf)
# Integer limits that are further apart than this are codes, not physical values.
MAX_PHYSICAL_SPAN = 1000


def parse_numbers(value: Any) -> np.ndarray:
    """Return the numbers in an attribute, which may be text such as "0, 100" or "-999.f"."""
    values = np.ravel(value)
    if values.dtype.kind in "fiu":
        return values
    words = [word.rstrip("fs") for word in re.findall(r"[^\s,;\[\]()]+", " ".join(values.astype(str)))]
    numbers = np.asarray(pd.to_numeric(words, errors="coerce"))
    return numbers[~np.isnan(numbers)]


def read_limits(attrs: dict[str, Any]) -> tuple[np.ndarray, np.dtype] | None:
    """Return the lower and upper limit, and their type. A valid_range without two elements is ignored."""
    limits = parse_numbers(attrs.get("valid_range", ()))
    if limits.size == 2:
        return limits.astype(np.float64), limits.dtype
    ends = [parse_numbers(attrs.get(key, ()))[:1] for key in ("valid_min", "valid_max")]
    if not any(end.size for end in ends):
        return None
    values = [end[0] if end.size else default for end, default in zip(ends, UNBOUNDED, strict=True)]
    return np.array(values, np.float64), np.result_type(*(end for end in ends if end.size))


def compute_code_bounds(
    attrs: dict[str, Any], stored: np.dtype, is_unsigned: bool, scale: float, offset: float
) -> tuple[float, float]:
    """Return the valid range in stored codes. CF requires codes, but many writers give physical values."""
    if (declared_limits := read_limits(attrs)) is None:
        return UNBOUNDED
    limits, dtype = declared_limits
    is_packed, is_declared = (scale, offset) != (1, 0), np.isfinite(limits)
    if is_unsigned and dtype.kind == "i" and dtype.itemsize == stored.itemsize:
        limits[is_declared] %= 2.0 ** (8 * stored.itemsize)
    if not limits[0] < limits[1]:
        return UNBOUNDED
    if stored.kind == "f":
        # xarray keeps the 16-bit limits of a packed variable when it writes the unpacked values.
        if dtype.kind in "iu" and dtype.itemsize == 2 and (np.abs(limits[is_declared]) >= 30000).any():
            return UNBOUNDED
        with np.errstate(over="ignore"):
            limits = limits.astype(stored)
    elif is_packed and scale and (dtype.kind == "f" or dtype.itemsize != stored.itemsize):
        info = np.iinfo(stored)

        def is_representable(values: np.ndarray) -> bool:
            return bool(((values >= info.min) & (values <= info.max) | np.isinf(values)).all())

        codes = np.sort(np.rint((limits - offset) / scale))
        surrounds_offset = offset != 0 and limits[0] < offset < limits[1] <= limits[0] + MAX_PHYSICAL_SPAN
        if not is_representable(limits) or (
            dtype.kind == "f" and is_representable(codes) and abs(scale) <= 1
        ):
            limits = codes
        elif dtype.kind == "f" or surrounds_offset:  # ambiguous: keep what either interpretation keeps
            limits = np.array([min(limits[0], codes[0]), max(limits[1], codes[1])])
    return float(limits[0]), float(limits[1])
