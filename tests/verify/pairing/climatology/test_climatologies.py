import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify

GRID = {"latitude": [10.0], "longitude": [0.0, 1.0, 2.0]}
TIMES = pd.date_range("2015-01-01", "2020-12-31 12:00", freq="12h")
RNG = np.random.default_rng(0)


def make_daily_record(values, units="K", name="t"):
    return xr.Dataset({name: (("time", *GRID), values, {"units": units})}, {"time": TIMES, **GRID})


TRUTH = make_daily_record(280 + RNG.normal(size=(len(TIMES), 1, 3)))
RAIN = make_daily_record(RNG.gamma(0.4, 5, (len(TIMES), 1, 3)), "mm", "rain")
VALID = pd.to_datetime(["2020-01-02 00:00", "2020-02-29 12:00", "2020-03-01 00:00", "2020-12-31 12:00"])


def make_matching_forecast(truth):
    lead = pd.Timedelta("12h")
    forecast = truth.sel(time=VALID - lead).rename(time="init")
    return forecast.expand_dims(lead=[lead], axis=1)


def compare_with_climatology(climatology, metrics=("mae",), truth=TRUTH, **config):
    forecasts = {"model": make_matching_forecast(truth)}
    return verify.compare(
        truth=truth, forecasts=forecasts, climatology=climatology, metrics=list(metrics), **config
    )


def compute_baseline_error(climatology, **config):
    return compare_with_climatology(climatology, baseline="climatology", **config).scores.baseline_value[0]


def compute_expected_mae(climatology_values):
    return np.abs(np.asarray(climatology_values) - TRUTH.t.sel(time=VALID).values).mean()


def make_stored_climatology(**axes):
    shape = (*map(len, axes.values()), 1, 3)
    values = 280 + np.random.default_rng(1).normal(size=shape)
    return xr.Dataset({"t": ((*axes, *GRID), values, {"units": "K"})}, axes | GRID)


def select_valid_times(climate, **where):
    return climate.sel(
        {name: xr.DataArray(np.asarray(v), dims="case") for name, v in where.items()}
    ).transpose("case", ...)


@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_weatherbench_layout_by_day_and_hour(tmp_path, suffix):
    climate, path = (
        make_stored_climatology(hour=[0, 6, 12, 18], dayofyear=np.arange(1, 367)),
        tmp_path / f"climate.{suffix}",
    )
    saved = climate.rename(t="temperature").transpose(..., "longitude", "latitude")
    saved.to_zarr(path, zarr_format=2) if suffix == "zarr" else saved.to_netcdf(path)
    assert compute_baseline_error(path) == pytest.approx(
        compute_expected_mae(select_valid_times(climate.t, hour=VALID.hour, dayofyear=VALID.day_of_year))
    )


def test_a_year_of_365_days_with_no_hour_in_other_units():
    climate = make_stored_climatology(dayofyear=np.arange(1, 366))
    celsius = (climate.t - 273.15).assign_attrs(units="degC")
    assert compute_baseline_error(celsius) == pytest.approx(
        compute_expected_mae(select_valid_times(climate.t, dayofyear=[2, 60, 61, 365]))
    )


def test_months_and_the_dates_of_one_year():
    monthly, dated = (
        make_stored_climatology(month=np.arange(1, 13)),
        make_stored_climatology(time=pd.date_range("2001-01-01", "2001-12-31")),
    )
    assert compute_baseline_error(monthly) == pytest.approx(
        compute_expected_mae(select_valid_times(monthly.t, month=VALID.month))
    )
    assert compute_baseline_error(dated) == pytest.approx(
        compute_expected_mae(dated.t.values[[1, 58, 59, 364]])
    )


def test_the_bounds_of_the_averaged_years_do_not_move_a_month():
    months = pd.date_range("2020-01-01", periods=13, freq="MS")
    climate = make_stored_climatology(time=months[:12] + pd.Timedelta(days=15))
    climate["time_bnds"] = ("time", "ends"), np.transpose([months[:12] - pd.DateOffset(years=29), months[1:]])
    climate.time.attrs["bounds"], climate.t.attrs["cell_methods"] = "time_bnds", "time: mean"
    assert compute_baseline_error(climate) == pytest.approx(
        compute_expected_mae(climate.t.values[VALID.month - 1])
    )


def test_a_daily_cycle_alone():
    climate = make_stored_climatology(hour=[0, 12])
    assert compute_baseline_error(climate) == pytest.approx(
        compute_expected_mae(select_valid_times(climate.t, hour=VALID.hour))
    )


def test_a_record_of_many_years_is_not_taken_for_a_climatology():
    with pytest.raises(verify.InputError, match="a time series and not a climatology"):
        compute_baseline_error(TRUTH)


def test_a_climatology_without_units_that_is_implausible_stops_the_run():
    with pytest.raises(verify.InputError, match="under climatology"):
        compare_with_climatology(
            (make_stored_climatology(month=np.arange(1, 13)) - 273.15).drop_attrs(), ["acc"]
        )


def test_an_hour_that_the_climatology_lacks_leaves_only_its_metrics():
    scores = compare_with_climatology(
        make_stored_climatology(hour=[0, 6], dayofyear=np.arange(1, 367)), ["mae", "acc"]
    ).scores
    assert scores.n_times.tolist() == [4, 2]


