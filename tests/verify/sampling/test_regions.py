import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import compute_score_table, make_forecast, make_truth, save_archive

import verify
from regions.grids import LatLonGrid
from regions.point_index import PointIndex
from verify import InputError
from verify.recipe.regions import RegionKeys
from verify.sampling.region_resolver import RegionResolver

ROW = {"lat": [0], "lon": [0, 10, 20, 30]}


def compare_regions(errors=(1, 2, 4, 8), grid=ROW, **keys):
    truth, forecast = make_truth(np.zeros(np.shape(errors)), **grid), make_forecast(errors, **grid)
    return verify.compare(truth=truth, forecasts={"model": forecast}, metrics=["mae"], **keys)


def compute_mae_by_region(*args, **keys):
    return compare_regions(*args, **keys).scores.set_index("region")["value"].to_dict()


def make_field(values, grid=ROW, **attrs):
    return xr.DataArray(np.array(values, ndmin=2), grid, attrs=attrs)


def make_feature(name, west, east):
    ring = [[west, -5], [east, -5], [east, 5], [west, 5], [west, -5]]
    return {
        "type": "Feature",
        "properties": {"name": name},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }


@pytest.fixture
def basins(tmp_path):
    features = [
        make_feature("west", -5, 5),
        make_feature("east", 15, 35),
        make_feature("west", 8, 12),
        make_feature("far", 90, 99),
    ]
    path = tmp_path / "basins.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8-sig")
    return path


@pytest.mark.parametrize("west", [-15, 345])
def test_a_box_over_the_seam(west):
    keys = {"regions": {"seam": {"lon": [west, 15]}}, "weights": "equal"}
    assert compute_mae_by_region([1, 1, 9, 4], {"lat": [0], "lon": [0, 10, 180, 350]}, **keys) == {"seam": 2}


def test_features_together_chosen_and_each(basins):
    result = compare_regions(
        regions=[
            {"both": {"polygons": basins}},
            {"one": {"polygons": basins, "where": {"name": "east"}}},
            {"basins": {"polygons": basins, "each": "name", "lon": [0, 25]}},
        ]
    )
    actual = result.scores.set_index("region")["value"].to_dict()
    assert actual == pytest.approx({"both": 3.75, "one": 6, "east": 4, "west": 1.5})
    assert any(note.code == "empty_regions_omitted" and "far" in note.text for note in result.notes)


def test_regions_combine():
    regions = {
        "a": {"lon": [0, 10]},
        "b": {"lon": [10, 20]},
        "and": {"intersection": ["a", "b", "tropics"]},
        "or": {"union": ["a", {"lon": [30, 30]}]},
        "not": {"outside": ["a", "b"]},
    }
    assert compute_mae_by_region(regions=regions) == pytest.approx(
        {"a": 1.5, "b": 3, "and": 2, "or": 11 / 3, "not": 8}
    )


def test_masks_on_another_grid():
    grid = {"lat": [5, -5], "lon": [-329, -339, -349]}
    classes = make_field([[7, 3, 3], [7, 3, 3]], grid)
    regions = {
        "flag": {"mask": classes == 7},
        "class": {"mask": classes, "values": 3},
        "range": {"mask": (classes / 10).astype("f4"), "at_least": 0.7},
    }
    assert compute_mae_by_region(regions=regions) == pytest.approx({"flag": 8, "class": 3, "range": 8})
    with pytest.raises(InputError, match="Select the values of the region"):
        compare_regions(regions={"unsure": {"mask": classes}})


def test_a_mask_on_an_image_without_positions():
    mask = make_truth([0, 1, 1, 0]).t
    scores = compute_score_table(
        make_truth([0, 0, 0, 0]), make_forecast([1, 2, 4, 8]), ["mae"], regions={"m": {"mask": mask}}
    )
    assert scores["value"].item() == 3


def test_terrain_classes():
    terrain = xr.Dataset(
        {"lsm": make_field([0, 0.2, 0.9, 1]), "z": make_field([0, 0, 5000, 10_000], units="m**2 s**-2")}
    )
    actual = compute_mae_by_region(regions=["land", "sea", "coast", "mountain", "lowland"], terrain=terrain)
    assert actual == pytest.approx({"land": 6, "sea": 1.5, "coast": 3, "mountain": 8, "lowland": 4})
    terrain.z.attrs.clear()
    with pytest.raises(InputError, match="height_units"):
        compare_regions(regions="mountain", terrain=terrain)


