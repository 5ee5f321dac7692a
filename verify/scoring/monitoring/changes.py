"""Tests of the change in the gain over the baseline across the recipe's named dates.

The gain is estimated on each side of a date with the spectral test, which allows for autocorrelation. The
sides are treated as independent, so the half-widths of their intervals add in quadrature (Zou and Donner
2008, Statistics in Medicine 27). The p-value is from the t distribution that has that interval.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from verify.recipe.schema import Recipe
from verify.scoring.cells import assign_cell_families
from verify.scoring.monitoring.series import list_cell_columns
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.inference import ALPHA
from verify.significance.multiple_testing import CORRECTIONS
from verify.significance.tester import SignificanceTester
from verify.store.manifest import StoredVariable

# Each side extends this far from the date, or to the next named date.
MAX_SIDE_LENGTH = np.timedelta64(365, "D")
CHANGE_COLUMNS = ["n_before", "n_after", "gain_before", "gain_after"]
CHANGE_COLUMNS += ["change", "change_lower", "change_upper", "p_value", "q_value", "verdict"]
DEGREES_OF_FREEDOM = np.geomspace(1000, 1, 100)


def _select_times(estimate: ScoreEstimate, mask: np.ndarray) -> ScoreEstimate:
    sums = estimate.sample.sums.map_arrays(lambda values: values[mask])
    return replace(estimate, sample=SampleSums.from_sums(sums, estimate.sample.informative.T[mask]))


def iter_change_tables(
    cells: pd.DataFrame, variable: StoredVariable, pair: PairedEstimate, recipe: Recipe
) -> Iterator[pd.DataFrame]:
    """Yield the change across each named date that has initial times on both sides."""
    inits, dates = variable.init_times, np.array(list(recipe.monitor.dates.values()), "M8[s]")
    config = recipe.significance.model_copy(update={"test": "spectral"})
    for name, date in zip(recipe.monitor.dates, dates, strict=True):
        start = max([date - MAX_SIDE_LENGTH, *dates[dates < date]])
        stop = min([date + MAX_SIDE_LENGTH, *dates[dates > date]])
        masks = (inits >= start) & (inits < date), (inits >= date) & (inits < stop)
        if not all(mask.any() for mask in masks):
            continue
        sides = [
            PairedEstimate(_select_times(pair.system, mask), _select_times(pair.baseline, mask))
            for mask in masks
        ]
        families, max_lead = assign_cell_families(variable), variable.lead_times.max()
        results = [
            SignificanceTester(config, inits[mask], families, max_lead=max_lead).test_gain(side)
            for mask, side in zip(masks, sides, strict=True)
        ]
        before, after = (side.gain.value for side in sides)
        half_width = np.hypot(*((result.upper - result.lower) / 2 for result in results))
        error = np.hypot(*(result.standard_error for result in results))
        quantiles = stdtrit(DEGREES_OF_FREEDOM, 1 - ALPHA / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            degrees_of_freedom = np.interp(np.nan_to_num(half_width / error), quantiles, DEGREES_OF_FREEDOM)
            statistic = np.abs(after - before) / half_width * stdtrit(degrees_of_freedom, 1 - ALPHA / 2)
        table = cells.assign(
            name=name,
            date=date,
            n_before=sides[0].system.sample.time_count,
            n_after=sides[1].system.sample.time_count,
            gain_before=before,
            gain_after=after,
            change=after - before,
            change_lower=after - before - half_width,
            change_upper=after - before + half_width,
            p_value=2 * stdtr(degrees_of_freedom, -statistic),
        )
        yield table[table["change"].notna()]


def build_change_table(frames: list[pd.DataFrame], recipe: Recipe) -> pd.DataFrame:
    """Concatenate `frames`, and add verdicts that are adjusted for the cells of each date and system."""
    columns = ["name", "date", *list_cell_columns(recipe), *CHANGE_COLUMNS]
    if not frames:
        return pd.DataFrame(columns=columns)
    table, adjust = pd.concat(frames, ignore_index=True), CORRECTIONS[recipe.significance.multiplicity][0]
    q_values = table.groupby(["name", "system"])["p_value"].transform(lambda rows: adjust(rows.to_numpy()))
    conditions = [q_values.isna(), q_values >= ALPHA, table["change"] > 0]
    verdicts = np.select(conditions, ["untested", "unclear", "better"], "worse")
    return table.assign(q_value=q_values, verdict=verdicts)[columns]
