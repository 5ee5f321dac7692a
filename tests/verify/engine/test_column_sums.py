"""Scores of `verify.evaluate` at each point, which are summed without transposing the arrays."""

import numpy as np
import pytest
import xarray as xr

import verify


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    truth = 1e5 + rng.normal(size=(7, 2500))
    forecast = truth + rng.normal(size=truth.shape)
    forecast[0, ::3], truth[1, ::5], forecast[2, 7], truth[:, 11] = np.nan, np.nan, np.inf, np.nan
    return [xr.DataArray(values, dims=["time", "station"]) for values in (forecast, truth)]


def test_correlation_at_each_point_skips_gaps_and_keeps_precision(pair):
    forecast, truth = pair
    expected = xr.corr(forecast.where(np.isfinite(forecast)), truth, dim="time")
    actual = verify.evaluate("corr", forecast, truth, reduce_dims="time")
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_unreduced_errors_are_missing_where_a_value_is_missing(pair):
    forecast, truth = pair
    errors = (forecast - truth).where(np.isfinite(forecast))
    actual = verify.evaluate(["bias", "mae", "mse"], forecast, truth, preserve_dims="all")
    for name, expected in {"bias": errors, "mae": abs(errors), "mse": errors**2}.items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-14)
