"""Defers SIGINT and SIGTERM until the finished sums have been saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from verify.core.errors import RunError

INTERRUPTED_MESSAGE = "Stopped. Finished sums are saved: run the same command to resume."


@contextmanager
def defer_signals() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether a signal has arrived, and raise that signal on exit."""
    received: list[int] = []
    previous_handlers = {
        signal_number: handler
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if (handler := signal.getsignal(signal_number)) not in (None, signal.SIG_IGN)
        and threading.current_thread() is threading.main_thread()
    }

    def record_signal(signal_number: int, _: object) -> None:
        received.append(signal_number)
        # A second Ctrl-C interrupts immediately.
        if received.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt

    for signal_number in previous_handlers:
        signal.signal(signal_number, record_signal)
    try:
        yield lambda: bool(received)
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def raise_on_signals() -> Iterator[None]:
    """Convert SIGINT and SIGTERM to `RunError`, so that a command ends with a message."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise RunError(INTERRUPTED_MESSAGE) from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
