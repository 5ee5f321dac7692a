"""Reads the truth of the next lead time in a background thread while the model computes it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from verify.core.case_index import CaseIndex
from verify.core.field_batch import FieldBatch
from verify.core.fields import FieldReader


@dataclass(eq=False)
class BackgroundThread:
    """One worker thread that starts on demand, also after it has been stopped."""

    name: str
    _executor: ThreadPoolExecutor | None = None

    def submit_call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._executor = self._executor or ThreadPoolExecutor(1, self.name)
        return self._executor.submit(function, *arguments)

    def stop_thread(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown()


def _is_same_request(first: CaseIndex, second: CaseIndex) -> bool:
    return np.array_equal(first.init, second.init) and np.array_equal(first.level, second.level)


@dataclass(eq=False)
class PrefetchingReader:
    """Predicts that the valid times advance by the smallest step seen so far, and holds one batch ahead.

    `reader` must not depend on `CaseIndex.elapsed`, as a total since the initial time does.
    """

    reader: FieldReader
    thread: BackgroundThread
    _previous_time: np.datetime64 | None = None
    _step: np.timedelta64 | None = None
    _prefetched: tuple[CaseIndex, Future[FieldBatch]] | None = None

    def has_cases(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.has_cases(cases)

    def get_fingerprints(self, cases: CaseIndex) -> np.ndarray:
        return self.reader.get_fingerprints(cases)

    def read(self, cases: CaseIndex) -> FieldBatch:
        prefetched, self._prefetched = self._prefetched, None
        is_hit = prefetched is not None and _is_same_request(prefetched[0], cases)
        if prefetched and not is_hit:
            prefetched[1].cancel()
        batch = prefetched[1].result() if prefetched and is_hit else self.reader.read(cases)
        time = cases.init[0]
        if self._previous_time is not None and time > self._previous_time:
            step = time - self._previous_time
            self._step = step if self._step is None else min(self._step, step)
        self._previous_time = time
        if self._step is not None:
            predicted = replace(cases, init=cases.init + self._step)
            if self.reader.has_cases(predicted).all():
                self._prefetched = predicted, self.thread.submit_call(self.reader.read, predicted)
        return batch
