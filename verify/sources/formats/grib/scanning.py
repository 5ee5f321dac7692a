"""Scanning of the message headers of a GRIB file into file segments, without decoding values."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from verify.core.accumulation import CellMethod
from verify.core.conventions import Convention, infer_grib_convention
from verify.core.errors import InputError
from verify.core.variable_names import infer_height_from_name
from verify.core.vertical import Height
from verify.sources.cf.metadata import VariableMetadata
from verify.sources.cf.packing import Packing
from verify.sources.filenames import ConfiguredCoordinates, get_configured_coordinates
from verify.sources.formats.grib.arrays import AXES, MISSING_VALUE, GribArray
from verify.sources.formats.grib.framing import ByteRanges, iter_fields, open_grib, read_message_bytes
from verify.sources.formats.grib.grids import GribGrid, read_grib_grid
from verify.sources.formats.grib.messages import GribMessage, open_message
from verify.sources.formats.grib.parameters import GribParameter, read_parameter
from verify.sources.formats.grib.products import MemberType, Product, read_member, read_product
from verify.sources.formats.grib.steps import CELL_METHOD_BY_STEP_TYPE, apply_configured_times, read_timing
from verify.sources.origin import Origin
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import FileSegment, ScanResult


@dataclass(frozen=True)
class SegmentKey:
    """The properties that all fields of one segment share."""

    parameter: GribParameter  # with the level set to 0
    accumulation_period: np.timedelta64 | None
    method: CellMethod
    grid: str  # the checksum of the grid definition
    grid_relative: bool
    product: Product
    member_type: MemberType
    convention: Convention

    @property
    def name(self) -> str:
        return self.product.qualify_name(self.parameter.name)


@dataclass(frozen=True)
class GribRecord:
    """The coordinates of one field, and its location in the file."""

    coordinates: tuple[Any, ...]  # in the order of AXES
    byte_ranges: ByteRanges


_grid_cache: dict[str, GribGrid] = {}  # by the checksum of the grid definition


def scan_grib(origin: Origin, request: ScanRequest) -> ScanResult:
    """Return the segments of the requested variables. An error in one variable is recorded, not raised."""
    assert origin.path
    scan, names, records = ScanResult(origin), dict[str, None](), defaultdict(list)
    with open_grib(origin.path) as file:
        for byte_ranges, headers in iter_fields(file):
            with open_message(headers) as message:
                parameter, product = read_parameter(message), read_product(message)
                name = product.qualify_name(parameter.name)
                names[name] = None
                if not _is_selected(message, request, scan):
                    continue
                if not _is_possibly_requested(parameter.name, product, request):
                    continue
                try:
                    configured = get_configured_coordinates(origin.path, request.source)
                    key, coordinates = _read_key_and_coordinates(
                        message, parameter, product, configured, request
                    )
                    if key.grid not in _grid_cache:
                        # ecCodes lists the points of a grid only for a message that has its values.
                        with open_message(read_message_bytes(file, byte_ranges)) as full_message:
                            _grid_cache[key.grid] = read_grib_grid(full_message)
                    records[key].append(GribRecord(coordinates, byte_ranges))
                except InputError as error:
                    scan.errors[name] = error
    if not names:
        raise ValueError("the file contains no GRIB message")
    for key, group in _disambiguate_cell_methods(records).items():
        scan.segments += [
            _build_segment(origin, key, complete_group)
            for complete_group in _split_into_complete_groups(group)
        ]
    scan.variable_names = list(names | dict.fromkeys(segment.name for segment in scan.segments))
    return scan


def _disambiguate_cell_methods(
    records: dict[SegmentKey, list[GribRecord]],
) -> dict[SegmentKey, list[GribRecord]]:
    """Append the method to a field's name where a method of higher precedence has the same coordinates.

    GFS has prate both at an instant and as a mean, which is then called prate_mean.
    """
    precedence = [None, *CELL_METHOD_BY_STEP_TYPE.values()]
    coordinates: dict[tuple[str, CellMethod], set[tuple[Any, ...]]] = defaultdict(set)
    for key, group in records.items():
        coordinates[key.name, key.method].update(record.coordinates for record in group)
    disambiguated = {}
    for key, group in records.items():
        key_coordinates = coordinates[key.name, key.method]
        if any(
            key_coordinates & coordinates[key.name, other]
            for other in precedence[: precedence.index(key.method)]
        ):
            name = f"{key.parameter.name}_{key.method}"
            key = replace(key, parameter=replace(key.parameter, name=name))
        disambiguated[key] = group
    return disambiguated


def _is_possibly_requested(variable: str, product: Product, request: ScanRequest) -> bool:
    """Return whether any name that the field can have after disambiguation is requested."""
    names = [
        variable,
        *(f"{variable}_{suffix}" for suffix in (*CELL_METHOD_BY_STEP_TYPE.values(), "deterministic")),
    ]
    if product.suffix:
        names += [product.qualify_name(name) for name in names]
    return any(map(request.is_requested, names))


def _is_selected(message: GribMessage, request: ScanRequest, scan: ScanResult) -> bool:
    """Return whether `message` passes the `select` key, and record in `scan` the keys that it has."""
    for key, selected_values in request.source.select.items():
        value = message.read_key(key, str)
        if value is not None and key not in scan.used_keys:
            scan.used_keys.append(key)
        if value is not None and value not in selected_values:
            return False
    return True


def _read_key_and_coordinates(
    message: GribMessage,
    parameter: GribParameter,
    product: Product,
    configured: ConfiguredCoordinates,
    request: ScanRequest,
) -> tuple[SegmentKey, tuple[Any, ...]]:
    timing = read_timing(message, parameter)
    init, lead = apply_configured_times(timing, configured, request)
    member_type, number = read_member(message)
    key = SegmentKey(
        replace(parameter, level=0, units=product.units or timing.units),
        timing.accumulation_period,
        timing.method,
        message.get_key("md5GridSection", str),
        bool(message.get_key("uvRelativeToGrid")),
        product,
        "member" if configured.member or product.suffix else member_type,
        infer_grib_convention(product.qualify_name(parameter.name), message.get_key("centre")),
    )
    return key, (init, lead, parameter.level, configured.member or str(number))


def _split_into_complete_groups(records: list[GribRecord]) -> Iterator[list[GribRecord]]:
    """Yield groups of records that each contain every combination of their coordinates exactly once."""
    counts = [len({record.coordinates[axis] for record in records}) for axis in range(len(AXES))]
    if math.prod(counts) == len(records) == len({record.coordinates for record in records}):
        yield records
    elif max(counts) == 1:  # duplicates of one field, which the segment reader compares
        yield from ([record] for record in records)
    else:
        axis = next(axis for axis, count in enumerate(counts) if count > 1)
        groups = defaultdict(list)
        for record in records:
            groups[record.coordinates[axis]].append(record)
        for group in groups.values():
            yield from _split_into_complete_groups(group)


@cache
def _build_packing(parameter: GribParameter) -> Packing:
    attrs: dict[str, Any] = {
        "_FillValue": MISSING_VALUE,
        "missing_value": parameter.missing_codes,
        "units": parameter.units,
    }
    attrs |= {} if parameter.no_echo_code is None else {"_Undetect": parameter.no_echo_code}
    return Packing.from_variable(
        VariableMetadata.from_values(parameter.name, (), np.float32(0), **attrs), from_file=True
    )


def _build_segment(origin: Origin, key: SegmentKey, records: list[GribRecord]) -> FileSegment:
    assert origin.path
    positions = [
        {
            value: position
            for position, value in enumerate(dict.fromkeys(record.coordinates[axis] for record in records))
        }
        for axis in range(len(AXES))
    ]
    byte_range_array = np.empty([len(axis_positions) for axis_positions in positions], object)
    for record in records:
        byte_range_array[
            tuple(
                axis_positions[value]
                for axis_positions, value in zip(positions, record.coordinates, strict=True)
            )
        ] = record.byte_ranges
    parameter, grib_grid = key.parameter, _grid_cache[key.grid]
    height_metres = infer_height_from_name(parameter.name)
    return FileSegment(
        origin,
        key.name,
        GribArray(
            origin.path,
            byte_range_array,
            grib_grid.stored_dims,
            grib_grid.has_alternating_rows,
            parameter.name,
            key.product,
            key.member_type,
        ),
        {axis: np.array(list(axis_positions)) for axis, axis_positions in zip(AXES, positions, strict=True)},
        {axis: axis for axis, size in zip(AXES, byte_range_array.shape, strict=True) if size > 1},
        grib_grid.dims,
        grib_grid.grid,
        _build_packing(parameter),
        parameter.units,
        accumulation_period=key.accumulation_period,
        cell_method=key.method,
        grid_relative=key.grid_relative,
        convention=key.convention,
        height=None if height_metres is None else Height(height_metres),
    )
