"""Open the sources of a recipe, and select the variables and fields that are compared with each truth."""

from collections.abc import Callable, Collection
from dataclasses import replace

from verify.core.case_index import NO_LEAD
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, format_list
from verify.core.fields import Field
from verify.core.level_names import is_height_name
from verify.core.variable_names import is_different_quantity, is_related, suggest_variable
from verify.core.wind_names import add_wind_components
from verify.pairing.derived.variables import (
    add_derived_variables,
    collect_derivations,
    describe_derivations,
    list_input_names,
)
from verify.pairing.stations.blocklist import Blocklist
from verify.pairing.stations.screening import screen_truths
from verify.pairing.wind import derive_wind_fields
from verify.recipe.cyclones import CycloneConfig, CycloneKeys
from verify.recipe.pairing import LEAD_ZERO, TRUTH, PairingKeys, format_analysis_name, format_reforecast_name
from verify.sources.formats.tables.arrays import check_distinct_columns
from verify.sources.opening import OpenedSource, open_source

VARIABLE_MISSING = DiagnosticType(
    "variable_missing", "dropped", "{source} lacks this variable, and is excluded from it"
)
ANALYSIS_MISSING = DiagnosticType(
    "analysis_missing", "paired", "{analysis} lacks this variable, so {source} is scored against {truth}"
)
ANALYSIS_USED = DiagnosticType("analysis_used", "paired", "{source} is scored against its own analysis")


def _describe_remedy(expected: list[str], available: list[str], source: str) -> str:
    if all(is_different_quantity(name, other) for name in expected for other in available):
        return f"These are different physical quantities. Give files that hold {format_list(expected)}."
    target = expected[0] if len(expected) == 1 else "name in the truth"
    return (
        "Only if it holds the same physical quantity under another name, add  "
        f"rename: {{name in the file: {target}}}  under {source}."
    )


def select_variables(sources: dict[str, OpenedSource], recipe: PairingKeys) -> list[str]:
    """Return the variables to verify, after checking that a truth and a forecast have each."""
    truth, forecasts = sources[TRUTH], [sources[name] for name in recipe.forecasts]
    truths = [sources[key] for key in list_truth_keys(recipe)]
    forecast_variables = [name for forecast in forecasts for name in forecast.variable_names]
    shared_variables = [name for name in truth.variable_names if name in forecast_variables]
    # Fields without a time, such as orography, are included in many files and are not forecasts.
    variables = (
        recipe.variables or [name for name in shared_variables if name in truth.fields] or shared_variables
    )
    if not recipe.variables and (assigned := _list_assigned_variables(recipe)):
        variables = list(dict.fromkeys([*([] if recipe.truth.variables else variables), *assigned]))
    for variable in variables:
        for candidates, names in (
            (truths, [name for t in truths for name in t.variable_names]),
            (forecasts, forecast_variables),
        ):
            if variable not in names:
                raise InputError(
                    f'{format_list(candidate.label for candidate in candidates)}: no variable "{variable}". '
                    f"{suggest_variable(variable, names)} {_describe_remedy([variable], names, 'the source')}"
                    f"{describe_derivations(variable, recipe)}"
                )
        if not any(
            variable in sources[key].variable_names and is_assigned(variable, key, recipe)
            for key in list_truth_keys(recipe)
        ):
            raise InputError(
                f'variables: no truth that has "{variable}" lists it under its own key  variables. '
                "Add it to one, or remove it from the run."
            )
    for name, forecast in zip(recipe.forecasts, forecasts, strict=True):
        if not set(forecast.variable_names) & set(variables):
            raise InputError(
                f"{forecast.label} holds {format_list(forecast.variable_names)}, but "
                f"{format_list(variables or truth.variable_names)} of the truth is to be verified. "
                f"{_describe_remedy(variables or truth.variable_names, forecast.variable_names, name)}"
            )
    for key, source in sources.items():
        for variable in variables:
            if variable in source.errors and is_assigned(variable, key, recipe):
                raise source.errors[variable]
    return variables


def _list_assigned_variables(recipe: PairingKeys) -> list[str]:
    return [name for source in recipe.sources.values() for name in source.variables]


def is_assigned(variable: str, source_key: str, recipe: PairingKeys) -> bool:
    """Return whether the source's own key `variables` is absent or includes `variable`."""
    names = (recipe.truth if source_key == TRUTH else recipe.sources[source_key]).variables
    return not names or any(is_related(name, variable) for name in names)


def list_unsplit_variables(truth: OpenedSource, forecast_arrays: Collection[str]) -> list[str] | None:
    """Return the truth's variables with names such as z500 intact, if a forecast has one of those arrays.

    A variable with a name such as u100, which alone would denote a height, keeps its levels.
    """
    if truth.level_arrays.keys().isdisjoint(forecast_arrays):
        return None
    names = []
    for variable in (name for name in truth.variable_names if name in truth.fields or name in truth.errors):
        arrays = [array for array, owner in truth.level_arrays.items() if owner == variable]
        names += arrays if arrays and not any(map(is_height_name, arrays)) else [variable]
    return names


