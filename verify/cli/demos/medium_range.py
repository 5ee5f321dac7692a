"""Generates a synthetic season of global weather and two ensemble forecasts of it.

The weather is a climatology plus waves that move east and slowly decorrelate. A forecast's correlation with
those waves decays with lead time, and independent noise supplies the remaining variance.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import fft

from verify.core.output_directory import OutputDirectory

LAT, LON = np.arange(-87.5, 90, 5), np.arange(0.0, 360, 5)
INIT_COUNT, MEMBER_COUNT, LEAD_DAYS = 90, 4, np.arange(1, 8)
POLEWARD = np.sin(np.deg2rad(LAT))[:, None] ** 2
STORM_TRACK = 0.25 + np.exp(-(((np.abs(LAT) - 52) / 20) ** 2))[:, None]
TROPICS = np.exp(-((LAT / 18) ** 2))[:, None]

RECIPE = """\
# Copy this recipe and point it at your own files. Paths start at the recipe's directory.
title: Demo on synthetic weather
truth: data/analysis.nc
forecasts:
  candidate: data/candidate.nc
  operational: data/operational.nc
baseline: operational
variables: [geopotential_height, temperature, 2m_temperature, precipitation]
regions: [n.hem, tropics, s.hem, europe]
metrics:
  - rmse
  - crps
  - bias: {variables: [2m_temperature]}
  - csi: {thresholds: [1, 10], variables: [precipitation]}
"""


@dataclass(frozen=True)
class SyntheticVariable:
    units: str
    level: float | None
    wavenumber: float  # of its most energetic waves
    decay_days: float  # the decay time of the operational system's correlation with the truth
    candidate_decay_ratio: np.ndarray | float  # the candidate's decay time, relative to `decay_days`


VARIABLES = {
    "geopotential_height": SyntheticVariable("m", 500, 5, 11, 1 + 0.3 * (1 - TROPICS)),
    "temperature": SyntheticVariable("K", 850, 7, 8, 1 + 0.16 * (LAT[:, None] > 20)),
    "2m_temperature": SyntheticVariable("K", None, 9, 7, 1.0),
    "precipitation": SyntheticVariable("mm", None, 14, 5, 1.1 - 0.3 * TROPICS),
}


def _convert_to_physical(name: str, waves: np.ndarray) -> np.ndarray:
    """Scale `waves` of unit variance to physical units and add the variable's climatology."""
    match name:
        case "geopotential_height":
            return 5880 - 780 * POLEWARD + 90 * STORM_TRACK * waves
        case "temperature":
            return 291 - 42 * POLEWARD + 4 * STORM_TRACK * waves
        case "2m_temperature":
            return 300 - 50 * POLEWARD**1.5 + 3.5 * STORM_TRACK * waves
    return (3 * STORM_TRACK + 9 * TROPICS) * np.maximum(waves, 0) ** 2


