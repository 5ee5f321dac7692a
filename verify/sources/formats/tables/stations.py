"""Construction of a point grid from the station identifiers and coordinates of a table's rows."""

import numpy as np
import pandas as pd

from regions.grids import PointGrid
from regions.point_index import normalize_station_id
from verify.core.diagnostics import DiagnosticType
from verify.core.errors import InputError
from verify.sources.formats.tables.column_names import infer_column_roles
from verify.sources.formats.tables.numbers import mask_missing_codes, parse_numbers
from verify.sources.formats.tables.records import LOCATION_ROLES, get_category_texts
from verify.sources.formats.tables.table_files import TableFile, open_table_file, translate_read_errors
from verify.sources.scan_request import ScanRequest

# Smaller differences in a station's position are due to rounding. Larger ones mean that it moved.
POSITION_TOLERANCE_DEGREES = 0.011
ELEVATION_TOLERANCE_METRES = 1.0

MOVING_STATIONS = DiagnosticType(
    "table_moving_stations",
    "paired",
    "{count} stations of {source} move; each position is treated as a separate station",
)
SEVERAL_ELEVATIONS = DiagnosticType(
    "table_several_elevations",
    "paired",
    "{count} stations of {source} have several elevations; the lowest of each is used",
)


def build_station_grid(
    locations: pd.DataFrame,
    table_file: TableFile,
    roles: dict[str, str],
    request: ScanRequest,
) -> tuple[PointGrid, np.ndarray]:
    """Return the grid, and the point index of each row of `locations`.

    A station that moves has one point for each of its positions.
    """
    for role in set(locations) - {"station"}:
        locations[role] = _parse_coordinates(locations[role], table_file, roles[role])
    if request.source.stations:
        locations = _join_station_table(locations, request.source.stations, request)
    has_names, has_coordinates = "station" in locations, "lat" in locations and "lon" in locations
    if not has_names and not has_coordinates:
        return PointGrid((1,)), np.zeros(len(locations), np.int32)
    locations = locations.reindex(columns=list(LOCATION_ROLES))
    names = locations["station"].fillna("").astype(str) if has_names else pd.Series("", locations.index)
    is_valid = locations["lat"].between(-90, 90) & locations["lon"].between(-360, 360)
    if has_coordinates and not is_valid.any():
        raise InputError("no row has a valid latitude and longitude. Give the coordinates in degrees.")
    locations = locations.assign(
        station=names,
        key=names.map({name: normalize_station_id(name) for name in names.unique().tolist()}),
        lat=locations["lat"].where(is_valid),
        lon=locations["lon"].where(is_valid),
    )
    angles = locations.groupby("key")[["lat", "lon"]]
    spread = (angles.transform("max") - angles.transform("min")).max(axis=1)
    is_moving = (spread > POSITION_TOLERANCE_DEGREES) | (locations["key"] == "")
    if has_names and (count := locations["key"][is_moving].nunique()):
        MOVING_STATIONS.record_diagnostic("", count=count, source=request.name)
    groups = locations.groupby(
        [locations["key"], locations["lat"].where(is_moving), locations["lon"].where(is_moving)], dropna=False
    )
    # The minimum makes the result independent of the order of rows and files.
    lat, lon, elevation = (groups[role].min().to_numpy(np.float64) for role in LOCATION_ROLES[1:])
    if count := int(
        (groups["elevation"].max().to_numpy(np.float64) - elevation > ELEVATION_TOLERANCE_METRES).sum()
    ):
        SEVERAL_ELEVATIONS.record_diagnostic("", count=count, source=request.name)
    points = PointGrid(
        (groups.ngroups,),
        lat if has_coordinates else None,
        lon if has_coordinates else None,
        groups["station"].first().to_numpy(str) if has_names else None,
        elevation=elevation if np.isfinite(elevation).any() else None,
    )
    return points, groups.ngroup().to_numpy(np.int32)


def _parse_coordinates(cells: pd.Series, table_file: TableFile, column: str) -> np.ndarray:
    """Parse degrees or metres. The name of `cells` is their role, and `column` is their heading."""
    missing = table_file.config.missing or []
    if cells.name != "elevation":
        # The files of a source may differ in their decimal mark, and an angle has no digit grouping.
        return parse_numbers(cells.rename(column).str.replace(",", "."), ".", missing)
    heights = parse_numbers(cells.rename(column), table_file.decimal, missing)
    mask_missing_codes(heights, [*missing, "-99", "-99.9"])
    heights *= 0.3048 if table_file.units.get(column, "").lower() in ("ft", "feet") else 1
    return np.where((heights > -450) & (heights < 9000), heights, np.nan)


def _join_station_table(locations: pd.DataFrame, path: str, request: ScanRequest) -> pd.DataFrame:
    """Return `locations` with the coordinates and elevations from the station table at `path`."""
    if "station" not in locations:
        raise InputError(
            "the table has no station column to look up in  stations. Name one under  coordinates."
        )
    configured_roles = request.source.coordinates
    with translate_read_errors(path):
        table_file = open_table_file(path, request.source, configured_roles, header_roles=("station",))
        roles = {
            role: name
            for role, name in infer_column_roles(table_file.sample, configured_roles).items()
            if role in LOCATION_ROLES
        }
        if "station" not in roles or len(roles) < 2:
            raise InputError(
                "the station table needs the columns station, and lat and lon or elevation. Rename its "
                "columns."
            )
        frames = [
            pd.DataFrame(
                {
                    role: get_category_texts(frame[name].array)[frame[name].cat.codes]
                    for role, name in roles.items()
                }
            )
            for frame in table_file.iter_batches(list(roles.values()), [])
        ]
        stations = pd.concat(frames).query("station != ''")
        station_ids = stations.pop("station").map(normalize_station_id)
        stations = pd.DataFrame(
            {role: _parse_coordinates(stations[role], table_file, roles[role]) for role in stations},
            station_ids,
        )
        stations = stations[~stations.reset_index().duplicated().to_numpy()]
        if stations.index.has_duplicates:
            duplicate_id = stations.index[stations.index.duplicated()][0]
            raise InputError(f'the station "{duplicate_id}" is listed at two locations. Remove one.')
    matched = stations.reindex(locations["station"].map(normalize_station_id))
    return locations.assign(**{role: matched[role].to_numpy() for role in matched})
