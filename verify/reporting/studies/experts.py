"""The report section of the `experts` study."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from scorecards.plots.study_plots import plot_intervals
from scorecards.sections import Picture, Table
from verify.reporting.studies.base import Study
from verify.scoring.results import ScoringResult
from verify.significance.inference import ALPHA
from verify.studies.answers import ANSWERS_DIRECTORY, KEYS_DIRECTORY, PAGE_PATH, Answers
from verify.studies.experts.study import ExpertFindings

TITLE = "Expert assessment"
PREFERENCES_CAPTION = (
    "How often each system is ranked first, excluding ties. Intervals and p-values allow for repeated raters "
    "and cases; the exact ones treat all judgements as independent."
)


def describe_expert_study(findings: ExpertFindings, result: ScoringResult) -> Study:
    if not findings.has_page:
        return Study(
            TITLE, ["There is no blinded page. Run the recipe with this study, with --out and no --shard."]
        )
    if (answers := findings.answers) is None:
        location = (
            ", ".join(findings.answer_patterns) or f"the directory {ANSWERS_DIRECTORY}, next to this report"
        )
        instructions = (
            f"No answers are in yet. Send the raters {PAGE_PATH} and nothing else: {KEYS_DIRECTORY}/ and "
            f"this report name the systems. Put the files that they return in {location}."
        )
        return Study(TITLE, [instructions])
    comments = [Table("comments", "Comments by system.", answers.comments)] if len(answers.comments) else []
    if answers.marks.empty:
        return Study(TITLE, ["No case has a mark for every forecast yet."], comments)
    tables = [
        Table("preferences", PREFERENCES_CAPTION, findings.first_ranks),
        Table("head to head", "How often a system is preferred to another.", findings.head_to_head),
        Table(
            "rater agreement",
            "Pairs of systems that a rater orders as the others do.",
            findings.rater_agreement,
        ),
        Table(
            "metric agreement",
            "Pairs of systems that the raters order as the case's score does.",
            findings.metric_agreement,
        ),
        *comments,
    ]
    title = TITLE
    if answers.is_simulated:
        title += " (simulated answers)"
        tables = [replace(table, rows=table.rows.assign(answers="simulated")) for table in tables]
    sentences = list(_iter_sentences(findings, answers))
    return Study(title, sentences, tables, partial(_iter_pictures, findings.first_ranks, title))


def _describe_preference(first_ranks: pd.DataFrame) -> str:
    leader, system_count = first_ranks.iloc[first_ranks["preferred"].argmax()], len(first_ranks)
    if not leader["of"]:
        return "No preference is shown: every judgement has a tie for first place."
    outcome = (
        f"came first in {leader['preferred']:,} of {leader['of']:,} judgements with one winner "
        f"({leader['share']:.0%}; 95% interval {leader['lower']:.0%} to {leader['upper']:.0%}), "
        f"against {1 / system_count:.0%} by chance"
    )
    # The leader is chosen from the data, so correct for the number of systems. Two systems share one test.
    if leader["p_value"] < ALPHA / (system_count if system_count > 2 else 1):
        return f"{leader['system']} is preferred: it {outcome}."
    return f"No preference is shown. {leader['system']} {outcome}."


def _iter_sentences(findings: ExpertFindings, answers: Answers) -> Iterator[str]:
    raters, metrics = findings.rater_agreement, findings.metric_agreement
    if answers.is_simulated:
        yield "These answers are simulated. No forecaster gave them, and they say nothing about the systems."
    case_count = answers.marks.index.get_level_values("init").nunique()
    yield f"Judgements: {len(answers.marks):,}. Raters: {len(raters):,}. Cases: {case_count:,}."
    if answers.repeated_count:
        yield f"Judgements that a later file of the same rater replaces: {answers.repeated_count:,}."
    if answers.incomplete_count:
        yield f"Judgements that are excluded because a forecast has no mark: {answers.incomplete_count:,}."
    yield _describe_preference(findings.first_ranks)
    if len(raters) == 1:
        yield "With one rater, the result describes that rater alone."
    elif pair_count := raters["pairs"].sum():
        agreement = (raters["agreement"] * raters["pairs"]).sum() / pair_count
        yield f"Two raters put two systems in the same order {agreement:.0%} of the time; chance gives 50%."
    if len(metrics):
        yield f"They agree most with {metrics['score'][0]}, {metrics['agreement'][0]:.0%} of the time."


def _iter_pictures(first_ranks: pd.DataFrame, title: str) -> Iterator[Picture]:
    percentages = 100 * first_ranks[["share", "lower", "upper"]]
    rows = percentages.assign(name=first_ranks["system"], value=percentages["share"])
    figure = plot_intervals(rows, title, "Ranked first (%)", 100 / len(first_ranks), "chance")
    figure.axes[0].set_xlim(-2, 102)
    caption = "How often each system is ranked first. Intervals allow for repeated raters and cases."
    yield Picture("expert preferences", caption, figure)
