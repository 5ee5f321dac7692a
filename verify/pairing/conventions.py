"""Give all fields of a variable the truth's sign convention, and one reading of temperature units."""

from dataclasses import replace

from verify.core.conventions import get_relative_sign
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field
from verify.kernels.elementwise import rescale_values

SIGN_CONVERTED = DiagnosticType(
    "sign_converted", "converted", "{source} converted from positive {actual} to {expected}"
)


def propagate_difference_flag(fields: list[Field]) -> list[Field]:
    """Mark all `fields` as temperature differences if any is, unless one declares the opposite."""
    differences = [field for field in fields if field.convention.is_difference]
    if not differences:
        return fields
    for field in fields:
        if field.convention.is_difference is False:
            raise InputError(
                f'{field.origin}: the units_metadata of "{field.variable}" say "temperature: on_scale", but '
                f"in {differences[0].origin} it is a temperature difference. Compare like quantities, or "
                "correct the attribute units_metadata."
            )
    return [replace(field, convention=replace(field.convention, is_difference=True)) for field in fields]


def _negate_batch(batch: FieldBatch) -> FieldBatch:
    return replace(
        batch, values=rescale_values(batch.values, -1, 0), precision=batch.precision.convert_units(-1, 0)
    )


def match_direction(field: Field, reference: Field) -> Field:
    """Negate `field` if it is positive in the opposite direction to `reference`."""
    sign = get_relative_sign(field.convention, reference.convention)
    if sign == 1:
        return field
    actual, expected = field.convention.positive, reference.convention.positive
    if sign is None or field.cell_method in ("maximum", "minimum"):
        raise InputError(
            f'{field.origin}: "{field.variable}" is {actual}, but in {reference.origin} it is {expected}. '
            "These are different quantities, which a change of sign does not convert. Choose the same "
            "variable in both, or correct the attribute standard_name."
        )
    SIGN_CONVERTED.record_diagnostic(
        field.variable, source=field.source, actual=str(actual), expected=str(expected)
    )
    return replace(field.map_batches(_negate_batch), convention=replace(field.convention, positive=expected))
