"""Measurement of the time and memory of functions and commands, on top of pytest-benchmark."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[1]
MEMORY_SAMPLING_SECONDS = 0.02


def get_cpu_seconds():
    """Return the user and system time of this process and of its terminated children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def sum_process_memory(process):
    """Return the proportional set size of `process` and its descendants, in bytes."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def run_python(*arguments, track_memory=False):
    """Run Python with `arguments`, and return the summed peak of its processes in MiB if it is tracked."""
    command, peak = [sys.executable, *map(str, arguments)], 0
    with psutil.Popen(command, cwd=REPOSITORY, stdout=subprocess.DEVNULL) as process:
        while track_memory and process.poll() is None:
            peak = max(peak, sum_process_memory(process))
            time.sleep(MEMORY_SAMPLING_SECONDS)
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 2**20


class Measurement:
    """The single measurement of a benchmark case."""

    def __init__(self, benchmark, round_count, output_root):
        self.benchmark, self.round_count, self.output_root = benchmark, round_count, output_root
        self.output_count = 0

    def make_output_path(self):
        """Return a path that does not exist yet, so that a run reuses no stored sums."""
        self.output_count += 1
        return self.output_root / f"output-{self.output_count}"

    def record(self, **figures):
        """Add `figures` to the summary and to the JSON output."""
        self.benchmark.extra_info.update(figures)

    def time_function(self, function, *, setup=None, rounds=3, warm_up=True):
        """Time `function()` and return its last result. `setup()` runs, untimed, before each call.

        The warm-up call imports modules, compiles kernels and fills the page cache.
        """
        cpu_seconds = []

        def call_function():
            start = get_cpu_seconds()
            result = function()
            cpu_seconds.append(get_cpu_seconds() - start)
            return result

        def call_setup():
            if setup:
                setup()

        rounds = self.round_count or rounds
        result = self.benchmark.pedantic(
            call_function, setup=call_setup, rounds=rounds, warmup_rounds=int(warm_up)
        )
        self.record(cpu_seconds=statistics.median(cpu_seconds[-rounds:]), load=os.getloadavg()[0])
        return result

    def time_growth(self, function, factor, **options):
        """Time a case that uses the `factor` fixture. The small size is also the large one's warm-up."""
        return self.time_function(function, rounds=2 if factor == 1 else 1, warm_up=factor == 1, **options)

    def time_python(self, *arguments, track_memory=False, **options):
        """Time a new Python process. A callable argument is evaluated for each round.

        Sampling the memory takes CPU time, so take timings from a case without `track_memory`.
        """

        def run_round():
            values = (argument() if callable(argument) else argument for argument in arguments)
            return run_python(*values, track_memory=track_memory)

        peak = self.time_function(run_round, **options)
        if track_memory:
            self.record(peak_mib=round(peak))
        return peak

    def time_command(self, *arguments, **options):
        """Time `wxverify ARGUMENTS --out DIR`, after a warm-up call that measures the peak memory."""
        command = "-m", "verify", *arguments, "--out"
        self.record(peak_mib=round(run_python(*command, self.make_output_path(), track_memory=True)))
        self.time_python(*command, self.make_output_path, warm_up=False, **options)

    def time_run(self, recipe, *arguments, **options):
        """Time `wxverify run RECIPE` into an empty directory, and return the last output directory."""
        self.time_python("-m", "verify", "run", recipe, "--out", self.make_output_path, *arguments, **options)
        return self.output_root / f"output-{self.output_count}"
