"""Compute the labelled score maps and zonal means of one variable at one lead time, from its map tiles."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from verify.core.case_index import format_duration, format_time_range
from verify.recipe.schema import Recipe
from verify.scoring.maps.point_scores import compute_point_scores
from verify.scoring.maps.tile_reader import LeadTiles
from verify.significance.estimates import MIN_TIMES
from verify.significance.multiple_testing import CORRECTIONS
from verify.store.manifest import StoredVariable


def compute_map_scores(
    tiles: LeadTiles, variable: StoredVariable, lead_index: int, level_index: int, recipe: Recipe
) -> xr.Dataset:
    """Return scores and p-values on (system, point). The Dataset is empty if no tile has the level."""
    return _compute_labelled_scores(tiles.iter_point_sums(level_index), tiles, variable, lead_index, recipe)


def compute_zonal_scores(
    tiles: LeadTiles, variable: StoredVariable, lead_index: int, recipe: Recipe
) -> xr.Dataset:
    """Return scores and p-values on (system, level, lat)."""
    flat_scores = _compute_labelled_scores(tiles.iter_zonal_sums(), tiles, variable, lead_index, recipe)
    scores = flat_scores.coarsen(point=len(tiles.latitudes)).construct(
        point=("level", "lat"), keep_attrs=True
    )
    return scores.assign_coords(
        level=("level", variable.levels, {"units": "hPa"}),
        lat=("lat", tiles.latitudes, {"units": "degrees_north"}),
    )


def is_testable(scores: xr.Dataset) -> bool:
    """Return whether `scores` pools enough batches of initial times for a significance test."""
    return scores.attrs["batches"] >= MIN_TIMES


def describe_map_test(recipe: Recipe) -> str:
    """Return the end of a sentence that describes the significance test of a map, and its limit."""
    config = recipe.significance
    return (
        f"significant at {config.levels[0]:g}%, {CORRECTIONS[config.multiplicity][1]} in each panel. "
        f"Points with data in fewer than {MIN_TIMES} batches of initial times are not tested."
    )


def _compute_labelled_scores(
    sums: Iterator[np.ndarray], tiles: LeadTiles, variable: StoredVariable, lead_index: int, recipe: Recipe
) -> xr.Dataset:
    scores = compute_point_scores(
        sums, tiles.batch_length, tiles.systems, recipe.baseline, recipe.significance.multiplicity
    )
    field_units = None if variable.units in ("1", "1.0") else variable.units
    for name, units in {"bias": field_units, "rmse": field_units, "improvement": "%"}.items():
        if name in scores and units:
            scores[name].attrs["units"] = units
    return scores.assign_attrs(
        variable=variable.name,
        lead=format_duration(variable.lead_times[lead_index]),
        baseline=recipe.baseline or "",
        period=format_time_range(tiles.inits),
        initial_times=len(tiles.inits),
        batches=len(tiles.batches),
    )
