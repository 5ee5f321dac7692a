"""The three reference workloads: synthetic values in the storage formats of real archives.

Each function writes a truth, two systems and a recipe, and returns the recipe's path.
"""

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from benchmarks.synthetic.fields import (
    ERROR_SCALES,
    REGIONS,
    START,
    convert_to_rain_rate,
    make_global_grid,
    make_noise,
    make_noise_sampler,
    make_projected_grid,
    write_recipe,
)

PRESSURE_LEVELS = {"level": [500, 700, 850]}
# The units, mean, standard deviation and vertical axis of each variable.
VARIABLES = {
    "geopotential": ("m2 s-2", 54_000, 900, PRESSURE_LEVELS),
    "temperature": ("K", 262, 6, PRESSURE_LEVELS),
    "2m_temperature": ("K", 285, 7, {}),
    "mean_sea_level_pressure": ("Pa", 101_300, 800, {}),
}
RAIN_THRESHOLDS, FSS_WINDOWS = [1, 4, 8], [5, 17, 65]


def create_zarr_array(path, name, units, axes):
    """Add an unwritten variable to a Zarr 2 store, with one Blosc-LZ4 chunk for each time and lead time."""
    shape = [len(values) for values in axes.values()]
    chunks = [1 if axis in ("time", "prediction_timedelta") else len(axes[axis]) for axis in axes]
    xr.Dataset(coords=axes).to_zarr(path, mode="a", zarr_format=2, consolidated=False)
    array = zarr.open_group(path).create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype="f4",
        fill_value=np.nan,
        compressors={"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
        attributes={"_ARRAY_DIMENSIONS": list(axes), "units": units},
    )
    zarr.consolidate_metadata(path)
    return array


def write_zarr_workload(directory, rng, names, metrics, init_count, lead_count, member_count=0):
    grid, times = make_global_grid(1.5), pd.date_range(START, periods=init_count + lead_count)
    members = {"number": np.arange(member_count)} if member_count else {}
    runs = {"time": times[:init_count], **members, "prediction_timedelta": times[1 : lead_count + 1] - START}
    sample_errors = make_noise_sampler(rng, 400, [len(axis) for axis in grid.values()], 1)
    for name in names:
        units, mean, deviation, levels = VARIABLES[name]
        truth_array = create_zarr_array(
            directory / "truth.zarr", name, units, {"time": times} | levels | grid
        )
        truth_array[:] = truth = mean + deviation * make_noise(rng, truth_array.shape, 3)
        growth = np.linspace(0.1, 0.7, lead_count, dtype="f4").reshape(-1, *[1] * (truth.ndim - 1))
        for system, error_scale in ERROR_SCALES.items():
            array = create_zarr_array(directory / f"{system}.zarr", name, units, runs | levels | grid)
            for index in range(init_count):
                errors = sample_errors(array.shape[1:])
                if member_count:  # The ensemble is calibrated if its mean errs as much as a member deviates.
                    errors += sample_errors(array.shape[2:])
                array[index] = truth[index + 1 :][:lead_count] + deviation * error_scale * growth * errors
    return write_recipe(directory, variables=names, regions=REGIONS, metrics=metrics)


def write_global(directory, rng, init_count):
    """Deterministic forecasts of 8 fields at 1.5° and 10 lead times."""
    return write_zarr_workload(directory, rng, list(VARIABLES), ["rmse", "mae", "bias"], init_count, 10)


def write_ensemble(directory, rng, init_count):
    """Forecasts of one field at 1.5°, with 50 members and 4 lead times."""
    return write_zarr_workload(
        directory, rng, ["2m_temperature"], ["crps", "rmse", "spread"], init_count, 4, 50
    )


def write_rain_file(directory, time, rain_rate, axes):
    """Write a netCDF file of deflated 16-bit integers, with one chunk for each field."""
    encoding = {
        "dtype": "i2",
        "scale_factor": np.float32(2**-5),
        "_FillValue": -1,
        "zlib": True,
        "complevel": 1,
    }
    encoding["chunksizes"] = [len(values) if axis in ("y", "x") else 1 for axis, values in axes.items()]
    variable = xr.Variable(list(axes), rain_rate[None], {"units": "mm h-1"}, encoding)
    directory.mkdir(exist_ok=True)
    xr.Dataset({"precip_rate": variable}, axes).to_netcdf(directory / f"{time:%Y%m%d%H%M}.nc")


def write_nowcast(directory, rng, init_count, side=512):
    """Nowcasts with 20 members and 6 lead times, in one file for each run and each radar frame."""
    grid, leads = make_projected_grid(side, side), pd.timedelta_range("15min", periods=6, freq="15min")
    is_out_of_range = np.hypot(*(np.indices((side, side)) - side / 2)) >= 0.6 * side
    sample_errors = make_noise_sampler(rng, 150, (side, side), 2)
    for init in pd.date_range(START, periods=init_count, freq="6h"):
        weather = make_noise(rng, (len(leads), side, side), 6)
        frames = np.where(is_out_of_range, np.nan, convert_to_rain_rate(weather))
        for time, frame in zip(init + leads, frames, strict=True):
            write_rain_file(directory / "truth", time, frame, {"time": [time]} | grid)
        axes = {"init_time": [init], "member": np.arange(20), "lead_time": leads} | grid
        for system, error_scale in ERROR_SCALES.items():
            error = error_scale * np.linspace(0.25, 0.7, len(leads), dtype="f4").reshape(-1, 1, 1)
            members = np.sqrt(1 - error**2) * weather + error * sample_errors((20, *weather.shape))
            write_rain_file(directory / system, init, convert_to_rain_rate(members), axes)
    events = {"thresholds": RAIN_THRESHOLDS}
    metrics = ["crps", {"csi": events}, {"fss": events | {"windows": FSS_WINDOWS}}, "psd"]
    return write_recipe(directory, "{}/*.nc", variables=["precip_rate"], metrics=metrics)
