"""Scores under conditions. The sums of each condition are scored like those of the whole sample."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from verify.core.diagnostics import DiagnosticType
from verify.core.errors import format_list
from verify.metrics.base import SAMPLE_KEY, MetricSpec
from verify.metrics.conditions import WHOLE_SAMPLE, Condition
from verify.recipe.schema import Recipe
from verify.scoring.completeness import KEYS, SHARES, build_completeness_table, measure_points
from verify.scoring.score_table import ScoreTableBuilder
from verify.scoring.strata import Stratum, select_case_sums
from verify.scoring.time_labels import TimeLabels
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums

# The value of `stratified_by` in the rows of a condition, which also keeps them out of the overall index.
CONDITION_KIND = "condition"
# Joins the names of a condition and a stratum until the table is built. A condition's name is printable.
LABEL_SEPARATOR = "\x1f"

CONDITION_SHARE = DiagnosticType(
    "condition_share", "paired", 'the condition "{name}" selects {percent:.3g}% of the scored points'
)
CONDITION_UNKNOWN = DiagnosticType(
    "condition_unknown",
    "dropped",
    'the condition "{name}" excludes {percent:.3g}% of the scored points, at which {source} is unknown',
)


def select_condition_sums(stored: VariableSums, condition: Condition) -> VariableSums | None:
    """Return the sums under `condition` with the keys of their statistics, or None if there are none."""
    prefix = condition.format_key("")
    sums = {
        (system, key.removeprefix(prefix)): values
        for (system, key), values in stored.sums.items()
        if key.startswith(prefix)
    }
    samples = {system: values for (system, key), values in sums.items() if key == SAMPLE_KEY}
    if not samples:
        return None
    weights = np.array([sample.weight for sample in samples.values()])
    is_scored = np.array([stored.sums[system, SAMPLE_KEY].weight > 0 for system in samples])
    # Systems from different runs differ here if the condition's variable has changed between the runs.
    differs = (is_scored & ~np.isclose(weights, weights.max(axis=0), rtol=1e-9, atol=0)).any(axis=0)
    if differs.any():
        for key, values in sums.items():
            sums[key] = values.map_arrays(np.copy)
            for name, array in vars(sums[key]).items():
                if (key[1], name) != (SAMPLE_KEY, "truth_weight"):
                    array[differs] = 0
    unmatched = differs if stored.unmatched is None else differs | stored.unmatched
    return replace(stored, sums=sums, unmatched=unmatched)


class ConditionScorer:
    """Adds the rows of all conditions to score tables, and measures their completeness for gates."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.point_fractions: dict[str, list[pd.DataFrame]] = defaultdict(list)  # by condition
        # For the current variable: the weight of all scored points, of the decided and of the selected ones.
        self.weights: dict[Condition, np.ndarray] = defaultdict(lambda: np.zeros(3))

    def add_variable(
        self,
        builders: list[ScoreTableBuilder],
        stored: VariableSums,
        scores: list[MetricSpec],
        strata: list[Stratum],
    ) -> None:
        """Add each condition's rows. Call this before the builders' own `add_variable`."""
        for number, condition in enumerate(self.recipe.list_conditions(stored.variable.name), start=1):
            if (subset := select_condition_sums(stored, condition)) is None:
                continue
            keys = {key for _, key in subset.sums}
            summed = [score for score in scores if score.statistic.key in keys]
            for index, stratum in enumerate(strata):
                labelled = replace(
                    stratum,
                    label=f"{condition.name}{LABEL_SEPARATOR}{stratum.label}",
                    kind=f"{stratum.kind} and {CONDITION_KIND}" if stratum.kind else CONDITION_KIND,
                )
                selected = select_case_sums(subset, stratum.case_mask)
                for builder in builders:
                    builder.add_stratum(selected, summed, labelled, number * len(strata) + index)
            if self.recipe.has_gates:
                self.point_fractions[condition.name] += _measure_points(stored, subset, self.recipe, strata)
            system = next(name for name, key in subset.sums if key == SAMPLE_KEY)
            sample, whole = subset.sums[system, SAMPLE_KEY], stored.sums[system, SAMPLE_KEY]
            self.weights[condition] += [whole.weight.sum(), sample.known.sum(), sample.weight.sum()]

    def report_shares(self, variable: str) -> None:
        """Record and reset the share of the points that each condition selects."""
        for condition, (total, known, selected) in self.weights.items():
            if not total:
                continue
            CONDITION_SHARE.record_diagnostic(
                variable, name=condition.name, percent=float(100 * selected / total)
            )
            if (unknown := float(1 - known / total)) > 1e-9:
                CONDITION_UNKNOWN.record_diagnostic(
                    variable, name=condition.name, percent=100 * unknown, source=condition.variable
                )
        self.weights.clear()

    def extend_completeness(
        self, whole: pd.DataFrame, variables: list[StoredVariable], stratifications: list[str | TimeLabels]
    ) -> pd.DataFrame:
        """Return the completeness table `whole` with the column `condition` and each condition's rows.

        A share is the larger of those in the subset and in the whole sample, because it is unknown whether
        the points of an absent field would have met the condition.
        """
        frames = [whole.assign(condition=WHOLE_SAMPLE)]
        for name, points in self.point_fractions.items():
            subset = build_completeness_table(variables, self.recipe, stratifications, points)
            shares = np.fmax(subset[SHARES], whole[SHARES])
            frames.append(pd.concat([subset[KEYS], shares], axis=1).assign(condition=name))
        return pd.concat(frames, ignore_index=True)


