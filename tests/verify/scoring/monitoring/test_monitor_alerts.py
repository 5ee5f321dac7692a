"""Alerts and time series, from synthetic fields through the store."""

import numpy as np
import pandas as pd
import pytest
from builders import DAY, START, make_forecast, make_truth, run_cli
from scipy.signal import lfilter

import verify
from verify.engine.resources import Resources
from verify.engine.runner import compute_recipe_sums
from verify.recipe.loading import make_recipe
from verify.scoring.monitoring.anomalies import OUTLIER_TEST, SHIFT_TEST, detect_anomalies
from verify.scoring.monitoring.results import compute_monitoring
from verify.scoring.monitoring.schedule import find_missing_times
from verify.store.archive import open_store

DAY_COUNT = 70


def make_errors():
    """Return the (day, y, x) errors of each system. The RMSE of a day is its error at any point."""
    rng = np.random.default_rng(0)
    return {
        name: np.exp(0.03 * rng.standard_normal((DAY_COUNT, 1, 1))) * np.ones((2, 5))
        for name in ("new", "old")
    }


def make_config(errors, truth=None, dropped=None):
    forecasts = {name: make_forecast(values) for name, values in errors.items()}
    for name, days in (dropped or {}).items():
        forecasts[name] = forecasts[name].drop_isel(init=days)
    truth = make_truth(np.zeros((DAY_COUNT, 2, 5))) if truth is None else truth
    return {"truth": truth, "forecasts": forecasts, "baseline": "old", "metrics": ["rmse"]}


def compute_alerts(directory, config, now=None):
    recipe = make_recipe(config, directory)
    compute_recipe_sums(recipe, directory, Resources.from_options(1, None, None), show_progress=False)
    return compute_monitoring(open_store(directory, period="all"), recipe, now)


def list_alerts(result):
    return {(row.system, (row.init - START).days, row.kind, row.active) for row in result.alerts.itertuples()}


def test_each_fault_is_attributed_to_its_source(tmp_path):
    errors, truth = make_errors(), make_truth(np.zeros((DAY_COUNT, 2, 5)))
    errors["new"][25], errors["old"][27], errors["new"][29, 0] = np.nan, np.inf, np.nan
    truth["t"][31], truth["t"][33, 0] = np.nan, np.nan
    errors["new"][40] *= 2
    errors["old"][44] *= 2
    for values in errors.values():
        values[50] *= 2
    config = make_config(errors, truth.drop_isel(time=35), {"new": [10, 12, 69], "old": [12]})
    result = compute_alerts(tmp_path, config)
    assert list_alerts(result) == {
        *(("new", 10, "missing_run", False), ("new", 12, "missing_run", False)),
        *(("old", 12, "missing_run", False), ("new", 25, "missing_run", False)),
        *(("old", 27, "non_finite", False), ("new", 29, "coverage", False)),
        *(("truth", 32, "missing_truth", False), ("truth", 34, "coverage", False)),
        *(("truth", 36, "missing_truth", False), ("new", 40, "outlier", False)),
        *(("old", 44, "outlier", False), ("new", 69, "late_run", True)),
    }
    assert result.difficult_days["init"].tolist() == [START + 50 * DAY]
    days = result.availability.query("system == 'new'")
    assert days[["complete", "partial", "missing"]].sum().tolist() == [65, 2, 3]


def test_lateness_is_judged_against_the_newest_run_or_the_clock(tmp_path):
    config = make_config(make_errors(), make_truth(np.zeros((DAY_COUNT - 3, 2, 5))))
    assert list_alerts(compute_alerts(tmp_path, config)) == {("truth", 68, "late_truth", True)}
    result = compute_alerts(tmp_path, config, np.datetime64("2020-03-11T13:00:00"))
    assert list_alerts(result) == {
        *(("truth", 68, "late_truth", True), ("truth", 69, "late_truth", True)),
        *(("new", 70, "late_run", True), ("old", 70, "late_run", True)),
    }


