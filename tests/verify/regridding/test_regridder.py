"""Regridding between every kind of grid, against hand calculation, smooth fields and shapely."""

import pickle

import numpy as np
import pytest
import shapely
from scipy.special import roots_legendre

from regions.grids import LatLonGrid, PointGrid, ProjectedGrid
from regions.sphere import to_unit_vectors
from verify.core.errors import InputError
from verify.regridding.conservative import compute_conservative_weights
from verify.regridding.fields import regrid_values
from verify.regridding.regridder import build_regridder

POLAR = {"crs_wkt": "+proj=laea +lat_0=90 +lon_0=0 +R=6371000"}
PACIFIC = {"crs_wkt": "+proj=laea +lat_0=20 +lon_0=180 +R=6371000"}
ROTATED = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 60.0,
    "grid_north_pole_longitude": 0.0,
}


def make_regular_grid(step, west=0.0):
    return LatLonGrid(np.arange(90, -90.01, -step), np.arange(west, west + 360, step))


def compute_gaussian_latitudes(count):
    return np.rad2deg(np.arcsin(roots_legendre(count)[0]))[::-1]


def make_octahedral_grid(n):
    counts = 20 + 4 * np.concatenate([np.arange(n), np.arange(n)[::-1]])
    lon = np.concatenate([np.arange(count) * 360 / count for count in counts])
    return PointGrid(lon.shape, np.repeat(compute_gaussian_latitudes(2 * n), counts), lon)


def make_projected_grid(mapping, step=150e3, count=21):
    axis = (np.arange(count) - count // 2) * step
    return ProjectedGrid(axis[::-1], axis, mapping=mapping)


def make_curvilinear_grid(grid):
    return PointGrid(grid.shape, *grid.get_lat_lon())


GRIDS = {
    "regular": make_regular_grid(2.5),
    "shifted": make_regular_grid(3, -178.5),
    "gaussian": LatLonGrid(compute_gaussian_latitudes(64), np.arange(128) * 360 / 128),
    "reduced": make_octahedral_grid(32),
    "polar": make_projected_grid(POLAR),
    "pacific": make_projected_grid(PACIFIC),
    "rotated": ProjectedGrid(np.arange(-15.0, 16), np.arange(345.0, 376), False, ROTATED),
    "curvilinear": make_curvilinear_grid(make_projected_grid(PACIFIC, 170e3)),
    "curvilinear polar": make_curvilinear_grid(make_projected_grid(POLAR, 170e3)),
}
GLOBAL = ["regular", "shifted", "gaussian", "reduced"]
PAIRS = [
    *(("regular", name) for name in list(GRIDS)[1:]),
    *((name, "shifted") for name in list(GRIDS)[2:]),
    ("reduced", "polar"),
    ("rotated", "pacific"),
    ("pacific", "curvilinear"),
    ("curvilinear", "rotated"),
    ("curvilinear polar", "reduced"),
]


def compute_smooth_field(grid):
    return to_unit_vectors(*grid.get_lat_lon()) @ [0.5, 0.7, 0.5]


@pytest.mark.parametrize(
    ("method", "error"), [("conservative", 0.02), ("bilinear", 0.002), ("nearest", 0.04)]
)
@pytest.mark.parametrize(("source", "target"), PAIRS)
@pytest.mark.slow
def test_a_smooth_field_survives_every_regridding(source, target, method, error):
    regridded = regrid_values(compute_smooth_field(GRIDS[source]), GRIDS[source], GRIDS[target], method)
    errors = np.abs(regridded - compute_smooth_field(GRIDS[target]))
    assert np.isfinite(regridded).sum() > 50
    assert np.isfinite(regridded).all() or source not in GLOBAL
    # Half a cell's diagonal is up to 0.04 radians, and beyond the last row its values stand for the cap.
    assert np.nanmax(errors) < 0.04
    assert np.nanmax(errors[np.abs(GRIDS[target].get_lat_lon()[0]) < 80]) < error


@pytest.mark.parametrize(
    ("source", "target", "tolerance"),
    [("regular", "shifted", 1e-12), ("gaussian", "regular", 1e-12), ("reduced", "shifted", 1e-3)],
)
def test_the_global_mean_is_conserved(source, target, tolerance):
    source, target = GRIDS[source], GRIDS[target]
    rain = np.random.default_rng(0).gamma(0.3, size=np.prod(source.shape))
    mean = np.average(regrid_values(rain, source, target), weights=target.compute_area_weights())
    assert mean == pytest.approx(np.average(rain, weights=source.compute_area_weights()), rel=tolerance)


def test_overlap_fractions_agree_with_shapely_across_the_date_line():
    source, target = (
        make_projected_grid(PACIFIC, 30e3, 9),
        LatLonGrid(np.arange(19, 21.1, 0.5), np.r_[179, 179.5, -180]),
    )
    y, x = (axis.ravel() for axis in np.meshgrid(source.y, source.x, indexing="ij"))
    cells = shapely.box(x - 15e3, y - 15e3, x + 15e3, y + 15e3)
    lat, lon = (angles[:, None] for angles in target.get_lat_lon())
    y, x = source.project_lat_lon(lat + np.r_[-1, -1, 1, 1] / 4, lon + np.r_[-1, 1, 1, -1] / 4)
    target_polygons = shapely.polygons(np.stack([x, y], axis=-1))[:, None]
    expected = shapely.area(shapely.intersection(target_polygons, cells)) / shapely.area(target_polygons)
    weights = compute_conservative_weights(source, target)
    assert np.kron(weights.rows.toarray(), weights.columns.toarray()) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("method", ["conservative", "bilinear", "nearest"])
@pytest.mark.parametrize("name", GRIDS)
def test_a_field_on_its_own_grid_is_unchanged(name, method):
    grid = GRIDS[name]
    assert np.array_equal(
        regrid_values(compute_smooth_field(grid), grid, grid, method), compute_smooth_field(grid)
    )


def test_the_same_cells_described_in_two_ways_are_matched():
    grid = GRIDS["pacific"]
    part = make_curvilinear_grid(ProjectedGrid(grid.y[:2:-1], grid.x[4:], mapping=PACIFIC))
    assert build_regridder(grid, part).method is None
    assert regrid_values(compute_smooth_field(grid), grid, part) == pytest.approx(
        compute_smooth_field(part), abs=1e-14
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([10, np.nan, np.nan, np.nan], np.nan),
        ([10, 20, np.nan, np.nan], 15),
        ([1, 2, 6, np.nan], 3),
        ([1, 2, 6, np.inf], np.inf),
    ],
)
@pytest.mark.parametrize("method", ["conservative", "bilinear"])
def test_a_cell_needs_half_its_area(cells, expected, method):
    fine = ProjectedGrid(np.arange(4.0), np.arange(4.0))
    coarse = ProjectedGrid(np.r_[0.5, 2.5], np.r_[0.5, 2.5])
    regridded = regrid_values(np.tile(np.reshape(cells, (2, 2)), (2, 2)), fine, coarse, method)
    assert regridded == pytest.approx([expected] * 4, nan_ok=True)


