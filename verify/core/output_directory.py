"""The output directory, with a checksum ledger that prevents replacing or deleting the user's files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from verify.core.atomic_io import write_atomically
from verify.core.errors import InputError
from verify.core.source_files import hash_file

# The files that every report writes. A run checks that it may replace them before it computes any sums.
OUTPUT_FILES = ("scorecard.png", "report.html", "scores.csv", "scores.nc", "recipe.resolved.yaml")
# The files of `wxverify monitor`. A report leaves them in place.
MONITOR_FILES = (
    *("tables/alerts.csv", "tables/period_means.csv", "tables/gain_changes.csv"),
    *("tables/monthly_crossings.csv", "tables/time_series.csv", "monitor.html"),
)
# A JSON file that maps each file name to the checksums that wxverify has written under that name.
LEDGER = ".wxverify.json"
# Read if LEDGER is damaged or missing.
LEDGER_BACKUP = "sums/wxverify-checksums.json"
LEDGER_SCHEMA = TypeAdapter(dict[str, list[str]])


class OutputDirectory:
    """Writes files atomically, by a name relative to `path`, and records their checksums."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _read_ledger(self) -> dict[str, list[str]] | None:
        """Return the ledger or its backup, or None if neither is readable."""
        for name in (LEDGER, LEDGER_BACKUP):
            with suppress(OSError, ValueError):
                if ledger := LEDGER_SCHEMA.validate_python(json.loads((self.path / name).read_bytes())):
                    return ledger
        return None

    def _is_unmodified_output(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and hash_file(path) in (self._read_ledger() or {}).get(name, [])

    def check_overwrite(self, names: Iterable[str]) -> None:
        """Raise InputError if any of `names` exists and is not an unmodified file that wxverify wrote.

        Call this before a long computation, so that a conflict is reported early.
        """
        for name in names:
            if (self.path / name).exists() and not self._is_unmodified_output(name):
                if (self.path / LEDGER).exists() and self._read_ledger() is None:
                    raise InputError(
                        f"{self.path / LEDGER} is empty or damaged, so wxverify cannot tell whether it wrote "
                        f"{self.path / name}. Move everything but sums/, cases/ and your own files out of "
                        "the directory, and run the command again. The stored sums are not affected."
                    )
                raise InputError(
                    f"{self.path / name} was not written by wxverify, or has been changed since, and would "
                    "be replaced. Move or rename it, or choose another output directory."
                )

    @contextmanager
    def open_for_writing(self, name: str) -> Iterator[Path]:
        """Yield a temporary path, which becomes the file `name` if the block succeeds."""
        self.check_overwrite([name])
        with write_atomically(self.path / name) as temporary_path:
            yield temporary_path
            # The old checksum stays in the ledger, in case the process is killed before the rename.
            ledger, path = self._read_ledger() or {}, self.path / name
            ledger[name] = [hash_file(file) for file in (path, temporary_path) if file.exists()]
            has_store = (self.path / LEDGER_BACKUP).parent.is_dir()
            for ledger_name in (LEDGER_BACKUP, LEDGER) if has_store else (LEDGER,):
                with write_atomically(self.path / ledger_name) as new_ledger:
                    new_ledger.write_text(json.dumps(ledger, indent=1), "utf-8")

    def write(self, name: str, content: str | bytes) -> None:
        with self.open_for_writing(name) as file:
            file.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove_stale_files(self, pattern: str, current_names: Iterable[str]) -> None:
        """Delete the unmodified outputs that match `pattern` and are not in `current_names`."""
        for name in (self._read_ledger() or {}).keys() - set(current_names):
            if Path(name).match(pattern) and self._is_unmodified_output(name):
                (self.path / name).unlink()
