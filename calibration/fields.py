"""Two equally good synthetic ensembles through the whole product: false marks and coverage.

Each trial has 90 initial times and, for each metric, a card of 200 independent cells, in families of
`--leads` lead times. The size and the bias of the errors drift from day to day with the given lag-one
correlation.
"""

import numpy as np
import pandas as pd
import xarray as xr

import verify
from calibration.scenarios import simulate_red_noise
from verify.significance.multiple_testing import adjust_benjamini_hochberg

INIT_COUNT, CELL_COUNT, MEMBER_COUNT, SIDE = 90, 200, 2, 6
THRESHOLD = 0.5
METRICS = ["rmse", "crps", {"csi": {"thresholds": THRESHOLD}}, "bias"]


def make_forecast(rng, truth, size, drift):
    """Members on a new first axis."""
    return (
        truth
        + 0.5
        + 0.2 * drift
        + np.exp(0.3 * size) * rng.standard_normal((MEMBER_COUNT, *truth.shape), "f4")
    )


def compute_true_values(rng):
    truth, size, drift = rng.standard_normal((3, 4_000_000))
    members = make_forecast(rng, truth, size, drift)
    error, predicted, observed = members.mean(axis=0) - truth, members >= THRESHOLD, truth >= THRESHOLD
    return {
        "rmse": np.sqrt(np.mean(error**2)),
        "crps": np.abs(members - truth).mean() - np.abs(members[0] - members[1]).mean() / 2,
        "csi": (predicted & observed).sum() / (predicted | observed).sum(),
        "bias": error.mean(),
    }


def run_trial(rng, correlation, leads):
    days, axis = pd.date_range("2020-01-01", periods=INIT_COUNT), np.arange(SIDE, dtype=float)
    # Leads of minutes give each cell a truth of its own.
    runs = {"init": days, "lead": pd.to_timedelta(1 + np.arange(leads), "min")}
    space = {"level": 200 + np.arange(CELL_COUNT // leads), "y": axis, "x": axis}
    truth = rng.standard_normal((INIT_COUNT, leads, CELL_COUNT // leads, SIDE, SIDE), "f4")

    def make_system():
        drifts = (
            simulate_red_noise(rng, (CELL_COUNT, INIT_COUNT), correlation).T.reshape(
                INIT_COUNT, leads, -1, 1, 1
            )
            for _ in range(2)
        )
        coords = {"member": range(MEMBER_COUNT), **runs, **space}
        values = make_forecast(rng, truth, *(drift.astype("f4") for drift in drifts))
        return xr.Dataset({"t": (list(coords), values)}, coords)

    coords = {"time": np.add.outer(days.to_numpy(), runs["lead"].to_numpy()).ravel(), **space}
    observed = xr.Dataset({"t": (list(coords), truth.reshape(-1, *truth.shape[2:]))}, coords)
    systems = {"new": make_system(), "old": make_system()}
    scores = verify.compare(
        truth=observed, forecasts=systems, baseline="old", metrics=METRICS, workers=1
    ).scores
    return scores[scores["system"] == "new"]


def collect_outcomes(rows, true_value):
    return {
        "cards with no mark": not (adjust_benjamini_hochberg(rows["p_value"].to_numpy()) < 0.05).any(),
        "values covered": ((rows["lower"] <= true_value) & (true_value <= rows["upper"])).mean(),
        "gains covered": ((rows["gain_lower"] <= 0) & (rows["gain_upper"] >= 0)).mean(),
    }


def add_arguments(parser):
    parser.add_argument("correlations", nargs="*", type=float, default=[0, 0.7, 0.9])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--leads", type=int, default=40, help="a divisor of 200")


def run_experiment(options):
    rng = np.random.default_rng(options.seed)
    truths = compute_true_values(rng)
    for correlation in options.correlations:
        result = pd.DataFrame(
            {"metric": metric} | collect_outcomes(rows, truths[metric])
            for _ in range(options.trials)
            for metric, rows in run_trial(rng, correlation, options.leads).groupby("metric")
        )
        print(f"Lag-one correlation {correlation}, in percent:")
        print((100 * result.groupby("metric").mean()).round(1).to_string(), flush=True)
