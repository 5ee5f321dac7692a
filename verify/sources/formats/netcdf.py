"""The reader of netCDF 3 and 4. A file is open only during a read, so any process can read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import netCDF4
import numpy as np
from xarray.backends.locks import HDF5_LOCK

from verify.sources.cf.groups import combine_groups
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.unwritten import STORAGE_FILL
from verify.sources.formats.hdf5_chunks import Hdf5Array, Hdf5ChunkArray, mask_unwritten
from verify.sources.formats.netcdf_classic import ClassicArray, VariableLocation, read_variable_locations
from verify.sources.stored_arrays import IndexSelection, StoredArray, as_slice, expand_selection

RADAR_GROUPS = ({"what", "where"}, {"geographic", "overview"})
OTHER_FILTERS = ("szip", "zstd", "bzip2", "blosc", "fletcher32")
# For chunks with fewer elements, the Python overhead exceeds the gain from faster decompression.
MIN_DIRECT_CHUNK_SIZE = 4096
# The netCDF library is faster at reading many short records, but it parses every variable for each read.
MIN_DIRECT_VARIABLE_COUNT = 20


@dataclass(frozen=True, eq=False)
class NetcdfArray:
    path: str
    name: str  # with its group
    dims: tuple[str, ...]
    chunks: tuple[int, ...]
    # Whether unwritten HDF5 storage reads as something other than a missing-value code.
    checks_allocation: bool = False
    is_fork_safe = True

    def get_chunk_size(self, dim: str) -> int:
        return self.chunks[self.dims.index(dim)]

    def read(self, selection: IndexSelection) -> np.ndarray:
        index = tuple(as_slice(selection[dim]) if dim in selection else slice(None) for dim in self.dims)
        with HDF5_LOCK, netCDF4.Dataset(self.path) as file:
            variable = file[self.name]
            variable.set_auto_maskandscale(False)
            values, shape = variable[index], variable.shape
        if not self.checks_allocation:
            return values
        import h5py

        indices = expand_selection(selection, self.dims, shape)
        with h5py.File(self.path, "r") as file:
            return mask_unwritten(values, file[self.name], indices)


@contextmanager
def open_netcdf_metadata(path: str) -> Iterator[FileMetadata]:
    """Yield the metadata of the file at `path`, which have no variables if it is a radar composite."""
    locations = read_variable_locations(path)
    with HDF5_LOCK, netCDF4.Dataset(path) as root:
        root.set_auto_maskandscale(False)
        root.set_auto_chartostring(False)
        is_radar = any(names <= root.groups.keys() for names in RADAR_GROUPS)
        groups = [root] if is_radar else _walk_groups(root)
        yield combine_groups({group.path: _read_group(path, group, locations) for group in groups})


def _walk_groups(group: Any) -> list[Any]:
    return [group, *(descendant for child in group.groups.values() for descendant in _walk_groups(child))]


def _read_group(path: str, group: Any, locations: list[VariableLocation]) -> FileMetadata:
    variables = {name: _read_variable_metadata(name, variable) for name, variable in group.variables.items()}
    attrs = vars(group)
    references = [metadata.get_text_attribute("coordinates") for metadata in variables.values()] + [
        str(attrs.get("coordinates", ""))
    ]
    coordinates = frozenset([*" ".join(references).split(), *group.dimensions])
    location_by_name = dict(zip(variables, locations, strict=True)) if locations else {}
    return FileMetadata(variables, attrs, coordinates, partial(_open_array, path, group, location_by_name))


def _get_storage_fill(variable: Any) -> float | None:
    """Return the code that unwritten values read as, or None if it is always a missing-value code."""
    if not isinstance(variable.dtype, np.dtype) or variable.dtype.kind not in "fiu" or variable.ndim < 2:
        return None
    if variable.get_fill_value() is None:  # no-fill mode
        return 0.0
    if "_FillValue" not in variable.ncattrs() and variable.dtype.itemsize == 1:
        return float(netCDF4.default_fillvals[variable.dtype.str[1:]])
    # netCDF 3 does not record no-fill mode, in which skipped records are zeros.
    is_classic = variable.group().data_model.startswith("NETCDF3")
    return 0.0 if is_classic and variable.get_dims()[0].isunlimited() else None


def _read_variable_metadata(name: str, variable: Any) -> VariableMetadata:
    sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
    dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
    if dtype == "S1" and sizes:  # a character array
        dtype = np.dtype(f"S{sizes.popitem()[1]}")
        return VariableMetadata(name, sizes, dtype, vars(variable), lambda: variable[...].view(dtype)[..., 0])
    encoding = {STORAGE_FILL: _get_storage_fill(variable)}
    return VariableMetadata(
        name, sizes, dtype.newbyteorder("="), vars(variable), lambda: variable[...], encoding
    )


def _open_array(path: str, group: Any, locations: dict[str, VariableLocation], name: str) -> StoredArray:
    variable, full_name = group.variables[name], f"{group.path.rstrip('/')}/{name}"
    if len(locations) >= MIN_DIRECT_VARIABLE_COUNT and variable.ndim and variable.dtype.kind in "fiu":
        return ClassicArray(path, variable.dimensions, variable.shape, variable.dtype, locations[name])
    chunking, filters = variable.chunking(), variable.filters() or {}
    chunks = tuple(chunking) if isinstance(chunking, list) else (1,) * variable.ndim
    is_only_deflated = filters.get("zlib") and not any(filters.get(other) for other in OTHER_FILTERS)
    if is_only_deflated and np.prod(chunks) >= MIN_DIRECT_CHUNK_SIZE:
        return Hdf5ChunkArray(path, full_name, variable.dimensions, variable.shape, chunks)
    checks_allocation = group.data_model.startswith("NETCDF4") and _get_storage_fill(variable) is not None
    if _is_plain_hdf5_dataset(group, variable, filters):
        return Hdf5Array(path, full_name, variable.dimensions, variable.shape, chunks, checks_allocation)
    return NetcdfArray(path, full_name, variable.dimensions, chunks, checks_allocation)


def _is_plain_hdf5_dataset(group: Any, variable: Any, filters: dict[str, Any]) -> bool:
    """Return whether h5py finds `variable` under its name, and needs no filter plugin to decode it."""
    is_numeric = isinstance(variable.datatype, np.dtype) and variable.dtype.kind in "fiu"
    # netCDF stores a variable under another name if a dimension has its name.
    has_own_name = variable.name not in group.dimensions
    has_plugin = any(filters.get(name) for name in OTHER_FILTERS)
    return (
        group.disk_format == "HDF5" and variable.ndim > 0 and is_numeric and has_own_name and not has_plugin
    )
