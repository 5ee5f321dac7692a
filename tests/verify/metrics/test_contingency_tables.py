"""The 2 × 2 and the many-class scores, against hand-worked tables and the peers."""

import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth

import verify

EXPECTED = {
    **{"csi": 0.5, "pod": 0.75, "recall": 0.75, "far": 0.4, "precision": 0.6, "pofd": 0.25},
    **{"frequency_bias": 1.25, "ets": 0.307692, "hss": 0.470588, "pss": 0.5, "sedi": 0.656289},
    **{"accuracy": 0.75, "f1": 0.666667, "fbeta": 0.666667},
}


def make_pair(matrix):
    """Return a truth and a forecast with this confusion matrix, whose rows are forecast classes."""
    forecast, truth = (np.repeat(index.ravel(), np.ravel(matrix)) for index in np.indices(np.shape(matrix)))
    return make_truth(1.0 * truth), make_forecast(1.0 * forecast)


def compute_values(pair, names, **settings):
    table = compute_score_table(*pair, [{name: settings} for name in names])
    return dict(zip(table.metric, table.value, strict=True))


def test_the_hand_worked_table():
    pair = make_pair([[6, 1], [2, 3]])
    assert compute_values(pair, EXPECTED, thresholds=1) == pytest.approx(EXPECTED, abs=1e-6)
    assert compute_metric_value(*pair, {"fbeta": {"thresholds": 1, "beta": 2}}) == pytest.approx(
        0.714286, abs=1e-6
    )


def test_below_is_the_opposite_event():
    assert compute_values(make_pair([[3, 2], [1, 6]]), EXPECTED, thresholds=1, below=True) == pytest.approx(
        EXPECTED, abs=1e-6
    )


def test_scores_of_a_degenerate_table_are_nan():
    assert np.isnan(compute_values(make_pair([[6, 0], [0, 3]]), ["sedi"], thresholds=1)["sedi"])
    assert np.isnan(
        list(compute_values(make_pair([[0, 0], [0, 3]]), ["ets", "hss", "pss"], thresholds=1).values())
    ).all()


def test_agrees_with_pysteps():
    from pysteps.verification import det_cat_fct

    truth, noise = np.random.default_rng(0).gamma(0.5, 2, (2, 20, 30))
    expected = det_cat_fct(truth * noise, truth, 1)
    names = {"pofd": "FA", "frequency_bias": "BIAS", "ets": "GSS", "pss": "HK", "accuracy": "ACC"}
    names |= {name: name.upper() for name in ("csi", "pod", "far", "hss", "sedi", "f1")}
    actual = compute_values((make_truth(truth), make_forecast(truth * noise)), names, thresholds=1)
    assert actual == pytest.approx({name: expected[other] for name, other in names.items()}, rel=1e-12)


@pytest.mark.parametrize(("rule", "expected"), [("members", 0.5), ("mean", 0), (0.5, 1), (0.51, 0)])
def test_the_rules_for_an_ensemble(rule, expected):
    metric = {"csi": {"thresholds": 2, "ensemble": rule}}
    assert compute_metric_value(make_truth([3]), make_ensemble([[0], [0], [2], [4]]), metric) == expected


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"csi": {"thresholds": 2, "ensemble": 50}}, "members, mean or a probability"),
        ({"gerrity": {"edges": [4, 1]}}, "ascending"),
        ({"twcrps": {"thresholds": 4, "until": 1}}, "must lie above"),
    ],
)
def test_bad_settings_are_refused(metric, message):
    with pytest.raises(verify.InputError, match=message):
        compute_metric_value(make_truth([3]), make_forecast([3]), metric)


def test_the_hand_worked_matrix():
    expected = {
        "multiclass_accuracy": 0.6,
        "multiclass_hss": 0.375,
        "multiclass_pss": 0.375,
        "gerrity": 0.479167,
    }
    pair = make_pair([[3, 1, 0], [1, 2, 1], [0, 1, 1]])
    assert compute_values(pair, expected, edges=np.array([1, 2])) == pytest.approx(expected, abs=1e-6)
    assert np.isnan(compute_metric_value(*pair, {"gerrity": {"edges": [1, 9]}}))


def test_classes_agree_with_scikit_learn():
    from sklearn import metrics

    truth, noise = np.random.default_rng(1).gamma(1, 2, (2, 300))
    y, f = (np.digitize(z, [1, 2.5, 4]) for z in (truth, truth * noise))
    expected = {
        "macro_precision": metrics.precision_score(y, f, average="macro"),
        "macro_recall": metrics.balanced_accuracy_score(y, f),
        "macro_f1": metrics.f1_score(y, f, average="macro"),
        "macro_csi": metrics.jaccard_score(y, f, average="macro"),
        "multiclass_hss": metrics.cohen_kappa_score(y, f),
    }
    result = verify.compare(
        truth=make_truth(truth),
        forecasts={"model": make_forecast(truth * noise)},
        metrics=[{name: {"edges": [1, 2.5, 4]}} for name in expected],
    )
    curves = result.curves.squeeze()
    assert result.scores.value.tolist() == pytest.approx(list(expected.values()))
    assert curves["confusion_edges_1_2.5_4"].values == pytest.approx(metrics.confusion_matrix(y, f).T / 300)
    assert curves["class_recall_edges_1_2.5_4"].values == pytest.approx(
        metrics.recall_score(y, f, average=None)
    )
