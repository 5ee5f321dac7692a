import pytest
from builders import make_forecast, make_truth

import verify


@pytest.mark.parametrize(("variable", "expected_bias"), [("precipitation", 2.5), ("vorticity", 1.0)])
def test_a_negative_weight_does_not_make_precipitation_negative(variable, expected_bias):
    """The unclipped blend is [2 × 0 − 3, 2 × 3 − 1] = [−3, 5]."""
    values = {"a": [0, 3], "b": [3, 1]}
    forecasts = {name: make_forecast(row, "mm/h").rename(t=variable) for name, row in values.items()}
    scores = verify.compare(
        truth=make_truth([0, 0], "mm/h").rename(t=variable),
        forecasts=forecasts | {"mix": {"blend": ["a", "b"], "weights": [2, -1]}},
        metrics=["bias"],
    ).scores
    assert scores.query("system == 'mix'").value.item() == pytest.approx(expected_bias)
