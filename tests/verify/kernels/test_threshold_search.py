"""Contingency tables of many thresholds, against plain NumPy and against tables computed one at a time."""

import numpy as np
import pytest

from regions.grids import PointGrid
from regions.partition import Partition
from verify.core.field_batch import FieldBatch, Precision
from verify.metrics.categorical import ContingencyTable
from verify.metrics.sample import CommonSample

POINT_COUNT = 40


def build_common_sample(forecast, truth, regions, weights):
    partition = Partition.from_masks(dict(zip("ab", regions, strict=False)), weights)
    return CommonSample.from_batches(truth, {"x": forecast}, PointGrid((len(weights),)), partition)


@pytest.mark.parametrize(("member_count", "threshold_count"), [(1, 32), (1, 301), (3, 128)])
@pytest.mark.parametrize("rule", ["members", "mean"])
def test_tables_equal_numpy_and_empty_outcomes_are_exactly_zero(member_count, threshold_count, rule):
    rng = np.random.default_rng(0)
    forecast, truth = (rng.integers(0, 30, (3, count, POINT_COUNT)) * 3.0 for count in (member_count, 1))
    forecast[0, 0, :5] = truth[1, 0, 3:9] = np.nan
    forecast[2, 1:] = np.nan  # missing members
    regions, weights = rng.random((2, POINT_COUNT)) < 0.6, rng.random(POINT_COUNT)
    common = build_common_sample(*map(FieldBatch.from_array, (forecast, truth)), regions, weights)
    thresholds = [*rng.permutation(np.linspace(-3, 97, threshold_count).round()).tolist(), 0.5, 6.0]
    thresholds += rng.uniform(0, 90, threshold_count).tolist()
    tables = [
        ContingencyTable(threshold, rule, below=index % 3 == 0) for index, threshold in enumerate(thresholds)
    ]

    results = ContingencyTable.compute_variant_sums(tables, common.forecasts["x"], common.sample)

    for case, members in enumerate([forecast[0], forecast[1], forecast[2, :1]]):
        valid_weights = regions * weights * np.isfinite(members + truth[case]).all(axis=0)
        members = members.mean(axis=0, keepdims=True) if rule == "mean" else members
        predicted = np.array([(members >= table.threshold) != table.below for table in tables])
        observed = np.array([(truth[case] >= table.threshold) != table.below for table in tables])
        for name, outcome in {
            "hits": predicted & observed,
            "false_alarms": predicted & ~observed,
            "misses": ~predicted & observed,
            "correct_negatives": ~predicted & ~observed,
        }.items():
            actual = [getattr(sums, name)[case] for sums in results]
            np.testing.assert_allclose(actual, outcome.mean(axis=1) @ valid_weights.T, rtol=1e-13, atol=0)


@pytest.mark.parametrize("extra_thresholds", [[], [-1e-12]])
def test_packed_values_reach_the_same_thresholds_as_in_a_single_table(extra_thresholds):
    codes = np.random.default_rng(0).integers(0, 60, (2, 1, 1, POINT_COUNT))
    codes[0, 0, 0, 0] = 0
    forecast = FieldBatch.from_array(
        codes[0].astype("f4") * np.float32(0.01) - np.float32(1e-9), Precision(5e-7, 0.01, 1.0)
    )
    truth = FieldBatch.from_array(codes[1] / 100)
    common = build_common_sample(forecast, truth, np.ones((1, POINT_COUNT), bool), np.ones(POINT_COUNT))
    tables = [ContingencyTable(threshold) for threshold in [*np.arange(60) / 100, *extra_thresholds]]

    results = ContingencyTable.compute_variant_sums(tables, common.forecasts["x"], common.sample)

    assert results[10].hits.item() == (codes >= 10).all(axis=0).sum()
    for table, sums in zip(tables, results, strict=True):
        np.testing.assert_equal(vars(sums), vars(table.compute_sums(common.forecasts["x"], common.sample)))
