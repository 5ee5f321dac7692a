"""Derive wind speed from components and components from speed and direction, in a common frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regions.grids import Grid, LatLonGrid, ProjectedGrid
from regions.sphere import to_unit_vectors
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.core.wind_names import WindNames, find_wind_names
from verify.pairing.formula_fields import derive_field
from verify.pairing.unit_conversion import convert_units
from verify.sources.opening import OpenedSource
from verify.sources.point_order import is_same_grid

SPEED_DERIVED = DiagnosticType("speed_derived", "converted", "{source}: the speed comes from the components")
COMPONENTS_DERIVED = DiagnosticType(
    "components_derived", "converted", "{source}: from the wind's speed and direction"
)
WIND_ROTATED = DiagnosticType(
    "wind_rotated", "converted", "{source}: the wind is turned from the grid's axes to east and north"
)


def _compute_speed(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.sqrt(u * u + v * v)


def _compute_component(northward: bool, speed: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return u = −speed·sin(direction), or v = −speed·cos(direction) if `northward`."""
    # Stations give 990 or the like for a variable wind, and often no direction for a calm.
    angle = np.deg2rad(np.where(np.abs(degrees) <= 360, degrees, np.nan), dtype=np.float64)
    return np.where(speed == 0, 0, -speed * (np.cos if northward else np.sin)(angle))


@dataclass(frozen=True, eq=False)
class WindRotation:
    """Rotates wind components from the axes of a grid to east and north."""

    grid: Grid

    @cached_property
    def angle(self) -> np.ndarray:
        """The angle of the grid's x axis at each point, in radians anticlockwise from east."""
        grid = self.grid
        degrees = np.reshape(grid.get_lat_lon() or (), (2, *grid.shape))
        vectors, (lat, lon) = np.moveaxis(to_unit_vectors(*degrees), -1, 0), np.deg2rad(degrees)
        steps = grid.x if isinstance(grid, ProjectedGrid) else np.arange(grid.shape[1])
        x, y, z = np.gradient(vectors, steps, axis=2, edge_order=2 if len(steps) > 2 else 1)
        east = y * np.cos(lon) - x * np.sin(lon)
        north = z * np.cos(lat) - np.sin(lat) * (x * np.cos(lon) + y * np.sin(lon))
        return np.arctan2(north, east).ravel()

    def compute_component(self, northward: bool, along_x: np.ndarray, along_y: np.ndarray) -> np.ndarray:
        sine, cosine = np.sin(self.angle), np.cos(self.angle)
        return along_x * sine + along_y * cosine if northward else along_x * cosine - along_y * sine


def _has_rotated_axes(grid: Grid) -> bool:
    """Return whether the axes of `grid` may point in other directions than east and north."""
    return len(grid.shape) == 2 and not isinstance(grid, LatLonGrid)


def _rotate_to_earth_frame(u: Field, v: Field | None, wind: WindNames) -> dict[str, Field]:
    if u.grid_relative is None:
        raise InputError(
            f'{u.origin}: "{u.variable}" does not say whether it points east or along the {u.grid}. '
            f"Add  wind_frame: earth  or  wind_frame: grid  under {u.source}."
        )
    if v is None or u.grid.get_lat_lon() is None or u.grid.shape[1] < 2:
        raise InputError(
            f'{u.origin}: "{u.variable}" lies along the {u.grid}, and rotating it to east and north needs '
            "both components and the latitude and longitude of each point. Add them to the files."
        )
    with collect_diagnostics():
        rotation, v = WindRotation(u.grid), convert_units(v, u.units)
    return {
        name: derive_field([u, v], name, partial(rotation.compute_component, name == wind.v))
        for name in wind[2:]
    }


def add_derived_winds(
    source: OpenedSource, wind: WindNames, frame: str | None, has_shared_frame: bool
) -> OpenedSource:
    """Add the wind variables that can be derived. Errors are stored, and raised only on use."""
    speed, direction, u, v = (source.fields.get(name) for name in wind)
    fields, errors, diagnostics = dict(source.fields), dict(source.errors), list(source.notes)
    try:
        if u and v and speed is None and wind.speed not in errors:
            with collect_diagnostics():
                v = convert_units(v, u.units)
            fields[wind.speed] = derive_field([u, v], wind.speed, _compute_speed)
            diagnostics.append(SPEED_DERIVED.make_diagnostic(wind.speed, source=u.source))
    except InputError as error:
        errors[wind.speed] = error
    try:
        if speed and direction and u is None and v is None:
            with collect_diagnostics():
                direction = convert_units(direction, "degree")
            for name in wind[2:]:
                fields[name] = derive_field(
                    [speed, direction], name, partial(_compute_component, name == wind.v)
                )
                diagnostics.append(COMPONENTS_DERIVED.make_diagnostic(name, source=speed.source))
        elif (
            (component := u or v)
            and not has_shared_frame
            and _is_grid_relative(component, frame) is not False
        ):
            fields |= _rotate_to_earth_frame(
                replace(component, grid_relative=_is_grid_relative(component, frame)), u and v, wind
            )
            diagnostics += [
                WIND_ROTATED.make_diagnostic(name, source=component.source)
                for name in (wind.speed, wind.u, wind.v)
            ]
    except InputError as error:
        errors |= {name: error for name in wind[2:] if fields.pop(name, None) or speed}
    names = list(dict.fromkeys([*source.variable_names, *fields, *errors]))
    return replace(source, variable_names=names, fields=fields, errors=errors, notes=tuple(diagnostics))


def _is_grid_relative(component: Field, configured_frame: str | None) -> bool | None:
    """Return whether `component` lies along axes other than east and north, or None if unknown."""
    if not _has_rotated_axes(component.grid):
        return False
    return component.grid_relative if configured_frame is None else configured_frame == "grid"


def derive_wind_fields(
    sources: dict[str, OpenedSource], frames: Mapping[str, str | None], variables: list[str]
) -> dict[str, OpenedSource]:
    """Add the derivable winds among `variables`. `frames` has the `wind_frame` of each source."""
    for wind in dict.fromkeys(filter(None, (find_wind_names(variable, variables) for variable in variables))):
        parts = [
            (field.grid, _is_grid_relative(field, frames[name]) if part in wind[2:] else False)
            for name, source in sources.items()
            for part in wind[1:]
            if (field := source.fields.get(part)) and (part != wind.direction or wind.u not in source.fields)
        ]
        # Winds along the axes of one grid can be compared as they are.
        has_shared_frame = all(
            frame == parts[0][1] and (frame is False or is_same_grid(grid, parts[0][0]))
            for grid, frame in parts
        )
        sources = {
            name: add_derived_winds(source, wind, frames[name], has_shared_frame)
            for name, source in sources.items()
        }
    return sources
