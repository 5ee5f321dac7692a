"""The reader of Zarr 2 and 3 stores, in a local directory or at a URL."""

import itertools
import json
import posixpath
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from verify.core.errors import InputError
from verify.recipe.sources import SourceConfig
from verify.sources.cf.groups import combine_groups
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.packing import ZERO_IN_DOUBT
from verify.sources.cf.unwritten import OMITS_FILL_CHUNKS, STORAGE_FILL, is_missing_code, is_strictly_positive
from verify.sources.cf.valid_ranges import parse_numbers
from verify.sources.chunk_files import ChunkFiles
from verify.sources.formats.zarr_absence import AbsentChunkMasker
from verify.sources.formats.zarr_chunks import BloscChunkArray, has_plain_blosc_chunks
from verify.sources.formats.zarrs_array import ZarrsArray, supports_zarrs
from verify.sources.origin import Origin, make_unreadable_error
from verify.sources.stored_arrays import IndexSelection, StoredArray, XarrayArray

# Packing and times are decoded later: by a kernel, and with the metadata of the whole store.
UNDECODED_OPTIONS: dict[str, Any] = {
    "mask_and_scale": False,
    "decode_times": False,
    "decode_timedelta": False,
}
DEFAULT_PIPELINE = "zarr.core.codec_pipeline.BatchedCodecPipeline"
FILE_SYSTEMS = {"s3": "s3fs", "s3a": "s3fs", "az": "adlfs", "abfs": "adlfs"}


@dataclass(frozen=True, eq=False)
class RemoteArray(XarrayArray):
    label: str
    secrets: tuple[str, ...] = field(repr=False)

    def read(self, selection: IndexSelection) -> np.ndarray:
        try:
            return super().read(selection)
        except Exception as error:  # a server may quote the credentials that it refuses
            raise make_unreadable_error(self.label, error, self.secrets) from None


@dataclass(frozen=True, eq=False)
class OpenGroup:
    dataset: xr.Dataset
    metadata: FileMetadata
    arrays: dict[str, Any]  # the zarr.Array behind each variable


def read_zarr_metadata(origin: Origin, source: SourceConfig) -> FileMetadata:
    location = origin.path or ""
    return (
        _read_remote_metadata(location, origin.label, source)
        if "://" in location
        else _read_local_metadata(location)
    )


def _open_groups(location: str, group: str = "/", **options: Any) -> dict[str, OpenGroup]:
    """Open `group` and its descendants, keyed by absolute path."""
    import zarr

    with warnings.catch_warnings(), zarr.config.set({"codec_pipeline.path": DEFAULT_PIPELINE}):
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated metadata")
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        store = xr.backends.ZarrStore.open_group(
            location, group=group.strip("/") or None, use_zarr_fill_value_as_mask=None, **options
        )
        dataset = xr.backends.StoreBackendEntrypoint().open_dataset(store, **UNDECODED_OPTIONS)
    arrays = {name: store.members[name] for name in map(str, dataset.variables)}
    metadata = FileMetadata.from_dataset(dataset)
    for name, variable in metadata.variables.items():
        _describe_fill(variable, arrays[name])
    groups = {group: OpenGroup(dataset, metadata, arrays)}
    for name, member in store.members.items():
        if isinstance(member, zarr.Group):
            with suppress(KeyError):  # its arrays have no dimension names, so it holds no fields
                groups |= _open_groups(location, posixpath.join(group, name), **options)
    return groups


def _describe_fill(variable: VariableMetadata, array: Any) -> None:
    """Record in the attributes and encoding of `variable` what the fill_value of `array` means."""
    if variable.dtype.kind not in "fiu":
        return
    fill = float(array.fill_value or 0)
    variable.encoding.update({STORAGE_FILL: fill, OMITS_FILL_CHUNKS: True})
    if array.metadata.zarr_format == 3:
        if is_missing_code(fill, variable.dtype) and variable.dims != (variable.name,):
            variable.attrs["missing_value"] = [*parse_numbers(variable.attrs.get("missing_value", ())), fill]
    elif array.attrs.get("_FillValue") is not None and array.fill_value == 0:
        variable.attrs["_FillValue"] = array.attrs["_FillValue"]  # which xarray replaces with fill_value
    elif variable.attrs.get("_FillValue") == 0 and (
        "add_offset" in variable.attrs or not is_strictly_positive(variable)
    ):
        # Zarr 2 gives an array the fill value 0 unless told otherwise, and a dry day is not missing.
        del variable.attrs["_FillValue"]
        variable.encoding[ZERO_IN_DOUBT] = True


