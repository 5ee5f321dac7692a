"""The cells whose verdict changes with the sample, the pooling, the test or the threshold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from verify.core.errors import InputError
from verify.recipe.studies import RobustnessConfig
from verify.scoring.results import ScoringResult
from verify.significance.multiple_testing import CORRECTIONS
from verify.store.reader import Store
from verify.studies.robustness.specification_curve import (
    CELL_COLUMNS,
    WITHOUT_ONE_CASE,
    SpecificationResults,
    iter_specification_results,
    list_specifications,
)
from verify.studies.scope import MAX_FIELDS_SHOWN, iter_scoped_sums, validate_metric_selection

# Verdicts are held in float arrays as these codes, with NaN for an untested cell.
VERDICT_NAMES = {1: "better", -1: "worse", 0: "unclear"}
# The ways in which a verdict can change, most severe first.
FLIP_KINDS = ("reverses", "fades", "appears")


@dataclass(frozen=True, eq=False)
class RobustnessFindings:
    cells: pd.DataFrame  # a row for each cell that the scorecard tests
    flips: pd.DataFrame  # the cells whose verdict changes, most severe first
    choices: pd.DataFrame  # the effect of each single choice on each system
    curves: list[pd.DataFrame]  # the gain under each specification, for the cells that are plotted
    specification_count: int


def run_robustness_study(
    store: Store, result: ScoringResult, config: RobustnessConfig
) -> RobustnessFindings | None:
    """Return the findings, or None if no cell can be tested."""
    recipe = result.recipe
    if recipe.baseline is None:
        raise InputError("studies: robustness: verdicts need a baseline. Add  baseline  to the recipe.")
    validate_metric_selection("robustness", config.metrics, recipe)
    parts = [
        part
        for variable_sums, selected in iter_scoped_sums(store, recipe, config, "robustness")
        for part in iter_specification_results(variable_sums, selected, recipe, config)
    ]
    if not any(np.isfinite(part.p_value[0]).any() for part in parts):
        return None
    results, specifications = SpecificationResults.from_parts(parts), list_specifications(recipe, config)
    verdicts = _compute_verdicts(results, result)
    verdicts_by_choice = _get_single_choice_verdicts(specifications, verdicts)
    threshold_verdicts = _get_adjacent_threshold_verdicts(results.cells, verdicts[0])
    verdicts_by_choice |= threshold_verdicts
    cells = _classify_cells(
        results.cells, np.vstack([verdicts, *threshold_verdicts.values()]), verdicts_by_choice
    )
    flips = cells[cells["flip"].isin(FLIP_KINDS)]
    severity = flips["flip"].map(FLIP_KINDS.index)
    flips = flips.iloc[np.lexsort((flips["agreement"], flips["hangs_on"].isna(), severity))]
    plotted_cells = [*flips.index, *cells.index.difference(flips.index)][:MAX_FIELDS_SHOWN]
    return RobustnessFindings(
        cells=cells,
        flips=flips.reset_index(drop=True),
        choices=_count_flips_by_choice(results.cells, verdicts[0], verdicts_by_choice),
        curves=[_build_curve(results, verdicts, specifications, cell) for cell in plotted_cells],
        specification_count=np.isfinite(verdicts).any(axis=1).sum(),
    )


def _build_row_keys(table: pd.DataFrame, columns: list[str]) -> pd.Index:
    """Return a key for each row that is equal where `columns` are equal, whatever their dtypes."""
    rows = table[columns].astype(
        {name: float for name in ("level", "threshold", "window") if name in columns}
    )
    return pd.Index([repr(row) for row in rows.astype(object).where(rows.notna(), None).values.tolist()])


def _compute_verdicts(results: SpecificationResults, result: ScoringResult) -> np.ndarray:
    """Return (specification, cell) verdicts, corrected over all of a system's cells as on the scorecard."""
    config, scores = result.recipe.significance, result.scores
    adjust_p_values = CORRECTIONS[config.multiplicity][0]
    is_varied = _build_row_keys(scores, CELL_COLUMNS).isin(_build_row_keys(results.cells, CELL_COLUMNS))
    is_varied = scores["stratified_by"].isna() & is_varied
    q_values = np.full(results.p_value.shape, np.nan)
    for system, indices in results.cells.groupby("system").indices.items():
        fixed_p_values = scores.loc[~is_varied & (scores["system"] == system), "p_value"].dropna().to_numpy()
        for specification, p_values in enumerate(results.p_value[:, indices]):
            q_values[specification, indices] = adjust_p_values(np.r_[p_values, fixed_p_values])[
                : len(indices)
            ]
    verdicts = np.sign(results.gain) * (q_values < (100 - config.levels[0]) / 100)
    return np.where(np.isnan(q_values), np.nan, verdicts)


