"""Scores at each point: their values, their significance and their storage."""

import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import DAY, make_archive, make_forecast, make_truth, save_archive

import verify
from verify.engine import incremental, map_tiles
from verify.reporting import map_sections
from verify.scoring.maps import tile_reader
from verify.scoring.maps.point_scores import compute_point_scores
from verify.store import writer as writing

MAPS = "maps: {leads: 2d, levels: 850}\n"
MAP, SECTION = "maps/t-at-850-hpa-48h.nc", "maps/t-zonal-means-48h.nc"


@pytest.fixture
def disable_drawing(monkeypatch):
    monkeypatch.setattr(map_sections.MapSectionBuilder, "_iter_pictures", lambda *_: [])


@pytest.fixture
def computed_tiles(monkeypatch):
    """Record the tiles that are computed."""
    tiles = []
    monkeypatch.setattr(
        incremental, "compute_tile", lambda job, tile: tiles.append(tile) or map_tiles.compute_tile(job, tile)
    )
    return tiles


def compute_errors(truth, forecast):
    mean_forecast = forecast.t.sel(lead=2 * DAY).astype(float).mean("member", skipna=False)
    return mean_forecast - truth.t.sel(time=mean_forecast.init + 2 * DAY)


def assert_scores(actual, errors, dims, weights=None):
    def compute_mean(values):
        return (values if weights is None else values.weighted(weights)).mean(dims).to_numpy()

    rmse = {name: np.sqrt(compute_mean(error**2)) for name, error in errors.items()}
    for name, error in errors.items():
        np.testing.assert_allclose(actual.bias.sel(system=name), compute_mean(error), rtol=1e-12, atol=1e-12)
        np.testing.assert_allclose(actual.rmse.sel(system=name), rmse[name], rtol=1e-12)
    improvement = 100 * (1 - rmse["new"] / rmse["old"])
    np.testing.assert_allclose(actual.improvement.sel(system="new"), improvement, atol=1e-10)


@pytest.mark.slow
def test_maps_and_sections_are_of_the_common_sample(tmp_path, monkeypatch):
    for module in (map_tiles, tile_reader):
        monkeypatch.setattr(module, "POINTS_PER_SLAB", 50)
    truth, forecasts = make_archive(inits=70)
    forecasts["old"].t[:30, :, 1, :, 2, 3] = truth.t[:, :, 4, 5] = np.nan
    maps = {"leads": "2d", "levels": 850}
    verify.compare(truth=truth, forecasts=forecasts, baseline="old", maps=maps, out=tmp_path)
    errors = {name: compute_errors(truth, forecast) for name, forecast in forecasts.items()}
    errors["new"] = errors["new"].where(errors["old"].notnull())
    actual = xr.load_dataset(tmp_path / MAP)
    assert_scores(actual, {name: error.sel(level=850) for name, error in errors.items()}, "init")
    assert_scores(xr.load_dataset(tmp_path / SECTION), errors, ["init", "lon"])
    assert (actual.weight[0, 2, 3], actual.weight[0, 4, 5], actual.weight[0, 0, 0]) == (40, 0, 70)
    assert (actual.initial_times, actual.batches, actual.rmse.units) == (70, 24, "K")
    assert len(list(tmp_path.glob("sums/map-*"))) == 24
    assert len(list(tmp_path.glob("figures/map-*.png"))) == 2


@pytest.mark.slow
def test_a_click_on_a_cell_shows_the_map_of_the_nearest_lead(tmp_path, browser):
    recipe = save_archive(tmp_path, "metrics: mae\nmaps: {leads: [1d, 4d], sections: false}\n", leads=4)
    rows = verify.run(recipe, tmp_path / "out").scores.query("system == 'new'")
    page = browser.new_page()
    page.goto((tmp_path / "out/report.html").as_uri())
    shown = []
    for level, hours in ((500, 48), (500, 72), (850, 48)):
        (row,) = rows[(rows.level == level) & (rows.lead_hours == hours)].index
        page.click(f'#card [data-row="{row}"]')
        shown.append(page.locator("#detail [data-name]").evaluate_all("all => all.map(e => e.dataset.name)"))
    page.close()
    assert shown == [["figures/map-t-at-500-hpa-24h.png"], ["figures/map-t-at-500-hpa-96h.png"], []]


@pytest.mark.slow
def test_case_weights_and_own_analyses_hold_for_maps(tmp_path, disable_drawing):
    truth, forecasts = make_archive()
    analysis, inits = truth.copy(data={"t": truth.t.values + np.float32(2)}), forecasts["new"].init
    weights = xr.DataArray(np.arange(12.0), {"init": inits})
    verify.compare(
        truth=truth,
        forecasts=forecasts,
        baseline="old",
        analyses={"old": analysis},
        case_weights={str(time): weight for time, weight in weights.to_series().items()},
        maps={"leads": "2d"},
        out=tmp_path,
    )
    errors = {
        "new": compute_errors(truth, forecasts["new"]),
        "old": compute_errors(analysis, forecasts["old"]),
    }
    assert_scores(xr.load_dataset(tmp_path / SECTION), errors, ["init", "lon"], weights)


