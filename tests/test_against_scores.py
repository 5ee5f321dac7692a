"""Whole runs compared with the `scores` package, on a WeatherBench 2 layout."""

import numpy as np
import pytest
import scores
import xarray as xr
from builders import compute_score_table, make_archive

REFERENCE_METRICS = {
    "rmse": lambda f, o, **options: scores.continuous.rmse(f.mean("number"), o, **options),
    "mae": lambda f, o, **options: scores.continuous.mae(f.mean("number"), o, **options),
    "bias": lambda f, o, **options: scores.continuous.additive_bias(f.mean("number"), o, **options),
    "crps": lambda f, o, **options: scores.probability.crps_for_ensemble(
        f, o, "number", method="fair", **options
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("metric", REFERENCE_METRICS)
def test_area_weighted_scores_agree(tmp_path, metric):
    truth, forecasts = make_archive()
    forecast = forecasts["new"].rename(init="time", lead="prediction_timedelta", member="number")
    forecast.to_zarr(tmp_path / "f.zarr", zarr_format=2)
    observed = truth.t.sel(time=forecast.time + forecast.prediction_timedelta).assign_coords(
        time=forecast.time
    )
    weights = xr.DataArray(
        np.diff(np.sin(np.deg2rad([-90, -75, -45, -15, 15, 45, 75, 90]))), {"lat": truth.lat}
    )
    preserved_dims = ["level", "prediction_timedelta"]
    expected = REFERENCE_METRICS[metric](
        forecast.t.astype(float), observed.astype(float), weights=weights, preserve_dims=preserved_dims
    )
    table = compute_score_table(truth, tmp_path / "f.zarr", [metric])
    assert table.value.tolist() == pytest.approx(expected.transpose(*preserved_dims).values.ravel(), rel=1e-9)
