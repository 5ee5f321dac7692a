"""The arrays that read netCDF files without the netCDF library, against the values that were written."""

import netCDF4
import numpy as np
import pytest

from verify.sources.formats import netcdf_classic
from verify.sources.formats.hdf5_chunks import Hdf5Array
from verify.sources.formats.netcdf import open_netcdf_metadata

SIZES = {"time": 9, "y": 7, "x": 5}
SELECTIONS = [
    {},
    {"time": [8]},
    {"time": [1, 4, 7]},
    {"time": [0, 1, 3, 8], "y": [0, 2, 5, 6], "x": [1, 4]},
]


def write_variables(path, file_format, record_count):
    """Write 24 variables, of which the first `record_count` have the unlimited dimension."""
    rng, written = np.random.default_rng(0), {}
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for dim, size in (SIZES | {"record": None}).items():
            file.createDimension(dim, size)
        for index in range(24):
            dims = ("record" if index < record_count else "time", "y", "x")
            dtype = ("i2", "f4", "i1", "f8")[index % 4]
            written[f"v{index}"] = rng.integers(-99, 99, tuple(SIZES.values())).astype(dtype)
            file.createVariable(f"v{index}", dtype, dims)[:] = written[f"v{index}"]
    return written


@pytest.mark.parametrize(
    ("file_format", "record_count", "read_bytes"),
    [
        ("NETCDF3_CLASSIC", 1, 2**18),  # a single record variable has no padding
        ("NETCDF3_64BIT_OFFSET", 5, 60),
        ("NETCDF3_64BIT_DATA", 3, 16),
        ("NETCDF4", 2, None),
    ],
)
def test_every_selection_of_many_variables(tmp_path, monkeypatch, file_format, record_count, read_bytes):
    monkeypatch.setattr(netcdf_classic, "READ_BYTES", read_bytes)
    written = write_variables(tmp_path / "a.nc", file_format, record_count)
    with open_netcdf_metadata(str(tmp_path / "a.nc")) as metadata:
        arrays = {name: metadata.open_array(name) for name in [*written][:8] + [*written][-1:]}

    for name, array in arrays.items():
        assert type(array) is (Hdf5Array if file_format == "NETCDF4" else netcdf_classic.ClassicArray)
        for selection in SELECTIONS:
            indices = [np.array(selection.get(dim, range(size))) for dim, size in SIZES.items()]
            actual = array.read(dict(zip(array.dims, indices, strict=True)) if selection else {})
            assert not np.ma.is_masked(actual)
            np.testing.assert_array_equal(actual, written[name][np.ix_(*indices)])


def test_a_file_that_is_truncated_after_the_scan_is_not_read_as_zeros(tmp_path):
    write_variables(path := tmp_path / "a.nc", "NETCDF3_CLASSIC", 0)
    with open_netcdf_metadata(str(path)) as metadata:
        array = metadata.open_array("v23")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="ends within a variable"):
        array.read({})


def test_a_variable_that_has_the_name_of_another_dimension(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for dim, size in SIZES.items():
            file.createDimension(dim, size)
        file.createVariable("time", "f4", ("y", "x"))[:] = expected = np.arange(35).reshape(7, 5)
    with open_netcdf_metadata(str(tmp_path / "a.nc")) as metadata:
        array = metadata.open_array("time")
    np.testing.assert_array_equal(array.read({}), expected)
