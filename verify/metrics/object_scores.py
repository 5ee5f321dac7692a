"""Object-based scores after MODE (Davis et al. 2006, 2009). Each ensemble member is scored separately."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from regions.grids import Grid
from verify.core.field_batch import FieldBatch
from verify.metrics.base import Array, Sums, WorkingMemory, declare_component, metric
from verify.metrics.events import EventStatistic, get_threshold_batch, restrict_to_defined_thresholds
from verify.metrics.objects.domain import (
    find_interior,
    find_large_gaps,
    find_unsupported_grid_reason,
    sum_by_region,
)
from verify.metrics.objects.geometry import GridGeometry, build_geometry
from verify.metrics.objects.identification import FieldObjects, sum_over_disks
from verify.metrics.objects.interest import ObjectMatches, match_objects
from verify.metrics.objects.labelling import label_objects
from verify.metrics.sample import Sample

NO_OBJECT = "no object further than the setting margin from the gaps and the domain's edges"
NO_MATCH = "no matched object further than the setting margin from the gaps and the domain's edges"


class ObjectSums(Sums):
    """Sums over objects. `object_measure` is (count, area in km²), and `error_form` is (absolute, signed)."""

    hits: Array = declare_component("hits", "object_measure")  # observed objects with a match
    misses: Array = declare_component("misses", "object_measure")
    matched_forecasts: Array = declare_component("matched_forecasts", "object_measure")
    false_alarms: Array = declare_component("false_alarms", "object_measure")
    centroid_error: Array = declare_component("centroid_error")
    area_error: Array = declare_component("area_error", "error_form")
    peak_error: Array = declare_component("peak_error", "error_form")
    count_error: Array = declare_component("count_error", "error_form")
    fields: Array = declare_component("fields")


@dataclass(frozen=True, eq=False)
class ObjectDomain:
    """The valid points of one case, as rows and columns, and the arrays that are derived from them."""

    geometry: GridGeometry
    valid: Array
    smoothing_counts: Array  # the valid points in each smoothing disk; NaN where no object can be
    interior: Array  # flat: the points at which an object is scored


@dataclass(frozen=True)
class MatchedObjects(EventStatistic):
    """The counts, areas and attribute errors of matched and unmatched objects. Each member has weight 1 / M.

    Attributes:
        radius: The radius of the smoothing disk, in cells.
        min_area: The area of the smallest object, in km².
        min_interest: The total interest from which two objects match.
        margin: An object whose centre is within this many cells of a gap or an edge is not scored, because
            its partner could be hidden. It can still be the partner of another object.
        spacing_km: The cell size that scales the interest maps. The default is the grid's.
    """

    serialized_name = "MatchedObjects"
    sums_type = ObjectSums
    working_memory = WorkingMemory(scratch=96, shared=8)

    radius: Annotated[int, Field(ge=0, le=500)] = 2
    min_area: Annotated[float, Field(ge=0)] = 0.0
    min_interest: Annotated[float, Field(ge=0.5, le=1)] = 0.7
    margin: Annotated[int, Field(ge=0)] = 20
    spacing_km: Annotated[float, Field(gt=0, le=10_000)] | None = None

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return find_unsupported_grid_reason(grid, self.spacing_km)

    def build_domain(self, valid: Array, grid: Grid) -> ObjectDomain:
        geometry, valid = build_geometry(grid, self.spacing_km), valid.reshape(grid.shape).astype(bool)
        gaps, counts = find_large_gaps(valid), sum_over_disks(valid, self.radius, geometry.is_periodic)
        counts[gaps | (counts == 0)] = np.nan
        return ObjectDomain(geometry, valid, counts, find_interior(gaps, self.margin, geometry))

    def identify_objects(self, values: Array, minimum: Array | float, domain: ObjectDomain) -> FieldObjects:
        """Return the objects of the flat field `values`, in which `minimum` reaches the threshold."""
        geometry = domain.geometry
        excess = np.subtract(values, minimum, dtype=np.float64).reshape(geometry.shape)
        excess[~domain.valid] = 0
        if self.radius:
            excess = sum_over_disks(excess, self.radius, geometry.is_periodic)
        # The tolerance covers the rounding of the cumulative sums.
        tolerance = 1e-10 * np.nanmax(np.abs(minimum), initial=0) if self.radius else 0
        excess = excess / domain.smoothing_counts + tolerance
        labelled = label_objects(excess < 0 if self.below else excess >= 0, periodic=geometry.is_periodic)
        # Smoothing can place an object wholly in a small gap, where it has no value.
        is_selected = labelled.sum_values(domain.valid.ravel()[labelled.points]) > 0
        if self.min_area:
            is_selected &= labelled.sum_values(geometry.locate_points(labelled.points)[1]) >= self.min_area
        labelled = labelled.select_objects(is_selected)
        intensities = -values[labelled.points] if self.below else values[labelled.points]
        intensities = np.where(domain.valid.ravel()[labelled.points], intensities, -np.inf)
        return FieldObjects.from_labelled(labelled, intensities, geometry)

    def find_matches(
        self, observed: FieldObjects, forecast: FieldObjects, domain: ObjectDomain
    ) -> ObjectMatches:
        spacing = self.spacing_km or domain.geometry.spacing
        return match_objects(observed, forecast, domain.geometry, spacing, self.min_interest)

    @classmethod
    def compute_variant_sums(
        cls, statistics: Sequence[Self], forecast: FieldBatch, sample: Sample
    ) -> list[Sums]:
        return [
            statistic.compute_sums(forecast, restrict_to_defined_thresholds(statistic.threshold, sample))
            for statistic in statistics
        ]

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> ObjectSums:
        totals = np.zeros((*sample.weight.shape, 15))
        domain, domain_index = None, -1
        for case in np.flatnonzero(sample.weight.any(axis=1)).tolist():
            if domain is None or domain_index != sample.mask_indices[case]:
                domain_index = sample.mask_indices[case]
                domain = self.build_domain(sample.valid[domain_index], sample.grid)
            truth_values = sample.truth.values[sample.truth.rows[case, 0]]
            observed = self.identify_objects(
                truth_values, self._get_minimum(sample.truth, case, sample), domain
            )
            minimum, rows = self._get_minimum(forecast, case, sample), forecast.rows[case]
            for row in rows[rows >= 0]:
                predicted = self.identify_objects(forecast.values[row], minimum, domain)
                totals[case] += self._sum_member(observed, predicted, domain, sample) / (rows >= 0).sum()
        totals *= (sample.weight > 0)[..., None]
        return ObjectSums(
            hits=totals[..., 0:2],
            misses=totals[..., 2:4],
            centroid_error=totals[..., 4],
            area_error=totals[..., 5:7],
            peak_error=totals[..., 7:9],
            matched_forecasts=totals[..., 9:11],
            false_alarms=totals[..., 11:13],
            count_error=totals[..., 13:15],
            fields=(sample.weight > 0).astype(np.float64),
        )

    def _get_minimum(self, batch: FieldBatch, case: int, sample: Sample) -> Array:
        thresholds = get_threshold_batch(self.threshold, batch, sample)
        values = thresholds.values[thresholds.rows[case, 0]]
        return values - np.maximum(
            *(item.precision.compute_tolerance(values) for item in (batch, thresholds))
        )

    def _sum_member(
        self, observed: FieldObjects, forecast: FieldObjects, domain: ObjectDomain, sample: Sample
    ) -> Array:
        """Return one member's sums as (region, sum), in the order in which `compute_sums` unpacks them."""
        matches = self.find_matches(observed, forecast, domain)
        # Each observed object is compared with its partner of the highest interest, and then the nearest.
        order = np.lexsort((matches.centroid_distance, -matches.interest.round(9)))
        best = order[np.unique(matches.observed[order], return_index=True)[1]]
        first, second = matches.observed[best], matches.forecast[best]
        area_errors = forecast.areas[second] - observed.areas[first]
        peak_errors = (forecast.peaks[second] - observed.peaks[first]) * (-1 if self.below else 1)
        errors = np.zeros((observed.labelled.count, 5))
        errors[first] = np.column_stack(
            [matches.centroid_distance[best], abs(area_errors), area_errors, abs(peak_errors), peak_errors]
        )
        by_source = []
        for objects, matched, extra in ((observed, first, [errors]), (forecast, matches.forecast, [])):
            ones = np.ones((objects.labelled.count, 1))
            measures = np.column_stack([ones, objects.areas])
            is_matched = np.isin(np.arange(len(ones)), matched)[:, None]
            scored = np.hstack([measures * is_matched, measures * ~is_matched, *extra])
            scored[~domain.interior[objects.anchors]] = 0
            by_source.append(sum_by_region(sample.partition, objects.anchors, np.hstack([scored, ones])))
        count_errors = by_source[1][:, -1:] - by_source[0][:, -1:]
        return np.hstack([by_source[0][:, :-1], by_source[1][:, :-1], abs(count_errors), count_errors])

    def find_informative(self, sums: ObjectSums) -> Array:
        return (sums.hits + sums.misses + sums.false_alarms + sums.count_error)[..., 0] > 0


