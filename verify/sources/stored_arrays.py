"""The protocol for reading undecoded values from storage, and assembly of a selection from chunks."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import xarray as xr

# Fills a C-ordered array of a chunk's shape with the chunk at a position. Returns whether the chunk exists.
ChunkDecoder = Callable[[tuple[int, ...], np.ndarray], bool]


def assemble_from_chunks(
    indices: list[np.ndarray], chunks: tuple[int, ...], dtype: np.dtype, decode: ChunkDecoder
) -> np.ndarray:
    """Return the values at the ascending `indices` along each axis, masked where a chunk is absent."""
    # With the axes of chunk size 1 outermost, each chunk is contiguous in the result.
    order = np.argsort([size > 1 for size in chunks], kind="stable")
    out = np.empty([len(indices[axis]) for axis in order], dtype).transpose(np.argsort(order))
    absent_regions = []
    for position, region, chunk_selection in iterate_chunks(indices, chunks):
        target = out[region]
        is_direct = target.shape == chunks and target.flags.c_contiguous
        values = target if is_direct else np.empty(chunks, dtype)
        if not decode(position, values):
            absent_regions.append(region)
        if is_direct:
            continue
        for axis, index in enumerate(chunk_selection):
            values = values[(slice(None),) * axis + (index,)]
        target[...] = values
    return mask_regions(out, absent_regions)


def iterate_chunks(indices: list[np.ndarray], chunks: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Yield each chunk's position, its region in the result, and the selection within the chunk."""
    for axis_parts in itertools.product(*map(_split_by_chunk, indices, chunks)):
        yield tuple(zip(*axis_parts, strict=True))


def mask_regions(values: np.ndarray, regions: list[tuple[slice, ...]]) -> np.ndarray:
    """Return `values`, as a masked array if there are any `regions`."""
    if not regions:
        return values
    mask = np.ma.getmaskarray(values)
    for region in regions:
        mask[region] = True
    return np.ma.MaskedArray(values, mask)


def _split_by_chunk(indices: np.ndarray, size: int) -> list[tuple[int, slice, slice | np.ndarray]]:
    """Return the index, result slice and inner selection of each chunk along one axis."""
    chunk_indices = indices // size
    bounds = [0, *(np.flatnonzero(np.diff(chunk_indices)) + 1).tolist(), len(indices)]
    return [
        (int(chunk_indices[start]), slice(start, stop), as_slice(indices[start:stop] % size))
        for start, stop in itertools.pairwise(bounds)
    ]


# Ascending indices by dimension. Other dimensions are read whole.
IndexSelection = dict[str, np.ndarray]


class StoredArray(Protocol):
    """The undecoded values of one variable. Each file format implements this protocol."""

    @property
    def dims(self) -> tuple[str, ...]: ...

    @property
    def is_fork_safe(self) -> bool:
        """Whether a forked process can read the array."""

    def get_chunk_size(self, dim: str) -> int:
        """Return the number of elements along `dim` that are stored together."""

    def read(self, selection: IndexSelection) -> np.ndarray:
        """Return the selected values on all `dims`, in any memory order, with absent chunks masked."""


def expand_selection(
    selection: IndexSelection, dims: Sequence[str], shape: Sequence[int]
) -> list[np.ndarray]:
    """Return the indices along each of `dims`. A dimension that `selection` omits is selected whole."""
    return [selection.get(dim, np.arange(size)) for dim, size in zip(dims, shape, strict=True)]


def as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Return the ascending `indices` as a slice if they are consecutive."""
    is_consecutive = indices[-1] - indices[0] + 1 == len(indices)
    return slice(int(indices[0]), int(indices[-1]) + 1) if is_consecutive else indices


@dataclass(frozen=True, eq=False)
class XarrayArray:
    """A stored array that is read by indexing an xarray variable."""

    variable: xr.Variable
    is_fork_safe = False  # the backend may have threads or open connections

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(map(str, self.variable.dims))

    @cached_property
    def _is_chunked(self) -> bool:
        return bool(self.variable.chunks)

    def get_chunk_size(self, dim: str) -> int:
        if self._is_chunked:
            return max(self.variable.chunksizes[dim])
        return int(self.variable.encoding.get("preferred_chunks", {}).get(dim, 1))

    def read(self, selection: IndexSelection) -> np.ndarray:
        selected = self.variable.isel({dim: as_slice(indices) for dim, indices in selection.items()})
        # A block is one task already: a user's dask graph is computed within it.
        return (selected.compute(scheduler="synchronous") if self._is_chunked else selected).values
