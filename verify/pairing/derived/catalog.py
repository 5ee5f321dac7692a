"""The built-in derived variables: the inputs, units and formula of each way to compute one."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from verify.core.variable_names import is_synonym
from verify.pairing.derived import kinematics
from verify.pairing.formula_fields import Formula

THICKNESS_PATTERN = re.compile(r"thickness(?:_(\d+)_(\d+))?", re.IGNORECASE)


@dataclass(frozen=True)
class DerivationInput:
    """One argument of a formula: a variable in `units`, optionally at one pressure `level` in hPa."""

    variable: str
    units: str
    level: float | None = None


@dataclass(frozen=True)
class Derivation:
    """One way to compute a variable.

    Attributes:
        context: What the formula takes besides its inputs: the "pressure" of the level as its last argument,
            or the grid's "derivatives" as its first.
        code_hash: The hash of a user's function.
    """

    units: str
    inputs: tuple[DerivationInput, ...]
    formula: Formula
    context: Literal["pressure", "derivatives"] | None = None
    code_hash: str = ""


def _call_thermo(function_name: str, *arrays: np.ndarray) -> np.ndarray:
    from earthkit.meteo.thermo import array as thermo

    return getattr(thermo, function_name)(*(np.asarray(array, float) for array in arrays))


def _convert_dewpoint_to_relative(temperature: Any, dewpoint: Any, pressure: Any) -> np.ndarray:
    specific = _call_thermo("specific_humidity_from_dewpoint", dewpoint, pressure)
    return _call_thermo("relative_humidity_from_specific_humidity", temperature, specific, pressure)


def _convert_relative_to_dewpoint(temperature: Any, relative: Any, pressure: Any) -> np.ndarray:
    specific = _call_thermo("specific_humidity_from_relative_humidity", temperature, relative, pressure)
    return _call_thermo("dewpoint_from_specific_humidity", specific, pressure)


def _convert_specific_to_relative_over_water(temperature: Any, specific: Any, pressure: Any) -> np.ndarray:
    dewpoint = _call_thermo("dewpoint_from_specific_humidity", specific, pressure)
    return _call_thermo("relative_humidity_from_dewpoint", temperature, dewpoint)


def _convert_relative_over_water_to_specific(temperature: Any, relative: Any, pressure: Any) -> np.ndarray:
    dewpoint = _call_thermo("dewpoint_from_relative_humidity", temperature, relative)
    return _call_thermo("specific_humidity_from_dewpoint", dewpoint, pressure)


def _bind_thermo(function_name: str) -> Formula:
    return partial(_call_thermo, function_name)


T, TD = DerivationInput("temperature", "K"), DerivationInput("dewpoint_temperature", "K")
Q, R = DerivationInput("specific_humidity", "kg kg-1"), DerivationInput("relative_humidity", "%")
T2, TD2, Q2, R2 = (replace(item, variable=f"2m_{item.variable}") for item in (T, TD, Q, R))
U, V = (DerivationInput(f"{axis}_component_of_wind", "m s-1") for axis in "uv")
SP, Z = DerivationInput("surface_pressure", "Pa"), DerivationInput("geopotential", "m2 s-2")

# In order of preference. On pressure levels, saturation is over the mixed phase; elsewhere it is over water.
HUMIDITY_DERIVATIONS = {
    "relative_humidity": [
        Derivation("%", (T, Q), _bind_thermo("relative_humidity_from_specific_humidity"), "pressure"),
        Derivation("%", (T, TD), _convert_dewpoint_to_relative, "pressure"),
        Derivation("%", (T, TD), _bind_thermo("relative_humidity_from_dewpoint")),
    ],
    "specific_humidity": [
        Derivation("kg kg-1", (T, R), _bind_thermo("specific_humidity_from_relative_humidity"), "pressure"),
        Derivation("kg kg-1", (TD,), _bind_thermo("specific_humidity_from_dewpoint"), "pressure"),
    ],
    "dewpoint_temperature": [
        Derivation("K", (Q,), _bind_thermo("dewpoint_from_specific_humidity"), "pressure"),
        Derivation("K", (T, R), _convert_relative_to_dewpoint, "pressure"),
        Derivation("K", (T, R), _bind_thermo("dewpoint_from_relative_humidity")),
    ],
    "2m_relative_humidity": [
        Derivation("%", (T2, TD2), _bind_thermo("relative_humidity_from_dewpoint")),
        Derivation("%", (T2, Q2, SP), _convert_specific_to_relative_over_water),
    ],
    "2m_specific_humidity": [
        Derivation("kg kg-1", (TD2, SP), _bind_thermo("specific_humidity_from_dewpoint")),
        Derivation("kg kg-1", (T2, R2, SP), _convert_relative_over_water_to_specific),
    ],
    "2m_dewpoint_temperature": [
        Derivation("K", (T2, R2), _bind_thermo("dewpoint_from_relative_humidity")),
        Derivation("K", (Q2, SP), _bind_thermo("dewpoint_from_specific_humidity")),
    ],
}
WIND_DERIVATIONS = {
    "vorticity": [Derivation("s-1", (U, V), kinematics.compute_vorticity, "derivatives")],
    "divergence": [Derivation("s-1", (U, V), kinematics.compute_divergence, "derivatives")],
    "geostrophic_wind_speed": [
        Derivation("m s-1", (Z,), kinematics.compute_geostrophic_speed, "derivatives")
    ],
    "ageostrophic_wind_speed": [
        Derivation("m s-1", (U, V, Z), kinematics.compute_ageostrophic_speed, "derivatives")
    ],
}


def is_humidity(variable: str) -> bool:
    return any(is_synonym(name, variable) for name in HUMIDITY_DERIVATIONS)


def list_builtin_derivations(variable: str) -> list[Derivation]:
    """Return the ways to derive `variable`, in order of preference."""
    if match := THICKNESS_PATTERN.fullmatch(variable):
        levels = sorted(map(float, match.groups())) if match[1] else [500.0, 1000.0]
        heights = tuple(DerivationInput("geopotential_height", "m", level) for level in levels)
        return [Derivation("m", heights, np.subtract)]
    catalog = HUMIDITY_DERIVATIONS | WIND_DERIVATIONS
    return next((derivations for name, derivations in catalog.items() if is_synonym(name, variable)), [])
