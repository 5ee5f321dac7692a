"""The variable name, units and vertical level of a GRIB message."""

import re
from dataclasses import dataclass

import numpy as np

from verify.core.case_index import NO_LEVEL
from verify.sources.formats.grib.messages import GribMessage, get_scaled_value

# By level type: the factor to hPa.
PRESSURE_LEVEL_FACTORS = {"isobaricInhPa": 1.0, "isobaricInPa": 0.01}
# By type of fixed surface: the factor from SI units to GRIB 1's hPa and 1e-9 K m2 kg-1 s-1.
SURFACE_FACTORS = {100: 0.01, 109: 1e9}
NO_SURFACE = 255
SINGLE_LEVEL_TYPES = ("surface", "meanSea", "entireAtmosphere", "atmosphere", "atmosphereSingleLayer")
# Levels that ecCodes puts in the short name, as in 2t, 100u and stl1.
LEVEL_TYPES_IN_NAME = ("heightAboveGround", "depthBelowLandLayer", "depthBelowLand")
# These short names denote fields on pressure levels, so at the surface they need a suffix.
UPPER_AIR_NAMES = ("t", "z", "gh", "u", "v", "w", "q", "r")
NUMBER_KEYS = {
    1: ("table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}

# Many centres use this parameter number for total precipitation, but ecCodes names it for only some.
WMO_PRECIPITATION = [0, 1, 8]

MRMS_DISCIPLINE = 209
MRMS_HOURS = (1, 3, 6, 12, 24, 48, 72)
# Each product has one parameter number for each of MRMS_HOURS, starting at the number given here.
MRMS_TOTALS = {
    2: "RadarOnly_QPE_{:02}H",
    9: "GaugeCorr_QPE_{:02}H",
    30: "MultiSensor_QPE_{:02}H_Pass1",
    37: "MultiSensor_QPE_{:02}H_Pass2",
}


@dataclass(frozen=True)
class GribParameter:
    name: str
    units: str | None
    level: float = NO_LEVEL
    # MRMS defines these in its documentation, not in the message.
    accumulation_period: np.timedelta64 | None = None
    missing_codes: tuple[float, ...] = ()
    no_echo_code: float | None = None


def read_parameter(message: GribMessage) -> GribParameter:
    """Return the parameter. A level other than a pressure becomes part of the name, as in t_hybrid_137."""
    name, units = message.get_key("shortName", str), message.get_key("units", str)
    if name in ("unknown", "~"):
        numbers = [message.get_key(key) for key in NUMBER_KEYS[message.get_key("edition")]]
        name, units = "param_" + "_".join(map(str, numbers)), None
        if numbers[0] == MRMS_DISCIPLINE and len(numbers) == 3:
            return _build_mrms_parameter(name, *numbers[1:])
        if numbers == WMO_PRECIPITATION:
            name, units = "tp", "kg m-2"
    level_type = message.get_key("typeOfLevel", str)
    bounds = _read_level_bounds(message, level_type)
    if level_type in PRESSURE_LEVEL_FACTORS:
        return GribParameter(name, units, round(bounds[0], 4))
    is_named = units is not None and _is_level_in_name(name, level_type, bounds[0])
    if (
        is_named
        or name in ("lcc", "mcc", "hcc")
        or (level_type in SINGLE_LEVEL_TYPES and name not in UPPER_AIR_NAMES)
    ):
        return GribParameter(name, units)
    if level_type == "unknown":
        key = "indicatorOfTypeOfLevel" if message.get_key("edition") == 1 else "typeOfFirstFixedSurface"
        level_type = f"levelType{message.get_key(key)}"
    level = "-".join(f"{bound:.10g}" for bound in dict.fromkeys(bounds))
    return GribParameter(f"{name}_{level_type}" if level == "0" else f"{name}_{level_type}_{level}", units)


def _read_level_bounds(message: GribMessage, level_type: str) -> list[float]:
    """Return the level, or the two bounds of a layer. ecCodes rounds its own level keys in GRIB 2."""
    if message.get_key("edition") == 1:
        factor = PRESSURE_LEVEL_FACTORS.get(level_type, 1)
        keys = ("level",) if level_type in PRESSURE_LEVEL_FACTORS else ("topLevel", "bottomLevel")
        return [(message.get_key(key, float) or 0) * factor for key in keys]
    bounds = []
    for surface in ("FirstFixedSurface", "SecondFixedSurface"):
        surface_type = message.get_key(f"typeOf{surface}")
        if surface_type not in (None, NO_SURFACE):
            bounds.append((get_scaled_value(message, surface) or 0) * SURFACE_FACTORS.get(surface_type, 1))
    return bounds or [0]


def _is_level_in_name(name: str, level_type: str, level: float) -> bool:
    """Return whether the short name identifies the level, as in 100u but not in o3mr."""
    numbers = [int(digits) for digits in re.findall(r"\d+", name)]
    if level_type == "heightAboveGround" and level:
        return any(abs(number - level) <= 0.5 for number in numbers)
    return level_type in LEVEL_TYPES_IN_NAME and bool(numbers)


def _build_mrms_parameter(fallback_name: str, category: int, number: int) -> GribParameter:
    # -1 is missing and -3 is outside radar coverage. Reflectivity has -999 for that, and -99 for no echo.
    if (category, number) == (6, 1):
        return GribParameter("PrecipRate", "mm/h", missing_codes=(-1, -3))
    for first_number, name in MRMS_TOTALS.items():
        if category == 6 and 0 <= number - first_number < len(MRMS_HOURS):
            hours = MRMS_HOURS[number - first_number]
            return GribParameter(
                name.format(hours),
                "mm",
                accumulation_period=np.timedelta64(hours * 3600, "s"),
                missing_codes=(-1, -3),
            )
    names = {
        (3, 57): "ReflectivityAtLowestAltitude",
        (8, 8): "SeamlessHSR",
        (10, 0): "MergedReflectivityQCComposite",
    }
    if (category, number) in names:
        return GribParameter(names[category, number], "dBZ", missing_codes=(-999,), no_echo_code=-99)
    return GribParameter(fallback_name, None, missing_codes=(-1, -3) if category in (3, 6) else (-99, -999))
