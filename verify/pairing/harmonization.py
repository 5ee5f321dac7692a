"""Make fields comparable in units, time, sign and level, while each is still on its native grid."""

from itertools import combinations

from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.pairing.accumulations.alignment import align_accumulations
from verify.pairing.conventions import match_direction, propagate_difference_flag
from verify.pairing.selection import assign_missing_level
from verify.pairing.time_alignment import align_times
from verify.pairing.unit_conversion import convert_reflectivity, convert_units, fill_missing_units
from verify.recipe.pairing import PairingKeys

HEIGHTS_DIFFER = DiagnosticType(
    "heights_differ", "paired", "{source} is at {height}, and {reference} at {reference_height}"
)


def harmonize_fields(
    fields: list[Field],
    units: str | None,
    recipe: PairingKeys,
    *,
    for_coverage: bool = False,
) -> list[Field]:
    """Return `fields`, truth first, in `units` and with common times, periods, signs and levels.

    `for_coverage` widens the time tolerance to the station reports that count towards `coverage`.
    """
    fields = fill_missing_units(propagate_difference_flag(fields), units)
    fields = [convert_reflectivity(field, units, recipe.z_r) for field in fields]
    fields = align_times(fields, recipe, for_coverage=for_coverage)
    fields = align_accumulations(fields, recipe.window.get(fields[0].variable))
    fields = [match_direction(convert_units(field, units), fields[0]) for field in fields]
    return assign_missing_level(fields)


def check_heights(fields: list[Field]) -> None:
    """Reject fields whose height coordinates clearly differ, and report small differences.

    Heights that are implied only by variable names can differ only if the recipe renames a variable, which
    is accepted as deliberate.
    """
    fields_with_height = [(field, field.height) for field in fields if field.height]
    for (first, first_height), (second, second_height) in combinations(fields_with_height, 2):
        if first_height.is_far_from(second_height) and (
            coordinate := second_height.coordinate or first_height.coordinate
        ):
            declaring_field = second if second_height.coordinate else first
            raise InputError(
                f'{second.origin}: "{second.variable}" is at {second_height}, but '
                f"in {first.source} it is at {first_height}. "
                f"Give files of one height or, to compare them regardless, add  "
                f"coordinates: {{{coordinate}: ignore}}  under {declaring_field.source}."
            )
        if first is fields_with_height[0][0] and str(first_height) != str(second_height):
            HEIGHTS_DIFFER.record_diagnostic(
                first.variable,
                source=second.source,
                height=str(second_height),
                reference=first.source,
                reference_height=str(first_height),
            )
