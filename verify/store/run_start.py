"""Registers a new run in a store, after recording the previous run so that it stays reportable."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from verify.core.errors import InputError
from verify.store.locking import DirectoryInUseError, get_directory_lock
from verify.store.manifest import SUMS_DIRECTORY, Manifest, NewerFormatError
from verify.store.run_records import RunRecord, list_records, save_record
from verify.store.shard_status import get_status_path, read_shard_status, write_shard_status


@contextmanager
def start_run(
    output_directory: Path, manifest: Manifest, run_lock: ExitStack, *, shard_number: int | None
) -> Iterator[None]:
    """Lock the directory and record the previous run. The caller then replaces the manifest.

    The run lock lasts until `run_lock` closes. It is exclusive if `shard_number` is None, and
    otherwise shared with the other shards of `manifest.plan`.
    """
    lock, sums_directory = get_directory_lock(output_directory), output_directory / SUMS_DIRECTORY
    with lock.lock_report():
        previous = _read_manifest_if_intact(sums_directory)
        is_same_plan = previous is not None and previous.plan == manifest.plan
        if shard_number is not None and not is_same_plan:
            try:
                with lock.lock_run():
                    pass
            except DirectoryInUseError:
                raise InputError(
                    f"{output_directory} is locked by a run in progress that has another recipe, other "
                    "inputs or another shard count. Wait until it ends, or choose another output directory."
                ) from None
        run_lock.enter_context(lock.lock_run(shared=shard_number is not None))
        # One status file usually shows that the plan is in progress, so N shards need not read N² files.
        is_in_progress = (
            is_same_plan and read_shard_status(sums_directory, shard_number or 1, manifest).state != "done"
        )
        if previous is not None and not is_in_progress:
            record = RunRecord.from_shard_statuses(sums_directory, previous)
            if not (is_same_plan and record.incomplete_reason):
                save_record(sums_directory, record)
        yield


def _read_manifest_if_intact(sums_directory: Path) -> Manifest | None:
    try:
        return Manifest.read(sums_directory)
    except NewerFormatError:
        raise
    except InputError:
        return None


def mark_run_stopped(sums_directory: Path) -> None:
    """Keep the previous complete run as the default to report, after a run whose own report failed."""
    if list_records(sums_directory, complete_only=True):
        manifest = Manifest.read(sums_directory)
        status = read_shard_status(sums_directory, 1, manifest)
        fingerprints = {key: bytearray(values.tobytes()) for key, values in status.fingerprints.items()}
        write_shard_status(
            get_status_path(sums_directory, 1, 1), manifest.plan, "stopped", status.done_bytes, fingerprints
        )
