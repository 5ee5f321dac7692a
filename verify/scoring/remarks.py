"""Sentences below the title of a scorecard that qualify its scores."""

from collections.abc import Iterator

import pandas as pd

from verify.core.auxiliary import CLIMATOLOGY
from verify.core.errors import format_list
from verify.metrics.probabilistic import is_probabilistic
from verify.recipe.climatology import StoredClimatologyConfig
from verify.recipe.schema import Recipe
from verify.store.manifest import StoredVariable


def describe_pairing(variables: list[StoredVariable]) -> Iterator[str]:
    with_own_analyses = [variable for variable in variables if variable.own_analyses]
    for system in dict.fromkeys(system for variable in with_own_analyses for system in variable.own_analyses):
        names = [variable.name for variable in with_own_analyses if system in variable.own_analyses]
        is_all_variables = len(names) == sum(
            variable.truth == with_own_analyses[0].truth and system in variable.availability
            for variable in variables
        )
        truth_clause = f' in place of "{with_own_analyses[0].truth}"' if with_own_analyses[0].truth else ""
        variable_clause = "" if is_all_variables else f", for {format_list(names, 6)}"
        yield f"{system} is scored against its own analysis{truth_clause}{variable_clause}."


def describe_accumulation_periods(variables: list[StoredVariable]) -> Iterator[str]:
    periods = dict.fromkeys(f"{variable.name} {variable.window}" for variable in variables if variable.window)
    if periods:
        yield f"Scored values: {format_list(periods, 6)}."
    # A wind component is listed by each variable that is derived from it.
    rejected = {
        (record.source, record.variable, *report)
        for variable in variables
        for record in variable.rejections
        for report in zip(record.stations, record.times, record.levels, record.values, strict=True)
    }
    if rejected:
        noun = "report" if len(rejected) == 1 else "reports"
        yield f"Quality control rejected {len(rejected):,} station {noun}."


def describe_infinite_values(variables_by_system: dict[str, list[str]]) -> Iterator[str]:
    for system, variables in variables_by_system.items():
        names = format_list(dict.fromkeys(variables), 6)
        yield f"{system} has infinite values in {names}, which are not scored."


def describe_baseline(recipe: Recipe, scores: pd.DataFrame) -> Iterator[str]:
    if recipe.baseline != CLIMATOLOGY or CLIMATOLOGY in recipe.forecasts:
        return
    names = {
        score.metric.name
        for request in recipe.requests
        for score in request.scores
        if is_probabilistic(score.statistic)
    }
    if isinstance(recipe.climatology, StoredClimatologyConfig) and scores["metric"].isin(names).any():
        yield "Probabilistic metrics have no skill score, because a stored climatology has no distribution."
