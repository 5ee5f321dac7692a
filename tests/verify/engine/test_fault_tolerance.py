"""After any failure, a rerun gives the scores and p-values of an uninterrupted run."""

import errno
import multiprocessing
import os
import random
import resource
import signal
import sys
import time

import pytest
from batches import CASE_COUNT, TINY_MEMORY, assert_equals_fresh_run, count_reads, write_archive
from builders import run_cli

import verify
from verify.core.errors import RunError
from verify.engine import incremental, local_executor
from verify.sources.origin import make_unreadable_error
from verify.store import writer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these fork")
FORK = multiprocessing.get_context("fork")


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    path = write_archive(tmp_path_factory.mktemp("archive"))
    verify.run(path)  # so that forks inherit the compiled kernels
    return path


def start_process(function):
    process = FORK.Process(target=function)
    process.start()
    return process


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path, recipe, monkeypatch):
    monkeypatch.setattr(writer, "SAVE_INTERVAL_SECONDS", (0, 0))
    reading, rng = FORK.Semaphore(0), random.Random(0)
    reads = count_reads(monkeypatch, lambda segment: reading.release())
    for _ in range(6):
        process = start_process(lambda: verify.run(recipe, tmp_path / "out", workers=1, memory=TINY_MEMORY))
        while process.is_alive() and not reading.acquire(timeout=0.1):
            pass
        for _ in range(rng.randrange(10, 30)):
            reading.acquire(timeout=1)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        while reading.acquire(block=False):
            pass
    scores = verify.run(recipe, tmp_path / "out").scores
    assert reads["new"] < CASE_COUNT
    assert_equals_fresh_run(scores, recipe)


