"""The `wxverify demo` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import verify
from verify.cli.run import OutOption
from verify.cli.summary import print_summary
from verify.cli.verbosity import VerboseOption


def demo(
    out: OutOption = Path("wxverify-demo"),
    nowcast: Annotated[
        bool, typer.Option("--nowcast", help="Radar rain and three nowcasts of it, with all figures.")
    ] = False,
    verbose: VerboseOption = 0,
) -> None:
    """Make synthetic weather and forecasts of it, and verify them. Needs no network."""
    if nowcast:
        from verify.cli.demos.nowcast import write_demo
    else:
        from verify.cli.demos.medium_range import write_demo

    print(f"Making synthetic weather in {out / 'data'}", file=sys.stderr)
    recipe = write_demo(out)
    print_summary(verify.run(recipe, out, progress=True))
    print(f"{'Recipe:':8}{recipe}  (copy it for your own data)")
