"""Climatological categories, model climatologies and the cache of computed fields, on synthetic data."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from verify.pairing.climatology import reference_period
from verify.pairing.climatology.disk_cache import DiskCache
from verify.pairing.climatology.reference_period import ReferencePeriod

DAY = pd.Timedelta("1D")
TIMES = pd.date_range("2001-01-01", "2006-12-31")
INITS = pd.DatetimeIndex([f"{year}-01-{day}" for year in range(2001, 2007) for day in (20, 24)])
CLIMATOLOGY = {"years": [2001, 2005]}


def make_field(values, units="K", **coords):
    coords |= {"lat": [0.0], "lon": np.linspace(0, 300, values.shape[-1])}
    return xr.DataArray(values[..., None, :], coords, list(coords), "t", {"units": units})


def make_noise(seed, point_count=4, **coords):
    shape = (*map(len, coords.values()), point_count)
    return make_field(np.random.default_rng(seed).normal(280, 2, shape), **coords)


TRUTH = make_noise(0, time=TIMES)
MODEL = make_noise(1, init=INITS, lead=DAY * np.array([1, 5]), member=range(3))
MODEL = MODEL.copy(data=MODEL + MODEL.lead / np.timedelta64(1, "D"))  # a bias that grows with the lead time


def compute_values(metrics, truth=TRUTH, forecast=MODEL, **config):
    config = {"climatology": CLIMATOLOGY, "period": "2006", "workers": 1} | config
    scores = verify.compare(truth=truth, forecasts={"model": forecast}, metrics=metrics, **config).scores
    return scores.query("system == 'model'").value.tolist()


def get_observed(forecast, truth=TRUTH):
    return truth.sel(time=forecast.init + forecast.lead).drop_vars("time")


def compute_truth_quantiles(forecast, probabilities, truth=TRUTH):
    """Return the quantiles of 2001 to 2005 within 15 days of each valid time's day of the year."""
    past = truth.sel(time=slice("2001", "2005"))
    is_pooled = abs(past.time.dt.dayofyear - (forecast.init + forecast.lead).dt.dayofyear) <= 15
    return past.where(is_pooled).quantile(probabilities, "time")


def compute_fair_brier(is_forecast, is_observed):
    probability, count = is_forecast.mean("member"), is_forecast.sizes["member"]
    return (probability - is_observed) ** 2 - probability * (1 - probability) / (count - 1)


def average_by_lead(values):
    return values.mean([dim for dim in values.dims if dim != "lead"]).values


@pytest.mark.parametrize("fair", [True, False])
@pytest.mark.slow
def test_rps_and_rpss_of_weekly_terciles_agree_with_xskillscore(fair):
    xskillscore = pytest.importorskip("xskillscore")
    daily = make_noise(2, init=INITS[-2:], lead=DAY * np.arange(1, 15), member=range(5))
    weekly = daily.rolling(lead=7).mean().isel(lead=[13])
    weekly_truth = TRUTH.rolling(time=7).mean()
    edges = compute_truth_quantiles(weekly, [0.333, 0.667], weekly_truth)
    observed = get_observed(weekly, weekly_truth)
    expected = xskillscore.rps(observed, weekly, edges.rename(quantile="category_edge"), fair=fair).item()
    reference = ((edges["quantile"] - (observed < edges)) ** 2).sum("quantile").mean().item()
    estimator = {"estimator": "fair" if fair else "plain"}
    metrics = [
        {"rps": {"edges": ["p33.3 climate", "p66.7 climate"]} | estimator},
        {"rps": {"edges": "Terciles"} | estimator},
        {"rpss": estimator},
    ]
    values = compute_values(metrics, forecast=daily, window={"t": "7d"}, leads=["14d"])
    assert values == pytest.approx([expected, expected, 1 - expected / reference])


