import numpy as np
import pytest
from builders import compute_metric_value, make_ensemble, make_forecast, make_truth


def make_csi_config(threshold):
    return {"csi": {"thresholds": [threshold]}}


@pytest.mark.parametrize(
    ("forecast", "truth", "threshold", "expected"),
    [
        ([5, 5, 0], [5, np.nan, 0], 1, 1),  # missing is not dry
        ([0, 2], [-1, 2], 0, 0.5),
        (np.float32([0.7]), np.float64([0.7]), 0.7, 1),
        ([0, 0], [0, 0], 1, np.nan),
    ],
)
def test_hand_worked_csi(forecast, truth, threshold, expected):
    assert compute_metric_value(
        make_truth(truth), make_forecast(forecast), make_csi_config(threshold)
    ) == pytest.approx(expected, nan_ok=True)


def test_each_member_adds_its_own_counts():
    assert (
        compute_metric_value(make_truth([3]), make_ensemble([[0], [0], [2], [4]]), make_csi_config(2)) == 0.5
    )


@pytest.mark.parametrize(("code", "threshold", "expected"), [(10, 0.1, 1), (400, 4, 1), (399, 4, 0)])
def test_a_packed_value_on_the_threshold_is_an_event(tmp_path, code, threshold, expected):
    forecast = make_forecast(np.int16([code]))
    forecast["t"].attrs["scale_factor"] = np.float32(0.01)
    forecast.to_netcdf(tmp_path / "f.nc")
    assert compute_metric_value(make_truth([9]), tmp_path / "f.nc", make_csi_config(threshold)) == expected


def test_a_converted_value_on_the_threshold_is_an_event():
    assert (
        compute_metric_value(make_truth([1], "degC"), make_forecast(np.float32([273.15])), make_csi_config(0))
        == 1
    )
