"""The lead time at which a score crosses a limit, and the hours gained over the baseline."""

from typing import Any

import numpy as np
import pandas as pd

from verify.core.errors import InputError, suggest_alternative
from verify.metrics.base import get_registered_metrics
from verify.recipe.significance import CrossingConfig

CURVE_KEYS = ["system", "variable", "truth", "level", "region", "stratum"]
CURVE_KEYS += ["metric", "threshold", "window", "options"]
GAIN_COLUMNS = ["hours_gained", "hours_gained_lower", "hours_gained_upper"]
RESULT_COLUMNS = ["limit", "lead_hours", "baseline_lead_hours", *GAIN_COLUMNS, "note"]
INPUT_COLUMNS = ["lead_hours", "value", "baseline_value", "gain", "gain_lower", "gain_upper"]


def find_first_crossing(hours: np.ndarray, excess: np.ndarray) -> float:
    """Return the interpolated lead time at which `excess` first rises through zero, or NaN."""
    hours, excess = hours[~np.isnan(excess)], excess[~np.isnan(excess)]
    beyond = np.flatnonzero(excess >= 0)
    if not len(beyond) or excess[0] > 0:
        return np.nan
    around = slice(max(beyond[0] - 1, 0), beyond[0] + 1)
    return float(np.interp(0, excess[around], hours[around]))


def build_crossing_table(scores: pd.DataFrame, crossings: list[CrossingConfig]) -> pd.DataFrame:
    """Return one row for each limit and each curve of a score over lead time."""
    frames, keys = [], [*CURVE_KEYS, *(["condition"] if "condition" in scores else [])]
    for crossing in crossings:
        rows = scores[scores["metric"] == crossing.metric]
        scored_variables = rows["variable"].unique()
        if unknown := [name for name in crossing.variables or () if name not in scored_variables]:
            raise InputError(
                f'crossings: "{unknown[0]}" has no {crossing.metric}. '
                f"{suggest_alternative(unknown[0], scored_variables)}"
            )
        if crossing.variables:
            rows = rows[rows["variable"].isin(crossing.variables)]
        curves = list(rows.groupby(keys, dropna=False, sort=False).indices.values())
        curves.sort(key=lambda curve: curve[0])
        numbers, better = (
            rows[INPUT_COLUMNS].to_numpy(float),
            get_registered_metrics()[crossing.metric].better,
        )
        labels = rows[keys].iloc[[curve[0] for curve in curves]].reset_index(drop=True)
        for limit in crossing.limits:
            results = pd.DataFrame([_compute_crossing(numbers[curve], limit, better) for curve in curves])
            frames.append(labels.assign(limit=limit).join(results))
    table = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return table.reindex(columns=[*keys, *RESULT_COLUMNS])


def _compute_crossing(numbers: np.ndarray, limit: float, better: str | float | None) -> dict[str, Any]:
    """Return the crossing columns for one curve, whose `numbers` have the columns `INPUT_COLUMNS`."""
    hours, value, baseline, gain, lower, upper = numbers[np.argsort(numbers[:, 0])].T
    is_decreasing = better == "higher" or (isinstance(better, int | float) and limit < better)
    excess, baseline_excess = (
        (limit - curve if is_decreasing else curve - limit) for curve in (value, baseline)
    )
    lead, baseline_lead = find_first_crossing(hours, excess), find_first_crossing(hours, baseline_excess)
    # Shifting the system's curve to each limit of the gain's interval gives the interval of the lead time.
    leads = np.array([lead, *(find_first_crossing(hours, excess + gain - end) for end in (lower, upper))])
    note = None
    if np.isnan(hours).all():
        note = "monthly leads have no hours"
    elif np.isnan(excess).all():
        note = "no score"
    elif np.isnan(lead):
        note = (
            "beyond the limit at the first lead" if (excess > 0).any() else "within the limit at every lead"
        )
    gained = dict(zip(GAIN_COLUMNS, leads - baseline_lead, strict=True))
    return {"lead_hours": lead, "baseline_lead_hours": baseline_lead, **gained, "note": note}
