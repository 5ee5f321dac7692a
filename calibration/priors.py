"""Fit LOG_PRIOR_WEIGHTS of the default test, on synthetic series that are tested without a family.

The weights give the most power, from three to ten standard errors and down to the 0.1% level, at
which no scenario exceeds its limits of false alarms. The `series` experiment checks them on other seeds.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from calibration.scenarios import make_harder_scenarios, make_scenarios, simulate_red_noise
from verify.significance import spectral, t_mixture
from verify.significance.autocorrelation_priors import (
    CALIBRATED_LENGTHS,
    LOG_PRIOR_WEIGHTS,
    build_candidate_models,
)

LEVELS = np.array([0.05, 0.01, 0.001])
# By length: the most false alarms at each level, those at 5% in the harder scenarios, and the least
# mean power at three standard errors.
LIMITS = {
    30: ([0.088, 0.022, 0.003], [0.21, 0.12], 0.475),
    90: ([0.078, 0.020, 0.002], [0.14, 0.26], 0.675),
    365: ([0.058, 0.015, 0.002], [0.075, 0.145], 0.803),
}
# The minimum rate at 5% on independent times, which limits how conservative the intervals can be.
MIN_FALSE_ALARM_RATE = {30: 0, 90: 0.035, 365: 0.04}
# A count of p-values below a level has no slope, so each is counted by a logistic curve in its log.
STEEPNESS = 8
# Keeps every candidate's prior above zero, for series that resemble no scenario.
RIDGE = 1e-3


def make_intermediate_scenarios(rng, shape):
    """Yield further series, so that the weights do not overfit the scenarios of the check."""
    yield simulate_red_noise(rng, shape, 0.9) + simulate_red_noise(rng, shape, 0) / 2
    yield simulate_red_noise(rng, shape, 0.8) + simulate_red_noise(rng, shape, 0)


class Rejections:
    """The fraction of some series that is significant at each level, as a function of the weights."""

    def __init__(self, series):
        candidates = build_candidate_models(series.shape[1])
        count = candidates.spectra.shape[1]
        fit = spectral.SpectralFit.from_cosines(
            None, series @ spectral.build_cosine_basis(series.shape[1], count), candidates
        )
        tails = t_mixture.compute_t_tail(np.abs(series.mean(axis=1))[:, None] / np.exp(fit.log_errors), count)
        self.terms, self.likelihoods = candidates.terms, fit.weights / candidates.prior
        self.tails = self.likelihoods * tails

    def __call__(self, row):
        """The fractions, and their gradients as (level, column of the row)."""
        weights = np.exp(self.terms @ row)
        above, below = self.tails @ weights, self.likelihoods @ weights
        counted = expit(STEEPNESS * np.log(LEVELS[:, None] * below / above))
        slope = STEEPNESS * counted * (1 - counted) / len(above)
        by_weight = (slope / below) @ self.likelihoods - (slope / above) @ self.tails
        return counted.mean(axis=1), (by_weight * weights) @ self.terms


def compute_shifted_fits(scenario_series, errors):
    return Rejections(
        np.concatenate([x[:2000] + n * x.mean(axis=1).std() for x in scenario_series for n in errors])
    )


def fit_log_weights(rng, shape):
    limits, harder_limits, power = LIMITS[shape[1]]
    scenario_series = [series for _, series in make_scenarios(rng, shape)]
    large, modest = (
        compute_shifted_fits(scenario_series[:2], (4, 6, 10)),
        compute_shifted_fits(scenario_series, [3]),
    )
    # Rejections, their bound at each level, and 1 for an upper bound or -1 for a lower one.
    bounds = [
        (Rejections(x), np.array(limits), 1)
        for x in (*scenario_series, *make_intermediate_scenarios(rng, shape))
    ]
    for (_, series), limit in zip(make_harder_scenarios(rng, shape), harder_limits, strict=True):
        bounds.append((Rejections(series), np.array([limit, 1, 1]), 1))
    bounds += [
        (modest, np.array([power, 0, 0]), -1),
        (bounds[0][0], np.array([MIN_FALSE_ALARM_RATE[shape[1]], 0, 0]), -1),
    ]

    def compute_loss(row):
        result, slopes = large(row)
        value, slope = RIDGE * row @ row - result.mean(), 2 * RIDGE * row - slopes.mean(axis=0)
        for rejections, bound, side in bounds:
            (result, slopes), scale = rejections(row), side / np.maximum(bound, 1e-9)
            excess = np.maximum((result - bound) * scale, 0)
            value, slope = value + 30 * excess @ excess, slope + 60 * (excess * scale) @ slopes
        return value, slope

    start = 3 * np.eye(len(LOG_PRIOR_WEIGHTS[0]))[0]
    return minimize(compute_loss, start, jac=True, method="L-BFGS-B", options={"maxfun": 150}).x


def add_arguments(parser):
    parser.add_argument("lengths", nargs="*", type=int, default=CALIBRATED_LENGTHS)
    parser.add_argument("--series", type=int, default=20_000)
    parser.set_defaults(seed=1000)


def run_experiment(options):
    for length in options.lengths:
        row = fit_log_weights(np.random.default_rng([options.seed, length]), (options.series, length))
        print(f"{tuple(row.round(2).tolist())},", flush=True)
