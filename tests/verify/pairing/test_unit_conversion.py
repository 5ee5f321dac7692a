import numpy as np
import pytest
from builders import compute_metric_value, make_forecast, make_truth

import verify


@pytest.mark.parametrize(
    ("forecast", "truth"),
    [
        ((0.002, "m"), (2, "mm")),
        ((273.15, "K"), (0, "°C")),
        ((32, "degF"), (273.15, "K")),
        ((49033.25, "m**2 s**-2"), (5000, "gpm")),
        ((2, "kg m-2"), (2, "mm")),
        ((1 / 3600, "Kg/m^2/s"), (1, "mm/h")),
        ((12, "mm/6h"), (2, "mm/h")),
        ((4, "oktas"), (50, "%")),
        ((2, "ms-1"), (2, "M/S")),
        ((1, "mph"), (0.44704, "m s-1")),
        ((2, "kgm-2"), (2, "MM")),
        ((273.15, "deg. K"), (0, "degree Celsius")),
        ((1013, "mb"), (101300, "Pa")),
    ],
)
@pytest.mark.slow
def test_the_same_quantity_in_other_units_has_no_error(forecast, truth):
    error = compute_metric_value(
        make_truth([truth[0]], truth[1]), make_forecast([forecast[0]], forecast[1]), "mae"
    )
    assert error == pytest.approx(0, abs=1e-9)


def test_an_amount_becomes_a_rate_over_its_window():
    truth = {"path": make_truth([1], "kg m-2"), "accumulation": {"t": "10min"}}
    assert compute_metric_value(
        truth, make_forecast([7], "mm h-1"), "bias", units={"t": "mm/h"}
    ) == pytest.approx(1)


def test_units_of_another_kind_are_refused():
    with pytest.raises(verify.InputError, match="is in m/s, which cannot be converted to K"):
        compute_metric_value(make_truth([1]), make_forecast([1], "m/s"), "mae")


def test_reflectivity_becomes_rain_by_the_stated_law():
    radar = make_truth([10 * np.log10(200 * 5**1.6), -np.inf, np.nan], "dBZ")
    forecast = make_forecast([5, 2, 9], "mm/h")
    assert compute_metric_value(radar, forecast, "mae", z_r={"a": 200, "b": 1.6}) == pytest.approx(1)
    with pytest.raises(verify.InputError, match="z_r"):
        compute_metric_value(radar, forecast, "mae")


@pytest.mark.parametrize(
    ("unitless", "declared"), [([5, 25], [280, 295]), ([1013, 990], [101300, 99000]), ([0, 0.004], [0, 3])]
)
def test_values_without_units_that_are_implausible_stop_the_run(unitless, declared):
    with pytest.raises(verify.InputError, match=r"states no units.*far from.*under model"):
        compute_metric_value(make_truth(declared), make_forecast(unitless, None), "mae")
    with pytest.raises(verify.InputError, match="under truth"):
        compute_metric_value(make_truth(unitless, None), make_forecast(declared), "mae")


def test_values_without_units_take_the_others_where_there_is_no_choice():
    assert compute_metric_value(make_truth([280, 290]), make_forecast([283, 291], None), "mae") == 2
    with pytest.raises(verify.InputError, match="could be in any of degF, degC"):
        compute_metric_value(make_truth([10], "degC"), make_forecast([20], None), "mae", units={"t": "degF"})


def test_kelvin_against_celsius_is_refused_though_neither_states_units():
    celsius = np.linspace(0, 20, 30)
    with pytest.raises(verify.InputError, match=r"states no units.*under both"):
        compute_metric_value(make_truth(celsius, None), make_forecast(celsius + 273.15, None), "mae")
    assert compute_metric_value(
        make_truth(celsius, None), make_forecast(celsius + 3, None), "mae"
    ) == pytest.approx(3)
