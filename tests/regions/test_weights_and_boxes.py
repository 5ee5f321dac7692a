import numpy as np
import pytest

from regions.boxes import NAMED_BOXES, Box
from regions.grids import LatLonGrid


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("lat", "expected"),
    [
        ([-90, -45, 0, 45, 90], [0.038060, 0.270598, 0.382683, 0.270598, 0.038060]),
        ([-90, 0, 90], [0.146447, 0.707107, 0.146447]),
        ([40, 50, 60], [0.401316, 0.336744, 0.261940]),
    ],
)
def test_weights_are_cell_areas(lat, expected, direction):
    weights = LatLonGrid(np.array(lat, float)[::direction], np.zeros(1)).compute_area_weights()
    assert weights / weights.sum() == pytest.approx(expected[::direction], abs=1e-6)


@pytest.mark.parametrize("west", [0, -180])
def test_named_regions_include_their_bounds(west):
    positions = LatLonGrid(np.linspace(-90, 90, 73), west + 2.5 * np.arange(144)).get_lat_lon()
    assert NAMED_BOXES["europe"][0].contains_points(*positions).sum() == 17 * 23
    assert NAMED_BOXES["tropics"][0].contains_points(*positions).sum() == 17 * 144


@pytest.mark.parametrize("west", [-15, 345])
def test_box_can_cross_the_prime_meridian(west):
    is_inside = Box(-1, 1, west, 15).contains_points(np.zeros(4), np.array([0, 10, 180, 350]))
    assert is_inside.tolist() == [True, True, False, True]
