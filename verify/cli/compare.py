"""The `wxverify compare` command."""

from typing import Annotated

import typer

import verify
from verify.cli.run import MemoryOption, OutOption, WorkersOption
from verify.cli.summary import print_summary
from verify.cli.verbosity import VerboseOption
from verify.engine.signals import raise_on_signals


@raise_on_signals()
def compare(
    truth: Annotated[
        str, typer.Argument(metavar="TRUTH", help="A file, a directory, a URL, or a pattern in quotes.")
    ],
    baseline: Annotated[
        str, typer.Argument(metavar="BASELINE", help="A path as for TRUTH, or the word persistence.")
    ],
    forecasts: Annotated[
        list[str], typer.Argument(metavar="FORECAST...", help="A path as for TRUTH, one for each system.")
    ],
    out: OutOption,
    workers: WorkersOption = None,
    memory: MemoryOption = None,
    verbose: VerboseOption = 0,
) -> None:
    """Draw a scorecard from paths alone, and write the inferred recipe to DIR."""
    from verify.engine.recipe_inference import RECIPE_FILENAME, infer_recipe
    from verify.store.locking import get_directory_lock

    # The recipe file is written before the run starts, so it needs the lock too.
    with get_directory_lock(out).lock_run():
        recipe = infer_recipe(truth, baseline, forecasts, out, workers)
        result = verify.run(recipe, out, workers=workers, memory=memory, progress=True)
    print_summary(result)
    print(f"Recipe: {out / RECIPE_FILENAME}")
