"""The bin edges of Q–Q plots and joint histograms. They are fixed, so that the sums of all runs add up."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ValidationError

from verify.core.units import get_unit_conversion, is_reflectivity
from verify.core.variable_names import infer_height_from_name, is_precipitation, is_synonym
from verify.recipe.base import ConfigModel, format_validation_error

MAX_BINS = 100
WIND_NAMES = ("u", "v", "ws", "10u", "10v", "10si", "100u", "100v", "100si")
# In mm or mm/h: five bins for each power of ten.
PRECIPITATION_EDGES = np.append(np.outer([0.1, 1, 10, 100], [1, 1.6, 2.5, 4, 6.3]), 1000)


def get_default_edges(variable: str, units: str | None) -> list[float] | None:
    """Return the edges of a common quantity in `units`, or None. They never depend on the data."""
    if not units:
        return None
    if is_reflectivity(units):
        return np.arange(0.0, 71, 2).tolist()
    is_near_surface = infer_height_from_name(variable) is not None
    # By units: the edges of the quantities that `variable` can be.
    candidates = {"degC": np.arange(-80, 51, 2)}
    if is_precipitation(variable):
        candidates = dict.fromkeys(("mm", "mm/h"), PRECIPITATION_EDGES)
    elif is_synonym(variable, "msl"):
        candidates = {"hPa": np.arange(940, 1061, 2)}
    elif "wind" in variable.lower() or any(is_synonym(variable, name) for name in WIND_NAMES):
        candidates = {"m/s": np.arange(-30, 41) if is_near_surface else np.arange(-60, 101, 2)}
    elif units == "%":
        candidates = {"%": np.arange(0, 106, 5)}
    for edge_units, edges in candidates.items():
        if conversion := get_unit_conversion(edge_units, units):
            return [float(f"{edge * conversion[0] + conversion[1]:.6g}") for edge in edges]
    return None


class BinRange(ConfigModel):
    min: float
    max: float
    step: float


def _expand_range(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    try:
        limits = BinRange.model_validate(value)
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from None
    bin_count = (limits.max - limits.min) / limits.step if limits.step > 0 else 0
    if not 1 < round(bin_count, 9) <= MAX_BINS:
        raise ValueError(
            f"min {limits.min:g}, max {limits.max:g} and step {limits.step:g} must give from 2 to {MAX_BINS} "
            "bins. Change the step or the range."
        )
    return [
        round(limits.min + index * limits.step, 12) for index in range(math.ceil(round(bin_count, 9)) + 1)
    ]


def _validate_edges(edges: list[float]) -> list[float]:
    if not 2 < len(edges) <= MAX_BINS + 1 or any(low >= high for low, high in pairwise(edges)):
        raise ValueError(
            f"give from 3 to {MAX_BINS + 1} ascending edges, or a range like {{min: 250, max: 310, step: 2}}."
        )
    return edges


BinEdges = Annotated[
    list[float],
    BeforeValidator(_expand_range, json_schema_input_type=list[float] | BinRange),
    AfterValidator(_validate_edges),
]
