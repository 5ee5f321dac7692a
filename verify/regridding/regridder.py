"""The mapping from one grid to another, computed once and shared by all fields on those grids."""

import logging
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regions.grids import Grid, PointGrid, has_lat_lon
from verify.core.diagnostics import Diagnostic
from verify.core.errors import InputError
from verify.core.hashing import compute_digest
from verify.core.memory_limit import require_memory
from verify.recipe.regridding import RegridMethod
from verify.regridding.geometry import find_shared_axes, has_cells
from verify.regridding.matching import PointMatch, match_cells
from verify.regridding.stations import match_points

if TYPE_CHECKING:
    from verify.regridding.weights import RegridWeights

# The peak bytes for each point of both grids while weights are computed, unless the grids share their axes.
WEIGHT_BYTES_PER_TARGET_POINT, WEIGHT_BYTES_PER_SOURCE_POINT = 400, 100
# Points are selected in batches, because the temporary indices are larger than a field.
INDEX_BATCH_SIZE = 2**20
# A regridder is freed when no field refers to it.
_REGRIDDER_CACHE: weakref.WeakValueDictionary[int, "Regridder"] = weakref.WeakValueDictionary()

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Regridder:
    """Maps each target point to either one source point or a weighted mean of several."""

    key: int  # a digest of both grids and the method
    method: RegridMethod | None  # None if the points are identical
    covered: np.ndarray  # (target point,), boolean
    source_indices: np.ndarray | None = None  # (target point,): the source point, or -1
    matrix: "RegridWeights | None" = None
    # Called as `make_diagnostic(variable, source=name)`, if matching relied on an assumption.
    make_diagnostic: Callable[..., Diagnostic] | None = None

    @property
    def nbytes(self) -> int:
        return sum(
            item.nbytes for item in (self.covered, self.source_indices, self.matrix) if item is not None
        )

    def apply_weights(self, values: np.ndarray, target_indices: np.ndarray) -> np.ndarray:
        """Map (row, source point) values to the points `target_indices`. An index of -1 gives NaN."""
        if self.matrix is not None:
            return self.matrix.compute_means(values, target_indices)
        assert self.source_indices is not None
        selected = np.empty((len(values), len(target_indices)), values.dtype)
        for start in range(0, len(target_indices), INDEX_BATCH_SIZE):
            targets = target_indices[start : start + INDEX_BATCH_SIZE]
            source_indices = np.where(targets >= 0, self.source_indices[targets], -1)
            part = selected[:, start : start + INDEX_BATCH_SIZE]
            for row, out in zip(values, part, strict=True):
                np.take(row, source_indices, out=out, mode="wrap")
            part[:, np.flatnonzero(source_indices < 0)] = np.nan
        return selected


def build_regridder(source: Grid, target: Grid, method: RegridMethod | None = None) -> Regridder:
    """Return the regridder from `source` to `target`. Identical points are matched for any `method`.

    Raises:
        InputError: If the grids cannot be related. The caller adds the file name.
    """
    source_digest, target_digest = compute_digest(source), compute_digest(target)
    key = compute_digest(source_digest, target_digest, method)
    regridder = _REGRIDDER_CACHE.get(key)
    if regridder is None:
        if source_digest == target_digest:
            match: PointMatch | None = PointMatch(np.arange(math.prod(target.shape), dtype=np.int32))
        else:
            match = _match_identical_points(source, target)
        if match is None:
            logger.debug("Computing regridding weights from the %s to the %s", source, target)
            regridder = _build_interpolating_regridder(key, source, target, method)
        else:
            indices = match.source_indices
            regridder = Regridder(key, None, indices >= 0, indices, make_diagnostic=match.make_diagnostic)
        _REGRIDDER_CACHE[key] = regridder
    return regridder


def count_regridder_bytes() -> int:
    """Return the size of all regridders that are in use."""
    return sum(regridder.nbytes for regridder in list(_REGRIDDER_CACHE.values()))


def is_mesh(grid: Grid) -> bool:
    """Return whether the cells have areas but no known corners, as on HEALPix or icosahedral grids."""
    return isinstance(grid, PointGrid) and not has_cells(grid) and grid.area is not None and has_lat_lon(grid)


def _match_identical_points(source: Grid, target: Grid) -> PointMatch | None:
    if has_cells(source):
        return match_cells(target, source) if has_cells(target) else None
    if is_mesh(source):
        return match_cells(target, source) if is_mesh(target) else None
    return match_cells(target, source) if find_shared_axes(source, target) else match_points(target, source)


def _build_interpolating_regridder(
    key: int, source: Grid, target: Grid, method: RegridMethod | None
) -> Regridder:
    from verify.regridding.conservative import compute_conservative_weights
    from verify.regridding.interpolation import compute_bilinear_weights, find_containing_cells

    axes = find_shared_axes(source, target)
    has_physical_axes = axes is not None and (has_lat_lon(axes[0]) or getattr(axes[0], "in_metres", False))
    if not has_physical_axes and not (has_lat_lon(source) and has_lat_lon(target)):
        raise InputError(
            "the cells differ, and one grid has no coordinates that locate it on the other. Give both "
            "latitudes and longitudes, or y and x in metres with a grid mapping."
        )
    if axes is None and has_cells(target):
        require_memory(
            WEIGHT_BYTES_PER_TARGET_POINT * math.prod(target.shape)
            + WEIGHT_BYTES_PER_SOURCE_POINT * math.prod(source.shape),
            "computing the weights",
            "regrid to a coarser grid",
        )
    if not has_cells(source):
        is_averaged = is_mesh(source) and has_cells(target) and method in (None, "conservative")
        method = "conservative" if is_averaged else "nearest"
    elif not has_cells(target):
        # The conservative value at a point is that of the cell that contains it.
        method = "nearest" if method == "conservative" else method or "bilinear"
    if method == "nearest":
        source_indices = find_containing_cells(source, target)
        return Regridder(key, method, source_indices >= 0, source_indices=source_indices)
    weights = (compute_bilinear_weights if method == "bilinear" else compute_conservative_weights)(
        source, target
    )
    return Regridder(key, method or "conservative", weights.find_covered_points(), matrix=weights)
