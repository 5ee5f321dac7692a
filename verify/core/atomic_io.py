"""Atomic file writes, so that an interrupted run leaves each file either complete or unchanged."""

import errno
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from verify.core.errors import InputError, RunError

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The exceptions that reading a missing or damaged .npz file can raise.
NPZ_READ_ERRORS = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _make_disk_full_error(path: Path, cause: str | None) -> RunError:
    return RunError(
        f"{path}: cannot be written ({cause}). Nothing is damaged: free some space, and run the "
        "same command again."
    )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds and is deleted otherwise."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS:
            raise _make_disk_full_error(path, error.strerror) from error
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Choose another output directory."
        ) from error
    except RuntimeError as error:
        # netCDF4 reports a failed HDF5 write with no error code, so only its message identifies it.
        if str(error).startswith("NetCDF: HDF error"):
            raise _make_disk_full_error(path, "the disk may be full") from error
        raise
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def flush_file(path: Path) -> None:
    """Flush a file to disk, so that it survives a power failure once its older copy is removed."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
