"""Whole runs on differing grids and at stations."""

import numpy as np
import pytest
import xarray as xr
from builders import DAY, START, compute_metric_value, compute_score_table, make_forecast, make_truth

import verify
from regions.grids import PointGrid
from verify.core.errors import InputError
from verify.regridding.stations import match_points

FINE = {"lat": [-1.5, -0.5, 0.5, 1.5], "lon": [358.5, 359.5, 0.5, 1.5]}
COARSE = {"lat": [1, -1], "lon": [-1, 1]}
SQUARE = {"lat": [-1, 1], "lon": [0, 2]}
STRIPES = np.tile([0.0, 4], (4, 2))


@pytest.mark.parametrize(
    ("regrid", "mae"),
    [
        (None, 1),
        ({"to": "truth"}, 2),
        ({"to": "model"}, 1),
        ({"to": "truth", "variables": {"t": "Nearest"}}, 2),
    ],
)
def test_fields_go_to_the_coarsest_grid_unless_told_otherwise(regrid, mae):
    truth, forecast = make_truth(STRIPES, **FINE), make_forecast(np.full((2, 2), 3), **COARSE)
    result = verify.compare(truth=truth, forecasts={"model": forecast}, metrics="mae", regrid=regrid)
    assert result.scores[["value", "coverage"]].iloc[0].tolist() == pytest.approx([mae, 1])
    assert any("regridded (" in note.text for note in result.notes)


def test_a_spacing_names_a_global_grid():
    grid = {"lat": np.arange(-85, 90, 10), "lon": np.arange(5, 360, 10)}
    errors = np.where(grid["lat"][:, None] > 60, 1.0, 0) * np.ones(36)
    truth, forecast = make_truth(0 * errors, **grid), make_forecast(errors, **grid)
    north_of_60, north_of_45 = (1 - np.sin(np.deg2rad([60, 45]))) / 2
    assert compute_metric_value(truth, forecast, "mse", regrid={"to": 90}) == pytest.approx(
        north_of_60**2 / north_of_45
    )


@pytest.mark.parametrize("regrid", [{"to": "modle"}, {"to": 7}, {"variables": {"rain": "nearest"}}, "cubic"])
def test_bad_regrid_keys_are_refused(regrid):
    with pytest.raises(InputError, match="regrid"):
        compute_metric_value(
            make_truth(STRIPES, **FINE), make_forecast(STRIPES, **FINE), "mae", regrid=regrid
        )


def test_a_cell_that_is_mostly_gaps_is_missing():
    field = np.full((4, 4), 10.0)
    field[0, :2] = field[1, 0] = np.nan
    row = compute_score_table(
        make_truth(np.zeros((2, 2)), **COARSE), make_forecast(field, **FINE), ["mae"]
    ).iloc[0]
    assert [row["value"], row["coverage"]] == pytest.approx([10, 0.75])


def test_grids_that_do_not_overlap_are_refused():
    with pytest.raises(InputError, match="do not overlap"):
        compute_metric_value(
            make_truth(STRIPES, **FINE), make_forecast(np.ones((2, 2)), lat=[50, 52], lon=[0, 2]), "mae"
        )


def write_station_table(directory, rows):
    (directory / "obs.csv").write_text("id,lat,lon,elev,date,t (K)\n" + "\n".join(rows))
    return directory / "obs.csv"


def test_a_grid_is_read_where_each_station_was_at_the_time(tmp_path):
    rows = ["ship,0,0.5,0,2020-01-02,0", "ship,0,1.5,0,2020-01-03,0", "far,40,0,0,2020-01-02,0"]
    forecast = make_forecast([[[0, 4], [0, 4]], [[0, 8], [0, 8]]], **SQUARE)
    assert compute_metric_value(write_station_table(tmp_path, rows), forecast, "mae") == pytest.approx(
        (1 + 6) / 2
    )
    assert (
        compute_metric_value(write_station_table(tmp_path, rows), forecast, "mae", regrid="nearest")
        == (0 + 8) / 2
    )


def test_positions_can_come_from_a_list_of_stations(tmp_path):
    (tmp_path / "obs.csv").write_text("id,date,t (K)\n007,2020-01-02,0\n8,2020-01-02,0\n")
    (tmp_path / "sites.csv").write_text("Station;Name;Lat;Lon\n7;Here;0;0,5\n9;There;0;2\n")
    truth = {"path": tmp_path / "obs.csv", "stations": tmp_path / "sites.csv"}
    assert compute_metric_value(truth, make_forecast([[0, 4], [0, 4]], **SQUARE), "mae") == pytest.approx(1)


