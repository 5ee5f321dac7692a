"""The cost of `Evaluator.update` for small fields and for large ensembles."""

import gc
import itertools

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr

import verify
from benchmarks.synthetic.fields import START, make_global_grid, make_noise

LEADS = pd.timedelta_range("1D", periods=10)
MEMBER_COUNT = 50
SOUTHERN_LIMITS = np.linspace(-90, 60, 10).tolist()


def make_constant_truth(fields, grid, day_count):
    variables = {
        name: (("time", *grid), np.broadcast_to(field, (day_count, *field.shape)), {"units": "K"})
        for name, field in fields.items()
    }
    return xr.Dataset(variables, {"time": pd.date_range(START, periods=day_count), **grid})


def make_small_updater(rng, init_count):
    """Return an Evaluator, and a function that adds the next case of one 1.5° field to it."""
    grid, field = make_global_grid(1.5), 280 + make_noise(rng, (121, 240))
    truth = make_constant_truth({"t2m": field + 1}, grid, init_count + len(LEADS))
    evaluator = verify.Evaluator(truth=truth, metrics=["rmse", "bias", "mae"])
    cases = itertools.product(pd.date_range(START, periods=init_count), LEADS)

    def add_next_case():
        init, lead = next(cases)
        coords = {"init_time": init, "lead_time": lead, **grid}
        evaluator.update("model", field, dims=tuple(grid), coords=coords)

    return evaluator, add_next_case


def bench_evaluator(measurement, rng, scale, factor):
    """Grow the number of updates, and compute the scores once."""

    def evaluate_updates():
        evaluator, add_next_case = make_small_updater(rng, scale(20) * factor)
        for _ in range(scale(20) * factor * len(LEADS)):
            add_next_case()
        return evaluator.compute()

    measurement.time_growth(evaluate_updates, factor)


def bench_small_update(measurement, rng, scale):
    """Time one update, and record the growth of the memory over 10,000 more."""
    update_count, round_count = scale(10_000), 500
    _, add_next_case = make_small_updater(rng, (update_count + round_count) // len(LEADS) + 2)
    measurement.time_function(add_next_case, rounds=round_count)
    gc.collect()
    initial_bytes = psutil.Process().memory_info().rss
    for _ in range(update_count):
        add_next_case()
    gc.collect()
    growth_kib = (psutil.Process().memory_info().rss - initial_bytes) // 1024
    # A case has four sums of errors and five of the sample.
    measurement.record(growth_kib=growth_kib, sums_kib=update_count * 9 * 8 // 1024)


def make_torch_updater(forecast, observed, grid):
    """Return a function that computes the regional sums of fair CRPS, squared error and variance."""
    torch = pytest.importorskip("torch")
    latitudes = torch.tensor(grid["latitude"], dtype=torch.float32).repeat_interleave(len(grid["longitude"]))[
        :, None
    ]
    weights = latitudes.deg2rad().cos().clamp(min=0) * (latitudes >= torch.tensor(SOUTHERN_LIMITS))
    coefficients = torch.arange(1.0 - MEMBER_COUNT, MEMBER_COUNT, 2) / (MEMBER_COUNT * (MEMBER_COUNT - 1))

    def sum_field(index):
        errors = (torch.from_numpy(forecast[:, index]) - torch.from_numpy(observed[index])).flatten(1)
        crps = errors.abs().mean(0) - coefficients @ errors.sort(dim=0).values
        return torch.stack([crps, errors.mean(0) ** 2, errors.var(0)]) @ weights

    # Sorting all fields at once would take over 6 GB.
    return lambda: [sum_field(index) for index in range(len(observed))]


def make_ensemble_updater(forecast, observed, grid):
    fields = {f"field{index}": field for index, field in enumerate(observed)}
    regions = {f"band{index}": {"lat": [limit, 90]} for index, limit in enumerate(SOUTHERN_LIMITS)}
    evaluator = verify.Evaluator(
        truth=make_constant_truth(fields, grid, 100), metrics=["crps", "rmse", "spread"], regions=regions
    )
    inits = iter(pd.date_range(START, periods=99))

    def add_next_run():
        coords = {"init_time": next(inits), "lead_time": LEADS[0], "variable": list(fields), **grid}
        evaluator.update("model", forecast, dims=("member", "variable", *grid), coords=coords)

    return add_next_run


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["wxverify", "torch"])
def bench_ensemble_update(measurement, rng, scale, tool):
    """Update with 50 members of 8 fields at 0.25°, in 10 regions."""
    observed = 280 + 8 * make_noise(rng, (scale(8), 721, 1440))
    forecast = make_noise(rng, (MEMBER_COUNT, *observed.shape))
    forecast += observed
    make_updater = make_torch_updater if tool == "torch" else make_ensemble_updater
    measurement.time_function(make_updater(forecast, observed, make_global_grid(0.25)), rounds=1)
