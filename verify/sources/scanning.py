"""Scanning of a source's files: each is passed to the reader of its format, which returns its segments."""

import itertools
import logging
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from regions.grids import Grid
from verify.core.case_index import CaseIndex
from verify.core.credentials import redact_credentials, redact_url, redact_warnings
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.core.processes import can_fork
from verify.sources.cf.metadata import FileMetadata
from verify.sources.formats.detection import describe_unknown_format, detect_format, is_table
from verify.sources.formats.functions import SourceFunctionError, scan_function, scan_with_function
from verify.sources.formats.grib.identities import resolve_identities
from verify.sources.formats.netcdf import open_netcdf_metadata
from verify.sources.formats.zarr import read_zarr_metadata
from verify.sources.layout import scan_metadata
from verify.sources.limits import check_metadata_sizes
from verify.sources.origin import Origin, UnreadableFileError, make_unreadable_error
from verify.sources.point_order import is_same_grid
from verify.sources.scan_cache import ScanCache
from verify.sources.scan_request import ScanRequest
from verify.sources.segment_reader import SegmentReader
from verify.sources.segments import ScanResult

# With fewer files for each process, starting the processes takes longer than the scan.
FILES_PER_PROCESS, MAX_PROCESSES = 200, 8

FILE_SKIPPED = DiagnosticType(
    "unreadable_file_skipped", "skipped", "{file} of {source} is skipped: it cannot be read ({cause})"
)

logger = logging.getLogger(__name__)
_workers = ContextVar("workers", default=1)


@contextmanager
def set_scan_workers(workers: int) -> Iterator[None]:
    """Allow sources that are opened inside the block to scan their files in `workers` processes."""
    token = _workers.set(workers)
    try:
        # Each netCDF file behind a user's dataset holds a chunk cache of many megabytes while it is open.
        with xr.set_options(file_cache_maxsize=8):
            yield
    finally:
        _workers.reset(token)


def scan_locations(
    locations: list[str | xr.Dataset | FileMetadata], request: ScanRequest
) -> Iterator[ScanResult]:
    for dataset in (location for location in locations if not isinstance(location, str)):
        yield _scan_within_limits(
            dataset if isinstance(dataset, FileMetadata) else FileMetadata.from_dataset(dataset),
            Origin(f'the dataset given as "{request.name}"', "memory"),
            request,
        )
    paths = [location for location in locations if isinstance(location, str)]
    if request.source.function is not None:
        yield from () if paths else scan_function(request)
        for path in paths:
            try:
                yield from scan_with_function(path, request)
            except SourceFunctionError as error:
                yield _skip_file(UnreadableFileError(path, error.cause), request)
        return
    stores = [path for path in paths if "://" in path or Path(path).is_dir()]
    tables = [path for path in paths if is_table(path)]
    if tables:
        from verify.sources.formats.tables.scanning import scan_tables

        # Tables are scanned together, because their stations form one list.
        yield scan_tables(tables, request, partial(_skip_file, request=request))
    for store in stores:
        yield _scan_location(store, request)
    scanned_paths = {*stores, *tables}
    if files := [path for path in paths if path not in scanned_paths]:
        yield from _scan_files(files, request)


def _scan_files(paths: list[str], request: ScanRequest) -> list[ScanResult]:
    cache = ScanCache(request)
    scans = {path: cache.get_scan(path) for path in paths}
    uncached_paths = [path for path, scan in scans.items() if scan is None]
    logger.debug(
        "%s: %d of %d files are not in the scan cache", request.name, len(uncached_paths), len(paths)
    )
    grids: list[Grid] = []
    try:
        for path, scan in zip(uncached_paths, _iter_scans(uncached_paths, request), strict=True):
            scan.segments = [
                replace(segment, grid=_deduplicate_grid(segment.grid, grids)) for segment in scan.segments
            ]
            scans[path] = scan
            if scan.variable_names:  # a skipped file may be only temporarily inaccessible
                cache.add_scan(path, scan)
    finally:
        cache.save_cache()
    return resolve_identities([scan for scan in scans.values() if scan], request)


