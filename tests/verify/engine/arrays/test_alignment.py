import numpy as np
import pytest
from builders import make_archive

import verify

TRUTH, FORECASTS = make_archive()
NAMES = {"lat": "latitude", "lon": "longitude"}
TRUTH = TRUTH.t.rename(NAMES)
FORECAST = (
    FORECASTS["new"]
    .t.isel(member=0, drop=True)
    .rename(
        NAMES,
    )
    .rename(init="time", lead="prediction_timedelta")
)


@pytest.mark.parametrize("selection", [{}, {"prediction_timedelta": 1}, {"time": 2}, {"time": [3, 1]}])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_documented_pairing_works_with_weatherbench_names(selection, lazy):
    forecast = FORECAST.isel(selection)
    paired = (TRUTH.chunk() if lazy else TRUTH).sel(time=forecast.time + forecast.prediction_timedelta)
    expected = np.sqrt(np.mean((forecast.values.astype(float) - paired.values) ** 2, axis=(-2, -1)))
    result = verify.evaluate("rmse", forecast, paired, reduce_dims=list(NAMES.values()), weights="equal")
    np.testing.assert_allclose(result, expected, rtol=1e-6)
    np.testing.assert_array_equal(result.time, forecast.time)


def test_wrong_valid_times_are_refused():
    paired = TRUTH.sel(time=FORECAST.time + 0 * FORECAST.prediction_timedelta)
    with pytest.raises(verify.InputError, match="initial time plus lead time"):
        verify.evaluate("rmse", FORECAST, paired)


def test_lead_times_can_differ_in_order():
    paired = TRUTH.sel(time=FORECAST.time + FORECAST.prediction_timedelta)
    result = verify.evaluate("mae", FORECAST, paired.isel(prediction_timedelta=[2, 0, 1]), weights="equal")
    assert result.item() == pytest.approx(np.abs(FORECAST.values - paired.values).mean())
