"""Errors of tropical cyclone forecasts, on the storms that every system has.

[Tropical cyclones](../tutorials/cyclones.md) describes the sample.
⟨·⟩ is the mean over storms and initial times. An ensemble's errors are those of its mean.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from regions.grids import Grid
from regions.sphere import to_unit_vectors
from verify.core.field_batch import FieldBatch
from verify.core.storms import AVAILABILITY_ROWS, StormGrid, StormRow, compute_bearings, compute_distances
from verify.metrics.base import Array, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.sample import Sample

NO_STORM = "no storm has this quantity in the best track and in every system"
NO_SPREAD = "needs a storm that two members have"
# Absorbs the rounding of a conversion to knots.
KNOT_TOLERANCE = 1e-6
# A smaller error, in km, hPa or the wind's units, is the rounding of an ensemble mean or a unit conversion.
MIN_ERROR = 1e-9


class StormSums(Sums):
    weight: Array = declare_component("weight")  # the number of storms
    # weight × the onset of the oldest storm. Significance tests group the initial times by that onset.
    storm_onset: Array = declare_component("storm_onset")


@dataclass(frozen=True)
class StormStatistic(Statistic):
    """A statistic of storm fields. `quantity` is the row that every system must have, if any."""

    working_memory = WorkingMemory(scratch=64, per_member=32)
    quantity: ClassVar[StormRow | None] = None

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return None if isinstance(grid, StormGrid) else "the metric needs cyclone tracks as the truth"

    def compute_terms(self, forecast: Array, truth: Array) -> dict[str, Array]:
        """Return the (case, slot) terms of the sums, from (row, case, member, slot) and (row, case, slot)."""
        raise NotImplementedError

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> Sums:
        shape, case_count = sample.grid.shape, len(sample.mask_indices)
        members = np.moveaxis(forecast.to_dense().reshape(case_count, -1, *shape), 2, 0)
        truth = np.moveaxis(sample.truth.to_dense().reshape(case_count, *shape), 1, 0)
        is_valid = sample.valid[sample.mask_indices].reshape(case_count, *shape).astype(bool)
        is_scored = is_valid[:, len(StormRow) :]  # (case, region, slot)
        if self.quantity is not None:
            row = AVAILABILITY_ROWS[self.quantity]
            is_scored = is_scored & (is_valid[:, row] & (members[row, :, 0] == 1))[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = self.compute_terms(members, truth)
        sums = {
            name: np.where(is_scored, np.nan_to_num(values[:, None].astype(float)), 0).sum(axis=-1)
            for name, values in terms.items()
        }
        weight = is_scored.sum(axis=-1).astype(float)
        onset = np.where(is_scored, truth[StormRow.ONSET][:, None], np.inf).min(axis=-1)
        return self.sums_type(weight=weight, storm_onset=weight * np.where(weight > 0, onset, 0), **sums)


def _average_members(values: Array) -> Array:
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)


def _remove_rounding(errors: Array) -> Array:
    """Return 0 for errors below `MIN_ERROR`, so that forecasts that start on the best track tie."""
    return np.where(np.abs(errors) < MIN_ERROR, 0, errors)


def _compute_fair_crps(errors: Array, pair_total: Array) -> Array:
    """Return the fair CRPS from each member's absolute error and the sum of distances over member pairs."""
    count = np.isfinite(errors).sum(axis=1)
    return _average_members(errors) - pair_total / np.maximum(count * (count - 1), 1)


class DetectionSums(StormSums):
    detected: Array = declare_component("detected")


@dataclass(frozen=True)
class StormDetection(StormStatistic):
    serialized_name = "StormDetection"
    sums_type = DetectionSums

    def compute_terms(self, forecast: Array, truth: Array) -> dict[str, Array]:
        is_detected = np.isfinite(forecast[StormRow.LAT])
        return {"detected": _average_members(is_detected * forecast[StormRow.IS_EXPECTED])}


@metric(StormDetection, better="higher", units="1", label="Detection rate", bounds=(0, 1), undefined=NO_STORM)
def detection_rate(sums: DetectionSums) -> Array:
    """The fraction of observed storms that the forecast still has, averaged over members."""
    return sums.detected / sums.weight


class TrackSums(StormSums):
    distance: Array = declare_component("distance")
    moving: Array = declare_component("moving")  # the number of storms that have a heading
    along: Array = declare_component("along")
    cross: Array = declare_component("cross")
    absolute_along: Array = declare_component("absolute_along")
    absolute_cross: Array = declare_component("absolute_cross")
    ensembles: Array = declare_component("ensembles")  # the number of storms that two members have
    spread: Array = declare_component("spread")
    crps: Array = declare_component("crps")


