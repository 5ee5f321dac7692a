"""False alarms and power of every test, on synthetic series with no true difference.

Prints the worst false-alarm rate over the scenarios at 5% and 0.1%, and the mean power at 5% for a
true difference of three standard errors. The series are tested in families, as the leads and regions
of a score are.
"""

from functools import partial
from typing import get_args

import numpy as np

from calibration.scenarios import build_mae_pair, make_harder_scenarios, make_scenarios
from verify.recipe.significance import SignificanceConfig, SignificanceMethod
from verify.significance.estimates import PairedEstimate, ScoreEstimate
from verify.significance.tester import SignificanceTester

LENGTHS = (30, 90, 365)


def compare_offset_losses(tester, differences):
    """Test `differences` as those of two positive losses, so that a test of ratios takes its usual path."""
    offset = np.abs(differences).max()
    return tester.test_gain(build_mae_pair(offset - differences / 2, offset + differences / 2))


def make_uniform_families(series_by_scenario, _size):
    """Return the cells of a (scenario, series, time) array, and the scenario index of each."""
    return series_by_scenario.reshape(-1, series_by_scenario.shape[2]), np.arange(
        len(series_by_scenario)
    ).repeat(series_by_scenario.shape[1])


def make_mixed_families(series_by_scenario, _size):
    return series_by_scenario.swapaxes(0, 1).reshape(-1, series_by_scenario.shape[2]), np.tile(
        np.arange(len(series_by_scenario)), series_by_scenario.shape[1]
    )


def make_near_copies(series_by_scenario, size):
    """A family is one series, with a tenth as much variance of each cell's own."""
    shared = series_by_scenario[:, : series_by_scenario.shape[1] // size].repeat(size, axis=1)
    return make_uniform_families(shared + np.sqrt(0.1) * series_by_scenario[:, ::-1], size)


def make_minority_families(stride, series_by_scenario, size):
    """One cell in `stride` is of the scenario. The others are white noise, and are not counted."""
    cells, scenario = make_uniform_families(series_by_scenario, size)
    others = np.arange(len(cells)) % stride > 0
    white = np.random.default_rng(len(cells)).standard_normal(cells.shape)
    return np.where(others[:, None], white, cells), np.where(others, -1, scenario)


FAMILIES = {
    "uniform": make_uniform_families,
    "mixed": make_mixed_families,
    "copies": make_near_copies,
    "quarter": partial(make_minority_families, 4),
    "tenth": partial(make_minority_families, 10),
    "fortieth": partial(make_minority_families, 40),
}


def measure_stepwise_rates(step, tester, cells, shift):
    """The p-values of a mean that is rounded to `step` standard errors. `shift` is three standard errors.

    Each series is the difference of two systems, whose true score lies anywhere between two steps.
    """
    width, offset = step * shift[:, None] / 3, np.random.default_rng(0).random((len(cells), 1))

    def make_estimate(series):
        sample = ScoreEstimate.from_series(series / width + offset).sample
        return ScoreEstimate(
            sample, lambda sums: np.floor(sums.total / sums.count), "lower", is_stepwise=True
        )

    return tester.test_gain(PairedEstimate(make_estimate(-cells / 2), make_estimate(cells / 2)))


def measure_rates(test, cells, scenario, size, step):
    """In percent, as (scenario, rate): false alarms at 5% and 0.1%, and power."""
    inits, families = np.arange(cells.shape[1]).astype("M8[D]"), np.arange(len(cells)) // size
    tester, in_scenario = (
        SignificanceTester(SignificanceConfig(test=test), inits, families),
        scenario == np.c_[: scenario.max() + 1],
    )
    shift = np.array([3 * cells[chosen].mean(axis=1).std() for chosen in in_scenario])[scenario]
    tested = (
        partial(measure_stepwise_rates, step, tester, shift=shift)
        if step
        else partial(compare_offset_losses, tester)
    )
    null, shifted = tested(cells).p_value, tested(cells + shift[:, None]).p_value
    return (
        100
        * in_scenario
        @ np.c_[null < 0.05, null < 0.001, shifted < 0.05]
        / in_scenario.sum(axis=1, keepdims=True)
    )


def add_arguments(parser):
    parser.add_argument("tests", nargs="*", default=get_args(SignificanceMethod))
    parser.add_argument("--series", type=int, default=2000, help="of each scenario; a multiple of --size")
    parser.add_argument("--size", type=int, default=40, help="the cells in a family")
    parser.add_argument("--families", choices=FAMILIES, default="uniform", help="the composition of a family")
    parser.add_argument("--step", type=float, help="of a metric that moves in steps, in standard errors")
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument(
        "--harder",
        action="store_true",
        help="use series more persistent than the default test is calibrated for",
    )


def run_experiment(options):
    make_series = make_harder_scenarios if options.harder else make_scenarios
    print(f"{'':22}{'times':>6}{'at 5%':>8}{'at 0.1%':>9}{'power':>7}  worst scenario")
    for test in options.tests:
        for length in options.lengths:
            scenarios = dict(
                make_series(np.random.default_rng([options.seed, length]), (options.series, length))
            )
            cells, scenario = FAMILIES[options.families](np.array(list(scenarios.values())), options.size)
            table = measure_rates(test, cells, scenario, options.size, options.step)
            (at_5, at_01, _), power = table.max(axis=0), table[:, 2].mean()
            worst = list(scenarios)[table[:, 0].argmax()]
            print(f"{test:22}{length:6}{at_5:8.1f}{at_01:9.2f}{power:7.1f}  {worst}", flush=True)
