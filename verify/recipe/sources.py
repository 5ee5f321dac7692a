"""The configuration of a source (a truth or a forecast): its location, and metadata that its files omit."""

import codecs
import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import pandas as pd
import xarray as xr
from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from verify.core import plugins
from verify.core.credentials import redact_url, register_credentials
from verify.core.validators import OneOrMany
from verify.recipe.base import (
    ConfigModel,
    PathText,
    get_recipe_directory,
    make_text_validator,
    resolve_path,
    wrap_path,
)
from verify.recipe.durations import parse_accumulation_period, parse_lead
from verify.recipe.filename_patterns import compile_pattern

LAST_ROW = "last"


class FlagRule(ConfigModel):
    """The values of a quality-flag column that accept or reject a row. An empty cell is ""."""

    accept: OneOrMany[str] = Field([], description="The flags of good reports. All others are rejected.")
    reject: OneOrMany[str] = Field([], description="The flags of bad reports. All others are accepted.")
    variables: OneOrMany[str] = Field([], description="The variables that the flag refers to. Default: all.")

    @model_validator(mode="after")
    def _require_one_list(self) -> Self:
        if bool(self.accept) == bool(self.reject):
            raise ValueError("give either  accept  or  reject, as in {accept: [0, 1]}.")
        return self


class TableKeys(ConfigModel):
    """The keys of a source that apply to CSV and Parquet tables."""

    columns: dict[str, OneOrMany[str]] = Field(
        {}, description="For each variable its column, or its members' columns; * matches any text."
    )
    missing: OneOrMany[str] | None = Field(
        None, description="Codes for a missing value. In tables, the default is -999 and the like."
    )
    date_format: str | None = Field(None, description="A format such as %d/%m/%Y, for ambiguous dates.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, for ambiguous numbers.")
    encoding: str = Field("utf-8-sig", description="The encoding of a text table.")
    stations: PathText | None = Field(None, description="A table of station coordinates and elevations.")
    flags: dict[str, FlagRule] = Field({}, description="By column of a truth: the flags to accept or reject.")
    corrections: str | None = Field(
        None, description="The duplicate row that counts: last, or the highest in the column of this name."
    )

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            "".encode(codecs.lookup(name).name)
        except LookupError:
            raise ValueError(
                f'"{name}" is not a text encoding. Use a name such as cp1252 or utf-16.'
            ) from None
        return name


IN_MEMORY_LABEL = "(a dataset passed from Python)"
IN_MEMORY_FUNCTION_LABEL = "(a function passed from Python)"

CoordinateRole = Literal[
    "init", "lead", "time", "case", "member", "level", "latitude", "longitude", "y", "x", "area", "elevation",
    "station", "variable", "units", "clock", "system", "ignore",
]  # fmt: skip


def as_dataset(item: xr.Dataset | xr.DataArray) -> xr.Dataset:
    return item.to_dataset(name=item.name or "value") if isinstance(item, xr.DataArray) else item


def _normalize_time(value: Any) -> str:
    time = pd.to_datetime(str(value), format="ISO8601", utc=True, errors="coerce")
    if pd.isna(time):
        raise ValueError(f'"{value}" is not a time. Write it like 2020-01-31T12:00.')
    return time.tz_localize(None).isoformat()


def _parse_time_step(text: str) -> None:
    step = parse_lead(text)
    if step.dtype != "m8[s]" or step.astype(int) <= 0:
        raise ValueError(f'"{text}" is not a positive duration of fixed length. Write it like 6h.')


def _iter_strings(options: Any) -> Iterator[str]:
    if isinstance(options, Mapping | list | tuple):
        for item in options.values() if isinstance(options, Mapping) else options:
            yield from _iter_strings(item)
    elif isinstance(options, str):
        yield options


