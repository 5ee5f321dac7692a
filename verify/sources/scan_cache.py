"""A cache of the scan results of unchanged files, stored in the user's cache directory between runs."""

import contextlib
import os
import pickle
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import regions.grids
import verify.core
import verify.recipe
import verify.sources
from verify.core.hashing import compute_digest, get_file_state
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import ScanResult

# A scan that is faster than this is not cached.
MIN_SCAN_SECONDS = 0.2
RETENTION_SECONDS = 30 * 86400


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wxverify" / "scans"


def _get_code_state() -> list[str]:
    """Return a value that changes with the scanning code and with the classes that a scan result contains."""
    files = [Path(regions.grids.__file__)]
    for package in (verify.core, verify.recipe, verify.sources):
        files += Path(package.__path__[0]).rglob("*.py")
    return [get_file_state(str(path)) for path in sorted(files)] + [version("numpy")]


class ScanCache:
    """The cached scans of one source. If the cache cannot be read or written, the files are scanned again."""

    def __init__(self, request: ScanRequest) -> None:
        config = request.source.model_dump(mode="json", exclude={"units", "accumulation", "members"})
        self._filename = (
            f"{compute_digest(request.name, config, request.is_truth, _get_code_state()):016x}.pickle"
        )
        self._requested = None if request.variables is None else frozenset(request.variables)
        # By path: the scan result, and the variables that were requested for it.
        self._loaded_scans: dict[str, tuple[ScanResult, frozenset[str] | None]] = {}
        self._current_scans: dict[str, tuple[ScanResult, frozenset[str] | None]] = {}
        self._start_time, self._is_modified = time.monotonic(), False
        # Unpickling a damaged file can raise anything.
        with contextlib.suppress(Exception), (_get_cache_directory() / self._filename).open("rb") as file:
            if _is_trusted_file(os.fstat(file.fileno())):
                self._loaded_scans = pickle.load(file)

    def get_scan(self, path: str) -> ScanResult | None:
        scan, scanned_variables = self._loaded_scans.get(path, (None, None))
        if scanned_variables is not None and (
            self._requested is None or not self._requested <= scanned_variables
        ):
            return None
        if scan is None or scan.origin.state_at_scan != get_file_state(path):
            return None
        self._current_scans[path] = scan, scanned_variables
        return scan

    def add_scan(self, path: str, scan: ScanResult) -> None:
        self._current_scans[path], self._is_modified = (scan, self._requested), True

    def save_cache(self) -> None:
        if not self._is_modified or time.monotonic() - self._start_time < MIN_SCAN_SECONDS:
            return
        with contextlib.suppress(OSError, RuntimeError):
            directory = _get_cache_directory()
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
                pickle.dump(self._current_scans, file)
            Path(file.name).replace(directory / self._filename)
            for path in directory.iterdir():
                if path.stat().st_mtime < time.time() - RETENTION_SECONDS:
                    path.unlink()


def _is_trusted_file(status: os.stat_result) -> bool:
    """Return whether only the current user can have written the file, because unpickling executes code."""
    return not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
