"""Ten years of real rain forecasts, whose ensemble members are equally good by construction."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify

pytestmark = pytest.mark.slow


@pytest.fixture
def table(real_data):
    return pd.read_csv(real_data / "isodistrreg/frankfurt_precip_ecmwf.csv", parse_dates=["date"])


def compare_systems(table, new, old, metrics, **config):
    """Return the scores of `new` against `old`, both (day, member, pair). Each pair is stored as a level."""
    spatial_coords = {"level": 1 + np.arange(new.shape[2]), "lat": [50.0], "lon": [8.6]}
    days, lead = table["date"].to_numpy(), np.timedelta64(30, "h")
    observed = table["obs"].to_numpy()[:, None].repeat(new.shape[2], axis=1)
    truth = xr.Dataset(
        {"rain": (["time", *spatial_coords], observed[..., None, None])}, {"time": days, **spatial_coords}
    )

    def make_forecast_dataset(values):
        coords = {"init": days - lead, "lead": [lead], "member": np.arange(values.shape[1]), **spatial_coords}
        return xr.Dataset({"rain": (list(coords), values[:, None, ..., None, None])}, coords)

    forecasts = {"new": make_forecast_dataset(new), "old": make_forecast_dataset(old)}
    scores = verify.compare(
        truth=truth, forecasts=forecasts, baseline="old", metrics=metrics, **config
    ).scores
    return scores[scores.system == "new"]


def test_false_rejection_rate_is_near_the_significance_level(table):
    members = table.filter(regex=r"^P\d+").to_numpy()[:, None]
    new, old = np.tile(members, 3), np.concatenate([np.roll(members, n, axis=2) for n in (3, 10, 21)], axis=2)
    rows = compare_systems(table, new, old, ["rmse", "mae", {"csi": {"thresholds": 1}}], strata=["year"])
    rates = (rows.p_value.dropna() < 0.05).groupby(rows.metric).mean()
    assert rates.between(0.02, 0.07).all()
    assert rows.confidence.isna().all()


def test_ensemble_is_significantly_better_than_a_member(table):
    members = table.filter(regex=r"^P\d+").to_numpy()[..., None]
    rows = compare_systems(table, members, members[:, :1], ["crps", "rmse"])
    assert rows[["verdict", "confidence"]].values.tolist() == [["better", 99.9]] * 2
