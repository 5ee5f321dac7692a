"""The recipe keys `coverage` and `forecast_gaps`, which change what counts as a missing value."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from regions.point_index import PointIndex
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError, suggest_alternative
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation_like
from verify.kernels.validity import MAX_VALID_MAGNITUDE, find_infinite
from verify.pairing.pairs import PairedFields
from verify.recipe.sampling import CoverageConfig, SamplingKeys
from verify.sampling.rasters import read_raster

GAPS_AS_DRY = DiagnosticType(
    "gaps_as_dry", "converted", "gaps in the forecasts count as dry, member by member"
)
OUTSIDE_COVERAGE = DiagnosticType(
    "outside_coverage", "dropped", "{percent:.3g}% of the points lie outside the coverage {origin}"
)


def apply_gap_rules(pairs: list[PairedFields], recipe: SamplingKeys) -> list[PairedFields]:
    """Return `pairs` with readers that fill forecast gaps and mask the truth, as `recipe` specifies."""
    dry_variables = _select_dry_variables(pairs, recipe)
    pairs = [_fill_forecast_gaps(pair) if pair.variable in dry_variables else pair for pair in pairs]
    return pairs if recipe.coverage is None else _apply_coverage(pairs, recipe.coverage)


def _select_dry_variables(pairs: list[PairedFields], recipe: SamplingKeys) -> list[str]:
    rule, variables = recipe.forecast_gaps, [pair.variable for pair in pairs]
    if isinstance(rule, dict):
        for name in rule:
            if name not in variables:
                raise InputError(
                    f'forecast_gaps: "{name}" is not a variable of this run. '
                    f"{suggest_alternative(name, variables)}"
                )
        return [name for name in rule if rule[name] == "dry"]
    if rule == "drop":
        return []
    for truth in (pair.truth for pair in pairs):
        if not _is_precipitation_like(truth):
            raise InputError(
                f'forecast_gaps: dry would set gaps in "{truth.variable}" to 0 {truth.units}. '
                "Restrict the rule to precipitation variables, as in  forecast_gaps: {rain: dry}."
            )
    return variables


def _is_precipitation_like(field: Field) -> bool:
    """Decide by units, and also by name for units such as m and m/s, which heights and winds share."""
    if not field.units:
        return True
    factors = get_unit_conversion(field.units, "mm") or get_unit_conversion(field.units, "mm/h")
    is_named = is_precipitation_like(field.variable)
    return factors is not None and bool(is_named or re.search("mm|cm|kg|in|milli", field.units.lower()))


def _fill_gaps_with_zero(batch: FieldBatch) -> FieldBatch:
    """Fill the gaps within a field. A field with no value at all was not forecast, and stays missing."""
    is_valid = np.abs(batch.values) < MAX_VALID_MAGNITUDE
    is_gap = ~is_valid & ~find_infinite(batch.values) & is_valid.any(axis=1, keepdims=True)
    return replace(batch, values=np.where(is_gap, 0, batch.values))


def _fill_forecast_gaps(pair: PairedFields) -> PairedFields:
    systems = {name: field.map_batches(_fill_gaps_with_zero) for name, field in pair.systems.items()}
    diagnostic = GAPS_AS_DRY.make_diagnostic(pair.variable)
    return replace(pair, systems=systems, notes=(*pair.notes, diagnostic))


def _mask_points(mask: np.ndarray, batch: FieldBatch) -> FieldBatch:
    return replace(batch, values=np.where(mask, batch.values, np.nan))


def _apply_coverage(pairs: list[PairedFields], coverage: CoverageConfig) -> list[PairedFields]:
    raster = read_raster([coverage.path], coverage.variable, "variable")

    def compute_coverage_mask(truth: Field) -> np.ndarray:
        covered = raster.value_lookup(PointIndex(truth.grid)) > 0
        if not covered.any():
            raise InputError(
                f"coverage: {raster.origin} is above 0 at no point of the {truth.grid}. "
                "Give a field that is 1 where the truth is reliable."
            )
        return covered

    masked_pairs = []
    for pair in pairs:
        mask = compute_coverage_mask(pair.truth)
        percent = float(100 * (1 - mask.mean()))
        notes = (
            *pair.notes,
            OUTSIDE_COVERAGE.make_diagnostic(pair.variable, percent=percent, origin=raster.origin),
        )
        apply_mask = partial(_mask_points, mask)
        reported = pair.reported and pair.reported.map_batches(apply_mask)
        masked_pairs.append(
            replace(pair, truth=pair.truth.map_batches(apply_mask), reported=reported, notes=notes)
        )
    return masked_pairs
