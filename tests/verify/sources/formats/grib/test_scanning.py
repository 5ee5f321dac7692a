import gzip
import pickle

import numpy as np
import pytest
from grib_files import make_message
from opened import open_test_field, open_test_source, read_values, to_dates, to_hours

from verify import InputError
from verify.sources.formats.grib import scanning
from verify.sources.formats.grib.framing import split_date
from verify.sources.formats.grib.messages import import_eccodes, open_message


def write_messages(directory, *messages):
    (directory / "data").write_bytes(b"".join(messages))
    return directory / "data"


def test_each_level_type_is_a_separate_variable(tmp_path):
    path = write_messages(
        tmp_path,
        make_message([[1]], typeOfLevel="isobaricInhPa", level=500),
        make_message([[2]], typeOfLevel="surface"),
        make_message([[3]], typeOfLevel="heightAboveGround", level=2),
        make_message([[4]], typeOfLevel="hybrid", level=137),
    )
    values_by_name = {
        name: read_values(field).item() for name, field in open_test_source(path).fields.items()
    }
    assert values_by_name == {"t": 1, "t_surface": 2, "2t": 3, "t_hybrid_137": 4}
    assert list(tmp_path.iterdir()) == [path]


def test_step_ranges_with_the_same_end_are_separate_accumulation_periods(tmp_path):
    totals = [
        make_message([[value]], stepType="accum", shortName="tp", stepRange=step_range)
        for value, step_range in ((9, "0-12"), (1, "11-12"))
    ]
    field = open_test_field(write_messages(tmp_path, *totals), "tp")
    assert {
        to_hours(part.accumulation_period): read_values(part).item() for part in field.period_variants
    } == {12: 9, 1: 1}
    assert to_hours(open_test_field(tmp_path, "tp", select={"startStep": 11}).accumulation_period) == 1


def test_mean_gets_a_suffix_if_an_instantaneous_field_exists(tmp_path):
    rate = {"discipline": 0, "parameterCategory": 1, "parameterNumber": 7, "centre": 7}
    path = write_messages(
        tmp_path,
        make_message([[1]], step=6, **rate),
        make_message([[2]], stepType="avg", stepRange="0-6", **rate),
    )
    values_by_name = {
        name: read_values(field).item() for name, field in open_test_source(path).fields.items()
    }
    assert values_by_name == {"prate": 1, "prate_mean": 2}


def test_configured_lead_applies_to_an_analysis_but_not_to_a_forecast_step(tmp_path):
    assert to_dates(
        open_test_field(write_messages(tmp_path, make_message([[1]], shortName="2t")), "2t", lead="6h").inits
    ) == ["2019-12-31T18"]
    with pytest.raises(InputError, match="the message's step is 12h"):
        open_test_field(
            write_messages(tmp_path, make_message([[1]], shortName="2t", step=12)), "2t", lead="6h"
        )


def test_a_reforecast_starts_at_its_hdate(tmp_path):
    content = make_message(
        [[1]],
        "regular_ll_sfc_grib1",
        localDefinitionNumber=30,
        referenceDate=20210615,
        init="2001-06-15",
        stream="enfh",
        shortName="2t",
    )
    assert to_dates(open_test_field(write_messages(tmp_path, content), "2t").inits) == ["2001-06-15T00"]


def test_bitmap_is_applied_and_bulletin_header_and_padding_are_skipped(tmp_path):
    path = write_messages(
        tmp_path, b"HTXA50 EGRR 010000\r\r\n", make_message([[1, np.nan, 9999]], shortName="2t"), bytes(5000)
    )
    field = pickle.loads(pickle.dumps(open_test_field(path, "t2m", missing=[])))
    np.testing.assert_array_equal(read_values(field).ravel(), [1, np.nan, 9999])


@pytest.mark.parametrize("sample", ["regular_ll_sfc_grib1", "regular_ll_sfc_grib2"])
def test_error_names_a_truncated_file(tmp_path, sample):
    content = make_message([[1, 2]], sample)
    with pytest.raises(InputError, match=r"data: cannot be read \(the file ends within a message"):
        open_test_source(write_messages(tmp_path, content, content[:-9]))
    with pytest.raises(InputError, match="has no start marker"):
        open_test_source(write_messages(tmp_path, content, content[9:], content))


def test_a_message_of_edition_1_over_8_mb(tmp_path):
    values = np.random.default_rng(0).integers(0, 1000, (1500, 2000))
    grid = {"lat": np.arange(1500) / 100, "lon": np.arange(2000) / 100}
    large_messages = [
        make_message(values, "regular_ll_sfc_grib1", shortName="2t", step=step, **grid) for step in (6, 12)
    ]
    assert len(large_messages[0]) > 2**23
    assert (
        read_values(open_test_field(write_messages(tmp_path, *large_messages), "2t")) == values.ravel()
    ).all()


