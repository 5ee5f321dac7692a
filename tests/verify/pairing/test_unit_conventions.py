"""Unit spellings, temperature differences, flux directions and undeclared units."""

import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_forecast, make_truth
from grib_files import make_message

from verify import InputError
from verify.core.units import get_unit_conversion

VALUES = np.random.default_rng(0).uniform(2, 12, (2, 5, 6))
UPWARD = {"standard_name": "surface_upward_sensible_heat_flux"}
DOWNWARD = {"standard_name": "surface_downward_sensible_heat_flux"}


def set_variable_metadata(dataset, name="t", **attrs):
    dataset["t"].attrs.update(attrs)
    return dataset.rename(t=name)


@pytest.mark.parametrize(
    ("spellings", "value", "target", "expected"),
    [
        ("0.1 degC|0.1degC|0.1 °C|degC/10|1/10 degC|1e-1 Celsius|10^-1 degC|degC*0.1", 50, "K", 278.15),
        ("tenths of degrees C|0.1 C|0.1 degrees_Celsius|.1 deg C|0.1*degC", 50, "degF", 41),
        ("0.1 degF|tenths of a degree Fahrenheit", 410, "degC", 5),
        ("0.01 K|K/100", 27815, "0.1 degC", 50),
        ("ºC|℃|[degC]|degrees centigrade|DEGC|K @ 273.15", 5, "K", 278.15),
        (
            "mm/6hours|mm/6 hrs|mm per 6 hours|mm/6-hr|mm 6h-1|mm (6h)-1|mm/(6 h)|kg/m2/6h|MM/6HR",
            6,
            "mm/h",
            1,
        ),
        ("mm/0.25day|kg m-2 6hr^-1|mm / 6 h|mm/360mins", 6, "mm/h", 1),
        ("mm/5minutes|mm/5min|mm/300s", 1, "mm/h", 12),
        (
            "kg/m2s|kg/m^2s|kg/m2 s|kg/(m2 s)|kg/m**2/s|KG/M2/S|kg m⁻² s⁻¹|kg.m-2.s-1|kgm-2s-1",
            1,
            "mm/h",
            3600,
        ),
        ("kg m^{-2} s^{-1}|kg/m2 s-1|mms-1|kg/m2/sec|kg m^(-2) s^(-1)", 1, "mm/h", 3600),
        ("m of water equivalent s**-1", 1, "mm/s", 1000),
        ("0.1 mm|tenths of mm|mm/10", 10, "kg m-2", 1),
        ("Km/h|kmh-1|KPH|km/hr", 3.6, "m/s", 1),
        ("m3s-1|cumecs", 1, "l/s", 1000),
        ("Wh/m2|W h m-2", 1, "Jm-2", 3600),
        ("gkg-1|g/kg", 1000, "kgkg-1", 1),
        ("PA|pa", 100, "mbar", 1),
        ("tenths", 5, "(0-1)", 0.5),
        ("µg/m³|ugm-3", 1e9, "kg m-3", 1),
        ("degC/day", 1, "K d-1", 1),
    ],
)
def test_spellings_convert_to_the_hand_calculated_value(spellings, value, target, expected):
    for spelling in spellings.split("|"):
        factors = get_unit_conversion(spelling, target)
        assert factors, spelling
        assert value * factors[0] + factors[1] == pytest.approx(expected), spelling


def test_a_trailing_factor_is_ambiguous():
    with pytest.raises(InputError, match="may multiply the unit or the values"):
        compute_metric_value(make_truth([5], "mm"), make_forecast([50], "mm*10"), "mae")


@pytest.mark.parametrize(
    "attrs",
    [
        {"units_metadata": "temperature: difference"},
        {"standard_name": "air_temperature_anomaly"},
        {"standard_name": "dew_point_depression"},
        {"standard_name": "air_temperature standard_error"},
        {"long_name": "2 metre temperature anomaly"},
        {"cell_methods": "realization: standard_deviation"},
    ],
)
@pytest.mark.slow
def test_temperature_differences_convert_without_an_offset(attrs):
    assert compute_metric_value(
        set_variable_metadata(make_truth([5], "degC"), **attrs), make_forecast([6], "K"), "bias"
    ) == pytest.approx(1)
    assert compute_metric_value(
        make_truth([5], "K"), set_variable_metadata(make_forecast([18], "degF"), **attrs), "bias"
    ) == pytest.approx(5)