@pytest.fixture
def default_sigint_handler():
    """A shell starts background jobs with Ctrl-C ignored, and wxverify leaves that as it is."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_saves_what_is_finished(tmp_path, recipe, monkeypatch, capsys, number):
    monkeypatch.setattr(writer, "SAVE_INTERVAL_SECONDS", (999, 999))
    unsent = [number]

    def send_signal(segment):
        if reads["new"] == 30 and unsent:
            os.kill(os.getpid(), unsent.pop())

    reads, out = count_reads(monkeypatch, send_signal), tmp_path / "out"
    assert run_cli("run", recipe, "--out", out, "--workers", 1, "--memory", TINY_MEMORY) == 1
    assert "Finished sums are saved" in capsys.readouterr().err
    with pytest.raises(verify.InputError, match="has not finished"):
        verify.report(out)
    reads.clear()
    scores = verify.run(recipe, out).scores
    assert 0 < reads["new"] <= CASE_COUNT - 25
    assert_equals_fresh_run(scores, recipe)


@pytest.fixture
def in_processes(monkeypatch):
    monkeypatch.setattr(local_executor, "_should_use_processes", lambda jobs: True)


@pytest.mark.slow
def test_a_killed_worker_costs_only_its_blocks(tmp_path, recipe, monkeypatch, in_processes):
    parent, kill_marker = os.getpid(), tmp_path / "doomed"
    kill_marker.touch()

    def kill_worker_once(segment):
        with (tmp_path / "log").open("a") as log:
            log.write("x")
        if os.getpid() != parent and reads["new"] == 10 and kill_marker.exists():
            kill_marker.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)

    reads = count_reads(monkeypatch, kill_worker_once)
    scores = verify.run(recipe, tmp_path / "out", workers=2, memory="20kB").scores
    assert not kill_marker.exists()
    assert (tmp_path / "log").stat().st_size <= 3 * (CASE_COUNT + 6)
    assert_equals_fresh_run(scores, recipe)


@pytest.mark.slow
def test_workers_that_always_die_end_the_run(tmp_path, recipe, monkeypatch, in_processes):
    parent = os.getpid()
    count_reads(monkeypatch, lambda segment: os.getpid() == parent or os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(RunError, match="lack of memory"):
        verify.run(recipe, tmp_path / "out", workers=2)


@pytest.mark.slow
def test_shards_at_once(tmp_path, recipe):
    def make_shard_runner(number):
        return lambda: verify.run_shard(
            recipe, tmp_path / "out", f"{number}/4", workers=1, memory=f"{20 * number}kB"
        )

    for process in [start_process(make_shard_runner(number)) for number in range(1, 5)]:
        process.join()
        assert process.exitcode == 0
    assert_equals_fresh_run(verify.report(tmp_path / "out").scores, recipe)


@pytest.mark.parametrize("max_file_bytes", [100, 10_000, 70_000])
@pytest.mark.slow
def test_a_full_disk(tmp_path, recipe, capfd, max_file_bytes):
    """The limits are reached by the shard status file, by the first part and by the output files."""
    messages = FORK.SimpleQueue()

    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        try:
            verify.run(recipe, tmp_path / "out")
        except RunError as error:
            messages.put(str(error))

    start_process(run).join()
    assert not messages.empty()
    assert "Nothing is damaged: free some space" in messages.get()
    assert not [path for path in (tmp_path / "out").rglob(".*") if path.name != ".wxverify.json"]
    assert_equals_fresh_run(verify.run(recipe, tmp_path / "out").scores, recipe)


def invert_one_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "damage", "reread"),
    [
        ("part-*", invert_one_bit, CASE_COUNT // 3),
        ("part-*", lambda path: os.truncate(path, 500), CASE_COUNT // 3),
        ("part-*", os.unlink, CASE_COUNT // 3),
        ("shard-*", lambda path: os.truncate(path, 500), 0),
        ("*.json", lambda path: os.truncate(path, 500), 0),
    ],
)
@pytest.mark.slow
def test_damage_is_noticed_and_only_the_loss_is_summed(
    tmp_path, recipe, monkeypatch, pattern, damage, reread
):
    monkeypatch.setattr(writer, "SAVE_INTERVAL_SECONDS", (999, 999))
    out = tmp_path / "out"
    for number in (1, 2, 3):
        verify.run_shard(recipe, out, f"{number}/3")
    damage(min((out / "sums").glob(pattern)))
    with pytest.raises(verify.InputError, match="Run "):
        verify.report(out)
    reads = count_reads(monkeypatch)
    scores = verify.run(recipe, out).scores
    assert reads["new"] == reread
    assert [path.name for path in (out / "sums").glob("shard-*")] == ["shard-1-of-1.npz"]
    assert_equals_fresh_run(scores, recipe)


def make_failing_hook(failures):
    def raise_if_scheduled(segment):
        if next(failures, None):
            error = OSError(errno.EIO, "Input/output error")
            raise make_unreadable_error(segment.origin.label, error) from error

    return raise_if_scheduled


@pytest.mark.slow
def test_transient_read_errors_are_retried(recipe, monkeypatch):
    monkeypatch.setattr(incremental, "RETRY_DELAY_SECONDS", (0, 0))
    count_reads(monkeypatch, make_failing_hook(iter([False, True, True])))
    assert_equals_fresh_run(verify.run(recipe, workers=1).scores, recipe)


@pytest.mark.slow
def test_finished_work_is_kept_when_bad_input_stops_a_run(tmp_path, recipe, monkeypatch):
    monkeypatch.setattr(incremental, "RETRY_DELAY_SECONDS", (0, 0))
    with monkeypatch.context() as patch:
        count_reads(patch, make_failing_hook(iter([False] * 3 * 40 + [True] * 999)))
        with pytest.raises(verify.InputError, match="Input/output error"):
            verify.run(recipe, tmp_path / "out", workers=1, memory=TINY_MEMORY)
    reads = count_reads(monkeypatch)
    scores = verify.run(recipe, tmp_path / "out").scores
    assert reads["new"] == CASE_COUNT - 40
    assert_equals_fresh_run(scores, recipe)
