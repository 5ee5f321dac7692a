"""An infinite forecast value stays infinite through every transformation."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from builders import compute_score_table, make_forecast, make_truth

from verify.core.field_batch import FieldBatch
from verify.kernels.elementwise import ADD, IDENTITY_VALUES, MAXIMUM, MINIMUM, accumulate_terms
from verify.kernels.regridding import apply_regrid_weights
from verify.kernels.validity import NETCDF_FILL
from verify.pairing.unit_conversion import _convert_to_rain_rate


def test_regridding_fills_a_missing_point_but_not_an_infinite_one():
    values = np.array([[1, 1, 1, np.nan], [1, 1, 1, NETCDF_FILL], [1, 1, 1, -np.inf]])
    result = np.empty((3, 1))
    halves = np.array([0, 2]), np.arange(2, dtype=np.int32), np.full(2, 0.5)
    apply_regrid_weights(values, halves, halves, 2, np.array([0], np.int32), result)
    assert result.ravel().tolist() == [1, 1, np.inf]


@pytest.mark.parametrize("operation", [ADD, MAXIMUM, MINIMUM])
def test_a_window_with_an_infinite_term_is_infinite(operation):
    values = np.array([[np.inf, -np.inf, np.inf, np.nan], [1, 1, np.inf, 1]])
    result = np.full((1, 1, 4), IDENTITY_VALUES[operation])
    accumulate_terms(values, np.array([[0], [1]]), np.array([0, 0]), np.array([1.0, -1.0]), operation, result)
    assert np.isinf(result).ravel().tolist() == [True, True, True, False]


def test_an_infinite_wind_component_gives_an_infinite_speed():
    def build_wind(builder, eastward):
        components = {"u10": eastward, "v10": [1.0, 1, 1, 1]}
        return xr.merge(builder(values, "m/s").rename(t=name) for name, values in components.items())

    truth, forecast = (
        build_wind(make_truth, [1.0] * 4),
        build_wind(make_forecast, [np.inf, np.nan, np.nan, 1]),
    )
    row = compute_score_table(truth, forecast, ["mae"], variables=["10m_wind_speed"]).iloc[0]
    assert (row["infinite"], row["missing"]) == (0.25, 0.5)


def test_a_fill_value_is_still_missing_after_a_unit_conversion():
    forecast = make_forecast([np.inf, NETCDF_FILL, NETCDF_FILL, 1000], "hPa")
    row = compute_score_table(make_truth([1e5] * 4, "Pa"), forecast, ["mae"]).iloc[0]
    assert (row["infinite"], row["missing"]) == (0.25, 0.5)


def test_an_infinite_reflectivity_gives_an_infinite_rain_rate_and_no_echo_is_dry():
    values = np.array([[[np.inf, -np.inf, np.nan]]])
    rate = _convert_to_rain_rate(SimpleNamespace(a=200, b=1.6), FieldBatch.from_array(values)).values
    np.testing.assert_array_equal(rate, [[np.inf, 0, np.nan]])
