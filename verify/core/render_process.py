"""A child process that imports matplotlib and renders the scorecard for the command line.

Importing matplotlib takes about as long as scoring a small run. A command starts this process first, so
that the import runs on a core that is idle while the command imports NumPy and xarray. The Python API
starts no such process, and renders in its own.
"""

import importlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from verify.core.processes import attach_to_parent_process, can_fork

ResultT = TypeVar("ResultT")
_executor: ContextVar[Executor | None] = ContextVar("render_executor", default=None)


def _import_module(name: str) -> None:
    importlib.import_module(name)


@contextmanager
def start_render_process(module_name: str) -> Iterator[None]:
    """Fork the process and import `module_name` in it, unless that cannot save any time."""
    if not can_fork() or len(os.sched_getaffinity(0)) == 1 or "matplotlib" in sys.modules:
        yield
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), attach_to_parent_process) as executor:
        executor.submit(_import_module, module_name)
        token = _executor.set(executor)
        try:
            yield
        finally:
            _executor.reset(token)


def has_render_process() -> bool:
    return _executor.get() is not None


def submit_rendering(render: Callable[..., ResultT], *args: Any) -> Callable[[], ResultT]:
    """Start `render(*args)` in the render process, and return a function that waits for its result.

    Without a live render process, the returned function calls `render` itself.
    """
    render_here = partial(render, *args)
    if (executor := _executor.get()) is None:
        return render_here
    try:
        future = executor.submit(render_here)
    except BrokenExecutor:
        return render_here

    def wait_for_result() -> ResultT:
        with suppress(BrokenExecutor):
            return future.result()
        return render_here()

    return wait_for_result
