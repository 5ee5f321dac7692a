"""Computes those sums of a block that the store does not have yet.

A system's sums for a case are stored under a fingerprint of the settings and of the values of its fields.
The store also has the input fingerprint of each row, which covers the files instead, so that unchanged files
are not read. Fields of changed, copied or moved files are read, but only new values are summed.
Station reports are hashed by content, in `verify.engine.station_fingerprints`.

An individual input fingerprint stays valid when other systems are added or removed, unless a system has
gaps that reduce the common sample. Such a case has a joint input fingerprint, which covers all systems.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.errors import InputError
from verify.core.fields import combine_fingerprints
from verify.core.hashing import compute_digest
from verify.engine.block_sums import list_read_requests, read_case_sample, reduce_sample
from verify.engine.blocks import Block
from verify.engine.condition_rows import assign_condition_rows
from verify.engine.conditions import ConditionMasks
from verify.engine.content_identity import identify_cases
from verify.engine.jobs import Job
from verify.engine.map_tiles import TileBlock, compute_tile
from verify.engine.missing_systems import MissingCases
from verify.engine.station_fingerprints import hash_station_reports, list_station_input_fingerprints
from verify.metrics.base import CaseSums, Statistic
from verify.metrics.sample import CommonSample
from verify.regridding.stations import is_station_list
from verify.store.assembly import find_region_columns, list_current_statistics
from verify.store.day_ranges import InitDayRange
from verify.store.identities import (
    FORECAST_HASH,
    SAMPLE_HASH,
    compute_content_fingerprints,
    hash_cases,
    hash_columns,
)
from verify.store.manifest import StoredVariable
from verify.store.parts import HASH_VARIABLES, SumsBatch, read_part, select_parts
from verify.store.row_selection import find_sorted
from verify.store.writer import BlockResult

RETRY_DELAY_SECONDS = (0.1, 0.5, 2.0)
# File systems, networks and HDF5 report transient failures as OSError or RuntimeError.
TRANSIENT_ERRORS, PERMANENT_ERRORS = (OSError, RuntimeError), (PermissionError, IsADirectoryError)
ROW_DTYPE = np.dtype(
    [("case_index", np.int64), ("fingerprint", np.uint64), ("input", np.uint64), ("statistic_set", np.int32)]
)


@dataclass(frozen=True, eq=False)
class CacheIndex:
    """An index of the stored sums of a variable, with one row for each case and system of each part."""

    rows: np.ndarray  # of ROW_DTYPE, sorted by case index
    statistic_sets: list[frozenset[str]]  # the statistic keys that a row's `statistic_set` refers to

    @classmethod
    def create_empty(cls) -> "CacheIndex":
        return cls(np.zeros(0, ROW_DTYPE), [])

    @classmethod
    def from_parts(cls, variable: StoredVariable, paths: list[Path]) -> "CacheIndex":
        row_arrays, set_indices = [np.zeros(0, ROW_DTYPE)], dict[frozenset[str], int]()
        paths = select_parts(paths, InitDayRange.from_times(variable.init_times))
        for part in filter(None, (read_part(path, values=False) for path in paths)):
            is_on_axes, indices = variable.locate_cases(part.cases)
            has_regions = find_region_columns(variable, part).min() >= 0
            for system, fingerprints in part.fingerprints.items():
                rows = np.zeros(is_on_axes.sum(), ROW_DTYPE)
                rows["case_index"], rows["fingerprint"] = (
                    np.ravel_multi_index(indices, variable.shape),
                    fingerprints[is_on_axes],
                )
                rows["input"] = part.input_fingerprints.get(system, fingerprints)[is_on_axes]
                statistics = frozenset(list_current_statistics(variable, part, system) if has_regions else ())
                rows["statistic_set"] = set_indices.setdefault(statistics, len(set_indices))
                row_arrays.append(rows)
        rows = np.concatenate(row_arrays)
        return cls(rows[np.argsort(rows["case_index"])], list(set_indices))

    def select_cases(self, case_indices: np.ndarray) -> "CacheIndex":
        # `np.searchsorted` would copy the whole strided column for every block.
        column = self.rows["case_index"]
        span = self.rows[bisect_left(column, case_indices.min()) : bisect_right(column, case_indices.max())]
        return replace(self, rows=span[np.isin(span["case_index"], case_indices)])

    def resolve_inputs(self, input_fingerprints: np.ndarray) -> np.ndarray:
        """Return the fingerprint of the row that was read from each input, or 0 if there is none."""
        rows = self.rows[np.argsort(self.rows["input"])]
        return np.append(rows["fingerprint"], np.uint64(0))[
            find_sorted(rows["input"].copy(), input_fingerprints)
        ]

    def find_missing(self, fingerprints: Sequence[np.ndarray], statistics: Sequence[Statistic]) -> np.ndarray:
        """Return a (system, statistic, case) mask of the sums that are not stored."""
        is_missing = np.ones((len(fingerprints), len(statistics), len(fingerprints[0])), bool)
        # Statistics that were always stored together have the same rows.
        indices_by_presence: dict[tuple[bool, ...], list[int]] = {}
        for index, key in enumerate(statistic.key for statistic in (statistics if len(self.rows) else ())):
            indices_by_presence.setdefault(tuple(key in keys for keys in self.statistic_sets), []).append(
                index
            )
        for has_statistic, indices in indices_by_presence.items():
            stored = self.rows["fingerprint"][np.array(has_statistic)[self.rows["statistic_set"]]]
            is_missing[:, indices] = ~np.isin(fingerprints, stored)[:, None]
        return is_missing


def get_job_cases(job: Job, case_indices: np.ndarray) -> CaseIndex:
    """Return the cases at the flat `case_indices` of the job's schedule."""
    schedule = job.pair.schedule
    init, lead, level = np.unravel_index(case_indices, schedule.is_paired.shape)
    return CaseIndex(schedule.inits[init], schedule.leads[lead], schedule.levels[level])


