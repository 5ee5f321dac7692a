"""Add the blends of a recipe to the systems of each variable."""

from dataclasses import replace

import numpy as np

from verify.core.blend_weights import BlendWeights
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list
from verify.core.fit_cache import FitCache
from verify.pairing.blends import BlendReader, build_blend_field
from verify.pairing.pairs import PairedFields
from verify.recipe.blends import EQUAL_WEIGHTS, OPTIMAL_WEIGHTS, BlendConfig
from verify.recipe.schema import Recipe
from verify.sampling.blend_fitting import fit_blend_weights
from verify.sampling.region_masks import RegionMaskBuilder

BLEND_EXCLUDED = DiagnosticType(
    "blend_excluded", "dropped", "{blend} is excluded, because it has no values from {parts}"
)
BLEND_ROWS_EXCLUDED = DiagnosticType(
    "blend_rows_excluded",
    "dropped",
    "{blend} is excluded from {row_count} leads and levels that not all its systems have",
)


def add_blends(
    pairs: list[PairedFields], recipe: Recipe, mask_builder: RegionMaskBuilder, fit_cache: FitCache
) -> list[PairedFields]:
    """Add each blend, and fit its optimal weights. Apply the gap rules to the parts first."""
    for name, blend in recipe.blends.items():
        pairs = [_add_blend(pair, name, blend, recipe, mask_builder, fit_cache) for pair in pairs]
        if not any(name in pair.systems for pair in pairs):
            raise InputError(
                f"forecasts: {name}: the systems {format_list(blend.parts)} "
                "share no variable, lead and level "
                "with values to blend. Blend systems that share a field."
            )
    return pairs


def _add_blend(
    pair: PairedFields,
    name: str,
    blend: BlendConfig,
    recipe: Recipe,
    mask_builder: RegionMaskBuilder,
    fit_cache: FitCache,
) -> PairedFields:
    schedule = pair.schedule
    probability_systems = [part for part, names in recipe.probabilities.items() if pair.variable in names]
    if missing := [part for part in blend.parts if part not in pair.systems or part in probability_systems]:
        exclusion = BLEND_EXCLUDED.make_diagnostic(pair.variable, blend=name, parts=format_list(missing))
        return replace(pair, notes=(*pair.notes, exclusion))
    is_available = np.logical_and.reduce([schedule.availability[part] for part in blend.parts])
    with collect_diagnostics(pair.notes) as diagnostics:
        if row_count := int((schedule.is_paired.any(axis=0) & ~is_available).sum()):
            BLEND_ROWS_EXCLUDED.record_diagnostic(pair.variable, blend=name, row_count=row_count)
        if not is_available.any():
            return replace(pair, notes=tuple(diagnostics))
        if blend.pool:
            weights = None
        elif blend.weights == OPTIMAL_WEIGHTS:
            partition = mask_builder.build_for_field(pair.truth).partition
            area_weights = np.zeros_like(partition.weights)
            for points in partition.points_by_group:
                area_weights[points] = partition.weights[points]
            weights = fit_blend_weights(name, blend, pair, area_weights, fit_cache)
        else:
            values = np.ones(len(blend.parts)) if blend.weights == EQUAL_WEIGHTS else np.array(blend.weights)
            weights = BlendWeights(blend.parts, [[[(values / values.sum()).tolist()]]])
    field = build_blend_field(name, {part: pair.systems[part] for part in blend.parts}, weights)
    return replace(
        pair,
        systems=pair.systems | {name: field},
        schedule=replace(schedule, availability=schedule.availability | {name: is_available}),
        notes=tuple(diagnostics),
    )


def get_blend_weights(pair: PairedFields) -> dict[str, BlendWeights | None]:
    """Return the weights of each blend by name, or None for a pooled ensemble."""
    readers = {name: field.reader for name, field in pair.systems.items()}
    return {name: reader.weights for name, reader in readers.items() if isinstance(reader, BlendReader)}
