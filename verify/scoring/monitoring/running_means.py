"""The running means that the monitoring page draws, and the choice of their cells."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, format_duration, sample_evenly
from verify.core.errors import InputError, suggest_alternative
from verify.metrics.base import MetricSpec
from verify.metrics.conditions import WHOLE_SAMPLE
from verify.recipe.durations import parse_duration
from verify.recipe.schema import Recipe
from verify.scoring.monitoring.score_alerts import select_tested_scores
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.tester import SignificanceTester
from verify.store.manifest import StoredVariable

DEFAULT_CELL_COUNT, MAX_CELL_COUNT = 8, 48
# The running mean is evaluated at up to this many initial times.
MAX_WINDOW_COUNT = 240


@dataclass(frozen=True)
class DrawnCell:
    variable_key: str
    score: MetricSpec
    lead: int  # an index into the variable's lead times
    level: float
    region: str
    condition: str

    def find_index(self, variable: StoredVariable) -> int:
        """Return the index among the cells of `variable`, which can be a subset of the levels."""
        indices = (self.lead, variable.levels.index(self.level), list(variable.regions).index(self.region))
        return int(np.ravel_multi_index(indices, (*variable.shape[1:], len(variable.regions))))


@dataclass(frozen=True, eq=False)
class CellHistory:
    """One cell's tables. Each has the columns `system`, `init`, `value`, `mean`, `lower` and `upper`."""

    cell: pd.Series  # the columns that identify the cell, with `label`, `units` and `variable_units`
    scores: pd.DataFrame
    gains: pd.DataFrame


def select_drawn_cells(
    variables: list[StoredVariable], scores: dict[str, list[MetricSpec]], recipe: Recipe
) -> list[DrawnCell]:
    """Return the cells that `recipe.monitor` selects, with every field before any second lead or score."""
    config, ranked = recipe.monitor, []
    valid_values: dict[str, list[object]] = {
        "variables": [variable.name for variable in variables],
        "levels": [level for variable in variables for level in variable.levels if level != NO_LEVEL],
        "regions": [region for variable in variables for region in variable.regions],
        "leads": [format_duration(lead) for variable in variables for lead in variable.lead_times],
        "metrics": [score.metric.name for specs in scores.values() for score in specs],
        "conditions": [WHOLE_SAMPLE, *recipe.conditions],
    }
    for key, valid in valid_values.items():
        for value in (item for item in getattr(config, key) if item not in valid):
            suggestion = suggest_alternative(str(value), list(dict.fromkeys(map(str, valid))))
            raise InputError(f'monitor: {key}: the store has no scores for "{value}". {suggestion}')
    for variable in (item for item in variables if item.name in (config.variables or [item.name])):
        leads = [n for n, lead in enumerate(variable.lead_times) if format_duration(lead) in config.leads]
        if not config.leads:
            leads = list(
                dict.fromkeys([int(np.argmax(np.array(variable.leads) > 0)), len(variable.leads) - 1])
            )
        specs = [score for score in scores[variable.key] if score.metric.name in config.metrics]
        if not config.metrics:
            specs = select_tested_scores(scores[variable.key]) or scores[variable.key]
        levels = [
            level for level in variable.levels if not config.levels or level in (NO_LEVEL, *config.levels)
        ]
        regions = [name for name in config.regions or list(variable.regions)[:1] if name in variable.regions]
        for (i, score), (j, lead), (k, level), region, condition in itertools.product(
            enumerate(specs),
            enumerate(leads),
            enumerate(levels),
            regions,
            config.conditions or [WHOLE_SAMPLE],
        ):
            ranked.append(((i, j, k), DrawnCell(variable.key, score, lead, level, region, condition)))
    count = MAX_CELL_COUNT if any(getattr(config, key) for key in valid_values) else DEFAULT_CELL_COUNT
    return [cell for _, cell in sorted(ranked, key=lambda item: item[0])[:count]]


def compute_cell_history(
    cell: pd.Series,
    index: int,
    inits: np.ndarray,
    score: MetricSpec,
    estimates: dict[str, ScoreEstimate],
    recipe: Recipe,
) -> CellHistory:
    """Return the scores of the cell `index`, with those of the pooled sums of each trailing window."""
    ends = np.unique(sample_evenly(np.arange(len(inits)), MAX_WINDOW_COUNT))
    starts = np.searchsorted(inits, inits[ends] - parse_duration(recipe.monitor.window), side="right")
    # Each window is a cell of its own. Shorter windows are padded with zero sums, at the index -1.
    rows = starts + np.arange(max((ends - starts).max(), 0) + 1)[:, None]
    rows = np.where(rows <= ends, rows, -1)

    def gather_windows(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.concatenate([values[:, index], np.zeros_like(values[:1, index])])[rows])

    def build_table(system: str, values: np.ndarray, *running: np.ndarray) -> pd.DataFrame:
        means = pd.DataFrame(dict(zip(("mean", "lower", "upper"), running, strict=True)), ends)
        return pd.DataFrame({"system": system, "init": inits, "value": values}).join(means)

    samples = {name: item.sample for name, item in estimates.items() if item.sample.used[index].any()}
    windows = {
        name: replace(
            estimates[name],
            sample=SampleSums.from_sums(
                sample.sums.map_arrays(gather_windows), gather_windows(sample.informative.T)
            ),
        )
        for name, sample in samples.items()
    }
    cell_sums = {
        name: sample.sums.map_arrays(lambda values: values[:, index]) for name, sample in samples.items()
    }
    tester = SignificanceTester(recipe.significance.model_copy(update={"test": "spectral"}))
    scores, gains, baseline = [], [], recipe.baseline
    for system, window in windows.items():
        is_used, interval = samples[system].used[index], tester.test_value(window, score.metric.bounds)
        values = np.where(is_used, score(cell_sums[system]), np.nan)
        scores.append(
            build_table(system, values, score(window.sample.pooled), interval.lower, interval.upper)
        )
        if baseline and baseline != system and baseline in windows and score.metric.better is not None:
            pair = PairedEstimate(window, windows[baseline])
            values = np.where(is_used, pair.compute_gain(cell_sums[system], cell_sums[baseline]), np.nan)
            interval = tester.test_gain(pair)
            gains.append(build_table(system, values, pair.gain.value, interval.lower, interval.upper))
    return CellHistory(cell, *(pd.concat(tables) if tables else pd.DataFrame() for tables in (scores, gains)))
