import numpy as np
import pandas as pd
import pytest
from builders import make_archive, make_ensemble, make_forecast, make_truth, run_cli, save_archive

import verify
from verify.core.blend_weights import compute_optimal_weights


@pytest.mark.parametrize(
    ("products", "weights", "mse"),
    [
        ([[1, 0.5], [0.5, 4]], [0.875, 0.125], 0.9375),
        ([[1, 1.5], [1.5, 4]], [1.25, -0.25], 0.875),
        ([[2, 2], [2, 2]], [0.5, 0.5], 2),
        ([[1, 1, 0], [1, 1, 0], [0, 0, 1]], [0.25, 0.25, 0.5], 0.5),
        ([[0, 0], [0, 1]], [1, 0], 0),
    ],
)
def test_optimal_weights(products, weights, mse):
    actual = compute_optimal_weights(products)
    assert actual == pytest.approx(weights, abs=1e-12)
    assert actual @ np.array(products) @ actual == pytest.approx(mse, abs=1e-12)


def make_two_systems(times=30):
    rng = np.random.default_rng(1)
    errors = rng.standard_normal((2, times, 3, 4)) * np.array([1, 2])[:, None, None, None]
    return errors, {"a": make_forecast(errors[0]), "b": make_forecast(errors[1])}


def compute_blend_mse(mix, systems, times=30, **keys):
    truth = make_truth(np.zeros((times, 3, 4)))
    result = verify.compare(truth=truth, forecasts=systems | {"mix": mix}, metrics="mse", **keys)
    return result.scores.set_index("system")["value"]["mix"]


def fit_least_squares_weight(errors):
    a, b = errors.reshape(2, -1)
    return b @ (b - a) / ((a - b) @ (a - b))


@pytest.mark.parametrize(("keys", "weights"), [({}, [0.5, 0.5]), ({"weights": [0.8, 0.2]}, [0.8, 0.2])])
def test_a_blend_is_the_weighted_mean(keys, weights):
    errors, systems = make_two_systems()
    expected = (np.tensordot(weights, errors, 1) ** 2).mean()
    assert compute_blend_mse({"blend": ["a", "b"], **keys}, systems, baseline="mix") == pytest.approx(
        expected
    )


def test_each_block_is_scored_with_weights_from_the_others():
    errors, systems = make_two_systems()
    squares = []
    for block in np.arange(30).reshape(5, 6):
        weight = fit_least_squares_weight(np.delete(errors, block, axis=1))
        squares.append((weight * errors[0, block] + (1 - weight) * errors[1, block]) ** 2)
    actual = compute_blend_mse({"blend": ["a", "b"], "weights": "optimal"}, systems)
    assert actual == pytest.approx(np.mean(squares), rel=1e-8)


def test_weights_can_be_fitted_on_a_period_that_is_not_scored():
    errors, systems = make_two_systems()
    mix = {"blend": ["a", "b"], "weights": "optimal", "fit": ["2020-01-01", "2020-01-10"]}
    weight = fit_least_squares_weight(errors[:, :10])
    expected = ((weight * errors[0, 10:] + (1 - weight) * errors[1, 10:]) ** 2).mean()
    assert compute_blend_mse(mix, systems, period=["2020-01-11", "2020-01-30"]) == pytest.approx(
        expected, rel=1e-8
    )
    with pytest.raises(verify.InputError, match="both fitted and scored"):
        compute_blend_mse(mix, systems)


def test_perfect_systems_share_their_weight():
    perfect = make_forecast(np.zeros((30, 3, 4)))
    assert compute_blend_mse({"blend": ["a", "b"], "weights": "optimal"}, {"a": perfect, "b": perfect}) == 0


def test_a_pool_has_all_members_and_a_blend_weighs_ensemble_means():
    missing_member = np.full((1, 1), np.nan)
    systems = {"a": make_ensemble([[[0.0]], missing_member, [[2.0]]]), "b": make_forecast([[4.0]])}
    systems |= {"pool": {"pool": ["a", "b"]}, "mix": {"blend": ["a", "b"]}}
    metrics = ["bias", {"crps": {"estimator": "ecdf"}}]
    scores = verify.compare(truth=make_truth([[0.0]]), forecasts=systems, metrics=metrics).scores
    actual = scores.set_index(["system", "metric"])
    assert actual.loc["pool", "value"].tolist() == pytest.approx([2, 2 - 16 / 18])
    assert actual.loc["mix", "value"].tolist() == pytest.approx([2.5, 2.5])
    assert actual.loc["pool", "members"].tolist() == [3, 3]


def test_gaps_count_as_dry_in_each_part():
    systems = {
        "a": make_forecast([[np.nan, 0]], "mm"),
        "b": make_forecast([[4, 0]], "mm"),
        "mix": {"blend": ["a", "b"]},
    }
    result = verify.compare(
        truth=make_truth([[0, 0]], "mm"), forecasts=systems, metrics="bias", forecast_gaps="dry"
    )
    assert result.scores["value"].tolist() == [0, 2, 1]


def test_a_blend_has_wind_components():
    def make_wind(build, u, v):
        return build([[u]], "m/s").rename(t="u10").merge(build([[v]], "m/s").rename(t="v10"))

    systems = {
        "a": make_wind(make_forecast, 6, 0),
        "b": make_wind(make_forecast, 0, 8),
        "mix": {"blend": ["a", "b"]},
    }
    keys = {"variables": "10m_wind_speed", "metrics": "vector_rmse"}
    scores = verify.compare(truth=make_wind(make_truth, 0, 0), forecasts=systems, **keys).scores
    assert scores["value"].tolist() == pytest.approx([6, 8, 5])


def test_a_blend_is_excluded_where_a_part_has_no_data():
    truth, systems = make_archive()
    systems = {"new": systems["new"].isel(lead=[0]), "old": systems["old"]}
    systems["mix"] = {"blend": ["new", "old"], "weights": "optimal"}
    scores = verify.compare(truth=truth, forecasts=systems, metrics="rmse").scores
    assert set(scores.query("system == 'mix'")["lead"]) == {"24h"}


@pytest.mark.slow
def test_stored_sums_follow_the_weights(tmp_path):
    recipe = save_archive(tmp_path, "metrics: rmse\nfigures: none\n")
    text = recipe.read_text()
    for weights in ("[0.5, 0.5]", "[0.75, 0.25]", "optimal"):
        recipe.write_text(
            text.replace("baseline", f"  mix: {{blend: [new, old], weights: {weights}}}\nbaseline")
        )
        pd.testing.assert_frame_equal(verify.run(recipe, tmp_path / "out").scores, verify.run(recipe).scores)
    assert run_cli("report", tmp_path / "out", "--baseline", "mix") == 0
    assert run_cli("check", recipe) == 0


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({"blend": ["a", "c"]}, 'mix: "c" is not a blendable system'),
        ({"blend": ["a", "a"]}, "forecasts: mix: name two or more"),
        ({"blend": ["a", "b"], "weights": [1, 1]}, "add up to 2"),
        ({"blend": ["a", "b"], "weights": [1]}, "one weight for each"),
        ({"blend": ["a", "b"], "weights": "best"}, "write equal, optimal"),
        ({"pool": ["a", "b"], "weights": "optimal"}, "equal weights"),
        ({"blend": ["a", "b"], "weight": "optimal"}, 'Did you mean "weights"'),
    ],
)
def test_a_bad_blend_is_refused(mix, message):
    with pytest.raises(verify.InputError, match=message):
        compute_blend_mse(mix, make_two_systems()[1])
