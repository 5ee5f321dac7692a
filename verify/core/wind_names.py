"""The names of the speed, direction and components of the wind at each standard height."""

from typing import NamedTuple

from verify.core.variable_names import is_related


class WindNames(NamedTuple):
    """The variable names of the wind at one height."""

    speed: str
    direction: str
    u: str
    v: str


STANDARD_WIND_NAMES = [
    WindNames(
        *(
            height + name
            for name in ("wind_speed", "wind_direction", "u_component_of_wind", "v_component_of_wind")
        )
    )
    for height in ("", "10m_", "100m_")
]


def find_wind_names(variable: str, names: list[str]) -> WindNames | None:
    """Return the names of the wind that `variable` belongs to, preferring the spellings in `names`."""
    for wind in STANDARD_WIND_NAMES:
        if any(is_related(name, variable) for name in wind):
            return WindNames(
                *(
                    next((candidate for candidate in (variable, *names) if is_related(name, candidate)), name)
                    for name in wind
                )
            )
    return None


def add_wind_components(requested: list[str]) -> list[str]:
    """Return `requested` and the other variables from which its winds can be derived."""
    wind_variables = [name for variable in requested for name in find_wind_names(variable, requested) or ()]
    return list(dict.fromkeys([*requested, *wind_variables]))
