"""The fixed cost of a command."""

import pytest

from benchmarks.synthetic.workloads import write_global


@pytest.mark.quick
def bench_help(measurement):
    measurement.time_python("-m", "verify", "--help")


@pytest.mark.quick
def bench_smallest_run(measurement, tmp_path, rng):
    measurement.time_run(write_global(tmp_path, rng, init_count=2))
