"""The score of each group, the disparity ratio of each grouping, and the gate on that ratio."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from verify.core.diagnostics import Diagnostic, collect_diagnostics
from verify.core.errors import InputError, format_list
from verify.metrics.base import MetricSpec, Sums
from verify.recipe.gates import parse_limit
from verify.recipe.schema import Recipe
from verify.recipe.studies import GroupsConfig
from verify.scoring.curves import build_parameter_columns
from verify.scoring.gates import build_partial_failure, find_incomplete_cells, list_candidates, select_rows
from verify.scoring.results import ScoringResult
from verify.scoring.strata import ALL
from verify.significance.estimates import MIN_TIMES, SampleSums, ScoreEstimate
from verify.significance.tester import SignificanceTester
from verify.store.reader import Store
from verify.studies.groups.disparity import EPSILON, compute_disparity_interval, compute_disparity_ratio
from verify.studies.groups.grouping import Grouping, GroupingBuilder
from verify.studies.scope import (
    ROW_COLUMNS,
    SCORE_COLUMNS,
    StudyRow,
    iter_study_rows,
    list_oriented_scores,
    validate_metric_selection,
)

RATIO_COLUMNS = ["system", *ROW_COLUMNS, *SCORE_COLUMNS, "grouping"]
Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class GroupFindings:
    disparity: pd.DataFrame  # a row for each system, field, lead time, score and grouping
    groups: list[list[Record]]  # for each row of `disparity`, a record for each group
    limit: float  # the ratio below which a row is flagged
    gates: pd.DataFrame  # additional rows of `Result.gates`
    diagnostics: list[Diagnostic]


def run_groups_study(store: Store, result: ScoringResult, config: GroupsConfig) -> GroupFindings:
    recipe = result.recipe
    validate_metric_selection("groups", config.metrics, recipe)
    builder = GroupingBuilder(recipe, config)
    groupings: dict[str, list[Grouping]] = {}
    comparisons: list[tuple[Record, list[Record]]] = []
    with collect_diagnostics() as diagnostics:
        for row in iter_study_rows(store, recipe, config, "groups"):
            if row.variable.key not in groupings:
                groupings[row.variable.key] = builder.build_groupings(row.variable, row.largest_region_index)
            for spec in list_oriented_scores(row.variable, recipe, config.metrics):
                for grouping in groupings[row.variable.key]:
                    comparisons += _compare_groups(row, spec, grouping, recipe)
    if not any(groupings.values()):
        raise InputError(
            "studies: groups: there are no two groups to compare. Add  regions  or  strata  to the recipe, "
            "or  by: {terrain: [land, sea]}  to the study."
        )
    unsupported_metrics = set(config.metrics or ()) - {ratio["metric"] for ratio, _ in comparisons}
    if unsupported_metrics or not comparisons:
        names = format_list(sorted(unsupported_metrics) or ["any metric"])
        raise InputError(
            f"studies: groups: there is no ratio for {names}. "
            "Choose a metric such as rmse, crps or csi. A metric with a target value has no ratio, and one "
            "that can be negative needs a baseline."
        )
    disparity = pd.DataFrame([ratio for ratio, _ in comparisons])
    disparity["flagged"] = disparity["ratio"] < config.limit
    return GroupFindings(
        disparity,
        [groups for _, groups in comparisons],
        config.limit,
        _build_gates(disparity, config, result, store.incomplete_reason) if config.gate else pd.DataFrame(),
        list(dict.fromkeys(diagnostics)),
    )


def _estimate_group_scores(row: StudyRow, spec: MetricSpec, grouping: Grouping) -> dict[str, ScoreEstimate]:
    sum_by_group = partial(grouping.sum_by_group, lead_index=row.lead_index)
    estimates = {}
    for system, region_sums in row.get_sums(spec.statistic.key).items():
        sums = spec.statistic.prepare_for_pooling(region_sums.map_arrays(sum_by_group))
        sample = SampleSums.from_sums(sums, spec.statistic.find_informative(sums))
        estimates[system] = ScoreEstimate.from_score(sample, spec)
    return estimates


def _build_score_identifiers(row: StudyRow, spec: MetricSpec) -> Record:
    region_count = len(row.variable.regions)
    parameters = build_parameter_columns(spec, row.variable, len(row.variable.levels) * region_count)
    cell_index = row.level_index * region_count
    return {
        "metric": spec.metric.name,
        **{name: np.take(parameters[name], cell_index, mode="clip") for name in ("threshold", "window")},
        "options": spec.variant or None,
    }


def _compare_groups(
    row: StudyRow, spec: MetricSpec, grouping: Grouping, recipe: Recipe
) -> Iterator[tuple[Record, list[Record]]]:
    """Yield, for each system, the record of its disparity ratio and the records of its groups."""
    has_true_zero = spec.metric.bounds[0] >= 0
    if not isinstance(spec.metric.better, str) or not (has_true_zero or recipe.baseline):
        return
    estimates = _estimate_group_scores(row, spec, grouping)
    if recipe.baseline and recipe.baseline not in estimates:
        return
    baseline = estimates.pop(recipe.baseline) if recipe.baseline else None
    weight = grouping.sum_by_group(row.weight, row.lead_index).sum(axis=0)
    labels = np.array(grouping.labels, object)
    shared_identifiers = row.identifiers | _build_score_identifiers(row, spec) | {"grouping": grouping.name}
    tester = SignificanceTester(
        recipe.significance, row.variable.init_times, max_lead=row.variable.lead_times.max()
    )
    for system, estimate in estimates.items():
        compared = [estimate, baseline] if baseline else [estimate]
        pooled_sums = [item.sample.pooled for item in compared]
        values, measure = spec(pooled_sums[0]), _compute_measure(estimate, pooled_sums)
        informative_count = np.logical_or.reduce([item.sample.informative for item in compared]).sum(axis=1)
        is_counted = (informative_count >= MIN_TIMES) & ~np.isnan(measure)
        columns = {
            "group": labels,
            "n_times": estimate.sample.time_count,
            "sample_share": 100 * weight / weight.sum(),
            "value": values,
            "counted": is_counted,
        }
        if baseline:
            columns |= {"baseline_value": spec(pooled_sums[1]), "relative_skill": measure}
        summary = {"groups": is_counted.sum(), "worst_group": None, "best_group": None}
        summary |= dict.fromkeys(("ratio", "ratio_lower", "ratio_upper", "raw_ratio"), np.nan)
        if np.isfinite(ratio := compute_disparity_ratio(measure[is_counted])):
            orientation = 1 if baseline or spec.metric.better == "higher" else -1
            worst_first = labels[is_counted][np.argsort(measure[is_counted] * orientation)]
            lower, upper = compute_disparity_interval(_estimate_log_measure(compared, is_counted), tester)
            summary |= {
                "worst_group": worst_first[0],
                "best_group": worst_first[-1],
                "ratio": ratio,
                "ratio_lower": min(lower, ratio),
                "ratio_upper": max(upper, ratio),
                "raw_ratio": compute_disparity_ratio(values[is_counted]) if has_true_zero else np.nan,
            }
        identifiers = {"system": system} | shared_identifiers
        groups = [
            identifiers | {name: column[index] for name, column in columns.items()}
            for index in np.flatnonzero(weight)
        ]
        yield identifiers | summary, groups


def _compute_measure(estimate: ScoreEstimate, pooled_sums: list[Sums]) -> np.ndarray:
    """Return the score, or the relative skill if the baseline's sums follow in `pooled_sums`."""
    if len(pooled_sums) == 1:
        return estimate.compute(pooled_sums[0])
    # The lower limit gives two perfect scores a relative skill of 1.
    system, baseline = (np.maximum(estimate.compute_distance(sums), EPSILON**2) for sums in pooled_sums)
    return baseline / system


