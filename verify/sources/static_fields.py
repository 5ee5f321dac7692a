"""Reading of time-invariant fields: masks, terrain and weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from regions.grids import Grid
from verify.core.case_index import CaseIndex
from verify.core.credentials import redact_url
from verify.core.errors import InputError, format_list, suggest_alternative
from verify.core.fields import Field
from verify.kernels.validity import MAX_VALID_MAGNITUDE
from verify.recipe.sources import SourceConfig
from verify.sources.cf.grids import read_grid
from verify.sources.cf.metadata import FileMetadata
from verify.sources.cf.packing import Packing
from verify.sources.cf.roles import CoordinateRoles
from verify.sources.discovery import find_source_paths
from verify.sources.formats.detection import detect_format
from verify.sources.formats.netcdf import open_netcdf_metadata
from verify.sources.formats.zarr import read_zarr_metadata
from verify.sources.limits import check_declared_sizes
from verify.sources.opening import open_source
from verify.sources.origin import Origin, make_unreadable_error

NON_SPATIAL_ROLES = ("init", "lead", "time", "case", "member", "level")
# The names of a surface height or geopotential, in order of preference.
HEIGHT_NAMES = (
    *("surface_altitude", "surface_geopotential", "geopotential_at_surface", "orog", "orography"),
    *("hsurf", "elevation", "altitude", "z", "hgt"),
)


@dataclass(frozen=True, eq=False)
class StaticField:
    grid: Grid
    values: np.ndarray  # (point,), NaN where missing
    units: str | None
    origin: str  # its file and name, for messages


@dataclass(frozen=True)
class StaticCandidate:
    """A variable of a file that can be read as a static field."""

    name: str
    standard_name: str
    # Returns the grid, the units, and the values at the first and last index of any non-spatial dimensions.
    read: Callable[[], tuple[Grid, str | None, np.ndarray, np.ndarray]]


def read_static_field(
    locations: Sequence[Any], name: str | None, key: str, default_names: Sequence[str] = ()
) -> StaticField:
    """Read one static field from the first of `locations` that has it.

    Args:
        locations: Paths, glob patterns or datasets.
        name: The variable to read, or None to choose it by `default_names`.
        key: The recipe key that sets `name`, for error messages.
        default_names: Names or standard names in order of preference. If there are none, the file must
            have exactly one field.
    """
    labels, available_names = [], []
    for pattern in locations:
        for location in find_source_paths(pattern, key) if isinstance(pattern, str) else [pattern]:
            labels.append(redact_url(location) if isinstance(location, str) else "a dataset")
            with _open_candidates(location, labels[-1], key) as candidates:
                available_names += [candidate.name for candidate in candidates]
                if name is not None or not default_names:
                    matches = [candidate for candidate in candidates if name in (candidate.name, None)]
                else:
                    matches = [
                        candidate
                        for default_name in default_names
                        for candidate in candidates
                        if default_name in (candidate.name.lower(), candidate.standard_name)
                    ][:1]
                if len(matches) == 1:
                    return _read_candidate(matches[0], f'{labels[-1]}: "{matches[0].name}"')
    if name is not None:
        raise InputError(
            f'{format_list(labels)}: no field "{name}". {suggest_alternative(name, available_names)}'
        )
    raise InputError(
        f"{format_list(labels)}: contains {format_list(available_names)}. Choose one with  {key}: NAME."
    )


def _read_candidate(candidate: StaticCandidate, origin: str) -> StaticField:
    try:
        grid, units, first, last = candidate.read()
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    if not np.array_equal(first, last, equal_nan=True):
        raise InputError(f"{origin} changes with time, level or member. Save a single field to a file.")
    return StaticField(grid, np.where(np.abs(first) < MAX_VALID_MAGNITUDE, first, np.nan), units, origin)


@contextmanager
def _open_candidates(location: str | xr.Dataset, label: str, key: str) -> Iterator[list[StaticCandidate]]:
    if isinstance(location, xr.Dataset):
        yield _list_candidates(FileMetadata.from_dataset(location), from_file=False)
        return
    source = SourceConfig.model_validate({"path": location})
    try:
        file_format = detect_format(location)
        if file_format == "grib":
            fields = open_source(key, source, None, is_truth=True).fields
            yield [
                StaticCandidate(name, "", partial(_read_from_field, field)) for name, field in fields.items()
            ]
        elif file_format == "zarr":
            yield _list_candidates(
                read_zarr_metadata(Origin(label, file_format, location), source), from_file=True
            )
        elif file_format == "netcdf":
            with open_netcdf_metadata(location) as metadata:
                yield _list_candidates(metadata, from_file=True)
        else:
            raise InputError(
                f"{label}: the format is not netCDF, Zarr or GRIB. Convert the file to one of them."
            )
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise make_unreadable_error(label, error) from None


def _read_from_field(field: Field) -> tuple[Grid, str | None, np.ndarray, np.ndarray]:
    cases = CaseIndex.from_product(field.inits, field.leads, field.levels)
    cases = cases[np.flatnonzero(field.reader.has_cases(cases))]
    first, last = (field.reader.read(cases[np.array([end])]) for end in (0, -1))
    return field.grid, field.units, first.values[first.rows[0, 0]], last.values[last.rows[0, 0]]


def _list_candidates(metadata: FileMetadata, *, from_file: bool) -> list[StaticCandidate]:
    roles = CoordinateRoles.from_metadata(metadata, {})
    return [
        StaticCandidate(
            name,
            metadata.variables[name].get_text_attribute("standard_name"),
            partial(_read_from_metadata, roles, name, from_file),
        )
        for name in roles.list_field_names()
    ]


def _read_from_metadata(
    roles: CoordinateRoles, name: str, from_file: bool
) -> tuple[Grid, str | None, np.ndarray, np.ndarray]:
    check_declared_sizes(roles, name, "the variable")
    variable = roles.metadata.variables[name]
    grid, spatial_dims = read_grid(
        roles,
        variable,
        [dim for dim in variable.dims if roles.get_role(dim) not in NON_SPATIAL_ROLES],
        "the source",
    )
    end_indices = {
        dim: np.array([0, size - 1][:size]) for dim, size in variable.sizes.items() if dim not in spatial_dims
    }
    raw = variable.select_indices(end_indices).values if end_indices else variable.values
    raw = raw.astype(np.uint8) if raw.dtype.kind == "b" else raw
    raw = raw.transpose([variable.dims.index(dim) for dim in (*end_indices, *spatial_dims)])
    values = (
        Packing.from_variable(replace(variable, dtype=raw.dtype), from_file)
        .decode_values(raw)
        .reshape(-1, np.prod(grid.shape))
    )
    return grid, variable.get_text_attribute("units") or None, values[0], values[-1]
