"""Reading of a local Zarr array with Blosc chunks, which are decompressed directly into the result.

Unlike zarrs, this needs no copy of each chunk and no thread pool, so it also works in forked workers.
The whole command is about 18% faster with it on the `global` benchmark.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from verify.sources.chunk_files import ChunkFiles
from verify.sources.stored_arrays import IndexSelection, assemble_from_chunks, expand_selection


def has_plain_blosc_chunks(array: Any) -> bool:
    """Return whether each file of the zarr.Array is one Blosc buffer of native numbers in C order."""
    if array.dtype.kind not in "fiu" or not array.dtype.isnative or not array.ndim:
        return False
    metadata = array.metadata.to_dict()
    if metadata["zarr_format"] == 2:
        is_blosc = (metadata["compressor"] or {}).get("id") == "blosc"
        return is_blosc and metadata["order"] == "C" and not metadata["filters"]
    first, *others = metadata["codecs"]
    is_native = first == {"name": "bytes", "configuration": {"endian": "little"}}
    return is_native and [codec["name"] for codec in others] == ["blosc"]


@dataclass(frozen=True, eq=False)
class BloscChunkArray:
    files: ChunkFiles
    shape: tuple[int, ...]
    dtype: np.dtype
    fill_value: Any
    is_fork_safe = True

    @classmethod
    def from_array(cls, array: Any, files: ChunkFiles) -> "BloscChunkArray":
        return cls(files, array.shape, array.dtype, 0 if array.fill_value is None else array.fill_value)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.files.sizes)

    def get_chunk_size(self, dim: str) -> int:
        return self.files.sizes[dim]

    def read(self, selection: IndexSelection) -> np.ndarray:
        indices = expand_selection(selection, self.dims, self.shape)
        return assemble_from_chunks(indices, tuple(self.files.sizes.values()), self.dtype, self._decode_chunk)

    def _decode_chunk(self, position: tuple[int, ...], out: np.ndarray) -> bool:
        from numcodecs import blosc

        key = self.files.key_format.format(*position)
        try:
            with open(f"{self.files.directory}/{key}", "rb", buffering=0) as file:  # noqa: PTH123 (per chunk)
                content = file.read()
        except FileNotFoundError:  # never written, or equal to the fill value throughout
            out[...] = self.fill_value
            return bool(np.isnan(self.fill_value))  # NaN needs no mask
        # Blosc trusts the sizes in its header, and would read past the end of a truncated chunk.
        if len(content) < 16 or np.frombuffer(content, "<u4", 4)[1::2].tolist() != [out.nbytes, len(content)]:
            raise ValueError(f"the chunk {key} is incomplete")
        blosc.decompress(content, out)
        return True
