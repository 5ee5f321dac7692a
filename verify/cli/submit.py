"""The `wxverify submit` command."""

import shlex
from typing import Annotated

import typer

from verify.cli.run import OutOption, RecipePath
from verify.cli.verbosity import VerboseOption
from verify.core.errors import InputError
from verify.engine.progress import format_size, format_time_span


def submit(
    recipe: RecipePath,
    out: OutOption,
    time: Annotated[str, typer.Option(metavar="LIMIT", help="The maximum time limit of a job.")] = "2h",
    shards: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10_000, help="Default: enough for the time limit.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Cores for each shard. Default: up to 8.")
    ] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Memory for each shard.")] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="slurm|pbs", help="Default: the one that is installed.")
    ] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="The partition or queue.")] = None,
    account: Annotated[str | None, typer.Option(metavar="NAME", help="The account to charge.")] = None,
    directive: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="One more directive, such as --qos=long.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the scripts; change nothing.")] = False,
    verbose: VerboseOption = 0,
) -> None:
    """Submit a run to Slurm or PBS, as an array of shards and a report job that waits for them."""
    from verify.cli.batch.schedulers import SiteOptions
    from verify.cli.batch.sizing import estimate_resources
    from verify.cli.batch.submission import BATCH_DIRECTORY, Submission, choose_scheduler
    from verify.core.output_directory import OUTPUT_FILES, OutputDirectory
    from verify.engine.resources import parse_size
    from verify.engine.runner import build_jobs, build_manifest
    from verify.recipe.loading import load_recipe
    from verify.scoring.strata import load_stratifications
    from verify.store.manifest import SUMS_DIRECTORY

    scheduler, site = choose_scheduler(batch), SiteOptions(queue, account, tuple(directive or ()))
    time_limit, memory_bytes = _parse_time_limit(time), parse_size(memory) if memory else None
    OutputDirectory(out).check_overwrite(OUTPUT_FILES)
    loaded_recipe = load_recipe(recipe)
    load_stratifications(loaded_recipe)  # an invalid label table would otherwise fail only the report job
    jobs = build_jobs(loaded_recipe, sums=None if dry_run else out / SUMS_DIRECTORY)
    sizing = estimate_resources(jobs, time_limit, shards, workers, memory_bytes)
    submission = Submission(recipe, out, scheduler, site, sizing)

    print(
        f"{format_size(sizing.bytes)} to read. Shards: {sizing.shards}, each with "
        f"{sizing.shard.cores} of a node's cores and {format_size(sizing.shard.memory)} "
        f"for about {format_time_span(sizing.shard_seconds)}."
    )
    if sizing.shard_seconds > time_limit:
        print("The estimate exceeds the time limit. Submit again to resume the shards after they stop.")
    if dry_run:
        for name, script in submission.scripts.items():
            print(f"\n# {out / BATCH_DIRECTORY / name}\n{script}", end="")
        return
    array_id, report_id = submission.submit_jobs(build_manifest(jobs, loaded_recipe, sizing.shards))
    print(
        f"Submitted the shards as job {array_id} and the report as job {report_id}. "
        f"Logs: {out / BATCH_DIRECTORY}"
    )
    print(f"Follow them with:  wxverify status {shlex.quote(str(out))}")


def _parse_time_limit(text: str) -> int:
    from verify.recipe.durations import parse_duration

    try:
        seconds = int(parse_duration(text).astype(int))
    except ValueError as error:
        raise InputError(f"time: {error}") from None
    if seconds < 60:
        raise InputError(f'time: "{text}" is too short for a job. Give at least one minute.')
    return seconds
