import numpy as np
import pytest
from builders import compute_metric_value, make_forecast, make_truth

from verify import InputError


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("code", [-999, -99.9, -9999, 1e20])
@pytest.mark.slow
def test_an_undeclared_code_is_refused_until_the_recipe_declares_it(tmp_path, code, dtype):
    make_truth(np.array([code, 1, 2], dtype), "mm").to_netcdf(tmp_path / "o.nc")
    forecast = make_forecast([5, 2, 3], "mm")
    with pytest.raises(InputError, match=r"o\.nc.*Add  missing: \[") as error_info:
        compute_metric_value(tmp_path / "o.nc", forecast, "mae")
    suggested_code = str(error_info.value).split("[")[1].split("]")[0]
    assert (
        compute_metric_value({"path": tmp_path / "o.nc", "missing": [suggested_code]}, forecast, "mae") == 1
    )


def test_common_code_near_other_values_is_valid():
    assert compute_metric_value(make_truth([-999, -800, 0]), make_forecast([-996, -800, 0]), "mae") == 1


def test_empty_missing_list_disables_detection():
    truth = {"path": make_truth([-999, 0, 0]), "missing": []}
    assert compute_metric_value(truth, make_forecast([0, 0, 0]), "mae") == 333


@pytest.mark.parametrize("code", [-999, 9999, 1e20])
def test_single_code_in_a_large_field_with_gaps_is_detected(code):
    values = np.ones((100, 100), "f4")
    values[0, :4] = np.nan, code, np.inf, -np.inf
    with pytest.raises(InputError, match="Add  missing"):
        compute_metric_value(make_truth(values), make_forecast(np.ones((100, 100))), "mae")


def test_a_code_is_found_in_a_file_whose_units_are_converted():
    values = [[[280, 281]], [[7, -999]]]
    parts = [make_truth(values, units).isel(time=[index]) for index, units in enumerate(("K", "degC"))]
    with pytest.raises(InputError, match="contains -999"):
        compute_metric_value(parts, make_forecast(values), "mae")


def test_zeros_are_not_dropped_for_being_the_default_fill_of_zarr_2(tmp_path):
    path, forecast = tmp_path / "o.zarr", make_forecast([5, 2], "mm")
    make_truth([0, 1], "mm").to_zarr(path, zarr_format=2, encoding={"t": {"_FillValue": 0}})
    with pytest.raises(InputError, match=r"contains 0.*missing: \[0\]"):
        compute_metric_value(path, forecast, "mae")
    assert compute_metric_value({"path": path, "missing": []}, forecast, "mae") == 3
    assert compute_metric_value({"path": path, "missing": [0]}, forecast, "mae") == 1


def test_a_visibility_of_9999_is_a_value_in_metres_alone():
    def compute_mae(units):
        truth, forecast = make_truth([9999, 300], units), make_forecast([9999, 500], units)
        return compute_metric_value(truth.rename(t="vis"), forecast.rename(t="vis"), "mae")

    assert compute_mae("m") == 100
    with pytest.raises(InputError, match="Add  missing"):
        compute_mae("km")


@pytest.mark.parametrize(("units", "expected"), [("m", 100), ("km", 200)])
def test_table_visibility_of_9999_is_valid_only_in_metres(tmp_path, units, expected):
    for name, visibility in (("o", 300), ("f", 500)):
        (tmp_path / f"{name}.csv").write_text(f"date,visibility\n2020-01-01,9999\n2020-01-02,{visibility}\n")
    truth, forecast = ({"path": tmp_path / f"{name}.csv", "units": {"visibility": units}} for name in "of")
    assert compute_metric_value(truth, forecast | {"lead": "0h"}, "mae") == expected


@pytest.mark.parametrize("code", ["-99", "-9999", "-9.99e8", "1e20", "9.999e20"])
def test_undeclared_code_in_a_table_is_missing(tmp_path, code):
    (tmp_path / "o.csv").write_text(f"date,x\n2020-01-01,{code}\n2020-01-02,3\n")
    (tmp_path / "f.csv").write_text("date,x\n2020-01-01,1\n2020-01-02,5\n")
    assert compute_metric_value(tmp_path / "o.csv", {"path": tmp_path / "f.csv", "lead": "0h"}, "mae") == 2


def test_table_only_code_in_a_grid_is_valid():
    assert compute_metric_value(make_truth([999, 0]), make_forecast([997, 0]), "mae") == 1
