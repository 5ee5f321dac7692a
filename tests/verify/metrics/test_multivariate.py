"""Spread–skill, and the quantile, energy and variogram scores."""

import numpy as np
import pytest
import scoringrules
from builders import compute_metric_value, compute_score_table, make_ensemble, make_forecast, make_truth

from verify import InputError

MEMBERS, OBSERVED = [[0, 0], [3, 4], [3, 0]], [0, 4]
GRID = {"lat": [-30, 30], "lon": np.arange(108)}


def test_spread_skill_by_hand():
    members = [[0, 1], [0, 2], [2, 3], [4, 6]]
    assert compute_metric_value(make_truth([0, 5]), make_ensemble(members), "ssr") == pytest.approx(
        1.290994, abs=1e-6
    )


def test_one_member_has_no_spread_skill():
    assert np.isnan(compute_metric_value(make_truth([0, 5]), make_forecast([1, 1]), "ssr"))


def test_quantile_score_by_hand():
    assert compute_metric_value(
        make_truth([4, 4]), make_forecast([2, 5]), {"qs": {"quantile": 0.9}}
    ) == pytest.approx(0.95)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("es", 1.414214),
        ({"es": {"estimator": "ecdf"}}, 2.666667 / 2**0.5),
        ("vs", 2.373220),
        ({"vs": {"order": 1}}, 14.222222),
    ],
)
def test_field_scores_by_hand(metric, expected):
    assert compute_metric_value(make_truth(OBSERVED), make_ensemble(MEMBERS), metric) == pytest.approx(
        expected, abs=1e-6
    )


def test_regions_with_a_gap_and_a_lost_member_agree_with_scoringrules():
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(2, 2, 108)), rng.normal(size=(6, 2, 2, 108))
    x[2, 1] = y[0, 1, 5] = np.nan
    metrics = ["es", "vs", {"qs": {"quantile": 0.3}}]
    rows = {"global": [0, 1], "n.hem": [1]}
    scores = compute_score_table(make_truth(y, **GRID), make_ensemble(x, **GRID), metrics, regions=list(rows))
    for region, row_indices in rows.items():
        energy, variogram, losses = [], [], []
        for time, members in enumerate([[0, 1, 2, 3, 4, 5], [0, 1, 3, 4, 5]]):
            valid = np.isfinite(y[time, row_indices])
            truth, ensemble = y[time, row_indices][valid], x[members, time][:, row_indices][:, valid]
            fair = scoringrules.es_ensemble(truth, ensemble, estimator="fair", backend="numpy")
            energy.append(fair / np.sqrt(len(truth)))
            variogram.append(scoringrules.vs_ensemble(truth, ensemble, p=0.5, backend="numpy"))
            losses += list(
                scoringrules.quantile_score(truth, np.quantile(ensemble, 0.3, axis=0), 0.3, backend="numpy")
            )
        actual = scores[scores["region"] == region]["value"].tolist()
        assert actual == pytest.approx([np.mean(energy), np.mean(variogram), np.mean(losses)], rel=1e-10)


def test_a_variogram_distance_keeps_near_pairs_across_the_seam():
    grid = {"lat": [0], "lon": [0, 90, 180, 270]}
    truth, forecast = make_truth([0, 1, 3, 7], **grid), make_forecast([0, 0, 0, 0], **grid)
    value = compute_metric_value(truth, forecast, {"vs": {"order": 1, "distance": 11_000}})
    assert value == pytest.approx(2 * (1 + 4 + 16 + 49))


def test_too_many_pairs_are_refused():
    with pytest.raises(InputError, match="pairs of points"):
        compute_metric_value(make_truth(np.zeros((100, 100))), make_forecast(np.zeros((100, 100))), "vs")