def _deduplicate_grid(grid: Grid, known_grids: list[Grid]) -> Grid:
    """Return an equal grid from `known_grids` if there is one, so that files share a single copy."""
    for other in known_grids[-8:]:
        if is_same_grid(grid, other, exactly=True):
            return other
    known_grids.append(grid)
    return grid


def _iter_scans(paths: list[str], request: ScanRequest) -> Iterator[ScanResult]:
    process_count = min(len(paths) // FILES_PER_PROCESS, MAX_PROCESSES, _workers.get())
    if process_count < 2 or not can_fork():
        yield from (_scan_location(path, request) for path in paths)
        return
    worker_request = replace(request, source=request.source.model_copy(update={"path": []}))
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(partial(_scan_location, request=worker_request), paths, chunksize=25)


def _scan_location(location: str, request: ScanRequest) -> ScanResult:
    secrets = request.source.secrets
    origin = Origin(redact_url(location), "netcdf", location)
    try:
        try:
            with redact_warnings() if origin.label != location else nullcontext():
                scan = _scan_by_format(origin, request)
        except InputError:
            raise
        except Exception as error:  # each library and file system raises different exception types
            raise make_unreadable_error(origin.label, error, secrets) from None
        if request.source.skip_unreadable and scan.origin.format != "zarr":
            _read_all_values(scan)
    except UnreadableFileError as error:
        if "://" in location:  # an unreachable URL is not a corrupt file
            raise
        return _skip_file(error, request)
    return scan


def _skip_file(error: UnreadableFileError, request: ScanRequest) -> ScanResult:
    """Return an empty scan result with a diagnostic if `skip_unreadable` is set, and otherwise raise."""
    if not request.source.skip_unreadable:
        raise InputError(
            f"{error} To continue without the file, add  skip_unreadable: true  under {request.name}."
        ) from None
    diagnostic = FILE_SKIPPED.make_diagnostic(
        "", file=redact_credentials(error.label), source=request.name, cause=redact_credentials(error.cause)
    )
    return ScanResult(Origin(error.label, "memory"), notes=[diagnostic])


def _scan_by_format(origin: Origin, request: ScanRequest) -> ScanResult:
    path = origin.path or ""
    file_format = detect_format(path)
    if file_format == "zarr":
        origin = replace(origin, format="zarr")
        return _scan_within_limits(read_zarr_metadata(origin, request.source), origin, request)
    if file_format == "grib":
        from verify.sources.formats.grib.scanning import scan_grib

        return scan_grib(replace(origin, format="grib"), request)
    if file_format is None:
        from verify.sources.formats.radar_images import read_image_metadata

        if (image := read_image_metadata(path)) is None:
            raise ValueError(describe_unknown_format(path))
        return _scan_within_limits(image, origin, request)
    with open_netcdf_metadata(path) as metadata:
        if metadata.variables or metadata.groups:
            return _scan_within_limits(metadata, origin, request)
    from verify.sources.formats.radar import read_radar_metadata

    composite = read_radar_metadata(path)
    if composite is None:
        raise ValueError("the file has no variables, and is not an ODIM or KNMI composite")
    return _scan_within_limits(composite, origin, request)


def _scan_within_limits(metadata: FileMetadata, origin: Origin, request: ScanRequest) -> ScanResult:
    for group in (metadata, *metadata.groups):
        check_metadata_sizes(group, request, origin.label)
    return scan_metadata(metadata, origin, request)


def _read_all_values(scan: ScanResult) -> None:
    """Read every value, because corrupt data are detected only then and cases are planned before the run."""
    for segment in scan.segments:
        reader, axes = (
            SegmentReader([segment]),
            [segment.coordinates[axis] for axis in ("init", "lead", "level")],
        )
        axis_chunks = [
            np.array_split(values, -(-len(values) // segment.get_chunk_size(axis)))
            for axis, values in zip(("init", "lead", "level"), axes, strict=True)
        ]
        for block_axes in itertools.product(*axis_chunks):
            reader.read(CaseIndex.from_product(*block_axes))
