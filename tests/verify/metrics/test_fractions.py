import numpy as np
import pytest
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth
from scipy.ndimage import gaussian_filter

import verify


def make_fss_config(window, **options):
    return {"fss": {"thresholds": 1, "windows": window, **options}}


def make_corner_pair():
    forecast, truth = np.zeros((2, 4, 4))
    forecast[0, 0] = truth[0, 1] = 1
    return forecast, truth


@pytest.mark.parametrize("reorient", [np.asarray, np.transpose, np.flip, np.flipud])
def test_hand_worked_fss_in_any_orientation(reorient):
    forecast, truth = map(reorient, make_corner_pair())
    assert compute_metric_value(
        make_truth(truth), make_forecast(forecast), make_fss_config(3)
    ) == pytest.approx(0.866667, abs=1e-6)


def test_a_gap_is_not_dry_except_by_the_pysteps_convention():
    forecast, truth = make_corner_pair()
    truth[1, 1] = np.nan
    table = compute_score_table(
        make_truth(truth),
        make_forecast(forecast),
        [make_fss_config(3), make_fss_config(3, convention="pysteps")],
    )
    assert table.value.tolist() == pytest.approx([0.872958, 0.8], abs=1e-6)
    assert compute_metric_value(make_truth([5, np.nan, 0]), make_forecast([5, 5, 0]), make_fss_config(3)) == 1


def test_two_dry_fields_have_no_fss():
    assert np.isnan(
        compute_metric_value(
            make_truth(np.zeros((4, 4))), make_forecast(np.zeros((4, 4))), make_fss_config(3)
        )
    )


@pytest.mark.slow
def test_the_pysteps_convention_matches_pysteps():
    from pysteps.verification import spatialscores

    truth, *members = np.random.default_rng(0).gamma(0.5, 2, (4, 23, 31))
    windows, expected = [1, 2, 3, 4, 9, 16, 41], []
    for window in windows:
        pooled = spatialscores.fss_init(1, window)
        for member in members:
            spatialscores.fss_accum(pooled, member, truth)
        expected.append(spatialscores.fss_compute(pooled))
    table = compute_score_table(
        make_truth(truth), make_ensemble(members), [make_fss_config(windows, convention="pysteps")]
    )
    assert table.value.tolist() == pytest.approx(expected, rel=1e-12)


def test_a_window_in_km_becomes_the_nearest_odd_number_of_cells():
    forecast, truth = make_corner_pair()
    row = compute_score_table(make_truth(truth), make_forecast(forecast), [make_fss_config("2.6 km")]).iloc[0]
    assert (row.window, row.options, round(row.value, 6)) == (3, "2.6km", 0.866667)


@pytest.mark.parametrize(
    ("window", "message"),
    [(4, "has no centre"), (0, "not a window"), ("5 miles", "not a window"), ("5km", "give it in cells")],
)
def test_a_bad_window_is_refused(window, message):
    grid = {"lat": np.arange(4), "lon": np.arange(4)}
    with pytest.raises(verify.InputError, match=message):
        compute_metric_value(
            make_truth(np.eye(4), **grid), make_forecast(np.eye(4), **grid), make_fss_config(window)
        )


@pytest.mark.parametrize("shift", [0, 4, 10, 20])
def test_a_displaced_band_becomes_useful_at_twice_the_displacement(shift):
    # For a thin band FSS = 1 − shift / n, which passes ½ at n = 2 · shift.
    truth = np.zeros((8, 200))
    truth[:, 80] = 5
    metric = {"useful_scale": {"thresholds": 1, "scales": list(range(1, 60, 2))}}
    row = compute_score_table(make_truth(truth), make_forecast(np.roll(truth, shift, axis=1)), [metric]).iloc[
        0
    ]
    assert (row.value, row.units) == (2 * shift + 1, "km")


def test_the_useful_scale_of_showers_grows_with_their_displacement():
    noise = gaussian_filter(np.random.default_rng(1).standard_normal((128, 128)), 1.5, mode="wrap")
    truth = 1.0 * (noise > 2 * noise.std())
    metric = {"useful_scale": {"thresholds": 1, "scales": list(range(1, 60, 2))}}
    near, far = (
        compute_metric_value(make_truth(truth), make_forecast(np.roll(truth, d, axis=0)), metric)
        for d in (4, 12)
    )
    assert 4 <= near <= 9 < 12 <= far <= 25
