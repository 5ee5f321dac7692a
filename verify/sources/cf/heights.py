"""Detection of the single height, depth or model level of a variable."""

import re

import numpy as np

from verify.core.units import get_metres_per_unit
from verify.core.variable_names import has_no_height, infer_height_from_name
from verify.core.vertical import Height
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.roles import CoordinateRoles

HEIGHT = re.compile(r"height(_?above_?ground|_?\d+m)?_?\d*")
DEPTH = re.compile(r"depth(_?below_?(land|sea|surface)(layer)?|[tuv])?_?\d*")
MODEL_LEVEL = re.compile(r"levels?|lev|hybrid|sigma|model_level(_number)?")
# The heights in metres of the surface, of screen-level instruments and of anemometers.
STANDARD_HEIGHTS = (0, 2, 10)


def read_height(roles: CoordinateRoles, field: VariableMetadata) -> Height | None:
    """Return the height of `field` from a single-valued coordinate, or else from its name."""
    if has_no_height(field.name):
        return None
    name_height = infer_height_from_name(field.name)
    coordinate_height = next(
        filter(None, (_parse_height(variable) for variable in _list_single_valued_coordinates(roles, field))),
        None,
    )
    if coordinate_height and (
        coordinate_height.value == name_height or not _is_foreign_height(coordinate_height, roles, field)
    ):
        return coordinate_height
    return None if name_height is None else Height(name_height)


def _is_foreign_height(coordinate_height: Height, roles: CoordinateRoles, field: VariableMetadata) -> bool:
    """Return whether `coordinate_height` describes another variable.

    xarray attaches the 2 m coordinate of t2m to u10 in the same dataset, and keeps it when u10 is saved
    alone.
    """
    variables = roles.metadata.variables
    heights_by_name = {name: height for name in variables if (height := infer_height_from_name(name))}
    if field.name in heights_by_name:
        is_height_in_name = f"{heights_by_name[field.name]:g}" in field.name
        return coordinate_height.value in heights_by_name.values() or (
            is_height_in_name and coordinate_height.value in STANDARD_HEIGHTS
        )
    # The coordinate is unreliable if it is also attached to a variable whose name gives a different height.
    return coordinate_height.value in heights_by_name.values() and any(
        variable.name == coordinate_height.coordinate
        for name, height in heights_by_name.items()
        if height != coordinate_height.value
        for variable in _list_single_valued_coordinates(roles, variables[name])
    )


def _list_single_valued_coordinates(
    roles: CoordinateRoles, field: VariableMetadata
) -> list[VariableMetadata]:
    """Return the coordinates of `field` that have one value and no role, not even "ignore"."""
    field_references = field.get_text_attribute("coordinates").split()
    # In a file of several heights, a scalar coordinate belongs to the variables that name it.
    return [
        variable
        for variable in roles.unassigned_coordinates
        if all(field.sizes.get(dim) == 1 for dim in variable.dims)
        and (
            variable.dims or variable.name in field_references or variable.name not in roles.referenced_names
        )
    ]


def _parse_height(variable: VariableMetadata) -> Height | None:
    name, units = (
        (variable.get_text_attribute("standard_name") or variable.name).lower(),
        variable.get_text_attribute("units"),
    )
    metres, is_level = get_metres_per_unit(units), bool(MODEL_LEVEL.fullmatch(variable.name.lower()))
    if not (is_level or HEIGHT.fullmatch(name) or DEPTH.fullmatch(name)):
        return None
    value = round(float(np.ravel(variable.read_floats())[0]), 4)
    if (
        np.isnan(value) or "sea level" in variable.get_text_attribute("long_name").lower()
    ):  # a station's elevation
        return None
    if metres is None and is_level:
        return Height(value, True, variable.name)
    if metres is None and units:
        return None
    is_depth = DEPTH.fullmatch(name) or variable.get_text_attribute("positive") == "down"
    return Height((-abs(value) if is_depth else value) * (metres or 1), False, variable.name)
