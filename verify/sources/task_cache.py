"""Computes the chunks of a user's dask arrays, and keeps recent task results so that each runs once.

Pairing checks, blocks and map tiles all read the same chunks, and one task of a lazy rollout can produce
several variables and the input of the next step.
"""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from verify.sources.cache_limits import CACHE_LIMITS
from verify.sources.stored_arrays import IndexSelection, XarrayArray, as_slice, expand_selection

# A graph of only these layers reads files, which is as cheap to repeat as it is for a path.
FILE_LAYER_PREFIXES = (
    "open_dataset",
    "original-",
    "getitem",
    "concatenate",
    "stack",
    "transpose",
    "broadcast_to",
)


def _is_computed(data: Any) -> bool:
    """Return whether `data` is a dask array whose graph does more than read files."""
    layers = getattr(getattr(data, "dask", None), "layers", ())
    return not all(name.startswith(FILE_LAYER_PREFIXES) for name in layers)


def _split_by_bounds(
    indices: np.ndarray, sizes: tuple[int, ...]
) -> list[tuple[int, slice, slice | np.ndarray]]:
    """Return the index, result slice and inner selection of each chunk, for chunks of unequal `sizes`."""
    starts = np.cumsum([0, *sizes])
    bounds = np.searchsorted(indices, starts)
    return [
        (
            index,
            slice(bounds[index], bounds[index + 1]),
            as_slice(indices[bounds[index] : bounds[index + 1]] - starts[index]),
        )
        for index in np.flatnonzero(np.diff(bounds)).tolist()
    ]


def _return_value(value: Any) -> Any:
    return value


class TaskCache:
    """The most recently used results of the tasks of one dataset. Threads never run one task twice."""

    def __init__(self) -> None:
        self._graph: dict[Any, Any] = {}
        self._array_names: set[str] = set()
        self._results: OrderedDict[Any, tuple[Any, int]] = OrderedDict()
        self._byte_count = 0
        self._lock = threading.Lock()
        self._task_locks: dict[Any, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TaskCache, ()

    def read_selection(self, array: Any, dims: tuple[str, ...], selection: IndexSelection) -> np.ndarray:
        with self._lock:
            if array.name not in self._array_names:
                self._graph.update(array.__dask_graph__())
                self._array_names.add(array.name)
        indices = expand_selection(selection, dims, array.shape)
        values = np.empty([len(axis) for axis in indices], array.dtype)
        for parts in itertools.product(*map(_split_by_bounds, indices, array.chunks)):
            position, region, chunk_selection = zip(*parts, strict=True)
            chunk = np.asanyarray(self._compute_key((array.name, *position)))
            for axis, index in enumerate(chunk_selection):
                chunk = chunk[(slice(None),) * axis + (index,)]
            values[region] = np.ma.filled(chunk, np.nan) if chunk.dtype.kind == "f" else chunk
        return values

    def _look_up(self, key: Any) -> list[Any]:
        """Return a list with the cached result, or an empty one."""
        with self._lock:
            if key not in self._results:
                return []
            self._results.move_to_end(key)
            return [self._results[key][0]]

    def _compute_key(self, root: Any) -> Any:
        """Evaluate the graph depth first, without recursion because a rollout can have thousands of steps."""
        from dask.core import get_dependencies

        stack: list[tuple[Any, list[Any], dict[Any, Any]]] = [(None, [root], {})]
        while True:
            key, pending, inputs = stack[-1]
            if pending:
                dependency = pending.pop()
                if cached := self._look_up(dependency):
                    inputs[dependency] = cached[0]
                else:
                    stack.append((dependency, list(get_dependencies(self._graph, dependency)), {}))
            elif len(stack) == 1:
                return inputs[root]
            else:
                stack.pop()
                stack[-1][2][key] = self._run_task(key, inputs)

    def _run_task(self, key: Any, inputs: Mapping[Any, Any]) -> Any:
        from dask.core import get
        from dask.sizeof import sizeof

        with self._task_locks.setdefault(key, threading.Lock()):
            if cached := self._look_up(key):
                return cached[0]
            graph = {name: (partial(_return_value, value),) for name, value in inputs.items()}
            result = get(graph | {key: self._graph[key]}, [key])[0]
            byte_count = max(sizeof(result), getattr(result, "nbytes", 0))
            with self._lock:
                self._results[key] = result, byte_count
                self._byte_count += byte_count
                while self._byte_count > CACHE_LIMITS.task_bytes and len(self._results) > 1:
                    self._byte_count -= self._results.popitem(last=False)[1][1]
            return result


@dataclass(frozen=True, eq=False)
class ComputedArray(XarrayArray):
    """A variable whose dask graph computes its values."""

    cache: TaskCache

    def read(self, selection: IndexSelection) -> np.ndarray:
        return self.cache.read_selection(self.variable.data, self.dims, selection)


def open_variable(variable: xr.Variable, cache: TaskCache) -> XarrayArray:
    """Return the stored array of a Dataset's variable. All variables of the Dataset share `cache`."""
    return (
        ComputedArray(variable, cache)
        if variable.chunks and _is_computed(variable.data)
        else XarrayArray(variable)
    )
