"""Build the report's case studies: maps of the saved fields of single cases, labelled with their scores."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from scorecards import labels
from scorecards.sections import Picture, Section
from verify.core.case_index import format_time
from verify.metrics.base import MetricSpec
from verify.metrics.events import EventStatistic
from verify.reporting.case_overlays import build_overlay_pictures
from verify.reporting.track_sections import build_track_section
from verify.scoring.case_scores import compute_case_scores
from verify.scoring.case_selection import list_ranking_scores, select_case_study_fields
from verify.scoring.figure_selection import FigureSelection
from verify.store.case_files import SavedCase, load_saved_cases

SCORES_PER_PANEL = 2
NO_CASES_MESSAGE = (
    "No fields are saved for case studies. They need a grid or stations, and a run with  figures: cases  "
    "and without --shard. That run reuses the stored sums."
)


def build_case_sections(selections: list[FigureSelection]) -> Iterator[Section]:
    """Yield a section for each field that has saved cases, if the recipe requests case studies."""
    if not selections or "cases" not in selections[0].recipe.requested_figures:
        return
    cases_by_selection = {
        selection: cases
        for selection in select_case_study_fields(selections)
        if (cases := load_saved_cases(selection.store, selection.variable, selection.level))
    }
    if not cases_by_selection:
        yield Section("Case studies", "case studies", [NO_CASES_MESSAGE])
    for selection, cases in cases_by_selection.items():
        build_section = build_track_section if selection.recipe.scores_cyclones else _build_field_section
        yield build_section(selection, cases)


def _build_field_section(selection: FigureSelection, cases: list[SavedCase]) -> Section:
    from scorecards.plots.case_maps import CaseMapData, plot_case_maps, render_case_animation
    from scorecards.plots.curve_panels import append_omitted_systems
    from scorecards.plots.map_view import MapView

    map_view = MapView.from_grid(cases[0].grid)
    pictures: list[Picture] = []
    for case in cases:
        fields, init_text = _label_fields(selection, case), format_time(case.init)
        title = f"{selection.field_name} from {init_text} UTC"
        omitted = [name for name in selection.variable.availability if name not in fields["source"]]
        subtitle = append_omitted_systems(case.reasons, omitted).strip()
        map_data = CaseMapData(fields, map_view, title, subtitle, selection.units, selection.is_rain)
        reasons = f": {case.reasons}" if case.reasons else ""
        name, lead_indices = (
            f"case {selection.field_name} {init_text.replace(':', '')}",
            fields["lead_position"],
        )
        frames = np.flatnonzero(lead_indices.isin(selection.leads))
        figure = plot_case_maps(map_data, frames)
        # Only the first case is linked to the card's cells, so that cases do not crowd out other figures.
        cells = {} if pictures else selection.cell_selector
        pictures.append(Picture(name, f"The forecasts from {init_text} UTC{reasons}.", figure, cells))
        pictures += build_overlay_pictures(fields[frames], map_view, name, title)
        if len(lead_indices) > 1:
            animation = render_case_animation(map_data)
            pictures.append(Picture(name, "The same case, animated by lead time.", animation, format="gif"))
    area = "the whole domain" if selection.region == "all" else selection.region
    area = f"the centre of {area}" if selection.recipe.centre else area
    sentences = [
        "An ensemble is shown by its first member. The scores are of all its members in this case, "
        f"over {area}, at the points that the truth and every system have. Grey is missing, and "
        "the truth is striped where a gap in any member of any system excluded it from the sample."
    ]
    return Section(f"Cases: {selection.field_name}", "case studies", sentences, pictures=pictures)


def _select_panel_scores(selection: FigureSelection) -> list[MetricSpec]:
    """Prefer the recipe's first score and its first event score, since they reward different qualities."""
    specs = list_ranking_scores(selection)
    event_specs = [spec for spec in specs if isinstance(spec.statistic, EventStatistic)]
    return list(dict.fromkeys([*specs[:1], *event_specs[:1], *specs]))[:SCORES_PER_PANEL]


def _format_score_line(selection: FigureSelection, spec: MetricSpec, value: float) -> str:
    text, units = "–", spec.metric.get_units(selection.variable.units)
    if np.isfinite(value):
        shows_units = labels.has_units(units) and "[" not in spec.metric.units
        text = (
            f"{labels.format_number(value)} {labels.typeset_units(units)}"
            if shows_units
            else labels.format_number(value)
        )
    return f"{selection.format_score_name(spec)}: {text}"


def _label_fields(selection: FigureSelection, case: SavedCase) -> xr.DataArray:
    """Return the fields of the selected systems, with the text coordinates that the case maps show."""
    truth, *saved_systems = case.fields["source"].to_numpy().tolist()
    systems = [name for name in saved_systems if name in selection.systems]
    fields = case.fields.isel(source=[0, *(1 + saved_systems.index(name) for name in systems)])
    lead_indices = fields["lead_position"].to_numpy()
    scores = compute_case_scores(selection, case.init, lead_indices, _select_panel_scores(selection))
    panel_texts = np.full(fields.shape[:2], "", object)
    panel_texts[:, 0] = [f"Coverage: {coverage:.0%}" for coverage in scores.coverage]
    for (system, spec), values in scores.values.items():
        if system in systems:
            for frame, value in enumerate(values):
                panel_texts[frame, 1 + systems.index(system)] += (
                    f"\n{_format_score_line(selection, spec, value)}"
                )
    headings = [f"{name}, one member" if name in scores.ensemble_systems else name for name in systems]
    return fields.assign_coords(
        lead=("lead_position", [selection.format_lead(index) for index in lead_indices]),
        heading=("source", [truth, *headings]),
        note=(("lead_position", "source"), panel_texts),
    )
