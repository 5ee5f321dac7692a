"""The `wxverify merge` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import verify
from verify.cli.run import OutOption
from verify.cli.status import print_contents
from verify.cli.verbosity import VerboseOption


def merge(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Output directories to combine.")
    ],
    out: OutOption,
    same_source: Annotated[
        list[str] | None,
        typer.Option(metavar="truth", help="Accept truths that have unrelated paths and no field in common."),
    ] = None,
    verbose: VerboseOption = 0,
) -> None:
    """Combine the sums of other machines, systems or periods. The inputs are only read."""
    verify.merge(directories, out=out, same_source=same_source)
    print_contents(out)
    print(f"Write the scorecard with:  wxverify report {shlex.quote(str(out))}")
