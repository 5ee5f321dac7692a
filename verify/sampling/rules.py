"""The recipe's sampling keys, resolved for one variable and applied to each block of fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regions.grids import Grid
from regions.partition import Partition
from verify.core.case_index import CaseIndex, find_indices
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.fields import Field
from verify.core.fit_cache import FitCache
from verify.metrics.base import Axis, Statistic, Sums
from verify.metrics.events import PERCENTILE_PATTERN
from verify.metrics.neighborhoods import convert_to_cells, crop_grid, find_window_unsupported_reason
from verify.metrics.probabilities import ProbabilityStatistic
from verify.metrics.sample import CommonSample, Sample
from verify.pairing.pairs import PairedFields
from verify.recipe.sampling import SamplingKeys
from verify.sampling.case_weights import load_case_weights
from verify.sampling.percentiles import ResolvedThresholds, resolve_percentiles

CropSlices = tuple[slice, slice]

CENTRE_CROP = DiagnosticType("centre_crop", "dropped", "only the central {size} cells are scored")
CASE_WEIGHTS = DiagnosticType(
    "case_weights", "converted", "cases are weighted, from {minimum:.3g} to {maximum:.3g}"
)
PROBABILITY_FORECAST = DiagnosticType(
    "probability_forecast",
    "skipped",
    "{system} is a probability, so it has only the probability scores at {threshold:g}",
)


def _resolve_crop(centre: list[int | str] | None, truth: Field) -> CropSlices | None:
    """Return the rows and columns that the recipe key `centre` selects."""
    if centre is None:
        return None
    grid, sides = truth.grid, (centre[0], centre[-1])
    reason = next(filter(None, (find_window_unsupported_reason(side, grid) for side in sides)), None)
    cells = [] if reason else [convert_to_cells(side, grid, odd=False) for side in sides]
    if reason or any(size > grid_size for size, grid_size in zip(cells, grid.shape, strict=True)):
        reason = reason or f"{cells[0]} × {cells[1]} cells do not fit in the {grid}"
        raise InputError(f"centre: {reason} ({truth.origin}). Change or remove the key centre.")
    rows, columns = (
        slice((grid_size - size) // 2, (grid_size + size) // 2)
        for size, grid_size in zip(cells, grid.shape, strict=True)
    )
    return rows, columns


def _build_crop_mask(crop: CropSlices | None, grid: Grid) -> np.ndarray:
    inside = np.zeros(grid.shape, bool)
    inside[crop or ...] = True
    return inside.ravel()


@dataclass(frozen=True, eq=False)
class SamplingRules:
    """The central crop, case weights, percentile thresholds and probability forecasts of one variable."""

    inits: np.ndarray
    levels: np.ndarray
    crop: CropSlices | None  # the rows and columns that are scored
    weights: np.ndarray | None  # by initial time
    percentiles: ResolvedThresholds
    probabilities: dict[str, float]  # by system: the threshold whose exceedance probability it forecasts

    @classmethod
    def from_recipe(
        cls,
        pair: PairedFields,
        recipe: SamplingKeys,
        statistics: Sequence[Statistic],
        fits: FitCache,
    ) -> "SamplingRules":
        variable, schedule, crop = pair.variable, pair.schedule, _resolve_crop(recipe.centre, pair.truth)
        if crop:
            size = " × ".join(str(side.stop - side.start) for side in crop)
            CENTRE_CROP.record_diagnostic(variable, size=size)
        weights = (
            None if recipe.case_weights is None else load_case_weights(recipe.case_weights, schedule.inits)
        )
        if weights is not None:
            CASE_WEIGHTS.record_diagnostic(
                variable, minimum=float(weights.min()), maximum=float(weights.max())
            )
        probabilities = {
            name: by_variable[variable]
            for name, by_variable in recipe.probabilities.items()
            if variable in by_variable
        }
        thresholds = dict.fromkeys(str(getattr(statistic, "threshold", "")) for statistic in statistics)
        percentiles: ResolvedThresholds = {}
        if requested := [
            text for text in thresholds if PERCENTILE_PATTERN.fullmatch(text) and "climate" not in text
        ]:
            value_pair = replace(
                pair,
                systems={name: field for name, field in pair.systems.items() if name not in probabilities},
            )
            percentiles = resolve_percentiles(
                value_pair, requested, _build_crop_mask(crop, pair.truth.grid), fits
            )
        rules = cls(schedule.inits, schedule.levels, crop, weights, percentiles, probabilities)
        for system, threshold in probabilities.items():
            if not any(rules.supports_statistic(statistic, system) for statistic in statistics):
                raise InputError(
                    f'metrics: none can score the probability of {system} that "{variable}" reaches '
                    f"{threshold:g}. Add one such as  brier: {{thresholds: [{threshold:g}]}}."
                )
            PROBABILITY_FORECAST.record_diagnostic(variable, system=system, threshold=threshold)
        return rules

    def supports_statistic(self, statistic: Statistic, system: str) -> bool:
        if system not in self.probabilities:
            return True
        return (
            isinstance(statistic, ProbabilityStatistic) and statistic.threshold == self.probabilities[system]
        )

    def crop_partition(self, partition: Partition, grid: Grid) -> Partition:
        """Restrict the regions to the crop. Fields stay whole, so neighbourhoods can extend beyond it."""
        if self.crop is None:
            return partition
        inside = _build_crop_mask(self.crop, grid)
        masks = {
            name: partition.get_region_mask(region) & inside for region, name in enumerate(partition.names)
        }
        return Partition.from_masks(masks, partition.weights)

    def get_axes(self, statistic: Statistic, grid: Grid) -> dict[str, Axis]:
        """Return the statistic's axes, plus the threshold by level if it is a single shared percentile."""
        grid = crop_grid(grid, self.crop)
        threshold = str(getattr(statistic, "threshold", ""))
        threshold_values = self.percentiles.get((threshold, None))
        if threshold_values is None or "local" in threshold or "own" in threshold:
            return statistic.get_axes(grid)
        return statistic.get_axes(grid) | {"threshold": Axis(threshold_values.values[:, 0].tolist(), "")}

    def prepare_sample(self, common: CommonSample, cases: CaseIndex) -> Sample:
        """Return the common sample of a block, with the parts of these rules that statistics need."""
        if not (self.percentiles or self.crop or self.probabilities):
            return common.sample
        rows = find_indices(self.levels, cases.level)[:, None]
        return replace(
            common.sample,
            percentiles={
                (threshold, common.forecasts[system] if system else None): replace(
                    threshold_values, rows=rows
                )
                for (threshold, system), threshold_values in self.percentiles.items()
                if system is None or system in common.forecasts
            },
            crop=self.crop,
            probabilities=frozenset(
                batch for name, batch in common.forecasts.items() if name in self.probabilities
            ),
        )

    def get_crop_mask(self, grid: Grid) -> np.ndarray:
        return _build_crop_mask(self.crop, grid)

    def get_case_weights(self, cases: CaseIndex) -> np.ndarray:
        return (
            np.ones(len(cases))
            if self.weights is None
            else self.weights[find_indices(self.inits, cases.init)]
        )

    def apply_case_weights(self, sums: Sums, cases: CaseIndex) -> Sums:
        if self.weights is None:
            return sums
        weights = self.get_case_weights(cases)
        return sums.map_arrays(lambda values: values * weights.reshape(-1, *[1] * (values.ndim - 1)))
