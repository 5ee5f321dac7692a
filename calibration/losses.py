"""False alarms and power on paired losses that are skewed and scale with the weather.

The storm losses are synthetic. The rain scenarios need `--rain`, a CSV file of daily rain with the columns
obs, HRES and P1 to P50, such as the Frankfurt table of the isodistrreg package; they resample its days. In
"scaled" a factor makes the mean losses equal, and in "shifted" a constant. Families have 20 cells.
"""

import numpy as np
import pandas as pd

from calibration.scenarios import build_mae_pair, simulate_red_noise
from verify.recipe.significance import SignificanceConfig
from verify.significance.tester import SignificanceTester

FAMILY_SIZE = 20


def simulate_storm_losses(rng, shape):
    """Two equally good systems, whose losses are proportional to a rain volume that each family shares."""
    volume = simulate_red_noise(rng, (shape[0] // FAMILY_SIZE, shape[1]), 0.9).repeat(FAMILY_SIZE, axis=0)
    volume += 0.2 * simulate_red_noise(rng, shape, 0.5)
    return [np.exp(volume + 0.2 * simulate_red_noise(rng, shape, 0.6)) for _ in range(2)]


def read_rain_losses(path):
    table = pd.read_csv(path)
    errors = table.filter(regex=r"^P\d+$").sub(table["obs"], axis=0).to_numpy()
    member_count = errors.shape[1]
    spread = np.abs(errors[:, :, None] - errors[:, None]).sum(axis=(1, 2)) / (member_count - 1) / member_count
    return {
        "crps": ((table["HRES"] - table["obs"]).abs().to_numpy(), np.abs(errors).mean(axis=1) - spread / 2),
        "mse": (errors[:, 0] ** 2, errors.mean(axis=1) ** 2),
    }


def iter_scenarios(rng, shape, rain_losses):
    baseline, system = simulate_storm_losses(rng, shape)
    yield "null: storm", baseline, system
    for gain in (20, 50):
        yield f"power: storm, {gain}% gain", baseline, (1 - gain / 100) * system
    for name, (baseline, system) in rain_losses.items():
        days = rng.integers(len(baseline), size=shape)
        yield f"null: rain {name}, scaled", baseline[days], system[days] * baseline.mean() / system.mean()
        yield f"null: rain {name}, shifted", baseline[days], system[days] + baseline.mean() - system.mean()
        yield f"power: rain {name}", baseline[days], system[days]


def add_arguments(parser):
    parser.add_argument("tests", nargs="*", default=["spectral-ratio", "bootstrap", "spectral"])
    parser.add_argument("--rain", help="the path of the table of daily rain")
    parser.add_argument("--families", type=int, default=400)
    parser.add_argument("--lengths", type=int, nargs="+", default=[30, 90])


def run_experiment(options):
    rain_losses = read_rain_losses(options.rain) if options.rain else {}
    families, rates = np.arange(options.families).repeat(FAMILY_SIZE), {}
    for length in options.lengths:
        rng, inits = np.random.default_rng([options.seed, length]), np.arange(length).astype("M8[D]")
        for name, baseline, system in iter_scenarios(rng, (len(families), length), rain_losses):
            for test in options.tests:
                tester = SignificanceTester(SignificanceConfig(test=test), inits, families)
                p_values = tester.test_gain(build_mae_pair(system, baseline)).p_value
                rates.setdefault((test, length), {})[name] = 100 * np.mean(p_values < 0.05)
    print("Rejections at 5%, in percent")
    print(pd.DataFrame(rates).sort_index().sort_index(axis=1).round(1).to_string())
