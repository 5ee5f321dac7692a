"""Scores of anomalies from a climatological mean c, for a deterministic forecast or an ensemble mean.

The forecast anomaly is a = f − c and the observed anomaly is b = y − c.
"""

from dataclasses import dataclass

import numpy as np

from verify.core.auxiliary import CLIMATE_MEAN, AuxiliaryRequirement
from verify.core.field_batch import FieldBatch
from verify.kernels.anomalies import sum_anomalies
from verify.metrics.base import Array, Curve, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.continuous import compute_error_sums
from verify.metrics.member_summaries import compute_ensemble_mean
from verify.metrics.sample import Sample

# After centring, a sum of squares below this fraction of its original value is rounding error.
ROUNDING_TOLERANCE = 1e-13


def _read_climatology(sample: Sample) -> tuple[FieldBatch, Sample]:
    """Return the climatological mean, and the sample without the points at which that is missing."""
    climatology = sample.get_auxiliary_batch(CLIMATE_MEAN)
    return climatology, sample.exclude_gaps(climatology)


def _compute_anomaly_sums(forecast: FieldBatch, sample: Sample) -> tuple[Array, ...]:
    """Return Σw, Σwa, Σwb, Σwa², Σwb² and Σwab."""
    (climatology, restricted_sample), mean, truth = (
        _read_climatology(sample),
        compute_ensemble_mean(forecast, sample),
        sample.truth,
    )
    arrays = (mean.values, mean.rows, truth.values, truth.rows, climatology.values, climatology.rows)
    return restricted_sample.weight, *restricted_sample.reduce_with_kernel(sum_anomalies, *arrays, count=5)


class AnomalySums(Sums):
    weight: Array = declare_component("weight")  # Σw
    forecast: Array = declare_component("forecast")  # Σwa²
    truth: Array = declare_component("truth")  # Σwb²
    product: Array = declare_component("product")  # Σwab


@dataclass(frozen=True)
class AnomalyMoments(Statistic):
    """The second moments of the anomalies. With `centred`, each field's regional mean is removed first."""

    serialized_name = "Anomalies"
    sums_type = AnomalySums
    working_memory = WorkingMemory(scratch=2)

    centred: bool = False

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return (CLIMATE_MEAN,)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> AnomalySums:
        weight, a, b, aa, bb, ab = sample.compute_once(
            ("anomalies", forecast), lambda: _compute_anomaly_sums(forecast, sample)
        )
        if self.centred:
            divisor = np.where(weight > 0, weight, 1)
            aa, bb = (
                np.where(
                    squares - total * total / divisor > ROUNDING_TOLERANCE * squares,
                    squares - total * total / divisor,
                    0,
                )
                for total, squares in ((a, aa), (b, bb))
            )
            ab = np.where(aa * bb > 0, ab - a * b / divisor, 0)
        return AnomalySums(weight=weight, forecast=aa, truth=bb, product=ab)


@dataclass(frozen=True)
class AnomalyProducts(AnomalyMoments):
    """Anomaly moments for the ACC. `per_time` normalizes each case, so pooling averages correlations."""

    serialized_name = "AnomalyProducts"
    working_memory = WorkingMemory(scratch=2)

    per_time: bool = False

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> AnomalySums:
        sums = super().compute_sums(forecast, sample)
        if not self.per_time:
            return sums
        norm = np.sqrt(sums.forecast * sums.truth)
        is_defined = (norm > 0).astype(np.float64)
        return AnomalySums(
            weight=is_defined,
            forecast=is_defined,
            truth=is_defined,
            product=is_defined * sums.product / np.where(norm > 0, norm, 1),
        )


@metric(AnomalyProducts, better="higher", units="1", bounds=(-1, 1), undefined="no anomaly")
def acc(anomalies: AnomalySums) -> Array:
    """Anomaly correlation coefficient, ⟨ab⟩ / √(⟨a²⟩⟨b²⟩)."""
    return anomalies.product / np.sqrt(anomalies.forecast * anomalies.truth)


@metric(AnomalyMoments, better=1, units="1", label="Activity ratio", undefined="no observed anomaly")
def activity(anomalies: AnomalySums) -> Array:
    """Ratio of forecast to observed activity, √(⟨a²⟩ / ⟨b²⟩).

    A value below 1 indicates a smoothed forecast, which tends to lower the RMSE.
    """
    return np.sqrt(anomalies.forecast / anomalies.truth)


@metric(AnomalyMoments, better=None, label="Activity")
def forecast_activity(anomalies: AnomalySums) -> Array:
    """Root mean square of the forecast anomalies, √⟨a²⟩."""
    return np.sqrt(anomalies.forecast / anomalies.weight)


class ClimatologyErrorSums(Sums):
    absolute: Array = declare_component("absolute")  # Σw|f − y|
    squared: Array = declare_component("squared")  # Σw(f − y)²
    climate_absolute: Array = declare_component("climate_absolute")  # Σw|c − y|
    climate_squared: Array = declare_component("climate_squared")  # Σw(c − y)²


