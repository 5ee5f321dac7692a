"""The fractions skill score (FSS), which compares event frequencies in square neighbourhood windows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from regions.grids import Grid, LatLonGrid
from verify.core.field_batch import FieldBatch
from verify.core.validators import OneOrMany
from verify.kernels.fractions import add_squared_counts, build_summed_area_table, sum_fractions
from verify.metrics.base import Array, Axis, Curve, Failure, Sums, WorkingMemory, declare_component, metric
from verify.metrics.events import (
    Event,
    EventStatistic,
    cache_event_bits,
    compute_event_bits,
    count_member_events,
    restrict_to_defined_thresholds,
)
from verify.metrics.neighborhoods import (
    NeighborhoodSize,
    build_window_axes,
    compute_cell_size_km,
    convert_to_cells,
    find_window_unsupported_reason,
)
from verify.metrics.row_strips import count_strip_rows, iter_row_strips
from verify.metrics.sample import Sample

Convention = Literal["valid", "pysteps"]
DEFAULT_SCALES = (1, 3, 5, 9, 17, 33, 65)


def _is_periodic(grid: Grid, convention: Convention) -> bool:
    return convention == "valid" and isinstance(grid, LatLonGrid) and grid.is_periodic


def _find_unsupported_reason(window: int | str, grid: Grid, convention: Convention) -> str | None:
    reason = find_window_unsupported_reason(window, grid)
    if (
        not reason
        and _is_periodic(grid, convention)
        and convert_to_cells(window, grid, odd=True) > grid.shape[1]
    ):
        return f"a window of {window} cells is wider than the {grid}"
    return reason


def _check_odd_window(window: int | str, convention: Convention) -> None:
    if convention == "valid" and isinstance(window, int) and window % 2 == 0:
        raise ValueError(
            f"a window of {window} cells has no centre. Use {window + 1}, or  convention: pysteps."
        )


@dataclass(frozen=True, eq=False)
class FieldPadder:
    """Zeroes the invalid points of one case's fields, and adds `width` columns on each side."""

    mask: Array  # (y, x)
    width: int
    is_periodic: bool

    def pad_fields(self, fields: Array) -> Array:
        """Convert (field, point) to padded (field, y, x)."""
        (ny, nx), width = self.mask.shape, self.width
        padded = np.empty((len(fields), ny, nx + 2 * width), np.uint32)
        inner = padded[..., width : width + nx]
        inner[...] = fields.reshape(-1, ny, nx)
        if not self.mask.min():
            inner *= self.mask
        padded[..., :width] = inner[..., nx - width :] if self.is_periodic else 0
        padded[..., width + nx :] = inner[..., :width] if self.is_periodic else 0
        return padded

    def build_summed_area(self, field: Array) -> Array:
        return build_summed_area_table(self.pad_fields(field[None])[0])


class FractionSums(Sums):
    """The sums of the FSS. P_f and P_y are the forecast and observed event fractions of a window."""

    error: Array = declare_component("error")  # Σw(P_f − P_y)²
    reference: Array = declare_component("reference")  # Σw(P_f² + P_y²)
    observed: Array = declare_component("observed")  # Σw of the observed events
    weight: Array = declare_component("weight")  # Σw


class MultiscaleFractionSums(FractionSums):
    """The sums of the FSS for several window sizes."""

    error: Array = declare_component("error", "window")
    reference: Array = declare_component("reference", "window")
    scale: Array = declare_component("scale", "window")  # Σw times the window size


