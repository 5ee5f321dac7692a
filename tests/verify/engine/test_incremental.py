import os
import shutil

import numpy as np
import pytest
import xarray as xr
from batches import CASE_COUNT, RECIPE_KEYS, assert_equals_fresh_run, count_reads, write_archive, write_recipe
from builders import make_archive

import verify
from verify.engine import incremental
from verify.engine.resources import Resources
from verify.engine.runner import compute_recipe_sums
from verify.recipe.loading import load_recipe

ALL_READS = {"truth": CASE_COUNT, "new": CASE_COUNT, "old": CASE_COUNT}
THREE_FORECASTS = RECIPE_KEYS["forecasts"] | {"third": "third.nc"}


@pytest.fixture
def rerun(tmp_path, monkeypatch):
    """A function that runs a recipe into one directory, checks the scores and returns the read counts."""
    reads = count_reads(monkeypatch)

    def run(check=True, **config):
        recipe = write_recipe(tmp_path, **config)
        reads.clear()
        if not check:
            return compute_recipe_sums(
                load_recipe(recipe), tmp_path / "out", Resources.from_options(1), show_progress=False
            )
        scores, read = verify.run(recipe, tmp_path / "out", workers=1).scores, dict(reads)
        assert_equals_fresh_run(scores, recipe)
        return read

    return run


def rewrite_file(path, change):
    change(xr.load_dataset(path)).to_netcdf(path)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, {}),
        ({"baseline": "new", "title": "Another", "metrics": ["mae", "bias"]}, {}),
        ({"metrics": ["rmse", {"csi": {"thresholds": [271]}}]}, ALL_READS),
        ({"regions": ["global", "s.hem"]}, ALL_READS),
        ({"units": {"t": "degC"}}, ALL_READS),
        ({"forecasts": {"new": "old.nc", "old": "new.nc"}}, ALL_READS),
        # Only the case that the other system's gap had narrowed.
        ({"forecasts": {"old": "old.nc"}}, {"truth": 1, "old": 1}),
    ],
)
@pytest.mark.slow
def test_a_changed_recipe_reads_only_what_it_changes(tmp_path, rerun, config, expected):
    write_archive(tmp_path)
    rerun(check=False)
    assert rerun(**config) == expected


@pytest.mark.slow
def test_a_new_metric_is_the_only_one_summed(tmp_path, rerun, monkeypatch):
    write_archive(tmp_path)
    rerun(check=False, metrics=["rmse"])
    summed, sum_cases = set(), incremental.reduce_sample

    def record_statistics(job, cases, systems, statistics, *sample):
        summed.update(getattr(statistic, "threshold", None) for statistic in statistics)
        return sum_cases(job, cases, systems, statistics, *sample)

    monkeypatch.setattr(incremental, "reduce_sample", record_statistics)
    rerun(check=False, metrics=["rmse", {"csi": {"thresholds": [270]}}])
    assert summed == {270}
    assert rerun(metrics=["rmse", {"csi": {"thresholds": [270]}}]) == {}


@pytest.mark.slow
def test_a_new_system_leaves_the_others_unread_unless_it_narrows_their_sample(tmp_path, rerun):
    write_archive(tmp_path, gaps=False)
    third = make_archive(noise=(3, 3))[1]["new"]
    third.to_netcdf(tmp_path / "third.nc")
    rerun(check=False)
    assert rerun(forecasts=THREE_FORECASTS) == {"truth": CASE_COUNT, "third": CASE_COUNT}
    third["t"].values[2, 0, :, 1, :3] = np.nan
    third.to_netcdf(tmp_path / "third.nc")
    assert rerun(forecasts=THREE_FORECASTS).keys() == {"truth", "new", "old", "third"}
    third.isel(lon=slice(6)).to_netcdf(tmp_path / "third.nc")
    assert rerun(forecasts=THREE_FORECASTS) == ALL_READS | {"third": CASE_COUNT}


@pytest.mark.slow
def test_a_rewritten_file_is_noticed_even_with_its_old_size_and_time(tmp_path, rerun):
    write_archive(tmp_path, gaps=False)
    path = tmp_path / "old.nc"
    rewrite_file(path, lambda old: old)
    rerun(check=False)
    before = path.stat()
    rewrite_file(path, lambda old: old.copy(data={"t": old.t.values + 1}))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert rerun() == {"truth": CASE_COUNT, "old": CASE_COUNT}


