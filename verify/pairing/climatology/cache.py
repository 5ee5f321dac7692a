"""A per-process cache of computed climatological fields, shared by successive blocks."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np

MAX_CACHE_BYTES = 512 * 2**20
# The first item is the token of the owner, which `discard_entries` matches.
CacheKey = tuple[Hashable, ...]


class FieldCache:
    """A size-limited LRU cache of arrays. One thread computes an entry while the others wait."""

    def __init__(self) -> None:
        self._arrays: OrderedDict[CacheKey, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._lock = threading.RLock()

    def get_or_compute(self, key: CacheKey, compute: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key not in self._arrays:
                self._arrays[key] = compute()
                self._bytes += self._arrays[key].nbytes
            self._arrays.move_to_end(key)
            while self._bytes > MAX_CACHE_BYTES and len(self._arrays) > 1:
                self._bytes -= self._arrays.popitem(last=False)[1].nbytes
            return self._arrays[key]

    def discard_entries(self, owner: str) -> None:
        with self._lock:
            for key in [key for key in list(self._arrays) if key[0] == owner]:
                self._bytes -= self._arrays.pop(key).nbytes


FIELD_CACHE = FieldCache()
