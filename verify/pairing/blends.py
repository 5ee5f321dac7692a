"""Compute the fields of a blend from its parts, as a weighted mean or as a pooled ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from verify.core.blend_weights import BlendWeights
from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader, StorageInfo, combine_fingerprints
from verify.core.variable_names import is_precipitation
from verify.kernels import ensemble
from verify.metrics.sample import ValidatedBatch


@dataclass(frozen=True, eq=False)
class BlendReader:
    """A `CompositeReader` that gives the weighted mean of its parts, or pools their members."""

    parts: dict[str, FieldReader]
    weights: BlendWeights | None  # None pools the members
    is_nonnegative: bool = False  # whether values that negative weights take below 0 are set to 0

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.logical_and.reduce([reader.has_cases(cases) for reader in self.parts.values()])

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        fingerprints = [reader.get_fingerprints(cases) for reader in self.parts.values()]
        if self.weights:
            bits = self.weights.get_case_weights(cases).view(np.uint64).T
            # Round weights differ only in their high bits, which mixing never carries downwards.
            fingerprints += list(bits ^ (bits >> np.uint64(32)))
        if self.is_nonnegative:
            fingerprints.append(np.ones(len(cases), np.uint64))
        return combine_fingerprints(fingerprints)

    def read(self, cases: CaseIndex) -> FieldBatch:
        return self.combine_batches(cases, [reader.read(cases) for reader in self.parts.values()])

    def combine_batches(self, cases: CaseIndex, batches: Sequence[FieldBatch]) -> FieldBatch:
        precision = max((batch.precision for batch in batches), key=lambda precision: precision.relative)
        if self.weights is None:
            return replace(_pool_members(batches), precision=precision)
        total = np.zeros((len(cases), batches[0].values.shape[1]))
        for batch, weight in zip(batches, self.weights.get_case_weights(cases).T, strict=True):
            total += weight[:, None] * compute_member_mean(batch)
        if self.is_nonnegative:
            total[(total < 0) & np.isfinite(total)] = 0
        return FieldBatch.from_array(total[:, None], precision)


def compute_member_mean(batch: FieldBatch) -> np.ndarray:
    """Return the ensemble mean as (case, point), ignoring missing members."""
    batch = ValidatedBatch.from_batch(batch).batch
    mean, variance = np.empty((2, len(batch.rows), batch.values.shape[1]))
    ensemble.compute_member_moments(batch.values, batch.rows, mean, variance)
    mean[batch.member_counts == 0] = np.nan
    return mean


def _pool_members(batches: Sequence[FieldBatch]) -> FieldBatch:
    starts = np.cumsum([0, *(len(batch.values) for batch in batches[:-1])])
    by_member = (batch.get_rows_by_member() for batch in batches)
    rows = np.hstack(
        [
            np.where(part_rows < 0, -1, part_rows + start)
            for part_rows, start in zip(by_member, starts, strict=True)
        ]
    )
    pooled = FieldBatch(np.concatenate([batch.values for batch in batches]), rows)
    # A case that lacks a part is dropped, because the remainder would be a different system.
    has_all_parts = np.logical_and.reduce(
        [ValidatedBatch.from_batch(batch).batch.member_counts > 0 for batch in batches]
    )
    is_selected = (rows >= 0) & has_all_parts[:, None]
    return pooled if is_selected.all() else pooled.select_members(is_selected)


def build_blend_field(name: str, parts: Mapping[str, Field], weights: BlendWeights | None) -> Field:
    fields = list(parts.values())
    storage = StorageInfo(
        fields[0].storage.chunks,
        max(field.storage.field_bytes for field in fields),
        all(field.storage.is_fork_safe for field in fields),
    )
    has_negative_weight = weights is not None and bool(np.min(weights.values) < 0)
    is_nonnegative = has_negative_weight and is_precipitation(fields[0].variable)
    return replace(
        fields[0],
        source=name,
        member_count=1 if weights else sum(field.member_count for field in fields),
        member_names=(),
        storage=storage,
        reader=BlendReader({part: field.reader for part, field in parts.items()}, weights, is_nonnegative),
    )
