"""A model card in the nine sections of Mitchell et al. (2019), "Model cards for model reporting".

The factors, metrics, evaluation data and analyses come from the scores. The other sections come from the
recipe, and read "not provided" where it is silent.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from scorecards import labels
from scorecards.html.documents import render_html_document, render_markdown_document
from scorecards.plots.study_plots import plot_intervals
from scorecards.sections import Picture, Section, Table
from verify.core.credentials import redact_credentials
from verify.reporting.studies.base import Study
from verify.scoring.provenance import CONVENTIONS
from verify.scoring.results import VERDICTS, ScoringResult
from verify.studies.model_card.study import ModelCardFindings

NOT_PROVIDED = "not provided"
ANALYSES_TITLE = "Quantitative analyses"
MEDIAN_IMPROVEMENT = "median improvement (%)"
FACTORS = ("variable", "level", "score", "region", "stratum", "lead")
# The order of weak spots by verdict: significant losses come first.
VERDICT_ORDER = {"worse": 0, "unclear": 1, "untested": 2}
MAX_WEAK_SPOTS, MAX_TABLE_ROWS, MAX_LISTED_VALUES = 10, 40, 20


def describe_model_card(findings: ModelCardFindings, result: ScoringResult) -> Study:
    system, checklist, cells = findings.system, findings.checklist, _add_factor_labels(findings.scores)
    weak_spots = _find_weak_spots(cells)
    sections = _build_sections(findings, cells, weak_spots, result)
    tables = [Table("checklist", "Checks of the evaluation itself.", checklist)]
    files = partial(
        _render_files, f"Model card: {system}", [*sections, Section("Checklist", tables=[*tables])]
    )
    counts = checklist["met"].value_counts()
    sentences = [
        f"The card of {system} is in model-card.html and model-card.md. Of {len(checklist)} checks, "
        f"the evaluation meets {counts.get('yes', 0)} and fails {counts.get('no', 0)}."
    ]
    if empty_titles := [section.title.lower() for section in sections if section.sentences == [NOT_PROVIDED]]:
        sentences.append(f"Not provided: {'; '.join(empty_titles)}.")
    if len(weak_spots):
        tables.append(Table("weak spots", f"Where {system} is furthest behind the baseline.", weak_spots))
    return Study("Model card", sentences, tables, partial(_iter_pictures, cells, system), files=files)


def _build_sections(
    findings: ModelCardFindings, cells: pd.DataFrame, weak_spots: pd.DataFrame, result: ScoringResult
) -> list[Section]:
    config = findings.config
    factor_values = [(factor, _format_values(cells[factor])) for factor in FACTORS if factor != "score"]
    factors = pd.DataFrame([row for row in factor_values if row[1]], columns=["factor", "values"])
    metrics = [
        f"{_format_values(cells['score'])}.",
        " ".join(CONVENTIONS),
        *labels.build_footnotes(findings.scores)[:1],
    ]
    training_period = f"Period: {' to '.join(config.training_period)}." if config.training_period else None
    responsible = f"Responsible: {config.responsible}" if config.responsible else None
    return [
        _build_text_section("Model details", config.details, responsible),
        _build_text_section("Intended use", config.intended_use),
        Section("Factors", tables=[Table("factors", "The factors by which the results are split.", factors)]),
        Section("Metrics", sentences=metrics),
        _build_data_section(findings, result),
        _build_text_section("Training data", config.training_data, training_period),
        _build_analyses_section(findings.system, cells, weak_spots, result),
        _build_text_section("Ethical considerations", config.ethical_considerations),
        _build_text_section("Caveats and recommendations", config.caveats),
    ]


def _build_text_section(title: str, *texts: str | None) -> Section:
    paragraphs = [paragraph for text in texts if text for paragraph in re.split(r"\n\s*\n", text)]
    return Section(title, sentences=paragraphs or [NOT_PROVIDED])


def _format_values(values: pd.Series) -> str:
    names = [name for name in values.sort_values().unique() if name]
    if len(names) > MAX_LISTED_VALUES:
        names = [*names[:MAX_LISTED_VALUES], f"and {len(names) - MAX_LISTED_VALUES:,} more"]
    return "; ".join(names)


def _add_factor_labels(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` with the scorecard's label in the column of each factor."""
    facets, unit = labels.build_facets(scores).set_axis(scores.index), labels.get_lead_unit(scores)
    facets["lead"] = facets["lead"].cat.rename_categories(
        lambda lead: f"{lead} {unit.removesuffix('s') if lead == '1' else unit}"
    )
    return scores.assign(**{factor: facets[factor] for factor in FACTORS})


def _list_identifying_factors(cells: pd.DataFrame) -> list[str]:
    return [factor for factor in FACTORS if cells[factor].nunique() > 1 or factor == "score"]


