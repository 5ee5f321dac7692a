"""The positions of projected grids, against PROJ strings written by hand."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from grib_files import make_message
from opened import open_test_field

from regions.grids import LatLonGrid, ProjectedGrid
from verify.regridding.fields import regrid_values
from verify.regridding.regridder import build_regridder

SPHERE = {"earth_radius": 6371229.0}
POLAR_STRING = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +R=6371229"
POLAR = {"grid_mapping_name": "polar_stereographic", "latitude_of_projection_origin": 90.0}
POLAR |= {"standard_parallel": 60.0, "straight_vertical_longitude_from_pole": 10.0}
X, Y = np.linspace(-2e5, 2e5, 9), np.linspace(-45e5, -41e5, 9)


def compute_positions(proj_string, y=Y, x=X):
    longitude, latitude = pyproj.Proj(proj_string)(*np.meshgrid(x, y), inverse=True)
    return np.array([latitude, longitude])


def read_grid(mapping, positions=None, y=Y, x=X, units="m"):
    coordinates = {"time": np.array(["2020-01-01"], "M8[ns]")}
    coordinates |= {name: (name, values, {"units": units}) for name, values in (("y", y), ("x", x))}
    if positions is not None:
        coordinates |= {"lat": (("y", "x"), positions[0]), "lon": (("y", "x"), positions[1])}
    values = (("time", "y", "x"), np.ones((1, len(y), len(x))), {"grid_mapping": "crs"})
    return open_test_field(
        xr.Dataset({"t": values, "crs": ((), 0, mapping)}, coordinates), is_truth=True
    ).grid


def assert_positions(grid, expected):
    latitude, longitude = np.reshape(grid.get_lat_lon(), expected.shape)
    np.testing.assert_allclose(latitude, expected[0], atol=1e-5)
    np.testing.assert_allclose((longitude - expected[1] + 180) % 360 - 180, 0, atol=1e-5)


@pytest.mark.parametrize(
    "mapping",
    [
        POLAR,
        POLAR | {"earth_radius": 6371000.0},
        POLAR | SPHERE | {"false_easting": 500.0},
        POLAR | SPHERE | {"straight_vertical_longitude_from_pole": -10.0},
        {"grid_mapping_name": "polar_stereographic"},
        {"grid_mapping_name": "latitude_longitude"},
    ],
    ids=["no earth shape", "wrong radius", "wrong origin", "wrong meridian", "incomplete", "geographic"],
)
def test_latitudes_and_longitudes_override_a_mapping_that_contradicts_them(mapping):
    positions = compute_positions(POLAR_STRING)
    grid = read_grid(mapping, positions)
    assert_positions(grid, positions)
    target = LatLonGrid(np.array([49.5, 50.0]), np.array([9.0, 11.0]))
    interpolated = regrid_values(positions[0].ravel(), grid, target, "bilinear")
    np.testing.assert_allclose(interpolated, [49.5, 49.5, 50, 50], atol=1e-3)


def test_latitudes_and_longitudes_override_a_wrong_rotated_pole():
    y, x = np.linspace(-2, 2, 5), np.linspace(-2, 2, 5)
    pole = {"grid_mapping_name": "rotated_latitude_longitude", "grid_north_pole_latitude": 40.0}
    positions = np.reshape(
        ProjectedGrid(y, x, False, pole | {"grid_north_pole_longitude": -170.0}).get_lat_lon(), (2, 5, 5)
    )
    grid = read_grid(pole | {"grid_north_pole_longitude": 10.0}, positions, y, x, "degrees")
    assert positions[:, 2, 2] == pytest.approx([50, 10])
    assert_positions(grid, positions)


@pytest.mark.parametrize(
    "degrade", [np.float32, lambda values: values.round(2), np.zeros_like, lambda values: values * np.nan]
)
def test_a_mapping_is_kept_where_positions_are_rounded_or_unwritten(degrade):
    positions = compute_positions(POLAR_STRING)
    grid = read_grid(POLAR | SPHERE, degrade(positions))
    assert grid.has_projection
    assert_positions(grid, positions)


def test_files_with_one_inexact_mapping_are_paired_cell_by_cell():
    located = read_grid(POLAR, compute_positions(POLAR_STRING))
    assert build_regridder(located, read_grid(POLAR)).source_indices.tolist() == list(range(81))


@pytest.mark.parametrize(
    ("mapping", "proj_string"),
    [
        (
            {
                key.replace("straight_vertical_longitude_from_pole", "longitude_of_projection_origin"): value
                for key, value in POLAR.items()
            },
            POLAR_STRING,
        ),
        (
            POLAR | {"latitude_of_projection_origin": -90.0},
            "+proj=stere +lat_0=-90 +lat_ts=-60 +lon_0=10 +R=6371229",
        ),
        (
            {
                "grid_mapping_name": "oblique_mercator",
                "azimuth_of_central_line": 60.0,
                "latitude_of_projection_origin": 47.0,
                "longitude_of_projection_origin": 7.0,
            },
            "+proj=omerc +lat_0=47 +lonc=7 +alpha=60 +R=6371229",
        ),
    ],
    ids=["CF 1.11", "south pole", "oblique Mercator"],
)
def test_a_mapping_alone_locates_the_grid(mapping, proj_string):
    assert_positions(read_grid(mapping | SPHERE), compute_positions(proj_string))


@pytest.mark.parametrize(("edition", "radius"), [(1, 6367470), (2, 6371229)])
def test_a_south_polar_grib_grid_is_true_to_scale_at_60_south(tmp_path, edition, radius):
    grib_keys = {"Nx": 3, "Ny": 3, "DxInMetres": 50000, "DyInMetres": 50000, "jScansPositively": 1}
    grib_keys |= {"latitudeOfFirstGridPointInDegrees": -70.0, "longitudeOfFirstGridPointInDegrees": 70.0}
    grib_keys |= {"orientationOfTheGridInDegrees": 100.0, "projectionCentreFlag": 128, "shortName": "2t"}
    grib_keys |= {"numberOfDataPoints": 9} if edition == 2 else {}
    (tmp_path / "f.grib").write_bytes(
        make_message(np.eye(3), f"polar_stereographic_sfc_grib{edition}", **grib_keys)
    )
    proj_string = f"+proj=stere +lat_0=-90 +lat_ts=-60 +lon_0=100 +R={radius}"
    x, y = (first + 50000 * np.arange(3) for first in pyproj.Proj(proj_string)(70, -70))
    assert_positions(open_test_field(tmp_path / "f.grib", "2t").grid, compute_positions(proj_string, y, x))


def make_cylindrical_grid(projection, longitudes):
    mapping = {"crs_wkt": f"+proj={projection} +lon_0=0 +R=6371229"}
    return ProjectedGrid(np.linspace(0, 5e5, 6), 6371229 * np.deg2rad(longitudes), mapping=mapping)


@pytest.mark.parametrize("projection", ["merc", "eqc", "cea"])
@pytest.mark.parametrize("method", ["bilinear", "nearest", "conservative"])
def test_a_cylindrical_grid_continues_across_the_antimeridian(projection, method):
    longitudes = np.arange(170.0, 191)
    source, values = make_cylindrical_grid(projection, longitudes), np.tile(longitudes, 6)
    target = LatLonGrid(np.array([2.0, 3.0]), np.array([179.0, -180, -179, -178]))
    np.testing.assert_allclose(
        regrid_values(values, source, target, method), [179, 180, 181, 182] * 2, atol=1e-3
    )
    eastern = make_cylindrical_grid(projection, np.array([-175.0, -174]))
    np.testing.assert_allclose(regrid_values(values, source, eastern, method)[2:4], [185, 186], atol=1e-3)