def compute_block(job: Job, block: Block, cache_index: CacheIndex) -> BlockResult:
    """Compute the block's missing sums, and retry after a transient read error."""
    for seconds in RETRY_DELAY_SECONDS:
        try:
            return _compute_missing_sums(job, block, cache_index)
        except (InputError, OSError) as error:
            cause = error.__cause__ if isinstance(error, InputError) else error
            if not isinstance(cause, TRANSIENT_ERRORS) or isinstance(cause, PERMANENT_ERRORS):
                raise
        time.sleep(seconds)
    return _compute_missing_sums(job, block, cache_index)


def _compute_missing_sums(job: Job, block: Block, cache_index: CacheIndex) -> BlockResult:
    if isinstance(block, TileBlock):
        return BlockResult(
            np.array([block.fingerprint], np.uint64), None, compute_tile(job, block) if block.reads else None
        )
    cases, systems = get_job_cases(job, block.case_indices), block.systems
    # Fingerprints are taken before reading, so sums of a file that changes during the read are never reused.
    if is_station_list(job.pair.truth.grid):
        others = list_station_input_fingerprints(job, cases, systems)
        # With no stored row to look up, the reports are hashed only once, when the sample is read.
        truth = hash_station_reports(job, cases) if len(cache_index.rows) else np.zeros(len(cases), np.uint64)
    else:
        truth, *others = (
            reader.get_fingerprints(requested)
            for reader, requested in list_read_requests(job, cases, systems)
        )
    # One entry for each system comes first, then the fields that affect all systems.
    auxiliary = hash_columns([hash_cases(cases), *others[len(systems) :]])
    shared = job.conditions.extend_fingerprints(auxiliary, cases)
    forecasts = dict(zip(systems, others, strict=False))
    individual, joint = _combine_input_fingerprints(job, forecasts, truth, shared)
    # A stored joint fingerprint shows, without any reading, that forecast gaps reduce the case's sample.
    has_gaps = np.logical_or.reduce([cache_index.resolve_inputs(inputs) > 0 for inputs in joint.values()])

    def select_inputs(name: str) -> np.ndarray:
        return np.where(has_gaps, joint[name], individual[name])

    fingerprints = {name: cache_index.resolve_inputs(select_inputs(name)) for name in systems}
    is_missing: Any = cache_index.find_missing(list(fingerprints.values()), job.statistics)
    if not (needs_read := is_missing.any(axis=(0, 1))).any():
        return BlockResult(np.concatenate(list(fingerprints.values())), None)
    read_systems = tuple(compress(systems, is_missing.any(axis=(1, 2)) | has_gaps[needs_read].any()))
    fields = BlockFields.from_cases(job, cases[needs_read], read_systems)
    if read_systems != systems and fields.has_forecast_gaps.any():
        # Newly detected gaps change the sample of the systems whose sums were to be reused.
        fields = BlockFields.from_cases(job, cases[needs_read], systems)
    has_gaps[needs_read] = fields.has_forecast_gaps
    if fields.report_hashes is not None:
        truth[needs_read] = fields.report_hashes
        individual, joint = _combine_input_fingerprints(job, forecasts, truth, shared)
    rows = fields.identify_rows(auxiliary[needs_read])
    rows = replace(
        rows, input_fingerprints={name: select_inputs(name)[needs_read] for name in fields.systems}
    )
    records = None
    if fields.condition_masks:
        rows, records = assign_condition_rows(rows, fields.condition_masks, cache_index)
    for name in fields.systems:
        fingerprints[name][needs_read] = rows.fingerprints[name]
    is_missing = cache_index.find_missing(list(rows.fingerprints.values()), job.statistics)
    needs_sums, new_sums = is_missing.any(axis=(0, 1)), None
    if needs_sums.any():
        if needs_sums.mean() >= 0.5:
            # Summing the other cases again costs less than reading these a second time.
            needs_sums[:] = True
        else:
            fields = BlockFields.from_cases(job, rows.cases[needs_sums], fields.systems)
        summed_systems = list(compress(fields.systems, is_missing.any(axis=(1, 2))))
        statistics = list(compress(job.statistics, is_missing.any(axis=(0, 2))))
        sums = reduce_sample(
            job,
            fields.cases,
            summed_systems,
            statistics,
            fields.common_sample,
            fields.missing_cases,
            fields.condition_masks,
        )
        new_sums = replace(_select_cases(rows, needs_sums, summed_systems), sums=sums)
    is_summed = (
        new_sums is not None and needs_sums.all() and len(new_sums.fingerprints) == len(fields.systems)
    )
    aliases = None if is_summed else replace(rows, identities={})
    return BlockResult(
        np.concatenate(list(fingerprints.values())), new_sums, aliases=aliases, records=records
    )


