import numpy as np
import pytest
import xarray as xr
from batches import assert_equals_fresh_run, write_archive, write_recipe
from builders import make_archive, run_cli

import verify
from verify.engine.blocks import estimate_read_bytes
from verify.engine.runner import build_jobs
from verify.engine.shards import Shard
from verify.recipe.loading import make_recipe


def test_shards_cover_each_case_once_with_equal_bytes(tmp_path):
    truth, forecasts = make_archive(inits=20, members=9)
    # The second variable has a tenth of the bytes of the first.
    truth["u"] = truth.t.isel(level=0, drop=True)
    for forecast in forecasts.values():
        forecast["u"] = forecast.t.isel(level=0, member=0, drop=True)
    jobs = build_jobs(make_recipe({"truth": truth, "forecasts": forecasts}, tmp_path))
    shard_masks = [Shard(number, 7).select_cases(jobs) for number in range(1, 8)]
    for job_masks in zip(*shard_masks, strict=True):
        assert (np.sum(job_masks, axis=0) == 1).all()
    sizes = [sum(map(estimate_read_bytes, jobs, masks)) for masks in shard_masks]
    assert sum(sizes) == 20 * 3 * 84 * 4 * (2 * 19 + 3)
    assert max(sizes) - min(sizes) <= 2 * 19 * 84 * 4


@pytest.mark.slow
def test_a_missing_shard_is_named_and_a_partial_report_is_marked(tmp_path, capsys):
    recipe, out = write_archive(tmp_path), tmp_path / "out"
    for number in (1, 4):
        assert run_cli("run", recipe, "--out", out, "--shard", f"{number}/4") == 0
    assert run_cli("report", out) == 2
    assert "shards 2-3 of 4 are missing" in capsys.readouterr().err
    assert [path.name for path in out.iterdir()] == ["sums"]
    assert run_cli("status", out) == 0
    status = capsys.readouterr().out
    assert all(words in status for words in ("50% of", "done:        1,4 of 4", "not started: 2-3 of 4"))

    assert run_cli("report", out, "--partial") == 0
    assert "shards 2-3 of 4 are missing" in (out / "report.html").read_text()
    assert "shards 2-3 of 4 are missing" in (out / "scores.csv").read_text()
    assert set(verify.report(out, partial=True).scores.n_times) == {6}

    for number in (2, 3):
        verify.run_shard(recipe, out, f"{number}/4")
    assert_equals_fresh_run(verify.report(out).scores, recipe)
    assert "are missing" not in (out / "report.html").read_text()
    assert run_cli("status", out) == 0
    assert "The report is up to date" in capsys.readouterr().out


def shift_truth(directory):
    truth = xr.load_dataset(directory / "truth.nc")
    truth.copy(data={"t": truth.t.values + 1}).to_netcdf(directory / "truth.nc")


@pytest.mark.parametrize(
    "change", [shift_truth, lambda directory: write_recipe(directory, regions=["tropics"])]
)
@pytest.mark.slow
def test_shards_from_before_a_change_do_not_count(tmp_path, change):
    recipe, out = write_archive(tmp_path), tmp_path / "out"
    for number in (1, 2):
        verify.run_shard(recipe, out, f"{number}/2")
    change(tmp_path)
    verify.run_shard(recipe, out, "1/2")
    with pytest.raises(verify.InputError, match=r"shard 2 of 2 is missing\. Not all shards saw the same"):
        verify.report(out, run="latest")


@pytest.mark.slow
def test_more_shards_than_chunks(tmp_path):
    truth, forecasts = make_archive(inits=2, leads=1)
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    for number in range(1, 7):
        verify.run_shard(write_recipe(tmp_path), tmp_path / "out", f"{number}/6")
    assert set(verify.report(tmp_path / "out").scores.query("metric == 'rmse'").n_times) == {2}


@pytest.mark.parametrize("text", ["0/4", "5/4", "1", "1/0", "a/b", "1/99999"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(verify.InputError, match="Write it like 3/8"):
        Shard.from_text(text)


def test_shards_agree_on_sources_that_have_no_stable_fingerprint(tmp_path):
    truth, forecasts = make_archive()
    recipe = make_recipe({"truth": truth, "forecasts": forecasts, "baseline": "old"}, tmp_path)
    for number in (1, 2):
        verify.run_shard(recipe, tmp_path, f"{number}/2")
    assert_equals_fresh_run(verify.report(tmp_path).scores, recipe)
