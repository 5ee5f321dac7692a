"""The `regions`, `terrain` and `weights` keys: where scores are aggregated, and how points are weighted."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import xarray as xr
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from regions.boxes import NAMED_BOXES
from verify.core.credentials import redact_credentials
from verify.core.errors import suggest_alternative
from verify.core.validators import OneOrMany, as_list
from verify.recipe.base import (
    ConfigModel,
    format_validation_error,
    is_config_mapping,
    resolve_path,
    wrap_path,
)
from verify.recipe.sources import IN_MEMORY_LABEL, as_dataset

WHOLE_DOMAIN = "all"
ALL_COUNTRIES = "countries"
TERRAIN_CLASSES = ("land", "sea", "coast", "mountain", "lowland")
BUILT_IN_REGIONS = (WHOLE_DOMAIN, *NAMED_BOXES, *TERRAIN_CLASSES, ALL_COUNTRIES)
WEIGHTINGS = ("area", "equal", "cos-lat", "station-density")
# The limits on a region definition, with all references to other regions expanded.
MAX_PARTS, MAX_DEPTH = 2000, 20


def _resolve_location(value: Any, info: ValidationInfo) -> str | xr.Dataset:
    if isinstance(value, xr.Dataset | xr.DataArray):
        return as_dataset(value)
    if isinstance(value, str | os.PathLike) and str(value).strip():
        return resolve_path(value, info)
    raise ValueError(f"expected a path, but found {repr(value)[:80]}.")


def _resolve_file_path(path: Path, info: ValidationInfo) -> Path:
    return Path(resolve_path(path, info))


def _serialize_location(location: Any) -> str:
    return redact_credentials(location) if isinstance(location, str) else IN_MEMORY_LABEL


def _coerce_location_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, xr.DataArray) else as_list(value)


Location = Annotated[Any, AfterValidator(_resolve_location), PlainSerializer(_serialize_location)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-360, le=360)]


class RegionDefinition(ConfigModel):
    """A region: the points that satisfy all of the given conditions."""

    lat: tuple[Latitude, Latitude] | None = None
    lon: tuple[Longitude, Longitude] | None = Field(None, description="From west to east.")
    polygons: Annotated[Path, AfterValidator(_resolve_file_path)] | None = None
    where: dict[str, OneOrMany[str]] | None = Field(None, description="The features to select, by attribute.")
    each: str | None = Field(None, description="One region for each value of this attribute.")
    countries: OneOrMany[str] | None = Field(None, min_length=1)
    mask: Location | None = None
    variable: str | None = None
    values: OneOrMany[float] | None = Field(None, min_length=1)
    at_least: float | None = None
    below: float | None = None
    stations: OneOrMany[str] | None = Field(None, min_length=1)
    elevation: tuple[float | None, float | None] | None = Field(
        None,
        description="Stations from the first elevation to below the second, in metres; null is no limit.",
    )
    station_table: Annotated[Path, AfterValidator(_resolve_file_path)] | None = Field(
        None, description="A CSV file of stations, whose columns where, each and variable refer to."
    )
    intersection: OneOrMany[Any] | None = Field(None, min_length=1)
    union: OneOrMany[Any] | None = Field(None, min_length=1)
    outside: OneOrMany[Any] | None = Field(None, min_length=1)

    @field_validator("intersection", "union", "outside")
    @classmethod
    def _parse_members(cls, value: list[Any], info: ValidationInfo) -> list[Any]:
        members = [
            _parse_definition(item, info) if is_config_mapping(item) else str(item).strip() for item in value
        ]
        if any(isinstance(member, RegionDefinition) and member.each for member in members):
            raise ValueError(
                "each  defines several regions and cannot be nested. Move  each  and  polygons  to the top "
                "level of the region."
            )
        return members

    @field_serializer("intersection", "union", "outside")
    def _serialize_members(self, members: list[Any] | None) -> list[Any] | None:
        return members and [
            member.config if isinstance(member, RegionDefinition) else member for member in members
        ]

    @model_validator(mode="after")
    def _check_key_dependencies(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("the region definition is empty. Add keys such as  lat  and  lon.")
        dependent_keys = {"polygons": ("where", "each"), "mask": ("variable", "values", "at_least", "below")}
        if self.station_table:
            if self.polygons or self.mask is not None or self.values:
                raise ValueError(
                    '"station_table" excludes "polygons", "mask" and "values". Use "intersection".'
                )
            if bool(self.variable) != ((self.at_least, self.below) != (None, None)):
                raise ValueError('a range needs both the column, as "variable", and "at_least" or "below".')
            dependent_keys = {}
        if self.elevation and None not in self.elevation and self.elevation != tuple(sorted(self.elevation)):  # type: ignore[type-var]
            raise ValueError(f"elevation={list(self.elevation)} is descending. Give the lower limit first.")
        for required_key, keys in dependent_keys.items():
            for key in self.model_fields_set.intersection(keys):
                if required_key not in self.model_fields_set:
                    raise ValueError(
                        f'"{key}" requires "{required_key}". Add "{required_key}", or remove "{key}".'
                    )
        if self.values and (self.at_least, self.below) != (None, None):
            raise ValueError('give either "values" or a range with "at_least" and "below".')
        return self

    @property
    def config(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    @property
    def members(self) -> list["str | RegionDefinition"]:
        return [*(self.intersection or ()), *(self.union or ()), *(self.outside or ())]


def _parse_definition(value: Any, info: ValidationInfo) -> RegionDefinition:
    try:
        return RegionDefinition.model_validate(value, context=info.context)
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from None


class TerrainConfig(ConfigModel):
    path: Annotated[list[Location], BeforeValidator(_coerce_location_list)] = Field(min_length=1)
    land: str | None = Field(None, description="The variable with the land fraction.")
    height: str | None = Field(None, description="The variable with the orography.")
    height_units: str | None = None
    mountain_height: float = Field(1000, description="In metres.")
    coast_distance: float = Field(50, ge=0, description="In kilometres.")


class WeightFileConfig(ConfigModel):
    path: Location
    variable: str | None = None
    density: bool | None = Field(None, description="Whether values are per area. Default: by their units.")


class RegionKeys(ConfigModel):
    regions: dict[str, RegionDefinition | None] = Field({WHOLE_DOMAIN: None}, min_length=1)
    terrain: Annotated[TerrainConfig, BeforeValidator(wrap_path)] | None = None
    weights: Any = Field("area", description=f"{', '.join(WEIGHTINGS)}, or a file.")

    @field_validator("regions", mode="plain", json_schema_input_type=Any)
    @classmethod
    def _parse_regions(cls, value: Any, info: ValidationInfo) -> dict[str, RegionDefinition | None]:
        regions: dict[str, RegionDefinition | None] = {}
        sizes: dict[str, tuple[int, int]] = {}
        for entry in as_list(value):
            for key, config in entry.items() if isinstance(entry, Mapping) else [(entry, None)]:
                name = str(key).strip()
                try:
                    definition = None if config is None else _parse_definition(config, info)
                    sizes[name] = _measure_region(definition or name, sizes)
                except ValueError as error:
                    raise ValueError(f"{name}: {error}" if config is not None else str(error)) from None
                if name in regions and (definition or regions[name]):
                    raise ValueError(f'"{name}" is given twice. Rename one.')
                regions[name] = definition
        if not regions:
            raise ValueError("name at least one region, or omit the key.")
        return regions

    @field_serializer("regions")
    def _serialize_regions(self, regions: dict[str, RegionDefinition | None]) -> list[Any]:
        return [
            name if definition is None else {name: definition.config} for name, definition in regions.items()
        ]

    @field_validator("weights")
    @classmethod
    def _parse_weighting(cls, value: Any, info: ValidationInfo) -> str | WeightFileConfig:
        if isinstance(value, str) and not any(character in value for character in "./"):
            if value.strip().lower() not in WEIGHTINGS:
                raise ValueError(
                    f'"{value}" is neither a file nor a weighting. {suggest_alternative(value, WEIGHTINGS)}'
                )
            return value.strip().lower()
        return WeightFileConfig.model_validate(wrap_path(value), context=info.context)


def _measure_region(
    region: str | RegionDefinition, known_sizes: Mapping[str, tuple[int, int]]
) -> tuple[int, int]:
    """Return a region's part count and nesting depth. Raise ValueError for unknown names or excess size."""
    if isinstance(region, str):
        if region not in known_sizes and region.lower() not in BUILT_IN_REGIONS:
            raise ValueError(
                f'unknown region "{region}". '
                f"{suggest_alternative(region, (*BUILT_IN_REGIONS, *known_sizes))} If it is a country, "
                f"write  {region}: {{countries: {region}}}."
            )
        return known_sizes.get(region, (1, 1))
    sizes = [_measure_region(member, known_sizes) for member in region.members]
    part_count, depth = 1 + sum(size[0] for size in sizes), 1 + max((size[1] for size in sizes), default=0)
    if part_count > MAX_PARTS or depth > MAX_DEPTH:
        raise ValueError(
            f"a region may have {MAX_PARTS:,} parts, nested {MAX_DEPTH} deep. Use polygons or a mask."
        )
    return part_count, depth
