"""Runs a recipe: opens and pairs the sources, computes the missing sums and writes them to the store."""

import heapq
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from verify.core.errors import RunError
from verify.core.memory_limit import set_memory_limit
from verify.engine.activity import RunActivity
from verify.engine.blocks import Block, estimate_read_bytes, plan_blocks
from verify.engine.incremental import CacheIndex
from verify.engine.jobs import Job, build_pair_jobs
from verify.engine.local_executor import BlockExecutor, Task, open_local_executor
from verify.engine.map_tiles import TileBlock
from verify.engine.memory import fit_resources
from verify.engine.period_runs import sum_period
from verify.engine.progress import track_progress
from verify.engine.resources import Resources
from verify.engine.shards import Shard, hash_plan
from verify.engine.signals import INTERRUPTED_MESSAGE, defer_signals
from verify.engine.stored_systems import open_run_inputs
from verify.engine.tile_planning import estimate_tile_read_bytes, plan_tiles, save_map_grids
from verify.pairing.pairs import pair_sources
from verify.pairing.source_fields import open_sources
from verify.recipe.schema import Recipe
from verify.sources.cache_limits import apply_cache_limits
from verify.sources.opening import OpenedSource
from verify.sources.origin import InputChangedError
from verify.sources.scanning import set_scan_workers
from verify.store.definitions import describe_source_paths, describe_systems
from verify.store.manifest import SUMS_DIRECTORY, Manifest
from verify.store.parts import list_parts
from verify.store.run_start import start_run
from verify.store.tile_layout import get_tile_key
from verify.store.writer import BlockResult, ShardWriter

logger = logging.getLogger(__name__)

# The delays before the sources are reopened, after an input file has changed during the run.
REOPEN_DELAY_SECONDS = (0.5, 2.0)


def compute_recipe_sums(
    recipe: Recipe,
    output_directory: Path,
    resources: Resources,
    shard: Shard | None = None,
    *,
    show_progress: bool,
) -> RunActivity:
    """Compute the sums of `recipe`, or of one `shard` of it, that are not stored yet."""
    with sum_and_lock(recipe, output_directory, resources, shard, show_progress=show_progress) as activity:
        return activity


@contextmanager
def sum_and_lock(
    recipe: Recipe,
    output_directory: Path,
    resources: Resources,
    shard: Shard | None = None,
    *,
    show_progress: bool,
    preload: Callable[[], None] | None = None,
) -> Iterator[RunActivity]:
    """Compute sums as `compute_recipe_sums` does, and keep the run lock until the block ends.

    `preload` imports modules that the caller needs next. It runs only while worker processes compute.
    """

    def try_summing() -> tuple[ExitStack, RunActivity]:
        with ExitStack() as run_lock:
            compute_sums = partial(
                _compute_shard_sums,
                output_directory=output_directory,
                resources=resources,
                shard=shard,
                show_progress=show_progress,
                preload=preload,
                run_lock=run_lock,
            )
            if shard is None and recipe.period:
                activity = sum_period(recipe, output_directory, compute_sums)
            else:
                activity = compute_sums(recipe)
            return run_lock.pop_all(), activity

    def retry_summing() -> tuple[ExitStack, RunActivity]:
        limits = resources.compute_cache_limits(len(recipe.sources))
        with (
            set_scan_workers(resources.workers),
            apply_cache_limits(limits),
            set_memory_limit(resources.memory_limit),
        ):
            for seconds in REOPEN_DELAY_SECONDS:
                try:
                    return try_summing()
                except InputChangedError as error:
                    logger.info("Reopening the sources in %g s: %s", seconds, error)
                time.sleep(seconds)
            return try_summing()

    run_lock, activity = retry_summing()
    with run_lock:
        yield activity


def build_jobs(
    recipe: Recipe, sources: dict[str, OpenedSource] | None = None, *, sums: Path | None = None
) -> list[Job]:
    return build_pair_jobs(pair_sources(sources or open_sources(recipe), recipe), recipe, sums)


def build_manifest(jobs: list[Job], recipe: Recipe, shard_count: int) -> Manifest:
    """Return the manifest of `jobs`. Its definitions also describe the systems that come from the store."""
    variables = []
    for variable in (job.metadata for job in jobs):
        definition = variable.get_definition()
        changes = {
            "systems": describe_systems(recipe, variable),
            "sources": describe_source_paths(recipe, variable),
        }
        variables.append(variable.model_copy(update={"definition": definition.model_copy(update=changes)}))
    return Manifest(
        recipe=recipe.model_dump(mode="json") | {"variables": [job.pair.variable for job in jobs]},
        variables=variables,
        plan=hash_plan(jobs, shard_count),
        shards=shard_count,
        total_bytes=sum(map(estimate_read_bytes, jobs)) + estimate_tile_read_bytes(jobs),
    )


