import subprocess
import sys

import pandas as pd
import pytest
import xarray as xr
from builders import run_cli, save_archive


@pytest.mark.slow
def test_report_and_the_resolved_recipe_repeat_a_run(tmp_path, capsys):
    out = tmp_path / "out"
    assert run_cli("run", save_archive(tmp_path), "--out", out) == 0
    assert "new against old: " in capsys.readouterr().out
    first = (out / "scores.csv").read_text()
    assert run_cli("run", out / "recipe.resolved.yaml", "--out", tmp_path / "again") == 0
    assert (tmp_path / "again/scores.csv").read_text() == first
    for path in (*tmp_path.glob("*.nc"), out / "scores.csv"):
        path.unlink()
    assert run_cli("report", out) == 0
    assert (out / "scores.csv").read_text() == first


def shift_truth_times(directory):
    truth = xr.load_dataset(directory / "truth.nc")
    truth.assign_coords(time=truth.time + pd.Timedelta(days=366)).to_netcdf(directory / "truth.nc")


@pytest.mark.parametrize(
    ("extra", "damage", "words"),
    [
        ("", lambda directory: (directory / "new.nc").unlink(), ["new.nc", "no such file"]),
        ("", lambda directory: (directory / "new.nc").write_text("hello"), ["new.nc", "cannot be read"]),
        ("variables: [tt]", None, ["truth.nc", 'no variable "tt"', 'Did you mean "t"']),
        ("region: [global]", None, ["recipe.yaml", 'Did you mean "regions"']),
        ("", shift_truth_times, ["new.nc", "no time in common", "2021-01-01"]),
    ],
)
@pytest.mark.slow
def test_bad_input_gives_one_message_and_status_2(tmp_path, capsys, extra, damage, words):
    recipe = save_archive(tmp_path, extra)
    if damage:
        damage(tmp_path)
    assert run_cli("run", recipe, "--out", tmp_path / "out") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert all(word in message for word in words), message


def test_a_users_own_file_is_never_replaced(tmp_path, capsys):
    (tmp_path / "scores.csv").write_text("mine")
    assert run_cli("run", save_archive(tmp_path), "--out", tmp_path) == 2
    assert (tmp_path / "scores.csv").read_text() == "mine"
    assert "was not written by wxverify" in capsys.readouterr().err


@pytest.mark.slow
def test_the_demo_has_wins_losses_and_ties_and_errors_that_grow(tmp_path):
    assert run_cli("demo", "--out", tmp_path) == 0
    table = pd.read_csv(tmp_path / "scores.csv")
    assert set(table.verdict.dropna()) == {"better", "worse", "unclear"}
    assert (
        table.query("metric == 'rmse' and level == 500")
        .groupby("lead_hours")
        .value.mean()
        .is_monotonic_increasing
    )
    assert "synthetic" in (tmp_path / "report.html").read_text()


def test_help_loads_no_numpy():
    check = "import sys, verify.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
