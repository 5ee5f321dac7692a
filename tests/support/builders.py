"""Builders of small synthetic datasets, and shortcuts that score them."""

import sys

import numpy as np
import pandas as pd
import xarray as xr

import verify
from verify.cli import main

START = pd.Timestamp("2020-01-01")
DAY = pd.Timedelta(days=1)


def make_spatial_coords(shape, lat=None, lon=None):
    """Return coordinates for the last two axes: projected kilometres, unless `lat` and `lon` are given."""
    if lat is not None:
        return {"lat": np.asarray(lat, float), "lon": np.asarray(lon, float)}
    return {
        axis: (axis, np.arange(size, dtype=float), {"units": "km"})
        for axis, size in zip("yx", shape, strict=True)
    }


def make_truth(values, units="K", **grid):
    """Return a daily truth from `values` (time, y, x), whose leading axes are optional.

    The times start on 2 January, and so equal the valid times of `make_forecast`.
    """
    values = np.array(values, ndmin=3, dtype=getattr(values, "dtype", float))
    coords = {"time": pd.date_range(START + DAY, periods=len(values))} | make_spatial_coords(
        values.shape[1:], **grid
    )
    return xr.Dataset({"t": (list(coords), values, {"units": units} if units else {})}, coords)


def make_forecast(values, units="K", **grid):
    """Return daily forecasts from `values` (init, y, x), with a lead time of one day."""
    field = make_truth(values, units, **grid)
    return field.assign_coords(time=field.time - DAY).rename(time="init").expand_dims(lead=[DAY], axis=1)


def make_ensemble(members, units="K", **grid):
    """Return an ensemble from a list of members, each given as for `make_forecast`."""
    return xr.concat([make_forecast(member, units, **grid) for member in members], "member")


def compute_score_table(truth, forecast, metrics, **config):
    return verify.compare(truth=truth, forecasts={"model": forecast}, metrics=metrics, **config).scores


def compute_metric_value(truth, forecast, metric, **config):
    """Return the metric's value, for inputs that produce a single row of scores."""
    return compute_score_table(truth, forecast, [metric], **config)["value"].item()


def make_archive(seed=0, inits=12, leads=3, members=3, noise=(1.0, 1.5)):
    """Return a global truth with two levels, and the ensembles "new" and "old"."""
    rng = np.random.default_rng(seed)
    grid = {"level": [500, 850], "lat": np.linspace(-90, 90, 7), "lon": np.arange(0.0, 360, 30)}
    times = pd.date_range(START, periods=inits + leads)
    truth_values = (270 + 5 * rng.standard_normal((len(times), 2, 7, 12))).astype("f4")
    truth = xr.Dataset({"t": (("time", *grid), truth_values, {"units": "K"})}, {"time": times, **grid})
    steps = np.arange(1, leads + 1)
    coords = {"init": times[:inits], "lead": steps * DAY, "member": np.arange(members), **grid}
    verifying_values = truth_values[np.arange(inits)[:, None] + steps, None]

    def make_noisy_forecast(error_scale):
        errors = error_scale * rng.standard_normal((inits, leads, members, 2, 7, 12), "f4")
        return xr.Dataset({"t": (list(coords), verifying_values + errors, {"units": "K"})}, coords)

    return truth, {"new": make_noisy_forecast(noise[0]), "old": make_noisy_forecast(noise[1])}


def save_archive(directory, extra="", **options):
    """Write `make_archive(**options)` as netCDF files with a recipe, and return the recipe's path."""
    truth, forecasts = make_archive(**options)
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_netcdf(directory / f"{name}.nc")
    recipe = directory / "recipe.yaml"
    recipe.write_text(f"truth: truth.nc\nforecasts:\n  new: new.nc\n  old: old.nc\nbaseline: old\n{extra}")
    return recipe


def run_cli(*arguments):
    """Run the command line in this process and return its exit status."""
    argv, sys.argv = sys.argv, ["wxverify", *map(str, arguments)]
    try:
        main()
    except SystemExit as exit_request:
        return exit_request.code
    finally:
        sys.argv = argv
    return 0