def _count_verdicts(cells: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    if "stratum" not in factors:
        cells = cells[cells["stratified_by"].isna()]
    indicators = {verdict: cells["verdict"] == verdict for verdict in VERDICTS}
    groups = cells.assign(**indicators).groupby(factors, observed=True)
    return (
        groups[list(VERDICTS)]
        .sum()
        .assign(**{MEDIAN_IMPROVEMENT: groups["improvement"].median()})
        .reset_index()
    )


def _find_weak_spots(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the cells with the clearest losses against the baseline, by verdict and then by size."""
    losses = cells[cells["gain"] < 0]
    losses = losses.assign(verdict_order=losses["verdict"].map(VERDICT_ORDER).astype(float))
    weakest = losses.sort_values(["verdict_order", "shade"], kind="stable").head(MAX_WEAK_SPOTS)
    columns = [*_list_identifying_factors(cells), "value", "baseline_value", "improvement", "verdict"]
    return weakest[columns].reset_index(drop=True)


def _build_analyses_section(
    system: str, cells: pd.DataFrame, weak_spots: pd.DataFrame, result: ScoringResult
) -> Section:
    if cells["gain"].isna().all():
        columns = [*_list_identifying_factors(cells), "value", "lower", "upper", "units"]
        table = Table("scores", "Scores, with 95% intervals.", cells[columns])
        return Section(ANALYSES_TITLE, sentences=["The system is compared with no baseline."], tables=[table])
    sentences = [f"{verdict}." for verdict in replace(result, scores=cells).verdicts]
    tables = []
    if weak_spots.empty:
        sentences.append("The system is behind the baseline in no cell.")
    else:
        caption = "Weak spots: the largest losses against the baseline. Improvement is in percent."
        tables.append(Table("weak spots", caption, weak_spots))
    varied = [factor for factor in FACTORS if cells[factor].nunique() > 1]
    tables += [
        Table(factor, f"Cells by {factor}.", _count_verdicts(cells, [factor]))
        for factor in varied or ["score"]
    ]
    # Region and stratum take precedence, because they define the groups that a forecast serves.
    if len(crossed := sorted(varied, key=lambda factor: factor not in ("region", "stratum"))[:2]) == 2:
        counts = _count_verdicts(cells, crossed).sort_values(MEDIAN_IMPROVEMENT, kind="stable")
        tables.append(Table("crossed", f"Cells by {' and '.join(crossed)} together, weakest first.", counts))
    # Quote the sentences of earlier studies that mention the system.
    system_pattern = re.compile(rf"(?<![\w-]){re.escape(system)}(?![\w-])")
    for study in result.studies.values():
        sentences += [f"{study.title}: {text}" for text in study.sentences if system_pattern.search(text)]
    return Section(ANALYSES_TITLE, sentences=sentences, tables=tables)


def _strip_directories(path: str) -> str:
    """Return the end of `path`, because a published card must not disclose where the files are stored."""
    parts = re.split(r"[\\/]", redact_credentials(path).partition("?")[0].rstrip("/"))
    return "/".join(parts[-2:]) if parts[-1].startswith("*") else parts[-1]


def _build_data_section(findings: ModelCardFindings, result: ScoringResult) -> Section:
    rows = [
        [variable.name, variable.truth or "", variable.units, variable.window or "", variable.grid]
        for variable in findings.variables
    ]
    data = pd.DataFrame(rows, columns=["variable", "truth", "units", "window", "grid"])
    tables = [Table("data", "The scored variables.", data.loc[:, (data != "").any()])]
    if result.notes:
        notes = pd.DataFrame({"note": [redact_credentials(str(note)) for note in result.notes]})
        tables.append(Table("notes", "Conversions and exclusions.", notes))
    sentences = [f"{labels.describe_sample(findings.scores).rstrip('.')}.", *result.remarks]
    truths = list(result.recipe.truth_sources.values())
    if files := [
        _strip_directories(path) for truth in truths for path in truth.path if isinstance(path, str)
    ]:
        sentences.append(f"Verified against {_format_values(pd.Series(files))}.")
    return Section("Evaluation data", sentences=sentences, tables=tables)


def _iter_pictures(cells: pd.DataFrame, system: str) -> Iterator[Picture]:
    # Prefer cells with an interval, because small strata have the most extreme values and no interval.
    has_interval = cells["skill_lower"].notna()
    candidates = cells[has_interval if has_interval.any() else cells["skill"].notna()]
    if (weakest := candidates.nsmallest(MAX_WEAK_SPOTS, "skill")).empty:
        return
    rows = (100 * weakest[["skill", "skill_lower", "skill_upper"]]).set_axis(
        ["value", "lower", "upper"], axis=1
    )
    factor_labels = weakest[_list_identifying_factors(cells)].itertuples(index=False)
    rows["name"] = [", ".join(filter(None, names)) for names in factor_labels]
    baseline = weakest["baseline"].iloc[0]
    figure = plot_intervals(rows, f"The weakest cells of {system}", "Skill (%)", 0, baseline)
    yield Picture("model card weakest cells", f"The cells with the lowest skill against {baseline}.", figure)


def _render_files(title: str, sections: list[Section]) -> dict[str, str]:
    return {
        "model-card.md": render_markdown_document(title, sections, MAX_TABLE_ROWS),
        "model-card.html": render_html_document(title, sections, MAX_TABLE_ROWS),
    }