@pytest.mark.parametrize(
    ("keys", "stored"),
    [({"jPointsAreConsecutive": 1}, [1, 4, 2, 5, 3, 6]), ({"alternativeRowScanning": 1}, [1, 2, 3, 6, 5, 4])],
)
def test_scanning_modes(tmp_path, keys, stored):
    path = write_messages(tmp_path, make_message(np.reshape(stored, (2, 3)), shortName="2t", **keys))
    assert read_values(open_test_field(path, "2t")).ravel().tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "sample",
    [
        "rotated_ll_sfc_grib2",
        "polar_stereographic_sfc_grib2",
        "regular_gg_sfc_grib2",
        "reduced_gg_pl_32_grib2",
    ],
)
def test_coordinates_match_eccodes(tmp_path, sample):
    handle = import_eccodes().codes_grib_new_from_samples(sample)
    if sample.startswith("rotated"):
        import_eccodes().codes_set_key_vals(
            handle, "latitudeOfSouthernPoleInDegrees=-40,longitudeOfSouthernPoleInDegrees=10"
        )
    if sample.startswith("polar"):
        import_eccodes().codes_set_key_vals(
            handle, "Dx=5000000,Dy=5000000,LaDInDegrees=60,jScansPositively=1"
        )
    content = import_eccodes().codes_get_message(handle)
    (field,) = open_test_source(write_messages(tmp_path, content)).fields.values()
    lat, lon = field.grid.get_lat_lon()
    with open_message(content) as message:
        np.testing.assert_allclose(lat, message.get_array("latitudes"), atol=1e-3)
        lon_difference = (lon - message.get_array("longitudes") + 180) % 360 - 180
        np.testing.assert_allclose(lon_difference * np.cos(np.deg2rad(lat)), 0, atol=1e-3)


def test_mrms_distinguishes_zero_from_no_coverage(tmp_path):
    content = make_message(
        [[0, -3, -1, 2]], centre=161, discipline=209, parameterCategory=6, parameterNumber=1
    )
    field = open_test_field(write_messages(tmp_path, gzip.compress(content)), "PrecipRate", is_truth=True)
    assert field.units == "mm/h"
    np.testing.assert_array_equal(read_values(field).ravel(), [0, np.nan, np.nan, 2])


def test_an_archive_is_scanned_once(tmp_path, monkeypatch):
    monkeypatch.setattr("verify.sources.scan_cache.MIN_SCAN_SECONDS", 0)
    scans, iter_fields = [], scanning.iter_fields
    monkeypatch.setattr(scanning, "iter_fields", lambda file: scans.append(file.name) or iter_fields(file))
    path = write_messages(tmp_path, make_message([[1]], shortName="2t"))
    assert [read_values(open_test_field(path, "2t")).item() for _ in range(3)] == [1, 1, 1]
    assert len(scans) == 1
    write_messages(tmp_path, make_message([[2]], shortName="2t", step=6))
    assert to_hours(open_test_field(path, "2t").leads) == [6]


def test_the_old_wmo_number_for_precipitation_is_known_from_any_centre(tmp_path):
    keys = {"productDefinitionTemplateNumber": 8, "parameterCategory": 1, "parameterNumber": 8}
    (tmp_path / "f.grib").write_bytes(make_message([[1, 2]], **keys, stepType="accum", stepRange="0-6"))
    field = open_test_field(tmp_path / "f.grib", "tp")
    assert (field.units, to_hours(field.accumulation_period)) == ("kg m-2", 6)


@pytest.mark.parametrize(
    ("sample", "keys"),
    [
        ("regular_ll_sfc_grib1", {"shortName": "2t"}),
        ("regular_ll_sfc_grib2", {"productDefinitionTemplateNumber": 8, "shortName": "tp"}),
        ("regular_ll_sfc_grib2", {"productDefinitionTemplateNumber": 11, "shortName": "tp"}),
    ],
)
def test_messages_that_differ_only_in_date_or_step_are_distinguished(tmp_path, sample, keys):
    starts = ["1999-06-01T00", "1999-06-01T12", "1999-06-02T00", "2099-06-01T00"]
    cases = [(start, step) for start in starts for step in (6, 12)]
    content = [
        make_message([[index]], sample, init=start, **keys, endStep=step)
        for index, (start, step) in enumerate(cases)
    ]
    field = open_test_field(write_messages(tmp_path, *content), keys["shortName"])
    assert (to_dates(field.inits), to_hours(field.leads)) == (starts, [6, 12])
    assert read_values(field).ravel().tolist() == list(range(8))
    assert len({split_date(message_bytes)[1] for message_bytes in content}) == 2
