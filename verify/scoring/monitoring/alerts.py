"""The alert record, and the table that is written as tables/alerts.csv."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
import pandas as pd

AlertKind = Literal[
    "missing_run", "late_run", "missing_truth", "late_truth", "non_finite", "coverage", "outlier", "shift"
]
# An alert stays active until its source has data for a time that is at least this much later.
ACTIVE_DURATION = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Alert:
    system: str  # a forecast system, or "truth"
    variable: str
    init: np.datetime64  # the valid time, for the truth
    kind: AlertKind
    message: str
    active: bool
    truth: str | None  # the truth's name, if the recipe has several truths


def build_alert_table(alerts: Iterable[Alert]) -> pd.DataFrame:
    """Return one row for each system, variable, time and kind, in the order of time."""
    table = pd.DataFrame(map(vars, alerts), columns=[field.name for field in fields(Alert)])
    table = table.astype({"init": "M8[s]", "active": bool}).sort_values(
        ["init", "active"], ascending=[True, False], kind="stable"
    )
    return table.drop_duplicates(["system", "variable", "truth", "init", "kind"], ignore_index=True)


def split_by_time_of_day(times: np.ndarray) -> list[np.ndarray]:
    """Return the indices of `times` for each time of day, since 00 and 06 UTC runs differ systematically."""
    return list(pd.Series(times).groupby(times - times.astype("M8[D]")).indices.values())
