"""Evaluation of gates: pass or fail rules on the cells of the score table.

A gate uses each cell's unadjusted 95% interval, so that a larger scorecard cannot hide a regression.
A large error widens that interval, and a missing forecast leaves the sample. Further rules therefore
limit the measured loss and the fraction of missing data.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from verify.metrics.base import get_registered_metrics
from verify.metrics.conditions import WHOLE_SAMPLE
from verify.recipe.gates import GateConfig, GateLimits, parse_limit
from verify.recipe.schema import Recipe
from verify.scoring.completeness import KEYS, SHARES

# The keys of a gate that select cells, and the column that each one filters.
SELECTOR_COLUMNS = {
    "variables": "variable",
    "levels": "level",
    "regions": "region",
    "leads": "lead",
    "metrics": "metric",
    "thresholds": "threshold",
    "windows": "window",
    "strata": "stratum",
    "conditions": "condition",
    "truths": "truth",
}
CELL_KEYS = [*SELECTOR_COLUMNS.values(), "options"]
COLUMNS = [
    *["gate", "system", *CELL_KEYS, "margin", "gain", "gain_lower", "gain_upper", "passed", "reason", "rule"],
    *["value", "n_times", *SHARES],
]
# The fractions are ratios of float sums: exactly 1% must not exceed a limit of 1% by rounding.
FRACTION_TOLERANCE = 1e-9
DETECTION_METRIC = "detection_rate"


@dataclass(frozen=True, eq=False)
class Violation:
    """The rows of a table that fail one rule."""

    rule: str
    failed: pd.Series
    reason: str | pd.Series


def build_gate_table(
    scores: pd.DataFrame, recipe: Recipe, completeness: pd.DataFrame, incomplete_reason: str | None
) -> pd.DataFrame:
    """Return a row for each gated cell, and a failed row for each selector value that matches no cell."""
    frames = []
    if recipe.gates and not recipe.conditions:
        scores = scores.assign(condition=WHOLE_SAMPLE)
    for number, gate in enumerate(recipe.gates, start=1):
        gated_rows = _select_gated_rows(scores, gate)
        for system in gate.systems or list_candidates(recipe):
            fractions = completeness[completeness["system"] == system]
            cells = _evaluate_gate(gated_rows, _add_lost_storms(fractions, scores), system, gate, recipe)
            frames.append(cells.assign(gate=number, system=system))
            frames.append(_find_unscored_failures(scores, fractions, gate, recipe).assign(gate=number))
        frames.append(_find_unmatched_selectors(gated_rows, gate).assign(gate=number))
        frames.append(build_partial_failure(incomplete_reason).assign(gate=number))
    rows = [frame for frame in frames if len(frame)]
    table = pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()
    table = table.reindex(columns=[name for name in COLUMNS if name != "condition" or recipe.conditions])
    return table.assign(passed=table["reason"].isna())


def list_candidates(recipe: Recipe) -> list[str]:
    """Return the systems that a gate applies to if it has no key `systems`."""
    others = [name for name in (*recipe.forecasts, *recipe.blends) if name != recipe.baseline]
    return others or list(recipe.forecasts)


def build_partial_failure(incomplete_reason: str | None) -> pd.DataFrame:
    """Return one failed row if shards are missing, because their cases could contain any error."""
    return pd.DataFrame(
        [{"rule": "partial", "reason": f"partial result: {incomplete_reason}"}] if incomplete_reason else []
    )


def select_rows(table: pd.DataFrame, selector: object) -> pd.DataFrame:
    """Return the rows that match each key of `SELECTOR_COLUMNS` that both `selector` and `table` have."""
    selected = np.ones(len(table), bool)
    for key, column in SELECTOR_COLUMNS.items():
        if (names := getattr(selector, key, None)) is not None and column in table:
            selected &= table[column].isin(names).to_numpy()
    return table[selected]


def _select_gated_rows(scores: pd.DataFrame, gate: GateConfig) -> pd.DataFrame:
    oriented = [name for name, metric in get_registered_metrics().items() if metric.better is not None]
    return select_rows(scores[scores["metric"].isin(gate.metrics or oriented)], gate)


def _normalize_truth(table: pd.DataFrame) -> pd.DataFrame:
    """Replace an unnamed truth with an empty string, so that the column can be a join key."""
    return table.assign(truth=table["truth"].astype("string").fillna("").astype(str))


def _add_lost_storms(fractions: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Add the column `lost`: the share of the baseline's detected storms by which a system falls short.

    A lost storm leaves the sample of the errors, so a gate must count it as missing.
    """
    rates = scores[scores["metric"] == DETECTION_METRIC]
    if rates.empty:
        return fractions.assign(lost=0.0)
    reference = rates["baseline_value"].astype(float).fillna(1).mask(rates["system"] == rates["baseline"])
    lost = _normalize_truth(rates[[*KEYS, "condition"]]).assign(lost=1 - rates["value"] / reference)
    table = fractions.merge(lost, "left", [*KEYS, "condition"])
    return table.assign(lost=table["lost"].fillna(0).clip(lower=0))


