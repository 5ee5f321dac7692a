"""Diagnostics: typed records of what a run converted, matched, dropped or skipped.

A module declares each of its diagnostics once, as a `DiagnosticType`, and records it where it occurs.
The record goes to the innermost `collect_diagnostics` block. Code that reacts to a diagnostic tests
its `code` and `fields`, never its text.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

logger = logging.getLogger(__name__)

DiagnosticKind = Literal["paired", "converted", "regridded", "dropped", "skipped"]
FieldValue = str | int | float


@dataclass(frozen=True)
class Diagnostic:
    """One entry of `Result.notes`.

    Attributes:
        kind: The heading under which the report lists it.
        variable: The variable that it concerns, or an empty string for the whole run.
        text: The formatted message. It is stored, so that old stores keep their own wording.
        code: A stable identifier, or an empty string in a store written by release 0.1.0.
        fields: The values from which `text` was formatted.
    """

    kind: DiagnosticKind
    variable: str
    text: str
    code: str = ""
    fields: dict[str, FieldValue] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return f"{self.variable}: {self.text}" if self.variable else self.text


@dataclass(frozen=True)
class DiagnosticType:
    """The declaration of a diagnostic: its stable code, its kind and a `str.format` template."""

    code: str
    kind: DiagnosticKind
    template: str

    def make_diagnostic(self, variable: str, /, **fields: FieldValue) -> Diagnostic:
        """Return the diagnostic for `variable`, with the template filled from `fields`."""
        return Diagnostic(self.kind, variable, self.template.format(**fields), self.code, fields)

    def record_diagnostic(self, variable: str, /, **fields: FieldValue) -> None:
        """Make the diagnostic and add it to the active collector."""
        record_diagnostics(self.make_diagnostic(variable, **fields))


_collector: ContextVar[list[Diagnostic] | None] = ContextVar("diagnostics", default=None)


def record_diagnostics(*diagnostics: Diagnostic) -> None:
    """Log `diagnostics`, and add them to the innermost `collect_diagnostics` block, if there is one."""
    for diagnostic in diagnostics:
        logger.debug("%s: %s", diagnostic.kind, diagnostic)
    if (collected := _collector.get()) is not None:
        collected.extend(diagnostics)


@contextmanager
def collect_diagnostics(initial: Iterable[Diagnostic] = ()) -> Iterator[list[Diagnostic]]:
    """Yield a list that starts with `initial` and receives the diagnostics recorded inside the block.

    An enclosing block does not receive them. Do not `yield` from a generator inside the block, because
    the caller's diagnostics would then be collected too.
    """
    collected = list(initial)
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)
