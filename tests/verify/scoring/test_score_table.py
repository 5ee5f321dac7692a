import numpy as np
import pandas as pd
import pytest
from builders import make_archive, make_forecast, make_truth
from scipy.stats import false_discovery_control

import verify


def compare_systems(new, old, metric):
    forecasts = {"new": make_forecast(new), "old": make_forecast(old)}
    truth = make_truth(np.zeros_like(new, float))
    return verify.compare(truth=truth, forecasts=forecasts, baseline="old", metrics=[metric]).scores.iloc[0]


def test_improvement_is_a_fraction_of_the_baselines_error():
    row = compare_systems([1.8], [2.0], "rmse")
    assert row[["difference", "gain", "improvement"]].tolist() == pytest.approx([-0.2, 0.2, 10])


def test_a_bias_nearer_zero_is_a_gain_with_no_percentage():
    row = compare_systems([0.1], [-0.3], "bias")
    assert row["gain"] == pytest.approx(0.2)
    assert np.isnan(row["improvement"])


def test_nine_initial_times_are_untested():
    row = compare_systems(np.ones((9, 1, 1)), np.full((9, 1, 1), 2.0), "mae")
    assert (row["verdict"], row["value"]) == ("untested", 1)
    assert row[["lower", "gain_lower", "p_value"]].isna().all()


def test_verdicts_follow_the_false_discovery_rate():
    truth, forecasts = make_archive(inits=90, noise=(1, 1.1))
    forecasts["copy"] = forecasts["old"]
    table = verify.compare(
        truth=truth,
        forecasts=forecasts,
        baseline="old",
        regions=["global", "europe"],
        metrics=["rmse", "spread"],
    ).scores
    new = table[(table.system == "new") & (table.metric == "rmse")]
    assert new.q_value.tolist() == pytest.approx(false_discovery_control(new.p_value))
    assert set(new.verdict) == {"better", "unclear"}
    assert ((new.q_value < 0.05) == (new.verdict == "better")).all()
    assert ((new.p_value < 0.05) == (new.gain_lower > 0)).all()
    assert (table[(table.system == "copy") & (table.metric == "rmse")].verdict == "unclear").all()
    assert table[table.metric == "spread"].verdict.isna().all()


def test_rows_follow_the_recipe_and_formulas_stay_text(tmp_path):
    truth, forecasts = make_archive()
    systems = {"=old": forecasts["old"], "new": forecasts["new"]}
    result = verify.compare(
        truth=truth, forecasts=systems, regions=["s.hem", "arctic"], metrics=["rmse", "bias"], out=tmp_path
    )
    stored = pd.read_csv(tmp_path / "scores.csv")
    order = [["'=old", "new"], [500, 850], ["s.hem", "arctic"], [24, 48, 72], ["rmse", "bias"]]
    cells = stored[["system", "level", "region", "lead_hours", "metric"]]
    assert list(cells.itertuples(index=False, name=None)) == list(pd.MultiIndex.from_product(order))
    assert stored.value.tolist() == pytest.approx(result.scores.value.tolist(), rel=1e-12)
