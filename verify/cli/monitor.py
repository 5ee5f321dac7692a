"""The `wxverify monitor` command."""

import datetime
import sys
from pathlib import Path
from typing import Annotated

import typer

import verify
from verify.cli.run import PeriodOption, split_period
from verify.cli.summary import EXIT_GATE_FAILED
from verify.cli.verbosity import VerboseOption
from verify.core.errors import InputError

MAX_PRINTED_ALERTS = 50


def _parse_named_date(text: str) -> tuple[str, str]:
    name, _, date = text.rpartition("=")
    if not name.strip():
        raise InputError(f'--date: "{text}" has no name. Write it like  --date upgrade=2020-06-30.')
    return name, date


def monitor(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The output directory of runs.")],
    out: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="Write the outputs there, and only read DIR.")
    ] = None,
    period: PeriodOption = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another of the systems that were summed.")
    ] = None,
    date: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DATE", help="Replaces the recipe's named dates. Can be repeated."),
    ] = None,
    clock: Annotated[
        bool, typer.Option("--clock", help="Judge lateness against the clock, not the newest stored run.")
    ] = False,
    verbose: VerboseOption = 0,
) -> None:
    """Write the stored scores against date, and check for alerts. Exits with 3 if an alert is active."""
    from verify.reporting.monitor_files import describe_monitoring

    result = verify.monitor(
        output_directory,
        out,
        period=split_period(period) or "all",
        baseline=baseline,
        now=datetime.datetime.now(datetime.UTC) if clock else None,
        **({"dates": dict(map(_parse_named_date, date))} if date else {}),
    )
    active, directory = result.active_alerts, out or output_directory
    print(*describe_monitoring(result), sep="\n")
    print(f"Alerts: {len(active):,} active, {len(result.alerts) - len(active):,} earlier.")
    print(f"Page:   {directory / 'monitor.html'}")
    if active.empty:
        return
    for alert in active.iloc[::-1].head(MAX_PRINTED_ALERTS).to_dict("records"):
        print(
            "{system}, {variable}, {init:%Y-%m-%d %H:%M}: {message} [{kind}]".format(**alert), file=sys.stderr
        )
    print(f"wxverify: the active alerts are marked in {directory / 'tables/alerts.csv'}.", file=sys.stderr)
    sys.exit(EXIT_GATE_FAILED)