@pytest.mark.parametrize("member_count", [5, 50])
@pytest.mark.parametrize("step", [None, 2])
@pytest.mark.slow
def test_draws_from_the_climatology_have_no_skill(member_count, step):
    truth = make_noise(3, 400, time=TIMES[TIMES.month <= 3])
    inits = pd.date_range("2006-01-20", periods=40)
    draws = make_noise(4, 400, init=inits, lead=[DAY], member=range(member_count))
    if step:  # many values then tie at each quantile
        truth, draws = (field.copy(data=(field / step).round() * step) for field in (truth, draws))
    metrics = ["rpss", {"rpss": {"edges": "quintiles"}}, {"bss_climate": {"thresholds": "p66.7 climate"}}]
    *fair, plain = compute_values([*metrics, {"rpss": {"estimator": "plain"}}], truth, draws)[:4]
    skills = sorted([*fair, plain])
    assert skills[1:] == pytest.approx([0, 0, 0], abs=0.02)
    assert skills[0] == pytest.approx(-1 / member_count, abs=0.02)


def test_brier_skill_of_the_lower_tercile():
    forecast = MODEL.sel(init="2006")
    edge = compute_truth_quantiles(forecast, 0.333)
    is_observed = get_observed(forecast) < edge
    expected = 1 - average_by_lead(compute_fair_brier(forecast < edge, is_observed)) / average_by_lead(
        (0.333 - is_observed) ** 2
    )
    metric = {"bss_climate": {"thresholds": "p33.3 climate", "below": True}}
    assert compute_values([metric]) == pytest.approx(expected)


@pytest.mark.parametrize("stored", [[1 / 3, 2 / 3], [0.33, 0.67], np.float32([0.3333, 0.6667])])
def test_stored_quantiles_match_within_rounding(stored):
    climate = make_field(np.array([[279.0] * 4, [281.0] * 4]), quantile=stored).rename("t_quantile")
    metrics = [{name: {"edges": "terciles"}} for name in ("rps", "multiclass_accuracy", "rpss")]
    values = compute_values(metrics, climatology=climate.expand_dims(month=range(1, 13)), leads="1d")
    expected = compute_values(
        [{name: {"edges": [279, 281]}} for name in ("rps", "multiclass_accuracy")], leads="1d"
    )
    observed = get_observed(MODEL.sel(init="2006", lead=DAY))
    reference = ((0.333 - (observed < 279)) ** 2 + (0.667 - (observed < 281)) ** 2).mean().item()
    assert values == pytest.approx([*expected, 1 - expected[0] / reference])


def test_points_with_a_dry_lower_tercile_are_excluded():
    truth, forecast = (field.rename("rain").assign_attrs(units="mm") for field in (TRUTH, MODEL))
    metrics = ["rpss", {"multiclass_accuracy": {"edges": "terciles"}}]
    expected = compute_values(metrics, truth[..., 1:], forecast[..., 1:])
    half_dry = truth.where((truth.lon > 0) | (truth > 280), 0)
    assert compute_values(metrics, half_dry, forecast) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"rps": {"edges": ["p66 climate", "p33 climate"]}}, "ascending"),
        ({"rps": {"edges": [1, "p33 climate"]}}, "only numbers or only percentiles"),
        ({"rps": {"edges": "tertiles"}}, "is not an edge"),
        ({"rpss": {"edges": [1, 2]}}, "no fixed climatological probability"),
        ({"rpss": {"edges": "own terciles"}}, "add it under  model_climatology"),
    ],
)
def test_invalid_categories_are_refused(metric, message):
    with pytest.raises(verify.InputError, match=message):
        compute_values([metric])


def test_the_bias_is_the_mean_error_of_other_years_at_the_same_lead():
    errors = (MODEL.mean("member") - get_observed(MODEL)).rename("error")
    years = errors.init.dt.year
    corrected = xr.concat(
        [errors[years == year] - errors[years != year].mean("init") for year in range(2001, 2007)], "init"
    )
    values = compute_values(["mae"], model_climatology={"model": {"remove_bias": True}}, period=None)
    assert values == pytest.approx(average_by_lead(abs(corrected)))


