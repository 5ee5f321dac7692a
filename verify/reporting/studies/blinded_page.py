"""The page on which raters assess forecasts without knowing which system made each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from scorecards.html.blinded_page import render_blinded_page
from scorecards.plots.case_maps import CaseMapData, plot_case_maps
from scorecards.plots.map_view import MapView
from verify.core.case_index import format_field_name, format_time
from verify.core.output_directory import OutputDirectory
from verify.recipe.schema import Recipe
from verify.recipe.studies import ExpertsConfig
from verify.scoring.case_selection import build_case_request
from verify.scoring.figure_selection import FigureSelection
from verify.store.case_files import CaseReadFunction
from verify.store.grid_serialization import deserialize_grid
from verify.store.reader import Store
from verify.studies.answers import PAGE_PATH, BlindedCase, BlindingKey
from verify.studies.experts.blinding import (
    check_question_is_blind,
    get_or_create_key,
    select_rated_inits,
    select_study_field,
)


def write_blinded_page(
    store: Store, recipe: Recipe, config: ExpertsConfig, read_case: CaseReadFunction
) -> None:
    selection, output_directory = (
        select_study_field(store, recipe, config),
        OutputDirectory(store.path.parent),
    )
    check_question_is_blind(config, selection.systems)
    inits = select_rated_inits(selection, config.cases)
    cases = [read_case(build_case_request(selection, init, selection.leads)) for init in inits]
    key = get_or_create_key(selection, config, cases, output_directory)
    figures, letters = _iter_figures(selection, cases, key), list(key.cases[0].systems)
    page = render_blinded_page(figures, letters, key.page, key.task, key.max_mark, config.question)
    output_directory.write(PAGE_PATH, page)


def _iter_figures(selection: FigureSelection, cases: list[xr.Dataset], key: BlindingKey) -> Iterator[Any]:
    map_view = MapView.from_grid(deserialize_grid(cases[0]))
    # The truth's name is omitted, because it may be that of a system's own analysis.
    title = format_field_name(selection.variable.name, selection.variable.levels[selection.level])
    for case, blinded_case in zip(cases, key.cases, strict=True):
        fields = _build_blinded_fields(case["fields"], blinded_case, selection)
        subtitle = f"from {format_time(np.datetime64(blinded_case.init, 's'))} UTC"
        data = CaseMapData(fields, map_view, title, subtitle, selection.units, selection.is_rain)
        yield plot_case_maps(data, np.arange(len(selection.leads)))


def _build_blinded_fields(
    fields: xr.DataArray, case: BlindedCase, selection: FigureSelection
) -> xr.DataArray:
    """Return the fields in the order of their letters, without anything else that identifies a system."""
    columns = [1 + selection.systems.index(system) for system in case.systems.values()]
    values = fields.to_numpy()[:, [0, *columns]]
    # A system's own gaps would identify it, so every forecast is masked to the common sample.
    values[:, 1:] = np.where(fields["scored"].to_numpy()[:, None], values[:, 1:], np.nan)
    coords = {
        "lead": ("frame", [selection.format_lead(lead) for lead in selection.leads]),
        "heading": ("source", ["Observed", *case.systems]),
        "scored": (("frame", "point"), np.ones_like(fields["scored"])),
        "note": (("frame", "source"), np.full(values.shape[:2], "")),
    }
    return xr.DataArray(values, coords, ("frame", "source", "point"))
