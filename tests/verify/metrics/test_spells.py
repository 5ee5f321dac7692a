"""Spell scores against hand calculations and plain Python."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import DAY, START, make_truth

import verify

NAMES = ["csi", "pod", "far"] + [f"{a}_{b}" for a in ("onset", "duration", "peak") for b in ("mae", "bias")]


def make_run(members, start=START):
    """Return one ensemble forecast from (member, lead, point) values, with daily lead times from one day."""
    values = np.array(members, float)[None, :, :, None]
    coords = {
        "init": [start],
        "member": range(values.shape[1]),
        "lead": DAY * np.arange(1, values.shape[2] + 1),
    }
    grid = make_truth(values[0, 0]).drop_vars(["t", "time"]).coords
    return xr.Dataset({"t": ((*coords, "y", "x"), values, {"units": "K"})}, coords | dict(grid))


def compute_spell_scores(truth, forecasts, settings, **config):
    metrics = [{f"spell_{name}": settings} for name in NAMES]
    scores = verify.compare(truth=truth, forecasts=forecasts, metrics=metrics, **config).scores
    scores = scores.query("system == 'model'")
    return dict(zip(scores.metric.str.removeprefix("spell_"), scores.value, strict=True))


OBSERVED = np.array([[6, 0, 5, 7, 5, 0, 9, 9, 9], [0, 6, 6, 6, 0, 0, 0, 0, 0], [6, 6, 0, 0, 0, 0, 0, 0, 0]]).T
FORECAST = np.array([[0, 0, 0, 6, 6, 6, 6, 6, 0], [6, 6, 0, 6, 6, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 8, 8, 8]]).T


@pytest.mark.parametrize("sign", [1, -1])
def test_one_hit_one_miss_and_one_false_alarm(sign):
    truth, forecast = make_truth(280.0 + sign * OBSERVED[:, None]), make_run([280 + sign * FORECAST])
    settings = {"thresholds": 285} if sign > 0 else {"thresholds": 276, "below": True}
    scores = compute_spell_scores(truth, {"model": forecast}, settings, leads="9d")
    assert [scores[name] for name in NAMES] == pytest.approx([1 / 3, 1 / 2, 1 / 2, 1, 1, 2, 2, 1, -1])


def test_a_gap_on_an_earlier_day_of_any_system_excludes_the_point():
    other = 280.0 + FORECAST
    other[2, 1] = np.nan
    forecasts = {"model": make_run([280 + FORECAST]), "other": make_run([other])}
    scores = compute_spell_scores(
        make_truth(280.0 + OBSERVED[:, None]), forecasts, {"thresholds": 285}, leads="9d"
    )
    assert (scores["pod"], scores["csi"]) == (1, 0.5)


def find_first_spell(excess):
    day = 0
    for is_event, run in groupby(excess, lambda value: value >= 0):
        values = list(run)
        if is_event and len(values) >= 2:
            return np.array([day, len(values), max(values)])
        day += len(values)
    return None


def test_an_ensemble_with_a_climatological_threshold():
    rng = np.random.default_rng(0)
    truth = make_truth(rng.normal(280, 2, (800, 1, 30)))
    start, members = pd.Timestamp("2022-02-01"), rng.normal(280, 2, (3, 10, 30))
    times, past = pd.date_range(start + 4 * DAY, periods=7), truth.t.sel(time=slice("2020", "2021"))
    thresholds = np.array(
        [past[abs(past.time.dt.dayofyear - day) <= 15].quantile(0.6, "time")[0] for day in times.day_of_year]
    )
    observed = list(map(find_first_spell, (truth.t.sel(time=times).values[:, 0] - thresholds).T))
    pairs = [
        pair
        for member in members
        for pair in zip(map(find_first_spell, (member[3:] - thresholds).T), observed, strict=True)
        if pair[0] is not None or pair[1] is not None
    ]
    errors = np.array([first - second for first, second in pairs if first is not None and second is not None])
    scores = compute_spell_scores(
        truth,
        {"model": make_run(members, start)},
        {"thresholds": "p60 climate", "days": 7, "min_days": 2},
        climatology={"years": [2020, 2021]},
        leads="10d",
    )
    assert scores["csi"] == pytest.approx(len(errors) / len(pairs))
    assert [scores[name] for name in NAMES[3::2]] == pytest.approx(np.abs(errors).mean(axis=0))
    assert [scores[name] for name in NAMES[4::2]] == pytest.approx(errors.mean(axis=0))


@pytest.mark.parametrize(
    ("settings", "step", "message"),
    [
        ({"thresholds": "p90"}, 1, "p90 climate"),
        ({"thresholds": 285, "days": 2}, 1, "does not fit"),
        ({"thresholds": 285}, 2, "one day apart"),
    ],
)
def test_invalid_settings_are_refused(settings, step, message):
    forecast = make_run([280 + FORECAST]).isel(lead=slice(None, None, step))
    with pytest.raises(verify.InputError, match=message):
        compute_spell_scores(make_truth(280.0 + OBSERVED[:, None]), {"model": forecast}, settings)
