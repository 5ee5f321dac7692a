"""Readers of one HDF5 dataset. Unlike netCDF, h5py opens a file without parsing every variable."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from verify.sources.stored_arrays import (
    IndexSelection,
    assemble_from_chunks,
    expand_selection,
    iterate_chunks,
    mask_regions,
)

DEFLATE, SHUFFLE = 1, 2
CHUNK_CACHE_BYTES = 16 * 2**20  # the default of the netCDF library


@dataclass(frozen=True, eq=False)
class Hdf5Array:
    """A dataset that the HDF5 library decodes."""

    path: str
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    # Whether unwritten storage reads as something other than a missing-value code.
    checks_allocation: bool = True
    is_fork_safe = True

    def get_chunk_size(self, dim: str) -> int:
        return self.chunks[self.dims.index(dim)]

    def read(self, selection: IndexSelection) -> np.ndarray:
        import h5py

        indices = expand_selection(selection, self.dims, self.shape)
        with h5py.File(self.path, "r", rdcc_nbytes=CHUNK_CACHE_BYTES) as file:
            return self._read_dataset(file[self.name], indices)

    def _read_dataset(self, dataset: Any, indices: list[np.ndarray]) -> np.ndarray:
        values = _read_hyperslabs(dataset, indices)
        return mask_unwritten(values, dataset, indices) if self.checks_allocation else values


class Hdf5ChunkArray(Hdf5Array):
    """A dataset whose chunks are decompressed by libdeflate, which is several times as fast as zlib."""

    def _read_dataset(self, dataset: Any, indices: list[np.ndarray]) -> np.ndarray:
        properties = dataset.id.get_create_plist()
        filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
        if dataset.chunks != self.chunks or filters not in ([DEFLATE], [SHUFFLE, DEFLATE]):
            return super()._read_dataset(dataset, indices)
        values = assemble_from_chunks(
            indices, self.chunks, dataset.dtype, partial(self._decode_chunk, dataset, filters)
        )
        return mask_regions(values, _find_regions_beyond_extent(dataset, indices))

    def _decode_chunk(
        self, dataset: Any, filters: list[int], position: tuple[int, ...], out: np.ndarray
    ) -> bool:
        import deflate

        chunk_offset = tuple(index * size for index, size in zip(position, self.chunks, strict=True))
        if any(start >= size for start, size in zip(chunk_offset, dataset.shape, strict=True)):
            out[...] = dataset.fillvalue
            return False
        try:
            filter_mask, content = dataset.id.read_direct_chunk(chunk_offset)
        except (RuntimeError, OSError):
            if dataset.id.get_chunk_info_by_coord(chunk_offset).byte_offset is not None:
                raise
            out[...] = dataset.fillvalue  # never written
            return False
        applied = [filter_id for bit, filter_id in enumerate(filters) if not filter_mask >> bit & 1]
        codes = np.frombuffer(
            deflate.zlib_decompress(content, out.nbytes) if DEFLATE in applied else content, "u1"
        )
        target = out.reshape(-1).view("u1")
        if SHUFFLE not in applied:
            target[:] = codes
            return True
        planes = codes.reshape(out.itemsize, out.size)
        if out.itemsize == 2:  # whole words vectorise, and single bytes do not
            words = target.view("<u2")
            np.multiply(planes[1], np.uint16(256), out=words)
            words |= planes[0]
        else:
            for byte, plane in enumerate(planes):
                target[byte :: out.itemsize] = plane
        return True


def _read_hyperslabs(dataset: Any, indices: list[np.ndarray]) -> np.ndarray:
    """Return the values at the ascending `indices`, with the fill value beyond the dataset's extent."""
    shape = tuple(map(len, indices))
    hyperslabs = [
        tuple(zip(*axis_slices, strict=True))
        for axis_slices in itertools.product(*map(_split_into_slices, indices, dataset.shape))
    ]
    if len(hyperslabs) == 1 and tuple(axis.stop for axis in hyperslabs[0][0]) == shape:
        return dataset[hyperslabs[0][1]]
    values = np.full(shape, dataset.fillvalue, dataset.dtype)
    for target, source in hyperslabs:
        values[target] = dataset[source]
    return values


def _split_into_slices(indices: np.ndarray, size: int) -> list[tuple[slice, slice]]:
    """Return the (result slice, dataset slice) pairs that cover the `indices` below `size`."""
    indices = indices[indices < size]
    if not len(indices):
        return []
    steps = np.diff(indices)
    step = int(steps.min()) if len(steps) else 1
    bounds = [0, *(np.flatnonzero(steps != step) + 1).tolist(), len(indices)]
    return [
        (slice(start, stop), slice(int(indices[start]), int(indices[stop - 1]) + 1, step))
        for start, stop in itertools.pairwise(bounds)
    ]


def _find_regions_beyond_extent(dataset: Any, indices: list[np.ndarray]) -> list[tuple[slice, ...]]:
    """A netCDF variable's dataset ends at its own last record, which may precede the dimension's."""
    return [
        (*[slice(None)] * axis, slice(int(np.searchsorted(index, size)), None))
        for axis, (index, size) in enumerate(zip(indices, dataset.shape, strict=True))
        if index[-1] >= size
    ]


def mask_unwritten(values: np.ndarray, dataset: Any, indices: list[np.ndarray]) -> np.ndarray:
    """Mask the `values`, read at `indices`, for which the h5py `dataset` has no storage."""
    regions = _find_regions_beyond_extent(dataset, indices)
    if dataset.chunks is None:
        if not dataset.id.get_storage_size() and not dataset.is_virtual:
            regions.append((slice(None),))
        return mask_regions(values, regions)
    for position, region, _ in iterate_chunks(indices, dataset.chunks):
        chunk_offset = tuple(index * size for index, size in zip(position, dataset.chunks, strict=True))
        try:
            dataset.id.read_direct_chunk(chunk_offset)  # get_chunk_info_by_coord is linear in the chunk count
        except (RuntimeError, OSError):
            regions.append(region)
    return mask_regions(values, regions)
