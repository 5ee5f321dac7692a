"""The growth of the steps that start from sums: tests, ranking, the archive, monitoring and the outputs."""

import shutil
from functools import partial

import pytest

import verify
from benchmarks.synthetic.fields import make_global_grid, make_sources, write_recipe
from benchmarks.synthetic.sums import make_memory_store, make_store_recipe, write_store
from verify.scoring.results import compute_scores


@pytest.fixture
def time_scoring(measurement, rng, factor):
    def time_shape(shape, system_count=2, **keys):
        errors = {f"system {index}": rng.lognormal(0, 0.1, shape) for index in range(system_count)}
        store, recipe = make_memory_store(errors), make_store_recipe(list(errors), **keys)
        result = measurement.time_growth(partial(compute_scores, store, recipe), factor)
        measurement.record(tested_cells=int(result.scores["p_value"].count()))

    return time_shape


def bench_default_test(time_scoring, scale, factor):
    """Grow the number of cells, each of 730 initial times."""
    time_scoring((730, 20, scale(10) * factor, 10))


@pytest.mark.parametrize("axis", ["cells", "times"])
def bench_bootstrap(time_scoring, scale, factor, axis):
    init_count, level_count = (90 * factor, 1) if axis == "times" else (90, factor)
    time_scoring((init_count, 20, level_count, scale(5)), significance={"test": "bootstrap"})


def bench_ranking(time_scoring, scale, factor):
    """Grow the number of systems."""
    time_scoring((90, 20, 1, scale(5)), system_count=3 * factor)


def bench_outputs(measurement, tmp_path, rng, scale, factor):
    """Grow the number of cells in the tables, the card and the report."""
    store = write_store(tmp_path / "store", rng, 1, factor, scale(10), 10)
    measurement.time_growth(lambda: verify.report(store, out=measurement.make_output_path()), factor)


def bench_archive_report(measurement, tmp_path, rng, scale, factor):
    """Grow the archive, and report its last 30 days. The time should not grow."""
    store = write_store(tmp_path / "store", rng, scale(6) * factor, 2, 2, 5)
    measurement.time_growth(
        lambda: verify.report(store, out=measurement.make_output_path(), period="last 30d"), factor
    )


def bench_archive_append(measurement, tmp_path, rng, scale, factor):
    """Grow the archive, and add one run whose predecessors' files are deleted. The time should not grow."""
    truth, forecasts = make_sources(rng, make_global_grid(30), scale(100) * factor + 1)
    recipe, archive, copy = write_recipe(tmp_path, "{}-*.nc"), tmp_path / "archive", tmp_path / "copy"
    truth.to_netcdf(tmp_path / "truth-all.nc")
    for name, forecast in forecasts.items():
        forecast.isel(init_time=slice(-1)).to_netcdf(tmp_path / f"{name}-old.nc")
    verify.run(recipe, archive, workers=1)
    for name, forecast in forecasts.items():
        (tmp_path / f"{name}-old.nc").unlink()
        forecast.isel(init_time=[-1]).to_netcdf(tmp_path / f"{name}-new.nc")

    def restore_archive():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(archive, copy)

    measurement.time_growth(partial(verify.run, recipe, copy, workers=1), factor, setup=restore_archive)


@pytest.mark.parametrize("axis", ["cells", "days"])
def bench_monitor(measurement, tmp_path, rng, scale, factor, axis):
    month_count, level_count = (4 * factor, 1) if axis == "days" else (4, factor)
    store = write_store(tmp_path / "store", rng, month_count, 1, level_count, scale(5))
    measurement.time_growth(lambda: verify.monitor(store, measurement.make_output_path()), factor)
