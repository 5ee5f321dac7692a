"""No command loses stored results, or mixes those of two runs."""

import json
import multiprocessing
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from batches import ROOT, count_reads, write_archive, write_recipe
from builders import run_cli

import verify
from verify.reporting import map_sections
from verify.store.parts import read_part

requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")
SHORT_PERIOD = ["2020-01-01", "2020-01-04"]


@pytest.fixture
def output_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(map_sections.MapSectionBuilder, "_iter_pictures", lambda *_: [])
    write_archive(tmp_path, gaps=False)
    return tmp_path / "out"


def run_recipe(output_directory, shard=None, **config):
    recipe = write_recipe(output_directory.parent, **{"metrics": ["rmse"]} | config)
    if shard:
        return verify.run_shard(recipe, output_directory, shard, workers=1)
    return verify.run(recipe, output_directory, workers=1)


def read_fingerprints(output_directory):
    parts = map(read_part, output_directory.glob("sums/part-*"))
    return {
        fingerprint
        for part in parts
        for fingerprints in part.fingerprints.values()
        for fingerprint in fingerprints.tolist()
    }


def read_files(output_directory, pattern):
    return {path.read_bytes() for path in output_directory.glob(pattern)}


def shift_truth(directory):
    truth = xr.load_dataset(directory / "truth.nc")
    truth.copy(data={"t": truth.t.values + 1}).to_netcdf(directory / "truth.nc")


@pytest.mark.parametrize("change", ["regions", "units", "version", "truth", "period"])
@pytest.mark.slow
def test_a_later_run_keeps_the_sums_tiles_and_report_of_an_earlier_one(output_directory, monkeypatch, change):
    maps = {"leads": "2d", "sections": False}
    expected = run_recipe(output_directory, maps=maps).scores
    fingerprints, tiles = read_fingerprints(output_directory), read_files(output_directory, "sums/map-*")
    (map_path,) = output_directory.glob("maps/*")
    expected_map = xr.load_dataset(map_path)
    if change == "version":
        monkeypatch.setattr("verify.metrics.base.Statistic.version", 2)
    elif change == "truth":
        shift_truth(output_directory.parent)
    config = {"regions": ["tropics"], "units": {"t": "degC"}, "period": SHORT_PERIOD}
    run_recipe(output_directory, maps=maps, **{key: config[key] for key in config if key == change})
    assert read_fingerprints(output_directory) >= fingerprints
    assert read_files(output_directory, "sums/map-*") >= tiles
    for path in output_directory.parent.glob("*.nc"):
        path.unlink()
    pd.testing.assert_frame_equal(verify.report(output_directory, run=1).scores, expected)
    xr.testing.assert_identical(xr.load_dataset(map_path), expected_map)


@pytest.mark.slow
def test_compaction_keeps_rows_that_the_current_run_does_not_use(output_directory, monkeypatch):
    monkeypatch.setattr("verify.store.compaction.MAX_SMALL_FILES", 0)
    expected = run_recipe(output_directory, period=SHORT_PERIOD).scores
    shutil.copy(output_directory.parent / "new.nc", output_directory.parent / "other.nc")
    forecasts = {"new": "other.nc", "old": "old.nc"}
    for number in (1, 2, 3):
        run_recipe(output_directory, f"{number}/3", forecasts=forecasts)
    fingerprints, part_count = (
        read_fingerprints(output_directory),
        len(list(output_directory.glob("sums/part-*"))),
    )
    verify.report(output_directory)
    assert len(list(output_directory.glob("sums/part-*"))) == 3 < part_count  # two systems, and aliases
    assert read_fingerprints(output_directory) == fingerprints
    pd.testing.assert_frame_equal(verify.report(output_directory, run=1).scores, expected)


@pytest.mark.slow
def test_a_growing_period_keeps_one_record_and_one_set_of_tiles(output_directory, monkeypatch):
    monkeypatch.setattr("verify.engine.tile_planning.MAX_BATCHES", 2)
    for last_day in ("2020-01-04", "2020-01-08", "2020-01-08"):
        run_recipe(output_directory, period=["2020-01-01", last_day], maps={"leads": "2d"})
    assert [path.name for path in output_directory.glob("sums/run-*")] == ["run-000002.npz"]
    assert len(list(output_directory.glob("sums/map-*"))) == 2


@pytest.mark.slow
def test_fits_and_case_fields_outlive_a_change_of_the_inputs(output_directory, monkeypatch):
    monkeypatch.setattr("verify.reporting.case_studies.build_case_sections", lambda *_: [])
    config = {"metrics": [{"csi": {"thresholds": ["p90"]}}], "figures": {"cases": ["heaviest"]}}
    run_recipe(output_directory, **config)
    fits, cases = read_files(output_directory, "sums/fit-*"), read_files(output_directory, "cases/*")
    assert fits and cases
    shift_truth(output_directory.parent)
    run_recipe(output_directory, **config)
    assert read_files(output_directory, "sums/fit-*") > fits
    assert read_files(output_directory, "sums/case-*") == cases


