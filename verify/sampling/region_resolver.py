"""Conversion of the recipe's region definitions to `Region` objects.

Each file is read once, and only if a region needs it. The vector libraries are imported on first use.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from regions.boxes import NAMED_BOXES, Box
from regions.masks import (
    BoxRegion,
    ComplementRegion,
    IntersectionRegion,
    Region,
    StationRegion,
    UnionRegion,
    WholeDomain,
)
from regions.rasters import CoastRegion, Raster, ValueRangeRegion
from verify.core.errors import InputError, suggest_alternative
from verify.core.units import get_unit_conversion
from verify.recipe.regions import ALL_COUNTRIES, WHOLE_DOMAIN, RegionDefinition, RegionKeys, TerrainConfig
from verify.sampling.rasters import read_raster
from verify.sampling.station_selection import ElevationRegion, select_table_stations
from verify.sources.static_fields import HEIGHT_NAMES

if TYPE_CHECKING:
    from regions.vector_files import Feature, FeatureFile

LAND_NAMES = (
    *("land_area_fraction", "land_binary_mask", "lsm", "land_sea_mask"),
    *("landmask", "landfrac", "sftlf", "fr_land", "land"),
)
MAX_REGIONS = 10_000


def _open_feature_file(path: Path) -> "FeatureFile":
    from regions.vector_files import FeatureFile

    return FeatureFile(path)


def _build_polygons(features: list["Feature"]) -> Region:
    from regions.vector_files import build_polygons

    return build_polygons(features)


def _build_range_region(
    raster: Raster, low: float | None, below: float | None, *, has_extent: bool
) -> ValueRangeRegion:
    """Round the limits to the dtype of `raster`, so that a float32 value of 0.7 is at least 0.7."""
    dtype = raster.values.dtype.type
    high = np.inf if below is None else np.nextafter(dtype(below), dtype(-np.inf))
    return ValueRangeRegion(raster, ((-np.inf if low is None else dtype(low), high),), has_extent)


class RegionResolver:
    """Resolves all region definitions on construction; `regions` contains the result by name."""

    def __init__(self, recipe: RegionKeys) -> None:
        self.recipe = recipe
        self.regions: dict[str, Region] = {}
        # Regions generated from the features of a file. They are omitted if they contain no grid point.
        self.optional: set[str] = set()
        self.station_lists: list[StationRegion] = []
        self.terrain_fields: list[Raster] = []
        self._defined: dict[str, Region] = {}
        self._open_feature_file, self._get_built_in = cache(_open_feature_file), cache(self._make_built_in)
        self._masks: dict[tuple[Any, str | None], tuple[Any, Raster]] = {}
        for name, definition in recipe.regions.items():
            self._add_definition(name, definition)

    def _add_definition(self, name: str, definition: RegionDefinition | None) -> None:
        """Add one region, or one for each feature if the definition has `each` or names all countries."""
        if definition is None and name.lower() == ALL_COUNTRIES:
            from regions.natural_earth import COUNTRY_NAME_ATTRIBUTE

            feature_regions = self._group_features(self._countries.features, COUNTRY_NAME_ATTRIBUTE)
        elif definition is not None and definition.each:
            if definition.station_table:
                feature_regions = dict(select_table_stations(definition))
            else:
                feature_regions = self._group_features(self._select_features(definition), definition.each)
            conditions = self._build_conditions(
                definition.model_copy(update={"polygons": None, "station_table": None})
            )
            feature_regions = {
                key: IntersectionRegion((region, *conditions)) for key, region in feature_regions.items()
            }
        else:
            self.regions[name] = self._defined[name] = self._resolve_region(definition or name)
            return
        self._defined[name] = UnionRegion(tuple(feature_regions.values()))
        for key, region in feature_regions.items():
            unique_name = f"{key} ({name})" if key in self.regions or key in self.recipe.regions else key
            self.regions[unique_name] = region
            self.optional.add(unique_name)

    def _resolve_region(self, definition: str | RegionDefinition) -> Region:
        if isinstance(definition, str):
            return self._defined.get(definition) or self._get_built_in(definition.lower())
        conditions = self._build_conditions(definition)
        return conditions[0] if len(conditions) == 1 else IntersectionRegion(tuple(conditions))

    def _build_conditions(self, definition: RegionDefinition) -> list[Region]:
        """Return one region for each key of `definition`. The defined region is their intersection."""
        conditions: list[Region] = [self._resolve_region(member) for member in definition.intersection or ()]
        if definition.lat or definition.lon:
            south, north = sorted(definition.lat or (-90, 90))
            conditions.append(BoxRegion(Box(south, north, *(definition.lon or (0, 360)))))
        if definition.polygons:
            conditions.append(_build_polygons(self._select_features(definition)))
        if definition.countries:
            conditions.append(_build_polygons([self._find_country(name) for name in definition.countries]))
        if definition.mask is not None:
            conditions.append(self._build_mask_region(definition))
        if definition.stations:
            self.station_lists.append(StationRegion(tuple(definition.stations)))
            conditions.append(self.station_lists[-1])
        if definition.elevation:
            conditions.append(ElevationRegion(*definition.elevation))
        if definition.station_table:
            conditions += select_table_stations(definition).values()
        if definition.union:
            conditions.append(UnionRegion(tuple(map(self._resolve_region, definition.union))))
        return conditions + [
            ComplementRegion(self._resolve_region(member)) for member in definition.outside or ()
        ]

    def _make_built_in(self, name: str) -> Region:
        if name == WHOLE_DOMAIN:
            return WholeDomain()
        if name in NAMED_BOXES:
            return UnionRegion(tuple(map(BoxRegion, NAMED_BOXES[name])))
        if name == ALL_COUNTRIES:
            return _build_polygons(self._countries.features)
        terrain = self.recipe.terrain
        if terrain is None:
            raise InputError(
                f'regions: "{name}" needs a land–sea mask and orography. Add  terrain: FILE  to the recipe.'
            )
        if name == "coast":
            return CoastRegion(self._land_fraction, terrain.coast_distance)
        if name in ("land", "sea"):
            return _build_range_region(
                self._land_fraction, *((0.5, None) if name == "land" else (None, 0.5)), has_extent=False
            )
        limits = (terrain.mountain_height, None) if name == "mountain" else (None, terrain.mountain_height)
        return IntersectionRegion(
            (self._get_built_in("land"), _build_range_region(self._height, *limits, has_extent=False))
        )

    @property
    def _terrain(self) -> TerrainConfig:
        assert self.recipe.terrain is not None
        return self.recipe.terrain

    @cached_property
    def _land_fraction(self) -> Raster:
        raster = read_raster(self._terrain.path, self._terrain.land, "terrain: land", LAND_NAMES)
        fraction = raster.values / 100 if raster.units in ("%", "percent") else raster.values
        if (np.abs(fraction - 0.5) > 0.51).any():
            raise InputError(
                f"{raster.origin} ranges from {np.nanmin(fraction):g} to {np.nanmax(fraction):g}, "
                "but a land fraction is between 0 and 1. "
                "Select another variable with  terrain: land, or set its units to %."
            )
        self.terrain_fields.append(replace(raster, values=fraction))
        return self.terrain_fields[-1]

    @cached_property
    def _height(self) -> Raster:
        raster = read_raster(self._terrain.path, self._terrain.height, "terrain: height", HEIGHT_NAMES)
        units = self._terrain.height_units or raster.units
        factors = get_unit_conversion(units, "m") if units else None
        if factors is None:
            raise InputError(
                f"{raster.origin} has the units {units or '(none)'}, which are not those of a height or a "
                "geopotential. "
                "Add  height_units: m  or  height_units: m2 s-2  under terrain."
            )
        self.terrain_fields.append(replace(raster, values=raster.values * factors[0]))
        return self.terrain_fields[-1]

    def _load_mask_raster(self, mask: Any, variable: str | None) -> Raster:
        # A DataArray that defines several regions arrives as several Datasets that share its values.
        key = (mask if isinstance(mask, str) else tuple(id(v.data) for v in mask.values()), variable)
        if key not in self._masks or not (isinstance(mask, str) or mask.identical(self._masks[key][0])):
            self._masks[key] = mask, read_raster([mask], variable, "variable")
        return self._masks[key][1]

    def _build_mask_region(self, definition: RegionDefinition) -> Region:
        raster = self._load_mask_raster(definition.mask, definition.variable)
        if definition.values:
            values = np.array(definition.values, raster.values.dtype)
            return ValueRangeRegion(raster, tuple(zip(values, values, strict=True)))
        if (definition.at_least, definition.below) != (None, None):
            return _build_range_region(raster, definition.at_least, definition.below, has_extent=True)
        if (np.abs(raster.values - 0.5) > 0.51).any():
            raise InputError(
                f"{raster.origin} has values outside the range 0 to 1. Select the values of the region with  "
                "values: [...], or with  at_least  and  below."
            )
        return _build_range_region(raster, 0.5, None, has_extent=True)

    def _select_features(self, definition: RegionDefinition) -> list["Feature"]:
        """Return the features of the polygon file that match `where`."""
        features = self._open_feature_file(definition.polygons).features
        attributes = list(dict.fromkeys(name for feature in features for name in feature.attributes))
        for attribute in [*(definition.where or ()), *([definition.each] if definition.each else [])]:
            if attribute not in attributes:
                raise InputError(
                    f'{definition.polygons}: no attribute "{attribute}". '
                    f"{suggest_alternative(attribute, attributes)}"
                )
        for attribute, requested in (definition.where or {}).items():
            present = dict.fromkeys(feature.get_attribute_text(attribute) for feature in features)
            for value in requested:
                if value not in present:
                    raise InputError(
                        f'{definition.polygons}: no {attribute} is "{value}". '
                        f"{suggest_alternative(value, present)}"
                    )
            features = [feature for feature in features if feature.get_attribute_text(attribute) in requested]
        return features

    def _group_features(self, features: list["Feature"], attribute: str) -> dict[str, Region]:
        """Return one region for each value of `attribute`."""
        by_value = defaultdict(list)
        for feature in features:
            by_value[feature.get_attribute_text(attribute) or f"no {attribute}"].append(feature)
        if len(by_value) > MAX_REGIONS:
            raise InputError(
                f"{features[0].file.path}: {attribute} has {len(by_value):,} values, "
                f"but the limit is {MAX_REGIONS:,} regions. Select features with  where."
            )
        return {value: _build_polygons(by_value[value]) for value in sorted(by_value)}

    @cached_property
    def _countries(self) -> "FeatureFile":
        from regions.natural_earth import open_countries_file

        return open_countries_file()

    @cached_property
    def _country_index(self) -> dict[str, "Feature"]:
        from regions.natural_earth import index_countries_by_name

        return index_countries_by_name(self._countries)

    def _find_country(self, name: str) -> "Feature":
        from regions.natural_earth import COUNTRY_NAME_ATTRIBUTE, normalize_country_name

        if normalize_country_name(name) not in self._country_index:
            names = [
                feature.get_attribute_text(COUNTRY_NAME_ATTRIBUTE) for feature in self._countries.features
            ]
            raise InputError(
                f'{self._countries.path} has no country "{name}". '
                f"{suggest_alternative(name, names)} ISO codes are also accepted."
            )
        return self._country_index[normalize_country_name(name)]
