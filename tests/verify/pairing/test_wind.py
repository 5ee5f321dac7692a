import numpy as np
import pyproj
import pytest
import xarray as xr
from builders import compute_score_table, make_ensemble, make_forecast, make_truth

import verify

SPEED = {"variables": ["10m_wind_speed"]}


def make_wind(builder, units="m/s", **parts):
    return xr.Dataset({name: builder(values, units).t for name, values in parts.items()})


def compute_metric_values(truth, forecast, metrics, **config):
    return compute_score_table(truth, forecast, metrics, **SPEED | config).value.tolist()


def test_speed_and_vector_errors_come_from_components_of_any_name():
    truth, forecast = (
        make_wind(make_truth, u10=[0, 6], v10=[0, 8]),
        make_wind(make_forecast, **{"10u": [3, 6], "10v": [4, 8]}),
    )
    assert compute_metric_values(truth, forecast, ["mae", "vector_rmse"]) == pytest.approx([2.5, 3.535534])


def test_stations_give_speed_and_direction():
    truth = make_wind(make_truth, "kt", si10=[10, 10, 0]).assign(
        wdir10=make_truth([270, 180, np.nan], "degree").t
    )
    knot = 1852 / 3600
    forecast = make_wind(make_forecast, u10=[10 * knot, 0, 0], v10=[0, 10 * knot, 3 * knot])
    forecast = {"path": forecast, "wind_frame": "earth"}
    assert compute_metric_values(truth, forecast, ["vector_rmse"]) == pytest.approx([np.sqrt(9 / 3)])


@pytest.mark.slow
def test_direction_goes_the_short_way_round_and_skips_light_winds():
    def make_wind_from_direction(builder, speed, degrees):
        angle = np.deg2rad(degrees)
        return make_wind(
            builder, u10=-np.multiply(speed, np.sin(angle)), v10=-np.multiply(speed, np.cos(angle))
        )

    truth, forecast = (
        make_wind_from_direction(make_truth, [5, 5, 1], [350, 90, 0]),
        make_wind_from_direction(make_forecast, 9, [10, 50, 180]),
    )
    metrics = ["direction_mae", {"direction_mae": {"min_speed": 0}}]
    assert compute_metric_values(truth, forecast, metrics) == pytest.approx([30, 80])


def test_an_ensemble_has_the_mean_of_its_speeds_and_of_its_vectors():
    forecast = make_wind(make_ensemble, u10=[[5], [-5]], v10=[[0], [0]])
    assert compute_metric_values(
        make_wind(make_truth, u10=[0], v10=[5]), forecast, ["mae", "vector_rmse"]
    ) == [0, 5]


def test_persistence_has_components_too():
    truth = make_wind(make_truth, u10=[[[3]], [[0]]], v10=[[[0]], [[4]]])
    forecast = make_wind(make_forecast, u10=[[[0]], [[0]]], v10=[[[0]], [[3]]])
    assert compute_metric_values(truth, forecast, ["vector_rmse"], baseline="persistence") == [1, 5]


def test_a_vector_metric_without_a_wind_speed_says_what_to_add():
    with pytest.raises(verify.InputError, match="add  wind_speed  or  10m_wind_speed"):
        compute_score_table(make_truth([1]), make_forecast([1]), ["vector_rmse"])


POLE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 30.0,
    "grid_north_pole_longitude": -170.0,
}
ROWS, COLUMNS = np.arange(10.0, 12, 0.5), np.arange(20.0, 22, 0.5)


def make_rotated_wind(builder, u, v):
    dataset = make_wind(builder, u10=np.broadcast_to(u, (4, 4)), v10=np.broadcast_to(v, (4, 4)))
    dataset = dataset.rename(y="rlat", x="rlon").assign_coords(rlat=ROWS, rlon=COLUMNS)
    for field in dataset.data_vars.values():
        field.attrs["grid_mapping"] = "pole"
    return dataset.assign(pole=((), 0, POLE))


def compute_grid_axis_components():
    """East and north of a unit wind along the x axis, from the bearing of a short step along it."""
    crs = pyproj.CRS.from_cf(POLE)
    to_earth = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True).transform
    x, y = np.meshgrid(COLUMNS, ROWS)
    bearing = np.deg2rad(pyproj.Geod(a=1, b=1).inv(*to_earth(x, y), *to_earth(x + 1e-5, y))[0])
    return np.sin(bearing), np.cos(bearing)


def test_the_same_wind_along_the_same_rotated_grid_has_no_error():
    truth, forecast = (
        {"path": make_rotated_wind(builder, 3.0, 4.0), "wind_frame": "grid"}
        for builder in (make_truth, make_forecast)
    )
    assert compute_metric_values(truth, forecast, ["vector_rmse"]) == [0]


@pytest.mark.parametrize(("variable", "metric"), [("10m_wind_speed", "vector_rmse"), ("v10", "rmse")])
def test_a_wind_along_the_grid_is_rotated_to_match_one_that_points_east(variable, metric):
    east, north = compute_grid_axis_components()
    truth = {"path": make_rotated_wind(make_truth, east, north), "wind_frame": "earth"}
    forecast = {"path": make_rotated_wind(make_forecast, 1.0, 0.0), "wind_frame": "grid"}
    assert abs(north).min() > 0.3
    assert compute_metric_values(truth, forecast, [metric], variables=[variable]) == pytest.approx(
        [0], abs=1e-4
    )


def test_a_frame_that_is_needed_and_unknown_stops_the_run():
    truth = {"path": make_rotated_wind(make_truth, 1.0, 0.0), "wind_frame": "earth"}
    assert compute_metric_values(truth, make_rotated_wind(make_forecast, 1.0, 0.0), ["mae"]) == [0]
    with pytest.raises(verify.InputError, match="wind_frame: grid  under model"):
        compute_metric_values(truth, make_rotated_wind(make_forecast, 1.0, 0.0), ["vector_rmse"])


def test_a_table_whose_columns_are_systems_can_hold_a_wind_speed(tmp_path):
    table = tmp_path / "wind.csv"
    table.write_text("date,obs,hres\n2020-01-02,4,7\n")
    assert compute_metric_values(table, {"path": table, "lead": "24h"}, ["mae"]) == [3]


@pytest.mark.parametrize("name", ["wind_direction", "10wdir", "DD", "mwd"])
@pytest.mark.slow
def test_a_direction_is_not_scored_as_if_on_a_line(name, tmp_path):
    truth, forecast = (
        make_wind(make_truth, t=[1, 2], **{name: [359, 1]}),
        make_wind(make_forecast, t=[2, 3], **{name: [1, 359]}),
    )
    result = verify.compare(truth=truth, forecasts={"model": forecast}, metrics=["mae"], out=tmp_path)
    assert result.scores.set_index("variable")["value"].to_dict() == {"t": 1}
    assert any(note.variable == name and "direction_mae" in note.text for note in result.notes)