def _compute_fraction_sums(
    forecast: FieldBatch, sample: Sample, windows: Mapping[Event, list[int]], convention: Convention
) -> dict[Event, MultiscaleFractionSums]:
    """Return the sums of each event for all its `windows`, without the `scale` component."""
    has_weight: dict[Event, Any] = {
        event: restrict_to_defined_thresholds(event.threshold, sample).weight.any(axis=1) for event in windows
    }
    totals: dict[Event, MultiscaleFractionSums] = {}
    for strip, strip_sample in iter_row_strips(forecast, sample, max(map(max, windows.values())) // 2):
        cache_event_bits(strip, list(windows), strip_sample)
        for event, sizes in windows.items():
            sums = _compute_strip_sums(strip, strip_sample, event, sizes, convention, has_weight[event])
            previous = vars(totals[event]) if event in totals else {}
            totals[event] = MultiscaleFractionSums(
                **{name: values + previous.get(name, 0) for name, values in vars(sums).items()}
            )
    return totals


def _compute_strip_sums(
    forecast: FieldBatch,
    sample: Sample,
    event: Event,
    windows: list[int],
    convention: Convention,
    has_weight: Array,
) -> MultiscaleFractionSums:
    """Return the sums of one strip. `has_weight` marks the cases with a valid point in any strip."""
    sample = restrict_to_defined_thresholds(event.threshold, sample)
    bits, counts = compute_event_bits(forecast, event, sample), count_member_events(forecast, event, sample)
    observed = count_member_events(sample.truth, event, sample)
    partition, shape, max_window = sample.partition, sample.grid.shape, max(windows)
    by_group = np.zeros((len(bits), len(windows), len(partition.membership), 2))
    for case, member_count in enumerate(forecast.member_counts.tolist()):
        if not has_weight[case]:
            continue
        mask, weights = sample.valid[sample.mask_indices[case]], partition.weights
        padder = FieldPadder(mask.reshape(shape), max_window // 2, _is_periodic(sample.grid, convention))
        squares = np.zeros(
            (len(windows), *shape), np.uint32 if member_count * max_window**4 < 2**32 else np.uint64
        )
        if member_count > 1:
            add_squared_counts(padder.pad_fields(bits[case]), member_count, np.array(windows), squares)
        tables = [padder.build_summed_area(counts[case]), padder.build_summed_area(observed[case])]
        if convention == "valid":
            key = ("valid points", max_window, sample.mask_indices[case])
            tables.append(sample.compute_once(key, lambda: padder.build_summed_area(mask)))  # noqa: B023
        else:
            # An empty table divides every window alike, and a common divisor cancels in the score.
            tables.append(np.zeros_like(tables[0]))
            mask, weights = np.ones_like(mask), np.ones_like(weights)
        for index, size in enumerate(windows):
            sum_fractions(
                squares[index],
                *tables,
                member_count,
                size,
                mask,
                weights,
                partition.runs,
                by_group[case, index],
            )
    error, reference = (sample.combine_groups(by_group[..., term].swapaxes(1, 2).copy()) for term in (0, 1))
    return MultiscaleFractionSums(
        error=error, reference=reference, observed=sample.sum_by_region(observed), weight=sample.weight
    )


def _estimate_working_memory(windows: list[int], grid: Grid) -> WorkingMemory:
    """Return the memory of the summed-area tables and squared counts of one strip."""
    (ny, nx), halo = grid.shape, max(windows) // 2
    scratch, row_count = (32 + 8 * len(windows)) * (1 + 2 * halo / nx), count_strip_rows(grid.shape, halo)
    if ny <= row_count:
        return WorkingMemory(scratch=scratch, per_member=1 / 8)
    # A strip also has copies of the fields, and the masks of a few events.
    fraction = min(1, (row_count + 2 * halo) / ny)
    return WorkingMemory(scratch=(scratch + 56) * fraction, per_member=9 * fraction, caches_events=False)


@dataclass(frozen=True)
class NeighborhoodFractions(EventStatistic):
    """The fraction of each window that has the event, in each member and in the truth."""

    serialized_name = "Fractions"
    sums_type = FractionSums

    window: NeighborhoodSize
    convention: Convention = "valid"

    def __post_init__(self) -> None:
        _check_odd_window(self.window, self.convention)

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return _find_unsupported_reason(self.window, grid, self.convention)

    def get_working_memory(self, grid: Grid) -> WorkingMemory:
        # Variants that differ in their window are computed together, and a recipe seldom has over four.
        return _estimate_working_memory([self.get_window_cells(grid)] * 4, grid)

    def get_window_cells(self, grid: Grid) -> int:
        return convert_to_cells(self.window, grid, odd=self.convention == "valid")

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> Sums:
        return self.compute_variant_sums([self], forecast, sample)[0]

    @classmethod
    def compute_variant_sums(
        cls, statistics: Sequence[Self], forecast: FieldBatch, sample: Sample
    ) -> list[Sums]:
        groups: dict[Convention, dict[Event, list[Self]]] = defaultdict(lambda: defaultdict(list))
        for statistic in statistics:
            groups[statistic.convention][statistic.event].append(statistic)
        sums_by_statistic = {}
        for convention, variants in groups.items():
            windows = {
                event: [variant.get_window_cells(sample.grid) for variant in group]
                for event, group in variants.items()
            }
            for event, sums in _compute_fraction_sums(forecast, sample, windows, convention).items():
                for index, statistic in enumerate(variants[event]):
                    components = {"error": sums.error[..., index], "reference": sums.reference[..., index]}
                    sums_by_statistic[statistic] = FractionSums(**vars(sums) | components)
        return [sums_by_statistic[statistic] for statistic in statistics]

    def find_informative(self, sums: FractionSums) -> Array:
        return sums.reference > 0

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        return build_window_axes(self.get_window_cells(grid), grid)

    def compute_curves(self, pooled: FractionSums) -> dict[str, Curve]:
        return {"fss_useful": Curve(_compute_useful_fss(pooled), ())}


def _compute_useful_fss(fractions: FractionSums) -> Array:
    """Return the FSS from which a forecast counts as useful, (1 + base rate) / 2."""
    return (1 + fractions.observed / fractions.weight) / 2


@metric(
    NeighborhoodFractions,
    better="higher",
    units="1",
    bounds=(0, 1),
    undefined="no event forecast or observed",
)
def fss(fractions: FractionSums) -> Array:
    """Fractions skill score, 1 − Σw(P_f − P_y)² / Σw(P_f² + P_y²), pooled over members.

    P is the fraction of a window's valid points that have the event (Roberts and Lean 2008). `convention:
    pysteps` treats missing points and points outside the grid as non-events, weights all points equally and
    allows even windows.
    """
    return 1 - fractions.error / fractions.reference


@dataclass(frozen=True)
class FractionsByScale(EventStatistic):
    """The sums of the FSS for each of the window sizes in `scales`."""

    serialized_name = "FractionsByScale"
    sums_type = MultiscaleFractionSums

    scales: Annotated[OneOrMany[NeighborhoodSize], Field(min_length=1, max_length=50)] = DEFAULT_SCALES  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for window in self.scales:
            _check_odd_window(window, "valid")

    def get_unsupported_reason(self, grid: Grid) -> str | None:
        return next(
            filter(None, (_find_unsupported_reason(window, grid, "valid") for window in self.scales)), None
        )

    def get_working_memory(self, grid: Grid) -> WorkingMemory:
        return _estimate_working_memory(self._convert_scales_to_cells(grid), grid)

    def _convert_scales_to_cells(self, grid: Grid) -> list[int]:
        return sorted({convert_to_cells(window, grid, odd=True) for window in self.scales})

    def compute_sums(self, forecast: FieldBatch, sample: Sample) -> MultiscaleFractionSums:
        windows = {self.event: self._convert_scales_to_cells(sample.grid)}
        sums = _compute_fraction_sums(forecast, sample, windows, "valid")[self.event]
        # A metric receives only sums, so the scales are stored as a weighted component.
        sums.scale = sums.weight[..., None] * self.get_axes(sample.grid)["scale"].values
        return sums

    def find_informative(self, sums: MultiscaleFractionSums) -> Array:
        return sums.reference[..., -1] > 0

    def get_axes(self, grid: Grid) -> dict[str, Axis]:
        cell_size_km, cells = compute_cell_size_km(grid), np.array(self._convert_scales_to_cells(grid), float)
        scales = (
            Axis(cells.tolist(), "cells")
            if np.isnan(cell_size_km)
            else Axis((cells * cell_size_km).tolist(), "km")
        )
        return {"scale": scales}

    def compute_curves(self, pooled: MultiscaleFractionSums) -> dict[str, Curve]:
        return {
            "fss_by_scale": Curve(fss(pooled), ("scale",)),
            "fss_by_scale_useful": Curve(_compute_useful_fss(pooled), ()),
        }


@metric(
    FractionsByScale,
    better="lower",
    units="[scale]",
    label="Useful scale",
    undefined="no event observed",
    failure=Failure(
        "the FSS is useful at none of the scales",
        lambda sums: np.where(sums.observed > 0, 2 * sums.scale[..., -1] / sums.weight, np.nan),
    ),
    sample_bounds=lambda _, sums: (sums.scale[..., 0] / sums.weight, sums.scale[..., -1] / sums.weight),
    stepwise=True,
)
def useful_scale(fractions: MultiscaleFractionSums) -> Array:
    """The smallest of the `scales` at which FSS ≥ (1 + s) / 2, with s the observed base rate."""
    is_useful = fss(fractions) >= _compute_useful_fss(fractions)[..., None]
    return np.where(is_useful, fractions.scale, np.inf).min(axis=-1) / fractions.weight
