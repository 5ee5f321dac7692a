"""Entries under `metrics` that refer to a user-defined function or to an entry point."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import ValidationError, create_model

from verify.core import plugins
from verify.core.validators import OneOrMany
from verify.metrics.base import MetricSpec, get_registered_metrics
from verify.metrics.custom import METRIC_ATTRIBUTE, CustomFunction, CustomTerms, build_custom_metric
from verify.recipe.base import ConfigModel, format_validation_error

ENTRY_POINT_GROUP = "wxverify.metrics"
STORED_DESCRIPTION_KEY = "summed_as"


class CustomMetricDescription(ConfigModel):
    """The metadata that scoring needs. It is stored with the sums, so a report runs no user code."""

    name: str
    better: Literal["lower", "higher"] | float | None = None
    units: str = ""
    label: str
    root: bool
    members: bool
    code: str  # the hash of the function's code
    options: str = "{}"  # JSON, which preserves the option types in a saved recipe


class StoredCustomMetric(ConfigModel):
    """The form of a custom metric in the recipe that is saved with the sums."""

    summed_as: CustomMetricDescription
    variables: OneOrMany[str] | None = None


@dataclass(frozen=True, eq=False)
class CustomMetricEntry:
    """A validated custom metric, with its function and the variables that it applies to."""

    reference: str
    code: CustomFunction
    description: CustomMetricDescription
    variables: list[str] | None

    @property
    def score(self) -> MetricSpec:
        description = self.description
        metric = build_custom_metric(
            description.name,
            better=description.better,
            units=description.units,
            label=description.label,
            root=description.root,
        )
        variant = " ".join(f"{key}={value}" for key, value in json.loads(description.options).items())
        return MetricSpec(
            metric,
            CustomTerms(
                description.name, description.code, description.members, description.options, self.code
            ),
            variant=variant,
        )

    @property
    def config(self) -> dict[str, Any]:
        selection = {"variables": self.variables} if self.variables else {}
        return {
            self.reference: selection | {STORED_DESCRIPTION_KEY: self.description.model_dump(mode="json")}
        }


def parse_custom_entry(name: Any, raw_settings: Any, directory: Path) -> CustomMetricEntry | None:
    """Parse a metric entry, or return None if `name` is not a function, code reference or entry point."""
    try:
        if isinstance(raw_settings, Mapping) and STORED_DESCRIPTION_KEY in raw_settings:
            return _restore_entry(str(name), raw_settings)
        if callable(name):
            return _build_entry(name, getattr(name, "__name__", "metric").strip("<>"), None, raw_settings)
        name = str(name).strip()
        if name.lower() in get_registered_metrics():
            return None
        if plugins.is_reference(name):
            reference, name = plugins.resolve_reference(name, directory), name.rpartition(":")[2]
        elif (reference := plugins.list_entry_points(ENTRY_POINT_GROUP).get(name, "")) == "":
            return None
        return _build_entry(plugins.load_reference(reference), name, reference, raw_settings)
    except ValidationError as error:
        raise ValueError(f"{getattr(name, '__name__', name)}: {format_validation_error(error)}") from None


def _restore_entry(reference: str, raw_settings: Any) -> CustomMetricEntry:
    stored = StoredCustomMetric.model_validate(raw_settings)
    return CustomMetricEntry(
        reference, CustomFunction(reference, stored.summed_as.code), stored.summed_as, stored.variables
    )


def _build_entry(
    function: Callable[..., Any], name: str, reference: str | None, raw_settings: Any
) -> CustomMetricEntry:
    from verify.core.code_hashing import hash_code

    if not inspect.isfunction(function) or not hasattr(function, METRIC_ATTRIBUTE):
        raise ValueError(
            f"{reference or name} does not declare which way is better. Decorate the function with  "
            '@verify.own_metric(better="lower").'
        )
    if name.lower() in get_registered_metrics():
        raise ValueError(f'"{name}" is the name of a built-in metric. Rename the function.')
    settings = _build_options_model(function, name).model_validate(
        {} if raw_settings is None else raw_settings
    )
    options = settings.model_dump(mode="json", exclude_unset=True)
    variables, declared = options.pop("variables", None), getattr(function, METRIC_ATTRIBUTE)
    identity = {"name": name, "code": hash_code(function), "options": json.dumps(options, sort_keys=True)}
    description = CustomMetricDescription.model_validate(
        declared | identity | {"label": declared["label"] or name}
    )
    return CustomMetricEntry(
        reference or name, CustomFunction(function, description.code), description, variables
    )


def _build_options_model(function: Callable[..., Any], name: str) -> type[ConfigModel]:
    """Build a model of the function's parameters after forecast and truth.

    A recipe supplies text, so a parameter without an annotation is parsed as a float, unless its default is
    a bool or a str.
    """
    fields: dict[str, Any] = {"variables": (OneOrMany[str] | None, None)}
    type_hints = get_type_hints(function)
    for key, option in list(inspect.signature(function).parameters.items())[2:]:
        annotation = type_hints.get(
            key, type(option.default) if isinstance(option.default, bool | str) else float
        )
        fields[key] = (annotation, ... if option.default is option.empty else option.default)
    return create_model(name, __base__=ConfigModel, **fields)