def test_lists_of_stations():
    def make_station_data(dataset):
        points = {"lat": ("station", [50.0, 51, 52]), "lon": ("station", [0.0, 1, 2])}
        stations = dataset.isel(y=0, drop=True).rename(x="station")
        return stations.assign_coords(station=["1001", "EGLL", "1003"], **points)

    result = verify.compare(
        truth=make_station_data(make_truth([0, 0, 0])),
        forecasts={"model": make_station_data(make_forecast([1, 2, 4]))},
        metrics=["mae"],
        regions={"mine": {"stations": ["01001", "egll", "LFPG", "EDDF"]}},
    )
    assert (result.scores["value"].item(), result.scores["region_share"].item()) == (1.5, 0.5)
    assert any("no station LFPG, EDDF" in note.text for note in result.notes)


@pytest.mark.parametrize(
    ("weights", "shares"),
    [
        ("equal", [1, 1, 1]),
        ("cos-lat", [1, 0.5**0.5, 0]),
        (make_field([[3.0], [np.nan], [1]], {"lat": [0, 45, 90], "lon": [0]}), [3, 0, 1]),
        (make_field([[2.0], [1], [0]], {"lat": [0, 45, 90], "lon": [0]}, units="km-2"), [2, 0.5**0.5, 0]),
    ],
)
def test_custom_weights(weights, shares):
    actual = compute_mae_by_region([[1], [2], [4]], {"lat": [0, 45, 90], "lon": [0]}, weights=weights)
    assert actual["all"] == pytest.approx(np.average([1, 2, 4], weights=shares))


def test_population_on_a_finer_grid_is_summed_into_the_containing_cell():
    fine = {"lat": [-2.5, 2.5], "lon": np.arange(-2.5, 35, 5)}
    people = make_field([[1, 2, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 5]], fine)
    grid = {"lat": [0, 10], "lon": ROW["lon"]}
    assert compute_mae_by_region([[1, 2, 4, 8]] * 2, grid, weights=people)["all"] == pytest.approx(
        (3 + 40) / 8
    )


@pytest.mark.slow
def test_a_recipe_with_files_runs_again_as_resolved_and_reports_without_them(tmp_path, basins):
    keys = "regions:\n- b: {polygons: basins.geojson, each: name}\n- n: {union: [b, {lat: [60, 20]}]}\n"
    first = verify.run(
        save_archive(tmp_path, keys + "weights: equal\nmetrics: [mae]\n", inits=2), tmp_path / "out"
    ).scores
    assert list(first["region"].unique()) == ["east", "far", "west", "n"]
    pd.testing.assert_frame_equal(first, verify.run(tmp_path / "out/recipe.resolved.yaml").scores)
    basins.unlink()
    pd.testing.assert_frame_equal(first, verify.report(tmp_path / "out").scores)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"regions": ["eurpe"]}, 'Did you mean "europe"'),
        ({"regions": {"a": {"union": ["a"]}}}, 'unknown region "a"'),
        ({"regions": {"a": {"lats": [0, 1]}}}, 'a: unknown key "lats"'),
        ({"regions": {"a": {"lat": [0, 100]}}}, "a: lat: input should be less"),
        ({"regions": {"a": {"each": "name"}}}, 'requires "polygons"'),
        ({"regions": {"a": {"polygons": "none.shp"}}}, "none.shp: no such file"),
        ({"regions": {"0": {"lat": [0, 1]}} | {n + 1: {"union": [n, n]} for n in range(40)}}, "2,000 parts"),
        ({"regions": ["land"]}, "Add  terrain"),
        ({"weights": "coslat"}, 'Did you mean "cos-lat"'),
        ({"weights": make_field([1, 1, -9999, 1])}, "down to -9999"),
    ],
)
def test_an_invalid_definition_names_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        compare_regions(**keys)


