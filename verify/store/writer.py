"""Adds sums to a store. No file is changed in place, so shards can write concurrently."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verify.core.atomic_io import write_atomically
from verify.store.index_entries import get_next_time
from verify.store.manifest import SUMS_DIRECTORY, Manifest
from verify.store.parts import SumsBatch, write_part
from verify.store.shard_status import ShardState, get_status_path, write_shard_status
from verify.store.tile_layout import get_tile_filename

# Clusters have file-count quotas, so sums are buffered until they reach this size.
PART_BYTES = 32 * 2**20
# A killed process loses unsaved sums. The interval is a quarter of the elapsed time, within these bounds.
SAVE_INTERVAL_SECONDS = (1.0, 300.0)


@dataclass(frozen=True, eq=False)
class BlockResult:
    """What one block of work hands to the store."""

    fingerprints: np.ndarray  # of all the block's sums, whether reused or new
    new_sums: SumsBatch | None  # None if the store already had all of them
    tile: bytes | None = None  # the file content of a newly computed map tile
    # Rows with no sums, which record that stored sums also belong to other input files.
    aliases: SumsBatch | None = None
    # Rows with no sums, which record the masks that conditional sums were computed with.
    records: SumsBatch | None = None


class PartWriter:
    """Buffers batches of sums, and writes those with the same layout as one part."""

    def __init__(self, sums_directory: Path) -> None:
        self.path, self.buffered_bytes = sums_directory, 0
        self.written_paths: set[Path] = set()
        self._batches_by_layout: dict[tuple[object, ...], list[SumsBatch]] = defaultdict(list)

    def add_sums(self, batch: SumsBatch) -> None:
        # Sums of different recipes can share a key, but only arrays of one layout can share a part.
        layout = [
            (name, component, values.shape[1:])
            for name, sums in batch.sums.items()
            for component, values in vars(sums).items()
        ]
        labels = repr((batch.regions, batch.versions, [*batch.fingerprints], [*batch.input_fingerprints]))
        self._batches_by_layout[
            batch.key, batch.cases.lead.dtype, labels, *batch.sums, *sorted(layout)
        ].append(batch)
        self.buffered_bytes += batch.nbytes

    def flush_parts(self) -> None:
        for layout in list(self._batches_by_layout):
            self.written_paths.add(write_part(self.path, self._batches_by_layout[layout]))
            del self._batches_by_layout[layout]
        self.buffered_bytes = 0


class ShardWriter:
    """Saves a shard's results at intervals and keeps its status file up to date."""

    def __init__(self, output_directory: Path, manifest: Manifest, shard_number: int) -> None:
        self._part_writer, self._plan = PartWriter(output_directory / SUMS_DIRECTORY), manifest.plan
        self._status_path = get_status_path(output_directory / SUMS_DIRECTORY, shard_number, manifest.shards)
        self._done_bytes = 0
        self._fingerprints: dict[str, bytearray] = defaultdict(bytearray)
        self._start_time = self._last_save_time = time.monotonic()
        self.save_progress("started")
        manifest = manifest.model_copy(update={"started": get_next_time(output_directory / SUMS_DIRECTORY)})
        manifest.write(output_directory / SUMS_DIRECTORY)

    def add_result(self, key: str, result: BlockResult, read_bytes: int) -> None:
        for batch in filter(None, (result.new_sums, result.aliases, result.records)):
            self._part_writer.add_sums(batch)
        if result.tile:
            with write_atomically(
                self._part_writer.path / get_tile_filename(key, result.fingerprints[0])
            ) as file:
                file.write_bytes(result.tile)
        self._fingerprints[key] += result.fingerprints.tobytes()
        self._done_bytes += read_bytes
        min_interval, max_interval = SAVE_INTERVAL_SECONDS
        interval = min(max((self._last_save_time - self._start_time) / 4, min_interval), max_interval)
        if (
            self._part_writer.buffered_bytes > PART_BYTES
            or time.monotonic() - self._last_save_time > interval
        ):
            self.save_progress("started")

    def save_progress(self, state: ShardState) -> None:
        self._part_writer.flush_parts()
        # The fingerprints can take megabytes, so they are written only when the shard ends.
        fingerprints = {} if state == "started" else self._fingerprints
        write_shard_status(self._status_path, self._plan, state, self._done_bytes, fingerprints)
        self._last_save_time = time.monotonic()
