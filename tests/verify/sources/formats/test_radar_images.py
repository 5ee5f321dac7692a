"""Radar images have the values, coordinates and times that their reference readers give."""

import gzip
import tarfile

import numpy as np
import pyproj
import pytest
import xarray as xr
from opened import open_test_field, read_values

from verify import InputError
from verify.core.case_index import CaseIndex

pytestmark = pytest.mark.slow


@pytest.fixture
def directory(real_data):
    return real_data / "radar-formats"


def assert_image(field, values, expected, y, x, time):
    """Compare one image on ascending axes, in which the reader and the reference may differ."""
    grid = field.grid
    actual = xr.DataArray(values.reshape(grid.shape), {"y": grid.y, "x": grid.x}).sortby(["y", "x"])
    reference = xr.DataArray(expected, {"y": np.asarray(y), "x": np.asarray(x)}).sortby(["y", "x"])
    np.testing.assert_allclose(actual, reference, rtol=1e-6)
    for axis in ("y", "x"):
        np.testing.assert_allclose(actual[axis], reference[axis], rtol=0, atol=1)
    assert list(field.inits) == [np.datetime64(time)]


def test_radolan_is_an_hourly_total(directory):
    wradlib, path = pytest.importorskip("wradlib"), directory / "raa01-rw_10000-1408102050-dwd---bin.gz"
    field = open_test_field(path, "precipitation", is_truth=True)
    expected = wradlib.io.read_radolan_composite(str(path), missing=np.nan)[0]
    x, y = 1000 * np.array(wradlib.georef.get_radolan_coordinates(900, 900, mode="center"))
    assert_image(field, read_values(field), expected, y, x, "2014-08-10T20:50")
    assert (field.units, field.accumulation_period) == ("mm", np.timedelta64(1, "h"))
    # DWD's format description gives the lower left corner.
    corner = field.grid.to_lat_lon(field.grid.y.min() - 500, field.grid.x.min() - 500)
    assert corner == pytest.approx((46.9526, 3.5889), abs=1e-4)


def test_the_rv_archive_is_one_run(directory, tmp_path):
    wradlib, path = pytest.importorskip("wradlib"), tmp_path / "run.tar"
    with tarfile.open(directory / "DE1200_RV2210180700.tar.bz2") as source, tarfile.open(path, "w") as target:
        for _, member in zip(range(3), source, strict=False):
            target.addfile(member, source.extractfile(member))
    with tarfile.open(path) as archive:
        file = archive.extractfile("DE1200_RV2210180700_010")
        expected = wradlib.io.read_radolan_composite(file, missing=np.nan)[0]
    field = open_test_field(path, "precipitation")
    assert list(field.leads) == list(np.array([0, 5, 10], "m8[m]"))
    assert field.accumulation_period == np.timedelta64(5, "m")
    values = field.reader.read(CaseIndex(field.inits, field.leads[2:], field.levels)).to_dense()
    crs = wradlib.georef.create_crs("dwd-radolan-wgs84")
    x, y = wradlib.georef.get_radolan_coordinates(1200, 1100, crs=crs, mode="center")
    assert_image(field, values, expected, y, x, "2022-10-18T07:00")


@pytest.mark.parametrize(
    ("pattern", "importer", "options", "variable", "time"),
    [
        ("*.pgm.gz", "fmi_pgm", {"gzipped": True}, "reflectivity", "2016-09-28T14:45"),
        (
            "*.gif",
            "mch_gif",
            {"product": "AQC", "unit": "mm", "accutime": 5},
            "precipitation",
            "2015-05-15T15:45",
        ),
    ],
)
def test_images_equal_those_of_pysteps(directory, pattern, importer, options, variable, time):
    path = next(directory.glob(pattern))
    read_image = pytest.importorskip("pysteps.io").get_method(importer, "importer")
    expected, _, metadata = read_image(str(path), **options)
    y = np.linspace(metadata["y2"], metadata["y1"], 2 * expected.shape[0] + 1)[1::2]
    x = np.linspace(metadata["x1"], metadata["x2"], 2 * expected.shape[1] + 1)[1::2]
    field = open_test_field(path, variable, is_truth=True)
    assert_image(field, read_values(field), expected, y, x, time)
    assert field.units == metadata["unit"]
    lon, lat = pyproj.Proj(metadata["projection"])(x[0], y[0], inverse=True)
    assert field.grid.to_lat_lon(y[0], x[0]) == pytest.approx((lat, lon), abs=2e-3)


def test_the_fmi_geotiff_is_unpacked_by_its_metadata(directory):
    rasterio, path = pytest.importorskip("rasterio"), directory / "201609281445_FINUTM.tif"
    field = open_test_field(path, "reflectivity", is_truth=True)
    with rasterio.open(path) as raster:
        codes, corner = raster.read(1), raster.xy(0, 0)
    values = field.reader.read(CaseIndex(field.inits, field.leads, field.levels)).values.reshape(codes.shape)
    values = values if field.grid.y[0] > field.grid.y[-1] else values[::-1]
    np.testing.assert_array_equal(values[::5], np.where(codes[::5] == 255, np.nan, codes[::5] / 2 - 32))
    assert (field.grid.x.min(), field.grid.y.max()) == pytest.approx(corner)
    assert (field.units, list(field.inits)) == ("dBZ", [np.datetime64("2016-09-28T14:45")])


def write_geotiff(path, bands=1, crs="EPSG:4326"):
    pytest.importorskip("rioxarray")
    values = np.tile(np.array([[0, 1, 2], [3, 4, -1]], "f4"), (bands, 1, 1))
    image = xr.DataArray(
        values, {"band": np.arange(bands), "y": [51.0, 50], "x": [7.0, 8, 9]}
    ).rio.write_nodata(-1)
    (image.rio.write_crs(crs) if crs else image).rio.to_raster(path)
    return path


def test_a_plain_geotiff_takes_its_time_from_its_name(tmp_path):
    field = open_test_field(write_geotiff(tmp_path / "rain_202001020300.tif"), "band_data", is_truth=True)
    values = dict(zip(zip(*field.grid.get_lat_lon(), strict=True), read_values(field).ravel(), strict=True))
    np.testing.assert_array_equal([values[51, 7], values[50, 8], values[50, 9]], [0, 4, np.nan])
    assert list(field.inits) == [np.datetime64("2020-01-02T03:00")]


@pytest.mark.parametrize(
    ("options", "message"), [({"bands": 3}, "3 bands"), ({"crs": None}, "no projection")]
)
def test_an_ambiguous_tiff_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        open_test_field(write_geotiff(tmp_path / "a.tif", **options), "band_data", is_truth=True)


def test_a_truncated_radolan_file_is_refused(directory, tmp_path):
    pytest.importorskip("wradlib")
    content = gzip.decompress(next(directory.glob("raa01*")).read_bytes())
    (tmp_path / "rw").write_bytes(content[:100_000])
    with pytest.raises(InputError, match="rw"):
        read_values(open_test_field(tmp_path / "rw", "precipitation", is_truth=True))
