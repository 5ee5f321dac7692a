"""Write report.html: a self-contained file that opens offline and is small enough to send by email."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from scorecards import labels, style
from scorecards.card.cells import FAILED_TEXT, FILL_COLOURS, NO_DATA, NO_VERDICT, CardCells
from scorecards.card.layouts import Card
from scorecards.html.payload import MISSING_QUANTIZED_GAIN, CellSpectra, GainHistories, PayloadBuilder
from scorecards.html.templating import hash_script, load_template
from scorecards.html.verdicts import build_verdicts, format_subset_label
from scorecards.sections import Picture, Section, SectionGroup

# The files of templates/script, which are concatenated in this order into one JavaScript module.
SCRIPTS = ("table", "view", "layout", "card", "charts", "detail", "spectra", "page")
# The scores are always included. Spectra, histories and then pictures use the remaining bytes.
MAX_REPORT_BYTES, MAX_HISTORY_BYTES, MIN_HISTORY_BYTES = 14_000_000, 4_000_000, 1_000_000
MAX_SPECTRA_BYTES = 1_500_000


@dataclass(frozen=True, eq=False)
class ReportContents:
    card: Card
    card_png: bytes  # a PNG of the card, for viewers that run no script
    notes: Mapping[str, Sequence[str]]  # the diagnostic messages, by kind
    conventions: Sequence[str]
    versions: Mapping[str, str]
    recipe: str
    summaries: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # sentences by system and title
    histories: Sequence[GainHistories] = ()
    spectra: Sequence[CellSpectra] = ()
    sections: Sequence[Section] = ()  # each picture is bytes, and its name is its file path


def write_report(contents: ReportContents, path: Path) -> None:
    card, cells, payload = contents.card, contents.card.cells, PayloadBuilder()
    pictures = [picture for section in contents.sections for picture in section.pictures]
    config = _build_page_config(card) | _pack_score_table(cells, payload)
    config["pictures"] = [
        _build_picture_selector(picture, cells.scores) for picture in pictures if picture.cells
    ]
    config["spectra"] = [
        payload.add_spectra(spectra, MAX_SPECTRA_BYTES // len(contents.spectra))
        for spectra in contents.spectra
    ]
    history_bytes = int(np.clip((MAX_REPORT_BYTES - payload.size) // 2, MIN_HISTORY_BYTES, MAX_HISTORY_BYTES))
    config["histories"] = payload.add_histories(
        contents.histories, _compute_history_priority(cells), history_bytes
    )
    arrays = payload.encode_base64()

    card_base64 = base64.b64encode(contents.card_png).decode()
    embedded, remaining_bytes = set(), MAX_REPORT_BYTES - len(arrays) - len(card_base64)
    for picture in pictures:
        assert isinstance(picture.content, bytes)
        if (size := len(picture.content) * 4 // 3) <= remaining_bytes:
            embedded.add(picture)
            remaining_bytes -= size

    script_directory = files("scorecards") / "templates" / "script"
    script = "\n".join((script_directory / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
    sections_by_group = {
        group: [section for section in contents.sections if section.group == group]
        for group in get_args(SectionGroup)
    }
    page = load_template("report.html").render(
        report=contents,
        card=card,
        title=card.title,
        verdicts=build_verdicts(card, contents.summaries),
        footnotes=labels.build_footnotes(cells.scores),
        samples=_build_sample_table(cells),
        sections_by_group={group: sections for group, sections in sections_by_group.items() if sections},
        embedded=embedded,
        card_base64=card_base64,
        fills=FILL_COLOURS,
        has_unoriented_cells=(cells.fill == NO_VERDICT).any(),
        subset_label=format_subset_label(cells),
        config=config,
        arrays=arrays,
        script=script,
        script_hash=hash_script(script),
    )
    path.write_text(page, "utf-8")


def _build_page_config(card: Card) -> dict[str, Any]:
    """Return the options of the page's controls, and the labels and colours that its script needs."""
    cells, scores = card.cells, card.cells.scores
    systems = cells.facets["system"]
    baseline = next(iter(systems[scores["system"].isin(scores["baseline"].dropna().unique())]), None)
    metrics = scores[["metric", "label"]].drop_duplicates("metric")
    all_units = [*scores["units"].unique(), *scores["variable_units"].unique()]
    first_system_view = {
        "system": systems.iloc[cells.candidate_rows[0]],
        "cells": "verdicts" if cells.is_compared else "values",
    }
    return {
        "defaults": {"cells": "values"} if card.layout == "league" else first_system_view,
        "compared": cells.is_compared,
        "baseline": baseline,
        "headings": list(card.headings.values()),
        "colours": list(style.system_colours(systems.cat.categories, baseline).values()),
        "typesetUnits": {units: labels.typeset_units(units) for units in all_units if isinstance(units, str)},
        "metrics": list(zip(metrics["metric"], labels.make_labels_unique(metrics["label"]), strict=True)),
        "stratifiedBy": scores["stratified_by"].dropna().unique().tolist(),
        "confidences": cells.confidence_levels,
        "leadUnit": cells.lead_unit,
        "symbols": list(cells.symbols),
        "fullCoverage": style.FULL_COVERAGE,
        "noData": NO_DATA,
        "failedText": FAILED_TEXT,
        "missingStep": MISSING_QUANTIZED_GAIN,
    }


