import numpy as np
import pytest
from builders import make_ensemble, make_forecast, make_truth

import verify

EQUATOR = 2 * np.pi * 6367.5


def compare_on_global_grid(truth, members, lat=(0,), metrics=("psd",), **config):
    grid = {"lat": lat, "lon": np.linspace(0, 360, np.shape(truth)[-1], endpoint=False)}
    forecasts = {"model": make_ensemble(members, **grid)}
    return verify.compare(
        truth=make_truth(truth, **grid), forecasts=forecasts, metrics=list(metrics), **config
    )


def test_the_mean_and_the_nyquist_wave_count_once():
    curves = compare_on_global_grid([5, 3, 1, 3], [[1, -1, 1, -1]]).curves.squeeze()
    assert (curves["zonal_power"] / EQUATOR).values == pytest.approx([0, 0, 1])
    assert (curves["zonal_power_truth"] / EQUATOR).values == pytest.approx([9, 2, 0])


@pytest.mark.parametrize("columns", [9, 12])
def test_power_sums_to_the_mean_square_of_the_complete_rows_of_a_band(columns):
    rng, lat = np.random.default_rng(0), np.array([0, 20, 40, 60])
    truth, members = rng.normal(size=(4, columns)), rng.normal(3, size=(3, 4, columns))
    truth[2, 1] = np.nan
    result = compare_on_global_grid(truth, members, lat, regions=["n.hem", "europe", "tropics"])
    cosine = np.cos(np.deg2rad(lat[[1, 3]]))
    expected = np.average(EQUATOR * cosine * (members[:, [1, 3]] ** 2).mean(axis=(0, 2)), weights=cosine)
    assert result.curves["zonal_power"].sel(region="n.hem").sum().item() == pytest.approx(expected)
    assert result.scores["value"].isna().tolist() == [False, True, False]


def test_distance_and_effective_resolution_by_hand():
    def make_row(powers):
        waves = np.cos(2 * np.pi * np.outer(np.arange(1, 5), np.arange(9)) / 9)
        return 1000 + np.sqrt(powers) @ waves

    scores = compare_on_global_grid(
        make_row([8, 4, 2, 1]), [make_row([8, 4, 0.5, 0.1])], [60], ["psd", "effective_resolution"]
    ).scores
    assert scores["value"].tolist() == pytest.approx([5.836258, EQUATOR / 2 / 2])
    assert scores["units"].tolist() == ["dB", "km"]


def test_part_of_one_circle_has_no_spectrum():
    grid = {"lat": [0], "lon": [0, 10, 20, 30]}
    with pytest.raises(verify.InputError, match="at least 4 rows"):
        verify.compare(
            truth=make_truth([1, 2, 3, 4], **grid),
            forecasts={"m": make_forecast([1, 2, 3, 4], **grid)},
            metrics=["psd"],
        )