@dataclass(frozen=True)
class ClimatologyErrors(Statistic):
    """The errors of the forecast, and of the climatological mean at the same points."""

    serialized_name = "ErrorsBesideClimate"
    sums_type = ClimatologyErrorSums
    working_memory = WorkingMemory(scratch=2)

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return (CLIMATE_MEAN,)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ClimatologyErrorSums:
        (climatology, restricted_sample), truth = _read_climatology(sample), sample.truth
        forecast_errors, climatology_errors = (
            compute_error_sums(batch, truth, restricted_sample)
            for batch in (compute_ensemble_mean(forecast, sample), climatology)
        )
        return ClimatologyErrorSums(
            absolute=forecast_errors.absolute,
            squared=forecast_errors.squared,
            climate_absolute=climatology_errors.absolute,
            climate_squared=climatology_errors.squared,
        )


PERFECT_CLIMATOLOGY_REASON = "the climatology has no error, or no value"


@metric(
    ClimatologyErrors, better="higher", units="1", bounds=(-np.inf, 1), undefined=PERFECT_CLIMATOLOGY_REASON
)
def msess(errors: ClimatologyErrorSums) -> Array:
    """MSE skill score against the climatological mean, 1 − ⟨(f − y)²⟩ / ⟨(c − y)²⟩ (Murphy 1988)."""
    return 1 - errors.squared / errors.climate_squared


@metric(
    ClimatologyErrors, better="higher", units="1", bounds=(-np.inf, 1), undefined=PERFECT_CLIMATOLOGY_REASON
)
def maess(errors: ClimatologyErrorSums) -> Array:
    """MAE skill score against the climatological mean, 1 − ⟨|f − y|⟩ / ⟨|c − y|⟩."""
    return 1 - errors.absolute / errors.climate_absolute


class InformationSums(AnomalySums):
    forecast_total: Array = declare_component("forecast_total")  # Σwa
    truth_total: Array = declare_component("truth_total")  # Σwb


@dataclass(frozen=True)
class AnomalyCovariances(Statistic):
    """The first and second moments of the anomalies, so that their means can be removed after pooling."""

    serialized_name = "AnomalyCovariances"
    sums_type = InformationSums
    working_memory = WorkingMemory(scratch=2)

    @property
    def auxiliary_requirements(self) -> tuple[AuxiliaryRequirement, ...]:
        return (CLIMATE_MEAN,)

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> InformationSums:
        weight, a, b, aa, bb, ab = sample.compute_once(
            ("anomalies", forecast), lambda: _compute_anomaly_sums(forecast, sample)
        )
        return InformationSums(
            weight=weight, forecast=aa, truth=bb, product=ab, forecast_total=a, truth_total=b
        )

    def compute_curves(self, pooled: InformationSums) -> dict[str, Curve]:
        information, noise, truth_activity = decompose_anomalies(pooled)
        return {
            "relative_information": Curve(information / truth_activity, ()),
            "relative_noise": Curve(noise / truth_activity, ()),
        }


def decompose_anomalies(sums: InformationSums) -> tuple[Array, Array, Array]:
    """Return the information ⟨ab⟩ / √⟨b²⟩, the noise and the observed activity √⟨b²⟩ of debiased a and b."""
    forecast_mean, truth_mean = sums.forecast_total / sums.weight, sums.truth_total / sums.weight
    truth_variance = sums.truth / sums.weight - truth_mean**2
    varies = truth_variance > ROUNDING_TOLERANCE * sums.truth / sums.weight
    truth_activity = np.sqrt(np.where(varies, truth_variance, np.nan))
    information = (sums.product / sums.weight - forecast_mean * truth_mean) / truth_activity
    noise = np.sqrt(np.maximum(sums.forecast / sums.weight - forecast_mean**2 - information**2, 0))
    return information, noise, truth_activity


@metric(AnomalyCovariances, better="lower", label="Information error", undefined="no observed anomaly")
def information_error(anomalies: InformationSums) -> Array:
    """The error along the observed anomaly, |1 − FI|·√⟨b²⟩ with FI = ⟨ab⟩ / ⟨b²⟩ (Bonavita and Geer).

    The pooled means of a and b are removed first. Damping a forecast with FI ≤ 1 raises this error.
    """
    information, _, truth_activity = decompose_anomalies(anomalies)
    return np.abs(truth_activity - information)


@metric(AnomalyCovariances, better="lower", label="Noise error", undefined="no observed anomaly")
def noise_error(anomalies: InformationSums) -> Array:
    """The error that is uncorrelated with the observed anomaly, √⟨(a − FI·b)²⟩. Damping lowers it.

    The squares of `information_error` and `noise_error` add up to the square of `stde`.
    """
    return decompose_anomalies(anomalies)[1]
