import numpy as np
import pytest
import xarray as xr
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth

import verify

FOUR_MEMBERS = make_ensemble([[0], [0], [2], [4]])
PROBABILITIES, OUTCOMES = np.array([0, 0, 0, 0.5, 0.5, 0.5, 1, 1]), np.array([0, 0, 0, 0, 1, 1, 1, 0.0])
TWO_MEMBERS = make_ensemble([1.0 * (PROBABILITIES > 0), 1.0 * (PROBABILITIES == 1)], "mm")
WORKED_EXAMPLE = [
    ("brier", {"estimator": "plain"}, 0.21875),
    ("brier_reliability", {}, 0.072917),
    ("brier_resolution", {}, 0.088542),
    ("brier_uncertainty", {}, 0.234375),
    ("brier_remainder", {}, 0),
    ("bss", {"estimator": "plain"}, 0.066667),
    ("auc", {}, 0.766667),
    ("average_precision", {}, 0.566667),
    ("economic_value", {"cost_loss": 0.25}, 0.6),
    ("economic_value", {"cost_loss": 0.9}, 0),
]


def test_the_worked_example_as_members_and_as_probabilities(tmp_path):
    forecasts = {
        "two": TWO_MEMBERS,
        "shares": make_forecast(PROBABILITIES, "1"),
        "percent": make_forecast(100 * PROBABILITIES, "%"),
    }
    result = verify.compare(
        truth=make_truth(OUTCOMES, "mm"),
        forecasts=forecasts,
        baseline="two",
        probabilities={"shares": {"t": 1}, "percent": {"t": 1}},
        metrics=[*({name: {"thresholds": 1, **options}} for name, options, _ in WORKED_EXAMPLE), "crps"],
        out=tmp_path,
    )
    assert result.scores.query("metric == 'crps'").system.tolist() == ["two"]
    for system in forecasts:
        values = result.scores.query("system == @system and metric != 'crps'").value
        assert values.tolist() == pytest.approx([value for *_, value in WORKED_EXAMPLE], abs=1e-6)
        curves = xr.load_dataset(tmp_path / "scores.nc").sel(system=system).squeeze()
        assert curves.reliability_observed.dropna("probability").values == pytest.approx([0, 2 / 3, 1 / 2])
        rules = curves.sel(probability=[0, 0.5] if system != "two" else [0, 0.5, 1])
        assert rules.roc_pofd.values == pytest.approx([1, 0.4, 0.2][: rules.sizes["probability"]])
        assert rules.pr_precision.sel(probability=0.5) == pytest.approx(0.6)
        assert curves.economic_value.sel(cost_loss=0.25) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("metric", "settings", "fair", "other"),
    [
        ("brier", {"thresholds": 2}, 1 / 6, ("plain", 0.25)),
        ("rps", {"edges": [1, 3]}, 2 / 3, ("plain", 0.8125)),
        ("twcrps", {"thresholds": 2}, 0.5, ("ecdf", 0.625)),
    ],
)
def test_fair_and_plain_forms(metric, settings, fair, other):
    table = compute_score_table(
        make_truth([3]), FOUR_MEMBERS, [{metric: settings}, {metric: settings | {"estimator": other[0]}}]
    )
    assert table.value.tolist() == pytest.approx([fair, other[1]])


def test_agrees_with_scores_and_scikit_learn():
    import scores
    from sklearn import metrics

    rng = np.random.default_rng(0)
    truth, *members = rng.gamma(1, 2, 400) * rng.gamma(3, 0.3, (8, 400))
    x, y = xr.DataArray(members, dims=("member", "point")), xr.DataArray(truth, dims="point")
    p = (x >= 2).mean("member")
    expected = {
        "brier": scores.probability.brier_score_for_ensemble(x, y, "member", 2).item(),
        "twcrps": scores.probability.tail_tw_crps_for_ensemble(x, y, "member", 2, method="fair").item(),
        "auc": metrics.roc_auc_score(y >= 2, p),
        "average_precision": metrics.average_precision_score(y >= 2, p),
    }
    table = compute_score_table(
        make_truth(truth), make_ensemble(members), [{name: {"thresholds": 2}} for name in expected]
    )
    assert table.value.tolist() == pytest.approx(list(expected.values()), rel=1e-12)


