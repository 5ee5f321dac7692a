"""Screening and time matching of synthetic station reports, in each storage format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from verify.core.errors import InputError

START = pd.Timestamp("2020-01-01")
STATIONS = ["A", "B", "C", "D", "E"]
FORMATS = ["csv", "parquet", "nc"]


def make_reports(name="t2m", value=280.0):
    """Five stations at 01:00 to 04:00; the row index is 5 * (hour - 1) + station index."""
    times = START + pd.to_timedelta([1, 2, 3, 4], "h")
    index = pd.MultiIndex.from_product([times, STATIONS], names=["time", "station"])
    return pd.DataFrame({name: value * (1 + np.arange(20) / 1000)}, index).reset_index()


def make_forecast(reports, units, bias=1.0):
    """Four runs with a lead of 1 h, equal to `reports` plus `bias`."""
    dataset = reports.set_index(["time", "station"]).to_xarray() + bias
    for array in dataset.values():
        array.attrs = {"units": units} if units else {}
    dataset = dataset.assign_coords(time=dataset.time - pd.Timedelta("1h"), station=STATIONS)
    return dataset.rename(time="init").expand_dims(lead=[pd.Timedelta("1h")], axis=1)


def run_comparison(directory, reports, forecast, units, suffix="csv", truth_keys=None, **config):
    path = directory / f"truth.{suffix}"
    if suffix == "nc":
        reports.set_index(["time", "station"]).to_xarray().assign_coords(station=STATIONS).to_netcdf(path)
    else:
        getattr(reports, f"to_{suffix}")(path, index=False)
    declared_units = dict.fromkeys(reports.columns[2:], units) if units else {}
    truth = {"path": path, "units": declared_units, **(truth_keys or {})}
    return verify.compare(truth=truth, forecasts={"new": forecast}, metrics="mae", workers=1, **config)


def get_mae_and_coverage(result):
    return result.scores["value"].item(), result.scores["coverage"].item()


@pytest.mark.parametrize(
    ("name", "units", "typical", "impossible", "extreme"),
    [
        ("t2m", "K", 280, 0, 184),
        ("T2m", "degC", 10, 85, 56.7),
        ("tmax", "degF", 50, 212, 134),
        ("2m_temperature", None, 280, 0, 184),
        ("air_temperature", "K", 280, 400, 329),
        ("dewpoint", "degC", 5, 60, 35),
        ("tp", "mm", 2, -1, 1825),
        ("precipitation", "m", 0.002, -0.0001, 0),
        ("rain", "kg m-2", 2, 5000, 0),
        ("pr", "kg m-2 s-1", 1e-4, -1e-4, 0.05),
        ("msl", "Pa", 101000, 1013, 87000),
        ("pmsl", "hPa", 1000, 0, 1084),
        ("sp", "hPa", 900, 90, 500),
        ("rh2m", "%", 60, 150, 100),
        ("relative_humidity", "1", 0.6, 60, 1),
        ("10m_wind_speed", "knot", 10, -2, 220),
        ("wind_gust", "m/s", 10, 300, 113),
        ("tcc", "okta", 4, 9, 8),
        ("visibility", "m", 5000, -1, 0),
    ],
)
@pytest.mark.slow
def test_impossible_report_is_rejected_and_extreme_is_kept(
    tmp_path, name, units, typical, impossible, extreme
):
    reports = make_reports(name, typical)
    reports.loc[3, name] = extreme
    forecast = make_forecast(reports, units)
    reports.loc[7, name] = impossible
    result = run_comparison(tmp_path, reports, forecast, units)
    assert get_mae_and_coverage(result) == pytest.approx((1, 19 / 20))
    assert [(record.stations, record.values) for record in result.rejections] == [(["C"], [impossible])]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.slow
def test_rejected_reports_are_listed_from_the_store_alone(tmp_path, suffix):
    reports = make_reports()
    forecast = make_forecast(reports, "K")
    reports.loc[7, "t2m"] = 0
    run_comparison(tmp_path, reports, forecast, "K", suffix, out=tmp_path / "out")
    table_path = tmp_path / "out/tables/rejected_observations.csv"
    table_path.unlink()
    (tmp_path / f"truth.{suffix}").unlink()
    result = verify.report(tmp_path / "out")
    assert pd.read_csv(table_path).iloc[:, :5].to_dict("records") == [
        {
            "station": "C",
            "time": "2020-01-01T02:00:00",
            "variable": "t2m",
            "value": 0,
            "reason": "physical_limits",
        }
    ]
    assert get_mae_and_coverage(result) == pytest.approx((1, 19 / 20))
    assert any("1 report" in note.text for note in result.notes if note.kind == "dropped")


def test_undeclared_missing_code_in_station_netcdf_is_rejected(tmp_path):
    reports = make_reports()
    forecast = make_forecast(reports, "K")
    reports.loc[7, "t2m"] = -999
    result = run_comparison(tmp_path, reports, forecast, "K", "nc")
    assert get_mae_and_coverage(result) == pytest.approx((1, 19 / 20))


def test_impossible_forecast_is_scored(tmp_path):
    reports = make_reports()
    forecast = make_forecast(reports, "K", bias=0)
    forecast["t2m"][0, 0, 0] = 0
    assert get_mae_and_coverage(run_comparison(tmp_path, reports, forecast, "K")) == pytest.approx((14, 1))


def test_anomalies_are_not_screened(tmp_path):
    reports = make_reports("rain").assign(rain=np.arange(20.0) - 12)
    result = run_comparison(tmp_path, reports, make_forecast(reports, "mm"), "mm")
    assert get_mae_and_coverage(result) == pytest.approx((1, 1))


def test_tenths_of_a_degree_without_units_are_not_screened(tmp_path):
    reports = make_reports("TMAX").assign(TMAX=np.arange(20.0) * 10)
    result = run_comparison(tmp_path, reports, make_forecast(reports, None), None)
    assert get_mae_and_coverage(result) == pytest.approx((1, 1))


def test_wrong_units_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"20 of 20 reports.*real units"):
        run_comparison(tmp_path, make_reports(value=10), make_forecast(make_reports(), "K"), "K")


def test_impossible_component_is_rejected_before_the_speed_is_derived(tmp_path):
    reports = make_reports("u10").assign(u10=3.0, v10=4.0)
    forecast = make_forecast(reports, "m/s", bias=0) * 2
    reports.loc[7, "u10"] = -500
    result = run_comparison(tmp_path, reports, forecast, "m/s", variables="10m_wind_speed")
    assert get_mae_and_coverage(result) == pytest.approx((5, 19 / 20))
    assert [record.values for record in result.rejections] == [[-500]]


def test_negative_report_removes_the_total_that_contains_it(tmp_path):
    reports = make_reports("rain").assign(rain=2.0)
    reports.loc[0, "rain"] = -1
    coordinates = {"init": [START], "lead": [pd.Timedelta("4h")], "station": STATIONS}
    totals = xr.DataArray(np.full((1, 1, 5), 9.0), coordinates, name="rain", attrs={"units": "mm"})
    forecast = {"path": totals.to_dataset(), "accumulation": {"rain": "4h"}}
    result = run_comparison(tmp_path, reports, forecast, "mm", truth_keys={"accumulation": {"rain": "1h"}})
    assert get_mae_and_coverage(result) == pytest.approx((1, 4 / 5))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.slow
def test_nearest_report_within_15_minutes_is_paired_and_others_lower_coverage(tmp_path, suffix):
    reports = make_reports()
    forecast = make_forecast(reports, "K")
    farther = reports[reports.station == "B"].assign(
        t2m=300.0, time=lambda rows: rows.time + pd.Timedelta("12min")
    )
    reports["time"] += pd.to_timedelta([0, -10, 15, -7, 20] * 4, "min")
    result = run_comparison(tmp_path, pd.concat([reports, farther]), forecast, "K", suffix)
    assert get_mae_and_coverage(result) == pytest.approx((1, 4 / 5))
    assert any("4 of 20 station values" in note.text for note in result.notes)


def test_next_nearest_report_replaces_an_impossible_one(tmp_path):
    reports = make_reports()
    forecast = make_forecast(reports, "K")
    earlier = reports.loc[[7]].assign(time=START + pd.Timedelta("110min"))
    reports.loc[7, "t2m"] = 0
    result = run_comparison(tmp_path, pd.concat([reports, earlier]), forecast, "K")
    assert get_mae_and_coverage(result) == pytest.approx((1, 1))


def test_totals_that_end_off_the_hour_lower_coverage(tmp_path):
    reports = make_reports("rain", 2)
    config = {"accumulation": {"rain": "1h"}}
    forecast = {"path": make_forecast(reports, "mm"), **config}
    reports["time"] += pd.to_timedelta([0, 0, 0, 0, -10] * 4, "min")
    result = run_comparison(tmp_path, reports, forecast, "mm", truth_keys=config)
    assert get_mae_and_coverage(result) == pytest.approx((1, 4 / 5))


def test_conflicting_rows_in_an_own_analysis_are_an_error(tmp_path):
    reports = make_reports()
    pd.concat([reports, reports.tail(1).assign(t2m=290.0)]).to_csv(path := tmp_path / "own.csv", index=False)
    with pytest.raises(InputError, match=r"own\.csv.*two rows"):
        run_comparison(tmp_path, reports, make_forecast(reports, "K"), "K", analyses={"new": path})


def test_conflicting_rows_are_an_error_only_at_a_scored_time(tmp_path):
    reports = make_reports()
    forecast = make_forecast(reports, "K")
    reports = pd.concat([reports, reports.tail(1).assign(t2m=290.0)])
    result = run_comparison(tmp_path, reports, forecast.isel(init=slice(3)), "K")
    assert get_mae_and_coverage(result) == pytest.approx((1, 1))
    assert [record.reason for record in result.rejections] == ["conflicting_duplicate"]
    with pytest.raises(InputError, match=r'and 290 for 2020-01-01 04:00 at the station "E"'):
        run_comparison(tmp_path, reports, forecast, "K")
