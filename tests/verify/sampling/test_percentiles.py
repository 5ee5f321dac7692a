import numpy as np
import pandas as pd
import pytest
from builders import compute_metric_value, compute_score_table, make_archive, make_forecast, make_truth
from hypothesis import given
from hypothesis import strategies as st

import verify
from verify.core.quantiles import compute_streamed_quantiles
from verify.sampling import percentiles

RAIN = np.array([0, 0, 0, 0, 0, 0, 1, 2, 3, 10.0])


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 50, 3000]), st.sampled_from(["f4", "f8"]))
@pytest.mark.slow
def test_streamed_quantiles_are_exact(seed, size, dtype):
    rng = np.random.default_rng(seed)
    values = (
        rng.normal(rng.choice([0, 280]), rng.choice([1e-4, 5]), size).round(rng.choice([0, 12])).astype(dtype)
    )
    shares = [0, 0.1, 0.5, 0.999]
    actual = compute_streamed_quantiles(lambda: iter(np.array_split(values, 3)), shares)
    assert actual == pytest.approx(np.quantile(values.astype(float), shares), rel=1e-12, abs=1e-12)


def test_hand_worked_percentiles_are_used_and_printed():
    metrics = [{"frequency_bias": {"thresholds": ["p90", "P90  wet"]}}]
    result = verify.compare(
        truth=make_truth(RAIN, "mm"), forecasts={"model": make_forecast(2 * RAIN, "mm")}, metrics=metrics
    )
    assert result.scores.threshold.tolist() == pytest.approx([3.7, 7.9])
    assert result.scores.options.tolist() == ["p90", "p90 wet"]
    assert result.scores.value.tolist() == [3, 1]
    assert "t: p90 of truth is 3.7 mm" in map(str, result.notes)


@pytest.mark.parametrize(
    ("threshold", "message"),
    [("p50", "the minimum value"), ("p100", "not a threshold"), ("90%", "such as p90")],
)
def test_an_invalid_percentile_is_refused(threshold, message):
    with pytest.raises(verify.InputError, match=message):
        compute_metric_value(make_truth(RAIN), make_forecast(RAIN), {"csi": {"thresholds": threshold}})


def test_each_systems_own_percentile_removes_its_bias():
    table = compute_score_table(
        make_truth(RAIN), make_forecast(5 * RAIN), [{"csi": {"thresholds": ["p80", "p80 own"]}}]
    )
    assert table.value.tolist() == [0.5, 1]


def test_each_level_has_its_own_and_each_truth_field_counts_once():
    truth, forecasts = make_archive()
    truth["t"].values[:, 1] += 20
    table = compute_score_table(truth, forecasts["new"], [{"pod": {"thresholds": "p10", "below": True}}])
    expected = np.percentile(truth.t[1:].values.astype(float), 10, axis=(0, 2, 3))
    assert table.groupby("level").threshold.unique().explode().tolist() == pytest.approx(expected, rel=1e-12)


def test_local_percentiles_exclude_points_that_are_always_dry(monkeypatch):
    monkeypatch.setattr(percentiles, "SLAB_BYTES", 1000)
    truth, forecast = np.random.default_rng(0).gamma(1, np.arange(1, 13).reshape(3, 4), (2, 30, 3, 4))
    truth[:, 0, 0] = 0
    limits = np.percentile(truth, 70, axis=0)
    right = ((forecast >= limits) == (truth >= limits)).reshape(30, -1)[:, 1:]
    table = compute_score_table(
        make_truth(truth), make_forecast(forecast), [{"accuracy": {"thresholds": ["p70 local", 2]}}]
    )
    assert table.value.tolist() == pytest.approx([right.mean(), ((forecast >= 2) == (truth >= 2)).mean()])


def test_a_point_with_no_percentile_in_one_system_is_excluded_for_all():
    truth = np.arange(8.0).reshape(4, 1, 2)
    forecasts = {
        "reversed": make_forecast(np.where([0, 1], 9 - truth, truth)),
        "dry": make_forecast(truth * [1, 0]),
    }
    metrics = [{"csi": {"thresholds": "p50 local own"}}]
    assert verify.compare(
        truth=make_truth(truth), forecasts=forecasts, metrics=metrics
    ).scores.value.tolist() == [1, 1]


@pytest.mark.slow
def test_old_sums_are_not_mixed_with_those_of_a_moved_percentile(tmp_path):
    truth = np.stack([RAIN, 10 * RAIN])[:, None]
    metrics, sources = [{"csi": {"thresholds": "p80"}}], (tmp_path / "truth*.nc", tmp_path / "model*.nc")
    for day in (0, 1):
        make_truth(truth).isel(time=[day]).to_netcdf(tmp_path / f"truth{day}.nc")
        make_forecast(2 * truth).isel(init=[day]).to_netcdf(tmp_path / f"model{day}.nc")
        resumed = compute_score_table(*sources, metrics, out=tmp_path / "out")
    pd.testing.assert_frame_equal(resumed, compute_score_table(*sources, metrics))
