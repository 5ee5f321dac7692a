"""Regrid xarray objects, and convert between grids and xarray coordinates."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any, get_args

import numpy as np
import xarray as xr

from regions.errors import RegionError
from regions.grids import Grid, LatLonGrid, ProjectedGrid
from verify.core.diagnostics import record_diagnostics
from verify.core.errors import InputError, format_list
from verify.recipe.regridding import RegridMethod
from verify.regridding.fields import build_global_grid
from verify.regridding.regridder import Regridder, build_regridder
from verify.sources.cf.grids import AXIS_ORDER, read_grid
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.roles import CoordinateRoles
from verify.sources.static_fields import NON_SPATIAL_ROLES

LATITUDE_ATTRS, LONGITUDE_ATTRS = {"units": "degrees_north"}, {"units": "degrees_east"}
# Attributes that refer to the coordinates of the source grid.
GRID_ATTRIBUTES = ("grid_mapping", "coordinates", "cell_measures")

Coordinates = dict[Hashable, xr.Variable]


def regrid(
    data_array: xr.DataArray, to: xr.DataArray | xr.Dataset | float, method: RegridMethod | None = None
) -> xr.DataArray:
    """Regrid an array to another grid or to stations, with the same weights as a run.

    Args:
        data_array: Decoded values on any supported grid. Its other dimensions are preserved.
        to: An xarray object whose coordinates define the target, or the spacing of a global grid in degrees.
        method: "conservative", "bilinear" or "nearest". The default is conservative between grids and
            bilinear to stations. Identical points are matched without interpolation, whatever the method.

    Returns:
        An array with the target's spatial dimensions last, and NaN where the source does not cover the
        target. It is lazy if `data_array` is backed by dask.

    Raises:
        InputError: If an argument is invalid, or the grids cannot be related or do not overlap.

    Example:
        >>> coarse = verify.regrid(forecast["t2m"], to=1.5)
        >>> at_stations = verify.regrid(forecast["t2m"], to=observations, method="nearest")
    """
    if not isinstance(data_array, xr.DataArray):
        raise InputError(
            f"regrid: data_array is a {type(data_array).__name__}. Pass one variable, as an xarray DataArray."
        )
    if method not in (None, *get_args(RegridMethod)):
        raise InputError(
            f'regrid: unknown method "{method}". Valid values: {format_list(get_args(RegridMethod))}.'
        )
    source, source_dims, source_coordinates = _read_spatial_layout(data_array, "data_array")
    if isinstance(to, xr.DataArray | xr.Dataset):
        target, target_dims, target_coordinates = _read_spatial_layout(to, "to")
        target_shape = tuple(to.sizes[dim] for dim in target_dims)
    elif np.isscalar(to):
        target = build_global_grid(str(to), ["an xarray object", "a spacing in degrees"])
        (target_dims, target_coordinates), target_shape = build_grid_coordinates(target), target.shape
    else:
        raise InputError(
            f"regrid: to is a {type(to).__name__}. Pass an xarray object or a spacing in degrees."
        )
    subject = f"regrid: the {source} of data_array and the target {target}"
    try:
        regridder = build_regridder(source, target, method)
    except (InputError, RegionError) as error:
        raise InputError(f"{subject} cannot be paired: {error}") from None
    if not regridder.covered.any():
        raise InputError(f"{subject} do not overlap. Check their coordinates and station identifiers.")
    if regridder.make_diagnostic:
        record_diagnostics(regridder.make_diagnostic(str(data_array.name or ""), source="data_array"))

    values = data_array.drop_vars(list(source_coordinates), errors="ignore")
    if values.chunks is not None:
        values = values.chunk(dict.fromkeys(source_dims, -1))
    result = xr.apply_ufunc(
        partial(_regrid_block, regridder, len(source_dims), target_shape),
        values,
        input_core_dims=[source_dims],
        output_core_dims=[target_dims],
        exclude_dims=set(source_dims),
        dask="parallelized",
        output_dtypes=[np.result_type(values.dtype, np.float32)],
        dask_gufunc_kwargs={"output_sizes": dict(zip(target_dims, target_shape, strict=True))},
        keep_attrs=True,
    ).assign_coords(target_coordinates)
    result.attrs = {key: value for key, value in data_array.attrs.items() if key not in GRID_ATTRIBUTES}
    return result


def _regrid_block(
    regridder: Regridder, spatial_dim_count: int, target_shape: tuple[int, ...], values: np.ndarray
) -> np.ndarray:
    split = values.ndim - spatial_dim_count
    rows = values.reshape(-1, math.prod(values.shape[split:]))
    rows = np.require(rows, np.result_type(rows.dtype, np.float32), ["C", "W"])
    regridded = regridder.apply_weights(rows, np.arange(len(regridder.covered)))
    return regridded.reshape(values.shape[:split] + target_shape)


def _read_spatial_layout(
    data: xr.DataArray | xr.Dataset, argument: str
) -> tuple[Grid, tuple[str, ...], Coordinates]:
    """Return the grid of `data`, its spatial dimensions and the coordinates that describe them."""
    dataset = data if isinstance(data, xr.Dataset) else data.coords.to_dataset()
    roles = CoordinateRoles.from_metadata(FileMetadata.from_dataset(dataset), {})
    # A placeholder variable that spans all dimensions, so that every coordinate applies to it.
    sizes = {str(dim): size for dim, size in data.sizes.items()}
    placeholder = VariableMetadata("", sizes, np.dtype(float), data.attrs, partial(np.empty, 0))
    by_role = roles.get_coordinates(placeholder)
    axes = [by_role[role][0] for role in AXIS_ORDER if role in by_role]
    candidate_dims = [dim for dim in sizes if roles.get_role(dim) not in NON_SPATIAL_ROLES]
    located_dims = [dim for dim in candidate_dims if any(dim in axis.dims for axis in axes)]
    try:
        grid, dims = read_grid(roles, placeholder, located_dims or candidate_dims, argument)
    except (InputError, RegionError) as error:
        raise InputError(f"regrid: {argument}: {error}") from None
    axis_names = {axis.name for axis in axes}
    coordinates: Coordinates = {
        name: variable
        for name, variable in dataset.variables.items()
        if set(variable.dims) <= set(dims)
        and (
            name in axis_names
            or "grid_mapping_name" in variable.attrs
            or (variable.dims and name in data.coords)
        )
    }
    return grid, dims, coordinates


def build_grid_coordinates(grid: Grid) -> tuple[tuple[str, ...], Coordinates]:
    """Return the dimension names and the CF coordinates that label values of the shape of `grid`."""
    if isinstance(grid, LatLonGrid):
        return ("lat", "lon"), {
            "lat": xr.Variable("lat", grid.lat, LATITUDE_ATTRS),
            "lon": xr.Variable("lon", grid.lon, LONGITUDE_ATTRS),
        }
    dims: tuple[str, ...] = ("y", "x")
    coordinates: Coordinates = {}
    point_values: dict[str, tuple[np.ndarray | None, dict[str, Any]]] = {}
    if isinstance(grid, ProjectedGrid):
        attrs = {"units": "m"} if grid.in_metres else {}
        coordinates = {"y": xr.Variable("y", grid.y, attrs), "x": xr.Variable("x", grid.x, attrs)}
        if grid.mapping:
            coordinates["crs"] = xr.Variable((), 0, dict(grid.mapping))
        lat, lon = grid.explicit_lat_lon or (None, None)
    else:
        if len(grid.shape) == 1:
            dims = ("point",) if grid.names is None else ("station",)
        lat, lon = grid.lat, grid.lon
        point_values = {
            "station": (grid.names, {}),
            "elevation": (grid.elevation, {"units": "m"}),
            "cell_area": (grid.area, {"standard_name": "cell_area"}),
        }
    point_values |= {"lat": (lat, LATITUDE_ATTRS), "lon": (lon, LONGITUDE_ATTRS)}
    for name, (values, attrs) in point_values.items():
        if values is not None:
            coordinates[name] = xr.Variable(dims, values.reshape(grid.shape), attrs)
    return dims, coordinates
