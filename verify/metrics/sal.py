"""SAL: the structure, amplitude and location errors of precipitation in a region (Wernli et al. 2008).

Each field is scored separately, and the scores are averaged over members and initial times.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regions.grids import Grid
from verify.core.field_batch import FieldBatch
from verify.metrics.base import Array, Curve, Statistic, Sums, WorkingMemory, declare_component, metric
from verify.metrics.objects.labelling import label_objects
from verify.metrics.sample import Sample

NO_OBJECTS_REASON = "no case with rain in both the forecast and the truth"


class ObjectSummary(NamedTuple):
    """The properties of one field's precipitation objects. Positions are complex numbers x + iy."""

    total: float
    volume: float = math.nan  # V: the objects' totals, scaled by their peaks
    centre: complex = math.nan  # X: of mass, in cells
    scatter: float = math.nan  # r: the objects' mean distance from that centre


def _summarize_objects(batch: FieldBatch, row: int, inside: Array) -> ObjectSummary:
    field = batch.values[row].reshape(inside.shape)
    wet_indices = np.flatnonzero((field > float(batch.precision.compute_tolerance(0.0))) & inside)
    if not len(wet_indices):
        return ObjectSummary(0.0)
    amounts = field.ravel()[wet_indices].astype(np.float64)
    y, x = np.divmod(wet_indices, field.shape[1])
    centre = complex((amounts * x).sum(), (amounts * y).sum()) / amounts.sum()
    is_object = np.zeros(field.size, bool)
    is_object[wet_indices] = amounts >= np.percentile(amounts, 95) / 15
    objects = label_objects(is_object.reshape(field.shape))
    object_amounts = field.ravel()[objects.points].astype(np.float64)
    y, x = np.divmod(objects.points, field.shape[1])
    totals, x_moments, y_moments = (objects.sum_values(object_amounts * factor) for factor in (1, x, y))
    peaks = objects.find_maxima(object_amounts)
    distances = np.abs((x_moments + 1j * y_moments) / totals - centre)
    volume, scatter = (np.average(values, weights=totals) for values in (totals / peaks, distances))
    return ObjectSummary(amounts.sum(), volume, centre, scatter)


def _compute_sal(
    forecast: ObjectSummary, truth: ObjectSummary, diagonal: float
) -> tuple[float, float, float]:
    """Return S, A and L. A component that is undefined is NaN."""

    def compute_relative_difference(u: float, v: float) -> float:
        return 2 * (u - v) / (u + v) if u + v else math.nan

    displacement = abs(forecast.centre - truth.centre) + 2 * abs(forecast.scatter - truth.scatter)
    return (
        compute_relative_difference(forecast.volume, truth.volume),
        compute_relative_difference(forecast.total, truth.total),
        displacement / diagonal,
    )


def _compute_region_extents(sample: Sample) -> dict[int, tuple[Array, float]]:
    """Return the mask and the bounding box's diagonal of each non-empty region, by region index."""
    masks = (
        sample.partition.get_region_mask(region).reshape(sample.grid.shape)
        for region in range(len(sample.partition.names))
    )
    return {
        region: (mask, math.hypot(*(np.ptp(axis) + 1 for axis in np.nonzero(mask))))
        for region, mask in enumerate(masks)
        if mask.any()
    }


class SalSums(Sums):
    """Sums over fields. `sal_component` is (S, A, L)."""

    count: Array = declare_component(
        "count", "sal_component"
    )  # the number of fields in which the component is defined
    signed: Array = declare_component("signed", "sal_component")
    absolute: Array = declare_component("absolute", "sal_component")


@dataclass(frozen=True)
class SalComponents(Statistic):
    """S, A and L of each member against the truth. Each member with a defined value has the weight 1 / M."""

    serialized_name = "Objects"
    sums_type = SalSums
    working_memory = WorkingMemory(scratch=48, shared=8)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return None if len(grid.shape) == 2 else f"SAL needs rows and columns, not a {grid}"

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> SalSums:
        shape, truth = sample.grid.shape, sample.truth
        count, signed, absolute = np.zeros((3, *sample.weight.shape, 3))
        for region, (mask, diagonal) in sample.compute_once(
            "extents", lambda: _compute_region_extents(sample)
        ).items():
            for case in np.flatnonzero(sample.weight[:, region]):
                inside = mask & sample.valid[sample.mask_indices[case]].reshape(shape).view(bool)
                observed = _summarize_objects(truth, truth.rows[case, 0], inside)
                rows = forecast.rows[case][forecast.rows[case] >= 0]
                members = (_summarize_objects(forecast, row, inside) for row in rows)
                values = np.array([_compute_sal(member, observed, diagonal) for member in members])
                count[case, region] = np.isfinite(values).mean(axis=0)
                signed[case, region] = np.nan_to_num(values).mean(axis=0)
                absolute[case, region] = np.abs(np.nan_to_num(values)).mean(axis=0)
        return SalSums(count=count, signed=signed, absolute=absolute)

    def compute_curves(self, pooled: SalSums) -> dict[str, Curve]:
        means = pooled.signed / pooled.count
        return {"sal_s_signed": Curve(means[..., 0], ()), "sal_a_signed": Curve(means[..., 1], ())}


@metric(SalComponents, better="lower", units="1", label="SAL |S|", bounds=(0, 2), undefined=NO_OBJECTS_REASON)
def sal_s(sums: SalSums) -> Array:
    """SAL's structure: the mean of |2(V_f − V_y) / (V_f + V_y)|, with V = Σ(R_j² / peak_j) / ΣR_j.

    An object, of total R_j, is 8-connected and reaches 1/15 of its field's 95th percentile of wet values.
    """
    return sums.absolute[..., 0] / sums.count[..., 0]


@metric(
    SalComponents, better="lower", units="1", label="SAL |A|", bounds=(0, 2), undefined="no rain in any case"
)
def sal_a(sums: SalSums) -> Array:
    """SAL's amplitude: the mean of |2(f̄ − ȳ) / (f̄ + ȳ)|, from the means over the region."""
    return sums.absolute[..., 1] / sums.count[..., 1]


@metric(SalComponents, better="lower", units="1", label="SAL L", bounds=(0, 2), undefined=NO_OBJECTS_REASON)
def sal_l(sums: SalSums) -> Array:
    """SAL's location: the mean of (|X_f − X_y| + 2|r_f − r_y|) / d.

    X is the centre of mass, r the objects' mean distance from it and d the region's diagonal.
    """
    return sums.absolute[..., 2] / sums.count[..., 2]
