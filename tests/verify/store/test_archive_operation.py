"""Merges, prunes and reports of an archive whose inputs are deleted."""

import pandas as pd
import pytest
from archives import DailyInputs, skip_output_files  # noqa: F401

import verify
from verify.store import pruning

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_output_files")]


def test_repeating_an_interrupted_prune_does_not_move_its_relative_period(tmp_path, monkeypatch):
    inputs = DailyInputs(tmp_path)
    inputs.run_days(range(6))
    with monkeypatch.context() as patch:
        patch.setattr(pruning, "_rewrite_part", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            verify.prune(inputs.out, period="last 2d")
    verify.prune(inputs.out, period="last 2d")
    assert set(verify.report(inputs.out, period="2020-01-01,2020-01-31").scores.n_times) == {4}


def test_a_merge_compares_truths_that_have_no_case_in_common(tmp_path):
    inputs, first, second = DailyInputs(tmp_path), tmp_path / "first", tmp_path / "second"
    inputs.run_days(range(3), out=first)
    inputs.truth["t"].values += 1
    inputs.run_days(range(3, 6), out=second)
    with pytest.raises(verify.InputError, match="at all valid times"):
        verify.merge([first, second], inputs.out)
    inputs.write_days(range(8, 10))
    (tmp_path / "truth").rename(tmp_path / "radar")
    inputs.run_recipe(out=tmp_path / "third", truth="radar")
    with pytest.raises(verify.InputError, match="unrelated paths"):
        verify.merge([first, tmp_path / "third"], inputs.out)
    verify.merge([first, tmp_path / "third"], inputs.out, same_source="truth")
    assert set(verify.report(inputs.out).scores.n_times) == {5}


def test_the_card_counts_absent_runs(tmp_path):
    inputs = DailyInputs(tmp_path)
    inputs.forecasts["new"] = inputs.forecasts["new"].isel(init=slice(8))
    assert inputs.score_fields().remarks == ["new lacks 4 of 12 initial times; they are dropped."]


def test_a_custom_score_above_one_improves_relative_to_the_baseline(tmp_path):
    @verify.own_metric(better="higher")
    def closeness(forecast, truth):
        return 5 - abs(forecast - truth)

    scores = DailyInputs(tmp_path).score_fields(metrics=[closeness]).scores.query("system == 'new'")
    assert scores.improvement.tolist() == pytest.approx(
        list(100 * (scores.value / scores.baseline_value - 1))
    )


def test_a_period_restricts_the_rejected_reports(tmp_path):
    rows = pd.DataFrame({"station": "a", "time": pd.date_range("2020-01-02", periods=8), "2t (K)": 280.0})
    rows.rename(columns={"time": "init"}).assign(lead_hours=0).to_csv(tmp_path / "model.csv", index=False)
    rows.loc[[0, 6], "2t (K)"] = 500.0
    rows.to_csv(tmp_path / "truth.csv", index=False)
    forecasts = {"model": tmp_path / "model.csv"}
    verify.compare(truth=tmp_path / "truth.csv", forecasts=forecasts, out=tmp_path / "out", workers=1)
    result = verify.report(tmp_path / "out", period="2020-01-05,2020-01-09")
    assert "Quality control rejected 1 station report." in result.remarks