def _pack_score_table(cells: CardCells, payload: PayloadBuilder) -> dict[str, Any]:
    facets = {
        name: payload.add_labels(facet.cat.codes.to_numpy(), facet.cat.categories.tolist())
        for name, facet in cells.facets.items()
    }
    change = pd.Series(cells.change[:-1]).map(labels.format_signed_percent, na_action="ignore").astype(object)
    appearance = {"fill": cells.fill, "dark": cells.is_dark, "failed": cells.failed}
    appearance["damping"] = cells.is_damping_gain
    return {
        "rows": len(cells.scores),
        "columns": {name: payload.add_column(column) for name, column in cells.scores.items()},
        "facets": facets | {"change": payload.add_column(change)},
        "appearance": {name: payload.add_array(values, "u1") for name, values in appearance.items()},
    }


def _compute_history_priority(cells: CardCells) -> np.ndarray:
    """Rank the cells whose gain history matters most: significant losses, then the largest changes."""
    magnitude = np.nan_to_num(np.abs(cells.shade)).clip(max=100)
    return magnitude + 1000 * (cells.verdict == "worse")


def _build_picture_selector(picture: Picture, scores: pd.DataFrame) -> dict[str, Any]:
    """Restrict `picture.cells` to the values that occur in `scores`. None selects missing values."""
    selector = {}
    for column, value in picture.cells.items():
        available = pd.Series(scores[column].unique())
        requested = pd.Series(list(value) if pd.api.types.is_list_like(value) else [value], dtype=object)
        selector[column] = available[available.isin(requested.dropna().tolist())].tolist()
        if requested.isna().any():
            selector[column].append(None)
    return {"name": picture.name, "cells": selector}


def _build_sample_table(cells: CardCells) -> pd.DataFrame:
    """Summarize the sample of each variable: its units, levels, lead times, initial times and coverage."""
    is_pooled = cells.scores["stratified_by"].isna()
    scores = cells.scores.loc[is_pooled, ["variable_units", "level", "lead", "n_times", "coverage"]]
    summary = scores.groupby(cells.facets["variable"], observed=True).agg(
        units=("variable_units", "first"),
        levels=("level", "nunique"),
        leads=("lead", "nunique"),
        min_times=("n_times", "min"),
        max_times=("n_times", "max"),
        coverage=("coverage", "min"),
    )
    times = list(map(labels.format_count_range, summary["min_times"], summary["max_times"]))
    columns = {"levels": summary["levels"].clip(lower=1), "initial times": times}
    columns["units"] = summary["units"].map(labels.typeset_units)
    columns["least coverage, %"] = (100 * summary["coverage"]).round(1)
    return summary[["units", "levels", "leads"]].assign(**columns).reset_index()