def test_a_shift_stays_active_until_it_is_accepted_and_its_date_is_tested(tmp_path):
    errors = make_errors()
    errors["new"][40:] *= 1.15
    config = make_config(errors) | {"monitor": {"dates": {"upgrade": "2020-02-10"}}}
    result = compute_alerts(tmp_path, config)
    assert ("new", 69, "shift", True) in list_alerts(result)
    assert set(result.alerts["system"]) == {"new"}
    assert START + 40 * DAY <= result.alerts["init"].min() < START + 54 * DAY
    old, new = (
        np.sqrt([np.mean(part**2) for part in np.split(errors[name], [40])]) for name in ("old", "new")
    )
    (row,) = result.changes.itertuples()
    assert (row.change, row.verdict) == (pytest.approx(np.diff(old - new).item()), "worse")
    assert compute_alerts(tmp_path, config | {"monitor": {"reference_start": "2020-02-10"}}).alerts.empty


@pytest.mark.slow
def test_command_writes_the_tables_and_only_reads_the_store(tmp_path, capsys):
    errors, store, other = make_errors(), tmp_path / "store", tmp_path / "other"
    errors["new"][-1] *= 2
    scores = verify.compare(**make_config(errors), strata=["year_month"], out=store).scores
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    assert run_cli("monitor", store, "--out", other, "--date", "<b>=2020-02-01") == 3
    assert before == {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    assert "[outlier]" in capsys.readouterr().err
    assert "&lt;b&gt; (2020-02-01)" in (other / "monitor.html").read_text("utf-8")
    series = pd.read_csv(other / "tables/time_series.csv").query("system == 'new'")
    assert series["value"].tolist() == pytest.approx(errors["new"][:, 0, 0])
    assert series["init"].iloc[0] == "2020-01-01T00:00Z"
    means = pd.read_csv(other / "tables/period_means.csv").set_index(["system", "period"])["value"]
    assert means["new", "2020-02"] == pytest.approx(np.sqrt(np.mean(errors["new"][31:60] ** 2)))
    # The stratum is by valid time, which is one day later.
    february = scores.query("system == 'new' and stratum == '2020-02'")["value"].item()
    assert february == pytest.approx(np.sqrt(np.mean(errors["new"][30:59] ** 2)))
    assert run_cli("monitor", store, "--period", "2020-01,2020-02") == 0
    verify.report(store)
    assert pd.read_csv(store / "tables/alerts.csv").empty
    assert [run_cli("monitor", store, "--date", "a=June"), run_cli("monitor", tmp_path / "absent")] == [2, 2]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range(START, periods=40, freq="6h"),
        pd.date_range(START, periods=40, freq="10min"),
        pd.date_range(START, periods=40, freq="5D"),
        pd.date_range(START, periods=40, freq="B"),
        pd.date_range(START, periods=40, freq="MS"),
        pd.bdate_range(START, periods=40, freq="C", weekmask="Mon Thu"),
    ],
)
def test_only_scheduled_times_are_missing(times):
    times, missing = times.to_numpy("M8[s]"), [20, 38, 39]
    assert find_missing_times(np.delete(times, missing), times[-1]).tolist() == times[missing].tolist()


def detect_without_baseline(logs, level):
    series = np.stack([logs, *np.full((2, *logs.shape), np.nan)])
    times = np.arange(len(logs)).astype("M8[D]").astype("M8[s]")
    return detect_anomalies(times, series, np.full(logs.shape[1], level), np.zeros(logs.shape[1], bool))


def test_autocorrelated_series_keep_the_significance_level():
    logs = 0.1 * lfilter([0.6], [1, -0.8], np.random.default_rng(1).standard_normal((300, 100)), axis=0)
    results = detect_without_baseline(logs, 0.002)
    assert (results[OUTLIER_TEST].is_alert | results[SHIFT_TEST].is_alert).mean() < 0.004


def test_a_season_that_recurs_raises_no_alert():
    logs = 0.02 * np.random.default_rng(2).standard_normal((800, 1))
    logs[np.arange(800) % 365 // 100 == 2] += 0.15
    is_alert = detect_without_baseline(logs, 0.001)[SHIFT_TEST].is_alert
    assert is_alert[200:220].any()
    assert not is_alert[365:].any()
