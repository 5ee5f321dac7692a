"""Large archives at 0.25°: the growth of a run, the throughput of a core, and the cost of planning a year."""

import pytest

from benchmarks.synthetic.archives import write_archive

CASE_BYTES = 3 * 721 * 1440 * 4  # the truth and two systems


def bench_initial_times(measurement, tmp_path, seed, scale, factor):
    recipe = write_archive(tmp_path / "data", inits=scale(20) * factor, leads=10, levels=[1], seed=seed)
    measurement.time_run(recipe, track_memory=True, rounds=1, warm_up=factor == 1)


def bench_core_throughput(measurement, tmp_path, seed, scale):
    """Measure the inputs of the estimate in docs/how-to/clusters.md. The time includes the start-up."""
    init_count, lead_count = scale(100), 40
    recipe = write_archive(tmp_path / "data", inits=init_count, leads=lead_count, levels=[1], seed=seed)
    output = measurement.time_run(recipe, "--workers", 1, "--shard", "1/1", rounds=1, warm_up=False)
    case_count, seconds = init_count * lead_count, measurement.benchmark.stats.stats.median
    stored_bytes = sum(path.stat().st_size for path in (output / "sums").rglob("*"))
    measurement.record(
        gb_per_second=round(case_count * CASE_BYTES / seconds / 1e9, 2),
        stored_bytes_per_case=round(stored_bytes / case_count),
    )


@pytest.mark.parametrize("command", ["check", "submit"])
def bench_plan_year(measurement, tmp_path, scale, command):
    """Plan 730 runs of 40 lead times and 227 fields, on stores that contain only metadata."""
    recipe = write_archive(
        tmp_path / "data", inits=scale(730), leads=40, levels=[13] * 17 + [1] * 6, filled=False
    )
    options = ["--out", measurement.make_output_path, "--dry-run"] if command == "submit" else []
    measurement.time_python(
        "-m", "verify", command, recipe, *options, track_memory=True, rounds=1, warm_up=False
    )
