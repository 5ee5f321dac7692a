"""Decoding of stored values: scale, offset, missing-value codes and valid range."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from verify.core.field_batch import SINGLE_PRECISION, Precision
from verify.kernels.elementwise import unpack_codes
from verify.sources.cf.metadata import DEFAULT_FILL, VariableMetadata
from verify.sources.cf.unwritten import UnwrittenPolicy
from verify.sources.cf.valid_ranges import UNBOUNDED, compute_code_bounds, parse_numbers, read_limits

# In dBZ: the minimum of the standard radar scale, less than 0.001 mm/h.
NO_ECHO_DBZ = -32.0
# The key in an encoding that marks a variable whose stored zeros may be valid or missing.
ZERO_IN_DOUBT = "zero_in_doubt"


@dataclass(frozen=True)
class Packing:
    """The parameters that convert a variable's stored codes to physical values."""

    stored_dtype: np.dtype
    scale: float
    offset: float
    missing_codes: tuple[float, ...]
    bounds: tuple[float, float]
    precision: Precision
    # A radar's undetect code (scanned, but no echo), and the value that replaces it.
    dry: tuple[float, float] | None = None
    # Whether `missing_codes` is known to contain every code that is in use.
    is_complete: bool = False
    zero_in_doubt: bool = False
    unwritten: UnwrittenPolicy = UnwrittenPolicy()  # noqa: RUF009 (immutable)

    @classmethod
    def from_variable(cls, variable: VariableMetadata, from_file: bool) -> "Packing":
        attrs, declared = variable.attrs, variable.dtype.newbyteorder("=")
        is_unsigned = declared.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true"
        if declared == np.int8 and "scale_factor" not in attrs and (limits := read_limits(attrs)):
            # The netCDF User Guide marks unsigned bytes by a valid range of a wider type.
            is_unsigned |= bool(from_file and limits[0][0] >= 0 and 127 < limits[0][1] <= 255)
        scale, offset = _read_scale_and_offset(attrs)
        stored = np.dtype(f"u{declared.itemsize}") if is_unsigned else declared

        def read_codes(key: str) -> list[float]:
            if key not in attrs:
                return []
            values = parse_numbers(attrs[key]).astype(np.float64)
            if stored.kind == "f":
                with np.errstate(over="ignore"):
                    values = values.astype(stored)  # a fill of 1e20 is another number in float32
            return (values % 2.0 ** (8 * stored.itemsize) if is_unsigned else values).tolist()

        fills = read_codes("_FillValue") or (
            [float(DEFAULT_FILL.get(stored.name, np.nan))] if from_file else []
        )
        missing = tuple({code for code in fills + read_codes("missing_value") if not np.isnan(code)})
        bounds = compute_code_bounds(attrs, stored, is_unsigned, scale, offset) if from_file else UNBOUNDED
        dry = None
        # A code for both undetect and missing counts as missing: missing is never dry.
        if (
            (undetect := read_codes("_Undetect"))
            and undetect[0] not in missing
            and "scale_factor" not in variable.encoding
        ):
            dry = undetect[0], NO_ECHO_DBZ if str(attrs.get("units")).lower() == "dbz" else 0.0
        return cls(
            stored,
            scale,
            offset,
            missing,
            bounds,
            _compute_precision(variable.encoding | attrs, stored),
            dry,
            zero_in_doubt=variable.encoding.get(ZERO_IN_DOUBT, False) and 0 not in missing,
            unwritten=UnwrittenPolicy.from_variable(variable, missing, scale, offset),
        )

    def apply_unwritten_config(self, configured: Literal["missing", "fill"]) -> "Packing":
        """Return the packing with the source's key `unwritten` applied."""
        return replace(self, unwritten=self.unwritten.resolve_ambiguity(configured), zero_in_doubt=False)

    def add_missing_codes(self, configured: list[str]) -> "Packing":
        """Add the source's key `missing`, whose numbers are stored codes. Text applies only to tables."""
        codes = pd.to_numeric(np.array(configured, object), errors="coerce").astype(np.float64)
        if self.stored_dtype.kind == "f":
            codes = codes.astype(self.stored_dtype)  # -99.9 is another number in float32
        unwritten = self.unwritten if configured else self.unwritten.resolve_ambiguity("fill")
        return replace(
            self,
            unwritten=unwritten.resolve_ambiguity("missing")
            if unwritten.fill in codes.tolist()
            else unwritten,
            missing_codes=(*self.missing_codes, *codes[~np.isnan(codes)].tolist()),
            is_complete=True,
            zero_in_doubt=False,
        )

    @property
    def dtype(self) -> np.dtype:
        """The narrowest floating-point type that represents every code."""
        return np.result_type(self.stored_dtype, np.float32)

    @property
    def can_have_undeclared_codes(self) -> bool:
        """Whether to search for undeclared codes. In packed data, any code may be a valid value."""
        return not self.is_complete and (self.scale, self.offset) == (1, 0)

    def decode_values(self, raw: np.ndarray) -> np.ndarray:
        """Return C-ordered floats with NaN for missing values, without a copy if no decoding is needed."""
        codes = np.ascontiguousarray(raw, raw.dtype.newbyteorder("=")).view(self.stored_dtype)
        has_special_codes = self.missing_codes or self.dry or self.bounds != (-np.inf, np.inf)
        if (self.scale, self.offset) == (1, 0) and not has_special_codes:
            return codes.astype(self.dtype, copy=False)
        out = np.empty(codes.shape, self.dtype)
        first, second = (*self.missing_codes, np.nan, np.nan)[:2]
        flat = codes.reshape(-1).astype(np.float32) if codes.dtype == np.float16 else codes.reshape(-1)
        unpack_codes(
            flat, (float(first), float(second)), self.bounds, self.scale, self.offset, out.reshape(-1)
        )
        for code in self.missing_codes[2:]:
            out[codes == code] = np.nan
        if self.dry:
            out[codes == self.dry[0]] = self.dry[1]
        return out


def _read_scale_and_offset(attrs: dict[Any, Any]) -> tuple[float, float]:
    return float(np.ravel(attrs.get("scale_factor", 1))[0]), float(np.ravel(attrs.get("add_offset", 0))[0])


def _compute_precision(attrs: dict[Any, Any], stored: np.dtype) -> Precision:
    """Return the precision from attributes and encoding, which also describes values that xarray unpacked."""
    if "scale_factor" not in attrs and "add_offset" not in attrs:
        return Precision(SINGLE_PRECISION if stored.kind == "f" and stored.itemsize < 8 else 0.0)
    step, offset = _read_scale_and_offset(attrs)
    is_integer = np.dtype(attrs.get("dtype", stored)).kind in "iu"
    return Precision(SINGLE_PRECISION, abs(step) if is_integer else np.inf, offset)