def _measure_points(
    stored: VariableSums, subset: VariableSums, recipe: Recipe, strata: list[Stratum]
) -> Iterator[pd.DataFrame]:
    """Yield the shares within `subset`. A case is observed if its condition is decided, even if not met."""
    decided = {}
    for (system, key), sample in subset.sums.items():
        if key == SAMPLE_KEY:
            whole = stored.sums[system, key]
            is_decided = (sample.known > 0) | (whole.weight == 0)
            decided[system, key] = whole.map_arrays(is_decided.__mul__)
    for shares, counts in zip(
        measure_points(subset, recipe, strata),
        measure_points(replace(stored, sums=decided), recipe, strata),
        strict=True,
    ):
        yield shares.assign(observed=counts["observed"])


def add_condition_column(table: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    """Split the labels of a builder's table into `stratum` and `condition`, if the recipe has conditions."""
    if not recipe.conditions or table.empty:
        return table
    labels = {
        label: label.split(LABEL_SEPARATOR, 1) if LABEL_SEPARATOR in label else (WHOLE_SAMPLE, label)
        for label in table["stratum"].unique()
    }
    conditions, strata = (
        table["stratum"].map({label: names[index] for label, names in labels.items()}) for index in (0, 1)
    )
    table = table.assign(stratum=strata)
    table.insert(list(table).index("truth") + 1, "condition", conditions)
    return table


def describe_conditions(variables: list[StoredVariable], recipe: Recipe) -> Iterator[str]:
    """Yield the remarks that define the conditions, and that name those on the verified variable itself."""
    ranges, circular = {}, {}
    for variable in variables:
        for condition in recipe.list_conditions(variable.name):
            if axes := variable.statistics.get(condition.sample_key):
                ranges[condition.name] = condition.describe_range(axes["condition"].units)
                if condition.variable == variable.name:
                    circular[condition.name] = variable.name
    if ranges:
        yield f"Conditions on the truth: {'; '.join(f'{name} is {text}' for name, text in ranges.items())}."
    if circular:
        yield (
            f"The scores of {format_list(dict.fromkeys(circular.values()))} under {format_list(circular)} "
            "are selected by their own observed value, which favours a forecast biased towards that range."
        )
