"""Match the points of two station lists, by identifier or else by position."""

from functools import partial

import numpy as np

from regions.grids import DEGREE_TOLERANCE, Grid, PointGrid, has_lat_lon
from regions.point_index import normalize_station_id
from regions.sphere import EARTH_RADIUS, compute_norms, find_nearest_points
from verify.core.case_index import find_indices
from verify.core.diagnostics import DiagnosticType, FieldValue
from verify.core.errors import InputError, format_list
from verify.regridding.geometry import compute_grid_vectors, get_lat_lon_or_nan
from verify.regridding.matching import PointMatch

SAME_POSITION_RADIANS = np.deg2rad(10 * DEGREE_TOLERANCE)
# A forecast may give its nearest grid point as a station's position, but not a distant location.
MAX_STATION_OFFSET_KM = 100
# A longer list of points without identifiers is a model's mesh.
MAX_UNNAMED_STATION_COUNT = 50_000

PAIRED_BY_ORDER = DiagnosticType(
    "paired_by_order",
    "regridded",
    "{source} and the truth have no point coordinates; they are paired in their order",
)
DISTANT_STATIONS_CAUSE = (
    "{distant_count} of its {matched_count} stations ({stations}) lie over {limit_km} km from the truth's "
    "of the same identifier"
)
DISTANT_STATIONS = DiagnosticType(
    "distant_stations", "regridded", "{source} is not paired where " + DISTANT_STATIONS_CAUSE
)


def is_station_list(grid: Grid) -> bool:
    """Return whether `grid` lists stations, as opposed to the cells of a mesh or a reduced grid."""
    if not isinstance(grid, PointGrid) or len(grid.shape) > 1 or grid.area is not None:
        return False
    return grid.names is not None or (grid.shape[0] <= MAX_UNNAMED_STATION_COUNT and not grid.reduced_rows)


def _get_station_ids(grid: Grid) -> np.ndarray | None:
    if not isinstance(grid, PointGrid) or grid.names is None:
        return None
    names = grid.names.tolist()
    normalized_ids = [normalize_station_id(name) for name in names]
    # Where 01 and 1 are two stations, only the original spelling distinguishes them.
    return np.array(
        normalized_ids if len(set(normalized_ids)) == len(set(names)) else [name.strip() for name in names]
    )


def _is_sequential(ids: np.ndarray) -> bool:
    """Return whether `ids` are consecutive integers from 0 or 1, and so may be mere list indices."""
    return any(np.array_equal(ids, np.arange(first, first + len(ids)).astype(str)) for first in (0, 1))


def match_points(target: Grid, source: Grid) -> PointMatch:
    """Match each target point to a source point.

    Raises:
        InputError: If the points cannot be matched unambiguously. The caller adds the file name.
    """
    target_ids, source_ids = _get_station_ids(target), _get_station_ids(source)
    target_vectors, source_vectors = compute_grid_vectors(target), compute_grid_vectors(source)
    has_positions = has_lat_lon(target) and has_lat_lon(source)
    if target_ids is not None and source_ids is not None:
        index = _match_by_id(target_ids, source_ids, target_vectors, source_vectors)
        if has_positions and _is_sequential(target_ids) and _is_sequential(source_ids):
            closest, distance = find_nearest_points(source_vectors, target_vectors)
            is_consistent = ~(compute_norms(target_vectors - source_vectors[index]) > distance + 1e-12) & (
                index >= 0
            )
            index = np.where(is_consistent, index, np.where(distance <= SAME_POSITION_RADIANS, closest, -1))
        if (index >= 0).any() or not has_positions:
            return _reject_distant_stations(index, target_ids, target_vectors, source_vectors)
    if has_positions:
        return PointMatch(_match_by_position(target, source, target_vectors, source_vectors))
    has_metadata = (
        has_lat_lon(target) or has_lat_lon(source) or target_ids is not None or source_ids is not None
    )
    if len(target_vectors) != len(source_vectors) or (has_metadata and len(target_vectors) > 1):
        raise InputError(
            "the sources share neither identifiers nor latitudes and longitudes. "
            "Give both station identifiers or both coordinates."
        )
    return PointMatch(
        np.arange(len(target_vectors)), PAIRED_BY_ORDER.make_diagnostic if len(target_vectors) > 1 else None
    )


