import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import DAY, START, compute_metric_value, make_ensemble, make_forecast, make_truth
from opened import open_test_field, open_test_source, read_values, to_dates, to_hours

import verify
from verify import InputError


def make_series(values, dims, attrs=None, name="t", **coords):
    return xr.Dataset({name: (dims, np.array(values, float), attrs or {"units": "K"})}, coords)


def test_dimension_names_do_not_matter():
    grid = {"lat": [0, 10], "lon": [0, 10]}
    truth = make_truth([[1, 2], [3, 4]], **grid).rename(lat="latitude", lon="longitude")
    assert (
        compute_metric_value(truth, make_forecast([[1, 2], [3, 4]], **grid).transpose("lon", ...), "rmse")
        == 0
    )


@pytest.mark.parametrize("units", ["hours", "hour"])
def test_an_undecoded_lead_counts_in_its_units(units):
    forecast = make_series([[5]], ("init", "lead"), init=[START], lead=("lead", [6], {"units": units}))
    truth = make_series([0, 5], "time", time=[START, START + DAY / 4])
    assert compute_metric_value(truth, forecast, "mae") == 0


def test_a_lead_without_units_is_refused_until_the_recipe_gives_them():
    forecast = make_series([[5]], ("init", "lead"), init=[START], lead=[6])
    with pytest.raises(InputError, match="lead_units: hours"):
        open_test_field(forecast)
    assert to_hours(open_test_field(forecast, lead_units="days").leads) == [144]


def test_roles_in_the_recipe_override_the_guess():
    data = make_series([[[1, 2]]], ("time", "h", "run"), time=[START + DAY], h=("h", [24], {"units": "h"}))
    field = open_test_field(data, coordinates={"time": "time", "h": "lead", "run": "member"})
    assert (to_dates(field.inits), field.member_count) == (["2020-01-01T00"], 2)
    with pytest.raises(InputError, match='no coordinate "rnu"'):
        open_test_field(data, coordinates={"rnu": "member"})


def test_unlabelled_time_with_a_single_lead_is_ambiguous():
    data = make_series([1], "time", time=[START], lead=DAY)
    with pytest.raises(InputError, match="initial or the valid time"):
        open_test_field(data)
    assert to_dates(open_test_field(data.rename(lead="prediction_timedelta")).inits) == ["2020-01-01T00"]
    assert to_dates(open_test_field(data.rename(lead="forecast_period")).inits) == ["2019-12-31T00"]


def test_three_times_that_disagree_are_refused():
    data = make_forecast([1]).assign_coords(valid_time=START + 2 * DAY)
    with pytest.raises(InputError, match='"valid_time" is not "init" plus "lead"'):
        open_test_field(data)


def test_another_dimension_must_be_selected():
    data = xr.concat([make_forecast([1]), make_forecast([2])], pd.Index([10.0, 100.0], name="height"))
    with pytest.raises(InputError, match=r"select: \{height: 10\}"):
        open_test_field(data)
    assert read_values(open_test_field(data, select={"height": 100})).item() == 2
    with pytest.raises(InputError, match="Choose from: 10, 100"):
        open_test_field(data, select={"height": 50})


def test_selection_keeps_the_right_steps_of_time_and_member():
    data = make_ensemble([[[[1]], [[2]]], [[[3]], [[4]]], [[[5]], [[6]]]])
    assert read_values(open_test_field(data, select={"member": [0, 2]})).ravel().tolist() == [1, 5, 2, 6]


def test_model_levels_are_not_pressures():
    data = make_forecast([1]).expand_dims(level=[136, 137]).copy()
    data.level.attrs["long_name"] = "model_level_number"
    with pytest.raises(InputError, match="dimension level is not clear"):
        open_test_field(data)


def test_times_in_file_names(tmp_path):
    for day, lead, member in np.ndindex(2, 2, 2):
        path = tmp_path / f"fc.2020010{day + 1}" / f"m{member}.t12z.f{6 * lead:03}.nc"
        path.parent.mkdir(exist_ok=True)
        make_truth([100 * day + 10 * lead + member]).isel(time=0, drop=True).to_netcdf(path)
    field = open_test_field(tmp_path, filename="fc.{init:%Y%m%d}/m{member}.t{init:%H}z.f{lead:h}.nc")
    assert (to_dates(field.inits), to_hours(field.leads)) == (["2020-01-01T12", "2020-01-02T12"], [0, 6])
    assert read_values(field).ravel().tolist() == [0, 1, 10, 11, 100, 101, 110, 111]
    with pytest.raises(InputError, match="does not match"):
        open_test_field(tmp_path, filename="{init:%Y%m%d}.nc")


