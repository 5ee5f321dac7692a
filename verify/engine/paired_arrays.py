"""Expose the paired fields of a recipe as lazy, labelled xarray DataArrays."""

import math
import os
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from verify.core.accumulation import format_accumulation_period
from verify.core.case_index import NO_LEVEL, CaseIndex, is_monthly
from verify.core.errors import InputError, format_list
from verify.core.fields import Field
from verify.core.fit_cache import FitCache
from verify.core.hashing import generate_unique_token
from verify.kernels.validity import MAX_VALID_MAGNITUDE, find_infinite
from verify.pairing.pairs import PairedFields, pair_sources
from verify.pairing.schedule import Schedule
from verify.pairing.source_fields import open_sources
from verify.recipe.loading import load_recipe, make_recipe
from verify.recipe.pairing import TRUTH
from verify.recipe.schema import Recipe
from verify.regridding.data_arrays import build_grid_coordinates
from verify.sampling.blend_systems import add_blends
from verify.sampling.gaps import apply_gap_rules
from verify.sampling.region_masks import RegionMaskBuilder
from verify.sources.scanning import set_scan_workers

# The target size of a dask chunk. A chunk always holds at least one whole field with all its members.
CHUNK_BYTES = 64 * 2**20


def open_pairs(
    recipe: str | os.PathLike[str] | Mapping[str, Any] | Recipe, *, truth: str | None = None
) -> dict[str, dict[str, xr.DataArray]]:
    """Open the truth and the systems of a recipe, aligned in time, period, units and grid as in a run.

    Fields are read when an array is computed. Opening reads only the samples that pairing checks, and the
    training data of blends with optimal weights. Regions, masks and weights are not applied.

    Args:
        recipe: The path of a recipe, or a mapping of its keys, in which Datasets can replace paths.
        truth: The name of one of the recipe's `truths`. The default is the first.

    Returns:
        For each variable, the DataArrays of "truth", of each system and of any own analysis. Their
        dimensions are `init`, `lead`, `level` if the variable has levels, `member` for an ensemble, and
        those of the common grid. The truth is that of the valid time, `init` + `lead`. A case that the run
        drops is NaN in every array. A missing point is NaN only in the array that lacks it.

    Raises:
        InputError: If the recipe or a source is invalid, or the recipe has no truth named `truth`.

    Example:
        >>> fields = verify.open_pairs("recipe.yaml")["2m_temperature"]
        >>> bias_map = (fields["model"] - fields["truth"]).mean("init").compute()
    """
    return {pair.variable: build_pair_arrays(pair) for pair in open_paired_fields(recipe, truth)}


def open_paired_fields(
    recipe: str | os.PathLike[str] | Mapping[str, Any] | Recipe, truth: str | None
) -> list[PairedFields]:
    """Return the paired fields of each variable against the truth named `truth`, or the first truth."""
    if isinstance(recipe, Mapping):
        recipe = make_recipe(dict(recipe), Path.cwd())
    elif not isinstance(recipe, Recipe):
        recipe = load_recipe(Path(recipe))
    truth_names = list(recipe.truths) or [TRUTH]
    if truth not in (None, *truth_names):
        raise InputError(f'unknown truth "{truth}". Valid values: {format_list(truth_names)}.')
    with set_scan_workers(workers=1), tempfile.TemporaryDirectory(prefix="wxverify-") as fit_directory:
        pairs = apply_gap_rules(pair_sources(open_sources(recipe), recipe), recipe)
        pairs = [pair for pair in pairs if pair.truth.source == (truth or truth_names[0])]
        return add_blends(pairs, recipe, RegionMaskBuilder(recipe), FitCache(Path(fit_directory), 0))


