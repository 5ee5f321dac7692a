"""The mechanism of all derived variables: a field that applies a formula to the members of other fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from verify.core.case_index import NO_LEVEL, CaseIndex
from verify.core.errors import InputError, format_list
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import DerivedReader, Field
from verify.kernels.validity import MAX_VALID_MAGNITUDE, find_infinite
from verify.pairing.accumulations.combined_reader import align_member_rows
from verify.sources.point_order import is_same_grid

# A function of (case, member, point) arrays, with NaN where they are missing, that returns a new such array.
Formula = Callable[..., np.ndarray]


@dataclass(frozen=True, kw_only=True)
class FormulaReader(DerivedReader):
    """Applies `formula` to the members of `fields`. The result is infinite wherever an input is."""

    fields: tuple[Field, ...]
    formula: Formula
    uses_pressure: bool
    digest: int

    def read(self, cases: CaseIndex) -> FieldBatch:
        arrays, infinite_masks, precision = [], [], 1e-14
        for field, (reader, input_cases) in zip(self.fields, self._build_requests(cases), strict=True):
            batch = reader.read(input_cases)
            rows = align_member_rows(batch, field, self.fields[0])
            values = batch.values[rows]
            values[rows < 0] = np.nan
            if (is_invalid := ~(np.abs(values) < MAX_VALID_MAGNITUDE)).any():
                infinite_masks.append(find_infinite(values))
                values[is_invalid] = np.nan
            arrays.append(values)
            precision = max(precision, batch.precision.relative)
        if self.uses_pressure:
            arrays.append(np.broadcast_to(100 * cases.level[:, None, None], arrays[0].shape))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            result = self.formula(*arrays)
        for is_infinite in infinite_masks:
            result[is_infinite] = np.inf
        return FieldBatch.from_array(result, Precision(precision))

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return super().get_fingerprints(cases) + np.uint64(self.digest)


def has_levels(field: Field) -> bool:
    return bool((field.levels != NO_LEVEL).any())


def _set_level(level: float, cases: CaseIndex) -> CaseIndex:
    return replace(cases, level=np.full(len(cases), level))


def select_level(field: Field, level: float) -> Field:
    """Return the pressure level `level` (hPa) of `field` as a field without levels."""
    if level not in field.levels:
        raise InputError(
            f'{field.origin}: "{field.variable}" has no level {level:g} hPa. Give files that have it.'
        )
    reader = DerivedReader(((field.reader, partial(_set_level, level)),))
    return replace(field, levels=np.array([NO_LEVEL]), reader=reader)


def derive_field(
    inputs: Sequence[Field], variable: str, formula: Formula, *, uses_pressure: bool = False, digest: int = 0
) -> Field:
    """Return the field `variable`, with the metadata of the first input and the levels that all share.

    Args:
        inputs: Fields of one source. One without levels is used at every level of the others.
        variable: The name of the result.
        formula: The function that is applied to the values of `inputs`. It must be picklable.
        uses_pressure: Whether `formula` takes the pressure of the level, in Pa, as its last argument.
        digest: A hash of the formula, so that stored sums are recomputed when it changes.
    """
    first, names = inputs[0], " and ".join(f'"{field.variable}"' for field in inputs)
    if any(not is_same_grid(first.grid, field.grid) or field.period_variants for field in inputs):
        raise InputError(
            f"{first.origin}: {names} differ in their grids or windows, "
            f'so they do not make "{variable}". If they are staggered, average them to the same points.'
        )
    levels = reduce(np.intersect1d, [field.levels for field in inputs if has_levels(field)] or [first.levels])
    if not len(levels):
        raise InputError(
            f'{first.origin}: {names} share no level, so they do not make "{variable}". '
            f"Give files with the same levels: {format_list(f'{level:g}' for level in first.levels)} hPa."
        )
    readers = tuple(
        (field.reader, None if has_levels(field) else partial(_set_level, NO_LEVEL)) for field in inputs
    )
    storage = replace(
        first.storage,
        field_bytes=first.storage.field_bytes + sum(field.storage.field_bytes for field in inputs),
        is_fork_safe=all(field.storage.is_fork_safe for field in inputs),
    )
    reader = FormulaReader(
        readers, fields=tuple(inputs), formula=formula, uses_pressure=uses_pressure, digest=digest
    )
    return replace(
        first, variable=variable, levels=levels, reader=reader, storage=storage, grid_relative=False
    )
