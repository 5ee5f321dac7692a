"""What `forecast_gaps: dry` fills, and what it leaves missing."""

import numpy as np
import pytest
from builders import compute_metric_value, make_ensemble, make_forecast, make_truth
from timelines import make_record, make_run

import verify


def test_a_padded_lead_is_not_scored_as_dry():
    forecasts = {
        "long": make_run({1: [2, 2], 2: [2, 2]}),
        "short": make_run({1: [2, np.nan], 2: [np.nan] * 2}),
    }
    truth = make_record({1: [2, 2], 2: [2, 2]})
    scores = verify.compare(truth=truth, forecasts=forecasts, metrics="mae", forecast_gaps="dry").scores
    rows = scores.dropna(subset="value")[["system", "lead_hours", "value"]].values.tolist()
    assert sorted(rows) == [["long", 1, 0], ["long", 2, 0], ["short", 1, 1]]


def test_a_padded_member_or_run_is_not_scored_as_dry():
    members = make_ensemble([[4, 4], [np.nan, np.nan]], "mm")
    assert compute_metric_value(make_truth([4, 4], "mm"), members, "mae", forecast_gaps="dry") == 0
    runs = make_forecast([[[4, 4]], [[np.nan, np.nan]]], "mm")
    assert (
        compute_metric_value(make_truth(np.full((2, 1, 2), 4), "mm"), runs, "mae", forecast_gaps="dry") == 0
    )


@pytest.mark.parametrize("units", ["m/s", "m"])
def test_gaps_in_a_wind_or_height_are_not_dry(units):
    with pytest.raises(verify.InputError, match=f"to 0 {units}"):
        compute_metric_value(
            make_truth([5, 5], units), make_forecast([5, np.nan], units), "mae", forecast_gaps="dry"
        )