class SourceConfig(TableKeys):
    path: OneOrMany[Any] = Field(
        [], repr=False, description="Paths, patterns or URLs; from Python also datasets."
    )
    function: Any = Field(None, description="file.py:function. It returns datasets, or reads each path.")
    variables: OneOrMany[str] = Field([], description="The only variables that this truth verifies.")
    rename: dict[str, str] = Field({}, description="Name in the file: name in the recipe.")
    units: dict[str, str] = Field({}, description="The units of the file's values, by variable.")
    accumulation: dict[str, Annotated[str, make_text_validator(parse_accumulation_period)]] = Field(
        {}, description="The window that each value covers: 6h, since-init or resets every 6h."
    )
    members: OneOrMany[str] | None = Field(
        None, min_length=1, description="The labels of the members to use. Default: all."
    )
    wind_frame: Literal["earth", "grid"] | None = Field(None, description="The reference frame of u and v.")
    coordinates: dict[str, CoordinateRole] = Field({}, description="Name in the file: its role.")
    select: dict[str, OneOrMany[str]] = Field({}, description="Coordinate or GRIB key: the values to keep.")
    lead_units: Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] | None = None
    init: Annotated[str, BeforeValidator(_normalize_time)] | None = Field(
        None, description="The initial time of all values."
    )
    lead: Annotated[str, make_text_validator(parse_lead)] | None = Field(
        None, description="The lead time of all values."
    )
    time_step: Annotated[str, make_text_validator(_parse_time_step)] | None = Field(
        None, description="The time step of Aurora. Default: derived from consecutive steps."
    )
    shift: Annotated[str, make_text_validator(parse_lead)] | None = Field(
        None, description="An offset that is added to the valid times."
    )
    filename: Annotated[str, make_text_validator(compile_pattern)] | None = Field(
        None, description="The pattern of the filenames, such as fc_{init:%Y%m%d%H}_f{lead:h}.nc."
    )
    storage_options: dict[str, Any] = Field({}, repr=False, description="For fsspec, to open a URL.")
    unwritten: Literal["missing", "fill"] | None = Field(
        None, description="Whether absent Zarr chunks are missing data or hold the array's fill value."
    )
    skip_unreadable: bool = Field(False, description="Skip damaged files, and list them.")

    @model_validator(mode="after")
    def _require_path(self) -> Self:
        if not self.path and self.function is None:
            raise ValueError('the key "path" is missing. Add it.')
        return self

    @field_validator("function")
    @classmethod
    def _resolve_function(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and plugins.is_reference(value):
            return plugins.resolve_reference(value, get_recipe_directory(info))
        if not callable(value) and value != IN_MEMORY_FUNCTION_LABEL:
            raise ValueError(
                "the value is not a code reference. Write  file.py:function  or  module:function."
            )
        return value

    @field_validator("storage_options", mode="before")
    @classmethod
    def _validate_storage_options(cls, value: Any) -> Any:
        """Reject a non-mapping here, because pydantic's message would quote a possible credential."""
        if not isinstance(value, Mapping):
            raise ValueError("expected a mapping, like {anon: true}.")
        return value

    @property
    def secrets(self) -> tuple[str, ...]:
        """The strings among the storage options, each of which can be a credential."""
        return tuple(text for text in _iter_strings(self.storage_options) if len(text) > 3)

    @field_serializer("storage_options")
    def _serialize_storage_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Serialize only the options that cannot be credentials."""
        return {key: value for key, value in options.items() if isinstance(value, bool) or value == "anon"}

    @field_serializer("function")
    def _serialize_function(self, function: Any) -> str | None:
        return IN_MEMORY_FUNCTION_LABEL if callable(function) else function

    @field_validator("path")
    @classmethod
    def _resolve_paths(cls, value: list[Any], info: ValidationInfo) -> list[Any]:
        def resolve_item(item: Any) -> str | xr.Dataset:
            if isinstance(item, xr.Dataset | xr.DataArray):
                return as_dataset(item)
            if isinstance(item, str | os.PathLike) and str(item).strip():
                return resolve_path(item, info)
            raise ValueError(f"expected a path, a pattern or an xarray Dataset, but found {repr(item)[:80]}.")

        register_credentials(value)
        return [resolve_item(item) for item in value]

    @field_serializer("path")
    def _serialize_paths(self, paths: list[Any]) -> list[str]:
        return [redact_url(path) if isinstance(path, str) else IN_MEMORY_LABEL for path in paths]


def coerce_source_config(value: Any) -> Any:
    """Expand the shorthand of a bare function, path, list of paths or dataset to a mapping of keys."""
    if callable(value):
        return {"function": value}
    return wrap_path([value] if isinstance(value, xr.DataArray) else value)


SourceOrPath = Annotated[SourceConfig, BeforeValidator(coerce_source_config)]
