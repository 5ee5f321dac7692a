"""The exceptions that are reported without a traceback, and functions that format their messages."""

import difflib
from collections.abc import Iterable

from verify.core.credentials import redact_diagnostic


class InputError(ValueError):
    """An invalid recipe or input. The message names the file, the cause and the remedy.

    The command line prints the message and exits with status 2. URL credentials are redacted.
    """

    def __init__(self, message: str) -> None:
        super().__init__(redact_diagnostic(message))


class NothingToPairError(InputError):
    """The sources have no case to score. An `Evaluator` waits for further batches instead of failing."""


class RunError(RuntimeError):
    """A failure of the environment, such as a full disk. The message explains how to resume."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_diagnostic(message))


def format_list(names: Iterable[object], max_count: int = 12) -> str:
    """Join `names` with commas, and replace those beyond `max_count` by their number."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return (", ".join(texts[:max_count]) or "none") + suffix


def suggest_alternative(word: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name closest to `word`, or else lists them all."""
    by_lower_case = {name.lower(): name for name in valid_names}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f'Did you mean "{by_lower_case[nearest[0]]}"?'
    return f"Choose from: {format_list(by_lower_case.values(), 60)}."
