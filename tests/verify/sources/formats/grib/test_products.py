"""The product template, the exact level and the member type are parts of a GRIB field's identity."""

import numpy as np
import pytest
from grib_files import make_message
from opened import open_test_field, open_test_source, read_values

from verify import InputError

GRIB1 = "regular_ll_sfc_grib1"


def make_surface_keys(surface_type, scale_factor, scaled_value, surface="First"):
    return {
        f"typeOf{surface}FixedSurface": surface_type,
        f"scaleFactorOf{surface}FixedSurface": scale_factor,
        f"scaledValueOf{surface}FixedSurface": scaled_value,
    }


def encode_temperature(value, template=0, **keys):
    header = {"centre": 7, "tablesVersion": 28, "productDefinitionTemplateNumber": template}
    return make_message([[value]], **header | make_surface_keys(103, 0, 2) | keys)


def encode_member(value, member_type, number):
    return encode_temperature(value, 1, typeOfEnsembleForecast=member_type, perturbationNumber=number)


def make_limit_keys(side, scale_factor, scaled_value):
    return {f"scaleFactorOf{side}Limit": scale_factor, f"scaledValueOf{side}Limit": scaled_value}


def write_files(directory, *messages):
    """Write a file for each message, since products must be distinguished across files too."""
    for index, content in enumerate(messages):
        (directory / f"{index}.grib").write_bytes(content)
    return directory


def read_all_variables(path, **keys):
    return {
        name: read_values(field).ravel().tolist()
        for name, field in open_test_source(path, **keys).fields.items()
    }


PRODUCTS = [
    (5, {"probabilityType": 1} | make_limit_keys("Upper", 2, 27315), "probability_above_273.15"),
    (5, {"probabilityType": 0} | make_limit_keys("Lower", 0, -5), "probability_below_-5"),
    (
        9,
        {"probabilityType": 2} | make_limit_keys("Lower", 0, 1) | make_limit_keys("Upper", 0, 2),
        "probability_between_1_2",
    ),
    (6, {"percentileValue": 90}, "percentile_90"),
    (10, {"percentileValue": 0}, "percentile_0"),
    (86, {"totalNumberOfQuantiles": 10, "quantileValue": 3}, "quantile_3_of_10"),
    (2, {"derivedForecast": 4}, "ensemble_spread"),
    (12, {"derivedForecast": 9}, "ensemble_maximum"),
    (2, {"derivedForecast": 199}, "ensemble_statistic_199"),
    (3, {"derivedForecast": 6, "clusterIdentifier": 2}, "cluster_mean_2"),
    (7, {}, "error"),
    (0, {"typeOfGeneratingProcess": 7}, "analysis_error"),
    (15, {"statisticalProcess": 2}, "spatial_maximum"),
    (8, {"typeOfStatisticalProcessing": 4}, "time_difference"),
    (8, {"typeOfStatisticalProcessing": 12}, "time_statistic_12"),
]


@pytest.mark.parametrize(("template", "keys", "suffix"), PRODUCTS, ids=[product[2] for product in PRODUCTS])
def test_a_statistic_is_not_its_variable(tmp_path, template, keys, suffix):
    statistic = encode_temperature(1, template, **keys)
    with pytest.raises(InputError, match=f"has only 2t_{suffix}, not the variable"):
        open_test_field(write_files(tmp_path, statistic), "t2m")
    write_files(tmp_path, statistic, encode_temperature(280))
    assert read_all_variables(tmp_path) == {"2t": [280], f"2t_{suffix}": [1]}
    assert open_test_field(tmp_path, f"2t_{suffix}").units == ("%" if "probability" in suffix else "K")


@pytest.mark.parametrize(
    ("mars_type", "suffix"),
    [("em", "ensemble_mean"), ("es", "ensemble_standard_deviation"), ("ep", "probability")],
)
def test_the_mars_type_identifies_a_grib1_statistic(tmp_path, mars_type, suffix):
    keys = {"shortName": "2t", "stream": "enfo"}
    statistic = make_message([[1]], GRIB1, marsType=mars_type, **keys)
    member = make_message([[280]], GRIB1, marsType="pf", number=1, **keys)
    assert read_all_variables(write_files(tmp_path, statistic, member)) == {"2t": [280], f"2t_{suffix}": [1]}


def test_the_ensemble_mean_is_scored_only_without_members(tmp_path):
    write_files(tmp_path, *(encode_temperature(280 - code, 2, derivedForecast=code) for code in (0, 2)))
    assert read_values(open_test_field(tmp_path, "t2m")).ravel().tolist() == [280]
    (tmp_path / "members.grib").write_bytes(encode_member(270, 3, 1) + encode_member(290, 3, 2))
    assert read_values(open_test_field(tmp_path, "t2m")).ravel().tolist() == [270, 290]
    renamed = open_test_field(tmp_path, "2t", rename={"2t_ensemble_mean": "2t"})
    assert read_values(renamed).ravel().tolist() == [280]


