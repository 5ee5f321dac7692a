"""Detection of a file's format from its content."""

import gzip
import re
from pathlib import Path
from typing import Literal

from verify.core.errors import InputError
from verify.sources.formats.grib.framing import open_grib

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF", b"GRIB")
TABLE_SIGNATURES = (b"PAR1", b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b")
UNSUPPORTED_SIGNATURES = {
    b"\x0e\x03\x13\x01": "HDF4",
    b"\x93NUMPY": "a NumPy array",
    b"PK\x03\x04": "a zip archive",
    b"BZh": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"version https://git-lfs": "a Git LFS pointer",
}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".bufr")


def is_bufr(start: bytes) -> bool:
    """Return whether the first bytes of a file contain a BUFR header. A bulletin's heading may come first."""
    return bool(re.search(b"BUFR...[\x02-\x04]", start, re.DOTALL)) and not start.startswith(SIGNATURES)


def is_table(location: object) -> bool:
    """Return whether `location` is a table. Text has no signature, so it also needs a table's suffix."""
    if not isinstance(location, str) or "://" in location:
        return False
    try:
        with open(location, "rb", buffering=0) as file:  # noqa: PTH123 (called for every file)
            start = file.read(1024)
    except OSError:  # a directory, or a file that the reader of gridded files will report or skip
        return False
    if is_bufr(start):
        return True
    # GrADS and Fortran programs also name raw arrays .dat. Text has no NUL, except in UTF-16.
    is_raw = location.lower().endswith(".dat") and b"\0" in start and not start.startswith(TABLE_SIGNATURES)
    if start.startswith(SIGNATURES) or is_raw:
        return False
    return start.startswith(b"PAR1") or any(
        suffix.lower() in TABLE_SUFFIXES for suffix in Path(location).suffixes[-2:]
    )


def describe_unknown_format(path: str) -> str:
    """Return the cause and remedy for a file that `detect_format` does not recognize."""
    with Path(path).open("rb") as file:
        start = file.read(32)
    if not start:
        return "the file is empty"
    name = next(
        (name for signature, name in UNSUPPORTED_SIGNATURES.items() if start.startswith(signature)), None
    )
    cause = (
        f"the file is {name}, which is not a supported format"
        if name
        else "the file's format is not recognized"
    )
    return (
        f"{cause}; convert it to netCDF, Zarr, GRIB or a table, or name your own reader with the "
        "source's key  function"
    )


def detect_format(location: str) -> Literal["netcdf", "grib", "zarr"] | None:
    """Return the gridded format of a file or store. Radar composites are HDF5, and count as netCDF."""
    if "://" in location or Path(location).is_dir():
        return "zarr"
    with open_grib(location) as file:
        start = file.read(1024)
        is_compressed = isinstance(file, gzip.GzipFile)
    if start.startswith(SIGNATURES[:4]) and is_compressed:
        raise InputError(f"{location}: the file is netCDF inside gzip. Unpack it with  gunzip.")
    if start.startswith(SIGNATURES[:4]):
        return "netcdf"
    # A bulletin's heading may come first.
    return "grib" if re.search(b"GRIB...[\x01\x02]", start, re.DOTALL) else None
