"""The common sample of a block of cases: the points at which the truth and every system have a value.

`Sample` is the context that a statistic receives. It reduces values to weighted sums by region, caches
intermediate results, and reads auxiliary fields such as a climatology.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from regions.grids import Grid
from regions.partition import Partition
from verify.core.auxiliary import CLIMATOLOGY, FRAME_HISTORY, AuxiliaryRequirement
from verify.core.case_index import CaseIndex
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import FieldReader
from verify.core.frame_history import FrameHistory
from verify.kernels import sums, validity


@dataclass(frozen=True, eq=False)
class AuxiliaryBatches:
    """The climatologies and wind components of a block. Each is read when a statistic first requests it."""

    # The reader and cases of each field, by requirement and source name.
    requests: Mapping[tuple[AuxiliaryRequirement, str], tuple[FieldReader, CaseIndex]] = field(
        default_factory=dict
    )
    sources: Mapping[FieldBatch, str] = field(default_factory=dict)  # the source name of each batch
    # 1 mm and 1 m/s, expressed in the variable's units.
    millimetre: float = 1.0
    metre_per_second: float = 1.0
    _cache: dict[tuple[AuxiliaryRequirement, str], FieldBatch] = field(default_factory=dict)

    def read_batch(self, requirement: AuxiliaryRequirement, source: str = CLIMATOLOGY) -> FieldBatch:
        if (requirement, source) not in self.requests:
            raise InputError("The metric needs a climatology or wind components. Use verify.compare for it.")
        if (requirement, source) not in self._cache:
            reader, cases = self.requests[requirement, source]
            self._cache[requirement, source] = reader.read(cases)
        return self._cache[requirement, source]

    def get_frame_histories(self) -> tuple[dict[str, FrameHistory], CaseIndex]:
        """Return the frame history of each source, and the cases of the block."""
        requests = {key[1]: request for key, request in self.requests.items() if key[0] == FRAME_HISTORY}
        histories = {
            name: reader for name, (reader, _) in requests.items() if isinstance(reader, FrameHistory)
        }
        return histories, next(iter(requests.values()))[1]

    def read_all_batches(self, requirement: AuxiliaryRequirement) -> list[FieldBatch]:
        return [self.read_batch(*key) for key in self.requests if key[0] == requirement]


T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Sample:
    """The truth of a block of cases, and the points at which it and every system have a value.

    Attributes:
        truth: The truth's field for each case.
        grid: The grid of all fields.
        partition: The point weights, and the groups of points that lie in the same regions.
        valid: The uint8 validity masks, as (mask, point). All cases without gaps share one mask.
        mask_indices: The index in `valid` of each case's mask.
        percentiles: The values of percentile thresholds, by threshold and system (None for the truth).
        crop: The rows and columns that are scored, if only the centre of the grid is.
        probabilities: The forecasts whose values are the probability of reaching a threshold.
        auxiliary_batches: The additional fields that some statistics read.
        systems: All systems of the variable, for statistics that relate them. A blend or an excluded system
            is None.
    """

    truth: FieldBatch
    grid: Grid
    partition: Partition
    valid: np.ndarray
    mask_indices: np.ndarray
    percentiles: Mapping[tuple[str, FieldBatch | None], FieldBatch] = field(default_factory=dict)
    crop: tuple[slice, slice] | None = None
    probabilities: frozenset[FieldBatch] = frozenset()
    auxiliary_batches: AuxiliaryBatches = field(default_factory=AuxiliaryBatches)
    systems: tuple[FieldBatch | None, ...] = ()
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def compute_once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached under `key` for all statistics and systems that use this sample."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def get_auxiliary_batch(
        self, requirement: AuxiliaryRequirement, owner: FieldBatch | None = None
    ) -> FieldBatch:
        """Return a field of the climatology or, with `owner`, of the source of that forecast or truth."""
        auxiliary = self.auxiliary_batches
        return (
            auxiliary.read_batch(requirement)
            if owner is None
            else auxiliary.read_batch(requirement, auxiliary.sources.get(owner, ""))
        )

    def exclude_gaps(self, *batches: FieldBatch) -> "Sample":
        """Return the sample without the points that are missing in `batches`. This sample is not modified."""

        def build_restricted_sample() -> Sample | None:
            with_gaps = [
                validated for validated in map(ValidatedBatch.from_batch, batches) if validated.has_gaps.any()
            ]
            if not with_gaps:
                return None
            valid, mask_indices = self.valid[self.mask_indices], np.arange(len(self.mask_indices))
            for validated in with_gaps:
                validity.mask_missing_points(
                    validated.batch.values,
                    validated.batch.rows,
                    validated.missing_counts,
                    mask_indices,
                    valid,
                )
            return replace(self, valid=valid, mask_indices=mask_indices, _shared={})

        return self.compute_once(("without gaps", *batches), build_restricted_sample) or self

    @cached_property
    def weight(self) -> np.ndarray:
        """The total weight Σw of the valid points, as (case, region)."""
        if len(self.valid) == 1 and self.valid.min():
            return _sum_all_weights(self.partition)[self.mask_indices]
        return _sum_weights(self.valid, self.partition)[self.mask_indices]

    def reduce_with_kernel(self, kernel: Callable[..., None], *arrays: Any, count: int) -> np.ndarray:
        """Run a kernel that adds `count` sums to each group of points, and return (sum, case, region)."""
        by_group = np.zeros((len(self.mask_indices), len(self.partition.membership), count))
        kernel(*arrays, self.valid, self.mask_indices, self.partition.weights, self.partition.runs, by_group)
        return np.moveaxis(self.combine_groups(by_group), -1, 0)

    def sum_by_region(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted sum of (case, point) `values` over the valid points, as (case, region)."""
        return self.reduce_with_kernel(sums.sum_values, np.ascontiguousarray(values, np.float64), count=1)[0]

    def combine_groups(self, by_group: np.ndarray) -> np.ndarray:
        """Add (case, group, sum) over the groups of each region, and return (case, region, sum)."""
        return _combine_groups(by_group, self.partition)


