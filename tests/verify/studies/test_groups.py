import numpy as np
import pytest
from builders import make_forecast, make_truth, run_cli
from scipy.signal import lfilter

import verify
from verify.recipe.significance import SignificanceConfig
from verify.significance import tester
from verify.significance.estimates import ScoreEstimate
from verify.studies.groups.disparity import compute_disparity_interval, compute_disparity_ratio

GRID = {"lat": [-10, 10], "lon": [10, 20, 30, 40]}
HALVES = [{"south": {"lat": [-90, 0]}}, {"north": {"lat": [0, 90]}}]
SIDES = [{"west": {"lon": [0, 25]}}, {"east": {"lon": [25, 50]}}]
NOISE = np.random.default_rng(0).standard_normal((2, 120, 2, 4))


def run_groups(new, old=None, regions=HALVES, grid=GRID, strata=(), **settings):
    systems = {"new": make_forecast(new, **grid)} | (
        {} if old is None else {"old": make_forecast(old, **grid)}
    )
    keys = {"regions": regions, "metrics": "rmse", "strata": strata, "studies": {"groups": settings}}
    baseline = None if old is None else "old"
    return verify.compare(truth=make_truth(0 * new, **grid), forecasts=systems, baseline=baseline, **keys)


def test_the_ratio_is_of_skill_with_the_raw_one_beside_it():
    ones = np.ones((12, 2, 4))
    actual = run_groups(ones * [[1], [2]], ones * [[1.25], [2.2]]).studies["groups"]["disparity"].iloc[0]
    assert actual[["ratio", "raw_ratio"]].tolist() == pytest.approx([0.88, 0.5])
    assert (actual["worst_group"], actual["flagged"]) == ("north", False)
    alone = run_groups(ones * [[1], [2]]).studies["groups"]["disparity"].iloc[0]
    assert (alone["worst_group"], alone["ratio"], alone["flagged"]) == ("north", 0.5, True)
    assert compute_disparity_ratio([0.5, 0.36]) == pytest.approx(0.72)


@pytest.mark.slow
def test_a_region_made_worse_fails_the_gate_and_a_harder_climate_does_not(tmp_path, capsys):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "truth: truth.nc\nforecasts: {new: new.nc, old: old.nc}\nbaseline: old\nmetrics: rmse\n"
        f"figures: none\nregions: {HALVES}\nstudies: {{groups: {{gate: true}}}}"
    )
    make_truth(0 * NOISE[0], **GRID).to_netcdf(tmp_path / "truth.nc")
    make_forecast(NOISE[0] * [[2], [1]], **GRID).to_netcdf(tmp_path / "new.nc")
    for climate, status in (([[2], [1]], 0), (1, 3)):
        make_forecast(NOISE[1] * climate, **GRID).to_netcdf(tmp_path / "old.nc")
        assert run_cli("run", recipe, "--out", tmp_path / "out") == status
    assert "south is served worst" in capsys.readouterr().err


def test_an_intersection_shows_what_each_factor_dilutes():
    new = NOISE[0].copy()
    new[59:, 1, 2:] *= 2.5
    by = {"half": ["south", "north"], "side": ["west", "east"]}
    study = run_groups(new, NOISE[1], HALVES + SIDES, strata="season", by=by).studies["groups"]
    actual = study["disparity"].set_index("grouping")
    assert len(actual) == 7
    assert actual["ratio"].idxmin() == "half × side × season"
    assert actual.loc["half × side × season", "worst_group"] == "north & east & MAM"
    worst = study["groups"].set_index("group").loc["north & east & MAM"]
    assert (worst["n_times"], worst["value"]) == (61, pytest.approx(np.sqrt((new[59:, 1, 2:] ** 2).mean())))


@pytest.mark.slow
def test_many_small_groups_with_equal_skill_are_not_flagged():
    grid = {"lat": [0, 1], "lon": np.arange(20)}
    regions = [{f"r{n}": {"lon": [n - 0.1, n + 0.1]}} for n in range(20)]
    actual = []
    for seed in range(20):
        new, old = np.random.default_rng(seed).standard_normal((2, 40, 2, 20))
        actual.append(run_groups(new, old, regions, grid).studies["groups"]["disparity"].iloc[0])
    assert sum(row["flagged"] for row in actual) >= 18
    assert sum(row["ratio_upper"] < 1 for row in actual) <= 2


@pytest.mark.slow
def test_two_groups_with_autocorrelated_errors_are_seldom_flagged():
    noise = lfilter([0.45], [1, -0.9], np.random.default_rng(0).standard_normal((200, 2, 120)))
    test = tester.SignificanceTester(SignificanceConfig(), np.arange(120).astype("M8[D]"))

    def is_flagged(series):
        return compute_disparity_interval(ScoreEstimate.from_series(series), test)[1] < 1

    assert sum(map(is_flagged, noise)) <= 16
    assert sum(map(is_flagged, noise + np.array([[0], [3]]))) >= 150


def test_a_gate_with_too_few_times_fails():
    assert "no ratio by region" in run_groups(NOISE[0, :5], NOISE[1, :5], gate=True).failures[0]


def test_a_table_pools_regions_into_groups(tmp_path):
    table = tmp_path / "income.csv"
    table.write_text("Region;Income\nR10;low\nr20;low \nr30;high\nr40;\nAtlantis;high\n", "utf-8-sig")
    regions = [{f"r{lon}": {"lon": [lon - 1, lon + 1]}} for lon in GRID["lon"]]
    study = run_groups(NOISE[0], regions=regions, by={"income": table}).studies["groups"]
    expected = {"low": (NOISE[0, ..., :2] ** 2).mean() ** 0.5, "high": (NOISE[0, ..., 2] ** 2).mean() ** 0.5}
    assert study["groups"].set_index("group")["value"].to_dict() == pytest.approx(expected)
    assert "Atlantis" in study.sentences[-1]
    table.write_text("region,income\nr10,low\nr10,high\n")
    with pytest.raises(verify.InputError, match="in both low and high"):
        run_groups(NOISE[0], regions=regions, by={"income": table})


@pytest.mark.slow
def test_countries_are_grouped_by_name_or_code(real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("CARTOPY_DATA_DIR", str(real_data / "naturalearth"))
    table = tmp_path / "income.csv"
    table.write_text("country,income\nDEU,high\nPL,high\nNiger,low\n")
    # Niger and Chad, then Germany and Poland.
    grid, errors = {"lat": [17, 52], "lon": [10, 20]}, np.tile([[3.0, 9], [1, 1]], (12, 1, 1))
    study = run_groups(errors, regions="countries", grid=grid, by={"income": table}).studies["groups"]
    assert study["groups"].set_index("group")["value"].to_dict() == pytest.approx({"high": 1, "low": 3})
    assert "no group: Chad" in study.sentences[-1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"regions": "all"}, "no two groups"),
        ({"by": {"half": ["south", "nort"]}}, 'Did you mean "north"'),
        ({"leads": "2d"}, 'has no "48h"'),
    ],
)
def test_groups_that_do_not_exist_are_refused(keys, message):
    with pytest.raises(verify.InputError, match=message):
        run_groups(NOISE[0], **keys)
