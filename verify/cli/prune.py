"""The `wxverify prune` command."""

from pathlib import Path
from typing import Annotated

import typer

import verify
from verify.cli.run import PeriodOption, split_period
from verify.cli.verbosity import VerboseOption
from verify.engine.progress import format_size


def prune(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory of a run.")],
    system: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A system to discard. Can be repeated.")
    ] = None,
    period: PeriodOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be discarded.")] = False,
    verbose: VerboseOption = 0,
) -> None:
    """Discard the sums of systems, of a period, or with neither, those of data that later runs replaced."""
    summary = verify.prune(output_directory, system=system, period=split_period(period), dry_run=dry_run)
    verb = "Would discard" if dry_run else "Discarded"
    for name, count in summary.field_counts.items():
        print(f"{verb} the sums of {count:,} fields of {name}.")
    print(f"{verb} about {format_size(summary.byte_count)}." if summary.byte_count else "No sums match.")
