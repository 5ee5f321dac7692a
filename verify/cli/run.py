"""The `wxverify run` command, and the options that other commands share with it."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import verify
from verify.cli.summary import print_summary
from verify.cli.tuning import start_card_renderer
from verify.cli.verbosity import VerboseOption
from verify.core.errors import InputError
from verify.engine.signals import raise_on_signals

RecipePath = Annotated[
    Path, typer.Argument(metavar="RECIPE", help="A YAML file that names truth, forecasts and metrics.")
]
OutOption = Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="Cores to use. Default: all that are allowed.")
]
MemoryOption = Annotated[
    str | None, typer.Option(metavar="SIZE", help="The memory limit of all workers together, such as 8GB.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A dask.distributed scheduler's address or JSON file.")
]
ShardOption = Annotated[
    str | None, typer.Option(metavar="I/N", help="Sum only the I-th of N shards. Finish with: report DIR.")
]
PeriodOption = Annotated[
    str | None,
    typer.Option(
        "--period", metavar="PERIOD", help='FIRST,LAST, a year or month, all, "last 30d", or "valid 2020-06".'
    ),
]
SameSourceOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Combine the sums of this system, or truth, with those of its earlier paths."
    ),
]


def split_period(text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")


@raise_on_signals()
def run(
    recipe: RecipePath,
    out: OutOption,
    period: PeriodOption = None,
    same_source: SameSourceOption = None,
    workers: WorkersOption = None,
    memory: MemoryOption = None,
    scheduler: SchedulerOption = None,
    shard: ShardOption = None,
    verbose: VerboseOption = 0,
) -> None:
    """Verify a recipe's forecasts and draw the scorecard. Sums that are stored in DIR are reused."""
    if workers is not None and workers > 0:
        # By default zarrs decodes on every visible core.
        os.environ.setdefault("RAYON_NUM_THREADS", str(workers))
    options: dict[str, Any] = {"workers": workers, "memory": memory, "scheduler": scheduler, "progress": True}
    if shard is None:
        with start_card_renderer():
            result = verify.run(recipe, out, period=split_period(period), same_source=same_source, **options)
        print(*result.activity, sep="\n")
        print_summary(result)
        return
    if same_source:
        raise InputError("--same-source cannot be combined with --shard. Add it to the final report command.")
    verify.run_shard(recipe, out, shard, period=split_period(period), **options)
    print(f"Shard {shard} is done. When all are, finish with:  wxverify report {out}")
