"""Provide the variable of a condition at the valid times, levels and points of a verified variable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from verify.core.case_index import NO_LEVEL, CaseIndex, merge_axes
from verify.core.diagnostics import collect_diagnostics, record_diagnostics
from verify.core.errors import InputError, format_list
from verify.core.fields import DerivedReader, Field
from verify.core.variable_names import suggest_variable
from verify.metrics.conditions import Condition
from verify.pairing.accumulations.alignment import align_accumulations
from verify.pairing.auxiliary_provider import AuxiliaryProvider
from verify.pairing.derived.variables import describe_derivations
from verify.pairing.formula_fields import has_levels, select_level
from verify.pairing.pairs import PairedFields
from verify.pairing.source_fields import list_truth_keys
from verify.pairing.time_alignment import align_times
from verify.pairing.unit_conversion import (
    choose_result_units,
    convert_reflectivity,
    convert_units,
    fill_missing_units,
)
from verify.regridding.fields import regrid_field


def build_condition_field(condition: Condition, pair: PairedFields, pairs: Sequence[PairedFields]) -> Field:
    """Return the variable of `condition` on the grid of `pair`, in the units of the results.

    A variable that is among `pairs` has the values that are verified. The pair's own truth takes precedence.
    """
    provider = pair.auxiliary_provider
    assert provider is not None, "the auxiliary provider has been removed"
    try:
        stored = _list_truth_fields(condition.variable, provider)
        own = provider.sources[provider.truth_key].fields.get(condition.variable, stored[0])
        verified = [
            other.truth
            for other in (pair, *pairs)
            if (other.variable, other.truth.source) == (condition.variable, own.source)
        ]
        with collect_diagnostics() as diagnostics:
            field = verified[0] if verified else _convert_unverified_field(own, stored, provider)
            if field is not pair.truth:
                field = regrid_field(
                    field, pair.truth.grid, provider.recipe.regrid.get_method(field.variable)
                )
        field = _match_levels(field, condition.level, pair)
    except InputError as error:
        raise InputError(
            f'conditions: {condition.name}, applied to "{pair.variable}": {error}'
        ) from error.__cause__
    record_diagnostics(*diagnostics)
    return field


def _list_truth_fields(variable: str, provider: AuxiliaryProvider) -> list[Field]:
    truths = [provider.sources[key] for key in list_truth_keys(provider.recipe)]
    if fields := [truth.fields[variable] for truth in truths if variable in truth.fields]:
        return fields
    for truth in (truth for truth in truths if variable in truth.errors):
        raise truth.errors[variable]
    names = [name for truth in truths for name in truth.variable_names]
    raise InputError(
        f'{format_list(truth.label for truth in truths)}: no variable "{variable}". '
        f"{suggest_variable(variable, names)}{describe_derivations(variable, provider.recipe)}"
    )


def _convert_unverified_field(field: Field, truths: list[Field], provider: AuxiliaryProvider) -> Field:
    """Convert a variable that is not verified to its result units and window, at the forecasts' times."""
    recipe = provider.recipe
    if field.member_count > 1:
        raise InputError(
            f'{field.origin}: "{field.variable}" has {field.member_count} members, but a truth has one. '
            f"Select one with  members  under {field.source}."
        )
    units = choose_result_units(truths, recipe.units.get(field.variable))
    field = convert_reflectivity(fill_missing_units([field], units)[0], units, recipe.z_r)
    # Only the times of the forecasts are used, so they take the period of `field`.
    times = replace(
        field,
        source="the forecasts",
        inits=merge_axes(forecast.inits for forecast in provider.forecasts),
        leads=merge_axes(forecast.leads for forecast in provider.forecasts),
    )
    field = align_times([field, times], recipe)[0]
    return convert_units(align_accumulations([field], recipe.window.get(field.variable))[0], units)


def _remove_level(cases: CaseIndex) -> CaseIndex:
    return replace(cases, level=np.full(len(cases), NO_LEVEL))


def _match_levels(field: Field, level: float | None, pair: PairedFields) -> Field:
    """Return `field` with a reader that takes the levels of `pair`."""
    if level is not None:
        return select_level(field, level)
    if not has_levels(field):
        return replace(field, reader=DerivedReader(((field.reader, _remove_level),)))
    if np.isin(pair.schedule.levels, field.levels).all():
        return field
    if len(field.levels) == 1 and not has_levels(pair.truth):
        return select_level(field, field.levels[0])
    raise InputError(
        f'{field.origin}: "{field.variable}" has the levels '
        f"{format_list(f'{value:g}' for value in field.levels)} hPa, which do not include all verified ones. "
        "Add  level  to the condition, or list other variables under its key  applies_to."
    )
