"""Scores of spatial structure (pooled CRPS, SAL and spectra), on worked examples and known errors."""

import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth
from scipy.ndimage import gaussian_filter

import verify
from verify.metrics.spectra import effective_resolution, psd
from verify.metrics.zonal_spectra import SpectrumSums

SAL = ["sal_s", "sal_a", "sal_l"]


def generate_showers(seed, *shape, width=2.0):
    noise = gaussian_filter(
        np.random.default_rng(seed).standard_normal(shape), width, axes=(-2, -1), mode="wrap"
    )
    return (np.exp(noise / noise.std()) - 1).clip(0)


@pytest.mark.parametrize(
    ("window", "pooling", "expected"),
    [(2, "mean", [0.25, 0.375]), (2, "max", [1, 1.5]), (1, "mean", [2 / 3, 11 / 12])],
)
def test_hand_worked_pooled_crps(window, pooling, expected):
    truth, forecast = (
        make_truth([[0, 4, 0], [0, 0, 0]]),
        make_ensemble([[[4, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 2, 0]]]),
    )
    metrics = [
        {"pooled_crps": {"windows": window, "pooling": pooling, "estimator": e}} for e in ("fair", "ecdf")
    ]
    assert compute_score_table(truth, forecast, metrics).value.tolist() == pytest.approx(expected)


def test_shuffled_members_show_in_the_pooled_crps_but_not_in_the_pointwise():
    fields = generate_showers(0, 9, 4, 96, 96, width=5)
    shuffled = np.random.default_rng(1).permuted(fields[1:], axis=0)
    metrics = ["crps", *({"pooled_crps": {"windows": "8km", "pooling": kind}} for kind in ("mean", "max"))]
    coherent, incoherent = (
        compute_score_table(make_truth(fields[0]), make_ensemble(x), metrics).value
        for x in (fields[1:], shuffled)
    )
    assert incoherent[0] == pytest.approx(coherent[0], rel=1e-12)
    assert (incoherent[1:] > 1.2 * coherent[1:]).all()


def test_hand_worked_sal():
    truth, forecast = np.zeros((2, 30, 40))
    truth[5:15, 5:15], forecast[8:18, 9:29] = 2, 3
    result = verify.compare(
        truth=make_truth(truth),
        forecasts={"large": make_forecast(forecast), "dry": make_forecast(0 * truth)},
        metrics=SAL,
    )
    expected = [0.666667, 1, 0.189737, np.nan, 2, np.nan]
    assert result.scores.value.tolist() == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert result.curves.sal_a_signed.sel(system=["large", "dry"]).values.ravel().tolist() == [1, -2]


def test_sal_sees_objects_that_touch_at_a_corner_as_one():
    truth, forecast = np.zeros((2, 6, 8))
    truth[2, 2] = truth[3, 3] = forecast[1, 1] = forecast[4, 4] = 3
    # V is 2 against 1; the centres agree, and the forecast's objects lie 1.5·√2 from theirs.
    table = compute_score_table(make_truth(truth), make_forecast(forecast), SAL)
    assert table.value.tolist() == pytest.approx([2 / 3, 0, 2 * 1.5 * 2**0.5 / 10])


@pytest.mark.parametrize(
    ("power", "expected"),
    [([8, 4, 0.5, 0.1], 8), ([8, 1, 2, 1], 4), ([8, 4, 2, 0.1], 16 / 3), ([1, 1, 2, 1], np.inf)],
)
def test_hand_worked_effective_resolution(power, expected):
    spectra = SpectrumSums(
        fields=np.array(1.0), longest=np.array(16.0), forecast=np.array(power), truth=np.array([8, 4, 2, 1])
    )
    with np.errstate(divide="ignore"):
        assert effective_resolution(spectra) == pytest.approx(expected)


def test_hand_worked_spectral_distance():
    spectra = SpectrumSums(forecast=np.array([8, 4, 0.5, 0.1]), truth=np.array([8, 4, 2, 1]))
    assert psd(spectra) == pytest.approx(5.836258)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_blurring_shows_as_the_wavelength_at_which_it_halves_the_power(width):
    truth = generate_showers(2, 3, 192, 192, width=1)
    blurred = gaussian_filter(truth, width, axes=(1, 2), mode="wrap")
    row = compute_score_table(make_truth(truth), make_forecast(blurred), ["effective_resolution"]).iloc[0]
    # A Gaussian keeps exp(−(2πσ/λ)²) of the power.
    assert row.value == pytest.approx(2 * np.pi * width / np.log(2) ** 0.5, rel=0.12)
    assert row.units == "km"


def test_a_resolution_that_only_the_grid_limits_is_flagged():
    truth = generate_showers(2, 32, 32, width=1)
    forecasts = {"sharp": make_forecast(truth), "blurred": make_forecast(gaussian_filter(truth, 1))}
    result = verify.compare(truth=make_truth(truth), forecasts=forecasts, metrics="effective_resolution")
    assert result.scores.value[0] == pytest.approx(32 / 15)
    assert result.curves.resolution_is_bound.sel(system=list(forecasts)).values.ravel().tolist() == [1, 0]


def test_added_noise_shows_as_its_variance_at_small_scales():
    truth = generate_showers(3, 4, 128, 128, width=4)
    noisy = truth + np.random.default_rng(4).normal(0, 0.5, truth.shape)
    forecasts = {"sharp": make_forecast(np.roll(truth, 2, axis=2)), "noisy": make_forecast(noisy)}
    result = verify.compare(truth=make_truth(truth), forecasts=forecasts, metrics="psd")
    excess = (result.curves.psd - result.curves.psd_truth).sel(system="noisy")
    assert excess.where(excess.wavelength < 6).mean() == pytest.approx(0.5**2, rel=0.05)
    sharp, noisy = result.scores.value
    assert sharp < 0.5 and noisy > 10


def test_a_dry_forecast_has_no_spectral_distance():
    assert np.isnan(
        compute_metric_value(
            make_truth(generate_showers(5, 16, 16)), make_forecast(np.zeros((16, 16))), "psd"
        )
    )