def _get_single_choice_verdicts(specifications: pd.DataFrame, verdicts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the verdicts of the specifications that differ from the scorecard's in one choice."""
    differs = specifications != specifications.iloc[0]
    return {
        specifications.loc[index, differs.loc[index]].item(): verdicts[index]
        for index in np.flatnonzero(differs.sum(axis=1) == 1)
        if np.isfinite(verdicts[index]).any()
    }


def _get_adjacent_threshold_verdicts(cells: pd.DataFrame, card_verdicts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the verdicts at the scorecard's next lower and higher thresholds, since no others are stored."""
    series_keys = _build_row_keys(cells, [name for name in CELL_COLUMNS if name != "threshold"])
    events = pd.DataFrame(
        {"series": series_keys, "threshold": cells["threshold"].astype(float), "verdict": card_verdicts}
    )
    series = events.dropna(subset="threshold").sort_values("threshold").groupby("series")["verdict"]
    adjacent = {
        name: series.shift(step).reindex(cells.index).to_numpy(float)
        for name, step in (("lower threshold", 1), ("higher threshold", -1))
    }
    return {name: verdicts for name, verdicts in adjacent.items() if np.isfinite(verdicts).any()}


def _classify_cells(
    cells: pd.DataFrame, verdicts: np.ndarray, verdicts_by_choice: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Return the tested cells with the kind of change in their verdict, and the choices that cause it."""
    card_verdicts = verdicts[0]
    better, worse, unclear = ((verdicts == code).sum(axis=0) for code in VERDICT_NAMES)
    conditions = [
        (better > 0) & (worse > 0),
        (card_verdicts != 0) & (unclear > 0),
        (card_verdicts == 0) & (better + worse > 0),
    ]
    is_changed = {
        choice: np.isfinite(values) & (values != card_verdicts)
        for choice, values in verdicts_by_choice.items()
    }
    classified = cells[CELL_COLUMNS].assign(
        verdict=pd.Series(card_verdicts).map(VERDICT_NAMES),
        flip=np.select(conditions, FLIP_KINDS, ""),
        agreement=(verdicts == card_verdicts).sum(axis=0) / np.maximum(better + worse + unclear, 1),
        better=better,
        worse=worse,
        unclear=unclear,
        changed_by=[
            ", ".join(name for name, mask in is_changed.items() if mask[cell]) for cell in cells.index
        ],
        hangs_on=cells["most_influential"].where(
            is_changed.get(WITHOUT_ONE_CASE, np.zeros(len(cells), bool))
        ),
    )
    return classified[np.isfinite(card_verdicts)]


def _count_flips_by_choice(
    cells: pd.DataFrame, card_verdicts: np.ndarray, verdicts_by_choice: dict[str, np.ndarray]
) -> pd.DataFrame:
    rows = []
    for system, indices in cells.groupby("system", sort=False).indices.items():
        for choice, verdicts in verdicts_by_choice.items():
            tested = indices[np.isfinite(card_verdicts[indices] + verdicts[indices])]
            before, after = card_verdicts[tested], verdicts[tested]
            masks = (before * after < 0, (before != 0) & (after == 0), (before == 0) & (after != 0))
            counts = {kind: mask.sum() for kind, mask in zip(FLIP_KINDS, masks, strict=True)}
            rows.append({"system": system, "choice": choice, "cells": len(tested)} | counts)
    return pd.DataFrame(rows)


def _build_curve(
    results: SpecificationResults, verdicts: np.ndarray, specifications: pd.DataFrame, cell: int
) -> pd.DataFrame:
    identifiers = results.cells.loc[[cell] * len(specifications), CELL_COLUMNS].reset_index(drop=True)
    curve = pd.concat([identifiers, specifications], axis=1).assign(
        gain=results.gain[:, cell],
        gain_lower=results.lower[:, cell],
        gain_upper=results.upper[:, cell],
        verdict=pd.Series(verdicts[:, cell]).map(VERDICT_NAMES),
    )
    return curve.dropna(subset="verdict")
