"""Reports a run's progress and estimated remaining time on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Output to a log file is limited to one line in this interval.
SECONDS_BETWEEN_LINES = 10
SECONDS_BETWEEN_FRAMES = 0.1


def format_size(size: float) -> str:
    unit, name = next(
        (entry for entry in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")) if size >= entry[0]), (1e3, "kB")
    )
    return f"{size / unit:.1f} {name}"


def format_time_span(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


@contextmanager
def track_progress(total_bytes: int, *, enabled: bool) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call for each finished block, with its total bytes and its reused bytes."""
    if not enabled:
        yield lambda *_: None
        return
    counter = _ProgressCounter(total_bytes)
    if sys.stderr.isatty():
        with _show_progress_bar(counter) as add_block:
            yield add_block
    else:
        print(f"Scoring {format_size(total_bytes)}", file=sys.stderr, flush=True)
        yield counter.log_progress
        print(
            f"100% in {format_time_span(time.monotonic() - counter.start_time)}", file=sys.stderr, flush=True
        )
    if counter.reused_bytes:
        amount = "All" if counter.reused_bytes == total_bytes else format_size(counter.reused_bytes)
        print(f"{amount} of it was summed before, and not read again", file=sys.stderr, flush=True)


class _ProgressCounter:
    def __init__(self, total: int) -> None:
        self.total, self.done_bytes, self.reused_bytes = total, 0, 0
        self.start_time = self.last_output_time = time.monotonic()

    def add_block(self, size: int, reused_bytes: int) -> None:
        self.done_bytes += size
        self.reused_bytes += reused_bytes

    @property
    def remaining_time(self) -> str:
        """The estimated remaining time, at the throughput of the blocks that had to be read."""
        if self.done_bytes == self.reused_bytes:
            return "checking old sums"
        seconds_per_byte = (time.monotonic() - self.start_time) / (self.done_bytes - self.reused_bytes)
        return f"{format_time_span(seconds_per_byte * (self.total - self.done_bytes))} left"

    def log_progress(self, size: int, reused_bytes: int) -> None:
        self.add_block(size, reused_bytes)
        now = time.monotonic()
        if now - self.last_output_time > max(SECONDS_BETWEEN_LINES, (now - self.start_time) / 20):
            print(f"{self.done_bytes / self.total:4.0%}, {self.remaining_time}", file=sys.stderr, flush=True)
            self.last_output_time = now


@contextmanager
def _show_progress_bar(counter: _ProgressCounter) -> Iterator[Callable[[int, int], None]]:
    from rich import console
    from rich import progress as bars

    columns = (
        "{task.description}",
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        "{task.fields[remaining_time]}",
    )
    # No refresh thread: the executor may fork.
    with bars.Progress(
        *columns, console=console.Console(stderr=True), auto_refresh=False, transient=True
    ) as bar:
        task = bar.add_task(f"Scoring {format_size(counter.total)}", total=counter.total, remaining_time="")
        bar.refresh()

        def add_block(size: int, reused_bytes: int) -> None:
            counter.add_block(size, reused_bytes)
            if time.monotonic() - counter.last_output_time > SECONDS_BETWEEN_FRAMES:
                bar.update(
                    task, completed=counter.done_bytes, remaining_time=counter.remaining_time, refresh=True
                )
                counter.last_output_time = time.monotonic()

        yield add_block
