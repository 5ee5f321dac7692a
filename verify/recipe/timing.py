"""The keys that select times and levels, and control how valid times and accumulations are matched."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, field_validator

from verify.core.accumulation import ResettingAccumulation
from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel, make_text_validator
from verify.recipe.durations import Duration, parse_accumulation_period, parse_lead
from verify.recipe.periods import ALL_TIMES, ScoredPeriod, get_period_bounds, is_valid_time_period


def parse_leads(text: str) -> tuple[np.timedelta64, np.timedelta64, np.timedelta64 | None]:
    """Return the first lead, the last lead and the step of "6h to 10d every 12h", "6h to 10d" or "6h"."""
    span, *step = text.split(" every ", 1)
    ends = span.split(" to ", 1)
    first, last, *steps = parsed = [parse_lead(part.strip()) for part in (ends[0], ends[-1], *step)]
    if len({lead.dtype for lead in parsed}) > 1 or last < first or not all(steps):
        raise ValueError(f'"{text}" is not a range of leads. Write it like 12h to 10d every 12h.')
    return first, last, steps[0] if steps else None


def _validate_scored_window(text: str) -> str:
    if isinstance(parse_accumulation_period(text), ResettingAccumulation):
        raise ValueError(f'"{text}" has no fixed length. Give a duration like 6h, or since-init.')
    return text


class TimingKeys(ConfigModel):
    period: ScoredPeriod | None = Field(
        None, description="The first and last initial time, a year or month, all, last 30d, or valid 2020-06."
    )
    init_hours: OneOrMany[Annotated[int, Field(ge=0, le=23)]] | None = Field(None, min_length=1)
    leads: OneOrMany[Annotated[str, make_text_validator(parse_leads)]] | None = Field(
        None, min_length=1, description="Each a lead, or a range like 12h to 10d every 12h."
    )
    levels: OneOrMany[float] | None = Field(None, min_length=1, description="In hPa.")
    window: dict[str, Annotated[str, AfterValidator(_validate_scored_window)]] = Field(
        {}, description="The accumulation period of scored values, or since-init, by variable."
    )
    tolerance: Duration | None = Field(
        None, description="The maximum difference between a truth's timestamp and a valid time."
    )

    @field_validator("window", mode="before")
    @classmethod
    def _require_window_variable(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(f"name the variable, like  window: {{rain: {value}}}.")
        return value

    def is_in_period(self, inits: np.ndarray) -> np.ndarray:
        """Return a mask of the `inits` that can have a case in the period."""
        first, end = get_period_bounds(self.period or [ALL_TIMES])
        return np.asarray((inits < end) & ((inits >= first) | is_valid_time_period(self.period)))
