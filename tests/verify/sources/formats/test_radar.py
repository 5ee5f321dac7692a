import h5py
import numpy as np
import pyproj
import pytest
from builders import compute_score_table
from opened import open_test_field, read_values, to_dates, to_hours

from verify import InputError

PROJECTION = "+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84"


def write_odim(path, codes, quantity="RATE", kind="COMP"):
    def set_attributes(name, **attrs):
        texts = {key: np.bytes_(value) for key, value in attrs.items() if isinstance(value, str)}
        file.require_group(name).attrs.update(attrs | texts)

    lon, lat = pyproj.Proj(PROJECTION)(0, 0, inverse=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("dataset1/data1/data", data=np.uint8([codes]), compression="gzip")
        set_attributes("what", object=kind, date="20200102", time="000000")
        set_attributes(
            "where",
            projdef=PROJECTION,
            UL_lon=lon,
            UL_lat=lat,
            xsize=len(codes),
            ysize=1,
            xscale=1e3,
            yscale=1e3,
        )
        set_attributes(
            "dataset1/what", startdate="20200101", starttime="230000", enddate="20200102", endtime="000000"
        )
        set_attributes(
            "dataset1/data1/what", quantity=quantity, gain=0.5, offset=-1.0, nodata=255.0, undetect=0.0
        )
    return path


def test_undetect_is_dry_and_nodata_is_missing(tmp_path):
    truth = write_odim(tmp_path / "o", [0, 255, 6])
    forecast = {"path": write_odim(tmp_path / "f", [2, 12, 6]), "lead": "1h"}  # 0, 5 and 2 mm/h
    assert compute_score_table(truth, forecast, ["mae"]).value.item() == 0
    np.testing.assert_array_equal(
        read_values(open_test_field(truth, "RATE", is_truth=True)).ravel(), [0, np.nan, 2]
    )


def test_no_echo_is_not_zero_dbz(tmp_path):
    assert (
        read_values(open_test_field(write_odim(tmp_path / "o", [0], "DBZH"), "DBZH", is_truth=True)).item()
        == -32
    )


def test_total_has_an_accumulation_period_and_rate_has_none(tmp_path):
    total = open_test_field(write_odim(tmp_path / "a", [6], "ACRR"), "ACRR", is_truth=True)
    assert (to_hours(total.accumulation_period), to_dates(total.inits)) == (1, ["2020-01-02T00"])
    assert (total.grid.x.item(), total.grid.y.item()) == (500, -500)
    assert open_test_field(write_odim(tmp_path / "b", [6]), "RATE", is_truth=True).accumulation_period is None


def test_a_polar_volume_is_refused(tmp_path):
    with pytest.raises(InputError, match="polar radar data"):
        open_test_field(write_odim(tmp_path / "o", [1], kind="PVOL"), "RATE", is_truth=True)


@pytest.mark.parametrize(
    ("quantity", "intervals", "expected"),
    [
        ("RATE", [("110000", "110000"), ("120000", "120000")], ["11:00", "12:00"]),
        ("RATE", [("110010", "110450"), ("120012", "120447")], ["11:00", "12:00"]),
        ("RATE", [("120500", "120500"), ("121000", "121000")], ["12:05", "12:10"]),
        ("RATE", [("115000", "120500")], ["12:00"]),
        ("RATE", [("130000", "130000")], ["13:00"]),
        ("ACRR", [("100000", "110000"), ("110000", "120000")], ["11:00", "12:00"]),
    ],
)
def test_each_odim_dataset_has_its_own_time(tmp_path, quantity, intervals, expected):
    path = write_odim(tmp_path / "o", [6], quantity)
    with h5py.File(path, "r+") as file:
        file["what"].attrs["time"] = np.bytes_("120000")
        for number, (start, end) in enumerate(intervals, start=1):
            if number > 1:
                file.copy("dataset1", f"dataset{number}")
            times = {"startdate": "20200102", "starttime": start, "endtime": end}
            file[f"dataset{number}/what"].attrs.update({key: np.bytes_(text) for key, text in times.items()})
            file[f"dataset{number}/data1/data"][...] = 2 + 2 * number
    field = open_test_field(path, quantity, is_truth=True)
    assert [str(time)[11:16] for time in field.inits] == expected
    assert read_values(field).ravel().tolist() == [1, 2][: len(expected)]
