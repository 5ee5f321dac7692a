"""Expansion of a source's paths, directories and glob patterns into files and Zarr stores."""

import glob
import zlib
from collections.abc import Iterator
from pathlib import Path

from verify.core.errors import InputError
from verify.sources.formats.detection import detect_format, is_table
from verify.sources.origin import is_zarr

# Indexes, checksums and unfinished downloads, which a pattern such as hres/* matches too.
SIDECAR_SUFFIXES = (".idx", ".index", ".md5", ".sha256", ".part", ".tmp", ".lock")
# A file with one of these suffixes counts as data whatever its content, so that corruption is reported.
DATA_SUFFIXES = (
    ".nc",
    ".nc4",
    ".nc3",
    ".cdf",
    ".h5",
    ".hdf",
    ".hdf5",
    ".grib",
    ".grib1",
    ".grib2",
    ".grb",
    ".grb2",
)


def find_source_paths(pattern: str, source: str, *, any_file: bool = False) -> list[str]:
    """Return the files and stores that `pattern`, a path of the source named `source`, refers to.

    With `any_file`, a directory expands to all its files, not only to those of a known format.
    """
    if "://" in pattern or Path(pattern).is_file():
        return [pattern]
    is_directory = Path(pattern).is_dir()
    # glob.glob, unlike Path.glob, takes absolute patterns and skips hidden files.
    matches = [pattern] if is_directory else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    paths: list[str] = []
    for match in matches:
        if Path(match).is_dir():
            paths += _list_data_files(Path(match), any_file)
        elif not match.endswith(SIDECAR_SUFFIXES):
            paths.append(match)
    if not paths:
        cause = "no such file"
        if is_directory or glob.has_magic(pattern):
            cause = "the directory contains no data file" if is_directory else "no file matches"
        raise InputError(
            f'{pattern}: {cause}. Check the path of "{source}"; relative paths start at the recipe.'
        )
    return paths


def _walk_directory(directory: Path) -> Iterator[Path]:
    if is_zarr(directory):
        yield directory
        return
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or path.name.endswith(SIDECAR_SUFFIXES):
            continue
        if not path.is_dir():
            yield path
        elif not directory.resolve().is_relative_to(path.resolve()):  # a link to an ancestor is a cycle
            yield from _walk_directory(path)


def _is_gridded(path: Path) -> bool:
    try:
        return path.suffix.lower() in DATA_SUFFIXES or detect_format(str(path)) is not None
    except (OSError, EOFError, zlib.error):  # the file may be data, so its reader reports it
        return not is_table(str(path))


def _list_data_files(directory: Path, any_file: bool) -> list[str]:
    """Return the gridded files under `directory`, or the tables if there are no gridded files."""
    paths = list(_walk_directory(directory))
    gridded = [str(path) for path in paths if any_file or _is_gridded(path)]
    return gridded or [str(path) for path in paths if is_table(str(path))]
