"""False marks, the coverage of the overall index and the best set, from synthetic sums of equal systems.

Each trial scores 200 cells, in families of 20 leads, through `compute_scores`. The losses are proportional
to a persistent volume that all systems share. Half of the variance of a system's own noise is common to
all of its cells, so that the overall index does not average it away.
"""

import numpy as np
import pandas as pd

from benchmarks.synthetic.sums import make_memory_store, make_store_recipe
from calibration.scenarios import simulate_red_noise
from verify.scoring.results import compute_scores

LEAD_COUNT = 20


def simulate_store(rng, systems, shape, correlation):
    """Return a store of sums with the (init, lead, level) `shape`."""

    def simulate_noise(rho):
        series = simulate_red_noise(rng, (1 + shape[1] * shape[2], shape[0]), rho)
        return (series[0] + series[1:]).T.reshape(*shape, 1) / np.sqrt(2)

    volume = np.exp(simulate_noise(0.9))
    return make_memory_store(
        {system: volume * np.exp(0.2 * simulate_noise(correlation)) for system in systems}
    )


def score_equal_systems(rng, system_count, shape, correlation):
    systems = [f"system {index}" for index in range(system_count)]
    recipe = make_store_recipe(systems, metrics=["mae"])
    return compute_scores(simulate_store(rng, systems, shape, correlation), recipe)


def measure_rates(rng, time_count, correlation, options):
    cards = [
        score_equal_systems(rng, 2, (time_count, LEAD_COUNT, 10), correlation) for _ in range(options.cards)
    ]
    rankings = [
        score_equal_systems(rng, 10, (time_count, LEAD_COUNT, 1), correlation)
        for _ in range(options.rankings)
    ]
    # Among equal systems each one is a true best, which is the least favourable case for the best set.
    return {
        "cards with no mark": np.mean([card.scores["confidence"].isna().all() for card in cards]),
        "index covered": np.mean([card.overall["p_value"].item() >= 0.05 for card in cards]),
        "in the best set": np.mean([result.ranking["tied_with_best"].mean() for result in rankings]),
        "tied in a cell": np.mean([result.scores["tied_with_best"].mean() for result in rankings]),
    }


def add_arguments(parser):
    parser.add_argument("--correlations", nargs="+", type=float, default=[0, 0.6, 0.9])
    parser.add_argument("--lengths", nargs="+", type=int, default=[30, 90])
    parser.add_argument("--cards", type=int, default=200, help="the number of trials with two systems")
    parser.add_argument("--rankings", type=int, default=30, help="the number of trials with ten systems")


def run_experiment(options):
    rng = np.random.default_rng(options.seed)
    rates = {
        (length, correlation): measure_rates(rng, length, correlation, options)
        for length in options.lengths
        for correlation in options.correlations
    }
    print("In percent, by initial times and lag-one correlation")
    print((100 * pd.DataFrame(rates).T).round(1).to_string())
