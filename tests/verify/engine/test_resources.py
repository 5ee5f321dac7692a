import shutil
import subprocess

import pytest
from batches import ENVIRONMENT, ROOT, WXVERIFY, write_archive

from verify.engine import resources
from verify.engine.resources import Resources


def test_a_slurm_allocation_bounds_cores_and_memory(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 192)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert Resources.from_options() == Resources(workers=4, memory=200 * 2**20, block_memory=50 * 2**20)


@pytest.mark.parametrize(
    ("line", "limit"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_the_memory_limit_of_an_enclosing_cgroup_counts(tmp_path, monkeypatch, line, limit):
    (tmp_path / "own").write_text(f"7:cpu:/job\n{line}\n")
    (tmp_path / limit).parent.joinpath("step").mkdir(parents=True)
    (tmp_path / limit).parent.joinpath("step/memory.max").write_text("max\n")
    (tmp_path / limit).write_text("300000000\n")
    monkeypatch.setattr(resources, "PROCESS_CGROUP_FILE", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    assert Resources.from_options().memory == 150_000_000


@pytest.mark.slow
def test_a_read_only_install_and_home_work(tmp_path):
    # Permissions do not stop root, so they are mounted read-only, in a namespace of the test's own.
    isolated = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("there are no mount namespaces here")
    recipe, home = write_archive(tmp_path), tmp_path / "home"
    recipe.write_text("truth: truth.nc\nforecasts: {new: new.nc}\nmetrics: [rmse]")
    home.mkdir()
    script = 'for d in "$0" "$HOME"; do mount --bind -o ro "$d" "$d" || exit; done; cd /; exec "$@"'
    environment = {key: v for key, v in ENVIRONMENT.items() if not key.startswith(("XDG_", "NUMBA_CACHE"))}
    run = [*WXVERIFY, "run", recipe, "--out", tmp_path / "out"]
    subprocess.run(
        [*isolated, "sh", "-c", script, ROOT, *run], env=environment | {"HOME": str(home)}, check=True
    )
    assert (tmp_path / "out/scorecard.png").exists()
