"""Real radar observations and pysteps nowcasts, read from their original files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from builders import make_forecast, make_truth, run_cli

import verify

pytestmark = pytest.mark.slow


def test_every_reference_score_is_reproduced(real_data, tmp_path):
    assert run_cli("run", real_data / "nowcast-bom/recipe.yaml", "--out", tmp_path) == 0
    table = pd.read_csv(tmp_path / "scores.csv")
    table["lead_minutes"] = (table.lead_hours * 60).round().astype(int)
    expected = pd.read_csv(real_data / "nowcast-bom/expected.csv")
    merged = expected.merge(
        table, on=["system", "metric", "lead_minutes", "threshold"], suffixes=("_expected", "")
    )
    assert len(merged) == len(expected) == 270
    np.testing.assert_allclose(merged.value, merged.value_expected, rtol=1e-5)
    assert (tmp_path / "scorecard.png").read_bytes().startswith(b"\x89PNG")


def test_the_forecasts_gaps_change_the_radar_spectrum_by_less_than_a_factor_of_two(real_data):
    directory, fields = real_data / "nowcast-bom", {}
    for path in sorted(directory.glob("radar/*.nc")):
        radar = xr.load_dataset(path)
        fields[radar["valid_time"].values[()]] = radar["precipitation"].values[128:384, 128:384]
    truth, gaps = [], []
    for paths in zip(
        *(sorted(directory.glob(f"{name}/*.nc")) for name in ("steps", "extrapolation")), strict=True
    ):
        steps, extrapolation = (xr.load_dataset(path)["precip_intensity"] for path in paths)
        gaps.append(np.isnan(steps.values).any(axis=0) | np.isnan(extrapolation.values))
        truth.append([fields[time] for time in steps["time"].values])
    for lead_truth, lead_gaps in zip(np.swapaxes(truth, 0, 1), np.swapaxes(gaps, 0, 1), strict=True):
        # Cases that are less than half valid have no spectrum.
        same_cases = make_truth(lead_truth[lead_gaps.mean(axis=(1, 2)) <= 0.5])
        gap_free = compute_truth_spectrum(same_cases, same_cases["t"].values)
        with_gaps = compute_truth_spectrum(make_truth(lead_truth), np.where(lead_gaps, np.nan, lead_truth))
        assert (np.abs(np.log2(with_gaps / gap_free)) < 1).all()


def compute_truth_spectrum(truth, forecast):
    result = verify.compare(truth=truth, forecasts={"model": make_forecast(forecast)}, metrics="psd")
    return result.curves["psd_truth"].values.ravel()
