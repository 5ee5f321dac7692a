"""The overall index and the ranking count the forecasts of one synthetic storm as one cluster."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import verify

pytestmark = pytest.mark.slow

BASELINE_ERROR = 20


def compare_storms(tmp_path, gains, run_count):
    """Score storms in which `new` beats `old` by the storm's element of `gains`, and `poor` is far worse."""
    storm, step = np.indices((len(gains), run_count)).reshape(2, -1)
    times = pd.Timestamp("2020-06-01") + pd.to_timedelta(6 * (run_count * storm + step), "h")
    truth = pd.DataFrame({"storm": [f"S{index}" for index in storm], "time": times, "lat": 15, "lon": 130})
    noise = np.where(step % 2, 3, -3)
    errors = {
        "old": BASELINE_ERROR,
        "new": BASELINE_ERROR - np.array(gains)[storm] + noise,
        "poor": 35 + noise,
    }
    for name, error in ({"truth": 0} | errors).items():
        truth.assign(**{"init": times, "wind (kt)": 60 + error}).to_csv(tmp_path / f"{name}.csv", index=False)
    return verify.compare(
        truth=tmp_path / "truth.csv",
        forecasts={name: tmp_path / f"{name}.csv" for name in errors},
        baseline="old",
        metrics="intensity_error",
        workers=1,
    )


def test_a_gain_that_three_storms_do_not_establish_is_a_tie(tmp_path):
    gains = [6, 2, 4]
    result = compare_storms(tmp_path, gains, run_count=40)
    row = result.overall.set_index("system").loc["new"]
    assert row["improvement"] == pytest.approx(100 * np.mean(gains) / BASELINE_ERROR)
    # A t test of ln(old / new), with the delta method's standard error from the three storm means.
    error = BASELINE_ERROR - np.mean(gains)
    statistic = np.log(BASELINE_ERROR / error) / (stats.sem(gains) / error)
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(statistic, df=2), rel=1e-4)
    ranking = result.ranking.set_index("system")
    assert ranking["tied_with_best"].to_dict() == {"new": True, "old": True, "poor": False}


def test_a_gain_in_many_storms_ranks_first_alone(tmp_path):
    result = compare_storms(tmp_path, [5, 6, 4, 5, 6, 4, 5, 5], run_count=12)
    assert result.overall.set_index("system").loc["new", "p_value"] < 0.01
    assert result.ranking.query("tied_with_best")["system"].tolist() == ["new"]
