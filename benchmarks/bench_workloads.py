"""The whole command on the three reference workloads, against their read time and their peers."""

import shutil
from functools import lru_cache

import numpy as np
import pytest
import xarray as xr

import verify
from benchmarks.synthetic.workloads import write_ensemble, write_global, write_nowcast

# The writer and the number of initial times of each workload.
WORKLOADS = {"global": (write_global, 240), "ensemble": (write_ensemble, 120), "nowcast": (write_nowcast, 12)}
PEERS = {"global": ("scores", ()), "ensemble": ("scores", ()), "nowcast": ("pysteps", pytest.mark.slow)}


@pytest.fixture(scope="module")
def get_recipe(tmp_path_factory, seed, scale):
    """A function that writes a workload once for all of its tools, and deletes the previous workload."""
    directory = tmp_path_factory.mktemp("workload")

    @lru_cache(maxsize=1)
    def write_named_workload(name):
        shutil.rmtree(directory)
        directory.mkdir()
        write_workload, init_count = WORKLOADS[name]
        return write_workload(directory, np.random.default_rng(seed), scale(init_count))

    yield write_named_workload
    shutil.rmtree(directory)


def iter_cases():
    for name, (peer, marks) in PEERS.items():
        yield pytest.param(name, "read", marks=pytest.mark.quick)
        yield pytest.param(name, "wxverify", marks=pytest.mark.quick)
        yield pytest.param(name, peer, marks=marks)


def assert_same_rmse(recipe):
    """Check that `scores` did the same job. Its float32 cosine weights limit the agreement."""
    mse = xr.load_dataset(recipe.parent / "scores-model-mse.nc")["2m_temperature"]
    expected = np.sqrt(mse.mean("time")).transpose("region", ...).to_numpy()
    rows = verify.run(recipe).scores.query(
        "system == 'model' and variable == '2m_temperature' and metric == 'rmse'"
    )
    np.testing.assert_allclose(np.sort(rows["value"]), np.sort(expected, axis=None), rtol=2e-3)


@pytest.mark.parametrize(("workload", "tool"), list(iter_cases()))
def bench_workload(measurement, get_recipe, workload, tool):
    recipe = get_recipe(workload)
    if tool == "wxverify":
        measurement.time_run(recipe)
        return
    rounds = 3 if tool == "read" else 1
    measurement.time_python("-m", "benchmarks.peers", tool, recipe.parent, rounds=rounds, warm_up=False)
    if tool == "scores":
        assert_same_rmse(recipe)
