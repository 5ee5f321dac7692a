import socket

import cartopy
import numpy as np
import pyproj
import pytest

from regions.grids import LatLonGrid, PointGrid, ProjectedGrid
from regions.natural_earth import load_coastlines
from scorecards.figures import subplots
from scorecards.plots.map_view import MapView

LAT, LON = np.meshgrid(np.arange(40.0, 60), np.arange(-10.0, 20), indexing="ij")
ALBERS = {"crs_wkt": "+proj=aea +lat_1=-26 +lat_2=-29 +lat_0=-27.7 +lon_0=153.2"}
POLE = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 40.0,
    "grid_north_pole_longitude": -170.0,
}
GRIDS = {
    "global": LatLonGrid(np.linspace(90, -90, 19), np.arange(0.0, 360, 10)),
    "date line": LatLonGrid(np.arange(-50.0, -30), (np.arange(165.0, 195) + 180) % 360 - 180),
    "polar": LatLonGrid(np.arange(60.0, 90, 2), np.arange(0.0, 360, 10)),
    "projected": ProjectedGrid(np.arange(6e4, -6e4, -5e3), np.arange(-6e4, 6e4, 5e3), mapping=ALBERS),
    "rotated": ProjectedGrid(np.arange(-8.0, 8), np.arange(-10.0, 10), in_metres=False, mapping=POLE),
    "curvilinear": PointGrid(LAT.shape, LAT.ravel(), (LON + LAT / 5).ravel()),
}


@pytest.fixture
def no_natural_earth(monkeypatch, tmp_path):
    monkeypatch.delenv("CARTOPY_DATA_DIR", raising=False)
    for key in ("pre_existing_data_dir", "data_dir"):
        monkeypatch.setitem(cartopy.config, key, tmp_path)
    monkeypatch.setattr(socket, "socket", None)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_each_point_is_drawn_where_it_lies(grid):
    map_view, (lat, lon) = MapView.from_grid(grid), grid.get_lat_lon()
    indices = np.flatnonzero((np.abs(lat) < 80) & (np.abs(lon) != 180))[::7]
    x, y = pyproj.Proj(map_view.projection)(lon[indices], lat[indices])
    (west, east, south, north), image = map_view.extent, map_view.to_image_values(np.arange(lat.size))
    rows, columns = (north - y) / (north - south) * len(image), (x - west) / (east - west) * image.shape[1]
    assert image[rows.astype(int), columns.astype(int)].tolist() == indices.tolist()


@pytest.mark.parametrize(
    "grid",
    [GRIDS["global"], PointGrid((2,), np.array([50.0, 52]), np.array([0.0, 8])), PointGrid((3, 4))],
    ids=["global", "stations", "nowhere"],
)
def test_a_map_has_coastlines_without_natural_earth_files_or_a_network(grid, no_natural_earth):
    damaged_file = no_natural_earth / "shapefiles/natural_earth/physical/ne_10m_coastline.shp"
    damaged_file.parent.mkdir(parents=True)
    damaged_file.write_bytes(b"half a download")
    map_view = MapView.from_grid(grid)
    with subplots(**map_view.subplot_options) as (figure, axes):
        artist = map_view.draw_values(axes[0, 0], np.full(np.prod(grid.shape), 7.0))
    figure.savefig(no_natural_earth / "map.png")
    assert (map_view.coastlines is None) == (grid.get_lat_lon() is None)
    assert artist.get_array().max() == 7


@pytest.mark.parametrize(("extent_degrees", "tolerance_degrees"), [(1, 0.15), (180, 0.6)])
def test_bundled_coastlines_pass_known_capes(extent_degrees, tolerance_degrees, no_natural_earth):
    points = load_coastlines(extent_degrees)
    for cape in [(153.64, -28.64), (20.0, -34.83), (-124.73, 48.38)]:  # Byron, Agulhas and Flattery
        assert np.nanmin(np.hypot(*(points - cape).T)) < tolerance_degrees
    assert np.nanmax(np.abs(np.diff(points[:, 1]))) < 10  # separate lines are not joined


def test_the_coast_passes_cape_moreton(real_data, monkeypatch):
    monkeypatch.setenv("CARTOPY_DATA_DIR", str(real_data / "naturalearth"))
    y, x = GRIDS["projected"].project_lat_lon(-27.03, 153.47)
    assert np.nanmin(np.hypot(*(MapView.from_grid(GRIDS["projected"]).coastlines - [x, y]).T)) < 3000
