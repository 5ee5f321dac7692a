import pandas as pd
import pytest
import yaml
from batches import count_reads
from builders import make_archive, make_forecast, make_truth, run_cli, save_archive

import verify
from verify.engine.recipe_inference import infer_system_names


def test_check_prints_the_plan_without_reading_a_field(tmp_path, capsys, monkeypatch):
    recipe = save_archive(tmp_path, "units: {t: degC}")
    make_archive()[1]["old"].isel(init=slice(1, None)).to_netcdf(tmp_path / "old.nc")
    reads = count_reads(monkeypatch)
    before = set(tmp_path.iterdir())
    assert run_cli("check", recipe) == 0
    output = capsys.readouterr().out
    assert "12 initial times, 2020-01-01 00:00 to 2020-01-12 00:00; 3 leads, 24h to 72h" in output
    assert "converted from K to degC" in output
    assert "because old lacks them" in output
    assert "66 cases" in output
    assert verify.check(recipe).bytes_to_read == 11 * 3 * 2 * (1 + 3 + 3) * 7 * 12 * 4
    assert set(tmp_path.iterdir()) == before
    assert not reads


def test_check_lists_the_sources_if_pairing_fails(tmp_path, capsys):
    recipe = save_archive(tmp_path)
    make_archive()[1]["old"].rename(t="wind").to_netcdf(tmp_path / "old.nc")
    assert run_cli("check", recipe) == 2
    output = capsys.readouterr()
    assert "also: wind" in output.out
    assert "rename" in output.err


@pytest.mark.slow
def test_compare_leaves_a_recipe_that_gives_the_same_scores(tmp_path, monkeypatch):
    save_archive(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert run_cli("compare", "truth.nc", "old.nc", "new.nc", "--out", "out") == 0
    inferred = yaml.safe_load((tmp_path / "out/recipe.yaml").read_text())
    assert (inferred["baseline"], inferred["regions"][0]) == ("old", "global")
    assert "crps" in inferred["metrics"]
    rerun_scores = verify.run(tmp_path / "out/recipe.yaml").scores
    assert rerun_scores.value.tolist() == pytest.approx(
        pd.read_csv(tmp_path / "out/scores.csv").value.tolist()
    )


def test_compare_never_replaces_a_users_recipe(tmp_path):
    recipe = save_archive(tmp_path)
    text = recipe.read_text()
    assert (
        run_cli("compare", tmp_path / "truth.nc", "persistence", tmp_path / "new.nc", "--out", tmp_path) == 2
    )
    assert recipe.read_text() == text


def test_compare_writes_a_partial_recipe_if_pairing_fails(tmp_path, capsys):
    make_truth([1]).to_netcdf(path := tmp_path / "valid.nc")
    assert run_cli("compare", path, "persistence", path, "--out", tmp_path / "out") == 2
    assert "lead: 24h" in capsys.readouterr().err
    assert (tmp_path / "out/recipe.yaml").exists()


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["/a/new.nc", "/a/old.zarr"], ["new", "old"]),
        (["/a/new/2020*.nc", "/a/old/**/2021*.nc"], ["new", "old"]),
        (["/a/new/fc.nc", "/a/old/fc.nc"], ["new", "old"]),
        (["/a/new_*.nc", "/a/old_*.nc"], ["new", "old"]),
        (["/a/v1.2", "/a/v1.3"], ["v1.2", "v1.3"]),
        (["/a/x.nc", "/a/x.nc"], ["x 1", "x 2"]),
    ],
)
def test_systems_are_named_after_their_paths(paths, names):
    assert infer_system_names(paths) == names


@pytest.mark.slow
def test_check_pairs_probabilities_as_a_run_does(tmp_path):
    make_truth([[0, 2]], "mm").to_netcdf(tmp_path / "truth.nc")
    make_forecast([[10, 80]], "%").to_netcdf(tmp_path / "probabilities.nc")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "truth: truth.nc\nforecasts: {model: probabilities.nc}\nprobabilities: {model: {t: 1}}\n"
        "metrics: [brier: {thresholds: 1}]"
    )
    preview = verify.check(recipe)
    assert "t in %" in str(preview)
    assert preview.notes == list(verify.run(recipe).notes)
