"""Tests of the `conditions` key, from the recipe to the store, the score table and the gates."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_archive, make_ensemble, make_forecast, make_truth

import verify
from scorecards.labels import build_facets
from verify.engine import block_sums

SHAPE = (14, 4, 5)
CALM = {"calm": {"variable": "10m_wind_speed", "max": 2}}
RNG = np.random.default_rng(0)
OBSERVED, U, V = 275 + 5 * RNG.standard_normal(SHAPE), *(2 * RNG.standard_normal((2, *SHAPE)))
IS_CALM = np.hypot(U, V) <= 2
# "new" is better than "old" in calm weather, and worse otherwise.
ERRORS = {"new": np.where(IS_CALM, 0.2, 8) * RNG.standard_normal(SHAPE), "old": RNG.standard_normal(SHAPE)}


def make_windy_truth(u=U, v=V):
    components = {"10m_u_component_of_wind": u, "10m_v_component_of_wind": v}
    return make_truth(OBSERVED).assign({name: make_truth(x, "m/s")["t"] for name, x in components.items()})


def run_comparison(truth=None, errors=ERRORS, **keys):
    forecasts = {name: make_forecast(OBSERVED + error) for name, error in errors.items()}
    config = {"metrics": ["rmse"], "baseline": "old", "conditions": CALM} | keys
    return verify.compare(truth=make_windy_truth() if truth is None else truth, forecasts=forecasts, **config)


def get_row(result, condition, system="new"):
    scores = result.scores
    return scores[(scores["condition"] == condition) & (scores["system"] == system)].iloc[0]


def compute_rmse(mask, system="new"):
    return np.sqrt(np.mean(ERRORS[system][mask] ** 2))


@pytest.fixture(scope="module")
def calm_result():
    return run_comparison(lead_ranges={"day 1": ["0h", "24h"]}, crossings=[{"metric": "rmse", "limits": [1]}])


def test_a_derived_variable_that_is_not_verified_selects_the_points(calm_result):
    calm, whole = get_row(calm_result, "calm"), get_row(calm_result, "all")
    assert calm_result.scores["variable"].unique().tolist() == ["t"]
    assert (calm["value"], calm["baseline_value"]) == pytest.approx(
        (compute_rmse(IS_CALM), compute_rmse(IS_CALM, "old"))
    )
    assert whole["value"] == pytest.approx(compute_rmse(...))
    assert (calm["verdict"], whole["verdict"], calm["stratum"], calm["coverage"]) == (
        "better",
        "worse",
        "all",
        1,
    )
    assert "Conditions on the truth: calm is 10m_wind_speed ≤ 2 m/s." in calm_result.remarks
    share = next(note for note in calm_result.notes if note.code == "condition_share")
    assert share.fields["percent"] == pytest.approx(100 * IS_CALM.mean())


def test_derived_tables_have_the_condition(calm_result):
    value = calm_result.to_dataset()["value"].sel(system="new", condition="calm").item()
    pooled = calm_result.lead_ranges.query("system == 'new' and condition == 'calm'")["value"].item()
    assert [value, pooled] == pytest.approx([compute_rmse(IS_CALM)] * 2)
    assert calm_result.crossings["condition"].tolist() == ["all", "calm"] * 2
    assert list(build_facets(calm_result.scores)["stratum"].cat.categories) == ["all cases", "calm"]


def test_the_overall_index_and_the_ranking_ignore_conditions(calm_result):
    plain = run_comparison(conditions={})
    assert "condition" not in plain.scores
    assert get_row(calm_result, "all")["p_value"] == plain.scores["p_value"].iloc[0]
    pd.testing.assert_frame_equal(calm_result.overall, plain.overall)
    pd.testing.assert_frame_equal(calm_result.ranking, plain.ranking)


def test_conditions_are_crossed_with_strata():
    scores = run_comparison(strata=["month"]).scores.query("system == 'new'")
    assert list(build_facets(scores)["stratum"]) == ["all cases", "Jan", "calm", "Jan, calm"]
    assert scores["value"].iloc[-1] == pytest.approx(compute_rmse(IS_CALM))


def test_limits_are_in_the_units_of_the_results():
    conditions = {
        "frost": {"variable": "t", "below": 0},
        "breeze": {"variable": "10m_wind_speed", "above": 7.2, "max": 14.4},
    }
    result = run_comparison(conditions=conditions, units={"t": "degC", "10m_wind_speed": "km/h"})
    assert get_row(result, "frost")["value"] == pytest.approx(compute_rmse(OBSERVED < 273.15))
    assert get_row(result, "breeze")["value"] == pytest.approx(compute_rmse(~IS_CALM & (np.hypot(U, V) <= 4)))
    assert any("under frost are selected by their own observed value" in text for text in result.remarks)


def test_a_single_precision_value_equals_its_limit():
    truth = make_truth(np.float32([[0.1, 0.3]]))
    conditions = {key: {"variable": "t", key: 0.1} for key in ("min", "max", "above", "below")}
    forecasts = {"a": make_forecast(np.float32([[1.1, 3.3]]))}
    scores = verify.compare(truth=truth, forecasts=forecasts, metrics=["mae"], conditions=conditions).scores
    assert scores["value"].tolist() == pytest.approx([2, 2, 1, 3, np.nan], nan_ok=True)


def test_points_without_the_variable_are_excluded_and_counted():
    u = U.copy()
    u[:7] = np.nan
    result = run_comparison(make_windy_truth(u))
    assert get_row(result, "calm")["value"] == pytest.approx(compute_rmse(IS_CALM & ~np.isnan(u)))
    assert get_row(result, "all")["value"] == pytest.approx(compute_rmse(...))
    assert next(note for note in result.notes if note.code == "condition_unknown").fields["percent"] == 50


@pytest.mark.slow
def test_pointwise_metrics_equal_those_of_a_masked_truth():
    members = OBSERVED + np.random.default_rng(1).standard_normal((4, *SHAPE))
    events = {"thresholds": [276]}
    metrics = [
        "bias",
        "corr",
        "crps",
        "ssr",
        "rank_histogram",
        *({name: events} for name in ("csi", "brier", "auc")),
    ]
    config = {"forecasts": {"a": make_ensemble(members)}}
    spatial = [{"fss": events | {"windows": [3]}}]
    result = verify.compare(truth=make_windy_truth(), conditions=CALM, metrics=metrics + spatial, **config)
    expected = verify.compare(
        truth=make_truth(np.where(IS_CALM, OBSERVED, np.nan)), metrics=metrics, **config
    )
    columns = ["value", "lower", "upper"]
    np.testing.assert_allclose(result.scores.query("condition == 'calm'")[columns], expected.scores[columns])
    assert any(note.fields == {"metrics": "fss"} for note in result.notes)


def test_a_variable_with_levels_uses_the_verified_level_or_the_given_one():
    truth, forecasts = make_archive(inits=3, leads=1, members=1)
    conditions = {"same": {"variable": "t", "max": 270}, "fixed": {"variable": "t", "level": 850, "max": 270}}
    scores = verify.compare(
        truth=truth, forecasts=forecasts, metrics=["mae"], conditions=conditions, weights="equal"
    ).scores.query("system == 'new' and level == 500")
    observed = truth["t"].values[1:]
    errors = np.abs(forecasts["new"]["t"].values[:, 0, 0, 0] - observed[:, 0])
    expected = [errors.mean(), *(errors[observed[:, index] <= 270].mean() for index in (0, 1))]
    assert scores["value"].tolist() == pytest.approx(expected)


def test_station_reports_select_the_points(tmp_path):
    stations = pd.DataFrame({"station": ["a", "b", "c"], "lat": [50.0, 51, 52], "lon": [5.0, 6, 7]})
    reports = stations.assign(time="2020-01-02 00:00", t=[270, 271, 272], cloud=[0, 8, 1])
    reports.to_csv(tmp_path / "reports.csv", index=False)
    stations.assign(init="2020-01-01 00:00", lead="24h", t=[271, 281, 275]).to_csv(
        tmp_path / "a.csv", index=False
    )
    scores = verify.compare(
        truth=tmp_path / "reports.csv",
        forecasts={"a": tmp_path / "a.csv"},
        variables=["t"],
        metrics=["mae"],
        conditions={"clear": {"variable": "cloud", "max": 1}},
    ).scores
    assert scores["value"].tolist() == pytest.approx([14 / 3, 2])


def test_a_gate_checks_a_condition_only_if_it_names_it():
    gates = run_comparison(gates=[{"metrics": "rmse"}, {"conditions": ["calm", "clam"]}]).gates
    assert gates[["gate", "condition", "passed"]].values.tolist() == [
        [1, "all", False],
        [2, "calm", True],
        [2, "clam", False],
    ]


def test_gaps_within_a_condition_fail_its_gate():
    errors = ERRORS["old"] / 2
    errors[tuple(np.argwhere(IS_CALM)[:2].T)] = np.nan
    gates = run_comparison(errors=ERRORS | {"new": errors}, gates=[{"conditions": ["all", "calm"]}]).gates
    assert gates["missing"].tolist() == pytest.approx([2 / IS_CALM.size, 2 / IS_CALM.sum()])
    assert gates["rule"].fillna("").tolist() == ["", "max_missing"]


@pytest.mark.slow
def test_stored_sums_are_kept_until_the_variable_of_a_condition_changes(tmp_path, monkeypatch):
    summed, reduce_statistics = [], block_sums._reduce_statistics

    def record_statistics(job, cases, systems, statistics, common_sample, missing_cases):
        if statistics:
            summed.append("all" if common_sample.sample.valid.all() else "subset")
        return reduce_statistics(job, cases, systems, statistics, common_sample, missing_cases)

    def run_stored(conditions, u=U):
        summed.clear()
        make_windy_truth(u).to_netcdf(tmp_path / "truth.nc")
        return run_comparison(tmp_path / "truth.nc", conditions=conditions, out=tmp_path / "out", workers=1)

    monkeypatch.setattr(block_sums, "_reduce_statistics", record_statistics)
    run_stored({})
    assert get_row(run_stored(CALM), "calm")["value"] == pytest.approx(compute_rmse(IS_CALM))
    assert summed == ["subset"]
    both = CALM | {"frost": {"variable": "t", "max": 273}}
    run_stored(both)
    assert summed == ["subset"]
    halved = compute_rmse(np.hypot(U / 2, V) <= 2)
    assert get_row(run_stored(both, U / 2), "calm")["value"] == pytest.approx(halved)
    assert get_row(run_stored(both), "calm")["value"] == pytest.approx(compute_rmse(IS_CALM))
    assert summed == []
    assert get_row(verify.report(tmp_path / "out"), "calm")["value"] == pytest.approx(compute_rmse(IS_CALM))
    with xr.open_dataset(tmp_path / "out/scores.nc") as dataset:
        assert dataset["condition"].values.tolist() == ["all", "calm", "frost"]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"all": {"variable": "t", "max": 1}}, "cannot name a condition"),
        ({"a": {"variable": "t"}}, "has no limit"),
        ({"a": {"variable": "t", "min": 2, "max": 1}}, "no value satisfies min 2 and max 1"),
        ({"a": {"variable": "t", "min": 2, "above": 1}}, "not both"),
        ({"a": {"variable": "cloud", "max": 1}}, 'conditions: a, applied to "t": .*no variable "cloud"'),
        ({"a": {"variable": "t", "max": 1, "level": 500}}, "has no level 500 hPa"),
        ({"a": {"variable": "t", "max": 1, "applies_to": "z"}}, '"z" is not a variable of this run'),
    ],
)
def test_invalid_conditions_are_rejected(conditions, message):
    with pytest.raises(verify.InputError, match=message):
        run_comparison(conditions=conditions)


def test_an_evaluator_keeps_the_streamed_variable_of_a_condition_until_all_members_arrive():
    truth, forecast = make_windy_truth(), make_ensemble([OBSERVED + ERRORS["new"]] * 2)
    forecast = forecast.assign_coords(member=[0, 1])
    with verify.Evaluator(metrics=["rmse"], conditions=CALM, ensemble_size=2) as evaluator:
        evaluator.update("new", forecast.isel(init=[0]), truth=truth.isel(time=[0]))
        evaluator.update("new", forecast.isel(init=slice(1, None), member=[0]), truth=truth)
        evaluator.update("new", forecast.isel(init=slice(1, None), member=[1]), truth=truth.isel(time=[0]))
        result = evaluator.compute()
    assert get_row(result, "all")["value"] == pytest.approx(compute_rmse(...))
    assert get_row(result, "calm")["value"] == pytest.approx(compute_rmse(IS_CALM))
