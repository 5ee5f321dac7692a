"""The `wxverify export wmo` command."""

from pathlib import Path
from typing import Annotated

import typer

import verify
from verify.cli.verbosity import VerboseOption


def export_wmo(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory of a run.")],
    out: Annotated[Path, typer.Option(metavar="OTHER", help="The directory for the monthly files.")],
    centre: Annotated[
        str, typer.Option(metavar="CCCC", help="The WMO identifier of your centre, such as ecmf.")
    ] = "na",
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="One valid month. Default: all that are stored.")
    ] = None,
    system: Annotated[str | None, typer.Option(metavar="NAME", help="One system. Default: all.")] = None,
    verbose: VerboseOption = 0,
) -> None:
    """Write the monthly scores of WMO's exchange of deterministic verification. DIR is only read."""
    export = verify.export_wmo(output_directory, out, centre=centre, month=month, system=system)
    for note in export.notes:
        print(f"note: {note}")
    if centre == "na":
        print("note: the records have centre=na. Add  --centre CCCC  before you send them.")
    for path in export.paths:
        print(f"Wrote {path}")