def _mask_absent_chunks(array: StoredArray, variable: VariableMetadata, zarr_array: Any) -> StoredArray:
    is_needed = np.isfinite(variable.encoding.get(STORAGE_FILL, np.nan)) and variable.dims
    return AbsentChunkMasker(array, zarr_array) if is_needed else array


def _find_stale_arrays(groups: dict[str, OpenGroup]) -> list[tuple[str, str]]:
    """Return the group and name of each array whose own metadata differ from the consolidated copy."""
    import zarr

    def is_stale(key: tuple[str, str]) -> bool:
        array = groups[key[0]].arrays[key[1]]
        try:
            current = zarr.open_array(array.store_path, mode="r", zarr_format=array.metadata.zarr_format)
        except FileNotFoundError:  # only the consolidated metadata are published
            return False
        one, other = (
            json.dumps(version.metadata.to_dict(), sort_keys=True, default=str)
            for version in (array, current)
        )
        return one != other

    keys = [(path, name) for path, group in groups.items() for name in group.arrays]
    with ThreadPoolExecutor(16) as executor:
        return list(itertools.compress(keys, executor.map(is_stale, keys)))


def _read_remote_metadata(url: str, label: str, source: SourceConfig) -> FileMetadata:
    # zarrs is not used here: it rejects most storage options, and the network is the limit anyway.
    open_groups = partial(_open_groups, url, storage_options=source.storage_options or None)
    try:
        groups = open_groups(consolidated=None)  # an HTTP server may not list directories
    except ImportError:
        scheme = url.partition("://")[0]
        package = FILE_SYSTEMS.get(scheme, '"wxverify[remote]"')
        raise InputError(
            f"{label}: reading {scheme}:// needs another package. Install it with  pip install {package}."
        ) from None
    if stale := _find_stale_arrays(groups):
        groups = open_groups(consolidated=False)
        if not all(path in groups and name in groups[path].arrays for path, name in stale):
            raise InputError(
                f'{label}: the consolidated metadata of "{stale[0][1]}" are out of date, and the store '
                "cannot be listed. Run  zarr.consolidate_metadata  on it, or download it."
            )

    def build_array(group: OpenGroup, name: str) -> StoredArray:
        array = RemoteArray(group.dataset.variables[name], label, source.secrets)
        return _mask_absent_chunks(array, group.metadata.variables[name], group.arrays[name])

    return combine_groups(
        {
            path: replace(group.metadata, open_array=partial(build_array, group))
            for path, group in groups.items()
        }
    )


def _read_local_metadata(directory: str) -> FileMetadata:
    # Consolidated metadata are a copy, which an append or a change of attributes may have left out of date.
    is_only_consolidated = Path(directory, ".zmetadata").exists() and not any(Path(directory).glob("*/.z*"))
    groups = _open_groups(directory, consolidated=is_only_consolidated)
    return combine_groups(
        {
            path: _build_local_metadata(Path(directory, path.strip("/")), group)
            for path, group in groups.items()
        }
    )


def _build_local_metadata(directory: Path, group: OpenGroup) -> FileMetadata:
    metadata, arrays = group.metadata, group.arrays

    @cache
    def get_chunk_files(name: str) -> ChunkFiles:
        return ChunkFiles.from_array(arrays[name], str(directory / name), metadata.variables[name].dims)

    def open_array(name: str) -> StoredArray:
        variable, zarr_array = metadata.variables[name], arrays[name]
        if has_plain_blosc_chunks(zarr_array):
            return BloscChunkArray.from_array(zarr_array, get_chunk_files(name))
        array = (
            ZarrsArray.from_array(zarr_array, variable.dims)
            if supports_zarrs(zarr_array)
            else metadata.open_array(name)
        )
        return _mask_absent_chunks(array, variable, zarr_array)

    def read_axis(name: str) -> np.ndarray:
        masked = open_array(name).read({})
        values, is_absent = np.asarray(masked), np.ma.getmaskarray(masked).copy()
        # An axis holds the fill value at most once. Repetitions are steps that were never written.
        if is_absent.any() and (values == values[is_absent][0]).sum() > 1:
            is_absent[0] = False
            return np.where(is_absent, np.nan, values)
        return values

    # An archive that grew by appending has a chunk for each time, and zarr is slow to read many.
    axes = {
        name: replace(variable, load=partial(read_axis, name))
        for name, variable in metadata.variables.items()
        if variable.dims == (name,) and variable.dtype.kind in "fiu" and variable.sizes[name]
    }
    return replace(
        metadata, variables=metadata.variables | axes, open_array=open_array, chunk_files=get_chunk_files
    )
