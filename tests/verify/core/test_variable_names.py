import pytest

from verify.core.variable_names import is_precipitation, is_precipitation_like


@pytest.mark.parametrize("name", ["tp", "RAINFALL", "ACRR", "prcp", "mtpr"])
def test_aliases_of_total_precipitation_are_recognized(name):
    assert is_precipitation(name)
    assert is_precipitation_like(name)


@pytest.mark.parametrize(
    "name", ["rain_24h", "RAINNC", "cp", "sf", "snowfall", "PREC1h", "ppt", "p01i", "RRR"]
)
def test_components_and_station_names_are_only_precipitation_like(name):
    assert is_precipitation_like(name)
    assert not is_precipitation(name)


@pytest.mark.parametrize("name", ["terrain", "prmsl", "pressure", "sfcWind", "t2m"])
def test_other_variables_are_not_precipitation_like(name):
    assert not is_precipitation_like(name)
