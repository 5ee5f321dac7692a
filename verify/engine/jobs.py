"""Builds jobs. A job has everything that a worker needs to compute the sums of one variable."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from regions.partition import Partition
from verify.core.accumulation import describe_accumulation_period, is_calendar_period
from verify.core.diagnostics import DiagnosticType, collect_diagnostics, record_diagnostics
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.fit_cache import FitCache
from verify.core.hashing import compute_digest
from verify.core.units import get_unit_conversion
from verify.core.validators import as_list
from verify.engine.auxiliary_fields import AuxiliaryFields, find_unsupported_reason
from verify.engine.conditions import JobConditions, validate_conditions
from verify.engine.fingerprints import RecipeFingerprints
from verify.engine.map_selection import select_maps
from verify.metrics.base import Statistic
from verify.pairing.pairs import PairedFields
from verify.planning import list_damping_statistics, list_figure_statistics, list_study_statistics
from verify.recipe.figures import BINNED_FIGURES
from verify.recipe.metrics import MetricRequest
from verify.recipe.schema import Recipe
from verify.sampling.blend_systems import add_blends, get_blend_weights
from verify.sampling.domain_gaps import measure_domain_gaps
from verify.sampling.gaps import apply_gap_rules
from verify.sampling.region_masks import RegionMaskBuilder
from verify.sampling.rules import SamplingRules
from verify.store.figure_validation import validate_figure_selection
from verify.store.manifest import MapMetadata, StoredVariable

logger = logging.getLogger(__name__)

METRIC_SKIPPED = DiagnosticType("metric_skipped", "skipped", "{metric} is skipped: {reason}")


@dataclass(frozen=True, eq=False)
class Job:
    """The paired fields of one variable, with the regions, statistics and sampling rules to apply to them."""

    pair: PairedFields
    partition: Partition
    statistics: tuple[Statistic, ...]
    metadata: StoredVariable
    fingerprints: dict[str, int]  # by system: the digest of all settings
    input_digests: dict[str, int]  # by system: the same without a station list, which is hashed by case
    content_digests: dict[str, int]  # by system: that of the settings which apply after the fields are read
    sampling: SamplingRules
    auxiliary_fields: AuxiliaryFields
    conditions: JobConditions


def build_pair_jobs(pairs: list[PairedFields], recipe: Recipe, sums_directory: Path | None) -> list[Job]:
    """Return one job for each pair. Fitted percentiles and blend weights are cached in `sums_directory`."""
    for request in recipe.requests:
        _validate_metric_request(request, pairs)
    validate_conditions(recipe, pairs)
    _validate_bins(recipe, pairs)
    jobs = build_unchecked_jobs(pairs, recipe, sums_directory, RegionMaskBuilder(recipe))
    validate_figure_selection(recipe.figures, [job.metadata for job in jobs])
    return jobs


def build_unchecked_jobs(
    pairs: list[PairedFields], recipe: Recipe, sums_directory: Path | None, mask_builder: RegionMaskBuilder
) -> list[Job]:
    """Return the jobs of `pairs`, which may be only some of those that the metrics and figures name."""
    fingerprints = RecipeFingerprints(recipe)
    fit_cache = FitCache(sums_directory, fingerprints.combined)
    if recipe.scores_cyclones:
        from verify.sampling.storm_regions import add_storm_regions

        pairs = [add_storm_regions(pair, recipe) for pair in pairs]
    pairs = add_blends(apply_gap_rules(pairs, recipe), recipe, mask_builder, fit_cache)
    return [
        _build_job(pair, pairs, recipe, mask_builder, fingerprints, fit_cache, maps)
        for pair, maps in zip(pairs, select_maps(pairs, recipe), strict=True)
    ]


def _validate_bins(recipe: Recipe, pairs: list[PairedFields]) -> None:
    for pair in () if recipe.figures.bins else pairs:
        names = [name for name in recipe.list_figures(pair.variable) if name in BINNED_FIGURES]
        if names and not recipe.figures.get_bin_edges(pair.variable, pair.truth.units):
            raise InputError(
                f'figures: {names[0]} has no default bin edges for "{pair.variable}". Under  figures, add  '
                f"bins: {{{pair.variable}: {{min: ..., max: ..., step: ...}}}}  in the units of the results, "
                "or select other  variables."
            )


def _validate_metric_request(request: MetricRequest, pairs: list[PairedFields]) -> None:
    variables = list(dict.fromkeys(pair.variable for pair in pairs))
    name, statistic = request.scores[0].metric.name, request.scores[0].statistic
    for variable in request.variables or ():
        if variable not in variables:
            raise InputError(
                f'metrics: {name}: "{variable}" is not a variable of this run. '
                f"{suggest_alternative(variable, variables)}"
            )
    pairs = [pair for pair in pairs if pair.variable in (request.variables or variables)]
    truths, reasons = (
        [pair.truth for pair in pairs],
        [find_unsupported_reason(statistic, pair) for pair in pairs],
    )
    if all(reasons):
        raise InputError(
            f"metrics: {name} applies to no variable: {reasons[0]} "
            f"({truths[0].origin}). Fix the input, or remove the metric."
        )
    units = [truth.units or "no units" for truth in truths]
    has_mixed_units = any(get_unit_conversion(unit, units[0]) != (1, 0) for unit in units)
    # A percentile has no units, so it applies to variables in any units.
    thresholds = [vars(spec.statistic).get(key) for spec in request.scores for key in ("threshold", "edges")]
    if (
        has_mixed_units
        and request.variables is None
        and any(isinstance(as_list(threshold)[0], float) for threshold in thresholds)
    ):
        raise InputError(
            f"metrics: {name}: the same thresholds cannot apply to variables in "
            f"{format_list(dict.fromkeys(units))}. "
            f"Add  variables: [...]  to the metric, choosing from {format_list(variables)}."
        )


def _build_job(
    pair: PairedFields,
    pairs: list[PairedFields],
    recipe: Recipe,
    mask_builder: RegionMaskBuilder,
    fingerprints: RecipeFingerprints,
    fit_cache: FitCache,
    maps: MapMetadata | None,
) -> Job:
    region_masks = mask_builder.build_for_field(pair.truth)
    domain_gaps = measure_domain_gaps(pair, recipe.baseline, mask_builder) if recipe.has_gates else {}
    pair = replace(pair, source_grids={})
    truth, schedule = pair.truth, pair.schedule
    with collect_diagnostics(pair.notes) as diagnostics:
        statistics = _select_statistics(pair, recipe)
        record_diagnostics(*region_masks.get_diagnostics(pair.variable))
        sampling = SamplingRules.from_recipe(pair, recipe, statistics, fit_cache)
        auxiliary_fields = AuxiliaryFields.from_statistics(pair, statistics)
        conditions = JobConditions.from_recipe(recipe, pair, pairs, statistics)
    period = truth.accumulation_period
    metadata = StoredVariable(
        name=pair.variable,
        key=f"{compute_digest(pair.variable, truth.source):016x}",
        units=truth.units,
        grid=str(truth.grid),
        inits=schedule.inits.astype(int).tolist(),
        leads=schedule.leads.astype(int).tolist(),
        lead_unit="M" if schedule.leads.dtype == "m8[M]" else "s",
        levels=schedule.levels.tolist(),
        regions=region_masks.covered_fractions,
        availability={name: mask.tolist() for name, mask in schedule.availability.items()},
        statistics={statistic.key: sampling.get_axes(statistic, truth.grid) for statistic in statistics},
        notes=list(dict.fromkeys(diagnostics)),
        truth=truth.source if recipe.truths else None,
        blends=get_blend_weights(pair),
        own_analyses=list(pair.analyses),
        window=None if period is None or is_calendar_period(period) else describe_accumulation_period(period),
        maps=maps,
        domain_gaps=domain_gaps,
        inventory=schedule.inventory,
        rejections=list(pair.rejections),
    )
    definition = fingerprints.build_definition(metadata, pair, region_masks.partition, statistics, sampling)
    metadata = conditions.extend_metadata(metadata.model_copy(update={"definition": definition}))
    content_digests = fingerprints.compute_content_digests(pair, definition)
    digests = fingerprints.compute_by_system(pair, content_digests)
    if any(statistic.uses_all_systems for statistic in statistics):
        # Each system's sums then depend on the settings of all the others.
        digests = {name: compute_digest(name, list(digests.items())) for name in digests}
    input_digests = digests
    if "stations" in definition.content:
        stations = compute_digest(truth.grid, region_masks.partition.weights)
        digests = {name: compute_digest(digest, stations) for name, digest in digests.items()}
    logger.info(
        "%s: %d cases of %s; statistics: %s",
        pair.variable,
        schedule.is_paired.sum(),
        ", ".join(pair.systems),
        ", ".join(metadata.statistics),
    )
    return Job(
        pair=auxiliary_fields.prepare_for_workers(conditions.add_storage(pair)),
        partition=sampling.crop_partition(region_masks.partition, truth.grid),
        statistics=(*statistics, *conditions.statistics),
        metadata=metadata,
        fingerprints=digests,
        input_digests=input_digests,
        content_digests=content_digests,
        sampling=sampling,
        auxiliary_fields=auxiliary_fields,
        conditions=conditions,
    )


def _select_statistics(pair: PairedFields, recipe: Recipe) -> list[Statistic]:
    """Return the distinct statistics that the recipe's metrics, figures and studies need for a variable."""
    statistics = []
    for spec in recipe.list_metric_specs(pair.variable):
        if reason := find_unsupported_reason(spec.statistic, pair):
            METRIC_SKIPPED.record_diagnostic(pair.variable, metric=spec.metric.name, reason=reason)
        else:
            statistics.append(spec.statistic)
    figure_statistics = list_figure_statistics(recipe, pair.variable, pair.truth.units)
    for statistic in figure_statistics + list_damping_statistics(recipe, pair.variable):
        if not find_unsupported_reason(statistic, pair):
            statistics.append(statistic)
    statistics += list_study_statistics(recipe.studies, pair.variable)
    return list(dict.fromkeys(statistics))
