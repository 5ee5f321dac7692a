import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from batches import ROOT, assert_equals_fresh_run, write_archive
from builders import run_cli

import verify
from verify.cli.batch import sizing

SHELL_METACHARACTERS = 'it\'s $(touch ran) `a` %j "b"; c'


def write_program(path, body):
    path.write_text(f"#!{sys.executable}\nimport json, sys\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_dry_run_is_sized_from_the_bytes_and_writes_nothing(tmp_path, monkeypatch, capsys):
    # 72 cases of 7 fields of 84 float32 are 169,344 bytes: 40 hours on one core at this speed.
    monkeypatch.setattr(sizing, "BYTES_PER_CORE_SECOND", 169_344 / 144_000)
    options = ["--dry-run", "--batch", "slurm", "--time", "1h", "--account", "wx", "--directive=--qos=long"]
    assert run_cli("submit", write_archive(tmp_path), "--out", tmp_path / "out", *options) == 0
    printed = capsys.readouterr().out
    assert "for about 30 min" in printed
    for directive in ("--array=1-10", "--cpus-per-task=8", "--time=01:00:00", "--account=wx", "--qos=long"):
        assert f"\n#SBATCH {directive}\n" in printed
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_pbs_scripts_quote_paths_with_shell_metacharacters(tmp_path, monkeypatch):
    (directory := tmp_path / SHELL_METACHARACTERS).mkdir()
    recipe, out = write_archive(directory), directory / "out"
    write_program(tmp_path / "qsub", "print(*sys.argv[1:], file=open('calls', 'a')); print('17[].server')")
    python = write_program(tmp_path / "python", "print(json.dumps(sys.argv[1:]))")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.chdir(directory)
    for number in (1, 2, 3):
        verify.run_shard(recipe, out, f"{number}/3")

    assert run_cli("submit", recipe, "--out", out, "--batch", "pbs", "--shards", 3) == 0
    assert (out / "batch/calls").read_text() == "shard.sh\n-W depend=afterany:17[].server report.sh\n"
    assert "\n#PBS -J 1-3\n" in (out / "batch/shard.sh").read_text()
    arguments = json.loads(
        subprocess.check_output(["/bin/sh", out / "batch/shard.sh"], env={"PBS_ARRAY_INDEX": "2"})
    )
    assert arguments[3:] == ["run", str(recipe), "--out", str(out), "--workers", "1", "--shard", "2/3"]
    assert not list(tmp_path.rglob("ran"))
    # The earlier shards do not count as the ones just submitted.
    with pytest.raises(verify.InputError, match="shards 1-3 of 3 are missing"):
        verify.report(out, run="latest")
    assert (out / "batch/report.sh").read_text().endswith(" --run latest\n")
    assert_equals_fresh_run(verify.report(out).scores, recipe)


@pytest.mark.parametrize(
    "option", ["--queue=a\nb", "--account=a b", "--directive=-x\ntouch y", "--time=soon", "--batch=lsf"]
)
def test_bad_options_are_refused(tmp_path, capsys, option):
    assert run_cli("submit", tmp_path / "recipe.yaml", "--out", tmp_path, "--dry-run", option) == 2
    assert capsys.readouterr().err.startswith(f"wxverify: {option[2:].partition('=')[0]}: ")


@pytest.fixture(scope="module")
def slurm():
    if not all(
        shutil.which(name, path="/usr/sbin:/usr/bin") for name in ("slurmctld", "slurmd", "sbatch", "munged")
    ):
        pytest.skip("needs Debian's slurm-wlm and munge")
    if os.getuid():
        pytest.skip("Slurm's daemons need root")
    script = ROOT / "tests/support/slurm.sh"
    # munge requires a short path that is accessible to all users.
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        Path(directory).chmod(0o755)
        patch.setenv("SLURM_CONF", f"{directory}/slurm.conf")
        patch.setenv("PYTHONPATH", str(ROOT))
        try:
            subprocess.run([script, "start", directory], check=True)
            yield
        finally:
            subprocess.run([script, "stop", directory], check=True)


@pytest.mark.slow
def test_submit_on_a_real_slurm(tmp_path, slurm, capsys):
    (directory := tmp_path / SHELL_METACHARACTERS).mkdir()
    recipe, out = write_archive(directory), directory / "out"
    assert run_cli("submit", recipe, "--out", out, "--queue", "absent") == 1
    assert "invalid partition" in capsys.readouterr().err.lower()
    assert run_cli("submit", recipe, "--out", out, "--shards", 2) == 0
    deadline = time.monotonic() + 300
    while subprocess.check_output(["squeue", "--noheader"]) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert "Shard 2/2 is done" in (out / "batch/shard-2.log").read_text()
    assert "new against old" in (out / "batch/report.log").read_text()
    assert (out / "scorecard.png").exists()
    assert_equals_fresh_run(verify.report(out).scores, recipe)


@pytest.mark.slow
def test_the_jobqueue_template_on_a_real_slurm(tmp_path, slurm):
    pytest.importorskip("dask_jobqueue")
    recipe, out = write_archive(tmp_path), tmp_path / "out"
    script = [sys.executable, ROOT / "recipes/batch/with_jobqueue.py", recipe, out, "lo", "1"]
    subprocess.run(script, check=True, timeout=300)
    assert_equals_fresh_run(verify.report(out).scores, recipe)
