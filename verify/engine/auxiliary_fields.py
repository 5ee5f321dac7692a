"""Auxiliary fields that statistics need: climatologies, wind components and systems' own analyses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from verify.core.auxiliary import (
    CLIMATOLOGY,
    DISTRIBUTION,
    FRAME_HISTORY,
    AuxiliaryRequirement,
    MissingAuxiliaryError,
)
from verify.core.case_index import CaseIndex, find_indices
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader, StorageInfo
from verify.core.storms import StormGrid
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_direction
from verify.metrics.base import Statistic
from verify.metrics.custom import CustomTerms
from verify.metrics.cyclones import StormStatistic
from verify.metrics.events import Percentile, list_climate_percentiles
from verify.metrics.probabilistic import is_probabilistic
from verify.metrics.sample import AuxiliaryBatches, Sample
from verify.metrics.study_statistics import TruthAmounts
from verify.pairing.auxiliary_provider import AuxiliaryProvider
from verify.pairing.pairs import PairedFields
from verify.pairing.unit_conversion import get_millimetre_in_field_units
from verify.recipe.pairing import format_analysis_name

NO_PROBABILISTIC_SKILL = DiagnosticType(
    "no_climatological_distribution",
    "skipped",
    "probabilistic scores have no skill against {baseline}: {reason}",
)
POOLED_CLIMATOLOGY = DiagnosticType(
    "pooled_climatological_distribution",
    "paired",
    "probabilistic scores use up to {member_count} pooled fields as the {baseline}",
)


@dataclass(frozen=True, eq=False)
class MissingAsNanReader:
    """Wraps a reader, and returns an all-NaN field for each case that the reader does not have."""

    reader: FieldReader
    point_count: int
    member_count: int = 1

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return np.ones(len(cases), bool)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        is_available, fingerprints = self.reader.has_cases(cases), np.zeros(len(cases), np.uint64)
        if is_available.any():
            fingerprints[is_available] = self.reader.get_fingerprints(cases[is_available])
        return fingerprints

    def read(self, cases: CaseIndex) -> FieldBatch:
        is_available, nan_field = (
            self.reader.has_cases(cases),
            np.full((1, self.point_count), np.nan, np.float32),
        )
        if not is_available.any():
            rows = np.full((len(cases), self.member_count), -1)
            rows[:, 0] = 0
            return FieldBatch(nan_field, rows)
        batch = self.reader.read(cases[is_available])
        if is_available.all():
            return batch
        rows = np.full((len(cases), batch.rows.shape[1]), -1)
        rows[is_available], rows[~is_available, 0] = batch.get_rows_by_member(), len(batch.values)
        return FieldBatch(np.concatenate([batch.values, nan_field]), rows, batch.precision).select_members(
            rows >= 0
        )


def _list_requirements(statistic: Statistic) -> list[AuxiliaryRequirement]:
    quantiles = (percentile.climate_requirements for percentile in list_climate_percentiles(statistic))
    return [*chain.from_iterable(quantiles), *statistic.auxiliary_requirements]


def _read_climate_thresholds(
    percentile: Percentile, auxiliary_batches: AuxiliaryBatches, batches: dict[str, FieldBatch]
) -> dict[tuple[str, FieldBatch | None], FieldBatch]:
    """Return the entries of `Sample.percentiles` for a percentile of the climatology."""
    truth_requirement, *own_requirements = percentile.climate_requirements
    truth = auxiliary_batches.read_batch(truth_requirement)
    own = {
        source: auxiliary_batches.read_batch(requirement, source)
        for requirement, source in auxiliary_batches.requests
        if requirement in own_requirements
    }
    if own:
        # A point that has no threshold in one system is excluded for all systems.
        is_undefined = np.any([np.isnan(batch.values)[batch.rows] for batch in own.values()], axis=0)
        truth = FieldBatch.from_array(
            np.where(is_undefined, np.nan, truth.values[truth.rows]), truth.precision
        )
    text = str(percentile)
    return {(text, None): truth, **{(text, batches[name]): own[name] for name in own if name in batches}}


def _get_provider(pair: PairedFields) -> AuxiliaryProvider:
    assert pair.auxiliary_provider is not None, "prepare_for_workers has removed the auxiliary provider"
    return pair.auxiliary_provider


def find_unsupported_reason(statistic: Statistic, pair: PairedFields) -> str | None:
    """Return why `statistic` cannot be computed for the variable of `pair`, or None if it can."""
    if is_direction(pair.variable) and not isinstance(statistic, CustomTerms):
        return "the metric treats 359° and 1° as far apart; for wind, verify the speed with direction_mae"
    if isinstance(pair.truth.grid, StormGrid) and not isinstance(statistic, StormStatistic | TruthAmounts):
        return "the metric needs fields, not cyclone tracks"
    try:
        for requirement in _list_requirements(statistic):
            with collect_diagnostics():
                pair.build_auxiliary_fields(requirement)
    except MissingAuxiliaryError as reason:
        return str(reason)
    return statistic.get_unsupported_reason(pair.truth.grid)


@dataclass(frozen=True, eq=False)
class AuxiliaryFields:
    """The auxiliary fields of one job."""

    fields: dict[tuple[AuxiliaryRequirement, str], Field]  # by requirement and source name
    has_climatological_baseline: bool = False

    @classmethod
    def from_statistics(cls, pair: PairedFields, statistics: list[Statistic]) -> "AuxiliaryFields":
        fields, point_count = {}, math.prod(pair.truth.grid.shape)
        for requirement in dict.fromkeys(
            requirement for statistic in statistics for requirement in _list_requirements(statistic)
        ):
            for source, field in pair.build_auxiliary_fields(requirement).items():
                # Histories and spells handle absent times themselves.
                reader = (
                    field.reader
                    if requirement.kind in ("frames", "spells")
                    else MissingAsNanReader(field.reader, point_count)
                )
                fields[requirement, source] = replace(field, reader=reader)
        _get_provider(pair).check_units(pair.schedule)
        is_baseline = CLIMATOLOGY in pair.systems and _get_provider(pair).has_climatological_baseline
        if is_baseline and any(map(is_probabilistic, statistics)):
            try:
                field = _get_provider(pair).get_fields(DISTRIBUTION)[CLIMATOLOGY]
            except MissingAuxiliaryError as reason:
                NO_PROBABILISTIC_SKILL.record_diagnostic(
                    pair.variable, baseline=CLIMATOLOGY, reason=str(reason)
                )
            else:
                reader = MissingAsNanReader(field.reader, point_count, field.member_count)
                fields[DISTRIBUTION, CLIMATOLOGY] = replace(field, reader=reader)
                POOLED_CLIMATOLOGY.record_diagnostic(
                    pair.variable, member_count=field.member_count, baseline=CLIMATOLOGY
                )
        return cls(fields, is_baseline)

    def select_forecast(
        self, system: str, statistic: Statistic, forecast: FieldBatch, sample: Sample
    ) -> FieldBatch | None:
        """Return the members that `statistic` scores for `system`, or None if it has no such score."""
        if not (self.has_climatological_baseline and system == CLIMATOLOGY and is_probabilistic(statistic)):
            return forecast
        if (DISTRIBUTION, CLIMATOLOGY) not in self.fields:
            return None
        return sample.get_auxiliary_batch(DISTRIBUTION)

    def prepare_for_workers(self, pair: PairedFields) -> PairedFields:
        """Return `pair` without its open sources, and with the auxiliary bytes added to the truth's size."""
        fields = [pair.truth, *pair.analyses.values(), *self.fields.values()]
        storage = StorageInfo(
            pair.truth.storage.chunks,
            sum(field.member_count * field.storage.field_bytes for field in fields),
            all(field.storage.is_fork_safe for field in fields),
            any(field.storage.shares_chunks for field in fields),
            max(field.storage.decoding_bytes for field in fields),
            max(field.storage.index_bytes for field in fields),
        )
        return replace(pair, truth=replace(pair.truth, storage=storage), auxiliary_provider=None)

    def list_read_requests(
        self, pair: PairedFields, cases: CaseIndex
    ) -> dict[tuple[AuxiliaryRequirement, str], tuple[FieldReader, CaseIndex]]:
        if not self.fields:
            return {}
        unavailable = pair.systems.keys() - list_available_systems(pair, cases)
        unavailable |= set(map(format_analysis_name, unavailable))
        requests = {}
        for (requirement, source), field in self.fields.items():
            is_component = requirement.kind in ("u", "v")
            if requirement == FRAME_HISTORY:
                requests[requirement, source] = (field.reader, cases)
            elif not (requirement.kind in ("u", "v", "own quantile", "spells") and source in unavailable):
                is_system = requirement.kind == "spells" or (is_component and source in pair.systems)
                requests[requirement, source] = (field.reader, cases if is_system else cases.to_valid_time())
        return requests

    def attach_to_sample(
        self,
        sample: Sample,
        batches: dict[str, FieldBatch],
        pair: PairedFields,
        cases: CaseIndex,
        statistics: Sequence[Statistic],
    ) -> Sample:
        """Return `sample` with lazy access to these fields. `batches` has the systems and their analyses."""
        if not self.fields:
            return sample
        sources = {batch: name for name, batch in batches.items()} | {sample.truth: pair.truth.source}
        speed_conversion = get_unit_conversion("m/s", pair.truth.units or "m/s") or (1.0, 0.0)
        auxiliary_batches = AuxiliaryBatches(
            self.list_read_requests(pair, cases),
            sources,
            get_millimetre_in_field_units(pair.truth) or 1.0,
            speed_conversion[0],
        )
        thresholds: dict[tuple[str, FieldBatch | None], FieldBatch] = {}
        for percentile in set(chain.from_iterable(map(list_climate_percentiles, statistics))):
            thresholds |= _read_climate_thresholds(percentile, auxiliary_batches, batches)
        return replace(
            sample, auxiliary_batches=auxiliary_batches, percentiles={**sample.percentiles, **thresholds}
        )


def list_available_systems(pair: PairedFields, cases: CaseIndex) -> list[str]:
    """Return the systems that have any lead time and level of `cases`, even if their sums are stored."""
    schedule = pair.schedule
    indices = find_indices(schedule.leads, cases.lead), find_indices(schedule.levels, cases.level)
    return [name for name, is_available in schedule.availability.items() if is_available[indices].any()]


def list_analysis_requests(pair: PairedFields, cases: CaseIndex) -> dict[str, tuple[FieldReader, CaseIndex]]:
    """Return the reads of all available systems' analyses: a gap in one reduces the common sample."""
    available = list_available_systems(pair, cases) if pair.analyses else []
    return {
        field.source: (field.reader, cases.to_valid_time())
        for system, field in pair.analyses.items()
        if system in available
    }
