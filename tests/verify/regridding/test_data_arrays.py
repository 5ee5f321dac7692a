"""`verify.regrid`, against hand calculation on synthetic fields."""

import numpy as np
import pytest
import xarray as xr

import verify
from regions.grids import PointGrid, ProjectedGrid
from verify.regridding.data_arrays import build_grid_coordinates

STATIONS = xr.Dataset(
    {"lat": ("station", [0.5, 2.0, 50.0]), "lon": ("station", [1.25, 3.0, 0.0])},
    coords={"station": ["a", "b", "c"]},
)


def make_linear_field():
    """Return 10 × lat + lon + 100 × sample, with the dimensions in an unusual order."""
    coordinates = xr.Dataset(coords={"lon": np.arange(4.0), "sample": [0, 1], "lat": np.arange(4.0)[::-1]})
    field = coordinates.lon + 100 * coordinates["sample"] + 10 * coordinates.lat
    return field.rename("t").assign_attrs(units="K")


@pytest.mark.parametrize("chunks", [None, {"sample": 1, "lat": 2}])
def test_stations_are_interpolated_bilinearly_and_outside_points_are_missing(chunks):
    field = make_linear_field()
    result = verify.regrid(field.chunk(chunks) if chunks else field, STATIONS)
    assert (result.chunks is None) == (chunks is None)
    assert (result.dims, result.name, result.attrs) == (("sample", "station"), "t", {"units": "K"})
    assert result.station.values.tolist() == ["a", "b", "c"]
    assert result.lat.values.tolist() == [0.5, 2, 50]
    np.testing.assert_allclose(result, [[6.25, 23, np.nan], [106.25, 123, np.nan]])


def test_nearest_accepts_integers_and_a_scalar_target():
    target = xr.Dataset(coords={"lat": 1.2, "lon": 2.7})
    assert verify.regrid(make_linear_field().astype(int), target, "nearest").values.tolist() == [13, 113]


def test_projected_cells_are_averaged_conservatively():
    def make_coordinates(centres):
        return {dim: (dim, centres, {"units": "km"}) for dim in "yx"}

    field = xr.DataArray(
        np.arange(16, dtype="f4").reshape(4, 4), make_coordinates([0.5, 1.5, 2.5, 3.5]), ("y", "x")
    )
    result = verify.regrid(field, xr.Dataset(coords=make_coordinates([1.0, 3.0])))
    assert result.dtype == np.float32
    assert result.x.attrs == {"units": "km"}
    np.testing.assert_allclose(result, [[2.5, 4.5], [10.5, 12.5]])


def test_a_spacing_gives_a_global_grid():
    coordinates = {"latitude": np.arange(-85.0, 90, 10), "longitude": np.arange(5.0, 360, 10)}
    result = verify.regrid(xr.DataArray(np.full((18, 36), 7.0), coordinates), 90)
    assert (result.lat.values.tolist(), result.lon.values.tolist()) == ([-90, 0, 90], [0, 90, 180, 270])
    np.testing.assert_allclose(result, 7)


def test_the_coordinates_of_a_rotated_grid_locate_it():
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 40.0,
        "grid_north_pole_longitude": -170.0,
    }
    axis = np.array([-1.0, 0, 1])
    dims, coordinates = build_grid_coordinates(ProjectedGrid(axis, axis, False, mapping))
    field = xr.DataArray(np.arange(9.0).reshape(3, 3), coordinates, dims)
    # The origin of this rotated grid is at 50°N, 10°E.
    _, origin = build_grid_coordinates(PointGrid((1,), np.array([50.0]), np.array([10.0])))
    result = verify.regrid(field, xr.Dataset(coords=origin))
    assert "crs" not in result.coords
    np.testing.assert_allclose(result, [4], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "cubic"}, 'unknown method "cubic"'),
        ({"to": 7}, "divide 180"),
        ({"to": [1, 2]}, "to is a list"),
        ({"to": STATIONS.isel(station=[2])}, "do not overlap"),
        ({"data_array": make_linear_field().to_dataset()}, "data_array is a Dataset"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises(verify.InputError, match=message):
        verify.regrid(**{"data_array": make_linear_field(), "to": STATIONS} | arguments)
