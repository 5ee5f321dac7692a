"""The scores of each initial time, month and year, for every cell."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, format_duration, is_monthly
from verify.metrics.base import MetricSpec, Sums
from verify.recipe.schema import Recipe
from verify.scoring.curves import build_parameter_columns
from verify.scoring.score_table import CELL_KEYS
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.store.manifest import StoredVariable

# The columns that identify a cell in scores.csv.
CELL_COLUMNS = [*CELL_KEYS, "stratum", "truth", "lead", "options"]
PERIOD_UNITS = {"month": "M", "year": "Y"}
MAX_CHUNK_ROWS = 500_000


def list_cell_columns(recipe: Recipe) -> list[str]:
    """Return `CELL_COLUMNS`, and `condition` if the recipe has conditions."""
    return [*CELL_COLUMNS, "condition"] if recipe.conditions else CELL_COLUMNS


def build_cell_table(variable: StoredVariable, score: MetricSpec, system: str) -> pd.DataFrame:
    """Return `CELL_COLUMNS` for the cells of `variable`, in (lead, level, region) order."""
    leads, levels = variable.lead_times, np.array(variable.levels)
    lead, level, region = np.indices((len(leads), len(levels), len(variable.regions))).reshape(3, -1)
    columns = {
        "system": system,
        "variable": variable.name,
        "level": np.where(levels == NO_LEVEL, np.nan, levels)[level],
        "region": np.array(list(variable.regions), object)[region],
        "lead_hours": np.nan if is_monthly(leads) else (leads / np.timedelta64(1, "h"))[lead],
        "metric": score.metric.name,
        "stratum": "all",
        "truth": variable.truth,
        "lead": np.array([format_duration(step) for step in leads], object)[lead],
        "options": score.variant or None,
    }
    return pd.DataFrame(columns | build_parameter_columns(score, variable, len(lead)))[CELL_COLUMNS]


@dataclass(frozen=True, eq=False)
class ScoreSeries:
    """One system's score in a set of cells, with each initial time scored alone."""

    cells: pd.DataFrame
    inits: np.ndarray
    values: np.ndarray  # (init, cell); NaN where the case was not scored or the score is undefined

    @classmethod
    def from_estimate(
        cls, cells: pd.DataFrame, inits: np.ndarray, score: MetricSpec, estimate: ScoreEstimate
    ) -> "ScoreSeries":
        return cls(cells, inits, np.where(estimate.sample.used.T, score(estimate.sample.sums), np.nan))

    def iter_tables(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of tables/time_series.csv, in chunks that bound the memory."""
        step = max(1, MAX_CHUNK_ROWS // len(self.inits))
        for start in range(0, len(self.cells), step):
            values = self.values[:, start : start + step].T
            cell, time = np.nonzero(~np.isnan(values))
            yield self.cells.iloc[start + cell].assign(init=self.inits[time], value=values[cell, time])


def build_period_table(
    cells: pd.DataFrame,
    inits: np.ndarray,
    score: MetricSpec,
    estimate: ScoreEstimate,
    baseline: ScoreEstimate | None,
) -> pd.DataFrame:
    """Return the scores of each month and year of initial times, from their pooled sums."""
    frames = []
    for name, unit in PERIOD_UNITS.items():
        periods, starts = np.unique(inits.astype(f"M8[{unit}]"), return_index=True)
        counts = np.add.reduceat(estimate.sample.used.astype(int), starts, axis=1)
        pooled = _pool_periods(estimate, starts)
        columns = {"value": score(pooled)}
        if baseline:
            baseline_pooled = _pool_periods(baseline, starts)
            columns["baseline_value"] = score(baseline_pooled)
            if score.metric.better is not None:
                columns["gain"] = PairedEstimate(estimate, baseline).compute_gain(pooled, baseline_pooled)
        cell, period = np.nonzero(counts)
        frames.append(
            cells.iloc[cell].assign(
                pooled_by=name,
                period=periods.astype(str)[period],
                n_times=counts[cell, period],
                **{key: values[period, cell] for key, values in columns.items()},
            )
        )
    return pd.concat(frames)


def _pool_periods(estimate: ScoreEstimate, starts: np.ndarray) -> Sums:
    return estimate.sample.sums.map_arrays(lambda values: np.add.reduceat(values, starts))
