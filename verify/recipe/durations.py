"""Parsing of durations, lead times and accumulation periods, such as "10min", "3mo" and "since-init"."""

import re
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from verify.core.accumulation import SINCE_INIT, AccumulationPeriod, ResettingAccumulation
from verify.core.case_index import format_duration
from verify.recipe.base import make_text_validator

SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 604800),
}


def get_unit_seconds(unit: str) -> int | None:
    """Return the seconds in a singular or plural time unit, or None if `unit` is unknown."""
    word = unit.strip().lower()
    return SECONDS_PER_UNIT.get(word) or (
        SECONDS_PER_UNIT.get(word.removesuffix("s")) if len(word) > 2 else None
    )


def parse_duration(text: str) -> np.timedelta64:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([A-Za-z]+)", text.strip())
    seconds = get_unit_seconds(match[2]) if match else None
    if match is None or seconds is None:
        raise ValueError(f'"{text}" is not a duration. Write it like 10min, 6h or 2d.')
    return np.timedelta64(round(float(match[1]) * seconds), "s")


def parse_accumulation_period(text: str) -> AccumulationPeriod:
    """Parse a duration, "since-init", or "resets every 6h" with an optional offset such as "from 3h"."""
    normalized_text = re.sub(r"[\s_-]+", " ", text.strip().lower())
    if normalized_text == "since init":
        return SINCE_INIT
    is_resetting = normalized_text.startswith("resets every ")
    period, _, first_reset = normalized_text.removeprefix("resets every ").partition(" from ")
    try:
        length = parse_duration(period if is_resetting else text)
        offset = parse_duration(first_reset or "0h")
    except ValueError:
        length = np.timedelta64(0, "s")
    if not length:
        raise ValueError(f'"{text}" is not a window. Write it like 10min, 6h, since-init or resets every 6h.')
    return ResettingAccumulation(length, offset % length) if is_resetting else length


def parse_lead(text: str) -> np.timedelta64:
    """Parse a lead time. Unlike a duration, it can be negative or in calendar months or years."""
    sign, magnitude = -1 if text.startswith("-") else 1, text.lstrip("+-")
    if months := re.fullmatch(r"(\d{1,6})\s*(mo|months?|y|yr|years?)", magnitude.lower()):
        return np.timedelta64(sign * int(months[1]) * (12 if months[2][0] == "y" else 1), "M")
    return sign * parse_duration("0h" if magnitude == "0" else magnitude)


Duration = Annotated[str, make_text_validator(parse_duration)]
# A lead time, normalized to the notation of the score table.
Lead = Annotated[str, AfterValidator(lambda text: format_duration(parse_lead(text)))]
