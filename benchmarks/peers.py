"""The workloads without wxverify, on all cores: `python -m benchmarks.peers TOOL DIRECTORY`.

`read` only reads and decompresses each chunk. `scores` and `pysteps` compute the recipe's metrics for each
initial time, with no significance tests and no figures. Each tool imports only the libraries that it uses,
because the imports are part of its time.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

LEAD, SPACE = "prediction_timedelta", ["latitude", "longitude"]


def load_recipe(directory):
    import yaml

    return yaml.safe_load((directory / "recipe.yaml").read_text())


def read_netcdf_file(path):
    import netCDF4

    with netCDF4.Dataset(path) as dataset:
        dataset.set_auto_maskandscale(False)
        return sum(variable[:].nbytes for variable in dataset.variables.values())


def read_chunks(directory):
    if paths := list(directory.glob("*/*.nc")):
        with ProcessPoolExecutor() as executor:
            return sum(executor.map(read_netcdf_file, paths))
    from numcodecs import blosc

    with ThreadPoolExecutor(os.cpu_count()) as executor:
        paths = directory.glob("*.zarr/*/[0-9]*")
        return sum(executor.map(lambda path: len(blosc.decompress(path.read_bytes())), paths))


def compute_with_scores(directory):
    """Write each system's (time, lead, region) means to `scores-SYSTEM-METRIC.nc`."""
    import dask
    import numpy as np
    import xarray as xr
    import zarr
    from scores import continuous, probability

    from regions.boxes import NAMED_BOXES

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    recipe, truth = load_recipe(directory), xr.load_dataset(directory / "truth.zarr", engine="zarr")
    latitude, longitude = xr.broadcast(*(truth[axis] for axis in SPACE))
    masks = [NAMED_BOXES[name][0].contains_points(latitude, longitude) for name in recipe["regions"]]
    weights = xr.concat(masks, "region") * np.cos(np.radians(latitude))
    weights = (weights / weights.sum(SPACE)).astype("f4")
    # One matrix product for all regions is faster than passing each region's weights to `scores`.
    reduce_regions, means = partial(xr.dot, weights, dim=SPACE, optimize=True), {}
    for system, path in recipe["forecasts"].items():
        is_ensemble = "crps" in recipe["metrics"]
        chunks = {"time": 2, LEAD: 2 if is_ensemble else -1}
        forecast = xr.open_zarr(directory / path, chunks=chunks)
        observed = truth.rename(time="valid").sel(valid=forecast["time"] + forecast[LEAD]).chunk(chunks)
        if is_ensemble:
            fields = {
                "crps": probability.crps_for_ensemble(
                    forecast, observed, "number", method="fair", preserve_dims="all"
                ),
                "mse": continuous.mse(forecast.mean("number"), observed, preserve_dims="all"),
                "variance": forecast.var("number", ddof=1),
            }
        else:
            names = ("mse", "mae", "additive_bias")
            fields = {
                name: getattr(continuous, name)(forecast, observed, preserve_dims="all") for name in names
            }
        means |= {f"{system}-{name}": field.map(reduce_regions) for name, field in fields.items()}
    for name, mean in dask.compute(means)[0].items():
        mean.drop_encoding().to_netcdf(directory / f"scores-{name}.nc")


def score_nowcast_file(path, thresholds, windows):
    import numpy as np
    import pandas as pd
    import xarray as xr
    from pysteps.utils.spectral import rapsd
    from pysteps.verification import detcatscores, probscores, spatialscores

    nowcast, results = xr.load_dataarray(path).squeeze("init_time"), []
    for _, members in nowcast.groupby("lead_time"):
        time = pd.Timestamp((members["init_time"] + members["lead_time"]).to_numpy()[0])
        observed = xr.load_dataarray(path.parents[1] / "truth" / f"{time:%Y%m%d%H%M}.nc").to_numpy()[0]
        fields = members.to_numpy()[:, 0]
        results.append(probscores.CRPS(fields, observed))
        results += [rapsd(field, fft_method=np.fft) for field in (np.nan_to_num(observed), *fields)]
        for field in fields:
            for threshold in thresholds:
                results.append(detcatscores.det_cat_fct(field, observed, threshold, "csi"))
                results += [spatialscores.fss(field, observed, threshold, window) for window in windows]
    return results


def compute_with_pysteps(directory):
    import pysteps.verification  # noqa: F401  (the workers inherit it)

    recipe = load_recipe(directory)
    (settings,) = (metric["fss"] for metric in recipe["metrics"] if "fss" in metric)
    paths = [path for pattern in recipe["forecasts"].values() for path in directory.glob(pattern)]
    with ProcessPoolExecutor() as executor:
        return list(executor.map(partial(score_nowcast_file, **settings), paths))


if __name__ == "__main__":
    tools = {"read": read_chunks, "scores": compute_with_scores, "pysteps": compute_with_pysteps}
    tools[sys.argv[1]](Path(sys.argv[2]))
