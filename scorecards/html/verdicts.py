"""Summarize the significant gains and losses of each system in sentences for the HTML report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from scorecards import labels
from scorecards.card.cells import CardCells
from scorecards.card.layouts import Card
from scorecards.card.panels import group_rows

MAX_NAMED_ITEMS = 3


@dataclass(frozen=True)
class VerdictStatement:
    kind: str  # the CSS class
    title: str
    text: str
    example: str = ""  # the description of one cell, which follows `text` as a link
    row: int = -1  # the index of that cell in the table of scores


@dataclass(frozen=True)
class SystemVerdict:
    heading: str
    counts: dict[str, int]  # the number of cells with each verdict
    statements: list[VerdictStatement]


def _describe_distribution(cells: CardCells, pooled_rows: np.ndarray, matching_rows: np.ndarray) -> str:
    """Describe where `matching_rows` concentrate: by region, and by variable or else by score."""

    def count_by_facet(facet: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        column = cells.facets[facet].array
        size = len(column.categories)
        hits, totals = (
            np.bincount(column.codes[rows], minlength=size) for rows in (matching_rows, pooled_rows)
        )
        return column.categories.to_numpy(), hits, totals

    region_text = ""
    names, hits, totals = count_by_facet("region")
    if np.count_nonzero(totals) > 1 and hits.max() > 2 / 3 * len(matching_rows):
        region_text = f", {'all' if hits.max() == len(matching_rows) else 'mostly'} in {names[hits.argmax()]}"
    for facet in ("variable", "score"):
        names, hits, totals = count_by_facet(facet)
        if np.count_nonzero(totals) > 1:
            ranked = np.argsort(-hits / np.maximum(totals, 1), kind="stable")[: np.count_nonzero(hits)]
            items = [
                f"{names[index]} ({hits[index]:,} of {totals[index]:,})" for index in ranked[:MAX_NAMED_ITEMS]
            ]
            return (
                region_text
                + (", above all for " if len(ranked) > MAX_NAMED_ITEMS else ": ")
                + labels.join_with_and(items)
            )
    return region_text


def _describe_cell(cells: CardCells, row: int) -> str:
    facets = cells.facets.iloc[row]
    unit = cells.lead_unit.removesuffix("s") if facets["lead"] == "1" else cells.lead_unit
    score_name = " ".join(filter(None, [facets["variable"], facets["level"], facets["score"]]))
    subsets = [
        name
        for name in facets[["region", "stratum"]]
        if name not in (labels.WHOLE_DOMAIN_LABEL, labels.POOLED_LABEL)
    ]
    improvement, gain, units = cells.scores.iloc[row][["improvement", "gain", "units"]]
    magnitude = f"{labels.format_number(abs(improvement))}%"
    if np.isnan(improvement):  # a metric with a target, such as bias, has no percent improvement
        magnitude = labels.format_number(abs(gain)) + (
            f" {labels.typeset_units(units)}" if labels.has_units(units) else ""
        )
    return f"{', '.join([score_name, *subsets])} at {facets['lead']} {unit}, by {magnitude}"


def _list_subset_kinds(cells: CardCells) -> list[str]:
    """Return "strata", "conditions" or both, according to the subsets that the table has."""
    kinds = [name for name in ("stratum", "condition") if name in cells.scores]
    plurals = {"stratum": "strata", "condition": "conditions"}
    return [plurals[name] for name in kinds if (cells.scores[name] != "all").any()] or ["strata"]


def format_subset_label(cells: CardCells) -> str:
    """Return the label of the control that selects a stratum or a condition."""
    labels_by_kind = {"strata": "stratum", "conditions": "condition"}
    return " or ".join(labels_by_kind[kind] for kind in _list_subset_kinds(cells))


def _summarize_significant_cells(
    cells: CardCells, pooled_rows: np.ndarray, stratum_rows: np.ndarray, verdict: str
) -> VerdictStatement:
    matching_rows, matching_strata = (
        rows[cells.verdict[rows] == verdict] for rows in (pooled_rows, stratum_rows)
    )
    text = "In no cell."
    if len(matching_rows):
        distribution = _describe_distribution(cells, pooled_rows, matching_rows)
        text = f"In {len(matching_rows):,} of {labels.format_count(len(pooled_rows), 'cell')}{distribution}."
    if len(matching_strata):
        subsets = " or ".join(_list_subset_kinds(cells))
        text += f" Within single {subsets}, in {labels.format_count(len(matching_strata), 'cell')}."
    candidates = matching_rows if len(matching_rows) else matching_strata
    if not len(candidates):
        return VerdictStatement(verdict, verdict.capitalize(), text)
    row = int(candidates[np.argmax(np.nan_to_num(np.abs(cells.shade[candidates])))])
    return VerdictStatement(
        verdict, verdict.capitalize(), f"{text} Most of all:", _describe_cell(cells, row), row
    )


def _describe_gain_signs(cells: CardCells, rows: np.ndarray) -> str:
    ahead, behind = ((sign * cells.gain[rows] > 0).sum() for sign in (1, -1))
    return f"the system is ahead in {ahead:,} and behind in {behind:,}"


def _summarize_inconclusive_cells(cells: CardCells, pooled_rows: np.ndarray) -> Iterator[VerdictStatement]:
    unclear, untested = (
        pooled_rows[cells.verdict[pooled_rows] == verdict] for verdict in ("unclear", "untested")
    )
    if len(unclear):
        text = f"In {labels.format_count(len(unclear), 'cell')} the difference is not significant"
        yield VerdictStatement(
            "unclear",
            "Unclear",
            f"{text} at {cells.confidence_levels[0]:g}% confidence; {_describe_gain_signs(cells, unclear)}.",
        )
    if len(untested):
        reasons = "; ".join(cells.scores["note"].iloc[untested].dropna().unique()[:MAX_NAMED_ITEMS])
        text = f"{labels.format_count(len(untested), 'cell')} could not be tested"
        if reasons:
            text += f" ({reasons})"
        yield VerdictStatement("unclear", "Untested", f"{text}; {_describe_gain_signs(cells, untested)}.")
    if not len(pooled_rows):
        yield VerdictStatement(
            "unclear", "No verdict", "No cell has two scores of which one could be the better."
        )


def _summarize_with_strata(
    cells: CardCells, rows: np.ndarray, pooled_count: int
) -> Iterator[VerdictStatement]:
    """Explain why the command's counts, which include the cells of single strata, are larger."""
    if len(rows) > pooled_count:
        counts = {
            name: (cells.verdict[rows] == name).sum() for name in ("better", "worse", "unclear", "untested")
        }
        totals = ", ".join(
            f"{count:,} {name}" for name, count in counts.items() if count or name != "untested"
        )
        kinds = _list_subset_kinds(cells)
        text = (
            "The counts above are of the cells that pool all cases. The command's summary also counts the "
            f"{labels.format_count(len(rows) - pooled_count, 'cell')} of single {' or '.join(kinds)}, "
            f"which gives {totals}."
        )
        yield VerdictStatement("unclear", " and ".join(kinds).capitalize(), text)


