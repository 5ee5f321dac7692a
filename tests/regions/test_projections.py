import numpy as np
import pytest
from builders import compute_score_table, make_forecast, make_truth

from regions.grids import ProjectedGrid
from verify import InputError

ORIGIN = np.zeros(1)
CONIC_ATTRIBUTES = {
    "latitude_of_projection_origin": 40.0,
    "longitude_of_central_meridian": 10.0,
    "earth_radius": 6371e3,
}


@pytest.mark.parametrize("name", ["lambert_conformal_conic", "albers_conical_equal_area"])
def test_tangent_cone_keeps_its_origin_and_has_true_scale_at_its_parallel(name):
    mapping = CONIC_ATTRIBUTES | {"grid_mapping_name": name, "standard_parallel": np.float32(50)}
    grid = ProjectedGrid(ORIGIN, ORIGIN, mapping=mapping)
    assert np.ravel(grid.to_lat_lon(ORIGIN, ORIGIN)) == pytest.approx([40, 10])
    y, _ = grid.project_lat_lon(np.array([49.99, 50.01]), np.full(2, 10.0))
    assert y[1] - y[0] == pytest.approx(6371e3 * np.deg2rad(0.02))
    # For a cone tangent at 50°, the angle between meridians is scaled by sin 50°.
    y, x = grid.project_lat_lon(np.array([50.0, 60]), np.full(2, 20.0))
    assert np.rad2deg(np.arctan2(x[0] - x[1], y[1] - y[0])) == pytest.approx(10 * np.sin(np.deg2rad(50)))


def test_a_prime_meridian_may_be_given_by_name():
    mapping = CONIC_ATTRIBUTES | {"grid_mapping_name": "transverse_mercator", "prime_meridian_name": "Paris"}
    _, lon = ProjectedGrid(ORIGIN, ORIGIN, mapping=mapping).to_lat_lon(ORIGIN, ORIGIN)
    assert lon.item() == pytest.approx(12.3372, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lambert_conformal_conic", "lambert"], ids=["incomplete", "unknown"])
@pytest.mark.parametrize("config", [{}, {"regrid": {"to": "truth"}}])
def test_invalid_grid_mapping_raises_an_error_that_names_the_source(name, config):
    forecast = make_forecast(np.ones((2, 2))).assign(crs=((), 0, {"grid_mapping_name": name}))
    forecast.t.attrs["grid_mapping"] = "crs"
    with pytest.raises(InputError, match=r'"model".*grid mapping'):
        compute_score_table(make_truth(np.ones((2, 2)), lat=[0, 1], lon=[0, 1]), forecast, ["mae"], **config)
