import numpy as np
import pandas as pd
import pytest
import xarray as xr
from timelines import compare_datasets, make_record, make_run

import verify
from verify import InputError


def make_seasonal_forecast(values, units="K", unit="months", first=0):
    """A run from 1 January 2020."""
    run = make_run(dict(enumerate(values)), units)
    return run.assign_coords(lead=("lead", first + np.arange(len(values)), {"units": unit}))


@pytest.mark.parametrize("days", [("01", "01"), ("16 12:00", "15"), ("31", "29 23:00")])
def test_a_monthly_truth_can_be_timestamped_anywhere_in_its_month(days):
    truth = make_record({f"2020-01-{days[0]}": 1, f"2020-02-{days[1]}": 2}, "K")
    scores = compare_datasets(truth, make_seasonal_forecast([11, 22])).scores
    assert scores[["lead", "value"]].values.tolist() == [["0mo", 10], ["1mo", 20]]


def test_a_yearly_truth_can_be_timestamped_anywhere_in_its_year():
    truth = make_record({"2021-07-02": 1, "2022-07-02": 2}, "K")
    assert compare_datasets(
        truth, make_seasonal_forecast([11, 22], unit="years", first=1)
    ).scores.value.tolist() == [
        10,
        20,
    ]


def test_a_daily_truth_is_not_taken_for_a_monthly_one():
    truth = make_record({str(day): 1 for day in pd.date_range("2020-01-01", "2020-02-29")}, "K")
    with pytest.raises(InputError, match="31 times in 2020-01"):
        compare_datasets(truth, make_seasonal_forecast([1, 1]))


def test_monthly_persistence_is_the_month_before_the_start():
    truth = make_record({"2019-12-16": 5, "2020-01-16": 1, "2020-02-15": 2}, "K")
    scores = compare_datasets(truth, make_seasonal_forecast([1, 2]), baseline="persistence").scores
    assert scores[scores.system == "persistence"].value.tolist() == [3]


def test_a_rate_becomes_a_monthly_total_by_the_days_of_that_month():
    truth = make_record({"2020-01-16": 62, "2020-02-15": 58}, "mm/month")
    assert compare_datasets(
        truth, make_seasonal_forecast([2, 2], "mm/day")
    ).scores.value.tolist() == pytest.approx([0, 0])


def test_monthly_metres_are_not_guessed_to_be_totals():
    """Monthly ERA5 says "m" for metres a day."""
    with pytest.raises(InputError, match="m/day"):
        compare_datasets(
            make_record({"2020-01-01": 0.002, "2020-02-01": 0.002}, "m"),
            make_seasonal_forecast([2, 2], "mm/day"),
            units={"rain": "mm/day"},
        )


def test_a_built_climatology_is_the_mean_of_each_calendar_month():
    months = {
        "2018-01-16": 1,
        "2018-02-15": 10,
        "2019-01-16": 3,
        "2019-02-15": 20,
        "2020-01-16": 0,
        "2020-02-15": 0,
    }
    config = {"baseline": "climatology", "climatology": {"years": [2018, 2019]}}
    scores = compare_datasets(make_record(months, "K"), make_seasonal_forecast([0, 0]), **config).scores
    assert scores.baseline_value[:2].tolist() == pytest.approx([2, 15])


def test_cfgribs_seasonal_means_belong_to_the_month_before_their_timestamp():
    months = pd.date_range("2020-01-01", periods=5, freq="MS")
    point_index = {"lat": [0.0], "lon": [0.0]}
    values = np.arange(5.0).reshape(5, 1, 1)
    truth = xr.Dataset({"t2m": (("time", *point_index), values)}, {"time": months, **point_index})
    field = (("step", *point_index), values[:3], {"GRIB_dataType": "fcmean"})
    forecast = xr.Dataset({"t2m": field}, {"time": months[0], "step": months[1:4] - months[0], **point_index})
    forecast = forecast.assign_coords(valid_time=forecast["time"] + forecast["step"])
    scores = verify.compare(truth=truth, forecasts={"model": forecast}, metrics=["mae"]).scores
    assert scores[["lead", "value"]].to_numpy().tolist() == [["0mo", 0], ["1mo", 0], ["2mo", 0]]
    lagged = forecast.drop_vars("valid_time").assign_coords(time=months[0] - pd.Timedelta(days=7))
    with pytest.raises(InputError, match="Give the GRIB file itself"):
        verify.compare(truth=truth, forecasts={"model": lagged})
