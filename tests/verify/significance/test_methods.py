from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from verify.metrics.base import Sums
from verify.recipe import significance
from verify.significance import draws, tester
from verify.significance.autocorrelation import estimate_block_lengths
from verify.significance.circular_bootstrap import draw_circular_blocks
from verify.significance.cluster_bootstrap import assign_cluster_labels
from verify.significance.estimates import PairedEstimate, SampleSums, ScoreEstimate
from verify.significance.multiple_testing import adjust_holm
from verify.significance.stationary_bootstrap import draw_stationary_blocks

METHODS = get_args(significance.SignificanceMethod)


def make_tester(length, hours=24, **settings):
    inits = (hours * np.arange(length)).astype("M8[h]")
    return tester.SignificanceTester(significance.SignificanceConfig(**settings), inits)


def make_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def test_the_registry_matches_the_methods_of_the_recipe():
    assert set(tester.SIGNIFICANCE_TESTS) == set(METHODS)


@pytest.mark.parametrize("test", METHODS)
def test_on_independent_times_each_method_is_near_its_level_and_agrees_with_its_interval(test):
    series = make_noise(600, 120)
    series[400:] += 0.5
    result = make_tester(120, test=test, draws=400).test_means(series)
    assert 0.015 < np.mean(result.p_value[:400] < 0.05) < 0.095
    assert np.mean(result.p_value[400:] < 0.05) > 0.95
    assert ((result.p_value < 0.05) == ((result.lower > 0) | (result.upper < 0))).all()


@pytest.mark.parametrize("test", METHODS)
def test_identical_systems_are_never_significant(test):
    estimate = ScoreEstimate.from_series(1 + make_noise(3, 30) ** 2)
    result = make_tester(30, test=test).test_gain(PairedEstimate(estimate, estimate))
    assert np.array([result.p_value - 1, result.lower, result.upper]) == pytest.approx(0)


@pytest.mark.parametrize("test", METHODS)
def test_a_cell_with_gaps_is_tested_as_it_would_be_alone(test):
    errors, weight = 1 + make_noise(2, 40, 3) ** 2, np.ones((40, 3))
    weight[5:12, 1] = weight[20:27, 2] = 0

    def compute_p_values(times, cells):
        sums = [Sums(total=(e * weight)[times][:, cells], weight=weight[times][:, cells]) for e in errors]
        pair = PairedEstimate(
            *(
                ScoreEstimate(SampleSums.from_sums(s), lambda s: np.sqrt(s.total / s.weight), "lower")
                for s in sums
            )
        )
        full_tester = make_tester(40, test=test)
        return replace(full_tester, inits=full_tester.inits[times]).test_gain(pair).p_value

    assert compute_p_values(slice(None), [0, 1, 2])[2] == pytest.approx(
        compute_p_values(weight[:, 2] > 0, [2])[0]
    )


def test_the_ar2_test_follows_the_yule_walker_equations():
    series = lfilter([1], [1, -0.5, -0.2], make_noise(100)) + 0.5
    x = series - series.mean()
    r1, r2 = (x[lag:] @ x[:-lag] / (x @ x) for lag in (1, 2))
    phi = np.linalg.solve([[1, r1], [r1, 1]], [r1, r2])
    error = stats.sem(series) * np.sqrt(1 - phi @ [r1, r2]) / (1 - phi.sum())
    expected = 2 * stats.t.sf(abs(series.mean()) / error, 99)
    assert make_tester(100, test="ar2").test_means(series[None]).p_value == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("stationary", "factor"), [(True, 1), (False, 1.5)])
def test_block_lengths_are_near_the_optimum_for_an_ar1_series(stationary, factor):
    series = lfilter([1], [1, -0.5], make_noise(30, 3000))
    best = (factor * 3000 * (2 * 0.5 / (1 - 0.5**2)) ** 2) ** (1 / 3)
    assert np.median(estimate_block_lengths(series, stationary=stationary)) == pytest.approx(best, rel=0.15)


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        (draw_circular_blocks, np.maximum(1 - np.arange(9) / 6, 0)),
        (draw_stationary_blocks, (5 / 6) ** np.arange(9)),
    ],
)
def test_neighbours_are_drawn_together(scheme, expected):
    counts = np.concatenate(draws.generate_draw_counts(scheme, 1000, 600, 6)).astype(float)
    assert (counts.sum(axis=1) == 600).all()
    covariances = [np.mean(counts * np.roll(counts, lag, axis=1)) - 1 for lag in range(9)]
    assert covariances == pytest.approx(expected, abs=0.03)


def test_the_permutation_test_matches_all_swaps_of_blocks():
    series = make_noise(1, 24) + 0.3
    blocks = series.reshape(8, 3).sum(axis=1)
    expected = stats.permutation_test([blocks], np.sum, permutation_type="samples").pvalue
    result = make_tester(24, test="block-permutation", block=3, draws=20_000).test_means(series)
    assert result.p_value == pytest.approx(expected, abs=0.01)


def test_runs_of_one_day_count_once_in_the_cluster_bootstrap():
    daily = make_noise(5, 30)
    repeated = make_tester(120, hours=6, test="cluster-bootstrap").test_means(daily.repeat(4, axis=1))
    assert repeated.standard_error == pytest.approx(daily.std(axis=1) / np.sqrt(30), rel=0.06)
    assert np.isnan(make_tester(30, hours=6, test="cluster-bootstrap").test_means(daily).p_value).all()


def test_an_event_ends_at_a_dry_time_or_a_gap():
    inits = np.array([0, 1, 2, 3, 4, 5, 30, 31], "M8[h]")
    wet = np.array([0, 1, 1, 0, 1, 1, 1, 1], bool)
    assert assign_cluster_labels(inits, wet, "event").tolist() == [0, 0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("test", "level"), [("circular-bootstrap", 0.01), ("spectral", 0.05)])
def test_a_stepwise_metric_is_resampled(test, level):
    def make_stepwise_estimate(series):
        return ScoreEstimate(
            ScoreEstimate.from_series(series).sample, lambda s: np.round(s.total / s.count), "lower", True
        )

    # Both cells differ by one step, the first only marginally.
    deviations = make_noise(2, 2, 60)
    deviations -= deviations.mean(axis=2, keepdims=True)
    new, old = deviations + np.array([[3.49, 3], [3.51, 4]])[..., None]
    near, far = (
        make_tester(60, test=test)
        .test_gain(PairedEstimate(make_stepwise_estimate(new), make_stepwise_estimate(old)))
        .p_value
    )
    assert near > 0.2
    assert far < level


def test_a_drift_is_rarely_significant_for_a_stepwise_metric():
    def make_stepwise_estimate(series):
        return ScoreEstimate(
            ScoreEstimate.from_series(series).sample, lambda s: np.floor(s.total / s.count), "lower", True
        )

    drift = lfilter([1], [1, -0.9], make_noise(300, 160))[:, 100:]
    pair = PairedEstimate(make_stepwise_estimate(drift), make_stepwise_estimate(-drift))
    assert np.mean(make_tester(60, test="circular-bootstrap", draws=500).test_gain(pair).p_value < 0.05) > 0.2
    assert np.mean(make_tester(60, draws=500).test_gain(pair).p_value < 0.05) < 0.09


def test_holm_adjustment_ignores_nan():
    assert adjust_holm(np.array([0.04, np.nan, 0.01, 0.03])) == pytest.approx(
        [0.06, np.nan, 0.03, 0.06], nan_ok=True
    )
