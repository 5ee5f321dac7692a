"""The part of a store that one set of figures shows: one variable, level and region, at a few lead times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from verify.core.case_index import NO_LEVEL, format_duration, format_field_name, sample_evenly
from verify.core.errors import format_list
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation
from verify.metrics.base import MetricSpec, Statistic, Sums
from verify.metrics.events import Event, EventStatistic
from verify.planning import get_statistics_for_figure
from verify.recipe.durations import parse_lead
from verify.recipe.regions import WHOLE_DOMAIN
from verify.recipe.schema import Recipe
from verify.scoring.sum_loading import select_init_times
from verify.store.figure_validation import validate_figure_selection
from verify.store.manifest import StoredVariable
from verify.store.reader import Store

# The limits that apply where the recipe's `figures` key does not list fields, systems or leads.
MAX_FIELDS, MAX_FORECASTS, DEFAULT_LEAD_COUNT = 4, 5, 3
LEAD_UNIT_SECONDS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


@dataclass(frozen=True, eq=False)
class FigureSelection:
    store: Store
    recipe: Recipe
    variable: StoredVariable  # restricted to the initial times of the period
    level: int  # an index into `variable.levels`
    region: str

    @property
    def field_name(self) -> str:
        return format_field_name(self.variable.name, self.variable.levels[self.level], self.variable.truth)

    @property
    def name(self) -> str:
        return self.field_name if self.region == WHOLE_DOMAIN else f"{self.field_name}, {self.region}"

    @property
    def units(self) -> str:
        """The variable's units, or an empty string if it is dimensionless."""
        return "" if self.variable.units in (None, "1", "1.0") else str(self.variable.units)

    @property
    def is_rain(self) -> bool:
        units = self.variable.units
        return is_precipitation(self.variable.name) or bool(
            units and get_unit_conversion(units, "mm/h") == (1, 0)
        )

    @property
    def cell_selector(self) -> dict[str, Any]:
        """The values of the score table's columns that identify the selected cells."""
        level = self.variable.levels[self.level]
        selector = {
            "variable": self.variable.name,
            "level": None if level == NO_LEVEL else level,
            "region": self.region,
        }
        return selector | {"truth": self.variable.truth} if self.variable.truth else selector

    @cached_property
    def systems(self) -> list[str]:
        """The systems to draw, in the recipe's order."""
        stored = [name for name in self.recipe.systems if name in self.variable.availability]
        forecasts = [name for name in stored if name != self.recipe.baseline][:MAX_FORECASTS]
        default = [*forecasts, self.recipe.baseline]
        requested = self.recipe.figures.systems or default
        return [name for name in stored if name in requested]

    @cached_property
    def scored_leads(self) -> np.ndarray:
        """The indices of the lead times that any system has at this level."""
        availability = np.array(list(self.variable.availability.values()))
        return np.flatnonzero(availability[..., self.level].any(axis=0))

    @cached_property
    def leads(self) -> np.ndarray:
        """The indices of the lead times to draw."""
        if requested := self.recipe.figures.leads:
            labels = [format_duration(parse_lead(text)) for text in requested]
            return np.array(
                [lead for lead in self.scored_leads if self.format_lead_label(lead) in labels], int
            )
        return sample_evenly(self.scored_leads, DEFAULT_LEAD_COUNT)

    def format_lead_label(self, lead_index: int) -> str:
        """Format a lead time as the score table does."""
        return format_duration(self.variable.lead_times[lead_index])

    def format_lead(self, lead_index: int) -> str:
        """Format a lead time in the largest unit that divides all of the variable's lead times."""
        leads = self.variable.leads
        if self.variable.lead_unit == "M":
            return f"+{leads[lead_index]} mo"
        unit = next(unit for unit, seconds in LEAD_UNIT_SECONDS.items() if not np.any(np.mod(leads, seconds)))
        return f"+{leads[lead_index] // LEAD_UNIT_SECONDS[unit]} {unit}"

    def format_event(self, event: Event) -> str:
        relation = "<" if event.below else "≥"
        if isinstance(event.threshold, str):
            return f"{relation} {event.threshold}"
        return f"{relation} {event.threshold:g} {self.units}".strip()

    def format_score_name(self, spec: MetricSpec) -> str:
        """Return the metric's label with its event, window and remaining options."""
        name = spec.metric.label
        if isinstance(spec.statistic, EventStatistic):
            name += f" {self.format_event(spec.statistic.event)}"
        if isinstance(window := getattr(spec.statistic, "window", None), int):
            name += f", {window}×{window} window"
        options = [word for word in spec.variant.split() if word not in ("below", *name.split())]
        return f"{name} ({' '.join(options)})" if options else name

    def select_rows(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Return the unstratified rows of the score table for this selection, at all lead times."""
        mask = (
            (scores["variable"] == self.variable.name)
            & (scores["level"].fillna(NO_LEVEL) == self.variable.levels[self.level])
            & (scores["region"] == self.region)
            & scores["stratified_by"].isna()
            & scores["system"].isin(self.systems)
        )
        if self.variable.truth:
            mask &= scores["truth"] == self.variable.truth
        return scores[mask]

    def load_sums(self, statistic_keys: Sequence[str], leads: np.ndarray) -> dict[tuple[str, str], Sums]:
        """Return (init, lead, ...) sums by system and statistic key, including those of the sample."""
        variable, region_index = self.variable, list(self.variable.regions).index(self.region)
        subset = {
            "leads": [variable.leads[index] for index in leads],
            "levels": [variable.levels[self.level]],
            "statistics": {key: variable.statistics[key] for key in statistic_keys},
        }
        return {
            (system, key): sums.map_arrays(lambda values: values[:, :, 0, region_index].copy())
            for (system, key), sums in self.store.load_sums(variable.model_copy(update=subset)).sums.items()
            if system in self.systems
        }

    def list_stored_statistics(self, figure: str) -> list[Statistic]:
        """Return the statistics of `figure` that the store has sums of."""
        required = get_statistics_for_figure(self.recipe, figure, self.variable.name, self.variable.units)
        resolved = (statistic.resolve_stored(self.variable.statistics) for statistic in required)
        return [statistic for statistic in resolved if statistic.key in self.variable.statistics]


def select_figures(store: Store, recipe: Recipe) -> tuple[list[FigureSelection], list[str]]:
    """Return the selections to draw, and a sentence on what the default limits omit, if anything."""
    config, variables = recipe.figures, store.manifest.variables
    if not store.incomplete_reason:
        validate_figure_selection(config, variables)
    fields = []
    for variable in variables:
        is_in_period = recipe.is_in_period(variable.init_times)
        if is_in_period.any() and recipe.list_figures(variable.name):
            fields += [
                (select_init_times(variable, is_in_period), level_index)
                for level_index, level in enumerate(variable.levels)
                if not config.levels or level in (NO_LEVEL, *config.levels)
            ]
    drawn_fields = fields if config.variables or config.levels else fields[:MAX_FIELDS]
    selections = [
        FigureSelection(store, recipe, variable, level_index, region)
        for variable, level_index in drawn_fields
        for region in config.regions or list(variable.regions)[:1]
        if region in variable.regions
    ]
    selections = [selection for selection in selections if selection.systems and len(selection.leads)]
    omitted = []
    if len(drawn_fields) < len(fields):
        omitted.append("variables")
    if not config.regions and any(len(selection.variable.regions) > 1 for selection in selections):
        omitted.append("regions")
    if not config.systems and any(len(item.systems) < len(item.variable.availability) for item in selections):
        omitted.append("systems")
    if not omitted:
        return selections, []
    names = f"{format_list(omitted[:-1])} and {omitted[-1]}" if len(omitted) > 1 else omitted[0]
    return selections, [f"Only the first {names} are drawn. Choose others under the recipe's key figures."]
