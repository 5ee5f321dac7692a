"""Runs blocks on a dask.distributed cluster. Workers read the fields and return only the sums."""

import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from verify.core.errors import InputError, RunError
from verify.engine.incremental import compute_block
from verify.engine.jobs import Job
from verify.engine.local_executor import LOST_WORKERS_MESSAGE, BlockExecutor, CompletionCallback, Task
from verify.store.writer import BlockResult

try:
    import distributed
except ImportError:
    raise InputError('A scheduler needs dask.distributed. Install "wxverify[cluster]".') from None

POLL_SECONDS, THREAD_RECOUNT_SECONDS = 0.2, 2
# An adaptive cluster scales up only while tasks are waiting.
MIN_IN_FLIGHT = 8


class JobsPlugin(distributed.WorkerPlugin):
    """Sends the jobs to every worker once, including workers that join later."""

    def __init__(self, jobs: list[Job]) -> None:
        self._pickled = cloudpickle.dumps(jobs)

    @cached_property
    def jobs(self) -> list[Job]:
        # The first task unpickles the jobs, because the imports would block the worker's event loop.
        jobs: list[Job] = cloudpickle.loads(self._pickled)
        self._limits = threadpool_limits(1)
        return jobs

    def teardown(self, worker: Any) -> None:
        if "jobs" in vars(self):
            self._limits.restore_original_limits()


def sum_block(plugin_name: str, task: Task) -> BlockResult:
    block, cache_index = task
    jobs = distributed.get_worker().plugins[plugin_name].jobs  # type: ignore[attr-defined]
    return compute_block(jobs[block.job_index], block, cache_index)


class ClusterExecutor:
    def __init__(self, client: distributed.Client, plugin_name: str) -> None:
        self._client, self._plugin_name = client, plugin_name
        self.executor = client.get_executor(pure=False)
        self._thread_count, self._last_count_time = 0, -float("inf")

    def run(
        self, tasks: Iterator[Task], on_completion: CompletionCallback, should_stop: Callable[[], bool]
    ) -> None:
        in_flight: dict[Future[BlockResult], Task] = {}
        failure: Exception | None = None
        while not should_stop():
            if failure is None:
                free_slots = max(0, self._get_capacity() - len(in_flight))
                in_flight |= {
                    self.executor.submit(sum_block, self._plugin_name, task): task
                    for task in islice(tasks, free_slots)
                }
            if not in_flight:
                break
            for future in wait(in_flight, POLL_SECONDS, FIRST_COMPLETED).done:
                block, _ = in_flight.pop(future)
                try:
                    result = self._get_result(future)
                except Exception as error:
                    failure = failure or error
                else:
                    on_completion(block, result)
        if failure:
            raise failure

    def _get_capacity(self) -> int:
        """Return the number of tasks to keep submitted, so that no worker is idle."""
        if self._client.status != "running":
            raise self._make_connection_error()
        if time.monotonic() - self._last_count_time > THREAD_RECOUNT_SECONDS:
            try:
                self._thread_count, self._last_count_time = (
                    sum(self._client.nthreads().values()),
                    time.monotonic(),
                )
            except OSError:
                raise self._make_connection_error() from None
        return max(MIN_IN_FLIGHT, 3 * self._thread_count)

    def _get_result(self, future: Future[BlockResult]) -> BlockResult:
        # The scheduler has already retried a lost worker's blocks on other workers.
        try:
            return future.result()
        except distributed.KilledWorker:
            raise RunError(LOST_WORKERS_MESSAGE) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise self._make_connection_error() from None

    def _make_connection_error(self) -> RunError:
        return RunError(
            "The connection to the dask scheduler was lost. "
            "Finished sums are saved: run the same command again."
        )


def _connect_client(scheduler: Any) -> distributed.Client:
    is_file = isinstance(scheduler, Path) or str(scheduler).endswith(".json")
    if is_file and not Path(scheduler).is_file():
        raise InputError(f"{scheduler}: no such scheduler file. Start the scheduler first.")
    connection = {"scheduler_file": str(scheduler)} if is_file else {"address": scheduler}
    try:
        return distributed.Client(**connection, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"scheduler: {scheduler} cannot be reached ({error}). Give an address like tcp://host:8786, "
            "or a scheduler file."
        ) from None


@contextmanager
def open_cluster_executor(jobs: list[Job], scheduler: Any) -> Iterator[BlockExecutor]:
    """Connect to `scheduler`, which is a client, a cluster, an address or a scheduler file."""
    with ExitStack() as stack:
        owns_client = not isinstance(scheduler, distributed.Client)
        client = stack.enter_context(closing(_connect_client(scheduler))) if owns_client else scheduler
        plugin_name = f"wxverify-{uuid.uuid4().hex}"
        try:
            client.register_plugin(JobsPlugin(jobs), name=plugin_name)
        except ImportError as error:
            raise InputError(
                f"scheduler: the workers cannot import wxverify ({error}). Install it in their environment."
            ) from None
        executor = ClusterExecutor(client, plugin_name)
        try:
            yield executor
        finally:
            if client.status == "running":
                with suppress(OSError):
                    executor.executor.shutdown(wait=False)
                    client.unregister_worker_plugin(plugin_name)
