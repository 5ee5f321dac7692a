"""Mapping of a variable's dimensions to segments on the axes init, lead, level and member."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import xarray as xr

from verify.core.accumulation import SINCE_INIT
from verify.core.case_index import NO_LEVEL
from verify.core.conventions import read_convention
from verify.core.diagnostics import DiagnosticType, collect_diagnostics
from verify.core.errors import InputError, format_list
from verify.core.units import integrate_rate_units
from verify.core.variable_names import ECMWF_TOTALS
from verify.recipe.climatology import StoredClimatologyConfig
from verify.sources.cf import expver
from verify.sources.cf.climatology_calendar import assign_reference_dates
from verify.sources.cf.grids import read_grid
from verify.sources.cf.heights import read_height
from verify.sources.cf.metadata import FileMetadata, VariableMetadata
from verify.sources.cf.packing import Packing
from verify.sources.cf.roles import CoordinateRoles, get_pressure_scale
from verify.sources.cf.time_coordinates import TimeCoordinates, read_time_coordinates
from verify.sources.channel_cache import ChannelArray
from verify.sources.channels import VariableView, list_variable_views
from verify.sources.filenames import ConfiguredCoordinates, get_configured_coordinates
from verify.sources.model_outputs import restore_regular_grid, translate_model_output
from verify.sources.origin import Origin
from verify.sources.scan_request import ScanRequest
from verify.sources.segments import FileSegment, ScanResult
from verify.sources.stored_arrays import StoredArray

WRF_TOTALS = ("RAINC", "RAINNC", "RAINSH", "SNOWNC", "GRAUPELNC", "HAILNC")
WRF_WINDS = ("U", "V", "U10", "V10")
PRELIMINARY_ERA5_USED = DiagnosticType(
    "preliminary_era5_used",
    "converted",
    "{source}: preliminary ERA5 (expver 5) is used where the final is missing",
)
ECMWF_TOTAL_ASSUMED = DiagnosticType(
    "ecmwf_total_assumed",
    "converted",
    "{source}: ECMWF's totals run from the start, unless the key accumulation says otherwise",
)
# The dimension of an axis, if it has one, and its values.
Axis = tuple[str | None, np.ndarray]


def scan_dataset(dataset: xr.Dataset, origin: Origin, request: ScanRequest) -> ScanResult:
    return scan_metadata(FileMetadata.from_dataset(dataset), origin, request)


def scan_metadata(metadata: FileMetadata, origin: Origin, request: ScanRequest) -> ScanResult:
    """Return the segments of every requested variable in `metadata` and its groups."""
    scan = ScanResult(origin)
    for group in (metadata, *metadata.groups):
        _scan_group(group, scan, request)
    return scan


def list_variable_names(metadata: FileMetadata, request: ScanRequest) -> list[str]:
    """Return the names of the variables in `metadata`, after channels and levels in names are interpreted."""
    roles = CoordinateRoles.from_metadata(
        translate_model_output(metadata, request)[0], request.source.coordinates
    )
    return [view.name for view in list_variable_views(roles, request.source)]


def _scan_group(metadata: FileMetadata, scan: ScanResult, request: ScanRequest) -> None:
    source = request.source
    if isinstance(source, StoredClimatologyConfig):
        metadata = assign_reference_dates(metadata, source.coordinates)
    metadata, assumptions = translate_model_output(metadata, request)
    scan.notes += assumptions
    sizes = {dim: size for variable in metadata.variables.values() for dim, size in variable.sizes.items()}
    roles = CoordinateRoles.from_metadata(metadata, source.coordinates)
    views = list_variable_views(roles, source)
    scan.variable_names = list(dict.fromkeys([*scan.variable_names, *(view.name for view in views)]))
    scan.level_labels += [label for view in views if view.levels for label in view.labels]
    scan.level_arrays |= {
        view.array_name: view.name for view in views if view.levels and not view.channel_dim
    }
    scan.used_keys += [
        key for key in (*source.select, *source.coordinates) if key in sizes or key in metadata.variables
    ]
    views = [view for view in views if request.is_requested(view.name)]
    open_array = cache(partial(_open_shared_array, metadata, views))
    roles = replace(roles, metadata=replace(metadata, open_array=open_array))
    for view in views:
        stored = metadata.variables[view.array_name]
        try:
            selection = _resolve_selection(metadata, stored, source.select)
            if selection is not None and all(stored.sizes.values()):
                selection |= view.selection
                with collect_diagnostics() as diagnostics:
                    _add_segments(
                        scan,
                        roles.select_indices(selection) if selection else roles,
                        view,
                        selection,
                        request,
                    )
                # In a file with groups, the view's name is qualified and the variable's own name is not.
                scan.notes += [replace(diagnostic, variable=view.name) for diagnostic in diagnostics]
        except InputError as error:
            scan.errors[view.name] = error


def _open_shared_array(metadata: FileMetadata, views: list[VariableView], name: str) -> StoredArray:
    """Open the array `name`, with a cache if several of `views` read the same chunks."""
    array, stored = metadata.open_array(name), metadata.variables[name]
    views = [view for view in views if view.array_name == name]
    dim = views[0].channel_dim
    if dim is None or len(views) == 1 or array.get_chunk_size(dim) == 1:
        return array
    channels = np.sort(np.concatenate([view.selection[dim] for view in views]))
    return ChannelArray(array, stored.sizes, stored.dtype.itemsize, dim, channels)


def _resolve_selection(
    metadata: FileMetadata, field: VariableMetadata, select: dict[str, list[str]]
) -> dict[str, np.ndarray] | None:
    """Return the indices by dimension that `select` matches, or None if it excludes the whole file."""
    selection = {}
    for name, requested in select.items():
        variable = metadata.variables.get(name)
        if variable is None and name in field.sizes:
            variable = VariableMetadata.from_values(name, (name,), np.arange(field.sizes[name]))
        if variable is None or len(variable.dims) > 1 or not variable.sizes.keys() <= field.sizes.keys():
            continue
        matches = np.isin(variable.read_labels(), requested)
        if variable.dtype.kind in "fiu":
            numbers = [float(text) for text in requested if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text)]
            matches = np.asarray(
                np.isclose(variable.read_floats()[..., None], numbers, rtol=1e-6, atol=0).any(-1)
            )
        if not matches.any():
            if matches.size == 1:  # the source has one file for each value
                return None
            raise InputError(
                f"select: {name} has no value {format_list(requested)}. "
                f"Choose from: {format_list(variable.read_labels())}."
            )
        if variable.dims:
            selection[variable.dims[0]] = np.flatnonzero(matches)
    return selection


def _add_segments(
    scan: ScanResult,
    roles: CoordinateRoles,
    view: VariableView,
    selection: dict[str, np.ndarray],
    request: ScanRequest,
) -> None:
    """Interpret the coordinates of `view`, and append its segments to `scan`."""
    origin, metadata, name, field = scan.origin, roles.metadata, view.name, view.get_field(roles)
    coordinates, configured = (
        roles.get_coordinates(field),
        get_configured_coordinates(origin.path, request.source),
    )
    times = read_time_coordinates(roles, field, configured, origin.path, request)
    other_axes = {
        "level": (view.channel_dim, np.array(view.levels))
        if view.levels
        else _read_levels(coordinates, configured),
        "member": _read_members(field, coordinates, roles, configured),
    }
    assigned_dims = times.dims | {dim for dim, _ in other_axes.values()}
    array, packing = (
        metadata.open_array(view.array_name),
        Packing.from_variable(field, from_file=origin.format != "memory"),
    )
    if request.source.unwritten:
        packing = packing.apply_unwritten_config(request.source.unwritten)
    versions = metadata.variables.get(expver.EXPVER_DIM)
    if (
        versions
        and field.sizes.get(expver.EXPVER_DIM) == 2
        and expver.EXPVER_DIM not in assigned_dims
        and versions.read_labels().tolist() == ["1", "5"]
    ):
        array, assigned_dims = (
            expver.ExpverMergedArray(array, packing.missing_codes),
            assigned_dims | {expver.EXPVER_DIM},
        )
        PRELIMINARY_ERA5_USED.record_diagnostic(name, source=request.name)
    grid, space_dims = read_grid(
        roles, field, [dim for dim in field.dims if dim not in assigned_dims], request.name
    )
    is_wrf = "SIMULATION_START_DATE" in metadata.attrs
    if is_wrf and name in WRF_TOTALS and metadata.attrs.get("BUCKET_MM", 0) > 0:
        raise InputError(
            f"WRF moves the total into the bucket counter I_{name} at {metadata.attrs['BUCKET_MM']:g} mm. "
            "Combine the two variables first."
        )
    is_total = is_wrf and name in WRF_TOTALS
    if not request.is_truth and times.period.length is None and _is_ecmwf_total(metadata, field, coordinates):
        is_total = True
        ECMWF_TOTAL_ASSUMED.record_diagnostic(name, source=request.name)
    units = field.get_text_attribute("units") or None
    is_ecmwf = metadata.attrs.get("GRIB_centre") == "ecmf" or "grib_to_netcdf" in str(
        metadata.attrs.get("history")
    )
    template = FileSegment(
        origin,
        name,
        array,
        {},
        {},
        space_dims,
        restore_regular_grid(grid, space_dims),
        packing,
        integrate_rate_units(units) if field.get_text_attribute("GRIB_stepType") == "accum" else units,
        accumulation_period=SINCE_INIT if is_total else None,
        cell_method=times.period.method,
        grid_relative=True if is_wrf and name in WRF_WINDS else _is_grid_relative(field),
        height=None if view.levels else read_height(roles, field),
        convention=read_convention(name, field.attrs, is_ecmwf=is_ecmwf),
        chunk_files=metadata.chunk_files(view.array_name) if metadata.chunk_files else None,
    )
    scan.segments += [
        part
        for segment in _split_segments(template, field, times, other_axes, selection)
        for part in segment.split_duplicates()
    ]


def _is_ecmwf_total(
    metadata: FileMetadata, field: VariableMetadata, coordinates: dict[str, list[VariableMetadata]]
) -> bool:
    """Return whether `field` is an ECMWF total since the initial time. cfgrib discards the step range."""
    is_forecast = field.get_text_attribute("GRIB_dataType") in ("fc", "cf", "pf") and "lead" in coordinates
    is_ecmwf = metadata.attrs.get("GRIB_centre") == "ecmf"
    return is_ecmwf and is_forecast and field.get_text_attribute("GRIB_shortName") in ECMWF_TOTALS


def _is_grid_relative(field: VariableMetadata) -> bool | None:
    if "GRIB_uvRelativeToGrid" in field.attrs:
        return bool(int(field.attrs["GRIB_uvRelativeToGrid"]))
    name = field.get_text_attribute("standard_name")
    if name in ("x_wind", "y_wind", "grid_eastward_wind", "grid_northward_wind"):
        return True
    return False if name in ("eastward_wind", "northward_wind") else None


def _read_members(
    field: VariableMetadata,
    coordinates: dict[str, list[VariableMetadata]],
    roles: CoordinateRoles,
    configured: ConfiguredCoordinates,
) -> Axis:
    dim = next((dim for dim in field.dims if roles.get_role(dim) == "member"), None)
    variable = next(
        (variable for variable in coordinates.get("member", []) if dim is None or variable.dims), None
    )
    if variable is not None:
        dim, labels = next(iter(variable.dims), None), variable.read_labels().reshape(-1)
    else:
        labels = np.arange(field.sizes[dim] if dim else 1).astype(str)
    if configured.member is not None:
        labels = np.array(
            [f"{configured.member}-{label}" if len(labels) > 1 else configured.member for label in labels]
        )
    return dim, labels


def _read_levels(coordinates: dict[str, list[VariableMetadata]], configured: ConfiguredCoordinates) -> Axis:
    if "level" not in coordinates:
        return None, np.array([NO_LEVEL if configured.level is None else configured.level])
    variable = coordinates["level"][0]
    values = variable.read_floats().reshape(-1)
    scale = get_pressure_scale(variable) or (
        0.01 if values.max() > 1100 else 1
    )  # no pressure in hPa is as high
    return next(iter(variable.dims), None), np.round(values * scale, 4)


def _split_segments(
    template: FileSegment,
    field: VariableMetadata,
    times: TimeCoordinates,
    other_axes: dict[str, Axis],
    selection: dict[str, np.ndarray],
) -> Iterator[FileSegment]:
    """Split `template` into segments whose four axes vary independently."""
    length = times.period.length
    arrays = [times.init, times.lead, np.zeros_like(times.lead) if length is None else length]
    # A lagged ensemble has an initial time for each member.
    shared_dims = {dim for dim, _ in other_axes.values()} & times.dims
    for (inits, leads, lengths), (init_dim, lead_dim), fixed in _separate_time_axes(
        arrays, field, times.dims, shared_dims, {}
    ):
        axes = {"init": (init_dim, inits), "lead": (lead_dim, leads)}
        for axis, (dim, values) in other_axes.items():
            axes[axis] = (None, values[[fixed[dim]]]) if dim in fixed else (dim, values)
        fixed_indices = {
            dim: selection[dim][[index]] if dim in selection else np.array([index])
            for dim, index in fixed.items()
        }
        segment = replace(
            template,
            coordinates={axis: values for axis, (_, values) in axes.items()},
            dims={axis: dim for axis, (dim, _) in axes.items() if dim},
            array_indices=selection | fixed_indices,
        )
        time_axis = "lead" if len(inits) == 1 or len(np.unique(lengths[0])) > 1 else "init"
        for period in np.unique(lengths):
            part = segment if length is None else replace(segment, accumulation_period=period)
            if trimmed := _select_times(
                part, time_axis, (lengths[0] if time_axis == "lead" else lengths[:, 0]) == period
            ):
                yield trimmed


def _select_times(segment: FileSegment, time_axis: str, is_chosen: np.ndarray) -> FileSegment | None:
    """Restrict `segment` to `is_chosen` along `time_axis`, and drop missing initial times and lead times."""
    for axis in ("init", "lead"):
        is_selected = ~np.isnat(segment.coordinates[axis]) & (is_chosen if axis == time_axis else True)
        if not is_selected.any():
            return None
        segment = segment if is_selected.all() else segment.select_indices(axis, np.flatnonzero(is_selected))
    return segment


def _separate_time_axes(
    arrays: list[np.ndarray],
    field: VariableMetadata,
    free_dims: set[str],
    shared_dims: set[str | None],
    fixed: dict[str, int],
) -> Iterator[tuple[list[np.ndarray], list[str | None], dict[str, int]]]:
    """Iterate over dimensions until the initial time and the lead time each vary along at most one.

    Yields:
        The initial times, the lead times and the accumulation periods of shape (init, lead); the
            dimensions of the initial time and the lead time; and the index along each dimension that was
            iterated over.
    """
    dims = [dim for dim in field.dims if dim in free_dims]

    def is_varying(array: np.ndarray, dim: str) -> bool:
        axis, codes = field.dims.index(dim), array.view(np.int64)
        return array.shape[axis] > 1 and bool((codes != codes.take([0], axis)).any())

    init_dims, lead_dims, period_dims = ([dim for dim in dims if is_varying(array, dim)] for array in arrays)
    coupled_dims = [dim for dim in dims if dim in shared_dims or (dim in init_dims) == (dim in lead_dims)]
    coupled_dims = coupled_dims or init_dims[:-1] or lead_dims[:-1] or period_dims[1:]
    if coupled_dims:
        dim = min(coupled_dims, key=field.sizes.__getitem__)
        axis = field.dims.index(dim)
        for index in range(field.sizes[dim]):
            parts = [array.take([index], axis) if array.shape[axis] > 1 else array for array in arrays]
            yield from _separate_time_axes(parts, field, free_dims - {dim}, shared_dims, fixed | {dim: index})
        return

    def extract_vector(array: np.ndarray, vector_dims: list[str]) -> np.ndarray:
        return array[tuple(slice(None) if dim in vector_dims else 0 for dim in field.dims)].reshape(-1)

    inits, leads, lengths = (
        extract_vector(arrays[0], init_dims),
        extract_vector(arrays[1], lead_dims),
        extract_vector(arrays[2], period_dims),
    )
    lengths = np.broadcast_to(
        lengths if period_dims == lead_dims else lengths[:, None], (len(inits), len(leads))
    )
    yield [inits, leads, lengths], [next(iter(init_dims), None), next(iter(lead_dims), None)], fixed
