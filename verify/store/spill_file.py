"""A temporary file that groups objects by an integer key, for data that does not fit in memory."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from verify.core.errors import RunError


class SpillFile:
    """Pickled items in one unnamed temporary file, which the system deletes even after a crash."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        self._offsets: dict[int, list[int]] = defaultdict(list)
        return self

    def __exit__(self, *_: object) -> None:
        # After a failed write, `close` retries the write and raises again.
        with suppress(OSError):
            self._file.close()

    def add_item(self, group: int, item: Any) -> None:
        """Append `item` to `group`. All items must be added before `iter_items` is called."""
        try:
            self._offsets[group].append(self._file.tell())
            pickle.dump(item, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"{tempfile.gettempdir()}: cannot write the temporary file for a variable's sums "
                f"({error.strerror}). Set TMPDIR to a directory with more free space."
            ) from error

    def iter_items(self, group: int) -> Iterator[Any]:
        for offset in self._offsets[group]:
            self._file.seek(offset)
            yield pickle.load(self._file)