def _evaluate_gate(
    gated_rows: pd.DataFrame, fractions: pd.DataFrame, system: str, gate: GateConfig, recipe: Recipe
) -> pd.DataFrame:
    """Return the cells of `system`, with the rules that each one fails."""
    # Cells that only other systems have count too: a missing field must not pass.
    rows = (
        gated_rows[CELL_KEYS]
        .drop_duplicates()
        .merge(gated_rows[gated_rows["system"] == system], "left", CELL_KEYS)
    )
    keys = [*KEYS[1:], "condition"]
    cell_fractions = _normalize_truth(rows[keys]).merge(fractions, "left", keys)
    rows = rows.assign(**{name: cell_fractions[name] for name in SHARES})
    lost = cell_fractions["lost"].mask(rows["metric"] == DETECTION_METRIC).fillna(0)
    rows["missing"] += lost * (1 - rows["missing"])
    note = (": " + rows["note"].astype("string")).fillna("")
    no_score = rows["value"].isna()
    violations = [Violation("no_score", no_score, "no score" + note)]
    if gate.compares_with_baseline(recipe.baseline):
        rows = rows.assign(margin=parse_limit(gate.margin or "0", rows["reference_scale"].abs()))
        violations += _check_gain(rows, gate, note)
    violations += _check_value(rows, gate)
    # A cell with no score is missing by definition; of the shares, only infinite values explain more.
    fractions_to_check = rows.assign(missing=rows["missing"].mask(no_score))
    for violation in check_completeness(fractions_to_check, gate):
        if violation.rule == "max_missing" and lost.any():
            cause = _format_numbers(100 * lost[lost > 0], ", with {:.3g}% of the storms lost")
            reason = pd.Series(violation.reason).add(cause, fill_value="")
            violation = replace(violation, reason=reason)
        violations.append(violation)
    return record_violations(rows, violations)


def _check_gain(rows: pd.DataFrame, gate: GateConfig, note: pd.Series) -> Iterator[Violation]:
    has_gain, margin = rows["gain"].notna(), rows["margin"]
    tested = has_gain & rows["p_value"].notna()
    yield Violation("no_baseline", rows["value"].notna() & ~has_gain, "nothing to compare with")
    yield Violation("untested", has_gain & ~tested, "untested" + note)
    worse = tested & ~(rows["gain_upper"] >= -margin)
    yield Violation("interval", worse, f"worse by more than {gate.margin}" if gate.margin else "worse")
    if gate.max_excess_loss != "none":
        limit = margin + parse_limit(gate.max_excess_loss, rows["reference_scale"].abs())
        reason = f"the measured loss exceeds the margin by more than {gate.max_excess_loss}"
        yield Violation("max_excess_loss", tested & ~worse & ~(rows["gain"] >= -limit), reason)
    if gate.mode == "non-inferiority":
        reason = f"the interval does not exclude a loss of more than {gate.margin or 0}"
        yield Violation("non-inferiority", tested & ~worse & ~(rows["gain_lower"] >= -margin), reason)


def _format_numbers(values: pd.Series, template: str) -> pd.Series:
    return values.map(template.format).astype("string")


def _check_value(rows: pd.DataFrame, gate: GateConfig) -> Iterator[Violation]:
    value, time_count = rows["value"], rows["n_times"]
    if gate.min_value is not None:
        reason = _format_numbers(value, f"the value {{:.6g}} is below {gate.min_value:g}")
        yield Violation("min_value", value < gate.min_value, reason)
    if gate.max_value is not None:
        reason = _format_numbers(value, f"the value {{:.6g}} is above {gate.max_value:g}")
        yield Violation("max_value", value > gate.max_value, reason)
    if gate.min_times is not None:
        reason = _format_numbers(time_count, f"{{:.0f}} initial times are fewer than {gate.min_times}")
        yield Violation("min_times", time_count < gate.min_times, reason)


