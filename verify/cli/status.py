"""The `wxverify status` command."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from verify.engine.progress import format_size, format_time_span


def print_contents(output_directory: Path) -> None:
    """Print the stored systems with their periods, and the size of the store."""
    from verify.core.case_index import format_time_range
    from verify.core.errors import format_list
    from verify.store.archive import Archive
    from verify.store.contents import list_contents

    archive = Archive.from_directory(output_directory, partial=True)
    for contents in list_contents(archive):
        label = "" if contents.is_current else " (not in the current recipe, or with other settings or paths)"
        print(
            f"{contents.system}{label}: {format_time_range(contents.inits)}, {len(contents.inits):,} initial "
            f"times of {format_list(contents.variables, 4)}"
        )
    sizes = [path.stat().st_size for path in archive.path.iterdir() if path.is_file()]
    print(f"The store has {format_size(sum(sizes))} in {len(sizes):,} files.")


def status(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory of a run.")],
) -> None:
    """List the stored sums, and show the progress of a run or its shards and the next step."""
    from verify.store.manifest import MANIFEST_FILENAME, SUMS_DIRECTORY, Manifest
    from verify.store.run_records import list_records
    from verify.store.shard_status import (
        describe_incomplete_shards,
        format_number_ranges,
        read_shard_statuses,
    )

    if not (output_directory / SUMS_DIRECTORY / MANIFEST_FILENAME).exists():
        # Merged or appended sums belong to no run.
        print_contents(output_directory)
        return
    manifest = Manifest.read(output_directory / SUMS_DIRECTORY)
    shards = read_shard_statuses(output_directory / SUMS_DIRECTORY, manifest)
    done_bytes = sum(shard.done_bytes for shard in shards)
    percent = 100 * done_bytes // manifest.total_bytes if manifest.total_bytes else 100
    print(f"{percent}% of {format_size(manifest.total_bytes)} is summed.")
    for state in dict.fromkeys(shard.state for shard in shards):
        matching = [shard for shard in shards if shard.state == state]
        numbers = format_number_ranges([shard.number for shard in matching])
        line = f"{state + ':':13}{numbers} of {manifest.shards}"
        if state == "started":
            idle_seconds = time.time() - min(shard.path.stat().st_mtime for shard in matching)
            line += f" (running, or killed; the oldest status was saved {format_time_span(idle_seconds)} ago)"
        print(line)

    if complete_numbers := list(list_records(output_directory / SUMS_DIRECTORY, complete_only=True)):
        print(f"Complete runs, for  report --run:  {format_number_ranges(complete_numbers)}")

    if complete_numbers or not describe_incomplete_shards(shards):
        print_contents(output_directory)

    report_path = output_directory / "report.html"
    if describe_incomplete_shards(shards):
        print("To resume shards that are no longer running, run or submit the same command again.")
    elif report_path.exists() and all(
        report_path.stat().st_mtime >= shard.path.stat().st_mtime for shard in shards
    ):
        print(f"The report is up to date: {report_path}")
    else:
        print(f"Finish with:  wxverify report {shlex.quote(str(output_directory))}")