@metric(MatchedObjects, better="higher", units="1", label="Object CSI", bounds=(0, 1), undefined=NO_OBJECT)
def object_csi(sums: ObjectSums, *, by_area: bool = False) -> Array:
    """Matched observed objects over all observed and unmatched forecast objects.

    With `by_area`, each object counts by its area.
    """
    return (sums.hits / (sums.hits + sums.misses + sums.false_alarms))[..., int(by_area)]


@metric(MatchedObjects, better="higher", units="1", label="Object POD", bounds=(0, 1), undefined=NO_OBJECT)
def object_pod(sums: ObjectSums, *, by_area: bool = False) -> Array:
    """The fraction of the observed objects that match a forecast object."""
    return (sums.hits / (sums.hits + sums.misses))[..., int(by_area)]


@metric(MatchedObjects, better="lower", units="1", label="Object FAR", bounds=(0, 1), undefined=NO_OBJECT)
def object_far(sums: ObjectSums, *, by_area: bool = False) -> Array:
    """The fraction of the forecast objects that match no observed object."""
    return (sums.false_alarms / (sums.matched_forecasts + sums.false_alarms))[..., int(by_area)]


@metric(MatchedObjects, better="lower", units="km", label="Object centroid error", undefined=NO_MATCH)
def object_centroid_error(sums: ObjectSums) -> Array:
    """The mean distance between the centroids of a matched observed object and of its best partner."""
    return sums.centroid_error / sums.hits[..., 0]


