"""The `wxverify report` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import verify
from verify.cli.run import PeriodOption, SameSourceOption
from verify.cli.summary import print_summary
from verify.cli.tuning import start_card_renderer
from verify.cli.verbosity import VerboseOption


def _make_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def _split_list(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]


TEST_HELP = (
    "spectral-ratio, bootstrap, spectral, ar2, stationary-bootstrap, circular-bootstrap, cluster-bootstrap "
    "or block-permutation."
)


def report(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory of a run.")],
    baseline: Annotated[str | None, _make_option("NAME", "Another of the systems that were summed.")] = None,
    period: PeriodOption = None,
    out: Annotated[Path | None, _make_option("OTHER", "Write the outputs there, and only read DIR.")] = None,
    same_source: SameSourceOption = None,
    strata: Annotated[
        str | None, _make_option("LIST", "Any of season,month,year,year_month,init_hour,valid_hour.")
    ] = None,
    test: Annotated[str | None, _make_option("NAME", TEST_HELP)] = None,
    block: Annotated[int | None, _make_option("N", "Initial times in a resampled block.")] = None,
    clusters: Annotated[str | None, _make_option("KIND", "day or event, for the cluster bootstrap.")] = None,
    multiplicity: Annotated[str | None, _make_option("NAME", "benjamini-hochberg, holm or none.")] = None,
    levels: Annotated[str | None, _make_option("LIST", "Confidence levels, such as 68,95,99.7.")] = None,
    layout: Annotated[
        str | None, _make_option("NAME", "Card layout: operational, heatmap or league.")
    ] = None,
    across: Annotated[
        str | None, _make_option("NAME", "Card columns: region, or strata like season.")
    ] = None,
    formats: Annotated[str | None, _make_option("LIST", "Card formats besides PNG: pdf,svg,md,tex.")] = None,
    figures: Annotated[
        str | None, _make_option("LIST", "all, none, or some such as scores,spectra,roc.")
    ] = None,
    studies: Annotated[
        str | None, _make_option("LIST", "Replaces the recipe's studies, such as robustness,groups.")
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Report an incomplete run, and mark it as partial.")
    ] = False,
    run: Annotated[
        str | None, _make_option("ID", "latest, or a number from status. Default: the last complete run.")
    ] = None,
    verbose: VerboseOption = 0,
) -> None:
    """Recompute scores, significance tests and figures from the stored sums alone."""
    selection = {"baseline": baseline, "period": _split_list(period), "strata": _split_list(strata)}
    significance = {"test": test, "block": block, "clusters": clusters, "multiplicity": multiplicity}
    card = {"layout": layout, "across": across, "formats": _split_list(formats)}
    outputs = {"card": card, "figures": _split_list(figures), "studies": _split_list(studies)}
    with start_card_renderer():
        result = verify.report(
            output_directory,
            out=out,
            same_source=same_source,
            partial=partial,
            run=run,
            levels=_split_list(levels),
            **selection,
            **significance,
            **outputs,
        )
    print_summary(result)
