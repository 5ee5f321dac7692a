"""The summed peak memory of all processes under `--memory`. The limit excludes the fixed overhead."""

import pytest

from benchmarks.synthetic.fields import make_global_grid, make_projected_grid, make_sources, write_recipe
from verify.engine.resources import FIXED_OVERHEAD, parse_size


def write_sources(directory, sources, **keys):
    """Write the truth and one system as Zarr stores with one chunk for each array, and return the recipe."""
    truth, forecasts = sources
    for name, dataset in {"truth": truth, "baseline": forecasts["baseline"]}.items():
        encoding = {variable: {"chunks": array.shape} for variable, array in dataset.items()}
        dataset.to_zarr(directory / f"{name}.zarr", encoding=encoding, consolidated=False)
    return write_recipe(directory, forecasts={"baseline": "baseline.zarr"}, **keys)


def measure_peak(measurement, recipe, memory):
    command = "-m", "verify", "run", recipe, "--out", measurement.make_output_path, "--memory", memory
    peak_mib = measurement.time_python(*command, track_memory=True, rounds=1, warm_up=False)
    measurement.record(limit_mib=round((parse_size(memory) + FIXED_OVERHEAD) / 2**20))
    assert peak_mib * 2**20 < parse_size(memory) + FIXED_OVERHEAD


@pytest.mark.parametrize("has_gaps", [False, True])
def bench_large_grid(measurement, tmp_path, rng, scale, has_gaps):
    sources = make_sources(rng, make_projected_grid(scale(3500, minimum=70), 7000), 1, 1)
    if has_gaps:
        sources[0]["2m_temperature"][:, :20, :500] = sources[0]["2m_temperature"][:, ::97, ::89] = float(
            "nan"
        )
    metrics = ["rmse", "psd", {"fss": {"thresholds": [285, 292], "windows": [5, 17, 65]}}]
    measure_peak(measurement, write_sources(tmp_path, sources, metrics=metrics), "1GB")


def bench_one_chunk(measurement, tmp_path, rng, scale):
    sources = make_sources(rng, make_global_grid(1), scale(35), 10)
    measure_peak(measurement, write_sources(tmp_path, sources, metrics=["rmse"]), "200MB")


def bench_fine_regrid_target(measurement, tmp_path, rng, scale):
    sources = make_sources(rng, make_global_grid(1), 2, 1)
    degrees = 180 / scale(3600, minimum=360)
    measure_peak(
        measurement, write_sources(tmp_path, sources, metrics=["rmse"], regrid={"to": degrees}), "1GB"
    )