@pytest.mark.parametrize(
    ("zarr_format", "layout"),
    [
        (2, {"chunks": (1, 1, 2, 2, 4, 12)}),
        (3, {"chunks": (1, 1, 3, 1, 7, 12), "shards": (1, 1, 3, 2, 7, 12)}),
    ],
)
@pytest.mark.slow
def test_zarr_is_fingerprinted_by_chunk(tmp_path, rerun, zarr_format, layout):
    import zarr

    write_archive(tmp_path, gaps=False)
    new, store = xr.load_dataset(tmp_path / "new.nc").drop_encoding(), tmp_path / "new.zarr"
    config = {"forecasts": {"new": "new.zarr", "old": "old.nc"}}
    new.isel(init=slice(11)).to_zarr(store, zarr_format=zarr_format, encoding={"t": layout})
    rerun(check=False, **config)
    new.isel(init=[11]).to_zarr(store, append_dim="init")
    assert rerun(**config) == {"truth": 6, "new": 6, "old": 6}
    zarr.open_array(store / "t")[4, 1, 2, 0, 6, 0] = 300
    assert rerun(**config) == {"truth": 2, "new": 2}
    # The same chunks, understood in another way.
    zarr.open_array(store / "lat")[:] = new.lat.values[::-1]
    assert rerun(**config) == {"truth": CASE_COUNT, "new": CASE_COUNT}


@pytest.mark.slow
def test_daily_runs_read_one_day_each_and_leave_few_files(tmp_path, rerun):
    write_archive(tmp_path)
    new, config = xr.load_dataset(tmp_path / "new.nc"), {"forecasts": {"new": "day-*.nc", "old": "old.nc"}}
    for day in range(11):
        new.isel(init=[day]).to_netcdf(tmp_path / f"day-{day}.nc")
        rerun(check=False, **config)
    new.isel(init=[11]).to_netcdf(tmp_path / "day-11.nc")
    assert rerun(**config) == {"truth": 6, "day-11": 6, "old": 6}
    assert len(list((tmp_path / "out/sums").glob("part-*"))) == 2
    assert rerun(**config) == {}


@pytest.mark.slow
def test_a_changed_auxiliary_file_is_noticed(tmp_path, rerun):
    write_archive(tmp_path)
    weights = xr.load_dataset(tmp_path / "truth.nc").t.isel(time=0, level=0, drop=True)
    weights.to_netcdf(tmp_path / "weights.nc")
    rerun(check=False, weights="weights.nc")
    (weights**4).to_netcdf(tmp_path / "weights.nc")
    assert rerun(weights="weights.nc") == ALL_READS


@pytest.mark.slow
def test_datasets_in_memory_are_never_served_from_old_sums(tmp_path):
    truth, forecasts = make_archive()
    config = {"truth": truth, "forecasts": forecasts, "metrics": ["bias"], "out": tmp_path}
    before = verify.compare(**config).scores.value
    truth["t"].values[:] += 2
    np.testing.assert_allclose(verify.compare(**config).scores.value, before - 2, atol=1e-4)


@pytest.mark.slow
def test_a_file_that_changes_under_a_run_is_read_again(tmp_path, monkeypatch):
    recipe = write_archive(tmp_path)
    xr.load_dataset(tmp_path / "old.nc").isel(init=slice(None, None, -1)).roll(lon=1).to_netcdf(
        tmp_path / "later.nc"
    )

    def replace_once(segment):
        if reads["old"] and (tmp_path / "later.nc").exists():
            shutil.move(tmp_path / "later.nc", tmp_path / "old.nc")

    reads = count_reads(monkeypatch, replace_once)
    scores = verify.run(recipe, tmp_path / "out", workers=1, memory="100kB").scores
    assert not (tmp_path / "later.nc").exists()
    assert_equals_fresh_run(scores, recipe)


def test_a_file_that_keeps_changing_is_named(tmp_path, monkeypatch):
    recipe = write_archive(tmp_path)
    monkeypatch.setattr("verify.engine.runner.REOPEN_DELAY_SECONDS", (0.02,))
    count_reads(monkeypatch, lambda segment: (tmp_path / "old.nc").touch())
    with pytest.raises(verify.InputError, match=r"old\.nc: the file changes while it is being read"):
        verify.run(recipe, tmp_path / "out")


@pytest.mark.parametrize("store", ["climate.nc", "climate.zarr"])
@pytest.mark.slow
def test_a_climatology_is_reused_until_it_changes(tmp_path, rerun, store):
    write_archive(tmp_path)
    config = {"climatology": store, "metrics": ["acc"]}
    climate = xr.load_dataset(tmp_path / "truth.nc").drop_encoding().isel(time=slice(12))
    climate = climate.rename(time="month").assign_coords(month=np.arange(1, 13))
    save = xr.Dataset.to_zarr if "zarr" in store else xr.Dataset.to_netcdf
    save(climate, tmp_path / store, mode="w")
    rerun(check=False, **config)
    assert rerun(**config) == {}
    save(climate.roll(month=1), tmp_path / store, mode="w")
    assert rerun(**config)["new"] == CASE_COUNT


@pytest.mark.slow
def test_a_narrower_run_keeps_the_sums_that_it_does_not_use(tmp_path, rerun):
    write_archive(tmp_path, gaps=False)
    rerun(check=False, period=["2020-01-01", "2020-01-02"])
    rerun(check=False)
    verify.run(write_recipe(tmp_path, period=["2020-01-01", "2020-01-02"], metrics=["mae"]), tmp_path / "out")
    assert rerun() == {}
