"""Station reports that quality control excluded, in the form that the store keeps."""

from dataclasses import dataclass

from verify.core.diagnostics import Diagnostic, DiagnosticType
from verify.core.errors import format_list

REPORTS_REJECTED = DiagnosticType(
    "reports_rejected",
    "dropped",
    '{count} {noun} of "{name}" in {source} rejected ({reason}: {detail}) at {stations}; see '
    "tables/rejected_observations.csv",
)


@dataclass(frozen=True)
class RejectedReports:
    """The reports of one variable that one check excluded. The lists hold one entry for each report."""

    source: str
    variable: str  # as reported: a rejected wind component also removes the speed derived from it
    units: str | None  # of `values`
    reason: str  # the check's identifier, such as "physical_limits"
    detail: str  # the criterion, as shown in reports
    stations: list[str]
    times: list[int]  # seconds since 1970
    levels: list[float]  # hPa; infinite for a variable with no level
    values: list[float]


def describe_rejection(rejection: RejectedReports, variable: str) -> Diagnostic:
    count = len(rejection.values)
    return REPORTS_REJECTED.make_diagnostic(
        variable,
        count=count,
        noun="report" if count == 1 else "reports",
        name=rejection.variable,
        source=rejection.source,
        reason=rejection.reason.replace("_", " "),
        detail=rejection.detail,
        stations=format_list(dict.fromkeys(rejection.stations), 3),
    )
