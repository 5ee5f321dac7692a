import numpy as np
import pytest
from builders import compute_metric_value, make_archive, make_forecast, make_truth

import verify


def make_series(*values):
    return np.array(values, float)[:, None, None]


@pytest.mark.parametrize("b", [make_series(1, 1), make_series(1, 1, np.nan)], ids=["absent", "empty"])
def test_systems_are_compared_on_the_same_times(b):
    forecasts = {"a": make_forecast(make_series(1, 1, 10)), "b": make_forecast(b)}
    result = verify.compare(
        truth=make_truth(make_series(0, 0, 0)), forecasts=forecasts, baseline="b", metrics=["mae"]
    )
    assert result.scores.loc[0, ["difference", "n_times"]].tolist() == [0, 2]
    assert [note.kind for note in result.notes] == ["dropped"]


@pytest.mark.parametrize("units", ["hours", "hour"])
def test_a_lead_in_plain_numbers_follows_its_units(units):
    forecast = make_forecast([3]).assign_coords(lead=("lead", [24], {"units": units}))
    assert compute_metric_value(make_truth([1]), forecast, "mae") == 2


def test_a_lead_without_units_is_refused():
    with pytest.raises(verify.InputError, match="no units"):
        compute_metric_value(make_truth([1]), make_forecast([3]).assign_coords(lead=[24]), "mae")


def test_persistence_is_the_truth_at_the_initial_time_and_excludes_lead_zero():
    truth, forecasts = make_archive()
    forecast = forecasts["new"].assign_coords(lead=forecasts["new"].lead - np.timedelta64(1, "D"))
    table = verify.compare(
        truth=truth, forecasts={"new": forecast}, baseline="persistence", metrics=["mae"]
    ).scores
    rows = table[(table.system == "persistence") & (table.level == 500)]
    weights = np.diff(np.sin(np.deg2rad([-90, -75, -45, -15, 15, 45, 75, 90]))) / 2
    t = truth.t.values[:, 0].astype(float)
    assert rows.lead_hours.tolist() == [24, 48]
    assert rows.value.tolist() == pytest.approx(
        [abs(t[k : 12 + k] - t[:12]).mean((0, 2)) @ weights for k in (1, 2)]
    )
    assert table[table.lead_hours == 0].verdict.isna().all()


def test_a_system_without_a_level_is_excluded_from_that_row():
    truth, forecasts = make_archive()
    forecasts["short"] = forecasts["new"].sel(level=[850]).isel(lead=[0, 1])
    table = verify.compare(truth=truth, forecasts=forecasts, baseline="old", metrics=["rmse"]).scores
    assert table.groupby("system", sort=False).size().to_dict() == {"new": 6, "old": 6, "short": 2}
    assert (table.n_times == 12).all()
