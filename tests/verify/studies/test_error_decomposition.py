import numpy as np
import pytest
from builders import make_ensemble, make_forecast, make_truth

import verify

HALVES = ["all", {"north": {"lat": [0, 90]}}, {"south": {"lat": [-90, 0]}}]
GRID = {"lat": [-10, 10], "lon": np.arange(20)}


def run_decomposition(truth, systems, **keys):
    return verify.compare(truth=truth, forecasts=systems, studies="why", **keys).studies["why"]


def test_the_mse_splits_into_bias_amplitude_and_pattern():
    rng = np.random.default_rng(0)
    y = 280 + rng.standard_normal((5, 3, 4))
    f = 1 + y + rng.standard_normal(y.shape)
    actual = run_decomposition(make_truth(y), {"a": make_forecast(f)})["error_parts"].iloc[0]
    covariance = np.cov(f.ravel(), y.ravel(), ddof=0)[0, 1]
    expected = [(f - y).mean() ** 2, (f.std() - y.std()) ** 2, 2 * (f.std() * y.std() - covariance)]
    assert actual[["bias_squared", "amplitude", "pattern"]].tolist() == pytest.approx(expected)
    assert actual["correlation"] == pytest.approx(covariance / (f.std() * y.std()))


def test_the_parts_of_a_hand_worked_example():
    f, y = np.repeat([[2.0, 4, 3, 7], [1, 5, 3, 4]], [1, 2, 2, 1], axis=1)
    actual = run_decomposition(make_truth(y), {"a": make_forecast(f)})["error_parts"].iloc[0]
    parts = actual[["mse", "bias_squared", "amplitude", "pattern"]].tolist()
    assert parts == pytest.approx([2, 0.111111, 0.035304, 1.853585], abs=1e-6)


def test_blends_and_ensembles_split_into_bias_variance_and_covariance():
    a, b = np.reshape([1, 3, 2, 2], (2, 1, 2)), np.reshape([0, 2, -2, 0], (2, 1, 2))
    systems = {
        "a": make_forecast(a * 1.0),
        "b": make_forecast(b * 1.0),
        "ens": make_ensemble([a * 1.0, b * 1.0]),
    }
    systems |= {"mix": {"blend": ["a", "b"]}, "pool": {"pool": ["a", "b"]}}
    systems["tilted"] = {"blend": ["a", "b"], "weights": [0.75, 0.25]}
    parts = run_decomposition(make_truth(np.zeros((2, 1, 2))), systems)["error_parts"].set_index("system")
    terms = parts[["mse", "bias_squared", "variance", "covariance"]]
    for name in ("ens", "mix", "pool"):
        assert terms.loc[name].tolist() == pytest.approx([1.875, 1, 1.25 / 2, 0.5 / 2])
    assert terms.loc["tilted", "covariance"] == pytest.approx(2 * 0.75 * 0.25 * 0.5)
    assert np.isnan(terms.loc["a", "variance"])


def compute_sources(change):
    old = np.random.default_rng(0).standard_normal((90, 2, 20))
    systems = {"new": make_forecast(old * change, **GRID), "old": make_forecast(old, **GRID)}
    study = run_decomposition(make_truth(0 * old, **GRID), systems, baseline="old", regions=HALVES)
    return study["error_sources"].set_index("part")["share"], study.sentences[-1]


def test_a_loss_is_traced_to_its_region_season_or_case():
    shares, sentence = compute_sources(np.array([[2], [1]]))
    assert shares[["south", "north"]].tolist() == pytest.approx([100, 0])
    assert "region south accounts for 100%" in sentence
    shares, sentence = compute_sources(np.where(np.arange(90) == 70, 3, 1)[:, None, None])
    assert shares[["2020-03-11 00:00", "MAM", "DJF"]].tolist() == pytest.approx([100, 100, 0])
    assert "case 2020-03-11" in sentence


def test_the_sentence_names_the_region_that_it_is_about():
    old = np.ones((3, 2, 20))
    systems = {"new": make_forecast(old * [[2], [5]], **GRID), "old": make_forecast(old, **GRID)}
    study = run_decomposition(
        make_truth(0 * old, **GRID), systems, baseline="old", regions=[{"south": {"lat": [-90, 0]}}]
    )
    assert "south: the MSE of new is 3.00 above" in study.sentences[-1]


def test_an_even_gain_is_traced_to_nothing():
    assert "No region, season or case" in compute_sources(0.9)[1]
