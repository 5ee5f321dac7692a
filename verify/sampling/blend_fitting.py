"""Fit the weights of a blend by least squares, on other initial times than those that they are scored on."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from regions.partition import Partition
from verify.core.blend_weights import (
    BlendWeights,
    compute_optimal_weights,
    find_training_inits,
    split_into_folds,
)
from verify.core.case_index import CaseIndex, format_time_range
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.core.fit_cache import FitCache
from verify.metrics.sample import ValidatedBatch, build_sample
from verify.metrics.study_statistics import ErrorProducts
from verify.pairing.pairs import PairedFields
from verify.recipe.blends import BlendConfig
from verify.recipe.periods import get_period_bounds

# The training times are evenly spaced. More would increase the I/O and barely change the weights.
MAX_TRAINING_INITS = 200
BATCH_BYTES = 2**25
# Machines that share a run must agree on the weights, whatever their rounding.
WEIGHT_DECIMALS = 9

BLEND_FIT_PLANNED = DiagnosticType(
    "blend_fit_planned", "converted", "the weights of {blend} are fitted in a first pass"
)
BLEND_FITTED = DiagnosticType(
    "blend_fitted",
    "converted",
    "the weights of {blend} are fitted {training}, by lead and level; on average {means}{caveats}",
)


def fit_blend_weights(
    name: str,
    blend: BlendConfig,
    pair: PairedFields,
    area_weights: np.ndarray,
    fit_cache: FitCache,
) -> BlendWeights:
    """Fit weights for each lead and level, on the period `blend.fit` or else by cross-validation."""
    schedule = pair.schedule
    inits = _select_configured_inits(name, blend, pair) if blend.fit else schedule.inits
    if fit_cache.is_dry_run:
        BLEND_FIT_PLANNED.record_diagnostic(pair.variable, blend=name)
        return BlendWeights(blend.parts, [[[[1 / len(blend.parts)] * len(blend.parts)]]])
    inits = inits[np.unique(np.linspace(0, len(inits) - 1, MAX_TRAINING_INITS).round().astype(int))]
    products, weight = _load_error_sums(name, pair, blend.parts, inits, area_weights, fit_cache)
    if blend.fit:
        folds, is_training = [schedule.inits], np.ones((1, len(schedule.leads), len(inits)), bool)
        training = f"on {len(inits)} initial times from {format_time_range(inits)}"
    else:
        folds = split_into_folds(schedule.inits)
        is_training = np.array(
            [[find_training_inits(fold, inits, lead) for lead in schedule.leads] for fold in folds]
        )
        training = f"for each of {len(folds)} blocks of initial times on the others"
    pooled, training_weight = (
        np.einsum("blt,tl...->bl...", is_training, sums) for sums in (products, weight)
    )
    values = compute_optimal_weights(pooled).round(WEIGHT_DECIMALS)
    values[..., -1] = 1 - values[..., :-1].sum(axis=-1)

    scored = np.logical_and.reduce([schedule.availability[part] for part in blend.parts])
    is_unfitted, scored_weights = training_weight[:, scored] == 0, values[:, scored]
    if is_unfitted.all():
        raise InputError(
            f'forecasts: {name}: "{pair.variable}" has no errors to fit weights on but those that are '
            "scored. Give more initial times, another period under  fit, or the weights."
        )
    means = ", ".join(
        f"{part} {w:.3g}" for part, w in zip(blend.parts, scored_weights.mean(axis=(0, 1)), strict=True)
    )
    caveats = ""
    if (scored_weights < -1e-6).any():
        caveats += "; some are negative, so it can leave the range of its parts"
    if is_unfitted.any():
        caveats += f"; {is_unfitted.sum()} of {is_unfitted.size} sets had nothing to fit on, and are equal"
    BLEND_FITTED.record_diagnostic(pair.variable, blend=name, training=training, means=means, caveats=caveats)
    starts = tuple(int(fold[0].astype(int)) for fold in folds[1:])
    axes = tuple(schedule.leads.astype(int).tolist()), tuple(schedule.levels.tolist())
    return BlendWeights(blend.parts, values.tolist(), starts, *axes)


def _select_configured_inits(name: str, blend: BlendConfig, pair: PairedFields) -> np.ndarray:
    (first, after), scored = get_period_bounds(blend.fit or []), pair.schedule.inits
    if (is_overlap := (scored >= first) & (scored < after)).any():
        raise InputError(
            f"forecasts: {name}: fit: {format_time_range(scored[is_overlap])} "
            "would be both fitted and scored, "
            "which overstates the skill. Separate them with  period, or remove  fit  to fit block by block."
        )
    shared_inits = reduce(np.intersect1d, (pair.systems[part].inits for part in blend.parts))
    if not len(inits := shared_inits[(shared_inits >= first) & (shared_inits < after)]):
        raise InputError(
            f"forecasts: {name}: fit: its systems share no initial time in that period. "
            f"Choose one within {format_time_range(shared_inits)}."
        )
    return inits


def _load_error_sums(
    name: str,
    pair: PairedFields,
    parts: list[str],
    inits: np.ndarray,
    area_weights: np.ndarray,
    fit_cache: FitCache,
) -> tuple[np.ndarray, np.ndarray]:
    """Return Σw·e_i·e_j as (init, lead, level, part, part) and Σw, over the jointly valid points."""
    truth, schedule, fields = pair.truth, pair.schedule, [pair.systems[part] for part in parts]
    shape = (len(inits), len(schedule.leads), len(schedule.levels))
    cases = CaseIndex.from_product(inits, schedule.leads, schedule.levels)
    availability = [
        truth.reader.has_cases(cases.to_valid_time()),
        *(field.reader.has_cases(cases) for field in fields),
    ]
    is_available = np.logical_and.reduce(availability).reshape(shape)
    cases = cases[is_available.ravel()]
    products, weight = np.zeros((*shape, len(parts), len(parts))), np.zeros(shape)
    products[is_available], weight[is_available] = fit_cache.get_or_fit(
        ("blend", name, truth.variable, truth.source),
        [(truth, cases.to_valid_time()), *((field, cases) for field in fields)],
        area_weights,
        partial(_compute_error_products, truth, fields, cases, area_weights),
    )
    return products, weight


def _compute_error_products(
    truth: Field, fields: list[Field], cases: CaseIndex, area_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    case_bytes = sum(
        field.member_count * field.storage.field_bytes + 24 * len(area_weights) for field in fields
    )
    step = max(1, BATCH_BYTES // case_bytes)
    products, weight = np.zeros((len(cases), len(fields), len(fields))), np.zeros(len(cases))
    partition = Partition.from_masks({"all": np.ones(len(area_weights), bool)}, area_weights)
    for batch_slice in (slice(start, start + step) for start in range(0, len(cases), step)):
        observed = ValidatedBatch.from_batch(truth.reader.read(cases[batch_slice].to_valid_time()))
        parts = [ValidatedBatch.from_batch(field.reader.read(cases[batch_slice])) for field in fields]
        systems = tuple(part.batch for part in parts)
        sample = replace(build_sample(observed, parts, truth.grid, partition), systems=systems)
        weight[batch_slice] = sample.weight[:, 0]
        for index, system in enumerate(systems):
            products[batch_slice, index] = ErrorProducts().compute_sums(system, sample).products[:, 0]
    return products, weight
