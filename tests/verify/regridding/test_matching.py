import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_forecast, make_truth


def test_latitudes_can_run_either_way():
    forecast = make_forecast([[1], [2], [3]], lat=[10, 0, -10], lon=[0])
    assert compute_metric_value(make_truth([[3], [2], [1]], lat=[-10, 0, 10], lon=[0]), forecast, "rmse") == 0


def test_longitudes_can_start_anywhere():
    forecast = make_forecast([0, 0, 4, 4], lat=[0], lon=[0, 90, 180, 270])
    truth = make_truth([0, 0, 0, 0], lat=[0], lon=[-180, -90, 0, 90])
    assert compute_metric_value(truth, forecast, "rmse") == pytest.approx(8**0.5)


def test_a_repeated_meridian_counts_once():
    grid = {"lat": [0], "lon": [0, 90, 180, 270, 360]}
    assert compute_metric_value(
        make_truth([0] * 5, **grid), make_forecast([4, 0, 0, 0, 4], **grid), "mae"
    ) == pytest.approx(1)


def test_float32_coordinates_match_float64_ones():
    lat = np.arange(6) / 10
    forecast = make_forecast([[0], [3], [3], [3], [3], [0]], lat=lat.astype("f4"), lon=[0])
    assert compute_metric_value(
        make_truth(np.zeros((6, 1)), lat=lat, lon=[0]), forecast, "rmse"
    ) == pytest.approx(6**0.5, rel=1e-4)


def test_names_and_order_of_dimensions_do_not_matter():
    grid, field = {"lat": [0, 10], "lon": [0, 10, 20]}, np.arange(6.0).reshape(2, 3)
    forecast = (
        make_forecast(field, **grid).rename(lat="latitude", lon="longitude").transpose("longitude", ...)
    )
    assert compute_metric_value(make_truth(field, **grid), forecast, "rmse") == 0


def test_drifting_coordinates_are_the_same_cells():
    field = np.random.default_rng(0).random((2, 512))
    forecast = make_forecast(field).assign_coords(x=("x", np.linspace(500, 510500, 512), {"units": "m"}))
    row = compute_score_table(make_truth(field), forecast, ["rmse"]).iloc[0]
    assert (row["value"], row["coverage"]) == (0, 1)


def test_a_forecast_on_part_of_the_grid_keeps_the_full_grids_weights():
    truth = make_truth(np.zeros((5, 1)), lat=[-90, -45, 0, 45, 90], lon=[0])
    row = compute_score_table(
        truth, make_forecast([[0], [1]], lat=[45, 90], lon=[0]), ["mae"], regions=["n.hem"]
    ).iloc[0]
    assert row["value"] == pytest.approx(0.038060 / (0.038060 + 0.270598), rel=1e-4)
    assert row["region_share"] < 0.9
