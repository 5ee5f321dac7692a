"""Provide the auxiliary fields that some statistics require: climatologies and wind components."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from verify.core.auxiliary import (
    CLIMATE_MEAN,
    CLIMATOLOGY,
    DISTRIBUTION,
    WIND_U,
    WIND_V,
    AuxiliaryRequirement,
    MissingAuxiliaryError,
)
from verify.core.case_index import NO_LEVEL, CaseIndex, merge_axes
from verify.core.diagnostics import Diagnostic, collect_diagnostics, record_diagnostics
from verify.core.errors import InputError
from verify.core.field_batch import FieldBatch
from verify.core.fields import DerivedReader, Field
from verify.core.units import get_unit_conversion
from verify.core.variable_names import is_precipitation_like
from verify.core.wind_names import find_wind_names
from verify.pairing.climatology.computed import (
    build_computed_climatology,
    check_pool_size,
)
from verify.pairing.climatology.distribution import build_distribution_field
from verify.pairing.climatology.model import (
    OwnQuantileReader,
    build_error_field,
    build_model_period,
    check_model_period,
    remove_bias,
)
from verify.pairing.climatology.reference_period import ReferencePeriod
from verify.pairing.climatology.settings_digest import compute_settings_digest
from verify.pairing.climatology.stored import ClimatologyFiles, build_stored_climatology
from verify.pairing.harmonization import harmonize_fields
from verify.pairing.persistence import build_persistence_field
from verify.pairing.plausibility import check_assumed_units
from verify.pairing.schedule import Schedule
from verify.pairing.selection import select_inits, select_leads
from verify.pairing.source_fields import collect_compared_fields
from verify.pairing.unit_conversion import get_millimetre_in_field_units
from verify.recipe.climatology import ComputedClimatologyConfig
from verify.recipe.pairing import PERSISTENCE, PairingKeys, format_reforecast_name
from verify.regridding.fields import regrid_field
from verify.sources.opening import OpenedSource


def _mask_nonpositive(batch: FieldBatch) -> FieldBatch:
    return replace(batch, values=np.where(batch.values > 0, batch.values, np.nan))


def _fill_probability(probability: float, batch: FieldBatch) -> FieldBatch:
    return replace(batch, values=np.full(batch.values.shape, probability))


@dataclass(frozen=True, eq=False)
class AuxiliaryProvider:
    """Builds auxiliary fields on demand, with the grid, units and period of one variable's truth."""

    sources: dict[str, OpenedSource]
    truth_key: str
    recipe: PairingKeys
    truth: Field  # after pairing
    forecasts: list[Field]
    reforecasts: dict[str, Field] = field(default_factory=dict)  # after pairing, by system
    _model_periods: dict[str, ReferencePeriod] = field(default_factory=dict)
    _cache: dict[AuxiliaryRequirement, tuple[dict[str, Field], list[Diagnostic]]] = field(
        default_factory=dict
    )

    def get_fields(self, requirement: AuxiliaryRequirement) -> dict[str, Field]:
        """Return the fields that satisfy `requirement`, by source name.

        Raises:
            MissingAuxiliaryError: If the sources or the recipe cannot provide them.
        """
        if requirement not in self._cache:
            with collect_diagnostics() as diagnostics:
                if requirement in (WIND_U, WIND_V):
                    fields = self._build_wind_components(requirement)
                elif requirement.kind == "own quantile":
                    fields = self._build_own_quantiles(requirement._replace(kind="quantile"))
                else:
                    fields = {CLIMATOLOGY: self._build_climatology_field(requirement)}
            self._cache[requirement] = fields, diagnostics
        fields, diagnostics = self._cache[requirement]
        record_diagnostics(*diagnostics)
        return fields

    def check_units(self, schedule: Schedule) -> None:
        """Reject a stored climatology whose assumed units are wrong, which would inflate the anomalies."""
        # A quantile of temperature is close to the truth too; one of rain or wind can be a multiple of it.
        is_temperature = get_unit_conversion(self.truth.units or "1", "K") is not None
        for requirement, (fields, _) in self._cache.items():
            is_comparable = requirement == CLIMATE_MEAN or (requirement.kind == "quantile" and is_temperature)
            if not is_comparable or not isinstance(self._climatology, ClimatologyFiles):
                continue
            stored = (self._stored_truth, self._climatology.open_field(self.truth.variable, requirement))
            climatology = self._convert_to_forecast(fields[CLIMATOLOGY])
            check_assumed_units(
                [self.truth, climatology], [f.source for f in stored if f.units is None], schedule
            )

    @property
    def has_climatological_baseline(self) -> bool:
        return self.recipe.baseline == CLIMATOLOGY and CLIMATOLOGY not in self.recipe.forecasts

    def build_reference_fields(self) -> list[Field]:
        """Return the persistence or climatology baseline, if the recipe requests one.

        Raises:
            MissingAuxiliaryError: If the climatology is unavailable for this variable.
        """
        if self.recipe.baseline in (None, *self.recipe.forecasts, *self.recipe.blends):
            return []
        if self.recipe.baseline == PERSISTENCE:
            return [build_persistence_field(self.truth, self.forecasts)]
        return [self._convert_to_forecast(self.get_fields(CLIMATE_MEAN)[CLIMATOLOGY])]

    def remove_biases(self) -> list[Field]:
        """Return the forecasts, without the mean error of other years where the recipe requests that."""
        return [
            remove_bias(forecast, self._build_model_period(forecast, of_errors=True))
            if self._removes_bias(forecast)
            else forecast
            for forecast in self.forecasts
        ]

    def _removes_bias(self, forecast: Field) -> bool:
        config = self.recipe.model_climatology.get(forecast.source)
        return config is not None and config.removes_bias(forecast.variable)

    def _build_model_period(self, forecast: Field, *, of_errors: bool) -> ReferencePeriod:
        config, history = self.recipe.model_climatology[forecast.source], forecast
        if config.reforecasts is not None:
            if forecast.source not in self.reforecasts:
                raise InputError(
                    f"{self.sources[format_reforecast_name(forecast.source)].label}: no variable "
                    f'"{forecast.variable}". Add it to the files, or correct  rename  under  reforecasts.'
                )
            history = self.reforecasts[forecast.source]
        inputs: tuple[Field, ...] = (self.sources[history.source].fields[history.variable],)
        if of_errors:
            history, inputs = build_error_field(history, self.truth), (*inputs, self._stored_truth)
        period = build_model_period(history, inputs, config, self._compute_settings_digest(history, inputs))
        check_model_period(period, forecast, select_inits(self.forecasts, self.recipe))
        return period

    def _build_own_quantiles(self, requirement: AuxiliaryRequirement) -> dict[str, Field]:
        """Return each forecast's quantile of its model climatology, indexed by valid time and lead time."""
        if self.recipe.blends:
            raise MissingAuxiliaryError("a blend has no model climatology, and so no quantiles of its own")
        fields = {}
        for forecast in self.forecasts:
            if forecast.source not in self.recipe.model_climatology:
                raise MissingAuxiliaryError(
                    f"{forecast.source} has no quantiles of its own: add it under  model_climatology"
                )
            if self._removes_bias(forecast):
                raise MissingAuxiliaryError(
                    f"the own quantiles of {forecast.source} already account for its bias: use the truth's "
                    "quantiles, or remove  remove_bias"
                )
            if forecast.source not in self._model_periods:
                self._model_periods[forecast.source] = self._build_model_period(forecast, of_errors=False)
            check_pool_size(self._model_periods[forecast.source])
            reader = OwnQuantileReader(self._model_periods[forecast.source], requirement, forecast)
            quantile = replace(self.truth, source=forecast.source, reader=reader)
            fields[forecast.source] = quantile.map_batches(_mask_nonpositive) if self._is_rain else quantile
        return fields

    def _compute_settings_digest(self, paired: Field, inputs: tuple[Field, ...]) -> int | None:
        variable = self.truth.variable
        others = [source.fields[variable] for source in self.sources.values() if variable in source.fields]
        return compute_settings_digest(paired, inputs, [self._stored_truth, *others], self.recipe)

    def _convert_to_forecast(self, climatology: Field) -> Field:
        return replace(
            climatology,
            inits=merge_axes(field.inits for field in self.forecasts),
            leads=merge_axes(field.leads for field in self.forecasts),
            reader=DerivedReader(((climatology.reader, CaseIndex.to_valid_time),)),
        )

    @property
    def _stored_truth(self) -> Field:
        return self.sources[self.truth_key].fields[self.truth.variable]

    @cached_property
    def _climatology(self) -> ReferencePeriod | ClimatologyFiles:
        config = self.recipe.climatology
        if config is None:
            raise MissingAuxiliaryError(
                "the recipe needs the key  climatology, with a path or with  years: [first, last]"
            )
        if not isinstance(config, ComputedClimatologyConfig):
            return ClimatologyFiles(config)
        inputs = (self._stored_truth,)
        return ReferencePeriod(self.truth, inputs, config, self._compute_settings_digest(self.truth, inputs))

    @property
    def _is_rain(self) -> bool:
        # Units alone do not identify precipitation: m and m/s are also those of heights and winds.
        return bool(
            get_millimetre_in_field_units(self.truth)
            and self.truth.levels[0] == NO_LEVEL
            and (is_precipitation_like(self.truth.variable) or "mm" in (self.truth.units or ""))
        )

    def _build_climatology_field(self, requirement: AuxiliaryRequirement) -> Field:
        truth = self.truth
        if requirement == DISTRIBUTION:
            if not isinstance(self._climatology, ReferencePeriod):
                raise MissingAuxiliaryError(
                    "a stored mean is not a distribution, and would overstate the skill. "
                    "To build the distribution from the truth, write  climatology: {years: [first, last]}"
                )
            return build_distribution_field(self._climatology, self.get_fields(CLIMATE_MEAN)[CLIMATOLOGY])
        if requirement.kind == "exceedance" and isinstance(self._climatology, ClimatologyFiles):
            quantile = self.get_fields(requirement._replace(kind="quantile"))[CLIMATOLOGY]
            return quantile.map_batches(partial(_fill_probability, 1 - requirement.value))
        if requirement.kind in ("dry fraction", "heavy limit") and not self._is_rain:
            if truth.units is None:
                raise MissingAuxiliaryError(
                    f"the metric needs the units: add  units: {{{truth.variable}: ...}}  to the truth"
                )
            raise MissingAuxiliaryError(f'"{truth.variable}" in {truth.units} is not precipitation')
        if isinstance(self._climatology, ReferencePeriod):
            inits, leads = (
                select_axis(self.forecasts, self.recipe) for select_axis in (select_inits, select_leads)
            )
            verification_period = CaseIndex(inits[[0, -1]], leads[[0, -1]], np.zeros(2)).valid_time
            climatology = build_computed_climatology(self._climatology, requirement, verification_period)
        else:
            climatology = build_stored_climatology(self._climatology, requirement, truth, self._stored_truth)
        # Where the quantile is zero, every value would count as an event.
        return (
            climatology.map_batches(_mask_nonpositive)
            if self._is_rain and requirement.kind == "quantile"
            else climatology
        )

    def _build_wind_components(self, requirement: AuxiliaryRequirement) -> dict[str, Field]:
        speed = self.truth.variable
        wind = find_wind_names(speed, self.recipe.variables or self.sources[self.truth_key].variable_names)
        if wind is None or wind.speed != speed:
            raise MissingAuxiliaryError(
                "the metric needs a wind speed: add  wind_speed  or  10m_wind_speed  to  variables"
            )
        if any(map(self._removes_bias, self.forecasts)):
            raise MissingAuxiliaryError("remove_bias  corrects the wind speed, but not the wind vector")
        name = wind.u if requirement == WIND_U else wind.v
        for key in (self.truth_key, *(forecast.source for forecast in self.forecasts)):
            source = self.sources[key]
            if name in source.errors:
                raise source.errors[name]
            if name not in source.fields:
                raise MissingAuxiliaryError(
                    f'{source.label} has neither both components of the wind nor "{wind.direction}"'
                )
        # Pairing the speed has already reported these steps, so their diagnostics are discarded.
        with collect_diagnostics():
            fields = collect_compared_fields(name, self.truth_key, self.sources, self.recipe)
            # The components take the name of the speed, so that its recipe keys apply to them.
            fields = [replace(field, variable=speed) for field in fields]
            fields = harmonize_fields(fields, self.truth.units, self.recipe)
            method = self.recipe.regrid.get_method(speed)
            fields = [regrid_field(field, self.truth.grid, method) for field in fields]
            forecasts = [field for field in fields if field.source in self.recipe.forecasts]
            component_provider = AuxiliaryProvider(
                self.sources, self.truth_key, self.recipe, replace(fields[0], variable=name), forecasts
            )
            return {field.source: field for field in fields + component_provider.build_reference_fields()}
