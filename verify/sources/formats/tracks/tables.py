"""IBTrACS, and plain tables of tracks."""

import io
import re

import pandas as pd
import xarray as xr

from verify.core.errors import format_list
from verify.recipe.sources import SourceConfig
from verify.sources.formats.tables.dates import parse_leads, parse_times

# The accepted headings of each column, in order of preference.
COLUMN_NAMES = {
    "storm": "storm storm_id track_id sid cyclone storm_name",
    "init": "init init_time initial_time forecast_reference_time",
    "time": "time valid_time iso_time datetime date",
    "lead": "lead lead_time step lead_hours lead_time_hours tau",
    "member": "member number sample realization",
    "lat": "lat latitude",
    "lon": "lon longitude",
    "wind": "wind vmax max_wind maximum_wind wind_speed wind10 maximum_sustained_wind_speed_knots",
    "pressure": "pressure mslp slp msl pmin min_pressure minimum_sea_level_pressure_hpa",
    "stage": "stage status nature",
}
IBTRACS_COLUMNS = "sid iso_time lat lon nature track_type usa_atcf_id usa_lat usa_lon usa_status"
HEADING_PATTERN = re.compile(r"\s*(.*?)\s*(?:[(\[](.*)[)\]])?\s*", re.DOTALL)
DATE_PARTS = ["year", "month", "day", "hour"]


def _get_ibtracs_intensity_names(source: SourceConfig) -> dict[str, str]:
    """Default to the US agencies, which report a 1-minute mean wind in every basin."""
    defaults = {"wind": "usa_wind", "pressure": "usa_pres"}
    return {key: source.columns.get(key, [name])[0].lower() for key, name in defaults.items()}


def read_ibtracs_dataset(dataset: xr.Dataset, source: SourceConfig) -> pd.DataFrame:
    names = [*IBTRACS_COLUMNS.split(), *_get_ibtracs_intensity_names(source).values()]
    storms, times = (dataset["iso_time"].to_numpy().astype("S") != b"").nonzero()
    columns = {}
    for name in names:
        values = dataset[name].to_numpy()
        values = values[storms] if values.ndim == 1 else values[storms, times]
        columns[name] = values if values.dtype.kind == "f" else values.astype("S").astype(str)
    return _convert_ibtracs(pd.DataFrame(columns), source)


def _convert_ibtracs(cells: pd.DataFrame, source: SourceConfig) -> pd.DataFrame:
    # The CSV file's second row has units. A spur is a second agency's version of part of a track.
    cells = cells[(cells["sid"] != "") & ~cells["track_type"].str.lower().str.contains("spur")]
    cells = cells.mask(cells == "")
    has_us_position = cells["usa_lat"].notna()
    table = pd.DataFrame(
        {
            "storm": cells["sid"],
            "alias": cells["usa_atcf_id"],
            "time": pd.to_datetime(cells["iso_time"], format="ISO8601"),
            "stage": cells["usa_status"].fillna(cells["nature"]),
        }
    )
    for name in ("lat", "lon"):
        table[name] = cells[f"usa_{name}"].where(has_us_position, cells[name]).astype(float).round(4)
    for name, column in _get_ibtracs_intensity_names(source).items():
        table[name] = cells[column].astype(float)
    table.attrs["wind_units"] = "kt"
    return table


def split_table_text(text: str) -> pd.DataFrame:
    """Return the cells of a delimited table as text."""
    text = re.sub(r"\A(\s*#.*\n)+", "", text).lstrip()
    header = text.partition("\n")[0]
    separator = max(",;\t", key=header.count) if re.search("[,;\t]", header) else r"\s+"
    return pd.read_csv(io.StringIO(text), sep=separator, dtype=str, keep_default_na=False, index_col=False)


def convert_track_table(cells: pd.DataFrame, source: SourceConfig) -> pd.DataFrame:
    """Return the records of a table. `attrs["wind_units"]` has the units that its heading states, if any."""
    headings = [re.fullmatch(HEADING_PATTERN, str(heading)) for heading in cells.columns]
    units = {match[1].lower(): match[2] for match in headings if match}
    if len(units) < len(headings):
        raise ValueError("two columns have the same name")
    cells = cells.set_axis(list(units), axis=1).astype(str).fillna("")
    cells = cells.apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if set(IBTRACS_COLUMNS.split()) <= set(units):
        return _convert_ibtracs(cells, source)
    names = {}
    for role, alternatives in COLUMN_NAMES.items():
        candidates = [name.lower() for name in source.columns.get(role, alternatives.split())]
        if name := next((name for name in candidates if name in cells), None):
            names[role] = name
        elif role in source.columns or role in ("storm", "lat", "lon"):
            raise ValueError(
                f'the track table has no column "{candidates[0]}", only {format_list(units)}; name it with  '
                f"columns: {{{role}: NAME}}"
            )
    table = cells[[key.lower() for key in source.select if key.lower() in cells]].copy()
    for role, name in names.items():
        if role in ("init", "time"):
            table[role] = parse_times(cells[name], source.date_format)
        elif role == "lead":
            lead_units = source.lead_units or ("hours" if re.search("hours|tau", name) else units[name])
            table[role] = parse_leads(cells[name], lead_units, source.decimal)
        elif role in ("lat", "lon", "wind", "pressure"):
            table[role] = _parse_numbers(cells[name], source)
        else:
            table[role] = cells[name]
    if "time" not in table and set(DATE_PARTS) <= set(units):
        table["time"] = pd.to_datetime(cells[DATE_PARTS].astype(int))
    if wind_name := names.get("wind"):
        heading_units = "kt" if wind_name.endswith("knots") else units[wind_name]
        table.attrs["wind_units"] = source.units.get(wind_name, heading_units)
    return table


def _parse_numbers(cells: pd.Series, source: SourceConfig) -> pd.Series:
    is_missing = cells.str.lower().isin(["", "na", "nan", "n/a", "-999", "-9999"])
    cells = cells.mask(is_missing | cells.isin(source.missing or []))
    # No position, wind or pressure in hPa needs a thousands separator, so a comma is a decimal mark.
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if (is_invalid := numbers.isna() & cells.notna()).any():
        raise ValueError(
            f'the column "{cells.name}" has "{cells[is_invalid].iloc[0]}", which is not a number'
        )
    return numbers
