"""The wxverify command. Each subcommand imports its dependencies when it runs, so that help is fast."""

import sys

import typer

from verify.cli.check import check
from verify.cli.compare import compare
from verify.cli.demo import demo
from verify.cli.export_pairs import export_pairs
from verify.cli.export_wmo import export_wmo
from verify.cli.import_met import import_met
from verify.cli.merge import merge
from verify.cli.monitor import monitor
from verify.cli.prune import prune
from verify.cli.report import report
from verify.cli.run import run
from verify.cli.status import status
from verify.cli.submit import submit
from verify.cli.tuning import tune_process
from verify.core.credentials import register_credentials
from verify.core.errors import InputError, RunError

EXIT_FAILURE, EXIT_BAD_INPUT = 1, 2

app = typer.Typer(
    help="Verify weather forecasts: files in, a significance-marked scorecard out.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"max_content_width": 120},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, compare, check, run, report, monitor, merge, prune, submit, status):
    app.command()(command)
export_app = typer.Typer(help="Write data for other programs.", no_args_is_help=True, rich_markup_mode=None)
export_app.command("pairs")(export_pairs)
export_app.command("wmo")(export_wmo)
app.add_typer(export_app, name="export")
import_app = typer.Typer(
    help="Store the sums of other programs.", no_args_is_help=True, rich_markup_mode=None
)
import_app.command("met")(import_met)
app.add_typer(import_app, name="import")


def main() -> None:
    tune_process()
    register_credentials(sys.argv)
    try:
        app(prog_name="wxverify")
    except (InputError, RunError) as error:
        print(f"wxverify: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILURE)