def _combine_input_fingerprints(
    job: Job, forecasts: dict[str, np.ndarray], truth: np.ndarray, shared: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the individual and the joint input fingerprints of each system."""
    individual = {
        name: hash_columns([np.full(len(truth), job.input_digests[name], np.uint64), inputs, truth, shared])
        for name, inputs in forecasts.items()
    }
    all_systems = np.sum(list(individual.values()), axis=0)
    joint = {name: combine_fingerprints([inputs, all_systems]) for name, inputs in individual.items()}
    return individual, joint


def compute_batch(job: Job, cases: CaseIndex, systems: Sequence[str]) -> SumsBatch:
    """Read `cases` of `systems`, and return the sums of all statistics with their identities."""
    fields = BlockFields.from_cases(job, cases, systems)
    return replace(fields.identify_rows(hash_cases(cases)), sums=fields.compute_sums())


def _select_cases(rows: SumsBatch, mask: np.ndarray, systems: list[str]) -> SumsBatch:
    hashes = {
        attribute: {name: getattr(rows, attribute)[name][mask] for name in systems}
        for attribute in HASH_VARIABLES.values()
    }
    return replace(rows, cases=rows.cases[mask], **hashes)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class BlockFields:
    """The fields of some cases and systems, in memory."""

    job: Job
    cases: CaseIndex
    systems: Sequence[str]
    common_sample: CommonSample
    missing_cases: MissingCases
    has_forecast_gaps: np.ndarray
    condition_masks: ConditionMasks

    @classmethod
    def from_cases(cls, job: Job, cases: CaseIndex, systems: Sequence[str]) -> "BlockFields":
        sample = read_case_sample(job, cases, systems, job.statistics)
        return cls(job, cases, systems, *sample, job.conditions.read_masks(cases))

    def compute_sums(self) -> CaseSums:
        """Return the sums of all statistics and systems."""
        sample = self.common_sample, self.missing_cases, self.condition_masks
        return reduce_sample(self.job, self.cases, self.systems, self.job.statistics, *sample)

    def compute_identities(self) -> dict[str, np.ndarray]:
        """Return each system's (case, 3) identities, with the columns of `verify.store.identities`."""
        job, common_sample = self.job, self.common_sample
        identities = identify_cases(common_sample, self.systems)
        for name, hashes in identities.items():
            if job.sampling.weights is not None:
                case_weights = job.sampling.get_case_weights(self.cases).astype(np.float64)
                hashes[:, SAMPLE_HASH] = hash_columns([hashes[:, SAMPLE_HASH], case_weights])
            # A missing field has been filled with zeros, and a member with only infinite values removed.
            flags = self.missing_cases.get(name, 0) + 2 * common_sample.infinite[name].any(axis=1)
            hashes[:, FORECAST_HASH] += flags.astype(np.uint64)
        return identities

    @cached_property
    def report_hashes(self) -> np.ndarray | None:
        """The hash of each case's station reports, or None on a grid."""
        sample = self.common_sample.sample
        return (
            hash_station_reports(self.job, self.cases, sample.truth) if is_station_list(sample.grid) else None
        )

    def identify_rows(self, auxiliary: np.ndarray) -> SumsBatch:
        """Return rows with no sums. `auxiliary` has the input fingerprints of all other fields."""
        if self.report_hashes is not None:
            auxiliary = hash_columns([auxiliary, self.report_hashes])
        job, common_sample = self.job, self.common_sample
        identities, fingerprints = self.compute_identities(), {}
        for name, hashes in identities.items():
            precisions = common_sample.sample.truth.precision, common_sample.forecasts[name].precision
            digest = compute_digest(job.content_digests[name], precisions)
            fingerprints[name] = hash_columns(
                [compute_content_fingerprints(digest, self.cases, hashes), auxiliary]
            )
        definition = job.metadata.get_definition()
        labels: dict[str, Any] = {"regions": definition.regions, "versions": definition.statistics}
        return SumsBatch(job.metadata.key, self.cases, fingerprints, {}, identities, **labels)
