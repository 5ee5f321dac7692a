"""The `wxverify import met` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import verify
from verify.cli.run import OutOption
from verify.cli.summary import print_summary
from verify.cli.tuning import start_card_renderer
from verify.cli.verbosity import VerboseOption
from verify.core.errors import InputError


def _parse_selection(options: list[str]) -> dict[str, list[str]]:
    selection: dict[str, list[str]] = {}
    for option in options:
        column, _, value = (part.strip() for part in option.partition("="))
        if not value:
            raise InputError(f'select: "{option}" has no value. Write it like  --select VX_MASK=FULL.')
        selection.setdefault(column.upper(), []).append(value)
    return selection


def import_met(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help=".stat files, patterns or directories.")
    ],
    out: OutOption,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The MODEL with which the others are compared.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="LIST", help="Such as rmse,corr,csi. Default: a standard set.")
    ] = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Import only these lines. Repeat it for more values."),
    ] = None,
    own_analysis: Annotated[
        bool, typer.Option("--own-analysis", help="Each system was verified against its own analysis.")
    ] = False,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML with keys such as metrics, gates and strata.")
    ] = None,
    verbose: VerboseOption = 0,
) -> None:
    """Add the partial sums of MET 10 to 12 to a store, and write the scorecard of all that it has."""
    from verify.core.output_directory import OUTPUT_FILES, OutputDirectory
    from verify.recipe.loading import read_recipe_config

    keys: dict[str, Any] = read_recipe_config(recipe) if recipe else {}
    options = {"baseline": baseline, "metrics": metrics and [name.strip() for name in metrics.split(",")]}
    keys |= {key: value for key, value in options.items() if value}
    OutputDirectory(out).check_overwrite(OUTPUT_FILES)
    with start_card_renderer():
        keys |= {"select": _parse_selection(select or []), "own_analysis": own_analysis}
        summary = verify.import_met(paths, out, **keys)
        counts = ", ".join(f"{count:,} {line_type}" for line_type, count in summary.line_counts.items())
        print(f"Imported {counts} lines of {', '.join(summary.systems)}.")
        for note in summary.notes:
            print(f"note: {note}")
        result = verify.report(out)
    print_summary(result)
