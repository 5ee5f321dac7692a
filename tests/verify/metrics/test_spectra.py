import numpy as np
import pytest
import xarray as xr
from builders import make_forecast, make_truth

import verify


def test_hand_worked_spectrum_reaches_scores_nc(tmp_path):
    wave = np.tile(np.cos(2 * np.pi * np.arange(8) / 4), (8, 1))
    verify.compare(
        truth=make_truth(wave), forecasts={"model": make_forecast(2 * wave)}, metrics=["psd"], out=tmp_path
    )
    stored = xr.load_dataset(tmp_path / "scores.nc").squeeze().sortby("wavelength", ascending=False)
    assert stored["wavelength"].values == pytest.approx([8, 4, 8 / 3])
    assert stored["psd_truth"].values == pytest.approx([2 / 3, 16 / 9, 1 / 3])
    assert stored["psd"].values == pytest.approx([8 / 3, 64 / 9, 4 / 3])
    assert stored["value"].item() == pytest.approx(10 * np.log10(4))


def test_a_regional_latitude_longitude_grid_has_a_radial_spectrum_in_kilometres():
    # At 60°N these cells are squares of 11.1 km, and the wave is that of the hand-worked spectrum.
    grid = {"lat": 60 + 0.1 * np.arange(-3.5, 4), "lon": 0.2 * np.arange(8)}
    wave, side = np.tile(np.cos(2 * np.pi * np.arange(8) / 4), (8, 1)), 6367.5 * np.deg2rad(0.1)
    forecasts = {"model": make_forecast(2 * wave, **grid)}
    result = verify.compare(truth=make_truth(wave, **grid), forecasts=forecasts, metrics=["psd"])
    curves = result.curves.squeeze().sortby("wavelength", ascending=False)
    assert curves["wavelength"].values == pytest.approx(side * np.array([8, 4, 8 / 3]))
    assert curves["psd_truth"].values == pytest.approx(side**2 * np.array([2 / 3, 16 / 9, 1 / 3]))


def test_a_resolution_that_is_only_a_bound_says_so():
    noise = np.random.default_rng(0).normal(size=(32, 32))
    blurred = sum(np.roll(noise, (dy, dx), (0, 1)) for dy in (0, 1) for dx in (0, 1)) / 4
    forecasts = {"sharp": make_forecast(noise), "blurred": make_forecast(blurred)}
    scores = verify.compare(
        truth=make_truth(noise), forecasts=forecasts, metrics=["effective_resolution"]
    ).scores
    assert scores["value"].notna().all()
    assert ["upper bound" in str(note) for note in scores["note"]] == [True, False]
