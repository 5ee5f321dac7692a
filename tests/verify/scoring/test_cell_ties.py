import numpy as np
import pytest
from builders import make_ensemble, make_truth

import verify


@pytest.mark.parametrize("metric", ["auc", "brier_reliability"])
def test_ensembles_of_different_sizes_are_tested_against_the_best(metric):
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((40, 8, 8))
    forecasts = {
        name: make_ensemble([truth + bias + noise * rng.standard_normal(truth.shape) for _ in range(size)])
        for name, bias, noise, size in (("small", 1, 2, 2), ("accurate", 0, 0.1, 5), ("large", 1, 2, 8))
    }
    metrics = [{metric: {"thresholds": [0]}}]
    scores = verify.compare(truth=make_truth(truth), forecasts=forecasts, metrics=metrics).scores
    assert scores["tied_with_best"].tolist() == [0, 1, 0]


def test_a_spectrum_with_four_times_the_power_is_not_tied_with_a_correct_one():
    rng = np.random.default_rng(0)
    truth, *fields = rng.standard_normal((4, 16, 32, 32))
    forecasts = {
        name: make_ensemble([factor * field])
        for name, factor, field in zip(("noisy", "correct", "damped"), (2, 1, 0.1), fields, strict=True)
    }
    result = verify.compare(truth=make_truth(truth), forecasts=forecasts, metrics=["psd"], baseline="noisy")
    scores = result.scores.set_index("system")
    assert scores["tied_with_best"].to_dict() == {"noisy": 0, "correct": 1, "damped": 0}
    # The gain is 10 log10(4) = 6.02 dB, less the sampling noise of the correct spectrum, about 1 dB.
    assert 4 < scores.loc["correct", "gain_lower"] < scores.loc["correct", "gain_upper"] < 7
