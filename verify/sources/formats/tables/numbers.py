"""Parsing of numbers in table cells: decimal marks, digit grouping, trace reports and missing-value codes."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from verify.core.errors import InputError
from verify.sources.missing_codes import MISSING_VALUE_CODES, is_measurement

MISSING_VALUE_TEXTS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "null",
    "NULL",
    "None",
    "M",
    "-",
    "--",
    ".",
    "?",
)
LOWER_CASE_MISSING_TEXTS = {word.lower() for word in MISSING_VALUE_TEXTS}
# 1,234 and 1.234 can each mean about a thousand or about one.
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
TRACE_TEXT = re.compile(r"t|tr\.?|trace|< ?0?[.,](?:[0-2]\d*)", re.I)
# The parsed value of TRACE_TEXT until the row's variable is known. It is exact in float32.
TRACE_MARKER = 2.0**-120
GROUPING_MARKS = {".": ",", ",": "."}


def _normalize_number_text(cell: str) -> str:
    return re.sub(r"[\s'’]", "", cell).replace("−", "-")


def _build_number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), re.escape(GROUPING_MARKS[decimal])
    return rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


NUMBER_PATTERNS = {decimal: re.compile(_build_number_pattern(decimal)) for decimal in ".,"}


def is_number(cell: str) -> bool:
    return bool(
        NUMBER_PATTERNS["."].fullmatch(cell)
        or any(pattern.fullmatch(_normalize_number_text(cell)) for pattern in NUMBER_PATTERNS.values())
    )


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in LOWER_CASE_MISSING_TEXTS


def is_trace(cell: str) -> bool:
    """Return whether `cell` reports precipitation too small to measure."""
    return bool(TRACE_TEXT.fullmatch(cell.strip()))


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the majority of unambiguous numbers, or None if there are none."""
    unambiguous = [
        cell
        for cell in map(_normalize_number_text, cells)
        if re.search("[.,]", cell) and not AMBIGUOUS_NUMBER.fullmatch(cell)
    ]
    votes = {mark: sum(bool(NUMBER_PATTERNS[mark].fullmatch(cell)) for cell in unambiguous) for mark in ".,"}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def parse_numbers(
    column: pd.Series, decimal: str | None, missing: Iterable[str] = (), *, allow_trace: bool = False
) -> np.ndarray:
    """Return the column as floats, with NaN for empty cells and for words that mean missing."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    codes, cells = pd.factorize(column)
    decimal = decimal or infer_decimal_mark(cell for cell in cells[:1000] if isinstance(cell, str))
    number_pattern = NUMBER_PATTERNS[decimal or "."]
    values = np.full(len(cells) + 1, np.nan)
    for position, cell in enumerate(cells):
        if not isinstance(cell, str):
            values[position] = cell
        elif number_pattern.fullmatch(text := _normalize_number_text(cell)) and (decimal or "," not in text):
            values[position] = float(text.replace(GROUPING_MARKS[decimal or "."], "").replace(",", "."))
        elif is_number(cell):
            raise InputError(
                f'"{cell}" in the column "{column.name}" has an ambiguous decimal mark. Use one number '
                'format, and add  decimal: ","  or  decimal: "."  to the source.'
            )
        elif allow_trace and is_trace(cell) and cell.strip() not in missing:
            values[position] = TRACE_MARKER
        elif not is_blank(cell) and cell.strip() not in missing and text.lower().lstrip("+-") != "inf":
            raise InputError(
                f'"{cell[:40]}" in the column "{column.name}" is not a number. Correct it, or if it '
                f'means "missing" add  missing: ["{cell.strip()[:40]}"]  to the source.'
            )
    return values[codes]


def mask_missing_codes(
    values: np.ndarray, configured_codes: list[str] | None, variable: str = "", units: str | None = None
) -> dict[float, int]:
    """Set missing-value codes to NaN in place, and return the count of each code.

    Without `configured_codes`, a common code is masked only if it lies far outside the range of the other
    values: a pressure of 999 hPa among values near 990 hPa is a measurement.
    """
    # Words alone, such as ["n.a."], say nothing about numeric codes.
    if configured_codes is None or (configured_codes and not any(map(is_number, configured_codes))):
        low, high = (extreme.reduce(values, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
        codes = np.sort(
            np.array(
                [code for code in MISSING_VALUE_CODES if not is_measurement(code, variable, units)],
                values.dtype,
            )
        )
        codes = np.array([code for code in codes if low <= code <= high and code in values], values.dtype)
        if not len(codes):
            return {}
        is_other_value = np.isfinite(values) & ~np.isin(values, codes)
        low, high = (
            values.min(where=is_other_value, initial=np.inf),
            values.max(where=is_other_value, initial=-np.inf),
        )
        codes = codes[np.where(codes < 0, low > 0.75 * codes, high < 0.5 * codes)]
    else:
        codes = np.array(
            [_normalize_number_text(code).replace(",", ".") for code in configured_codes if is_number(code)],
            values.dtype,
        )
    counts = {}
    for code in codes:
        if count := int((is_code := values == code).sum()):
            values[is_code], counts[float(code)] = np.nan, count
    return counts


def is_same_value(cell: str, value: str) -> bool:
    if is_number(cell) and is_number(value):
        return bool(pd.to_numeric(cell, errors="coerce") == pd.to_numeric(value, errors="coerce"))
    return cell.lower() == value.lower()
