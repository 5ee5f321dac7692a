import numpy as np
import pytest
import xarray as xr
from builders import make_ensemble, make_forecast, make_truth

import verify


def test_scores_are_selected_by_label():
    result = verify.compare(
        truth=make_truth([0, 0]),
        forecasts={"new": make_forecast([1, -1]), "old": make_forecast([2, 4])},
        baseline="old",
        metrics=["mae", "bias"],
    )
    dataset = result.to_dataset()
    assert dataset["value"].dims == ("system", "variable", "level", "region", "lead_hours", "score")
    cell = dataset.squeeze()
    assert cell["value"].sel(system=["new", "old"], score=["mae", "bias"]).values.tolist() == [[1, 0], [3, 3]]
    assert cell["improvement"].sel(system="new", score="mae").item() == pytest.approx(200 / 3)
    assert np.isnan(cell["gain"].sel(system="old")).all()
    assert cell["units"].values.tolist() == ["K", "K"]


def test_the_dataset_equals_the_netcdf_file(tmp_path):
    result = verify.compare(
        truth=make_truth([1, 2]),
        forecasts={"model": make_ensemble([[0, 3], [2, 2]])},
        metrics=["mae", {"auc": {"thresholds": 2}}],
        figures=[],
        out=tmp_path,
    )
    dataset = result.to_dataset()
    assert "roc_pod" in dataset
    assert dataset["score"].values.tolist() == ["mae", "auc threshold=2"]
    xr.testing.assert_identical(dataset, xr.load_dataset(tmp_path / "scores.nc"))
