import numpy as np
import pytest
import xarray as xr
from builders import compute_metric_value, compute_score_table, make_forecast, make_truth

from verify import evaluate

F, Y = np.array([2.0, 4, 4, 3, 3, 7]), np.array([1.0, 5, 5, 3, 3, 4])  # repeated to weigh 1, 2, 2, 1


def test_error_standard_deviation_by_hand():
    assert compute_metric_value(make_truth(Y), make_forecast(F), "stde") == pytest.approx(1.374369, abs=1e-6)


def test_correlation_agrees_with_scores():
    from scores.continuous.correlation import pearsonr

    rng = np.random.default_rng(0)
    y = rng.normal(size=(5, 3, 4)) + np.arange(5)[:, None, None]
    f = y + rng.normal(size=y.shape)
    f[1, 1, 1] = np.nan
    expected = pearsonr(xr.DataArray(f), xr.DataArray(y)).item()
    assert compute_metric_value(make_truth(y), make_forecast(f), "corr") == pytest.approx(expected, rel=1e-12)


def test_correlation_of_overlapping_regions_is_weighted():
    rng = np.random.default_rng(1)
    grid = {"lat": [-60, -30, 0, 30, 60], "lon": [0, 120, 240]}
    y = rng.normal(size=(4, 5, 3)) + 10 * np.arange(5)[:, None]
    f = y + 3 * rng.normal(size=y.shape)
    area = np.broadcast_to(np.cos(np.deg2rad(grid["lat"]))[:, None], y.shape)
    rows = {"global": [0, 1, 2, 3, 4], "n.hem": [3, 4], "extra-tropics": [0, 1, 3, 4]}
    scores = compute_score_table(
        make_truth(y, **grid), make_forecast(f, **grid), ["corr"], regions=list(rows)
    )
    for value, row_indices in zip(scores["value"], rows.values(), strict=True):
        c = np.cov(
            f[:, row_indices].ravel(), y[:, row_indices].ravel(), aweights=area[:, row_indices].ravel()
        )
        assert value == pytest.approx(c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]), rel=1e-12)


def test_a_large_mean_does_not_cancel_the_variance():
    f, y = F.reshape(3, 1, 2), Y.reshape(3, 1, 2)
    value = evaluate("corr", make_truth(f + 1e9).t, make_truth(y + 1e9).t).item()
    assert value == pytest.approx(np.corrcoef(F, Y)[0, 1], rel=1e-6)
    assert compute_metric_value(make_truth(y + 1e9), make_forecast(f + 1e9), "corr") == pytest.approx(
        value, rel=1e-12
    )


def test_a_constant_forecast_has_no_correlation():
    y = np.random.default_rng(2).normal(size=(7, 3, 3))
    grid = {"lat": [10, 20, 30], "lon": [0, 1, 2]}
    scores = compute_score_table(
        make_truth(y, **grid), make_forecast(np.full(y.shape, 0.1), **grid), ["corr"]
    )
    assert np.isnan(scores["value"].item())
    assert "does not vary" in scores["note"].item()
