"""On-demand decoding of the field values in a GRIB file."""

from dataclasses import dataclass

import numpy as np

from verify.sources.formats.grib.framing import open_grib, read_message_bytes
from verify.sources.formats.grib.messages import open_message
from verify.sources.formats.grib.products import MemberType, Product
from verify.sources.stored_arrays import IndexSelection

AXES = ("init", "lead", "level", "member")
# ecCodes writes this value at the points that a bitmap masks.
MISSING_VALUE = float(np.float32(9.96921e36))


@dataclass(frozen=True, eq=False)
class GribArray:
    """The fields of one file for every combination of some initial times, lead times, levels and members."""

    path: str
    byte_ranges: np.ndarray  # the ByteRanges of each field, with the dimensions AXES
    spatial_dims: tuple[tuple[str, int], ...]  # dimensions and their sizes, in the order stored
    has_alternating_rows: bool  # every second row is stored in reverse order
    variable: str  # the name without the product's suffix
    product: Product
    member_type: MemberType
    is_fork_safe = True

    @property
    def dims(self) -> tuple[str, ...]:
        return (*AXES, *(dim for dim, _ in self.spatial_dims))

    def get_chunk_size(self, dim: str) -> int:
        return 1

    def read(self, selection: IndexSelection) -> np.ndarray:
        indices = [
            selection.get(axis, np.arange(size))
            for axis, size in zip(AXES, self.byte_ranges.shape, strict=True)
        ]
        selected_ranges = self.byte_ranges[np.ix_(*indices)]
        shape = tuple(size for _, size in self.spatial_dims)
        values = np.empty(selected_ranges.shape + shape, np.float32)
        with open_grib(self.path) as file:
            # The fields are read in file order, because seeking backwards in a gzipped file is slow.
            for index in sorted(np.ndindex(selected_ranges.shape), key=selected_ranges.__getitem__):
                with open_message(read_message_bytes(file, selected_ranges.item(index))) as message:
                    message.set_key("missingValue", MISSING_VALUE)
                    values[index] = message.get_array("values").reshape(shape)
        if self.has_alternating_rows:
            values[..., 1::2, :] = values[..., 1::2, ::-1]
        return values
