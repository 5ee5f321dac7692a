"""A cache of decoded chunks that contain several variables, so that one decoding serves them all."""

import math
import threading
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np

from verify.sources.cache_limits import CACHE_LIMITS
from verify.sources.stored_arrays import IndexSelection, StoredArray, expand_selection, iterate_chunks

# The limit for all arrays of one process together.
MAX_CACHED_CHUNKS = 4096


@dataclass(eq=False)
class CachedChunk:
    byte_count: int
    values: np.ndarray | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


# By the identity of the array and the position of the chunk, with the least recently used first.
_chunks: OrderedDict[tuple[int, tuple[int, ...]], CachedChunk] = OrderedDict()
_finalized_arrays: "weakref.WeakSet[ChannelArray]" = weakref.WeakSet()
_lock = threading.RLock()  # a finalizer can run while its thread holds the lock


def _discard_chunks(array_id: int) -> None:
    with _lock:
        for key in list(_chunks):
            if key[0] == array_id:
                _chunks.pop(key, None)


def _reserve_chunk(array: "ChannelArray", position: tuple[int, ...], byte_count: int) -> CachedChunk:
    """Return the cache entry of a chunk, which has no values if it is new."""
    key = id(array), position
    with _lock:
        if array not in _finalized_arrays:
            _finalized_arrays.add(array)
            weakref.finalize(array, _discard_chunks, id(array))
        if key in _chunks:
            _chunks.move_to_end(key)
            return _chunks[key]
        excess = byte_count + sum(chunk.byte_count for chunk in list(_chunks.values()))
        excess -= CACHE_LIMITS.channel_bytes
        while _chunks and (excess > 0 or len(_chunks) >= MAX_CACHED_CHUNKS):
            excess -= _chunks.popitem(last=False)[1].byte_count
        return _chunks.setdefault(key, CachedChunk(byte_count))


@dataclass(frozen=True, eq=False)
class ChannelArray:
    """A stored array whose chunks span several channels. The requested channels of a chunk are cached."""

    array: StoredArray
    sizes: dict[str, int]
    item_size: int
    channel_dim: str
    channels: np.ndarray  # the ascending indices of all channels that will be read

    @property
    def dims(self) -> tuple[str, ...]:
        return self.array.dims

    @property
    def is_fork_safe(self) -> bool:
        return self.array.is_fork_safe

    def get_chunk_size(self, dim: str) -> int:
        return self.array.get_chunk_size(dim)

    def read(self, selection: IndexSelection) -> np.ndarray:
        chunks = tuple(self.get_chunk_size(dim) if dim in selection else self.sizes[dim] for dim in self.dims)
        indices = expand_selection(selection, self.dims, [self.sizes[dim] for dim in self.dims])
        values: np.ndarray | None = None
        for position, region, _ in iterate_chunks(indices, chunks):
            extent = {
                dim: np.arange(index * size, min((index + 1) * size, self.sizes[dim]))
                for dim, index, size in zip(self.dims, position, chunks, strict=True)
                if dim in selection
            }
            extent[self.channel_dim] = np.intersect1d(extent[self.channel_dim], self.channels)
            shape = [len(extent[dim]) if dim in extent else self.sizes[dim] for dim in self.dims]
            if (byte_count := math.prod(shape) * self.item_size) > CACHE_LIMITS.channel_bytes // 2:
                return self.array.read(selection)
            chunk = _reserve_chunk(self, (*position, *chunks), byte_count)
            with chunk.lock:
                if chunk.values is None:
                    # A copy, because a view would keep the channels that were not requested in memory.
                    chunk.values = self.array.read(extent).copy()
                part = chunk.values
            for axis, dim in enumerate(self.dims):
                if dim in extent and len(indices[axis][region[axis]]) < len(extent[dim]):
                    part = part.take(np.searchsorted(extent[dim], indices[axis][region[axis]]), axis)
            if values is None:
                values = np.empty([len(index) for index in indices], part.dtype)
            if np.ma.is_masked(part):
                values = np.ma.asarray(values)
            values[region] = part
        assert values is not None
        return values
