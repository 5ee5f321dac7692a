"""The `wxverify export pairs` command."""

from pathlib import Path
from typing import Annotated

import typer

import verify
from verify.cli.run import RecipePath
from verify.cli.verbosity import VerboseOption


def export_pairs(
    recipe: RecipePath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .parquet or .nc.")],
    truth: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the recipe's truths. Default: the first.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing FILE.")] = False,
    verbose: VerboseOption = 0,
) -> None:
    """Write the matched observations and forecasts of a recipe, after quality control."""
    verify.export_pairs(recipe, out, truth=truth, overwrite=overwrite)
    print(f"Wrote {out}")