def build_pair_arrays(pair: PairedFields) -> dict[str, xr.DataArray]:
    schedule = pair.schedule
    arrays = {TRUTH: _build_array(pair.truth, schedule, schedule.is_paired, at_valid_time=True)}
    for name, field in pair.systems.items():
        is_scored = schedule.is_paired & schedule.availability[name]
        arrays[name] = _build_array(field, schedule, is_scored, at_valid_time=False)
    for field in pair.analyses.values():
        arrays[field.source] = _build_array(field, schedule, schedule.is_paired, at_valid_time=True)
    return arrays


def _build_array(
    field: Field, schedule: Schedule, is_scored: np.ndarray, *, at_valid_time: bool
) -> xr.DataArray:
    """Return `field` on the axes of `schedule`, with NaN outside the (init, lead, level) mask `is_scored`."""
    grid_dims, coordinates = build_grid_coordinates(field.grid)
    field_shape = (field.member_count, *field.grid.shape)
    case_chunks = _choose_case_chunks(field, is_scored.shape)
    values = da.map_blocks(
        partial(
            _read_chunk, field, (schedule.inits, schedule.leads, schedule.levels), is_scored, at_valid_time
        ),
        name=f"{field.source}-{field.variable}-{generate_unique_token()}",
        chunks=da.core.normalize_chunks((*case_chunks, *field_shape), (*is_scored.shape, *field_shape)),
        dtype=np.float64,
        meta=np.empty((0,) * (3 + len(field_shape))),
    )
    coordinates["init"] = xr.Variable("init", schedule.inits)
    if is_monthly(schedule.leads):
        # xarray cannot hold calendar months as timedeltas.
        coordinates["lead"] = xr.Variable("lead", schedule.leads.astype(int), {"units": "months"})
    else:
        coordinates["lead"] = xr.Variable("lead", schedule.leads)
    coordinates["level"] = xr.Variable("level", schedule.levels, {"units": "hPa"})
    coordinates["member"] = xr.Variable("member", np.array(field.member_names or range(field.member_count)))
    attrs = {"units": field.units} if field.units else {}
    if field.accumulation_period is not None:
        attrs["accumulation"] = format_accumulation_period(field.accumulation_period)
    dims = ("init", "lead", "level", "member", *grid_dims)
    array = xr.DataArray(values, coordinates, dims, field.variable, attrs)
    if (schedule.levels == NO_LEVEL).all():
        array = array.squeeze("level", drop=True)
    return array.squeeze("member", drop=True) if field.member_count == 1 else array


def _choose_case_chunks(field: Field, shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the (init, lead, level) chunk sizes that fill CHUNK_BYTES, starting with the levels."""
    case_bytes = field.member_count * max(field.storage.field_bytes, 8 * math.prod(field.grid.shape))
    case_count = max(1, CHUNK_BYTES // case_bytes)
    level_count = min(shape[2], case_count)
    lead_count = min(shape[1], case_count // level_count)
    return min(shape[0], case_count // (level_count * lead_count)), lead_count, level_count


def _read_chunk(
    field: Field,
    axes: tuple[np.ndarray, np.ndarray, np.ndarray],
    is_scored: np.ndarray,
    at_valid_time: bool,
    block_info: dict[Any, Any],
) -> np.ndarray:
    """Read the chunk that dask's `block_info` locates, as (init, lead, level, member, *grid)."""
    slices = tuple(slice(*bounds) for bounds in block_info[None]["array-location"][:3])
    cases = CaseIndex.from_product(*(axis[part] for axis, part in zip(axes, slices, strict=True)))
    cases = cases.to_valid_time() if at_valid_time else cases
    values = np.full((len(cases), field.member_count, math.prod(field.grid.shape)), np.nan)
    indices = np.flatnonzero(is_scored[slices].ravel() & field.reader.has_cases(cases))
    if len(indices):
        batch = field.reader.read(cases[indices])
        rows = batch.get_rows_by_member()
        case, member = np.nonzero(rows >= 0)
        values[indices[case], member] = batch.values[rows[case, member]]
        values[(np.abs(values) >= MAX_VALID_MAGNITUDE) & ~find_infinite(values)] = np.nan  # fill values
    return values.reshape(block_info[None]["chunk-shape"])
