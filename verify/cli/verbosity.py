"""The `--verbose` option, which prints the project's log records on standard error."""

import logging
from typing import Annotated

import typer

# Other libraries' loggers stay silent, because they can print URLs with credentials.
LOGGER_NAMES = ("verify", "regions", "scorecards")
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


def configure_logging(context: typer.Context, verbosity: int) -> int:
    """Print INFO records if `verbosity` is 1, and DEBUG records too if it is higher, for one command."""
    if not verbosity:
        return verbosity
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    previous_levels = {logger: logger.level for logger in map(logging.getLogger, LOGGER_NAMES)}
    for logger in previous_levels:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO if verbosity == 1 else logging.DEBUG)

    def restore_loggers() -> None:
        for logger, level in previous_levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)

    context.call_on_close(restore_loggers)
    return verbosity


VerboseOption = Annotated[
    int,
    typer.Option(
        "--verbose",
        "-v",
        count=True,
        callback=configure_logging,
        show_default=False,
        help="Log each step. Give it twice to log each block too.",
    ),
]
