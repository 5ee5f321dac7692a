"""`verify.evaluate` on arrays, beside the fastest peer that was found for each score."""

import numpy as np
import pytest
import xarray as xr

import verify

GRID = {"lat": np.linspace(-90, 90, 121), "lon": np.arange(240) * 1.5}
THRESHOLD = 0.5


def make_pair(rng, sizes, member_count=None):
    """Return a float32 forecast and truth with the dimension `sizes`. Members are the second dimension."""
    coords = {dim: GRID[dim] for dim in sizes if dim in GRID}
    truth = xr.DataArray(rng.standard_normal(tuple(sizes.values()), np.float32), coords, list(sizes))
    template = truth.expand_dims(member=member_count, axis=1) if member_count else truth
    noise = rng.standard_normal(template.shape, np.float32)
    return template.copy(data=np.ascontiguousarray(template.values + noise)), truth


@pytest.mark.parametrize("tool", ["peer", "wxverify"])
@pytest.mark.parametrize("score", ["rmse_by_point", "corr_by_point", "lazy_rmse", "no_reduction"])
def bench_evaluate_deterministic(measurement, rng, scale, score, tool):
    scores, xskillscore = pytest.importorskip("scores"), pytest.importorskip("xskillscore")
    pair = make_pair(rng, {"time": scale(500, minimum=4), "lat": 121, "lon": 240})
    lazy_pair = [array.chunk(time=50) for array in pair]
    peer, own = {
        "rmse_by_point": (
            lambda: xskillscore.rmse(*pair, dim="time"),
            lambda: verify.evaluate("rmse", *pair, reduce_dims="time"),
        ),
        "corr_by_point": (
            lambda: xskillscore.pearson_r(*pair, dim="time"),
            lambda: verify.evaluate("corr", *pair, reduce_dims="time"),
        ),
        "lazy_rmse": (
            lambda: scores.continuous.rmse(*lazy_pair).compute(),
            lambda: verify.evaluate("rmse", *lazy_pair, weights="equal").compute(),
        ),
        "no_reduction": (
            lambda: scores.continuous.mae(*pair, preserve_dims="all"),
            lambda: verify.evaluate("mae", *pair, preserve_dims="all"),
        ),
    }[score]
    measurement.time_function(peer if tool == "peer" else own)


@pytest.mark.parametrize("tool", ["peer", "wxverify"])
@pytest.mark.parametrize("layout", ["grid", "station"])
def bench_evaluate_brier(measurement, rng, scale, layout, tool):
    scoringrules = pytest.importorskip("scoringrules")
    if layout == "grid":
        forecast, truth = make_pair(rng, {"time": scale(10, minimum=2), "lat": 121, "lon": 240}, 100)
    else:
        forecast, truth = make_pair(rng, {"time": scale(100_000, minimum=100)}, 50)

    def compute_peer_score():
        probability = (forecast.values >= THRESHOLD).mean(axis=1)
        return scoringrules.brier_score((truth.values >= THRESHOLD).astype(float), probability).mean()

    def compute_own_score():
        options = {"thresholds": [THRESHOLD], "estimator": "plain", "weights": "equal"}
        return verify.evaluate("brier", forecast, truth, **options)

    measurement.time_function(compute_peer_score if tool == "peer" else compute_own_score)
