"""Each cell's gain and p-value under every specification: a choice of sample, pooling and test."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from verify.core.case_index import format_time
from verify.core.diagnostics import collect_diagnostics
from verify.metrics.base import MetricSpec, Sums
from verify.recipe.schema import Recipe
from verify.recipe.studies import RobustnessConfig
from verify.scoring.cells import assign_cell_families, build_sample_sums, compute_sample_columns
from verify.scoring.curves import build_parameter_columns
from verify.scoring.strata import SEASONS, build_strata
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.tester import SignificanceTester
from verify.store.reader import VariableSums
from verify.studies.scope import ROW_COLUMNS, SCORE_COLUMNS, list_oriented_scores

CELL_COLUMNS = ["system", *ROW_COLUMNS, "region", *SCORE_COLUMNS]
CHOICE_COLUMNS = ["sample", "pooling", "test"]
ALL_TIMES, WITHOUT_ONE_CASE = "all times", "without 1 case"
POOLED_SUMS, MEAN_OF_SCORES = "pooled sums", "mean of scores"
# For the alternative tests: this many draws resolve p-values finely enough to detect a changed verdict.
ALTERNATIVE_DRAW_COUNT = 500


@dataclass(frozen=True, eq=False)
class SpecificationResults:
    """Arrays with dimensions (specification, cell), NaN where a specification cannot be tested."""

    cells: pd.DataFrame
    gain: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.gain, self.lower, self.upper, self.p_value

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        cells = pd.concat([part.cells for part in parts], ignore_index=True)
        return cls(cells, *map(np.hstack, zip(*(part.arrays for part in parts), strict=True)))

    def select_cells(self, mask: np.ndarray) -> Self:
        return type(self)(self.cells[mask], *(values[:, mask] for values in self.arrays))


def _get_excluded_case_counts(config: RobustnessConfig) -> dict[str, int]:
    counts = {WITHOUT_ONE_CASE: 1}
    if config.cases > 1:
        counts[f"without {config.cases} cases"] = config.cases
    return counts


def list_specifications(recipe: Recipe, config: RobustnessConfig) -> pd.DataFrame:
    """Return a row for each specification. The first is the one that the scorecard uses."""
    samples = [
        ALL_TIMES,
        "first half",
        "second half",
        *(f"without {season}" for season in SEASONS),
        *_get_excluded_case_counts(config),
    ]
    tests = dict.fromkeys([recipe.significance.test, *config.tests])
    combinations = itertools.product(samples, (POOLED_SUMS, MEAN_OF_SCORES), tests)
    return pd.DataFrame(combinations, columns=CHOICE_COLUMNS)


def iter_specification_results(
    variable_sums: VariableSums, selected: np.ndarray, recipe: Recipe, config: RobustnessConfig
) -> Iterator[SpecificationResults]:
    """Yield the results of each score and system in the cells of the (lead, level) mask `selected`."""
    variable, baseline = variable_sums.variable, recipe.baseline
    families, specifications = assign_cell_families(variable), list_specifications(recipe, config)
    with collect_diagnostics():
        seasons = [stratum for stratum in build_strata(variable, ["season"]) if stratum.kind]
    for spec in list_oriented_scores(variable, recipe, config.metrics):
        samples = build_sample_sums(variable_sums, spec.statistic)
        # A stepwise metric has no linear contributions by which to rank the cases.
        if baseline not in samples or spec.metric.is_stepwise:
            continue
        for system in (name for name in samples if name != baseline):
            columns = compute_sample_columns(variable_sums, system, np.ones(len(variable.leads), bool))
            columns |= {"truth": variable.truth, "metric": spec.metric.name, "options": spec.variant or None}
            cells = pd.DataFrame(columns | build_parameter_columns(spec, variable, len(columns["lead"])))
            is_available = selected & variable.availability[system]
            is_requested = np.repeat(is_available.ravel(), len(variable.regions))
            is_requested &= samples[baseline].time_count > 0
            # A cell is tested together with its whole family, as on the scorecard.
            is_tested = np.isin(families, families[is_requested])
            if not is_tested.any():
                continue
            pair_sums = [_select_cell_sums(samples[name].sums, is_tested) for name in (system, baseline)]
            lead_indices = np.flatnonzero(is_tested) // (len(variable.levels) * len(variable.regions))
            season_masks = {season.label: season.case_mask[:, lead_indices] for season in seasons}
            tester = SignificanceTester(
                recipe.significance,
                variable.init_times,
                families[is_tested],
                max_lead=variable.lead_times.max(),
            )
            results = _evaluate_specifications(
                cells.loc[is_tested, CELL_COLUMNS],
                spec,
                pair_sums,
                season_masks,
                tester,
                specifications,
                config,
            )
            yield results.select_cells(is_requested[is_tested])


def _select_cell_sums(sums: Sums, cell_mask: np.ndarray) -> Sums:
    return sums.map_arrays(lambda values: values[:, cell_mask])


def _evaluate_specifications(
    cells: pd.DataFrame,
    spec: MetricSpec,
    pair_sums: list[Sums],
    season_masks: dict[str, np.ndarray],
    tester: SignificanceTester,
    specifications: pd.DataFrame,
    config: RobustnessConfig,
) -> SpecificationResults:
    testers = {
        test: replace(
            tester, config=tester.config.model_copy(update={"test": test, "draws": ALTERNATIVE_DRAW_COUNT})
        )
        for test in config.tests
    }
    testers[tester.config.test] = tester
    full_pair = _build_pair(spec, pair_sums, np.ones((len(tester.inits), len(cells)), bool), POOLED_SUMS)
    ranked_inits = _rank_inits_by_influence(full_pair, tester)
    sample_masks = _build_sample_masks(full_pair.used.T, season_masks, ranked_inits, config)
    arrays = np.full((4, len(specifications), len(cells)), np.nan)
    for (sample, pooling), rows in specifications.groupby(["sample", "pooling"], sort=False):
        if sample in sample_masks:
            pair = _build_pair(spec, pair_sums, sample_masks[str(sample)], str(pooling))
            for index, test in zip(rows.index, rows["test"], strict=True):
                inference = testers[test].test_gain(pair)
                arrays[:, index] = pair.gain.value, inference.lower, inference.upper, inference.p_value
    most_influential = [format_time(tester.inits[index]) for index in ranked_inits[:, 0]]
    return SpecificationResults(cells.assign(most_influential=most_influential), *arrays)


def _rank_inits_by_influence(pair: PairedEstimate, tester: SignificanceTester) -> np.ndarray:
    """Return indices of initial times with dimensions (cell, rank).

    For a significant gain, the times that support it come first. Otherwise the times that change it by the
    largest amount come first.
    """
    contributions = pair.gain.contributions
    is_significant = tester.test_gain(pair).p_value < 1 - tester.config.levels[0] / 100
    support = contributions * np.sign(pair.gain.value)[:, None]
    influence = np.where(is_significant[:, None], support, np.abs(contributions))
    return np.argsort(-np.where(pair.used, influence, -np.inf), axis=1, kind="stable")


def _build_sample_masks(
    is_used: np.ndarray,
    season_masks: dict[str, np.ndarray],
    ranked_inits: np.ndarray,
    config: RobustnessConfig,
) -> dict[str, np.ndarray]:
    """Return the (init, cell) mask of each choice of sample."""
    is_first_half = np.cumsum(is_used, axis=0) <= is_used.sum(axis=0) / 2
    masks = {
        ALL_TIMES: is_used,
        "first half": is_used & is_first_half,
        "second half": is_used & ~is_first_half,
    }
    if len(season_masks) > 1:
        masks |= {f"without {season}": is_used & ~mask for season, mask in season_masks.items()}
    ranks = np.argsort(ranked_inits, axis=1).T
    return masks | {
        name: is_used & (ranks >= count) for name, count in _get_excluded_case_counts(config).items()
    }


def _build_pair(spec: MetricSpec, pair_sums: list[Sums], mask: np.ndarray, pooling: str) -> PairedEstimate:
    """Return the estimates of the system and the baseline on the initial times of an (init, cell) mask."""
    pair_sums = [
        sums.map_arrays(lambda values: values * mask.reshape(mask.shape + (1,) * (values.ndim - 2)))
        for sums in pair_sums
    ]
    if pooling == POOLED_SUMS:
        samples = (SampleSums.from_sums(sums, spec.statistic.find_informative(sums)) for sums in pair_sums)
        return PairedEstimate(*(ScoreEstimate.from_score(sample, spec) for sample in samples))
    scores = np.array([spec.compute_comparable(sums) for sums in pair_sums])
    is_defined = np.isfinite(scores).all(axis=0) & mask
    samples = (
        SampleSums.from_sums(Sums(total=np.where(is_defined, values, 0), count=is_defined.astype(float)))
        for values in scores
    )
    estimates = (
        replace(
            ScoreEstimate.from_score(sample, spec),
            compute=_compute_mean,
            is_stepwise=False,
            perfect=None,
            loss_exponent=1,
        )
        for sample in samples
    )
    return PairedEstimate(*estimates)


def _compute_mean(sums: Sums) -> np.ndarray:
    return sums.total / np.where(sums.count > 0, sums.count, np.nan)