def test_a_single_date_in_the_name_is_used_and_noted(tmp_path):
    make_truth([1]).isel(time=0, drop=True).to_netcdf(tmp_path / "gfs_2020010112_f024.nc")
    source = open_test_source(tmp_path)
    assert (to_dates(source.fields["t"].inits), to_hours(source.fields["t"].leads)) == (
        ["2020-01-01T12"],
        [24],
    )
    assert "file names" in source.notes[0].text


@pytest.mark.parametrize(
    ("name", "leads"), [("fc_2020010112.nc", [12]), ("fc_2020010200.nc", None), ("fc_20200101.nc", None)]
)
def test_a_name_gives_the_initial_time_only_if_it_cannot_be_the_valid_time(tmp_path, name, leads):
    make_truth([1]).to_netcdf(tmp_path / name)
    if leads:
        assert to_hours(open_test_field(tmp_path).leads) == leads
    else:
        with pytest.raises(InputError, match="no initial time or lead"):
            open_test_field(tmp_path)


def test_a_fixed_lead_a_fixed_start_and_a_shift():
    valid = make_truth([[[1]], [[2]]])
    assert to_dates(open_test_field(valid, lead="12h").inits) == ["2020-01-01T12", "2020-01-02T12"]
    assert to_hours(open_test_field(valid, init="2020-01-01").leads) == [24, 48]
    assert to_dates(open_test_field(valid, is_truth=True, shift="-1h").inits) == [
        "2020-01-01T23",
        "2020-01-02T23",
    ]


def test_a_lagged_ensemble_pairs_each_member_by_its_own_start():
    data = make_series([[1], [2]], ("member", "lead"), lead=[DAY], init=("member", [START, START + DAY]))
    field = open_test_field(data)
    assert to_dates(field.inits) == ["2020-01-01T00", "2020-01-02T00"]
    assert np.nanmax(read_values(field), axis=1).ravel().tolist() == [1, 2]


def test_valid_times_a_month_apart_are_monthly_leads():
    inits = pd.to_datetime(["2020-01-01", "2020-02-01"])
    valid = np.array([["2020-01", "2020-02"], ["2020-02", "2020-03"]], "M8[s]")
    field = open_test_field(
        make_series([[1, 2], [3, 4]], ("init", "n"), init=inits, valid_time=(("init", "n"), valid))
    )
    assert field.leads.dtype == "m8[M]"
    assert field.leads.astype(int).tolist() == [0, 1]


@pytest.mark.parametrize("saved", [False, True])
def test_a_year_without_a_leap_day_keeps_date_and_lead(tmp_path, saved):
    inits = xr.date_range("2020-02-28", periods=1, calendar="noleap", use_cftime=True)
    forecast = make_series([[7]], ("init", "lead"), init=inits, lead=[DAY])
    if saved:
        forecast.to_netcdf(tmp_path / "f.nc")
    truth = make_series([0, 0, 7], "time", time=pd.date_range("2020-02-28", "2020-03-01"))
    scores = verify.compare(
        truth=truth, forecasts={"m": tmp_path if saved else forecast}, metrics="mae"
    ).scores
    assert (scores.value.item(), scores.lead_hours.item()) == (0, 24)


def test_days_that_do_not_exist_are_left_out():
    times = xr.date_range("2021-02-28", periods=4, calendar="360_day", use_cftime=True)
    field = open_test_field(make_series([1, 2, 3, 4], "time", time=times), is_truth=True)
    assert (to_dates(field.inits), read_values(field).ravel().tolist()) == (
        ["2021-02-28T00", "2021-03-01T00"],
        [1, 4],
    )


@pytest.mark.parametrize(
    ("values", "attrs"),
    [
        ([17698230.0], {"units": "hours since 1-1-1 00:00:0.0"}),
        (np.float32([21915.25]), {"units": "days since 1960-01-01"}),
        ([0], {"units": "seconds since 2020-01-01 16:00:00 +10:00"}),
        ([20200101.25], {"units": "day as %Y%m%d.%f"}),
        ([2020010106], {}),
        (["2020-01-01_06:00:00"], {}),
        (pd.DatetimeIndex(["2020-01-01 07:00"], tz="Europe/Berlin"), {}),
    ],
)
def test_time_encodings_are_equivalent(values, attrs):
    field = open_test_field(make_series([1], "time", time=("time", values, attrs)), is_truth=True)
    assert field.inits == np.datetime64("2020-01-01T06:00:00")


@pytest.mark.parametrize("timestamp", [0, 3, 6])
@pytest.mark.parametrize("attrs", [{"cell_methods": "time: sum"}, {}])
def test_bounds_move_timestamps_to_the_end_of_the_period(timestamp, attrs):
    time = ("time", [timestamp, timestamp + 6], {"units": "hours since 2020-01-01", "bounds": "edges"})
    data = make_series(
        [1, 5], "time", {"units": "mm"} | attrs, "tp", time=time, edges=(("time", "n"), [[0, 6], [6, 12]])
    )
    field = open_test_field(data, "tp", is_truth=True)
    assert (to_dates(field.inits), to_hours(field.accumulation_period)) == (
        ["2020-01-01T06", "2020-01-01T12"],
        6,
    )


