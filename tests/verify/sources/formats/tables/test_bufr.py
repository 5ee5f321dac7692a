"""BUFR reports, against pdbufr and against synthetic messages that ecCodes writes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from verify.core.errors import InputError
from verify.sources.formats.tables.bufr import STANDARD_LEVELS, read_bufr_table

eccodes = pytest.importorskip("eccodes")
pytestmark = pytest.mark.slow

SYNOP, TEMP = "bufr/synop_germany_2021051612.bufr", "bufr/temp.bufr"


def make_message(temperatures, *, compressed=False, correction=0, period_descriptor=4024, period=-6):
    """Stations 10001 and 10002 at 2020-01-01 12:00, with a 6-hour total of a trace and of 2.5 mm."""
    message = eccodes.codes_bufr_new_from_samples("BUFR4")
    header = {"dataCategory": 0, "numberOfSubsets": 2, "compressedData": int(compressed)}
    for key, value in (header | {"updateSequenceNumber": correction}).items():
        eccodes.codes_set(message, key, value)
    eccodes.codes_set_array(
        message, "unexpandedDescriptors", [301001, 301011, 301012, 301021, 12101, period_descriptor, 13011]
    )
    constants = {
        "blockNumber": 10,
        "year": 2020,
        "month": 1,
        "day": 1,
        "hour": 12,
        "minute": 0,
        "timePeriod": period,
    }
    elements = {key: [value] * 2 for key, value in constants.items()} | {
        "stationNumber": [1, 2],
        "latitude": [50.0, 51.0],
        "longitude": [8.0, 9.0],
        "airTemperature": temperatures,
        "totalPrecipitationOrTotalWaterEquivalent": [-0.1, 2.5],
    }
    for key, values in elements.items():
        eccodes.codes_set_array(message, key, values)
    eccodes.codes_set(message, "pack", 1)
    content = eccodes.codes_get_message(message)
    eccodes.codes_release(message)
    return content


def make_constant_forecast(name, value, units, valid_time, levels=None):
    lead = pd.Timedelta("6h")
    coords = {"init": [pd.Timestamp(valid_time) - lead], "lead": [lead]} | (
        {"level": levels} if levels else {}
    )
    coords |= {"lat": np.arange(-90.0, 91, 10), "lon": np.arange(0.0, 360, 10)}
    values = np.full([len(axis) for axis in coords.values()], value)
    return xr.DataArray(values, coords, name=name, attrs={"units": units}).to_dataset()


def compute_bias(truth, forecast, variable):
    return verify.compare(
        truth=truth, forecasts={"new": forecast}, variables=variable, metrics="bias", workers=1
    )


def read_with_pdbufr(path, keys):
    table = pytest.importorskip("pdbufr").read_bufr(
        path, ["WMO_station_id", "data_datetime", *keys], required_columns=["WMO_station_id", *keys]
    )
    return table.dropna(subset=keys).astype({"WMO_station_id": int})


@pytest.mark.parametrize("compressed", [False, True])
def test_correction_replaces_a_report_in_a_bulletin_with_a_heading(tmp_path, compressed):
    corrected = make_message([280.0, 283.0], compressed=compressed, correction=1)
    original = make_message([280.0, 290.0], compressed=compressed)
    (path := tmp_path / "bulletin").write_bytes(b"ISMD01 EDZW 011200\r\r\n" + corrected + original)
    result = compute_bias(path, make_constant_forecast("t2m", 282.0, "K", "2020-01-01 12:00"), "t2m")
    assert result.scores["value"].item() == pytest.approx(0.5)
    assert [(record.reason, record.stations) for record in result.rejections] == [("superseded", ["10002"])]


@pytest.mark.parametrize(("descriptor", "period"), [(4024, -6), (4025, -360)], ids=["hours", "minutes"])
def test_precipitation_has_its_period_and_a_trace_is_zero(tmp_path, descriptor, period):
    (path := tmp_path / "synop.bufr").write_bytes(
        make_message([280.0, 283.0], period_descriptor=descriptor, period=period)
    )
    forecast = {
        "path": make_constant_forecast("tp", 0.002, "m", "2020-01-01 12:00"),
        "accumulation": {"tp": "6h"},
    }
    assert compute_bias(path, forecast, "tp").scores["value"].item() == pytest.approx(2 - 1.25)


def test_truncated_file_is_named(tmp_path):
    (path := tmp_path / "synop.bufr").write_bytes(make_message([280.0, 283.0])[:-9])
    with pytest.raises(InputError, match=r"synop\.bufr: cannot be read"):
        compute_bias(path, make_constant_forecast("t2m", 282.0, "K", "2020-01-01 12:00"), "t2m")


@pytest.mark.parametrize(
    ("name", "key", "variable"),
    [
        (SYNOP, "pressureReducedToMeanSeaLevel", "mean_sea_level_pressure"),
        (TEMP, "airTemperature", "temperature"),
    ],
)
def test_real_values_equal_those_of_pdbufr_and_are_scored(real_data, tmp_path, name, key, variable):
    # The first messages keep the test fast.
    with (real_data / name).open("rb") as file, (path := tmp_path / "part.bufr").open("wb") as part:
        for _ in range(4 if name == SYNOP else 25):
            eccodes.codes_write(message := eccodes.codes_bufr_new_from_file(file), part)
            eccodes.codes_release(message)
    expected = read_with_pdbufr(path, [key] if name == SYNOP else ["pressure", key])
    if name == TEMP:
        expected = expected[(expected.pressure / 100).isin(STANDARD_LEVELS)]
        expected = expected.drop_duplicates(["WMO_station_id", "pressure"])
    actual = read_bufr_table(str(path)).dropna(subset=variable)
    assert len(actual) > 10
    assert sorted(zip(actual.station.astype(int), actual[variable], strict=True)) == sorted(
        zip(expected.WMO_station_id, expected[key].round(4), strict=True)
    )
    if name == SYNOP:
        forecast = make_constant_forecast(variable, 1e5, "Pa", "2021-05-16 12:00")
        expected_bias = 1e5 - expected.drop_duplicates("WMO_station_id")[key].mean()
    else:
        forecast = make_constant_forecast(variable, 250.0, "K", "2008-12-08 12:00", [500.0])
        expected_bias = 250 - expected.query("pressure == 50000")[key].mean()
    assert compute_bias(path, forecast, variable).scores["value"].item() == pytest.approx(expected_bias)
