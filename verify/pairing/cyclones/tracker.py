"""Follows a storm through fields of sea-level pressure and wind speed, on any grid with coordinates."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regions.grids import Grid
from regions.point_index import PointIndex
from regions.sphere import build_kdtree, compute_chord_length, compute_norms
from verify.core.storms import compute_distances
from verify.metrics.objects.matching import match_positions
from verify.recipe.cyclones import CycloneConfig

NEIGHBOUR_COUNT = 9
# In km: the radius within which the maximum wind is taken, and that of the surrounding pressure.
WIND_RADIUS, ENVIRONMENT_RADIUS = 250.0, 500.0
# In km/h: the growth of the search radius with the time step, with and without a known motion.
MOTION_UNCERTAINTY, MAX_SPEED = 20.0, 50.0


@dataclass(frozen=True)
class StormCentre:
    vector: np.ndarray
    wind: float  # m/s
    pressure: float  # hPa


@dataclass(frozen=True, eq=False)
class CentreFinder:
    """Finds storm centres on one grid. It uses unit vectors, so the date line is not a special case."""

    grid: Grid
    config: CycloneConfig

    @cached_property
    def _tree(self) -> Any:
        return build_kdtree(PointIndex(self.grid).vectors)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_tree"}

    def _find_points(self, centre: np.ndarray, radius: float) -> np.ndarray:
        return np.array(self._tree.query_ball_point(centre, compute_chord_length(radius)), int)

    def _measure_spacing(self, position: np.ndarray) -> tuple[float, float]:
        """Return the distance in km to the nearest grid point, and the grid spacing there."""
        nearest = self._tree.data[self._tree.query(position)[1]]
        neighbour = self._tree.data[self._tree.query(nearest, 5)[1][-1]]
        return float(compute_distances(position, nearest)), float(compute_distances(nearest, neighbour))

    def contains_position(self, position: np.ndarray) -> bool:
        distance, spacing = self._measure_spacing(position)
        return distance <= spacing

    def find_centre(
        self, pressure: np.ndarray, wind: np.ndarray | None, guess: np.ndarray, radius: float
    ) -> StormCentre | None:
        """Return the qualifying pressure minimum nearest to `guess` within `radius` km, if there is one."""
        vectors, spacing = self._tree.data, self._measure_spacing(guess)[1]
        points = self._find_points(guess, radius + spacing)
        if not len(points):
            return None
        neighbours = self._tree.query(vectors[points], NEIGHBOUR_COUNT)[1]
        minima = points[pressure[points] <= pressure[neighbours].min(axis=1)]
        for point in minima[np.argsort(-vectors[minima] @ guess, kind="stable")]:
            core = self._find_points(vectors[point], max(WIND_RADIUS, 1.5 * spacing))
            # A secondary minimum inside a deeper low is not a centre.
            if np.nanmin(pressure[core]) < pressure[point] or not self._is_closed(pressure, point, spacing):
                continue
            max_wind = np.nan if wind is None else float(np.fmax.reduce(wind[core]))
            if not max_wind < self.config.min_wind:
                return StormCentre(self._refine_position(pressure, point), max_wind, float(pressure[point]))
        return None

    def _is_closed(self, pressure: np.ndarray, point: int, spacing: float) -> bool:
        """Return whether the pressure rises by `min_depth` in each of eight sectors around `point`."""
        points = self._find_points(self._tree.data[point], max(ENVIRONMENT_RADIUS, 2.5 * spacing))
        points = points[points != point]
        x, y = _build_tangent_axes(self._tree.data[point]) @ self._tree.data[points].T
        sectors = np.round(np.arctan2(y, x) / (np.pi / 4)).astype(int) % 8
        rise = pressure[points] - pressure[point]
        return len(np.unique(sectors[(rise >= self.config.min_depth) & (rise > 0)])) == 8

    def _refine_position(self, pressure: np.ndarray, point: int) -> np.ndarray:
        """Return the minimum of a quadratic surface through the neighbours of `point`."""
        centre = self._tree.data[point]
        chords, points = self._tree.query(centre, NEIGHBOUR_COUNT)
        axes, scale = _build_tangent_axes(centre), chords[-1]
        x, y = axes @ self._tree.data[points].T / scale
        design = np.column_stack([np.ones_like(x), x, y, x * x / 2, x * y, y * y / 2])
        terms = np.linalg.lstsq(design, pressure[points] - pressure[point], rcond=None)[0]
        hessian = np.array([terms[3:5], terms[4:6]])
        if np.linalg.eigvalsh(hessian)[0] <= 0:
            return centre
        offset = -np.linalg.solve(hessian, terms[1:3])
        position = centre + scale * offset @ axes
        return position / compute_norms(position) if np.hypot(*offset) < 1 else centre


def _build_tangent_axes(vector: np.ndarray) -> np.ndarray:
    east = np.cross([0.0, 0.0, 1.0], vector) if abs(vector[2]) < 1 - 1e-12 else np.array([0.0, 1.0, 0.0])
    east /= compute_norms(east)
    return np.array([east, np.cross(vector, east)])


@dataclass
class TrackState:
    """The last position of one storm in one member. A storm that is lost once stays lost."""

    position: np.ndarray
    hours: float = 0.0
    velocity: np.ndarray | None = None  # per hour
    centre: StormCentre | None = None  # None before the first field, and after the storm is lost
    is_lost: bool = False

    def predict_position(self, hours: float) -> np.ndarray:
        guess = (
            self.position if self.velocity is None else self.position + (hours - self.hours) * self.velocity
        )
        return guess / compute_norms(guess)

    def get_search_growth(self, hours: float) -> float:
        """Return the km by which the search radius grows in the step to the lead time `hours`."""
        return (MAX_SPEED if self.velocity is None else MOTION_UNCERTAINTY) * (hours - self.hours)

    def record_centre(self, centre: StormCentre | None, hours: float) -> None:
        if centre and self.centre:
            self.velocity = (centre.vector - self.position) / (hours - self.hours)
        self.centre, self.is_lost = centre, centre is None
        if centre:
            self.position, self.hours = centre.vector, hours


def advance_tracks(
    states: Iterable[TrackState],
    finder: CentreFinder,
    pressure: np.ndarray,
    wind: np.ndarray | None,
    hours: float,
) -> None:
    """Move one member's storms to their centres in its fields at the lead time `hours`."""
    candidates = []
    for state in (state for state in states if not state.is_lost):
        radius = finder.config.search_radius + state.get_search_growth(hours)
        if centre := finder.find_centre(pressure, wind, state.predict_position(hours), radius):
            candidates.append((state, centre))
        else:
            state.record_centre(None, hours)
    vectors = np.array([centre.vector for _, centre in candidates]).reshape(-1, 3)
    distinct, centre_indices = np.unique(vectors, axis=0, return_inverse=True)
    owners = dict(enumerate(centre_indices.ravel()))
    if len(distinct) < len(candidates):
        # A storm that has dissipated must not take over the centre of its neighbour.
        pairs = match_positions(
            np.array([state.predict_position(hours) for state, _ in candidates]), distinct, 2.0
        )
        owners = dict(zip(pairs.first, pairs.second, strict=True))
    for index, (state, centre) in enumerate(candidates):
        state.record_centre(centre if owners.get(index) == centre_indices.flat[index] else None, hours)
