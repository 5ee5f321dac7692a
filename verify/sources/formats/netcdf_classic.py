"""The byte layout of a netCDF 3 file, for detecting truncation and for reading one variable directly."""

import math
import operator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from verify.sources.stored_arrays import IndexSelection, assemble_from_chunks, expand_selection

TYPE_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))
READ_BYTES = 2**18


class VariableLocation(NamedTuple):
    start: int
    record_stride: int | None = None  # in bytes; None for a variable without the unlimited dimension


@dataclass(frozen=True, eq=False)
class ClassicArray:
    """A variable that is read at its byte offset, at a cost that does not depend on the other variables."""

    path: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    location: VariableLocation
    is_fork_safe = True

    def get_chunk_size(self, dim: str) -> int:
        return 1

    def read(self, selection: IndexSelection) -> np.ndarray:
        indices = expand_selection(selection, self.dims, self.shape)
        strides = [self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(len(indices))]
        # These chunks are contiguous in the file, and contain at most READ_BYTES.
        chunks = [
            min(max(READ_BYTES // stride, 1), size) for stride, size in zip(strides, self.shape, strict=True)
        ]
        if self.location.record_stride is not None:
            chunks[0], strides[0] = 1, self.location.record_stride
        with Path(self.path).open("rb") as file:
            read_chunk = partial(self._read_chunk, file, strides)
            return assemble_from_chunks(indices, tuple(chunks), self.dtype.newbyteorder(">"), read_chunk)

    def _read_chunk(self, file: Any, strides: list[int], position: tuple[int, ...], out: np.ndarray) -> bool:
        corner = [index * size for index, size in zip(position, out.shape, strict=True)]
        target = out[tuple(slice(size - start) for size, start in zip(self.shape, corner, strict=True))]
        file.seek(self.location.start + sum(map(operator.mul, corner, strides)))
        if file.readinto(target.reshape(-1).view("u1")) < target.nbytes:
            raise ValueError("the file ends within a variable")
        return True


def _pad_size(size: int) -> int:
    return -(-size // 4) * 4


def _read_header(file: BinaryIO, version: int) -> tuple[list[VariableLocation], int]:
    """Return the location of each variable, and the offset of the end of the last value."""

    def read_integer(width: int = 8 if version == 5 else 4) -> int:
        content = file.read(width)
        if len(content) < width:
            raise ValueError("the file ends within its header")
        return int.from_bytes(content)

    def read_list_range() -> range:
        read_integer(4)
        return range(read_integer())

    def skip_array(item_bytes: int = 1) -> None:
        file.seek(_pad_size(read_integer() * item_bytes), 1)

    def skip_attributes() -> None:
        for _ in read_list_range():
            skip_array()
            skip_array(TYPE_BYTES[read_integer(4)])

    record_count, lengths = read_integer(), []
    for _ in read_list_range():
        skip_array()
        lengths.append(read_integer())
    skip_attributes()
    end, record_variables, starts = 0, [], []
    for _ in read_list_range():
        skip_array()
        shape = [lengths[read_integer()] for _ in range(read_integer())]
        skip_attributes()
        size = TYPE_BYTES[read_integer(4)] * math.prod(length or 1 for length in shape)
        read_integer()
        start = read_integer(4 if version == 1 else 8)
        starts.append((start, shape[:1] == [0]))
        if shape[:1] == [0]:  # the unlimited dimension
            record_variables.append((start, size))
        else:
            end = max(end, start + size)
    is_streamed = record_count == 2 ** (64 if version == 5 else 32) - 1
    sizes = [size for _, size in record_variables]
    stride = sum(map(_pad_size, sizes) if len(sizes) > 1 else sizes)
    if record_variables and record_count and not is_streamed:
        end = max(end, *(start + (record_count - 1) * stride + size for start, size in record_variables))
    return [VariableLocation(start, stride if is_record else None) for start, is_record in starts], end


def read_variable_locations(path: str) -> list[VariableLocation]:
    """Return the location of each variable in the header's order, or an empty list for another format.

    Raises:
        ValueError: The file is truncated. The netCDF library would read its missing part as zeros.
    """
    with Path(path).open("rb") as file:
        signature = file.read(4)
        if signature[:3] != b"CDF":
            return []
        locations, expected_size = _read_header(file, signature[-1])
        if expected_size > (size := file.seek(0, 2)):
            raise ValueError(f"the file is truncated, at {size:,} of {expected_size:,} bytes")
    return locations