def get_pooled_values(truth, days):
    """For each valid time, the values of 2015 to 2019 within some days of its day of the year."""
    for time in VALID:
        offset = time - pd.Timestamp("2020-01-01")
        dates = [
            pd.Timestamp(f"{y}-01-01") + offset + pd.Timedelta(days=d)
            for y in range(2014, 2021)
            for d in days
        ]
        yield truth.sel(time=[date for date in dates if 2015 <= date.year <= 2019]).values


def test_a_built_mean_pools_days_around_the_date_at_the_same_hour():
    climatology_values = [values.mean(axis=0) for values in get_pooled_values(TRUTH.t, range(-3, 4))]
    assert compute_baseline_error({"years": [2015, 2019], "days": 7}) == pytest.approx(
        compute_expected_mae(climatology_values)
    )


@pytest.mark.slow
def test_a_year_can_be_left_out():
    assert compute_baseline_error({"years": [2015, 2019], "without": 2015}) == compute_baseline_error(
        {"years": [2016, 2019]}
    )
    modified = TRUTH.copy(data={"t": TRUTH.t + 50 * (TRUTH.time.dt.year == 2017)})
    config = {"years": [2015, 2019], "without": 2017}
    assert compute_baseline_error(config, truth=modified) == compute_baseline_error(config)
    with pytest.raises(verify.InputError, match="of the years 2015 to 2019"):
        compute_baseline_error(config | {"without": 2021})


def test_years_that_the_truth_lacks_are_refused():
    with pytest.raises(verify.InputError, match="none of the years 1991 to 2010"):
        compute_baseline_error({"years": [1991, 2010]})


def compute_expected_accuracy(limits, truth=TRUTH.t):
    return np.mean(
        (make_matching_forecast(truth).values[:, 0] >= limits) == (truth.sel(time=VALID).values >= limits)
    )


def test_thresholds_from_built_quantiles():
    limits = np.array(
        [np.quantile(values, 0.6, axis=0) for values in get_pooled_values(TRUTH.t, range(-15, 16))]
    )
    scores = compare_with_climatology(
        {"years": [2015, 2019]}, [{"accuracy": {"thresholds": ["p60 climate"]}}]
    ).scores
    assert scores.value.item() == pytest.approx(compute_expected_accuracy(limits))


def test_thresholds_from_stored_quantiles():
    climate = make_stored_climatology(quantile=[0.1, 0.9], dayofyear=np.arange(1, 367)).rename(t="t_quantile")
    limits = select_valid_times(climate.t_quantile.sel(quantile=0.9), dayofyear=VALID.day_of_year).values
    scores = compare_with_climatology(climate, [{"accuracy": {"thresholds": ["p90 climate"]}}]).scores
    assert scores.value.item() == pytest.approx(compute_expected_accuracy(limits))
    with pytest.raises(verify.InputError, match=r"quantile has no value 0\.5"):
        compare_with_climatology(climate, [{"accuracy": {"thresholds": ["p50 climate"]}}])


def test_seeps_from_a_built_climatology_agrees_with_scores():
    from scores.categorical import seeps

    samples = list(get_pooled_values(RAIN.rain, range(-15, 16)))
    dry = [(values <= 0.25).mean(axis=0) for values in samples]
    heavy = [np.nanquantile(np.where(values > 0.25, values, np.nan), 2 / 3, axis=0) for values in samples]
    fields = (make_matching_forecast(RAIN.rain).values[:, 0], RAIN.rain.sel(time=VALID).values, dry, heavy)
    expected = seeps(*(xr.DataArray(np.array(field)) for field in fields), dry_light_threshold=0.25)
    assert compare_with_climatology(
        {"years": [2015, 2019]}, ["seeps"], RAIN
    ).scores.value.item() == pytest.approx(float(expected))


def test_a_climatology_of_shorter_totals_is_not_used_for_longer_ones():
    climate = (
        (0 * make_stored_climatology(month=np.arange(1, 13)).t + 1).rename("rain").assign_attrs(units="mm")
    )
    forecast = {
        "path": make_matching_forecast(RAIN).assign_coords(lead=[pd.Timedelta("24h")]),
        "accumulation": {"rain": "24h"},
    }
    with pytest.raises(verify.InputError, match=r"scored over 24h.*under climatology"):
        verify.compare(
            truth={"path": RAIN, "accumulation": {"rain": "12h"}},
            forecasts={"model": forecast},
            climatology=climate,
            metrics=["acc"],
        )


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.slow
def test_old_sums_are_not_reused_when_the_climatology_changes(tmp_path, built):
    make_matching_forecast(TRUTH).to_netcdf(tmp_path / "model.nc")
    TRUTH.sel(time="2020").to_netcdf(tmp_path / "truth-new.nc")
    config = {
        "truth": str(tmp_path / "truth-*.nc"),
        "forecasts": {"model": tmp_path / "model.nc"},
        "climatology": {"years": [2015, 2018], "days": 3} if built else tmp_path / "climate.nc",
        "metrics": ["acc"],
    }
    for shift in (0, 5):
        past = (
            TRUTH.sel(time=slice("2015", "2018"))
            if built
            else make_stored_climatology(month=np.arange(1, 13))
        )
        (past + shift).to_netcdf(tmp_path / ("truth-old.nc" if built else "climate.nc"))
        reused = verify.compare(out=tmp_path / "out", **config).scores.value.item()
    assert reused == verify.compare(**config).scores.value.item() > 0.9
