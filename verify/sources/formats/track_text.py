"""ATCF a- and b-decks, and the text output of TempestExtremes' StitchNodes."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

ATCF_PATTERN = re.compile(r"\s*[A-Za-z]{2}\s*,\s*\w{1,4}\s*,\s*\d{10}\s*,[^,\n]*,\s*\w+\s*,")
TEMPEST_PATTERN = re.compile(r"\s*start(\s+\d+){5}")
ATCF_COLUMNS = "basin number date minutes technique tau lat lon wind pressure stage".split()  # noqa: SIM905


def _parse_atcf_degrees(cells: pd.Series, positive: str, negative: str) -> pd.Series:
    parts = cells.str.extract(rf"^(\d+)([{positive}{negative}])$")
    if (is_invalid := parts[0].isna() & ~cells.isin(["", "0"])).any():
        raise ValueError(
            f'line {is_invalid.idxmax()} has the position "{cells[is_invalid].iloc[0]}", but ATCF has tenths '
            f"of a degree followed by {positive} or {negative}"
        )
    return parts[0].astype(float) / np.where(parts[1] == negative, -10, 10)


def parse_atcf(text: str) -> pd.DataFrame:
    """Return the records of a deck, with wind in knots and pressure in hPa."""
    count = len(ATCF_COLUMNS)
    # Rows repeat for each wind radius, and differ only in later columns.
    line_numbers = {
        tuple(cell.strip() for cell in (line.upper() + "," * count).split(",", count)[:count]): number
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip(", \t")
    }
    cells = pd.DataFrame(list(line_numbers), list(line_numbers.values()), ATCF_COLUMNS)
    dates = pd.to_datetime(cells["date"], format="%Y%m%d%H", errors="coerce")
    hours = pd.to_numeric(cells["tau"], errors="coerce")
    if (is_invalid := dates.isna() | hours.isna()).any():
        raise ValueError(f"line {is_invalid.idxmax()} has no valid date (YYYYMMDDHH) and forecast hour")
    is_best = cells["technique"] == "BEST"
    # The fourth column of a best track has the minutes of a special point, such as a landfall.
    minutes = pd.to_numeric(cells["minutes"].where(is_best), errors="coerce").fillna(0)
    lat, lon = _parse_atcf_degrees(cells["lat"], "N", "S"), _parse_atcf_degrees(cells["lon"], "E", "W")
    codes = cells["basin"] + cells["number"].str.zfill(2)
    return pd.DataFrame(
        {
            "storm": codes + _find_storm_years(codes, dates).astype(str),
            "init": dates.mask(is_best),
            "time": dates + pd.to_timedelta(60 * hours + minutes, "min"),
            # A tracker writes 0N, 0W after it has lost the storm.
            "lat": lat.mask((lat == 0) & (lon == 0)),
            "lon": lon,
            "wind": pd.to_numeric(cells["wind"], errors="coerce"),
            "pressure": pd.to_numeric(cells["pressure"], errors="coerce"),
            "stage": cells["stage"],
            "technique": cells["technique"],
        }
    )


def _find_storm_years(codes: pd.Series, dates: pd.Series) -> pd.Series:
    """Return the year in which each record's storm began. A code is reused after a gap of 60 days."""
    ordered = dates.sort_values()
    is_start = ~(ordered.groupby(codes).diff() < pd.Timedelta(days=60))
    return ordered.dt.year.where(is_start).groupby(codes).ffill().astype(int).reindex(dates.index)


def parse_tempest(text: str, columns: Mapping[str, list[str]]) -> pd.DataFrame:
    """Return the records of StitchNodes' default format, whose columns have no names.

    `columns` can give the numbers, from 1, of lon, lat, pressure and wind. The defaults are 3 to 6.
    """
    tracks, rows = [], []
    track_number = 0
    for cells in filter(None, map(str.split, text.splitlines())):
        if cells[0] == "start":
            track_number += 1
        else:
            tracks.append(f"track {track_number}")
            rows.append(cells)
    values = np.array(rows, float)
    table = pd.DataFrame({"storm": tracks})
    table["time"] = pd.to_datetime(pd.DataFrame(values[:, -4:], columns=["year", "month", "day", "hour"]))
    for default, name in enumerate(("lon", "lat", "pressure", "wind"), start=3):
        number = int(columns[name][0]) if name in columns else default
        if 1 <= number <= values.shape[1] - 4:
            table[name] = values[:, number - 1]
        elif name in columns:
            raise ValueError(f"columns: {name} is {number}, but there are {values.shape[1] - 4} data columns")
    return table