@pytest.mark.slow
def test_shards_blocks_and_a_restart_give_the_same_maps(
    tmp_path, monkeypatch, disable_drawing, computed_tiles
):
    recipe = save_archive(tmp_path, MAPS, inits=40)
    verify.run(recipe, tmp_path / "whole")
    for shard in ("3/3", "1/3", "1/3", "2/3"):
        verify.run_shard(recipe, tmp_path / "shards", shard, workers=2, memory="100kB")
    assert len(computed_tiles) == 2 * 20

    def interrupt_tile(job, tile, compute_tile=incremental.compute_tile):
        if len(computed_tiles) >= 47:
            raise KeyboardInterrupt
        return compute_tile(job, tile)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(incremental, "compute_tile", interrupt_tile)
        verify.run(recipe, tmp_path / "resumed", workers=1)
    assert 0 < len(list(tmp_path.glob("resumed/sums/map-*"))) < 20
    verify.run(recipe, tmp_path / "resumed")
    for path in tmp_path.glob("*.nc"):
        path.unlink()
    verify.report(tmp_path / "shards")
    for name in (MAP, SECTION):
        whole, *others = (xr.load_dataset(tmp_path / out / name) for out in ("whole", "shards", "resumed"))
        assert all(whole.identical(other) for other in others)


@pytest.mark.slow
def test_a_batch_is_released_once_it_is_stored(tmp_path, monkeypatch, disable_drawing):
    outcomes, live_counts, add = [], [], writing.ShardWriter.add_result

    def track_result(writer, key, outcome, size):
        outcomes.append(weakref.ref(outcome))
        live_counts.append(sum(earlier() is not None for earlier in outcomes))
        add(writer, key, outcome, size)

    monkeypatch.setattr(writing.ShardWriter, "add_result", track_result)
    verify.run(save_archive(tmp_path, MAPS), tmp_path / "out", workers=1)
    assert len(live_counts) > 12
    assert max(live_counts) <= 2


@pytest.mark.slow
def test_only_changed_or_damaged_batches_are_summed_again(tmp_path, disable_drawing, computed_tiles):
    recipe, out = save_archive(tmp_path, MAPS), tmp_path / "out"
    recipe.write_text(recipe.read_text().replace("new.nc", "new-*.nc"))
    truth, forecasts = make_archive()
    new = forecasts["new"]
    new.isel(init=slice(10)).to_netcdf(tmp_path / "new-1.nc")
    new.isel(init=slice(10, None)).to_netcdf(tmp_path / "new-2.nc")
    verify.run(recipe, out)
    damaged = next(out.glob("sums/map-*"))
    damaged.write_bytes(damaged.read_bytes()[:1000] + bytes(8) + damaged.read_bytes()[1008:])
    with pytest.raises(verify.InputError, match=f"{damaged.name} is damaged"):
        verify.report(out)
    verify.run(recipe, out)
    assert len(computed_tiles) == 12 + 1

    new.t[10:] += 3
    new.isel(init=slice(10, None)).to_netcdf(tmp_path / "new-2.nc")
    verify.run(recipe, out)
    assert (len(computed_tiles), len(list(out.glob("sums/map-*")))) == (12 + 1 + 2, 12 + 2)
    errors = {name: compute_errors(truth, forecast) for name, forecast in forecasts.items()}
    assert_scores(xr.load_dataset(out / SECTION), errors, ["init", "lon"])

    recipe.write_text(recipe.read_text().replace(MAPS, ""))
    verify.run(recipe, out)
    assert not list(out.glob("maps/*"))


@pytest.mark.slow
def test_a_report_of_another_period_and_baseline_keeps_whole_batches(tmp_path, disable_drawing):
    verify.run(save_archive(tmp_path, MAPS, inits=40), tmp_path / "out")
    verify.report(tmp_path / "out", period=["2020-01-02", "2020-01-30"], baseline="new")
    truth, forecasts = make_archive(inits=40)
    swapped = zip(("old", "new"), forecasts.values(), strict=True)
    errors = {name: compute_errors(truth, forecast).isel(init=slice(2, 30)) for name, forecast in swapped}
    actual = xr.load_dataset(tmp_path / "out" / SECTION)
    assert actual.period == "2020-01-03 00:00 to 2020-01-30 00:00"
    assert_scores(actual.assign_coords(system=["old", "new"]), errors, ["init", "lon"])


