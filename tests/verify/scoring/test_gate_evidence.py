"""A broken candidate must not pass a gate."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from batches import ROOT
from builders import DAY, START, make_archive, make_ensemble, make_forecast, make_truth, run_cli

import verify

PERIOD = ["2020-01-01", "2020-01-30"]
GRID = {"lat": [-10, 10], "lon": np.arange(0, 100, 10)}
HALVES = [{"south": {"lat": [-20, 0]}}, {"north": {"lat": [0, 20]}}]


def make_values(run_count=30):
    """The truth, a candidate with an RMSE of 1 K and a baseline with 4 K, as (run, 2, 10)."""
    noise = np.random.default_rng(0).standard_normal((3, run_count, 2, 10))
    truth = 280 + 5 * noise[0]
    return truth, truth + noise[1], truth + 4 * noise[2]


def run_gate(truth, new, old, gate=None, **keys):
    truth = truth if isinstance(truth, xr.Dataset) else make_truth(truth, **GRID)
    forecasts = {"new": new, "old": old} | keys.pop("others", {})
    forecasts = {
        name: values if isinstance(values, xr.Dataset) else make_forecast(values, **GRID)
        for name, values in forecasts.items()
        if values is not None
    }
    keys = {"baseline": "old", "metrics": ["rmse"], "gates": [gate or {"margin": "2%"}]} | keys
    return verify.compare(truth=truth, forecasts=forecasts, workers=1, **keys)


def replace_runs(values, index, change):
    values = values.copy()
    values[index] += change
    return values


@pytest.mark.parametrize(
    ("run_count", "new_runs", "truth_runs", "index", "change", "rule"),
    [
        (80, 80, 80, np.s_[40], 500, "interval"),
        (30, 30, 30, np.s_[15:], 50, "interval"),
        (30, 30, 30, np.s_[::2], np.nan, "max_missing"),
        (30, 30, 30, np.s_[::2], np.inf, "max_infinite, max_missing"),
        (30, 20, 30, 0, 0, "max_missing"),
        (30, 30, 19, 0, 0, "max_missing_truth"),
    ],
)
@pytest.mark.slow
def test_a_broken_candidate_exits_with_3(
    tmp_path, capsys, run_count, new_runs, truth_runs, index, change, rule
):
    truth, new, old = make_values(run_count)
    make_truth(truth[:truth_runs], **GRID).to_netcdf(tmp_path / "truth.nc")
    make_forecast(replace_runs(new, index, change)[:new_runs], **GRID).to_netcdf(tmp_path / "new.nc")
    make_forecast(old, **GRID).to_netcdf(tmp_path / "old.nc")
    (tmp_path / "recipe.yaml").write_text(
        "truth: truth.nc\nforecasts: {new: new.nc, old: old.nc}\nbaseline: old\nmetrics: rmse\n"
        f"figures: none\ngates: {{margin: 2%}}\nperiod: [2020-01-01, {START + (run_count - 1) * DAY:%F}]"
    )
    assert run_cli("run", tmp_path / "recipe.yaml", "--out", tmp_path / "out", "--workers", 1) == 3
    assert f"[rule: {rule}]" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out/tables/gates.csv")["rule"].tolist() == [rule]
    assert f"Failed the rule {rule.split(',')[0]}: 1." in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_complete_candidate_passes_with_a_configured_period():
    assert run_gate(*make_values(), period=PERIOD).failures == []
    # The run of 31 January would be valid after the period.
    assert run_gate(*make_values(), period="2020-01").failures == []


def test_the_loss_limit_is_the_margin_plus_5_percent_of_the_baseline_error():
    truth, old = np.zeros((30, 2, 10)), np.ones((30, 2, 10))
    # One bad run gives an RMSE of 1.08 against 1, with an interval that includes no loss.
    new = old.copy()
    new[15] = np.sqrt(30 * 1.08**2 - 29)
    gates = [{"margin": "2%"}, {"margin": "4%"}, {"max_excess_loss": 0.09}, {"max_excess_loss": "none"}]
    result = run_gate(truth, new, old, gates=gates)
    assert result.gates["rule"].fillna("").tolist() == ["max_excess_loss", "", "", ""]


def test_missing_points_count_only_where_the_baseline_and_the_truth_have_values():
    truth, new, old = make_values()
    new[:, :, :3], old[:, :, :2], truth[:, :, 9] = np.nan, np.nan, np.nan
    result = run_gate(truth, new, old, gates=[{}, {"max_missing": "15%"}])
    assert result.gates["missing"].tolist() == pytest.approx([1 / 7] * 2)
    assert result.gates["passed"].tolist() == [False, True]


def test_absent_fields_and_missing_points_add_up():
    truth, new, old = make_values()
    new[:, :, 0] = np.nan
    assert run_gate(truth, new[:20], old).gates["missing"].item() == pytest.approx((10 + 20 * 0.1) / 30)


def test_gaps_of_other_systems_do_not_fail_the_candidate():
    truth, new, old = make_values()
    new[:, :, 0] = old[:, :, 0] = np.nan
    third = replace_runs(old, np.s_[:5], np.nan)
    result = run_gate(truth, new, old[:25], {"systems": "new"}, others={"third": third})
    assert result.failures == []
    assert result.gates["missing"].item() == pytest.approx(0)


@pytest.mark.slow
def test_missing_data_fail_only_their_region_and_stratum():
    truth, new, old = make_values(59)
    keys = {"regions": HALVES, "strata": ["month"], "gate": {"strata": ["Jan", "Feb"]}}
    gates = run_gate(truth, replace_runs(new, np.s_[40:45, 0], np.nan), old, **keys).gates
    assert gates[~gates["passed"]][["region", "stratum"]].to_numpy().tolist() == [["south", "Feb"]]
    gates = run_gate(truth, new[:50], old, **keys).gates
    assert gates[~gates["passed"]]["stratum"].tolist() == ["Feb", "Feb"]


@pytest.mark.slow
def test_a_smaller_domain_is_missing_except_in_the_regions_that_it_covers():
    truth, new, old = make_values()
    cropped = make_forecast(new, **GRID).isel(lon=slice(7))
    assert run_gate(truth, cropped, old).gates["missing"].item() == pytest.approx(0.3)
    regions = [{"west": {"lon": [-5, 45]}}, {"east": {"lon": [45, 95]}}]
    gates = run_gate(truth, cropped, old, regions=regions).gates
    assert gates["missing"].tolist() == pytest.approx([0, 0.6])
    assert run_gate(truth, new, make_forecast(old, **GRID).isel(lon=slice(7))).failures == []


def test_a_coarser_grid_on_the_same_domain_is_complete():
    def build_grid(step):
        return {"lat": np.arange(step / 2, 8, step), "lon": np.arange(step / 2, 8, step)}

    truth, noise = np.zeros((30, 8, 8)), np.random.default_rng(0).standard_normal((30, 4, 4))
    new, old = make_forecast(noise, **build_grid(2)), make_forecast(truth + 3, **build_grid(1))
    assert run_gate(make_truth(truth, **build_grid(1)), new, old).gates["missing"].item() == 0


def test_a_lead_that_no_system_is_scored_at_fails():
    truth, forecasts = make_archive(inits=30, leads=2, members=1)

    def split_by_lead(dataset, second_lead_runs):
        return [dataset.isel(lead=[0]), dataset.isel(lead=[1], init=second_lead_runs)]

    sources = {
        "new": split_by_lead(forecasts["new"], slice(15)),
        "old": split_by_lead(forecasts["old"], slice(15, None)),
    }
    gates = verify.compare(truth=truth, forecasts=sources, baseline="old", metrics="rmse", gates=[{}]).gates
    assert set(gates[~gates["passed"]]["lead"]) == {"48h"}


def test_lost_members_fail_unless_the_baseline_loses_them_too():
    truth, new, old = make_values()
    lost_member = replace_runs(new, np.s_[:15], np.nan)
    new, old = make_ensemble([new, lost_member], **GRID), make_ensemble([old, old], **GRID)
    gates = run_gate(truth, new, old).gates
    assert (gates["rule"].item(), gates["missing_members"].item()) == ("max_missing_members", 0.25)
    assert run_gate(truth, new, old.where(new.notnull())).failures == []


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e35])
@pytest.mark.slow
def test_one_infinite_value_fails_and_is_reported_apart_from_missing_ones(value):
    truth, new, old = make_values()
    new[0, 0, 0], new[1, 0, 0], new[2, 0, 0] = value, np.nan, 9.969209968386869e36
    result = run_gate(truth, new, old)
    row = result.scores.iloc[0]
    assert (row["infinite"], row["missing"]) == pytest.approx((1 / 600, 2 / 600))
    assert result.gates["rule"].tolist() == ["max_infinite"]
    assert "new has infinite values in t, which are not scored." in result.remarks
    assert any("new is infinite at 0.167%" in str(note) for note in result.notes)


def test_a_wholly_infinite_member_is_counted():
    truth, new, old = make_values()
    result = run_gate(truth, make_ensemble([new, replace_runs(new, 0, np.inf)], **GRID), old)
    assert result.scores["infinite"].iloc[0] == pytest.approx(1 / 30)


def test_the_truth_must_cover_only_a_configured_period():
    truth, new, old = make_values()
    assert run_gate(truth[:19], new, old).failures == []
    padded_truth = replace_runs(truth, np.s_[19:], np.nan)
    assert run_gate(padded_truth, new, old, period=PERIOD).gates["missing_truth"].item() == pytest.approx(
        11 / 30
    )
    # The runs of 20 to 29 January would be valid in the period, and no source reaches them.
    gates = run_gate(truth[:19], new[:19], old[:19], period=PERIOD).gates
    assert gates["missing_truth"].item() == pytest.approx(10 / 29)


def test_a_truth_with_longer_time_steps_than_the_forecasts_is_complete():
    truth, new, old = make_values()
    forecasts = [make_forecast(values, **GRID) for values in (new, old)]
    new, old = (
        xr.concat([f, f.assign_coords(init=f.init + DAY / 2)], "init").sortby("init") for f in forecasts
    )
    assert run_gate(truth, new, old, period=PERIOD).failures == []


def test_a_candidate_that_ends_early_fails_against_persistence():
    truth, new, _ = make_values()
    gates = run_gate(truth, new[:20], None, baseline="persistence", period=PERIOD).gates
    assert "max_missing" in gates["rule"].item().split(", ")


def test_gates_on_the_value_and_the_sample_size_need_no_baseline():
    truth = np.zeros((12, 2, 10))
    limits = [
        {"max_value": 2.1},
        {"max_value": 1.9},
        {"min_value": 2.1},
        {"min_times": 12},
        {"min_times": 13},
    ]
    gates = [{"metrics": "rmse"} | limit for limit in limits]
    result = run_gate(truth, truth + 2, None, baseline=None, gates=gates)
    assert result.gates["rule"].fillna("").tolist() == ["", "max_value", "min_value", "", "min_times"]
    assert result.failures[0] == "gate 2: new, t, 24h, rmse: the value 2 is above 1.9"
    result = run_gate(truth, replace_runs(truth, 0, np.nan), None, baseline=None, gates=gates[:1])
    assert result.failed_rules == {"max_missing": 1}


def test_non_inferiority_needs_the_whole_interval_within_the_margin():
    truth, _, old = make_values()
    new = truth + (old - truth)[::-1]
    gates = [{"margin": "1%"}, *({"margin": margin, "mode": "non-inferiority"} for margin in ("1%", "50%"))]
    assert run_gate(truth, new, old, gates=gates).gates["rule"].fillna("").tolist() == [
        "",
        "non-inferiority",
        "",
    ]


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ({"max_missing": 0.05}, "not a percentage"),
        ({"max_value": 2}, "Add  metrics"),
        ({"metrics": "rmse", "min_value": 3, "max_value": 2}, "above max_value"),
    ],
)
def test_an_ambiguous_limit_is_refused(gate, cause):
    with pytest.raises(verify.InputError, match=cause):
        run_gate(*make_values(), gate)


def test_a_partial_report_fails_its_gates(tmp_path):
    truth, new, old = make_values()
    for name, dataset in {
        "truth": make_truth(truth),
        "new": make_forecast(new),
        "old": make_forecast(old),
    }.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "truth: truth.nc\nforecasts: {new: new.nc, old: old.nc}\nbaseline: old\nmetrics: rmse\n"
        "figures: none\ngates: {margin: 2%}"
    )
    verify.run_shard(recipe, tmp_path / "out", "1/2", workers=1)
    assert "partial" in verify.report(tmp_path / "out", partial=True).failed_rules


@pytest.mark.parametrize(("change", "rule"), [(np.nan, "max_missing"), (7, "max_excess_loss")])
def test_the_group_gate_fails_one_broken_run_in_one_region(change, rule):
    truth, new, old = make_values()
    new = replace_runs(new, np.s_[3, 0], change)
    result = run_gate(truth, new, old, gates=[], regions=HALVES, studies={"groups": {"gate": True}})
    assert result.failed_rules == {rule: 1}
    assert "south" in result.failures[0]


@pytest.mark.slow
def test_a_store_of_the_first_release_is_gated_on_the_absences_in_its_notes(tmp_path):
    directory = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "out")
    keys = {"gates": {"metrics": "rmse"}, "figures": "none"}
    result = verify.report(directory, **keys)
    assert result.failures == []
    assert (result.scores["infinite"] == 0).all()
    path = directory / "sums/wxverify-manifest.json"
    manifest = json.loads(path.read_text("utf-8"))
    text = "6 of 18 fields are dropped for all systems because new lacks them (6 initial times: ...)"
    manifest["variables"][0]["notes"].append({"kind": "dropped", "variable": "rain", "text": text})
    path.write_text(json.dumps(manifest), "utf-8")
    assert verify.report(directory, **keys).gates["missing"].item() == pytest.approx(1 / 3)


def test_error_rates_over_200_trials_of_30_independent_runs():
    # Each level is one trial: levels are tested independently. The paired difference has a standard error
    # of 3% of the baseline's MAE.
    noise = np.random.default_rng(0).normal(0, 0.03 * np.sqrt(30 / 2), (3, 30, 200))
    levels = xr.DataArray(np.arange(1.0, 201), dims="level")
    truth = make_truth(np.full((30, 2, 10), 280.0), **GRID).expand_dims(level=levels.values, axis=1)
    perfect = make_forecast(np.full((30, 2, 10), 280.0), **GRID)

    def build_forecast(errors):
        offsets = xr.DataArray(errors, {"init": perfect.init, "level": levels.values})
        return perfect.assign(t=(perfect.t + offsets).assign_attrs(units="K"))

    old, equal, regressed = map(build_forecast, (1 + noise[0], 1 + noise[1], 1.1 + noise[2]))
    keys = {"metrics": ["mae"], "gates": [{"margin": margin} for margin in ("0%", "1%", "2%")]}
    gates = run_gate(truth, regressed, old, others={"equal": equal}, **keys).gates
    pass_rates = gates.pivot_table("passed", "gate", "system", "mean")
    assert len(gates) == 3 * 2 * 200
    assert (pass_rates["equal"] >= 0.85).all()
    assert (pass_rates["new"][[1, 2]] <= 0.15).all()
