"""Inference of a table column's role, such as station or valid time, from its name."""

import re
from collections.abc import Iterable, Mapping

from verify.sources.coordinate_names import NameScope, get_names_by_role

ROLE_ABBREVIATIONS = {"latitude": "lat", "longitude": "lon"}
# The column names of each role, in order of precedence.
COMMON_NAMES = {
    ROLE_ABBREVIATIONS.get(role, role): names for role, names in get_names_by_role(NameScope.TABLES).items()
}
OBSERVATION_COLUMN_NAMES = ("obs", "observation", "observations", "observed", "truth")
NAME_WITH_UNITS = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]")


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def split_units(heading: str) -> tuple[str, str | None]:
    """Split a heading such as "rain (mm)" into the name and the units."""
    match = NAME_WITH_UNITS.fullmatch(heading)
    return (match[1], match[2].strip()) if match else (heading, None)


def find_column_name(requested: str, names: Iterable[str]) -> str | None:
    """Return the only name that matches `requested`, exactly or else after normalization, or None."""
    names = list(names)
    for candidate in (requested, split_units(requested)[0]):
        for normalize in (str, str.lower, normalize_column_name):
            if len(matches := [name for name in names if normalize(name) == normalize(candidate)]) == 1:
                return matches[0]
    return None


def infer_column_roles(names: Iterable[str], configured_roles: Mapping[str, str]) -> dict[str, str]:
    """Map roles to columns. `configured_roles`, by column name, take precedence over COMMON_NAMES."""
    names = list(names)
    role_by_column = {
        column: ROLE_ABBREVIATIONS.get(role, role)
        for name, role in configured_roles.items()
        if (column := find_column_name(name, names))
    }
    roles = {role: name for name, role in role_by_column.items() if role in COMMON_NAMES}
    column_by_normalized_name = {
        normalize_column_name(name).removesuffix("utc"): name
        for name in reversed(names)
        if name not in role_by_column
    }
    for role, common_names in COMMON_NAMES.items():
        candidates = [
            column_by_normalized_name[word]
            for word in map(normalize_column_name, common_names)
            if word in column_by_normalized_name and column_by_normalized_name[word] not in roles.values()
        ]
        if candidates and role not in roles:
            roles[role] = candidates[0]
    return roles
