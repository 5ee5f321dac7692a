"""Runs on a dask.distributed cluster with worker processes, on the loopback interface."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import dask
import pytest
from batches import (
    CASE_COUNT,
    ENVIRONMENT,
    ROOT,
    TINY_MEMORY,
    assert_equals_fresh_run,
    count_reads,
    write_archive,
)
from builders import run_cli

import verify
from verify.core.errors import RunError
from verify.store.writer import ShardWriter

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local_cluster:
        yield local_cluster


@pytest.mark.slow
def test_workers_read_the_fields_with_few_tasks_in_flight(tmp_path, cluster, monkeypatch):
    recipe, reads, add_result, in_flight = (
        write_archive(tmp_path),
        count_reads(monkeypatch),
        ShardWriter.add_result,
        [],
    )

    def count_in_flight(*arguments):
        in_flight.append(sum(task.state == "processing" for task in list(cluster.scheduler.tasks.values())))
        add_result(*arguments)

    monkeypatch.setattr(ShardWriter, "add_result", count_in_flight)
    options = ["--scheduler", cluster.scheduler_address, "--memory", TINY_MEMORY]
    assert run_cli("run", recipe, "--out", tmp_path / "out", *options) == 0
    assert not reads
    assert len(in_flight) == CASE_COUNT
    assert 0 < max(in_flight) <= 8
    assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("wxverify")]
    assert_equals_fresh_run(verify.report(tmp_path / "out").scores, recipe)


@pytest.mark.slow
def test_the_current_client_is_used_and_a_killed_worker_changes_nothing(tmp_path, cluster, monkeypatch):
    recipe, reads, add_result = write_archive(tmp_path), count_reads(monkeypatch), ShardWriter.add_result
    with distributed.Client(cluster) as client:
        kill_target = list(client.run(os.getpid).values())[:1]

        def kill_once(*arguments):
            if kill_target:
                os.kill(kill_target.pop(), signal.SIGKILL)
            add_result(*arguments)

        monkeypatch.setattr(ShardWriter, "add_result", kill_once)
        scores = verify.run(recipe, tmp_path / "out", memory=TINY_MEMORY).scores
        assert not kill_target
        assert not reads
        assert client.submit(abs, -1).result() == 1
    assert_equals_fresh_run(scores, recipe)


@pytest.mark.slow
def test_a_lost_scheduler_ends_the_run_and_keeps_its_work(tmp_path, monkeypatch):
    recipe, add_result = write_archive(tmp_path), ShardWriter.add_result
    kill_target = distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )

    def close_cluster(*arguments):
        add_result(*arguments)
        kill_target.close()

    with (
        kill_target,
        monkeypatch.context() as patch,
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
    ):
        patch.setattr(ShardWriter, "add_result", close_cluster)
        with pytest.raises(RunError, match="connection to the dask scheduler was lost"):
            verify.run(recipe, tmp_path / "out", scheduler=kill_target.scheduler_address, memory=TINY_MEMORY)
    reads = count_reads(monkeypatch)
    scores = verify.run(recipe, tmp_path / "out").scores
    assert 0 < reads["new"] < CASE_COUNT
    assert_equals_fresh_run(scores, recipe)


def test_a_scheduler_that_does_not_respond_is_bad_input(tmp_path):
    with socket.socket() as unresponsive, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unresponsive.bind(("127.0.0.1", 0))
        with pytest.raises(verify.InputError, match="cannot be reached"):
            verify.run(write_archive(tmp_path), scheduler=f"tcp://127.0.0.1:{unresponsive.getsockname()[1]}")


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI's mpirun (Debian: openmpi-bin)")
@pytest.mark.slow
def test_the_mpi_template_under_mpirun(tmp_path):
    pytest.importorskip("dask_mpi")
    recipe = write_archive(tmp_path)
    mpirun = "mpirun -n 4 --oversubscribe --allow-run-as-root --timeout 300"
    mpirun += " --mca plm isolated --mca oob_tcp_if_include lo --mca btl self,vader"
    script = [sys.executable, ROOT / "recipes/batch/with_mpi.py", recipe, tmp_path / "out", "lo"]
    process = subprocess.run([*mpirun.split(), *script], env=ENVIRONMENT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "new against old" in process.stdout
    assert_equals_fresh_run(verify.report(tmp_path / "out").scores, recipe)
