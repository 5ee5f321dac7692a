import datetime

import pandas as pd
import pytest
from builders import make_archive

import verify

TRUTH, FORECASTS = make_archive()


def compute_selected_scores(truth=TRUTH, forecast=FORECASTS["new"], **config):
    return verify.compare(truth=truth, forecasts={"new": forecast}, metrics=["mae"], **config).scores


@pytest.mark.parametrize(
    ("config", "sliced_by_hand"),
    [
        ({"period": [datetime.date(2020, 1, 3), "2020-01-05"]}, {"init": slice(2, 5)}),
        ({"period": 2020}, {}),
        ({"leads": ["24h", "3d"]}, {"lead": [0, 2]}),
        ({"leads": "1d to 10d every 2d"}, {"lead": [0, 2]}),
        ({"levels": 850}, {"level": [1]}),
    ],
)
@pytest.mark.slow
def test_a_selection_equals_cutting_the_files(config, sliced_by_hand):
    pd.testing.assert_frame_equal(
        compute_selected_scores(**config),
        compute_selected_scores(forecast=FORECASTS["new"].isel(sliced_by_hand)),
    )


def test_members_are_selected_by_their_labels():
    selected = compute_selected_scores(forecast={"path": FORECASTS["new"], "members": [0, 2]})
    pd.testing.assert_frame_equal(
        selected, compute_selected_scores(forecast=FORECASTS["new"].isel(member=[0, 2]))
    )
    with pytest.raises(verify.InputError, match=r"no member 7.*choose from: 0, 1, 2"):
        compute_selected_scores(forecast={"path": FORECASTS["new"], "members": 7})


def test_runs_are_selected_by_their_hour():
    truth = TRUTH.assign_coords(time=pd.date_range("2020-01-01", periods=15, freq="12h"))
    forecast = FORECASTS["new"].assign_coords(init=truth.time.values[:12]).isel(lead=[0])
    expected = compute_selected_scores(truth, forecast.isel(init=slice(1, None, 2)))
    pd.testing.assert_frame_equal(compute_selected_scores(truth, forecast, init_hours=12), expected)


@pytest.mark.parametrize("config", [{"period": "2019"}, {"init_hours": 6}, {"leads": "5h"}, {"levels": 300}])
def test_a_selection_of_nothing_names_its_key(config):
    with pytest.raises(verify.InputError, match=f"the key  {next(iter(config))}  selects nothing"):
        compute_selected_scores(**config)


@pytest.mark.parametrize("config", [{"period": ["2021", "2020"]}, {"period": "1/2/2020"}, {"leads": 24}])
def test_an_ambiguous_selection_is_refused(config):
    with pytest.raises(verify.InputError, match=r"(?i)write"):
        compute_selected_scores(**config)


def test_a_field_without_a_level_takes_the_only_level_of_the_others():
    forecast = FORECASTS["new"].sel(level=[850])
    unlabelled = TRUTH.sel(level=850, drop=True)
    pd.testing.assert_frame_equal(
        compute_selected_scores(unlabelled, forecast), compute_selected_scores(forecast=forecast)
    )
    with pytest.raises(verify.InputError, match="has the levels 500, 850"):
        compute_selected_scores(unlabelled)