@dataclass(frozen=True)
class TrackErrors(StormStatistic):
    serialized_name = "TrackErrors"
    sums_type = TrackSums
    quantity = StormRow.LAT

    def compute_terms(self, forecast: Array, truth: Array) -> dict[str, Array]:
        observed = to_unit_vectors(truth[StormRow.LAT], truth[StormRow.LON])
        members = to_unit_vectors(forecast[StormRow.LAT], forecast[StormRow.LON])
        mean = to_unit_vectors(forecast[StormRow.MEAN_LAT, :, 0], forecast[StormRow.MEAN_LON, :, 0])
        distance = _remove_rounding(compute_distances(mean, observed))
        angle = compute_bearings(observed, mean - observed) - truth[StormRow.HEADING]
        along, cross = distance * np.cos(angle), distance * np.sin(angle)
        errors = _remove_rounding(compute_distances(members, observed[:, None]))
        has_storm, pair_total = np.isfinite(distance), np.zeros_like(distance)
        by_storm = np.moveaxis(members, 1, 2)[has_storm]  # (storm, member, 3)
        for index in range(1, members.shape[1]):
            pair_distances = compute_distances(by_storm[:, :index], by_storm[:, index, None])
            pair_total[has_storm] += np.nansum(pair_distances, axis=1)
        deviations = _remove_rounding(compute_distances(members, mean[:, None]))
        is_ensemble = np.isfinite(errors).sum(axis=1) > 1
        return {
            "distance": distance,
            "moving": np.isfinite(angle),
            "along": along,
            "cross": cross,
            "absolute_along": np.abs(along),
            "absolute_cross": np.abs(cross),
            "ensembles": is_ensemble,
            "spread": np.where(is_ensemble, _average_members(deviations), 0),
            "crps": _compute_fair_crps(errors, pair_total),
        }


SIGNED: dict[str, Any] = {"better": 0, "bounds": (-np.inf, np.inf), "undefined": NO_STORM}


@metric(TrackErrors, better="lower", units="km", label="Track error", undefined=NO_STORM)
def track_error(sums: TrackSums) -> Array:
    """Track error, ⟨d⟩, with d the great-circle distance between the forecast and the observed centre."""
    return sums.distance / sums.weight


@metric(TrackErrors, better="lower", units="km", label="Along-track error", undefined=NO_STORM)
def along_track_error(sums: TrackSums) -> Array:
    """⟨|d cos θ|⟩, with θ the angle from the best track's heading to the direction of the error."""
    return sums.absolute_along / sums.moving


@metric(TrackErrors, better="lower", units="km", label="Cross-track error", undefined=NO_STORM)
def cross_track_error(sums: TrackSums) -> Array:
    """⟨|d sin θ|⟩."""
    return sums.absolute_cross / sums.moving


@metric(TrackErrors, units="km", label="Along-track bias", scale=track_error, **SIGNED)
def along_track_bias(sums: TrackSums) -> Array:
    """⟨d cos θ⟩, which is positive if the forecast is too fast."""
    return sums.along / sums.moving


@metric(TrackErrors, units="km", label="Cross-track bias", scale=track_error, **SIGNED)
def cross_track_bias(sums: TrackSums) -> Array:
    """⟨d sin θ⟩, which is positive to the right of the best track in both hemispheres."""
    return sums.cross / sums.moving


@metric(TrackErrors, better=None, units="km", label="Track spread", undefined=NO_SPREAD)
def track_spread(sums: TrackSums) -> Array:
    """The mean distance of the members from their mean position."""
    return sums.spread / sums.ensembles


@metric(TrackErrors, better="lower", units="km", label="Track CRPS", undefined=NO_STORM)
def track_crps(sums: TrackSums) -> Array:
    """The fair CRPS of the position, ⟨Σd(xᵢ, y) / M − ΣΣd(xᵢ, xⱼ) / (2M(M − 1))⟩, with great circles."""
    return sums.crps / sums.weight


class IntensitySums(StormSums):
    error: Array = declare_component("error")
    absolute: Array = declare_component("absolute")
    ensembles: Array = declare_component("ensembles")
    variance: Array = declare_component("variance")
    crps: Array = declare_component("crps")


@dataclass(frozen=True)
class StormWindErrors(StormStatistic):
    serialized_name = "StormWindErrors"
    sums_type = IntensitySums
    quantity = StormRow.WIND

    def compute_terms(self, forecast: Array, truth: Array) -> dict[str, Array]:
        errors = _remove_rounding(forecast[self.quantity] - truth[self.quantity][:, None])
        mean, count = _average_members(errors), np.isfinite(errors).sum(axis=1)
        # The sum of |xᵢ − xⱼ| over pairs is Σ(2i − M + 1)xᵢ for sorted members. NaN sorts last.
        factors = 2 * np.arange(errors.shape[1])[:, None] - count[:, None] + 1
        return {
            "error": mean,
            "absolute": np.abs(mean),
            "ensembles": count > 1,
            "variance": np.nansum((errors - mean[:, None]) ** 2, axis=1) / np.maximum(count - 1, 1),
            "crps": _compute_fair_crps(np.abs(errors), np.nansum(factors * np.sort(errors, axis=1), axis=1)),
        }


