"""Measure the false and missed alerts of `wxverify monitor` on synthetic series of RMSE.

There are 10 variables with 20 lead times. Each cell's log RMSE is an AR(1) series with a standard deviation
of 0.1 and a lag-one correlation of 0.8. The series go directly to the tests, so no field is simulated.
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.synthetic.sums import DAY_SECONDS, make_store_recipe
from verify.scoring.monitoring.score_alerts import ScoreAlerts
from verify.store.manifest import StoredVariable

VARIABLE_COUNT, LEAD_COUNT = 10, 20
HEALTHY_DAY_COUNT, FAULT_DAYS, FAULTS_PER_SEED = 365, (60, 120), 10
# By name: whether there is a baseline, the fraction of the variance that all cells of a variable share
# in both systems, and the amplitude of the annual cycle of the log RMSE.
SCENARIOS = {
    "independent cells, no baseline": (False, 0.0, 0.0),
    "independent cells and baseline": (True, 0.0, 0.0),
    "80% shared weather, baseline": (True, 0.8, 0.0),
    "80% shared weather, no baseline": (False, 0.8, 0.0),
    "annual cycle of 20%, baseline": (True, 0.0, 0.2),
    "annual cycle of 20%, no baseline": (False, 0.0, 0.2),
}


def simulate_variable(rng, day_count, shared_fraction, amplitude):
    """Return the (system, day, lead) RMSE of a system and its baseline."""
    noise = np.sqrt(1 - shared_fraction) * rng.standard_normal((2, day_count + 50, LEAD_COUNT))
    noise += np.sqrt(shared_fraction) * rng.standard_normal((day_count + 50, 1))
    cycle = amplitude * np.sin(2 * np.pi * (np.arange(day_count) / 365.25 + rng.random()))
    return np.exp(0.1 * lfilter([0.6], [1, -0.8], noise, axis=1)[:, 50:] + cycle[:, None])


def find_alert_days(rmse, recipe):
    """Return the days with an alert, by system."""
    variable = StoredVariable.model_construct(
        name="t",
        inits=list(range(0, rmse.shape[1] * DAY_SECONDS, DAY_SECONDS)),
        leads=list(range(3600, 3600 * (LEAD_COUNT + 1), 3600)),
        lead_unit="s",
        levels=[np.inf],
        regions={"all": 1.0},
    )
    (score,) = recipe.list_metric_specs("t")
    distances = {(name, score): rmse[index] for index, name in enumerate(recipe.forecasts)}
    rate = recipe.monitor.false_alert_rate / VARIABLE_COUNT
    days = {"new": set(), "old": set()}
    for alert in ScoreAlerts.from_distances(variable, distances, recipe, rate).iter_alerts():
        days[alert.system].add(int(alert.init.astype("M8[D]").astype(int)))
    return days


def measure_scenario(seeds, has_baseline, shared_fraction, amplitude):
    recipe = make_store_recipe(["new", "old"], baseline="old") if has_baseline else make_store_recipe(["new"])
    false_rates, detections = [], {(factor, day): [] for factor in (2, 1.1) for day in FAULT_DAYS}
    for rng in map(np.random.default_rng, seeds):
        false_days = set()
        for index in range(VARIABLE_COUNT):
            healthy = simulate_variable(rng, HEALTHY_DAY_COUNT, shared_fraction, amplitude)
            false_days = false_days.union(*find_alert_days(healthy, recipe).values())
            for (factor, day), results in detections.items() if index < FAULTS_PER_SEED else ():
                rmse = healthy[:, : day + (1 if factor == 2 else 14)].copy()
                rmse[0, day:] *= factor
                results.append(max(find_alert_days(rmse, recipe)["new"], default=0) >= day)
        false_rates.append(len(false_days) / HEALTHY_DAY_COUNT)
    print(f"  healthy days with an alert: {np.mean(false_rates):.2%} (worst seed {max(false_rates):.2%})")
    for factor, label in ((2, "doubling found on the day"), (1.1, "10% shift found in 14 days")):
        rates = ", ".join(f"{np.mean(detections[factor, day]):.0%} after {day} days" for day in FAULT_DAYS)
        print(f"  {label}: {rates}", flush=True)


def add_arguments(parser):
    parser.add_argument("--seed-count", type=int, default=10)
    parser.set_defaults(seed=1000)


def run_experiment(options):
    for name, scenario in SCENARIOS.items():
        print(name)
        measure_scenario(range(options.seed, options.seed + options.seed_count), *scenario)
