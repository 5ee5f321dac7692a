"""The time and memory of the largest jobs that a weather service brings."""

import resource
from functools import partial

import numpy as np
import pytest

from benchmarks.synthetic.stations import write_network
from benchmarks.synthetic.sums import make_memory_store, make_store_recipe, write_store
from verify.scoring.results import compute_scores

pytestmark = pytest.mark.slow


def bench_card_from_five_years(measurement, tmp_path, rng, scale):
    """Report the last 30 days of a store of 100 fields, 20 lead times and 10 regions."""
    store = write_store(tmp_path / "store", rng, scale(61), 10, 10, 10)
    measurement.time_command("report", store, "--period", "last 30d")


def bench_station_decade(measurement, tmp_path, rng, scale):
    """Score 10 years of daily values at 10,000 stations, with quality control and station tables."""
    recipe = write_network(tmp_path, rng, scale(10_000, 20), scale(3653, 10), systems=["model"])
    measurement.time_command("run", recipe, rounds=1)


def bench_many_cells(measurement, rng, scale):
    """Test 100,000 cells of 730 initial times. The peak is that of the process, so select this case alone."""
    errors = {
        system: np.broadcast_to(rng.lognormal(0, 0.1, (730, 20, 1, 10)), (730, 20, scale(500), 10))
        for system in ("baseline", "model")
    }
    compute = partial(compute_scores, make_memory_store(errors), make_store_recipe(list(errors)))
    result = measurement.time_function(compute, rounds=1, warm_up=False)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    measurement.record(tested_cells=int(result.scores["p_value"].count()), peak_mib=peak_mib)