def test_a_true_gain_is_significant_and_false_discoveries_are_controlled():
    rng = np.random.default_rng(0)
    errors = rng.standard_normal((2, 128, 2000))
    for time in range(1, 128):
        errors[:, time] = 0.6 * errors[:, time - 1] + 0.8 * errors[:, time]
    errors[0, :, :200] *= 0.3
    errors[1, :, 200:400] += 2
    rows = [(values**power).reshape(32, 4, -1).sum(axis=1) for values in errors for power in (0, 1, 2)]
    actual = compute_point_scores([np.stack(rows, axis=1)], 4, ["new", "old"], "old", "benjamini-hochberg")
    gains, biases = actual.improvement_q_value.values[0] <= 0.05, actual.bias_q_value.values[1] <= 0.05
    assert min(gains[:400].mean(), biases[200:400].mean()) > 0.7
    assert gains[400:].sum() <= 0.05 * gains.sum()
    assert biases.sum() - biases[200:400].sum() <= 0.05 * biases.sum()
    few = compute_point_scores([np.stack(rows, axis=1)[:9]], 4, ["new", "old"], "old", "none")
    assert few.improvement.count() == 2000
    assert few.improvement_p_value.count() == few.bias_p_value.count() == 0


def test_equal_systems_are_significant_no_more_often_in_long_batches():
    errors = np.random.default_rng(1).standard_normal((2, 384, 3000))
    for time in range(1, 384):
        errors[:, time] = 0.6 * errors[:, time - 1] + 0.8 * errors[:, time]
    rows = [(values**power).reshape(32, 12, -1).sum(axis=1) for values in errors for power in (0, 1, 2)]
    actual = compute_point_scores([np.stack(rows, axis=1)], 12, ["new", "old"], "old", "none")
    for p in (actual.improvement_p_value[0], actual.bias_p_value):
        assert 0.025 < (p < 0.05).mean() < 0.06


@pytest.mark.slow
def test_a_dry_grid_with_no_coordinates_and_no_baseline_is_drawn(tmp_path):
    zeros = np.zeros((12, 3, 4))
    verify.compare(truth=make_truth(zeros), forecasts={"$a$": make_forecast(zeros)}, maps=True, out=tmp_path)
    actual = xr.load_dataset(tmp_path / "maps/t-24h.nc")
    assert (actual.rmse.dims, actual.rmse.max().item()) == (("system", "y", "x"), 0)
    assert not (actual.bias_q_value < 1).any()
    assert (tmp_path / "figures/map-t-24h.png").exists()


def test_soundings_are_averaged_in_bands(tmp_path, disable_drawing):
    rows = pd.MultiIndex.from_product(
        [pd.date_range("2020-01-01", periods=3), [500, 850], [10, 11, 50, 52]], names=["time", "level", "lat"]
    ).to_frame(index=False)
    rows.assign(station=rows.lat, lon=0, obs=0, fc=rows.lat + rows.level).to_csv(
        tmp_path / "t.csv", index=False
    )
    model = {"path": tmp_path / "t.csv", "lead": "48h"}
    verify.compare(
        truth=tmp_path / "t.csv", forecasts={"model": model}, variables="t", maps="t", out=tmp_path
    )
    assert xr.load_dataset(tmp_path / SECTION).bias.values.tolist() == [[[510.5, 551], [860.5, 901]]]


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        ("[tt]", '"tt" is not a variable'),
        ("{leads: 5d}", "120h. Valid values: 24h"),
        ("{levels: 700}", "500"),
    ],
)
def test_an_invalid_map_selection_is_refused_before_summing(tmp_path, maps, message):
    with pytest.raises(verify.InputError, match=message):
        verify.check(save_archive(tmp_path, f"maps: {maps}\n"))


def test_directions_and_unscored_variables_are_not_mapped(tmp_path, disable_drawing):
    truth, forecast = (
        data.assign(wind_direction=data.t, q=data.t) for data in (make_truth([1]), make_forecast([2]))
    )
    metrics = [{"rmse": {"variables": ["t", "wind_direction"]}}]
    keys = {"truth": truth, "forecasts": {"model": forecast}, "metrics": metrics}
    verify.compare(**keys, maps=True, out=tmp_path)
    assert [path.name for path in tmp_path.glob("maps/*")] == ["t-24h.nc"]
    with pytest.raises(verify.InputError, match="cannot be mapped: the metric treats 359"):
        verify.compare(**keys, maps="wind_direction")


@pytest.mark.slow
def test_a_run_without_maps_loads_nothing_to_draw_them():
    code = (
        "import sys, verify.api; sys.exit('cartopy' in sys.modules or 'verify.scoring.maps' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
