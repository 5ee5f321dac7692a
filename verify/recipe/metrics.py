"""The `metrics` key. The valid settings of each metric are derived from its statistic and its function."""

import dataclasses
import inspect
import itertools
import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import Field, ValidationError, ValidationInfo, create_model, field_serializer, field_validator

from verify.core.errors import suggest_alternative
from verify.core.validators import OneOrMany, deduplicate_items
from verify.metrics.base import Metric, MetricSpec, format_setting, get_registered_metrics
from verify.recipe.base import ConfigModel, format_validation_error, get_recipe_directory
from verify.recipe.custom_metrics import CustomMetricEntry, parse_custom_entry

# Parameters that take a list of values in a recipe. Each value gets separate scorecard cells.
PLURAL_SETTINGS = {"threshold": "thresholds", "window": "windows"}
# The limits on one such list, and on the combinations of metric, threshold and window in a recipe.
MAX_LIST_LENGTH, MAX_SCORES = 2_000, 20_000


def describe_list_limit(key: str) -> str:
    return f"{key}: the limit is {MAX_LIST_LENGTH:,} values for one metric. List fewer."


def _check_score_count(score_count: int) -> None:
    if score_count > MAX_SCORES:
        raise ValueError(
            f"the limit is {MAX_SCORES:,} combinations of metric, threshold and window, but there are "
            f"at least {score_count:,}. List fewer, or split the recipe."
        )


@dataclass(frozen=True)
class MetricRequest:
    """One entry under `metrics`, expanded to a spec for each threshold and window.

    `variables` is None if the entry applies to all variables.
    """

    scores: tuple[MetricSpec, ...]
    variables: tuple[str, ...] | None


@cache
def _inspect_parameters(metric: Metric) -> dict[str, tuple[Any, Any]]:
    """Return the type and default of the statistic's fields, then of the function's keyword options."""
    type_hints = get_type_hints(metric.statistic, include_extras=True)
    parameters = {
        field.name: (type_hints[field.name], ... if field.default is dataclasses.MISSING else field.default)
        for field in dataclasses.fields(metric.statistic)
    }
    type_hints = get_type_hints(metric.compute, include_extras=True)
    for name, option in inspect.signature(metric.compute).parameters.items():
        if option.kind is option.KEYWORD_ONLY:
            parameters[name] = (
                type_hints.get(name, Any),
                ... if option.default is option.empty else option.default,
            )
    return parameters


@cache
def build_settings_model(metric: Metric) -> type[ConfigModel]:
    """Return the pydantic model of the settings that a recipe can give for `metric`."""
    fields: dict[str, Any] = {"variables": (OneOrMany[str] | None, None)}
    for name, (annotation, default) in _inspect_parameters(metric).items():
        if name in PLURAL_SETTINGS:
            list_annotation = OneOrMany[annotation]  # type: ignore[valid-type]
            fields[PLURAL_SETTINGS[name]] = (
                list_annotation,
                Field(default if default is ... else [default], min_length=1),
            )
        else:
            fields[name] = (annotation, default)
    return create_model(metric.name, __base__=ConfigModel, **fields)


def _split_entry(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, Mapping) and len(entry) == 1:
        return next(iter(entry.items()))
    if isinstance(entry, str) or callable(entry):
        return entry, None
    raise ValueError(
        f"write each entry as  - rmse  or  - csi: {{thresholds: [1, 4]}}, but found {repr(entry)[:80]}."
    )


def parse_request(entry: Any) -> MetricRequest:
    if isinstance(entry, CustomMetricEntry):
        return MetricRequest((entry.score,), tuple(entry.variables) if entry.variables else None)
    name, raw_settings = _split_entry(entry)
    metric = get_registered_metrics().get(str(name).strip().lower())
    if metric is None:
        raise ValueError(
            f'unknown metric "{name}". {suggest_alternative(str(name), get_registered_metrics())}'
        )
    for key in PLURAL_SETTINGS.values() if isinstance(raw_settings, Mapping) else ():
        values = raw_settings.get(key)
        if isinstance(values, Sized) and getattr(values, "ndim", None) != 0 and len(values) > MAX_LIST_LENGTH:
            raise ValueError(f"{name}: {describe_list_limit(key)}")
    try:
        settings = dict(
            build_settings_model(metric).model_validate({} if raw_settings is None else raw_settings)
        )
    except ValidationError as error:
        raise ValueError(f"{name}: {format_validation_error(error)}") from None

    parameters = _inspect_parameters(metric)
    statistic_fields = {field.name for field in dataclasses.fields(metric.statistic)}
    choices = [
        settings[PLURAL_SETTINGS[key]] if key in PLURAL_SETTINGS else [settings[key]] for key in parameters
    ]
    _check_score_count(math.prod(map(len, choices)))
    specs = []
    for values in itertools.product(*choices):
        arguments = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in zip(parameters, values, strict=True)
        }
        statistic = metric.statistic(
            **{key: value for key, value in arguments.items() if key in statistic_fields}
        )
        options = tuple((key, value) for key, value in arguments.items() if key not in statistic_fields)
        specs.append(MetricSpec(metric, statistic, options, _format_variant(arguments, parameters)))
    return MetricRequest(tuple(specs), tuple(settings["variables"]) if settings["variables"] else None)


def _format_variant(arguments: dict[str, Any], parameters: dict[str, tuple[Any, Any]]) -> str:
    """Format the non-default settings. Numeric thresholds and windows have separate output columns."""
    words = []
    for key, value in arguments.items():
        if key in PLURAL_SETTINGS:
            words += [value] if isinstance(value, str) else []
        elif value != parameters[key][1]:
            words.append(key if value is True else f"{key}={format_setting(value)}")
    return " ".join(words)


def validate_metric_entry(entry: Any, directory: Path) -> Any:
    """Return `entry` in a form that `parse_request` accepts. A custom function is loaded here, once."""
    if not isinstance(entry, CustomMetricEntry):
        entry = parse_custom_entry(*_split_entry(entry), directory) or entry
    parse_request(entry)
    return _convert_sequences(entry)


def _convert_sequences(value: Any) -> Any:
    """Convert arrays, tuples and ranges to lists, recursively, so that the recipe can be saved."""
    if isinstance(value, Mapping):
        return {key: _convert_sequences(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_convert_sequences(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


class MetricKeys(ConfigModel):
    metrics: OneOrMany[Any] = Field(["rmse", "mae", "bias"], min_length=1)

    @field_validator("metrics")
    @classmethod
    def _validate_metric_entries(cls, raw_entries: list[Any], info: ValidationInfo) -> list[Any]:
        entries, score_count = [], 0
        for entry in raw_entries:
            entries.append(validate_metric_entry(entry, get_recipe_directory(info)))
            score_count += len(parse_request(entries[-1]).scores)
            _check_score_count(score_count)
        code_hashes: dict[str, str] = {}
        for description in (entry.description for entry in entries if isinstance(entry, CustomMetricEntry)):
            if code_hashes.setdefault(description.name, description.code) != description.code:
                raise ValueError(f'two functions are named "{description.name}". Rename one.')
        return entries

    @field_serializer("metrics")
    def _serialize_metric_entries(self, entries: list[Any]) -> list[Any]:
        return [entry.config if isinstance(entry, CustomMetricEntry) else entry for entry in entries]

    @property
    def requests(self) -> list[MetricRequest]:
        return [parse_request(entry) for entry in self.metrics]

    def list_metric_specs(self, variable: str) -> list[MetricSpec]:
        applicable = (
            request for request in self.requests if request.variables is None or variable in request.variables
        )
        return deduplicate_items([spec for request in applicable for spec in request.scores])
