"""Probabilistic scores of the climatological baseline, on synthetic data."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_ensemble, make_forecast, make_truth

import verify
from verify.pairing.climatology.distribution import _impute_missing

RNG = np.random.default_rng(0)
TRUTH = make_truth(RNG.normal(280, 3, (4 * 365, 4, 5)))
INITS = slice("2023-03-01", "2023-03-30")
NOISE = make_ensemble(RNG.normal(280, 3, (10, 4 * 365, 4, 5))).sel(init=INITS)
OBSERVED = TRUTH.t.sel(time=NOISE.init.values + pd.Timedelta("1D")).values


def compare_with_climatology(metrics, climatology=None, truth=TRUTH, forecast=NOISE):
    return verify.compare(
        truth=truth,
        forecasts={"model": forecast},
        baseline="climatology",
        climatology={"years": [2020, 2022]} if climatology is None else climatology,
        metrics=metrics,
    )


def get_pooled_members():
    """Return the truth within 15 days of each valid day of the year, as (member, case, y, x)."""
    offsets = NOISE.init.values + pd.Timedelta("1D") - np.datetime64("2023-01-01")
    starts = [np.datetime64(f"{year}-01-01") + day for year in (2020, 2021, 2022) for day in range(-15, 16)]
    return np.array([TRUTH.t.sel(time=start + offsets).values for start in starts])


def test_probabilistic_scores_use_the_distribution_and_deterministic_scores_the_mean():
    members = get_pooled_members()
    count, probability = len(members), (members >= 282).mean(axis=0)
    spread = np.abs(members[:, None] - members).sum(axis=(0, 1)) / (2 * count * (count - 1))
    quantile = np.quantile(members, 0.9, axis=0)
    expected = {
        "mae": np.abs(members.mean(axis=0) - OBSERVED),
        "crps": np.abs(members - OBSERVED).mean(axis=0) - spread,
        "brier": (probability - (OBSERVED >= 282)) ** 2 - probability * (1 - probability) / (count - 1),
        "qs": ((quantile > OBSERVED) - 0.9) * (quantile - OBSERVED),
    }
    metrics = ["mae", "crps", {"brier": {"thresholds": [282]}}, {"qs": {"quantile": 0.9}}]
    scores = compare_with_climatology(metrics).scores.query("system == 'model'").set_index("metric")
    assert scores.baseline_value.to_dict() == pytest.approx({k: v.mean() for k, v in expected.items()})


@pytest.mark.parametrize("days", [31, 121])
@pytest.mark.parametrize("missing_fraction", [0, 0.2])
@pytest.mark.slow
def test_noise_has_no_probabilistic_skill(days, missing_fraction):
    is_valid = np.random.default_rng(1).random(TRUTH.t.shape) >= missing_fraction
    metrics = [
        *("crps", "es", "rank_histogram", "ssr"),
        {"twcrps": {"thresholds": [280]}},
        {"brier": {"thresholds": [281, "p70 climate", "p60"]}},
        {"rps": {"edges": [279, 281]}},
        {"auc": {"thresholds": [281]}},
    ]
    result = compare_with_climatology(metrics, {"years": [2020, 2022], "days": days}, TRUTH.where(is_valid))
    rows = result.scores.query("system == 'model' and metric not in ('rank_histogram', 'ssr')")
    assert len(rows) == 8
    assert (rows.skill.abs() < 0.1).all()
    assert (rows.coverage > 0.95).all()


def test_missing_members_are_imputed_from_the_same_point():
    members = np.array([[1, 10], [np.nan, 20], [3, 30], [2, np.nan], [4, 40], [np.nan, 50]])
    assert _impute_missing(members).T.tolist() == [[1, 2, 3, 2, 4, 4], [10, 20, 30, 30, 40, 50]]


def test_a_stored_mean_gives_no_probabilistic_skill():
    stored = TRUTH.groupby("time.month").mean(keep_attrs=True)
    result = compare_with_climatology(["rmse", "crps", {"brier": {"thresholds": [282]}}], stored)
    rows = result.scores.query("system == 'model'").set_index("metric")
    assert rows.value.notna().all()
    assert rows.skill.notna().to_dict() == {"rmse": True, "crps": False, "brier": False}
    assert any("stored mean is not a distribution" in note.text for note in result.notes)
    assert any("no skill score" in message for message in result.remarks)


def test_a_stored_mean_with_only_probabilistic_metrics_is_reported(tmp_path):
    stored = TRUTH.groupby("time.month").mean(keep_attrs=True)
    config = {"truth": TRUTH, "forecasts": {"model": NOISE}, "baseline": "climatology", "climatology": stored}
    scores = verify.compare(**config, metrics=["crps"], out=tmp_path).scores
    assert scores.system.tolist() == ["model"]
    assert scores.skill.isna().all()


def test_stored_daily_quantiles_are_refused_for_weekly_means():
    leads = pd.to_timedelta(range(1, 8), "D")
    forecast = xr.concat([make_forecast(TRUTH.t.values[:30]).assign_coords(lead=[x]) for x in leads], "lead")
    quantiles = TRUTH.groupby("time.month").quantile([0.8]).rename(t="t_quantile")
    with pytest.raises(verify.InputError, match=r"scored over 168h.*quantile"):
        verify.compare(
            truth=TRUTH,
            forecasts={"model": forecast},
            climatology=quantiles,
            window={"t": "7d"},
            metrics=[{"brier": {"thresholds": ["p80 climate"]}}],
        )


def test_stored_temperature_quantiles_in_unstated_other_units_are_refused():
    quantiles = (TRUTH.groupby("time.month").quantile([0.8]) - 273.15).rename(t="t_quantile").drop_attrs()
    config = {
        "truth": TRUTH,
        "forecasts": {"model": NOISE},
        "metrics": [{"brier": {"thresholds": "p80 climate"}}],
    }
    assert verify.compare(**config, climatology=quantiles + 273.15).scores.value.item() == pytest.approx(
        0.16, abs=0.04
    )
    with pytest.raises(verify.InputError, match="under climatology"):
        verify.compare(**config, climatology=quantiles)
