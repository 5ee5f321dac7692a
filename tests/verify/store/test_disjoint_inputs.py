"""Runs with a period, when the remaining files of the sources have no case in common."""

import pytest
from archives import DailyInputs, assert_same_scores, skip_output_files  # noqa: F401

import verify

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skip_output_files")]


def write_system_days(inputs, **days_by_system):
    inputs.write_days(range(12))
    for name, days in days_by_system.items():
        for day in set(range(12)) - set(days):
            (inputs.directory / name / f"{day:02}.nc").unlink()


@pytest.mark.parametrize(("period", "first"), [("all", "2020-01-01"), ("last 4d", "2020-01-03")])
def test_systems_with_disjoint_files_are_scored_from_stored_sums(tmp_path, period, first):
    inputs = DailyInputs(tmp_path)
    inputs.run_days(range(6))
    write_system_days(inputs, new=[4, 5], old=[0, 1])
    result = inputs.run_recipe(period=period)
    assert_same_scores(result.scores, inputs.score_fields(period=[first, "2020-01-06"]).scores)
    assert result.activity[0].startswith("Summed 0 fields")


def test_disjoint_files_are_summed_and_compared_once_both_systems_have_a_time(tmp_path):
    inputs = DailyInputs(tmp_path)
    inputs.run_days(range(4))
    write_system_days(inputs, new=[4, 5], old=[3])
    assert set(inputs.run_recipe(period="all").scores.n_times) == {4}
    write_system_days(inputs, new=[3], old=[4, 5])
    result = inputs.run_recipe(period="all")
    assert_same_scores(result.scores, inputs.score_fields(period=["2020-01-01", "2020-01-06"]).scores)
    assert "were summed separately: new; old." in result.activity[1]


@pytest.mark.parametrize("old_days", [[4, 5], [0]])
def test_a_system_whose_files_precede_the_truth_is_taken_from_the_store(tmp_path, old_days):
    inputs = DailyInputs(tmp_path)
    inputs.run_days(range(6))
    write_system_days(inputs, new=[0], old=old_days)
    inputs.truth.isel(time=slice(4, None)).to_netcdf(tmp_path / "truth/all.nc")
    result = inputs.run_recipe(period="all")
    assert_same_scores(result.scores, inputs.score_fields(period=["2020-01-01", "2020-01-06"]).scores)
    assert "in common with the truth" in result.activity[-1]


def test_disjoint_files_are_an_error_without_stored_sums_or_without_a_period(tmp_path):
    inputs = DailyInputs(tmp_path)
    inputs.run_days(range(6))
    write_system_days(inputs, new=[4, 5], old=[0, 1])
    for arguments in ({"period": "all", "out": tmp_path / "empty"}, {}):
        with pytest.raises(verify.InputError, match="no initial time in common"):
            inputs.run_recipe(**arguments)