@metric(MatchedObjects, better="lower", units="km2", label="Object area error", undefined=NO_MATCH)
def object_area_error(sums: ObjectSums) -> Array:
    """The mean absolute difference between the areas of a matched observed object and of its best partner."""
    return sums.area_error[..., 0] / sums.hits[..., 0]


@metric(MatchedObjects, better="lower", label="Object peak error", undefined=NO_MATCH)
def object_peak_error(sums: ObjectSums) -> Array:
    """The mean absolute difference between the peaks of a matched observed object and of its best partner."""
    return sums.peak_error[..., 0] / sums.hits[..., 0]


@metric(MatchedObjects, better="lower", units="1", label="Object count error")
def object_count_error(sums: ObjectSums) -> Array:
    """The mean absolute difference between the numbers of forecast and observed objects in a field."""
    return sums.count_error[..., 0] / sums.fields


SIGNED = (-np.inf, np.inf)


@metric(
    MatchedObjects,
    better=0,
    units="km2",
    label="Object area bias",
    bounds=SIGNED,
    undefined=NO_MATCH,
    scale=object_area_error,
)
def object_area_bias(sums: ObjectSums) -> Array:
    """The mean area of the best partner minus that of the matched observed object."""
    return sums.area_error[..., 1] / sums.hits[..., 0]


@metric(
    MatchedObjects,
    better=0,
    label="Object peak bias",
    bounds=SIGNED,
    undefined=NO_MATCH,
    scale=object_peak_error,
)
def object_peak_bias(sums: ObjectSums) -> Array:
    """The mean peak of the best partner minus that of the matched observed object."""
    return sums.peak_error[..., 1] / sums.hits[..., 0]


@metric(
    MatchedObjects, better=0, units="1", label="Object count bias", bounds=SIGNED, scale=object_count_error
)
def object_count_bias(sums: ObjectSums) -> Array:
    """The mean number of forecast objects in a field minus that of observed objects."""
    return sums.count_error[..., 1] / sums.fields
