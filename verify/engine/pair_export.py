"""Write the matched pairs of a recipe to a Parquet or netCDF file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from verify.core.atomic_io import write_atomically
from verify.core.errors import InputError
from verify.engine.paired_arrays import build_pair_arrays, open_paired_fields
from verify.pairing.pairs import PairedFields
from verify.recipe.pairing import TRUTH
from verify.recipe.schema import Recipe

PARQUET_SUFFIXES, NETCDF_SUFFIXES = (".parquet", ".pq"), (".nc", ".nc4")
CASE_DIMS = ("init", "lead", "level")
VALUES_PER_BATCH = 4_000_000
LABEL_TYPES = {
    "variable": "str",
    "units": "str",
    "init": "datetime64[s]",
    "lead_hours": "float64",
    "valid_time": "datetime64[s]",
    "level": "float64",
    "station": "str",
    **dict.fromkeys(("lat", "lon", "elevation", "y", "x"), "float64"),
}


def export_pairs(
    recipe: str | os.PathLike[str] | Mapping[str, Any] | Recipe,
    path: str | os.PathLike[str],
    *,
    truth: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the truth and the forecasts on their common sample, after quality control.

    A Parquet file has a row for each variable, case and point, and a column for the truth and for each
    system or member. A netCDF file has a group for each variable, with the dimensions of `open_pairs`.
    Regions, masks and weights are not applied.

    Args:
        recipe: The path of a recipe, or a mapping of its keys.
        path: The file to write. Its suffix, .parquet or .nc, selects the format.
        truth: The name of one of the recipe's `truths`. The default is the first.
        overwrite: Whether to replace an existing file.

    Raises:
        InputError: The recipe or a source is invalid, the suffix is unknown, or the file exists.

    Example:
        >>> verify.export_pairs("recipe.yaml", "pairs.parquet")
    """
    path = Path(path)
    if path.suffix.lower() not in PARQUET_SUFFIXES + NETCDF_SUFFIXES:
        raise InputError(f'{path}: the suffix "{path.suffix}" is not that of a format. Use .parquet or .nc.')
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add  --overwrite  (overwrite=True).")
    datasets = {pair.variable: _build_common_sample(pair) for pair in open_paired_fields(recipe, truth)}
    # The libraries that read netCDF and GRIB are not thread-safe.
    with write_atomically(path) as temporary_path, dask.config.set(scheduler="synchronous"):
        if path.suffix.lower() in PARQUET_SUFFIXES:
            _write_parquet(datasets, temporary_path)
        else:
            for index, (variable, dataset) in enumerate(datasets.items()):
                renamed = dataset.rename(
                    {name: str(name).replace("/", "_") for name in dataset.variables if "/" in str(name)}
                )
                renamed.to_netcdf(
                    temporary_path, mode="a" if index else "w", group=variable, engine="netcdf4"
                )


def _build_common_sample(pair: PairedFields) -> xr.Dataset:
    """Return the arrays of `pair`, with NaN wherever the truth or an available system has no value."""
    arrays = build_pair_arrays(pair)
    grid_dims = [dim for dim in arrays[TRUTH].dims if dim not in CASE_DIMS]
    is_scored = abs(arrays[TRUTH]) < np.inf
    for name, array in arrays.items():
        if name in LABEL_TYPES or name in array.coords:
            raise InputError(
                f'forecasts: "{name}" is also the name of a coordinate of the export. Rename it.'
            )
        is_valid = abs(array) < np.inf
        if "member" in array.dims:
            is_valid = (is_valid | array.isnull().all(grid_dims)).all("member") & is_valid.any("member")
            arrays[name] = array.rename(member=f"{name}_member")
        if name in pair.systems:
            is_available = xr.DataArray(pair.schedule.availability[name], dims=("lead", "level"))
            is_valid = is_valid | ~(is_available if "level" in array.dims else is_available.squeeze("level"))
        is_scored = is_scored & is_valid
    return xr.Dataset({name: array.where(is_scored) for name, array in arrays.items()})


def _split_members(dataset: xr.Dataset) -> xr.Dataset:
    """Replace each ensemble with one array for each member, named SYSTEM_MEMBER."""
    arrays = {}
    for name, array in dataset.items():
        if (dim := f"{name}_member") in array.dims:
            for index, member in enumerate(array[dim].to_numpy()):
                arrays[f"{name}_{member}"] = array.isel({dim: index}, drop=True)
        else:
            arrays[str(name)] = array
    return xr.Dataset(arrays)


def _iter_row_batches(variable: str, dataset: xr.Dataset) -> Iterator[pd.DataFrame]:
    truth = dataset[TRUTH]
    step = max(1, VALUES_PER_BATCH * truth.sizes["init"] // (truth.size * len(dataset)))
    for start in range(0, truth.sizes["init"], step):
        batch = dataset.isel(init=slice(start, start + step)).compute()
        indices = dict(zip(truth.dims, np.nonzero(batch[TRUTH].notnull().to_numpy()), strict=True))
        rows = pd.DataFrame(
            {
                name: array.to_numpy()[tuple(indices[dim] for dim in array.dims)]
                for name, array in batch.variables.items()
                if array.dims
            }
        )
        init, lead = rows["init"].to_numpy("M8[s]"), rows["lead"].to_numpy()
        if lead.dtype.kind == "m":
            rows = rows.assign(lead_hours=lead / np.timedelta64(1, "h"), valid_time=init + lead)
        else:  # calendar months
            rows = rows.assign(
                valid_time=(init.astype("M8[M]") + lead).astype("M8[s]") + (init - init.astype("M8[M]"))
            )
        yield rows.assign(variable=variable, units=truth.attrs.get("units"))


def _write_parquet(datasets: dict[str, xr.Dataset], path: Path) -> None:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            "Writing Parquet needs pyarrow. Install it with  pip install 'wxverify[parquet]'."
        ) from None
    datasets = {variable: _split_members(dataset) for variable, dataset in datasets.items()}
    labels = {"variable", "units", "lead_hours", "valid_time"}.union(
        *(map(str, d.coords) for d in datasets.values())
    )
    types = {name: dtype for name, dtype in LABEL_TYPES.items() if name in labels}
    types |= {str(name): "float64" for dataset in datasets.values() for name in dataset}
    schema = pyarrow.schema(
        (name, pyarrow.string() if dtype == "str" else pyarrow.from_numpy_dtype(np.dtype(dtype)))
        for name, dtype in types.items()
    )
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for variable, dataset in datasets.items():
            for rows in _iter_row_batches(variable, dataset):
                columns = [
                    pyarrow.array(rows[column.name], column.type, from_pandas=True)
                    if column.name in rows
                    else pyarrow.nulls(len(rows), column.type)
                    for column in schema
                ]
                writer.write_table(pyarrow.table(columns, schema=schema))
