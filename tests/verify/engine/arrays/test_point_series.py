import numpy as np
import pytest
import xarray as xr

import verify


def compute_fair_crps(members, truth):
    members = members[~np.isnan(members)]
    pairs = np.abs(members[:, None] - members).sum() / (2 * len(members) * (len(members) - 1))
    return np.abs(members - truth).mean() - pairs


@pytest.mark.parametrize("has_missing_member", [False, True])
@pytest.mark.slow
def test_a_single_point_series_uses_the_available_members_of_each_time(has_missing_member):
    rng = np.random.default_rng(0)
    forecast, truth, weights = rng.normal(size=(30, 5)), rng.normal(size=30), rng.random(30)
    if has_missing_member:
        forecast[3, 1] = np.nan
    actual = verify.evaluate(
        "crps",
        xr.DataArray(forecast, dims=("time", "member")),
        xr.DataArray(truth, dims="time"),
        weights=xr.DataArray(weights, dims="time"),
    )
    assert float(actual) == pytest.approx(
        np.average(list(map(compute_fair_crps, forecast, truth)), weights=weights)
    )


@pytest.mark.parametrize("chunks", [None, {"time": 4, "station": 30}])
@pytest.mark.parametrize("times", [1, 6, 70])
@pytest.mark.parametrize("gap", [None, (0, 1, 2), (0, slice(None), 2)], ids=["none", "member", "point"])
@pytest.mark.slow
def test_each_station_is_scored_alone_however_long_its_series(times, chunks, gap):
    rng = np.random.default_rng(0)
    forecast = xr.DataArray(rng.normal(size=(times, 4, 40)), dims=("time", "member", "station"))
    truth, weights = (xr.DataArray(rng.random((times, 40)), dims=("time", "station")) for _ in range(2))
    if gap:
        forecast[gap] = np.nan
    scores = xr.apply_ufunc(
        lambda members, y: np.nan if np.isnan(members).all() else compute_fair_crps(members, y),
        forecast,
        truth,
        input_core_dims=[["member"], []],
        vectorize=True,
    )
    forecast = forecast.chunk(chunks) if chunks else forecast
    actual = verify.evaluate("crps", forecast, truth, reduce_dims="time", weights=weights)
    np.testing.assert_allclose(actual, scores.weighted(weights).mean("time"), rtol=1e-12, atol=1e-15)


@pytest.mark.slow
def test_correlation_at_each_station_pools_over_lazy_chunks_of_time():
    rng = np.random.default_rng(0)
    forecast, truth = (
        xr.DataArray(280 + rng.normal(size=(50, 3)), dims=("time", "station")) for _ in range(2)
    )
    actual = verify.evaluate("corr", forecast.chunk(time=7), truth.chunk(time=20), reduce_dims="time")
    np.testing.assert_allclose(actual, xr.corr(forecast, truth, "time"), rtol=1e-10)
