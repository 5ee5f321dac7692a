"""Variable names that contain a pressure level, such as z500 and t_850."""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from verify.core.variable_names import ALIASES_BY_NAME, is_synonym
from verify.core.vertical import MAX_MODEL_LEVEL, STANDARD_PRESSURES

WIND_NAMES, GEOPOTENTIAL_NAMES = ("u", "v", "ws", "wdir"), ("z", "gh")
UPPER_AIR_NAMES = (*WIND_NAMES, *GEOPOTENTIAL_NAMES, "t", "td", "q", "r", "rh", "w", "vo", "d", "pv")
LEVEL_NAME = re.compile(r"(\D+?)_?([1-9]\d{0,3})(_?hpa)?", re.IGNORECASE)
# The greatest height in metres at which models publish winds. ECMWF's u200 is at 200 m.
MAX_WIND_HEIGHT = 200


class LevelName(NamedTuple):
    """The parts of a name that can denote a pressure level."""

    variable: str
    level: float  # in hPa
    is_certain: bool  # whether the number cannot be a height, a model level or a percentile


def _is_any_synonym(name: str, others: Collection[str]) -> bool:
    return any(is_synonym(other, name) for other in others)


@cache
def parse_level_name(name: str) -> LevelName | None:
    """Return the parts of `name` if it is an upper-air variable followed by a possible pressure in hPa."""
    match = LEVEL_NAME.fullmatch(name)
    if match is None or not _is_any_synonym(match[1], UPPER_AIR_NAMES):
        return None
    variable, level = match[1], int(match[2])
    if level > 1000 or not (level in STANDARD_PRESSURES or (level > MAX_MODEL_LEVEL and level % 5 == 0)):
        return None
    is_certain = (
        bool(match[3])
        or level > (MAX_WIND_HEIGHT if _is_any_synonym(variable, WIND_NAMES) else MAX_MODEL_LEVEL)
        or (level >= 50 and _is_any_synonym(variable, GEOPOTENTIAL_NAMES) and "_" not in name)
    )
    return LevelName(variable, float(level), is_certain)


def is_height_name(name: str) -> bool:
    """Return whether `name` is a common name of a variable at a height, such as u10 or t2."""
    return name.lower() in ALIASES_BY_NAME or name.lower() == "q2"


def find_level_names(names: Collection[str]) -> dict[str, LevelName]:
    """Return those of one file's `names` that denote pressure levels.

    An uncertain name, such as t50, is a level only beside a certain one of its variable, such as t850. A
    name such as u100 is the wind at 100 m in ERA5 and at 100 hPa in earth2studio, so it also requires that
    the file has that level for a variable other than wind, or writes heights differently (u10m, 10u).
    """
    candidates = {name: parts for name in names if (parts := parse_level_name(name))}
    upper_air_variables = {parts.variable for parts in candidates.values() if parts.is_certain}
    level_names = {
        name: parts
        for name, parts in candidates.items()
        if parts.variable in upper_air_variables and not is_height_name(name)
    }
    scalar_levels = {
        parts.level for parts in level_names.values() if not _is_any_synonym(parts.variable, WIND_NAMES)
    }
    has_explicit_wind_heights = any(
        name not in candidates and _is_any_synonym(name, ("10u", "10v", "100u", "100v")) for name in names
    )
    return level_names | {
        name: parts
        for name, parts in candidates.items()
        if parts.variable in upper_air_variables
        and _is_any_synonym(parts.variable, WIND_NAMES)
        and (has_explicit_wind_heights or parts.level in scalar_levels)
    }
