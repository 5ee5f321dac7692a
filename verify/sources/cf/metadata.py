"""Format-independent metadata of a file and its variables, from which the layout is determined.

An xarray Dataset has the same information, but building one takes several times as long as opening a small
file.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from verify.sources.chunk_files import ChunkFiles
from verify.sources.stored_arrays import StoredArray
from verify.sources.task_cache import TaskCache, open_variable

# The netCDF default fill values of unwritten integers. Bytes have no such default.
DEFAULT_FILL = {
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
}


@dataclass(frozen=True, eq=False)
class VariableMetadata:
    """The metadata of one undecoded variable. Its values are loaded on first access."""

    name: str
    sizes: dict[str, int]
    dtype: np.dtype
    attrs: dict[str, Any]
    load: Callable[[], np.ndarray]
    encoding: dict[Any, Any] = field(default_factory=dict)  # where xarray moves what it has decoded

    @classmethod
    def from_values(cls, name: str, dims: tuple[str, ...], values: Any, **attrs: Any) -> "VariableMetadata":
        array = np.asarray(values)
        return cls(name, dict(zip(dims, array.shape, strict=True)), array.dtype, attrs, lambda: array)

    @cached_property
    def values(self) -> np.ndarray:
        return np.asarray(self.load())

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    def get_text_attribute(self, key: str) -> str:
        """Return the attribute or encoding `key` as stripped text, or an empty string."""
        return str(self.attrs.get(key, self.encoding.get(key)) or "").strip()

    def read_floats(self) -> np.ndarray:
        """Return the unpacked values of a coordinate, with NaN where they are missing."""
        values = self.values.astype(np.float64)
        for key in ("_FillValue", "missing_value"):
            # A fill value of 0 is a writer's default, and the equator is not missing.
            if np.any(self.attrs.get(key, 0)):
                values[np.isin(self.values, np.asarray(self.attrs[key]).astype(self.dtype))] = np.nan
        values[np.abs(values) > 1e30] = np.nan  # never written
        if self.values.dtype.name in DEFAULT_FILL and not self.attrs.keys() & {"_FillValue", "scale_factor"}:
            values[self.values == DEFAULT_FILL[self.values.dtype.name]] = np.nan
        return values * self.attrs.get("scale_factor", 1) + self.attrs.get("add_offset", 0)

    def read_labels(self) -> np.ndarray:
        """Return the values as text, with the same label for 1 and 1.0."""
        values = self.values
        if values.dtype.kind == "O":  # text, or the tuples of a stacked dimension
            values = np.array(
                [value if isinstance(value, bytes) else str(value) for value in values.flat]
            ).reshape(values.shape)
        if values.dtype.kind == "f" and np.isfinite(values).all() and (values == np.rint(values)).all():
            values = values.astype(np.int64)
        return np.asarray(
            np.strings.strip(np.strings.decode(values) if values.dtype.kind == "S" else values.astype(str))
        )

    def select_indices(self, indices: dict[str, np.ndarray]) -> "VariableMetadata":
        """Return the variable restricted to `indices`, which are keyed by dimension."""
        if not indices.keys() & self.sizes.keys():
            return self
        index = [indices.get(dim, np.arange(size)) for dim, size in self.sizes.items()]
        sizes = dict(zip(self.dims, map(len, index), strict=True))
        return replace(self, sizes=sizes, load=lambda: self.values[np.ix_(*index)])


@dataclass(frozen=True, eq=False)
class FileMetadata:
    """The variables and attributes of one file or group."""

    variables: dict[str, VariableMetadata]
    attrs: dict[Any, Any]
    coordinates: frozenset[str]  # the variables that are declared as coordinates
    open_array: Callable[[str], StoredArray]  # the values of a field, readable after the file is closed
    chunk_files: Callable[[str], ChunkFiles] | None = None  # of a field in a local Zarr store
    groups: tuple["FileMetadata", ...] = ()  # the file's other groups, each with its own coordinates
    inherited: frozenset[str] = frozenset()  # the variables that belong to another group

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "FileMetadata":
        variables = {str(name): variable for name, variable in dataset.variables.items()}
        metadata = {
            name: VariableMetadata(
                name,
                {str(dim): size for dim, size in variable.sizes.items()},
                variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object),
                variable.attrs,
                partial(_load_values, variable),
                variable.encoding,
            )
            for name, variable in variables.items()
        }
        coordinates, cache = frozenset(map(str, dataset.coords)), TaskCache()
        return cls(metadata, dataset.attrs, coordinates, lambda name: open_variable(variables[name], cache))


def _load_values(variable: xr.Variable) -> np.ndarray:
    # pandas gives times with a zone as objects; this gives them in UTC.
    return variable.data.to_numpy("M8[us]") if hasattr(variable.dtype, "tz") else variable.values


def broadcast_to_dims(values: np.ndarray, dims: tuple[str, ...], target_dims: tuple[str, ...]) -> np.ndarray:
    """Transpose `values` from `dims` to `target_dims`, adding an axis of length 1 for each new dimension."""
    shape = [values.shape[dims.index(dim)] if dim in dims else 1 for dim in target_dims]
    return values.transpose([dims.index(dim) for dim in target_dims if dim in dims]).reshape(shape)
