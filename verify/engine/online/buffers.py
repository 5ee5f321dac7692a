"""Readers over the current batch and the fields that are kept from earlier ones."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from verify.core.case_index import CaseIndex, is_monthly
from verify.core.errors import InputError, format_list
from verify.core.field_batch import FieldBatch, Precision
from verify.core.fields import Field, FieldReader, combine_fingerprints
from verify.engine.online.layouts import BatchField
from verify.sources.point_order import is_same_grid

# The initial time and lead time as integers, and the level.
CaseKey = tuple[int, int, float]
# The values of each case, by member.
StoredFields = dict[CaseKey, dict[str, np.ndarray]]


def list_case_keys(cases: CaseIndex) -> list[CaseKey]:
    axes = (cases.init.astype(np.int64), cases.lead.astype(np.int64), cases.level)
    return list(zip(*(axis.tolist() for axis in axes), strict=True))


@dataclass(eq=False)
class FieldBuffer:
    """A reader of one variable of one streamed source.

    Attributes are replaced and never mutated, so a shallow copy of them is a snapshot.
    """

    template: Field  # the variable's metadata, from its first batch
    member_count: int
    selected_members: tuple[str, ...] | None = None  # the source's key `members`
    members: tuple[str, ...] = ()  # the labels seen so far
    leads: frozenset[int] = frozenset()
    levels: frozenset[float] = frozenset()
    # The lead times of which a field was evicted although a later lead time could still need it.
    evicted_leads: frozenset[int] = frozenset()
    stored: StoredFields = field(default_factory=dict)  # oldest first
    precision: Precision = Precision()  # noqa: RUF009 (immutable)
    incoming: tuple[FieldReader, np.timedelta64] | None = None  # the batch's reader, and its time shift
    incoming_keys: frozenset[CaseKey] = frozenset()
    # If it is not None, it receives the key of every case that is looked up.
    requested_keys: set[CaseKey] | None = None
    _checked_grid: object = None

    @property
    def has_all_members(self) -> bool:
        return len(self.members) == self.member_count

    @property
    def keys(self) -> frozenset[CaseKey]:
        return self.incoming_keys.union(self.stored)

    def to_field(
        self, inits: np.ndarray, extra_leads: Iterable[int] = (), extra_levels: Iterable[float] = ()
    ) -> Field:
        return replace(
            self.template,
            inits=inits,
            leads=np.array(sorted(self.leads.union(extra_leads))).astype(self.template.leads.dtype),
            levels=np.array(sorted(self.levels.union(extra_levels))),
            member_count=self.member_count,
            member_names=self.members,
            reader=self,
        )

    def attach_batch(self, batch: BatchField, shift: np.timedelta64, is_selected: np.ndarray) -> bool:
        """Make the selected cases of `batch` readable, and return whether an axis has grown."""
        item, cases = batch.field, batch.cases[is_selected]
        self._check_metadata(item)
        previous = (self.leads, self.levels, self.has_all_members)
        self._add_members(item)
        keys = list_case_keys(replace(cases, init=cases.init + shift))
        self.leads = self.leads.union(key[1] for key in keys)
        self.levels = self.levels.union(key[2] for key in keys)
        self.incoming, self.incoming_keys = (item.reader, shift), frozenset(keys)
        if not (self.has_all_members and item.member_names == self.members):
            self._store_incoming(keys, item.member_names)
            self.incoming, self.incoming_keys = None, frozenset()
        return previous != (self.leads, self.levels, self.has_all_members)

    def _check_metadata(self, item: Field) -> None:
        first, difference = self.template, None
        if item.grid is not self._checked_grid and not is_same_grid(item.grid, first.grid):
            difference = f"is on a {item.grid} that is not the {first.grid} of earlier batches"
        elif item.units != first.units:
            difference = f"is in {item.units or 'no units'}, but was in {first.units or 'no units'} before"
        elif is_monthly(item.leads) != is_monthly(first.leads) or item.convention != first.convention:
            difference = "has another sign convention or lead time unit than in earlier batches"
        if difference:
            raise InputError(
                f'{item.origin}: "{item.variable}" {difference}. Give all batches of {item.source} the same '
                "units and the same points in the same order."
            )
        self._checked_grid = item.grid

    def _add_members(self, item: Field) -> None:
        labels = item.member_names
        if labels == self.members:
            return
        if self.selected_members:
            labels = tuple(label for label in labels if label in self.selected_members)
        members = tuple(dict.fromkeys((*self.members, *labels)))
        if len(members) > self.member_count:
            raise InputError(
                f'{item.origin}: "{item.variable}" has the members {format_list(labels)}, but the ensemble '
                f"of {item.source} has {self.member_count} ({format_list(self.members or members)}). If "
                "members arrive in separate batches, give the Evaluator their total number as  ensemble_size."
            )
        if members != self.members:
            # Members that arrive separately are sorted, so that their order of arrival has no effect.
            is_whole = not self.members and len(members) == self.member_count
            self.members = members if is_whole else tuple(sorted(members, key=lambda text: (len(text), text)))

    def _to_cases(self, keys: list[CaseKey]) -> CaseIndex:
        inits, leads, levels = zip(*keys, strict=True)
        return CaseIndex(
            np.array(inits, "M8[s]"), np.array(leads, self.template.leads.dtype), np.array(levels)
        )

    def _read_incoming(self, cases: CaseIndex) -> FieldBatch:
        assert self.incoming is not None
        reader, shift = self.incoming
        return reader.read(replace(cases, init=cases.init - shift))

    def _store_incoming(self, keys: list[CaseKey], labels: tuple[str, ...]) -> None:
        if not keys:
            return
        batch, stored = self._read_incoming(self._to_cases(keys)), dict(self.stored)
        for key, rows in zip(keys, batch.get_rows_by_member().tolist(), strict=True):
            # The values are copied, because the model may reuse its output array.
            copies = {
                label: batch.values[row].copy()
                for label, row in zip(labels, rows, strict=True)
                if row >= 0 and label in self.members
            }
            stored[key] = copies | stored.get(key, {})
        self.stored, self.precision = stored, batch.precision

    def copy_fields(self, keys: set[CaseKey]) -> StoredFields:
        """Return the values of `keys`, which stay valid after the current batch is detached."""
        current = self.stored
        self.stored = {key: current[key] for key in keys if key in current}
        try:
            self._store_incoming(sorted(keys & self.incoming_keys - current.keys()), self.members)
            return self.stored
        finally:
            self.stored = current

    def retain_keys(self, keys: set[CaseKey] | frozenset[CaseKey]) -> None:
        """Keep only `keys`, and detach the current batch."""
        self.stored = {key: members for key, members in self.stored.items() if key in keys}
        self._store_incoming(sorted(self.incoming_keys.intersection(keys) - self.stored.keys()), self.members)
        self.incoming, self.incoming_keys = None, frozenset()

    def count_bytes(self, key: CaseKey) -> int:
        if members := self.stored.get(key):
            return sum(values.nbytes for values in members.values())
        return self.member_count * self.template.storage.field_bytes

    def _is_stored(self, key: CaseKey) -> bool:
        return len(self.stored.get(key, ())) == self.member_count

    def _look_up_keys(self, cases: CaseIndex) -> list[CaseKey]:
        keys = list_case_keys(cases)
        if self.requested_keys is not None:
            self.requested_keys.update(keys)
        return keys

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        keys = self._look_up_keys(cases)
        return np.array([key in self.incoming_keys or self._is_stored(key) for key in keys], bool)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        """Hash the coordinates. A case counts only once, so its values never change."""
        self._look_up_keys(cases)
        return combine_fingerprints([axis.view(np.uint64) for axis in (cases.init, cases.lead, cases.level)])

    def read(self, cases: CaseIndex) -> FieldBatch:
        keys = list_case_keys(cases)
        is_stored = np.array([self._is_stored(key) for key in keys])
        if not is_stored.any():
            return self._read_incoming(cases)
        batch = None if is_stored.all() else self._read_incoming(cases[~is_stored])
        stored = [self.stored[key] for key in keys if self._is_stored(key)]
        dtypes = {values.dtype for members in stored for values in members.values()}
        shape = (len(keys), self.member_count, math.prod(self.template.grid.shape))
        values = np.empty(shape, np.result_type(*dtypes, *([batch.values.dtype] if batch else [])))
        for index, members in zip(np.flatnonzero(is_stored), stored, strict=True):
            np.stack([members[label] for label in self.members], out=values[index])
        if batch:
            rows = batch.get_rows_by_member()
            values[~is_stored] = np.where(rows[..., None] >= 0, batch.values[rows], np.nan)
        return FieldBatch.from_array(values, self.precision)
