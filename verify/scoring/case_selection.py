"""Selection of the initial times that the case studies show, from the stored sums."""

from collections.abc import Iterator

import numpy as np

from verify.core.case_index import sample_evenly
from verify.metrics.base import MetricSpec
from verify.metrics.study_statistics import TruthAmounts
from verify.recipe.figures import CASE_SELECTORS, parse_case_time
from verify.recipe.schema import Recipe
from verify.scoring.figure_selection import FigureSelection, select_figures
from verify.store.case_files import CaseRequest
from verify.store.reader import Store

MAX_ANIMATION_FRAMES = 18


def select_case_study_fields(selections: list[FigureSelection]) -> list[FigureSelection]:
    """Return the first selection of each field that has case sums, since a map shows every region."""
    by_field: dict[str, FigureSelection] = {}
    for selection in selections:
        if selection.list_stored_statistics("cases"):
            by_field.setdefault(selection.field_name, selection)
    return list(by_field.values())


def list_ranking_scores(selection: FigureSelection) -> list[MetricSpec]:
    """Return the stored scores that can rank cases, in the recipe's order."""
    return [
        spec
        for spec in selection.recipe.list_metric_specs(selection.variable.name)
        if spec.statistic.key in selection.variable.statistics and spec.metric.better in ("lower", "higher")
    ]


def build_case_request(
    selection: FigureSelection, init: np.datetime64, lead_indices: np.ndarray, reasons: str = ""
) -> CaseRequest:
    systems = [name for name in selection.systems if name not in selection.recipe.probabilities]
    return CaseRequest(selection.variable, selection.level, systems, init, lead_indices, reasons)


def iter_case_requests(store: Store, recipe: Recipe) -> Iterator[CaseRequest]:
    """Yield the cases whose fields the recipe's case studies need."""
    if "cases" not in recipe.requested_figures:
        return
    for selection in select_case_study_fields(select_figures(store, recipe)[0]):
        lead_indices = np.union1d(
            sample_evenly(selection.scored_leads, MAX_ANIMATION_FRAMES), selection.leads
        )
        for init_index, reasons in select_cases(selection).items():
            init = selection.variable.init_times[init_index]
            yield build_case_request(selection, init, lead_indices, "; ".join(reasons))


def select_cases(selection: FigureSelection) -> dict[int, list[str]]:
    """Return the reasons for showing each selected case, by the index of its initial time."""
    rankings = _build_rankings(selection)
    if not rankings:
        return {}
    cases: dict[int, list[str]] = {}
    for name in selection.recipe.figures.cases or CASE_SELECTORS:
        if name not in CASE_SELECTORS:
            for index in np.flatnonzero(selection.variable.init_times == parse_case_time(name)):
                cases.setdefault(int(index), [])
        elif name in rankings:
            values, reason = rankings[name]
            if np.isfinite(values).any():
                cases.setdefault(int(np.nanargmax(values)), []).append(reason)
    return cases


def _describe_heaviest_case(selection: FigureSelection) -> str:
    if selection.recipe.scores_cyclones:
        return "the strongest storms"
    return "the heaviest" if selection.is_rain else "the highest observed mean"


def _build_rankings(selection: FigureSelection) -> dict[str, tuple[np.ndarray, str]]:
    """Return, for each case selector, the values by initial time that it maximizes, and its description."""
    specs, baseline, amounts_key = (
        list_ranking_scores(selection)[:1],
        selection.recipe.baseline,
        TruthAmounts().key,
    )
    by_lead = selection.load_sums(
        [amounts_key, *(spec.statistic.key for spec in specs)], selection.scored_leads
    )
    sums = {key: item.map_arrays(lambda values: values.sum(axis=1)) for key, item in by_lead.items()}
    systems = [system for system in selection.systems if (system, amounts_key) in sums]
    if not systems:
        return {}
    amounts = sums[systems[0], amounts_key]
    mean_amounts = amounts.truth / np.where(amounts.weight > 0, amounts.weight, np.nan)
    rankings = {"heaviest": (mean_amounts, _describe_heaviest_case(selection))}
    if not specs or not np.isfinite(mean_amounts).any():
        return rankings
    spec, system = specs[0], next((name for name in systems if name != baseline), systems[0])
    merit, description = spec(sums[system, spec.statistic.key]), f"for {system} by {spec.metric.label}"
    if baseline != system and baseline in systems:
        merit = merit - spec(sums[baseline, spec.statistic.key])
        description += f" against {baseline}"
    if spec.metric.better == "lower":
        merit = -merit
    if selection.is_rain:
        # Every system is perfect on a dry day, so only the wetter half is ranked.
        merit = np.where(mean_amounts >= np.nanmedian(mean_amounts), merit, np.nan)
    return rankings | {
        "best": (merit, f"the best {description}"),
        "worst": (-merit, f"the worst {description}"),
    }