@pytest.mark.parametrize("event", ["shard", "other shard", "read error", "study error", "empty manifest"])
@pytest.mark.slow
def test_the_last_complete_run_stays_reportable(output_directory, monkeypatch, event):
    expected = run_recipe(output_directory).scores
    if event.endswith("shard"):
        run_recipe(output_directory, "1/3", **({} if event == "shard" else {"regions": ["tropics"]}))
    elif event == "read error":
        count_reads(monkeypatch, lambda segment: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_recipe(output_directory, regions=["tropics"])
    elif event == "study error":
        with pytest.raises(verify.InputError, match="absent"):
            run_recipe(output_directory, regions=["tropics"], studies={"model_card": {"system": "absent"}})
    else:
        (output_directory / "sums/wxverify-manifest.json").write_bytes(b"")
    result = verify.report(output_directory)
    pd.testing.assert_frame_equal(result.scores, expected)
    assert any("Last complete run (1)" in remark for remark in result.remarks) == (event != "shard")
    with pytest.raises(verify.InputError, match="Run "):
        verify.report(output_directory, run="latest")


def test_a_released_store_stays_reportable_after_a_stray_shard(output_directory):
    shutil.copytree(ROOT / "tests/stores/format-1", output_directory)
    run_recipe(output_directory, "1/2")
    values = verify.report(output_directory).scores.set_index(["system", "metric"]).value
    assert values["new", "rmse"] == pytest.approx(np.sqrt(650 / 12) / 10)


@pytest.mark.slow
def test_the_gates_of_an_earlier_run_do_not_pass_an_incomplete_one(output_directory):
    gates = {"metrics": "rmse", "margin": "50%"}
    run_recipe(output_directory, gates=gates)
    run_recipe(output_directory, "1/2", gates=gates)
    assert run_cli("report", output_directory) == 0
    shift_truth(output_directory.parent)
    run_recipe(output_directory, "1/2", gates=gates)
    assert run_cli("report", output_directory) == 2
    assert run_cli("report", output_directory, "--run", 1) == 0


def test_a_store_of_a_newer_format_is_not_overwritten(output_directory):
    (output_directory / "sums").mkdir(parents=True)
    (output_directory / "sums/wxverify-manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(verify.InputError, match="newer wxverify"):
        run_recipe(output_directory)


@pytest.mark.slow
def test_a_damaged_ledger_is_restored_or_named(output_directory):
    run_recipe(output_directory)
    for content in (b"", b"[]", b"null", b'{"scores.csv": 1}', b"\xff\x00"):
        (output_directory / ".wxverify.json").write_bytes(content)
        assert run_cli("report", output_directory) == 0
    for name in (".wxverify.json", "sums/wxverify-checksums.json"):
        (output_directory / name).write_bytes(b"")
    with pytest.raises(verify.InputError, match=r"\.wxverify\.json is empty or damaged"):
        run_recipe(output_directory)


@pytest.mark.slow
def test_a_damaged_record_is_named_and_replaced_by_the_next_run(output_directory):
    run_recipe(output_directory)
    run_recipe(output_directory, "1/2")
    (output_directory / "sums/run-000001.npz").write_bytes(b"")
    with pytest.raises(verify.InputError, match=r"run-000001\.npz is damaged"):
        verify.report(output_directory)
    expected = run_recipe(output_directory).scores
    run_recipe(output_directory, "1/2")
    pd.testing.assert_frame_equal(verify.report(output_directory).scores, expected)


@contextmanager
def pause_run(output_directory, monkeypatch, shard=None, **config):
    """Start a run in another process, pause it at its first read, and kill it after the block."""
    context = multiprocessing.get_context("fork")
    is_reading, never_set = context.Event(), context.Event()

    def run_until_first_read():
        count_reads(monkeypatch, lambda segment: is_reading.set() or never_set.wait())
        run_recipe(output_directory, shard, **config)

    process = context.Process(target=run_until_first_read)
    process.start()
    try:
        assert is_reading.wait(timeout=120)
        yield
    finally:
        process.kill()
        process.join()


@requires_fork
@pytest.mark.slow
def test_a_run_excludes_other_runs_but_not_a_report_and_leaves_no_stale_lock(output_directory, monkeypatch):
    expected = run_recipe(output_directory).scores
    with pause_run(output_directory, monkeypatch, regions=["tropics"]):
        for shard in (None, "1/1", "2/2"):
            with pytest.raises(verify.InputError, match="is locked by"):
                run_recipe(output_directory, shard, regions=["tropics"])
        pd.testing.assert_frame_equal(verify.report(output_directory).scores, expected)
    assert set(run_recipe(output_directory, regions=["s.hem"]).scores.region) == {"s.hem"}


@requires_fork
@pytest.mark.slow
def test_only_shards_of_one_plan_share_the_directory(output_directory, monkeypatch):
    with pause_run(output_directory, monkeypatch, "1/2"):
        run_recipe(output_directory, "2/2")
        assert set(verify.report(output_directory, partial=True).scores.n_times) == {6}
        for shard, config in ((None, {}), ("2/3", {}), ("2/2", {"regions": ["tropics"]})):
            with pytest.raises(verify.InputError, match="is locked by"):
                run_recipe(output_directory, shard, **config)


@pytest.mark.slow
def test_threads_of_one_process_exclude_each_other(output_directory, monkeypatch):
    errors = []

    def start_second_run(segment):
        if not errors:
            errors.append(None)
            with ThreadPoolExecutor(1) as executor:
                errors[0] = executor.submit(run_recipe, output_directory, regions=["tropics"]).exception()

    count_reads(monkeypatch, start_second_run)
    assert set(run_recipe(output_directory).scores.region) == {"global", "n.hem"}
    assert "is locked by" in str(errors[0])