def test_bilinear_crosses_the_seam_and_nearest_keeps_gaps():
    grid = LatLonGrid(np.r_[10.0, 0], np.r_[0.0, 90, 180, 270])
    field = [8, 0, np.nan, 4, 16, 0, 0, 12]
    positions = PointGrid((3,), np.r_[2.5, 9, 30], np.r_[-22.5, 170, 0], np.array(["a", "b", "c"]))
    assert regrid_values(field, grid, positions) == pytest.approx([13, np.nan, np.nan], nan_ok=True)
    assert regrid_values(field, grid, positions, "nearest") == pytest.approx(
        [16, np.nan, np.nan], nan_ok=True
    )


def test_a_mesh_without_corners_gives_its_nearest_point():
    count = np.arange(3000)
    lat, lon = np.rad2deg(np.arcsin((count + 0.5) / 3000)), count * 137.508 % 360
    mesh = PointGrid((3000,), lat, lon, area=np.ones(3000))
    grid = make_regular_grid(10)
    regridded = regrid_values(compute_smooth_field(mesh), mesh, grid, "nearest")
    assert np.isnan(regridded[grid.get_lat_lon()[0] < 0]).all()
    assert regridded[grid.get_lat_lon()[0] > 0] == pytest.approx(
        compute_smooth_field(grid)[grid.get_lat_lon()[0] > 0], abs=0.04
    )


def test_a_fine_mesh_is_averaged_over_each_target_cell():
    lat, lon = (axis.ravel() for axis in np.meshgrid([-2.0, 0, 2], np.arange(-2.0, 9, 2), indexing="ij"))
    order = np.random.default_rng(0).permutation(18)
    mesh = PointGrid((18,), lat[order], lon[order], area=np.where(lat == 0, 2.0, 1)[order])
    values = np.where(lat == 0, 0, np.where(lon < 3, 4.0, 8))[order]
    regridded = regrid_values(values, mesh, LatLonGrid(np.array([0.0, 6, 12]), np.array([0.0, 6])))
    # The middle row has half of each cell's area, and the value 0.
    np.testing.assert_allclose(regridded, [2, 4, *[np.nan] * 4])


def test_weights_are_computed_once_for_equal_grids_and_can_be_pickled():
    regridder = build_regridder(make_regular_grid(10), make_regular_grid(30))
    assert build_regridder(make_regular_grid(10), make_regular_grid(30)) is regridder
    assert (
        pickle.loads(pickle.dumps(regridder)).key
        == regridder.key
        != build_regridder(make_regular_grid(10), make_regular_grid(30), "nearest").key
    )
    assert pickle.loads(pickle.dumps(GRIDS["rotated"])).get_lat_lon()[0].max() == pytest.approx(45)


def test_images_of_different_sizes_are_not_matched():
    small, large = (ProjectedGrid(np.arange(n), np.arange(n), in_metres=False) for n in (4.0, 8.0))
    with pytest.raises(InputError, match="no coordinates that locate it"):
        build_regridder(small, large)


def test_weights_are_cell_areas_on_every_grid_of_angles():
    gaussian = GRIDS["gaussian"].compute_area_weights().reshape(64, 128).sum(axis=1)
    assert gaussian == pytest.approx(2 * np.pi * np.polynomial.legendre.leggauss(64)[1])
    reduced = GRIDS["reduced"].compute_area_weights()
    assert (reduced[:20].sum(), reduced.sum()) == pytest.approx((gaussian[0], 4 * np.pi))
    assert GRIDS["curvilinear"].compute_area_weights() == pytest.approx((170 / 6371) ** 2, rel=5e-3)
    rotated = GRIDS["rotated"].compute_area_weights().reshape(31, 31)
    assert rotated[0, 0] / rotated[15, 0] == pytest.approx(np.cos(np.deg2rad(15)))
    assert (GRIDS["polar"].compute_area_weights() == 1).all()
