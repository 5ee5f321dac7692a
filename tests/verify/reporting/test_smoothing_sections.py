import numpy as np
import pytest
import xarray as xr
from builders import make_forecast, make_truth

import verify
from verify.reporting.smoothing_sections import build_smoothing_sections

GRID = {"lat": np.linspace(90, -90, 19), "lon": np.arange(0, 360, 10)}


@pytest.mark.slow
def test_diagrams_show_the_curves_of_a_damped_forecast():
    pytest.importorskip("ducc0")
    winds = np.random.default_rng(0).standard_normal((2, 3, 19, 36))
    truth, forecast = (
        xr.Dataset(
            {name: build(factor * values, "m/s", **GRID).t for name, values in zip("uv", winds, strict=True)}
        )
        for build, factor in ((make_truth, 1), (make_forecast, 0.5))
    )
    result = verify.compare(
        truth=truth,
        forecasts={"model": forecast},
        variables=["u", "wind_speed"],
        climatology=truth.isel(time=0, drop=True).map(xr.zeros_like, keep_attrs=True),
        metrics=["kinetic_energy_psd", {"spherical_psd": {"variables": "u"}}, "noise_error"],
    )
    (section,) = build_smoothing_sections(result)
    spectra, energy, information = (picture.content for picture in section.pictures)
    for figure in (spectra, energy):
        truth_line, model_line = figure.axes[0].lines
        np.testing.assert_allclose(model_line.get_ydata(), truth_line.get_ydata() / 4)
    np.testing.assert_allclose(information.axes[0].lines[-1].get_xydata(), [[0, 0.5]], atol=1e-7)