def test_reforecasts_give_own_quantiles_without_the_verified_year():
    forecast = MODEL.sel(init="2006")
    own_edges = MODEL.sel(init=slice("2001", "2005")).quantile([0.333, 0.667], ["init", "member"])
    is_observed = get_observed(forecast) >= compute_truth_quantiles(forecast, [0.333, 0.667])
    expected = average_by_lead(compute_fair_brier(forecast >= own_edges, is_observed).sum("quantile"))
    # The reforecasts are in other units, and have implausible values in the verified year.
    reforecasts = (MODEL.where(MODEL.init.dt.year < 2006, 400) - 273.15).assign_attrs(units="degC")
    config = {"model_climatology": {"model": {"reforecasts": reforecasts}}}
    assert compute_values([{"rps": {"edges": "own terciles"}}], forecast=forecast, **config) == pytest.approx(
        expected
    )


def test_the_verified_season_does_not_leak_across_new_year():
    forecast = make_noise(5, init=[pd.Timestamp("2004-01-02")], lead=DAY * np.arange(1, 8))
    is_leaking = (TRUTH.time >= np.datetime64("2003-12-01")) & (TRUTH.time <= np.datetime64("2004-12-31"))
    is_scored = TRUTH.time.isin(forecast.init + forecast.lead)
    config = {
        "climatology": {"years": [2001, 2006], "without": "verified"},
        "period": None,
        "window": {"t": "7d"},
    }
    metrics = ["acc", "rpss"]
    modified = TRUTH.where(~is_leaking | is_scored, 400)
    assert compute_values(metrics, modified, forecast, **config) == compute_values(
        metrics, TRUTH, forecast, **config
    )


def test_monthly_means_leave_the_verified_year_out():
    truth = make_noise(6, time=pd.date_range("2001-01-01", "2007-12-01", freq="MS"))
    starts = pd.to_datetime([f"{year}-11-01" for year in range(2001, 2007)])
    forecast = make_noise(7, init=starts, lead_month=[0, 2], member=range(4))
    observed = np.stack([truth.sel(time=starts + pd.DateOffset(months=lead)) for lead in (0, 2)], axis=1)
    expected = []
    for lead_index, month in enumerate((11, 1)):
        members, past = forecast.values[:, lead_index], truth[truth.time.dt.month == month]
        terms = []
        for index, year in enumerate(starts.year + (month == 1)):
            own_edge = np.quantile(np.delete(members, index, axis=0), 0.667, axis=(0, 1))
            is_observed = (
                observed[index, lead_index] >= past[past.time.dt.year != year].quantile(0.667, "time").values
            )
            terms.append(((members[index] >= own_edge).mean(axis=0) - is_observed) ** 2)
        expected.append(np.mean(terms))
    values = compute_values(
        [{"brier": {"thresholds": "p66.7 own climate", "estimator": "plain"}}],
        truth,
        forecast,
        climatology={"years": [2001, 2007], "without": "verified"},
        model_climatology={"model": None},
        period=None,
    )
    assert values == pytest.approx(expected)


@pytest.mark.slow
def test_a_system_with_an_empty_lead_leaves_the_other_systems_scores():
    daily = make_noise(8, init=INITS, lead=DAY * np.arange(1, 6), member=range(3))
    metrics = [{"rpss": {"edges": "own terciles"}}, {"spell_csi": {"thresholds": "p30 climate"}}]
    expected = compute_values(metrics, forecast=daily, model_climatology={"model": {}}, leads=["3d", "5d"])
    scores = verify.compare(
        truth=TRUTH,
        forecasts={"model": daily, "short": daily.where(daily.lead < 5 * DAY)},
        climatology=CLIMATOLOGY,
        model_climatology={"model": {}, "short": {}},
        metrics=metrics,
        period="2006",
        leads=["3d", "5d"],
    ).scores
    assert scores.query("system == 'model'").value.tolist() == pytest.approx(expected)


