"""Perfect scores, forecasts too poor to have a value, the range of intervals, and each case's gain."""

import numpy as np
import pytest
from builders import make_forecast, make_truth

import scorecards
import verify
from scorecards.card.cells import NO_DATA, CardCells
from verify.metrics.base import get_registered_metrics


def compare_systems(truth, new, old, metrics, **keys):
    forecasts = {"new": make_forecast(new), "old": make_forecast(old)}
    return verify.compare(
        truth=make_truth(truth), forecasts=forecasts, baseline="old", metrics=metrics, **keys
    )


def test_a_perfect_forecast_improves_every_oriented_metric_by_100_percent():
    rng = np.random.default_rng(0)
    truth = rng.gamma(1, size=(12, 8, 8))
    event = [
        "csi",
        "pod",
        "far",
        "pofd",
        "ets",
        "hss",
        "pss",
        "accuracy",
        "precision",
        "recall",
        "f1",
        "fbeta",
        "brier",
        "bss",
        "auc",
    ]
    event += ["brier_reliability", "brier_resolution", "average_precision", "twcrps"]
    classes = [name for name in get_registered_metrics() if name.startswith(("multiclass", "macro"))]
    metrics = [
        *["mae", "mse", "rmse", "stde", "corr", "crps", "es", "vs", "psd", "sal_s", "sal_a", "sal_l"],
        *({name: {"thresholds": 1}} for name in event),
        *({name: {"edges": [0.5, 1]}} for name in [*classes, "gerrity", "rps"]),
        {"economic_value": {"thresholds": 1, "cost_loss": 0.3}},
        {"fss": {"thresholds": 1, "windows": 3}},
    ]
    scores = compare_systems(truth, truth, truth * rng.gamma(3, 0.4, truth.shape), metrics).scores
    improvement = scores.query("system == 'new'").set_index("metric")["improvement"]
    assert improvement.to_dict() == pytest.approx(dict.fromkeys(improvement.index, 100), abs=1e-3)


@pytest.mark.parametrize("test", ["spectral", "block-permutation"])
def test_intervals_stay_within_the_possible_range(test):
    truth, wrong = np.tile([[[0.0, 2.0]]], (10, 1, 1)), (np.arange(10) < 2)[:, None, None]
    new, old = np.where(wrong, 2 - truth, truth), np.where(wrong, truth, 2 - truth)
    metrics = [{name: {"thresholds": 1}} for name in ("pod", "pss", "brier")] + [{"rps": {"edges": [1]}}]
    scores = compare_systems(truth, new, old, metrics, significance={"test": test}).scores
    gains = scores.query("system == 'new'")
    assert (gains["gain_upper"].to_numpy() <= [1, 2, 1, 1]).all()
    assert (gains["gain_upper"] > gains["gain"]).all()
    assert (scores["upper"] <= 1).all()


@pytest.mark.parametrize(
    "metric",
    [
        {"useful_scale": {"thresholds": 1, "scales": [1, 3]}},
        {"sedi": {"thresholds": 1}},
        "psd",
        "effective_resolution",
    ],
)
def test_a_forecast_too_poor_to_have_a_value_loses(metric):
    rng = np.random.default_rng(0)
    truth = rng.gamma(1, size=(40, 8, 8))
    good, dry = truth * rng.uniform(0.8, 1.2, truth.shape), np.zeros_like(truth)
    scores = compare_systems(truth, dry, good, [metric]).scores
    assert np.isnan(scores["value"][0]) and scores["gain"][0] < 0
    assert scores["verdict"][0] == "worse"
    assert CardCells(scores).fill[0] == 0 != NO_DATA
    assert "fails" in scorecards.markdown(scores, layout="league")
    winner = compare_systems(truth, good, dry, [metric]).scores.iloc[0]
    assert winner.verdict == "better" and np.isnan(winner.baseline_value)
    assert compare_systems(truth, dry, dry, [metric]).scores["gain"][0] == 0


def test_a_sample_with_no_event_is_not_a_loss():
    dry = np.zeros((2, 4, 4))
    scores = compare_systems(dry, dry + 2, dry, [{"useful_scale": {"thresholds": 1}}]).scores
    assert CardCells(scores).fill[0] == NO_DATA


def test_the_series_holds_the_gain_of_each_case_scored_alone():
    # The second case dominates the pooled RMSE, but the first loses more.
    new, old = np.array([[2.0, 10.5, 1], [1, 10, 3]])[..., None, None]
    series = compare_systems(0 * new, new, old, ["rmse"]).series
    assert series.gains(0).tolist() == pytest.approx([-1, -0.5, 2])
    assert series.worst(0).tolist() == pytest.approx([-1, -0.5, 2])
    assert series.worst(0).index.day.tolist() == [1, 2, 3]


def test_a_case_with_no_score_has_no_gain():
    truth, old = np.array([[[2.0, 2]], [[0, 0]]]), np.array([[[2.0, 0]], [[0, 0]]])
    series = compare_systems(truth, truth, old, [{"csi": {"thresholds": 1}}]).series
    assert series.gains(0).tolist() == series.worst(0).tolist() == [0.5]
