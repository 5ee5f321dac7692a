import numpy as np
import pytest

import verify
from tests.support.builders import compute_metric_value, make_forecast, make_truth


def test_s1_by_hand():
    # At the only point with two neighbours, the truth's differences are 2 and 4, and the forecast's 3 and −1.
    truth, forecast = make_truth([[0, 2], [4, 9]]), make_forecast([[10, 13], [9, 0]])
    assert compute_metric_value(truth, forecast, "s1") == pytest.approx(100 * (1 + 5) / (3 + 4))


@pytest.mark.parametrize("step", [1, -1])
def test_s1_wraps_around_the_globe_and_omits_differences_to_missing_points(step):
    rng, lat, lon = np.random.default_rng(0), np.linspace(-60, 60, 5), np.arange(0, 360, 45)
    y, f = rng.standard_normal((2, 3, 5, 8))
    y[1, 2, 0] = np.nan
    gf, gy = (np.array([(np.roll(x, -1, 2) - x)[:, :-1], np.diff(x, axis=1)]) for x in (f, y))
    weights = np.cos(np.deg2rad(lat[:-1, None]))
    error, largest = (
        np.nansum(x.sum(axis=0) * weights) for x in (abs(gf - gy), np.maximum(abs(gf), abs(gy)))
    )
    grid = {"lat": lat[::step], "lon": lon}
    truth, forecast = make_truth(y[:, ::step], **grid), make_forecast(f[:, ::step], **grid)
    assert compute_metric_value(truth, forecast, "s1", weights="cos-lat") == pytest.approx(
        100 * error / largest
    )


def test_s1_is_refused_for_a_single_row():
    with pytest.raises(verify.InputError, match="at least two rows and columns"):
        compute_metric_value(make_truth([1, 2]), make_forecast([1, 3]), "s1")