def test_files_of_one_source_convert_differences_without_an_offset():
    forecast = set_variable_metadata(make_forecast([[[1]], [[2]]], "K"), "ssta")
    later = forecast.isel(init=[1]).copy(deep=True)
    later["ssta"].attrs["units"] = "degC"
    truth = set_variable_metadata(make_truth([[[1]], [[2]]], "K"), "ssta")
    assert compute_metric_value(truth, {"path": [forecast.isel(init=[0]), later]}, "mae") == 0


def test_a_difference_is_not_compared_with_a_stated_temperature():
    truth = set_variable_metadata(make_truth([1]), units_metadata="temperature: difference")
    with pytest.raises(InputError, match="on_scale"):
        compute_metric_value(
            truth, set_variable_metadata(make_forecast([1]), units_metadata="temperature: on_scale"), "mae"
        )


@pytest.mark.parametrize(
    ("upward", "downward"),
    [
        (UPWARD, DOWNWARD),
        ({"positive": "up"}, {"long_name": "Heat flux (positive downward)"}),
        (
            {"standard_name": "toa_outgoing_longwave_flux"},
            {"standard_name": "toa_net_downward_longwave_flux"},
        ),
    ],
)
def test_a_flux_takes_the_direction_of_the_truth(upward, downward):
    truth = set_variable_metadata(make_truth([50], "W m-2"), **upward)
    assert (
        compute_metric_value(truth, set_variable_metadata(make_forecast([-53], "W m-2"), **downward), "bias")
        == 3
    )
    assert (
        compute_metric_value(truth, set_variable_metadata(make_forecast([53], "W m-2"), **upward), "bias")
        == 3
    )


def test_ecmwf_fluxes_are_downward_despite_their_standard_name():
    forecast = set_variable_metadata(make_forecast([-53], "W m-2"), "sshf", **UPWARD).assign_attrs(
        GRIB_centre="ecmf"
    )
    assert (
        compute_metric_value(
            set_variable_metadata(make_truth([50], "W m-2"), "sshf", **UPWARD), forecast, "bias"
        )
        == 3
    )


def test_files_of_one_source_take_one_direction():
    parts = [
        set_variable_metadata(make_forecast([[[5]], [[5]]], "W m-2").isel(init=[0]), **UPWARD),
        set_variable_metadata(make_forecast([[[-5]], [[-5]]], "W m-2").isel(init=[1]), **DOWNWARD),
    ]
    assert compute_metric_value(make_truth([[[5]], [[5]]], "W m-2"), {"path": parts}, "mae") == 0


def test_upwelling_radiation_is_not_negated_into_downwelling():
    truth = set_variable_metadata(
        make_truth([300], "W m-2"), standard_name="surface_downwelling_longwave_flux_in_air"
    )
    forecast = set_variable_metadata(
        make_forecast([400], "W m-2"), standard_name="surface_upwelling_longwave_flux_in_air"
    )
    with pytest.raises(InputError, match="different quantities"):
        compute_metric_value(truth, forecast, "mae")


def test_a_mirrored_flux_with_no_stated_direction_is_refused_until_negated():
    truth, forecast = make_truth(VALUES, "W m-2"), make_forecast(-VALUES, "W m-2")
    with pytest.raises(InputError, match="opposite sign"):
        compute_metric_value(truth, forecast, "mae")
    assert compute_metric_value(
        truth, {"path": forecast, "units": {"t": "-1 W m-2"}}, "mae"
    ) == pytest.approx(0)


@pytest.mark.parametrize(
    ("name", "units", "scale", "shift"),
    [
        ("t", "degC", 10, 0),
        ("t", "degC", 1.8, 32),
        ("ws", "m/s", 1.944, 0),
        ("ws", "m/s", 3.6, 0),
        ("rain", "mm", 10, 0),
        ("rain", "mm", 1 / 25.4, 0),
        ("rain", "mm/h", 24, 0),
        ("tcc", "%", 0.08, 0),
    ],
)
def test_undeclared_units_that_another_unit_explains_are_refused(name, units, scale, shift):
    unitless = (VALUES + np.random.default_rng(1).normal(0, 0.5, VALUES.shape)) * scale + shift
    with pytest.raises(InputError, match=r"states no units.*under truth"):
        compute_metric_value(
            set_variable_metadata(make_truth(unitless, None), name),
            set_variable_metadata(make_forecast(VALUES, units), name),
            "mae",
        )
    with pytest.raises(InputError, match=r"states no units.*under model"):
        compute_metric_value(
            set_variable_metadata(make_truth(VALUES, units), name),
            set_variable_metadata(make_forecast(unitless, None), name),
            "mae",
        )


