import json
from functools import partial

import numpy as np
import pyproj
import pytest
import shapefile
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from regions.boxes import Box
from regions.errors import RegionError
from regions.grids import LatLonGrid, PointGrid, ProjectedGrid
from regions.masks import BoxRegion, IntersectionRegion, UnionRegion, compute_covered_fractions
from regions.partition import Partition
from regions.point_index import PointIndex
from regions.polygons import PolygonRegion
from regions.vector_files import FeatureFile, build_polygons
from regions.weights import compute_inverse_density_weights
from verify.sampling.rasters import find_grid_cells

GLOBE = LatLonGrid(np.linspace(90, -90, 37), np.arange(0.0, 360, 5))


def make_polygon(ring, *holes):
    return PolygonRegion(shapely.Polygon(ring, holes), "test")


def make_rectangle_ring(west, east, south, north):
    return [(west, south), (east, south), (east, north), (west, north)]


@pytest.mark.parametrize("grid", [GLOBE, PointGrid((37 * 72,), *GLOBE.get_lat_lon())])
@pytest.mark.parametrize(
    ("ring", "box"),
    [
        (make_rectangle_ring(170, -170, 0, 20), Box(0, 20, 170, 190)),
        (make_rectangle_ring(170, 190, 0, 20), Box(0, 20, 170, 190)),
        (make_rectangle_ring(350, 10, 0, 20), Box(0, 20, -10, 10)),
        (make_rectangle_ring(160, 180, 0, 20), Box(0, 20, 160, 180)),
        (make_rectangle_ring(-180, 180, -90, -60), Box(-90, -60)),
        ([(0, 70), (120, 70), (179, 70), (-179, 70), (-120, 70)], Box(70, 90)),
    ],
)
def test_polygons_can_cross_the_date_line_and_enclose_poles(grid, ring, box):
    assert (
        make_polygon(ring).contains_points(PointIndex(grid)) == box.contains_points(*GLOBE.get_lat_lon())
    ).all()


def test_a_hole_across_the_date_line():
    region = make_polygon(make_rectangle_ring(160, -160, -20, 20), make_rectangle_ring(-172, 172, -7, 7))
    assert region.contains_points(PointIndex(GLOBE)).sum() == 9 * 9 - 3 * 3


def test_ambiguous_edge_is_rejected():
    with pytest.raises(RegionError, match="either way"):
        make_polygon(make_rectangle_ring(-100, 100, 0, 10)).contains_points(PointIndex(GLOBE))


def test_a_projected_shapefile_around_the_pole(tmp_path):
    with shapefile.Writer(tmp_path / "cap", encoding="cp1252") as writer:
        writer.field("name", "C")
        writer.poly([[(-1e6, -1e6), (-1e6, 1e6), (1e6, 1e6), (1e6, -1e6), (-1e6, -1e6)]])
        writer.record("Nørd")
    (tmp_path / "cap.prj").write_text(pyproj.CRS(3413).to_wkt("WKT1_ESRI"))
    (tmp_path / "cap.cpg").write_text("1252")
    features = FeatureFile(tmp_path / "cap.shp").features
    lat, lon = GLOBE.get_lat_lon()
    x, y = pyproj.Proj(3413)(lon, lat)
    assert features[0].get_attribute_text("name") == "Nørd"
    assert (
        build_polygons(features).contains_points(PointIndex(GLOBE)) == ((abs(x) < 1e6) & (abs(y) < 1e6))
    ).all()
    (tmp_path / "cap.prj").unlink()
    with pytest.raises(RegionError, match="not longitude and latitude"):
        build_polygons(FeatureFile(tmp_path / "cap.shp").features)


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"type": "Point", "coordinates": [0, 0]})])
def test_file_without_polygons_raises_an_error_that_names_it(tmp_path, content):
    (tmp_path / "bad.geojson").write_text(content)
    with pytest.raises(RegionError, match=r"bad\.geojson"):
        _ = FeatureFile(tmp_path / "bad.geojson").features


PLATE_CARREE = {"crs_wkt": "+proj=eqc +R=6371000"}
CELL_CENTRES = np.arange(0.1, 10, 0.2)


@pytest.mark.parametrize(
    "grid",
    [
        LatLonGrid(CELL_CENTRES, CELL_CENTRES),
        ProjectedGrid(111_195 * CELL_CENTRES, 111_195 * CELL_CENTRES, mapping=PLATE_CARREE),
        PointGrid((50, 50), *LatLonGrid(CELL_CENTRES, CELL_CENTRES).get_lat_lon()),
    ],
)
@pytest.mark.parametrize(
    ("region", "expected"),
    [
        (BoxRegion(Box(2, 8, 2, 8)), 1),
        (make_polygon([(-5, 1), (5, 1), (5, 6)]), 0.75),
        (UnionRegion((BoxRegion(Box(2, 8, -15, 5)), BoxRegion(Box(2, 8, -5, 5)))), 0.25),
        (IntersectionRegion((BoxRegion(Box(2, 8, -15, 5)), BoxRegion(Box(-90, 90, -5, 90)))), 0.5),
    ],
)
def test_covered_fraction_of_a_region(grid, region, expected):
    fractions = compute_covered_fractions(
        [region, region], PointIndex(grid), partial(find_grid_cells, grid, "test")
    )
    assert fractions == pytest.approx([expected, expected], abs=0.01)


def test_colocated_stations_share_one_weight():
    weights = compute_inverse_density_weights(
        PointIndex.from_lat_lon(np.array([0, 0, 40, 40.75]), np.array([180, -180, 7.0, 7]))
    )
    assert weights == pytest.approx([0.5, 0.5, 1 / (1 + np.exp(-1)), 1 / (1 + np.exp(-1))], abs=1e-4)


@pytest.mark.slow
@given(arrays(bool, st.tuples(st.integers(1, 5), st.integers(1, 30))))
def test_partition_reproduces_its_masks_with_the_fewest_groups(masks):
    partition = Partition.from_masks(
        {str(index): mask for index, mask in enumerate(masks)}, np.ones(masks.shape[1])
    )
    assert all((partition.get_region_mask(index) == mask).all() for index, mask in enumerate(masks))
    assert len(partition.points_by_group) == len({tuple(column) for column in masks.T if column.any()})
