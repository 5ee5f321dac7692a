"""The growth of each feature that reads fields or tables: one process, at one and at ten times a size."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from benchmarks.synthetic.fields import START, make_global_grid, make_noise, make_projected_grid, make_sources
from benchmarks.synthetic.met import write_stat_file
from benchmarks.synthetic.stations import write_network
from benchmarks.synthetic.storms import write_season

DEW_POINT = {"2m_temperature": ("K", 290, 3), "2m_dewpoint_temperature": ("K", 275, 3)}
OBJECT_METRICS = {"objects": {"object_csi": {"thresholds": [35]}}, "cells": "cell_csi"}


@pytest.fixture
def time_comparison(measurement, factor, monkeypatch):
    def use_empty_cache():
        monkeypatch.setenv("XDG_CACHE_HOME", str(measurement.make_output_path()))

    def time_sources(sources, **keys):
        truth, forecasts = sources
        keys |= {"truth": truth, "forecasts": forecasts, "baseline": "baseline", "workers": 1}
        result = measurement.time_growth(partial(verify.compare, **keys), factor, setup=use_empty_cache)
        assert result.scores["value"].notna().any()

    return time_sources


def make_refined_grid(row_count, factor):
    """Return a global grid with about `factor` times the points of one with `row_count` rows."""
    return make_global_grid(180 / round(row_count * factor**0.5))


def bench_conditions(time_comparison, rng, scale, factor):
    """Grow the number of conditions."""
    limits = np.linspace(270, 300, 2 * factor + 1).tolist()
    conditions = {
        f"class {index}": {"variable": "2m_temperature", "min": limits[index], "below": limits[index + 1]}
        for index in range(2 * factor)
    }
    time_comparison(make_sources(rng, make_global_grid(1), scale(30)), conditions=conditions)


def bench_regions(time_comparison, rng, scale, factor):
    """Grow the number of regions."""
    corners = rng.uniform([-90, -180], [50, 180], (10 * factor, 2)).tolist()
    regions = {
        f"box {index}": {"lat": [south, south + 40], "lon": [west, west + 60]}
        for index, (south, west) in enumerate(corners)
    }
    time_comparison(make_sources(rng, make_global_grid(0.25), scale(6)), regions=regions)


def bench_spherical_spectra(time_comparison, rng, scale, factor):
    """Grow the number of points. The transform of n points takes n^1.5 operations."""
    sources = make_sources(rng, make_refined_grid(scale(180, 18), factor), 3)
    time_comparison(sources, metrics=["spherical_psd"])


@pytest.mark.parametrize("variable", ["2m_relative_humidity", "vorticity"])
def bench_derived_variable(time_comparison, rng, scale, factor, variable):
    """Grow the number of initial times."""
    inputs = {"u": ("m s-1", 0, 5), "v": ("m s-1", 0, 5)} if variable == "vorticity" else DEW_POINT
    sources = make_sources(rng, make_global_grid(1.5), scale(6) * factor, variables=inputs)
    time_comparison(sources, variables=[variable])


@pytest.mark.parametrize("without", [None, pytest.param("verified", marks=pytest.mark.slow)])
def bench_terciles(time_comparison, rng, scale, factor, without):
    """Grow the number of years, which are both verified and pooled in the climatology."""
    year_count = 2 * factor
    sources = make_sources(rng, make_global_grid(180 / scale(8, 2)), 365 * year_count, 1, member_count=5)
    time_comparison(
        sources,
        metrics=["rpss"],
        climatology={"years": [START.year, START.year + year_count - 1], "without": without or []},
    )


@pytest.mark.parametrize("axis", ["points", "leads"])
@pytest.mark.parametrize("feature", OBJECT_METRICS)
def bench_tracking(time_comparison, rng, scale, factor, feature, axis):
    """Grow the domain, and thus the number of objects in a field, or the number of lead times."""
    side = round(scale(320, 128) * (factor**0.5 if axis == "points" else 1))
    init_count, lead_count = 2, 3 * (factor if axis == "leads" else 1)
    step = pd.Timedelta("10min")
    reflectivity, grid = 22 + 11 * make_noise(rng, (side, side), 5), make_projected_grid(side, side)
    frames, inits, leads = (
        np.arange(-4, init_count + lead_count),
        np.arange(init_count),
        1 + np.arange(lead_count),
    )

    def make_dataset(shifts, times):
        values = np.array([np.roll(reflectivity, shift, 1) for shift in shifts.flat]).reshape(
            *shifts.shape, side, side
        )
        return xr.Dataset({"dbz": ([*times, *grid], values, {"units": "dBZ"})}, times | grid)

    runs = {"init": START + step * inits, "lead": step * leads}
    speeds = {"model": 4, "baseline": 5}
    forecasts = {
        name: make_dataset(3 * inits[:, None] + speed * leads, runs) for name, speed in speeds.items()
    }
    truth = make_dataset(3 * frames, {"time": START + step * frames})
    time_comparison((truth, forecasts), metrics=[OBJECT_METRICS[feature]])


def bench_cyclones(measurement, tmp_path, rng, scale, factor):
    """Grow the number of storms."""
    recipe, _ = write_season(tmp_path, scale(4) * factor, rng)
    measurement.time_growth(partial(verify.run, recipe, workers=1), factor)


@pytest.mark.parametrize("axis", ["stations", "days"])
def bench_quality_control(measurement, tmp_path, rng, scale, factor, axis):
    counts = {"stations": scale(1000, 20), "days": scale(365, 10)}
    counts[axis] *= factor
    recipe = write_network(tmp_path, rng, *counts.values())
    measurement.time_growth(partial(verify.run, recipe, workers=1), factor)


def bench_met_import(measurement, tmp_path, rng, scale, factor):
    """Grow the number of days."""
    for init in pd.date_range(START, periods=scale(5) * factor):
        write_stat_file(tmp_path / f"{init:%Y%m%d}.stat", init, rng)
    pattern = str(tmp_path / "*.stat")
    measurement.time_growth(
        lambda: verify.import_met(pattern, measurement.make_output_path(), baseline="baseline"), factor
    )
