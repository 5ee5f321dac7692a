"""`verify.evaluate` with Datasets and lists of metrics."""

import numpy as np
import pytest
import xarray as xr

from verify import InputError, evaluate


@pytest.fixture
def datasets():
    forecast = xr.Dataset(
        {
            "t": (("level", "station"), [[1.0, 7], [2, 2]], {"units": "K", "grid_mapping": "crs"}),
            "rain": (("station", "run"), [[0.0, 0], [4, 6]], {"units": "mm"}),
            "forecast_only": ("station", [1.0, 2]),
            "crs": 0,
        },
        {"level": [500, 850]},
    )
    truth = forecast.drop_vars("forecast_only").assign(t=0 * forecast.t, rain=("station", [2.0, 5]))
    return forecast, truth


@pytest.mark.parametrize("is_lazy", [False, True])
def test_each_shared_variable_is_scored_on_its_own_dimensions(datasets, is_lazy):
    forecast, truth = datasets
    forecast = forecast.chunk() if is_lazy else forecast
    scores = evaluate("rmse", forecast, truth, preserve_dims="level", member_dim="run")
    assert {name: array.units for name, array in scores.items()} == {"t": "K", "rain": "mm"}
    assert (scores.t.chunks is not None) == is_lazy
    np.testing.assert_allclose(scores.t, [5, 2])
    assert float(scores.rain) == pytest.approx(2**0.5)


def test_a_list_of_metrics_gives_one_variable_each(datasets):
    forecast, truth = datasets[0].rain.mean("run"), datasets[1].rain
    scores = evaluate(["csi", {"pod": {"thresholds": 3}}], forecast, truth, thresholds=[1, 4])
    assert scores.threshold.values.tolist() == [1, 3, 4]
    np.testing.assert_array_equal(scores.csi, [0.5, np.nan, 1])
    np.testing.assert_array_equal(scores.pod, [np.nan, 1, np.nan])


def test_a_list_of_metrics_of_datasets_names_variable_and_metric(datasets):
    scores = evaluate(["mae", {"bias": {"variables": "rain"}}], *datasets, member_dim="run")
    assert {name: float(array) for name, array in scores.items()} == {
        "t_mae": 3,
        "rain_mae": 1,
        "rain_bias": -1,
    }


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ([], {}, "empty list"),
        (["mae", "mae"], {}, '"mae" more than once'),
        ([["mae"]], {}, "expected a name"),
        ("mae", {"preserve_dims": "levle"}, 'no dimension "levle"'),
        ("mae", {"variables": "forecast_only"}, "not in both Datasets"),
        ("mae", {}, 'variable "rain": the truth lacks'),
    ],
)
def test_invalid_arguments_are_rejected(datasets, metric, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(metric, *datasets, **options)


def test_inputs_of_different_types_or_variables_are_rejected(datasets):
    forecast, truth = datasets
    with pytest.raises(InputError, match="Dataset and DataArray"):
        evaluate("mae", forecast, truth.t)
    with pytest.raises(InputError, match="share no numeric variable"):
        evaluate("mae", forecast[["forecast_only"]], truth)
