import multiprocessing

import numpy as np
import pandas as pd
import pytest
from builders import make_archive, save_archive

import verify
from verify.core.processes import can_fork
from verify.engine import local_executor

CONFIG = {
    "baseline": "old",
    "regions": ["global", "n.hem", "europe"],
    "metrics": ["rmse", "bias", "crps", "spread", {"csi": {"thresholds": [270]}}],
}


@pytest.fixture(scope="module")
def data():
    truth, forecasts = make_archive()
    forecasts["new"]["t"].values[3, 1, 0, 0, 4:] = np.nan
    forecasts["old"]["t"].values[5, :, 2] = np.nan
    return truth, forecasts, verify.compare(truth=truth, forecasts=forecasts, workers=1, **CONFIG).scores


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("zarr_format", "layout"),
    [
        (2, {"chunks": (1, 1, 3, 2, 7, 12)}),
        (2, {"chunks": (5, 2, 2, 1, 4, 5)}),
        (3, {"chunks": (12, 3, 1, 1, 7, 12)}),
        (3, {"chunks": (1, 1, 3, 2, 7, 12), "shards": (4, 3, 3, 2, 7, 12)}),
    ],
)
@pytest.mark.parametrize(("workers", "memory"), [(1, None), (3, "60kB")])
@pytest.mark.slow
def test_chunks_workers_and_memory_change_nothing(tmp_path, data, zarr_format, layout, workers, memory):
    truth, forecasts, expected = data
    for name, forecast in forecasts.items():
        forecast.to_zarr(tmp_path / name, zarr_format=zarr_format, encoding={"t": layout})
    paths = {name: tmp_path / name for name in forecasts}
    assert_same(
        verify.compare(truth=truth, forecasts=paths, workers=workers, memory=memory, **CONFIG).scores,
        expected,
    )


def test_dask_backed_datasets_change_nothing(data):
    truth, forecasts, expected = data
    lazy = {name: forecast.chunk(init=5, lat=3) for name, forecast in forecasts.items()}
    assert_same(verify.compare(truth=truth.chunk(time=2), forecasts=lazy, **CONFIG).scores, expected)


def test_processes_change_nothing(tmp_path, data, monkeypatch):
    truth, forecasts, expected = data
    monkeypatch.setattr(local_executor, "MIN_BYTES_FOR_PROCESSES", 0)
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    paths = {name: tmp_path / f"{name}.nc" for name in forecasts}
    assert_same(
        verify.compare(
            truth=tmp_path / "truth.nc", forecasts=paths, workers=2, memory="1MB", **CONFIG
        ).scores,
        expected,
    )


@pytest.mark.slow
@pytest.mark.skipif(not can_fork(), reason="needs forked workers")
def test_modules_are_preloaded_in_the_parent_after_the_workers_are_forked(tmp_path, monkeypatch):
    monkeypatch.setattr(local_executor, "MIN_BYTES_FOR_PROCESSES", 0)
    child_counts, initial_count = [], len(multiprocessing.active_children())
    monkeypatch.setattr(
        "verify.api._import_modules",
        lambda names: child_counts.append(len(multiprocessing.active_children())),
    )
    verify.run(save_archive(tmp_path), workers=2)
    assert child_counts == [initial_count + 2]
