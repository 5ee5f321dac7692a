"""Coordinates that come from a file's name or from the recipe instead of the file's content."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from verify.core.errors import InputError
from verify.recipe.durations import parse_lead
from verify.recipe.filename_patterns import compile_pattern
from verify.recipe.sources import SourceConfig

DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:[T_.-]?t?(\d\d)(?:[:_-]?(\d\d)(?:[:_-]?(\d\d))?)?)?(?!\d)"
)
FORECAST_HOUR = re.compile(r"(?<=[._-])f(\d{2,3})(?=[._-]|$)")


@dataclass(frozen=True)
class ConfiguredCoordinates:
    """The coordinates of one file that the source's keys `filename`, `init` and `lead` set."""

    init: np.datetime64 | None = None
    lead: np.timedelta64 | None = None
    time: np.datetime64 | None = None
    member: str | None = None
    level: float | None = None


def get_configured_coordinates(path: str | None, source: SourceConfig) -> ConfiguredCoordinates:
    # Keyed by role and then by directive or unit, because part of a date may be in a directory name.
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    if source.filename and path:
        pattern, groups = compile_pattern(source.filename)
        match = pattern.search(Path(path).as_posix())
        if match is None:
            raise InputError(
                f"the file name does not match  filename: {source.filename}  "
                "Correct the pattern, or narrow the path."
            )
        for (role, directive), text in zip(groups, match.groups(), strict=True):
            parts[role][directive] = text

    def parse_time(role: str) -> np.datetime64 | None:
        text, directive = " ".join(parts[role].values()), " ".join(parts[role])
        try:
            return np.datetime64(datetime.strptime(text, directive), "s") if text else None
        except ValueError:
            raise InputError(
                f'"{text}" in the file name is not a date like {directive}. Correct the key filename.'
            ) from None

    leads = [parse_lead(number + unit) for unit, number in parts["lead"].items()]
    return ConfiguredCoordinates(
        init=np.datetime64(source.init, "s") if source.init else parse_time("init"),
        lead=np.sum(leads) if leads else parse_lead(source.lead) if source.lead else None,
        time=parse_time("time"),
        member=parts["member"].get(""),
        level=float(parts["level"][""]) if parts["level"] else None,
    )


def parse_filename_date(path: str | None) -> np.datetime64 | None:
    """Return the date in the file name, or None unless it contains exactly one."""
    matches = DATE.findall(Path(path).name) if path else []
    try:
        (parts,) = matches
        return np.datetime64(datetime.strptime("".join(parts).ljust(14, "0"), "%Y%m%d%H%M%S"), "s")
    except ValueError:
        return None


def parse_filename_lead(path: str | None) -> np.timedelta64 | None:
    """Return the lead time in a file name that contains exactly one token such as f024."""
    matches = FORECAST_HOUR.findall(Path(path).name) if path else []
    return np.timedelta64(int(matches[0]) * 3600, "s") if len(matches) == 1 else None


def has_filename_hour(path: str | None) -> bool:
    """Return whether the date in the file name includes an hour."""
    return any(parts[3] for parts in DATE.findall(Path(path or "").name))
