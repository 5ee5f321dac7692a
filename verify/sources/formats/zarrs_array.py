"""Reading of a local Zarr array with zarrs, the Rust codec pipeline for zarr-python."""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from verify.sources.stored_arrays import IndexSelection, as_slice, expand_selection


def supports_zarrs(array: Any) -> bool:
    """Return whether to read the zarr.Array with zarrs, which misreads Fortran-order or big-endian Zarr 2."""
    metadata = array.metadata
    is_plain = metadata.zarr_format == 3 or (metadata.order == "C" and not metadata.filters)
    return bool(is_plain and array.dtype.kind in "fiu" and array.dtype.isnative)


@dataclass(frozen=True, eq=False)
class ZarrsArray:
    array: Any  # a zarr.Array with the zarrs pipeline
    dims: tuple[str, ...]
    is_fork_safe = False  # the thread pool of zarrs does not survive a fork

    @classmethod
    def from_array(cls, array: Any, dims: tuple[str, ...]) -> "ZarrsArray":
        import zarr

        with warnings.catch_warnings(), zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}):
            # For a codec that it lacks, zarrs delegates to zarr-python.
            warnings.filterwarnings("ignore", "Array is unsupported by ZarrsCodecPipeline")
            return cls(zarr.Array(zarr.AsyncArray(array.metadata, array.store_path)), dims)

    def get_chunk_size(self, dim: str) -> int:
        return self.array.chunks[self.dims.index(dim)]

    def read(self, selection: IndexSelection) -> np.ndarray:
        # Only slices are requested. zarrs delegates index arrays to zarr-python, whose Blosc codec
        # reads past the end of a truncated chunk.
        indices = expand_selection(selection, self.dims, self.array.shape)
        regions = list(itertools.product(*map(_split_at_gaps, indices, self.array.chunks)))
        if len(regions) == 1:
            return self._read_range(indices)
        values = np.empty([len(index) for index in indices], self.array.dtype)
        for region in regions:
            values[region] = self._read_range(
                [index[part] for index, part in zip(indices, region, strict=True)]
            )
        return values

    def _read_range(self, indices: list[np.ndarray]) -> np.ndarray:
        """Read from the first to the last of `indices` on each axis, and return the values at `indices`."""
        values = self.array[tuple(slice(int(index[0]), int(index[-1]) + 1) for index in indices)]
        for axis, index in enumerate(indices):
            values = values[(slice(None),) * axis + (as_slice(index - index[0]),)]
        return values


def _split_at_gaps(indices: np.ndarray, chunk_size: int) -> list[slice]:
    """Split ascending `indices` at each gap between two chunks, so that no chunk is decoded twice."""
    is_split = (np.diff(indices) > 1) & (np.diff(indices // chunk_size) > 0)
    bounds = [0, *(np.flatnonzero(is_split) + 1).tolist(), len(indices)]
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))
