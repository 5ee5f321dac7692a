from dataclasses import replace

import numpy as np
import pytest

from verify.core.field_batch import FieldBatch
from verify.kernels.validity import ValiditySummary


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_summary_counts_missing_values_and_finds_the_range_of_the_others(dtype):
    values = np.random.default_rng(0).normal(0, 50, (3, 101)).astype(dtype)
    low, high = values[:, 5:].min(), values[:, 5:].max()
    values[:, :5] = 0
    values[0, :5] = np.nan, -np.nan, np.inf, -np.inf, 9.97e36
    values[2, 0] = -2e30
    summary = ValiditySummary.from_values(values)
    assert summary.missing_counts.tolist() == [5, 0, 1]
    assert (summary.minimum, summary.maximum) == (low, high)


def test_the_extremes_include_zero():
    warm, cold = (
        ValiditySummary.from_values(np.array([[270.0, 280.0]])),
        ValiditySummary.from_values(np.array([[-3.0, -2.0]])),
    )
    assert (warm.minimum, warm.maximum, cold.minimum, cold.maximum) == (0, 280, -3, 0)


def test_batch_discards_its_summary_when_its_values_are_replaced():
    values = np.ones((1, 4))
    batch = FieldBatch(values, np.zeros((1, 1), int), validity=ValiditySummary.from_values(values))
    assert batch.select_members(np.ones((1, 1), bool)).validity is batch.validity
    assert replace(batch, values=values * np.nan).validity is None