def test_bounds_of_an_instantaneous_field_are_ignored():
    time = ("time", [3], {"units": "hours since 2020-01-01", "bounds": "edges"})
    field = open_test_field(
        make_series([1], "time", time=time, edges=(("time", "n"), [[0, 6]])), is_truth=True
    )
    assert (to_dates(field.inits), field.accumulation_period) == (["2020-01-01T03"], None)


def test_accumulation_period_varies_with_lead_time():
    lead = ("lead", [3, 6, 9], {"units": "hours", "bounds": "edges"})
    edges = (("lead", "n"), [[0, 3], [0, 6], [6, 9]])
    data = make_series(
        [[1, 3, 2]], ("init", "lead"), {"units": "mm"}, "tp", init=[START], lead=lead, edges=edges
    )
    opened = {
        to_hours(part.accumulation_period): read_values(part).ravel().tolist()
        for part in open_test_field(data, "tp").period_variants
    }
    assert opened == {3: [1, 2], 6: [3]}


def test_wrf_times_totals_and_winds_are_recognized(tmp_path):
    dims = ("Time", "south_north", "west_east")
    lat, lon = (np.stack([values] * 2) for values in np.meshgrid([10.0, 11], [20.0, 21], indexing="ij"))
    fields = {name: (dims, np.ones((2, 2, 2))) for name in ("T2", "RAINNC", "U10")}
    times = {"Times": ("Time", np.array([b"2020-01-01_06:00:00", b"2020-01-01_12:00:00"]))}
    attrs = {"SIMULATION_START_DATE": "2020-01-01_00:00:00"}
    xr.Dataset(fields | times, {"XLAT": (dims, lat), "XLONG": (dims, lon)}, attrs).to_netcdf(
        tmp_path / "wrfout_d01"
    )
    opened = open_test_source(tmp_path, variables=["t2m", "RAINNC", "U10"]).fields
    assert (to_hours(opened["t2m"].leads), opened["t2m"].grid.lat.tolist()) == ([6, 12], [10, 10, 11, 11])
    assert (opened["RAINNC"].accumulation_period, opened["U10"].grid_relative) == ("since-init", True)


def test_cell_areas_in_the_file_are_the_weights():
    cells = {
        "lat": ("cell", [0, 1]),
        "lon": ("cell", [0, 1]),
        "size": ("cell", [1, 3], {"standard_name": "cell_area"}),
    }
    truth = make_series([[0, 0]], ("time", "cell"), time=[START], **cells)
    assert compute_metric_value(truth, {"path": truth.copy(data={"t": [[4, 8]]}), "lead": "0h"}, "mae") == 7


def test_synonyms_match_and_ambiguous_names_are_rejected():
    truth, forecast = make_truth([1]).rename(t="2m_temperature"), make_forecast([3]).rename(t="t2m")
    assert compute_metric_value(truth, forecast, "mae") == 2
    assert compute_metric_value(truth, forecast, "mae", variables=["2t"]) == 2
    both = forecast.assign(tas=forecast.t2m + 1)
    with pytest.raises(InputError, match="t2m or tas"):
        compute_metric_value(truth, both, "mae")
    assert compute_metric_value(truth, {"path": both, "rename": {"tas": "2m_temperature"}}, "mae") == 3


def test_a_function_as_a_source(tmp_path):
    assert compute_metric_value(lambda: make_truth([1]), lambda: [make_forecast([3])], "mae") == 2
    (tmp_path / "own.py").write_text(
        "import pathlib, xarray\n"
        "def read(path):\n"
        "    return xarray.DataArray([[float(pathlib.Path(path).read_text())]], dims=('y', 'x'), name='t')\n"
    )
    (tmp_path / "2020010100_f024.own").write_text("4")
    source = {"path": tmp_path / "*.own", "function": f"{tmp_path}/own.py:read"}
    assert compute_metric_value(make_truth([1]).drop_vars(["y", "x"]), source, "mae") == 3
    (tmp_path / "2020010200_f024.own").write_text("four")
    with pytest.raises(InputError, match=r"2020010200_f024\.own.*ValueError"):
        compute_metric_value(make_truth([1]), source, "mae")