def test_probabilities_between_bins_keep_the_exact_brier_score():
    p, outcomes = np.float32([0.7, 0.79, 0.12, 1]), np.array([1, 0, 0, 1.0])
    result = verify.compare(
        truth=make_truth(outcomes),
        forecasts={"model": make_forecast(p, None)},
        probabilities={"model": {"t": 1}},
        metrics=[
            {"brier": {"thresholds": 1}},
            {"brier": {"thresholds": 1, "below": True}},
            {"auc": {"thresholds": 1}},
        ],
    )
    assert result.scores.value[:2].tolist() == pytest.approx([np.mean((p - outcomes) ** 2)] * 2)
    means = result.curves.reliability_forecast.squeeze().dropna("probability")
    assert means.probability.values == pytest.approx([0.1, 0.7, 0.9])
    assert means.values == pytest.approx([0.12, 0.745, 1])


@pytest.mark.parametrize(
    ("forecast", "threshold", "message"),
    [
        (make_forecast([50], None), 1, "not from 0 to 1"),
        (make_forecast([0.5], "K"), 1, "is in K"),
        (make_forecast([0.5], "1"), 2, "none can score"),
    ],
)
def test_an_invalid_probability_forecast_is_rejected(forecast, threshold, message):
    with pytest.raises(verify.InputError, match=message):
        compute_metric_value(
            make_truth([1]), forecast, {"brier": {"thresholds": threshold}}, probabilities={"model": {"t": 1}}
        )


@pytest.mark.slow
def test_a_probability_is_for_its_window_and_is_never_added_up():
    hours = np.datetime64("2020-01-02T00") - np.array([1, 0], "m8[h]")
    truth = {
        "path": make_truth(np.ones((2, 1, 1)), "mm").assign_coords(time=hours),
        "accumulation": {"t": "1h"},
    }
    probability = {"path": make_forecast([0.75], "1"), "accumulation": {"t": "2h"}}
    metric, config = {"brier": {"thresholds": 2}}, {"probabilities": {"model": {"t": 2}}}
    assert compute_metric_value(truth, probability, metric, **config) == 1 / 16
    with pytest.raises(verify.InputError, match="cannot be added up"):
        compute_metric_value(truth | {"accumulation": {"t": "4h"}}, probability, metric, **config)


def test_each_case_uses_its_available_members():
    members = np.array([[0, 0], [0, 4], [2, np.nan], [4, np.nan]]).reshape(4, 2, 1, 1)
    result = verify.compare(
        truth=make_truth(np.full((2, 1, 1), 3.0)),
        forecasts={"model": make_ensemble(members)},
        metrics=[{"brier": {"thresholds": 2}}, {"auc": {"thresholds": 2}}, "rank_histogram"],
    )
    curves = result.curves.squeeze()
    assert result.scores.value[0] == pytest.approx((1 / 6 + 0) / 2)
    assert curves.reliability_share.values == pytest.approx([0, 0, 1, 0, 0])
    # The middle third of the second case's ranks overlaps three of the five bins.
    assert 2 * curves.rank_histogram.values == pytest.approx([0, 0.2, 0.6, 1.2, 0])


@pytest.mark.parametrize(
    ("members", "truth", "expected"),
    [
        ([0, 0, 2, 4], 0, [1 / 3, 1 / 3, 1 / 3, 0, 0]),
        ([0, 0, 0], 0, [0.25] * 4),
        (np.float32([0.7, 5]), 0.7, [0.5, 0.5, 0]),
    ],
)
def test_ties_share_their_ranks(members, truth, expected):
    forecast = make_ensemble(np.reshape(members, (-1, 1)))
    result = verify.compare(
        truth=make_truth([truth]), forecasts={"model": forecast}, metrics="rank_histogram"
    )
    assert result.curves.rank_histogram.values.ravel() == pytest.approx(expected)
    assert result.scores.value.item() == pytest.approx(np.abs(np.subtract(expected, np.mean(expected))).sum())
