"""The tests of the log ratio, and the gaps between initial times."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

from verify.recipe.significance import SignificanceConfig
from verify.significance.circular_bootstrap import draw_circular_blocks
from verify.significance.draws import generate_draw_counts
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.studentized_bootstrap import compute_error_factors
from verify.significance.tester import SignificanceTester
from verify.significance.time_gaps import TimeGaps, iter_gap_groups

RATIO_TESTS = ["spectral-ratio", "bootstrap"]


def compare_losses(system, baseline, test="spectral-ratio", exponent=1):
    estimates = (
        replace(
            ScoreEstimate.from_series(losses),
            compute=lambda sums: (sums.total / sums.count) ** (1 / exponent),
            has_true_zero=True,
            loss_exponent=exponent,
        )
        for losses in (system, baseline)
    )
    tester = SignificanceTester(SignificanceConfig(test=test, draws=400), families=np.zeros(len(system), int))
    return tester.test_gain(PairedEstimate(*estimates))


def make_storm_losses(time_count, cell_count=400, volume_spread=1.0):
    rng, shape = np.random.default_rng(0), (cell_count, time_count)
    return rng.lognormal(0, volume_spread, shape) * rng.lognormal(0, 0.3, (2, *shape))


@pytest.mark.parametrize("test", RATIO_TESTS)
def test_a_shared_persistent_volume_cancels(test):
    volume = np.exp(1.5 * np.sin(np.arange(30) / 5))
    system, baseline = volume * make_storm_losses(30, volume_spread=0)
    result = compare_losses(0.7 * system, baseline, test)
    difference_power = np.mean(compare_losses(0.7 * system, baseline, "spectral").p_value < 0.05)
    assert np.mean(result.p_value < 0.05) > difference_power + 0.15
    assert np.mean(compare_losses(system, baseline, test).p_value < 0.05) < 0.08
    true_gain = 0.3 * volume.mean() * np.exp(0.3**2 / 2)
    assert np.mean((result.lower < true_gain) & (true_gain < result.upper)) > 0.92
    assert ((result.p_value < 0.05) == ((result.lower > 0) | (result.upper < 0))).all()


@pytest.mark.parametrize("test", RATIO_TESTS)
def test_false_alarms_stay_limited_where_a_few_shared_events_dominate(test):
    system, baseline = make_storm_losses(90, 1000, volume_spread=2.5)
    u, v = (losses / losses.mean(axis=1)[:, None] for losses in (baseline, system))
    plain_statistics = np.log(baseline.mean(axis=1) / system.mean(axis=1)) / stats.sem(u - v, axis=1)
    assert np.mean(np.abs(plain_statistics) > stats.t.ppf(0.975, 89)) > 0.15
    assert np.mean(compare_losses(system, baseline, test).p_value < 0.05) < 0.1


@pytest.mark.parametrize("test", RATIO_TESTS)
def test_exchanging_the_systems_mirrors_the_result(test):
    system, baseline = make_storm_losses(30, 20)
    forward, backward = compare_losses(system, 2 * baseline, test), compare_losses(2 * baseline, system, test)
    assert forward.p_value == pytest.approx(backward.p_value)
    assert forward.lower == pytest.approx(-backward.upper)


def test_a_root_has_the_p_value_of_its_square():
    system, baseline = make_storm_losses(30, 20, volume_spread=2)
    squared, root = (compare_losses(system, 1.3 * baseline, exponent=exponent) for exponent in (1, 2))
    assert root.p_value == pytest.approx(squared.p_value, rel=0.01)


def test_one_diverged_run_is_a_significant_loss():
    system, baseline = make_storm_losses(60, 1, volume_spread=0.1)
    system[0, 20] = 60 * 28**2
    assert compare_losses(system, baseline, "spectral", exponent=2).p_value > 0.05
    result = compare_losses(system, baseline, exponent=2)
    assert result.p_value < 0.01 and result.upper < 0


@pytest.mark.parametrize("test", RATIO_TESTS)
def test_a_perfect_system_is_tested_on_the_difference(test):
    baseline = make_storm_losses(60, 1, volume_spread=0.1)[0]
    result = compare_losses(0 * baseline, baseline, test)
    assert 0 < result.lower < baseline.mean() < result.upper


def test_the_bootstrap_factor_is_the_quantile_of_the_resampled_statistics():
    system, baseline = make_storm_losses(20, 1)[:, 0]
    u, v = baseline / baseline.mean(), system / system.mean()
    statistics = []
    for counts in generate_draw_counts(draw_circular_blocks, 199, 20, 1)[0]:
        difference, scale = np.repeat(u - v, counts), np.repeat((u + v) / 2, counts)
        ratio = difference.mean() / scale.mean()
        statistics.append(abs(ratio) * scale.mean() / stats.sem(difference - ratio * scale))
    factor = compute_error_factors((u - v)[None], np.ones((1, 20), bool), 199, ((u + v) / 2 - 1)[None] / 20)
    assert factor == pytest.approx(np.sort(statistics)[-9] / stats.t.ppf(0.975, 19))


@pytest.mark.parametrize(
    ("hours", "lead_hours", "expected"),
    [
        (12 * np.arange(30), 24, TimeGaps()),
        (24 * np.cumsum([3, 4] * 15), 240, TimeGaps()),
        (24 * 21 * np.arange(30), 120, TimeGaps(spacing=4)),
        (np.add.outer(1000 * np.arange(8), np.arange(4)).ravel(), 2, TimeGaps(1, 1 / 8, 256)),
    ],
)
def test_gaps_are_summarized_by_spacing_and_breaks(hours, lead_hours, expected):
    used = np.ones((2, len(hours)), bool)
    ((_, gaps),) = iter_gap_groups(hours.astype("M8[h]"), used, np.timedelta64(lead_hours, "h"))
    assert gaps == expected


def test_breaks_shorten_a_timescale():
    mean_correlation = 0.75 * np.exp(-2 / 10) + 0.25 * np.exp(-2 * 16 / 10)
    assert TimeGaps(2, 0.25, 16).convert_timescale(10) == pytest.approx(-1 / np.log(mean_correlation))


def compute_rejection_rate(series, gap_days):
    inits, families = (gap_days * np.arange(series.shape[1])).astype("M8[D]"), np.arange(len(series)) // 20
    tester = SignificanceTester(SignificanceConfig(), inits, families, max_lead=np.timedelta64(1, "D"))
    return np.mean(tester.test_means(series).p_value < 0.05)


def test_widely_spaced_runs_gain_power_and_keep_their_level_under_a_seasonal_drift():
    noise = np.random.default_rng(1).standard_normal((1000, 152))
    gains = noise[:, :12] + 3 / np.sqrt(12)
    assert compute_rejection_rate(gains, 21) > compute_rejection_rate(gains, 1) + 0.1
    assert compute_rejection_rate(signal.lfilter([1], [1, -0.9], noise)[:, 100:], 7) < 0.08
