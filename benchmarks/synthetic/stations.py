"""A synthetic network of stations with daily temperatures."""

import numpy as np
import pandas as pd

from benchmarks.synthetic.fields import ERROR_SCALES, START, write_recipe

GROSS_ERROR_FRACTION = 1e-4


def write_network(directory, rng, station_count, day_count, systems=tuple(ERROR_SCALES)):
    """Write long Parquet tables with gross errors of 30 K in the truth, and return the recipe."""
    names = [f"{index:05}" for index in range(station_count)]
    lat, lon, elevation = rng.uniform([35, -10, 0], [65, 30, 1500], (station_count, 3)).T
    stations = pd.DataFrame({"station": names, "lat": lat, "lon": lon, "elevation": elevation})
    stations.to_csv(directory / "stations.csv", index=False)
    days = np.arange(day_count)[:, None]
    weather = (
        4 * np.sin(days + lon / 5) - 8 * np.cos(days * 2 * np.pi / 365) + 40 - lat / 2 - 0.0065 * elevation
    )
    labels = {
        "time": pd.date_range(START, periods=day_count).repeat(station_count),
        "station": pd.Categorical.from_codes(np.tile(np.arange(station_count), day_count), names),
    }
    sources = {}
    for name, error_scale in ({"truth": 1} | {system: ERROR_SCALES[system] for system in systems}).items():
        values = weather.ravel() + error_scale * rng.standard_normal(weather.size)
        if name == "truth":
            values[rng.random(weather.size) < GROSS_ERROR_FRACTION] += 30
        pd.DataFrame(labels | {"t2m": values.round(1).astype("f4")}).to_parquet(directory / f"{name}.parquet")
        sources[name] = {"path": f"{name}.parquet", "units": {"t2m": "degC"}}
    truth = sources.pop("truth") | {"stations": "stations.csv"}
    forecasts = {name: source | {"lead": "24h"} for name, source in sources.items()}
    return write_recipe(
        directory, truth=truth, forecasts=forecasts, metrics=["rmse", "bias"], baseline=systems[-1]
    )