def _estimate_log_measure(estimates: list[ScoreEstimate], is_counted: np.ndarray) -> ScoreEstimate:
    """Return the logarithm of the counted groups' measure, as one score of the sums of all `estimates`."""
    joint_arrays = {
        f"{name}_{index}": values[:, is_counted]
        for index, estimate in enumerate(estimates)
        for name, values in vars(estimate.sample.sums).items()
    }

    def compute_log_measure(joint_sums: Sums) -> np.ndarray:
        separate_sums = [
            Sums(**{name: vars(joint_sums)[f"{name}_{index}"] for name in vars(estimate.sample.sums)})
            for index, estimate in enumerate(estimates)
        ]
        return np.log(np.clip(_compute_measure(estimates[0], separate_sums), EPSILON, 1 / EPSILON))

    sample = SampleSums.from_sums(Sums(**joint_arrays))
    return ScoreEstimate(sample, compute_log_measure, None, estimates[0].is_stepwise)


def _find_failed_rule(row: Any, config: GroupsConfig) -> tuple[str | None, str | None]:
    """Return the gate rule that a row of the disparity table fails and the reason, or two Nones."""
    if np.isnan(row.ratio):
        return "untested", f"no ratio by {row.grouping}: no two groups have {MIN_TIMES} initial times"
    interval = f"{row.ratio:.3g}, from {row.ratio_lower:.3g} to {row.ratio_upper:.3g}"
    reason = f"{row.worst_group} is served worst by {row.grouping}: ratio {interval}, below {config.limit:g}"
    if row.ratio_upper < config.limit:
        return "interval", reason
    if config.max_excess_loss != "none" and row.ratio < config.limit - parse_limit(config.max_excess_loss, 1):
        return "max_excess_loss", f"{reason} by more than {config.max_excess_loss}"
    if np.isnan(row.ratio_upper):
        return "untested", f"the ratio by {row.grouping} has no interval"
    return None, None


def _build_gates(
    disparity: pd.DataFrame, config: GroupsConfig, result: ScoringResult, incomplete_reason: str | None
) -> pd.DataFrame:
    rules, reasons = zip(*(_find_failed_rule(row, config) for row in disparity.itertuples()), strict=True)
    # Missing data remove a group from a ratio, or a row from `disparity`, so completeness is gated too.
    completeness = select_rows(result.completeness, config)
    is_gated = completeness["system"].isin(list_candidates(result.recipe)) & (completeness["stratum"] == ALL)
    frames = [
        disparity[RATIO_COLUMNS].assign(rule=rules, reason=reasons),
        find_incomplete_cells(completeness[is_gated], config),
        build_partial_failure(incomplete_reason),
    ]
    gates = pd.concat([frame for frame in frames if len(frame)], ignore_index=True)
    return gates.assign(gate="groups", passed=gates["reason"].isna())
