"""Station tables, station selection and the export of pairs, on synthetic stations against pandas."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import scorecards
import verify
from regions.grids import PointGrid
from scorecards.figures import subplots
from scorecards.plots.map_view import MapView
from verify.core.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The recipe's keys and the table of six stations on 40 days. `new` lacks its first value."""
    directory, generator = tmp_path_factory.mktemp("stations"), np.random.default_rng(0)
    index = np.arange(6)
    stations = pd.DataFrame(
        {"station": [f"S{i}" for i in index], "lat": 50 + index / 4, "lon": 8 + index % 2}
    )
    stations = stations.assign(elevation=200.0 * index, kind=["coast", "inland"] * 3)
    table = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=40)}).merge(stations, how="cross")
    table["obs"] = generator.normal(280, 1, len(table))
    table["new"] = table.obs + generator.normal(0, 1, len(table)) + table.elevation / 500
    table["old"] = table.obs + generator.normal(0, 2, len(table))
    table.loc[0, "new"] = np.nan
    table.to_csv(path := directory / "table.csv", index=False)
    stations.to_csv(directory / "stations.csv", index=False)
    forecasts = {name: {"path": path, "lead": "24h"} for name in ("new", "old")}
    return {"truth": path, "forecasts": forecasts, "variables": "t2m", "metrics": "bias"}, table.dropna()


def test_station_tables_equal_those_of_pandas_and_link_to_series(network, tmp_path):
    config, table = network
    verify.compare(**config, baseline="old", maps=True, out=tmp_path, workers=1)
    errors = table.new - table.obs
    expected_rmse = (errors**2).groupby(table.station).mean() ** 0.5
    scores, worst, largest = (
        pd.read_csv(tmp_path / f"tables/{name}.csv").query("system == 'new'")
        for name in ("station_scores", "worst_stations", "largest_errors")
    )
    assert scores.rmse.tolist() == pytest.approx(expected_rmse.tolist())
    assert scores[["weight", "elevation"]].to_numpy().T.tolist() == [
        [39] + [40] * 5,
        list(range(0, 1200, 200)),
    ]
    assert worst.station.tolist() == expected_rmse.sort_values(ascending=False).index.tolist()
    expected = table.loc[errors.abs().nlargest(20).index]
    assert largest.station.tolist() == expected.station.tolist()
    assert largest.forecast.tolist() == pytest.approx(expected.new.tolist())
    assert (pd.to_datetime(largest.init) + pd.Timedelta("24h")).tolist() == expected.time.tolist()
    page = (tmp_path / "report.html").read_text("utf-8")
    anchor = re.search(rf'href="#(station-[^"]*)">{worst.station.iloc[0]}<', page)[1]
    figure = re.search(rf'<figure id="{anchor}".*?</figure>', page, re.DOTALL)[0]
    assert f"Station {worst.station.iloc[0]}:" in figure


def test_stations_are_selected_by_elevation_and_by_columns(network):
    config, table = network
    path = config["truth"].with_name("stations.csv")
    regions = {
        "low": {"elevation": [None, 400]},
        "north coast": {
            "station_table": path,
            "where": {"Kind": "Coast"},
            "variable": "lat",
            "at_least": 50.5,
        },
        "kinds": {"station_table": path, "each": "kind", "elevation": [200, None]},
    }
    scores = verify.compare(**config, regions=regions, workers=1).scores.query("system == 'new'")
    selections = {"low": "S0 S1", "north coast": "S2 S4", "coast": "S2 S4", "inland": "S1 S3 S5"}
    expected = {
        name: (table.new - table.obs)[table.station.isin(ids.split())].mean()
        for name, ids in selections.items()
    }
    assert dict(zip(scores.region, scores.value, strict=True)) == pytest.approx(expected)
    with pytest.raises(InputError, match='no kind is "cost"'):
        verify.compare(**config, regions={"a": {"station_table": path, "where": {"kind": "cost"}}})


def test_exported_pairs_are_the_common_sample(network, tmp_path):
    config, table = network
    ensemble = {"path": config["truth"], "lead": "24h", "columns": {"t2m": ["new", "old"]}}
    config = config | {"forecasts": config["forecasts"] | {"ens": ensemble}}
    verify.export_pairs(config, tmp_path / "pairs.parquet")
    rows = pd.read_parquet(tmp_path / "pairs.parquet")
    assert (
        rows[["station", "valid_time"]].to_numpy().tolist() == table[["station", "time"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(rows[["truth", "new", "ens_old", "lat"]], table[["obs", "new", "old", "lat"]])
    verify.export_pairs(config, tmp_path / "pairs.nc")
    dataset = xr.load_dataset(tmp_path / "pairs.nc", group="t2m")
    assert float((dataset["old"] - dataset["truth"]).mean()) == pytest.approx((table.old - table.obs).mean())
    with pytest.raises(InputError, match="exists"):
        verify.export_pairs(config, tmp_path / "pairs.nc")


def test_rows_scored_against_an_own_analysis_are_labelled(network):
    config, _ = network
    analysis = {"path": config["truth"], "columns": {"t2m": "old"}}
    scores = verify.compare(**config, analyses={"new": analysis}, baseline="old", workers=1).scores
    assert dict(zip(scores.system, scores.own_analysis, strict=True)) == {"new": True, "old": False}
    assert "t2m (own analysis)" in scorecards.markdown(scores).replace("\\", "")


def test_world_map_of_stations_labels_each_meridian_in_its_hemisphere():
    view = MapView.from_grid(PointGrid((4,), np.array([0.0, 0, 60, -60]), np.array([0.0, 180, 90, -90])))
    with subplots(**view.subplot_options) as (_, axes):
        view.draw_values(axes[0, 0], np.ones(4))
    labels = [label for label in axes[0, 0].texts if label.get_text().endswith(("E", "W"))]
    assert len(labels) >= 2
    assert all((label.xy[0] > 0) == label.get_text().endswith("E") for label in labels)
