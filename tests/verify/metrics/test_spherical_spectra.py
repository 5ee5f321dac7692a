import numpy as np
import pytest
import xarray as xr
from builders import compute_metric_value, make_ensemble, make_forecast, make_truth
from scipy.special import lpmv, roots_legendre

import verify
from regions.grids import LatLonGrid
from verify.core.spherical_harmonics import find_transform

pytest.importorskip("ducc0")

LON = np.arange(0, 360, 10.0)
GAUSSIAN_SINES, GAUSSIAN_WEIGHTS = roots_legendre(18)
GAUSSIAN = {"lat": np.rad2deg(np.arcsin(GAUSSIAN_SINES)), "lon": LON}
GRIDS = {
    "gaussian": GAUSSIAN,
    "poles": {"lat": np.linspace(90, -90, 19), "lon": LON - 180},
    "cell centres": {"lat": np.arange(-85, 90, 10.0), "lon": LON + 5},
    "no south pole": {"lat": np.arange(90, -90, -10.0), "lon": LON},
}


def make_harmonic(degree, order, lat, lon):
    """Return a spherical harmonic with an area mean square of 1."""
    mean_square = GAUSSIAN_WEIGHTS @ lpmv(order, degree, GAUSSIAN_SINES) ** 2 / (4 if order else 2)
    values = np.outer(lpmv(order, degree, np.sin(np.deg2rad(lat))), np.cos(order * np.deg2rad(lon)))
    return values / np.sqrt(mean_square)


def make_field(amplitudes, order=1):
    return sum(value * make_harmonic(degree, order, **GAUSSIAN) for degree, value in amplitudes.items())


def compute_curves(truth, forecast, metric="spherical_psd", **config):
    return verify.compare(
        truth=truth, forecasts={"model": forecast}, metrics=[metric], **config
    ).curves.squeeze()


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_single_harmonic_has_all_power_at_its_degree(grid):
    field = make_harmonic(5, 3, **grid)
    curves = compute_curves(make_truth(2 + 3 * field, **grid), make_forecast(-field, **grid))
    is_mean, is_harmonic = (1.0 * (curves["degree"] == degree) for degree in (0, 5))
    np.testing.assert_allclose(curves["spherical_psd"], is_harmonic, atol=1e-12)
    np.testing.assert_allclose(curves["spherical_psd_truth"], 4 * is_mean + 9 * is_harmonic, atol=1e-12)
    np.testing.assert_allclose(curves["spherical_error_psd"], 4 * is_mean + 16 * is_harmonic, atol=1e-12)
    assert curves["spherical_coherence"].sel(degree=5) == pytest.approx(-1)


def test_spectrum_satisfies_parseval_identity():
    rng = np.random.default_rng(0)
    field = sum(rng.normal() * make_harmonic(n, m, **GAUSSIAN) for n in range(18) for m in range(n + 1))
    curves = compute_curves(make_truth(field, **GAUSSIAN), make_forecast(field, **GAUSSIAN))
    assert curves["spherical_psd"].sum() == pytest.approx(GAUSSIAN_WEIGHTS @ (field**2).mean(1) / 2, 1e-12)


def test_power_is_of_members_and_error_is_of_their_mean():
    field = make_field({4: 1})
    curves = compute_curves(make_truth(field, **GAUSSIAN), make_ensemble([field, 5 * field], **GAUSSIAN))
    assert curves["spherical_psd"].sel(degree=4) == pytest.approx(13)
    assert curves["spherical_error_psd"].sel(degree=4) == pytest.approx(4)


def test_resolutions_separate_amplitude_from_phase():
    amplitudes = dict.fromkeys(range(2, 15), 1.0)
    truth = make_truth(make_field(amplitudes), **GAUSSIAN)
    smoothed = make_field({degree: 1 if degree <= 6 else 0.1 for degree in amplitudes})
    inverted = make_field({degree: 1 if degree <= 9 else -1 for degree in amplitudes})
    for field, degrees in ((smoothed, (6, 14)), (inverted, (14, 9))):
        for metric, degree in zip(("spherical_resolution", "coherent_resolution"), degrees, strict=True):
            actual = compute_metric_value(truth, make_forecast(field, **GAUSSIAN), metric)
            assert actual == pytest.approx(2 * np.pi * 6371.229 / np.sqrt(degree * (degree + 1)))
    distance = compute_metric_value(truth, make_forecast(smoothed, **GAUSSIAN), "spherical_psd")
    assert distance == pytest.approx(20 * np.sqrt(8 / 13))


def test_band_rmse_has_a_row_for_each_band_and_omits_fields_with_gaps(tmp_path):
    errors = np.stack([make_field({2: 3, 9: 4}), make_field({2: 100})])
    errors[1, 0, 0] = np.nan
    scores = verify.compare(
        truth=make_truth(np.zeros_like(errors), **GAUSSIAN),
        forecasts={"model": make_forecast(errors, **GAUSSIAN)},
        metrics=[{"band_rmse": {"degrees": band}} for band in ([0, 2], [3, 99], [0, 17])],
    ).scores
    np.testing.assert_allclose(scores["value"], [3, 4, 5])
    assert list(scores["n_times"]) == [1, 1, 1]


def test_kinetic_energy_splits_into_rotational_and_divergent_parts():
    cosine = np.outer(np.cos(np.deg2rad(GAUSSIAN["lat"])), np.ones(len(LON)))
    truth, forecast = (
        xr.Dataset({"u": build(u * cosine, "m/s", **GAUSSIAN).t, "v": build(v * cosine, "m/s", **GAUSSIAN).t})
        for build, u, v in ((make_truth, 3, 6), (make_forecast, 6, 3))
    )
    curves = compute_curves(truth, forecast, "kinetic_energy_psd", variables=["wind_speed"]).sel(degree=1)
    # The area mean of cos²(latitude) / 2 is 1/3.
    expected = {"rotational_psd": 12, "divergent_psd": 3, "divergent_psd_truth": 12, "kinetic_energy_psd": 15}
    assert {name: curves[name].item() for name in expected} == pytest.approx(expected)


def test_regional_grid_is_refused():
    grid = {"lat": np.arange(30, 40), "lon": np.arange(10)}
    with pytest.raises(verify.InputError, match="global regular or Gaussian grid"):
        compute_curves(make_truth(np.ones((10, 10)), **grid), make_forecast(np.ones((10, 10)), **grid))


def test_t42_truncation_agrees_with_ncl(real_data):
    pressure, expected = (
        xr.load_dataset(real_data / f"spherical/era5_msl_2025120100_2.5x2.5{suffix}.nc")["msl"]
        for suffix in ("", "_t0-42_ncl")
    )
    transform = find_transform(LatLonGrid(pressure.latitude.values, pressure.longitude.values))
    actual = transform.synthesize_band(transform.analyze_scalar(pressure.values.astype(float)), 0, 42)
    np.testing.assert_allclose(actual, expected.values.ravel(), rtol=0, atol=0.5)  # in Pa
