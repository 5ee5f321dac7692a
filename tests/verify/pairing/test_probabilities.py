from builders import make_forecast, make_truth

import verify
from verify.recipe.loading import make_recipe


def test_check_pairs_probabilities_as_a_run_does():
    config = {"truth": make_truth([0, 2], "mm"), "forecasts": {"model": make_forecast([10, 80], "%")}}
    config |= {"probabilities": {"model": {"t": 1}}, "metrics": [{"brier": {"thresholds": 1}}]}
    assert verify.check(make_recipe(config, None)).notes == verify.compare(**config).notes
