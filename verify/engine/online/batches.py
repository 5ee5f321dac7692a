"""Converts the arguments of `Evaluator.update` to named arrays and coordinates."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from verify.core.errors import InputError, format_list
from verify.recipe.durations import parse_lead
from verify.recipe.sources import SourceConfig
from verify.sources.channels import CHANNEL_DIMS
from verify.sources.coordinate_names import GRIDS, get_names_by_role

VARIABLE_DIM = "variable"
MEMBER_NAMES, LEAD_NAMES = (get_names_by_role(GRIDS)[role] for role in ("member", "lead"))


@dataclass(frozen=True)
class ArrayLabels:
    """The arguments of an update that describe a plain array."""

    dims: Sequence[str] | None
    coords: Mapping[str, Any] | None
    units: str | Mapping[str, str] | None

    def check_units(self, variables: Sequence[str], label: str) -> None:
        """Raise InputError if `units` is a mapping with none of `variables`."""
        if isinstance(self.units, Mapping) and self.units and self.units.keys().isdisjoint(variables):
            raise InputError(
                f"{label} has the variables {format_list(variables)}, but  units  names "
                f"{format_list(self.units)}. Use the names of the batch."
            )

    def get_attrs(self, variable: str) -> dict[str, Any]:
        units = self.units.get(variable) if isinstance(self.units, Mapping) else self.units
        return {"units": units} if units else {}


class PlainVariable:
    """An array with dimension names, which is much faster to construct than an xarray Variable."""

    def __init__(
        self, dims: tuple[str, ...], values: np.ndarray, attrs: dict[str, Any] | None = None
    ) -> None:
        self.dims, self.values, self.shape, self.dtype = dims, values, values.shape, values.dtype
        self.attrs = attrs or {}
        self.encoding: dict[str, Any] = {}


BatchVariable = xr.Variable | PlainVariable


@dataclass(frozen=True, eq=False)
class NamedArrays:
    """The content of a Dataset. Building a Dataset would take longer than scoring a small field."""

    variables: Mapping[str, BatchVariable]
    coordinates: Mapping[str, BatchVariable]
    attrs: Mapping[Any, Any]

    def to_dataset(self, label: str) -> xr.Dataset:
        variables, coordinates = (
            {
                key: (item.dims, item.values, item.attrs) if isinstance(item, PlainVariable) else item
                for key, item in group.items()
            }
            for group in (self.variables, self.coordinates)
        )
        try:
            return xr.Dataset(variables, coordinates, self.attrs)
        except (TypeError, ValueError) as error:
            raise InputError(f"{label}: {error}. Give each coordinate the length of its dimension.") from None


def is_torch_tensor(data: Any) -> bool:
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor)


def convert_to_numpy(data: Any) -> np.ndarray:
    """Return an array of any framework as NumPy. Floats narrower than 32 bits are widened, which is exact."""
    if is_torch_tensor(data):
        tensor = data.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy()
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.result_type(data, np.float32)), np.nan)
    if "jax" in sys.modules and isinstance(data, sys.modules["jax"].core.Tracer):
        raise InputError("A traced JAX array has no values. Call update() outside of jit, vmap and scan.")
    values = np.asarray(data)
    return values.astype(np.float32) if values.itemsize < 4 and "float" in values.dtype.name else values


def convert_batch(data: Any, array_labels: ArrayLabels, name: str | None, label: str) -> NamedArrays:
    """Return `data` in host memory. `name` is the variable of an array that does not name its own."""
    if isinstance(data, xr.Dataset | xr.DataArray):
        arrays = _convert_xarray(data, name, label)
    elif hasattr(data, "surf_vars") and hasattr(data, "atmos_vars"):
        arrays = _convert_aurora_batch(data)
    else:
        arrays = _convert_array(data, array_labels, name, label)
    for key, variable in arrays.coordinates.items():
        if variable.dtype.kind in "mM" and np.isnat(variable.values).all() and variable.values.size:
            raise InputError(f'{label}: the coordinate "{key}" is NaT. Give it a time.')
    if not any(
        variable.dtype.kind in "fiub" and all(variable.shape) for variable in arrays.variables.values()
    ):
        description = format_list(
            f"{key}: {item.dtype} {item.shape}" for key, item in arrays.variables.items()
        )
        raise InputError(
            f"{label} is empty or has no real numbers ({description}). Pass a floating-point array."
        )
    if not array_labels.units:
        return arrays
    array_labels.check_units(list(arrays.variables), label)
    if any(dim in CHANNEL_DIMS for variable in arrays.variables.values() for dim in variable.dims):
        raise InputError(
            f"{label} has a dimension of variables, to which the argument  units  does not apply. Give it a "
            'coordinate "units" along that dimension.'
        )
    variables = {
        key: PlainVariable(tuple(map(str, item.dims)), item.values, item.attrs | array_labels.get_attrs(key))
        for key, item in arrays.variables.items()
    }
    return replace(arrays, variables=variables)


def _convert_array(data: Any, array_labels: ArrayLabels, name: str | None, label: str) -> NamedArrays:
    if not hasattr(data, "shape"):
        raise InputError(
            f"{label} is a {type(data).__name__}. Pass a Dataset, a DataArray, or a NumPy, PyTorch or JAX "
            "array with  dims  and  coords."
        )
    dims, coords = array_labels.dims, array_labels.coords
    if dims is None or isinstance(dims, str) or not isinstance(coords, Mapping):
        raise InputError(
            f"{label} is an array without labels, or they have the wrong type. Add  "
            'dims=("lat", "lon")  and  coords={"init_time": ..., '
            '"lead_time": ..., "lat": ..., "lon": ...}.'
        )
    values, dims = convert_to_numpy(data), tuple(dims)
    if len(set(dims)) != values.ndim or len(dims) != values.ndim:
        raise InputError(f"{label} has the shape {values.shape}, but dims={dims}. Name each dimension once.")
    coordinates = {key: _convert_coordinate(key, value, dims, label) for key, value in coords.items()}
    if VARIABLE_DIM not in coordinates and set(CHANNEL_DIMS) & coordinates.keys() & set(dims):
        channel_dim = next(dim for dim in dims if dim in CHANNEL_DIMS and dim in coordinates)
        if coordinates[channel_dim].dtype.kind in "OUT":
            dims = tuple(VARIABLE_DIM if dim == channel_dim else dim for dim in dims)
            coordinates[VARIABLE_DIM] = coordinates.pop(channel_dim)
    if (labels := coordinates.pop(VARIABLE_DIM, None)) is None:
        if name is None or VARIABLE_DIM in dims:
            raise InputError(f'{label} does not name its variables. Add "{VARIABLE_DIM}" to  coords.')
        return NamedArrays({name: PlainVariable(dims, values)}, coordinates, {})
    names = [str(item) for item in labels.values.reshape(-1)]
    arrays = np.moveaxis(values, dims.index(VARIABLE_DIM), 0) if VARIABLE_DIM in dims else values[None]
    if len(set(names)) != len(arrays) or len(names) != len(arrays):
        raise InputError(
            f"{label} has {len(arrays)} variables, but coords names {format_list(names)}. Name each one once."
        )
    field_dims = tuple(dim for dim in dims if dim != VARIABLE_DIM)
    return NamedArrays(
        {key: PlainVariable(field_dims, array) for key, array in zip(names, arrays, strict=True)},
        coordinates,
        {},
    )


def remove_member_labels(labels: ArrayLabels, source: SourceConfig) -> ArrayLabels:
    """Return the labels of the truth that belongs to a forecast array."""

    def is_member(name: str) -> bool:
        return source.coordinates.get(name, "member" if name.lower() in MEMBER_NAMES else None) == "member"

    if labels.dims is None or not isinstance(labels.coords, Mapping):
        return labels
    return replace(
        labels,
        dims=[dim for dim in labels.dims if not is_member(dim)],
        coords={name: value for name, value in labels.coords.items() if not is_member(name)},
    )


def _convert_xarray(data: xr.Dataset | xr.DataArray, name: str | None, label: str) -> NamedArrays:
    if isinstance(data, xr.DataArray):
        variables, attrs = {str(data.name or name or "value"): data.variable}, {}
    else:
        variables, attrs = {str(key): data.variables[key] for key in data.data_vars}, data.attrs
    coordinates = {str(key): variable for key, variable in data.coords.variables.items()}
    arrays = NamedArrays(variables, coordinates, attrs)
    if any(not isinstance(item.data, np.ndarray) and item.chunks for item in variables.values()):
        # All variables are computed together, since the steps of a lazy rollout depend on each other.
        computed = arrays.to_dataset(label).compute(scheduler="synchronous")
        variables = {key: computed.variables[key] for key in variables}
    return replace(arrays, variables={key: _load_variable(variable) for key, variable in variables.items()})


def _convert_aurora_batch(batch: Any) -> NamedArrays:
    """Return a prediction of Aurora in the layout of its method `to_netcdf`."""
    metadata, surface_dims = batch.metadata, ("batch", "history", "latitude", "longitude")
    variables = {
        f"{prefix}_{name}": PlainVariable(dims, convert_to_numpy(tensor))
        for prefix, dims, tensors in (
            ("surf", surface_dims, batch.surf_vars),
            ("atmos", (*surface_dims[:2], "level", *surface_dims[2:]), batch.atmos_vars),
        )
        for name, tensor in tensors.items()
    }
    axes = {
        "latitude": convert_to_numpy(metadata.lat),
        "longitude": convert_to_numpy(metadata.lon),
        "level": np.array(metadata.atmos_levels),
        "time": np.array(metadata.time, "M8[s]"),
    }
    coordinates = {name: PlainVariable((name,), values) for name, values in axes.items()}
    coordinates["rollout_step"] = PlainVariable((), np.array(metadata.rollout_step))
    return NamedArrays(variables, coordinates, {})


def _load_variable(variable: xr.Variable) -> xr.Variable:
    data = variable.data
    values = convert_to_numpy(data)
    return variable if values is data else variable.copy(deep=False, data=values)


def _convert_coordinate(name: str, value: Any, dims: tuple[str, ...], label: str) -> BatchVariable:
    if isinstance(value, xr.DataArray | xr.Variable):
        return value.variable if isinstance(value, xr.DataArray) else value
    try:
        if isinstance(value, tuple) and len(value) > 1 and np.ndim(value[1]):
            return xr.Variable(value[0], convert_to_numpy(value[1]), *value[2:])
        values = convert_to_numpy(value)
        if values.dtype.kind == "U" and name.lower() in LEAD_NAMES:
            with suppress(ValueError):
                values = np.array([parse_lead(text) for text in values.flat]).reshape(values.shape)
        # xarray converts objects such as datetime to NumPy's types.
        variable_type = xr.Variable if values.dtype == object else PlainVariable
        return (
            variable_type((name,), values.reshape(-1))
            if name in dims
            else variable_type((), values.reshape(()))
        )
    except (TypeError, ValueError):
        raise InputError(
            f'{label}: the coordinate "{name}" has several values, which do not match dims={dims}. '
            "Add it to  dims, or give it as a tuple of its dimensions and its values."
        ) from None
