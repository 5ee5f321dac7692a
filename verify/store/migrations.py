"""Migrations that are applied in memory when a manifest of an earlier release is read."""

import re
from dataclasses import replace

from verify.core.diagnostics import Diagnostic

# Release 0.1.0 stored only the text of a diagnostic. These patterns match its wording for the codes that
# scoring depends on, so they must not follow later changes to the templates.
LEGACY_DIAGNOSTIC_PATTERNS = {
    "metric_skipped": re.compile(r"(?P<metric>\S+) is skipped: (?P<reason>.*)"),
    "cases_dropped": re.compile(
        r"(?P<dropped_count>\d+) of (?P<total_count>\d+) fields are dropped for all systems "
        r"because (?P<source>.+) lacks them \("
    ),
}
INTEGER_FIELDS = ("dropped_count", "total_count")


def migrate_diagnostic(diagnostic: Diagnostic) -> Diagnostic:
    """Recover the code and fields of a diagnostic from release 0.1.0. Others are returned unchanged."""
    if diagnostic.code:
        return diagnostic
    for code, pattern in LEGACY_DIAGNOSTIC_PATTERNS.items():
        if match := pattern.match(diagnostic.text):
            fields = {
                name: int(text) if name in INTEGER_FIELDS else text
                for name, text in match.groupdict().items()
            }
            return replace(diagnostic, code=code, fields=fields)
    return diagnostic
