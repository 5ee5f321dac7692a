"""A lazy input is computed once for each chunk."""

from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
from builders import make_archive
from streaming import assert_same_scores

import verify
from verify.sources import task_cache


def make_lazy_rollout(forecast, calls):
    """Return `forecast` as a graph in which each step needs the previous one and produces two variables."""

    def run_step(previous, init, lead):
        calls[init, lead] += 1
        values = forecast.t.values[init, lead]
        return {"t": values, "q": 2 * values}

    runs = []
    for init in range(forecast.sizes["init"]):
        steps = [None]
        for lead in range(forecast.sizes["lead"]):
            steps.append(dask.delayed(run_step)(steps[-1], init, lead))
        runs.append(steps[1:])
    lazy = forecast.assign(q=forecast.t)
    for name in lazy:
        arrays = [
            [da.from_delayed(step[name], forecast.t.shape[2:], "f4") for step in steps] for steps in runs
        ]
        lazy[name] = (
            lazy[name].copy(data=da.stack([da.stack(steps) for steps in arrays])).drop_attrs(deep=False)
        )
    return lazy


@pytest.mark.parametrize("maps", [False, True])
def test_each_step_of_a_lazy_rollout_runs_once(maps):
    truth, forecasts = make_archive(inits=3)
    truth["q"], calls = 2 * truth.t, Counter()
    lazy = make_lazy_rollout(forecasts["new"], calls)
    result = verify.compare(truth=truth, forecasts={"model": lazy}, metrics=["crps"], maps=maps, workers=2)
    assert list(calls.values()) == [1] * 9
    assert_same_scores(
        result, verify.compare(truth=truth, forecasts={"model": lazy.compute()}, metrics=["crps"])
    )


def test_unequal_chunks_are_read_correctly_when_the_cache_overflows(monkeypatch):
    monkeypatch.setattr(task_cache.CACHE_LIMITS, "task_bytes", 100)
    values = np.arange(70.0).reshape(7, 10)
    array = da.from_array(values, ((1, 4, 2), (3, 7))) + 1
    selected = task_cache.TaskCache().read_selection(array, ("a", "b"), {"a": np.array([0, 2, 4, 6])})
    np.testing.assert_array_equal(selected, values[::2] + 1)


def test_the_caches_follow_the_memory_of_a_run(monkeypatch):
    truth, forecasts = make_archive(inits=2, leads=1)
    limits, read = set(), task_cache.ComputedArray.read

    def record_limits(array, selection):
        limits.add((task_cache.CACHE_LIMITS.channel_bytes, task_cache.CACHE_LIMITS.task_bytes))
        return read(array, selection)

    monkeypatch.setattr(task_cache.ComputedArray, "read", record_limits)
    lazy = forecasts["new"].chunk(init=1) + 1
    verify.compare(truth=truth, forecasts={"model": lazy}, memory="64MiB", workers=1)
    # A quarter of the memory for one worker's channels, and for the tasks of the two sources.
    assert limits == {(16 * 2**20, 8 * 2**20)}
    assert task_cache.CACHE_LIMITS.task_bytes == 2**30
