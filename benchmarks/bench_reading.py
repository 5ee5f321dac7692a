"""Inputs whose cost is not their size: many variables, many small files, long tables and many thresholds."""

import numpy as np
import pandas as pd
import pytest

import verify
from benchmarks.synthetic.fields import make_global_grid, make_sources, write_recipe
from benchmarks.synthetic.small_files import READERS, write_small_files

STATION_COUNT = 10_000


def write_netcdf_sources(directory, truth, forecasts):
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_netcdf(directory / f"{name}.nc")


def time_uncached_run(measurement, monkeypatch, recipe):
    """Time a run in this process with one worker, like the read beside it, and with an empty scan cache."""
    measurement.time_function(
        lambda: verify.run(recipe, out=measurement.make_output_path(), workers=1),
        setup=lambda: monkeypatch.setenv("XDG_CACHE_HOME", str(measurement.make_output_path())),
        rounds=1,
    )


def bench_many_variables(measurement, monkeypatch, tmp_path, rng, scale, factor):
    """At 10x, each system is one file of 230 variables and 18 MB."""
    variables = {f"variable{index}": ("K", 285, 7) for index in range(scale(23) * factor)}
    sources = make_sources(rng, make_global_grid(10), 10, 3, variables=variables)
    write_netcdf_sources(tmp_path, *sources)
    measurement.time_run(
        write_recipe(tmp_path, "{}.nc"),
        *("--workers", 1),
        setup=lambda: monkeypatch.setenv("XDG_CACHE_HOME", str(measurement.make_output_path())),
        rounds=1,
        warm_up=factor == 1,
    )


def bench_many_thresholds(measurement, tmp_path, rng, scale, factor):
    write_netcdf_sources(tmp_path, *make_sources(rng, make_global_grid(2.5), scale(40, minimum=2)))
    thresholds = np.linspace(271, 299, scale(100, minimum=2) * factor).round(3).tolist()
    recipe = write_recipe(tmp_path, "{}.nc", metrics=[{"csi": {"thresholds": thresholds}}])
    measurement.time_run(recipe, "--workers", 1, rounds=1, warm_up=factor == 1)


@pytest.fixture(scope="module", params=list(READERS))
def suffix(request):
    return request.param


@pytest.fixture(scope="module")
def small_files(suffix, seed, scale, tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("small_files"), np.random.default_rng(seed)
    return write_small_files(directory, rng, suffix, scale(2000, minimum=20)), READERS[suffix]


@pytest.mark.parametrize("tool", ["read", "wxverify"])
def bench_small_files(measurement, monkeypatch, small_files, tool):
    recipe, read_file = small_files
    if tool == "read":
        paths = list(recipe.parent.glob("*/*"))
        measurement.time_function(lambda: [read_file(path) for path in paths], rounds=1)
    else:
        time_uncached_run(measurement, monkeypatch, recipe)


@pytest.fixture(scope="module", params=["csv", "parquet"])
def table_format(request):
    return request.param


@pytest.fixture(scope="module")
def table_recipe(table_format, seed, scale, tmp_path_factory):
    """A recipe for two tables of two million rows each."""
    directory, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(seed)
    days = pd.date_range("2010-01-01", periods=scale(200, minimum=2)).strftime("%Y-%m-%d")
    stations = [f"S{index}" for index in range(STATION_COUNT)]
    table = pd.DataFrame({"date": days}).merge(pd.DataFrame({"station": stations}), how="cross")
    for name in ("truth", "model"):
        table["t2m (K)"] = rng.normal(280, 9, len(table)).round(1)
        getattr(table, f"to_{table_format}")(directory / f"{name}.{table_format}", index=False)
    (directory / "recipe.yaml").write_text(
        f"truth: truth.{table_format}\nforecasts: {{model: {{path: model.{table_format}, lead: 24h}}}}\n"
    )
    return directory / "recipe.yaml"


@pytest.mark.parametrize("tool", ["read", "wxverify"])
def bench_large_tables(measurement, monkeypatch, table_recipe, table_format, tool):
    if tool == "read":
        read_table = getattr(pd, f"read_{table_format}")
        paths = list(table_recipe.parent.glob(f"*.{table_format}"))
        measurement.time_function(lambda: [read_table(path) for path in paths], rounds=1)
    else:
        time_uncached_run(measurement, monkeypatch, table_recipe)