@pytest.mark.parametrize("keys", ["regions: [{m: {mask: field.nc}}]", "weights: field.nc"])
@pytest.mark.slow
def test_an_edited_file_is_not_answered_from_old_sums(tmp_path, keys):
    make_truth([0, 0, 0, 0], **ROW).to_netcdf(tmp_path / "truth.nc")
    make_forecast([1, 2, 4, 8], **ROW).to_netcdf(tmp_path / "model.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(f"truth: truth.nc\nforecasts: {{model: model.nc}}\nmetrics: [mae]\n{keys}")
    for flags, expected in ([1, 1, 0, 0], 1.5), ([0, 0, 1, 1], 6):
        make_field(flags).astype(bool).rename("flag").to_netcdf(tmp_path / "field.nc")
        assert verify.run(recipe, tmp_path / "out").scores["value"].item() == pytest.approx(expected)


def test_countries_are_never_downloaded(tmp_path, monkeypatch):
    import cartopy

    monkeypatch.delenv("CARTOPY_DATA_DIR", raising=False)
    for key in ("data_dir", "pre_existing_data_dir"):
        monkeypatch.setitem(cartopy.config, key, tmp_path)
    with pytest.raises(InputError, match="cartopy_offlinedata"):
        compare_regions(regions="countries")


@pytest.mark.slow
def test_real_countries_and_terrain(real_data, monkeypatch):
    monkeypatch.setenv("CARTOPY_DATA_DIR", str(real_data / "naturalearth"))
    points = {
        "Oslo": (60.0, 10.75, {"nordic", "land", "lowland"}),
        "Jungfrau": (46.5, 8.0, {"land", "mountain", "alpine"}),
        "Chukotka": (67.0, 183.0, {"russia", "land", "lowland"}),
        "South Pole": (-90.0, 0.0, {"south", "land", "mountain"}),
        "Brest": (48.4, -4.5, {"coast"}),
        "Pacific": (0.0, 200.0, {"sea"}),
    }
    regions = {"nordic": {"countries": ["NO", "swe", "Finland"]}, "russia": {"countries": "Russia"}}
    regions |= {"south": {"countries": "Antarctica"}, "alpine": {"intersection": ["europe", "mountain"]}}
    regions |= dict.fromkeys(["land", "sea", "coast", "mountain", "lowland"])
    resolver = RegionResolver(
        RegionKeys(regions=regions, terrain=real_data / "era5-static/era5_static_0p25.nc")
    )
    lat, lon, expected = zip(*points.values(), strict=True)
    inside = {
        name: region.contains_points(PointIndex.from_lat_lon(np.array(lat), np.array(lon)))
        for name, region in resolver.regions.items()
    }
    for point, names in enumerate(expected):
        assert {name for name in inside if inside[name][point]} >= names
    assert (inside["coast"][[1, 3, 5]].any(), inside["alpine"].sum(), inside["nordic"].sum()) == (False, 1, 1)
    globe = LatLonGrid(np.linspace(-90, 90, 181), np.arange(360.0))
    assert np.average(
        resolver.regions["land"].contains_points(PointIndex(globe)), weights=globe.compute_area_weights()
    ) == pytest.approx(0.286, abs=0.005)


@pytest.mark.slow
def test_corners_that_a_forecast_cannot_reach_are_no_part_of_a_regions_share():
    axis = np.arange(-20.0, 21)
    truth = make_truth(np.zeros((41, 41)), lat=axis, lon=axis)
    # A square that stands on its corner: it fills half of the box around it.
    row, column = np.meshgrid(*[np.linspace(-5, 5, 41)] * 2, indexing="ij")
    forecast = make_forecast(np.ones((41, 41))).drop_vars(["y", "x"])
    forecast = forecast.assign_coords(lat=(("y", "x"), row + column), lon=(("y", "x"), column - row))
    box = {"box": {"lat": [-10, 10], "lon": [-10, 10]}}
    assert compute_score_table(truth, forecast, ["mae"], regions=[box])[
        "region_share"
    ].item() == pytest.approx(0.53, abs=0.05)


def test_masks_that_share_their_values_but_not_their_coordinates_are_told_apart():
    grid = {"lat": [0.0, 1], "lon": [0.0, 1]}
    west = xr.DataArray([[1.0, 0], [1, 0]], grid, name="mask")
    regions = {"west": {"mask": west}, "east": {"mask": west.assign_coords(lon=[1.0, 0])}}
    truth, forecast = make_truth(np.zeros((2, 2)), **grid), make_forecast([[1, 3], [1, 3]], **grid)
    assert compute_score_table(truth, forecast, ["mae"], regions=regions).value.tolist() == pytest.approx(
        [1, 3]
    )
