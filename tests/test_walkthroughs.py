"""The commands of the README and the walk-throughs, run as they are written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from builders import make_archive, run_cli, save_archive
from grib_files import make_messages

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def read_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def read_commands(page):
    lines = (line for _, code in read_code_blocks(page) for line in code.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("wxverify ")]


def read_recipe(page):
    return next(code for language, code in read_code_blocks(page) if language == "yaml")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_operational_cards():
    demo, *other_commands = read_commands("docs/tutorials/operational.md")
    assert run_cli(*demo) == 0
    Path("demo/upgrade.yaml").write_text(read_recipe("docs/tutorials/operational.md"), "utf-8")
    statuses = [run_cli(*arguments) for arguments in other_commands]
    assert statuses[:2] == [0, 3]  # the check passes, and the gate fails as the page says
    assert set(statuses[2:]) <= {0, 3}
    assert Path("upgrade/scorecard.pdf").exists()


def test_shards_by_hand_and_a_dry_run(capsys):
    save_archive(Path.cwd())
    dry_run = next(
        arguments for arguments in read_commands("docs/how-to/clusters.md") if "--dry-run" in arguments
    )
    assert run_cli(*dry_run, "--batch", "slurm") == 0
    assert "#SBATCH" in capsys.readouterr().out
    loop = next(
        code for _, code in read_code_blocks("docs/how-to/clusters.md") if code.startswith("for i in 1 2 3 4")
    )
    shard, finish = re.findall(r"wxverify ([^&\n]*)", loop)
    assert [run_cli(*shard.replace("$i", i).split()) for i in "1234"] == [0] * 4
    assert run_cli(*finish.split()) == 0
    assert pd.read_csv("year/scores.csv").n_times.min() == 12


def test_the_readme():
    truth, forecasts = make_archive(members=1)
    for directory in ("era5", "hres"):
        Path(directory).mkdir()
    truth.rename(t="temperature").to_netcdf("era5/2020.nc")
    forecasts["new"].to_zarr("model.zarr")
    Path("hres/2020.grib").write_bytes(b"".join(make_messages(forecasts["old"].t)))
    Path("recipe.yaml").write_text(read_recipe("README.md"), "utf-8")
    assert [run_cli(*arguments) for arguments in read_commands("README.md")] == [0] * 4
    assert set(pd.read_csv("results/scores.csv").baseline.dropna()) == {"model"}
