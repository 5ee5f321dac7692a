"""Splits forecasts into batches for an Evaluator, and compares its scores with those of an offline run."""

import itertools

import numpy as np
import pandas as pd

import verify

SCORE_KEYS = [
    "system",
    "variable",
    "level",
    "region",
    "lead",
    "stratum",
    "metric",
    "threshold",
    "window",
    "options",
]


def split_randomly(dataset, dims, rng):
    """Return batches that cover `dataset` once, cut at random along each of `dims`."""
    groups = []
    for dim in dims:
        order = rng.permutation(dataset.sizes[dim])
        cuts = np.flatnonzero(rng.random(len(order) - 1) < 0.6) + 1
        groups.append(np.split(order, cuts))
    return [dataset.isel(dict(zip(dims, indices, strict=True))) for indices in itertools.product(*groups)]


def stream_randomly(evaluator, forecasts, dims, seed, repeat_count=2):
    """Update `evaluator` with all batches of all systems in random order, and repeat a few."""
    rng = np.random.default_rng(seed)
    batches = [(name, batch) for name, data in forecasts.items() for batch in split_randomly(data, dims, rng)]
    batches += [batches[index] for index in rng.integers(len(batches), size=repeat_count)]
    for index in rng.permutation(len(batches)):
        evaluator.update(*batches[index])


def assert_same_scores(actual, expected, columns=("value", "n_times", "coverage", "baseline_value")):
    actual, expected = (
        result.scores.sort_values(SCORE_KEYS, ignore_index=True) for result in (actual, expected)
    )
    assert expected["value"].notna().any()
    pd.testing.assert_frame_equal(actual[SCORE_KEYS], expected[SCORE_KEYS], check_dtype=False)
    for column in columns:
        np.testing.assert_allclose(
            actual[column].astype(float),
            expected[column].astype(float),
            rtol=1e-12,
            atol=1e-14,
            err_msg=column,
        )


def check_against_offline(truth, forecasts, dims, seed=0, source_keys=None, options=None, **keys):
    """Assert that random batches give the scores of `verify.compare`, and return the Evaluator's result."""
    source_keys = source_keys or {}
    sources = {name: {"path": data, **source_keys} for name, data in forecasts.items()}
    expected = verify.compare(truth=truth, forecasts=sources, workers=1, **keys)
    with verify.Evaluator(
        truth=truth, forecasts=dict.fromkeys(forecasts, source_keys), **(options or {}), **keys
    ) as evaluator:
        stream_randomly(evaluator, forecasts, dims, seed)
        actual = evaluator.compute()
    assert_same_scores(actual, expected)
    return actual
