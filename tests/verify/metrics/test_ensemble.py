import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth

ECDF = {"crps": {"estimator": "ecdf"}}


@pytest.mark.parametrize(
    ("members", "truth", "fair", "ecdf"),
    [
        ([0, 0, 2, 4], 0, 1 / 3, 0.625),
        ([0, 0, 2, 4], 3, 5 / 6, 1.125),
        ([0, 0, 3], 0, 0, 1 / 3),
        ([0, np.nan, 4], 1, 0, 1),  # a member lost from the whole field is left out
        ([5], 2, 3, 3),
    ],
)
def test_hand_worked_crps(members, truth, fair, ecdf):
    table = compute_score_table(make_truth([truth]), make_ensemble([[m] for m in members]), ["crps", ECDF])
    assert table["value"].tolist() == pytest.approx([fair, ecdf])
    assert table["options"].iloc[1] == "estimator=ecdf"


def test_the_number_of_members_can_change_between_times():
    members = [[[[0]], [[0]]], [[[4]], [[0]]], [[[np.nan]], [[3]]]]
    assert compute_metric_value(make_truth([[[1]], [[0]]]), make_ensemble(members), ECDF) == pytest.approx(
        (1 + 1 / 3) / 2
    )


def test_a_point_needs_all_its_members():
    assert compute_metric_value(make_truth([0, 0]), make_ensemble([[1, 9], [1, np.nan]]), "mae") == 1


def test_spread_is_the_root_of_the_mean_variance():
    assert compute_metric_value(
        make_truth([0, 0]), make_ensemble([[-1, -3], [0, 0], [1, 3]]), "spread"
    ) == pytest.approx(5**0.5)


def test_a_single_run_has_no_spread():
    assert np.isnan(compute_metric_value(make_truth([0]), make_forecast([1]), "spread"))
