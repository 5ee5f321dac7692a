"""Interprets batches with the code that interprets files, once for each distinct layout.

Scanning takes longer than scoring a small field. Batches whose metadata are equal except for a shift of all
their timestamps therefore share one scan, whose readers are pointed at the arrays of the current batch.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from verify.core.accumulation import is_calendar_period
from verify.core.case_index import CaseIndex, is_monthly
from verify.core.fields import Field
from verify.core.variable_names import is_related
from verify.engine.online.batches import BatchVariable, NamedArrays
from verify.recipe.sources import SourceConfig
from verify.sources.cf.metadata import FileMetadata
from verify.sources.cf.roles import CoordinateRoles
from verify.sources.layout import list_variable_names
from verify.sources.opening import OpenedSource, open_source
from verify.sources.scan_request import ScanRequest
from verify.sources.segment_reader import SegmentReader
from verify.sources.stored_arrays import IndexSelection, as_slice

MAX_LAYOUT_COUNT, MAX_LAYOUT_BYTES = 256, 256 * 2**20
NO_SHIFT = np.timedelta64(0, "s")


@dataclass(frozen=True, eq=False)
class BatchArray:
    """A stored array whose values are those of the batch that is being scored."""

    current: dict[str, BatchVariable]
    name: str
    dims: tuple[str, ...]
    is_fork_safe = False

    def get_chunk_size(self, dim: str) -> int:
        return 1

    def read(self, selection: IndexSelection) -> np.ndarray:
        values = self.current[self.name].values
        for dim, indices in selection.items():
            values = values[(slice(None),) * self.dims.index(dim) + (as_slice(indices),)]
        return values


class RepeatTolerantReader(SegmentReader):
    """Accepts a case that a padded batch repeats, even if a stochastic model gave it other values."""

    def _check_duplicates_agree(self, *_: object) -> None:
        pass


@dataclass(frozen=True, eq=False)
class BatchField:
    """One variable of a layout, with a single accumulation period."""

    field: Field

    @cached_property
    def cases(self) -> CaseIndex:
        cases = CaseIndex.from_product(self.field.inits, self.field.leads, self.field.levels)
        return cases[self.field.reader.has_cases(cases)]


@dataclass(eq=False)
class BatchLayout:
    """The result of scanning one batch."""

    source: OpenedSource
    fields: list[BatchField]
    has_members: bool  # whether any coordinate or dimension labels ensemble members
    reference_time: np.datetime64 | None  # the batch's first timestamp
    nbytes: int
    # Whether shifting all timestamps shifts the initial times and nothing else. None until it is tested.
    is_shiftable: bool | None = None


@dataclass(eq=False)
class BatchScanner:
    """Scans the batches of one source, and caches the most recent layouts."""

    name: str
    config: SourceConfig
    is_truth: bool
    _current: dict[str, BatchVariable] = field(default_factory=dict)
    _layouts: dict[Hashable, BatchLayout] = field(default_factory=dict)
    # The data variables that scans have read as metadata, such as time bounds.
    _metadata_names: set[str] = field(default_factory=set)

    def open_batch(
        self, arrays: NamedArrays, requested: list[str] | None
    ) -> tuple[BatchLayout, np.timedelta64]:
        """Return the layout, and the offset from its initial times to those of `arrays`.

        The layout's readers return the values of `arrays` until `release_batch` is called.
        """
        self._current.update(arrays.variables)
        key, reference_time = self._compute_key(arrays, requested)
        cached, shift = self._layouts.get(key), NO_SHIFT
        if cached and reference_time is not None and cached.reference_time is not None:
            shift = (reference_time - cached.reference_time).astype("m8[s]")
        if cached and (cached.is_shiftable or not shift):
            return cached, shift
        layout = self._scan_batch(arrays, requested, reference_time)
        if cached:
            layout.is_shiftable = cached.is_shiftable is None and _is_shifted_copy(layout, cached, shift)
        self._layouts[self._compute_key(arrays, requested)[0]] = layout
        while len(self._layouts) > MAX_LAYOUT_COUNT or (
            sum(item.nbytes for item in self._layouts.values()) > MAX_LAYOUT_BYTES
        ):
            del self._layouts[next(iter(self._layouts))]
        return layout, NO_SHIFT

    def release_batch(self) -> None:
        self._current.clear()

    def _compute_key(
        self, arrays: NamedArrays, requested: list[str] | None
    ) -> tuple[Hashable, np.datetime64 | None]:
        items: list[Hashable] = [repr(arrays.attrs), repr(requested)]
        reference_time = None
        for name, variable in (*arrays.coordinates.items(), *arrays.variables.items()):
            items.append((name, variable.dims, variable.shape, repr((variable.attrs, variable.encoding))))
            if name in arrays.variables and name not in self._metadata_names:
                items.append(variable.dtype)
                continue
            values = variable.values
            if values.dtype.kind == "M" and values.size and not np.isnat(values.flat[0]):
                if reference_time is None:
                    reference_time = values.flat[0].astype("M8[s]")
                values = values - reference_time
            content = repr(values.tolist()) if values.dtype.kind in "OT" else values.tobytes()
            items.append((values.dtype, hash(content)))
        return tuple(items), reference_time

    def _scan_batch(
        self, arrays: NamedArrays, requested: list[str] | None, reference_time: np.datetime64 | None
    ) -> BatchLayout:
        metadata = FileMetadata.from_dataset(arrays.to_dataset(f'the batch of "{self.name}"'))
        dims, current = {name: item.dims for name, item in metadata.variables.items()}, self._current
        metadata = replace(metadata, open_array=lambda name: BatchArray(current, name, dims[name]))
        stored_names = list(arrays.variables)
        if self.config.rename or self.config.units or self.config.accumulation:
            stored_names = list_variable_names(
                metadata, ScanRequest(self.name, self.config, [], self.is_truth)
            )
            stored_names += [name for name in arrays.variables if name in (requested or ())]
        config = self._restrict_config(stored_names, requested or [])
        source = open_source(
            self.name, config.model_copy(update={"path": [metadata]}), requested, is_truth=self.is_truth
        )
        loaded = {name: item for name, item in metadata.variables.items() if "values" in vars(item)}
        self._metadata_names |= loaded.keys() & arrays.variables.keys()
        roles = CoordinateRoles.from_metadata(metadata, config.coordinates)
        return BatchLayout(
            source,
            [
                BatchField(_accept_repeats(part))
                for item in source.fields.values()
                for part in item.period_variants or (item,)
            ],
            any(roles.get_role(name) == "member" for key in dims for name in (key, *dims[key])),
            reference_time,
            sum(item.values.nbytes for item in loaded.values()),
        )

    def _restrict_config(self, stored_names: list[str], requested: list[str]) -> SourceConfig:
        """Return the source's keys without the entries for requested variables that this batch lacks."""
        names = [*stored_names, *(self.config.rename.get(name, name) for name in stored_names)]

        def is_absent(key: str) -> bool:
            target = self.config.rename.get(key, key)
            is_requested = any(is_related(target, name) for name in requested)
            return is_requested and not any(is_related(key, name) for name in names)

        changes = {
            key: {name: value for name, value in getattr(self.config, key).items() if not is_absent(name)}
            for key in ("rename", "units", "accumulation")
        }
        return self.config.model_copy(update=changes | {"members": None} if self.config.members else changes)


def _accept_repeats(item: Field) -> Field:
    if type(item.reader) is not SegmentReader or len(item.reader.segments) == 1:
        return item
    # A later segment overwrites an earlier one, and the first copy of a case is the one that counts.
    reader = RepeatTolerantReader(item.reader.segments[::-1])
    reader.members = item.reader.members
    return replace(item, reader=reader)


def _is_shifted_copy(layout: BatchLayout, original: BatchLayout, shift: np.timedelta64) -> bool:
    return len(layout.fields) == len(original.fields) and all(
        np.array_equal(new.cases.init, old.cases.init + shift)
        and not is_monthly(new.field.leads)
        and not is_calendar_period(new.field.accumulation_period)
        and np.array_equal(new.cases.lead, old.cases.lead)
        for new, old in zip(layout.fields, original.fields, strict=True)
    )
