"""Write Datasets of scores as netCDF files."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

SCORE_ENCODING = {"dtype": "f8", "zlib": True, "complevel": 1, "_FillValue": np.nan}


def write_netcdf(dataset: xr.Dataset, path: Path, encoding: Mapping[Hashable, Any] | None = None) -> None:
    """Write `dataset` without a lock. `Dataset.to_netcdf` imports dask.distributed (0.3 s) to choose one."""
    with xr.backends.NetCDF4DataStore.open(path, "w", lock=False) as store:
        dataset.dump_to_store(store, encoding=encoding)


def write_score_dataset(dataset: xr.Dataset, path: Path) -> None:
    """Write scores.nc, with every numeric variable as compressed float64."""
    numeric_names = [name for name, variable in dataset.variables.items() if variable.dtype.kind in "iuf"]
    write_netcdf(dataset, path, {name: dict(SCORE_ENCODING) for name in numeric_names})
