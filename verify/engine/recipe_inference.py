"""Infers a recipe from the paths given to `wxverify compare` and the metadata of those files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from verify.core.credentials import redact_credentials
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.core.output_directory import OutputDirectory
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation
from verify.engine.resources import count_available_cores
from verify.pairing.pairs import PairedFields, pair_sources
from verify.pairing.source_fields import open_sources
from verify.recipe.loading import make_recipe
from verify.recipe.pairing import PERSISTENCE, TRUTH
from verify.recipe.schema import Recipe
from verify.sources.scanning import set_scan_workers

RECIPE_FILENAME = "recipe.yaml"
HOUR = np.timedelta64(1, "h")
GLOBAL_REGIONS = ["global", "n.hem", "tropics", "s.hem"]
# Light, moderate and heavy rain.
RAIN_THRESHOLDS: dict[str, list[float]] = {"mm/h": [0.1, 1, 5], "mm": [1, 5, 10]}


def _split_name_parts(path: str) -> list[str]:
    """Return the path's directory names and file stem, each cut at its first wildcard."""
    full_path = Path(redact_credentials(path)) if "://" in path else Path(path).resolve()
    stem = re.sub(r"(\.[A-Za-z]\w*)+$", "", full_path.name)
    prefixes = (re.split(r"[*?\[]", part)[0].rstrip("_-.") for part in (*full_path.parent.parts[1:], stem))
    return [prefix for prefix in prefixes if prefix] or ["forecast"]


def infer_system_names(paths: list[str]) -> list[str]:
    """Name each system after the last path component that distinguishes all `paths`."""
    parts = [_split_name_parts(path) for path in paths]
    for depth in range(1, min(map(len, parts)) + 1):
        names = [path_parts[-depth] for path_parts in parts]
        if (
            len(set(names)) == len(names)
            and not {TRUTH, PERSISTENCE} & set(names)
            and not any(map(str.isdigit, names))
        ):
            return names
    return [f"{path_parts[-1]} {number}" for number, path_parts in enumerate(parts, start=1)]


def infer_recipe(
    truth: str, baseline: str, forecasts: list[str], output_directory: Path, workers: int | None = None
) -> Recipe:
    """Return the inferred recipe and write it to `output_directory`.

    If the files cannot be paired without a further recipe key, the partial recipe is still written.
    """
    is_persistence = baseline == PERSISTENCE and not Path(baseline).exists()
    paths = forecasts if is_persistence else [*forecasts, baseline]
    names = infer_system_names(paths)
    config = {"truth": truth, "forecasts": dict(zip(names, paths, strict=True))}
    recipe = make_recipe(config | {"baseline": PERSISTENCE if is_persistence else names[-1]}, Path.cwd())
    OutputDirectory(output_directory).check_overwrite([RECIPE_FILENAME])
    try:
        with set_scan_workers(workers or count_available_cores()):
            inferred = _infer_settings(pair_sources(open_sources(recipe), recipe))
    except InputError as error:
        _write_recipe(recipe, {}, output_directory)
        raise InputError(
            f"{error}\nThe partial recipe is {output_directory / RECIPE_FILENAME}. "
            "Edit it, and continue with  wxverify run."
        ) from None
    _write_recipe(recipe, inferred, output_directory)
    return make_recipe(config | {"baseline": recipe.baseline} | inferred, Path.cwd())


def _write_recipe(recipe: Recipe, inferred: dict[str, Any], output_directory: Path) -> None:
    config = {
        "truth": redact_credentials(recipe.truth.path[0]),
        "forecasts": {name: redact_credentials(source.path[0]) for name, source in recipe.forecasts.items()},
        "baseline": recipe.baseline,
    }
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=1000)
    if inferred:
        text += yaml.safe_dump(inferred, sort_keys=False, allow_unicode=True, default_flow_style=None)
    with OutputDirectory(output_directory).open_for_writing(RECIPE_FILENAME) as file:
        file.write_text(
            f"# Chosen by wxverify compare. Edit it, and run it with wxverify run.\n{text}", "utf-8"
        )


def _infer_settings(pairs: list[PairedFields]) -> dict[str, Any]:
    """Return the recipe's variables, units, regions and metrics for `pairs`."""
    metrics: list[Any] = ["rmse", "mae", "bias"]
    if any(field.member_count > 1 for pair in pairs for field in pair.systems.values()):
        metrics.append("crps")
    units = {}
    for pair in pairs:
        if unit := _choose_precipitation_units(pair.truth):
            if get_unit_conversion(str(pair.truth.units), unit) != (1, 0):
                units[pair.variable] = unit
            metrics.append({"csi": {"thresholds": list(RAIN_THRESHOLDS[unit]), "variables": [pair.variable]}})
    inferred: dict[str, Any] = {"variables": [pair.variable for pair in pairs]}
    inferred |= {"units": units} if units else {}
    inferred |= {"regions": GLOBAL_REGIONS} if all(_is_global(pair.truth) for pair in pairs) else {}
    return inferred | {"metrics": metrics}


def _choose_precipitation_units(field: Field) -> str | None:
    """Return the units in which precipitation thresholds apply to `field`, or None for other variables."""
    if not field.units or not is_precipitation(field.variable):
        return None
    if (
        isinstance(field.accumulation_period, np.timedelta64)
        and field.accumulation_period.dtype == "m8[s]"
        and field.accumulation_period < HOUR
    ):
        return (
            "mm/h"
            if get_unit_conversion(field.units, "mm") or get_unit_conversion(field.units, "mm/h")
            else None
        )
    return next((unit for unit in RAIN_THRESHOLDS if get_unit_conversion(field.units, unit)), None)


def _is_global(field: Field) -> bool:
    lat_lon = field.grid.get_lat_lon()
    if lat_lon is None:
        return False
    lat, lon = lat_lon
    return bool(lat.min() < -60 and lat.max() > 60 and np.histogram(lon % 360, 4, (0, 360))[0].all())
