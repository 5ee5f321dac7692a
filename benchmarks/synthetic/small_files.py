"""Synthetic archives with one field in each file, and the plain readers that give their I/O baseline."""

import netCDF4
import numpy as np
import pandas as pd

LATITUDES, LONGITUDES = np.linspace(90, -90, 19), np.arange(0.0, 360, 10)
LEAD_HOURS = range(0, 60, 6)  # the truth is lead 0


def write_netcdf(path, init, hours, values):
    with netCDF4.Dataset(path, "w") as file:
        for name, axis in (("lat", LATITUDES), ("lon", LONGITUDES)):
            file.createDimension(name, len(axis))
            file.createVariable(name, "f8", name)[:] = axis
        times = {"time": hours, "forecast_reference_time": 0, "forecast_period": hours}
        for name, value in times.items():
            variable = file.createVariable(name, "f8")
            variable.units = "hours" if name == "forecast_period" else f"hours since {init}"
            variable[...] = value
        field = file.createVariable("t2m", "f4", ("lat", "lon"))
        field.setncatts({"units": "K", "coordinates": " ".join(times)})
        field[:] = values


def write_grib(path, init, hours, values):
    import eccodes

    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    keys = {"Ni": len(LONGITUDES), "Nj": len(LATITUDES), "shortName": "2t", "step": hours}
    keys |= {"dataDate": int(f"{init:%Y%m%d}"), "dataTime": init.hour * 100}
    for name, axis, index in (("latitude", LATITUDES, "j"), ("longitude", LONGITUDES, "i")):
        keys |= {f"{name}OfFirstGridPointInDegrees": axis[0], f"{name}OfLastGridPointInDegrees": axis[-1]}
        keys[f"{index}DirectionIncrementInDegrees"] = 10.0
    for key, value in keys.items():
        eccodes.codes_set(message, key, value)
    eccodes.codes_set_values(message, values.ravel())
    path.write_bytes(eccodes.codes_get_message(message))
    eccodes.codes_release(message)


def read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        return file["t2m"][:]


def read_grib(path):
    import eccodes

    message = eccodes.codes_new_from_message(path.read_bytes())
    values = eccodes.codes_get_values(message)
    eccodes.codes_release(message)
    return values


WRITERS, READERS = {"nc": write_netcdf, "grib": write_grib}, {"nc": read_netcdf, "grib": read_grib}


def write_small_files(directory, rng, suffix, file_count):
    """Write the subdirectories `truth` and `model`, and return the path of a recipe."""
    for name in ("truth", "model"):
        (directory / name).mkdir()
    for init in pd.date_range("2020-01-01", periods=file_count // len(LEAD_HOURS), freq="6h"):
        for hours in LEAD_HOURS:
            path = directory / ("model" if hours else "truth") / f"{init:%Y%m%d%H}_{hours}.{suffix}"
            WRITERS[suffix](path, init, hours, rng.normal(280, 1, (len(LATITUDES), len(LONGITUDES))))
    (directory / "recipe.yaml").write_text("truth: truth\nforecasts: {model: model}\n")
    return directory / "recipe.yaml"
