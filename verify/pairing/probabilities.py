"""Prepare forecasts that give the probability of reaching a threshold instead of an amount."""

from dataclasses import replace
from functools import partial

import numpy as np

from verify.core.errors import InputError, suggest_alternative
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.kernels.elementwise import rescale_values
from verify.recipe.pairing import TRUTH, PairingKeys
from verify.sources.opening import OpenedSource


def prepare_probability_fields(
    sources: dict[str, OpenedSource], recipe: PairingKeys
) -> dict[str, OpenedSource]:
    """Scale probability fields to [0, 1], and give them the truth's units to prevent conversion."""
    sources = dict(sources)
    for system, thresholds in recipe.probabilities.items():
        if system not in recipe.forecasts:
            raise InputError(
                f'probabilities: "{system}" is not a forecast. '
                f"{suggest_alternative(system, recipe.forecasts)}"
            )
        forecast, fields = sources[system], dict(sources[system].fields)
        for variable in thresholds:
            for source in (forecast, sources[TRUTH]):
                if variable not in source.fields:
                    raise source.errors.get(variable) or InputError(
                        f'probabilities: {source.label} has no variable "{variable}". If it has another '
                        f"name there, add  rename: {{that name: {variable}}}  to the source."
                    )
            accumulation_period = _find_longest_period(sources, variable)
            fields[variable] = _convert_to_probability(
                fields[variable], sources[TRUTH].fields[variable], accumulation_period, recipe
            )
        sources[system] = replace(forecast, fields=fields)
    return sources


def _find_longest_period(sources: dict[str, OpenedSource], variable: str) -> np.timedelta64 | None:
    """Return the accumulation period to which pairing will convert all sources."""
    periods = [
        source.fields[variable].accumulation_period
        for source in sources.values()
        if variable in source.fields
    ]
    return max(
        (period for period in periods if isinstance(period, np.timedelta64)),
        key=lambda period: period.astype("m8[s]"),
        default=None,
    )


def _scale_batch(scale: float, batch: FieldBatch) -> FieldBatch:
    return replace(batch, values=rescale_values(batch.values, scale, 0))


def _convert_to_probability(
    field: Field, truth: Field, accumulation_period: np.timedelta64 | None, recipe: PairingKeys
) -> Field:
    factors = get_unit_conversion(field.units or "1", "1")
    if factors is None or field.member_count > 1:
        problem = f"is in {field.units}" if factors is None else f"has {field.member_count} members"
        raise InputError(
            f'{field.origin}: "{field.variable}" {problem}, but a probability is one field in 1 or %. '
            f"Remove {field.source} from  probabilities,  or state its units."
        )
    if (
        field.variable in recipe.window
        or field.period_variants
        or field.accumulation_period not in (None, accumulation_period)
    ):
        raise InputError(
            f'{field.origin}: probabilities of "{field.variable}" cannot be added up to another window. '
            f"Remove  window,  and declare their period with  accumulation  under {field.source}."
        )
    field = field if factors[0] == 1 else field.map_batches(partial(_scale_batch, factors[0]))
    units = recipe.units.get(field.variable) or truth.units
    return replace(field, units=units, accumulation_period=accumulation_period, cell_method=truth.cell_method)
