"""Find the stored time ranges whose signed sum equals a requested range.

Each stored value is a graph edge from the start of its range to the end. A requested total is the shortest
path between its two end points, and an edge traversed backwards is subtracted: 3–6 h is (0–6 h) − (0–3 h).
Times are whole seconds, along the leads of a forecast or the valid times of a truth.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from verify.core.case_index import CaseIndex
from verify.pairing.accumulations.combined_reader import Terms


@dataclass(frozen=True, eq=False)
class StoredRanges:
    """The ranges of time that a field's values cover."""

    starts: np.ndarray
    ends: np.ndarray
    parts: np.ndarray  # the index of the period variant that stores each range
    _path_cache: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    @cached_property
    def _edges(self) -> dict[int, dict[int, int]]:
        """Maps each time to its adjacent times, and those to the index of the connecting range."""
        edges: dict[int, dict[int, int]] = defaultdict(dict)
        for range_index, (start, end) in enumerate(
            zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        ):
            if start < end:
                edges[start][end] = edges[end][start] = range_index
        return dict(edges)

    @cached_property
    def _max_length(self) -> int:
        return int((self.ends - self.starts).max())

    def solve_range(self, start: int, end: int, can_subtract: bool) -> np.ndarray:
        """Return the fewest ranges that span `start` to `end`, or no rows if that is impossible.

        Each row has the part index, the seconds before `end` at which the range ends, and its signed
        length.
        """
        if (start, end) not in self._path_cache:
            self._path_cache[start, end] = np.array(
                self._search_path(start, end, can_subtract), np.int64
            ).reshape(-1, 3)
        return self._path_cache[start, end]

    def _search_path(self, start: int, end: int, can_subtract: bool) -> list[tuple[int, int, int]]:
        """Find the shortest path by breadth-first search."""
        if start >= end or start not in self._edges or end not in self._edges:
            return []
        predecessors, queue = {end: end}, deque([end])
        while queue and start not in predecessors:
            node = queue.popleft()
            for neighbor in [start] if start in self._edges[node] else self._edges[node]:
                is_in_range = start - self._max_length <= neighbor <= end + self._max_length
                if neighbor not in predecessors and (
                    is_in_range if can_subtract else start <= neighbor < node
                ):
                    predecessors[neighbor] = node
                    queue.append(neighbor)
        path, node = [], start
        while node != end and node in predecessors:
            neighbor = predecessors[node]
            path.append(
                (int(self.parts[self._edges[node][neighbor]]), end - max(node, neighbor), neighbor - node)
            )
            node = neighbor
        return path


@dataclass(frozen=True, eq=False)
class TermPlanner:
    """Plans the stored terms that give each case's value over an accumulation period."""

    # An integer if all values cover that many seconds, in which case paths do not depend on the time.
    ranges: StoredRanges | int
    period_seconds: int | None  # None: since the start of the forecast
    is_truth: bool
    is_mean: bool
    can_subtract: bool

    def _find_path(self, end: int, length: int) -> np.ndarray:
        if isinstance(self.ranges, StoredRanges):
            return self.ranges.solve_range(end - length, end, self.can_subtract)
        offsets = np.arange(0, 0 if length % self.ranges else length, self.ranges)
        return np.column_stack([np.zeros_like(offsets), offsets, np.full_like(offsets, self.ranges)])

    def __call__(self, cases: CaseIndex) -> Terms:
        length = (
            cases.time_since_init.astype(np.int64)
            if self.period_seconds is None
            else np.full(len(cases), self.period_seconds)
        )
        end = (cases.init if self.is_truth else cases.lead).astype(np.int64)
        keys = np.column_stack([end * isinstance(self.ranges, StoredRanges), length])
        distinct_keys, key_index = np.unique(keys, axis=0, return_inverse=True)
        paths = [self._find_path(*key) for key in distinct_keys.tolist()]
        sizes, key_index = np.array([len(path) for path in paths], np.int64), key_index.ravel()
        target = np.repeat(np.arange(len(cases)), sizes[key_index])
        step = np.arange(len(target)) - np.searchsorted(target, target)
        table = np.concatenate([*paths, np.zeros((0, 3), np.int64)])
        part, offsets, signed_lengths = table[(np.cumsum(sizes) - sizes)[key_index[target]] + step].T
        init, lead, offsets = cases.init[target], cases.lead[target], offsets.astype("m8[s]")
        init, lead = (init - offsets, lead) if self.is_truth else (init, lead - offsets)
        weight = (
            signed_lengths / length[target] if self.is_mean else np.sign(signed_lengths).astype(np.float64)
        )
        return Terms(target, np.ascontiguousarray(part), CaseIndex(init, lead, cases.level[target]), weight)
