"""Rasterization of the recipe's regions and weights, once for each scored grid."""

import logging
import re
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regions import weights
from regions.errors import RegionError
from regions.masks import compute_covered_fractions
from regions.partition import Partition, find_spans
from regions.point_index import PointIndex
from regions.rasters import Raster
from verify.core.diagnostics import Diagnostic, DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list
from verify.core.fields import Field
from verify.core.hashing import compute_digest
from verify.core.storms import StormGrid, StormRow
from verify.recipe.regions import RegionKeys, WeightFileConfig
from verify.sampling.rasters import compute_raster_weights, find_grid_cells, read_raster
from verify.sampling.region_resolver import RegionResolver

logger = logging.getLogger(__name__)

DENSITY_UNITS_PATTERN = re.compile(r"(/|per )\s*(sq|k?m|ha)|k?m\W{0,2}-2|ha\W{0,2}-1", re.IGNORECASE)

EMPTY_REGION = DiagnosticType("empty_region", "skipped", "{region} contains no point of the {grid}")
EMPTY_REGIONS_OMITTED = DiagnosticType(
    "empty_regions_omitted", "skipped", "omitted regions that contain no point of the {grid}: {regions}"
)
UNKNOWN_STATIONS = DiagnosticType(
    "unknown_region_stations", "dropped", "the {grid} has no station {stations}"
)
TERRAIN_GAPS = DiagnosticType(
    "terrain_gaps",
    "dropped",
    "{origin} has no value at {count:,} of {total:,} points, which are excluded from its terrain classes",
)
WEIGHTING_SCHEME = DiagnosticType("weighting_scheme", "converted", "weights are {scheme} instead of area")
WEIGHT_FILE = DiagnosticType(
    "weight_file", "converted", "weights are from {origin}, read as an amount per {unit}"
)
WEIGHT_GAPS = DiagnosticType(
    "weight_gaps", "dropped", "{origin} has no value at {count:,} of {total:,} points, which adds no weight"
)


@dataclass(frozen=True, eq=False)
class GridRegions:
    """The regions on one grid. All variables on the grid share one instance, which is as large as a field."""

    partition: Partition
    covered_fractions: dict[str, float]  # the fraction of each region that the grid covers
    diagnostics: list[Diagnostic]
    digest: int

    def get_diagnostics(self, variable: str) -> list[Diagnostic]:
        return [replace(diagnostic, variable=variable) for diagnostic in self.diagnostics]


def _build_storm_regions(grid: StormGrid) -> GridRegions:
    """Return the regions of a storm field, in which each region is one row and every storm has weight 1."""
    rows = np.indices(grid.shape)[0].ravel() - len(StormRow)
    masks = {name: rows == index for index, name in enumerate(grid.regions)}
    partition = Partition.from_masks(masks, np.ones(len(rows)))
    return GridRegions(partition, dict.fromkeys(grid.regions, 1.0), [], compute_digest(grid, partition))


class RegionMaskBuilder:
    """Builds `GridRegions` on demand, and caches them by grid."""

    def __init__(self, recipe: RegionKeys) -> None:
        self.recipe = recipe
        self._cache: dict[int, GridRegions] = {}

    @cached_property
    def _resolver(self) -> RegionResolver:
        try:
            return RegionResolver(self.recipe)
        except RegionError as error:
            raise InputError(f"regions: {error}") from None

    def build_for_field(self, truth: Field) -> GridRegions:
        if isinstance(truth.grid, StormGrid):
            return _build_storm_regions(truth.grid)
        key = compute_digest(truth.grid, truth.reachable_points)
        if key not in self._cache:
            try:
                self._cache[key] = self._build_grid_regions(
                    PointIndex(truth.grid), truth.origin, truth.reachable_points
                )
            except RegionError as error:
                raise InputError(
                    f'{truth.origin}: regions and weights of "{truth.variable}": {error}'
                ) from None
        return self._cache[key]

    def _build_grid_regions(
        self, points: PointIndex, origin: str, reachable_points: np.ndarray | None
    ) -> GridRegions:
        resolver = self._resolver
        logger.debug("Building the masks of %d regions on the %s", len(resolver.regions), points.grid)
        with collect_diagnostics() as diagnostics:
            spans = self._find_region_spans(points)
            for stations in resolver.station_lists:
                if absent := stations.find_missing_stations(points):
                    UNKNOWN_STATIONS.record_diagnostic(
                        "", grid=str(points.grid), stations=format_list(absent)
                    )
            for raster in resolver.terrain_fields:
                _report_raster_gaps(raster, points, TERRAIN_GAPS)
            partition = Partition.from_spans(spans, self._compute_weights(points))
        regions = [resolver.regions[name] for name in spans]
        fractions = compute_covered_fractions(
            regions, points, partial(find_grid_cells, points.grid, origin), reachable_points
        )
        return GridRegions(
            partition,
            dict(zip(spans, fractions, strict=True)),
            diagnostics,
            compute_digest(points.grid, partition),
        )

    def _find_region_spans(self, points: PointIndex) -> dict[str, np.ndarray]:
        """Return each region's ranges of point indices, without the optional regions that are empty."""
        resolver, grid = self._resolver, str(points.grid)
        spans = {
            name: find_spans(region.contains_points(points)) for name, region in resolver.regions.items()
        }
        empty = [name for name in spans if not len(spans[name])]
        for name in empty:
            if name not in resolver.optional:
                EMPTY_REGION.record_diagnostic("", region=name, grid=grid)
        if omitted := [name for name in empty if name in resolver.optional]:
            if len(omitted) == len(spans):
                raise RegionError(
                    f"none of {format_list(spans)} contains a point of the {grid}. Choose other regions."
                )
            EMPTY_REGIONS_OMITTED.record_diagnostic("", grid=grid, regions=format_list(omitted))
            for name in omitted:
                del spans[name]
        return spans

    @cached_property
    def _weight_field(self) -> Raster:
        return read_raster([self.recipe.weights.path], self.recipe.weights.variable, "weights: variable")

    def _compute_weights(self, points: PointIndex) -> np.ndarray:
        config = self.recipe.weights
        if not isinstance(config, WeightFileConfig):
            if config != "area":
                WEIGHTING_SCHEME.record_diagnostic("", scheme=config)
            return weights.WEIGHTING_SCHEMES[config](points)
        raster = self._weight_field
        is_density = (
            bool(DENSITY_UNITS_PATTERN.search(raster.units or ""))
            if config.density is None
            else config.density
        )
        point_weights = compute_raster_weights(raster, points, is_density=is_density)
        if not point_weights.any():
            raise RegionError(
                f"{raster.origin} gives no point of the {points.grid} a weight. Check the file."
            )
        WEIGHT_FILE.record_diagnostic(
            "", origin=raster.origin, unit="area" if is_density else "cell or point"
        )
        _report_raster_gaps(raster, points, WEIGHT_GAPS)
        return point_weights


def _report_raster_gaps(raster: Raster, points: PointIndex, diagnostic_type: DiagnosticType) -> None:
    if count := int(np.isnan(raster.value_lookup(points)).sum()):
        diagnostic_type.record_diagnostic("", origin=raster.origin, count=count, total=len(points))
