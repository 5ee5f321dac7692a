"""Variable aliases: the names that data centres use for one quantity, and name matching across sources."""

import difflib
import re
from collections import Counter
from collections.abc import Collection
from functools import cache

from verify.core.errors import format_list

PRECIPITATION_AMOUNT_NAMES = (
    "tp total_precipitation precipitation precip rain rainfall apcp pcp acrr precipitation_amount "
    "precip_accum precip_amount prcp rr tp01 tp03 tp06 tp12 tp24"
)
PRECIPITATION_RATE_NAMES = (
    "pr prate tprate mtpr avg_tprate rate preciprate precip_rate precip_intensity precipitation_rate "
    "precipitation_flux rain_rate rainrate rainfall_rate lwe_precipitation_rate mean_total_precipitation_rate"
)
ALIAS_GROUPS = [
    frozenset(names.split())
    for names in (
        "2t t2m t2 2m_temperature tas tmp2m t_2m temperature_2m air_temperature_2m temp2m",
        "2d d2m 2m_dewpoint_temperature td2m td_2m dewpoint_2m",
        "10u u10 u10m 10m_u_component_of_wind uas x_wind_10m u_10m ugrd10m",
        "10v v10 v10m 10m_v_component_of_wind vas y_wind_10m v_10m vgrd10m",
        "100u u100 u100m 100m_u_component_of_wind",
        "100v v100 v100m 100m_v_component_of_wind",
        "10si si10 ws10 ws10m s10m 10m_wind_speed sfcwind wind_speed_10m",
        "100si si100 ws100 ws100m 100m_wind_speed wind_speed_100m",
        "10wdir wdir10 d10m 10m_wind_direction wind_direction_10m",
        "ws wind_speed",
        "wdir wind_direction wind_from_direction",
        "msl prmsl mslp slp psl pmsl mean_sea_level_pressure air_pressure_at_sea_level "
        "air_pressure_at_mean_sea_level",
        "sp psfc surface_pressure surface_air_pressure",
        "sst tos sea_surface_temperature",
        "skt skin_temperature tsk",
        "tcc clt total_cloud_cover cloud_area_fraction",
        "tcwv pwat prw total_column_water_vapour",
        "t ta temperature air_temperature",
        "u ua u_component_of_wind eastward_wind ugrd uwnd x_wind",
        "v va v_component_of_wind northward_wind vgrd vwnd y_wind",
        "q hus specific_humidity spfh",
        "r hur relative_humidity",
        "td dpt dewpoint dew_point dewpoint_temperature dew_point_temperature",
        "2r r2 r2m rh2m hurs 2m_relative_humidity",
        "2sh sh2 q2m huss 2m_specific_humidity",
        "vo vorticity relative_vorticity",
        "d divergence",
        "z geopotential",
        "gh zg hgt geopotential_height",
        "dbzh reflectivity mergedreflectivityqccomposite",
        PRECIPITATION_AMOUNT_NAMES,
        PRECIPITATION_RATE_NAMES,
    )
]
ALIASES_BY_NAME = {name: group for group in ALIAS_GROUPS for name in group}
# For each name, the names of the quantities that differ from it only by a unit conversion.
CONVERTIBLE_NAMES = {
    name: ALIASES_BY_NAME[a] | ALIASES_BY_NAME[b]
    for a, b in (("tp", "pr"), ("z", "gh"))
    for name in ALIASES_BY_NAME[a] | ALIASES_BY_NAME[b]
}

# A whole lower-case name that denotes precipitation, including the names in station archives.
PRECIPITATION_PATTERN = r".*((?<!ter)rain|precip|prcp|pcp).*|tp|prec|ppt|pr|prate|rr+|p\d\d[im]"
# Also its components (convective, large-scale, snowfall), and abbreviations within a longer name.
PRECIPITATION_LIKE = re.compile(rf"{PRECIPITATION_PATTERN}|.*(prec|prate|snowfall).*|cp|lsp|sf")

DIRECTION_PATTERN = re.compile(
    r"direction(?![a-z])|wdir|wind_?dir|^(dd|dd10m?|d10m|wd|wd10m?|mwd|drct)$", re.IGNORECASE
)

# In ECMWF forecasts these variables are accumulated since the initial time.
ECMWF_TOTALS = (
    "tp", "cp", "lsp", "sf", "csf", "lsf", "ro", "sro", "ssro", "e", "pev", "es", "smlt", "sund",
    "sshf", "slhf", "ssrd", "strd", "ssr", "str", "tsr", "ttr", "ssrc", "strc", "tsrc", "ttrc", "tisr",
    "fdir", "ewss", "nsss",
)  # fmt: skip


