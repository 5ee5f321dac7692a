import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from verify.studies.experts.preferences import run_clustered_proportion_test, run_exact_proportion_test
from verify.studies.experts.study import compare_head_to_head, compute_rater_agreement, count_first_ranks


def test_exact_shares_match_their_vectors_and_scipy():
    assert vars(run_exact_proportion_test(8, 10, 1 / 3)) == pytest.approx(
        {"lower": 0.443905, "upper": 0.974789, "p_value": 0.003404}, abs=1e-6
    )
    assert run_exact_proportion_test(8, 10, 0.5).p_value == pytest.approx(0.109375)
    assert (
        run_exact_proportion_test(10, 10, 0.5).lower,
        run_exact_proportion_test(10, 10, 0.5).upper,
    ) == pytest.approx((0.691503, 1))
    for wins in range(31):
        assert run_exact_proportion_test(wins, 30, 0.25).p_value == pytest.approx(
            binomtest(wins, 30, 0.25).pvalue
        )


def test_judgements_that_share_nothing_get_the_exact_answer():
    won = np.arange(10) < 8
    assert run_clustered_proportion_test(
        won, np.zeros(10), np.arange(10), 1 / 3
    ) == run_exact_proportion_test(8, 10, 1 / 3)


def test_raters_who_copy_each_other_add_nothing():
    raters, cases = np.indices((20, 10)).reshape(2, -1)
    actual = run_clustered_proportion_test(cases < 8, raters, cases, 0.5)
    assert vars(actual) == pytest.approx(vars(run_exact_proportion_test(8, 10, 0.5)))


@pytest.mark.parametrize(("of_raters", "of_cases"), [(0.7, 0.3), (0.1, 1.2)])
def test_random_effects_of_raters_and_cases_are_not_a_preference(of_raters, of_cases):
    rng, (raters, cases) = np.random.default_rng(0), np.indices((8, 12)).reshape(2, -1)
    alarms = np.zeros(2)
    for _ in range(300):
        appeal = rng.normal(0, 0.8, (8, 12, 3)) + rng.normal(0, of_raters, (8, 1, 3))
        won = ((appeal + rng.normal(0, of_cases, (12, 3))).argmax(axis=2) == 0).ravel()
        alarms += [
            share.p_value < 0.05
            for share in (
                run_clustered_proportion_test(won, raters, cases, 1 / 3),
                run_exact_proportion_test(won.sum(), 96, 1 / 3),
            )
        ]
    assert alarms[0] <= 15 < 45 < alarms[1]


def test_ties_are_left_out_and_counted():
    index = pd.MultiIndex.from_product([["p", "q"], [1, 2]], names=["rater", "init"])
    merits = pd.DataFrame([[3, 2, 1], [3, 3, 1], [3, 1, 2], [1, 2, 3]], index, ["a", "b", "c"])
    assert count_first_ranks(merits)[["preferred", "of", "ties"]].to_numpy().tolist() == [
        [2, 3, 1],
        [0, 3, 1],
        [1, 3, 1],
    ]
    assert compare_head_to_head(merits).loc[0, ["preferred", "of", "ties"]].tolist() == [2, 3, 1]
    # They order two of three pairs alike in the first case, and none of two in the second.
    assert compute_rater_agreement(merits).agreement.tolist() == pytest.approx([0.4, 0.4])
