import numpy as np
import pytest
from builders import make_archive, make_forecast, make_truth

import verify

NOISE = np.random.default_rng(3).standard_normal(80)


def run_robustness(gains, metrics="mae"):
    """Of a system whose absolute error is below the baseline's by these gains."""
    old = np.full((len(gains), 1, 1), 20.0)
    systems = {"new": make_forecast(old - np.reshape(gains, old.shape)), "old": make_forecast(old)}
    keys = {"baseline": "old", "metrics": metrics, "studies": "robustness"}
    return verify.compare(truth=make_truth(0 * old), forecasts=systems, **keys).studies["robustness"]


def test_a_solid_verdict_holds_under_every_choice():
    study = run_robustness(3 + 0.2 * NOISE)
    assert study["flips"].empty
    assert "1 of 1 marks hold in all" in study.sentences[0]
    # All times, two halves, without either of two seasons, and without 1 or 3 cases.
    assert len(study["specifications"]) == 7 * 2 * 3


def test_equal_systems_stay_unclear():
    assert run_robustness(np.ravel([NOISE[:40], -NOISE[:40]], "F"))["flips"].empty


def test_a_verdict_that_hangs_on_one_case_names_it():
    gains = 1 + 0.2 * NOISE
    gains[40] = -70
    flip = run_robustness(gains)["flips"].iloc[0]
    assert (flip["verdict"], flip["hangs_on"]) == ("unclear", "2020-02-10 00:00")
    assert "without 1 case" in flip["changed_by"]


def test_a_gain_of_one_period_reverses_in_the_other():
    study = run_robustness(np.repeat([3, -1], 40) + 0.2 * NOISE)
    assert study["flips"]["flip"].item() == "reverses"
    halves = study["specifications"].groupby("sample")["gain"].mean()
    assert halves[["first half", "second half"]].tolist() == pytest.approx([3, -1], abs=0.1)


def test_pooling_is_varied():
    gains = 3 + NOISE
    actual = run_robustness(gains, "rmse")["specifications"].query("sample == 'all times'")
    expected = {"pooled sums": 20 - np.sqrt(((20 - gains) ** 2).mean()), "mean of scores": gains.mean()}
    assert actual.groupby("pooling")["gain"].mean().to_dict() == pytest.approx(expected)


def test_the_next_threshold_is_a_choice():
    rain = np.tile([0.0, 2.0, 5.0], (60, 1, 1))
    new, old = np.tile([0.0, 2.0, 2.0], (60, 1, 1)), np.tile([0.0, 0.0, 5.0], (60, 1, 1))
    systems = {"new": make_forecast(new), "old": make_forecast(old)}
    keys = {"baseline": "old", "metrics": [{"csi": {"thresholds": [1, 4]}}], "studies": "robustness"}
    flips = verify.compare(truth=make_truth(rain), forecasts=systems, **keys).studies["robustness"]["flips"]
    assert flips["changed_by"].tolist() == ["higher threshold", "lower threshold"]


def test_the_first_specification_is_the_card():
    truth, systems = make_archive(inits=40, noise=(1, 1.03))
    studies = {"robustness": {"leads": "1d", "metrics": "rmse", "tests": []}}
    keys = {"baseline": "old", "strata": "month", "studies": studies}
    result = verify.compare(truth=truth, forecasts=systems, **keys)
    first = result.studies["robustness"]["specifications"].drop_duplicates("level").sort_values("level")
    card = result.scores.query("system == 'new' and lead == '24h' and metric == 'rmse' and stratum == 'all'")
    assert first["verdict"].tolist() == card["verdict"].tolist()
    assert first["gain_lower"].tolist() == pytest.approx(card["gain_lower"].tolist())
