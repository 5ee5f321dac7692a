"""Checks a recipe's `figures` section against the variables of a manifest.

A run calls this before it computes any sums, and a report calls it again because it can override `figures`.
"""

import numpy as np

from verify.core.case_index import NO_LEVEL, format_duration, format_time_range
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.recipe.durations import parse_lead
from verify.recipe.figures import CASE_SELECTORS, FiguresConfig, parse_case_time
from verify.store.manifest import StoredVariable


def validate_figure_selection(config: FiguresConfig, variables: list[StoredVariable]) -> None:
    """Raise `InputError` if `config` names anything that `variables` do not contain."""
    levels = [f"{level:g}" for variable in variables for level in variable.levels if level != NO_LEVEL]
    leads = [format_duration(lead) for variable in variables for lead in variable.lead_times]
    selections = {
        "variables": (config.variables, [variable.name for variable in variables]),
        "bins": (list(config.bins), [variable.name for variable in variables]),
        "regions": (config.regions, [name for variable in variables for name in variable.regions]),
        "systems": (config.systems, [name for variable in variables for name in variable.availability]),
        "levels": ([f"{level:g}" for level in config.levels], levels),
        "leads": ([format_duration(parse_lead(text)) for text in config.leads], leads),
    }
    for key, (requested, available) in selections.items():
        for name in (name for name in requested if name not in available):
            valid_values = list(dict.fromkeys(available))
            remedy = (
                f"Valid values: {format_list(valid_values) or 'none'}."
                if key in ("levels", "leads")
                else suggest_alternative(name, valid_values)
            )
            raise InputError(f'figures: {key}: "{name}" is not in this run. {remedy}')
    for name in (name for name in config.cases if name not in CASE_SELECTORS):
        inits = np.concatenate([variable.init_times for variable in variables])
        if parse_case_time(name) not in inits:
            raise InputError(
                f"figures: cases: {name} is not an initial time. Choose one from {format_time_range(inits)}."
            )
