"""The interpretation of storage that was allocated or declared, but never written.

Readers mask the values of absent chunks. HDF5 stores every chunk that was written, so there a masked value is
missing. Zarr also omits a written chunk whose values all equal fill_value, such as a dry field of rain.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from verify.core.errors import InputError
from verify.core.variable_names import is_synonym
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.missing_codes import GRID_MISSING_CODES

# Keys of VariableMetadata.encoding: the code that unwritten storage reads as,
# and whether written chunks may be omitted.
STORAGE_FILL, OMITS_FILL_CHUNKS = "storage_fill", "omits_fill_chunks"
# A smaller field can be constant by chance.
MIN_POINT_COUNT = 16
TEMPERATURES, PRESSURES = ("t2m", "d2m", "t", "sst", "skt"), ("msl", "sp")
NONCONSTANT_VARIABLES = (
    *TEMPERATURES,
    *PRESSURES,
    "u",
    "v",
    "u10",
    "v10",
    "u100",
    "v100",
    "si10",
    "z",
    "gh",
    "q",
    "r",
)

Interpretation = Literal["missing", "fill", "ambiguous"]


@dataclass(frozen=True)
class UnwrittenPolicy:
    fill: float | None = None  # the stored code, if it is not a missing-value code
    absent_chunks: Interpretation = "missing"
    # Fields equal to `fill` at every point: a chunk that spans several times may be written only in part.
    constant_fields: Interpretation = "fill"

    @classmethod
    def from_variable(
        cls, variable: VariableMetadata, missing: tuple[float, ...], scale: float, offset: float
    ) -> "UnwrittenPolicy":
        fill = variable.encoding.get(STORAGE_FILL)
        if fill is None or np.isnan(fill) or fill in missing:
            return cls()
        is_omitted = variable.encoding.get(OMITS_FILL_CHUNKS, False)
        if (fill and not is_omitted) or (fill * scale + offset == 0 and is_strictly_positive(variable)):
            return cls(fill, "missing", "missing")
        is_nonconstant = _has_name(variable, NONCONSTANT_VARIABLES)
        return cls(fill, "ambiguous" if is_omitted else "missing", "ambiguous" if is_nonconstant else "fill")

    def resolve_ambiguity(self, configured: Literal["missing", "fill"]) -> "UnwrittenPolicy":
        """Return the policy with the source's key `unwritten` in place of each ambiguous interpretation."""
        names = [name for name in ("absent_chunks", "constant_fields") if getattr(self, name) == "ambiguous"]
        return replace(self, **dict.fromkeys(names, configured))  # type: ignore[arg-type]

    def find_missing(self, raw: np.ndarray, point_count: int, label: str) -> np.ndarray | None:
        """Return a (field, point) mask of unwritten values, or None. The last axes of `raw` are spatial."""
        mask = None
        if self.absent_chunks != "fill" and np.ma.is_masked(raw):
            self._check_unambiguous(self.absent_chunks, label, "absent chunks")
            mask = np.ma.getmaskarray(raw).reshape(-1, point_count)
        if self.constant_fields != "fill" and point_count >= MIN_POINT_COUNT:
            is_fill = np.asarray(raw).reshape(-1, point_count) == self.fill
            is_constant = is_fill.all(axis=1) if mask is None else (is_fill & ~mask).all(axis=1)
            if is_constant.any():
                self._check_unambiguous(self.constant_fields, label, "a constant field")
                mask = (is_fill & is_constant[:, None]) | (False if mask is None else mask)
        return mask

    def _check_unambiguous(self, interpretation: Interpretation, label: str, finding: str) -> None:
        if interpretation == "ambiguous":
            raise InputError(
                f"{label} has {finding}, and the file does not record whether the data were never written "
                f"or equal the fill value {self.fill:g}. Add  unwritten: missing  to the source if they were "
                "never written, or  unwritten: fill  if they are values, such as dry fields."
            )


def _has_name(variable: VariableMetadata, names: tuple[str, ...]) -> bool:
    return any(
        is_synonym(name, stored_name)
        for name in names
        for stored_name in (variable.name, variable.get_text_attribute("standard_name"))
    )


def is_strictly_positive(variable: VariableMetadata) -> bool:
    """Return whether `entry` is an absolute temperature or a surface pressure, for which 0 is impossible."""
    is_kelvin = variable.get_text_attribute("units").lower() in ("k", "kelvin", "degk")
    return (is_kelvin and _has_name(variable, TEMPERATURES)) or _has_name(variable, PRESSURES)


def is_missing_code(fill: float, dtype: np.dtype) -> bool:
    """Return whether a Zarr 3 fill_value is a conventional missing-value code."""
    if dtype.kind == "f":
        return abs(fill) >= 1e20 or bool(np.isclose(fill, GRID_MISSING_CODES, rtol=1e-7, atol=0).any())
    return fill != 0 and (fill in GRID_MISSING_CODES or fill in (np.iinfo(dtype).min, np.iinfo(dtype).max))
