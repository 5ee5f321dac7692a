"""Scoring thresholds in batches gives the results of scoring them one at a time."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from verify.scoring import score_batches


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["old", None])
def test_batches_change_no_result(monkeypatch, baseline):
    rng, times = np.random.default_rng(0), pd.date_range("2020-01-01", periods=32)
    grid = {"lat": [-40.0, 0, 40], "lon": [0.0, 90, 180, 270]}
    truth = xr.DataArray(rng.normal(0, 1, (32, 3, 4)), {"time": times, **grid}, name="x")
    axes = {"init": times[:30], "lead": pd.to_timedelta([1, 2], "D"), **grid}
    valid_values = truth.values[np.add.outer(np.arange(30), [1, 2])]
    forecasts = {
        name: xr.DataArray(valid_values + rng.normal(0, error, valid_values.shape), axes, name="x")
        for name, error in {"new": 0.5, "old": 0.8}.items()
    }
    thresholds = {"thresholds": [0, -1, 0.5, "p80", 1, 2.5, 9]}
    metrics = ["rmse", *({name: thresholds} for name in ("csi", "sedi", "frequency_bias"))]
    batch_sizes, build_batch = [], score_batches._build_batch
    monkeypatch.setattr(
        score_batches,
        "_build_batch",
        lambda scores, *others: batch_sizes.append(len(scores)) or build_batch(scores, *others),
    )
    options = {"metrics": metrics, "regions": ["global", "tropics"]} | (
        {"baseline": baseline} if baseline else {}
    )

    batched = verify.compare(truth=truth, forecasts=forecasts, **options)
    assert max(batch_sizes) >= 3
    monkeypatch.setattr(score_batches, "MAX_BATCH_VALUES", 0)
    separate = verify.compare(truth=truth, forecasts=forecasts, **options)

    assert batched.scores["lower"].notna().any()
    pd.testing.assert_frame_equal(batched.scores, separate.scores, rtol=1e-9, atol=1e-12)
    pd.testing.assert_frame_equal(batched.overall, separate.overall, rtol=1e-9, atol=1e-12)
    for row in batched.scores.index[::7]:
        pd.testing.assert_series_equal(batched.series.gains(row), separate.series.gains(row))
