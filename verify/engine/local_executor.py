"""Runs blocks as dask tasks on this machine, with a bounded number in flight."""

import ctypes
import logging
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, Protocol

import dask.threaded
from threadpoolctl import threadpool_limits

from verify.core.errors import RunError
from verify.core.processes import (
    attach_to_parent_process,
    can_fork,
    configure_allocator,
    release_free_memory,
    stop_retaining_memory,
)
from verify.engine.blocks import TARGET_BLOCK_BYTES, Block, estimate_read_bytes
from verify.engine.incremental import CacheIndex, compute_block
from verify.engine.jobs import Job
from verify.engine.memory import estimate_worker_bytes
from verify.engine.resources import Resources
from verify.store.writer import BlockResult

logger = logging.getLogger(__name__)

# Below this many bytes, starting processes costs more than waiting for the GIL and HDF5's lock.
MIN_BYTES_FOR_PROCESSES = 256 * 2**20
MAX_POOL_RESTARTS = 3
# A graph holds all its tasks at once, so a long run is split into many graphs.
BLOCKS_PER_WORKER = 64
LOST_WORKERS_MESSAGE = (
    "Workers were killed repeatedly, probably for lack of memory. Finished sums are saved: "
    "run again with fewer --workers or a smaller --memory."
)

Task = tuple[Block, CacheIndex]
CompletionCallback = Callable[[Block, BlockResult], None]


class BlockExecutor(Protocol):
    """The interface of the local and the cluster executor."""

    def run(
        self, tasks: Iterator[Task], on_completion: CompletionCallback, should_stop: Callable[[], bool]
    ) -> None:
        """Run `tasks` until they end or `should_stop` returns true.

        `on_completion` is called in the calling thread for each finished block. If a block fails, its error
        is raised after the blocks in flight have finished.
        """


class WorkerState:
    """The state that all threads or forked processes of a run share."""

    def __init__(self, jobs: list[Job], uses_processes: bool) -> None:
        self.jobs = jobs
        # dask cannot cancel a task, so after a failure or a signal the rest return at once.
        self.is_halted = multiprocessing.RawValue(ctypes.c_bool) if uses_processes else ctypes.c_bool()

    def sum_block(self, block: Block, cache_index: CacheIndex) -> BlockResult | None:
        return None if self.is_halted.value else compute_block(self.jobs[block.job_index], block, cache_index)


_inherited_state: list[WorkerState] = []


def _initialize_process(state: WorkerState, is_near_limit: bool) -> None:
    _inherited_state[:] = [state]
    configure_allocator()
    if is_near_limit:
        stop_retaining_memory()
    attach_to_parent_process()


def _sum_block_in_process(block: Block, cache_index: CacheIndex) -> BlockResult | None:
    return _inherited_state[0].sum_block(block, cache_index)


def _should_use_processes(jobs: list[Job]) -> bool:
    storages = [field.storage for job in jobs for field in (job.pair.truth, *job.pair.systems.values())]
    is_large = sum(map(estimate_read_bytes, jobs)) > MIN_BYTES_FOR_PROCESSES
    return is_large and can_fork() and all(storage.is_fork_safe for storage in storages)


