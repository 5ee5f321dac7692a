"""Generate the manual's reference pages and the recipe's JSON Schema from the code.

Usage: python docs/generate.py
"""

import inspect
import itertools
import json
import sys
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema
from references import format_api_reference, format_command_reference, format_recipe_reference

from verify.core.validators import as_list
from verify.metrics.base import format_setting, get_registered_metrics
from verify.recipe.blends import BlendConfig
from verify.recipe.metrics import build_settings_model
from verify.recipe.schema import Recipe

ROOT = Path(__file__).parents[1]

INTRODUCTION = """\
# Metric reference

This page is generated from the code by `python docs/generate.py`. f is the forecast, y is the truth,
e = f − y, w is the weight of a point, and ⟨·⟩ is the weighted mean over valid points and initial times.
Settings in bold are required, and every metric also takes `variables`.
[Metrics](../methods/metrics.md) has the conventions.
"""


def list_built_in_metrics():
    metrics = (
        metric
        for metric in get_registered_metrics().values()
        if metric.compute.__module__.startswith("verify.metrics.")
    )
    return sorted(metrics, key=lambda metric: metric.compute.__module__)


def format_table_row(metric):
    settings = [
        f"**`{name}`**" if field.is_required() else f"`{name}` ({format_setting(field.default)})"
        for name, field in build_settings_model(metric).model_fields.items()
        if name != "variables"
    ]
    better = {None: "no verdict", "lower": "lower", "higher": "higher"}.get(
        metric.better, f"near {metric.better}"
    )
    definition = " ".join(inspect.getdoc(metric.compute).split()).replace("|", r"\|")
    return f"| `{metric.name}` | {definition} | {better} | {', '.join(settings)} |"


def format_section_title(module):
    name = module.rpartition(".")[2]
    return name.upper() if name in ("sal", "seeps") else name.replace("_", " ").capitalize()


def format_metric_reference():
    lines = [INTRODUCTION]
    for module, metrics in itertools.groupby(
        list_built_in_metrics(), lambda metric: metric.compute.__module__
    ):
        introduction = " ".join(inspect.getdoc(sys.modules[module]).split())
        lines += [f"## {format_section_title(module)}", "", introduction, ""]
        lines += ["| Name | Definition | Better | Settings (default) |", "|---|---|---|---|"]
        lines += [*map(format_table_row, metrics), ""]
    return "\n".join(lines)


class ShortFormSchemaGenerator(GenerateJsonSchema):
    """A schema generator that also accepts the short forms that the recipe's validators expand."""

    def field_title_should_be_set(self, schema):
        return False

    def str_schema(self, schema):
        return {"type": ["string", "number"]}

    def function_before_schema(self, schema):
        long_form, validator = super().function_before_schema(schema), schema["function"]["function"]
        if validator is as_list:
            return {"anyOf": [long_form, long_form.get("items", {})]}
        if inspect.ismethod(validator) and schema["schema"]["type"] in ("model-fields", "function-before"):
            return long_form
        return {"anyOf": [long_form, {"type": ["string", "number", "boolean", "array"]}]}


def build_recipe_schema():
    schema = Recipe.model_json_schema(schema_generator=ShortFormSchemaGenerator)
    settings = {
        metric.name: build_settings_model(metric).model_json_schema(schema_generator=ShortFormSchemaGenerator)
        for metric in list_built_in_metrics()
    }
    schema["$defs"] |= {f"settings_of_{name}": settings_schema for name, settings_schema in settings.items()}
    with_settings = {name: {"$ref": f"#/$defs/settings_of_{name}"} for name in settings}
    # Any other name can be a user's custom metric.
    metric_schema = {
        "anyOf": [
            {"enum": list(settings)},
            {"type": "string"},
            {"type": "object", "properties": with_settings},
        ]
    }
    schema["properties"]["metrics"] = {
        "anyOf": [{"type": "array", "items": metric_schema}, {"type": "string"}]
    }
    schema["$defs"]["Blend"] = BlendConfig.model_json_schema(schema_generator=ShortFormSchemaGenerator)
    schema["properties"]["forecasts"]["additionalProperties"]["anyOf"].append({"$ref": "#/$defs/Blend"})
    schema["required"].remove("truth")  # A recipe can give `truths` instead.
    return {"$schema": ShortFormSchemaGenerator.schema_dialect, **schema}


def format_json(value, depth=2):
    """Format JSON with one line for each key down to `depth`, so that diffs are readable."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return (
        "{\n" + ",\n".join(f'"{key}": {format_json(item, depth - 1)}' for key, item in value.items()) + "\n}"
    )


def generate_files():
    recipe_schema = build_recipe_schema()
    return {
        ROOT / "docs/reference/api.md": format_api_reference(),
        ROOT / "docs/reference/commands.md": format_command_reference(),
        ROOT / "docs/reference/recipe-schema.md": format_recipe_reference(recipe_schema),
        ROOT / "docs/reference/metric-reference.md": format_metric_reference(),
        ROOT / "recipes/recipe.schema.json": format_json(recipe_schema) + "\n",
    }


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, "utf-8")