def check_completeness(rows: pd.DataFrame, limits: GateLimits) -> Iterator[Violation]:
    """Apply the limits on missing and infinite data to a table that has the columns `SHARES`."""
    for column, key, template in (
        ("infinite", "max_infinite", "has infinite values at {:.3g}% of the truth's points"),
        ("missing", "max_missing", "has no finite value for {:.3g}% of the available sample"),
        ("missing_members", "max_missing_members", "lacks {:.3g}% of its ensemble members"),
        ("missing_truth", "max_missing_truth", "the truth lacks {:.3g}% of the period"),
    ):
        limit = getattr(limits, key)
        # Differences of weights leave a residue, but a weight of infinite values is exactly 0 or not.
        tolerance = 0.0 if column == "infinite" else FRACTION_TOLERANCE
        failed = rows[column] > parse_limit(limit, 1.0) + tolerance
        yield Violation(key, failed, _format_numbers(100 * rows[column][failed], f"{template}, over {limit}"))


def record_violations(rows: pd.DataFrame, violations: list[Violation]) -> pd.DataFrame:
    """Add the columns `rule` and `reason`, which list every rule that a row fails."""
    rules, reasons = np.full(len(rows), "", object), np.full(len(rows), "", object)
    for violation in violations:
        failed = violation.failed.to_numpy(bool)
        rules[failed] += f", {violation.rule}"
        reasons[failed] += "; " + pd.Series(violation.reason, rows.index).to_numpy(object)[failed]
    return rows.assign(
        rule=[text[2:] or None for text in rules], reason=[text[2:] or None for text in reasons]
    )


def find_incomplete_cells(fractions: pd.DataFrame, limits: GateLimits) -> pd.DataFrame:
    """Return the rows of the completeness table that fail a limit, with their rules and reasons."""
    rows = record_violations(fractions, list(check_completeness(fractions, limits))).dropna(subset="rule")
    return rows.assign(truth=rows["truth"].where(rows["truth"] != ""))


def _find_unscored_failures(
    scores: pd.DataFrame, fractions: pd.DataFrame, gate: GateConfig, recipe: Recipe
) -> pd.DataFrame:
    """Return failures at the leads, levels, regions and variables that gaps removed from all scores."""
    keys = ["variable", "truth", "level", "lead", "region"]
    scored = _normalize_truth(scores[keys].drop_duplicates())
    rows = select_rows(fractions, gate).merge(scored, "left", keys, indicator=True)
    variables = [
        name
        for name in rows["variable"].unique()
        if any(
            not gate.metrics or score.metric.name in gate.metrics for score in recipe.list_metric_specs(name)
        )
    ]
    return find_incomplete_cells(
        rows[(rows["_merge"] == "left_only") & rows["variable"].isin(variables)], gate
    )


def _find_unmatched_selectors(gated_rows: pd.DataFrame, gate: GateConfig) -> pd.DataFrame:
    failure = {"rule": "no_match", "reason": "no cell matches"}
    rows = [
        {column: name, **failure}
        for key, column in SELECTOR_COLUMNS.items()
        for name in getattr(gate, key) or ()
        if not (gated_rows[column] == name).any()
    ]
    return pd.DataFrame([failure] if gated_rows.empty and not rows else rows)


def describe_gate_failure(row: Mapping[Hashable, Any]) -> str:
    """Return a one-line description of a failed row of the gate table."""
    templates = {
        "level": "{:g} hPa",
        "threshold": "threshold {:g}",
        "window": "window {:g}",
        "truth": "against {}",
    }
    words = [
        templates.get(key, "{}").format(row[key]) for key in ("system", *CELL_KEYS) if pd.notna(row.get(key))
    ]
    sentence = f"gate {row['gate']}: {', '.join(word for word in words if word != 'all')}: {row['reason']}"
    if pd.notna(row["gain_upper"]):
        sentence += f" (gain {row['gain']:.3g}, from {row['gain_lower']:.3g} to {row['gain_upper']:.3g})"
    return sentence.replace(": : ", ": ")
