import numpy as np
import pytest
import xarray as xr
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth

import verify

# A point that is repeated has twice the weight.
REPEATS = [1, 2, 2, 1]
F, Y, C = (np.repeat(values, REPEATS) for values in ([2.0, 4, 3, 7], [1.0, 5, 3, 4], [1.0, 2, 2, 3]))


def make_climatology(values, units="K"):
    return make_truth(values, units).isel(time=0, drop=True)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("acc", 0.755929),
        ({"acc": {"centred": True}}, 0.209529),
        ("activity", 1.133893),
        ("forecast_activity", 2.121320),
        ({"forecast_activity": {"centred": True}}, 1.067187),
        ("msess", 0.428571),
        ("maess", 1 - 6 / 9),
    ],
)
def test_the_worked_example(metric, expected):
    value = compute_metric_value(make_truth(Y), make_forecast(F), metric, climatology=make_climatology(C))
    assert value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("options", "expected"), [({}, 0.2), ({"per_time": True}, 0.5)])
def test_acc_is_pooled_unless_asked_otherwise(options, expected):
    truth, forecast = make_truth([[[1, 1]], [[2, -2]]]), make_forecast([[[1, 1]], [[2, 2]]])
    assert compute_metric_value(
        truth, forecast, {"acc": options}, climatology=make_climatology([0, 0])
    ) == pytest.approx(expected)


def test_centring_removes_a_uniform_anomaly():
    metrics = ["acc", {"acc": {"centred": True}}]
    scores = compute_score_table(
        make_truth([13, 22, 31]),
        make_forecast([11, 22, 33]),
        metrics,
        climatology=make_climatology([10, 20, 30]),
    )
    assert scores.value.tolist() == pytest.approx([10 / 14, -1])


def test_an_ensemble_is_scored_by_its_mean():
    value = compute_metric_value(
        make_truth(Y), make_ensemble([F - 3, F + 3]), "acc", climatology=make_climatology(C)
    )
    assert value == pytest.approx(0.755929, abs=1e-6)


def test_a_gap_in_the_climatology_affects_only_the_metrics_that_use_it():
    truth, forecast = make_truth([1, 2, 0]), make_forecast([2, 4, 9])
    scores = compute_score_table(
        truth, forecast, ["mae", "acc"], climatology=make_climatology([0, 0, np.nan])
    )
    assert scores.value.tolist() == pytest.approx([4, 1])


def test_acc_without_a_climatology_names_the_key():
    with pytest.raises(verify.InputError, match="needs the key  climatology"):
        compute_metric_value(make_truth(Y), make_forecast(F), "acc")


def make_seeps_climatology(dry_fraction, heavy, units="mm"):
    fields = {
        "t_seeps_dry_fraction": make_climatology(dry_fraction, None),
        "t_seeps_threshold": make_climatology(heavy, units),
    }
    return xr.Dataset({name: field.t for name, field in fields.items()})


def test_seeps_penalties_with_values_on_the_limits():
    climate, classes = make_seeps_climatology([0.5], [0.005], "m"), np.array([0.25, 1, 5], "f4")
    table = [
        [
            compute_metric_value(
                make_truth(y[None], "mm"), make_forecast(f[None], "mm"), "seeps", climatology=climate
            )
            for y in classes
        ]
        for f in classes
    ]
    np.testing.assert_allclose(table, [[0, 1, 4], [1, 0, 3], [1.6, 0.6, 0]])


def test_seeps_agrees_with_scores():
    from scores.categorical import seeps

    rng = np.random.default_rng(0)
    forecast, truth = rng.gamma(0.4, 6, (2, 5, 1, 40))
    dry, heavy = rng.uniform(0, 1, 40), rng.uniform(2, 8, 40)
    actual = compute_metric_value(
        make_truth(truth, "mm"),
        make_forecast(forecast, "mm"),
        {"seeps": {"dry": 0.2}},
        climatology=make_seeps_climatology(dry, heavy),
    )
    fields = [xr.DataArray(v, dims=["time", "y", "x"][-v.ndim :]) for v in (forecast, truth, dry, heavy)]
    assert actual == pytest.approx(float(seeps(*fields)))
