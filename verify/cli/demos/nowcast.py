"""Generates synthetic radar rain and three nowcasts of it: one sharp, one blurred and one noisy.

Rain is the upper tail of a random field that drifts with the wind and decorrelates fastest at small scales.
All three systems have the same predictable component, and differ in how they represent the unpredictable
one.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import fft

from verify.core.output_directory import OutputDirectory

# The simulated domain is periodic, so the radar covers only a part of it.
RADAR_CELLS, DOMAIN_CELLS, CELL_KM = 80, 108, 2.0
CASE_COUNT, MEMBER_COUNT, STEP_COUNT, STEP_MINUTES = 24, 6, 6, 15
SCALE_FACTOR = 0.05
GRID_MAPPING = {
    "grid_mapping_name": "lambert_azimuthal_equal_area",
    "latitude_of_projection_origin": 50.6,
    "longitude_of_projection_origin": -4.0,
}

RECIPE = """\
# Copy this recipe and point it at your own files. Paths start at the recipe's directory.
title: Demo on synthetic rain
truth: data/radar.nc
forecasts:
  sharp: data/sharp.nc
  blurred: data/blurred.nc
  noisy: data/noisy.nc
baseline: blurred
metrics:
  - rmse
  - crps
  - pooled_crps: {windows: [1, 4, 16]}
  - pooled_crps: {windows: [4, 16], pooling: max}
  - csi: {thresholds: [1, 8]}
  - fss: {thresholds: [8], windows: [17]}
  - psd
figures:
  draw: all
  leads: [30min, 90min]
  cases: [heaviest]
"""

KY, KX = fft.fftfreq(DOMAIN_CELLS, CELL_KM)[:, None], fft.rfftfreq(DOMAIN_CELLS, CELL_KM)
# The correlation over one step, by wavenumber. The decay time is 30 min at 15 km, and hours for a rain band.
STEP_CORRELATION = np.exp(-STEP_MINUTES / 30 * (15 * np.hypot(KY, KX)) ** 1.1).astype("f4")


def _compute_amplitude(angle: float) -> np.ndarray:
    """Return the amplitude spectrum of a field of unit variance with bands oriented at `angle`."""
    along, across = KX * np.cos(angle) + KY * np.sin(angle), KY * np.cos(angle) - KX * np.sin(angle)
    amplitude = ((1.7 * along) ** 2 + across**2 + 70.0**-2) ** -0.85
    amplitude[0, 0] = 0
    return (amplitude / np.linalg.norm(fft.irfft2(amplitude))).astype("f4")


def _evolve_spectrum(
    rng: np.random.Generator, start: np.ndarray, amplitude: np.ndarray, count: int
) -> np.ndarray:
    """Return `count` realizations of the spectrum `start` before advection, as (step, realization, ...)."""
    noise = fft.rfft2(rng.standard_normal((STEP_COUNT, count, DOMAIN_CELLS, DOMAIN_CELLS), "f4"))
    states = noise * amplitude * np.sqrt(1 - STEP_CORRELATION**2)
    for step in range(STEP_COUNT):
        states[step] += STEP_CORRELATION * (states[step - 1] if step else start)
    return states


def _simulate_case(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the radar as (step, y, x), and each system as (step, [member,] y, x)."""
    amplitude, wetness = _compute_amplitude(rng.uniform(0.4, 1.4)), rng.uniform(-0.75, -0.4)
    start = fft.rfft2(rng.standard_normal((DOMAIN_CELLS, DOMAIN_CELLS), "f4")) * amplitude
    east, north = rng.normal((9, 3), 2)  # km in a step
    steps = np.arange(1, STEP_COUNT + 1)[:, None, None, None]
    drift = np.exp(-2j * np.pi * steps * (east * KX + north * KY)).astype("c8")

    def advect_field(spectra: np.ndarray) -> np.ndarray:
        return fft.irfft2(spectra * drift)[..., :RADAR_CELLS, :RADAR_CELLS]

    def convert_to_rain(values: np.ndarray) -> np.ndarray:
        excess = np.maximum(values + wetness, 0)
        return 3 * excess + 6 * excess**2

    realizations = advect_field(_evolve_spectrum(rng, start, amplitude, 1 + MEMBER_COUNT))
    predictable = advect_field(STEP_CORRELATION**steps * start)
    noise_scale = (realizations - predictable).std(axis=(1, 2, 3), keepdims=True)
    # This ensemble is calibrated at each point, but its noise has no spatial correlation.
    noisy = predictable + noise_scale * rng.standard_normal(realizations[:, 1:].shape, "f4")
    # A model that is trained on the squared error learns this conditional mean.
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    mean = np.tensordot(
        weights / weights.sum(), convert_to_rain(predictable + noise_scale * nodes[:, None, None]), (0, 1)
    )
    return {
        "radar": convert_to_rain(realizations[:, 0]),
        "sharp": convert_to_rain(realizations[:, 1:]),
        "blurred": mean,
        "noisy": convert_to_rain(noisy),
    }


def _build_dataset(name: str, values: np.ndarray) -> xr.Dataset:
    inits = pd.date_range("2025-06-01 12:00", periods=CASE_COUNT, freq="3D")
    minutes, axis = (
        STEP_MINUTES * np.arange(1, STEP_COUNT + 1),
        CELL_KM * (np.arange(RADAR_CELLS) - (RADAR_CELLS - 1) / 2),
    )
    packed = np.rint(values / SCALE_FACTOR).astype("i2")
    times: dict[str, object] = {"init": inits, "lead": ("lead", minutes, {"units": "minutes"})}
    if name == "radar":
        times = {"time": (inits.to_numpy()[:, None] + minutes.astype("m8[m]")).ravel()}
        packed = packed.reshape(-1, RADAR_CELLS, RADAR_CELLS)
        # The corners are beyond the radar's range.
        packed[:, np.hypot(axis[:, None], axis) > 1.22 * axis.max()] = -1
    elif values.ndim == 5:
        times["member"] = np.arange(MEMBER_COUNT)
    attrs = {"units": "mm/h", "scale_factor": SCALE_FACTOR, "_FillValue": np.int16(-1), "grid_mapping": "crs"}
    coords = times | {dim: (dim, axis, {"units": "km"}) for dim in "yx"}
    global_attrs = {
        "title": "Synthetic rain made by wxverify demo: not observations, and not a real forecast"
    }
    return xr.Dataset(
        {"synthetic_rain": (list(coords), packed, attrs), "crs": ((), 0, GRID_MAPPING)}, coords, global_attrs
    )


def write_demo(output_directory: Path) -> Path:
    """Write the data and the recipe; return the recipe's path."""
    directory, rng = OutputDirectory(output_directory), np.random.default_rng(5)
    files = {name: f"data/{name}.nc" for name in ("radar", "sharp", "blurred", "noisy")}
    directory.check_overwrite(["recipe.yaml", *files.values()])
    cases = [_simulate_case(rng) for _ in range(CASE_COUNT)]
    for name, path in files.items():
        with directory.open_for_writing(path) as file:
            _build_dataset(name, np.stack([case[name] for case in cases])).to_netcdf(file, engine="netcdf4")
    directory.write("recipe.yaml", RECIPE)
    return output_directory / "recipe.yaml"