def _generate_spectra(rng: np.random.Generator, shape: tuple[int, ...], wavenumber: float) -> np.ndarray:
    """Return the Fourier coefficients of random fields of unit variance."""
    k = np.hypot(2 * fft.fftfreq(len(LAT), 1 / len(LAT))[:, None], np.arange(len(LON) // 2 + 1))
    amplitude = k / (1 + (k / wavenumber) ** 3)
    amplitude *= (
        len(LAT) * len(LON) / np.sqrt(4 * np.sum(amplitude[:, 1:] ** 2) + np.sum(amplitude[:, 0] ** 2))
    )
    noise = rng.standard_normal((*shape, *k.shape, 2), np.float32).view(np.complex64)[..., 0]
    return noise * amplitude.astype(np.float32)


def _simulate_waves(rng: np.random.Generator, shape: tuple[int, ...], wavenumber: float) -> np.ndarray:
    """Return autocorrelated waves that move 10° east with each step of the first axis."""
    spectra = _generate_spectra(rng, shape, wavenumber)
    propagator = (0.8 * np.exp(-1j * np.deg2rad(10) * np.arange(spectra.shape[-1]))).astype(np.complex64)
    for day in range(1, len(spectra)):
        spectra[day] = propagator * spectra[day - 1] + np.float32(0.6) * spectra[day]
    return fft.irfft2(spectra)


def _simulate_ensemble(
    rng: np.random.Generator, truth: np.ndarray, wavenumber: float, decay_days: np.ndarray | float
) -> np.ndarray:
    """Return a calibrated ensemble with the axes (init, lead, member, lat, lon)."""
    correlation = np.exp(-((LEAD_DAYS[:, None, None, None] / decay_days) ** 1.5)).astype(np.float32)
    noise_scale = np.sqrt(1 - correlation**2)
    noise = np.moveaxis(
        _simulate_waves(rng, (len(LEAD_DAYS), INIT_COUNT, MEMBER_COUNT + 1), wavenumber), 0, 1
    )
    centre = (
        correlation * truth[np.arange(INIT_COUNT)[:, None] + LEAD_DAYS, None] + noise_scale * noise[:, :, :1]
    )
    return correlation * centre + noise_scale * noise[:, :, 1:]


def _pack_variable(name: str, values: np.ndarray, dims: tuple[str, ...]) -> xr.DataArray:
    variable = VARIABLES[name]
    step, offset = {"m": (0.1, 5500.0), "K": (0.01, 270.0), "mm": (0.02, 0.0)}[variable.units]
    attrs = {"units": variable.units, "scale_factor": step, "add_offset": offset}
    array = xr.DataArray(
        np.rint((values - offset) / step).astype(np.int16), dims=(*dims, "lat", "lon"), attrs=attrs
    )
    if variable.level is None:
        return array
    level = f"level{variable.level}"
    array = array.expand_dims({level: [variable.level]}, axis=len(dims))
    array[level].attrs = {"units": "hPa", "standard_name": "air_pressure"}
    return array


def write_demo(output_directory: Path) -> Path:
    """Write the data and the recipe; return the recipe's path."""
    directory, rng = OutputDirectory(output_directory), np.random.default_rng(2)
    files = {name: f"data/{name}.nc" for name in ("analysis", "operational", "candidate")}
    directory.check_overwrite(["recipe.yaml", *files.values()])
    days = pd.date_range("2025-01-01", periods=INIT_COUNT + LEAD_DAYS[-1])
    forecast_coords = {
        "init": days[:INIT_COUNT],
        "lead": ("lead", 24 * LEAD_DAYS, {"units": "hours"}),
        "member": np.arange(MEMBER_COUNT),
    }
    attrs = {"title": "Synthetic weather made by wxverify demo: not observations, and not a real forecast"}
    datasets = {
        name: xr.Dataset(
            coords=({"time": days} if name == "analysis" else forecast_coords) | {"lat": LAT, "lon": LON},
            attrs=attrs,
        )
        for name in files
    }
    for name, variable in VARIABLES.items():
        truth = _simulate_waves(rng, (len(days),), variable.wavenumber)
        datasets["analysis"][name] = _pack_variable(name, _convert_to_physical(name, truth), ("time",))
        for system, decay_ratio in (("operational", 1.0), ("candidate", variable.candidate_decay_ratio)):
            values = _convert_to_physical(
                name, _simulate_ensemble(rng, truth, variable.wavenumber, variable.decay_days * decay_ratio)
            )
            if (system, name) == ("candidate", "2m_temperature"):  # a warm bias grows in the tropics
                values += 0.08 * LEAD_DAYS[:, None, None, None] * TROPICS
            datasets[system][name] = _pack_variable(name, values, tuple(forecast_coords))
    for name, dataset in datasets.items():
        with directory.open_for_writing(files[name]) as file:
            dataset.to_netcdf(file, engine="netcdf4")
    directory.write("recipe.yaml", RECIPE)
    return output_directory / "recipe.yaml"
