"""Synthetic series with no true difference, shared by the experiments."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from verify.significance.estimates import PairedEstimate, ScoreEstimate

SPIN_UP = 100


def simulate_red_noise(rng, shape, correlation):
    """AR(1) series of unit variance."""
    shocks = rng.standard_normal((shape[0], shape[1] + SPIN_UP))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)[:, SPIN_UP:]


def build_mae_pair(system, baseline):
    """Treat two (cell, time) arrays of non-negative losses as absolute errors."""
    estimates = (
        replace(ScoreEstimate.from_series(losses), has_true_zero=True) for losses in (system, baseline)
    )
    return PairedEstimate(*estimates)


def make_scenarios(rng, shape):
    for correlation in (0, 0.5, 0.8, 0.9):
        yield f"AR(1) {correlation}", simulate_red_noise(rng, shape, correlation)
    yield "AR(1) 0.9 under noise", simulate_red_noise(rng, shape, 0.9) + simulate_red_noise(rng, shape, 0)
    totals = rng.standard_normal((shape[0], shape[1] + 8)).cumsum(axis=1)
    yield "eight shared days", totals[:, 8:] - totals[:, :-8]
    shared = simulate_red_noise(rng, shape, 0.7)
    first, second = ((shared + simulate_red_noise(rng, shape, 0.7) / 2) ** 2 for _ in range(2))
    yield "squared errors", first - second
    yield "skewed", np.exp(simulate_red_noise(rng, shape, 0.5) / 2) - np.exp(1 / 8)
    wet = simulate_red_noise(rng, shape, 0.7) > 0.8
    yield (
        "storms and dry spells",
        np.where(wet, simulate_red_noise(rng, shape, 0.5) * np.exp(simulate_red_noise(rng, shape, 0)), 0),
    )


def make_harder_scenarios(rng, shape):
    yield "AR(1) 0.95", simulate_red_noise(rng, shape, 0.95)
    yield (
        "AR(1) 0.97 under noise",
        simulate_red_noise(rng, shape, 0.97) + 2 * simulate_red_noise(rng, shape, 0),
    )
