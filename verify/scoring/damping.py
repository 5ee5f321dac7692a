"""Detection of RMSE gains that damping the baseline toward the climatology would also give.

With anomalies a (system), a₀ (baseline) and b (truth), the baseline has the system's activity when a₀ is
multiplied by k = √(⟨a²⟩ / ⟨a₀²⟩). Its mean squared error is then k²⟨a₀²⟩ − 2k⟨a₀b⟩ + ⟨b²⟩.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from verify.core.errors import format_list
from verify.metrics.anomalies import AnomalyMoments
from verify.metrics.base import Array, Sums
from verify.planning import DAMPING_METRICS
from verify.scoring.cells import flatten_cell_axes
from verify.scoring.comparison import ColumnValues
from verify.store.reader import VariableSums

# The note of a flagged cell. Cards read it from scores.csv.
DAMPING_NOTE = "damping the baseline gives this gain"
# A gain is flagged if damping gives at least this fraction of it.
MIN_EXPLAINED_FRACTION = 0.9


def _compute_scaled_rmse(moments: Sums, factor: Array | float = 1.0) -> Array:
    squared = factor**2 * moments.forecast - 2 * factor * moments.product + moments.truth
    return np.sqrt(np.maximum(squared, 0) / moments.weight)


def find_damping_gains(system: Sums, baseline: Sums) -> Array:
    """Return a mask of the cells whose gain damping explains, from (init, cell) anomaly moments."""
    is_paired = (system.weight > 0) & (baseline.weight > 0)
    system, baseline = (
        moments.map_arrays(lambda values: values.sum(axis=0, where=is_paired))
        for moments in (system, baseline)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        factor = np.sqrt(system.forecast / system.weight / (baseline.forecast / baseline.weight))
        baseline_rmse = _compute_scaled_rmse(baseline)
        gain = baseline_rmse - _compute_scaled_rmse(system)
        damping_gain = baseline_rmse - _compute_scaled_rmse(baseline, factor)
    return (factor < 1) & (gain > 0) & (damping_gain >= MIN_EXPLAINED_FRACTION * gain)


def add_damping_notes(columns: ColumnValues, stored: VariableSums) -> ColumnValues:
    """Return the `columns` of one system and score, with `DAMPING_NOTE` in the cells that it applies to."""
    if columns["metric"] not in DAMPING_METRICS or "gain" not in columns:
        return columns
    keys = [(columns[role], AnomalyMoments().key) for role in ("system", "baseline")]
    if any(key not in stored.sums for key in keys):
        return columns
    is_flagged = find_damping_gains(*(flatten_cell_axes(stored.sums[key]) for key in keys))
    notes = np.asarray(columns["note"], str)
    flagged_notes = np.char.strip(np.char.add(notes, f"; {DAMPING_NOTE}"), "; ")
    return columns | {"note": np.where(is_flagged & (columns["gain"] > 0), flagged_notes, notes)}


def select_damping_rows(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the flagged rows, except those in which the test found no clear gain."""
    rows = scores[scores["metric"].isin(DAMPING_METRICS) & (scores["verdict"] != "unclear")]
    return rows[rows["note"].astype("string").str.contains(DAMPING_NOTE, na=False, regex=False)]


def describe_damping(scores: pd.DataFrame) -> Iterator[str]:
    """Yield a remark for each system with flagged gains."""
    for (system, baseline), rows in select_damping_rows(scores).groupby(["system", "baseline"], sort=False):
        cells = "1 cell" if len(rows) == 1 else f"{len(rows):,} cells"
        yield (
            f"{system} is smoother than {baseline}: damping {baseline} to the same activity would also "
            f"give the RMSE gain in {cells} ({format_list(rows['variable'].unique(), 6)})."
        )