def _combine_groups(by_group: np.ndarray, partition: Partition) -> np.ndarray:
    by_region = np.zeros((len(by_group), len(partition.names), by_group.shape[2]))
    sums.add_groups(by_group, partition.group_region_pairs, by_region)
    return by_region


def _sum_weights(valid: np.ndarray, partition: Partition) -> np.ndarray:
    by_group = np.zeros((len(valid), len(partition.membership)))
    sums.sum_weights(valid, partition.weights, partition.runs, by_group)
    return _combine_groups(by_group[..., None], partition)[..., 0]


@lru_cache(maxsize=2)
def _sum_all_weights(partition: Partition) -> np.ndarray:
    return _sum_weights(np.ones((1, len(partition.weights)), np.uint8), partition)


@dataclass(frozen=True, eq=False)
class ValidatedBatch:
    """A batch without its entirely missing members, and the number of missing points in each of its rows."""

    batch: FieldBatch
    missing_counts: np.ndarray

    @classmethod
    def from_batch(cls, batch: FieldBatch) -> "ValidatedBatch":
        missing_counts = (batch.validity or validity.ValiditySummary.from_values(batch.values)).missing_counts
        is_empty = missing_counts == batch.values.shape[1]
        return cls(batch.select_members(~is_empty[batch.rows]) if is_empty.any() else batch, missing_counts)

    @cached_property
    def has_gaps(self) -> np.ndarray:
        """Whether each case has no member, or a member with a missing point."""
        # `rows` gives the row of each (case, member) in the batch's values, or -1 for an absent member.
        rows = self.batch.rows
        return (rows[:, 0] < 0) | ((rows >= 0) & (self.missing_counts[rows] > 0)).any(axis=1)


def build_sample(
    truth: ValidatedBatch, others: list[ValidatedBatch], grid: Grid, partition: Partition
) -> Sample:
    """Return the sample of the points that are valid in `truth` and in every member of `others`."""
    has_gaps = np.logical_or.reduce([validated.has_gaps for validated in (truth, *others)])
    # The cases without gaps share mask 0, and every other case gets its own mask.
    mask_indices = np.cumsum(has_gaps) * has_gaps
    valid = np.ones((1 + has_gaps.sum(), len(partition.weights)), np.uint8)
    for validated in (truth, *others):
        if validated.has_gaps.any():
            validity.mask_missing_points(
                validated.batch.values, validated.batch.rows, validated.missing_counts, mask_indices, valid
            )
    return Sample(truth.batch, grid, partition, valid, mask_indices)


@dataclass(frozen=True, eq=False)
class CommonSample:
    """The systems on their common sample, and the weight that each source excludes, as (case, region)."""

    sample: Sample
    forecasts: dict[str, FieldBatch]
    truth_weight: np.ndarray  # where the truth has a value
    missing_weight: dict[str, np.ndarray]  # where the truth has one and a system has no finite one
    infinite: dict[str, np.ndarray]  # where the truth has one and any member of a system is infinite

    @classmethod
    def from_batches(
        cls, truth: FieldBatch, forecasts: Mapping[str, FieldBatch], grid: Grid, partition: Partition
    ) -> "CommonSample":
        observed = ValidatedBatch.from_batch(truth)
        systems = {name: ValidatedBatch.from_batch(batch) for name, batch in forecasts.items()}
        sample = build_sample(observed, list(systems.values()), grid, partition)
        with_gaps = {name: system for name, system in systems.items() if system.has_gaps.any()}
        truth_weight = (build_sample(observed, [], grid, partition) if with_gaps else sample).weight
        missing_weight = {name: np.zeros_like(truth_weight) for name in systems}
        for name, system in with_gaps.items():
            missing_weight[name] = truth_weight - build_sample(observed, [system], grid, partition).weight
        infinite = {name: np.zeros_like(truth_weight) for name in systems}
        for name, batch in forecasts.items():
            # This uses the original batch, because validation removes a member that is infinite everywhere.
            if (infinite_mask := _mark_infinite_points(batch, systems[name].missing_counts)) is not None:
                truth_sample = build_sample(observed, [], grid, partition)
                infinite[name] = _sum_weights(
                    infinite_mask & truth_sample.valid[truth_sample.mask_indices], partition
                )
        batches = {name: system.batch for name, system in systems.items()}
        return cls(sample, batches, truth_weight, missing_weight, infinite)


def _mark_infinite_points(batch: FieldBatch, missing_counts: np.ndarray) -> np.ndarray | None:
    """Return a uint8 (case, point) mask of infinite values, or None if there is none."""
    if not missing_counts.any():
        return None
    infinite_mask = np.zeros((len(batch.rows), batch.values.shape[1]), np.uint8)
    validity.mark_infinite(batch.values, batch.rows, missing_counts, infinite_mask)
    return infinite_mask if infinite_mask.any() else None
