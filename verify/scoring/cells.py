"""The columns of the score table for one variable and one score.

A cell is one combination of lead time, level and region. Each column has one value per cell.
"""

from collections.abc import Iterator

import numpy as np

from verify.core.case_index import NO_LEVEL, format_duration, is_monthly
from verify.metrics.base import SAMPLE_KEY, MetricSpec, Statistic, Sums
from verify.scoring.comparison import (
    ColumnValues,
    compute_comparison_columns,
    compute_effective_sample_size,
    restrict_to_range,
)
from verify.scoring.curves import build_parameter_columns
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.tester import SignificanceTester
from verify.store.manifest import StoredVariable
from verify.store.reader import VariableSums


def flatten_cell_axes(sums: Sums) -> Sums:
    """Reshape (init, lead, level, region, ...) sums to (init, cell, ...)."""
    return sums.map_arrays(lambda values: values.reshape(len(values), -1, *values.shape[4:]))


def assign_cell_families(variable: StoredVariable) -> np.ndarray:
    """Return each cell's level index, which is its family in the spectral test.

    Sums are loaded in subsets of levels, so a family is never split between subsets.
    """
    return np.indices((len(variable.leads), len(variable.levels), len(variable.regions)))[1].ravel()


def build_sample_sums(stored: VariableSums, statistic: Statistic) -> dict[str, SampleSums]:
    """Return the sums of `statistic` for each system that has them."""
    samples = {}
    for system in stored.variable.availability:
        if (system, statistic.key) in stored.sums:
            sums = statistic.prepare_for_pooling(flatten_cell_axes(stored.sums[system, statistic.key]))
            samples[system] = SampleSums.from_sums(sums, statistic.find_informative(sums))
    return samples


def compute_sample_columns(stored: VariableSums, system: str, has_cases: np.ndarray) -> ColumnValues:
    """Return the columns that all scores of `system` share. `has_cases` is a mask over lead times."""
    variable, sample = stored.variable, flatten_cell_axes(stored.sums[system, SAMPLE_KEY])
    leads, levels = variable.lead_times, np.array(variable.levels)
    regions = np.array(list(variable.regions), object)
    lead, level, region = np.indices((len(leads), len(levels), len(regions))).reshape(3, -1)
    inits, present = variable.init_times, sample.weight > 0
    first, last = np.zeros(len(lead), int), np.full(len(lead), len(inits) - 1)
    has_end_gap = ~(present[0] & present[-1])
    first[has_end_gap] += present[:, has_end_gap].argmax(axis=0)
    last[has_end_gap] -= present[::-1, has_end_gap].argmax(axis=0)
    has_sample, truth_weight = present.any(axis=0), sample.truth_weight.sum(axis=0)
    # A point that is infinite in one member and missing in another counts as infinite.
    missing_weight = np.maximum(sample.lacking - sample.infinite, 0).sum(axis=0)
    infinite_weight = sample.infinite.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        coverage, missing = sample.weight.sum(axis=0) / truth_weight, missing_weight / truth_weight
        infinite = infinite_weight / truth_weight
    return {
        "system": system,
        "variable": variable.name,
        "level": np.where(levels == NO_LEVEL, np.nan, levels)[level],
        "region": regions[region],
        "lead_hours": np.nan if is_monthly(leads) else (leads / np.timedelta64(1, "h"))[lead],
        "lead": np.array([format_duration(step) for step in leads], object)[lead],
        "coverage": coverage,
        "missing": missing,
        "infinite": infinite,
        "members": sample.members.max(axis=0).astype(int),
        "region_share": np.array(list(variable.regions.values()))[region],
        "first_init": np.where(has_sample, _format_times(inits[first]), np.nan),
        "last_init": np.where(has_sample, _format_times(inits[last]), np.nan),
        "note": np.where(has_sample, "", "no valid point"),
        "takes_part": np.array(variable.availability[system])[lead, level] & has_cases[lead],
        "missing_weight": missing_weight,
        "infinite_weight": infinite_weight,
        "truth_weight": truth_weight,
        "cell_order": (level * len(regions) + region) * len(leads) + lead,
    }


def _format_times(times: np.ndarray) -> np.ndarray:
    """Format `times` in ISO 8601, converting each distinct time once."""
    distinct, inverse = np.unique(times, return_inverse=True)
    return np.datetime_as_string(distinct, "m", "UTC").astype(object)[inverse]


def compute_score_columns(
    variable: StoredVariable,
    score: MetricSpec,
    estimates: dict[str, ScoreEstimate],
    shared: dict[str, ColumnValues],
    baseline: str | None,
    tester: SignificanceTester,
) -> Iterator[tuple[ColumnValues, PairedEstimate | None]]:
    """Yield each system's `shared` and score columns, and its pairing with the baseline if it has a gain."""
    metric = score.metric
    reference = estimates.get(baseline) if baseline else None
    for system, estimate in estimates.items():
        interval, note = tester.test_value(estimate, metric.bounds), shared[system]["note"]
        note = np.where((note == "") & np.isnan(estimate.value), metric.undefined_reason, note)
        columns = shared[system] | {
            "metric": metric.name,
            "options": score.variant or None,
            "label": metric.label,
            "units": metric.get_units(variable.units),
            "variable_units": variable.units,
            "value": estimate.value,
            "lower": interval.lower,
            "upper": interval.upper,
            "n_times": estimate.sample.time_count,
            "n_effective": compute_effective_sample_size(
                estimate.linearization, estimate.sample.time_count, interval
            ),
            "note": note,
        }
        columns |= build_parameter_columns(score, variable, len(note))
        pair = PairedEstimate(estimate, reference) if reference and estimate is not reference else None
        if pair:
            columns |= {"baseline": baseline} | compute_comparison_columns(metric, pair, tester, note)
        columns = restrict_to_range(columns, score, estimate, reference)
        if metric.caveat:
            caveat = np.where(np.isnan(columns["value"]), "", metric.caveat(estimate.sample.pooled))
            joined = np.char.add(np.char.add(caveat, "; "), np.asarray(columns["note"], str))
            columns["note"] = np.char.strip(joined, "; ")
        yield columns, pair if "gain" in columns else None
