import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_forecast, make_truth


@pytest.mark.parametrize(("metric", "expected"), [("bias", 1 / 3), ("mae", 1), ("mse", 2), ("rmse", 2**0.5)])
def test_hand_worked_errors(metric, expected):
    assert compute_metric_value(
        make_truth([1, 5, 5, 3, 3, 4]), make_forecast([2, 4, 4, 3, 3, 7]), metric
    ) == pytest.approx(expected)


def test_rmse_is_the_root_of_the_pooled_square():
    assert compute_metric_value(
        make_truth([[[0]], [[0]]]), make_forecast([[[1]], [[3]]]), "rmse"
    ) == pytest.approx(5**0.5)


def test_integers_do_not_wrap():
    assert compute_metric_value(make_truth(np.uint8([30])), make_forecast(np.uint8([10])), "rmse") == 20


@pytest.mark.slow
def test_long_sums_of_float32_keep_their_precision():
    shape = (2**13, 2**12)
    assert (
        compute_metric_value(make_truth(np.zeros(shape, "f4")), make_forecast(np.ones(shape, "f4")), "mae")
        == 1
    )


def test_gaps_are_excluded_from_both_weight_and_sum():
    grid = {"lat": [-60, 0, 60], "lon": [0]}
    assert compute_metric_value(
        make_truth([[0], [0], [0]], **grid), make_forecast([[2], [2], [np.nan]], **grid), "rmse"
    ) == pytest.approx(2)


def test_a_crashed_forecast_shows_in_the_coverage():
    row = compute_score_table(make_truth([0, 5, 9]), make_forecast([0, np.nan, np.inf]), ["mae"]).iloc[0]
    assert (row["value"], row["coverage"], row["missing"]) == pytest.approx((0, 1 / 3, 1 / 3))
    assert row["infinite"] == pytest.approx(1 / 3)


def test_an_empty_sample_has_no_value_and_says_why():
    row = compute_score_table(make_truth([np.nan, np.nan]), make_forecast([1, 2]), ["rmse"]).iloc[0]
    assert np.isnan(row["value"])
    assert (row["n_times"], row["note"]) == (0, "no valid point")
