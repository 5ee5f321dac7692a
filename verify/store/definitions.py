"""Describes what a variable's sums mean, and decides which sums of different runs may be combined."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from verify.core.auxiliary import CLIMATOLOGY, WIND_U, WIND_V
from verify.core.credentials import map_strings
from verify.core.errors import InputError
from verify.core.hashing import compute_digest, hash_text
from verify.core.wind_names import add_wind_components
from verify.metrics.base import Statistic
from verify.metrics.events import list_climate_percentiles
from verify.metrics.study_statistics import ErrorProducts
from verify.recipe.loading import make_recipe
from verify.recipe.pairing import TRUTH
from verify.recipe.schema import Recipe
from verify.store.manifest import Manifest, StoredVariable, VariableDefinition

# The recipe keys that change the meaning of all sums of a variable.
BASE_SETTING_KEYS = (
    *("weights", "coverage", "centre", "case_weights", "forecast_gaps"),
    *("regrid", "height_correction", "z_r", "tolerance", "derived", "quality_control"),
)
# The keys of a source that select or change its values. The others describe the layout of its files.
SOURCE_SETTING_KEYS = ("select", "members", "shift", "accumulation", "wind_frame")


def format_setting_value(value: Any) -> str:
    """Return `value` as JSON without directories, which differ between machines."""
    portable = map_strings(
        to_jsonable_python(value, fallback=str),
        lambda text: Path(text).name if os.path.isabs(text) else text,  # noqa: PTH117
    )
    return json.dumps(portable, sort_keys=True, ensure_ascii=False)


def _select_variable_entries(value: Any, name: str) -> Any:
    """Return the entries of a mapping by variable name that affect the variable `name`."""
    names = add_wind_components([name])
    return {key: item for key, item in value.items() if key in names} if isinstance(value, Mapping) else value


def _describe_source(source: Any, name: str) -> dict[str, Any]:
    if not isinstance(source, Mapping):
        return {"source": source} if source else {}
    settings = {key: source.get(key) for key in SOURCE_SETTING_KEYS}
    settings["accumulation"] = _select_variable_entries(settings["accumulation"], name)
    return {key: value for key, value in settings.items() if value}


def _describe_settings(
    config: dict[str, Any], variable: StoredVariable, keys: Iterable[str]
) -> dict[str, str]:
    settings = {key: config.get(key) for key in keys}
    gaps = settings["forecast_gaps"]
    gap_rule = gaps.get(variable.name) if isinstance(gaps, Mapping) else gaps
    settings["forecast_gaps"] = None if gap_rule == "drop" else gap_rule
    settings["derived"] = _select_variable_entries(settings["derived"], variable.name)
    regrid = dict(settings["regrid"] or {})
    methods = regrid.pop("variables", {})
    settings["regrid"] = regrid | {"method": methods[variable.name]} if variable.name in methods else regrid
    correction = dict(settings["height_correction"] or {})
    is_corrected = variable.name in correction.pop("variables", ())
    settings["height_correction"] = correction | {"applied": True} if is_corrected else None
    if isinstance(settings["case_weights"], Mapping):
        # The weight of each case is part of its identity.
        settings["case_weights"] = "by initial time"
    truth = config["truths"][variable.truth] if variable.truth else config.get("truth")
    settings |= {"truth": _describe_source(truth, variable.name), "units": variable.units}
    settings |= {"window": variable.window, "lead unit": variable.lead_unit}
    return {key: format_setting_value(value) for key, value in settings.items() if value}


def _describe_model_climatology(recipe: Recipe, system: str, variable: StoredVariable) -> dict[str, Any]:
    config = recipe.model_climatology[system]
    source = config.reforecasts and config.reforecasts.model_dump(mode="json", exclude_defaults=True)
    reforecasts = source and _describe_source(source, variable.name)
    return {"years": config.years, "days": config.days, "reforecasts": reforecasts}


def describe_systems(recipe: Recipe, variable: StoredVariable) -> dict[str, str]:
    """Return the settings that determine the values of each system of `recipe`."""
    config = recipe.model_dump(mode="json", exclude_defaults=True)
    descriptions = {}
    for name in dict.fromkeys([*recipe.systems, *variable.availability]):
        settings = _describe_source(config["forecasts"].get(name), variable.name)
        if name in recipe.blends:
            settings = {"blend": recipe.blends[name].model_dump(mode="json", exclude_defaults=True)}
            if weights := variable.blends.get(name):
                settings["weights"] = f"{compute_digest(weights):016x}"
        elif name == CLIMATOLOGY and name not in recipe.forecasts:
            settings = {"climatology": config.get("climatology")}
        if name in recipe.model_climatology and recipe.model_climatology[name].removes_bias(variable.name):
            settings["remove_bias"] = _describe_model_climatology(recipe, name, variable)
        if name in recipe.analyses:
            settings["analysis"] = _describe_source(config["analyses"][name], variable.name)
        if variable.name in recipe.probabilities.get(name, {}):
            settings["probability"] = recipe.probabilities[name][variable.name]
        descriptions[name] = format_setting_value(settings)
    return descriptions


def describe_source_paths(recipe: Recipe, variable: StoredVariable) -> dict[str, str]:
    """Return the paths of the truth and of each forecast, as text."""
    sources = {TRUTH: recipe.truths[variable.truth] if variable.truth else recipe.truth} | recipe.forecasts
    dumps = {name: source.model_dump(mode="json") for name, source in sources.items()}
    return {name: ", ".join(sorted(dump["path"])) or dump["function"] for name, dump in dumps.items()}


def _describe_statistic(statistic: Statistic, recipe: Recipe, variable: StoredVariable) -> str:
    settings: dict[str, Any] = {} if statistic.version == 1 else {"version": statistic.version}
    percentiles = list_climate_percentiles(statistic)
    if any(percentile.own for percentile in percentiles):
        settings["model_climatology"] = {
            name: _describe_model_climatology(recipe, name, variable) for name in recipe.model_climatology
        }
    if percentiles or set(statistic.auxiliary_requirements) - {WIND_U, WIND_V}:
        settings["climatology"] = recipe.model_dump(mode="json", exclude_defaults=True).get("climatology")
    if statistic.uses_all_systems:
        settings["systems"] = list(variable.availability)
    return format_setting_value(settings) if settings else ""


def build_definition(
    recipe: Recipe,
    variable: StoredVariable,
    statistics: Iterable[Statistic] | None = None,
    extra_keys: Iterable[str] = (),
) -> VariableDefinition:
    """Return the definition as far as the recipe determines it, with no digest of a grid or mask.

    Args:
        recipe: The recipe under which the sums are computed.
        variable: The variable's other metadata.
        statistics: The computed statistics. The default is those of the recipe's metrics.
        extra_keys: Recipe keys besides BASE_SETTING_KEYS that change the sums.
    """
    config = recipe.model_dump(mode="json", exclude_defaults=True)
    if statistics is None:
        statistics = [spec.statistic for spec in recipe.list_metric_specs(variable.name)]
    versions = {statistic.key: _describe_statistic(statistic, recipe, variable) for statistic in statistics}
    regions = {name: region and region.config for name, region in recipe.regions.items()}
    # One entry of `regions` can generate several regions, whose names are not among its keys.
    generators = {name: region for name, region in regions.items() if region and name not in variable.regions}
    return VariableDefinition(
        settings=_describe_settings(config, variable, dict.fromkeys([*BASE_SETTING_KEYS, *extra_keys])),
        regions={
            name: f"{hash_text(format_setting_value(regions.get(name, generators) or None)):016x}:"
            for name in variable.regions
        },
        statistics={key: versions.get(key, "") for key in variable.statistics},
        systems=describe_systems(recipe, variable),
        sources=describe_source_paths(recipe, variable),
    )


def add_definitions(manifest: Manifest) -> Manifest:
    """Return a manifest of format 1 with the definitions that its recipe implies."""
    try:
        recipe = make_recipe(manifest.recipe, Path.cwd())
    except InputError:
        # The code of a custom metric no longer exists. It is not needed to describe the other sums.
        recipe = make_recipe(
            manifest.recipe | {"metrics": ["rmse"], "gates": [], "crossings": []}, Path.cwd()
        )
    variables = []
    for variable in manifest.variables:
        # Of the statistics that only studies and figures need, ErrorProducts alone has settings to describe.
        statistics = [*(spec.statistic for spec in recipe.list_metric_specs(variable.name)), ErrorProducts()]
        definition = build_definition(recipe, variable, statistics)
        # Percentile thresholds were fitted to the data of this run.
        fitted = {
            key: str(manifest.started)
            for key in variable.statistics
            if "threshold=p" in key and "climate" not in key
        }
        definition = definition.model_copy(update={"statistics": definition.statistics | fitted})
        variables.append(variable.model_copy(update={"definition": definition}))
    return manifest.model_copy(update={"variables": variables})


def is_same_region(first: str, second: str) -> bool:
    """Compare two values of `VariableDefinition.regions`: by mask if both have one, else by recipe entry."""
    (first_entry, first_mask), (second_entry, second_mask) = first.split(":"), second.split(":")
    return first_mask == second_mask if first_mask and second_mask else first_entry == second_entry


def iter_setting_differences(first: StoredVariable, second: StoredVariable) -> Iterator[str]:
    """Yield each difference that prevents combining any sums of two variables."""
    first_definition, second_definition = first.get_definition(), second.get_definition()
    if (
        "stations" not in first_definition.content.keys() | second_definition.content.keys()
        and first.grid != second.grid
    ):
        yield f"the grid differs ({first.grid} and {second.grid})"
    elif first_definition.content and second_definition.content:
        for key in (
            key
            for key in first_definition.content
            if first_definition.content[key] != second_definition.content.get(key)
        ):
            yield f"the {key} have different values"
    for key in sorted(first_definition.settings.keys() | second_definition.settings.keys()):
        values = [
            settings.get(key, "the default")
            for settings in (first_definition.settings, second_definition.settings)
        ]
        if values[0] != values[1]:
            yield f"the setting {key} differs ({values[0]} and {values[1]})"


def iter_definition_differences(first: StoredVariable, second: StoredVariable) -> Iterator[str]:
    """Yield all differences, including those of the regions, statistics and systems that both have."""
    yield from iter_setting_differences(first, second)
    first_definition, second_definition = first.get_definition(), second.get_definition()
    for name, region in first_definition.regions.items():
        if not is_same_region(region, second_definition.regions.get(name, region)):
            yield f'the region "{name}" has different points'
    for kind, first_items, second_items in (
        ("statistic", first_definition.statistics, second_definition.statistics),
        ("system", first_definition.systems, second_definition.systems),
    ):
        for name, text in first_items.items():
            if text != (other := second_items.get(name, text)):
                yield f'the {kind} "{name}" has different settings ({text or "{}"} and {other or "{}"})'
