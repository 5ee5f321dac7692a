import numpy as np
import pytest
import xarray as xr
from timelines import compare_datasets, make_accumulated_source, make_record, make_run, read_values_by_lead

from verify import InputError


def test_a_late_radar_frame_is_paired_and_the_next_one_is_not():
    radar = {"2020-01-01 14:55:38": 1, "2020-01-01 15:00:38": 2, "2020-01-01 15:05:38": 3}
    assert read_values_by_lead(make_record(radar), make_run({15: 0})) == {15: (0, 2)}
    del radar["2020-01-01 15:00:38"]
    with pytest.raises(InputError, match=r"no time in common.*tolerance"):
        compare_datasets(make_record(radar), make_run({15: 0}))


def test_late_frames_fill_a_window():
    radar = make_record({(20 * step + 0.6) / 60: step for step in range(1, 4)})
    assert read_values_by_lead(
        make_accumulated_source("20min", radar), make_accumulated_source("1h", make_run({1: 0}))
    ) == {1: (0, 6)}


def test_with_a_tolerance_each_station_gives_its_nearest_report():
    times = np.array(["2020-01-01T00:50", "2020-01-01T00:56", "2020-01-01T01:30"], "M8[s]")
    positions = {"lat": ("station", [50.0, 51, 52]), "lon": ("station", [0.0, 0, 0])}
    reports = [[1, 9, np.nan], [np.nan, 2, np.nan], [9, 9, 9]]
    truth = xr.Dataset({"t": (("time", "station"), reports)}, {"time": times, **positions})
    forecast = xr.zeros_like(truth.isel(time=0, drop=True)).expand_dims(
        init=[np.datetime64("2020-01-01", "s")], lead=[np.timedelta64(1, "h")]
    )
    assert compare_datasets(truth, forecast, tolerance="15min").scores.value.item() == 1.5


@pytest.mark.parametrize("declared", [True, False])
def test_totals_timestamped_at_the_start_of_their_bounds_meet_those_stamped_at_the_end(declared):
    truth, forecast = make_record({0: 1, 6: 5}), make_run({6: 1, 12: 5})
    bounds = truth.time.values[:, None] + np.array([0, 6], "m8[h]")
    truth = truth.assign_coords(time_bnds=(("time", "ends"), bounds))
    truth.time.attrs["bounds"] = "time_bnds"
    assert read_values_by_lead(truth, make_accumulated_source("6h", forecast) if declared else forecast) == {
        6: (1, 1),
        12: (5, 5),
    }
