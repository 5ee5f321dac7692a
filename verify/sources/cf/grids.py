"""Construction of a variable's grid or point list from its CF coordinates and grid mapping."""

from dataclasses import replace

import numpy as np

from regions.errors import RegionError
from regions.grids import DEGREE_TOLERANCE, Grid, LatLonGrid, PointGrid, ProjectedGrid
from regions.sphere import compute_norms, to_unit_vectors
from verify.core.errors import InputError, format_list
from verify.core.units import get_metres_per_unit
from verify.sources.cf.metadata import VariableMetadata, broadcast_to_dims
from verify.sources.cf.roles import CoordinateRoles

FALSE_ORIGIN_KEYS, EARTH_CIRCUMFERENCE_METRES = ("false_easting", "false_northing"), 4e7
# How many rows and columns of a grid are sampled to check its grid mapping.
SAMPLE_COUNT = 16
MAX_ROUNDING_DEGREES = 0.1
# Rows sort before columns.
AXIS_ORDER = {"y": -1, "latitude": -1, "x": 1, "longitude": 1}


def _drop_non_spatial_dims(variable: VariableMetadata, dims: list[str]) -> VariableMetadata:
    """Drop the non-spatial dimensions of a latitude or longitude, which WRF repeats for every time."""
    if set(variable.dims) <= set(dims):
        return variable
    values = variable.read_floats()
    first = values[tuple(slice(None) if dim in dims else slice(1) for dim in variable.dims)]
    if not np.allclose(values, first, rtol=0, atol=DEGREE_TOLERANCE, equal_nan=True):
        varying_dims = [dim for dim in variable.dims if dim not in dims]
        raise InputError(
            f'the grid moves: "{variable.name}" changes along {format_list(varying_dims)}. '
            "Scores need fixed locations, so regrid the variable, "
            f"or choose one index with  select: {{{varying_dims[0]}: 0}}."
        )
    spatial_dims = tuple(dim for dim in variable.dims if dim in dims)
    return VariableMetadata.from_values(
        variable.name,
        spatial_dims,
        first.reshape([variable.sizes[dim] for dim in spatial_dims]),
        units=variable.get_text_attribute("units"),
    )


def _read_degrees(variable: VariableMetadata) -> np.ndarray:
    return (
        np.rad2deg(variable.read_floats())
        if variable.get_text_attribute("units").startswith("radian")
        else variable.read_floats()
    )


def read_grid(
    roles: CoordinateRoles, field: VariableMetadata, candidate_dims: list[str], source: str
) -> tuple[Grid, tuple[str, ...]]:
    """Return the grid that `candidate_dims` of `field` span, and its dimensions with rows before columns."""
    coordinates = {role: candidates[0] for role, candidates in roles.get_coordinates(field).items()}
    spatial = {dim for role in AXIS_ORDER if role in coordinates for dim in coordinates[role].dims}
    spatial |= {dim for dim in candidate_dims if roles.get_role(dim) in ("y", "x")}
    dims = [dim for dim in candidate_dims if field.sizes[dim] > 1 or dim in spatial]
    lat, lon = coordinates.get("latitude"), coordinates.get("longitude")
    if dims and lat and lon and not lat.dims and not lon.dims:  # a scalar location, such as a radar site
        lat = lon = None
    if spatial and (unknown_dims := [dim for dim in dims if dim not in spatial]):
        raise _make_unknown_dimension_error(roles, unknown_dims, source)

    dim_roles = {dim: roles.get_role(dim) for dim in dims}
    dim_roles |= {
        coordinates[role].dims[0]: role
        for role in ("y", "x")
        if role in coordinates and len(coordinates[role].dims) == 1
    }
    ordered = tuple(sorted(dims, key=lambda dim: AXIS_ORDER.get(dim_roles[dim] or "", 0)))
    shape = tuple(field.sizes[dim] for dim in ordered)

    def read_flattened(variable: VariableMetadata) -> np.ndarray:
        variable = _drop_non_spatial_dims(variable, dims)
        return np.broadcast_to(
            broadcast_to_dims(_read_degrees(variable), variable.dims, ordered), shape
        ).flatten()

    def read_positions() -> tuple[np.ndarray, np.ndarray] | None:
        return (read_flattened(lat), read_flattened(lon)) if lat and lon else None

    if lat and lon:
        lat, lon = _drop_non_spatial_dims(lat, dims), _drop_non_spatial_dims(lon, dims)
        if len(lat.dims) <= 1 and len(lon.dims) <= 1 and lat.dims != lon.dims:
            return LatLonGrid(
                _read_degrees(lat).reshape(-1), _read_degrees(lon).reshape(-1)
            ), lat.dims + lon.dims

    if [dim_roles[dim] for dim in ordered] == ["y", "x"]:
        axes = [
            coordinates[role]
            if role in coordinates and coordinates[role].dims == (dim,)
            else VariableMetadata.from_values(dim, (dim,), np.arange(size))
            for role, dim, size in zip("yx", ordered, shape, strict=True)
        ]
        mapping = _read_grid_mapping(roles, field)
        if mapping and mapping.get("grid_mapping_name") == "rotated_latitude_longitude":
            grid = ProjectedGrid(axes[0].read_floats(), axes[1].read_floats(), False, mapping)
            return _reconcile_positions(grid, read_positions()), ordered
        if mapping and mapping.get("grid_mapping_name") == "latitude_longitude" and not lat:
            return LatLonGrid(axes[0].read_floats(), axes[1].read_floats()), ordered
        scales = [get_metres_per_unit(axis.get_text_attribute("units")) for axis in axes]
        if all(scales) or not (lat and lon):
            y, x = (axis.read_floats() * (scale or 1) for axis, scale in zip(axes, scales, strict=True))
            mapping = mapping and _convert_origin_to_metres(mapping, scales[1] or 1)
            return _reconcile_positions(ProjectedGrid(y, x, all(scales), mapping), read_positions()), ordered
    if len(dims) > 1 and not (lat and lon):
        raise _make_unknown_dimension_error(roles, dims, source)

    area, elevation = (
        read_flattened(coordinates[role])
        if role in coordinates and set(coordinates[role].dims) == set(dims)
        else None
        for role in ("area", "elevation")
    )
    names = _read_station_names(roles, dims[0]) if len(dims) == 1 and area is None else None
    # Points that are numbered from 0 are a mesh or a reduced grid, not stations.
    if names is not None and lat and np.array_equal(names, np.arange(len(names)).astype(str)):
        names = None
    area = None if area is None else np.nan_to_num(area)
    lats, lons = read_positions() or (None, None)
    return PointGrid(shape or (1,), lats, lons, names, area, elevation if len(dims) < 2 else None), ordered


