"""The paths and sizes of the chunk files of a local Zarr array."""

import math
from dataclasses import dataclass
from typing import Any

from verify.core.hashing import hash_text


@dataclass(frozen=True)
class ChunkFiles:
    """The file layout of an array, with one file for each chunk or, if it is sharded, for each shard."""

    directory: str
    key_format: str  # a format string that takes a file's index along each dimension
    sizes: dict[str, int]  # the number of elements in one file, by dimension
    counts: dict[str, int]  # the number of files, by dimension
    identity: int  # a hash of the directory and the codecs

    @classmethod
    def from_array(cls, array: Any, directory: str, dims: tuple[str, ...]) -> "ChunkFiles":
        sizes = dict(zip(dims, array.shards or array.chunks, strict=True))
        counts = {dim: math.ceil(length / sizes[dim]) for dim, length in zip(dims, array.shape, strict=True)}
        metadata = {
            key: value
            for key, value in array.metadata.to_dict().items()
            if key not in ("shape", "attributes")
        }
        key = array.metadata.encode_chunk_key((7,) * array.ndim).replace("7", "{}")
        return cls(directory, key, sizes, counts, hash_text(f"{directory} {metadata}"))
