"""A forecast system's climatology by lead time, from its reforecasts or from its other years."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from verify.core.auxiliary import CLIMATE_MEAN
from verify.core.case_index import NO_LEAD, CaseIndex, find_indices, format_time_range, sample_evenly
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import DerivedReader, Field
from verify.core.variable_names import is_direction, is_precipitation
from verify.metrics.sample import ValidatedBatch
from verify.pairing.blends import compute_member_mean
from verify.pairing.climatology.computed import ComputedClimatologyReader
from verify.pairing.climatology.reference_period import ReferencePeriod
from verify.pairing.time_steps import count_calendar_months
from verify.recipe.climatology import VERIFIED, ComputedClimatologyConfig, ModelClimatologyConfig

# The number of initial times at which the existence of a model climatology is checked.
CHECKED_INIT_COUNT = 50

MODEL_CLIMATOLOGY_COMPUTED = DiagnosticType(
    "model_climatology_computed",
    "paired",
    "the model climatology of {system} is built by lead time from {source}, {period}, "
    "without the verified year",
)
BIAS_REMOVED = DiagnosticType(
    "bias_removed", "converted", "the mean error of other years is subtracted from {system}"
)


@dataclass(frozen=True, eq=False)
class ForecastCaseFinder:
    """Maps cases that are indexed by valid time and `elapsed` to the forecast's own cases."""

    inits: np.ndarray
    time_unit: str  # the resolution at which valid times are compared

    def __call__(self, cases: CaseIndex) -> CaseIndex:
        leads, indices = cases.time_since_init, np.full(len(cases), -1)
        for lead in np.unique(leads):
            valid_times = CaseIndex.from_product(self.inits, lead[None], np.zeros(1)).valid_time
            indices[leads == lead] = find_indices(
                valid_times.astype(self.time_unit), cases.init[leads == lead].astype(self.time_unit)
            )
        return CaseIndex(np.where(indices >= 0, self.inits[indices], self.inits[0] - 1), leads, cases.level)


def _index_by_valid_time(forecast: Field) -> Field:
    time_unit = {1: "M8[M]", 12: "M8[Y]"}.get(
        count_calendar_months(forecast.accumulation_period) or 0, "M8[s]"
    )
    reader = DerivedReader(((forecast.reader, ForecastCaseFinder(forecast.inits, time_unit)),))
    return replace(forecast, leads=NO_LEAD, reader=reader)


@dataclass(frozen=True, eq=False)
class OwnQuantileReader(ComputedClimatologyReader):
    """Reads a system's quantiles. An undefined one excludes its point for all systems.

    A case whose forecast is wholly missing is handled by the engine, and must not reduce the other systems'
    sample. Its quantile is therefore replaced by a constant.
    """

    forecast: Field

    def read(self, cases: CaseIndex) -> FieldBatch:
        quantiles = super().read(cases)
        is_undefined = np.isnan(quantiles.values).all(axis=1)[quantiles.rows[:, 0]]
        if not is_undefined.any():
            return quantiles
        reader = _index_by_valid_time(self.forecast).reader
        is_undefined[is_undefined] = reader.has_cases(cases[is_undefined])
        if is_undefined.any():
            forecast = ValidatedBatch.from_batch(reader.read(cases[is_undefined])).batch
            quantiles.rows[np.flatnonzero(is_undefined)[forecast.member_counts == 0]] = len(quantiles.values)
        return replace(quantiles, values=np.pad(quantiles.values, ((0, 1), (0, 0)), constant_values=1))


def _compute_mean_error(forecast: FieldBatch, truth: FieldBatch) -> FieldBatch:
    return FieldBatch.from_array((compute_member_mean(forecast) - compute_member_mean(truth))[:, None])


def build_error_field(forecast: Field, truth: Field) -> Field:
    """Return the error of the ensemble mean, whose climatological mean is the bias."""
    inputs = ((forecast.reader, None), (truth.reader, CaseIndex.to_valid_time))
    storage = replace(forecast.storage, field_bytes=forecast.member_count * forecast.storage.field_bytes)
    return replace(
        forecast, member_count=1, storage=storage, reader=DerivedReader(inputs, _compute_mean_error)
    )


def build_model_period(
    history: Field, inputs: tuple[Field, ...], config: ModelClimatologyConfig, settings_digest: int | None
) -> ReferencePeriod:
    """Return the reference period of `history`, which is the paired reforecasts or their errors."""
    extremes = CaseIndex(history.inits[[0, -1]], history.leads[[0, -1]], np.zeros(2)).valid_time
    years = config.years or (extremes.astype("M8[Y]").astype(int) + 1970).tolist()
    pooling = ComputedClimatologyConfig(years=years, without=[VERIFIED], days=config.days)
    return ReferencePeriod(
        _index_by_valid_time(history), inputs, pooling, settings_digest, history.leads.dtype
    )


def check_model_period(reference_period: ReferencePeriod, forecast: Field, inits: np.ndarray) -> None:
    """Record the source of the model climatology, or raise InputError if it is empty at `inits`."""
    history, years = reference_period.pooled_field, reference_period.config.years
    cases = CaseIndex.from_product(sample_evenly(inits, CHECKED_INIT_COUNT), forecast.leads, forecast.levels)
    if not any(
        map(reference_period.count_pooled_fields, reference_period.find_slots(cases.to_valid_time())[0])
    ):
        raise InputError(
            f'{history.origin}: "{forecast.variable}" gives {forecast.source} no model climatology. It '
            f"starts from {format_time_range(history.inits)}, and the climatology needs the same lead time, "
            f"time of day and season in a year from {years[0]} to {years[-1]} other than the verified one. "
            "Bias removal also needs the truth at those times. Add the files, or change  reforecasts,  "
            f"years  or  days  under  model_climatology: {forecast.source}."
        )
    MODEL_CLIMATOLOGY_COMPUTED.record_diagnostic(
        forecast.variable,
        system=forecast.source,
        source=history.source,
        period=f"{years[0]} to {years[-1]}",
    )


def _subtract_bias(forecast: FieldBatch, bias: FieldBatch, *, is_nonnegative: bool) -> FieldBatch:
    rows = forecast.get_rows_by_member()
    values = forecast.values[rows] - bias.values[bias.rows]
    if is_nonnegative:
        values[(values < 0) & np.isfinite(values)] = 0
    return FieldBatch.from_array(values, forecast.precision).select_members(rows >= 0)


def remove_bias(forecast: Field, error_period: ReferencePeriod) -> Field:
    """Return `forecast` minus the mean error at the same lead time and season in `error_period`."""
    if is_direction(forecast.variable):
        raise InputError(
            f'model_climatology: {forecast.source}: the mean error of the direction "{forecast.variable}" is '
            "undefined. List the other variables under  remove_bias."
        )
    BIAS_REMOVED.record_diagnostic(forecast.variable, system=forecast.source)
    bias = ComputedClimatologyReader(error_period, CLIMATE_MEAN)
    is_nonnegative = is_precipitation(forecast.variable) or forecast.variable.endswith("wind_speed")
    reader = DerivedReader(
        ((forecast.reader, None), (bias, CaseIndex.to_valid_time)),
        partial(_subtract_bias, is_nonnegative=is_nonnegative),
    )
    # The stored values and their float64 difference.
    storage = replace(forecast.storage, field_bytes=3 * forecast.storage.field_bytes)
    return replace(forecast, reader=reader, storage=storage)
