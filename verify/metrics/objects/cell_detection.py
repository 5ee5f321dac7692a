"""Multi-threshold detection of convective cells in reflectivity (Feldmann et al. 2021, as in pysteps)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from verify.kernels.peaks import mark_prominent_peaks, mark_separated_peaks
from verify.metrics.objects.geometry import GridGeometry
from verify.metrics.objects.labelling import LabelledPoints, label_objects

# A saturated area with more points than this gets a single peak.
MAX_SMALL_PLATEAU_POINTS = 3


@dataclass(frozen=True)
class CellCriteria:
    """The definition of a cell. The defaults are those of pysteps on a 1 km grid.

    Attributes:
        min_dbz: The reflectivity at a cell's outline.
        peak_dbz: The reflectivity that a connected area must reach somewhere.
        saturation_dbz: Higher reflectivities count as this one in the search for peaks.
        prominence_db: The depth of the saddle that separates two peaks.
        min_area: The smallest connected area, in km².
        separation_km: The shortest distance between two peaks.
    """

    min_dbz: Annotated[float, Field(ge=-30, le=100)] = 35.0
    peak_dbz: Annotated[float, Field(ge=-30, le=100)] = 41.0
    saturation_dbz: Annotated[float, Field(ge=-30, le=100)] = 48.0
    prominence_db: Annotated[float, Field(ge=0.01, le=100)] = 6.0
    min_area: Annotated[float, Field(ge=0)] = 50.0
    separation_km: Annotated[float, Field(gt=0, le=200)] = 10.0


def detect_cells(dbz: np.ndarray, geometry: GridGeometry, criteria: CellCriteria) -> LabelledPoints:
    """Return the cells of `dbz` (row, column), in the order of their peaks. NaN is no cell."""
    areas = label_objects(dbz >= criteria.min_dbz, diagonal=False)
    sizes = areas.sum_values(geometry.locate_points(areas.points)[1])
    is_intense = areas.find_maxima(dbz.ravel()[areas.points]) >= criteria.peak_dbz
    areas = areas.select_objects((sizes >= criteria.min_area * (1 - 1e-9)) & is_intense)
    if not areas.count:
        return areas
    peaks = _find_peaks(dbz, areas.points, criteria, round(criteria.separation_km / geometry.spacing, 6))
    peak_areas = areas.labels[peaks]
    cell_by_area = np.full(areas.count, -1)
    cell_by_area[peak_areas] = np.arange(len(peaks))
    cells = cell_by_area[areas.labels]
    markers = np.zeros(len(cells), np.int32)
    markers[peaks] = np.arange(1, len(peaks) + 1)
    order, stops = np.argsort(areas.labels, kind="stable"), np.cumsum(areas.sizes)
    for area in np.flatnonzero(np.bincount(peak_areas) > 1):
        indices = order[stops[area] - areas.sizes[area] : stops[area]]
        cells[indices] = _split_area(dbz, areas.points[indices], markers[indices]) - 1
    return LabelledPoints(areas.points[cells >= 0], cells[cells >= 0], len(peaks))


def _find_peaks(dbz: np.ndarray, points: np.ndarray, criteria: CellCriteria, separation: float) -> np.ndarray:
    """Return the indices in `points` of the prominent peaks that are `separation` cells apart."""
    values = np.minimum(dbz.ravel()[points], criteria.saturation_dbz, dtype=np.float64)
    is_saturated = np.zeros(dbz.shape, bool)
    is_saturated.ravel()[points] = values == criteria.saturation_dbz
    plateaus = label_objects(is_saturated, diagonal=False)
    first_points = plateaus.points[np.unique(plateaus.labels, return_index=True)[1]]
    values[np.searchsorted(points, first_points[plateaus.sizes > MAX_SMALL_PLATEAU_POINTS])] += 1

    order, is_peak = np.argsort(-values), np.empty(len(points), bool)
    reach, ranks = max(int(separation - 1) // 2, 1), np.full(dbz.shape, -1, np.int32)
    mark_prominent_peaks(points[order], values[order], reach, float(criteria.prominence_db), ranks, is_peak)
    peaks = np.sort(order[is_peak])
    is_separated = np.empty(len(peaks), bool)
    mark_separated_peaks(points[peaks], separation, np.zeros(dbz.shape, bool), is_separated)
    return peaks[is_separated]


def _split_area(dbz: np.ndarray, points: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Divide one connected area between its marked peaks by a watershed, and return each point's marker."""
    from skimage.segmentation import watershed

    rows, columns = (axis - axis.min() for axis in np.divmod(points, dbz.shape[1]))
    shape = rows.max() + 1, columns.max() + 1
    depths, marker_image, mask = np.zeros(shape), np.zeros(shape, np.int32), np.zeros(shape, bool)
    depths[rows, columns], marker_image[rows, columns], mask[rows, columns] = (
        -dbz.ravel()[points],
        markers,
        True,
    )
    return watershed(depths, marker_image, mask=mask)[rows, columns]