def _reconcile_positions(
    grid: ProjectedGrid, positions: tuple[np.ndarray, np.ndarray] | None
) -> ProjectedGrid:
    """Locate `grid` by the file's latitudes and longitudes, unless its grid mapping reproduces them."""
    if positions is None or (grid.has_projection and not _is_mapping_inconsistent(grid, *positions)):
        return grid
    return replace(grid, explicit_lat_lon=positions)


def _is_mapping_inconsistent(grid: ProjectedGrid, latitude: np.ndarray, longitude: np.ndarray) -> bool:
    """Return whether the positions differ from the grid mapping's by more than their rounding error."""
    row_count, column_count = grid.shape
    rows = np.linspace(0, row_count - 1, SAMPLE_COUNT).astype(int)[:, None, None]
    starts = np.linspace(0, max(column_count - 3, 0), SAMPLE_COUNT).astype(int)
    # Runs of three adjacent columns: (row, run, 3).
    rows, columns = np.broadcast_arrays(rows, (starts[:, None] + np.arange(3)).clip(max=column_count - 1))
    latitude, longitude = (values.reshape(grid.shape)[rows, columns] for values in (latitude, longitude))
    is_valid = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 720)
    if not is_valid.any() or not (latitude.any() or longitude.any()):
        return False  # the coordinates were never written
    try:
        mapped = np.array(grid.to_lat_lon(grid.y[rows], grid.x[columns]))
    except RegionError:
        return True
    if not np.isfinite(mapped[:, is_valid]).all():
        return True
    mapped_vectors, listed_vectors = (
        to_unit_vectors(*np.where(is_valid, angles, np.nan)) for angles in (mapped, [latitude, longitude])
    )
    residuals = mapped_vectors - listed_vectors
    # A wrong mapping gives smooth residuals, so their second difference measures the rounding alone.
    rounding = np.nan_to_num(compute_norms(np.diff(residuals, 2, axis=2))).max() if column_count > 2 else 0
    tolerance = min(rounding, np.deg2rad(MAX_ROUNDING_DEGREES)) + np.deg2rad(DEGREE_TOLERANCE)
    return bool(np.nanmax(compute_norms(residuals)) > tolerance)


def _read_grid_mapping(roles: CoordinateRoles, field: VariableMetadata) -> dict | None:
    """Return the attributes of the CF grid mapping of `field`, if it has one."""
    variables = roles.metadata.variables
    variable = variables.get(field.get_text_attribute("grid_mapping").partition(":")[0])
    if variable is None:  # xarray's arithmetic drops the attribute that names it
        mappings = [variable for variable in variables.values() if "grid_mapping_name" in variable.attrs]
        variable = mappings[0] if len(mappings) == 1 else None
    return (
        None
        if variable is None
        else {key: np.asarray(value).tolist() for key, value in variable.attrs.items()}
    )


def _convert_origin_to_metres(mapping: dict, scale: float) -> dict:
    """Convert the false origin to metres. CF specifies the units of the axes, but some writers use metres."""
    origin = {key: float(np.ravel(mapping[key])[0]) * scale for key in FALSE_ORIGIN_KEYS if key in mapping}
    return (
        mapping | origin
        if all(abs(metres) < EARTH_CIRCUMFERENCE_METRES for metres in origin.values())
        else mapping
    )


def _read_station_names(roles: CoordinateRoles, dim: str) -> np.ndarray | None:
    """Return the station names along `dim`, if there are any."""
    variables = roles.metadata.variables
    identifiers = [
        variable
        for variable in variables.values()
        if variable.get_text_attribute("cf_role") and variable.dims == (dim,)
    ]
    variable = identifiers[0] if identifiers else variables.get(dim)
    return None if variable is None else variable.read_labels()


def _make_unknown_dimension_error(roles: CoordinateRoles, dims: list[str], source: str) -> InputError:
    dim = dims[0]
    variable = roles.metadata.variables.get(dim)
    example = 0 if variable is None else variable.read_labels().flat[0]
    noun = "dimensions" if len(dims) > 1 else "dimension"
    return InputError(
        f"the meaning of the {noun} {format_list(dims)} is not clear. Under {source}, "
        "assign a role (init, lead, time, member, level, latitude, longitude, y or x) with  "
        f"coordinates: {{{dim}: member}}  or choose one value with  select: {{{dim}: {example}}}."
    )
