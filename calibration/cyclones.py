"""False positive rates of cyclone scores, on synthetic seasons of overlapping storms.

Both systems are equally good on average, but each has its own error for each storm. Every lead time has
independent errors, and so is one trial of the significance test.
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import verify
from benchmarks.synthetic.storms import write_season


def add_arguments(parser):
    parser.add_argument("storm_counts", nargs="*", type=int, default=[5, 15, 45])


def run_experiment(options):
    rng = np.random.default_rng(options.seed)
    for storm_count in options.storm_counts:
        with tempfile.TemporaryDirectory() as directory:
            recipe, gains = write_season(Path(directory), storm_count, rng)
            scores = verify.run(recipe, workers=1).scores
        p_values = scores.query("system == 'model' and metric == 'intensity_error'")["p_value"]
        independent_p_values = stats.ttest_1samp(gains, 0).pvalue
        print(
            f"{storm_count} storms: p < 0.05 in {(p_values < 0.05).mean():.0%} of {p_values.count()} trials, "
            f"and in {(independent_p_values < 0.05).mean():.0%} if forecasts are taken as independent"
        )
