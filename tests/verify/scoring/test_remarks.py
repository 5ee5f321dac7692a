import pytest
from builders import make_ensemble, make_truth

import verify


@pytest.mark.parametrize("metric", ["mae", "crps"])
def test_the_card_says_that_a_stored_climatology_gives_no_probabilistic_skill(metric):
    truth = make_truth([1, 2])
    result = verify.compare(
        truth=truth,
        forecasts={"model": make_ensemble([[0, 3], [2, 2]])},
        climatology=truth.isel(time=0, drop=True),
        baseline="climatology",
        metrics=[metric],
    )
    assert any("no skill score" in remark for remark in result.remarks) == (metric == "crps")
