"""Masking of the absent chunks of a Zarr array, for which zarr-python and zarrs return the fill value."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from verify.sources.stored_arrays import (
    IndexSelection,
    StoredArray,
    expand_selection,
    iterate_chunks,
    mask_regions,
)


@dataclass(frozen=True, eq=False)
class AbsentChunkMasker:
    array: StoredArray
    zarr_array: Any
    is_fork_safe = False

    @property
    def dims(self) -> tuple[str, ...]:
        return self.array.dims

    def get_chunk_size(self, dim: str) -> int:
        return self.array.get_chunk_size(dim)

    def read(self, selection: IndexSelection) -> np.ndarray:
        values, stored = self.array.read(selection), self.zarr_array
        is_fill = values == (stored.fill_value or 0)
        if not is_fill.any():
            return values
        indices = expand_selection(selection, self.dims, stored.shape)
        counts = np.floor_divide(stored.shards or stored.chunks, stored.chunks)  # of chunks in a file
        find_present = cache(lambda position: self._find_present_chunks(position, tuple(counts.tolist())))
        regions = []
        for position, region, _ in iterate_chunks(indices, stored.chunks):
            if is_fill[region].all():
                file_position, inner_position = np.divmod(position, counts)
                if not find_present(tuple(file_position.tolist()))[tuple(inner_position)]:
                    regions.append(region)
        return mask_regions(values, regions)

    def _find_present_chunks(self, position: tuple[int, ...], counts: tuple[int, ...]) -> np.ndarray:
        """Return a boolean array of shape `counts` for the chunks in the file at `position`."""
        from zarr.abc.store import RangeByteRequest, SuffixByteRequest
        from zarr.core.sync import sync

        metadata = self.zarr_array.metadata
        path = self.zarr_array.store_path / metadata.encode_chunk_key(position)
        exists = sync(path.exists())
        if not exists or not self.zarr_array.shards:
            return np.full(counts, exists)
        # A shard's index has a 64-bit offset and length for each chunk, with all bits set if it is absent.
        sharding, size = metadata.codecs[0].to_dict()["configuration"], 16 * math.prod(counts)
        checksum_size = 4 * sum(codec["name"] == "crc32c" for codec in sharding["index_codecs"])
        is_at_start = sharding["index_location"] == "start"
        request = RangeByteRequest(0, size) if is_at_start else SuffixByteRequest(size + checksum_size)
        index = np.frombuffer(sync(path.get(byte_range=request)).to_bytes()[:size], "i8")
        return index[::2].reshape(counts) != -1
