import numpy as np
import pandas as pd
import pytest
import xarray as xr

import verify
from verify.scoring.crossings import find_first_crossing


def test_the_first_crossing_is_interpolated_over_a_missing_lead():
    assert find_first_crossing(np.array([0, 24, 48, 72, 96]), np.array([-2, -1, np.nan, 3, -1])) == 36


def test_hours_gained_on_the_baseline():
    inits, days, space = pd.date_range("2020", periods=40), np.arange(1, 6), {"lat": [0.0], "lon": [0.0]}
    times = pd.date_range("2020", periods=50)
    truth = xr.Dataset({"t": (["time", *space], np.zeros((50, 1, 1)))}, {"time": times, **space})
    coords = {"init": inits, "lead": pd.to_timedelta(days, "D"), **space}
    wobble = 0.1 * np.random.default_rng(0).standard_normal((40, 1))
    errors = {"new": 0.8 * days + wobble - wobble.mean(), "old": days + 0 * wobble}
    forecasts = {
        name: xr.Dataset({"t": (list(coords), e[..., None, None])}, coords) for name, e in errors.items()
    }
    crossings = [{"metric": "mae", "limits": [2, 0.1, 9]}]
    table = verify.compare(truth=truth, forecasts=forecasts, baseline="old", crossings=crossings).crossings
    crossed, early, never = table[table.system == "new"].itertuples()
    assert (crossed.lead_hours, crossed.baseline_lead_hours, crossed.hours_gained) == pytest.approx(
        (60, 48, 12)
    )
    assert 8 < crossed.hours_gained_lower < 12 < crossed.hours_gained_upper < 16
    assert (early.note, never.note) == (
        "beyond the limit at the first lead",
        "within the limit at every lead",
    )
    with pytest.raises(verify.InputError, match='"z" has no mae'):
        verify.compare(truth=truth, forecasts=forecasts, crossings=[crossings[0] | {"variables": "z"}])
