"""Removes the points at which one system has no value from the sample of the others, as a run does.

A system that arrives after the gaps is scored with their mask. One that arrived before them is scored again,
if its fields are still among the recent ones.
"""

import zlib
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.engine.incremental import BlockFields
from verify.engine.online.buffers import CaseKey, FieldBuffer, StoredFields, list_case_keys
from verify.engine.online.plans import VariablePlan
from verify.metrics.sample import CommonSample, ValidatedBatch

MAX_RECENT_BYTES, MAX_MASK_BYTES = 256 * 2**20, 64 * 2**20
# A sequence is the consecutive updates of one system. Fields are kept for this many of each system.
RECENT_SEQUENCE_COUNT = 4
# The memory of a mask's key and dictionary entry.
MASK_OVERHEAD_BYTES = 400
# The name under which the masks enter a common sample. No system can have it.
MASK_SOURCE = ""

# The variable's key and the case.
MaskKey = tuple[str, CaseKey]


@dataclass(frozen=True, eq=False)
class RecentCases:
    """Copies of the streamed fields from which the sums of some cases were computed."""

    plan: VariablePlan
    cases: CaseIndex
    fields: dict[FieldBuffer, StoredFields]
    nbytes: int

    @contextmanager
    def restore_fields(self) -> Iterator[None]:
        """Make the readers of `plan` return the copies inside the block."""
        current = {buffer: buffer.stored for buffer in self.fields}
        try:
            for buffer, stored in self.fields.items():
                buffer.stored = stored
            yield
        finally:
            for buffer, stored in current.items():
                buffer.stored = stored


@dataclass(eq=False)
class SharedGaps:
    """The masks of the cases with forecast gaps, and the recent fields. Both have a size limit."""

    max_recent_bytes: int
    # The compressed bits of the points that are excluded, oldest first.
    _masks: OrderedDict[MaskKey, bytes] = field(default_factory=OrderedDict)
    _mask_bytes: int = 0
    _recent: deque[tuple[int, RecentCases]] = field(default_factory=deque)  # each with its sequence number
    _recent_bytes: int = 0
    _sequence_numbers: dict[str, int] = field(default_factory=dict)
    _last_system: str | None = None
    _first_inits: dict[str, frozenset[int]] = field(default_factory=dict)

    def should_copy_fields(self, system: str, inits: np.ndarray, batch_bytes: int) -> bool:
        """Return whether another system is likely to follow with the same cases.

        That is assumed during a system's first forecast, and once it alternates with another system.
        """
        if batch_bytes > self.max_recent_bytes:
            return False
        if system not in self._first_inits or self._sequence_numbers[system] or system != self._last_system:
            return True
        return self._first_inits[system].issuperset(inits.astype(np.int64).tolist())

    def copy_fields(self, plan: VariablePlan, cases: CaseIndex) -> RecentCases | None:
        """Return copies of the inputs of `cases`, or None if they exceed the limit."""
        inputs = {buffer: keys & buffer.keys for buffer, keys in plan.find_inputs(cases).items()}
        nbytes = sum(buffer.count_bytes(key) for buffer, keys in inputs.items() for key in keys)
        if nbytes > self.max_recent_bytes:
            return None
        fields = {buffer: buffer.copy_fields(keys) for buffer, keys in inputs.items()}
        return RecentCases(plan, cases, fields, nbytes + MASK_OVERHEAD_BYTES * len(cases))

    def record_update(
        self, system: str, inits: np.ndarray, recent: list[RecentCases], masks: dict[MaskKey, bytes]
    ) -> None:
        """Store the copies and masks of a successful update, and evict the oldest ones."""
        if system != self._last_system:
            self._last_system = system
            self._first_inits.setdefault(system, frozenset(inits.astype(np.int64).tolist()))
            number = self._sequence_numbers[system] = self._sequence_numbers.get(system, -1) + 1
            self._recent = deque(
                (sequence, item)
                for sequence, item in self._recent
                if item.plan.system != system or sequence > number - RECENT_SEQUENCE_COUNT
            )
            self._recent_bytes = sum(item.nbytes for _, item in self._recent)
        for item in recent:
            self._recent.append((self._sequence_numbers[system], item))
            self._recent_bytes += item.nbytes
        while self._recent_bytes > self.max_recent_bytes:
            self._recent_bytes -= self._recent.popleft()[1].nbytes
        for key, mask in masks.items():
            previous = self._masks.get(key)
            self._mask_bytes += len(mask) + (MASK_OVERHEAD_BYTES if previous is None else -len(previous))
            self._masks[key] = mask
        while self._mask_bytes > MAX_MASK_BYTES:
            self._mask_bytes -= len(self._masks.popitem(last=False)[1]) + MASK_OVERHEAD_BYTES

    def apply_masks(self, fields: BlockFields, new_masks: dict[MaskKey, bytes]) -> BlockFields:
        """Return `fields` without the points at which any system has had a gap."""
        if not self._masks and not new_masks:
            return fields
        masks = [new_masks.get(key) or self._masks.get(key) for key in _list_mask_keys(fields)]
        if not any(masks):
            return fields
        common, point_count = fields.common_sample, len(fields.job.partition.weights)
        values = np.zeros((len(masks), 1, point_count), np.float32)
        for row, mask in zip(values[:, 0], masks, strict=True):
            if mask:
                bits = np.unpackbits(np.frombuffer(zlib.decompress(mask), np.uint8), count=point_count)
                row[bits.view(bool)] = np.nan
        forecasts = common.forecasts | {MASK_SOURCE: FieldBatch.from_array(values)}
        sample = common.sample
        sample = CommonSample.from_batches(sample.truth, forecasts, sample.grid, sample.partition).sample
        return replace(fields, common_sample=replace(common, sample=sample, forecasts=forecasts))

    def find_new_masks(self, fields: BlockFields, system: str) -> dict[MaskKey, bytes]:
        """Return the masks that the gaps of `system` extend. `fields` is a result of `apply_masks`."""
        if not fields.has_forecast_gaps.any():
            return {}
        sample, keys = fields.common_sample.sample, _list_mask_keys(fields)
        has_gaps = ValidatedBatch.from_batch(fields.common_sample.forecasts[system]).has_gaps
        masks = {
            keys[index]: zlib.compress(np.packbits(sample.valid[sample.mask_indices[index]] == 0).data, 1)
            for index in np.flatnonzero(has_gaps & fields.has_forecast_gaps)
        }
        return {key: mask for key, mask in masks.items() if mask != self._masks.get(key)}

    def iter_outdated_cases(
        self, system: str, new_masks: dict[MaskKey, bytes]
    ) -> Iterator[tuple[RecentCases, CaseIndex]]:
        """Yield the recent cases of the systems other than `system` whose sample `new_masks` reduce."""
        visited = set()
        for _, item in reversed(self._recent) if new_masks else ():
            owner, variable = item.plan.system, item.plan.job.metadata.key
            keys = [(owner, (variable, key)) for key in list_case_keys(item.cases)] if owner != system else []
            # A revised accumulation has several copies, of which the newest is valid.
            is_outdated = np.array([key[1] in new_masks and key not in visited for key in keys], bool)
            visited.update(keys)
            if is_outdated.any():
                yield item, item.cases[is_outdated]


def _list_mask_keys(fields: BlockFields) -> list[MaskKey]:
    return [(fields.job.metadata.key, key) for key in list_case_keys(fields.cases)]
