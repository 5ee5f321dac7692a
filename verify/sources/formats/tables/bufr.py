"""Decoding of BUFR surface reports (SYNOP, SHIP) and radiosonde soundings (TEMP) to table rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from verify.core.errors import InputError

SURFACE_CATEGORIES, SOUNDING_CATEGORY = (0, 1), 2  # BUFR table A
STANDARD_LEVELS = (1000, 925, 850, 700, 500, 400, 300, 250, 200, 150, 100, 70, 50, 30, 20, 10)
# The variable of each ecCodes key. The first occurrence in a report is that of the standard sensor.
SURFACE_VARIABLES = {
    "airTemperature": "2m_temperature",
    "airTemperatureAt2M": "2m_temperature",
    "dewpointTemperature": "2m_dewpoint_temperature",
    "dewpointTemperatureAt2M": "2m_dewpoint_temperature",
    "relativeHumidity": "2m_relative_humidity",
    "windSpeed": "10m_wind_speed",
    "windSpeedAt10M": "10m_wind_speed",
    "windDirection": "10m_wind_direction",
    "windDirectionAt10M": "10m_wind_direction",
    "pressureReducedToMeanSeaLevel": "mean_sea_level_pressure",
    "nonCoordinatePressure": "surface_pressure",
    "cloudCoverTotal": "total_cloud_cover",
    "horizontalVisibility": "visibility",
    "totalSnowDepth": "snow_depth",
}
SOUNDING_VARIABLES = {
    "airTemperature": "temperature",
    "dewpointTemperature": "dewpoint_temperature",
    "windSpeed": "wind_speed",
    "windDirection": "wind_direction",
    "nonCoordinateGeopotential": "geopotential",
    "nonCoordinateGeopotentialHeight": "geopotential_height",
    "geopotentialHeight": "geopotential_height",
}
PRECIPITATION, PRECIPITATION_KEY = "total_precipitation", "totalPrecipitationOrTotalWaterEquivalent"
PRECIPITATION_HOURS = {
    "totalPrecipitationPast1Hour": 1,
    **{f"totalPrecipitationPast{hours}Hours": hours for hours in (3, 6, 12, 24)},
}
PRECIPITATION_COLUMN = re.compile(rf"{PRECIPITATION}_(\d+)min")
UNITS_BY_SUFFIX = {
    "temperature": "K",
    "humidity": "%",
    "speed": "m s-1",
    "direction": "degree",
    "pressure": "Pa",
    "cover": "%",
    "visibility": "m",
    "depth": "m",
    "geopotential": "m2 s-2",
    "min": "kg m-2",
}
SENSOR_HEIGHT_KEY = "heightOfSensorAboveLocalGroundOrDeckOfMarinePlatform"
MIN_SCREEN_HEIGHT = 1.0  # in metres; a lower sensor measures the temperature near the ground
MINUTES_BY_UNITS = {"min": 1, "h": 60, "d": 1440}
TIME_KEYS = ("year", "month", "day", "hour", "minute")
ELEVATION_KEYS = ("heightOfStationGroundAboveMeanSeaLevel", "heightOfStation")
WIGOS_KEYS = (
    "wigosIdentifierSeries",
    "wigosIssuerOfIdentifier",
    "wigosIssueNumber",
    "wigosLocalIdentifierCharacter",
)
NAME_KEYS = ("shipOrMobileLandStationIdentifier", "icaoLocationIndicator", "shortStationName")
LABEL_KEYS = {"blockNumber", "stationNumber", "latitude", "longitude", *TIME_KEYS, *ELEVATION_KEYS}
LABEL_KEYS |= {*WIGOS_KEYS, *NAME_KEYS}
SURFACE_KEYS = {*LABEL_KEYS, *SURFACE_VARIABLES, *PRECIPITATION_HOURS, PRECIPITATION_KEY, "timePeriod"}
SURFACE_KEYS.add(SENSOR_HEIGHT_KEY)
SOUNDING_KEYS = {*LABEL_KEYS, *SOUNDING_VARIABLES, "pressure"}
LABEL_COLUMNS = ["station", "lat", "lon", "elevation", "time", "level", "correction"]
STANDARD_GRAVITY = 9.80665
# A sonde is launched up to 90 minutes before its nominal time, which is a multiple of 3 hours.
NOMINAL_TIME_OFFSET = pd.Timedelta(minutes=100)

# The key and value of each element of a report, in order. A missing value is None.
Elements = list[tuple[str, Any]]


def read_bufr_table(path: str) -> pd.DataFrame:
    """Return a row for each surface report, and for each standard level of each sounding, in `path`."""
    try:
        import eccodes
    except ImportError:
        raise InputError(
            "Reading BUFR needs ecCodes. Install it with  pip install 'wxverify[bufr]'."
        ) from None
    rows: list[dict[str, Any]] = []
    try:
        with Path(path).open("rb") as file:
            while (message := eccodes.codes_bufr_new_from_file(file)) is not None:
                try:
                    rows += _decode_message(eccodes, message)
                finally:
                    eccodes.codes_release(message)
    except eccodes.CodesInternalError as error:
        raise EOFError(f"a BUFR message cannot be decoded: {error}") from None
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    variables = [name for name in table if name not in (*LABEL_COLUMNS, *TIME_KEYS)]
    if not variables:
        raise EOFError("the BUFR file has no SYNOP, SHIP or TEMP report with a supported variable")
    times = pd.to_datetime(table.reindex(columns=TIME_KEYS).fillna({"minute": 0}), errors="coerce")
    table = table.reindex(columns=[*LABEL_COLUMNS, *variables])
    times = times.where(table["level"].isna(), (times + NOMINAL_TIME_OFFSET).dt.floor("3h"))
    return table.assign(time=times.dt.strftime("%Y-%m-%dT%H:%M"))


def get_column_units(column: str) -> str | None:
    return next((units for suffix, units in UNITS_BY_SUFFIX.items() if column.endswith(suffix)), None)


def _decode_message(eccodes: Any, message: int) -> Iterator[dict[str, Any]]:
    category = eccodes.codes_get(message, "dataCategory")
    if category not in (*SURFACE_CATEGORIES, SOUNDING_CATEGORY):
        return
    is_sounding = category == SOUNDING_CATEGORY
    correction = eccodes.codes_get(message, "updateSequenceNumber")
    for elements in _split_reports(eccodes, message, SOUNDING_KEYS if is_sounding else SURFACE_KEYS):
        labels = _get_labels(dict(reversed(elements))) | {"correction": correction}
        rows = _collect_levels(elements) if is_sounding else [_collect_surface_values(elements)]
        yield from (labels | row for row in rows)


def _split_reports(eccodes: Any, message: int, keys: set[str]) -> list[Elements]:
    """Return the elements with `keys` of each subset of `message`. Time periods are in minutes."""
    # The attributes slow decoding down, and only the units of a time period are needed.
    eccodes.codes_set(message, "skipExtraKeyAttributes", int("timePeriod" not in keys))
    eccodes.codes_set(message, "unpack", 1)
    subset_count = eccodes.codes_get(message, "numberOfSubsets")
    is_compressed = eccodes.codes_get(message, "compressedData")
    missing_values = (eccodes.CODES_MISSING_LONG, eccodes.CODES_MISSING_DOUBLE, "")

    def read_values(key: str) -> list[Any]:
        values = eccodes.codes_get_array(message, key)
        values = [text.strip() for text in values] if isinstance(values, list) else values.tolist()
        # Decoding multiplies by a negative power of ten, which leaves errors in the last bits.
        values = [round(value, 7) if isinstance(value, float) else value for value in values]
        return [None if value in missing_values else value for value in values]

    reports: list[Elements] = [[] for _ in range(subset_count)]
    iterator, subset_index = eccodes.codes_bufr_keys_iterator_new(message), -1
    try:
        while eccodes.codes_bufr_keys_iterator_next(iterator):
            ranked_key = eccodes.codes_bufr_keys_iterator_get_name(iterator)
            key = ranked_key.rpartition("#")[2]
            if key == "subsetNumber":
                subset_index += 1
            elif key in keys and ranked_key.startswith("#"):
                values = read_values(ranked_key)
                if key == "timePeriod":
                    minutes = MINUTES_BY_UNITS.get(eccodes.codes_get(message, f"{ranked_key}->units"), 0)
                    values = [value and value * minutes for value in values]
                # In a compressed message, a key has one value for all subsets or one for each.
                for index, report in enumerate(reports if is_compressed else [reports[subset_index]]):
                    report.append((key, values[index % len(values)]))
    finally:
        eccodes.codes_bufr_keys_iterator_delete(iterator)
    return reports


def _get_labels(values: dict[str, Any]) -> dict[str, Any]:
    """Return the time, location and identifier: the WMO number, or else the WIGOS identifier or call sign."""
    block, number = values.get("blockNumber"), values.get("stationNumber")
    if block is not None and number is not None:
        station = f"{block:02}{number:03}"
    elif all(values.get(key) is not None for key in WIGOS_KEYS):
        station = "-".join(str(values[key]) for key in WIGOS_KEYS)
    else:
        station = next((values[key] for key in NAME_KEYS if values.get(key)), "")
    return {key: values.get(key) for key in TIME_KEYS} | {
        "station": station,
        "lat": values.get("latitude"),
        "lon": values.get("longitude"),
        "elevation": next((values[key] for key in ELEVATION_KEYS if values.get(key) is not None), None),
    }


def _collect_surface_values(elements: Elements) -> dict[str, Any]:
    row: dict[str, Any] = {}
    period_minutes, sensor_height, seen_variables = None, None, set[str]()
    for key, value in elements:
        if key == "timePeriod":
            period_minutes = value and -value
        elif key == SENSOR_HEIGHT_KEY:
            sensor_height = value
        elif name := SURFACE_VARIABLES.get(key):
            is_near_ground = (
                name.startswith("2m") and sensor_height is not None and sensor_height < MIN_SCREEN_HEIGHT
            )
            if name not in seen_variables and not is_near_ground:
                seen_variables.add(name)
                row |= {} if value is None else {name: value}
        elif key == PRECIPITATION_KEY or key in PRECIPITATION_HOURS:
            minutes = 60 * PRECIPITATION_HOURS[key] if key in PRECIPITATION_HOURS else period_minutes
            if value is not None and minutes and minutes > 0:
                # -0.1 is the code of a trace.
                row.setdefault(f"{PRECIPITATION}_{minutes}min", max(value, 0))
    if row.get("snow_depth", 0) < 0:  # the codes of little or patchy snow
        row["snow_depth"] = 0
    if row.get("total_cloud_cover", 0) > 100:  # 113 is the code of an obscured sky
        del row["total_cloud_cover"]
    _remove_variable_direction(row, "10m_")
    return row


def _remove_variable_direction(row: dict[str, Any], prefix: str) -> None:
    """Remove a direction of 0° beside a positive speed: it denotes a variable wind, and north is 360°."""
    if row.get(f"{prefix}wind_direction") == 0 and row.get(f"{prefix}wind_speed"):
        del row[f"{prefix}wind_direction"]


def _collect_levels(elements: Elements) -> list[dict[str, Any]]:
    rows: dict[float, dict[str, Any]] = {}
    level = None
    for key, value in elements:
        if key == "pressure":
            level = value and value / 100
        elif key in SOUNDING_VARIABLES and value is not None and level in STANDARD_LEVELS:
            name = SOUNDING_VARIABLES[key]
            # Older templates give the geopotential and newer ones its height. One variable serves both.
            if name == "geopotential_height":
                name, value = "geopotential", value * STANDARD_GRAVITY
            rows.setdefault(level, {"level": level}).setdefault(name, value)
    for row in rows.values():
        _remove_variable_direction(row, "")
    return list(rows.values())
