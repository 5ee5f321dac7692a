"""The parameters of a score, such as its threshold, and the curves of statistics, such as spectra."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from verify.core.case_index import NO_LEVEL, is_monthly
from verify.metrics.base import MetricSpec, Statistic, format_setting
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums


def build_parameter_columns(score: MetricSpec, variable: StoredVariable, cell_count: int) -> dict[str, Any]:
    """Return the threshold, window and axis units as the grid and the data determined them.

    The cells are in (lead, level, region) order.
    """
    axes = variable.statistics[score.statistic.key]
    threshold: Any = getattr(score.statistic, "threshold", np.nan)
    if isinstance(threshold, str):
        # A percentile that varies by location or system has no single value.
        by_level = axes["threshold"].values if "threshold" in axes else np.nan
        threshold = np.resize(np.repeat(by_level, len(variable.regions)), cell_count)
    window = axes["window"].values[0] if "window" in axes else getattr(score.statistic, "window", np.nan)
    columns = {"threshold": threshold, "window": window}
    if score.metric.units.startswith("["):
        columns["units"] = axes[score.metric.units.strip("[]")].units
    return columns


def get_curve_parameters(statistic: Statistic) -> tuple[dict[str, list[float]], str]:
    """Return the parameters that are dimensions of a statistic's curves, and a name suffix for the others."""
    dimensions, suffix = {}, ""
    for name, value in vars(statistic).items():
        if name in ("threshold", "window") and not isinstance(value, str):
            dimensions[name] = [value]
        elif value != getattr(type(statistic), name, None):
            suffix += f"_{name}_{format_setting(value)}".replace(" ", "_").replace(",", "_")
    return dimensions, suffix


def iter_curves(stored: VariableSums, scores: list[MetricSpec]) -> Iterator[xr.DataArray]:
    """Yield each system's curves, pooled over initial times, on the dimensions of scores.nc."""
    variable, leads = stored.variable, stored.variable.lead_times
    lead_dim = "lead_months" if is_monthly(leads) else "lead_hours"
    cell_coords = {
        lead_dim: leads.astype(float) if is_monthly(leads) else leads / np.timedelta64(1, "h"),
        "level": np.where(np.array(variable.levels) == NO_LEVEL, np.nan, variable.levels),
        "region": list(variable.regions),
    }
    truth = {"truth": [variable.truth]} if variable.truth else {}
    for statistic in dict.fromkeys(score.statistic for score in scores):
        parameter_coords, suffix = get_curve_parameters(statistic)
        for system in variable.availability:
            if (sums := stored.sums.get((system, statistic.key))) is None:
                continue
            with np.errstate(divide="ignore", invalid="ignore"):
                curves = statistic.compute_curves(sums.map_arrays(lambda values: values.sum(axis=0)))
            for name, curve in curves.items():
                axes = variable.statistics[statistic.key] | dict(curve.coordinates)
                coords = cell_coords | {
                    axis: (axis, axes[axis].values, {"units": axes[axis].units}) for axis in curve.axes
                }
                array = xr.DataArray(curve.values, coords, list(coords), name + suffix)
                yield array.expand_dims(
                    {"system": [system], "variable": [variable.name], **truth, **parameter_coords}
                )
