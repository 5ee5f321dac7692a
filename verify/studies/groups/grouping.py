"""The groupings that the study compares: by region, by stratum, and by both together."""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regions.errors import RegionError
from regions.natural_earth import (
    COUNTRY_NAME_ATTRIBUTE,
    index_countries_by_name,
    normalize_country_name,
    open_countries_file,
)
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.text_tables import read_text_table
from verify.recipe.regions import WHOLE_DOMAIN
from verify.recipe.schema import Recipe
from verify.recipe.studies import INTERSECTION_SEPARATOR, GroupsConfig
from verify.scoring.strata import build_strata, load_stratifications
from verify.store.manifest import StoredVariable

GROUPING_SEPARATOR = " × "
UNMATCHED_ROWS = DiagnosticType(
    "group_rows_unmatched", "skipped", "These rows of the table {table} match no region: {rows}."
)
UNGROUPED_COUNTRIES = DiagnosticType(
    "countries_ungrouped", "skipped", "The table {table} puts these countries in no group: {countries}."
)

# The indices of the regions in each group, by the group's label.
RegionGroups = dict[str, list[int]]


@dataclass(frozen=True, eq=False)
class Grouping:
    """A set of groups: every combination of a group of regions with a subset of cases."""

    name: str
    regions: RegionGroups
    case_masks: dict[str, np.ndarray]  # (init, lead), by label

    @property
    def labels(self) -> list[str]:
        combinations = itertools.product(self.regions, self.case_masks)
        return [INTERSECTION_SEPARATOR.join(filter(None, labels)) for labels in combinations]

    def sum_by_group(self, values: np.ndarray, lead_index: int) -> np.ndarray:
        """Reduce `values` from (init, region, ...) to (init, group, ...)."""
        by_region = np.stack([values[:, indices].sum(axis=1) for indices in self.regions.values()], axis=1)
        masks = np.stack([mask[:, lead_index] for mask in self.case_masks.values()], axis=1)
        return np.einsum("ir...,im->irm...", by_region, masks).reshape(len(values), -1, *values.shape[2:])


class GroupingBuilder:
    """Builds each variable's groupings from the study's `by` key and the recipe's strata."""

    def __init__(self, recipe: Recipe, config: GroupsConfig) -> None:
        self._config, self._stratifications = config, load_stratifications(recipe)
        self._tables = {
            name: read_group_table(name, path) for name, path in config.by.items() if isinstance(path, str)
        }

    def build_groupings(self, variable: StoredVariable, largest_region: int) -> list[Grouping]:
        """Return the groupings with at least two groups. Those by time alone use `largest_region`."""
        # Scoring has already reported the diagnostics of the recipe's strata.
        with collect_diagnostics():
            all_cases, *strata = build_strata(variable, self._stratifications)
        masks_by_kind: dict[str, dict[str, np.ndarray]] = {}
        for stratum in strata:
            masks_by_kind.setdefault(str(stratum.kind), {})[stratum.label] = stratum.case_mask
        region_groupings = self._build_region_groupings(list(variable.regions))
        spatial = {"": {"": [largest_region]}} | {k: v for k, v in region_groupings.items() if len(v) > 1}
        temporal = {"": {"": all_cases.case_mask}} | {k: v for k, v in masks_by_kind.items() if len(v) > 1}
        return [
            Grouping(GROUPING_SEPARATOR.join(filter(None, (space, time))), spatial[space], temporal[time])
            for time, space in itertools.product(temporal, spatial)
            if space or time
        ]

    def _build_region_groupings(self, regions: list[str]) -> dict[str, RegionGroups]:
        if not self._config.by:
            subregions = [name for name in regions if name.lower() not in (WHOLE_DOMAIN, "global")]
            return {"region": _index_regions(subregions, regions)}
        lists = {name: names for name, names in self._config.by.items() if isinstance(names, list)}
        groupings = {name: _index_regions(names, regions) for name, names in lists.items()}
        groupings |= {name: self._match_table_to_regions(name, regions) for name in self._tables}
        for first, second in itertools.combinations(lists, 2):
            intersections = map(INTERSECTION_SEPARATOR.join, itertools.product(lists[first], lists[second]))
            stored_intersections = [name for name in intersections if name in regions]
            groupings[first + GROUPING_SEPARATOR + second] = _index_regions(stored_intersections, regions)
        return groupings

    @cached_property
    def _country_regions(self) -> dict[str, str]:
        """The normalized region name of each country, by each of its names and codes."""
        with suppress(RegionError):
            return {
                alias: normalize_country_name(country.get_attribute_text(COUNTRY_NAME_ATTRIBUTE))
                for alias, country in index_countries_by_name(open_countries_file()).items()
            }
        return {}

    def _match_table_to_regions(self, table_name: str, regions: list[str]) -> RegionGroups:
        path = self._config.by[table_name]
        region_indices = {normalize_country_name(region): index for index, region in enumerate(regions)}
        group_by_index: dict[int, str] = {}
        unmatched = []
        for entry, group in self._tables[table_name]:
            name = normalize_country_name(entry)
            index = region_indices.get(
                name if name in region_indices else self._country_regions.get(name, "")
            )
            if index is None:
                unmatched.append(entry)
            elif group_by_index.setdefault(index, group) != group:
                raise InputError(
                    f'{path}: "{regions[index]}" is in both {group_by_index[index]} and {group}. Keep one.'
                )
        if not group_by_index:
            raise InputError(
                f"{path}: the first column ({format_list(unmatched, 3)}) names none of the regions "
                f"({format_list(regions, 3)}). For countries, add  countries  under regions."
            )
        if unmatched:
            UNMATCHED_ROWS.record_diagnostic("", table=table_name, rows=format_list(unmatched))
        ungrouped = [
            region
            for index, region in enumerate(regions)
            if index not in group_by_index
            and normalize_country_name(region) in self._country_regions.values()
        ]
        if ungrouped:
            UNGROUPED_COUNTRIES.record_diagnostic("", table=table_name, countries=format_list(ungrouped))
        groups: RegionGroups = {}
        for index, group in group_by_index.items():
            groups.setdefault(group, []).append(index)
        return groups


def _index_regions(names: list[str], regions: list[str]) -> RegionGroups:
    """Return one group for each of `names`."""
    for name in names:
        if name not in regions:
            raise InputError(
                f'studies: groups: by: no region "{name}" was summed. {suggest_alternative(name, regions)} '
                "To add a region, run the recipe with this study in it."
            )
    return {name: [regions.index(name)] for name in names}


def read_group_table(name: str, path: str) -> list[tuple[str, str]]:
    """Return (region, group) pairs from the table's first column and its column `name`."""
    table = read_text_table(path, "regions and groups")
    region_column, *other_columns = table.columns
    if (group_column := name.lower()) not in other_columns:
        raise InputError(
            f'{path}: the header has the columns {format_list(table.columns)}, and none is "{name}". '
            f"Start the file with a line such as  country,{name}."
        )
    rows = zip(table[region_column], table[group_column], strict=True)
    return [(region, group) for region, group in rows if region and group]