class LocalExecutor:
    """Runs blocks in forked processes, or in threads if the run is small or its readers are not fork-safe.

    dask's threaded scheduler runs one dispatch task for each block. That task submits the block to the
    worker pool and waits for its result.
    """

    def __init__(self, jobs: list[Job], resources: Resources, preload: Callable[[], None] | None) -> None:
        self._worker_count = resources.workers
        # A heap that retains freed arrays can fragment to twice the size of those in use.
        block_bytes = max(2 * TARGET_BLOCK_BYTES, *map(estimate_worker_bytes, jobs))
        self.is_near_limit = 2 * block_bytes * resources.workers > resources.memory
        self._uses_processes = self._worker_count > 1 and _should_use_processes(jobs)
        self._state = WorkerState(jobs, self._uses_processes)
        self._preload = preload

    @contextmanager
    def _open_pool(self) -> Iterator[futures.Executor]:
        logger.info(
            "Starting %d worker %s", self._worker_count, "processes" if self._uses_processes else "threads"
        )
        if not self._uses_processes:
            # There is no preloading here, because imports would take the GIL from the workers.
            with futures.ThreadPoolExecutor(self._worker_count) as threads:
                yield threads
            return
        context = multiprocessing.get_context("fork")
        with (
            futures.ThreadPoolExecutor(1) as preload_thread,
            futures.ProcessPoolExecutor(
                self._worker_count, context, _initialize_process, (self._state, self.is_near_limit)
            ) as pool,
        ):
            # The first submission forks all workers. It must precede the preloading, or a worker could
            # inherit a locked import. It must come from this thread, whose exit triggers PR_SET_PDEATHSIG.
            pool.submit(int)
            if self._preload:
                # An import error is ignored here, and raised when the module is needed.
                preload_thread.submit(self._preload)
            yield pool

    def run(
        self, tasks: Iterator[Task], on_completion: CompletionCallback, should_stop: Callable[[], bool]
    ) -> None:
        graph_size = BLOCKS_PER_WORKER * self._worker_count
        pending: dict[str, Task] = {}
        for _ in range(1 + MAX_POOL_RESTARTS):
            with suppress(futures.BrokenExecutor), self._open_pool() as pool:
                while not should_stop():
                    # dask starts the last key first.
                    pending = pending or {
                        f"sum-{graph_size - index:06}": task
                        for index, task in enumerate(islice(tasks, graph_size))
                    }
                    if not pending:
                        break
                    self._run_graph(pool, pending, on_completion, should_stop)
                return
            logger.info("A worker process died; %d blocks of the current graph are unfinished", len(pending))
        raise RunError(LOST_WORKERS_MESSAGE)

    def _run_graph(
        self,
        pool: futures.Executor,
        pending: dict[str, Task],
        on_completion: CompletionCallback,
        should_stop: Callable[[], bool],
    ) -> None:
        """Run one graph. Finished blocks leave `pending`, so only the others are retried after a crash."""
        sum_block = _sum_block_in_process if self._uses_processes else self._state.sum_block
        failures: list[Exception] = []
        results: dict[str, Any] = {}

        def dispatch_block(task: Task) -> BlockResult | Exception | None:
            try:
                return pool.submit(sum_block, *task).result()
            except futures.BrokenExecutor:
                raise
            except Exception as error:
                # Raising the error would make dask discard the results of the blocks in flight.
                return error

        def handle_result(key: str, result: BlockResult | Exception | None, *_: Any) -> None:
            block, _cache_index = pending.pop(key)
            results[key] = None  # otherwise dask keeps the result in memory until the graph ends
            if isinstance(result, Exception):
                failures.append(result)
            elif result is not None:
                on_completion(block, result)
            self._state.is_halted.value = bool(failures) or should_stop()

        graph = {key: (partial(dispatch_block, task),) for key, task in pending.items()}
        # Two blocks per worker are in flight, so that no worker is idle while this thread writes a part.
        with futures.ThreadPoolExecutor(2 * self._worker_count) as dispatch_threads:
            dask.threaded.get(
                graph,
                list(graph),
                cache=results,
                pool=dispatch_threads,
                # The entries are dask's hooks: start, start_state, pretask, posttask and finish.
                callbacks=[(None, None, None, handle_result, None)],
                chunksize=1,
            )
        if failures:
            raise failures[0]


@contextmanager
def open_local_executor(
    jobs: list[Job], resources: Resources, preload: Callable[[], None] | None = None
) -> Iterator[BlockExecutor]:
    """Yield an executor for the result of `fit_resources`. `preload` runs while worker processes compute."""
    executor = LocalExecutor(jobs, resources, preload)
    if executor.is_near_limit:
        stop_retaining_memory()
    release_free_memory()
    with threadpool_limits(1):
        yield executor
    release_free_memory()
