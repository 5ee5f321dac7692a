"""The options, fixtures and summary of the benchmark suite."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.measuring import Measurement

# Cases that differ only in these parameters form one group, and are compared with its first case.
COMPARED_PARAMETERS = ("tool", "factor", "workers")
MEASUREMENTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="the seed of the synthetic data")
    parser.addoption(
        "--size", type=float, default=1, help="multiplies each case's size; 0 selects the smallest"
    )
    parser.addoption("--rounds", type=int, help="the number of timed rounds, instead of each case's own")


def pytest_configure(config):
    config.stash[MEASUREMENTS] = []


@pytest.fixture(scope="session")
def seed(pytestconfig):
    return pytestconfig.getoption("seed")


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.fixture(scope="session")
def scale(pytestconfig):
    """A function that multiplies a count by `--size`, down to a minimum."""
    return lambda count, minimum=1: max(minimum, round(count * pytestconfig.getoption("size")))


@pytest.fixture(params=[1, 10], ids=["1x", "10x"])
def factor(request):
    """Runs a case at one and at ten times its size. A ratio of 10 in the summary is linear growth."""
    return request.param


@pytest.fixture
def measurement(benchmark, request, tmp_path):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    labels = {name: getattr(value, "name", str(value)) for name, value in parameters.items()}
    variant = " ".join(f"{name}={labels.pop(name)}" for name in COMPARED_PARAMETERS if name in labels)
    benchmark.group = " ".join([request.node.originalname.removeprefix("bench_"), *labels.values()])
    yield Measurement(benchmark, request.config.getoption("rounds"), tmp_path)
    if benchmark.stats and benchmark.stats.stats.data:
        request.config.stash[MEASUREMENTS].append(
            {"group": benchmark.group, "variant": variant, "seconds": benchmark.stats.stats.median}
            | benchmark.extra_info
        )


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not (rows := config.stash[MEASUREMENTS]):
        return
    columns = ["group", "variant", "seconds", "cpu_seconds", "load"]
    table = pd.DataFrame(rows, columns=columns)
    times = table[["seconds", "cpu_seconds"]]
    table[["ratio", "cpu_ratio"]] = times / times.groupby(table["group"]).transform("first")
    table["other"] = [
        " ".join(f"{name}={value}" for name, value in row.items() if name not in columns) for row in rows
    ]
    terminalreporter.section("medians, and their ratios to the first case of each group")
    table = table.sort_values("group", kind="stable")
    terminalreporter.line(table.to_string(index=False, float_format="{:.3f}".format))
