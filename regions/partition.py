"""A partition of overlapping regions into disjoint groups of points, so that each point is summed once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np


def find_spans(inside: np.ndarray) -> np.ndarray:
    """Run-length encode a boolean mask as the (start, stop) of each span of True, which saves memory."""
    padded = np.zeros(len(inside) + 2, bool)
    padded[1:-1] = inside
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def _expand_spans(spans: np.ndarray) -> np.ndarray:
    """Return the concatenated index ranges of (start, stop) pairs."""
    lengths = spans[:, 1] - spans[:, 0]
    return np.arange(lengths.sum()) + np.repeat(spans[:, 1] - np.cumsum(lengths), lengths)


@dataclass(frozen=True, eq=False)
class Partition:
    """Points that belong to the same set of regions form a group.

    Kernels sum each group; a region's sum is then the sum of its groups.
    """

    names: tuple[str, ...]
    weights: np.ndarray  # (point,)
    runs: np.ndarray  # (run, 3): start, stop and group of consecutive points in one group
    membership: np.ndarray  # (group, region), boolean

    @classmethod
    def from_masks(cls, masks: Mapping[str, np.ndarray], weights: np.ndarray) -> "Partition":
        return cls.from_spans({name: find_spans(inside) for name, inside in masks.items()}, weights)

    @classmethod
    def from_spans(cls, regions: Mapping[str, np.ndarray], weights: np.ndarray) -> "Partition":
        """Build a partition from each region's (start, stop) spans, as `find_spans` returns them."""
        boundaries = np.unique(np.concatenate([[0], *(spans.ravel() for spans in regions.values())]))
        runs_by_region = [_expand_spans(np.searchsorted(boundaries, spans)) for spans in regions.values()]
        # Each region splits the groups that it touches. Label 0 is left for runs in no region.
        labels, next_label = np.zeros(len(boundaries) - 1, np.intp), 1
        for runs in runs_by_region:
            old_labels, label_offsets = np.unique(labels[runs], return_inverse=True)
            labels[runs] = next_label + label_offsets
            next_label += len(old_labels)
        is_in_region = labels > 0
        groups, labels[is_in_region] = np.unique(labels[is_in_region], return_inverse=True)
        membership = np.zeros((len(groups), len(regions)), bool)
        for region, runs in enumerate(runs_by_region):
            membership[labels[runs], region] = True
        runs = np.column_stack([boundaries[:-1], boundaries[1:], labels])[is_in_region].astype(np.uint64)
        return cls(tuple(regions), np.ascontiguousarray(weights, dtype=np.float64), runs, membership)

    @cached_property
    def group_region_pairs(self) -> np.ndarray:
        """The (group, region) index pairs for which the region contains the group."""
        return np.ascontiguousarray(np.argwhere(self.membership))

    def get_region_mask(self, region: int) -> np.ndarray:
        """Return a boolean mask of the points in the region with index `region`."""
        inside = np.zeros(len(self.weights), bool)
        inside[_expand_spans(self.runs[self.membership[self.runs[:, 2], region], :2].astype(np.intp))] = True
        return inside

    @cached_property
    def runs_by_group(self) -> np.ndarray:
        return self.runs[np.argsort(self.runs[:, 2], kind="stable")]

    @cached_property
    def points_by_group(self) -> list[np.ndarray]:
        runs = self.runs_by_group.astype(np.intp)
        sizes = np.bincount(runs[:, 2], runs[:, 1] - runs[:, 0]).astype(np.intp)
        return np.split(_expand_spans(runs[:, :2]), np.cumsum(sizes))[:-1]
