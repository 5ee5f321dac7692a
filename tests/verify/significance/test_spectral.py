import numpy as np
import pytest
from scipy.fft import dct
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import t

from verify.significance import spectral
from verify.significance.autocorrelation_priors import build_candidate_models, compute_cosine_variances
from verify.significance.t_mixture import compute_t_tail


def make_ar1_series(rng, shape, rho):
    shocks = rng.standard_normal((shape[0], shape[1] + 60))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 60:]


def run_test(series, used=None):
    used = np.ones(series.shape, bool) if used is None else used
    return spectral.run_spectral_test(series.mean(axis=1, where=used), series, used)


def test_cosine_variances_match_the_covariance_matrix():
    correlations, cosines = 0.8 ** np.arange(25), dct(np.eye(25), norm="ortho", axis=0)
    expected = np.diag(cosines @ toeplitz(correlations) @ cosines.T)[:7]
    assert compute_cosine_variances(correlations[None], 6)[0] == pytest.approx(expected)


def test_the_t_tail_matches_the_closed_form_for_two_degrees_of_freedom():
    t_values = np.array([0, 0.01, 1, 2, 5, 20, 100])
    assert compute_t_tail(t_values, 2) == pytest.approx(1 - t_values / np.sqrt(2 + t_values**2), rel=1e-10)
    assert compute_t_tail(np.array([1e17]), 80) == 1e-100


@pytest.mark.parametrize("mean", [0.1, 0.5, 2])
def test_the_p_value_is_the_weighted_average_of_t_tests(mean):
    series = make_ar1_series(np.random.default_rng(0), (1, 90), 0.5)[0]
    series += mean - series.mean()
    candidates = build_candidate_models(90)
    count = candidates.spectra.shape[1]
    variances = (dct(series, norm="ortho")[1 : count + 1] ** 2 / candidates.spectra).mean(axis=1)
    weights = candidates.prior / np.sqrt(candidates.spectra.prod(axis=1) * variances**count)
    candidate_p_values = 2 * t.sf(mean / np.sqrt(variances / 90), count)
    assert spectral.compute_p_values(series[None]) == pytest.approx(
        np.average(candidate_p_values, weights=weights), rel=0.03
    )


@pytest.mark.parametrize(
    ("length", "max_false_positive_rate", "power"), [(30, 0.095, 0.45), (90, 0.09, 0.65), (365, 0.065, 0.76)]
)
@pytest.mark.parametrize("family_size", [1, 40])
@pytest.mark.slow
def test_the_false_positive_rate_is_controlled_and_a_true_difference_is_detected(
    length, max_false_positive_rate, power, family_size
):
    def compute_p_values(series):
        families = np.arange(len(series)) // family_size
        return spectral.run_spectral_test(
            series.mean(axis=1), series, np.ones(series.shape, bool), 1, families
        ).p_value

    rng, shape = np.random.default_rng(length), (6000, length)
    scenarios = [make_ar1_series(rng, shape, rho) for rho in (0, 0.8, 0.9)]
    scenarios += [
        scenarios[0] + scenarios[2],
        (make_ar1_series(rng, shape, 0.7) > 0.8) * rng.standard_t(3, shape),
    ]
    p = np.array([compute_p_values(series) for series in scenarios])
    assert (p < 0.05).mean(axis=1).max() < max_false_positive_rate
    assert (p < 0.001).mean(axis=1).max() < 0.003
    shifted = [compute_p_values(series[:1000] + 3 * series.mean(axis=1).std()) for series in scenarios]
    assert np.mean(np.array(shifted) < 0.05) > power


def test_the_interval_ends_where_the_p_value_is_five_percent():
    series = make_ar1_series(np.random.default_rng(1), (20, 50), 0.6)
    assert run_test(series - run_test(series).lower[:, None]).p_value == pytest.approx(0.05, rel=1e-9)


def test_a_clear_gain_is_significant_among_a_hundred_thousand_cells():
    series = 1 + np.random.default_rng(2).standard_normal((50, 730))
    assert np.median(spectral.compute_p_values(series)) < 0.001 / 100_000


def test_a_cell_with_no_family_depends_on_its_own_times_alone():
    rng = np.random.default_rng(3)
    series, used = make_ar1_series(rng, (40, 80), 0.5) + 0.3, rng.random((40, 80)) < 0.8
    alone = [spectral.compute_p_values(row[mask][None])[0] for row, mask in zip(series, used, strict=True)]
    assert run_test(series, used).p_value == pytest.approx(alone, rel=1e-12)


def test_a_daily_cycle_between_two_runs_is_not_treated_as_noise():
    series = make_ar1_series(np.random.default_rng(4), (2000, 180), 0.8)
    p = spectral.compute_p_values(series + 2 * (-1) ** np.arange(180))
    assert np.mean(p < 0.05) < 0.065
    assert np.mean((p < 0.05) == (spectral.compute_p_values(series) < 0.05)) > 0.97
