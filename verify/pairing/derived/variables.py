"""Add the derived variables that a recipe lists to each source that does not store them."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np

from verify.core.accumulation import format_accumulation_period
from verify.core.conventions import Convention
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list
from verify.core.fields import Field
from verify.core.hashing import compute_digest
from verify.core.spherical_harmonics import check_ducc0_installed, find_transform
from verify.core.variable_names import get_alias_groups, is_related
from verify.core.wind_names import add_wind_components, find_wind_names
from verify.metrics.custom import CustomFunction
from verify.pairing.derived import kinematics
from verify.pairing.derived.catalog import Derivation, DerivationInput, is_humidity, list_builtin_derivations
from verify.pairing.formula_fields import derive_field, has_levels, select_level
from verify.pairing.unit_conversion import convert_units
from verify.pairing.wind import add_derived_winds
from verify.recipe.derived import split_input_name
from verify.recipe.pairing import PairingKeys
from verify.sources.opening import OpenedSource

VARIABLE_DERIVED = DiagnosticType("variable_derived", "converted", "{source}: derived from {inputs}")

Derivations = dict[str, list[Derivation]]  # by variable, in order of preference


def _call_user_function(variable: str, function: CustomFunction, *arrays: np.ndarray) -> np.ndarray:
    try:
        values = function.load_function()(*arrays)
        result: np.ndarray = np.ma.filled(np.ma.array(values, float, copy=True), np.nan)
    except Exception as error:
        raise InputError(
            f"derived: {variable}: the function raised {type(error).__name__}: {error}. "
            f"It must take {len(arrays)} arrays, in the order of  inputs."
        ) from error
    if result.shape != arrays[0].shape:
        raise InputError(
            f"derived: {variable}: the function returned the shape {result.shape}. "
            f"Return one value for each value of its inputs: {arrays[0].shape}."
        )
    # A function such as np.where can turn a missing input into a number.
    for array in arrays:
        result[np.isnan(array)] = np.nan
    return result


def collect_derivations(recipe: PairingKeys) -> Derivations:
    """Return the ways to derive each variable of the recipe, or of its conditions, that has any."""
    variables = (*(recipe.variables or ()), *recipe.condition_variables)
    derivations = {variable: list_builtin_derivations(variable) for variable in variables}
    for variable, config in recipe.derived.items():
        function = config.load_function(variable)
        inputs = tuple(
            DerivationInput(name, units, level)
            for text, units in config.inputs.items()
            for name, level in [split_input_name(text)]
        )
        formula = partial(_call_user_function, variable, function)
        derivations[variable] = [Derivation(config.units, inputs, formula, code_hash=function.digest)]
    return {variable: options for variable, options in derivations.items() if options}


def list_input_names(source: OpenedSource, derivations: Derivations) -> list[str]:
    """Return the variables of `source` from which the variables that it lacks may be derived."""
    inputs = add_wind_components(
        [
            item.variable
            for variable, options in derivations.items()
            if variable not in source.variable_names
            for derivation in options
            for item in derivation.inputs
        ]
    )
    return [name for name in source.variable_names if any(is_related(item, name) for item in inputs)]


def _find_input(source: OpenedSource, variable: str, wind_frame: str | None) -> Field | None:
    """Return the field of `source` for `variable` or an alias. A wind is relative to east and north."""
    if wind := find_wind_names(variable, source.variable_names):
        stored = [name for name in source.variable_names if is_related(variable, name)]
        wind = find_wind_names(stored[0], source.variable_names) if stored else wind
        assert wind is not None
        source = add_derived_winds(source, wind, wind_frame, has_shared_frame=False)
    for group in get_alias_groups(variable):
        for name in (name for name in (*source.fields, *source.errors) if name.lower() in group):
            if name in source.errors:
                raise source.errors[name]
            return source.fields[name]
    return None


def _prepare_input(field: Field, item: DerivationInput, variable: str) -> Field:
    if field.units is None:
        raise InputError(
            f'{field.origin}: "{field.variable}" states no units, so "{variable}" cannot be derived from it. '
            f"Add  units: {{{field.variable}: ...}}  under {field.source}."
        )
    with collect_diagnostics():
        field = convert_units(field, item.units)
    return field if item.level is None else select_level(field, item.level)


def _check_inputs(inputs: list[Field], variable: str, derivation: Derivation) -> None:
    first, grid = inputs[0], inputs[0].grid
    subject = f'{first.origin}: deriving "{variable}"'
    layouts = [
        (field.member_count, format_accumulation_period(field.accumulation_period)) for field in inputs
    ]
    if len(set(layouts)) > 1:
        raise InputError(
            f"{subject} needs the same members and time window in "
            f"{format_list(field.variable for field in inputs)}. Give files in which they agree."
        )
    if derivation.context == "derivatives":
        if len(grid.shape) != 2 or min(grid.shape) < 3 or grid.get_lat_lon() is None:
            raise InputError(
                f"{subject} needs at least 3 rows and 3 columns with latitudes and longitudes, "
                f"not a {grid}. Give gridded files, or files that hold the variable."
            )
        is_spectral = derivation.formula in (kinematics.compute_vorticity, kinematics.compute_divergence)
        if is_spectral and find_transform(grid):
            check_ducc0_installed(f"{subject} on a global grid")
    needs_earthkit = is_humidity(variable) and not derivation.code_hash
    if needs_earthkit and not (find_spec("earthkit") and find_spec("earthkit.meteo")):
        raise InputError(f'{subject} needs earthkit-meteo. Run  pip install "wxverify[humidity]".')


def _build_derived_field(
    source: OpenedSource, variable: str, derivation: Derivation, wind_frame: str | None
) -> tuple[Field, list[str]] | None:
    """Return the derived field and the names of its inputs, or None if `source` lacks an input."""
    input_fields = [
        field for item in derivation.inputs if (field := _find_input(source, item.variable, wind_frame))
    ]
    uses_pressure = derivation.context == "pressure"
    if len(input_fields) < len(derivation.inputs) or (
        uses_pressure and not all(map(has_levels, input_fields))
    ):
        return None
    inputs = [_prepare_input(*pair, variable) for pair in zip(input_fields, derivation.inputs, strict=True)]
    _check_inputs(inputs, variable, derivation)
    formula = derivation.formula
    if derivation.context == "derivatives":
        formula = partial(formula, kinematics.GridDerivatives(inputs[0].grid))
    arguments = [(item.variable, item.units, item.level) for item in derivation.inputs]
    digest = compute_digest(arguments, derivation.units, derivation.code_hash)
    field = derive_field(inputs, variable, formula, uses_pressure=uses_pressure, digest=digest)
    field = replace(field, units=derivation.units, convention=Convention(), height=None)
    return field, list(dict.fromkeys(field.variable for field in input_fields))


def add_derived_variables(
    source: OpenedSource, derivations: Derivations, wind_frame: str | None
) -> OpenedSource:
    """Return `source` with the variables that it can derive. Errors are stored, and raised only on use."""
    fields, errors, diagnostics = dict(source.fields), dict(source.errors), list(source.notes)
    for variable in (name for name in derivations if name not in source.variable_names):
        try:
            for derivation in derivations[variable]:
                if derived := _build_derived_field(source, variable, derivation, wind_frame):
                    fields[variable], input_names = derived
                    diagnostics.append(
                        VARIABLE_DERIVED.make_diagnostic(
                            variable, source=fields[variable].source, inputs=format_list(input_names)
                        )
                    )
                    break
        except InputError as error:
            errors[variable] = error
    names = list(dict.fromkeys([*source.variable_names, *fields, *errors]))
    return replace(source, variable_names=names, fields=fields, errors=errors, notes=tuple(diagnostics))


def describe_derivations(variable: str, recipe: PairingKeys) -> str:
    """Return a sentence that lists the inputs from which `variable` can be derived, or an empty string."""
    options = dict.fromkeys(
        " and ".join(dict.fromkeys(item.variable for item in derivation.inputs))
        + (" on pressure levels" if derivation.context == "pressure" else "")
        for derivation in collect_derivations(recipe).get(variable, ())
    )
    return f" It can also be derived from {', or from '.join(options)}." if options else ""
