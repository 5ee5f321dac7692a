"""Construction of a `Grid` from the grid definition section of a GRIB message."""

import re
from dataclasses import dataclass

import numpy as np

from regions.grids import Grid, LatLonGrid, PointGrid, ProjectedGrid
from verify.core.errors import InputError
from verify.sources.formats.grib.messages import GribMessage

PROJECTED_GRID_TYPES = (
    "lambert",
    "albers",
    "polar_stereographic",
    "mercator",
    "lambert_azimuthal_equal_area",
)


@dataclass(frozen=True, eq=False)
class GribGrid:
    """A grid, with the order in which a message stores its values."""

    grid: Grid
    stored_dims: tuple[tuple[str, int], ...]  # dimensions and their sizes, in the order of the values
    has_alternating_rows: bool = False

    @property
    def dims(self) -> tuple[str, ...]:
        return ("y", "x") if len(self.stored_dims) == 2 else ("point",)


def read_grib_grid(message: GribMessage) -> GribGrid:
    grid_type, point_count = message.get_key("gridType", str), message.get_key("numberOfDataPoints")
    if grid_type == "sh":
        raise InputError(
            "the field is stored as spherical harmonics. Retrieve it on a grid, or convert it with  cdo "
            "sp2gp."
        )
    if grid_type == "unstructured_grid":  # ICON stores the coordinates in a separate file
        return GribGrid(PointGrid((point_count,)), (("point", point_count),))
    row_count, column_count = (
        message.get_key("Nj") or message.get_key("Ny"),
        message.get_key("Ni") or message.get_key("Nx"),
    )
    if not row_count or not column_count or row_count * column_count != point_count:
        area = np.ones(point_count) if grid_type == "healpix" else None
        grid = PointGrid(
            (point_count,), message.get_array("latitudes"), message.get_array("longitudes"), area=area
        )
        return GribGrid(grid, (("point", point_count),))
    stored_dims = (("y", row_count), ("x", column_count))
    is_column_major = bool(message.get_key("jPointsAreConsecutive"))
    has_alternating_rows = bool(message.get_key("alternativeRowScanning"))
    return GribGrid(
        _read_rectangular_grid(message, grid_type, row_count, column_count, is_column_major),
        stored_dims[::-1] if is_column_major else stored_dims,
        has_alternating_rows,
    )


def _read_rectangular_grid(
    message: GribMessage, grid_type: str, row_count: int, column_count: int, is_column_major: bool
) -> Grid:
    def get_degrees(key: str) -> float:
        return message.get_key(f"{key}InDegrees", float)

    first_lat, first_lon = get_degrees("latitudeOfFirstGridPoint"), get_degrees("longitudeOfFirstGridPoint")
    x_direction, y_direction = (
        -1 if message.get_key("iScansNegatively") else 1,
        1 if message.get_key("jScansPositively") else -1,
    )
    if grid_type in PROJECTED_GRID_TYPES:
        import pyproj

        projection = _read_projection(message, grid_type)
        first_x, first_y = pyproj.Proj(projection)(first_lon, first_lat)
        dx, dy = (_read_grid_spacing(message, axis, index) for axis, index in ("xi", "yj"))
        y, x = (
            first_y + y_direction * dy * np.arange(row_count),
            first_x + x_direction * dx * np.arange(column_count),
        )
        return ProjectedGrid(y, x, True, {"crs_wkt": projection})
    if grid_type in ("regular_ll", "regular_gg", "rotated_ll") and not message.get_key(
        "angleOfRotationInDegrees", float
    ):
        span = x_direction * (get_degrees("longitudeOfLastGridPoint") - first_lon) % 360
        # The two longitudes give the span only modulo 360, and the increment is too coarsely rounded.
        if increment := get_degrees("iDirectionIncrement"):
            span += 360 * max(0, round((increment * (column_count - 1) - span) / 360))
        if span == 0 and column_count > 1:
            span = 360
        lon = first_lon + x_direction * np.linspace(0, span, column_count)
        if grid_type == "regular_gg":
            return LatLonGrid(np.sort(message.get_array("distinctLatitudes"))[::y_direction], lon)
        lat = np.linspace(first_lat, get_degrees("latitudeOfLastGridPoint"), row_count)
        if grid_type == "regular_ll":
            return LatLonGrid(lat, lon)
        pole = {
            "grid_mapping_name": "rotated_latitude_longitude",
            "grid_north_pole_latitude": -get_degrees("latitudeOfSouthernPole"),
            "grid_north_pole_longitude": get_degrees("longitudeOfSouthernPole") % 360 - 180,
        }
        return ProjectedGrid(lat, lon - 360 * (lon[0] > 180), False, pole)
    lat, lon = message.get_array("latitudes"), message.get_array("longitudes")
    if is_column_major:
        lat, lon = (values.reshape(column_count, row_count).T.ravel() for values in (lat, lon))
    return PointGrid((row_count, column_count), lat, lon)


def _read_projection(message: GribMessage, grid_type: str) -> str:
    """Return the PROJ string. PROJ takes the pole from the sign of lat_ts, which GRIB 1 does not store."""
    projection = message.get_key("projString", str)
    if grid_type == "polar_stereographic" and message.get_key("southPoleOnProjectionPlane"):
        return re.sub(r"\+lat_ts=-?", "+lat_ts=-", projection)
    return projection


def _read_grid_spacing(message: GribMessage, axis: str, index: str) -> float:
    """Return the spacing along `axis` in metres. The name of the key depends on the projection."""
    keys = (f"D{axis}InMetres", f"D{index}InMetres", f"{axis}DirectionGridLengthInMetres")
    spacing = next((spacing for key in keys if (spacing := message.get_key(key, float))), None)
    if spacing is None:
        raise InputError(
            "the grid definition has no spacing. Convert the file to netCDF with latitudes and longitudes."
        )
    return spacing
