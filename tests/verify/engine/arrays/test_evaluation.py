import dask
import numpy as np
import pytest
import scores
import xarray as xr
from builders import make_archive

import verify
from verify import InputError, evaluate


@pytest.fixture(scope="module")
def paired():
    truth, forecasts = make_archive(inits=4)
    forecast = forecasts["new"].t.astype(float)
    observed = truth.t.astype(float).sel(time=forecast.init + forecast.lead)
    observed[1, 1, 0, 2, 3] = np.nan
    return forecast, observed


@pytest.mark.parametrize("preserved", [None, ["lead"], ["lat", "lon"], ["init", "lon"], "all"])
@pytest.mark.parametrize("chunks", [None, {"init": 3, "lat": 4, "level": 1}])
@pytest.mark.slow
def test_rmse_agrees_with_scores(paired, preserved, chunks):
    forecast, truth = paired[0].isel(member=0, drop=True), paired[1]
    weights = (2 + np.sin(forecast.lat * forecast.level)) * xr.DataArray([1, 0, 2, 3], dims="init")
    weights = None if preserved == "all" else weights
    expected = scores.continuous.rmse(
        forecast, truth, preserve_dims=preserved, weights=weights + 1 if weights is not None else None
    )
    forecast = forecast.chunk(chunks) if chunks else forecast
    actual = evaluate(
        "rmse", forecast, truth, preserve_dims=preserved, weights="equal" if weights is None else weights + 1
    )
    assert (actual.chunks is None) == (chunks is None)
    assert actual.attrs == {"units": "K"}
    np.testing.assert_allclose(actual.transpose(*expected.dims), expected, rtol=1e-12)


@pytest.mark.slow
def test_crps_agrees_with_scores(paired):
    forecast, truth = paired[0].rename(member="m"), paired[1]
    expected = scores.probability.crps_for_ensemble(
        forecast, truth, "m", method="ecdf", preserve_dims=["lead"]
    )
    actual = evaluate(
        "crps",
        forecast.chunk(m=1),
        truth,
        preserve_dims="lead",
        member_dim="m",
        weights="equal",
        estimator="ecdf",
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["rmse", "corr", "es", "psd"])
@pytest.mark.slow
def test_the_defaults_are_those_of_a_run(metric):
    truth, forecasts = make_archive(inits=3)
    forecast = forecasts["new"].t.chunk(init=2)
    actual = evaluate(
        metric, forecast, truth.t.sel(time=forecast.init + forecast.lead), preserve_dims=["level", "lead"]
    )
    table = verify.compare(truth=truth, forecasts={"new": forecasts["new"]}, metrics=[metric]).scores
    assert table["value"].notna().all()
    np.testing.assert_allclose(actual.transpose("level", "lead").values.ravel(), table["value"], rtol=1e-12)


def test_nothing_is_computed_until_asked(paired):
    def reject_computation(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=reject_computation):
        assert evaluate("crps", paired[0].chunk(), paired[1].chunk(), preserve_dims="lead").shape == (3,)


def test_thresholds_become_a_dimension():
    actual = evaluate(
        "csi", xr.DataArray([0, 2, 5], dims="n"), xr.DataArray([2, 2, 5], dims="n"), thresholds=[1, 4]
    )
    assert actual.to_series().to_dict() == pytest.approx({1: 2 / 3, 4: 1})


def test_sums_whose_shape_depends_on_the_members():
    members = xr.DataArray([[0, 0, 1, 1], [0, 1, 0, 1]], dims=["member", "n"])
    # The event is forecast with 0, ½, ½ and 1: three of the four pairs are in order, and one is tied.
    assert evaluate("auc", members, xr.DataArray([0, 0, 1, 1], dims="n"), thresholds=1) == pytest.approx(
        0.875
    )


def test_order_and_rounding_of_coordinates_do_not_matter(paired):
    truth = paired[1].assign_coords(lon=paired[1].lon + 0.1)
    reordered = truth.isel(lat=slice(None, None, -1)).assign_coords(lon=truth.lon.astype("f4")).transpose()
    assert evaluate("rmse", reordered, truth) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda truth: truth.assign_coords(lon=truth.lon + 15), '"lon" of the truth is 15.0'),
        (lambda truth: truth.isel(lat=slice(1, None)), "has 6 values, against 7"),
        (lambda truth: truth.rename(lat="latitude"), "has the dimension latitude"),
        (lambda truth: truth.isel(lead=0, drop=True), 'lacks the forecast.s dimension "lead"'),
        (lambda truth: truth.assign_attrs(units="degC"), "in K, but the truth in degC"),
    ],
)
def test_misaligned_arrays_are_rejected(paired, change, message):
    with pytest.raises(InputError, match=message):
        evaluate("rmse", paired[0], change(paired[1]))


@pytest.mark.parametrize(
    ("metric", "settings"), [("acc", {}), ("vector_rmse", {}), ("csi", {"thresholds": "p90"})]
)
def test_metrics_that_need_a_run_point_to_compare(paired, metric, settings):
    with pytest.raises(InputError, match=r"verify\.compare"):
        evaluate(metric, *paired, **settings)


def test_other_levels_and_unnamed_members_are_refused(paired):
    with pytest.raises(InputError, match='"level" of the truth is 850'):
        evaluate("rmse", paired[0].sel(level=500), paired[1].sel(level=850))
    with pytest.raises(InputError, match="Name it as member_dim"):
        evaluate("crps", paired[0].rename(member="m"), paired[1])


@pytest.mark.parametrize("dim", ["init", "lat", "member"])
def test_an_empty_selection_is_named(paired, dim):
    forecast, truth = (array.isel({dim: []}, missing_dims="ignore") for array in paired)
    with pytest.raises(InputError, match=f'no values along "{dim}"'):
        evaluate("rmse", forecast, truth)


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_a_value_on_a_threshold_reaches_it_in_either_byte_order(dtype):
    forecast = xr.DataArray(np.array([0.7, 0.1, 0.9, 0], dtype), dims="station")
    assert evaluate("pod", forecast, xr.ones_like(forecast), thresholds=[0.7]).item() == 0.5
