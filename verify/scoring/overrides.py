"""Changes to a stored recipe that do not require recomputing its sums."""

from pathlib import Path
from typing import Any

from verify.core.errors import InputError, suggest_alternative
from verify.recipe.figures import coerce_figures_config
from verify.recipe.loading import make_recipe
from verify.recipe.periods import get_period_bounds, is_date_period, is_open_period
from verify.recipe.schema import Recipe
from verify.recipe.significance import SignificanceConfig
from verify.store.manifest import Manifest

OVERRIDABLE_KEYS = (
    "baseline",
    "period",
    "strata",
    "gates",
    "crossings",
    "overall",
    "lead_ranges",
    "title",
    "card",
    "figures",
    "studies",
    "monitor",
)


def list_recipe_overrides(manifest: Manifest, recipe: Recipe) -> tuple[dict[str, Any], list[str]]:
    """Return the changes that turn the stored recipe into `recipe`, and the keys that no change can."""
    stored, config = (
        make_recipe(manifest.recipe, Path.cwd()).model_dump(mode="json"),
        recipe.model_dump(mode="json"),
    )
    config["variables"] = config["variables"] or stored["variables"]
    changed = {key: value for key, value in config.items() if value != stored[key]}
    changes = {key: changed.pop(key) for key in OVERRIDABLE_KEYS if key in changed}
    return changes | changed.pop("significance", {}) | {"period": recipe.period}, list(changed)


def apply_recipe_overrides(manifest: Manifest, output_directory: Path, changes: dict[str, Any]) -> Recipe:
    """Return the stored recipe with `changes` to top-level or `significance` keys. None changes nothing."""
    config = dict(manifest.recipe)
    for key, value in changes.items():
        if key not in (valid_keys := (*OVERRIDABLE_KEYS, *SignificanceConfig.model_fields)):
            raise InputError(
                f'"{key}" cannot be changed without recomputing the sums. '
                f"{suggest_alternative(key, valid_keys)}"
            )
        if key == "card" and isinstance(value, dict):
            config[key] = config[key] | {name: choice for name, choice in value.items() if choice is not None}
        elif key == "figures" and value is not None:
            config[key] = config.get(key, {}) | dict(coerce_figures_config(value))
        elif value is not None and key in OVERRIDABLE_KEYS:
            config[key] = value
        elif value is not None:
            config["significance"] = config["significance"] | {key: value}
    stored_systems = dict.fromkeys(
        system for variable in manifest.variables for system in variable.availability
    )
    if changes.get("baseline") not in (None, *stored_systems):
        name = changes["baseline"]
        raise InputError(
            f'{output_directory} has no sums of "{name}", so that system cannot be the baseline. '
            f"{suggest_alternative(name, stored_systems)}"
        )
    recipe = make_recipe(config, Path.cwd())
    if is_open_period(recipe.period):
        # The store has already selected the cases of such a period.
        return recipe.model_copy(update={"period": None})
    stored_period = manifest.recipe["period"]
    if recipe.period and recipe.period != stored_period and is_date_period(stored_period):
        # The resolved recipe must not include times for which no sums were computed.
        first = max(stored_period[0], recipe.period[0], key=lambda date: get_period_bounds([date])[0])
        last = min(stored_period[-1], recipe.period[-1], key=lambda date: get_period_bounds([date])[1])
        recipe = recipe.model_copy(update={"period": [first, last]})
    return recipe
