"""The overall index: a weighted geometric mean of the error ratios of two systems.

With b and s the distances of the reference and the system from the perfect score in each cell, and
weights w that sum to 1, the improvement in percent is

    100 · (1 − exp(−Σ w · clip(ln(b / s), −ln 2, ln 2))).

The cells are summed at each initial time and tested as one series, so that the test is valid however the
cells are correlated. Cyclone scores must also pass the test that is clustered by storm.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from verify.core.diagnostics import DiagnosticType
from verify.core.errors import format_list
from verify.metrics.base import Metric
from verify.recipe.aggregation import IndexComponentConfig
from verify.recipe.schema import Recipe
from verify.scoring.comparison import ColumnValues
from verify.scoring.gates import SELECTOR_COLUMNS
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.log_ratio import LogRatio
from verify.significance.storm_clusters import ClusterRobustTest, get_storm_onsets
from verify.significance.tester import SignificanceTester
from verify.significance.time_masks import count_times

COLUMNS = [
    *["system", "baseline", "cells", "improvement", "lower", "upper", "p_value"],
    *["capped_cells", "variables", "metrics"],
]
MAX_LOG_RATIO = np.log(2)
# The default metrics of the index. They measure the whole error of a forecast, unlike a metric of one
# attribute (psd, brier_reliability) or of one kind of error (pod, far).
ACCURACY_METRICS = frozenset(
    {
        *["mae", "mse", "rmse", "vector_rmse", "direction_mae", "msess", "maess", "acc", "s1"],
        *["crps", "twcrps", "pooled_crps", "qs", "es", "vs", "brier", "bss", "rps", "rpss"],
        *["csi", "ets", "hss", "pss", "sedi", "f1", "fbeta", "fss", "seeps", "seeps_skill", "gerrity"],
        *["multiclass_hss", "multiclass_pss", "macro_csi", "macro_f1", "track_error", "intensity_error"],
    }
)

EMPTY_COMPONENT = DiagnosticType(
    "empty_index_component",
    "skipped",
    "overall[{index}] matches no cell that can be tested, so the overall index omits it; check its selectors",
)


class GroupKey(NamedTuple):
    """Cells of equal weight. Each component's weight is divided by variable, then by metric, then by cell."""

    component: int
    variable: str
    metric: str


@dataclass
class GroupSums:
    """The sums over the cells of one group, for one pair of systems."""

    key: GroupKey
    cell_count: int
    capped_count: int
    log_ratio: float
    inits: np.ndarray
    contributions: np.ndarray  # (init,): the contribution of each of `inits` to `log_ratio`
    storm_onsets: np.ndarray | None  # (init,): the cluster of each of `inits`, for cyclone scores