def test_undeclared_tenths_are_refused_at_a_single_point():
    series = VALUES.reshape(-1, 1, 1)
    with pytest.raises(InputError, match="states no units"):
        compute_metric_value(make_truth(series * 10 + 9, None), make_forecast(series, "degC"), "mae")


@pytest.mark.parametrize(("units", "scale", "shift"), [("degC", 1, 15), ("m/s", 1.3, 0), ("mm", 2, 0)])
def test_a_biased_forecast_without_units_is_scored(units, scale, shift):
    forecast = VALUES * scale + shift
    bias = compute_metric_value(make_truth(VALUES, units), make_forecast(forecast, None), "bias")
    assert bias == pytest.approx((forecast - VALUES).mean())


@pytest.mark.parametrize("variables", [None, ["relative_humidity"]])
def test_another_quantity_is_never_suggested_as_a_rename(variables):
    truth, forecast = (
        set_variable_metadata(make_truth([1]), "relative_humidity"),
        set_variable_metadata(make_forecast([1]), "specific_humidity"),
    )
    with pytest.raises(InputError, match="different physical quantities") as error:
        compute_metric_value(truth, forecast, "mae", variables=variables)
    assert "rename" not in str(error.value)
    assert "Did you mean" not in str(error.value)


@pytest.mark.parametrize(
    ("requested", "stored", "is_suggested"),
    [
        ("tasmax", "tasmin", False),
        ("ssrd", "strd", False),
        ("u200", "u20", False),
        ("temprature", "temperature", True),
    ],
)
def test_only_misspellings_are_suggested(requested, stored, is_suggested):
    with pytest.raises(InputError, match="no variable") as error:
        compute_metric_value(
            set_variable_metadata(make_truth([1]), stored),
            set_variable_metadata(make_forecast([1]), stored),
            "mae",
            variables=[requested],
        )
    assert ("Did you mean" in str(error.value)) == is_suggested


def test_a_wrongly_stated_direction_is_refused():
    truth = set_variable_metadata(make_truth(VALUES, "W m-2"), **UPWARD)
    with pytest.raises(InputError, match="opposite sign"):
        compute_metric_value(truth, set_variable_metadata(make_forecast(VALUES, "W m-2"), **DOWNWARD), "mae")


def test_temperatures_that_are_named_like_differences_are_refused():
    with pytest.raises(InputError, match="about 273 K"):
        compute_metric_value(
            set_variable_metadata(make_truth([5], "degC"), "t_delta"),
            set_variable_metadata(make_forecast([279], "K"), "t_delta"),
            "mae",
        )


def test_ecmwf_grib_fluxes_are_downward(tmp_path):
    config = {"centre": 98, "shortName": "ishf", "step": 24}
    (tmp_path / "flux.grib").write_bytes(make_message(np.full((2, 2), -53), **config))
    truth = set_variable_metadata(
        make_truth(np.full((2, 2), 50), "W m-2", lat=[2, 1], lon=[0, 1]), "ishf", **UPWARD
    )
    assert compute_metric_value(truth, tmp_path / "flux.grib", "bias") == pytest.approx(3)


@pytest.mark.parametrize(
    ("truth_attrs", "climate_attrs", "stored"),
    [
        ({"units": "K", "units_metadata": "temperature: difference"}, {"units": "degC"}, 2),
        ({"units": "W m-2", **UPWARD}, {"units": "W m-2", **DOWNWARD}, -2),
    ],
)
@pytest.mark.slow
def test_a_stored_climatology_takes_the_conventions_of_the_truth(truth_attrs, climate_attrs, stored):
    climate = (
        set_variable_metadata(make_truth([stored]), **climate_attrs)
        .isel(time=0, drop=True)
        .expand_dims(dayofyear=[1, 2, 3])
    )
    truth, forecast = (
        set_variable_metadata(make_truth([5]), **truth_attrs),
        set_variable_metadata(make_forecast([5]), **truth_attrs),
    )
    scores = compute_score_table(
        truth, forecast, ["mae"], baseline="climatology", climatology={"path": climate}
    )
    assert scores.set_index("system").value["climatology"] == pytest.approx(3)