@pytest.mark.parametrize(("ground", "units", "results"), [(500, "m", "K"), (500 * 9.80665, "m2 s-2", "degF")])
@pytest.mark.slow
def test_height_correction_removes_the_lapse_in_every_region_and_run(tmp_path, ground, units, results):
    truth = write_station_table(tmp_path, ["a,0.5,1,0,2020-01-02,283.25", "b,-0.5,1,1500,2020-01-02,273.5"])
    xr.Dataset({"z": (("lat", "lon"), np.full((2, 2), ground), {"units": units})}, SQUARE).to_netcdf(
        tmp_path / "z.nc"
    )
    forecast = make_forecast(np.full((2, 2), 280), **SQUARE)
    config = {"regions": ["global", "tropics"], "units": {"t": results}}
    correction = {"variables": "t", "orography": {"model": tmp_path / "z.nc"}}
    for _ in range(2):
        scores = compute_score_table(truth, forecast, ["mae"], height_correction=correction, **config)
        assert scores["value"].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert compute_metric_value(truth, forecast, "mae") == pytest.approx((3.25 + 6.5) / 2)
    with pytest.raises(InputError, match="orography"):
        compute_metric_value(truth, forecast, "mae", height_correction={"variables": "t"})


def test_a_forecast_table_brings_its_own_orography(tmp_path):
    truth = write_station_table(tmp_path, ["a,0,1,0,2020-01-02,283.25"])
    (tmp_path / "f.csv").write_text(
        "id,model_elevation,fcdate,validdate,t\na,500,2020-01-01,2020-01-02,280\n"
    )
    assert compute_metric_value(
        truth, tmp_path / "f.csv", "mae", height_correction={"variables": "t"}
    ) == pytest.approx(0)


def test_netcdf_stations_pair_by_numeric_identifier():
    def make_station_dataset(ids, lat, values):
        coords = {
            "time": [START + DAY],
            "station": ids,
            "lat": ("station", lat),
            "lon": ("station", [0.0, 0]),
        }
        return xr.Dataset({"t": (("time", "station"), [values], {"units": "K"})}, coords)

    forecast = (
        make_station_dataset([20, 10], [50.01, 50.02], [2.0, 1])
        .rename(time="init")
        .assign_coords(init=[START])
    )
    assert (
        compute_metric_value(
            make_station_dataset([10, 20], [50.0, 50.0], [1.0, 2]), forecast.expand_dims(lead=[DAY]), "mae"
        )
        == 0
    )


def make_point_grid(names, lat):
    lat = None if lat is None else np.array(lat, float)
    count = len(names if lat is None else lat)
    return PointGrid((count,), lat, None if lat is None else np.zeros(count), names and np.array(names))


@pytest.mark.parametrize(
    ("target", "source", "expected"),
    [
        ((["007", "b "], None), (["B", "7.0"], None), [1, 0]),
        ((["0", "1", "2"], [10, 10.1, 10.2]), (["0", "1", "2"], [10.2, 10.1, 10]), [2, 1, 0]),
        ((["EDDF", "EGLL"], [50, 51]), (["3772", "10637"], [51, 50]), [1, 0]),
        ((["a", "b", "c"], [1, 2, 3]), (["a", "b", "c"], [1, 2, 30]), [0, 1, -1]),
        ((["s", "s", "t"], [1, 9, 9]), (["t", "s", "s"], [9, 9.1, 1.1]), [2, 1, 0]),
        ((None, [np.nan, 5]), (None, [5, np.nan, 6]), [-1, 0]),
    ],
)
def test_stations_match_by_identifier_or_else_by_position(target, source, expected):
    assert match_points(make_point_grid(*target), make_point_grid(*source))[0].tolist() == expected


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ((None, [5, 6]), (None, [6, 5, 5]), "several of its points"),
        ((["a"], None), (["a", "a"], None), "more than once"),
        ((["a", "b"], [1, 2]), (["a", "b"], [40, 50]), "over 100 km"),
        ((["a", "b"], None), (None, [1, 2]), "neither identifiers"),
    ],
)
def test_stations_that_cannot_be_distinguished_are_refused(target, source, message):
    with pytest.raises(InputError, match=message):
        match_points(make_point_grid(*target), make_point_grid(*source))
