"""Choose the common grid or station list of a variable, and regrid its fields lazily."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regions.errors import RegionError
from regions.grids import Grid, LatLonGrid, ProjectedGrid, compute_spacing, has_lat_lon
from regions.sphere import EARTH_RADIUS, build_kdtree
from verify.core.case_index import CaseIndex
from verify.core.diagnostics import DiagnosticType, record_diagnostics
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.field_batch import FieldBatch
from verify.core.fields import Field, FieldReader, combine_fingerprints
from verify.core.hashing import compute_digest
from verify.core.memory_limit import require_memory
from verify.recipe.regridding import COARSEST, RegridConfig, RegridMethod
from verify.regridding.geometry import compute_grid_vectors, get_lat_lon_or_nan, has_cells
from verify.regridding.matching import crop_to_covered_points
from verify.regridding.regridder import Regridder, build_regridder, is_mesh

MIN_SPACING_DEGREES = 0.05
# The indices and masks of the common grid. Each distinct source grid adds 5 bytes.
ALIGNMENT_BYTES_PER_POINT = 16

PARTIAL_OVERLAP = DiagnosticType(
    "partial_overlap", "regridded", "scored on the {point_count} points of {target} that all sources cover"
)
FIELD_REGRIDDED = DiagnosticType(
    "field_regridded", "regridded", "{source} regridded ({method}) from its {grid} to {target}"
)


@dataclass(frozen=True, eq=False)
class RegriddedReader:
    """Regrids the values of another reader as they are read."""

    reader: FieldReader
    regridder: Regridder
    target_indices: np.ndarray
    fingerprint: int

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.has_cases(cases)

    def read(self, cases: CaseIndex) -> FieldBatch:
        batch = self.reader.read(cases)
        values = self.regridder.apply_weights(batch.values, self.target_indices)
        # The mean of equal values can differ from them by rounding, which must not cross a threshold.
        precision = batch.precision if self.regridder.matrix is None else batch.precision.convert_units(1, 0)
        return replace(batch, values=values, precision=precision)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return combine_fingerprints(
            [self.reader.get_fingerprints(cases), np.full(len(cases), self.fingerprint, np.uint64)]
        )


def regrid_field(field: Field, grid: Grid, method: RegridMethod | None = None) -> Field:
    """Return `field` on `grid`, with missing values at the points that it does not cover."""
    regridder = _build_field_regridder(field, grid, "the run's", method)
    return _wrap_field(field, regridder, grid, np.arange(len(regridder.covered), dtype=np.int32))


def regrid_values(
    values: np.ndarray, source: Grid, grid: Grid, method: RegridMethod | None = None
) -> np.ndarray:
    """Regrid one flat array from `source` to `grid`. The caller adds the file name to an InputError."""
    try:
        regridder = build_regridder(source, grid, method)
    except (InputError, RegionError) as error:
        raise InputError(f"its {source} cannot be put on the {grid}: {error}") from None
    return regridder.apply_weights(
        np.array(values, np.float64).reshape(1, -1), np.arange(len(regridder.covered))
    )[0]


def align_grids(fields: list[Field], config: RegridConfig) -> list[Field]:
    """Return `fields`, truth first, on the part of the common grid that all of them cover."""
    variable = fields[0].variable
    method = config.get_method(variable)
    try:
        target, target_owner = _choose_target_grid(fields, config.to)
    except RegionError as error:
        projected = (field.origin for field in fields if isinstance(field.grid, ProjectedGrid))
        raise InputError(f"{format_list(projected)}: {error}") from None
    require_memory(
        (ALIGNMENT_BYTES_PER_POINT + 5 * len({compute_digest(field.grid) for field in fields}))
        * math.prod(target.shape),
        f'Putting "{variable}" on {target_owner} {target}',
        "regrid to a coarser grid",
    )
    regridders = [_build_field_regridder(field, target, target_owner, method) for field in fields]
    covered = np.logical_and.reduce([regridder.covered for regridder in regridders])
    if not covered.any():
        raise InputError(f'No point of "{variable}" lies in every forecast. Verify them in separate runs.')
    grid, target_indices = crop_to_covered_points(target, covered)
    if not covered.all():
        PARTIAL_OVERLAP.record_diagnostic(
            variable, point_count=int(covered.sum()), target=f"{target_owner} {target}"
        )
    # Points outside the domain of any source are outside the common grid, and do not lower coverage.
    target_indices = np.where(covered[target_indices], target_indices, -1)
    regridded = (
        _wrap_field(field, regridder, grid, target_indices)
        for field, regridder in zip(fields, regridders, strict=True)
    )
    return [
        replace(field, reachable_points=target_indices >= 0 if target_indices.min() < 0 else None)
        for field in regridded
    ]


def _build_field_regridder(
    field: Field, target: Grid, target_owner: str, method: RegridMethod | None
) -> Regridder:
    """Build the regridder of `field`, and record its diagnostics."""
    subject = f'{field.origin}: the {field.grid} of "{field.variable}" and {target_owner} {target}'
    try:
        regridder = build_regridder(field.grid, target, method)
    except (InputError, RegionError) as error:
        raise InputError(f"{subject} cannot be paired: {error}") from None
    if not regridder.covered.any():
        raise InputError(f"{subject} do not overlap. Check their coordinates and station identifiers.")
    if regridder.method:
        FIELD_REGRIDDED.record_diagnostic(
            field.variable,
            source=field.source,
            method=regridder.method,
            grid=str(field.grid),
            target=f"{target_owner} {target}",
        )
    if regridder.make_diagnostic:
        record_diagnostics(regridder.make_diagnostic(field.variable, source=field.source))
    return regridder


def _wrap_field(field: Field, regridder: Regridder, grid: Grid, target_indices: np.ndarray) -> Field:
    point_count = math.prod(field.grid.shape)
    if (
        regridder.source_indices is not None
        and target_indices.min() >= 0
        and np.array_equal(regridder.source_indices[target_indices], np.arange(point_count, dtype=np.int32))
    ):
        return replace(field, grid=grid)
    reader = RegriddedReader(
        field.reader, regridder, target_indices, compute_digest(regridder.key, target_indices)
    )
    item_size = 8 if field.storage.field_bytes >= 8 * point_count else 4
    field_bytes = max(field.storage.field_bytes, item_size * len(target_indices))
    storage = replace(field.storage, field_bytes=field_bytes, index_bytes=target_indices.nbytes)
    return replace(field, grid=grid, reader=reader, storage=storage)


def _choose_target_grid(fields: list[Field], to: str) -> tuple[Grid, str]:
    """Return the common grid, and the words that name its owner in messages."""
    fields_by_source = {field.source: field for field in fields}
    stations = [field for field in fields if not has_cells(field.grid) and not is_mesh(field.grid)]
    if to != COARSEST and to not in fields_by_source:
        grid = build_global_grid(to, [COARSEST, *fields_by_source])
        if not stations:
            return grid, "the"
    # A grid can be interpolated to stations, but stations cannot be interpolated to a grid.
    candidates = stations or fields
    chosen = (
        fields_by_source[to]
        if to in fields_by_source and fields_by_source[to] in candidates
        else candidates[0]
    )
    if not stations and to == COARSEST and len({compute_digest(field.grid) for field in fields}) > 1:
        latitude = _choose_reference_latitude([field.grid for field in fields])
        sizes = np.nan_to_num([_estimate_cell_area(field.grid, latitude) for field in fields])
        chosen = fields[np.flatnonzero(sizes >= 0.97 * sizes.max())[0]]
    return chosen.grid, "the truth's" if chosen is fields[0] else f"{chosen.source}'s"


def build_global_grid(to: str, names: list[str]) -> LatLonGrid:
    """Return the global grid with the spacing `to` in degrees. `names` are the other valid values."""
    try:
        degrees = float(to.removesuffix("°"))
    except ValueError:
        raise InputError(
            f'regrid: to: "{to}" is neither a source nor a grid spacing. {suggest_alternative(to, names)}'
        ) from None
    if not MIN_SPACING_DEGREES <= degrees <= 90 or abs(180 / degrees - round(180 / degrees)) > 1e-6:
        raise InputError(
            f"regrid: to: {to}: the spacing must be at least {MIN_SPACING_DEGREES}° and divide 180°, "
            "as 0.25 and 1.5 do."
        )
    interval_count = round(180 / degrees)
    return LatLonGrid(
        np.linspace(-90, 90, interval_count + 1), np.arange(2 * interval_count) * 180 / interval_count
    )


def _choose_reference_latitude(grids: list[Grid]) -> float:
    """Return the middle latitude of the narrowest domain, or 45° if all are nearly global."""
    spans = [(-45.0, 135.0)]
    for grid in filter(has_lat_lon, grids):
        if isinstance(grid, ProjectedGrid) and grid.has_projection:
            lat = grid.to_lat_lon(grid.y, np.full(len(grid.y), np.median(grid.x)))[0]
        else:
            lat = grid.lat if isinstance(grid, LatLonGrid) else get_lat_lon_or_nan(grid)[0]
        lat = lat[np.isfinite(lat)]
        if len(lat) and np.ptp(lat) < 120:
            spans.append((lat.min(), lat.max()))
    return float(np.mean(min(spans, key=lambda span: span[1] - span[0])))


def _estimate_cell_area(grid: Grid, latitude: float) -> float:
    """Return the area of a typical cell in steradians, at `latitude` on a latitude-longitude grid."""
    if isinstance(grid, LatLonGrid):
        height, width = (np.median(np.diff(bounds)) for bounds in grid.bounds)
        return float(np.deg2rad(height) * np.deg2rad(width) * np.cos(np.deg2rad(latitude)))
    if isinstance(grid, ProjectedGrid) and (grid.in_metres or grid.is_rotated):
        return (
            compute_spacing(grid.y)
            * compute_spacing(grid.x)
            * (np.deg2rad(1) if grid.is_rotated else 1 / EARTH_RADIUS) ** 2
        )
    if not has_lat_lon(grid):
        return 0.0
    # The disc that holds a point's nearest neighbours is about as large as their cells together.
    points = compute_grid_vectors(grid)
    points = points[np.isfinite(points[:, 0])]
    sample = points[:: max(1, len(points) // 200)]
    count = min(49, len(points))
    radii = build_kdtree(points).query(sample, k=[count])[0]
    return float(np.pi * np.median(radii) ** 2 / count)
