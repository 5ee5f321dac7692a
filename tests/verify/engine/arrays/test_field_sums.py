import numpy as np
import pytest
import xarray as xr

import verify
from verify.kernels.errors import POINTS_PER_BAND


def make_pair(shape, dims):
    rng = np.random.default_rng(0)
    return (xr.DataArray(rng.normal(size=shape).astype("f4"), dims=dims) for _ in range(2))


@pytest.mark.parametrize("gap", [None, np.nan, np.inf, 9.97e36])
@pytest.mark.slow
def test_errors_exclude_gaps_without_a_validation_pass(gap):
    forecast, truth = make_pair((3, 2 * POINTS_PER_BAND + 7), ("time", "station"))
    errors = forecast.values.astype(float) - truth.values
    if gap is not None:
        # One gap is in both arrays, where the difference resembles a perfect forecast, and one in each.
        forecast[0, POINTS_PER_BAND + 1] = truth[0, POINTS_PER_BAND + 1] = forecast[1, -1] = truth[2, 0] = gap
        errors[0, POINTS_PER_BAND + 1] = errors[1, -1] = errors[2, 0] = np.nan
    actual = verify.evaluate("mae", forecast, truth, preserve_dims="time")
    np.testing.assert_allclose(actual, np.nanmean(np.abs(errors), axis=1), rtol=1e-13)


@pytest.mark.parametrize("times", [1, 2, 4, 7])
@pytest.mark.parametrize("dims", [("time", "station"), ("station", "time")])
@pytest.mark.slow
def test_errors_at_each_point_are_the_same_in_either_order_of_axes(times, dims):
    forecast, truth = (array.transpose(*dims).copy() for array in make_pair((times, 40), ("time", "station")))
    forecast = forecast.copy(data=np.ascontiguousarray(forecast))
    truth = truth.copy(data=np.ascontiguousarray(truth))
    truth[{"time": 0, "station": 3}] = np.nan
    weights = xr.DataArray(1.0 + np.arange(times), dims="time")
    expected = np.sqrt(((forecast.astype(float) - truth) ** 2).weighted(weights).mean("time"))
    actual = verify.evaluate("rmse", forecast, truth, reduce_dims="time", weights=weights)
    np.testing.assert_allclose(actual, expected, rtol=1e-13)


def test_members_on_the_last_axis_give_the_same_score():
    forecast, _ = make_pair((5000, 9), ("station", "member"))
    truth = xr.DataArray(np.zeros(5000, "f4"), dims="station")
    expected = np.abs(forecast.values.mean(axis=1, dtype=float)).mean()
    assert float(verify.evaluate("mae", forecast, truth)) == pytest.approx(expected, rel=1e-12)


def test_one_lazy_field_gives_a_lazy_score():
    forecast, truth = (xr.DataArray(values, dims="station").chunk() for values in ([1.0, 3.0], [0.0, 0.0]))
    actual = verify.evaluate("mae", forecast, truth)
    assert actual.chunks is not None
    assert float(actual) == 2
