"""Labelling, geometry, matching and linking, against hand calculations and SciPy's dense solver."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from regions.grids import LatLonGrid, PointGrid, ProjectedGrid
from verify.metrics.objects.geometry import build_geometry
from verify.metrics.objects.labelling import label_objects
from verify.metrics.objects.linking import link_frames
from verify.metrics.objects.matching import match_positions

KM_PER_DEGREE = 6371 * np.pi / 180


@pytest.mark.parametrize(
    ("diagonal", "periodic", "expected_sizes"),
    [(False, False, [1, 1, 1, 2]), (True, False, [2, 1, 2]), (False, True, [1, 1, 3]), (True, True, [5])],
)
def test_connectivity_decides_the_objects(diagonal, periodic, expected_sizes):
    mask = np.array([[0, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 0]], bool)
    mask[2, 4] = mask[3, 0] = mask[3, 4] = True
    sizes = label_objects(mask, diagonal=diagonal, periodic=periodic).sizes
    assert sorted(sizes) == sorted(expected_sizes)


def test_reductions_follow_a_selection_of_objects():
    field = np.array([[1.0, 2, 0, 7, 0, -3, -4]])
    objects = label_objects(field != 0).select_objects(np.array([True, False, True]))
    values = field.ravel()[objects.points]
    assert objects.sum_values(values).tolist() == [3, -7]
    assert objects.find_maxima(values).tolist() == [2, -3]
    assert objects.to_image(field.shape).tolist() == [[0, 0, -1, -1, -1, 1, 1]]


@pytest.mark.parametrize("batch_pair_count", [5, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_matching_has_the_cost_of_the_dense_hungarian_method(seed, batch_pair_count, monkeypatch):
    monkeypatch.setattr("verify.metrics.objects.matching.BATCH_PAIR_COUNT", batch_pair_count)
    generator = np.random.default_rng(seed)
    first, second = generator.uniform(0, 100, (40, 2)), generator.uniform(0, 100, (50, 2))
    costs = np.minimum(cdist(first, second), 12)
    pairs = match_positions(first, second, 12)
    assert len(set(pairs.first)) == len(set(pairs.second)) == len(pairs.first)
    total = pairs.distance.sum() + 12 * (40 - len(pairs.first))
    assert total == pytest.approx(costs[linear_sum_assignment(costs)].sum(), abs=1e-2)


def test_matching_accepts_empty_sets_missing_positions_and_the_exact_limit():
    assert not len(match_positions(np.empty((0, 2)), np.zeros((1, 2)), 5).first)
    pairs = match_positions(np.array([[np.nan, 0], [0, 0]]), np.array([[3.0, 4]]), 5)
    assert [a.tolist() for a in pairs] == [[1], [0], [5]]


def test_linking_follows_objects_that_pass_each_other():
    positions = [[[0, 0], [13, 1]], [[4, 0], [9, 1]], [[5, 1], [8, 0], [50, 0]], [[12, 0]]]
    tracks = link_frames([np.array(frame, float) for frame in positions], 5)
    assert [frame.tolist() for frame in tracks] == [[0, 1], [0, 1], [1, 0, 2], [0]]


def test_a_global_grid_has_the_area_of_the_earth_and_wraps():
    geometry = build_geometry(LatLonGrid(np.arange(-90.0, 91, 10), np.arange(0.0, 360, 10)))
    positions, areas = geometry.locate_points(np.arange(19 * 36))
    assert geometry.is_periodic
    assert areas.sum() == pytest.approx(4 * np.pi * 6371**2)
    assert geometry.compute_distances(positions[9 * 36], positions[9 * 36 + 35]) == pytest.approx(
        10 * KM_PER_DEGREE
    )


MERCATOR_Y = 6371e3 * np.log(np.tan(np.deg2rad(75)))  # 60°N, where the scale is 2
LAT, LON = np.meshgrid([59.99, 60, 60.01], [0, 0.02, 0.04], indexing="ij")
STEPS = np.array([-2000.0, 0, 2000])


@pytest.mark.parametrize(
    ("grid", "expected_km"),
    [
        (ProjectedGrid(STEPS, STEPS), 2),
        (ProjectedGrid(np.arange(3.0), np.arange(3.0), in_metres=False), 5),
        (ProjectedGrid(MERCATOR_Y + STEPS, STEPS, mapping={"crs_wkt": "+proj=merc +R=6371000"}), 1),
        (PointGrid((3, 3), LAT.ravel(), LON.ravel()), 0.01 * KM_PER_DEGREE),
        (LatLonGrid(LAT[:, 0], LON[0]), 0.01 * KM_PER_DEGREE),
    ],
    ids=["plane", "no length unit", "mercator", "curvilinear", "latitude-longitude"],
)
def test_distances_and_areas_are_in_kilometres_on_every_grid(grid, expected_km):
    geometry = build_geometry(grid, 5.0)
    positions, areas = geometry.locate_points(np.array([4, 5, 7]))
    assert geometry.compute_distances(positions[0], positions[1:]) == pytest.approx(expected_km, rel=1e-3)
    assert [areas[0], geometry.spacing] == pytest.approx([expected_km**2, expected_km], rel=1e-3)
