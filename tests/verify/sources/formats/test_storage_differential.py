"""Seeded random storage layouts, with every fast path compared with xarray, zarr-python and netCDF4."""

import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr import codecs

from verify.recipe.sources import SourceConfig
from verify.sources.cf.packing import Packing
from verify.sources.formats.netcdf import open_netcdf_metadata
from verify.sources.formats.zarr import read_zarr_metadata
from verify.sources.origin import Origin

DIMS = ("time", "y", "x")
DTYPES = ["f4", "f8", "i2", "u2", "i4", "i8", "u1"]


def choose_option(rng, options):
    return options[rng.integers(len(options))]


def draw_selection(rng, shape):
    indices = [np.sort(rng.choice(size, rng.integers(1, size + 1), replace=False)) for size in shape]
    return dict(zip(DIMS, indices, strict=True)), np.ix_(*indices)


def draw_packing(rng):
    return choose_option(rng, [{}, {"scale_factor": 0.25, "add_offset": 100.0}, {"missing_value": 7}])


def draw_zarr_options(rng, dtype, chunks):
    if rng.integers(2):
        return {
            "zarr_format": 2,
            "dtype": choose_option(rng, "<<>") + dtype,
            "order": choose_option(rng, "CCF"),
            "fill_value": choose_option(rng, [None, 99]),
            "compressors": choose_option(rng, [None, numcodecs.Blosc(), numcodecs.Zlib(), numcodecs.Zstd()]),
            "filters": choose_option(rng, [None, None, [numcodecs.Shuffle(int(dtype[1]))]]),
            "chunk_key_encoding": {"name": "v2", "separator": choose_option(rng, "./")},
        }
    sharding = {
        "shape": tuple(2 * size for size in chunks),
        "index_location": choose_option(rng, ["start", "end"]),
    }
    return {
        "zarr_format": 3,
        "dtype": dtype,
        "fill_value": choose_option(rng, [0, 99]),
        "serializer": codecs.BytesCodec(endian=choose_option(rng, ["little", "little", "big"])),
        "compressors": choose_option(
            rng, [None, codecs.BloscCodec(), codecs.ZstdCodec(), codecs.GzipCodec()]
        ),
        "filters": choose_option(rng, [None, None, [codecs.TransposeCodec(order=(2, 0, 1))]]),
        "shards": choose_option(rng, [None, None, sharding]),
        "chunk_key_encoding": {
            "name": choose_option(rng, ["default", "v2"]),
            "separator": choose_option(rng, "./"),
        },
        "dimension_names": DIMS,
    }


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.slow
def test_zarr_layouts(tmp_path, seed):
    rng, shape, path = np.random.default_rng(seed), (5, 4, 6), str(tmp_path / "z")
    chunks = tuple(int(rng.integers(2 if axis else 1, size + 1)) for axis, size in enumerate(shape))
    options, attributes = draw_zarr_options(rng, choose_option(rng, DTYPES), chunks), draw_packing(rng)
    group = zarr.create_group(path, zarr_format=options.pop("zarr_format"))
    attributes |= {} if "dimension_names" in options else {"_ARRAY_DIMENSIONS": DIMS}
    array = group.create_array("a", shape=shape, chunks=chunks, attributes=attributes, **options)
    written_count = min(chunks[0] * rng.integers(1, 4), shape[0])
    array[:written_count] = rng.integers(1, 90, (written_count, *shape[1:]))

    metadata = read_zarr_metadata(Origin("z", "zarr", path), SourceConfig(path=[path]))
    selection, index = draw_selection(rng, shape)
    raw = metadata.open_array("a").read(selection)
    np.testing.assert_array_equal(np.asarray(raw), array[...][index])
    is_unwritten = np.broadcast_to(index[0] >= written_count, raw.shape)
    np.testing.assert_array_equal(np.ma.getmaskarray(raw), is_unwritten)
    expected = xr.open_zarr(path, consolidated=False, chunks=None).a.values[index]
    np.testing.assert_array_equal(
        Packing.from_variable(metadata.variables["a"], from_file=True).decode_values(raw), expected
    )


@pytest.mark.filterwarnings("ignore:variable .* has multiple fill values")
@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_netcdf_layouts(tmp_path, seed):
    rng, shape, path = np.random.default_rng(seed), (5, 70, 80), str(tmp_path / "n")
    file_format = choose_option(rng, ["NETCDF4"] * 4 + ["NETCDF3_64BIT_DATA"])
    dtype, options = np.dtype(choose_option(rng, DTYPES)), {"fill_value": 99}
    if file_format == "NETCDF4":
        dtype = dtype.newbyteorder(choose_option(rng, "<>"))
        options = {
            "fill_value": choose_option(rng, [99, False]),
            "endian": "big" if dtype.byteorder == ">" else "native" if dtype.byteorder in "=|" else "little",
            "zlib": choose_option(rng, [True, True, True, False]),
            "shuffle": choose_option(rng, [True, False]),
            "fletcher32": choose_option(rng, [True, False, False, False]),
            "chunksizes": choose_option(rng, [(1, 70, 80), (2, 64, 33), (1, 64, 64), (2, 20, 30)]),
        }
    written_count = choose_option(rng, [2, 4, 5])
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for dim, size in zip(DIMS, (choose_option(rng, [None, 5]), *shape[1:]), strict=True):
            file.createDimension(dim, size)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(5)
        variable = file.createVariable("a", dtype, DIMS, **options)
        variable[:written_count] = rng.integers(0, 90, (written_count, *shape[1:]))
        variable.setncatts(draw_packing(rng))

    with open_netcdf_metadata(path) as metadata:
        array, packing = (
            metadata.open_array("a"),
            Packing.from_variable(metadata.variables["a"], from_file=True),
        )
    selection, index = draw_selection(rng, shape)
    raw = array.read(selection)
    actual = np.where(np.ma.getmaskarray(raw), np.nan, packing.decode_values(raw))
    with netCDF4.Dataset(path) as file:
        from_netcdf4 = file["a"][:written_count].astype(float).filled(np.nan)
    with xr.open_dataset(path) as dataset:
        from_xarray = dataset.a[:written_count].values
    for written in (from_netcdf4, from_xarray):
        expected = np.full(shape, np.nan)
        expected[:written_count] = written
        np.testing.assert_array_equal(actual, expected[index])
