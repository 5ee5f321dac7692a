"""Gaps must not change a spectrum, and spectra stored without that correction are never reused."""

import numpy as np
import pytest
from builders import make_forecast, make_truth

import verify
from verify.metrics.spectra import PowerSpectrum

SIZE = 96
ROW, COLUMN = np.indices((SIZE, SIZE))
GAPS = {
    "inflow edge": COLUMN < 25 + ROW / 4,
    "disc": np.hypot(ROW - 40, COLUMN - 55) < 12,
    "radar range": np.hypot(ROW - 48, COLUMN - 48) > 42,
    "single points": np.random.default_rng(1).random((SIZE, SIZE)) < 0.05,
    "blocked beam": np.abs(COLUMN - 48) < 1.5,
    "northern sector": (ROW > 48) & (COLUMN < 20),
}
GRIDS = {
    "projected": {},
    "regional": {"lat": 30 + 0.01 * np.arange(SIZE), "lon": 260 + 0.01 * np.arange(SIZE)},
    "global": {"lat": np.linspace(-60, 60, SIZE), "lon": np.arange(SIZE) * 360 / SIZE},
}


def generate_fields(slope, count=24):
    """Return synthetic periodic fields whose power is proportional to wavenumber ** -slope."""
    wavenumber = np.hypot(np.fft.fftfreq(SIZE)[:, None], np.fft.rfftfreq(SIZE)).clip(2 / SIZE)
    noise = np.fft.rfft2(np.random.default_rng(0).normal(size=(count, SIZE, SIZE)))
    return 280 + np.fft.irfft2(noise * wavenumber ** (-slope / 2))


def compute_spectrum(fields, gap, grid):
    forecasts = {"model": make_forecast(np.where(gap, np.nan, fields), **GRIDS[grid])}
    curves = verify.compare(
        truth=make_truth(fields, **GRIDS[grid]), forecasts=forecasts, metrics="psd"
    ).curves
    return curves["zonal_power_truth" if grid == "global" else "psd_truth"].values.ravel()


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("slope", [0, 5])
def test_gaps_change_no_wavelength_by_a_factor_of_two(grid, slope, gap, request):
    if (grid, slope, gap) == ("global", 5, "inflow edge"):
        reason = "half a circle cannot resolve the longest waves of a steep spectrum: the factor is 2.2"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    fields = generate_fields(slope)
    if grid == "global":
        # Excluding the rows with a gap would exclude most of the variance.
        fields = 280 + (fields - 280) * np.where(ROW > 48, 3, 1)
    ratio = compute_spectrum(fields, GAPS[gap], grid) / compute_spectrum(fields, False, grid)
    assert ratio.min() > 0.5 and ratio.max() < 2


def test_sums_of_the_uncorrected_estimator_open_but_are_not_reused(tmp_path, monkeypatch):
    fields, sums = generate_fields(3, count=2), PowerSpectrum.compute_sums
    arguments = {
        "truth": make_truth(fields),
        "forecasts": {"model": make_forecast(fields)},
        "metrics": ["psd"],
    }
    for name, dataset in {"truth": arguments["truth"], **arguments["forecasts"]}.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    recipe, output_directory = tmp_path / "recipe.yaml", tmp_path / "out"
    recipe.write_text("truth: truth.nc\nforecasts: {model: model.nc}\nmetrics: [psd]")

    def compute_biased_sums(self, forecast, sample):
        result = sums(self, forecast, sample)
        result.forecast *= 10
        return result

    with monkeypatch.context() as patch:
        patch.setattr(PowerSpectrum, "key", "Spectrum(taper=True)")
        patch.setattr(PowerSpectrum, "compute_sums", compute_biased_sums)
        verify.run(recipe, out=output_directory)
    stored = verify.report(output_directory)
    assert stored.scores["value"].item() == pytest.approx(10)
    assert any("earlier definition of psd" in note.text for note in stored.notes)
    assert verify.run(recipe, out=output_directory).scores["value"].item() == pytest.approx(0)
