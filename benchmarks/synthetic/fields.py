"""Synthetic gridded fields and recipes."""

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from scipy import ndimage

START = pd.Timestamp("2020-01-01")
# The standard deviation of each system's error, relative to the baseline's.
ERROR_SCALES = {"model": 0.97, "baseline": 1.0}
REGIONS = [
    *("global", "n.hem", "s.hem", "tropics", "europe"),
    *("n.amer", "e.asia", "aus-nz", "arctic", "antarctic"),
]


def make_global_grid(degrees):
    return {
        "latitude": np.linspace(-90, 90, round(180 / degrees) + 1),
        "longitude": np.arange(0, 360, degrees),
    }


def make_projected_grid(row_count, column_count):
    """Return the coordinates of a grid of 1 km cells."""
    return {
        name: xr.Variable(
            name,
            np.arange(count, dtype=float),
            {"units": "km", "standard_name": f"projection_{name}_coordinate"},
        )
        for name, count in (("y", row_count), ("x", column_count))
    }


def make_noise(rng, shape, correlation_cells=0):
    """Return float32 Gaussian noise of unit variance, smoothed along the last two axes."""
    noise = rng.standard_normal(shape, "f4")
    if correlation_cells:
        ndimage.gaussian_filter(
            noise, correlation_cells, output=noise, mode="wrap", truncate=3, axes=(-2, -1)
        )
        noise /= noise.std()
    return noise


def make_noise_sampler(rng, field_count, field_shape, correlation_cells):
    """Return a function that draws noise of a given shape from a pool of `field_count` smoothed fields.

    The fields of one draw are distinct and have a random shift. This is much faster than smoothing each draw.
    """
    pool = make_noise(rng, (field_count, *field_shape), correlation_cells)

    def sample_noise(shape):
        fields = pool[rng.choice(field_count, shape[:-2], replace=False)]
        return np.roll(fields, rng.integers(field_shape), (-2, -1))

    return sample_noise


def convert_to_rain_rate(gaussian):
    """Map a standard Gaussian field to a skewed rain rate in mm/h, of which two thirds is zero."""
    return (np.exp(1.6 * gaussian) - 2).clip(0, 300)


def make_sources(rng, grid, init_count, lead_count=4, *, member_count=0, variables=None, step="1D"):
    """Return a truth and a dict of two systems, as datasets in memory.

    `variables` maps each name to its (units, mean, standard deviation).
    """
    times = pd.date_range(START, periods=init_count + lead_count, freq=step)
    members = {"member": np.arange(member_count)} if member_count else {}
    axes = {
        "init_time": times[:init_count],
        "lead_time": times[1 : lead_count + 1] - START,
        **members,
        **grid,
    }
    truth = xr.Dataset(coords={"time": times, **grid})
    forecasts = {system: xr.Dataset(coords=axes) for system in ERROR_SCALES}
    valid_index = np.add.outer(np.arange(init_count), np.arange(1, lead_count + 1))
    for name, (units, mean, deviation) in (variables or {"2m_temperature": ("K", 285, 7)}).items():
        values = mean + deviation * make_noise(rng, [len(times), *map(len, grid.values())])
        truth[name] = (("time", *grid), values, {"units": units})
        valid_values = values[valid_index[..., None] if member_count else valid_index]
        for system, error_scale in ERROR_SCALES.items():
            errors = 0.3 * deviation * error_scale * make_noise(rng, [len(axis) for axis in axes.values()])
            forecasts[system][name] = (list(axes), valid_values + errors, {"units": units})
    return truth, forecasts


def write_recipe(directory, pattern="{}.zarr", **keys):
    """Write a recipe and return its path. `pattern` gives each source's files from its name."""
    sources = {
        "truth": pattern.format("truth"),
        "forecasts": {system: pattern.format(system) for system in ERROR_SCALES},
        "baseline": "baseline",
    }
    path = directory / "recipe.yaml"
    path.write_text(yaml.safe_dump(sources | keys, sort_keys=False))
    return path