def test_ecmwf_totals_from_cfgrib_run_from_the_start():
    attrs = {"units": "m", "GRIB_dataType": "fc", "GRIB_shortName": "tp"}
    data = make_series([[1]], ("time", "step"), attrs, "tp", time=[START], step=[DAY]).assign_attrs(
        GRIB_centre="ecmf"
    )
    assert open_test_field(data, "tp").accumulation_period == "since-init"
    assert to_hours(open_test_field(data, "tp", accumulation={"tp": "6h"}).accumulation_period) == 6


def test_a_fill_value_of_zero_does_not_hide_the_equator(tmp_path):
    data = make_forecast([1, 2], lat=[0], lon=[0, 1])
    data.to_zarr(tmp_path / "f", zarr_format=2, encoding={"lat": {"_FillValue": 0}})
    assert open_test_field(tmp_path / "f").grid.lat.tolist() == [0]


def test_final_and_preliminary_era5_are_one_truth(tmp_path):
    versions = [make_truth([[[1]], [[np.nan]]]), make_truth([[[np.nan]], [[2]]])]
    packed = {"t": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -32767}}
    xr.concat(versions, pd.Index([1, 5], name="expver")).to_netcdf(tmp_path / "era5.nc", encoding=packed)
    assert read_values(open_test_field(tmp_path, is_truth=True)).ravel().tolist() == [1, 2]


def test_stacked_points():
    truth, forecast = (
        make_dataset([1, 2], lat=[0], lon=[0, 1]).stack(p=["lat", "lon"])
        for make_dataset in (make_truth, make_forecast)
    )
    assert compute_metric_value(truth, forecast.isel(p=[1, 0]), "mae") == 0


def test_monthly_means_labelled_by_their_end_in_a_360_day_calendar():
    units = {"units": "days since 2000-01-01", "calendar": "360_day"}
    coords = {
        "init": ((), 0, units),
        "time": ("time", [30, 60], units | {"bounds": "edges"}),
        "edges": (("time", "n"), [[0, 30], [30, 60]]),
    }
    data = make_series([1, 2], "time", {"cell_methods": "time: mean"}, **coords)
    assert open_test_field(data).leads.astype(int).tolist() == [0, 1]
    assert open_test_field(data, shift="1mo").leads.astype(int).tolist() == [1, 2]
    assert to_dates(open_test_field(data, is_truth=True).inits) == ["2000-01-16T00", "2000-02-16T00"]


def test_a_yearly_forecast_is_never_scored_against_january():
    forecast = {"path": make_series([[1]], ("init", "lead"), init=[2019], lead=[1]), "lead_units": "years"}
    assert (
        compute_metric_value(make_series([3], "time", time=pd.to_datetime(["2020-07-01"])), forecast, "mae")
        == 2
    )
    with pytest.raises(InputError, match="12 times in 2020"):
        compute_metric_value(
            make_series(range(12), "time", time=pd.date_range("2020", periods=12, freq="MS")), forecast, "mae"
        )


def test_numbered_cases_stay_with_their_own_truth():
    truth = make_series([1, 5], "case")
    assert compute_metric_value(truth, {"path": truth, "lead": "24h"}, "mae") == 0


def test_static_mask_takes_no_time_from_the_file_name(tmp_path):
    make_truth([1]).assign(lsm=(("y", "x"), [[1.0]])).to_netcdf(tmp_path / "20200102.nc")
    assert list(open_test_source(tmp_path, is_truth=True).fields) == ["t"]


def test_timedelta_time_coordinate_is_the_lead(tmp_path):
    leads = np.array([6, 12], "m8[h]").astype("m8[ns]")
    valid = (("batch", "time"), np.datetime64("2020-01-01", "ns") + leads[None])
    coords = {"time": leads, "datetime": valid, "lat": [0.0, 1.0], "lon": [0.0, 1.0]}
    dataset = xr.Dataset({"t": (("batch", "time", "lat", "lon"), np.zeros((1, 2, 2, 2)))}, coords)
    dataset.to_netcdf(tmp_path / "f.nc")
    for source in (dataset, tmp_path / "f.nc"):
        field = open_test_field(source)
        assert (to_dates(field.inits), to_hours(field.leads)) == (["2020-01-01T00"], [6, 12])


@pytest.mark.parametrize("false_easting", [500.0, 500_000.0])
def test_false_easting_has_axis_units_unless_implausible(false_easting):
    mapping = {
        "grid_mapping_name": "transverse_mercator",
        "longitude_of_central_meridian": 9.0,
        "latitude_of_projection_origin": 0.0,
        "scale_factor_at_central_meridian": 0.9996,
        "false_easting": false_easting,
    }
    data = make_truth([[1, 2], [3, 4]]).assign(crs=((), 0, mapping))
    data = data.assign_coords(x=("x", [500.0, 501.0], {"units": "km"}))
    assert open_test_field(data, is_truth=True).grid.get_lat_lon()[1][0] == pytest.approx(9)
