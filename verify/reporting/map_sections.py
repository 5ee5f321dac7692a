"""Build the report's sections of score maps and zonal means, and write their values under maps/."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from scorecards.sections import Picture, Section
from verify.core.case_index import NO_LEVEL, format_duration, format_field_name
from verify.core.output_directory import OutputDirectory
from verify.recipe.schema import Recipe
from verify.reporting.netcdf_file import write_netcdf
from verify.scoring.maps.lead_scores import (
    compute_map_scores,
    compute_zonal_scores,
    describe_map_test,
    is_testable,
)
from verify.scoring.maps.point_scores import reshape_to_grid
from verify.scoring.maps.tile_reader import LeadTiles, load_tiles_by_lead
from verify.scoring.results import ScoringResult
from verify.store.manifest import StoredVariable
from verify.store.reader import Store

SYSTEMS_PER_PICTURE, MAX_STEM_LENGTH = 4, 120
INCOMPLETE_RUN_MESSAGE = "Maps are drawn once all shards are done."
NO_BATCH_MESSAGE = (
    "No batch of initial times lies wholly in the period. Run the recipe with that period for its maps."
)


def build_map_sections(result: ScoringResult) -> Iterator[Section]:
    """Yield the maps that the recipe requests, then remove the map files of earlier runs."""
    if result.folder is None:
        return
    output_directory, written_paths = OutputDirectory(result.folder), list[str]()
    if result.recipe.maps and result.store:
        builder = MapSectionBuilder(result.store, result.recipe, output_directory)
        yield from builder.iter_sections()
        written_paths = builder.written_paths
    output_directory.remove_stale_files("maps/*", written_paths)


@dataclass(frozen=True, eq=False)
class MapSectionBuilder:
    """Scores, writes and plots one map at a time, so that only one is in memory."""

    store: Store
    recipe: Recipe
    output_directory: OutputDirectory
    written_paths: list[str] = field(default_factory=list)

    def iter_sections(self) -> Iterator[Section]:
        if self.store.incomplete_reason:
            yield Section("Maps", sentences=[INCOMPLETE_RUN_MESSAGE])
            return
        for variable in self.store.manifest.variables:
            if variable.maps:
                yield from self._iter_variable_sections(variable)

    def _iter_variable_sections(self, variable: StoredVariable) -> Iterator[Section]:
        from scorecards.plots.map_view import MapView
        from scorecards.plots.score_maps import plot_point_scores

        assert variable.maps is not None
        tiles_by_lead = load_tiles_by_lead(self.store, variable, self.recipe)
        if not tiles_by_lead:
            yield Section(f"Maps: {_format_map_name(variable)}", sentences=[NO_BATCH_MESSAGE])
            return
        map_view = MapView.from_grid(next(iter(tiles_by_lead.values())).grid)
        plot_maps = partial(plot_point_scores, map_view=map_view)
        sentences = [self._describe_markers("Rings" if map_view.pixels is None else "Dots")]
        for level_index in variable.maps.levels:
            level = variable.levels[level_index]
            name, pictures = _format_map_name(variable, level), list[Picture]()
            for lead_index, tiles in tiles_by_lead.items():
                if scores := compute_map_scores(tiles, variable, lead_index, level_index, self.recipe):
                    self._write_scores(reshape_to_grid(scores, map_view.grid), name)
                    cells = _build_cell_selector(variable, lead_index, list(tiles_by_lead))
                    cells["level"] = None if level == NO_LEVEL else level
                    pictures += self._iter_pictures(scores, plot_maps, name, cells)
            yield Section(f"Maps: {name}", sentences=sentences, pictures=pictures)
        if variable.maps.sections:
            yield self._build_zonal_section(variable, tiles_by_lead)

    def _build_zonal_section(self, variable: StoredVariable, tiles_by_lead: dict[int, LeadTiles]) -> Section:
        from scorecards.plots.score_maps import plot_zonal_sections

        name, pictures = f"{_format_map_name(variable)}, zonal means", list[Picture]()
        for lead_index, tiles in tiles_by_lead.items():
            scores = compute_zonal_scores(tiles, variable, lead_index, self.recipe)
            self._write_scores(scores, name)
            cells = _build_cell_selector(variable, lead_index, list(tiles_by_lead))
            pictures += self._iter_pictures(scores, plot_zonal_sections, name, cells)
        return Section(f"Maps: {name}", sentences=[self._describe_markers("Dots")], pictures=pictures)

    def _write_scores(self, scores: xr.Dataset, name: str) -> None:
        stem = re.sub(r"[^a-z0-9_]+", "-", f"{name} {scores.attrs['lead']}".lower())[-MAX_STEM_LENGTH:].strip(
            "-"
        )
        path = f"maps/{stem}.nc"
        if path in self.written_paths:
            path = f"maps/{stem}-{len(self.written_paths)}.nc"
        self.written_paths.append(path)
        with self.output_directory.open_for_writing(path) as file:
            write_netcdf(scores, file)

    def _iter_pictures(
        self, scores: xr.Dataset, plot_scores: Callable[..., Any], name: str, cells: dict[str, Any]
    ) -> Iterator[Picture]:
        """Plot the systems that have scores, a few in each picture, with the baseline last."""
        attrs, baseline = scores.attrs, self.recipe.baseline
        all_systems = scores["system"].to_numpy().tolist()
        scored_systems = [system for system in all_systems if scores["rmse"].sel(system=system).count()]
        if baseline not in scored_systems or len(scored_systems) == 1:
            scores = scores.drop_vars("improvement", errors="ignore")
        caption = f"Lead {attrs['lead']}: {attrs['initial_times']:,} initial times, {attrs['period']} UTC."
        if not is_testable(scores):
            caption += " The sample is too small for a test, so nothing is marked."
        if unscored_systems := [system for system in all_systems if system not in scored_systems]:
            caption += f" Not drawn, as they have no data at this lead time: {', '.join(unscored_systems)}."
        scored_systems.sort(key=lambda system: system == baseline)
        title, alpha = f"{name}, +{attrs['lead']}", 1 - self.recipe.significance.levels[0] / 100
        for start in range(0, len(scored_systems), SYSTEMS_PER_PICTURE):
            systems = scored_systems[start : start + SYSTEMS_PER_PICTURE]
            figure = plot_scores(scores, systems, title=title, alpha=alpha)
            yield Picture(f"map {title}", caption, figure, cells | {"system": systems})

    def _describe_markers(self, marker_name: str) -> str:
        return (
            f"{marker_name} mark a bias or an improvement that is {describe_map_test(self.recipe)} "
            "An ensemble is scored by its mean. Grey is missing."
        )


def _format_map_name(variable: StoredVariable, level: float = NO_LEVEL) -> str:
    return format_field_name(variable.name, level, variable.truth)


def _build_cell_selector(
    variable: StoredVariable, lead_index: int, mapped_indices: list[int]
) -> dict[str, Any]:
    """Select the card cells whose nearest mapped lead time is the one at `lead_index`."""
    leads = np.array(variable.leads)
    nearest_indices = np.array(mapped_indices)[np.abs(leads[:, None] - leads[mapped_indices]).argmin(axis=1)]
    lead_labels = [format_duration(lead) for lead in variable.lead_times[nearest_indices == lead_index]]
    cells = {"variable": variable.name, "lead": lead_labels, "stratified_by": None}
    return cells | {"truth": variable.truth} if variable.truth else cells
