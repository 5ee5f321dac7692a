import numpy as np
import pytest
from scipy.signal import lfilter

from verify.significance import spectral
from verify.significance.families import estimate_independent_cells
from verify.significance.multiple_testing import adjust_benjamini_hochberg


def make_ar1_series(seed, cells, rho):
    shocks = np.random.default_rng(seed).standard_normal((cells, 130))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 100:]


def compute_p_values(series, family_size, used=None):
    used, families = (
        np.ones(series.shape, bool) if used is None else used,
        np.arange(len(series)) // family_size,
    )
    return spectral.run_spectral_test(
        series.mean(axis=1, where=used), series, used, families=families
    ).p_value


def test_duplicate_cells_count_once():
    distinct = np.random.default_rng(0).standard_normal((10, 60))
    assert estimate_independent_cells(distinct[:1] * np.arange(1, 31)[:, None]) == pytest.approx(1)
    assert estimate_independent_cells(distinct.repeat(8, axis=0)) == pytest.approx(10, rel=0.1)
    assert estimate_independent_cells(distinct) == pytest.approx(10, rel=0.1)


def test_a_family_makes_one_month_of_constant_gains_significant():
    series = make_ar1_series(1, 400, 0) + 4 / np.sqrt(30)
    alone, together = (
        np.mean(adjust_benjamini_hochberg(compute_p_values(series, family_size)) < 0.05)
        for family_size in (1, 40)
    )
    assert alone < 0.05
    assert together > 0.6


def test_the_false_positive_rate_is_controlled_in_each_scenario_of_a_mixed_family():
    scenarios = [
        make_ar1_series(2, 4000, 0),
        make_ar1_series(3, 4000, 0.5),
        make_ar1_series(4, 4000, 0.9),
        make_ar1_series(5, 4000, 0.9) + make_ar1_series(6, 4000, 0),
    ]
    p = compute_p_values(np.stack(scenarios, axis=1).reshape(-1, 30), 40).reshape(-1, 4)
    assert (p < 0.05).mean(axis=0).max() < 0.095
    assert (p < 0.001).mean(axis=0).max() < 0.005


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_near_duplicates_do_not_raise_the_false_positive_rate(gaps):
    series = (make_ar1_series(7, 200, 0.9) + make_ar1_series(8, 200, 0)).repeat(
        20, axis=0
    ) + 0.2 * make_ar1_series(9, 4000, 0)
    used = np.random.default_rng(10).random(series.shape) >= gaps
    alone, together = (np.mean(compute_p_values(series, family_size, used) < 0.05) for family_size in (1, 20))
    assert together < alone + 0.01


def test_constant_cells_do_not_affect_their_family():
    series = np.vstack(
        [make_ar1_series(11, 1, 0) + 1, np.zeros((20, 30)), 1 + 1e-15 * make_ar1_series(12, 19, 0)]
    )
    assert compute_p_values(series, 40)[0] == pytest.approx(compute_p_values(series[:1], 1)[0], rel=1e-9)


def test_a_family_of_slow_drifts_has_fewer_false_positives():
    series = make_ar1_series(13, 2000, 0.95)
    assert np.mean(compute_p_values(series, 40) < 0.05) < 0.7 * np.mean(compute_p_values(series, 1) < 0.05)
