import numpy as np
import pandas as pd
import pytest
from builders import make_forecast, make_truth, save_archive

import verify

SYSTEMS = ["CMCG", "ETA", "GASP", "GFS", "JMA", "NGPS", "TCWB", "UKMO"]


def run_blending(*errors):
    systems = {name: make_forecast(values) for name, values in zip("abc", errors, strict=False)}
    truth = make_truth(np.zeros_like(errors[0], float))
    return verify.compare(truth=truth, forecasts=systems, studies="blending").studies["blending"]


def test_weights_follow_from_the_products_of_errors():
    # ⟨a²⟩ = 1, ⟨ab⟩ = 1.5 and ⟨b²⟩ = 4.
    study = run_blending([[1, 1]], [[1.5 + 1.75**0.5, 1.5 - 1.75**0.5]])
    assert study["blend_weights"]["weight"].tolist() == pytest.approx([1.25, -0.25])
    assert study["blend_gains"]["fitted"].item() ** 2 == pytest.approx(0.875)
    assert "negative" in study.sentences[0]


def test_independent_errors_gain_and_shared_ones_do_not():
    a, b = np.random.default_rng(0).standard_normal((2, 40, 10, 10))
    assert run_blending(a, b)["blend_gains"]["held_out_gain"].item() == pytest.approx(
        100 * (1 - 0.5**0.5), abs=2
    )
    same = run_blending(a, a)
    assert same["blend_gains"]["held_out_gain"].item() == pytest.approx(0, abs=1e-9)
    assert same["error_correlations"]["correlation"].item() == pytest.approx(1)


@pytest.mark.slow
def test_stored_products_follow_a_change_in_the_other_system(tmp_path):
    recipe = save_archive(tmp_path, "metrics: rmse\nfigures: none\nstudies: [{blending: {levels: 500}}]")
    verify.run_shard(recipe, tmp_path / "out", "1/1")
    recipe.write_text(recipe.read_text().replace("old: old.nc", "old: {path: old.nc, members: [0]}"))
    verify.run_shard(recipe, tmp_path / "out", "1/1")
    stored, fresh = verify.study(tmp_path / "out", "blending"), verify.run(recipe).studies["blending"]
    pd.testing.assert_frame_equal(stored["blend_weights"].query("level == 500"), fresh["blend_weights"])
    with pytest.raises(verify.InputError, match=r"studies: \[why\]"):
        verify.study(tmp_path / "out", "why")


@pytest.mark.slow
def test_eight_real_systems_blend_and_group_as_in_plain_numpy(real_data):
    path = real_data / "ensembleBMA/srft.csv"
    forecasts = {name: {"path": path, "lead": "48h"} for name in SYSTEMS}
    forecasts |= {"mean": {"blend": SYSTEMS}, "fitted": {"blend": SYSTEMS, "weights": "optimal"}}
    regions = ["all", {"north": {"lat": [46.0005, 90]}}, {"south": {"lat": [0, 46.0005]}}]
    keys = {"variables": "t2m", "metrics": "rmse", "baseline": "GFS", "regions": regions}
    result = verify.compare(truth=path, forecasts=forecasts, studies=["blending", "groups"], **keys)
    table = pd.read_csv(path)
    errors = table[SYSTEMS].sub(table["observation"], axis=0)

    study, rmse = (
        result.studies["blending"],
        result.scores.query("region == 'all'").set_index("system")["value"],
    )
    weights = np.linalg.solve(errors.T @ errors, np.ones(8))
    assert study["blend_weights"]["weight"].tolist() == pytest.approx(weights / weights.sum(), abs=1e-6)
    expected = errors.corr().to_numpy()[np.triu_indices(8, 1)]
    assert study["error_correlations"]["correlation"].tolist() == pytest.approx(expected)
    assert rmse["mean"] == pytest.approx((errors.mean(axis=1) ** 2).mean() ** 0.5)
    # One is a blend of the fields, and the other follows from the sums.
    assert rmse["fitted"] == pytest.approx(study["blend_gains"]["held_out"].item())
    assert rmse["fitted"] > study["blend_gains"]["fitted"].item()

    by_zone = (errors**2).groupby(table["latitude"] > 46.0005).mean() ** 0.5
    skill = by_zone.rdiv(by_zone["GFS"], axis=0).drop(columns="GFS")
    ratios = result.studies["groups"]["disparity"].set_index("system")["ratio"]
    assert ratios[skill.columns].tolist() == pytest.approx((skill.min() / skill.max()).tolist())
