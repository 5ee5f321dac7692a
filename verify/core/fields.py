"""`Field`, the lazy representation of one variable of one source, and the protocol that reads its values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from regions.grids import Grid
from verify.core.accumulation import AccumulationPeriod, CellMethod
from verify.core.case_index import CaseIndex
from verify.core.conventions import UNSPECIFIED_CONVENTION, Convention
from verify.core.field_batch import FieldBatch
from verify.core.vertical import Height


class FieldReader(Protocol):
    """Reads fields by case (initial time, lead time and level).

    Every file format and every transformation implements this protocol. A reader is sent to worker processes,
    so it must be picklable.
    """

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        """Return a boolean mask of the `cases` that exist, using only metadata."""

    def read(self, cases: CaseIndex) -> FieldBatch:
        """Return the values of `cases`, all of which must exist."""

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        """Return one uint64 for each case, which changes whenever the case's data change."""


@runtime_checkable
class CompositeReader(FieldReader, Protocol):
    """A reader whose values are computed from the same cases of other named sources."""

    @property
    def parts(self) -> Mapping[str, FieldReader]:
        """The reader of each input, by source name."""

    def combine_batches(self, cases: CaseIndex, batches: Sequence[FieldBatch]) -> FieldBatch:
        """Return the values of `cases` from `batches`, which are in the order of `parts`."""


def read_sources(readers: Mapping[str, FieldReader], cases: CaseIndex) -> dict[str, FieldBatch]:
    """Read `cases` from each of `readers`. A source that is also a part of a composite is read only once."""
    cache: dict[str, FieldBatch] = {}
    return {name: _read_cached(name, reader, cases, cache) for name, reader in readers.items()}


def _read_cached(
    name: str, reader: FieldReader, cases: CaseIndex, cache: dict[str, FieldBatch]
) -> FieldBatch:
    if name not in cache:
        # The check of a protocol is slow, so it is skipped for ordinary readers.
        if hasattr(reader, "parts") and isinstance(reader, CompositeReader):
            batches = [_read_cached(*part, cases, cache) for part in reader.parts.items()]
            cache[name] = reader.combine_batches(cases, batches)
        else:
            cache[name] = reader.read(cases)
    return cache[name]


@dataclass(frozen=True)
class StorageInfo:
    """The storage properties of a field that determine block planning and the choice of executor."""

    # Initial times, leads and levels that are decoded together, and so should be read together.
    chunks: tuple[int, int, int] = (1, 1, 1)
    # The size of one member's field as it is read, before any cropping or regridding.
    field_bytes: int = 0
    # Whether a forked process can read the field. The threads of zarrs, for example, do not survive a fork.
    is_fork_safe: bool = True
    # Whether the chunks also contain other variables of the run, and are cached for them.
    shares_chunks: bool = False
    # The memory that decoding one stored chunk needs, even if only one of its fields is read.
    decoding_bytes: int = 0
    # The size of the indices that select the points of the common grid. A variable's fields share them.
    index_bytes: int = 0


@dataclass(frozen=True, eq=False)
class Field:
    """One variable of one source: its coordinates, its metadata and a reader of its values."""

    source: str  # "truth", or the system's name
    origin: str  # a description of the files, for messages
    variable: str
    units: str | None
    accumulation_period: AccumulationPeriod  # None if unspecified, or if there are `period_variants`
    grid: Grid
    inits: np.ndarray  # datetime64[s], ascending
    leads: np.ndarray  # timedelta64, ascending
    levels: np.ndarray  # hPa, ascending
    member_count: int
    storage: StorageInfo
    reader: FieldReader
    member_names: tuple[str, ...] = ()  # in the order of `FieldBatch.get_rows_by_member`
    cell_method: CellMethod = None
    # One field for each accumulation period, if the source has several. Pairing combines them into one.
    period_variants: tuple["Field", ...] = ()
    # Whether a wind component follows the grid's axes instead of east or north. None if unspecified.
    grid_relative: bool | None = None
    height: Height | None = None
    convention: Convention = UNSPECIFIED_CONVENTION
    # After regridding, a mask of the points that every source covers. None if they all cover the grid.
    reachable_points: np.ndarray | None = None

    @property
    def is_truth(self) -> bool:
        """Whether the field is indexed by valid time alone, with a single lead time of zero."""
        return len(self.leads) == 1 and not self.leads[0]

    def map_batches(self, transform: Callable[[FieldBatch], FieldBatch]) -> "Field":
        """Return a field that applies `transform` to each batch that it reads."""
        variants = tuple(variant.map_batches(transform) for variant in self.period_variants)
        return replace(
            self, reader=DerivedReader(((self.reader, None),), transform), period_variants=variants
        )


@dataclass(frozen=True)
class DerivedReader:
    """A reader that computes its values by applying `combine` to the batches of other readers."""

    # Each input reader, with a function that maps the requested cases to its cases (None: unchanged).
    inputs: tuple[tuple[FieldReader, Callable[[CaseIndex], CaseIndex] | None], ...]
    combine: Callable[..., FieldBatch] | None = None

    def _build_requests(self, cases: CaseIndex) -> list[tuple[FieldReader, CaseIndex]]:
        return [(reader, map_cases(cases) if map_cases else cases) for reader, map_cases in self.inputs]

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.logical_and.reduce(
            [reader.has_cases(input_cases) for reader, input_cases in self._build_requests(cases)]
        )

    def read(self, cases: CaseIndex) -> FieldBatch:
        batches = [reader.read(input_cases) for reader, input_cases in self._build_requests(cases)]
        return self.combine(*batches) if self.combine else batches[0]

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return combine_fingerprints(
            [reader.get_fingerprints(input_cases) for reader, input_cases in self._build_requests(cases)]
        )


def combine_fingerprints(fingerprints: list[np.ndarray]) -> np.ndarray:
    """Combine arrays of fingerprints element by element. The result depends on their order."""
    combined = np.zeros_like(fingerprints[0])
    for fingerprint in fingerprints:
        combined = combined * np.uint64(0x9E3779B97F4A7C15) + fingerprint
    return combined