def open_sources(
    recipe: PairingKeys, open_source: Callable[..., OpenedSource] = open_source
) -> dict[str, OpenedSource]:
    """Open all sources of `recipe`, keyed by name. The key of the first truth is always "truth"."""
    if isinstance(recipe, CycloneKeys) and recipe.scores_cyclones:
        from verify.pairing.cyclones.storm_fields import open_storm_sources

        return open_storm_sources(recipe, recipe.cyclones or CycloneConfig.model_validate({}))
    (name, source), *others = recipe.sources.items()
    assigned = _list_assigned_variables(recipe)
    requested = recipe.variables or (assigned if source.variables else None)
    requested = requested and list(dict.fromkeys([*requested, *recipe.condition_variables]))
    truth = open_source(name, source, requested and add_wind_components(requested), is_truth=True)
    variables = requested or list(
        dict.fromkeys([*truth.variable_names, *assigned, *recipe.condition_variables])
    )
    opened = {TRUTH: truth} | {
        name: open_source(name, source, add_wind_components(variables), is_truth=name in recipe.truth_sources)
        for name, source in others
    }
    arrays = [array for name in recipe.forecasts for array in opened[name].level_arrays]
    if requested is None and (unsplit := list_unsplit_variables(truth, arrays)):
        variables = list(dict.fromkeys([*unsplit, *assigned, *recipe.condition_variables]))
        opened = {
            key: open_source(name, source, add_wind_components(variables), is_truth=opened[key].is_truth)
            for key, (name, source) in zip(opened, recipe.sources.items(), strict=True)
        }
        truth = replace(opened[TRUTH], variable_names=unsplit)
    blocklist = Blocklist(recipe.quality_control.blocklist)
    wind_frames = dict(zip(opened, (source.wind_frame for source in recipe.sources.values()), strict=True))
    derivations = collect_derivations(recipe)
    for key, (name, source) in zip(list(opened), recipe.sources.items(), strict=True):
        # Inputs are requested only from a source that lacks a derived variable and has them.
        if input_names := list_input_names(opened[key], derivations):
            with_inputs = list(dict.fromkeys([*add_wind_components(variables), *input_names]))
            opened[key] = open_source(name, source, with_inputs, is_truth=opened[key].is_truth)
    derived = {
        key: add_derived_variables(source, derivations, wind_frames[key])
        for key, source in screen_truths(opened, list_truth_keys(recipe), blocklist).items()
    }
    completed = derive_wind_fields(derived, wind_frames, variables)
    if requested is None:
        # Derived variables are verified only if the recipe lists them.
        completed[TRUTH] = replace(completed[TRUTH], variable_names=truth.variable_names)
    return completed


def list_truth_keys(recipe: PairingKeys) -> list[str]:
    """Return the keys of the truths in the result of `open_sources`."""
    return [TRUTH, *list(recipe.truths)[1:]]


def collect_compared_fields(
    variable: str,
    truth_key: str,
    sources: dict[str, OpenedSource],
    recipe: PairingKeys,
) -> list[Field]:
    """Return the truth, the forecasts that have `variable`, their analyses and reforecasts, in that order."""
    truth, forecasts, analyses = _require_single_member(sources[truth_key].fields[variable]), [], []
    for name in recipe.forecasts:
        if variable not in sources[name].fields:
            VARIABLE_MISSING.record_diagnostic(variable, source=name)
            continue
        forecasts.append(sources[name].fields[variable])
        check_distinct_columns(truth, forecasts[-1])
        if truth_key != TRUTH or name not in recipe.analyses:
            continue
        if recipe.analyses[name] == LEAD_ZERO:
            analysis = _extract_lead_zero(forecasts[-1])
        else:
            analysis = sources[format_analysis_name(name)].fields.get(variable)
        if analysis is None:
            ANALYSIS_MISSING.record_diagnostic(
                variable, analysis=format_analysis_name(name), source=name, truth=truth.source
            )
        else:
            analyses.append(_require_single_member(analysis))
            ANALYSIS_USED.record_diagnostic(variable, source=name)
    reforecasts = (sources.get(format_reforecast_name(forecast.source)) for forecast in forecasts)
    return [
        truth,
        *forecasts,
        *analyses,
        *(s.fields[variable] for s in reforecasts if s and variable in s.fields),
    ]


def _extract_lead_zero(forecast: Field) -> Field | None:
    if forecast.leads[0] or forecast.accumulation_period is not None or forecast.period_variants:
        return None
    if forecast.member_count > 1:
        raise InputError(
            f"{forecast.origin}: {forecast.source} has {forecast.member_count} members at lead 0, "
            "but an analysis has one. Give the analysis's files under  analyses."
        )
    return replace(forecast, source=format_analysis_name(forecast.source), leads=NO_LEAD)


def _require_single_member(truth: Field) -> Field:
    if truth.member_count > 1:
        raise InputError(
            f'{truth.origin}: "{truth.variable}" has {truth.member_count} members, but a truth has one. '
            f"Add  members: {truth.member_names[0] if truth.member_names else 0}  under {truth.source}."
        )
    return truth
