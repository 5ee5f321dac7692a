"""The `monitor` key: named dates, the limits of alerts, and the cells that the monitoring page draws."""

import re
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from verify.core.validators import OneOrMany
from verify.recipe.base import ConfigModel
from verify.recipe.durations import Duration, Lead
from verify.recipe.periods import strip_utc_suffix

MAX_NAMED_DATES = 100


def normalize_time(value: object) -> str:
    """Return a date or a time in UTC as ISO 8601 text, or raise `ValueError`."""
    text = strip_utc_suffix(str(value).strip())
    try:
        if re.match(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?$", text):
            return str(np.datetime64(text).astype("M8[s]"))
    except ValueError:
        pass
    raise ValueError(f'"{value}" is not a date. Write it in UTC, like 2020-06-30 or 2020-06-30 12:00.')


Time = Annotated[str, BeforeValidator(normalize_time)]


class MonitorConfig(ConfigModel):
    dates: dict[str, Time] = Field(
        default={},
        max_length=MAX_NAMED_DATES,
        description="Named dates, such as model upgrades. The change in the gain is tested across each.",
    )
    window: Duration = Field(default="30d", description="The length of the running mean.")
    false_alert_rate: float = Field(
        default=0.02, gt=0, le=0.2, description="The nominal fraction of days with a false score alert."
    )
    reference_start: Time | None = Field(
        default=None, description="Runs from this date on are not compared with earlier runs."
    )
    max_coverage_drop: float = Field(
        default=0.1, gt=0, le=1, description="The fraction of the usual points or members that may be absent."
    )
    truth_delay: Duration = Field(default="1d", description="The time after which a truth field is late.")
    run_delay: Duration = Field(
        default="12h", description="The time after which a run is late, if judged against the clock."
    )
    variables: OneOrMany[str] = Field(default=[], description="The variables that the page draws.")
    levels: OneOrMany[float] = Field(default=[], description="The levels that the page draws.")
    regions: OneOrMany[str] = Field(default=[], description="The regions that the page draws.")
    leads: OneOrMany[Lead] = Field(default=[], description="The lead times that the page draws.")
    metrics: OneOrMany[str] = Field(default=[], description="The metrics that the page draws.")
    conditions: OneOrMany[str] = Field(default=[], description="The conditions that the page draws.")


class MonitorKeys(ConfigModel):
    monitor: MonitorConfig = Field(
        default_factory=MonitorConfig, description="The settings of  wxverify monitor."
    )
