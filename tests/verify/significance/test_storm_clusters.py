"""Forecasts of one storm count as one cluster."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import verify


def compare_storms(tmp_path, gains):
    """Score storms with 12 runs each, in which `new` is better by the storm's element of `gains`."""
    storm, step = np.indices((len(gains), 12)).reshape(2, -1)
    times = pd.Timestamp("2020-06-01") + pd.to_timedelta(240 * storm + 6 * step, "h")
    truth = pd.DataFrame({"storm": [f"S{index}" for index in storm], "time": times, "lat": 15, "lon": 130})
    noise = np.where(step % 2, 3, -3)
    winds = {"truth": 60, "old": 80, "new": 80 - np.array(gains)[storm] + noise}
    for name, wind in winds.items():
        truth.assign(**{"init": times, "wind (kt)": wind}).to_csv(tmp_path / f"{name}.csv", index=False)
    forecasts = {name: tmp_path / f"{name}.csv" for name in ("new", "old")}
    return verify.compare(
        truth=tmp_path / "truth.csv",
        forecasts=forecasts,
        baseline="old",
        metrics="intensity_error",
        workers=1,
    ).scores.iloc[0]


def test_the_p_value_is_at_least_that_of_a_t_test_of_the_storm_means(tmp_path):
    gains = [4, 0, 3, -1, 5, 0]
    row = compare_storms(tmp_path, gains)
    assert row["gain"] == pytest.approx(np.mean(gains))
    assert row["p_value"] >= stats.ttest_1samp(gains, 0).pvalue * (1 - 1e-6)
    assert row["n_effective"] < row["n_times"] / 4


def test_a_gain_in_every_storm_is_significant(tmp_path):
    assert compare_storms(tmp_path, [5, 6, 4, 5, 6, 4, 5, 5])["verdict"] == "better"


def test_one_storm_gives_no_verdict(tmp_path):
    row = compare_storms(tmp_path, [10])
    assert (row["verdict"], row["note"]) == ("untested", "too few separate storms")
