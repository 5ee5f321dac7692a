"""The serial part of a run, which bounds its efficiency on many cores by Amdahl's law.

The serial part depends on the number of cases and not on the grid, so the fields here are tiny.
"""

import time

import verify
from benchmarks.synthetic.fields import make_global_grid, make_sources, write_recipe
from verify.engine import blocks, local_executor
from verify.store.writer import ShardWriter

# The cases in a block of deterministic fields at 0.25°.
CASES_PER_BLOCK = 16


def bench_serial_part(measurement, tmp_path, rng, scale, factor, monkeypatch):
    """Record the parent's CPU time before, while and after the worker processes compute."""
    init_count, lead_count = scale(150, minimum=4) * factor, 40
    truth, forecasts = make_sources(rng, make_global_grid(30), init_count, lead_count)
    for name, dataset in {"truth": truth, **forecasts}.items():
        dataset.to_netcdf(tmp_path / f"{name}.nc")
    recipe = write_recipe(tmp_path, "{}.nc", metrics=["rmse", "mae", "bias"], regions=["global", "tropics"])
    marks, block_count = {}, 0
    run_blocks, add_result = local_executor.LocalExecutor.run, ShardWriter.add_result

    def time_blocks(*arguments):
        marks["planned"] = time.process_time()
        run_blocks(*arguments)
        marks["summed"] = time.process_time()

    def count_result(*arguments):
        nonlocal block_count
        block_count += 1
        add_result(*arguments)

    def run_recipe():
        nonlocal block_count
        block_count, marks["started"] = 0, time.process_time()
        verify.run(recipe, measurement.make_output_path(), workers=2)
        marks["reported"] = time.process_time()

    monkeypatch.setattr(local_executor.LocalExecutor, "run", time_blocks)
    monkeypatch.setattr(ShardWriter, "add_result", count_result)
    monkeypatch.setattr(local_executor, "MIN_BYTES_FOR_PROCESSES", 0)
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", 0)
    monkeypatch.setattr(blocks, "MIN_TARGET_CASES", CASES_PER_BLOCK)
    measurement.time_growth(run_recipe, factor)
    measurement.record(
        case_count=init_count * lead_count,
        planning_seconds=round(marks["planned"] - marks["started"], 2),
        parent_ms_per_block=round(1000 * (marks["summed"] - marks["planned"]) / block_count, 2),
        reporting_seconds=round(marks["reported"] - marks["summed"], 2),
    )
