"""A positive gain is better, whichever way a metric runs."""

import numpy as np
import pytest
from builders import make_forecast, make_truth

import verify


def compute_row(truth, new, old, metric, **keys):
    forecasts = {"new": make_forecast(new), "old": make_forecast(old)}
    result = verify.compare(
        truth=make_truth(truth), forecasts=forecasts, baseline="old", metrics=[metric], **keys
    )
    return result.scores.iloc[0]


def test_a_bias_that_changes_sign_and_shrinks_is_better():
    assert compute_row([0], [1], [-2], "bias").gain == 1


def test_a_frequency_bias_that_overshoots_is_worse():
    truth, new, old = (1.0 * (np.arange(20) < events) for events in (10, 15, 9))
    row = compute_row(truth, new, old, {"frequency_bias": {"thresholds": [1]}})
    assert [row.value, row.baseline_value, row.gain] == pytest.approx([1.5, 0.9, -0.4])


def test_a_correlation_improves_by_its_fraction_of_the_distance_from_one():
    new, old = ([acc, np.sqrt(1 - acc**2)] for acc in (0.92, 0.90))
    row = compute_row([1, 0], new, old, "acc", climatology=make_truth([0, 0]).isel(time=0, drop=True))
    assert [row.value, row.improvement] == pytest.approx([0.92, 20])
