"""Value conventions in a variable's metadata: whether values are differences, and the sign of a flux."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

Direction = Literal["upward", "downward"]

NCEP_CENTRE, ECMWF_CENTRE = 7, 98
DIFFERENCE = re.compile(
    r"anom(?!aly[ _-]correct)|difference|depression|increment|tendency|standard[ _](error|deviation)|"
    r"change_over_time|(?<![a-z])(spread|std|stdev|stddev|diff|delta|dtr|dpd)(?![a-z])|"
    r"(diurnal|temperature)[ _]range|^(ssta|2ta|t2a|t2ma|mx2ta|mn2ta|2da|skta)$",
    re.IGNORECASE,
)
DISPERSION_METHOD = re.compile(r": *(standard_deviation|range)\b")
# ECMWF's vertical fluxes are positive downward, whatever standard name a converter has attached.
ECMWF_NET_FLUXES = re.compile(
    r"e|es|pev|ie|mer|mper|[sm][sl]hf|msshf|mslhf|ishf|avg_(ishf|slhtf|ie)|[st][st]rc?|m[st]n[sl]wrf"
)
RADIATION = re.compile(r"welling|radiati|solar|(short|long)[ _-]?wave")
# No longwave radiation enters the top of the atmosphere, so the outgoing flux is a net flux.
NET_RADIATION = re.compile(r"(?<![a-z])net(?![a-z])|outgoing[ _]long")
# Names in CMIP, WRF and NCEP output that are positive upward.
UPWARD_FLUXES = ("hfss", "hfls", "hfx", "qfx", "shtfl", "lhtfl", "evspsbl", "rlut", "olr")


@dataclass(frozen=True)
class Convention:
    """How to interpret values beyond their units. None means that the metadata do not specify it."""

    # Whether values are differences, to which the offset between temperature scales does not apply.
    is_difference: bool | None = None
    positive: Direction | None = None
    # Whether the variable is one-way radiation, which is not the negative of the opposite stream.
    is_one_way: bool = False


UNSPECIFIED_CONVENTION = Convention()


def read_convention(name: str, attrs: Mapping[str, Any], *, is_ecmwf: bool = False) -> Convention:
    """Read the convention of the variable `name` from its CF attributes, or else from its name."""
    standard_name, long_name, metadata, units, methods, positive = (
        str(attrs.get(key) or "").strip().lower()
        for key in ("standard_name", "long_name", "units_metadata", "units", "cell_methods", "positive")
    )
    is_difference = None
    if match := re.search(r"temperature: *(difference|on_scale)", metadata):
        is_difference = match[1] == "difference"
    elif DISPERSION_METHOD.search(methods) or any(
        DIFFERENCE.search(text) for text in (name, standard_name, long_name.partition("(")[0], units)
    ):
        is_difference = True

    # Zarr copies of ERA5 keep ECMWF's name in the attribute short_name.
    ecmwf_name = str(attrs.get("GRIB_shortName", name) if is_ecmwf else attrs.get("short_name", ""))
    description = standard_name or long_name
    directions = (
        positive,
        "down" if ECMWF_NET_FLUXES.fullmatch(ecmwf_name) else "",
        _find_direction(standard_name),
        _find_direction(long_name),
        "up" if name.lower() in UPWARD_FLUXES or "water_evapo" in standard_name else "",
    )
    direction = next((text for text in directions if text.startswith(("up", "down"))), None)
    return Convention(
        is_difference,
        None if direction is None else "upward" if direction.startswith("up") else "downward",
        bool(RADIATION.search(description)) and not NET_RADIATION.search(description),
    )


@cache
def infer_convention(name: str, units: str | None) -> Convention:
    """Return the convention of a variable that has no attributes but `units`."""
    return read_convention(name, {"units": units})


@cache
def infer_grib_convention(name: str, centre: int | None) -> Convention:
    """Return the convention of a GRIB parameter, whose sign depends on the originating centre."""
    is_upward = centre == NCEP_CENTRE and re.fullmatch(r"(avg_)?([si]shf|slhf|slhtf)", name)
    return read_convention(name, {"positive": "up" if is_upward else None}, is_ecmwf=centre == ECMWF_CENTRE)


def _find_direction(description: str) -> str:
    """Return "up" or "down" if a standard name or long name states exactly one of them."""
    words = description.replace("_", " ").replace("outgoing", "upward").replace("incoming", "downward")
    if match := re.search(r"positive[ :=]+(up|down)|\b(up|down)(?:wards?)? (?:is )?positive", words):
        return match[1] or match[2]
    directions = set(re.findall(r"\b(up|down)(?:wards?|welling)\b", words))
    return directions.pop() if len(directions) == 1 else ""


def get_relative_sign(convention: Convention, reference: Convention) -> int | None:
    """Return the factor that gives values the sign of `reference`, or None for opposite one-way streams."""
    if None in (convention.positive, reference.positive) or convention.positive == reference.positive:
        return 1
    return None if convention.is_one_way or reference.is_one_way else -1
