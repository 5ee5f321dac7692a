"""Reads the fields of a set of cases once, and computes the sums of every statistic from them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.fields import FieldReader, read_sources
from verify.engine.auxiliary_fields import list_analysis_requests, list_available_systems
from verify.engine.conditions import ConditionMasks
from verify.engine.jobs import Job
from verify.engine.missing_systems import (
    MissingCases,
    fill_missing_cases,
    fill_missing_wind_components,
    mask_sums,
)
from verify.metrics.base import SAMPLE_KEY, CaseSums, Statistic, Sums
from verify.metrics.conditions import ConditionalStatistic
from verify.metrics.sample import CommonSample, Sample, ValidatedBatch, build_sample


def list_read_requests(
    job: Job, cases: CaseIndex, systems: Sequence[str]
) -> list[tuple[FieldReader, CaseIndex]]:
    """Return every (reader, cases) that determines the sums: the truth, each system, then all other fields.

    The fingerprints of the sums are computed from this list, so it must be complete. The fields of
    conditions are tracked separately, in `verify.engine.condition_rows`.
    """
    pair = job.pair
    # Systems that are listed a second time enter the fingerprints of every system.
    shared_systems = systems if any(statistic.uses_all_systems for statistic in job.statistics) else ()
    return [
        (pair.truth.reader, cases.to_valid_time()),
        *((pair.systems[name].reader, cases) for name in systems),
        *((pair.systems[name].reader, cases) for name in shared_systems),
        *list_analysis_requests(pair, cases).values(),
        *job.auxiliary_fields.list_read_requests(pair, cases).values(),
        *([(pair.reported.reader, cases.to_valid_time())] if pair.reported else []),
    ]


def read_sample(job: Job, cases: CaseIndex, systems: Sequence[str]) -> tuple[CommonSample, MissingCases]:
    """Read the common sample of `cases`. A system whose whole field is missing does not reduce it."""
    pair = job.pair
    truth = pair.truth.reader.read(cases.to_valid_time())
    batches = read_sources({name: pair.systems[name].reader for name in systems}, cases)
    batches |= {
        name: reader.read(requested)
        for name, (reader, requested) in list_analysis_requests(pair, cases).items()
    }
    common_sample = CommonSample.from_batches(truth, batches, pair.truth.grid, job.partition)
    missing_cases = {
        name: is_missing
        for name in systems
        if (is_missing := common_sample.forecasts[name].rows[:, 0] < 0).any()
    }
    if missing_cases:
        analyses = {
            analysis.source: missing_cases[name]
            for name, analysis in pair.analyses.items()
            if name in missing_cases
        }
        batches |= {
            name: fill_missing_cases(is_missing, batches[name])
            for name, is_missing in (missing_cases | analyses).items()
        }
        common_sample = replace(
            CommonSample.from_batches(truth, batches, pair.truth.grid, job.partition),
            infinite=common_sample.infinite,
        )
    if pair.reported is not None:
        # Dropped station reports count against the coverage.
        reports = ValidatedBatch.from_batch(pair.reported.reader.read(cases.to_valid_time()))
        reported_weight = build_sample(reports, [], pair.truth.grid, job.partition).weight
        common_sample = replace(
            common_sample, truth_weight=np.maximum(common_sample.truth_weight, reported_weight)
        )
    return common_sample, missing_cases


def read_case_sample(
    job: Job, cases: CaseIndex, systems: Sequence[str], statistics: Sequence[Statistic]
) -> tuple[CommonSample, MissingCases, np.ndarray]:
    """Return the sample that `statistics` need, its missing fields, and the cases with forecast gaps."""
    if any(statistic.uses_all_systems for statistic in statistics):
        systems = list_available_systems(job.pair, cases)
    common_sample, missing_cases = read_sample(job, cases, systems)
    return common_sample, missing_cases, _find_cases_with_forecast_gaps(common_sample.sample)


def reduce_sample(
    job: Job,
    cases: CaseIndex,
    systems: Sequence[str],
    statistics: Sequence[Statistic],
    common_sample: CommonSample,
    missing_cases: MissingCases,
    condition_masks: ConditionMasks | None = None,
) -> CaseSums:
    """Return the sums of `statistics` for `systems`, from the result of `read_case_sample`.

    The fields of conditions are read here, unless `condition_masks` is given.
    """
    conditional = [item for item in statistics if isinstance(item, ConditionalStatistic)]
    plain = [item for item in statistics if not isinstance(item, ConditionalStatistic)]
    sums = _reduce_statistics(job, cases, systems, plain, common_sample, missing_cases)
    if conditional and condition_masks is None:
        condition_masks = job.conditions.read_masks(cases)
    for condition in dict.fromkeys(item.condition for item in conditional):
        assert condition_masks is not None
        mask = condition_masks[condition]
        inner = [item.statistic for item in conditional if item.condition == condition and item.statistic]
        restricted = mask.restrict_sample(common_sample)
        subset = _reduce_statistics(job, cases, systems, inner, restricted, missing_cases)
        known_weight = mask.sum_known_weight(common_sample.sample)
        for name in systems:
            subset[name, SAMPLE_KEY].known = np.where(sums[name, SAMPLE_KEY].weight > 0, known_weight, 0.0)
        sums |= {(name, condition.format_key(key)): values for (name, key), values in subset.items()}
    return sums


def _reduce_statistics(
    job: Job,
    cases: CaseIndex,
    systems: Sequence[str],
    statistics: Sequence[Statistic],
    common_sample: CommonSample,
    missing_cases: MissingCases,
) -> CaseSums:
    pair = job.pair
    needs_all_systems = any(statistic.uses_all_systems for statistic in statistics)
    variants_by_type: dict[type[Statistic], list[Statistic]] = defaultdict(list)
    for statistic in statistics:
        variants_by_type[type(statistic)].append(statistic)
    shared_sample = job.auxiliary_fields.attach_to_sample(
        job.sampling.prepare_sample(common_sample, cases), common_sample.forecasts, pair, cases, statistics
    )
    if missing_cases:
        shared_sample = fill_missing_wind_components(shared_sample, missing_cases)
    if needs_all_systems:
        unblended = {
            name: batch for name, batch in common_sample.forecasts.items() if name not in job.metadata.blends
        }
        shared_sample = replace(shared_sample, systems=tuple(map(unblended.get, pair.systems)))
    sums = {}
    for name in systems:
        forecast, sample = common_sample.forecasts[name], shared_sample
        if name in pair.analyses:
            sample = replace(
                shared_sample, truth=common_sample.forecasts[pair.analyses[name].source], _shared={}
            )
        weight = sample.weight
        members = np.where(weight > 0, forecast.member_counts[:, None], 0.0)
        sums[name, SAMPLE_KEY] = Sums(
            weight=weight,
            truth_weight=common_sample.truth_weight,
            lacking=common_sample.missing_weight[name],
            members=members,
        )
        for statistic_type, variants in variants_by_type.items():
            sums |= {(name, statistic.key): Sums() for statistic in variants}
            by_forecast: dict[FieldBatch, list[Statistic]] = defaultdict(list)
            for statistic in variants:
                scored_batch = job.auxiliary_fields.select_forecast(name, statistic, forecast, sample)
                if scored_batch is not None and job.sampling.supports_statistic(statistic, name):
                    by_forecast[scored_batch].append(statistic)
            for scored_batch, group in by_forecast.items():
                for statistic, result in zip(
                    group, statistic_type.compute_variant_sums(group, scored_batch, sample), strict=True
                ):
                    sums[name, statistic.key] = job.sampling.apply_case_weights(result, cases)
        if name in missing_cases:
            sums |= {
                key: mask_sums(components, missing_cases[name])
                for key, components in sums.items()
                if key[0] == name
            }
            sums[name, SAMPLE_KEY].truth_weight = common_sample.truth_weight
            sums[name, SAMPLE_KEY].lacking[missing_cases[name]] = common_sample.truth_weight[
                missing_cases[name]
            ]
        sums[name, SAMPLE_KEY].infinite = common_sample.infinite[name]
    return sums


def _find_cases_with_forecast_gaps(sample: Sample) -> np.ndarray:
    if not sample.mask_indices.any():
        return np.zeros(len(sample.mask_indices), bool)
    # Points outside every region count too: neighborhood scores and spectra use them.
    truth_sample = build_sample(ValidatedBatch.from_batch(sample.truth), [], sample.grid, sample.partition)
    return _count_valid_points(sample) != _count_valid_points(truth_sample)


def _count_valid_points(sample: Sample) -> np.ndarray:
    return np.array([np.count_nonzero(mask) for mask in sample.valid])[sample.mask_indices]