def test_a_deterministic_forecast_is_not_a_member(tmp_path):
    write_files(tmp_path, encode_temperature(250), encode_member(270, 3, 1), encode_member(290, 3, 2))
    assert read_all_variables(tmp_path) == {"2t": [270, 290], "2t_deterministic": [250]}


def test_members_that_share_a_number_are_distinct(tmp_path):
    members = [(0, 0), (1, 0), (2, 1), (3, 1), (2, 2)]
    write_files(tmp_path, *(encode_member(index, *member) for index, member in enumerate(members)))
    field = open_test_field(tmp_path, "2t")
    assert field.member_names == ("high_resolution_control_0", "0", "-1", "1", "2")
    assert read_values(field).ravel().tolist() == [0, 1, 2, 3, 4]
    assert read_values(open_test_field(tmp_path, "2t", members=["-1"])).item() == 2


def encode_ncep_grib1(value, forecast_type, identifier, product):
    """Return 500 hPa temperature with NCEP's ensemble extension in octets 41 to 45 of section 1."""
    keys = {"table2Version": 2, "indicatorOfParameter": 11, "indicatorOfTypeOfLevel": 100, "level": 500}
    content = make_message([[value]], GRIB1, deleteLocalDefinition=1, centre=7, subCentre=0, **keys)
    section = bytearray(content[8:36]) + bytes(12) + bytes([1, forecast_type, identifier, product, 255])
    section += bytes(15)
    section[:3], section[25] = len(section).to_bytes(3), 2
    body = bytes(section) + content[8 + int.from_bytes(content[8:11]) :]
    return b"GRIB" + (8 + len(body)).to_bytes(3) + b"\x01" + body


def test_the_ncep_grib1_extension_identifies_members_and_statistics(tmp_path):
    extensions = [(1, 2, 1), (2, 1, 1), (3, 1, 1), (5, 0, 1), (5, 0, 11)]
    write_files(tmp_path, *(encode_ncep_grib1(index, *octets) for index, octets in enumerate(extensions)))
    expected = {"t": [0, 1, 2], "t_ensemble_mean": [3], "t_ensemble_standard_deviation": [4]}
    assert read_all_variables(tmp_path) == expected


def test_a_maximum_and_a_minimum_of_one_parameter_are_distinct(tmp_path):
    keys = {"lengthOfTimeRange": 6} | make_surface_keys(103, 0, 80)
    messages = [encode_temperature(code, 8, typeOfStatisticalProcessing=code, **keys) for code in (2, 3)]
    assert sorted(read_all_variables(write_files(tmp_path, b"".join(messages))).values()) == [[2], [3]]


@pytest.mark.parametrize(
    ("scale_factor", "scaled_value", "hectopascals"), [(0, 250, 2.5), (1, 925505, 925.505)]
)
def test_a_pressure_level_is_exact(tmp_path, scale_factor, scaled_value, hectopascals):
    write_files(tmp_path, encode_temperature(1, **make_surface_keys(100, scale_factor, scaled_value)))
    assert open_test_field(tmp_path, "t").levels.tolist() == [hectopascals]


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        (make_surface_keys(104, 4, 9950), "t_sigma_0.995"),
        (make_surface_keys(103, 1, 305), "t_heightAboveGround_30.5"),
        (make_surface_keys(106, 2, 10), "t_depthBelowLand_0.1"),
        (make_surface_keys(109, 9, 2**31 + 2000), "t_potentialVorticity_-2000"),
        (make_surface_keys(100, 0, 50) | make_surface_keys(100, 0, 250, "Second"), "t_isobaricLayer_0.5-2.5"),
        (make_surface_keys(60, 0, 0), "t_levelType60"),
        (
            make_surface_keys(103, 0, 80) | {"parameterCategory": 14, "parameterNumber": 192},
            "o3mr_heightAboveGround_80",
        ),
    ],
)
def test_a_name_has_the_exact_level(tmp_path, keys, name):
    assert read_all_variables(write_files(tmp_path, encode_temperature(1, **keys))) == {name: [1]}


def test_a_longitude_span_is_taken_modulo_360(tmp_path):
    keys = {"shortName": "2t", "longitudeOfLastGridPointInDegrees": 200.0}
    write_files(tmp_path, make_message([[1, 2, 3]], GRIB1, lon=[-170, -165, -160], **keys))
    np.testing.assert_allclose(open_test_field(tmp_path, "2t").grid.lon, [-170, -165, -160])