def test_a_single_year_gives_no_model_climatology():
    with pytest.raises(verify.InputError, match=r"no model climatology.*reforecasts"):
        compute_values(
            ["mae"], forecast=MODEL.sel(init="2006"), model_climatology={"model": {"remove_bias": True}}
        )


@pytest.fixture
def pool_reads(tmp_path, monkeypatch):
    """The day ranges that are read from the truth, with an empty cache directory."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    reads, read_values = [], ReferencePeriod.read_values
    monkeypatch.setattr(
        ReferencePeriod, "read_values", lambda self, days: reads.append(days.start) or read_values(self, days)
    )
    return reads


@pytest.mark.slow
def test_computed_fields_are_reused_until_their_inputs_change(tmp_path, pool_reads):
    path, metrics = tmp_path / "truth.nc", ["acc", "rpss"]
    TRUTH.to_netcdf(path)
    first = compute_values(metrics, path)
    assert pool_reads
    pool_reads.clear()
    assert compute_values(metrics, path) == first
    assert not pool_reads

    for entry in (tmp_path / "cache/wxverify/climatologies").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-8] + bytes(8))
    assert compute_values(metrics, path) == first
    assert compute_values(metrics, path, units={"t": "degC"}) == pytest.approx(first)
    shifted = TRUTH.assign_coords(time=TRUTH.time + DAY)
    assert compute_values(metrics, {"path": path, "shift": "1d"}) == compute_values(metrics, shifted) != first
    changed = TRUTH.where(TRUTH.time.dt.year != 2003, 285)
    changed.to_netcdf(path)
    assert compute_values(metrics, path) == compute_values(metrics, changed) != first


def test_large_pools_are_read_once_and_reduced_in_slabs(pool_reads, monkeypatch):
    monkeypatch.setenv("WXVERIFY_CACHE_GB", "0")
    expected = compute_values(["rpss"])
    monkeypatch.delenv("WXVERIFY_CACHE_GB")
    monkeypatch.setattr("verify.pairing.climatology.cache.MAX_CACHE_BYTES", 0)
    for name in ("MAX_MEMORY_POOL_BYTES", "SLAB_BYTES", "DAY_RANGE_BYTES"):
        monkeypatch.setattr(reference_period, name, 0)
    pool_reads.clear()
    assert compute_values(["rpss"]) == expected
    assert len(pool_reads) == len(set(pool_reads)) > 30


def test_the_disk_cache_is_bounded_and_optional(tmp_path):
    cache = DiskCache(str(tmp_path / "cache"), 4000)
    for index in range(20):
        cache.read_or_compute(f"group/{index}", lambda: np.ones(100))
    assert len(list((tmp_path / "cache/group").iterdir())) == 5
    (tmp_path / "file").touch()
    assert DiskCache(str(tmp_path / "file"), 4000).read_or_compute("a/b", lambda: np.ones(2)).tolist() == [
        1,
        1,
    ]


@pytest.mark.slow
def test_stored_sums_follow_the_model_climatology(tmp_path):
    for name, field in {"truth": TRUTH, "model": MODEL, "warm": MODEL.copy(data=MODEL + 1)}.items():
        field.to_netcdf(tmp_path / f"{name}.nc")
    inputs, biases = (["bias"], tmp_path / "truth.nc", tmp_path / "model.nc"), []
    for settings in ({}, {"remove_bias": True}, {"remove_bias": "t", "reforecasts": tmp_path / "warm.nc"}):
        config = {"model_climatology": {"model": settings}, "leads": "5d"}
        biases += compute_values(*inputs, out=tmp_path / "out", **config)
    past = MODEL.sel(init=slice("2001", "2005"), lead=5 * DAY)
    assert -np.diff(biases) == pytest.approx([(past - get_observed(past)).mean().item(), 1])
