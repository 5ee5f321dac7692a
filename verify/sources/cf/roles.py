"""The role of each coordinate, such as init, lead or latitude: from the recipe, CF attributes or its name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from verify.core.vertical import can_be_pressures
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.time_units import split_time_units
from verify.sources.coordinate_names import NameScope, get_names_by_role

STANDARD_NAMES = {
    "forecast_reference_time": "init",
    "forecast_period": "lead",
    "time": "time",
    "realization": "member",
    "air_pressure": "level",
    "latitude": "latitude",
    "longitude": "longitude",
    "projection_y_coordinate": "y",
    "projection_x_coordinate": "x",
    "grid_latitude": "y",
    "grid_longitude": "x",
    "cell_area": "area",
}

ROLE_OF_NAME = {name: role for role, names in get_names_by_role(NameScope.GRIDS).items() for name in names}

BARE_LEVELS = ("level", "levels", "lev")

ROLE_OF_UNITS = {
    **dict.fromkeys(("degrees_north", "degree_north", "degrees_n", "degree_n"), "latitude"),
    **dict.fromkeys(("degrees_east", "degree_east", "degrees_e", "degree_e"), "longitude"),
}
HECTOPASCALS_PER_UNIT = {"pa": 0.01, "pascal": 0.01, "kpa": 10.0, "bar": 1000.0} | dict.fromkeys(
    ("hpa", "mb", "mbar", "millibar", "hectopascal"), 1.0
)


def get_pressure_scale(variable: VariableMetadata) -> float | None:
    """Return the factor that converts `variable` to hPa, or None if its units are not a pressure."""
    return HECTOPASCALS_PER_UNIT.get(variable.get_text_attribute("units").lower().removesuffix("s"))


def _infer_role(variable: VariableMetadata) -> str | None:
    by_name = ROLE_OF_NAME.get(variable.name.lower())
    by_standard_name = STANDARD_NAMES.get(variable.get_text_attribute("standard_name"))
    # Writers label every kind of time "time", so a specific variable name takes precedence.
    if by_standard_name == "time" and by_name in ("init", "lead"):
        return by_name
    # GraphCast calls its leads "time", and its valid times "datetime".
    if by_name == "time" and (
        variable.dtype.kind == "m" or variable.get_text_attribute("units") in ("hours", "days", "nanoseconds")
    ):
        return "lead"
    role = by_standard_name or ROLE_OF_UNITS.get(variable.get_text_attribute("units").lower()) or by_name
    if role == "level" and not get_pressure_scale(variable):
        description = " ".join(map(variable.get_text_attribute, ("long_name", "standard_name"))).lower()
        if variable.get_text_attribute("units") or any(
            word in description for word in ("model", "hybrid", "sigma")
        ):
            return None
        is_bare = variable.name.lower() in BARE_LEVELS and "pressure" not in description
        if is_bare and len(variable.dims) <= 1 and variable.dtype.kind in "fiu":
            return role if can_be_pressures(variable.read_floats().ravel().tolist()) else None
    if role is None and variable.dims == (variable.name,):
        if split_time_units(variable.get_text_attribute("units")) or variable.dtype.kind == "M":
            return "time"
        return "lead" if variable.dtype.kind == "m" else "level" if get_pressure_scale(variable) else None
    return role


@dataclass(frozen=True, eq=False)
class CoordinateRoles:
    """The roles of the variables of one file."""

    metadata: FileMetadata
    configured: Mapping[str, str]  # the source's key `coordinates`
    _roles: dict[str, str | None]

    @classmethod
    def from_metadata(cls, metadata: FileMetadata, configured: Mapping[str, str]) -> "CoordinateRoles":
        roles = {
            name: configured.get(name) or _infer_role(variable)
            for name, variable in metadata.variables.items()
        }
        return cls(metadata, configured, roles)

    def select_indices(self, indices: dict[str, np.ndarray]) -> "CoordinateRoles":
        """Restrict the variables to `indices`, keeping the roles that were inferred from the whole file."""
        variables = {
            name: variable.select_indices(indices) for name, variable in self.metadata.variables.items()
        }
        return replace(self, metadata=replace(self.metadata, variables=variables))

    def get_role(self, name: str) -> str | None:
        """Return the role of a variable, or of a dimension that has no coordinate variable."""
        return self._roles.get(name, self.configured.get(name) or ROLE_OF_NAME.get(name.lower()))

    @cached_property
    def unassigned_coordinates(self) -> list[VariableMetadata]:
        """The numeric coordinates and scalars that have no role, not even "ignore"."""
        return [
            variable
            for name, variable in self.metadata.variables.items()
            if self.get_role(name) is None
            and variable.dtype.kind in "fiu"
            and (name in self.metadata.coordinates or not variable.dims)
        ]

    @cached_property
    def referenced_names(self) -> set[str]:
        """The names in the attribute `coordinates` of any variable."""
        variables = self.metadata.variables.values()
        return {name for variable in variables for name in variable.get_text_attribute("coordinates").split()}

    def list_field_names(self) -> list[str]:
        """Return the names of the numeric data variables, without coordinates, bounds and grid mappings."""
        variables = self.metadata.variables
        auxiliary_names = {
            variable.get_text_attribute(key)
            for variable in variables.values()
            for key in ("bounds", "grid_mapping")
        }
        return [
            name
            for name, variable in variables.items()
            if name not in self.metadata.coordinates
            and name not in self.metadata.inherited
            and name not in auxiliary_names
            and name not in self.configured
            and variable.dims
            and variable.dtype.kind in "fiub"
            and not split_time_units(variable.get_text_attribute("units"))
            and self.get_role(name) not in ("latitude", "longitude", "lead", "area")
        ]

    def get_coordinates(self, field: VariableMetadata) -> dict[str, list[VariableMetadata]]:
        """Return the coordinates of `field` by role: configured ones first, then its dimensions."""
        referenced_names = (
            f"{field.get_text_attribute('coordinates')} {field.get_text_attribute('cell_measures')}".split()
        )
        coordinates: dict[str, list[VariableMetadata]] = {}
        for name, role in self._roles.items():
            if role is None or name == field.name:
                continue
            variable = self.metadata.variables[name]
            if not variable.sizes.keys() <= field.sizes.keys():
                continue
            # A field of pressure is not a level, though it has the name of one.
            is_coordinate = name in self.metadata.coordinates or name in self.configured
            if role not in ("level", "member") or (is_coordinate and len(variable.dims) <= 1):
                coordinates.setdefault(role, []).append(variable)
        for variables in coordinates.values():
            variables.sort(
                key=lambda variable: (
                    variable.name not in self.configured,
                    variable.name not in field.sizes,
                    variable.name not in referenced_names,
                )
            )
        return coordinates
