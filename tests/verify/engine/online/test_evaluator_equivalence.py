"""Any batching and order gives the scores of an offline run."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_archive
from streaming import assert_same_scores, check_against_offline

import verify

HOUR = pd.Timedelta(hours=1)
EVENT = {"thresholds": [1.0]}
METRIC_FAMILIES = {
    "anomalies": ["acc", "activity"],
    "categorical": [{"csi": EVENT}, {"ets": {"thresholds": ["p60 climate"]}}],
    "continuous": ["rmse", "bias", "corr"],
    "ensemble": ["crps", "spread", "ssr", {"qs": {"quantile": 0.9}}, "rank_histogram"],
    "fractions": [{"fss": EVENT | {"windows": [3]}}],
    "multicategory": [{"gerrity": {"edges": [0.5, 2]}}],
    "multivariate": ["es", "vs"],
    "objects": [{"sal_a": {}}, {"object_csi": EVENT}],
    "pooling": [{"pooled_crps": {"windows": [2]}}, {"twcrps": EVENT}],
    "probabilities": [{"brier": EVENT}, {"auc": EVENT}, {"rps": {"edges": [0.5, 2]}}],
    "seeps": ["seeps"],
    "spectra": ["psd"],
}


def make_rain(seed=0, init_count=3, lead_count=4, member_count=3, time_count=None):
    """Return a 6-hourly truth of rain amounts, and an ensemble that starts every 12 hours."""
    rng = np.random.default_rng(seed)
    grid = {axis: (axis, np.arange(8.0), {"units": "km"}) for axis in "yx"}
    times = pd.date_range("2020-01-01", periods=time_count or 2 * init_count + lead_count, freq="6h")

    def draw_rain(*shape):
        return (rng.gamma(1, 2, (*shape, 8, 8)) * (rng.random((*shape, 8, 8)) < 0.6)).astype("f4")

    truth = xr.Dataset(
        {"rain": (("time", *grid), draw_rain(len(times)), {"units": "mm"})}, {"time": times, **grid}
    )
    coords = {
        "init": times[: 2 * init_count : 2],
        "lead": np.arange(1, lead_count + 1) * 6 * HOUR,
        "member": np.arange(member_count),
    }
    values = draw_rain(init_count, lead_count, member_count)
    return truth, xr.Dataset({"rain": ((*coords, *grid), values, {"units": "mm"})}, coords | grid)


@pytest.mark.parametrize(("seed", "family"), list(enumerate(METRIC_FAMILIES)))
def test_every_metric_family_matches_the_offline_run(seed, family):
    truth, forecast = make_rain(seed, init_count=2, lead_count=2, time_count=60)
    check_against_offline(
        truth,
        {"model": forecast},
        ["init", "lead", "member"],
        seed,
        options={"ensemble_size": 3},
        metrics=METRIC_FAMILIES[family],
        climatology={"years": [2020, 2020]},
    )


def test_spherical_metrics_match():
    truth, forecasts = make_archive(inits=2, leads=2)
    metrics = ["spherical_psd", "noise_error", "information_error"]
    keys = {"metrics": metrics, "climatology": {"years": [2020, 2020]}}
    pytest.importorskip("ducc0")
    check_against_offline(truth, {"new": forecasts["new"]}, ["init", "lead", "level"], **keys)


def test_levels_regions_units_and_significance_match():
    truth, forecasts = make_archive(inits=6, leads=2)
    forecasts["old"]["t"] = (forecasts["old"].t - 273.15).assign_attrs(units="degC")
    keys = {"metrics": ["rmse", "crps"], "regions": ["global", "tropics"], "baseline": "old"}
    keys["climatology"] = {"years": [2020, 2020]}
    actual = check_against_offline(truth, forecasts, ["init", "level"], **keys)
    expected = verify.compare(truth=truth, forecasts=forecasts, **keys)
    assert_same_scores(actual, expected, ["gain", "p_value"])
    assert any(note.kind == "converted" for note in actual.notes)


def test_regridding_persistence_and_a_short_truth_match():
    truth, forecasts = make_archive(inits=4, members=1)
    coarse = forecasts["new"].isel(lon=slice(None, None, 2), lat=slice(None, None, -1))
    result = check_against_offline(
        truth.isel(time=slice(0, 5)), {"new": coarse}, ["init", "lead"], baseline="persistence"
    )
    assert any(note.code == "field_regridded" for note in result.notes)


def test_bias_removal_with_reforecasts_matches():
    truth, forecasts = make_archive(inits=3, leads=2, members=1)
    year = pd.Timedelta(days=365)
    reforecasts = forecasts["old"].assign_coords(init=forecasts["old"].init - year)
    truth = xr.concat([truth.assign_coords(time=truth.time - year), truth], "time")
    climatology = {"new": {"reforecasts": reforecasts, "remove_bias": True}}
    check_against_offline(truth, {"new": forecasts["new"]}, ["init", "lead"], model_climatology=climatology)


def test_selections_and_case_weights_match():
    truth, forecasts = make_archive(inits=5, members=1)
    weights = {str(time): float(index % 3) for index, time in enumerate(truth.time.to_index())}
    keys = {
        "leads": ["1d", "3d"],
        "levels": [850],
        "period": ["2020-01-02", "2020-01-04"],
        "case_weights": weights,
    }
    check_against_offline(truth, {"new": forecasts["new"]}, ["init", "lead", "level"], **keys)


def test_gaps_in_the_truth_and_in_one_system_match():
    truth, forecasts = make_archive(inits=4)
    truth["t"][2, :, :3] = np.nan
    forecasts["new"]["t"][1, 0, 1, :, 2] = np.nan
    check_against_offline(
        truth, {"new": forecasts["new"]}, ["init", "lead"], metrics=["crps"], baseline="persistence"
    )


@pytest.mark.parametrize("steps", [None, "6h to 24h every 6h"])
@pytest.mark.parametrize("accumulation", ["6h", "since-init"])
def test_accumulations_that_span_updates_match(accumulation, steps):
    truth, forecast = make_rain()
    if accumulation == "since-init":
        forecast = forecast.cumsum("lead", keep_attrs=True).assign_coords(lead=forecast.lead)
    check_against_offline(
        {"path": truth, "accumulation": {"rain": "6h"}},
        {"model": forecast},
        ["init", "lead", "member"],
        source_keys={"accumulation": {"rain": accumulation}},
        options={"ensemble_size": 3, "steps": steps},
        metrics=["crps"],
        window={"rain": "12h"},
    )


@pytest.mark.parametrize("seed", range(3))
def test_weekly_means_of_instantaneous_values_match(seed):
    truth, forecasts = make_archive(inits=2, leads=14, members=1)
    check_against_offline(
        truth, {"new": forecasts["new"]}, ["lead"], seed, window={"t": "7d"}, leads=["7d", "14d"]
    )


def test_wind_components_that_arrive_separately_match():
    truth, forecasts = make_archive(inits=2, leads=2, members=1)

    def convert_to_wind(dataset):
        u, v = (
            (dataset.t.sel(level=level, drop=True) - 270).assign_attrs(units="m/s") for level in (500, 850)
        )
        return xr.Dataset({"u10": u, "v10": v})

    truth, forecast = convert_to_wind(truth), convert_to_wind(forecasts["new"])
    keys = {
        "truth": truth,
        "variables": ["10m_wind_speed"],
        "metrics": ["rmse", "vector_rmse", "direction_mae"],
    }
    evaluator = verify.Evaluator(**keys)
    for name, lead in [("u10", 0), ("v10", 1), ("v10", 0), ("u10", 1)]:
        evaluator.update("model", forecast[name].isel(lead=lead))
    assert_same_scores(evaluator.compute(), verify.compare(forecasts={"model": forecast}, **keys))


@pytest.mark.parametrize("window", [{}, {"rain": "12h"}])
def test_a_truth_that_is_passed_with_each_batch_matches(window):
    truth, forecast = make_rain()
    source = {"accumulation": {"rain": "6h"}} if window else {}
    keys = {"metrics": ["crps"], "window": window}
    evaluator = verify.Evaluator(truth=source or None, forecasts={"model": source}, **keys)
    for init in forecast.init.values:
        for lead in forecast.lead.values:
            evaluator.update("model", forecast.sel(init=init, lead=lead), truth=truth.sel(time=init + lead))
    expected = verify.compare(
        truth={"path": truth, **source}, forecasts={"model": {"path": forecast, **source}}, **keys
    )
    assert_same_scores(evaluator.compute(), expected)
