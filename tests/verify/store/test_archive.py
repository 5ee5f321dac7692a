"""Stored sums outlive their inputs, and any period of them equals one run over all the fields."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from archives import DailyInputs, assert_same_scores, skip_output_files  # noqa: F401
from batches import ROOT
from builders import run_cli

import verify
from verify.engine import incremental
from verify.engine.incremental import compute_batch, get_job_cases
from verify.engine.runner import build_jobs
from verify.recipe.loading import load_recipe
from verify.scoring.maps.tile_reader import load_tiles_by_lead
from verify.store.appending import append_sums

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_output_files")]


@pytest.fixture
def inputs(tmp_path):
    return DailyInputs(tmp_path)


def list_note_texts(result, code):
    return [note.text for note in result.notes if note.code == code]


def test_purged_runs_with_a_later_region_and_metric_equal_one_run(inputs):
    later = {"regions": ["tropics", "global"], "metrics": ["rmse", {"csi": {"thresholds": [270]}}]}
    for start in range(0, 12, 2):
        inputs.write_days(range(max(start - 1, 0), start + 2))
        result = inputs.run_recipe(**(later if start >= 6 else {}))
    assert set(result.scores.n_times) == {3}
    inputs.write_days([])
    result = verify.report(inputs.out, period="all")
    whole = "region == 'global' and metric == 'rmse'"
    assert_same_scores(result.scores.query(whole), inputs.score_fields().scores)
    recent = inputs.score_fields(period=["2020-01-06", "2020-01-12"], **later).scores
    assert_same_scores(
        result.scores.query(f"not ({whole})"), recent.query(f"not ({whole})"), ["value", "n_times"]
    )
    assert 'region "tropics"' in list_note_texts(result, "partly_stored")[0]


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [("last 5d", "2020-01-08", "2020-01-12"), (["2020-01-03", "2020-01-09"], "2020-01-03", "2020-01-09")],
)
def test_a_run_with_a_period_completes_it_from_the_store(inputs, period, first, last):
    inputs.run_days(range(8))
    inputs.write_days(range(8, 12))
    result = inputs.run_recipe(period=period)
    assert_same_scores(result.scores, inputs.score_fields(period=[first, last]).scores)
    stored_count = 1 if period == "last 5d" else 6
    assert result.activity[1].startswith(
        f"{stored_count} of {result.scores.n_times[0]} initial times have no inputs"
    )
    assert_same_scores(verify.report(inputs.out).scores, result.scores)


def test_a_period_by_valid_time_selects_other_initial_times_for_each_lead(inputs):
    inputs.run_days(range(6))
    inputs.write_days(range(6, 12))
    scores = inputs.run_recipe(period=["valid 2020-01-05", "2020-01-09"]).scores
    for lead, period in (("24h", ["2020-01-04", "2020-01-08"]), ("48h", ["2020-01-03", "2020-01-07"])):
        expected = inputs.score_fields(period=period, leads=lead).scores
        assert_same_scores(scores[scores.lead == lead], expected, ["value", "n_times"])


def test_a_run_whose_inputs_are_all_gone_needs_a_period(inputs):
    expected = inputs.run_days(range(12)).scores
    inputs.write_days([])
    with pytest.raises(verify.InputError, match="--period all"):
        inputs.run_recipe()
    assert_same_scores(inputs.run_recipe(period="all").scores, expected)
    with pytest.raises(verify.InputError, match="differs from theirs in regions"):
        inputs.run_recipe(period="all", regions=["tropics"])


def test_a_system_without_files_is_taken_from_the_store_where_its_sample_agrees(inputs):
    inputs.run_days(range(12), systems=["old"])
    inputs.truth["t"].values[5] += 1  # verifies the 24 h forecast of day 5 and the 48 h forecast of day 4
    inputs.forecasts["new"]["t"].values[8, 0, :, 0, 3, 3] = np.nan
    inputs.write_days(range(12), systems=["new"])
    result = inputs.run_recipe(gates={"metrics": "rmse", "margin": "50%"})
    assert result.activity[-1].endswith("their files are gone: old.")
    counts = result.scores.groupby(["lead", "level"]).n_times.unique().map(list).to_dict()
    assert counts == {("24h", 500): [10], ("24h", 850): [11], ("48h", 500): [11], ("48h", 850): [11]}
    assert list_note_texts(result, "cases_unmatched")[0].startswith("5 of 48 fields")
    missing = result.completeness.query("system == 'new' and lead == '48h'").missing
    np.testing.assert_allclose(missing, 1 / 12)
    assert result.gates.rule.str.contains("missing").all()
    inputs.forecasts = {name: data.drop_isel(init=3) for name, data in inputs.forecasts.items()}
    expected = inputs.score_fields(leads="48h").scores
    assert_same_scores(result.scores.query("lead == '48h'"), expected, ["value"])


def test_a_new_system_is_summed_where_the_other_has_only_stored_sums(inputs):
    inputs.run_days(range(12), systems=["old"])
    inputs.write_days(range(12))
    for path in sorted((inputs.directory / "old").iterdir())[:7]:
        path.unlink()
    assert set(inputs.run_recipe().scores.n_times) == {5}
    assert_same_scores(inputs.run_recipe(period="all").scores, inputs.score_fields().scores)


def test_moved_inputs_and_removed_regions_are_not_summed_again(inputs, monkeypatch):
    inputs.run_days(range(6), regions=["tropics", "global"])
    inputs.run_days(range(6, 12), regions=["tropics", "global"])
    monkeypatch.setattr(incremental, "reduce_sample", lambda *_: pytest.fail("a field is summed again"))
    for name in ("truth", "new"):
        shutil.move(inputs.directory / name, inputs.directory / f"moved-{name}")
    paths = {"truth": "moved-truth", "forecasts": {"new": "moved-new", "old": "old"}}
    result = inputs.run_recipe(period="all", **paths)
    assert result.activity[0] == "Summed 0 fields, and reused the stored sums of 48."
    monkeypatch.undo()
    assert_same_scores(result.scores, inputs.score_fields().scores)


def test_the_sums_of_another_path_are_combined_only_on_request(inputs):
    inputs.run_days(range(6))
    inputs.write_days(range(6, 12))
    shutil.move(inputs.directory / "new", inputs.directory / "other")
    config = {"forecasts": {"new": "other", "old": "old"}, "period": "all"}
    result = inputs.run_recipe(**config)
    assert set(result.scores.n_times) == {6}
    assert "--same-source new" in list_note_texts(result, "stored_sums_excluded")[0]
    assert_same_scores(verify.report(inputs.out, same_source="new").scores, inputs.score_fields().scores)


@pytest.mark.parametrize("change", ["units", "version"])
def test_sums_of_another_definition_are_never_combined(inputs, monkeypatch, change):
    inputs.run_days(range(6))
    if change == "version":
        monkeypatch.setattr("verify.metrics.base.Statistic.version", 2)
    config = {"units": {"t": "degC"}} if change == "units" else {}
    inputs.run_days(range(6, 12), **config)
    assert set(verify.report(inputs.out, period="all").scores.n_times) == {6}


def test_the_newest_sums_of_a_rewritten_forecast_count(inputs):
    inputs.run_days(range(8))
    inputs.forecasts["new"]["t"].values[4:] += 1
    inputs.run_days(range(4, 10))
    inputs.run_days(range(10, 12))
    assert_same_scores(verify.report(inputs.out, period="all").scores, inputs.score_fields().scores)


def test_maps_reach_the_tiles_of_all_runs(inputs, monkeypatch):
    monkeypatch.setattr("verify.engine.tile_planning.MAX_BATCHES", 2)
    for start in (0, 2, 4, 6, 8):
        inputs.run_days(range(start, start + 4), maps={"leads": "2d", "sections": False})
    result = verify.report(inputs.out, period="all")
    (tiles,) = load_tiles_by_lead(result.store, result.store.manifest.variables[0], result.recipe).values()
    (sums,) = tiles.iter_point_sums(0)
    errors = inputs.forecasts["new"].t.values[:, 1, :, 0].mean(axis=1) - inputs.truth.t.values[2:14, 0]
    np.testing.assert_allclose(sums.sum(axis=0)[2], (errors**2).sum(axis=0).ravel(), rtol=1e-3)


def test_figures_load_one_lead_and_level_of_the_archive(inputs):
    inputs.run_days(range(6))
    inputs.run_days(range(6, 12))
    store = verify.report(inputs.out, period="all").store
    (variable,) = store.manifest.variables
    subset = variable.model_copy(update={"leads": variable.leads[1:], "levels": variable.levels[:1]})
    actual, expected = (store.load_sums(item).sums["new", "Errors()"].squared for item in (subset, variable))
    np.testing.assert_array_equal(actual, expected[:, 1:, :1])


def test_a_released_store_is_continued_by_later_runs(tmp_path):
    output_directory = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "out")
    times, space = (
        pd.date_range("2020-01-13", periods=4),
        {axis: (axis, [0.0, 1.0], {"units": "km"}) for axis in "yx"},
    )
    truth = xr.Dataset(
        {"t": (("time", "y", "x"), np.zeros((4, 2, 2)), {"units": "K"})}, {"time": times} | space
    )
    truth.to_netcdf(tmp_path / "truth.nc")
    forecast = truth.isel(time=slice(3)).rename(time="init").expand_dims(lead=[pd.Timedelta(days=1)], axis=1)
    for name in ("new", "old"):
        forecast.copy(data={"t": forecast.t.values + 2}).to_netcdf(tmp_path / f"{name}.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("truth: truth.nc\nforecasts: {new: new.nc, old: old.nc}\nmetrics: [bias]")
    scores = verify.run(recipe, output_directory, period="all", same_source=["truth", "new", "old"]).scores
    # The fixture's 12 days have the errors n / 10 and n / 5.
    assert scores.value.tolist() == pytest.approx([(7.8 + 6) / 15, (15.6 + 6) / 15])


def test_appended_sums_of_separate_systems_and_times_equal_one_run(inputs):
    inputs.write_days(range(12))
    for system, period in (
        ("new", "2020-01"),
        ("old", ["2020-01-01", "2020-01-08"]),
        ("old", ["2020-01-06", "2020"]),
    ):
        recipe = load_recipe(inputs.write_recipe([system], period=period))
        (job,) = build_jobs(recipe)
        cases = get_job_cases(job, np.flatnonzero(job.pair.schedule.is_paired))
        append_sums(inputs.out, recipe, [(job.metadata, compute_batch(job, cases, [system]))])
    assert_same_scores(verify.report(inputs.out, baseline="old").scores, inputs.score_fields().scores)


def test_a_new_station_file_costs_only_its_own_times(tmp_path, monkeypatch):
    def write_day(day):
        for name, lead in (("truth", ""), ("model", ",24")):
            header = "time,station,t" if name == "truth" else "init,lead_hours,station,t"
            date = f"2020-01-{day + (name == 'truth'):02}"
            rows = [
                f"{date}{lead},{station},{day + index * len(name) + bool(lead)}"
                for index, station in enumerate("ab")
            ]
            (tmp_path / f"{name}-{day}.csv").write_text("\n".join([header, *rows]))

    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("truth: truth-*.csv\nforecasts: {model: model-*.csv}\nmetrics: [bias]")
    for day in (1, 2, 3):
        write_day(day)
    verify.run(recipe, tmp_path / "out", workers=1)
    write_day(4)
    for name in ("truth", "model"):
        (tmp_path / f"{name}-1.csv").unlink()
    read_counts, read_sample = [], incremental.read_case_sample
    monkeypatch.setattr(
        incremental,
        "read_case_sample",
        lambda job, cases, *rest: read_counts.append(len(cases)) or read_sample(job, cases, *rest),
    )
    scores = verify.run(recipe, tmp_path / "out", workers=1, period="all").scores
    assert read_counts == [1]
    assert (scores.value.item(), scores.n_times.item()) == (1, 4)


def test_the_commands_list_and_report_the_archive_without_changing_it(inputs, monkeypatch, capsys):
    inputs.run_days(range(6))
    inputs.run_days(range(6, 12))
    monkeypatch.undo()

    def list_files():
        return {path: path.stat().st_mtime_ns for path in inputs.out.rglob("*")}

    before, other = list_files(), inputs.directory / "other"
    assert run_cli("report", inputs.out, "--out", other, "--period", "last 9d") == 0
    assert set(pd.read_csv(other / "scores.csv").n_times) == {9}
    assert run_cli("status", inputs.out) == 0
    assert run_cli("prune", inputs.out, "--system", "old", "--dry-run") == 0
    assert run_cli("report", inputs.out, "--out", other, "--period", "2019") == 2
    assert list_files() == before
    output = capsys.readouterr()
    assert "new: 2020-01-01 00:00 to 2020-01-12 00:00, 12 initial times of t" in output.out
    assert "Would discard the sums of 48 fields of old." in output.out
    assert "range from 2020-01-01 00:00 to 2020-01-12 00:00" in output.err
