import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify


@pytest.mark.slow
@pytest.mark.parametrize("convention", ["valid", "pysteps"])
def test_strips_give_the_fss_of_the_whole_grid(monkeypatch, convention):
    rng, times = np.random.default_rng(0), pd.date_range("2020", periods=4, freq="h")
    grid = {"lat": np.linspace(-80, 80, 50), "lon": np.arange(0, 360, 30.0)}
    observed = rng.exponential(size=(4, 50, 12)).astype("f4")
    observed[1, 16:32] = observed[2, 5, 5] = np.nan
    truth = xr.DataArray(observed, {"time": times, **grid}, name="rain", attrs={"units": "mm/h"})
    coords = {"init": times[:3], "lead": pd.to_timedelta([1], "h"), "member": [0, 1, 2], **grid}
    forecast = xr.DataArray(rng.exponential(size=(3, 1, 3, 50, 12)).astype("f4"), coords, name="rain")
    forecast.attrs["units"] = "mm/h"
    fss = {"thresholds": [1, "p70 local", "p80 own"], "windows": [1, 5], "convention": convention}
    config = {"truth": truth, "forecasts": {"a": forecast}, "regions": ["global", "tropics"]}
    expected = verify.compare(**config, metrics=[{"fss": fss}]).scores.value
    monkeypatch.setattr("verify.metrics.row_strips.POINTS_PER_STRIP", 1)
    actual = verify.compare(**config, metrics=[{"fss": fss}]).scores.value
    assert expected.notna().all()
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
