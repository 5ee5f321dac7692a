"""Prints the summary at the end of a command, and sets the exit status from the gates."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from verify.reporting.notebook import Result

MAX_PRINTED_NOTES, MAX_PRINTED_FAILURES = 8, 50
EXIT_GATE_FAILED = 3


def print_summary(result: "Result") -> None:
    for remark in result.remarks:
        print(remark)
    for note in result.notes[:MAX_PRINTED_NOTES]:
        print(f"note: {note}")
    if len(result.notes) > MAX_PRINTED_NOTES:
        print(f"note: {len(result.notes) - MAX_PRINTED_NOTES} more are in the report")
    print(
        "\n".join(result.verdicts) or f"{len(result.scores):,} scores, with no baseline to compare them with"
    )
    _print_overall_index(result)
    if result.folder is not None:
        for label, name in (("Card", "scorecard.png"), ("Report", "report.html"), ("Scores", "scores.csv")):
            print(f"{label + ':':8}{result.folder / name}")
    if len(result.gates):
        _check_gates(result)


def _print_overall_index(result: "Result") -> None:
    from verify.scoring.overall import describe_coverage
    from verify.scoring.ranking import MIN_RANKED_SYSTEMS, describe_ranking

    for row in result.overall.dropna().to_dict("records"):
        estimate = f"{row['improvement']:+.3g}% (95% interval {row['lower']:+.3g} to {row['upper']:+.3g})"
        print(f"{row['system']}: overall improvement {estimate} over {describe_coverage(row)}")
    if len(result.ranking) >= MIN_RANKED_SYSTEMS:
        print(describe_ranking(result.ranking))


def _check_gates(result: "Result") -> None:
    failures = result.failures
    if not failures:
        print(f"All {len(result.gates):,} gated cells passed.")
        return
    for failure, rule in zip(failures[:MAX_PRINTED_FAILURES], result.gates["rule"].dropna(), strict=False):
        print(f"{failure} [rule: {rule}]", file=sys.stderr)
    counts = ", ".join(f"{rule} ({count:,})" for rule, count in result.failed_rules.items())
    print(f"Failed rules: {counts}", file=sys.stderr)
    message = f"wxverify: {len(failures):,} of {len(result.gates):,} gated cells failed."
    if len(failures) > MAX_PRINTED_FAILURES:
        message += " All are in tables/gates.csv."
    print(message, file=sys.stderr)
    sys.exit(EXIT_GATE_FAILED)
