"""File segments, and the request and result types of the scanner of every format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from regions.grids import Grid
from verify.core.accumulation import AccumulationPeriod, CellMethod
from verify.core.conventions import UNSPECIFIED_CONVENTION, Convention
from verify.core.diagnostics import Diagnostic
from verify.core.errors import InputError
from verify.core.vertical import Height
from verify.kernels.elementwise import rescale_values
from verify.kernels.validity import ValiditySummary
from verify.sources.cf.packing import Packing
from verify.sources.chunk_files import ChunkFiles
from verify.sources.missing_codes import find_undeclared_code
from verify.sources.origin import Origin, make_unreadable_error
from verify.sources.stored_arrays import StoredArray

# Marks a field of FileSegment that is excluded from the digest of its decoding metadata, because it
# changes when times are appended, is fingerprinted separately, or does not affect the values.
NOT_IN_DIGEST = {"in_digest": False}


@dataclass(frozen=True, eq=False)
class FileSegment:
    """A block of one variable in one file: a product of initial times, leads, levels and members."""

    origin: Origin = field(metadata=NOT_IN_DIGEST)
    name: str  # the variable's name in the file
    array: StoredArray = field(metadata=NOT_IN_DIGEST)
    # The values along each of the axes init, lead, level and member.
    coordinates: dict[str, np.ndarray] = field(metadata=NOT_IN_DIGEST)
    dims: dict[str, str]  # the dimension of each axis that has one
    spatial_dims: tuple[str, ...]
    grid: Grid = field(metadata=NOT_IN_DIGEST)
    packing: Packing
    units: str | None
    accumulation_period: AccumulationPeriod = None  # the same for all values of a segment
    # The array indices that the segment covers, for dimensions that it covers only in part.
    array_indices: dict[str, np.ndarray] = field(default_factory=dict, metadata=NOT_IN_DIGEST)
    cell_method: CellMethod = None
    grid_relative: bool | None = None
    height: Height | None = field(default=None, metadata=NOT_IN_DIGEST)
    convention: Convention = UNSPECIFIED_CONVENTION
    # The scale and shift to `units`, if the file has different units.
    conversion: tuple[float, float] | None = None
    # The flat index in the file of each grid point, if the file stores the points in a different order.
    point_order: np.ndarray | None = None
    chunk_files: ChunkFiles | None = field(default=None, metadata=NOT_IN_DIGEST)

    def get_chunk_size(self, axis: str) -> int:
        return self.array.get_chunk_size(self.dims[axis]) if axis in self.dims else 1

    def to_array_indices(self, axis: str, indices: np.ndarray) -> np.ndarray:
        """Convert `indices` along an axis of the segment to indices in the stored array."""
        dim = self.dims[axis]
        return self.array_indices[dim][indices] if dim in self.array_indices else indices

    def select_indices(self, axis: str, indices: np.ndarray) -> "FileSegment":
        """Return the part of the segment at the ascending `indices` along `axis`."""
        array_indices = self.array_indices | {self.dims[axis]: self.to_array_indices(axis, indices)}
        return replace(
            self,
            array_indices=array_indices,
            coordinates=self.coordinates | {axis: self.coordinates[axis][indices]},
        )

    def split_duplicates(self) -> Iterator["FileSegment"]:
        """Split the segment so that no part has a duplicate coordinate value."""
        for axis in self.dims:
            values = self.coordinates[axis]
            first = np.sort(np.unique(values, return_index=True, equal_nan=False)[1])
            if len(first) < len(values):
                for part in (first, np.setdiff1d(np.arange(len(values)), first)):
                    yield from self.select_indices(axis, part).split_duplicates()
                return
        yield self

    def read(self, indices: dict[str, np.ndarray]) -> tuple[ValiditySummary, np.ndarray]:
        """Read the cases at `indices` along each axis.

        Returns:
            The decoded values of shape (row, point) with their validity, and the row of each (case,
                member).
        """
        member_count = len(self.coordinates["member"])
        selection, row_indices = dict(self.array_indices), {self.dims.get("member"): np.arange(member_count)}
        for axis, axis_indices in indices.items():
            if axis in self.dims:
                array_indices = self.to_array_indices(axis, axis_indices)
                unique = np.unique(array_indices) if len(array_indices) > 1 else array_indices
                inverse = unique.searchsorted(array_indices)
                selection[self.dims[axis]], row_indices[self.dims[axis]] = unique, inverse[:, None]
        try:
            raw = self.array.read(selection)
        except Exception as error:  # each codec and file system raises different exception types
            raise make_unreadable_error(self.origin.label, error) from error
        finally:
            self.origin.check_unchanged()

        dims = self.array.dims
        spatial_axes = [dims.index(dim) for dim in self.spatial_dims]
        leading_axes = sorted(set(range(raw.ndim)) - set(spatial_axes), key=lambda axis: -raw.strides[axis])
        rows = np.zeros((len(indices["init"]), member_count), np.intp)
        for array_axis in leading_axes:
            rows = rows * raw.shape[array_axis] + row_indices.get(dims[array_axis], 0)
        raw, point_count = raw.transpose(leading_axes + spatial_axes), math.prod(self.grid.shape)
        values = self.packing.decode_values(raw).reshape(-1, point_count)
        is_unwritten = self.packing.unwritten.find_missing(
            raw, point_count, f'{self.origin.label}: "{self.name}"'
        )
        if is_unwritten is not None:
            values = np.where(is_unwritten, np.nan, values)
        summary = ValiditySummary.from_values(
            values if self.point_order is None else values.take(self.point_order, axis=1)
        )
        if self.packing.zero_in_doubt and not raw.all():
            raise self._make_undeclared_code_error(
                0, "which is also the default Zarr 2 fill value of unwritten data"
            )
        if self.packing.can_have_undeclared_codes and (
            code := find_undeclared_code(summary, self.name, self.units)
        ):
            raise self._make_undeclared_code_error(
                code, "far beyond its other values, and does not declare it as missing"
            )
        if self.conversion:
            summary = ValiditySummary.from_values(rescale_values(summary.values, *self.conversion))
        return summary, rows

    def _make_undeclared_code_error(self, code: float, reason: str) -> InputError:
        return InputError(
            f'{self.origin.label}: "{self.name}" contains {code:g}, {reason}. '
            f"Add  missing: [{code:g}]  to the source, or  missing: []  if it is a value."
        )


@dataclass
class ScanResult:
    """The contents of one file according to its metadata. Variables have their stored names."""

    origin: Origin
    variable_names: list[str] = field(default_factory=list)  # including those that were not requested
    segments: list[FileSegment] = field(default_factory=list)
    # The error of each variable that cannot be interpreted. It is raised only if the variable is scored.
    errors: dict[str, InputError] = field(default_factory=dict)
    notes: list[Diagnostic] = field(default_factory=list)
    # The coordinates named under the source's keys `select` and `coordinates` that the file has.
    used_keys: list[str] = field(default_factory=list)
    level_labels: list[str] = field(default_factory=list)  # the names, such as z500, that became levels
    level_arrays: dict[str, str] = field(default_factory=dict)  # the variable of those that name an array
