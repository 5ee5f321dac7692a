import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from builders import (
    compute_metric_value,
    compute_score_table,
    make_archive,
    make_ensemble,
    make_forecast,
    make_truth,
    run_cli,
    save_archive,
)

import verify
from verify import InputError, own_metric
from verify.recipe.loading import load_recipe

PLUGIN = """
import numpy as np
import verify

POWER = 2

def compute_power(error):
    return np.abs(error) ** POWER

@verify.own_metric(better="lower", root=True)
def mine(forecast, truth, scale=1):
    return scale * compute_power(forecast - truth)
"""


def save_recipe_with_plugin(directory, metrics="[rmse, mine.py:mine]"):
    (directory / "mine.py").write_text(PLUGIN)
    return save_archive(directory, f"regions: [global, tropics]\nmetrics: {metrics}\n")


def load_statistic(recipe):
    return load_recipe(recipe).requests[-1].scores[0].statistic


@pytest.mark.slow
def test_a_copy_of_rmse_gets_its_regions_and_tests_and_is_reported_without_its_file(tmp_path):
    assert run_cli("run", save_recipe_with_plugin(tmp_path), "--out", tmp_path / "out") == 0
    rerun = verify.run(tmp_path / "out/recipe.resolved.yaml").scores
    (tmp_path / "mine.py").unlink()
    table = verify.report(tmp_path / "out").scores
    pd.testing.assert_frame_equal(table, rerun)
    built_in, custom = (table[table["metric"] == name].reset_index() for name in ("rmse", "mine"))
    columns = ["region", "units", "value", "lower", "gain", "p_value", "verdict"]
    pd.testing.assert_frame_equal(custom[columns], built_in[columns], rtol=1e-6)
    assert "better" in set(custom["verdict"])


@pytest.mark.slow
def test_an_edited_function_does_not_reuse_stored_sums(tmp_path):
    recipe = save_recipe_with_plugin(tmp_path, "[mine.py:mine]")
    before = verify.run(recipe, tmp_path / "out").scores["value"]
    (tmp_path / "mine.py").write_text(PLUGIN.replace("scale * ", "9 * "))
    np.testing.assert_allclose(verify.run(recipe, tmp_path / "out").scores["value"], 3 * before)


def test_settings_reach_the_function_as_numbers(tmp_path):
    table = verify.run(save_recipe_with_plugin(tmp_path, "[mine.py:mine, {mine.py:mine: {scale: 4}}]")).scores
    np.testing.assert_allclose(table["value"][1::2], 2 * table["value"][::2])
    assert table["options"][1] == "scale=4.0"


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("POWER = 2", "POWER = 3", True),
        ("np.abs", "np.exp", True),
        ("scale=1", "scale=2", True),
        ("POWER = 2", "# Why.\nPOWER = 2", True),
        ("POWER = 2", "POWER = 2", False),
    ],
)
def test_the_key_follows_the_code(tmp_path, old, new, changes):
    recipe = save_recipe_with_plugin(tmp_path)
    before = load_statistic(recipe).key
    (tmp_path / "mine.py").write_text(PLUGIN.replace(old, new))
    assert (load_statistic(recipe).key != before) == changes


def test_the_key_depends_on_closure_values():
    from verify.core.code_hashing import hash_code

    def make_shifted_metric(table):
        return lambda forecast, truth: forecast - truth + table[0]

    digests = [hash_code(make_shifted_metric(np.array([value]))) for value in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
def test_another_process_runs_it_without_the_file(tmp_path):
    statistic = load_statistic(save_recipe_with_plugin(tmp_path))
    script = (
        "import pickle, sys; c = pickle.load(sys.stdin.buffer).code; print(c.load_function()(5, 2), c.digest)"
    )
    (tmp_path / "mine.py").unlink()
    process = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(statistic), capture_output=True, check=True
    )
    assert process.stdout.decode().split() == ["9", statistic.digest]


def test_a_ratio_of_members_passed_from_python_sees_no_gap(tmp_path):
    @own_metric(better=1, units="1", members=True)
    def wettest(members, truth):
        assert np.isfinite(members).all()
        return members.max(axis=0), truth

    forecast = make_ensemble([[1, 2, np.nan], [3, 0, 9]])
    assert compute_metric_value(make_truth([4, 6, 1]), forecast, wettest, out=tmp_path) == pytest.approx(0.5)
    assert verify.report(tmp_path).scores["value"].item() == pytest.approx(0.5)


def test_an_entry_point_gives_a_name(tmp_path, monkeypatch):
    (tmp_path / "extra_scores.py").write_text(PLUGIN)
    (info := tmp_path / "extra_scores-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra-scores\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[wxverify.metrics]\nrooted = extra_scores:mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    scores = compute_score_table(make_truth([0, 0]), make_forecast([1, 7]), ["rooted"])
    assert (scores["metric"].item(), scores["value"].item()) == ("rooted", 5)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([lambda f, y: f - y], "which way is better"),
        ([own_metric(better="lower")(lambda f, y: np.mean(f - y))], "one number for each point"),
        ([own_metric(better="lower")(lambda f, y: f.nope)], "raised AttributeError"),
        (
            [own_metric(better="lower")(lambda f, y: f), own_metric(better="lower")(lambda f, y: y)],
            "Rename one",
        ),
    ],
)
def test_an_invalid_function_is_named_in_the_error(functions, message):
    truth, forecasts = make_archive(inits=1)
    with pytest.raises(InputError, match=message):
        verify.compare(truth=truth, forecasts=forecasts, metrics=functions)
