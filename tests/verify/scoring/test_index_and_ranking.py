"""The overall index, the ranking with ties, win counts and ranges of lead times."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import scorecards
import verify

SPACE = {"lat": [0.0], "lon": [0.0]}


def compare_errors(errors, metrics="mae", init_spacing=1, **options):
    """Score {system: {variable: (init, lead) errors}} at one point, against a truth of zero."""
    variables = next(iter(errors.values()))
    init_count, lead_count = next(iter(variables.values())).shape
    days = pd.date_range("2020-01-01", periods=init_spacing * init_count + lead_count)
    runs = {
        "init": days[::init_spacing][:init_count],
        "lead": pd.to_timedelta(1 + np.arange(lead_count), "D"),
    }
    zeros = (["time", *SPACE], np.zeros((len(days), 1, 1)))
    truth = xr.Dataset(dict.fromkeys(variables, zeros), {"time": days, **SPACE})
    forecasts = {
        system: xr.Dataset(
            {name: ([*runs, *SPACE], values[..., None, None]) for name, values in fields.items()},
            runs | SPACE,
        )
        for system, fields in errors.items()
    }
    return verify.compare(truth=truth, forecasts=forecasts, metrics=metrics, workers=1, **options)


def make_errors(seed, init_count=40, lead_count=3):
    return 1 + 0.3 * np.random.default_rng(seed).random((init_count, lead_count))


def compare_scaled_errors(first_factors, second_factors, **options):
    old = make_errors(0)
    errors = {"new": {"a": old * first_factors, "b": old * second_factors}, "old": {"a": old, "b": old}}
    return compare_errors(errors, baseline="old", **options)


def test_variables_have_equal_weight_whatever_their_number_of_cells():
    overall = compare_scaled_errors(0.81, np.array([1, np.nan, np.nan])).overall.iloc[0]
    assert (overall.cells, overall.variables) == (4, "a, b")
    assert overall.improvement == pytest.approx(10)


@pytest.mark.parametrize(("factor", "expected_ratio"), [(1000, 2), (0.001, 0.5)])
def test_one_cell_counts_as_a_factor_of_two_at_most(factor, expected_ratio):
    overall = compare_scaled_errors(np.array([factor, 1, 1]), 1).overall.iloc[0]
    assert overall.improvement == pytest.approx(100 * (1 - expected_ratio ** (1 / 6)))
    assert overall.capped_cells == 1


def test_the_default_index_covers_only_accuracy_metrics():
    overall = compare_scaled_errors(0.9, 0.9, metrics=["mae", "stde", "bias"]).overall.iloc[0]
    assert (overall.cells, overall.metrics) == (6, "mae")


def test_the_recipe_selects_cells_and_weights():
    components = [{"variables": "a", "leads": "1d", "weight": 3}, {"variables": "b"}, {"levels": 500}]
    result = compare_scaled_errors(np.array([0.8, 5, 5]), 1.1, overall=components)
    assert result.overall.improvement.item() == pytest.approx(100 * (1 - 0.8**0.75 * 1.1**0.25))
    assert [note.fields for note in result.notes if note.code == "empty_index_component"] == [{"index": 2}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overall": {"metrics": "rmse"}}, '"rmse" is not under metrics'),
        ({"overall": {"metrics": "bias"}, "metrics": "bias"}, "has a target value"),
        ({"lead_ranges": {"early": ["3d", "1d"]}}, "Swap them"),
    ],
)
def test_invalid_keys_are_refused(options, message):
    with pytest.raises(verify.InputError, match=message):
        compare_scaled_errors(1, 1, **options)


@pytest.mark.parametrize("baseline", [None, "poor"])
def test_equal_systems_are_tied_and_a_worse_one_is_not(baseline):
    factors = {"poor": 1.5, "first": 1, "second": 1}
    errors = {name: {"a": factor * make_errors(seed)} for seed, (name, factor) in enumerate(factors.items())}
    result = compare_errors(errors, baseline=baseline)
    log_errors = pd.Series({name: np.log(fields["a"].mean(axis=0)).mean() for name, fields in errors.items()})
    ranking = result.ranking
    assert ranking.system.tolist() == log_errors.sort_values().index.tolist()
    assert (ranking["rank"].tolist(), ranking.tied_with_best.tolist()) == ([1, 2, 3], [True, True, False])
    expected = 100 * (1 - np.exp(log_errors.sort_values() - log_errors.mean()))
    assert ranking.improvement.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4)
    assert result.scores.tied_with_best.tolist() == [0] * 3 + [1] * 6
    assert scorecards.markdown(result.scores, layout="league").count("**1.") == 6


@pytest.mark.slow
def test_the_ranking_and_the_lead_ranges_are_written(tmp_path):
    errors = {name: {"a": (1 + seed) * make_errors(seed)} for seed, name in enumerate("xyz")}
    compare_errors(errors, baseline="y", out=tmp_path, figures="none")
    verify.report(tmp_path, lead_ranges={"days 1-2": ["1d", "2d"]})
    ranking, pairwise, ranges = (
        pd.read_csv(tmp_path / f"tables/{name}.csv") for name in ("ranking", "pairwise", "lead_ranges")
    )
    assert ranking.tied_with_best.tolist() == [True, False, False]
    assert pairwise.set_index("system").loc["x", "against z"] == pytest.approx(50)
    assert ranges.verdict.fillna("").tolist() == ["better", "", "worse"]


def test_the_win_count_omits_ties_and_exists_in_strata():
    old = make_errors(0, lead_count=1)
    new = old * np.repeat([0.5, 1, 2], [25, 5, 10])[:, None]
    scores = compare_errors({"new": {"a": new}, "old": {"a": old}}, baseline="old", strata=["month"]).scores
    assert scores.win_count.tolist()[:3] == [25, 25, 0]
    assert scores.win_count[scores.system == "old"].isna().all()


def test_a_lead_range_pools_the_leads_that_all_systems_have():
    new, old = make_errors(1, lead_count=4), 1.2 * make_errors(2, lead_count=4)
    new[:, 3] = np.nan
    ranges = {"early": ["1d", "2d"], "late": ["2d", "4d"], "absent": ["8d", "9d"]}
    result = compare_errors(
        {"new": {"a": new}, "old": {"a": old}}, ["rmse"], baseline="old", lead_ranges=ranges
    )
    rows = result.lead_ranges[result.lead_ranges.system == "new"]
    assert rows.lead.tolist() == ["early", "late"]
    for column, errors in (("value", new), ("baseline_value", old)):
        expected = [np.sqrt(np.mean(errors[:, leads] ** 2)) for leads in ([0, 1], [1, 2])]
        assert rows[column].tolist() == pytest.approx(expected, rel=1e-6)
    assert (set(rows.n_times), set(rows.members), set(rows.verdict)) == ({40}, {1}, {"better"})
    assert "empty_lead_range" in {note.code for note in result.notes}


def test_a_card_with_no_marks_estimates_the_sample_that_would_decide_it():
    errors = {"new": {"a": make_errors(3, lead_count=1)}, "old": {"a": make_errors(4, lead_count=1)}}
    scores = compare_errors(errors, baseline="old").scores
    scores.loc[0, ["gain", "detectable"]] = 0.01, 0.03
    assert "about 360 initial times" in scorecards.markdown(scores)
    scores.loc[0, ["verdict", "confidence"]] = "better", 95
    assert "No cell is significant" not in scorecards.markdown(scores)


def test_runs_that_are_weeks_apart_are_not_treated_as_consecutive():
    errors = {"new": {"a": make_errors(5, 14, 1)}, "old": {"a": 1.1 * make_errors(6, 14, 1)}}
    daily, sparse = (
        compare_errors(errors, baseline="old", init_spacing=days).scores.p_value[0] for days in (1, 21)
    )
    assert sparse < daily
