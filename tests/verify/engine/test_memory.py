import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import verify
from verify.engine import incremental, local_executor
from verify.engine.memory import estimate_worker_bytes
from verify.metrics.base import Statistic, get_registered_metrics


def make_sources(init_count=1, member_count=1, shape=(200, 300)):
    rng, times = np.random.default_rng(0), pd.date_range("2020", periods=init_count + 1, freq="h")
    grid = {axis: (axis, np.arange(size), {"units": "km"}) for axis, size in zip("yx", shape, strict=True)}

    def make_rain(coords):
        noise = rng.standard_normal([*map(len, coords.values()), *shape], "f4")
        noise = gaussian_filter(noise, 4, axes=(-2, -1))
        values = np.exp(noise / noise.std())
        return xr.DataArray(values, coords | grid, [*coords, *grid], "rain", {"units": "mm/h"})

    leads = pd.to_timedelta([1], "h")
    truth = make_rain({"time": times})
    truth[:, :20, :20] = np.nan
    return truth, make_rain({"init": times[:-1], "lead": leads, "member": np.arange(member_count)})


def test_every_statistic_declares_its_working_memory():
    undeclared = {
        metric.statistic.__name__
        for metric in get_registered_metrics().values()
        if metric.statistic.__module__.startswith("verify.")
        and metric.statistic.working_memory is Statistic.working_memory
        and metric.statistic.get_working_memory is Statistic.get_working_memory
    }
    assert not undeclared


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric",
    [
        "rmse",
        "crps",
        "psd",
        "sal_s",
        {"brier": {"thresholds": [1, 2]}},
        {"fss": {"thresholds": [1, 2], "windows": [3, 9]}},
        {"pooled_crps": {"windows": [4]}},
    ],
    ids=str,
)
def test_a_block_stays_within_its_estimate(monkeypatch, metric):
    ratios = []

    def measure_block(job, *arguments):
        incremental.compute_block(job, *arguments)  # compiles the kernels
        tracemalloc.start()
        result = incremental.compute_block(job, *arguments)
        ratios.append(tracemalloc.get_traced_memory()[1] / estimate_worker_bytes(job))
        tracemalloc.stop()
        return result

    monkeypatch.setattr(local_executor, "compute_block", measure_block)
    truth, forecast = make_sources(member_count=4)
    verify.compare(truth=truth, forecasts={"a": forecast}, metrics=[metric], workers=1)
    assert 0 < max(ratios) < 1


@pytest.mark.slow
def test_a_chunk_that_cannot_fit_is_refused_with_a_size_that_works(tmp_path, monkeypatch):
    monkeypatch.setattr("verify.core.memory_limit.NEGLIGIBLE_BYTES", 0)
    truth, forecast = make_sources(init_count=20)
    forecast.to_netcdf(tmp_path / "a.nc", encoding={"rain": {"chunksizes": forecast.shape}})
    config = {"truth": truth, "forecasts": {"a": tmp_path / "a.nc"}, "metrics": ["rmse"]}
    with pytest.raises(verify.InputError, match=r"a\.nc.*one chunk.*needs 20MB.*limit is 10MB") as error:
        verify.compare(**config, memory="10MB", out=tmp_path / "out")
    assert not list(tmp_path.glob("out/sums/*/*.nc"))
    size = re.search(r"--memory (\w+)", str(error.value))[1]
    assert verify.compare(**config, memory=size).scores.value.notna().all()


def test_a_regrid_target_that_cannot_fit_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.delattr("verify.regridding.fields.build_regridder")
    grid = {"y": ("y", np.linspace(-80, 80, 9)), "x": ("x", np.arange(0, 360, 20.0))}
    truth, forecast = (
        source.assign_coords(grid).rename(y="lat", x="lon").fillna(1)
        for source in make_sources(shape=(9, 18))
    )
    with pytest.raises(verify.InputError, match=r"3601 × 7200 .* needs 550MB"):
        verify.compare(truth=truth, forecasts={"a": forecast}, regrid={"to": 0.05}, memory="100MB")