@dataclass(frozen=True)
class StormPressureErrors(StormWindErrors):
    serialized_name = "StormPressureErrors"
    quantity = StormRow.PRESSURE


@metric(StormWindErrors, better="lower", label="Intensity error", undefined=NO_STORM)
def intensity_error(sums: IntensitySums) -> Array:
    """The mean absolute error of the maximum wind."""
    return sums.absolute / sums.weight


@metric(StormWindErrors, label="Intensity bias", scale=intensity_error, **SIGNED)
def intensity_bias(sums: IntensitySums) -> Array:
    """The mean error of the maximum wind."""
    return sums.error / sums.weight


@metric(StormWindErrors, better=None, label="Intensity spread", undefined=NO_SPREAD)
def intensity_spread(sums: IntensitySums) -> Array:
    """The square root of the mean variance of the members' maximum wind."""
    return np.sqrt(sums.variance / sums.ensembles)


@metric(StormWindErrors, better="lower", label="Intensity CRPS", undefined=NO_STORM)
def intensity_crps(sums: IntensitySums) -> Array:
    """The fair CRPS of the maximum wind."""
    return sums.crps / sums.weight


@metric(StormPressureErrors, better="lower", units="hPa", label="Pressure error", undefined=NO_STORM)
def pressure_error(sums: IntensitySums) -> Array:
    """The mean absolute error of the central pressure."""
    return intensity_error(sums)


@metric(StormPressureErrors, units="hPa", label="Pressure bias", scale=intensity_error, **SIGNED)
def pressure_bias(sums: IntensitySums) -> Array:
    """The mean error of the central pressure."""
    return intensity_bias(sums)


@metric(StormPressureErrors, better=None, units="hPa", label="Pressure spread", undefined=NO_SPREAD)
def pressure_spread(sums: IntensitySums) -> Array:
    """The square root of the mean variance of the members' central pressure."""
    return intensity_spread(sums)


@metric(StormPressureErrors, better="lower", units="hPa", label="Pressure CRPS", undefined=NO_STORM)
def pressure_crps(sums: IntensitySums) -> Array:
    """The fair CRPS of the central pressure."""
    return intensity_crps(sums)


class IntensificationSums(StormSums):
    hits: Array = declare_component("hits")
    misses: Array = declare_component("misses")
    false_alarms: Array = declare_component("false_alarms")
    squared: Array = declare_component("squared")


@dataclass(frozen=True)
class RapidIntensification(StormStatistic):
    serialized_name = "RapidIntensification"
    sums_type = IntensificationSums
    quantity = StormRow.WIND_CHANGE

    knots: Annotated[float, Field(gt=0)] = 30.0

    def compute_terms(self, forecast: Array, truth: Array) -> dict[str, Array]:
        threshold, changes = self.knots - KNOT_TOLERANCE, forecast[StormRow.WIND_CHANGE]
        probability = _average_members(np.where(np.isfinite(changes), changes >= threshold, np.nan))
        is_observed, is_forecast = truth[StormRow.WIND_CHANGE] >= threshold, probability >= 0.5
        return {
            "hits": is_observed & is_forecast,
            "misses": is_observed & ~is_forecast,
            "false_alarms": ~is_observed & is_forecast,
            "squared": (probability - is_observed) ** 2,
        }

    def find_informative(self, sums: IntensificationSums) -> Array:
        return sums.hits + sums.squared > 0


FRACTION: dict[str, Any] = {"units": "1", "bounds": (0, 1), "undefined": "no rapid intensification to score"}


@metric(RapidIntensification, better="higher", label="RI CSI", **FRACTION)
def ri_csi(sums: IntensificationSums) -> Array:
    """The critical success index of rapid intensification: a rise of `knots` or more in 24 hours.

    The 24 hours end at the lead time. An ensemble forecasts the event if at least half of its members do.
    """
    return sums.hits / (sums.hits + sums.misses + sums.false_alarms)


@metric(RapidIntensification, better="higher", label="RI POD", **FRACTION)
def ri_pod(sums: IntensificationSums) -> Array:
    """The probability of detection of rapid intensification."""
    return sums.hits / (sums.hits + sums.misses)


@metric(RapidIntensification, better="lower", label="RI FAR", **FRACTION)
def ri_far(sums: IntensificationSums) -> Array:
    """The false alarm ratio of rapid intensification."""
    return sums.false_alarms / (sums.hits + sums.false_alarms)


@metric(RapidIntensification, better="lower", label="RI Brier", **FRACTION)
def ri_brier(sums: IntensificationSums) -> Array:
    """The Brier score of the fraction of members that intensify rapidly."""
    return sums.squared / sums.weight
