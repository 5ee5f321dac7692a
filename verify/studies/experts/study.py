"""The raters' preferences, and their agreement with each other and with the scores.

A table of `merits` has a row for each rater and initial time and a column for each system. Higher is better.
"""

from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import find_indices
from verify.recipe.studies import ExpertsConfig
from verify.scoring.case_selection import list_ranking_scores
from verify.scoring.figure_selection import FigureSelection
from verify.scoring.results import ScoringResult
from verify.store.reader import Store
from verify.studies.answers import Answers, find_answer_files, read_answers, read_blinding_keys
from verify.studies.experts.blinding import describe_subject, select_study_field
from verify.studies.experts.preferences import run_clustered_proportion_test, run_exact_proportion_test


@dataclass(frozen=True, eq=False)
class ExpertFindings:
    """The tables are empty until a case has a mark for every system."""

    has_page: bool
    answer_patterns: list[str]
    answers: Answers | None = None
    first_ranks: pd.DataFrame = field(default_factory=pd.DataFrame)
    head_to_head: pd.DataFrame = field(default_factory=pd.DataFrame)
    rater_agreement: pd.DataFrame = field(default_factory=pd.DataFrame)
    metric_agreement: pd.DataFrame = field(default_factory=pd.DataFrame)


def run_expert_study(store: Store, result: ScoringResult, config: ExpertsConfig) -> ExpertFindings:
    output_directory, selection = store.path.parent, select_study_field(store, result.recipe, config)
    keys = read_blinding_keys(output_directory)
    findings = ExpertFindings(bool(keys), config.answers)
    if not keys or not (paths := find_answer_files(config.answers, output_directory)):
        return findings
    answers = read_answers(paths, keys, describe_subject(selection))
    if answers.marks.empty:
        return replace(findings, answers=answers)
    marks = answers.marks[sorted(answers.marks, key=lambda name: [*selection.systems, name].index(name))]
    if answers.task == "rate":
        merits, means = marks, {"mean_rating": marks.mean().to_numpy()}
    else:
        # Ranking again makes the marks 1, 1, 2 and 1, 1, 3 equivalent.
        merits, means = -marks, {"mean_rank": marks.rank(axis=1).mean().to_numpy()}
    return replace(
        findings,
        answers=answers,
        first_ranks=count_first_ranks(merits).assign(**means),
        head_to_head=compare_head_to_head(merits),
        rater_agreement=compute_rater_agreement(merits),
        metric_agreement=_compute_metric_agreement(merits, selection),
    )


def _summarize_wins(is_win: pd.Series, chance: float) -> dict[str, Any]:
    raters, cases = (is_win.index.get_level_values(level).to_numpy() for level in ("rater", "init"))
    exact = run_exact_proportion_test(int(is_win.sum()), len(is_win), chance)
    return {
        "preferred": int(is_win.sum()),
        "of": len(is_win),
        "share": is_win.mean(),
        **asdict(run_clustered_proportion_test(is_win.to_numpy(), raters, cases, chance)),
        **{f"exact_{name}": value for name, value in asdict(exact).items()},
    }


def count_first_ranks(merits: pd.DataFrame) -> pd.DataFrame:
    """Return how often each system is ranked first, among the judgements that have a single winner."""
    is_best = merits.eq(merits.max(axis=1), axis=0)
    decided = is_best[is_best.sum(axis=1) == 1]
    tie_count, chance = len(is_best) - len(decided), 1 / merits.shape[1]
    return pd.DataFrame(
        [
            {"system": system, **_summarize_wins(decided[system], chance), "ties": tie_count}
            for system in merits
        ]
    )


def compare_head_to_head(merits: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for system, opponent in combinations(merits, 2):
        difference = merits[system] - merits[opponent]
        wins = _summarize_wins(difference[difference != 0] > 0, 0.5)
        rows.append({"system": system, "against": opponent, **wins, "ties": sum(difference == 0)})
    return pd.DataFrame(rows)


def _compute_pair_signs(merits: np.ndarray) -> np.ndarray:
    """Return the sign of the difference for each pair of systems on the last axis, or 0 for a tie or NaN."""
    first, second = np.triu_indices(merits.shape[-1], 1)
    return np.nan_to_num(np.sign(merits[..., first] - merits[..., second]))


def compute_rater_agreement(merits: pd.DataFrame) -> pd.DataFrame:
    """Return how often each rater orders two systems as another rater of the same case does."""
    signs = pd.DataFrame(_compute_pair_signs(merits.to_numpy(float)), merits.index)

    def sum_products_with_other_raters(values: pd.DataFrame) -> pd.Series:
        other_totals = values.groupby("init").transform("sum") - values
        return (values * other_totals).sum(axis=1).groupby("rater").sum()

    pair_counts = sum_products_with_other_raters(signs.abs())
    agreement = (1 + sum_products_with_other_raters(signs) / pair_counts) / 2
    columns = {"cases": merits.groupby("rater").size(), "pairs": pair_counts, "agreement": agreement}
    return pd.DataFrame(columns).reset_index()


def _compute_metric_agreement(merits: pd.DataFrame, selection: FigureSelection) -> pd.DataFrame:
    """Return how often the raters order two systems as each score of the case does, over the shown leads."""
    specs = list_ranking_scores(selection)
    sums = selection.load_sums(list({spec.statistic.key for spec in specs}), selection.leads)
    rated_inits = merits.index.get_level_values("init").to_numpy().astype("M8[s]")
    init_indices = find_indices(selection.variable.init_times, rated_inits)
    is_scored, rater_signs = init_indices >= 0, _compute_pair_signs(merits.to_numpy(float))
    rows = []
    for spec in specs:
        values = np.full(merits.shape, np.nan)
        for column, system in enumerate(merits):
            if system_sums := sums.get((system, spec.statistic.key)):
                scores_by_init = spec(system_sums.map_arrays(lambda by_lead: by_lead.sum(axis=1)))
                values[is_scored, column] = scores_by_init[init_indices[is_scored]]
        products = rater_signs * _compute_pair_signs(values if spec.metric.better == "higher" else -values)
        if products.any():
            agreement = np.mean(products[products != 0] > 0)
            rows.append([selection.format_score_name(spec), np.count_nonzero(products), agreement])
    table = pd.DataFrame(rows, columns=["score", "pairs", "agreement"])
    return table.sort_values("agreement", ascending=False, kind="stable", ignore_index=True)