def build_verdicts(card: Card, summaries: Mapping[str, Mapping[str, str]]) -> list[SystemVerdict]:
    """Summarize each compared system. `summaries` has opening sentences, by system and title."""
    cells, verdicts = card.cells, []
    is_pooled = cells.scores["stratified_by"].isna().to_numpy()
    for (system,), rows in group_rows(cells, cells.candidate_rows, ["system"]) if cells.is_compared else ():
        summary = summaries.get(cells.scores["system"].iloc[rows[0]], {})
        rows = rows[cells.verdict[rows] != ""]
        pooled_rows = rows[is_pooled[rows]]
        # If no cell was tested, "worse in no cell" would be misleading.
        significant_verdicts = ("better", "worse") if (cells.verdict[rows] != "untested").any() else ()
        statements = [
            *(VerdictStatement("summary", title, text) for title, text in summary.items()),
            *(
                _summarize_significant_cells(cells, pooled_rows, rows[~is_pooled[rows]], verdict)
                for verdict in significant_verdicts
            ),
            *_summarize_inconclusive_cells(cells, pooled_rows),
            *_summarize_with_strata(cells, rows, len(pooled_rows)),
        ]
        counts = {
            verdict: int((cells.verdict[pooled_rows] == verdict).sum())
            for verdict in ("better", "unclear", "untested", "worse")
        }
        verdicts.append(SystemVerdict(card.headings[system], counts, statements))
    return verdicts