def _compute_shard_sums(
    recipe: Recipe,
    output_directory: Path,
    resources: Resources,
    shard: Shard | None,
    show_progress: bool,
    preload: Callable[[], None] | None,
    run_lock: ExitStack,
    excluded: Sequence[str] = (),
) -> RunActivity:
    shard_number, shard = shard.number if shard else None, shard or Shard()
    inputs = open_run_inputs(recipe, output_directory, excluded)
    activity = RunActivity(inputs.recipe, inputs.stored_systems)
    jobs = build_jobs(inputs.recipe, inputs.sources, sums=output_directory / SUMS_DIRECTORY)
    del inputs
    resources = fit_resources(jobs, resources)
    case_masks = shard.select_cases(jobs)
    total_bytes = sum(map(estimate_read_bytes, jobs, case_masks)) + estimate_tile_read_bytes(jobs, shard)
    manifest = build_manifest(jobs, recipe, shard.count)
    manifest = manifest.model_copy(update={"stored_systems": activity.stored_systems})
    logger.info("Shard %d/%d covers %d bytes of decoded fields", shard.number, shard.count, total_bytes)
    with (
        _open_executor(jobs, resources, preload) as executor,
        track_progress(total_bytes, enabled=show_progress) as advance,
    ):
        with start_run(output_directory, manifest, run_lock, shard_number=shard_number):
            writer = ShardWriter(output_directory, manifest, shard.number)
        save_map_grids(jobs, output_directory / SUMS_DIRECTORY)
        tasks = _iter_tasks(jobs, case_masks, shard, output_directory, resources)

        def save_result(block: Block, result: BlockResult) -> None:
            key = jobs[block.job_index].metadata.key
            writer.add_result(
                get_tile_key(key) if isinstance(block, TileBlock) else key, result, block.read_bytes
            )
            if not isinstance(block, TileBlock):
                summed_count = sum(map(len, result.new_sums.fingerprints.values())) if result.new_sums else 0
                activity.summed_count += summed_count
                activity.reused_count += len(result.fingerprints) - summed_count
            is_reused = not (result.new_sums or result.tile)
            logger.debug(
                "%s: %s a block of %d cases",
                jobs[block.job_index].metadata.name,
                "reused" if is_reused else "computed",
                len(block.case_indices),
            )
            advance(block.read_bytes, block.read_bytes if is_reused else 0)

        # The workers call `incremental.compute_block`, which takes its sums from `block_sums`.
        with defer_signals() as is_interrupted:
            try:
                executor.run(tasks, save_result, is_interrupted)
                if is_interrupted():
                    raise RunError(INTERRUPTED_MESSAGE)
            except BaseException:
                writer.save_progress("stopped")
                raise
            writer.save_progress("done")
    logger.info("Saved the sums in %s", output_directory / SUMS_DIRECTORY)
    return activity


def _open_executor(
    jobs: list[Job], resources: Resources, preload: Callable[[], None] | None
) -> AbstractContextManager[BlockExecutor]:
    if resources.scheduler is None:
        return open_local_executor(jobs, resources, preload)
    from verify.engine.cluster_executor import open_cluster_executor

    return open_cluster_executor(jobs, resources.scheduler)


def _iter_tasks(
    jobs: list[Job], case_masks: list[np.ndarray], shard: Shard, output_directory: Path, resources: Resources
) -> Iterator[Task]:
    parts = list_parts(output_directory / SUMS_DIRECTORY)
    # The memory of a cluster's workers is unknown, so their blocks do not grow beyond `block_memory`.
    max_block_memory = resources.memory // resources.workers if resources.scheduler is None else 0

    def iter_job_tasks(job_index: int) -> Iterator[Task]:
        job, case_mask = jobs[job_index], case_masks[job_index]
        if case_mask.any():
            cache_index = CacheIndex.from_parts(job.metadata, parts[job.metadata.key])
            for block in plan_blocks(job_index, job, case_mask, resources.block_memory, max_block_memory):
                yield block, cache_index.select_cases(block.case_indices)

    def get_first_init(task: Task) -> np.datetime64:
        schedule = jobs[task[0].job_index].pair.schedule
        return schedule.inits[task[0].case_indices[0] // schedule.is_paired[0].size]

    job_tasks = map(iter_job_tasks, range(len(jobs)))
    if any(
        field.storage.shares_chunks for job in jobs for field in (job.pair.truth, *job.pair.systems.values())
    ):
        # All variables advance through time together, so that each finds its chunks in the cache.
        yield from heapq.merge(*job_tasks, key=get_first_init)
    else:
        yield from itertools.chain.from_iterable(job_tasks)
    for tile in plan_tiles(jobs, shard, output_directory / SUMS_DIRECTORY, resources.block_memory):
        yield tile, CacheIndex.create_empty()
