"""Alerts on absent runs and truth fields, from the inventory of what each source had before pairing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.case_index import CaseIndex, format_time
from verify.recipe.pairing import TRUTH
from verify.scoring.monitoring.alerts import ACTIVE_DURATION, Alert, AlertKind, split_by_time_of_day
from verify.scoring.monitoring.schedule import find_missing_times
from verify.store.manifest import StoredVariable
from verify.store.variable_union import CaseMasks

# A field is expected if most of this many earlier deliveries at the same time of day had it.
FIELD_HISTORY_COUNT = 30


@dataclass(frozen=True, eq=False)
class Deliveries:
    """The times at which one source has any field of a variable: initial times, or the truth's times."""

    source: str
    variable: StoredVariable
    times: np.ndarray
    absent_counts: np.ndarray  # (time,): the expected fields that are absent
    field_counts: np.ndarray  # (time,): the fields that are present
    missing_times: np.ndarray  # the scheduled times with no field

    @classmethod
    def from_mask(
        cls, source: str, variable: StoredVariable, times: np.ndarray, mask: np.ndarray, end: np.datetime64
    ) -> "Deliveries":
        """Summarize the (time, field) `mask`. Times up to `end` are due."""
        is_delivered = mask.any(axis=1)
        delivered_times, mask = times[is_delivered], mask[is_delivered]
        absent_counts = np.zeros(len(mask), int)
        for rows in split_by_time_of_day(delivered_times):
            history = pd.DataFrame(mask[rows][:, ~mask[rows].all(axis=0)], dtype=float)
            is_expected = history.rolling(FIELD_HISTORY_COUNT, min_periods=1).mean().shift() > 0.5
            absent_counts[rows] = (is_expected & (history == 0)).sum(axis=1)
        missing_times = find_missing_times(delivered_times, end)
        if source == TRUTH:
            # The inventory knows the truth only at the valid times of forecasts.
            missing_times = missing_times[np.isin(missing_times, times)]
        return cls(source, variable, delivered_times, absent_counts, mask.sum(axis=1), missing_times)

    def iter_alerts(self, newest_time: np.datetime64) -> Iterator[Alert]:
        """Yield the alerts. `newest_time` is the newest initial time of any system."""
        noun, last_time = "truth" if self.source == TRUTH else "run", self.times[-1]
        late_kind: AlertKind = "late_truth" if self.source == TRUTH else "late_run"
        missing_kind: AlertKind = "missing_truth" if self.source == TRUTH else "missing_run"

        def make_alert(time: np.datetime64, kind: AlertKind, problem: str) -> Alert:
            is_active = bool(time > min(last_time, newest_time) - ACTIVE_DURATION)
            message = f"The {noun} of {format_time(time)} {problem}."
            return Alert(self.source, self.variable.name, time, kind, message, is_active, self.variable.truth)

        for time in self.missing_times:
            if time > last_time:
                yield make_alert(
                    time, late_kind, f"has not arrived; the newest is of {format_time(last_time)}"
                )
            else:
                yield make_alert(time, missing_kind, "is missing")
        for index in np.flatnonzero(self.absent_counts):
            absent_count = self.absent_counts[index]
            problem = f"lacks {absent_count} of {absent_count + self.field_counts[index]} fields"
            yield make_alert(self.times[index], missing_kind, problem)


def decode_case_masks(variable: StoredVariable) -> CaseMasks:
    """Return the inventory of `variable`. Without one, all sources have the stored initial times."""
    if variable.inventory:
        return CaseMasks.from_inventories([variable.inventory])
    axes = tuple(np.array(axis) for axis in (variable.inits, variable.leads, variable.levels))
    systems = {name: np.broadcast_to(rows, variable.shape) for name, rows in variable.availability.items()}
    return CaseMasks(axes, np.ones(variable.shape, bool), (0, 0), systems)


def reduce_by_valid_time(
    inits: np.ndarray, leads: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct valid times, and the maximum of the (init, lead, level) `values` at each."""
    valid_times = CaseIndex.from_product(inits, leads, np.zeros(1)).valid_time
    maxima = pd.DataFrame(values.reshape(len(valid_times), -1)).groupby(valid_times).max()
    return maxima.index.to_numpy("M8[s]"), maxima.to_numpy()


def list_deliveries(
    variable: StoredVariable, systems: list[str], run_end: np.datetime64, truth_end: np.datetime64
) -> list[Deliveries]:
    """Return the deliveries of `systems` and the truth, which are due up to `run_end` and `truth_end`."""
    masks = decode_case_masks(variable)
    inits, leads = masks.axes[0].astype("M8[s]"), masks.axes[1].astype(variable.lead_times.dtype)
    deliveries = [
        Deliveries.from_mask(name, variable, inits, masks.systems[name].reshape(len(inits), -1), run_end)
        for name in systems
        if name in masks.systems and masks.systems[name].any()
    ]
    valid_times, is_observed = reduce_by_valid_time(inits, leads, masks.truth)
    return [*deliveries, Deliveries.from_mask(TRUTH, variable, valid_times, is_observed, truth_end)]


def build_availability_table(deliveries: list[Deliveries], alerts: pd.DataFrame) -> pd.DataFrame:
    """Return, for each source and day, the numbers of complete, partial and missing deliveries."""
    keys = ["system", "variable", "truth", "init"]
    delivered = pd.concat(
        pd.DataFrame(
            dict(zip(keys, (item.source, item.variable.name, item.variable.truth, item.times), strict=True))
        )
        for item in deliveries
    ).assign(is_delivered=True, is_flagged=False)
    flagged = alerts.loc[~alerts["kind"].isin(["outlier", "shift"]), keys]
    rows = pd.concat([delivered, flagged.assign(is_delivered=False, is_flagged=True)])
    rows = rows.fillna({"truth": ""}).groupby(keys, sort=False, as_index=False).any()
    counts = pd.DataFrame(
        {
            "system": rows["system"],
            "date": rows["init"].dt.floor("D"),
            "complete": ~rows["is_flagged"],
            "partial": rows["is_flagged"] & rows["is_delivered"],
            "missing": ~rows["is_delivered"],
        }
    )
    return counts.groupby(["system", "date"], as_index=False).sum()
