"""Fingerprints of the input data of each case, so that stored sums are reused only for the same data."""

import dataclasses
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from verify.core.fields import combine_fingerprints
from verify.core.hashing import compute_digest, get_file_state, hash_text
from verify.sources.chunk_files import ChunkFiles
from verify.sources.segments import NOT_IN_DIGEST, FileSegment

_metadata_digests: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_is_stable_only = ContextVar("is_stable_only", default=False)


@contextmanager
def restrict_to_stable_fingerprints() -> Iterator[None]:
    """Make fingerprints comparable between processes.

    Inside the block, in-memory and remote sources, whose fingerprints differ each time that they are
    opened, contribute 0.
    """
    token = _is_stable_only.set(True)
    try:
        yield
    finally:
        _is_stable_only.reset(token)


def compute_segment_fingerprints(segment: FileSegment, indices: dict[str, np.ndarray]) -> np.ndarray:
    """Return one uint64 for each case, given the cases' `indices` along the axes of `segment`."""
    origin, case_count = segment.origin, len(indices["init"])
    case_indices = {
        segment.dims[axis]: segment.to_array_indices(axis, axis_indices)
        for axis, axis_indices in indices.items()
        if axis in segment.dims
    }
    metadata_digests = np.full(case_count, _compute_metadata_digest(segment, set(case_indices)), np.uint64)
    # An array that is loaded when it is opened, such as a table's, hashes the content of each case.
    if hash_times := getattr(segment.array, "hash_times", None):
        return combine_fingerprints([hash_times(case_indices[segment.dims["init"]]), metadata_digests])
    if segment.chunk_files:
        content_fingerprints = _compute_chunk_fingerprints(
            segment.chunk_files, case_indices, segment.array_indices, case_count
        )
    elif _is_stable_only.get() and not origin.is_file:
        return np.zeros(case_count, np.uint64)
    else:
        content_fingerprints = np.full(
            case_count, hash_text(f"{origin.path} {origin.state_at_scan}"), np.uint64
        )
    return combine_fingerprints(
        [
            content_fingerprints,
            metadata_digests,
            *(axis_indices.astype(np.uint64) for axis_indices in case_indices.values()),
        ]
    )


def _compute_metadata_digest(segment: FileSegment, case_dims: set[str]) -> int:
    """Return a digest of what determines how stored values are decoded: packing, units, grid and members."""
    if segment.grid not in _metadata_digests:
        _metadata_digests[segment.grid] = compute_digest(segment.grid)
    if segment not in _metadata_digests:
        _metadata_digests[segment] = compute_digest(
            [
                getattr(segment, field.name)
                for field in dataclasses.fields(segment)
                if field.metadata != NOT_IN_DIGEST
            ],
            _metadata_digests[segment.grid],
            segment.coordinates["member"],
            {
                dim: axis_indices
                for dim, axis_indices in segment.array_indices.items()
                if dim not in case_dims
            },
        )
    return _metadata_digests[segment]


def _compute_chunk_fingerprints(
    files: ChunkFiles,
    case_indices: dict[str, np.ndarray],
    segment_indices: dict[str, np.ndarray],
    case_count: int,
) -> np.ndarray:
    """Fingerprint each case by its own chunk files, which appending later times does not change."""
    spans: dict[str, Any] = {
        dim: sorted(set((segment_indices[dim] // size).tolist()))
        if dim in segment_indices
        else range(files.counts[dim])
        for dim, size in files.sizes.items()
    }
    # The key of each chunk of a case, with format fields for the case's indices.
    spans |= {dim: [f"{{{axis}}}"] for axis, dim in enumerate(case_indices)}
    keys = [files.key_format.format(*chunk) for chunk in itertools.product(*spans.values())]
    chunk_indices = [
        (axis_indices // files.sizes[dim]).tolist() for dim, axis_indices in case_indices.items()
    ]
    chunk_positions = list(zip(*chunk_indices, strict=True)) or [()] * case_count
    directory = f"{files.directory}/"
    fingerprints = {
        position: hash_text(",".join([get_file_state(directory + key.format(*position)) for key in keys]))
        for position in set(chunk_positions)
    }
    return np.array([fingerprints[position] ^ files.identity for position in chunk_positions], np.uint64)
