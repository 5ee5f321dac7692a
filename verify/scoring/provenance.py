"""Provenance of a result: the resolved recipe, the package versions and the scoring conventions."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import yaml

LIBRARIES = ("wxverify", "numpy", "scipy", "pandas", "xarray", "dask", "numba", "netCDF4", "zarr")
CONVENTIONS = (
    "A point counts only where the truth and every member of every system have a value.",
    "Sums are pooled over initial times before any root or ratio is taken.",
    "By default, weights are cell areas, but equal on projected grids and stations.",
    "Bias is forecast minus truth. Errors of an ensemble are those of its mean.",
    "CRPS is the fair form unless stated. An event is a value at or above the threshold.",
    "A positive gain is better. Intervals are 95%. Tests are paired by initial time and two-sided.",
)


@cache
def get_package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _drop_empty_values(value: Any) -> Any:
    """Remove null and empty values from nested mappings."""
    if isinstance(value, dict):
        return {key: _drop_empty_values(item) for key, item in value.items() if item not in (None, {}, [])}
    return value


def format_resolved_recipe(config: dict[str, Any]) -> str:
    """Return the recipe as YAML that can be run unchanged, with the provenance in comments."""
    comments = [
        "Versions: " + ", ".join(f"{name} {number}" for name, number in get_package_versions().items()),
        "Conventions:",
        *(f"  {line}" for line in CONVENTIONS),
    ]
    body = yaml.safe_dump(
        _drop_empty_values(config), sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )
    return "".join(f"# {line}\n" for line in comments) + body
