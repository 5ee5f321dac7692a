"""Detection of missing-value codes that a file uses without declaring them."""

import re

import numpy as np

from verify.core.units import get_metres_per_unit
from verify.kernels.validity import ValiditySummary

MISSING_VALUE_CODES = np.array([
    -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -32767, -32768, -99999, -999999, -9.99e8,
    999, 999.9, 9999, 9999.9, 99999, 999999, 1e20, 9.999e20,
])  # fmt: skip
# A table is checked against a whole column, but a grid only against the block being read, in which these
# codes can be valid extremes, such as a pressure of 999 hPa.
TABLE_ONLY_CODES = (-99, -99.99, 999, 999.9, 9999.9)
GRID_MISSING_CODES = np.setdiff1d(MISSING_VALUE_CODES, TABLE_ONLY_CODES)
VISIBILITY = re.compile(r"visib|vsby|^vis(?![a-z])", re.IGNORECASE)


def is_measurement(code: float, variable: str, units: str | None) -> bool:
    """Return whether `code` is a valid value: a visibility of 10 km or more is reported as 9999 m."""
    return code == 9999 and bool(VISIBILITY.search(variable)) and get_metres_per_unit(units or "") == 1


def find_undeclared_code(summary: ValiditySummary, variable: str, units: str | None) -> float | None:
    """Return the minimum or maximum if it is a common code and no other value exceeds half of it."""
    values = summary.values
    for extreme in (summary.minimum, summary.maximum):
        if extreme in GRID_MISSING_CODES.astype(values.dtype) and not is_measurement(
            extreme, variable, units
        ):
            exceeds_half = values / extreme > 0.5
            if not (exceeds_half & (np.abs(values) < abs(extreme))).any():
                return extreme
    return None