def get_alias_groups(name: str) -> list[Collection[str]]:
    """Return three widening sets of lower-case names: `name`, its synonyms and its convertible names."""
    lower_name = name.lower()
    return [{lower_name}, ALIASES_BY_NAME.get(lower_name, ()), CONVERTIBLE_NAMES.get(lower_name, ())]


def is_related(name: str, other: str) -> bool:
    """Return whether the names denote the same quantity, or quantities that a unit conversion relates."""
    return any(other.lower() in group for group in get_alias_groups(name))


def get_synonyms(name: str) -> set[str]:
    """Return `name` and its synonyms, in lower case."""
    return {alias for group in get_alias_groups(name)[:2] for alias in group}


def is_synonym(name: str, other: str) -> bool:
    return other.lower() in get_synonyms(name)


@cache
def infer_height_from_name(name: str) -> float | None:
    """Return the height above ground in metres that a known name implies, such as 2 for tas."""
    matches = (re.match(r"(\d+)m_", other) for other in ALIASES_BY_NAME.get(name.lower(), ()))
    return next((float(match[1]) for match in matches if match), None)


@cache
def has_no_height(name: str) -> bool:
    """Return whether `name` denotes a quantity of the surface or of the whole column."""
    return any(is_related(other, name) for other in ("tp", "msl", "sp", "sst", "skt", "tcc", "tcwv"))


def is_direction(name: str) -> bool:
    """Return whether `name` denotes the direction of wind, waves or a current."""
    return bool(DIRECTION_PATTERN.search(name))


def is_precipitation(name: str) -> bool:
    """Return whether `name` is a known alias of the total precipitation amount or rate."""
    return is_related("tp", name)


def is_precipitation_like(name: str) -> bool:
    """Return whether `name` suggests precipitation or a component of it, such as rain_24h or snowfall.

    This also accepts names such as precipitable_water, so use `is_precipitation` where the name alone
    decides whether values are changed.
    """
    return is_precipitation(name) or bool(PRECIPITATION_LIKE.fullmatch(name.lower()))


def is_different_quantity(name: str, other: str) -> bool:
    """Return whether both names are known and denote quantities that no unit conversion relates."""
    # A name without a height, such as temperature, may be that of the same quantity at any height.
    groups = [ALIASES_BY_NAME.get(text.lower(), frozenset()) for text in (name, other)]
    quantities = [{re.sub(r"^\d+m_", "", alias) for alias in group} for group in groups]
    is_generic = (
        None in (infer_height_from_name(name), infer_height_from_name(other))
        and quantities[0] & quantities[1]
    )
    return all(groups) and not is_related(name, other) and not is_generic


def _is_misspelling(name: str, other: str) -> bool:
    """Return whether the names differ only in case, separators, doubled letters or a typo in a long word."""
    if name.lower() in ALIASES_BY_NAME and not is_related(name, other):
        return False
    words, other_words = (re.findall(r"[a-z]+|\d+", text.lower()) for text in (name, other))
    if len({re.sub(r"([a-z])\1", r"\1", "".join(parts)) for parts in (words, other_words)}) == 1:
        return True
    return len(words) == len(other_words) and all(
        word == other_word
        or (
            min(len(word), len(other_word)) >= 5
            and difflib.SequenceMatcher(None, word, other_word).ratio() > 0.85
        )
        for word, other_word in zip(words, other_words, strict=True)
    )


def suggest_variable(name: str, available: Collection[str]) -> str:
    """Return a sentence that suggests an available name of the same quantity, or else lists them all.

    A merely similar name is not suggested, because it often denotes another quantity.
    """
    for other in available:
        if is_related(name, other) or _is_misspelling(name, other):
            return f'Did you mean "{other}"?'
    return f"Available variables: {format_list(dict.fromkeys(available), 60)}."


def match_variable_names(
    requested: list[str], available: list[str]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Match each requested name that is not available to an available alias.

    Returns:
        The unique matches, and the candidates of each requested name whose match is ambiguous.
    """
    matches: dict[str, str] = {}
    ambiguous: dict[str, list[str]] = {}
    for group_index in range(3):
        unmatched = [name for name in available if name not in requested and name not in matches.values()]
        candidates = {
            name: [other for other in unmatched if other.lower() in get_alias_groups(name)[group_index]]
            for name in requested
            if name not in available and name not in matches and name not in ambiguous
        }
        candidate_counts = Counter(other for others in candidates.values() for other in others)
        for name, others in candidates.items():
            if len(others) == 1 and candidate_counts[others[0]] == 1:
                matches[name] = others[0]
            elif others:
                ambiguous[name] = others
    return matches, ambiguous
