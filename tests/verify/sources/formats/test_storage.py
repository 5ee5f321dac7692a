"""Unwritten storage, metadata, groups and valid ranges in netCDF and Zarr."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from builders import make_truth
from opened import open_test_field, open_test_source, read_values, to_dates, to_hours

from verify import InputError

SHAPE = (4, 4, 6)
ZARR_LAYOUTS = {
    "zarr2": (2, {"fill_value": None}),
    "zarr2_fortran": (2, {"fill_value": None, "order": "F"}),
    "zarr3": (3, {}),
    "zarr3_gzip": (3, {"compressors": zarr.codecs.GzipCodec()}),
    "zarr3_sharded": (3, {"shards": SHAPE}),
}


def read_truth_values(path, name="t", **source_config):
    return read_values(open_test_field(path, name, is_truth=True, **source_config)).reshape(-1, *SHAPE[1:])


def create_zarr_array(path, name, units, zarr_format=3, chunks=(1, 4, 6), dtype="f4", **options):
    make_truth(np.zeros(SHAPE)).coords.to_dataset().to_zarr(path, zarr_format=zarr_format, consolidated=False)
    dims, attributes = ("time", "y", "x"), {"units": units}
    if zarr_format == 2:
        attributes["_ARRAY_DIMENSIONS"] = dims
    else:
        options["dimension_names"] = dims
    group = zarr.open_group(path)
    return group.create_array(name, shape=SHAPE, chunks=chunks, dtype=dtype, attributes=attributes, **options)


def create_netcdf(path, file_format="NETCDF4", shape=SHAPE):
    file = netCDF4.Dataset(path, "w", format=file_format)
    for dim, size, units in zip(
        ("time", "y", "x"), shape, ("days since 2020-01-01", "km", "km"), strict=True
    ):
        file.createDimension(dim, None if dim == "time" else size)
        file.createVariable(dim, "i4", (dim,)).units = units
        file[dim][:] = np.arange(size)
    return file


@pytest.mark.parametrize("layout", ZARR_LAYOUTS)
@pytest.mark.slow
def test_absent_rain_chunks_need_the_key_unwritten(tmp_path, layout):
    zarr_format, options = ZARR_LAYOUTS[layout]
    expected = np.zeros(SHAPE)
    expected[:3, 0] = 5
    create_zarr_array(tmp_path / "z", "tp", "mm", zarr_format, **options)[:3] = expected[:3]
    with pytest.raises(InputError, match=r"absent chunks.*unwritten: missing.*unwritten: fill"):
        read_truth_values(tmp_path / "z", "tp")
    np.testing.assert_array_equal(read_truth_values(tmp_path / "z", "tp", unwritten="fill"), expected)
    expected[3] = np.nan  # the zeros of the other times remain values
    np.testing.assert_array_equal(read_truth_values(tmp_path / "z", "tp", unwritten="missing"), expected)


@pytest.mark.parametrize("layout", ZARR_LAYOUTS)
def test_stored_dry_chunks_are_values(tmp_path, layout):
    zarr_format, options = ZARR_LAYOUTS[layout]
    config = {"write_empty_chunks": True}
    create_zarr_array(tmp_path / "z", "tp", "mm", zarr_format, config=config, **options)[:] = 0
    np.testing.assert_array_equal(read_truth_values(tmp_path / "z", "tp"), np.zeros(SHAPE))


@pytest.mark.parametrize("chunks", [(1, 4, 6), (4, 2, 3)])
@pytest.mark.parametrize(
    "layout", [*ZARR_LAYOUTS.values(), (2, {"fill_value": 0}), (3, {"fill_value": -999})]
)
@pytest.mark.slow
def test_unwritten_temperatures_are_missing(tmp_path, layout, chunks):
    create_zarr_array(tmp_path / "z", "t", "K", layout[0], chunks, **layout[1])[:3] = 280
    np.testing.assert_array_equal(read_truth_values(tmp_path / "z")[:, 0, 0], [280, 280, 280, np.nan])


def test_wind_in_a_partly_written_chunk_is_not_calm(tmp_path):
    create_zarr_array(tmp_path / "z", "u10", "m/s", chunks=SHAPE)[:3] = 5
    with pytest.raises(InputError, match="constant field"):
        read_truth_values(tmp_path / "z", "u10")
    values = read_truth_values(tmp_path / "z", "u10", unwritten="missing")
    np.testing.assert_array_equal(values[:, 0, 0], [5, 5, 5, np.nan])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_stale_consolidated_metadata_are_ignored(tmp_path, zarr_format):
    truth = make_truth(np.ones(SHAPE))
    truth.isel(time=[0, 1]).to_zarr(tmp_path / "z", zarr_format=zarr_format)
    consolidated = tmp_path / "z" / (".zmetadata" if zarr_format == 2 else "zarr.json")
    stale = consolidated.read_bytes()
    truth.isel(time=[2, 3]).to_zarr(tmp_path / "z", append_dim="time")
    consolidated.write_bytes(stale)
    np.testing.assert_array_equal(read_truth_values(tmp_path / "z"), np.ones(SHAPE))
    np.testing.assert_array_equal(read_truth_values(f"file://{tmp_path}/z"), np.ones(SHAPE))


@pytest.mark.parametrize(
    ("file_format", "dtype", "options"),
    [
        ("NETCDF4", "f4", {"fill_value": False}),
        ("NETCDF4", "f4", {"fill_value": False, "zlib": True, "chunksizes": (1, 64, 64)}),
        ("NETCDF4", "i2", {"fill_value": False, "zlib": True, "fletcher32": True}),
        ("NETCDF4", "u1", {}),
        ("NETCDF4", "u8", {}),
        ("NETCDF3_CLASSIC", "i1", {}),
        ("NETCDF3_64BIT_DATA", "i8", {}),
    ],
)
def test_unwritten_netcdf_records_are_missing_and_dry_ones_are_not(tmp_path, file_format, dtype, options):
    with create_netcdf(tmp_path / "n", file_format, (4, 64, 64)) as file:
        variable = file.createVariable("tp", dtype, ("time", "y", "x"), **options)
        variable[0], variable[2] = 0, 7
    values = read_values(open_test_field(tmp_path / "n", "tp", is_truth=True))
    np.testing.assert_array_equal(values.mean(axis=(1, 2)), [0, np.nan, 7, np.nan])


def test_a_record_without_a_time_is_left_out(tmp_path):
    with create_netcdf(tmp_path / "n") as file:
        file["time"].units = "seconds since 2020-01-01"
        file.createVariable("t", "f4", ("time", "y", "x"))[:5] = 1
    assert len(open_test_field(tmp_path / "n", is_truth=True).inits) == 4


def test_groups_inherit_coordinates_and_repeated_names_are_qualified(tmp_path):
    with create_netcdf(tmp_path / "n") as file:
        for value, name in enumerate(("a/t", "b/c/t", "b/tp")):
            file.createVariable(name, "f4", ("time", "y", "x"))[:] = np.full(SHAPE, value)
    assert sorted(open_test_source(tmp_path / "n", is_truth=True).variable_names) == ["a/t", "b/c/t", "tp"]
    assert read_truth_values(tmp_path / "n", rename={"b/c/t": "t"}).mean() == 1
    assert read_truth_values(tmp_path / "n", "tp").mean() == 2


@pytest.mark.parametrize("writer", ["to_netcdf", "to_zarr"])
def test_a_data_tree_is_read(tmp_path, writer):
    truth = make_truth(np.full(SHAPE, 3.0))
    getattr(xr.DataTree.from_dict({"/": truth.coords.to_dataset(), "/surface": truth}), writer)(
        tmp_path / "f"
    )
    np.testing.assert_array_equal(read_truth_values(tmp_path / "f"), truth.t)


PACKING = {"dtype": "i2", "scale_factor": 0.1, "add_offset": 200.0, "_FillValue": -1}


@pytest.mark.parametrize(
    ("attrs", "encoding", "expected"),
    [
        ({"valid_range": np.int32([150, 350])}, {}, np.nan),
        ({"valid_max": np.int16(350)}, {}, np.nan),
        ({"valid_range": "150, 350"}, {}, np.nan),
        ({"valid_range": [150.0, 350.0]}, {"dtype": "i2", "_FillValue": -1}, np.nan),
        ({"valid_range": [150.0, 350.0]}, PACKING, np.nan),
        ({"valid_range": np.int16([0, 1500])}, PACKING, np.nan),
        ({"valid_range": np.uint16([7500, 65535])}, {}, 500),
        ({"valid_range": 400.0}, {}, 500),
        ({"valid_range": [0.0, 0.0]}, {}, 500),
    ],
)
def test_valid_ranges(tmp_path, attrs, encoding, expected):
    truth = make_truth([280, 500])
    truth.t.attrs |= attrs
    truth.to_netcdf(tmp_path / "n", encoding={"t": encoding})
    np.testing.assert_allclose(
        read_values(open_test_field(tmp_path / "n", is_truth=True)).ravel(), [280, expected]
    )


@pytest.mark.parametrize(
    "units",
    [
        *(
            f"hours since {reference}"
            for reference in (
                "2020-01-01 06", "2020-1-1 6", "2020-01-01T06Z", "2020-01-01 06 UTC", "2020-01-01_06:00:00",
                "2020-01-01  06:00", "2020-01-01 0600", "20200101T060000Z", "20200101 06:00", "2020010106",
                "2020-01-01 00:00:00 -6", "2020-01-01 0:0:0.0 -6:00", "2020-01-01T11:30+0530",
                "2020-01-01 11:30 +530", "2020-01-01 07:00:00 +01", "2020-01-01 06:00:00 0:00",
                "2020-01-01 08:00 UTC+2", "2020/01/01 06:00", "2019-12-31 24:00 -06:00",
            )
        ),
        "Hours Since 2020-01-01 06:00",
        "hr after 2020-01-01 06:00",
        "3600 s since 2020-01-01 06:00",
    ],
)  # fmt: skip
def test_reference_time_spellings(units):
    truth = make_truth([1]).assign_coords(time=("time", [1], {"units": units}))
    assert to_dates(open_test_field(truth, is_truth=True).inits) == ["2020-01-01T07"]


@pytest.mark.parametrize("reference", ["2020-01-01 06:00 EST", "2020-01-01 6:00 PM", "2020-01-01-06"])
def test_a_reference_time_is_never_truncated(reference):
    truth = make_truth([1]).assign_coords(time=("time", [1], {"units": f"hours since {reference}"}))
    with pytest.raises(InputError, match="reference time"):
        open_test_field(truth, is_truth=True)


@pytest.mark.parametrize(
    ("attrs", "period"),
    [
        ({"init_time_ut": "1577836800", "valid_time_ut": "1577880000", "accum_time_sec": 21600}, 6),
        ({"init_time": "20200101_000000", "valid_time": "20200101_120000", "accum_time": "030000"}, 3),
        ({"init_time": "20200101_00", "valid_time": "20200101_12", "accum_time": "000000"}, None),
        ({"initial_time": "01/01/2020 (00:00)", "forecast_time": 12, "forecast_time_units": "hours"}, None),
    ],
)
def test_times_in_variable_attributes(attrs, period):
    dataset = make_truth([1]).isel(time=0, drop=True)
    dataset.t.attrs |= attrs
    field = open_test_field(dataset)
    assert (to_dates(field.inits), to_hours(field.leads)) == (["2020-01-01T00"], [12])
    assert (field.accumulation_period and to_hours(field.accumulation_period)) == period


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.bin", b"\0\0\x8cC", "not recognized"),
        ("f.dat", b"\0\0\x8cC", "not recognized"),
        ("f", b"\x93NUMPY", "NumPy"),
    ],
)
def test_an_unknown_format_names_the_key_function(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content * 50)
    with pytest.raises(InputError, match=f"{cause}.*function"):
        open_test_field(tmp_path / name)