def _match_by_id(
    target_ids: np.ndarray, source_ids: np.ndarray, target_vectors: np.ndarray, source_vectors: np.ndarray
) -> np.ndarray:
    """Match by identifier. A relocated station is listed once per position, and the nearest is used."""
    names, codes = np.unique(np.concatenate([target_ids, source_ids]), return_inverse=True)
    target_codes, source_codes = codes[: len(target_ids)], codes[len(target_ids) :]
    index = find_indices(source_codes, target_codes)
    counts = [np.bincount(side, minlength=len(names))[target_codes] for side in (target_codes, source_codes)]
    duplicated = np.flatnonzero((counts[1] > 1) | ((counts[0] > 1) & (counts[1] > 0)))
    if not len(duplicated):
        return index
    # The identifier's code as a fourth coordinate keeps different stations far apart.
    queries, candidates = (
        np.column_stack([target_vectors, 4.0 * target_codes])[duplicated],
        np.column_stack([source_vectors, 4.0 * source_codes]),
    )
    closest = find_nearest_points(candidates, queries, within=3)[0]
    has_no_position = closest < 0
    if (ambiguous := duplicated[has_no_position & (counts[1][duplicated] > 1)]).size:
        raise InputError(
            f"the stations {format_list(np.unique(target_ids[ambiguous]), 3)} "
            "are listed more than once, so the "
            "match is ambiguous. Give each a unique identifier, or add coordinates to both sources."
        )
    index[duplicated[~has_no_position]] = closest[~has_no_position]
    return index


def _reject_distant_stations(
    index: np.ndarray, target_ids: np.ndarray, target_vectors: np.ndarray, source_vectors: np.ndarray
) -> PointMatch:
    kilometres = (
        np.where(index >= 0, compute_norms(target_vectors - source_vectors[index]), np.nan)
        * EARTH_RADIUS
        / 1000
    )
    is_distant = kilometres > MAX_STATION_OFFSET_KM
    if not is_distant.any():
        return PointMatch(index)
    details: dict[str, FieldValue] = {
        "distant_count": int(is_distant.sum()),
        "matched_count": int((index >= 0).sum()),
        "stations": format_list(np.unique(target_ids[is_distant]), 3),
        "limit_km": MAX_STATION_OFFSET_KM,
    }
    if is_distant.sum() > (index >= 0).sum() / 2:
        raise InputError(
            f"{DISTANT_STATIONS_CAUSE.format(**details)}. Check the coordinates, and that both sources use "
            "the same kind of identifier."
        )
    return PointMatch(np.where(is_distant, -1, index), partial(DISTANT_STATIONS.make_diagnostic, **details))


def _match_by_position(
    target: Grid, source: Grid, target_vectors: np.ndarray, source_vectors: np.ndarray
) -> np.ndarray:
    if (
        target_vectors.shape == source_vectors.shape
        and not (compute_norms(target_vectors - source_vectors) > SAME_POSITION_RADIANS).any()
    ):
        return np.where(
            np.isfinite(target_vectors[:, 0] + source_vectors[:, 0]), np.arange(len(target_vectors)), -1
        )
    index = find_nearest_points(source_vectors, target_vectors, SAME_POSITION_RADIANS)[0]
    _, position_index, counts = np.unique(source_vectors, axis=0, return_inverse=True, return_counts=True)
    ambiguous = np.flatnonzero((index >= 0) & (counts[position_index.ravel()[index]] > 1))
    if len(ambiguous) and isinstance(source, PointGrid):
        lat, lon = (angles[ambiguous[0]] for angles in get_lat_lon_or_nan(target))
        raise InputError(
            f"several of its points lie at latitude {lat:g}, longitude {lon:g}, so the match is ambiguous. "
            "Give both sources the same station identifiers."
        )
    return index
