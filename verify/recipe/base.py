"""The base model of all recipe sections, formatting of validation errors, and path resolution."""

import glob
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import xarray as xr
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from verify.core.credentials import redact_credentials
from verify.core.errors import suggest_alternative


class ConfigModel(BaseModel):
    """An immutable recipe section that rejects unknown keys and suggests the closest valid key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        for key in value:
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}". {suggest_alternative(str(key), cls.model_fields)}')
        # A key with an empty value takes its default.
        return {key: item for key, item in value.items() if item is not None}


def is_config_mapping(value: Any) -> bool:
    """Return whether `value` holds recipe keys. A Dataset is a Mapping too, but replaces a path."""
    return isinstance(value, Mapping | ConfigModel) and not isinstance(value, xr.Dataset)


def wrap_path(value: Any) -> Any:
    """Expand the shorthand `key: PATH` to `key: {path: PATH}`."""
    return value if is_config_mapping(value) else {"path": value}


def make_text_validator(parse: Callable[[str], object]) -> AfterValidator:
    """Return a validator that checks text with `parse` but keeps it, so the saved recipe reads as written."""

    def validate_text(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(validate_text)


def format_validation_error(error: ValidationError) -> str:
    """Format the first error as its key path followed by the cause."""
    details = error.errors()[0]
    keys = [str(key) for key in details["loc"] if isinstance(key, str) and "[" not in key]
    if details["type"] == "missing":
        return ": ".join([*keys[:-1], f'the key "{keys[-1]}" is missing. Add it.'])
    if details["type"] == "value_error":
        return ": ".join([*keys, str(details["ctx"]["error"])])
    expected = "Input should be a mapping of keys to values" if "dict" in details["msg"] else details["msg"]
    input_text = redact_credentials(repr(details["input"]))[:80]
    return ": ".join([*keys, f"{expected[0].lower()}{expected[1:]}, but found {input_text}."])


def get_recipe_directory(info: ValidationInfo) -> Path:
    return (info.context or {}).get("directory", Path.cwd())


def resolve_path(path: str | os.PathLike[str], info: ValidationInfo) -> str:
    """Return a path or glob pattern resolved against the recipe's directory. URLs are unchanged."""
    text = os.fspath(path).strip().removeprefix("file://")
    if "://" in text:
        return text
    literal_path = get_recipe_directory(info) / Path(text).expanduser()
    if literal_path.exists() or not glob.has_magic(text):
        return str(literal_path)
    return str(Path(glob.escape(str(get_recipe_directory(info)))) / Path(text).expanduser())


def resolve_if_path(value: Any, info: ValidationInfo) -> Any:
    return resolve_path(value, info) if isinstance(value, str | os.PathLike) else value


PathText = Annotated[str, BeforeValidator(resolve_if_path)]