class OverallIndex:
    """Accumulates the index for each pair of systems, one score at a time."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.components = recipe.overall or [IndexComponentConfig.model_validate({})]
        names = {request.scores[0].metric.name for request in recipe.requests}
        self.default_metrics = names & ACCURACY_METRICS or names
        self.groups: dict[tuple[str, str], list[GroupSums]] = defaultdict(list)  # by (system, reference)
        self.max_lead = np.timedelta64(0, "s")

    def add_cells(
        self,
        metric: Metric,
        estimates: dict[str, ScoreEstimate],
        columns: ColumnValues,
        tester: SignificanceTester,
    ) -> None:
        """Add the selected cells of one score. `columns` identifies the cells of `estimates`."""
        if metric.is_stepwise or not isinstance(metric.better, str):
            return
        selections = {
            GroupKey(index, columns["variable"], metric.name): _select_cells(component, columns)
            for index, component in enumerate(self.components)
            if metric.name in (component.metrics or self.default_metrics)
        }
        if not any(selected.any() for selected in selections.values()):
            return
        if tester.max_lead is not None:
            self.max_lead = max(self.max_lead, tester.max_lead.astype("m8[s]"))
        for names in combinations(sorted(estimates), 2):
            pair = PairedEstimate(estimates[names[0]], estimates[names[1]])
            ratio = LogRatio.from_pair(pair)
            is_testable = ratio.is_defined & (count_times(pair.informative) >= pair.system.min_time_count)
            # A capped cell keeps its ratio of value to standard error.
            shrinkage = MAX_LOG_RATIO / np.maximum(np.abs(ratio.value), MAX_LOG_RATIO)
            is_cyclone_score = hasattr(pair.system.sample.sums, "storm_onset")
            for key, selected in selections.items():
                if (cells := selected & is_testable).any():
                    used = pair.used[cells].any(axis=0)
                    self.groups[names].append(
                        GroupSums(
                            key,
                            int(cells.sum()),
                            int((shrinkage[cells] < 1).sum()),
                            float(shrinkage[cells] @ ratio.value[cells]),
                            tester.inits[used],
                            ratio.sum_contributions(cells, shrinkage)[used],
                            get_storm_onsets(pair.system)[cells].min(axis=0)[used]
                            if is_cyclone_score
                            else None,
                        )
                    )

    def build_pairwise_table(self) -> pd.DataFrame:
        """Return the index of each system against each other one, in the recipe's order of systems."""
        matched = {group.key.component for groups in self.groups.values() for group in groups}
        for index in sorted(set(range(len(self.recipe.overall))) - matched):
            EMPTY_COMPONENT.record_diagnostic("", index=index)
        rows = []
        for (first, second), groups in self.groups.items():
            log_ratios, p_value = self._test_groups(groups)
            cell_count = sum(group.cell_count for group in groups)
            coverage = [
                sum(group.capped_count for group in groups),
                ", ".join(dict.fromkeys(group.key.variable for group in groups)),
                ", ".join(dict.fromkeys(group.key.metric for group in groups)),
            ]
            for *names, values in ((first, second, log_ratios), (second, first, -log_ratios[[0, 2, 1]])):
                rows.append([*names, cell_count, *(0 - 100 * np.expm1(-values)), p_value, *coverage])
        order = {name: index for index, name in enumerate(self.recipe.systems)}
        rows.sort(key=lambda row: [order.get(str(name), len(order)) for name in row[:2]])
        return pd.DataFrame(rows, columns=COLUMNS)

    def _test_groups(self, groups: list[GroupSums]) -> tuple[np.ndarray, float]:
        """Return the weighted mean log ratio with its lower and upper limit, and its p-value."""
        weights = self._compute_cell_weights(groups)
        inits, time_indices = np.unique(
            np.concatenate([group.inits for group in groups]), return_inverse=True
        )
        contributions = np.bincount(
            time_indices, np.concatenate([weights[group.key] * group.contributions for group in groups])
        )
        log_ratio = sum(weights[group.key] * group.log_ratio for group in groups)
        series = log_ratio + len(inits) * (contributions - contributions.mean())
        tester = SignificanceTester(self.recipe.significance, inits, max_lead=self.max_lead)
        result = tester.test_means(series[None])
        if onsets := [group.storm_onsets for group in groups if group.storm_onsets is not None]:
            # A recipe with a cyclone score has no other scores. Each time joins its oldest storm's cluster.
            labels = np.full(len(inits), np.inf)
            np.minimum.at(labels, time_indices, np.concatenate(onsets))
            clustered = ClusterRobustTest(tester, labels[None]).test_mean(
                np.array([log_ratio]), series[None], np.ones((1, len(inits)), bool)
            )
            result = result.combine_conservatively(clustered)
        return np.array([log_ratio, result.lower[0], result.upper[0]]), result.p_value[0]

    def _compute_cell_weights(self, groups: list[GroupSums]) -> dict[GroupKey, float]:
        cell_counts: Counter[GroupKey] = Counter()
        for group in groups:
            cell_counts[group.key] += group.cell_count
        metric_counts = Counter((key.component, key.variable) for key in cell_counts)
        variable_counts = Counter(component for component, _ in metric_counts)
        total_weight = sum(self.components[component].weight for component in variable_counts)
        return {
            key: self.components[key.component].weight
            / (total_weight * variable_counts[key.component] * metric_counts[key[:2]] * cell_count)
            for key, cell_count in cell_counts.items()
        }


def _select_cells(component: IndexComponentConfig, columns: ColumnValues) -> np.ndarray:
    selected = np.ones(len(columns["lead"]), bool)
    for key, column in SELECTOR_COLUMNS.items():
        if values := getattr(component, key, None):
            selected &= np.isin(np.asarray(columns.get(column), object), np.asarray(values, object))
    return selected


def select_baseline_rows(pairwise: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    return pairwise[pairwise["baseline"] == baseline].reset_index(drop=True)


def describe_coverage(row: Mapping[Any, Any]) -> str:
    """Name the cells that a row of the overall table covers."""
    metrics, variables = (format_list(row[name].split(", "), 6) for name in ("metrics", "variables"))
    text = f"{row['cells']:,} {'cell' if row['cells'] == 1 else 'cells'}: {metrics} of {variables}"
    if row["capped_cells"]:
        text += f"; {row['capped_cells']:,} capped at a factor of 2"
    return text
